"""Everything that the page shows, as plain data whose size does not grow with the trace."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from wavetap.analysis.analyze import analyze
from wavetap.analysis.wording import CAUSES
from wavetap.report.answers import Answers
from wavetap.report.flame import flame_graphs
from wavetap.report.hardware import annotated_sources, rooflines
from wavetap.report.memory import memory_series
from wavetap.report.names import clipped
from wavetap.report.statistics import statistics_tables
from wavetap.report.subjects import Subjects
from wavetap.report.timeline import Timeline
from wavetap.trace.store import Store

_EMBEDDED_BUCKETS, _EMBEDDED_EVENTS = 4000, 60_000
_MOST_NOTICES, _MOST_LISTED = 20, 4


class ReportOptions(NamedTuple):
    inputs: Sequence[str | Path]
    step: str | None = None


class Report:
    """Its owner closes `timeline`. A served page embeds none, and asks for each window."""

    def __init__(self, store: Store, options: ReportOptions, embeds_timeline: bool) -> None:
        analysis = analyze(store, options.step)
        self.subjects = subjects = Subjects(store)
        self.timeline = timeline = Timeline(store, subjects)
        with ExitStack() as on_failure:
            on_failure.callback(timeline.close)
            self.content: dict[str, Any] = {
                "title": _listed(
                    [Path(os.path.normpath(Path.cwd() / name)).name for name in options.inputs]
                ),
                "timeline": timeline.describe(),
                "tables": statistics_tables(store),
                "memory": memory_series(store, subjects, timeline.start_ns),
                "flames": flame_graphs(store, analysis),
                "rooflines": rooflines(store),
                "sources": annotated_sources(store),
                "cause_words": CAUSES,
                **Answers(analysis, subjects, timeline.start_ns).content(),
                **_about(store, subjects),
            }
            if embeds_timeline:
                self.content["overview"] = timeline.window(
                    timeline.start_ns, timeline.end_ns, _EMBEDDED_BUCKETS, _EMBEDDED_EVENTS
                )
            on_failure.pop_all()
        for note in analysis.notes:  # For the terminal. The page has them under its findings.
            store.notice(note)


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(clipped(name, 80) for name in names[:_MOST_LISTED]) + more


def _about(store: Store, subjects: Subjects) -> dict[str, Any]:
    processes = subjects.processes.values()
    # Processes may share a GPU, and ranks may each call their own GPU 0.
    used = store.rows(
        """SELECT DISTINCT d.name, coalesce(uuid::TEXT, (host, rank, device)::TEXT)
        FROM (SELECT DISTINCT process, device FROM raw.kernels) JOIN raw.processes p USING (process)
        JOIN raw.devices d USING (process, device) WHERE d.name NOT NULL ORDER BY ALL"""
    )
    models = Counter(store.texts[name] for name, _ in used)
    listed = store.listed("processes", "process", "command", "start_unix_ns")
    commands = {process: store.texts[text] for process, text, _ in listed if text is not None}
    starts = [start_ns for *_, start_ns in listed if start_ns]
    facts = [
        _listed(
            [f"{count} \u00d7 {name}" if count > 1 else name for name, count in models.items()]
        ),
        f"{len(processes):,} processes" if len(processes) > 1 else "",
        _listed(subjects.hosts),
        f"{datetime.fromtimestamp(min(starts) // 10**9, UTC):%Y-%m-%d %H:%M} UTC" if starts else "",
    ]
    endings = {outcome.ending for outcome in store.completeness.outcomes.values()}
    faults = store.completeness.faults()
    notices = list(dict.fromkeys([*faults, *store.notices]))
    return {
        "command": next(
            (clipped(commands[p]) for p in subjects.processes if commands.get(p)), None
        ),
        "facts": [fact for fact in facts if fact],
        "is_growing": any(ending.endswith("running") for ending in endings),
        "is_incomplete": bool(faults),
        "notices": [clipped(notice) for notice in notices[:_MOST_NOTICES]],
        "notice_count": len(notices),
    }
