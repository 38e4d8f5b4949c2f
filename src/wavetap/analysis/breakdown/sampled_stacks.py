"""What the stack of a host sample shows a thread to be doing."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from enum import IntFlag
from typing import TypeVar

from wavetap.analysis.results import SampledStacks
from wavetap.analysis.scratch import make_table
from wavetap.trace.python_stacks import Frame, is_plumbing, stacks_of
from wavetap.trace.store import Store

Key = TypeVar("Key", bound=Hashable)


class Seen(IntFlag):
    LOADER = 1
    QUEUE = 2  # With LOADER and not FETCH: it waits for workers, or starts or stops them.
    FETCH = 4
    WORKER = 8


# A frame is matched as FILE:FUNCTION. These run only while something is compiled or tuned.
COMPILERS = {
    "torch.compile": r"""torch/_dynamo/convert_frame\.py:(_compile|compile_inner)
        | torch/_inductor/compile_fx\.py:_?compile_fx(_inner)?
        | torch/_inductor/runtime/triton_heuristics\.py:(precompile|autotune_to_one_config)
        | torch/_inductor/cudagraph_trees\.py:(record_function|run_eager)""",
    "Triton": r"""triton/(compiler/compiler\.py:compile
        | runtime/(autotuner\.py:_bench|build\.py:\w+))""",
    "XLA": r"""jax/_src/(compiler\.py:\w*compile\w*
        | interpreters/(partial_eval\.py:trace_to_jaxpr(_dynamic)?
            | pxla\.py:(from_hlo|lower_sharding_computation)))""",
    "TensorFlow": r"polymorphic_function/tracing_compilation\.py:_create_concrete_function",
    "Numba": r"numba/(core|cuda)/dispatcher\.py:compile",
    "CuPy": r"cupy/cuda/compiler\.py:_?compile\w*",
    "a PyTorch extension": r"torch/utils/cpp_extension\.py:_jit_compile",
}
_SEEN = {
    Seen.LOADER: r"(torch/utils/data/|torchdata/\w+/\w*)dataloader\.py:(__next__|__iter__)",
    Seen.LOADER | Seen.QUEUE: r"""(
        tensorflow/python/data/ops/iterator_ops | nvidia/dali/plugin/base_iterator
        | grain/_src/python/data_loader)\.py:(__next__|_get_outputs)""",
    Seen.QUEUE: r"(multiprocessing/\w+|python3\.\d+/queue)\.py:.*",
    Seen.FETCH: r"torch/utils/data/_utils/fetch\.py:fetch",
    Seen.WORKER: r"torch(/utils/data/_utils|data/stateful_dataloader)/worker\.py:_worker_loop",
}
_MOST_STACKS = 500


def _matcher(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(^|/)({pattern})$", re.VERBOSE)


_COMPILING = [_matcher(pattern) for pattern in COMPILERS.values()]
_SEEING = {flag: _matcher(pattern) for flag, pattern in _SEEN.items()}


def _key(file: str | None, function: str) -> str:
    return f"{file}:{function.rpartition('.')[2]}"


def sampled_stacks(store: Store) -> str:
    """A table of `process, python_stack, seen`, for those that show anything.

    `compiler` is a place in COMPILERS. `file` and `line` are of the last own frame outside it.
    """
    if store.has_table("sampled_stacks"):
        return "raw.sampled_stacks"
    frames = """(FROM raw.python_frames
        SEMI JOIN (SELECT DISTINCT process, python_stack FROM raw.host_samples)
            USING (process, python_stack) WHERE file NOT NULL AND function NOT NULL)"""
    names = ["file", "function", "seen", "compiler", "is_own"]
    rows = []
    for file, function in store.rows(f"SELECT DISTINCT file, function FROM {frames}"):
        key = _key(store.texts[file], store.texts[function])
        seen = sum(int(flag) for flag, pattern in _SEEING.items() if pattern.search(key))
        compiler = next((n for n, pattern in enumerate(_COMPILING) if pattern.search(key)), -1)
        rows.append([file, function, seen, compiler, not is_plumbing(store.texts[file])])
    kinds = make_table(store, "frame_kinds", {k: [r[i] for r in rows] for i, k in enumerate(names)})
    store.database.execute(f"""
        CREATE TABLE raw.sampled_stacks AS
        WITH kinds AS NOT MATERIALIZED (FROM {frames} JOIN {kinds} USING (file, function)),
        stacks AS (
            SELECT process, python_stack, bit_or(seen) AS seen,
                   arg_min(compiler, depth) FILTER (compiler >= 0) AS compiler,
                   min(depth) FILTER (compiler >= 0) AS entry
            FROM kinds GROUP BY ALL HAVING bit_or(seen) > 0 OR entry NOT NULL)
        SELECT s.process, s.python_stack, s.seen, s.compiler,
               arg_max(file, depth) AS file, arg_max(line, depth) AS line
        FROM stacks s LEFT JOIN (FROM kinds WHERE is_own = 1) k
            ON (k.process, k.python_stack) = (s.process, s.python_stack) AND depth < entry
        GROUP BY ALL""")
    return "raw.sampled_stacks"


def with_frames(
    store: Store, counts: Iterable[tuple[Key, int, int, int]]
) -> dict[Key, SampledStacks]:
    """`counts` has a key, a process, a stack and its samples. Frames of plumbing are left out."""
    wanted = defaultdict(list)
    for key, process, stack, samples in counts:
        wanted[process, stack].append((key, samples))
    columns = {"process": [p for p, _ in wanted], "python_stack": [s for _, s in wanted]}
    found: dict[Key, SampledStacks] = defaultdict(Counter)
    for process, number, whole in stacks_of(store, make_table(store, "wanted_stacks", columns)):
        frames = _own_frames(list(whole))
        for key, samples in wanted[process, number]:
            found[key][frames] += samples
    return {key: _bounded(stacks) for key, stacks in found.items()}


def _own_frames(stack: list[Frame]) -> tuple[Frame, ...]:
    # A forked worker still has the frames of its parent.
    loops = [
        n for n, f in enumerate(stack) if _SEEING[Seen.WORKER].search(_key(f.file, f.function))
    ]
    own = [f for f in stack[max(loops, default=0) :] if f.file and not is_plumbing(f.file)]
    return tuple(own or stack[-1:])


def _bounded(stacks: SampledStacks) -> SampledStacks:
    """The rarest stacks lose their inner frames, so that every sample still counts."""
    while len(stacks) > _MOST_STACKS and (deepest := max(map(len, stacks))) > 1:
        least = sorted(stacks.values())[-_MOST_STACKS // 2]
        shorter: SampledStacks = Counter()
        for frames, samples in stacks.items():
            shorter[frames if samples > least else frames[: max(deepest * 3 // 4, 1)]] += samples
        if shorter == stacks:
            break
        stacks = shorter
    return stacks


def has_samples(store: Store) -> bool:
    return bool(store.rows("SELECT 1 FROM raw.host_samples LIMIT 1"))
