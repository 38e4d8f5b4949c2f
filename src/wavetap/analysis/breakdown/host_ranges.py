"""The pushed ranges as analyses see them: numbered names made one, and PyTorch's backward thread
joined to the thread that waits for it."""

import re
from collections import defaultdict

from wavetap.analysis.scratch import make_table
from wavetap.schema.tables import MARKER, RANGE
from wavetap.trace.store import Store
from wavetap.trace.threads import thread_owners

STEP_NAME = re.compile(
    r"\W*((train(ing)?|profiler|time|global|main)[ _.-]?)?(step|iter|iteration|batch|frame)"
    r"[\W_]*(N|\d+)?\W*",
    re.IGNORECASE,
)
# The ranges that vLLM and SGLang put around a step, by the name that stands for them all.
ENGINE_STEPS = {
    "execute_context_N_generation_N": re.compile(
        r"execute_(\d+_)?context_(?P<prompts>\d{1,9})\(.*\)_generation_(?P<tokens>\d{1,9})\(.*"
    ),
    "step[MODE]": re.compile(r"step\[(?P<mode>[A-Z_0-9]+) bs=.*"),
}
COLLECTIVE_NAME = re.compile(
    r"(gloo:|P?MPI_|(torch\.)?dist(ributed)?\.)?_?"
    r"(all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|broadcast|bcast|barrier)"
    r"(v|_base|_single|_tensor|_into_tensor|_coalesced|_block)?|P?MPI_(Reduce|Gatherv?|Scatterv?)",
    re.IGNORECASE,
)
# Ranges that libraries set around their operators. The optimizer's step comes once a step.
LIBRARY_RANGE = re.compile(
    r"(aten|prims|autograd|torch|c10d|_c10d_functional|symm_mem|torchvision|FSDP|cub|thrust)::"
    r"|(nccl|rccl|gloo|ucc|mpi)[:A-Z]|Optimizer\.(?!step#)|enumerate\(Data|DistributedDataParallel\."
    r"|## Call CompiledFxGraph|Torch-Compiled Region|TorchDynamo |.*\(dynamo_timed\)$"
    r"|\w+Backward(\d+|N)$|record_param_comms|(Thunk|Xla\w+):"
)
LIBRARY_DOMAINS = ["NCCL", "NVSHMEM", "CCCL", "cuBLAS", "cuDNN", "TSL"]
# What PyTorch's emit_nvtx adds to the name of each operator and range.
_OPERATOR_DETAILS = re.compile(r", (seq|op_id) = -?\d.*", re.DOTALL)
_NUMBER = re.compile(r"\d+")
# Fewer names that differ in a number, each used once, may well be different things.
_LEAST_NUMBERED = 10


def host_ranges(store: Store) -> str:
    """A query for `process, tid, start_ns, end_ns, name, own_name, domain, id`."""
    return f"""(
        SELECT process, coalesce(owner, tid) AS tid, start_ns, end_ns, domain, id,
               name AS own_name, coalesce(family, name, {store.text_id("")}) AS name
        FROM {_pushed(store)} LEFT JOIN {numbered_names(store)} USING (process, name)
        LEFT JOIN {thread_owners(store)} USING (process, tid))"""


def _pushed(store: Store) -> str:
    return f"""(FROM raw.regions WHERE kind = {store.text_id(RANGE)}
        AND category = {store.text_id(MARKER)} AND start_ns >= 0 AND end_ns >= start_ns)"""


def numbered_names(store: Store) -> str:
    """A table of `process, name, family`, in which `step 1` and `step 2` become `step N`."""
    if store.has_table("numbered_names"):
        return "raw.numbered_names"
    families = defaultdict(list)
    columns: dict[str, list[int]] = {"process": [], "name": [], "family": []}
    named = f"SELECT process, name, count(*) FROM {_pushed(store)} WHERE name NOT NULL GROUP BY ALL"
    for process, name, count in store.rows(named):
        text = store.texts[name]
        if engine := next((k for k, v in ENGINE_STEPS.items() if v.fullmatch(text)), None):
            families[process, engine, True].append(name)
        elif (plain := _OPERATOR_DETAILS.sub("", text)) != text:
            numbered = _NUMBER.sub("N", plain)
            families[process, numbered if STEP_NAME.fullmatch(plain) else plain, True].append(name)
        elif count == 1 and (family := _NUMBER.sub("N", text)) != text:
            families[process, family, False].append(name)
    for (process, family, is_certain), names in families.items():
        if is_certain or len(names) >= _LEAST_NUMBERED or STEP_NAME.fullmatch(family):
            columns["process"] += [process] * len(names)
            columns["name"] += names
            columns["family"] += [store.text_id(family)] * len(names)
    return make_table(store, "numbered_names", columns)
