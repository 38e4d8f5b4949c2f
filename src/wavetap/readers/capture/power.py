"""Gives a process the launcher's samples of the GPUs that it used."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.readers.capture.launch import content_of
from wavetap.readers.reader import Reading
from wavetap.schema.power import LIMITS, POWER_FILE, UNITS, host_word


class _Samples:
    """Those of one process, as far as the file has been read."""

    def __init__(self, named: Mapping[str, int], start_ns: int) -> None:
        self.named, self.span = named, range(start_ns, start_ns)
        self.by_device: dict[int, tuple[NDArray[np.int64], NDArray[np.float64]]] = {}
        self._end = 0
        self._first_late: int | None = None  # The place of the first line from after the span.

    def read_on(self, reading: Reading, host: str, span: range) -> None:
        rows, own_host, place = defaultdict(list), host_word(host), self._end
        if span != self.span and self._first_late is not None:
            place, self._first_late = self._first_late, None
        # What follows the last line's end is a line that was being written.
        for line in content_of(reading.path.with_name(POWER_FILE), place).split(b"\n")[:-1]:
            try:
                time, its_host, gpu, *values = line.decode().split()
                if its_host == own_host and gpu in self.named:
                    if (time_ns := int(time)) >= span.stop and self._first_late is None:
                        self._first_late = place
                    if time_ns in span and (place >= self._end or time_ns not in self.span):
                        figures = [float(values[at]) for at in range(len(UNITS) + len(LIMITS))]
                        rows[self.named[gpu]].append((time_ns, figures))
            except (ValueError, IndexError):
                reading.damaged(f"damaged: {POWER_FILE} beside it has a broken line")
            place += len(line) + 1
        self.span, self._end = span, place
        for device, own in rows.items():
            times, series = np.array([row[0] for row in own]), np.array([row[1] for row in own]).T
            if earlier := self.by_device.get(device):
                times, series = np.append(earlier[0], times), np.append(earlier[1], series, axis=1)
            self.by_device[device] = times, series


def read_power(
    reading: Reading,
    process: int,
    host: str,
    span: range,
    devices: Mapping[int, dict[str, Any]],
    kept: dict[str, Any],
) -> None:
    """`devices` holds the facts of each, and gets its limits. `kept` lasts to the next reading."""
    named = {_name_of(facts): device for device, facts in devices.items()}
    samples: _Samples | None = kept.get(POWER_FILE)
    if not samples or samples.named != named or samples.span.stop > span.stop:
        samples = kept[POWER_FILE] = _Samples(named, span.start)
    samples.read_on(reading, host, span)
    store = reading.store
    for device, (times, series) in samples.by_device.items():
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
