"""Reads the Python stacks of calls, and the tensors of PyTorch's allocator with theirs."""

import json
from collections.abc import Iterator

import numpy as np

from wavetap.readers.capture.file import Batch, EventsFile
from wavetap.readers.capture.kept import Decoded, Rows
from wavetap.readers.capture.launch import content_of
from wavetap.readers.capture.texts import Texts, null_where
from wavetap.readers.reader import Reading
from wavetap.schema.capture import COMPILED_SUFFIX
from wavetap.schema.tables import LATEST_TIME
from wavetap.trace.python_stacks import FUSED, Frame, Stack, insert_stacks
from wavetap.trace.store import Columns


def read_stacks(
    reading: Reading, process: int, file: EventsFile, texts: Texts, gpus: list[int]
) -> None:
    """`gpus` are the devices that the process used.

    Threads store a stack's text apart. The store's id of that text unites them.
    """
    store, numbers, ordinals = reading.store, set[int](), set[int]()

    def decode_calls(batch: Batch) -> Decoded[np.ndarray]:
        stacks = texts.names(batch.records["stack"])
        calls = np.ascontiguousarray(batch.records["correlation_id"]).view(np.int64)
        columns: Columns = {"correlation_id": calls, "python_stack": stacks}
        return Decoded(np.unique(stacks), Rows("python_calls", columns, {"process": process}))

    def decode_tensors(batch: Batch) -> Decoded[tuple[np.ndarray, list[int]]]:
        records, _, tids = batch
        totals = records["time_ns"] | records["allocated"] | records["reserved"]
        if not (
            is_sound := (totals | np.abs(records["bytes"]).view(np.uint64)) < LATEST_TIME
        ).all():
            reading.damaged("damaged: a tensor has an impossible time or size")
            records, tids = records[is_sound], tids[is_sound]
        stacks = texts.optional_names(records["stack"])
        used = sorted(ordinals.union(np.unique(records["device"]).tolist()))
        failed = records["address"] == 0
        columns = {
            "time_ns": records["time_ns"].view(np.int64),
            "device": _devices(records["device"], used, gpus),
            "address": null_where(records["address"], failed),
            "change_bytes": records["bytes"],
            "allocated_bytes": records["allocated"].view(np.int64),
            "reserved_bytes": records["reserved"].view(np.int64),
            "failed": failed,
            "tid": tids,
            "python_stack": stacks,
        }
        note = np.unique(np.ma.compressed(stacks)), used
        # Further ordinals may yet show which device each one is.
        is_final = set(used) <= set(gpus) or len(used) >= len(gpus)
        return Decoded(note, Rows("tensors", columns, {"process": process}), is_final=is_final)

    for stacks in file.decoded("PythonCall", decode_calls):
        numbers.update(stacks.tolist())
    for stacks, used in file.decoded("Tensor", decode_tensors, given=gpus):
        numbers.update(stacks.tolist())
        ordinals.update(used)
    if numbers:
        compiled = _CompiledLines(reading)
        parsed = {number: list(compiled.explain(_parse(store.texts[number]))) for number in numbers}
        insert_stacks(store, process, parsed)


def _devices(ordinals: np.ndarray, used: list[int], gpus: list[int]) -> np.ndarray:
    """AMD's devices have the numbers of their nodes, which PyTorch does not know."""
    if set(used) <= set(gpus) or len(used) != len(gpus):
        return ordinals
    return np.array(gpus, np.int32)[np.searchsorted(used, ordinals)]


class _CompiledLines:
    """What record/compiled_lines.py has saved."""

    def __init__(self, reading: Reading) -> None:
        self._frames: dict[tuple[str, int | None], list[Frame]] = {}
        path = reading.path.with_name(reading.path.name.partition(".")[0] + COMPILED_SUFFIX)
        try:
            for name, calls in json.loads(content_of(path) or b"{}").items():
                for line, fused, place in calls:
                    own = self._frames[name, line] = []
                    own += (
                        [Frame(str(place[0]), _line(str(place[1])), str(place[2]))] if place else []
                    )
                    own += [Frame(None, None, FUSED + fused)] if fused else []
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError):
            reading.damaged(f"damaged: {path.name} beside it is not as it was written")

    def explain(self, stack: Stack) -> Iterator[Frame]:
        """A frame of generated code is followed by the model's line that it stands for."""
        for frame in stack:
            yield frame
            yield from self._frames.get(((frame.file or "").rpartition("/")[2], frame.line), ())


def _parse(text: str) -> Stack:
    """Of a text that was cut, the whole frames."""
    fields = iter(text.split("\0")[:-1])
    return [
        Frame(file or None, _line(line), function)
        for file, line, function in zip(fields, fields, fields, strict=False)
    ][::-1]


def _line(digits: str) -> int | None:
    return int(digits) or None if digits.isdecimal() and len(digits) < 10 else None
