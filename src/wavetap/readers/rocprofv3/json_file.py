"""Walks rocprofv3's JSON file, a batch of records at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from wavetap.common.files import head_text
from wavetap.readers.json_cursor import JsonCursor, TruncatedJson, open_json
from wavetap.readers.reader import Reading
from wavetap.readers.rocprofv3.json_catalog import Catalog
from wavetap.readers.rocprofv3.json_records import Lists
from wavetap.readers.rocprofv3.rows import Events
from wavetap.schema.rocprofv3 import JSON_ROOT

_ROOT = re.compile(rf'"{JSON_ROOT}"\s*:\s*[\[{{]')
_RECORD_SECTIONS = ("callback_records", "buffer_records")


def recognises(path: Path, head: bytes) -> bool:
    text = head_text(head)
    # With something before its first brace, reading it will say what.
    return bool(_ROOT.search(text)) and (text.lstrip().startswith("{") or ".json" in path.suffixes)


def _number(text: str) -> int | float:
    """Some tools write 7 back as 7.0. Past 15 digits they may have changed it."""
    return (
        int(text[:-2])
        if text.endswith(".0") and len(text) <= 17 and text != "-0.0"
        else float(text)
    )


def read(reading: Reading) -> None:
    _Walk(reading).read()


class _Walk:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._events = Events(reading.store)
        self._catalogs: list[Catalog] = []
        self._with_records: set[int] = set()
        # Sorting a file's keys puts its records before their names. They take a second pass.
        self._postponed: set[tuple[int, str]] = set()

    def read(self) -> None:
        reading = self._reading
        try:
            self._first_pass()
            if self._postponed:
                self._second_pass()
        except TruncatedJson:
            reading.damaged("truncated: the JSON ends early")
        else:
            if not self._with_records and all(c.has_only_metadata for c in self._catalogs):
                reading.needs_company = (
                    "it holds settings, not events; give the *_results.json file"
                )
                return
            if len(self._with_records) < len(self._catalogs):
                raise reading.error("damaged: a process has no `buffer_records`")
        with self._blamed("the description of a process"):
            for catalog in self._catalogs:
                catalog.store_tables()
        self._events.complete()

    @contextmanager
    def _blamed(self, place: str) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            raise self._reading.error(f"damaged: {place} lacks {error}") from error
        except (LookupError, TypeError, AttributeError) as error:
            raise self._reading.error(f"damaged: {place} has a value of the wrong kind") from error
        except (ValueError, ArithmeticError) as error:
            cause = str(error).splitlines()[0]
            raise self._reading.error(f"damaged: in {place}, {cause}") from error

    def _first_pass(self) -> None:
        with open_json(self._reading, _number) as document:
            for index in _processes(document):
                self._catalogs.append(catalog := Catalog(self._reading, index))
                for section in document.members():
                    if section not in _RECORD_SECTIONS:
                        with self._blamed(f"`{section}`"):
                            catalog.read(section, document)
                        continue
                    if section == "buffer_records":
                        self._with_records.add(index)
                    if catalog.is_complete:
                        self._read_lists(document, catalog)
                    else:
                        self._postponed.add((index, section))

    def _second_pass(self) -> None:
        with open_json(replace(self._reading, advance=lambda amount: None), _number) as document:
            for index in _processes(document):
                for section in document.members():
                    if (index, section) in self._postponed:
                        self._read_lists(document, self._catalogs[index])

    def _read_lists(self, document: JsonCursor, catalog: Catalog) -> None:
        lists = Lists(self._reading.store, catalog, self._events)
        for name in document.members():
            if take := lists.reader_of(name):
                with self._blamed(f"a `{name}` record"):
                    for records in document.batches():
                        take(records)
            elif document.peek() == "[" and (count := sum(map(len, document.batches()))):
                self._reading.lacks(
                    f"`{name}` records left out, since this wavetap does not read them: {count:,}"
                )


def _processes(document: JsonCursor) -> Iterator[int]:
    """Stands before each process. The first versions had one, in no list."""
    count = 0
    for key in document.members():
        if key == JSON_ROOT:
            for _ in document.elements() if document.peek() == "[" else [0]:
                yield count
                count += 1
