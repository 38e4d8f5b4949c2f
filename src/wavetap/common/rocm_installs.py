"""The ROCm installs of this machine and this Python, and the rocprofiler-sdk in each."""

import ctypes
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from wavetap.common.isolation import ProbeError, isolated, load_library
from wavetap.common.native import take_text, tools
from wavetap.errors import WavetapError

SdkVersion = tuple[int, int, int]

OLDEST_SDK: SdkVersion = (0, 6, 0)  # ROCm 6.4.
NEWEST_SDK_MAJOR = 1
METRICS_PATH = "ROCPROFILER_METRICS_PATH"

_SDK = "librocprofiler-sdk.so"
_RUNTIMES = ["libamdhip64.so", "libhsa-runtime64.so"]
_WHEELS = ["_rocm_sdk_core", "torch"]
_SYSTEM, _WHEEL = "system", "Python wheel"


class RocmInstall(NamedTuple):
    root: Path
    origin: str  # What led us to it.
    sdk: Path | None

    @property
    def is_named(self) -> bool:
        """By an option or a variable of the user's."""
        return self.origin not in (_SYSTEM, _WHEEL)


def find_installs(rocm_root: Path | None = None) -> list[RocmInstall]:
    """Those that the user named come first, and count even if they hold no ROCm. Loads nothing."""
    if rocm_root and not os.access(f"{rocm_root}/", os.X_OK):
        raise WavetapError(f"{rocm_root}: no such directory, for --rocm-root")
    installs: dict[str, RocmInstall] = {}
    for found in _candidates(rocm_root):
        if found.is_named or found.sdk or any(_library(found.root, name) for name in _RUNTIMES):
            # /opt/rocm is usually a link to a directory beside it.
            installs.setdefault(os.path.realpath(found.sdk or found.root), found)
    return list(installs.values())


def sdk_version(sdk: Path) -> SdkVersion:
    """Asks the library, since wheels drop the version from its name. Raises ProbeError."""

    def probe() -> SdkVersion:
        major, minor, patch = parts = [ctypes.c_uint32() for _ in range(3)]
        load_library(sdk.absolute()).rocprofiler_get_version(*map(ctypes.byref, parts))
        return major.value, minor.value, patch.value

    return isolated(str(sdk), probe)


def definitions_file(sdk: Path, version: Sequence[int]) -> Path:
    """The file of counters that the collector would give this SDK. Raises ProbeError."""
    subject = bytes(sdk.absolute()), ".".join(map(str, version)).encode()
    if found := take_text(tools().wavetap_find_definitions(*subject)):
        return Path(found)
    raise ProbeError(take_text(tools().wavetap_lack_of_definitions(*subject)))


def _candidates(rocm_root: Path | None) -> Iterator[RocmInstall]:
    """The first three are in the order of native/rocm/loading.cpp."""

    def under(root: Path, origin: str) -> RocmInstall:
        return RocmInstall(root, origin, _library(root, _SDK))

    def around(sdk: Path, origin: str) -> RocmInstall:
        return RocmInstall(sdk.absolute().parent.parent, origin, sdk)

    if rocm_root:
        yield under(rocm_root, "--rocm-root")
    if "/" in (named := os.environ.get("ROCPROFILER_REGISTER_LIBRARY", "")):
        yield around(Path(named), "ROCPROFILER_REGISTER_LIBRARY")
    for folder in filter(None, re.split("[:;]", os.environ.get("LD_LIBRARY_PATH", ""))):
        if sdk := _library_in(Path(folder), _SDK):
            yield around(sdk, "LD_LIBRARY_PATH")
    if named := os.environ.get("ROCM_PATH", ""):
        yield under(Path(named), "ROCM_PATH")
    for root in _entries(Path("/opt"), "rocm"):
        yield under(root, _SYSTEM)
    for sdk in _sdks_in_loaders_cache():
        yield around(sdk, _SYSTEM)
    for entry in filter(None, sys.path):
        for wheel in _WHEELS:
            yield under(Path(entry, wheel), _WHEEL)


def _sdks_in_loaders_cache() -> list[Path]:
    """A distribution's own packages are only there."""
    with suppress(OSError):
        listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, env={}).stdout
        paths = (Path(os.fsdecode(line.partition(b" => ")[2])) for line in listing.splitlines())
        return [path for path in paths if path.name.startswith(_SDK) and path.exists()]
    return []


def _library(root: Path, name: str) -> Path | None:
    return _library_in(root / "lib", name) or _library_in(root / "lib64", name)


def _library_in(folder: Path, name: str) -> Path | None:
    return next((path for path in _entries(folder, name) if os.access(path, os.F_OK)), None)


def _entries(directory: Path, prefix: str) -> list[Path]:
    try:
        return sorted(path for path in directory.iterdir() if path.name.startswith(prefix))
    except OSError:
        return []
