"""The work of `convert`, for one store and in parts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from wavetap.common.scratch import Scratch, staging_name
from wavetap.errors import system_error
from wavetap.pipeline.job import Assignment, Job
from wavetap.terminal.messages import tell
from wavetap.trace.store import Store
from wavetap.trace.thread_traces import raw_traces
from wavetap.writers import StatisticsOptions, WriteOptions
from wavetap.writers.output import Outputs, make_directory, prepare, whole_outputs, write_format

_TIMELINE, _TABLES = "pftrace", "parquet"


class _Part(NamedTuple):
    outputs: dict[str, Outputs]
    statistics: Any
    timeline_notice: str | None


@dataclass
class Convert(Job[None]):
    formats: list[str]
    stem: Path
    options: WriteOptions
    statistics: StatisticsOptions
    is_on_cluster: bool

    def __post_init__(self) -> None:
        self._workshop = staging_name(self.stem.parent)
        # Here, the names of the files must not depend on the number of cores.
        splittable = [_TIMELINE, _TABLES] if self.is_on_cluster else [_TIMELINE]
        rest = [name for name in self.formats if name not in splittable]
        rest += ["statistics"] * self.statistics.are_wanted
        if rest:
            self.unsplittable = (
                f"{', '.join(rest)} cannot be written in parts, as {' and '.join(splittable)} can"
            )
        self.is_export = _TIMELINE in self.formats or not rest

    def whole(self, store: Store, assignment: Assignment) -> None:
        options = self.options._replace(placement=assignment.placement)
        with self._outputs(self._statistics_of(store), assignment.timeline_notice) as outputs:
            outputs.protect(store.inputs)
            for name in self.formats:
                write_format(store, name, outputs, options)
        if self.formats and "att" not in self.formats and raw_traces(store):
            store.notice("raw thread traces are left out; -f att writes them")

    def part(self, store: Store, assignment: Assignment) -> _Part:
        from wavetap.split.tasks import require_visible

        require_visible([workshop := Scratch.path_in(self._workshop)])
        options = self.options._replace(placement=assignment.placement)
        made = {name: prepare(store, name, self.stem, options, workshop) for name in self.formats}
        return _Part(made, self._statistics_of(store), assignment.timeline_notice)

    def merge(self, parts: Iterator[tuple[int, _Part]], remarks: Store) -> None:
        make_directory(self.stem.parent)
        try:
            workshop = Scratch(self._workshop)
        except OSError as error:
            raise system_error(self.stem.parent, "write there", error) from error
        with workshop:
            done = [part for _, part in parts]
            with self._outputs(done[0].statistics, done[0].timeline_notice) as outputs:
                for part in done:
                    for made in part.outputs.values():
                        outputs.adopt(made)

    def _statistics_of(self, store: Store) -> Any:
        if not self.statistics.are_wanted:
            return None
        from wavetap.writers.rocprofv3.statistics import statistics_of

        return statistics_of(store)

    @contextmanager
    def _outputs(self, statistics: Any, timeline_notice: str | None) -> Iterator[Outputs]:
        if statistics is not None:
            from wavetap.cli.statistics_report import print_statistics, write_statistics
        with whole_outputs(self.stem) as outputs:
            yield outputs
            if statistics is not None:
                write_statistics(statistics, outputs, self.statistics)
        for path in outputs.published:
            tell(f"wrote {path}")
        if statistics is not None:
            print_statistics(statistics, self.statistics)
        if timeline_notice and _TIMELINE in self.formats:
            tell(timeline_notice)
