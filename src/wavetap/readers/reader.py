"""What a reader gets, and what it provides."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavetap.common.progress import Advance
from wavetap.errors import WavetapError
from wavetap.trace.completeness import Remark
from wavetap.trace.kernel_names import Naming
from wavetap.trace.store import Store

if TYPE_CHECKING:
    from wavetap.readers.capture.kept import KeptCaptures


class LacksCompany(WavetapError):
    """The file is sound, but of use only beside others."""


def identity_of(process: Mapping[str, Any], run: object) -> object:
    """The same for a process in every format. `run` stands in for an unknown start."""
    host, starts = process.get("host"), [process.get("start_unix_ns"), process.get("start_ns"), run]
    place = process.get("rank") if host is None else host  # Containers hand out the same pids.
    return place, process.get("pid"), next(start for start in starts if start is not None)


@dataclass
class Reading:
    """One file on its way into a store."""

    path: Path
    store: Store
    salvage: bool
    advance: Advance  # Takes bytes of the file.
    naming: Naming = field(default_factory=Naming)  # Set by a reader whose file asks for one.
    companions: Sequence[Path] = ()  # The other files of its set, for a format that has sets.
    needs_company: str = ""  # Why, if the file is sound but of no use without another input.
    merged_pids: list[int] = field(default_factory=list)  # If it cannot be taken apart into these.
    is_lacking: bool = False
    kept: "KeptCaptures | None" = None  # If the inputs are read again and again.

    def error(self, cause: str) -> WavetapError:
        return WavetapError(f"{self.path}: {cause}")

    def damaged(self, cause: str) -> None:
        """Returns only if the user asked to go on with what is left."""
        if not self.salvage:
            raise self.error(f"{cause}; --salvage reads what is left")
        self.lacks(f"{cause}; showing what is left")

    def lacks(self, what: str) -> None:
        """Makes the trace count as incomplete."""
        self.is_lacking = True
        self.store.report(Remark(f"{self.path}: {what}"))

    def new_process(self, identity: object) -> int | None:
        """None if an earlier input holds all of it. Other repeats are merged after reading."""
        if identity in self.store.whole_processes:
            self.store.notice(f"{self.path}: skipped, because another input holds the same run")
            return None
        return self.store.new_process(object())


@dataclass(frozen=True)
class Format:
    usual_name: str  # A glob.
    recognises: Callable[[Path, bytes], bool]  # Given the file and its first bytes, unpacked.
    read: Callable[[Reading], None]
    # Formats are read in this order, which also decides between equally full copies of a run.
    # Those above 1 lose details, so they only add what the others lack.
    precedence: int = 0
    bytes_an_event: int = 150  # Roughly.
    set_of: Callable[[Path], object] | None = None  # Files that give equal values are read as one.
