"""An analysis as people read it: the account, the findings, then the largest rows of each table."""

import textwrap
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

import numpy as np

from wavetap.analysis.findings.functions import hot_functions, samples_of
from wavetap.analysis.findings.places import common_path, commonest, largest_blocks
from wavetap.analysis.findings.ranking import without_findings
from wavetap.analysis.ranks.clocks import alignment_text
from wavetap.analysis.results import (
    REPEATED_LAUNCHES,
    Analysis,
    DeviceAnalysis,
    Finding,
    ProcessAnalysis,
)
from wavetap.analysis.wording import (
    CAUSES,
    GUESSED_MATCH,
    LEAST_HOST_BYTES,
    amount,
    counted,
    duration,
    path_name,
    process_name,
    shortened,
    stake_line,
)
from wavetap.analysis.work.sentences import (
    PHASES,
    account_title,
    focus_of,
    part_name,
    rate_sentences,
)
from wavetap.analysis.work.tokens import phase_account, phase_times
from wavetap.cli.account_text import (
    account_lines,
    brief_lines,
    module_lines,
    operator_lines,
)
from wavetap.cli.verdicts_text import overview_lines
from wavetap.schema.tables import HOST_SAMPLE_NS
from wavetap.terminal.messages import printable

_MOST_ROWS = 8
_MOST_RANGES = 12
_LEAST_SHARE = 0.01
_NO_RANGE = "(no range)"


def analysis_lines(analysis: Analysis, width: int) -> Iterator[str]:
    """Sentences are wrapped at `width`."""
    focus, device = focus_of(analysis)
    of = f" of {process_name(focus.process)}" if len(analysis.processes) > 1 else ""
    if device and not focus.distortion:
        yield printable(account_title(focus, device, of))
        yield from (f"  {line}" for line in account_lines(focus, device))
        yield from (f"  {line}" for line in _wrapped(rate_sentences(focus, device), width, ""))
        yield ""
    yield from _findings(analysis, width)
    for title, lines in [
        ("Verdicts on kernels", overview_lines(analysis, width - 2)),
        (f"Tokens{of}", _tokens(focus, device, width)),
        (f"GPU time by module{of}", module_lines(focus, device, width)),
        (f"GPU time by operator{of}", operator_lines(focus, device, width)),
        ("Time on each device", _breakdown(analysis, focus)),
        ("Waits in collectives", _ranks(analysis, width)),
        (f"Collectives{of}", _collectives(analysis, focus)),
        ("Clocks", _wrapped(_clocks(analysis), width)),
        (f"Idle time{of}" + " after the warm-up" * focus.has_warm_up, _idle(focus)),
        (f"GPU time by range{of}", _ranges(focus)),
        (f"Steps{of}", _wrapped(_steps(focus), width)),
        (f"Compiling and tuning{of}", _wrapped(_compilations(focus), width)),
        (f"Launch latency{of}", _wrapped(_latency(focus), width)),
        (f"Memory{of}", _wrapped(_memory(focus), width)),
    ]:
        if shown := [f"  {line}" for line in lines]:
            yield from ["", title, *shown]


def _wrapped(sentences: Iterable[str], width: int, indent: str = "  ") -> Iterator[str]:
    for sentence in map(printable, sentences):
        yield from textwrap.wrap(
            sentence,
            max(width - 3, 40),
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )


def _share(part: int, whole: int) -> str:
    return f"{part / max(whole, 1):.1%}"


def _findings(analysis: Analysis, width: int) -> Iterator[str]:
    if not analysis.findings:
        yield from _wrapped([without_findings(analysis)], width, "")
    several = sum(len(own.devices) or 1 for own in analysis.processes) > 1
    for number, finding in enumerate(analysis.findings, start=1):
        yield from [""] * (number > 1)
        yield printable(stake_line(number, finding.title, finding.stake_ns, finding.stake_percent))
        for label, text in [
            ("Seen", finding.evidence),
            ("Look", _where(finding, several)),
            ("Try", finding.advice),
        ]:
            yield from (f"   {line}" for line in _wrapped([f"{label:4}  {text}"], width, " " * 6))
            if label == "Look" and finding.start_ns is not None:
                yield f"         example: --start {finding.start_ns} --end {finding.end_ns}"


def _where(finding: Finding, several: bool) -> str:
    if not several or finding.kind in ("straggler", "imbalance", "hang"):
        return finding.where
    device = "" if finding.device is None else f", device {finding.device}"
    others = f" (and {finding.others:,} more)" if finding.others else ""
    return f"{process_name(finding.process)}{device}{others}: {finding.where}"


