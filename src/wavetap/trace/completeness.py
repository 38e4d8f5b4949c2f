"""What readers learn about a trace's completeness. It costs nothing, so every command uses it."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import NamedTuple


class Remark(NamedTuple):
    text: str
    is_fault: bool = True  # Otherwise it is only worth knowing.
    process: int | None = None


@dataclass
class Outcome:
    """How the recording of one process went. Few formats say."""

    ending: str = "unknown"
    exit_status: int | None = None
    lost: int = 0
    # Recording was not always on, so a launch may lack its kernel and a range its other end.
    is_partial: bool = False
    # Whether kernels were asked for. If not known, one kernel shows that they were.
    wants_kernels: bool = False
    # A time window or a choice of devices may have cut launches from their kernels.
    is_narrowed: bool = False
    is_joined: bool = False  # Its events come from more than one input.
    untimed: int = 0  # Events whose recorded times were of no use.


@dataclass
class Completeness:
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    # By the line that tells of each, which also names its process.
    by_notice: dict[str, list[Remark]] = field(default_factory=dict)
    is_window: bool = False  # The user chose a span of time.

    def faults(self) -> list[str]:
        return [line for line, found in self.by_notice.items() if any(f.is_fault for f in found)]

    def forget(self, processes: Collection[int]) -> set[str]:
        """Returns the lines that told only of these."""
        kept = {
            line: rest
            for line, found in self.by_notice.items()
            if (rest := [remark for remark in found if remark.process not in processes])
        }
        forgotten, self.by_notice = self.by_notice.keys() - kept.keys(), kept
        return forgotten

    def warning(self) -> str | None:
        """One line, if the trace is incomplete."""
        if not (faults := self.faults()):
            return None
        more = f"; and {len(faults) - 1:,} more" if len(faults) > 1 else ""
        return f"warning: the trace is incomplete (see wavetap check): {faults[0]}{more}"
