"""Applies a selection to the runs of rocpd databases, as conditions on their tables."""

from collections.abc import Collection, Sequence

from wavetap.rocpd.runs import StoredRun, each_row
from wavetap.schema.rocpd import MARKER_CATEGORIES, quoted_text
from wavetap.trace.processes import Process
from wavetap.trace.selection import Window

# For a row of `regions_and_samples`.
IS_MARKER = f"category IN {MARKER_CATEGORIES}"
USERS_NAME = f"""coalesce(CASE WHEN {IS_MARKER} AND json_valid(extdata)
    THEN json_extract(extdata, '$.message') END, name)"""

_WORK = ["rocpd_kernel_dispatch", "rocpd_memory_copy", "rocpd_memory_allocate"]
_TIME_COLUMNS = [("start", "end"), ("timestamp", "timestamp")]
_TIME_COLUMNS += [("start_ns", "end_ns"), ("time_ns", "time_ns")]  # In our additions.


def _listed(numbers: Sequence[object]) -> str:
    return f"IN ({', '.join(str(number) for number in numbers if isinstance(number, int))})"


class SelectableRuns:
    def __init__(self, runs: list[StoredRun]) -> None:
        self.runs = runs

    def processes(self) -> list[Process]:
        rows = (row for run in self.runs for row in run.processes)
        return [Process(n, row["pid"], row["host"], row["rank"]) for n, row in enumerate(rows)]

    def keep_processes(self, is_kept: Sequence[bool]) -> None:
        verdicts = iter(is_kept)
        for run in self.runs:
            kept = [row for row in run.processes if next(verdicts)]
            if kept != run.processes:
                ids = _listed([row["id"] for row in kept])
                for table, columns in run.columns.items():
                    if table.startswith("rocpd_") and "pid" in columns:
                        key = "id" if table == "rocpd_info_process" else "pid"
                        run.conditions[table] = [f"{key} {ids}"]
                tracks = f"SELECT id FROM @rocpd_track@ WHERE pid {ids}"
                run.conditions["rocpd_sample"] = [f"track_id IN ({tracks})"]
            run.processes = kept
        self.runs = [run for run in self.runs if run.processes]

    def devices(self) -> Collection[int]:
        query = (
            "SELECT absolute_index FROM rocpd_info_agent WHERE typeof(absolute_index) = 'integer'"
        )
        return [device for (device,) in each_row(self.runs, query)]

    def _span(self, events: str) -> tuple[int, int | None, int | None]:
        query = f"""SELECT count(*), CAST(min(start) AS INTEGER),
            CAST(max(max(start, end)) AS INTEGER) FROM ({events}) WHERE start + end NOT NULL"""
        spans = [row for row in each_row(self.runs, query) if row[0]]
        counts, starts, ends = zip(*spans, strict=True) if spans else ([], [None], [None])
        return sum(counts), min(starts), max(ends)

    def extent(self) -> tuple[int | None, int | None]:
        tables = [*_WORK, "rocpd_region", "sample_regions"]
        return self._span(" UNION ALL ".join(f"SELECT start, end FROM {t}" for t in tables))[1:]

    def marker_extent(self, name: str) -> tuple[int, int, int]:
        text = quoted_text(name.encode(errors="replace").decode())
        count, start, end = self._span(
            f"SELECT start, end FROM regions_and_samples "
            f"WHERE {IS_MARKER} AND {USERS_NAME} = {text}"
        )
        return count, start or 0, end or 0

    def keep_events(self, window: Window | None, devices: Sequence[int]) -> None:
        for run in self.runs:
            conditions = list(_on_devices(devices).items()) if devices else []
            for table, columns in run.columns.items():
                if not window or table.startswith("rocpd_info_"):
                    continue
                for times in _TIME_COLUMNS:
                    if set(times) <= set(columns):
                        conditions.append((table, window.holds(*times)))
            for table, condition in conditions:
                if table in run.columns:
                    run.conditions.setdefault(table, []).append(condition)


def _on_devices(devices: Sequence[int]) -> dict[str, str]:
    chosen = f"IN (SELECT id FROM @rocpd_info_agent@ WHERE absolute_index {_listed(devices)})"
    return {
        "rocpd_kernel_dispatch": f"agent_id {chosen}",
        "rocpd_graph_launch": f"agent_id {chosen}",
        "rocpd_hip_event": f"agent_id {chosen}",
        "rocpd_memory_copy": f"(src_agent_id {chosen} OR dst_agent_id {chosen})",
        # A free may name no agent. What came before it at its address does.
        "rocpd_memory_allocate": f"""id IN (SELECT id FROM (SELECT id, coalesce(agent_id,
            lag(agent_id) OVER (PARTITION BY pid, address ORDER BY start)) AS owner
            FROM @rocpd_memory_allocate@) WHERE owner {chosen})""",
        "rocpd_sample": f"""coalesce(event_id NOT IN (SELECT event_id FROM @rocpd_pmc_event@
            WHERE event_id NOT NULL
            AND pmc_id NOT IN (SELECT id FROM @rocpd_info_pmc@ WHERE agent_id {chosen})), 1)""",
    }
