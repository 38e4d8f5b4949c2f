"""Divides the input files into parts, each of which can be read without the others."""

import itertools
import math
from pathlib import Path

from wavetap.common.files import likely_size
from wavetap.readers import Found, capture

# More than this would spill from a worker's memory.
_MOST_BYTES_A_PART = 128 << 20
_MOST_SECONDS_A_PART = 5
_SECONDS_A_FILE = 0.002
_IMPORTED_BYTES_A_SECOND = 60 * 10**6


class Inputs:
    def __init__(self, found: Found, bytes_a_second: int) -> None:
        _, files, self.passed_over = found
        self.paths = [path for path, _ in files]
        formats = [form for _, form in files if form != capture.LAUNCH]
        self.trace_files = len(formats)
        self.are_captures = all(form == capture.EVENTS for form in formats)
        self.unsplittable = None
        if len(set(formats)) > 1:
            self.unsplittable = "the inputs are of several formats, and may hold one run twice"
        elif any(form.set_of for form in formats):
            self.unsplittable = "files of this format are read together"
        self.sizes = list(map(likely_size, self.paths))
        rate = bytes_a_second if self.are_captures else _IMPORTED_BYTES_A_SECOND
        self.seconds = [_SECONDS_A_FILE + size / rate for size in self.sizes]

    def parts(self, workers: int) -> list[list[Path]]:
        """In order, so that their notices and processes follow on as they would in one store."""
        total = sum(self.seconds)
        wanted = max(
            2 * workers,
            math.ceil(sum(self.sizes) / _MOST_BYTES_A_PART),
            math.ceil(total / _MOST_SECONDS_A_PART),
        )
        count = min(wanted, max(self.trace_files, 1))
        parts: dict[int, list[Path]] = {}
        ends = itertools.accumulate(self.seconds)
        for path, seconds, end in zip(self.paths, self.seconds, ends, strict=True):
            parts.setdefault(int(count * (end - seconds / 2) / total), []).append(path)
        return list(parts.values())
