"""Gives a process the launcher's samples of the GPUs that it used."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from wavetap.readers.capture.launch import content_of
from wavetap.readers.reader import Reading
from wavetap.schema.power import LIMITS, POWER_FILE, UNITS, host_word


def read_power(
    reading: Reading, process: int, host: str, span: range, devices: Mapping[int, dict[str, Any]]
) -> None:
    """`devices` holds the facts of each, and gets its limits."""
    named = {_name_of(facts): device for device, facts in devices.items()}
    rows, own_host = defaultdict(list), host_word(host)
    # What follows the last line's end is a line that was being written.
    for line in content_of(reading.path.with_name(POWER_FILE)).split(b"\n")[:-1]:
        try:
            time_ns, its_host, gpu, *values = line.decode().split()
            if its_host == own_host and gpu in named and int(time_ns) in span:
                figures = [float(values[place]) for place in range(len(UNITS) + len(LIMITS))]
                rows[named[gpu]].append((int(time_ns), figures))
        except (ValueError, IndexError):
            reading.damaged(f"damaged: {POWER_FILE} beside it has a broken line")
    store = reading.store
    for device, own in rows.items():
        times, series = np.array([row[0] for row in own]), np.array([row[1] for row in own]).T
        for (name, unit), column in zip(UNITS.items(), series, strict=False):
            if (is_known := np.isfinite(column)).any():
                store.insert(
                    "samples",
                    {"time_ns": times[is_known], "value": column[is_known]},
                    name=store.text_id(name),
                    unit=store.text_id(unit) if unit else None,
                    device=device,
                    process=process,
                )
        limits = zip(LIMITS, series[len(UNITS) :, -1].tolist(), strict=True)
        devices[device] |= {name: round(watts) for name, watts in limits if math.isfinite(watts)}


def _name_of(facts: Mapping[str, Any]) -> str:
    if "location_id" in facts:
        return f"{facts.get('domain', 0)}:{facts['location_id']}"
    return str(facts.get("uuid"))