def _breakdown(analysis: Analysis, focus: ProcessAnalysis) -> Iterator[str]:
    devices = [(own, device) for own in analysis.processes for device in own.devices]
    if len(devices) > _MOST_ROWS:
        devices.sort(key=lambda pair: pair[0] is not focus)
    rows = []
    for own, device in devices[:_MOST_ROWS]:
        name = f"{device.device}" + (f" ({device.name})" if device.name else "")
        name += f", {process_name(own.process)}" if len(analysis.processes) > 1 else ""
        spans = [(device.whole, name)]
        if own.has_warm_up and (len(devices) <= 2 or own is focus):
            spans.append((device.steady, "  after the warm-up"))
        for span, label in spans:
            parts = span.compute_ns, span.communication_ns, span.copy_ns, span.idle_ns
            rows.append([duration(span.wall_ns), *(_share(p, span.wall_ns) for p in parts), label])
    # Only calls after the warm-up are matched, so the whole run's waits cannot be split off.
    has_waits = any(device.waiting_ns or device.bubble_ns for _, device in devices)
    exchange = "waiting or communicating" if has_waits else "communication"
    columns = ["wall", "compute", exchange, "copies", "idle", "device"]
    return brief_lines("breakdown", columns, rows, len(rows) + len(devices[_MOST_ROWS:]), 5)


def _ranks(analysis: Analysis, width: int) -> Iterator[str]:
    several = len({rank.process for rank in analysis.ranks}) < len(analysis.ranks)
    rows = [
        [
            *(f"{rank.collectives:,}", duration(rank.collective_ns), duration(rank.wait_ns)),
            *(f"{rank.times_last:,}", duration(rank.caused_ns)),
            process_name(rank.process)
            + (f", device {rank.device}" if several else "")
            + (" (the straggler)" if rank.is_straggler else ""),
        ]
        for rank in sorted(analysis.ranks, key=lambda rank: -rank.caused_ns)[:_MOST_ROWS]
    ]
    columns = ["calls", "inside", "waited", "came last", "others waited", ""]
    yield from brief_lines("ranks", columns, rows, len(analysis.ranks), 5)
    if any(rank.is_guess for rank in analysis.ranks):
        yield from _wrapped([GUESSED_MATCH], width, "")


def _collectives(analysis: Analysis, focus: ProcessAnalysis) -> Iterator[str]:
    own = [row for row in analysis.transfers if row.process == focus.process and row.communicator]
    own.sort(key=lambda row: -row.transfer_ns - (row.wait_ns or 0))
    rows = [
        [
            *(f"{row.calls:,}", amount(row.bytes) if row.bytes else "", f"{row.ranks or ''}"),
            *("" if row.wait_ns is None else duration(row.wait_ns), duration(row.transfer_ns)),
            f"{rate / 1e9:.3g} GB/s" if (rate := row.bus_bytes_per_second) else "",
            f"{row.operation} in {shortened(row.communicator or '')}",
        ]
        for row in own[:_MOST_ROWS]
    ]
    columns = ["calls", "size", "ranks", "waiting", "transfer", "bus", "operation"]
    return brief_lines("collectives", columns, rows, len(own), 6)


def _tokens(own: ProcessAnalysis, device: DeviceAnalysis | None, width: int) -> Iterator[str]:
    for time in phase_times(own.steps):
        told = f"{PHASES[time.phase]}: {duration(time.median_ns)}"
        if time.steps > 1:
            told += f" (the median of {time.steps:,}; p90 {duration(time.p90_ns)}, "
            told += f"p99 {duration(time.p99_ns)})"
        told += ", in the warm-up" * time.is_warm_up
        parts = Counter(phase_account(time, device) if device else {})
        shares = (
            f"{ns / time.mean_ns:.0%} {part_name(part)}"
            for part, ns in parts.most_common()
            if ns >= max(_LEAST_SHARE * time.mean_ns, 1)
        )
        yield from _wrapped([f"{told}. {'; '.join(shares)}".rstrip(". ") + "."], width)


def _clocks(analysis: Analysis) -> Iterator[str]:
    if analysis.clocks:
        yield f"Hosts are compared {alignment_text(analysis.clocks)}."


def _idle(own: ProcessAnalysis) -> Iterator[str]:
    """A row for each cause. A warm-up would dwarf the rest, so it is left out."""
    causes = defaultdict(list)
    for row in (row for device in own.devices for row in device.idle):
        if row.is_steady or not own.has_warm_up:
            causes[row.cause].append(row)
    times = Counter({cause: sum(row.idle_ns for row in same) for cause, same in causes.items()})
    rows = []
    for cause, idle_ns in times.most_common():
        words = commonest(causes[cause], "call"), path_name(common_path(causes[cause]))
        most = " in ".join(word for word in words if word)
        if cause in ("host", "data_loading"):
            hot = hot_functions(samples_of(device, cause) for device in own.devices)
            most = hot[0].name if hot and hot[0].share > 0.5 else most
        if idle_ns >= _LEAST_SHARE * times.total():
            rows.append([_share(idle_ns, times.total()), duration(idle_ns), CAUSES[cause], most])
    return brief_lines("idle", ["share", "idle", "cause", "mostly"], rows, len(times), 2)


