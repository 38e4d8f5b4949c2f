"""rocprofv3's statistics for each domain, and their CSV files."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from wavetap.common.csv_text import quoted
from wavetap.common.tally import Figures, Tally
from wavetap.schema.rocprofv3 import DOMAINS, Domain
from wavetap.trace.store import Store
from wavetap.writers.output import Outputs
from wavetap.writers.rocprofv3.events import events_of

_COLUMNS = "Name Calls TotalDurationNs AverageNs Percentage MinNs MaxNs StdDev"
_WHOLE = 2**31 - 1  # In place of a name, and after them all.


class DomainStatistics(NamedTuple):
    whole: Figures
    names: dict[str, Figures]


Statistics = dict[Domain, DomainStatistics]


def variance(row: Figures) -> float:
    """Rounded as rocprofv3's is, so that the last digits agree, unless that loses accuracy."""
    rounded = (float(row.squares) - float(row.total**2) / row.calls) / max(row.calls - 1, 1)
    return rounded if math.isclose(rounded, row.deviation**2, rel_tol=1e-12) else row.deviation**2


def deviation(row: Figures) -> float:
    return math.sqrt(variance(row))


def percent(row: Figures, total: int) -> float:
    return row.total / total * 100 if total else 0.0


def statistics_by_process(store: Store, process: str = "process") -> dict[int, Statistics]:
    """Only domains that have events are there."""
    found: dict[int, Statistics] = {}
    for domain in DOMAINS:
        tally = Tally()
        for batch in store.batches(
            f"""SELECT {process} AS owner, coalesce(label, {store.text_id("")}) AS label,
            end_ns - start_ns AS duration FROM ({events_of(store, domain)})"""
        ):
            for labels in (batch["label"], np.full_like(batch["label"], _WHOLE)):
                tally.add_durations(batch["owner"], labels, batch["duration"])
        names: dict[str, Figures] = {}
        for owner, label, row in tally.rows():
            if label == _WHOLE:
                found.setdefault(owner, {})[domain], names = DomainStatistics(row, names), {}
            else:
                names[store.texts[label]] = row
    return found


def statistics_of(store: Store) -> Statistics:
    return statistics_by_process(store, "0").get(0, {})


def write_files(statistics: Statistics, outputs: Outputs) -> None:
    files: dict[str, dict[str, Figures]] = {domain.file: {} for domain in DOMAINS}
    files |= {domain.file: own.names for domain, own in statistics.items()}
    files["domain"] = {domain.name: own.whole for domain, own in statistics.items()}
    for name, rows in files.items():
        outputs.replaces(f"{name}_stats.csv")
        if rows:
            with outputs.open(f"{name}_stats.csv") as file:
                file.writelines(f"{','.join(cells)}\n".encode() for cells in _table(rows))


def _table(rows: Mapping[str, Figures]) -> Iterable[Iterable[str]]:
    yield map(quoted, _COLUMNS.split())
    total = sum(row.total for row in rows.values())
    for name, row in sorted(rows.items(), key=lambda item: (-item[1].total, item[0])):
        share = _percent(percent(row, total))
        numbers = row.calls, row.total, _real(row.mean), share, row.least, row.most
        yield quoted(name), *map(str, numbers), _real(deviation(row))


def _real(value: float) -> str:
    return f"{value:.6f}" if value > 0.01 else f"{value:.8e}"


def _percent(value: float) -> str:
    return f"{value:.2f}" if value >= 1 else f"{value:.4f}" if value > 0.01 else f"{value:.3e}"
