"""`check`, whole and in parts."""

from collections.abc import Iterator

from wavetap.pipeline.job import Assignment, Job
from wavetap.trace.integrity import Inspection, Verdict, inspect, judge
from wavetap.trace.store import Store


class Check(Job[list[Verdict]]):
    def part(self, store: Store, assignment: Assignment) -> list[Inspection]:
        return inspect(store)

    def merge(self, parts: Iterator[tuple[int, list[Inspection]]], remarks: Store) -> list[Verdict]:
        renumbered = [
            own._replace(process=first + own.process) for first, found in parts for own in found
        ]
        return judge(renumbered, remarks)
