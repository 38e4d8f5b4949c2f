"""Which processes of different inputs may be one, by what is known without their events."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from wavetap.readers.reader import identity_of
from wavetap.trace.store import Store


class Sighting(NamedTuple):
    process: int
    pid: int | None
    host: str | None
    rank: int | None
    start_ns: int | None
    end_ns: int | None
    start_unix_ns: int | None

    def is_surely(self, other: "Sighting") -> bool:
        if self.start_ns != other.start_ns or self.pid is None:
            return False
        return identity_of(self._asdict(), object()) == identity_of(other._asdict(), object())

    def may_be(self, other: "Sighting") -> bool:
        facts = (self.pid, other.pid), (self.host, other.host), (self.rank, other.rank)
        ends = (self.start_ns, other.end_ns), (other.start_ns, self.end_ns)
        return all(None in pair or pair[0] == pair[1] for pair in facts) and all(
            start is None or not end or start <= end for start, end in ends
        )


def sightings_in(store: Store) -> list[Sighting]:
    rows = map(Sighting._make, store.listed("processes", *Sighting._fields))
    texts = store.texts
    return [row if row.host is None else row._replace(host=texts[int(row.host)]) for row in rows]


class Sightings:
    def __init__(self) -> None:
        self._by_pid: dict[int | None, list[Sighting]] = defaultdict(list)

    def add(self, sightings: Iterable[Sighting]) -> None:
        for sighting in sightings:
            self._by_pid[sighting.pid].append(sighting)

    def like(self, new: Sighting, is_exact: bool) -> Iterator[Sighting]:
        """`is_exact` if every copy would give the same start, as those of a capture do."""
        pids = list(self._by_pid) if new.pid is None else [new.pid, None]
        for seen in chain.from_iterable(self._by_pid.get(pid, ()) for pid in pids):
            if (not is_exact and seen.may_be(new)) or seen.is_surely(new):
                yield seen
