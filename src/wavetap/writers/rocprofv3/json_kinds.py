"""Numbers the kinds and operations that JSON records refer to."""

from typing import Any

# The SDK's own numbers, for scripts that do not look them up.
_KINDS = """NONE HSA_CORE_API HSA_AMD_EXT_API HSA_IMAGE_EXT_API HSA_FINALIZE_EXT_API
    HIP_RUNTIME_API HIP_COMPILER_API MARKER_CORE_API MARKER_CONTROL_API MARKER_NAME_API MEMORY_COPY
    KERNEL_DISPATCH SCRATCH_MEMORY CORRELATION_ID_RETIREMENT RCCL_API OMPT MEMORY_ALLOCATION
    RUNTIME_INITIALIZATION ROCDECODE_API ROCJPEG_API HIP_STREAM HIP_RUNTIME_API_EXT
    HIP_COMPILER_API_EXT ROCDECODE_API_EXT KFD_EVENT_PAGE_MIGRATE KFD_EVENT_PAGE_FAULT
    KFD_EVENT_QUEUE KFD_EVENT_UNMAP_FROM_GPU KFD_EVENT_DROPPED_EVENTS KFD_PAGE_MIGRATE
    KFD_PAGE_FAULT KFD_QUEUE MARKER_CORE_RANGE_API"""
_SUFFIXES = {
    "MEMORY_COPY": "NONE HOST_TO_HOST HOST_TO_DEVICE DEVICE_TO_HOST DEVICE_TO_DEVICE",
    "KERNEL_DISPATCH": "NONE ENQUEUE COMPLETE",
    "SCRATCH_MEMORY": "NONE ALLOC FREE ASYNC_RECLAIM",
    "MEMORY_ALLOCATION": "NONE ALLOCATE VMEM_ALLOCATE FREE VMEM_FREE",
}


class Kinds:
    def __init__(self) -> None:
        self._kinds: dict[str, tuple[int, dict[str, int]]] = {
            kind: (number, {}) for number, kind in enumerate(_KINDS.split())
        }
        for kind, suffixes in _SUFFIXES.items():
            for suffix in suffixes.split():
                self.members(kind, f"{kind}_{suffix}")
        for operation in ("roctxMarkA", "roctxThreadRangeA", "roctxProcessRangeA"):
            self.members("MARKER_CORE_RANGE_API", operation)
        for operation in ("roctxProfilerPause", "roctxProfilerResume"):
            self.members("MARKER_CONTROL_API", operation)

    def members(self, kind: str, operation: str) -> str:
        """The two members of a record that say what it is."""
        number, operations = self._kinds.setdefault(kind, (len(self._kinds), {}))
        return f'"kind":{number},"operation":{operations.setdefault(operation, len(operations))}'

    def table(self) -> list[dict[str, Any]]:
        return [{"kind": kind, "operations": [*names]} for kind, (_, names) in self._kinds.items()]
