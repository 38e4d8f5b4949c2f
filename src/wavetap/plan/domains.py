"""What can be recorded. Each domain is an option, and a name that the collector knows."""

from collections.abc import Mapping
from typing import NamedTuple


class Domain(NamedTuple):
    name: str  # `kernel` is `--kernel-trace`.
    records: str
    on_cuda: str | None  # What it records on NVIDIA GPUs, if that differs. None: nothing.

    @property
    def variable(self) -> str:
        """rocprofv3's, without ROCPROF_."""
        return f"{self.name}{_IN_VARIABLE.get(self.name, '')}_trace".upper()


_SAME = ""
_LIBRARIES = ["rccl", "rocdecode", "rocjpeg", "rocshmem", "hipfile"]
_IN_VARIABLE = {
    **dict.fromkeys(["marker", "hip_runtime", "hip_compiler", "hsa_core", *_LIBRARIES], "_api"),
    **dict.fromkeys(["hsa_amd", "hsa_image", "hsa_finalizer"], "_ext_api"),
}

DOMAINS = [
    Domain("kernel", "kernels", _SAME),
    Domain("marker", "ROCTx, NVTX and Python ranges and marks", _SAME),
    Domain("ompt", "OpenMP events", _SAME),
    Domain("memory_copy", "copies", "copies and memsets"),
    Domain("memory_allocation", "allocations and frees", _SAME),
    Domain("scratch_memory", "scratch memory", None),
    Domain("hip_runtime", "every HIP runtime call", "every runtime call"),
    Domain("hip_compiler", "calls that the HIP compiler generates", None),
    Domain("hip_graph", "graph launches", "graph launch calls"),
    Domain("hip_event", "event records and waits", "synchronisation"),
    Domain("hsa_core", "core HSA calls", "every driver call"),
    Domain("hsa_amd", "HSA's AMD extension calls", "every driver call"),
    Domain("hsa_image", "HSA image calls", None),
    Domain("hsa_finalizer", "HSA finalizer calls", None),
    Domain("rccl", "RCCL calls", "NCCL's ranges"),
    Domain("rocdecode", "rocDecode calls", None),
    Domain("rocjpeg", "rocJPEG calls", None),
    Domain("rocshmem", "rocSHMEM calls", None),
    Domain("hipfile", "hipFILE calls", None),
    Domain("kfd_page_migration", "page migrations", None),
    Domain("kfd_page_mapping", "page faults and unmapping", None),
    Domain("kfd_queue", "queue evictions and restores", None),
    Domain("kfd_dropped_events", "events that the driver dropped", None),
]

# `--ompt-trace` adds `ompt:thread` and so on. With none of them, `ompt` stands for all.
OMPT_CATEGORIES = ["thread", "parallel", "task", "sync", "mutex", "target", "device", "error"]

_HSA = ["hsa_core", "hsa_amd", "hsa_image", "hsa_finalizer"]
_KFD = [domain.name for domain in DOMAINS if domain.name.startswith("kfd_")]
_RUNTIME = [domain.name for domain in DOMAINS if domain.name not in [*_HSA, "hip_compiler"]]

# An option that stands for others. It switches on only those that the user left unset.
AGGREGATES = {
    "sys": [*_RUNTIME, "hip_compiler", *_HSA],
    "runtime": _RUNTIME,
    "hip": ["hip_runtime", "hip_compiler", "hip_graph", "hip_event"],
    "hsa": _HSA,
    "kfd": _KFD,
}
_IMPLIED = {"hip_runtime": ["hip_graph", "hip_event"]}

# What the vendors' libraries deliver in buffers. The rest comes in callbacks.
BUFFERED = ["kernel", "memory_copy", "memory_allocation", "scratch_memory", "hip_event", *_KFD]

# `work_calls` has no option: the runtime's calls that start or wait for work.
DEFAULT_DOMAINS = ["kernel", "memory_copy", "memory_allocation", "marker", "work_calls"]


def option_name(name: str) -> str:
    return f"--{name.replace('_', '-')}-trace"


def choose_domains(
    choices: Mapping[str, bool], additions: list[str], default: list[str]
) -> list[str]:
    """`choices` holds the tracing options that the user gave, and `additions` what others imply.

    Switching anything on replaces the default set.
    """
    switched_on = [name for name, is_on in choices.items() if is_on]
    wanted = [*(switched_on or default), *additions]
    for name in list(wanted):
        wanted += AGGREGATES.get(name, []) + _IMPLIED.get(name, [])
    refused = {
        part
        for name, is_on in choices.items()
        if not is_on
        for part in AGGREGATES.get(name, [name])
    }
    return sorted(set(wanted) - set(AGGREGATES) - (refused - set(switched_on)))


def named_domains(choices: Mapping[str, bool], chosen: list[str]) -> list[str]:
    """Those worth a notice if the vendor's library lacks them. A group asks for what there is."""
    return [name for name in chosen if choices.get(name) or name in DEFAULT_DOMAINS]


def amd_only_options(choices: Mapping[str, bool]) -> list[str]:
    amd_only = {domain.name for domain in DOMAINS if domain.on_cuda is None}
    return [
        option_name(name)
        for name, is_on in choices.items()
        if is_on and amd_only.issuperset(AGGREGATES.get(name, [name]))
    ]
