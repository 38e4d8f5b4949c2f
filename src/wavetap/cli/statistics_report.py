"""Writes rocprofv3's statistics files, and prints its text summaries."""

import re
from collections.abc import Callable, Iterator

from wavetap.terminal.messages import printable, tell, to_standard_error
from wavetap.writers import SUMMARY_UNITS, StatisticsOptions
from wavetap.writers.output import Outputs
from wavetap.writers.rocprofv3.statistics import Statistics, deviation, percent, write_files

_LEAST_NAME_WIDTH, _LEAST_DOMAIN_WIDTH = 40, 12
_NUMBER_WIDTHS = [15, 15, 15, 13, 15, 15, 15]
_STREAMS: dict[str, Callable[[str], None]] = {"stdout": print, "stderr": to_standard_error}
_STREAM_INDENT = "    "


def write_statistics(statistics: Statistics, outputs: Outputs, options: StatisticsOptions) -> None:
    if not statistics:
        tell("no statistics: the trace holds no events")
    if options.stats:
        write_files(statistics, outputs)
    if options.has_summaries and options.summary_output_file.lower() not in _STREAMS:
        with outputs.open(f"{options.summary_output_file.replace('/', '_')}.txt") as file:
            file.writelines(f"{line}\n".encode() for line in _summaries(statistics, options))


def print_statistics(statistics: Statistics, options: StatisticsOptions) -> None:
    """After the files are published, which a reader that has seen enough must not cost."""
    if show := _STREAMS.get(options.summary_output_file.lower()):
        for line in _summaries(statistics, options):
            show(line and _STREAM_INDENT + line)


def _summaries(statistics: Statistics, options: StatisticsOptions) -> Iterator[str]:
    groups = [[domain] for domain in statistics] if options.summary_per_domain else []
    for pattern in options.summary_groups:
        if group := [domain for domain in statistics if re.fullmatch(pattern, domain.name)]:
            groups.append(group)
        else:
            names = ", ".join(domain.name for domain in statistics)
            tell(f"--summary-groups {pattern} matches none of this trace's domains: {names}")
    for group in groups:
        title = f"{' + '.join(domain.name for domain in group)} SUMMARY"
        yield from _table(title, {key: statistics[key] for key in group}, options.summary_units)
    if options.summary and statistics:
        yield from _table("SUMMARY", statistics, options.summary_units)


def _table(title: str, statistics: Statistics, unit: str) -> Iterator[str]:
    rows = [
        (printable(name), domain.name, figures)
        for domain, own in statistics.items()
        for name, figures in own.names.items()
    ]
    widths = [
        max(_LEAST_NAME_WIDTH, *(len(name) for name, _, _ in rows)),
        max(_LEAST_DOMAIN_WIDTH, *(len(domain.name) for domain in statistics)),
        *_NUMBER_WIDTHS,
    ]

    def line(cells: list[str], alignments: str) -> str:
        padded = (f"{c:{a}{w}}" for c, a, w in zip(cells, alignments, widths, strict=True))
        return f"| {' | '.join(padded)} |"

    scale = SUMMARY_UNITS[unit]

    def time(nanoseconds: int) -> str:
        return str(nanoseconds if scale == 1 else nanoseconds / scale).removesuffix(".0")

    timed = [f"{name} ({unit})" for name in ("DURATION", "AVERAGE", "MIN", "MAX")]
    titles = ["NAME", "DOMAIN", "CALLS", *timed[:2], "PERCENT (INC)", *timed[2:], "STDDEV"]
    yield from ["", f"ROCPROFV3 {title}:", "", line(titles, "^" * len(titles))]
    yield f"|{'|'.join('-' * (width + 2) for width in widths)}|"
    total = sum(row.total for _, _, row in rows)
    for name, domain_name, row in sorted(rows, key=lambda item: (-item[2].total, item[:2])):
        numbers = [str(row.calls), time(row.total), f"{row.mean / scale:.3e}"]
        numbers += [f"{percent(row, total):.6f}", time(row.least), time(row.most)]
        numbers.append(f"{deviation(row) / scale:.3e}")
        yield line([name, domain_name, *numbers], "<<" + ">" * len(numbers))
    yield ""
