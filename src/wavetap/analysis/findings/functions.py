"""Names the Python functions that some host samples lie in."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from wavetap.analysis.results import DeviceAnalysis, RangePath, SampledStacks
from wavetap.analysis.wording import shortened
from wavetap.trace.python_stacks import Frame

_WORTH_NAMING = 0.2
_LEAST_SAMPLES = 3
_INSTALLED = re.compile(r".*/(site|dist)-packages/")


class HotFunction(NamedTuple):
    frame: Frame  # With its hottest line.
    share: float
    caller: Frame | None  # For a library's function, the last frame of the program's own.

    @property
    def name(self) -> str:
        is_named = self.caller and not self.caller.function.startswith("<")
        return shortened((self.caller if self.caller and is_named else self.frame).function)


def samples_of(
    device: DeviceAnalysis, cause: str, paths: Collection[RangePath] | None = None
) -> SampledStacks:
    found: SampledStacks = Counter()
    for (own_cause, path), stacks in device.sampled.items():
        if own_cause == cause and (paths is None or path in paths):
            found.update(stacks)
    return found


def hot_functions(sampled: Iterable[SampledStacks]) -> list[HotFunction]:
    """The innermost functions that each hold a good share, the largest first."""
    stacks: SampledStacks = Counter()
    for own in sampled:
        stacks.update(own)
    if stacks.total() < _LEAST_SAMPLES:
        return []
    found = _below(stacks, 0, stacks.total())
    return sorted(found, key=lambda hot: (-hot.share, str(hot.frame)))[:3]


def _below(stacks: SampledStacks, depth: int, total: int) -> Iterator[HotFunction]:
    """These stacks are in the same functions down to `depth`."""
    callees: dict[tuple[str | None, str], SampledStacks] = defaultdict(Counter)
    for frames, samples in stacks.items():
        if len(frames) > depth:
            callees[frames[depth].file, frames[depth].function][frames] = samples
    rest = Counter(stacks)
    for own in callees.values():
        if own.total() >= _WORTH_NAMING * total:
            yield from _below(own, depth + 1, total)
            rest -= own
    if depth and rest.total() >= _WORTH_NAMING * total:
        ways: Counter[tuple[Frame, ...]] = Counter()
        for frames, samples in rest.items():
            ways[frames[:depth]] += samples
        *outer, frame = max(ways, key=lambda way: (ways[way], str(way)))
        own_frames = [each for each in outer if not _INSTALLED.match(each.file or "")]
        caller = own_frames[-1] if own_frames and _INSTALLED.match(frame.file or "") else None
        yield HotFunction(frame, rest.total() / total, caller)


def short_place(place: str) -> str:
    return _INSTALLED.sub("", place)


def listed(functions: Sequence[HotFunction]) -> str:
    def told(frame: Frame) -> str:
        return f"{shortened(frame.function)} ({short_place(frame.place)})"

    return "; ".join(
        f"{hot.share:.0%} in " * (len(functions) > 1 or hot.share < 0.8)
        + told(hot.frame)
        + (f", under {told(hot.caller)}" if hot.caller else "")
        for hot in functions
    )
