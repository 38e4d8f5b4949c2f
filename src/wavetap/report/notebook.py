"""A trace at a glance, as static HTML that takes the colours of the notebook around it."""

import html
from collections.abc import Iterable, Sequence

from wavetap.analysis.summary.statistics import Statistics, summarise
from wavetap.analysis.summary.text import device_lines
from wavetap.analysis.wording import duration
from wavetap.report.names import clipped
from wavetap.schema.tables import KERNEL, MARKER, TABLES
from wavetap.trace.store import Store

_MOST_LINES = 8
_LEFT = 'style="text-align:left"'


def notebook_html(store: Store) -> str:
    counts = {table: store.value(f"SELECT count(*) FROM raw.{table}") for table in TABLES}
    tables = (f"<code>{table}</code> {count:,}" for table, count in counts.items() if count)
    statistics = summarise(store)
    parts = [
        f"<p><b>wavetap.Trace</b> · rows: {', '.join(tables)}</p>",
        _lines(list(device_lines(statistics.devices))),
        _table("Kernel", [row for row in statistics if row.category == KERNEL]),
        _table("Range", [row for row in statistics if row.category == MARKER]),
        _lines(store.notices),
    ]
    # The classes keep Jupyter from typesetting a name between dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _lines(lines: Sequence[str]) -> str:
    shown = [html.escape(clipped(line)) for line in lines[:_MOST_LINES]]
    shown += [f"and {len(lines) - len(shown):,} more"] * (len(lines) > len(shown))
    return f"<p>{'<br>'.join(shown)}</p>" if shown else ""


def _table(subject: str, rows: Sequence[Statistics]) -> str:
    if not rows:
        return ""
    head = "".join(f"<th>{column}</th>" for column in ["Share", "Total", "Calls", "Median", "p99"])
    more = f" (the first {_MOST_LINES} of {len(rows):,})" if len(rows) > _MOST_LINES else ""
    return (
        f"<table><thead><tr><th {_LEFT}>{subject}{more}</th>{head}</tr></thead>"
        f"<tbody>{''.join(_rows(rows[:_MOST_LINES]))}</tbody></table>"
    )


def _rows(rows: Iterable[Statistics]) -> Iterable[str]:
    for row in rows:
        share = f"{row.share_percent:.1f}%"
        bar = f"min-width:7em;background:linear-gradient(90deg,#3b7dd866 {share},#0000 0)"
        cells = [
            duration(row.total_ns),
            f"{row.calls:,}",
            *map(duration, (row.median_ns, row.p99_ns)),
        ]
        yield (
            f'<tr><td {_LEFT} title="{html.escape(clipped(row.name))}">'
            f'{html.escape(clipped(row.name, 70))}</td><td style="{bar}">{share}</td>'
            f"{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
        )
