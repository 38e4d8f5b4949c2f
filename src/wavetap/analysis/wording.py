"""Amounts and names in the sentences of an analysis."""

from wavetap.analysis.results import RangePath
from wavetap.common.symbols import bare_name
from wavetap.trace.processes import Process

_LONGEST_NAME = 60
# Libraries pin a few bytes on the host for their own use, which no overview needs to show.
LEAST_HOST_BYTES = 1024
CAUSES = {
    "launch": "the host launching too slowly",
    "sync": "synchronisation",
    "allocation": "allocation",
    "copy": "a blocking copy",
    "collective": "a collective on the host",
    "stream_wait": "a wait on another stream",
    "host": "host work",
    "data_loading": "loading data",
    "loader_workers": "a wait for the data loader's workers",
    "garbage_collection": "garbage collection",
    "gil": "a wait for the GIL",
    "cpu_starved": "a wait for a CPU core",
    "compilation": "compiling or tuning",
    "startup": "start-up",
    "queued": "queued work not yet started",
    "unknown": "unknown: no launch was recorded",
    "paused": "recording was paused",
    "measuring": "the profiler, which ran kernels one at a time",
    "lost": "unknown: the trace lacks kernels",
}
GUESSED_MATCH = "The trace names no communicators, so which calls belong together is a guess."
# The causes that get all of a process's idle time, and why it then has no findings about time.
DISTORTIONS = {
    "measuring": "the profiler ran kernels one at a time for counters, PC samples or a thread "
    "trace, so the gaps between them are not the program's. Record without those to see why the "
    "GPU waits",
    "lost": "the trace lacks many kernels that were launched, so the GPU may have been busy in its "
    "gaps. Record the program again",
}


def duration(nanoseconds: float) -> str:
    size = abs(nanoseconds)
    if size >= 1e9:
        return f"{nanoseconds / 1e9:.2f} s"
    if size >= 1e6:
        return f"{nanoseconds / 1e6:.2f} ms"
    return f"{nanoseconds / 1e3:.2f} us" if size >= 1e3 else f"{nanoseconds:.0f} ns"


def amount(size: float) -> str:
    for unit, power in [("GiB", 30), ("MiB", 20), ("KiB", 10)]:
        if abs(size) >= 1 << power:
            return f"{size / (1 << power):.1f} {unit}"
    return f"{size:.0f} B"


def rate(flops_per_second: float) -> str:
    tera = flops_per_second / 1e12
    return f"{tera:,.0f} TFLOP/s" if tera >= 100 else f"{tera:.3g} TFLOP/s"


def stake_line(number: int, title: str, stake_ns: int, percent: float) -> str:
    return f"{number}. {title}" + f": {duration(stake_ns)} at stake ({percent:.0f}%)" * (
        stake_ns > 0
    )


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or f'{noun}s'}"


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 3]}..."


def kernel_name(name: str | None) -> str:
    return shortened(bare_name(name or "?"))


def path_name(path: RangePath) -> str:
    """As many of the innermost names as fit."""
    names = [shortened(name) for name in path]
    while len(names) > 1 and len(" > ".join(names)) > _LONGEST_NAME:
        del names[0]
    return " > ".join(["..."] * (len(names) < len(path)) + names)


def process_name(process: Process) -> str:
    if process.rank is not None:
        return f"rank {process.rank}"
    return "an unnamed process" if process.pid is None else f"process {process.pid}"
