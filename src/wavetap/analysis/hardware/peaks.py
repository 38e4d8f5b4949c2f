"""What each GPU in a trace can do at most."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from wavetap.schema.metrics import FLOPS
from wavetap.trace.store import Store

# Dense operations a clock in one compute unit, in the order of FLOPS. The vendors' data sheets give
# these, multiplied by the number of units and the clock.
_FLOPS_A_CLOCK = {
    "sm_70": (64, 128, 256, 0, 0, 0, 1024, 0, 0),
    "sm_75": (4, 128, 256, 0, 0, 0, 1024, 0, 0),
    "sm_80": (64, 128, 512, 128, 1024, 0, 2048, 0, 0),
    "sm_86": (4, 256, 256, 4, 512, 0, 1024, 0, 0),
    "sm_89": (4, 256, 256, 4, 512, 0, 1024, 2048, 0),
    "sm_90": (128, 256, 512, 256, 2048, 0, 4096, 8192, 0),
    "sm_100": (128, 256, 256, 128, 4096, 0, 8192, 16384, 32768),
    "sm_120": (4, 256, 256, 4, 512, 0, 1024, 2048, 4096),
    "gfx90a": (128, 128, 256, 256, 256, 0, 1024, 0, 0),
    "gfx942": (128, 256, 256, 256, 256, 1024, 2048, 4096, 0),
    # It has a counter for XF32, but AMD gives no peak.
    "gfx950": (128, 256, 256, 128, 256, 0, 4096, 8192, 16384),
}


class _Model(NamedTuple):
    """What a data sheet says. A partition of a GPU has fewer units, and so is none of these."""

    architecture: str
    units: int
    name: str  # A part of it, or empty for any of that architecture.
    bytes_per_second: float
    mhz: float = 0
    matrix_mhz: float = 0  # Where the matrix units are rated at another clock.


_MODELS = [
    _Model("sm_70", 80, "V100-SXM2", 900e9, 1530),
    _Model("sm_80", 108, "A100-SXM4-80GB", 2.039e12, 1410),
    _Model("sm_80", 108, "A100 80GB PCIe", 1.935e12, 1410),
    _Model("sm_80", 108, "-40GB", 1.555e12, 1410),
    _Model("sm_90", 114, "H100 PCIe", 2.0e12, 1755, 1620),
    _Model("sm_90", 132, "H100 NVL", 3.9e12, 1785, 1545),
    _Model("sm_90", 132, "H200 NVL", 4.8e12, 1785, 1545),
    _Model("sm_90", 132, "H100 80GB HBM3", 3.35e12, 1980, 1830),
    _Model("sm_90", 132, "NVIDIA H200", 4.8e12, 1980, 1830),
    _Model("sm_100", 148, "NVIDIA B200", 7.7e12, 1965, 1856),
    _Model("gfx908", 120, "", 1.2288e12),
    _Model("gfx90a", 104, "MI2", 1.6384e12, 1700),
    _Model("gfx90a", 110, "MI250X", 1.6384e12, 1700),
    *(_Model("gfx90a", units, "", 1.6384e12) for units in (104, 110)),
    _Model("gfx942", 304, "MI325X", 6.0e12, 2100),
    _Model("gfx942", 304, "MI300X", 5.3e12, 2100),
    _Model("gfx942", 228, "MI300A", 5.3e12, 2100),
    _Model("gfx950", 256, "MI355X", 8.0e12, 2400),
    _Model("gfx950", 256, "MI350X", 8.0e12, 2200),
    _Model("gfx950", 256, "", 8.0e12),
    _Model("gfx1100", 96, "7900 XTX", 960e9),
    _Model("gfx1100", 96, "W7900", 864e9),
    *(_Model("gfx1201", units, "9070", 640e9) for units in (56, 64)),
]
_CLOCK, _AMD_MHZ, _BANDWIDTH = "clock_hz", "max_engine_clk_fcompute", "memory_bytes_per_second"


@dataclass(frozen=True)
class Peaks:
    gpu: str
    bytes_per_second: float | None
    flops_per_second: tuple[tuple[str, float], ...]  # By the keys of FLOPS, where known.
    top_hz: float | None = None
    is_amd: bool = False
    is_rated: bool = False  # From a data sheet, and not from the device's own top clock.


NO_PEAKS = Peaks("", None, ())


def device_facts(store: Store, names: Sequence[str]) -> dict[tuple[int, int, str], int]:
    """Those properties that are whole numbers, by process, device and name."""
    rows = store.rows(
        f"""SELECT process, id, name, value FROM raw.properties
        WHERE subject = {store.text_id("device")} AND name IN {list(map(store.text_id, names))}
          AND value NOT NULL"""
    )
    return {
        (process, device, store.texts[name]): int(text)
        for process, device, name, value in rows
        if (text := store.texts[value]).isdecimal() and len(text) < 20
    }


def device_peaks(store: Store, prefers_rated: bool = False) -> dict[tuple[int, int], Peaks]:
    """By process and device. Counters go by the top clock, and MFU by the data sheet."""
    facts, found = device_facts(store, [_CLOCK, _AMD_MHZ, _BANDWIDTH]), {}
    for process, device, units, *texts in store.rows(
        "SELECT process, device, compute_units, name, architecture FROM raw.devices"
    ):
        name, architecture = ("" if text is None else store.texts[text] for text in texts)
        own = {key: facts.get((process, device, key), 0) for key in (_CLOCK, _AMD_MHZ, _BANDWIDTH)}
        model = _model_of(architecture, units, name)
        top_hz = own[_CLOCK] or 1e6 * (own[_AMD_MHZ] or model.mhz)
        is_rated = model.mhz > 0 and (prefers_rated or not (own[_CLOCK] or own[_AMD_MHZ]))
        hz = 1e6 * model.mhz if is_rated else top_hz
        matrix_hz = 1e6 * model.matrix_mhz if is_rated and model.matrix_mhz else hz
        # FP64 products are rated at the top clock.
        rates = (
            (kind, rate * (units or 0) * (matrix_hz if re.match("matrix(?!64)", kind) else hz))
            for kind, rate in zip(FLOPS, _FLOPS_A_CLOCK.get(model.architecture, ()), strict=False)
        )
        bandwidths = [own[_BANDWIDTH], model.bytes_per_second][:: -1 if is_rated else 1]
        found[process, device] = Peaks(
            name or architecture,
            next(filter(None, bandwidths), None),
            tuple((kind, rate) for kind, rate in rates if rate > 0),
            top_hz or None,
            model.architecture.startswith("gfx"),
            is_rated,
        )
    return found


def _model_of(architecture: str, units: int | None, name: str) -> _Model:
    """PyTorch's traces do not give AMD's architecture."""
    for model in _MODELS:
        fits = architecture == model.architecture or (not architecture and model.name)
        if fits and units == model.units and model.name in name:
            return model
    return _Model(architecture, 0, name, 0)
