"""`summary`, whole and in parts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from wavetap.analysis.summary.attribution import ORIGINS, UNKNOWN, known_origins
from wavetap.analysis.summary.statistics import (
    Durations,
    Summary,
    count_durations,
    summarise,
    summarise_parts,
)
from wavetap.pipeline.job import Assignment, Job
from wavetap.schema.tables import Role, tables_of
from wavetap.trace.store import Store


class _Part(NamedTuple):
    durations: Durations
    origins: list[str]


class Summarise(Job[Summary]):
    bytes_a_second = 500 * 10**6
    can_spill = False

    def whole(self, store: Store, assignment: Assignment) -> Summary:
        return summarise(store)

    def part(self, store: Store, assignment: Assignment) -> _Part:
        return _Part(count_durations(store), list(known_origins(store)))

    def merge(self, parts: Iterator[tuple[int, _Part]], remarks: Store) -> Summary:
        origins: set[str] = set()

        def durations() -> Iterator[Durations]:
            for _, part in parts:
                origins.update(part.origins)
                yield part.durations
                yield from (
                    _as_unknown(part.durations, c) for c in ORIGINS if c not in part.origins
                )

        summary = summarise_parts(durations())
        summary.drop(ORIGINS.keys() - origins)
        return summary


def _as_unknown(durations: Durations, category: str) -> Durations:
    """The GPU work of a part that has no such origins. It counts if another part has."""
    categories = {table.category for table in tables_of(Role.WORK)}
    work = [number for number, text in durations.texts.items() if text in categories]
    counted = durations.counted[np.isin(durations.counted["major"], work)]
    counted["major"], counted["minor"] = 0, 1
    return Durations({0: category, 1: UNKNOWN}, counted)
