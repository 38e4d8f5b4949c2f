"""Gives a capture's PC samples their instructions and source lines, from the saved code."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from wavetap.common.isolation import ProbeError, isolated_steps
from wavetap.common.progress import progress
from wavetap.disassembly.places import Place
from wavetap.errors import WavetapError
from wavetap.trace.store import Store

Address = tuple[str | None, int]
Resolved = tuple[dict[Address, Place], list[str]]

_BY_OFFSET = "some PC samples have only an offset"
_UNRESOLVED = """
    SELECT process, code_object, function, code_offset, file
    FROM (SELECT DISTINCT process, code_object, function, code_offset FROM raw.pc_samples
          WHERE instruction IS NULL AND code_object NOT NULL AND code_offset NOT NULL)
    LEFT JOIN (SELECT process, code_object, min(file) AS file FROM raw.code_objects GROUP BY ALL)
    USING (process, code_object) ORDER BY ALL"""
_PLACES = """CREATE TABLE raw.sample_places (process INTEGER, code_object BIGINT,
    sampled_function INTEGER, code_offset UBIGINT, function INTEGER, instruction INTEGER,
    comment INTEGER)"""
_PLACE_COLUMNS = ["process", "code_object", "sampled_function", "code_offset", *Place._fields]
# Joins samples `s` to their places `p`.
AT_PLACE = """s.process = p.process AND s.code_object = p.code_object
    AND s.code_offset = p.code_offset AND s.function IS NOT DISTINCT FROM p.sampled_function"""


def resolve_samples(store: Store) -> None:
    """Writes the places into `raw.pc_samples`. Summing the samples first is far cheaper."""
    find_places(store)
    if store.claim(resolve_samples) and store.value("SELECT count(*) FROM raw.sample_places"):
        filled = ", ".join(f"coalesce(s.{name}, p.{name}) AS {name}" for name in Place._fields)
        # An UPDATE would hold every changed row in memory.
        store.database.execute(
            f"""CREATE OR REPLACE TABLE raw.pc_samples AS SELECT s.* REPLACE ({filled})
            FROM raw.pc_samples s LEFT JOIN raw.sample_places p ON {AT_PLACE} ORDER BY s.rowid"""
        )


def find_places(store: Store) -> None:
    """Makes `raw.sample_places` on first need, since that runs disassemblers."""
    if not store.claim(find_places):
        return
    store.database.execute(_PLACES)
    texts = store.texts
    by_file = defaultdict(list)
    for process, code_object, function, offset, file in store.rows(_UNRESOLVED):
        if file is None:
            store.notice(f"{_BY_OFFSET}: their code objects are not among the inputs")
        elif offset < 1 << 63:
            name = None if function is None else texts[function]
            by_file[Path(texts[file])].append((process, code_object, name, offset))

    def text_id(text: str | None) -> int:
        return -1 if text is None else store.text_id(text)

    rows = []
    wanted = {path: {sample[2:] for sample in samples} for path, samples in by_file.items()}
    with progress("Disassembling", len(wanted)) as advance:
        for path, (places, problems) in _resolved(wanted):
            for problem in problems:
                store.notice(f"{_BY_OFFSET}, or no line: {problem}")
            for process, code_object, name, offset in by_file[path]:
                if place := places.get((name, offset)):
                    rows.append((process, code_object, text_id(name), offset, *map(text_id, place)))
            advance(1)
    if rows:
        columns = (np.ma.masked_equal(column, -1) for column in np.array(rows, np.int64).T.copy())
        store.insert("sample_places", dict(zip(_PLACE_COLUMNS, columns, strict=True)))


def _resolved(wanted: dict[Path, set[Address]]) -> Iterator[tuple[Path, Resolved]]:
    """A code object that kills the disassembler costs only its own samples' texts."""
    left = list(wanted)
    while left:
        steps = partial(map, lambda path: _resolve(path, wanted[path]), list(left))
        try:
            for resolved in isolated_steps("the disassembler", steps):
                yield left.pop(0), resolved
        except ProbeError as error:
            yield left[0], ({}, [f"{left.pop(0)}: {error}"])


def _resolve(path: Path, addresses: set[Address]) -> Resolved:
    from wavetap.disassembly.amd import AmdCode
    from wavetap.disassembly.elf import NVIDIA, CodeFile
    from wavetap.disassembly.nvidia import cubin_places

    try:
        file = CodeFile(path)
        if file.machine == NVIDIA:
            return cubin_places(file, addresses)
        code = AmdCode(file, absolute_paths=True)
        in_order = sorted(addresses, key=lambda address: address[1])
        return {address: code.place(address[1]) for address in in_order}, code.problems
    except WavetapError as error:
        return {}, [str(error)]
