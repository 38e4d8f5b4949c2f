"""Reads the JSON of PyTorch's profiler, Kineto, from either vendor's GPUs."""

from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from wavetap.errors import WavetapError
from wavetap.readers.chrome_format import Writer, writer_of
from wavetap.readers.json_stream import InvalidJson, JsonStream, TruncatedJson, open_json
from wavetap.readers.kineto.facts import FACT_KEYS
from wavetap.readers.kineto.ranks import RankReaders
from wavetap.readers.kineto.values import BadValue
from wavetap.readers.reader import Format, Reading

_EVENTS_KEY = "traceEvents"


def _recognises(path: Path, head: bytes) -> bool:
    return writer_of(path, head) is Writer.KINETO


class _Walk:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._facts: dict[str, Any] = {}
        self._broken_count = 0
        self._first_broken = ""

    def read(self) -> None:
        reading, ranks = self._reading, RankReaders(self._reading)
        try:
            # Times are microseconds with three decimals, which can be more than a double holds.
            with open_json(reading, parse_float=Decimal) as document:
                for event in self._events(document):
                    try:
                        ranks.read(event)
                    except BadValue as error:
                        self._on_broken(document.error(f"in the event that ends here, {error}"))
        except TruncatedJson:
            reading.damaged("truncated: the JSON ends early")
        if self._broken_count:
            count, first = self._broken_count, self._first_broken
            reading.lacks(f"broken events left out: {count:,} (the first at {first})")
        ranks.finish(self._facts)

    def _events(self, document: JsonStream) -> Iterator[Any]:
        if document.peek() == "[":
            yield from document.sound_objects("ph", self._on_broken)
            return
        has_events = False
        try:
            for key in document.members():
                if key == _EVENTS_KEY:
                    has_events = True
                    yield from document.sound_objects("ph", self._on_broken)
                elif key in FACT_KEYS:
                    self._facts[key] = document.value()
        except InvalidJson as error:
            self._reading.damaged(self._cause(error))
            if not has_events and (has_events := document.seek_member(_EVENTS_KEY)):
                yield from document.sound_objects("ph", self._on_broken)
        if not has_events:
            raise self._reading.error(
                f'a PyTorch trace has "{_EVENTS_KEY}" at its top level, and this has none'
            )

    def _on_broken(self, error: WavetapError, count: int = 1) -> None:
        if not self._reading.salvage:
            self._reading.damaged(self._cause(error))
        self._first_broken = self._first_broken or self._cause(error)
        self._broken_count += count

    def _cause(self, error: WavetapError) -> str:
        return str(error).removeprefix(f"{self._reading.path}: ")


def _read(reading: Reading) -> None:
    try:
        _Walk(reading).read()
    except (ValueError, TypeError, ArithmeticError, duckdb.ConversionException) as error:
        cause = str(error).splitlines()[0]
        raise reading.error(f"damaged PyTorch trace: a value is bad ({cause})") from error


TRACE = Format("*.pt.trace.json", _recognises, _read, is_slow=True)
