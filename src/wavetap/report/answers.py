"""What the page shows of an analysis: the largest rows of each part, with times on its axis."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from wavetap.analysis.findings.ranking import without_findings
from wavetap.analysis.results import Analysis, Blocks, Breakdown, IdleTime, Steps
from wavetap.analysis.tables import idle_by_place
from wavetap.analysis.wording import path_name
from wavetap.report.names import clipped
from wavetap.report.subjects import Subjects
from wavetap.trace.processes import Process

_MOST_FINDINGS, _MOST_DEVICES, _MOST_ROWS = 20, 32, 50
_MOST_STEP_SERIES, _MOST_STEP_BARS = 8, 300
_LONGEST_SENTENCE = 1500
_PARTS = ["wall_ns", "compute_ns", "communication_ns", "copy_ns", "idle_ns"]

Row = dict[str, Any]


class Answers:
    def __init__(self, analysis: Analysis, subjects: Subjects, origin_ns: int) -> None:
        self._analysis, self._subjects, self._origin_ns = analysis, subjects, origin_ns

    def content(self) -> Row:
        stepped = [own for own in self._analysis.processes if own.steps]
        has_warm_up = any(own.has_warm_up for own in self._analysis.processes)
        return {
            "findings": self._findings(),
            "without_findings": without_findings(self._analysis),
            "caveats": [clipped(note) for note in self._analysis.notes[:_MOST_FINDINGS]],
            "breakdowns": [self._breakdown(steady) for steady in [True] * has_warm_up + [False]],
            "steps": [
                self._steps(own.process, own.steps)
                for own in stepped[:_MOST_STEP_SERIES]
                if own.steps
            ],
            "stepped_processes": len(stepped),
            "ranks": self._ranks(),
            "memory_use": self._memory_use(),
        }

    def _span(self, process: Process, start_ns: int | None, end_ns: int | None) -> list[int] | None:
        if start_ns is None or end_ns is None:
            return None
        shift = self._subjects.shifts[process.number] - self._origin_ns
        return [int(start_ns) + shift, int(end_ns) + shift]

    def _place(self, process: Process, device: int | None) -> str:
        if device is None:
            return self._subjects.process_label(process.number)
        return self._subjects.place(process.number, device)

    def _findings(self) -> list[Row]:
        several = sum(len(own.devices) or 1 for own in self._analysis.processes) > 1
        return [
            {
                key: clipped(getattr(finding, key), _LONGEST_SENTENCE)
                for key in ("title", "evidence", "where", "advice")
            }
            | {
                "stake_ns": finding.stake_ns,
                "stake_percent": finding.stake_percent,
                "place": self._place(finding.process, finding.device) if several else None,
                "others": finding.others,
                "span": self._span(finding.process, finding.start_ns, finding.end_ns),
            }
            for finding in self._analysis.findings[:_MOST_FINDINGS]
        ]

    def _breakdown(self, only_steady: bool) -> Row:
        """Of the whole run, or of what follows the warm-up."""
        devices, places = [], []
        causes: Counter[str] = Counter()
        for own in self._analysis.processes:
            for device in own.devices:
                label = self._place(own.process, device.device)
                times: Breakdown = device.steady if only_steady else device.whole
                latency = device.latency and device.latency.median_ns
                devices.append(
                    {"label": label, "latency_ns": latency}
                    | {part: getattr(times, part) for part in _PARTS}
                )
                for row in idle_by_place(
                    [r for r in device.idle if r.is_steady or not only_steady]
                ):
                    causes[row.cause] += row.idle_ns
                    places.append((row, own.process, label))
        places.sort(key=lambda place: -place[0].idle_ns)
        return {
            "is_steady": only_steady,
            "devices": devices[:_MOST_DEVICES],
            "device_count": len(devices),
            "total": {part: sum(device[part] for device in devices) for part in _PARTS},
            "causes": causes.most_common(),
            "idle": [
                {
                    "cause": row.cause,
                    "name": _joined([path_name(row.path), row.call, _site(row)]),
                    "device": label,
                    "idle_ns": row.idle_ns,
                    "gaps": row.gaps,
                    "longest_ns": row.longest_ns,
                    "span": self._span(process, row.start_ns, row.end_ns),
                }
                for row, process, label in places[:_MOST_ROWS]
            ],
        }

    def _steps(self, process: Process, steps: Steps) -> Row:
        """Where they are too many to draw, the longest stands for its neighbours."""
        durations, total = steps.duration_ns, len(steps.duration_ns)
        bounds = np.linspace(0, total, min(total, _MOST_STEP_BARS) + 1).astype(int)
        shown = [int(a + np.argmax(durations[a:b])) for a, b in itertools.pairwise(bounds)]
        return {
            "process": self._place(process, None),
            "name": clipped(steps.name),
            "count": total,
            "warm_up": steps.warm_up,
            "steady_span": self._span(process, steps.start_ns[steps.warm_up], steps.end_ns[-1]),
            "outliers": int(steps.is_outlier.sum()),
            "median_ns": float(np.median(durations[steps.is_steady])),
            "bars": [
                {
                    "step": step,
                    "is_outlier": bool(steps.is_outlier[step]),
                    "gpu_ns": int(steps.gpu_ns[step]),
                    "span": self._span(process, steps.start_ns[step], steps.end_ns[step]),
                }
                for step in shown
            ],
        }

    def _ranks(self) -> Row:
        ranks = self._analysis.ranks
        worst = sorted(range(len(ranks)), key=lambda n: -ranks[n].caused_ns)[:_MOST_DEVICES]
        figures = ["collectives", "collective_ns", "wait_ns", "times_last", "caused_ns"]
        return {
            "count": len(ranks),
            "rows": [
                {key: getattr(rank, key) for key in [*figures, "is_straggler"]}
                | {
                    "label": self._place(rank.process, rank.device),
                    "span": self._span(rank.process, rank.start_ns, rank.end_ns),
                }
                for rank in (ranks[number] for number in sorted(worst))
            ],
        }

    def _memory_use(self) -> Row:
        uses = [(own.process, use) for own in self._analysis.processes for use in own.memory]
        blocks: dict[str, list[tuple[str, Blocks]]] = defaultdict(list)
        for (process, use), state in itertools.product(uses, ["live_at_peak", "never_freed"]):
            place = self._place(process, use.device)
            blocks[state] += [(place, each) for each in getattr(use, state)]
        on_gpus = (use for _, use in uses if not use.is_host)
        fullest = max(on_gpus, key=lambda use: use.peak_bytes, default=None)
        return {state: _largest_blocks(found) for state, found in blocks.items()} | {
            "peak_bytes": fullest and fullest.peak_bytes,
            "capacity_bytes": fullest and fullest.capacity_bytes,
        }


def _site(row: IdleTime) -> str | None:
    """With no call to blame, it is that of the launch that ended the gap."""
    return row.site and f"{'from' if row.call else 'before'} {row.site}"


def _joined(parts: Iterable[str | None]) -> str:
    return clipped(" · ".join(part for part in parts if part))


def _largest_blocks(found: Sequence[tuple[str, Blocks]]) -> list[Row]:
    return [
        {"device": place, "name": _joined([blocks.range, blocks.site]) or "(no range)"}
        | {key: getattr(blocks, key) for key in ("allocations", "bytes", "largest_bytes")}
        for place, blocks in sorted(found, key=lambda pair: -pair[1].bytes)[:_MOST_ROWS]
    ]