def _ranges(own: ProcessAnalysis) -> Iterator[str]:
    total_ns = sum(row.self_gpu_ns for row in own.ranges)
    working = [row for row in own.ranges if row.gpu_ns]
    # A range has at least the time of those inside it, so the largest still form a tree.
    largest = sorted(working, key=lambda row: (-row.gpu_ns, len(row.path)))[:_MOST_RANGES]
    chosen = {row.path for row in largest if row.gpu_ns >= _LEAST_SHARE * total_ns}
    if not any(chosen):
        return iter(())
    rows = [
        [
            *(_share(row.gpu_ns, total_ns), duration(row.gpu_ns), duration(row.self_gpu_ns)),
            *((duration(row.host_ns), f"{row.calls:,}") if row.calls else ("", "")),
            "  " * (len(row.path) - 1) + shortened(row.path[-1] if row.path else _NO_RANGE),
        ]
        for row in working
        if row.path in chosen
    ]
    columns = ["share", "GPU", "self", "host", "calls", "range"]
    return brief_lines("ranges", columns, rows, len(working), 5)


def _steps(own: ProcessAnalysis) -> Iterator[str]:
    if not (steps := own.steps):
        return
    durations = steps.duration_ns
    steady = durations[steps.is_steady]
    is_inferred = steps.name == REPEATED_LAUNCHES
    source = (
        "found from repeated launches" if is_inferred else f'marked by "{shortened(steps.name)}"'
    )
    gpu_ns = float(np.median(steps.gpu_ns[steps.is_steady]))
    yield (
        f"{counted(len(durations), 'step')}, {source}. A steady one takes "
        f"{duration(float(np.median(steady)))} ({duration(steady.min())} to "
        f"{duration(steady.max())})"
        + (f", with {duration(gpu_ns)} of GPU work." if gpu_ns else ".")
    )
    if steps.warm_up:
        warm_up_ns = durations[: steps.warm_up].sum()
        # The first step lacks what came before its range, which may be most of it.
        took = f" in {duration(warm_up_ns)}" * bool(warm_up_ns > np.median(steady))
        yield f"Warm-up: {counted(steps.warm_up, 'step')}{took}."
    if len(outliers := np.flatnonzero(steps.is_outlier)):
        longest = outliers[np.argsort(-durations[outliers], kind="stable")[:3]]
        named = ", ".join(
            f"step {steps.number(step)} ({duration(durations[step])})" for step in longest
        )
        more = f", and {len(outliers) - len(longest):,} more" if len(outliers) > 3 else ""
        mean = duration(float(durations[steps.warm_up :].mean()))
        yield f"Outliers: {named}{more}. With them, the mean is {mean}."


def _compilations(own: ProcessAnalysis) -> Iterator[str]:
    steady_ns = min((device.steady.start_ns for device in own.devices), default=0)
    for when, is_early in [("In the warm-up", True), ("After the warm-up", False)]:
        if some := [c for c in own.host.compilations if (c.start_ns < steady_ns) == is_early]:
            total_ns = sum(each.end_ns - each.start_ns for each in some)
            compilers = ", ".join(sorted({each.compiler for each in some}))
            yield f"{when}: about {duration(total_ns + HOST_SAMPLE_NS * len(some))} ({compilers})."


def _latency(own: ProcessAnalysis) -> Iterator[str]:
    for device in own.devices[:_MOST_ROWS]:
        if latency := device.latency:
            idle_ns = latency.idle_median_ns
            yield (
                f"Device {device.device}: median {duration(latency.median_ns)}, "
                f"p99 {duration(latency.p99_ns)} from call to kernel"
                + ("." if idle_ns is None else f"; {duration(idle_ns)} when the GPU is idle.")
            )


def _memory(own: ProcessAnalysis) -> Iterator[str]:
    uses = [use for use in own.memory if not use.is_host or use.peak_bytes >= LEAST_HOST_BYTES]
    for use in uses[:_MOST_ROWS]:
        title = "Host" if use.is_host else f"Device {use.device}"
        capacity = f" of {amount(use.capacity_bytes)}" if use.capacity_bytes else ""
        peak = f"{title}: peak {amount(use.peak_bytes)}{capacity}"
        left = sum(blocks.bytes for blocks in use.never_freed)
        if use.pool:
            yield f"{peak}. That is {use.pool}'s pool, and the tensors in it are not seen."
            continue
        if use.reserved_bytes is not None:
            unused = 1 - use.peak_bytes / max(use.reserved_bytes, use.peak_bytes, 1)
            yield (
                f"{peak} in tensors. PyTorch's pool reserved {amount(use.reserved_bytes)}, of "
                f"which {unused:.0%} was unused even at the peak."
            )
        else:
            yield f"{peak}; " + (
                f"{amount(left)} never freed." if left else "the program freed what it allocated."
            )
        if not use.is_host and use.live_at_peak:
            yield f"  Live at the peak: {largest_blocks(use.live_at_peak)}"
        if use.failure:
            yield f"  {counted(use.failure.failures, 'allocation')} failed for lack of memory."
        if (
            not (use.is_host or use.has_tensors)
            and use.never_freed
            and left < 0.99 * use.peak_bytes
        ):
            yield f"  Never freed: {largest_blocks(use.never_freed)}"
