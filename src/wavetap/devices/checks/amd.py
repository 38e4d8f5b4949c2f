"""Checks of AMD's driver and of ROCm."""

from collections.abc import Iterator
from pathlib import Path

from wavetap.common.isolation import ProbeError, isolated
from wavetap.common.rocm_installs import (
    NEWEST_SDK_MAJOR,
    OLDEST_SDK,
    RocmInstall,
    definitions_file,
    sdk_version,
)
from wavetap.devices import kfd
from wavetap.devices.checks.diagnosis import FAIL, OK, WARNING, Diagnosis
from wavetap.devices.checks.permissions import access_check
from wavetap.devices.kfd_topology import AmdGpu, Topology, live_topology
from wavetap.errors import WavetapError

_DRIVER_REMEDY = "Look for amdgpu's errors in `dmesg`; reload the driver or reboot."
_ROCM_REMEDY = "Install ROCm 6.4 or newer with its rocprofiler-sdk, or name one with --rocm-root."


def amd_checks(
    installs: list[RocmInstall], sdk_is_wanted: bool
) -> tuple[list[AmdGpu], list[Diagnosis]]:
    try:
        topology = live_topology()
        diagnoses = list(_driver_checks(topology))
    except WavetapError as error:
        topology = Topology()
        diagnoses = [Diagnosis("amd_driver", FAIL, str(error), _DRIVER_REMEDY)]
    diagnoses += _rocm_checks(installs, sdk_is_wanted or bool(topology.gpus))
    return topology.gpus, diagnoses


def _driver_checks(topology: Topology) -> Iterator[Diagnosis]:
    if not topology.gpus:
        if topology.withheld:
            remedy = "Ask for a GPU in your job, or start the container with --device /dev/dri."
            yield Diagnosis(
                "amd_access", FAIL, "every AMD GPU is withheld from this process", remedy
            )
        return
    try:
        major, minor = isolated("AMD's driver", _driver_version)
    except ProbeError as error:
        access = access_check("amd_access", [Path(kfd.DEVICE)])
        is_permitted = access.status == OK
        yield Diagnosis("amd_driver", FAIL, str(error), _DRIVER_REMEDY) if is_permitted else access
    else:
        yield Diagnosis("amd_driver", OK, f"{kfd.DEVICE} has KFD interface {major}.{minor}")
    yield access_check("amd_access", (gpu.render_node for gpu in topology.gpus), one_is_enough=True)


def _driver_version() -> kfd.Version:
    with kfd.open_driver() as driver:
        return driver.version()


def _rocm_checks(installs: list[RocmInstall], is_needed: bool) -> Iterator[Diagnosis]:
    if is_needed and not installs:
        yield Diagnosis("rocprofiler_sdk", FAIL, "no ROCm was found", _ROCM_REMEDY)
    for install in installs:
        diagnosis = _sdk_check(install)
        # Any of the others may be one that no program uses.
        if diagnosis.status == FAIL and not (is_needed and install is installs[0]):
            diagnosis = diagnosis._replace(status=WARNING)
        yield diagnosis
        if diagnosis.status == OK and install.sdk:
            yield from _counter_checks(install.sdk)
    if len(installs) > 1:
        yield Diagnosis(
            "rocm_installs",
            WARNING,
            f"{len(installs)} installs: {', '.join(str(install.root) for install in installs)}",
            "A process must load only one. Keep the others out of LD_LIBRARY_PATH and ROCM_PATH.",
        )


def _counter_checks(sdk: Path) -> Iterator[Diagnosis]:
    try:
        definitions_file(sdk, sdk_version(sdk))
    except ProbeError as error:
        cause, _, remedy = str(error).rpartition(". ")
        yield Diagnosis(
            "amd_counters", WARNING, f"no counters can be recorded: {cause}", f"{remedy}."
        )


def _sdk_check(install: RocmInstall) -> Diagnosis:
    check, place = "rocprofiler_sdk", f"{install.root} ({install.origin})"
    if not install.sdk:
        return Diagnosis(check, FAIL, f"{place} has no librocprofiler-sdk.so", _ROCM_REMEDY)
    try:
        version = sdk_version(install.sdk)
    except ProbeError as error:
        remedy = f"Add {install.sdk.parent} to LD_LIBRARY_PATH, or install this ROCm again."
        return Diagnosis(check, FAIL, f"the SDK in {place} does not load: {error}", remedy)
    found = f"{'.'.join(map(str, version))} in {place}"
    if version < OLDEST_SDK:
        return Diagnosis(check, FAIL, f"{found} is older than ROCm 6.4's", _ROCM_REMEDY)
    if version[0] > NEWEST_SDK_MAJOR:
        remedy = f"Update wavetap, or use a ROCm whose SDK has version {NEWEST_SDK_MAJOR}."
        return Diagnosis(check, FAIL, f"{found} is newer than any that wavetap knows", remedy)
    return Diagnosis(check, OK, found)
