"""What a command asks for, and what it must provide in order to be split."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from wavetap.errors import WavetapError
from wavetap.trace.kernel_names import Naming
from wavetap.trace.selection import Selection, Window
from wavetap.trace.store import Store

if TYPE_CHECKING:
    from wavetap.writers.placement import Placement

Result = TypeVar("Result")


class OutOfMemory(WavetapError):
    """In a worker, which has only a share."""


@dataclass(frozen=True)
class Request:
    inputs: Sequence[str | Path]
    salvage: bool = False
    naming: Naming | None = None
    selection: Selection = field(default_factory=Selection)
    decoder_places: Sequence[str] = ()
    is_part: bool = False  # Other files hold the rest of the trace.
    source_directories: Sequence[Path] = ()


@dataclass(frozen=True)
class Assignment:
    """What one store must know of the whole trace. Processes have that store's numbers."""

    is_whole: bool = True
    files: int | None = None  # Those that hold a process which is kept.
    is_kept: Sequence[bool] = ()  # Empty for all.
    window: Window | None = None
    devices: Sequence[int] = ()
    offsets_ns: dict[int, int] = field(default_factory=dict)  # Onto the window's clock.
    placement: "Placement | None" = None
    timeline_notice: str | None = None


class Job(Generic[Result]):
    """It is pickled, and so is what `part` returns."""

    bytes_a_second = 100 * 10**6  # Of captures, roughly. It decides whether workers are worth it.
    can_spill = True  # Otherwise a part's result can be as large as its input.
    is_export = False
    unsplittable: str | None = None  # Why.

    def whole(self, store: Store, assignment: Assignment) -> Result:
        return self.merge(iter([(0, self.part(store, assignment))]), store)

    def part(self, store: Store, assignment: Assignment) -> Any:
        raise NotImplementedError

    def merge(self, parts: Iterator[tuple[int, Any]], remarks: Store) -> Result:
        """Each part comes with the number of its first process in the whole trace.

        After the last, `remarks` has the notices and remarks of all. It holds no events.
        """
        raise NotImplementedError
