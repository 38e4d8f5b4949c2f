"""rocprofv3's words for our tables and categories, which its CSV, JSON and statistics share."""

from typing import NamedTuple

from wavetap.schema.tables import MARKER, SCRATCH


class Domain(NamedTuple):
    name: str  # As in statistics.
    file: str  # `kernel` has kernel_trace.csv and kernel_stats.csv.
    records: str  # Its list in JSON.
    table: str
    categories: tuple[str, ...] = ()


def _calls(library: str, *categories: str) -> Domain:
    file = f"{library}_api"
    return Domain(file.upper(), file, file, "regions", categories or (library,))


# CUDA's calls go where the options that record them put AMD's.
HSA = _calls("hsa", "hsa_core", "hsa_amd", "hsa_image", "hsa_finalizer", "cuda_driver")
HIP = _calls("hip", "hip_runtime", "hip_compiler", "cuda_runtime")
MARKERS = _calls("marker", MARKER, "marker_control", "marker_name")
KERNELS = Domain("KERNEL_DISPATCH", "kernel", "kernel_dispatch", "kernels")
COPIES = Domain("MEMORY_COPY", "memory_copy", "memory_copy", "memory_copies")
SCRATCH_MEMORY = Domain("SCRATCH_MEMORY", "scratch_memory", "scratch_memory", "memory_allocations")
ALLOCATIONS = Domain(
    "MEMORY_ALLOCATION", "memory_allocation", "memory_allocation", "memory_allocations"
)
MEMSETS = Domain("MEMORY_SET", "memory_set", "memory_set", "memsets")
OTHER_CALLS = Domain("OTHER_API", "other_api", "other_api", "regions")

# In the order of rocprofv3's summaries. It has no files for those after rocJPEG.
DOMAINS = [
    HSA,
    HIP,
    MARKERS,
    KERNELS,
    COPIES,
    SCRATCH_MEMORY,
    _calls("rccl"),
    ALLOCATIONS,
    _calls("rocdecode"),
    _calls("rocjpeg"),
    _calls("rocshmem"),
    _calls("hipfile"),
    Domain("OMPT", "ompt", "ompt", "regions", ("openmp",)),
    MEMSETS,
    OTHER_CALLS,
]

JSON_ROOT = "rocprofiler-sdk-tool"
# Our key in a process's `metadata`. Ids from this on stand for none in the trace.
SPARE_KERNEL_IDS = "first_spare_kernel_id"
# The category of a KFD record, by a word in its kind.
KFD_CATEGORIES = {
    "PAGE_MIGRATE": "kfd_page_migration",
    "PAGE_FAULT": "kfd_page_mapping",
    "UNMAP": "kfd_page_mapping",
    "QUEUE": "kfd_queue",
    "DROPPED": "kfd_dropped_events",
}

# A kind is the SDK's name for a category.
_KINDS = {
    MARKER: "MARKER_CORE_RANGE_API",
    "hip_runtime": "HIP_RUNTIME_API_EXT",
    "hip_compiler": "HIP_COMPILER_API_EXT",
    "hsa_amd": "HSA_AMD_EXT_API",
    "hsa_image": "HSA_IMAGE_EXT_API",
    "hsa_finalizer": "HSA_FINALIZE_EXT_API",
    "rocdecode": "ROCDECODE_API_EXT",
    "openmp": "OMPT",
}
_NAMED_CATEGORIES = {category for domain in DOMAINS for category in domain.categories}
# What is left of a kind without these is our category: HIP_RUNTIME_API_EXT is hip_runtime.
_KIND_SUFFIXES = ["_ext", "_api", "_ext"]
_CATEGORIES = {
    "marker_core": MARKER,
    "marker_core_range": MARKER,
    "rocm_marker": MARKER,
    "rocm_hip": "hip_runtime",
    "hsa_finalize": "hsa_finalizer",
    "ompt": "openmp",
}


def kind_of(category: str) -> str:
    return _KINDS.get(category) or category.upper() + "_API" * (category in _NAMED_CATEGORIES)


def category_of(kind: str) -> str:
    name = kind.lower()
    for suffix in _KIND_SUFFIXES:
        name = name.removesuffix(suffix)
    return _CATEGORIES.get(name, name)


VIRTUAL = "virtual"
_MEMORY_OPERATIONS = {
    ("ALLOC", None): "MEMORY_ALLOCATION_ALLOCATE",
    ("ALLOC", VIRTUAL): "MEMORY_ALLOCATION_VMEM_ALLOCATE",
    ("RECLAIM", SCRATCH): "SCRATCH_MEMORY_ASYNC_RECLAIM",
}
_MEMORY_PREFIXES = {
    SCRATCH: "SCRATCH_MEMORY_",
    VIRTUAL: "MEMORY_ALLOCATION_VMEM_",
    None: "MEMORY_ALLOCATION_",
}


def memory_operation_name(operation: str, kind: str | None) -> str:
    kind = kind if kind in _MEMORY_PREFIXES else None
    return _MEMORY_OPERATIONS.get((operation, kind)) or _MEMORY_PREFIXES[kind] + operation


def memory_operation_of(name: str) -> tuple[str, str | None]:
    """The operation, and the kind of memory if the name tells it."""
    for ours, theirs in _MEMORY_OPERATIONS.items():
        if name == theirs:
            return ours
    if name == "SCRATCH_MEMORY_ALLOCATE":  # As rocpd spells it among the allocations.
        name = "SCRATCH_MEMORY_ALLOC"
    for kind, prefix in _MEMORY_PREFIXES.items():
        if name.startswith(prefix):
            return name.removeprefix(prefix), kind
    return name, None


# Decoded thread traces: the columns of stats_ui_output_*.csv, and those of the viewer's code.json.
STATISTICS_COLUMNS = [
    "CodeObj", "Vaddr", "Instruction", "Hitcount", "Latency", "Stall", "Idle", "Source",
]  # fmt: skip
CODE_HEADER = "ISA, _, LineNumber, Source, Codeobj, Vaddr, Hit, Latency, Stall, Idle"
