"""Our words for what other tools record, so that every trace reads like a capture."""

import functools
import re

OVERHEAD = "overhead"
MEMSET = "MEMSET"
UNKNOWN_COPY = "MEMORY_COPY_UNKNOWN"
# By CUPTI's synchronisation type.
SYNC_NAMES = [
    "Synchronize",
    "Event synchronize",
    "Stream wait event",
    "Stream synchronize",
    "Device synchronize",
]
NO_STREAM = 0xFFFFFFFF
# These take their grid in threads. Every other launch takes it in blocks.
THREAD_GRID_CALLS = ("hipExtModuleLaunchKernel", "hipHccModuleLaunchKernel")
# The argument that holds a call's status, if it failed.
RESULT = "result"
HIP_CALLS_WITHOUT_STATUS = {
    *["hipApiName", "hipCreateChannelDesc", "hipGetErrorName", "hipGetErrorString"],
    *["hipGetStreamDeviceId", "hipKernelNameRef", "hipKernelNameRefByPtr"],
}

_CALL_PREFIXES = {
    "hip_runtime": re.compile("hip[A-Z]"),
    "hip_compiler": re.compile("__hip[A-Z]"),
    "cuda_runtime": re.compile("(__)?cuda[A-Z]"),
    "cuda_driver": re.compile("cu[A-Z]"),
}


@functools.lru_cache(maxsize=1 << 12)
def call_category(name: str) -> str | None:
    """Tools file HIP's calls under CUDA, and the driver's under the runtime. Names do not lie."""
    return next((key for key, prefix in _CALL_PREFIXES.items() if prefix.match(name)), None)


def copy_name(from_host: bool, to_host: bool) -> str:
    return f"MEMORY_COPY_{'HOST' if from_host else 'DEVICE'}_TO_{'HOST' if to_host else 'DEVICE'}"
