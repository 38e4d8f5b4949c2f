"""A trace's processes, with what is known of their clocks."""

from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from wavetap.trace.store import Store

ClockName = tuple[str, int | None]  # A host, and a session there.


class Process(NamedTuple):
    number: int  # `process` in the store that it came from.
    pid: int | None
    host: str | None
    rank: int | None
    unix_offset_ns: int | None = None  # Added to its times, gives the wall clock's.
    session: int | None = None  # Its start, where times count from that, as in Nsight Systems.

    @property
    def clock(self) -> ClockName | None:
        return None if self.host is None else (self.host, self.session)

    @property
    def order(self) -> tuple[bool, int, str, int]:
        return self.rank is None, self.rank or 0, self.host or "", self.pid or 0


def processes_of(store: "Store") -> list[Process]:
    found = []
    for number, pid, host, rank, start_ns, unix_ns in sorted(
        store.listed("processes", "process", "pid", "host", "rank", "start_ns", "start_unix_ns")
    ):
        has_anchor = start_ns is not None and bool(unix_ns) and 0 <= start_ns <= unix_ns
        offset_ns = unix_ns - start_ns if has_anchor else None
        session = offset_ns if start_ns == 0 else None
        name = None if host is None else store.texts[host]
        found.append(Process(number, pid, name, rank, offset_ns, session))
    return found
