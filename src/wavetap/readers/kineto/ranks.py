"""Takes apart a trace that was merged from those of several ranks, by the labels on its pids."""

import re
from collections.abc import Iterable
from typing import Any

from wavetap.readers.kineto.events import EventReader
from wavetap.readers.kineto.values import mapping
from wavetap.readers.reader import Reading

# As in "[TP01-PP00] 4107", which SGLang writes, or "rank1_4107".
_LABELLED = re.compile(r"(\[[^]]*\]|rank[ _-]?\d+(?!\d))[ _:/-]*(.*)", re.IGNORECASE | re.DOTALL)
_LABEL_PART = re.compile(r"([a-z]+)[ _-]?(\d{1,6})")
_MOST_LABELS = 4096


class RankReaders:
    """A trace without labels is one process's."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._readers: dict[str, EventReader] = {}

    def read(self, event: Any) -> None:
        if not (type(event) is dict and event) and not mapping(event, "traceEvents[]"):
            return
        label = ""
        if type(pid := event.get("pid")) is str and (labelled := _LABELLED.fullmatch(pid)):
            label, event["pid"] = labelled.groups()
        (self._readers.get(label) or self._begin(label)).read(event)

    def _begin(self, label: str) -> EventReader:
        if len(self._readers) == _MOST_LABELS:
            raise self._reading.error(f"merged from over {_MOST_LABELS:,} ranks, the limit")
        reader = self._readers[label] = EventReader(self._reading)
        return reader

    def finish(self, facts: dict[str, Any]) -> None:
        if not self._readers:
            self._begin("")
        if len(self._readers) == 1:
            next(iter(self._readers.values())).finish(facts)
            return
        # The file's facts are those of its first rank, and the others may be on other hosts.
        shared = {key: value for key, value in facts.items() if key != "host_name"}
        distributed = mapping(facts.get("distributedInfo"), "distributedInfo")
        for reader, rank in zip(self._readers.values(), _ranks(self._readers), strict=True):
            reader.finish(shared | {"distributedInfo": distributed | {"rank": rank}})


def _ranks(labels: Iterable[str]) -> list[int | None]:
    """Pipeline stages follow each other in blocks of tensor-parallel ranks."""
    parts = [{k: int(n) for k, n in _LABEL_PART.findall(label.lower())} for label in labels]
    stage_size = max(part.get("tp", 0) for part in parts) + 1
    return [
        part["tp"] + stage_size * part.get("pp", 0) if "tp" in part else part.get("rank")
        for part in parts
    ]
