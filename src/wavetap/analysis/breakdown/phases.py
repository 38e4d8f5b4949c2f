"""Tells a language model's steps that read a prompt from those that make one token each."""

import re
from collections import defaultdict
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from wavetap.analysis.breakdown.compilations import Compilations
from wavetap.analysis.breakdown.host_ranges import ENGINE_STEPS, host_ranges
from wavetap.analysis.results import DECODE, MIXED, PREFILL, Steps
from wavetap.analysis.scratch import classify_names, make_table
from wavetap.trace.store import Store
from wavetap.trace.whole_graphs import calls_inside, sizes_of_replays

# A classifier chooses too, and its warm-up is as large as a prompt. But it does not both look up
# the last choice and add to a cache.
_SIGNS = [
    re.compile(r"(?i)argmax|multinomial|top_?[kp]|sampl(e|ing)(?!.*(bilinear|nearest))"),
    re.compile(r"(?i)embed|index_?select|(?<!all)gather|get_rows|lookup"),
    re.compile(r"(?i)CatArray|_cat_|concat|cache|kv|index_(copy|put)|(?<!reduce)scatter|set_rows"),
    re.compile(r"(?i)adam|sgd|backward|dgrad|wgrad"),
]
_SGLANG = {"DECODE": DECODE, "TARGET_VERIFY": DECODE, "EXTEND": PREFILL, "MIXED": MIXED}
# A prompt's step launches this many times the threads of the next. The others differ little.
_PROMPT_FACTOR, _ALIKE = 1.5, 0.1


def add_phases(store: Store, steps: Mapping[int, Steps], compilations: Compilations) -> None:
    if not steps:
        return
    unmarked = {p: own for p, own in steps.items() if own.name not in ENGINE_STEPS}
    found = _inferred(store, unmarked, compilations)
    for process, own in steps.items():
        if own.name in ENGINE_STEPS:
            found[process] = _annotated(store, process, own)
            own.warm_up *= bool((found[process][: own.warm_up] == DECODE).any())
    for process, phases in found.items():
        steps[process].phases = phases
        steps[process].is_outlier &= phases == DECODE  # Prompts differ in length.


def _annotated(store: Store, process: int, steps: Steps) -> NDArray[np.str_]:
    names = dict(
        store.rows(f"""SELECT end_ns, own_name FROM {host_ranges(store)}
            WHERE process = {process} AND name = {store.text_id(steps.name)}""")
    )

    def phase_of(name: str) -> str:
        if not (told := ENGINE_STEPS[steps.name].fullmatch(name)):
            return ""
        if told.lastgroup == "mode":
            return _SGLANG.get(told["mode"], "")
        has_prompts, has_tokens = (int(told[kind]) > 0 for kind in ("prompts", "tokens"))
        return MIXED if has_prompts and has_tokens else PREFILL * has_prompts + DECODE * has_tokens

    return np.array([phase_of(store.texts[names[end]]) for end in steps.range_end_ns.tolist()])


def _decoders(store: Store, steps: Mapping[int, Steps]) -> list[int]:
    """The processes that make a token in each step, and train nothing."""

    def signs_of(name: str) -> int | None:
        return sum(bool(sign.search(name)) << bit for bit, sign in enumerate(_SIGNS)) or None

    signs = classify_names(store, "token_kernels", "raw.kernels", signs_of)
    rows = store.rows(f"""SELECT process, class, count(*) FROM raw.kernels
        JOIN {signs} USING (name) GROUP BY ALL""")
    rows += [(process, signs_of(name) or 0, calls) for process, name, calls in calls_inside(store)]
    counts: dict[int, NDArray[np.int64]] = defaultdict(lambda: np.zeros(len(_SIGNS), np.int64))
    for process, bits, calls in rows:
        counts[process] += calls * (bits >> np.arange(len(_SIGNS)) & 1)
    return [
        process
        for process, (choices, lookups, stores, training) in counts.items()
        if process in steps
        and not training
        and min(choices, 2 * lookups, 2 * stores) >= len(steps[process].end_ns) > 2
    ]


def _inferred(
    store: Store, steps: Mapping[int, Steps], compilations: Compilations
) -> dict[int, NDArray[np.str_]]:
    decoders = _decoders(store, steps)
    threads = {process: np.zeros(len(steps[process].end_ns) + 1) for process in decoders}
    replays = make_table(store, "whole_replays", sizes_of_replays(store))
    launched = f"""SELECT process, l.launch_ns,
            coalesce(r.threads, k.threads_x * k.threads_y * k.threads_z) AS threads
        FROM raw.kernels k JOIN raw.launches l USING (process, correlation_id)
        SEMI JOIN {make_table(store, "decoders", {"process": decoders})} USING (process)
        LEFT JOIN {replays} r USING (process, name)
        WHERE coalesce(r.threads, k.threads_x::DOUBLE * k.threads_y * k.threads_z)
            BETWEEN 0 AND 1e15"""
    for batch in store.batches(launched) if decoders else ():
        for process in np.unique(batch["process"]).tolist():
            own = batch["process"] == process
            step = np.searchsorted(steps[process].range_end_ns, batch["launch_ns"][own], "right")
            np.add.at(threads[process], step, batch["threads"][own])
    for process, own in threads.items():
        # A compiler's trials would make a step look like a prompt's.
        began = [each.start_ns for each in compilations.get(process, ())]
        turns = np.searchsorted(steps[process].range_end_ns, began)
        turns = turns[(turns > 0) & (turns < len(own) - 2)]
        own[turns] = own[turns + 1]
    found = {process: _by_size(own[:-1]) for process, own in threads.items()}
    return {process: phases for process, phases in found.items() if phases is not None}


def _by_size(threads: NDArray[np.float64]) -> NDArray[np.str_] | None:
    change = np.log(np.maximum(threads[1:], 1) / np.maximum(threads[:-1], 1))
    # A batch that shrinks also drops, but from a size that it had before.
    is_prompt = np.append(change < -np.log(_PROMPT_FACTOR), False) & np.append(
        True, abs(change) > _ALIKE
    )
    if not is_prompt.any() or np.quantile(abs(change), 0.6) > _ALIKE:
        return None
    return np.where(is_prompt, PREFILL, DECODE)
