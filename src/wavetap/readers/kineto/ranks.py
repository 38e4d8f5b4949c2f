"""Gives each event to the reader of its rank. A trace without labels is one process's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import in_order
from wavetap.readers.json_columns import OBJECT, TEXT, BadValues, Values
from wavetap.readers.json_cursor import JsonFault
from wavetap.readers.kineto.events import EventReader
from wavetap.readers.kineto.labels import label_of, ranks_of
from wavetap.readers.kineto.launches import LaunchDetails
from wavetap.readers.kineto.values import mapping, require_objects
from wavetap.readers.reader import Reading

_MOST_LABELS = 4096


class RankReaders:
    def __init__(self, reading: Reading, on_broken: Callable[[JsonFault, int], None]) -> None:
        self._reading, self._on_broken = reading, on_broken
        self._readers: dict[str, EventReader] = {}
        self._details = LaunchDetails(reading.store)

    def read(self, events: Values) -> None:
        try:
            require_objects(events, "traceEvents[]")
        except BadValues as error:
            self._leave_out(events, error)
        events = events[(events.kinds == OBJECT) & (events.numbers > 0)]
        phases, pids = events.members("ph", "pid")
        labels, places = {"": 0}, np.zeros(len(events), np.intp)
        named = pids[pids.kinds == TEXT].coded().converted(label_of)
        numbers = named.converted(lambda label: labels.setdefault(label, len(labels)))
        places[pids.kinds == TEXT] = numbers.array(np.intp)
        for place in in_order(places):
            label, rows = list(labels)[place], np.flatnonzero(places == place)
            reader = self._readers.get(label) or self._begin(label)
            while len(rows):
                try:
                    reader.read(events[rows], phases[rows])
                    break
                except BadValues as error:
                    rows = np.delete(rows, self._leave_out(events[rows], error))

    def _leave_out(self, events: Values, error: BadValues) -> NDArray[np.intp]:
        rows = events.rows_holding(error.values)
        fault = JsonFault(events.end_of(rows[0]), f"in the event that ends here, {error}")
        self._on_broken(fault, len(rows))
        return rows

    def _begin(self, label: str) -> EventReader:
        if len(self._readers) == _MOST_LABELS:
            raise self._reading.error(f"merged from over {_MOST_LABELS:,} ranks, the limit")
        reader = self._readers[label] = EventReader(self._reading, self._details)
        return reader

    def finish(self, facts: dict[str, Any]) -> None:
        self._details.apply()
        if not self._readers:
            self._begin("")
        if len(self._readers) == 1:
            next(iter(self._readers.values())).finish(facts)
            return
        # The file's facts are those of its first rank, and the others may be on other hosts.
        shared = {key: value for key, value in facts.items() if key != "host_name"}
        distributed = mapping(facts.get("distributedInfo"), "distributedInfo")
        for reader, rank in zip(self._readers.values(), ranks_of(self._readers), strict=True):
            reader.finish(shared | {"distributedInfo": distributed | {"rank": rank}})
