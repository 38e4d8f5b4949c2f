"""When a process compiled or tuned its kernels, by its host samples and its compilers' ranges."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from wavetap.analysis.breakdown.gpu_work import gpu_work
from wavetap.analysis.breakdown.sampled_stacks import COMPILERS, has_samples, sampled_stacks
from wavetap.analysis.results import Compilation, Steps
from wavetap.analysis.scratch import classify_names, make_table, text_of
from wavetap.schema.tables import HOST_SAMPLE_NS
from wavetap.trace.python_stacks import Frame
from wavetap.trace.store import Store

Compilations = dict[int, list[Compilation]]

_RANGES = {
    "torch.compile": re.compile(r".*\(dynamo_timed\)", re.DOTALL),
    "XLA": re.compile(r"Xla(Compile|Autotuner|Pass)\w*(:.*)?", re.DOTALL),
}
# What is no further apart is one compilation: a sample may miss it, and the GIL may delay it.
_BRIDGED_NS = 6 * HOST_SAMPLE_NS


def find_compilations(store: Store) -> Compilations:
    """By process and in order. They do not overlap, and may each lack a sample's period."""
    found: Compilations = defaultdict(list)
    spans: dict[int, list[list[int]]] = defaultdict(list)
    places: dict[tuple[int, int], Counter[tuple[str, str | None]]] = defaultdict(Counter)
    for process, start_ns, end_ns, place in _signs(store):
        own = spans[process]
        if not own or start_ns > own[-1][1] + _BRIDGED_NS:
            own.append([start_ns, end_ns])
        own[-1][1] = max(own[-1][1], end_ns)
        places[process, len(own)][place] += 1
    for process, own in spans.items():
        for number, (start_ns, end_ns) in enumerate(own, start=1):
            counts = places[process, number]
            place = max(counts, key=lambda place: (place[1] is not None, counts[place]))
            found[process].append(Compilation(start_ns, end_ns, *place))
    return dict(found)


def with_tuning(store: Store, work: str, compilations: Compilations) -> str:
    """The rows of `work`, and for each whether it was launched while compiling, as `is_tuning`."""
    if not (spans := [(process, *c[:2]) for process, own in compilations.items() for c in own]):
        return f"(SELECT *, false AS is_tuning FROM {work})"
    names = "process", "start_ns", "end_ns"
    table = make_table(store, "compiling", dict(zip(names, np.transpose(spans), strict=True)))
    return f"""(SELECT w.*, (launch_ns <= c.end_ns) IS TRUE AS is_tuning FROM {work} w
        ASOF LEFT JOIN {table} c ON c.process = w.process AND launch_ns >= c.start_ns)"""


def with_turns(compilations: Sequence[Compilation], steps: Steps | None) -> list[Compilation]:
    """One call can compile in many pieces, so only one in a later step is a repeat."""
    starts = [each.start_ns for each in compilations]
    turns = np.searchsorted(steps.range_end_ns, starts).tolist() if steps else range(len(starts))
    first: dict[tuple[str, str | None], int] = {}
    return [
        each._replace(
            turn=turn, is_repeat=first.setdefault((each.compiler, each.site), turn) < turn
        )
        for each, turn in zip(compilations, turns, strict=True)
    ]


def _signs(store: Store) -> Iterator[tuple[int, int, int, tuple[str, str | None]]]:
    names = list(COMPILERS)

    def compiler_of(text: str) -> int | None:
        return next((names.index(k) for k, v in _RANGES.items() if v.fullmatch(text)), None)

    ranges = classify_names(store, "compiler_ranges", "raw.regions", compiler_of)
    queries = [
        f"""SELECT process, start_ns, end_ns, class AS compiler, NULL AS file, NULL AS line
        FROM raw.regions JOIN {ranges} USING (name) WHERE start_ns >= 0 AND end_ns >= start_ns"""
    ]
    # A thread that compiles in the background holds nothing up.
    if has_samples(store):
        queries.append(f"""
            SELECT process, time_ns AS start_ns, time_ns AS end_ns, compiler, file, line
            FROM raw.host_samples JOIN {sampled_stacks(store)} USING (process, python_stack)
            SEMI JOIN (SELECT process, tid FROM {gpu_work(store)}
                       UNION SELECT process, pid FROM raw.processes) USING (process, tid)
            WHERE compiler NOT NULL AND time_ns >= 0""")
    for batch in store.sorted_batches("process start_ns end_ns compiler", *queries):
        for process, start_ns, end_ns, compiler, file, line in zip(
            *(column.tolist() for column in batch.values()), strict=True
        ):
            path = text_of(store, file)
            site = path and Frame(path, max(line, 0), "").place
            yield process, start_ns, end_ns, (names[compiler], site)
