"""Whether AMD's FETCH_SIZE can be believed. Some SDKs left a GPU's largest reads out of it."""

from typing import NamedTuple

from wavetap.schema.metrics import FETCH_COUNTERS, FETCH_SIZE, FORMULA_SUBJECT
from wavetap.trace.store import Store


class _Repair(NamedTuple):
    term: str  # That the right formula has.
    sdk: tuple[int, ...]  # The first version of which every build has it.
    error: str


# By the start of the architecture.
_REPAIRS = {
    "gfx950": _Repair("TCC_EA0_RDREQ_128B", (1, 2, 0), "counts 128-byte reads as 64"),
    "gfx12": _Repair("GL2C_EA_RDREQ_256B", (1, 3, 3), "leaves out 256-byte reads"),
}
UNKNOWN_GPU = (
    "the trace does not name its GPU; on gfx950 and gfx12, older ROCms give too small a FETCH_SIZE"
)


def fetch_size_doubts(store: Store) -> dict[tuple[int, int], str]:
    """By process and device, where it was measured."""
    counters = ", ".join(str(store.text_id(name)) for name in FETCH_COUNTERS)
    formula = f"subject = {store.text_id(FORMULA_SUBJECT)} AND name = {store.text_id(FETCH_SIZE)}"
    sdk = f"subject = {store.text_id('runtime')} AND name = {store.text_id('rocprofiler-sdk')}"
    doubts = {}
    for process, device, *facts in store.rows(
        f"""SELECT process, device, list(DISTINCT architecture), list(f.value), list(v.value)
        FROM (SELECT DISTINCT c.process, k.device FROM raw.counter_instances c
              LEFT JOIN raw.kernels k ON k.id = c.kernel_event_id
              WHERE c.name IN ({counters}) AND c.value NOT NULL)
        LEFT JOIN raw.devices USING (process, device)
        LEFT JOIN (SELECT process, value FROM raw.properties WHERE {formula}) f USING (process)
        LEFT JOIN (SELECT process, value FROM raw.properties WHERE {sdk}) v USING (process)
        GROUP BY ALL ORDER BY ALL"""
    ):
        # A file may describe a counter for only one of the GPUs that are alike.
        texts = (" ".join(store.texts[id_] for id_ in set(ids) - {None}) for ids in facts)
        if doubt := _doubt(*texts):
            doubts[process, device] = doubt
    return doubts


def _doubt(architecture: str, formula: str, sdk: str) -> str | None:
    if not architecture:
        return UNKNOWN_GPU
    repair = next((r for start, r in _REPAIRS.items() if architecture.startswith(start)), None)
    version = tuple(int(part) for part in sdk.split(".") if part.isdecimal() and len(part) < 9)
    if not repair or (repair.term in formula if formula else version >= repair.sdk):
        return None
    cause = (
        f"this ROCm's formula {repair.error}"
        if formula
        else f"the trace does not hold its formula, which in older ROCms {repair.error}"
    )
    return (
        f"FETCH_SIZE is not used for rates on {architecture}: {cause}. "
        "--pmc-preset memory records the right read bytes"
    )
