"""What each GPU in a trace can do at most."""

from dataclasses import dataclass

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
# AMD's driver does not give the bandwidth. By architecture, compute units and a part of the name;
# a partition of a GPU has fewer units, and so gets none.
_AMD_BYTES_A_SECOND = [
    ("gfx908", 120, "", 1.2288e12),
    ("gfx90a", 104, "", 1.6384e12),
    ("gfx90a", 110, "", 1.6384e12),
    ("gfx942", 304, "MI325X", 6.0e12),
    ("gfx942", 304, "MI300X", 5.3e12),
    ("gfx942", 228, "MI300A", 5.3e12),
    ("gfx950", 256, "", 8.0e12),
    ("gfx1100", 96, "7900 XTX", 960e9),
    ("gfx1100", 96, "W7900", 864e9),
    ("gfx1201", 64, "9070", 640e9),
    ("gfx1201", 56, "9070", 640e9),
]
_PROPERTY_UNITS = {"clock_hz": 1, "max_engine_clk_fcompute": 1e6, "memory_bytes_per_second": 1}


@dataclass(frozen=True)
class Peaks:
    gpu: str
    bytes_per_second: float | None
    flops_per_second: tuple[tuple[str, float], ...]  # By the keys of FLOPS, where known.


NO_PEAKS = Peaks("", None, ())


def device_peaks(store: Store) -> dict[tuple[int, int], Peaks]:
    """By process and device."""
    names = ", ".join(str(store.text_id(name)) for name in _PROPERTY_UNITS)
    facts: dict[tuple[int, int, str], float] = {}
    for process, device, name, value in store.rows(
        f"""SELECT process, id, name, value FROM raw.properties
        WHERE subject = {store.text_id("device")} AND name IN ({names}) AND value NOT NULL"""
    ):
        name, value = store.texts[name], store.texts[value]
        if value.isdecimal() and len(value) < 20:
            facts[process, device, name] = int(value) * _PROPERTY_UNITS[name]

    found = {}
    for process, device, units, *texts in store.rows(
        "SELECT process, device, compute_units, name, architecture FROM raw.devices"
    ):
        name, architecture = ("" if text is None else store.texts[text] for text in texts)
        clock, amd_clock, bandwidth = (facts.get((process, device, key)) for key in _PROPERTY_UNITS)
        unit_clocks = (units or 0) * (clock or amd_clock or 0)
        rates = zip(FLOPS, _FLOPS_A_CLOCK.get(architecture, ()), strict=False)
        found[process, device] = Peaks(
            name or architecture,
            bandwidth or _amd_bandwidth(architecture, units, name),
            tuple((kind, rate * unit_clocks) for kind, rate in rates if rate * unit_clocks > 0),
        )
    return found


def _amd_bandwidth(architecture: str, units: int | None, name: str) -> float | None:
    for *model, part, bandwidth in _AMD_BYTES_A_SECOND:
        if model == [architecture, units] and str(part) in name:
            return bandwidth
    return None
