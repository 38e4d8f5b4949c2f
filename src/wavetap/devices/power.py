"""Reads each GPU's power, clock and temperature. Nothing here changes a setting."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import pynvml

Gauge = Callable[[], list[float]]  # In the order of schema/power.py.

_POWER_CAP, _THERMAL = 0x4 | 0x80, 0x8 | 0x20 | 0x40  # NVML's reasons for a lower clock.
_INSTANT_POWER = 186
_AMD_DRIVER = Path("/sys/bus/pci/drivers/amdgpu")
_AT_THE_CAP = 0.97


def gauges() -> dict[str, Gauge]:
    """By the name of the GPU. Empty on a machine that has no such source."""
    return _nvidia_gauges() | _amd_gauges()


def _nvidia_gauges() -> dict[str, Gauge]:
    found: dict[str, Gauge] = {}
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        for index in range(pynvml.nvmlDeviceGetCount()):
            with suppress(pynvml.NVMLError):
                gpu = pynvml.nvmlDeviceGetHandleByIndex(index)
                uuid = pynvml.nvmlDeviceGetUUID(gpu).removeprefix("GPU-").replace("-", "")
                limits = [
                    _asked(pynvml.nvmlDeviceGetEnforcedPowerLimit, gpu) / 1e3,
                    _asked(pynvml.nvmlDeviceGetPowerManagementDefaultLimit, gpu) / 1e3,
                ]
                found[uuid] = partial(_read_nvidia, gpu, limits)
    return found


def _asked(query: Callable[..., float], *arguments: object) -> float:
    try:
        return query(*arguments)
    except pynvml.NVMLError:
        return math.nan


def _milliwatts(gpu: object) -> float:
    """The plain query is a mean over the last second on newer GPUs."""
    (field,) = pynvml.nvmlDeviceGetFieldValues(gpu, [_INSTANT_POWER])
    return float(pynvml.nvmlDeviceGetPowerUsage(gpu) if field.nvmlReturn else field.value.uiVal)


def _read_nvidia(gpu: object, limits: list[float]) -> list[float]:
    reasons = _asked(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, gpu)
    return [
        _asked(_milliwatts, gpu) / 1e3,
        _asked(pynvml.nvmlDeviceGetClockInfo, gpu, pynvml.NVML_CLOCK_SM),
        _asked(pynvml.nvmlDeviceGetTemperature, gpu, pynvml.NVML_TEMPERATURE_GPU),
        *(
            reasons if math.isnan(reasons) else bool(int(reasons) & bits)
            for bits in (_POWER_CAP, _THERMAL)
        ),
        *limits,
    ]


def _amd_gauges() -> dict[str, Gauge]:
    found: dict[str, Gauge] = {}
    for monitor in _AMD_DRIVER.glob("*:*:*.*/hwmon/hwmon*"):
        address = monitor.parent.parent.name.replace(".", ":").split(":")
        domain, bus, slot, function = (int(part, 16) for part in address)
        found[f"{domain}:{bus << 8 | slot << 3 | function}"] = partial(_read_amd, monitor)
    return found


def _read_amd(monitor: Path) -> list[float]:
    def first_of(*names: str) -> float:
        for name in names:
            with suppress(OSError, ValueError):
                return int((monitor / name).read_text())
        return math.nan

    watts, limit = first_of("power1_input", "power1_average") / 1e6, first_of("power1_cap") / 1e6
    # The driver gives no reason here, so a GPU that is at a limit counts as held by it.
    return [
        watts,
        first_of("freq1_input") / 1e6,
        first_of("temp2_input", "temp1_input") / 1e3,
        watts >= _AT_THE_CAP * limit,
        first_of("temp2_input") >= _AT_THE_CAP * first_of("temp2_crit"),
        limit,
        first_of("power1_cap_default") / 1e6,
    ]
