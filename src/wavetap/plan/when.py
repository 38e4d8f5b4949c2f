"""When to record, and how much to keep. native/core/settings.cpp reads the variables."""

import re
import time
from typing import NamedTuple

from wavetap.common.limits import parse_size, scaled

PERIOD_UNITS = {
    "hour": 3600 * 10**9,
    "min": 60 * 10**9,
    "sec": 10**9,
    "msec": 10**6,
    "usec": 10**3,
    "nsec": 1,
}
_TIME_UNITS = PERIOD_UNITS | dict(
    zip(["h", "m", "s", "ms", "us", "ns"], PERIOD_UNITS.values(), strict=True)
)
_NUMBER = r"[0-9]+\.?[0-9]*|\.[0-9]+"
_ENDLESS = (1 << 64) - 1
_LONGEST_NS = 1 << 62
SMALLEST_RING, _LARGEST_RING = 1 << 20, 1 << 40
DEFAULT_RING = 64 << 20


class Period(NamedTuple):
    delay_ns: int
    duration_ns: int
    repeat: int  # 0 has no end.


class CaptureRange(NamedTuple):
    name: str
    first: int = 0  # 0 stands for the inside of each range of that name.
    last: int = _ENDLESS


class SlowRange(NamedTuple):
    name: str
    limit_ns: int


class When(NamedTuple):
    periods: tuple[Period, ...] = ()
    selected_regions: bool = False
    counts_resumes: bool = False
    ignores_pauses: bool = False
    capture_range: CaptureRange | None = None
    ring_bytes: int = 0
    slow_range: SlowRange | None = None

    def variables(self) -> dict[str, str]:
        """The periods count from this call. Unused ones are empty, to undo an outer recording's."""
        numbers = [time.time_ns(), *(number for period in self.periods for number in period)]
        regions = "counted" if self.counts_resumes else "selected" if self.selected_regions else ""
        window, slow = self.capture_range, self.slow_range
        return {
            "WAVETAP_PERIODS": ",".join(map(str, numbers)) if self.periods else "",
            "WAVETAP_REGIONS": "ignored" if self.ignores_pauses else regions,
            "WAVETAP_CAPTURE_RANGE": f"{window.first},{window.last},{window.name}"
            if window
            else "",
            "WAVETAP_RING": str(self.ring_bytes or ""),
            "WAVETAP_SLOW_RANGE": f"{slow.limit_ns},{slow.name}" if slow else "",
        }

    def conditions(self) -> list[str]:
        """What had to happen for anything to be recorded."""
        conditions = []
        if self.periods:
            conditions.append("--collection-period records only in its periods")
        if self.selected_regions:
            conditions.append(
                "--selected-regions records only after roctxProfilerResume, cudaProfilerStart or "
                "wavetap.resume"
            )
        if window := self.capture_range:
            conditions.append(
                f"--capture-range records only once a range named {window.name!r} has begun"
                + (f" {window.first:,} times" if window.first > 1 else "")
            )
        return conditions


def _nanoseconds(number: str, unit_ns: int) -> int:
    if (value := scaled(number, unit_ns)) > _LONGEST_NS:
        raise ValueError("is too long a time")
    return value


def parse_duration(text: str) -> int:
    found = re.fullmatch(rf"({_NUMBER}) ?([a-z]+)", text)
    if not found or found[2] not in _TIME_UNITS:
        raise ValueError("needs a time with a unit, such as 250ms, 5s or 2min")
    if not (duration := _nanoseconds(found[1], _TIME_UNITS[found[2]])):
        raise ValueError("needs a time above 0")
    return duration


def parse_period(text: str, unit: str) -> Period:
    found = re.fullmatch(rf"({_NUMBER}):({_NUMBER}):([0-9]{{1,18}})", text)
    if not found:
        raise ValueError("is not DELAY:DURATION:REPEAT, such as 10:5:1")
    delay, duration = (_nanoseconds(found[group], PERIOD_UNITS[unit]) for group in (1, 2))
    if not duration:
        raise ValueError("needs a duration above 0")
    return Period(delay, duration, int(found[3]))


def parse_capture_range(text: str) -> CaptureRange:
    found = re.fullmatch(r"(.+):([0-9]{1,18})(-([0-9]{1,18})?)?", text, re.DOTALL)
    if not found:
        if not text:
            raise ValueError("needs the name of a range")
        return CaptureRange(text)
    first = int(found[2])
    last = int(found[4]) if found[4] else _ENDLESS if found[3] else first
    if not 1 <= first <= last:
        raise ValueError("needs FIRST-LAST to rise, and counts from 1")
    return CaptureRange(found[1], first, last)


def parse_slow_range(text: str) -> SlowRange:
    name, _, limit = text.rpartition(":")
    if not name:
        raise ValueError("is not NAME:DURATION, such as step:500ms")
    return SlowRange(name, parse_duration(limit))


def parse_ring(text: str) -> int:
    if not SMALLEST_RING <= (size := parse_size(text)) <= _LARGEST_RING:
        raise ValueError("needs a size from 1M to 1024G, such as 256M")
    return size
