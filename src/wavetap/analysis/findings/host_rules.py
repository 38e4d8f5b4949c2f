"""The findings about what the host was doing while a device waited."""

import re
from collections.abc import Iterator, Sequence

from wavetap.analysis.findings.functions import (
    HotFunction,
    hot_functions,
    listed,
    samples_of,
    short_place,
)
from wavetap.analysis.findings.places import common_path, idle_place
from wavetap.analysis.findings.stakes import (
    COST_SHARE,
    FAULT_SHARE,
    DeviceRules,
    gap_count,
    recurring,
    total,
)
from wavetap.analysis.results import (
    DeviceAnalysis,
    Finding,
    IdleTime,
    LoaderWorker,
    ProcessAnalysis,
    RangePath,
)
from wavetap.analysis.wording import counted, duration, path_name, shortened
from wavetap.trace.processes import Process

Workers = Sequence[tuple[Process, LoaderWorker]]

# The names that people give to a range or a function that fetches the next input.
_LOADING = re.compile(
    r"(?<![a-z])(data[ _-]?load(er|ing)?|load(er|ing)?([ _-]?(data|batch|inputs?))?|data|inputs?"
    r"|(get|next|fetch|read|make)[ _-]?(batch|data|inputs?)|collate(_fn)?|augment|preprocess)"
    r"\W*\d*$",
    re.IGNORECASE,
)
_MOSTLY = 0.6
_PREFETCH = "Prepare the next input while the GPU works, in other processes or ahead of time."
CURES = {
    "garbage_collection": "Take gc.collect() out of the loop, if it is there. Otherwise call "
    "gc.freeze() once the model is built, or raise gc.set_threshold().",
    "gil": "Move the other threads' work into a process of its own, or let them sleep in between.",
    "cpu_starved": "Give the job more cores, or run fewer threads and workers on those that it has "
    "(OMP_NUM_THREADS, num_workers).",
}


def host_findings(
    analysis: ProcessAnalysis, device: DeviceAnalysis, workers: Workers
) -> list[Finding]:
    rules, own = _Rules(analysis, device), _workers_of(analysis.process, workers)
    if own and not _busy(own):
        rules.blame_handovers()
    found = [
        rules.compilation(),
        rules.loader(),
        rules.loader_workers(own),
        rules.collections(),
        *(rules.with_what_follows(each) for each in (rules.gil(), rules.processor()) if each),
        *rules.host_work(),
    ]
    return [finding for finding in found if finding]


def _split(rows: Sequence[IdleTime], path: RangePath) -> tuple[list[IdleTime], list[IdleTime]]:
    """Those inside that range, and the others."""
    inside = [row for row in rows if row.path[: len(path)] == path]
    return inside, [row for row in rows if row.path[: len(path)] != path]


def _waits(rows: Sequence[IdleTime], reason: str) -> str:
    gaps = gap_count(rows)
    return (
        f"In {counted(gaps, 'gap')}, the GPU waited {duration(total(rows) / gaps)} on average "
        f"while {reason}."
    )


class _Rules(DeviceRules):
    def _stake(self, rows: Sequence[IdleTime]) -> int:
        """0 if it does not matter. What only a wait exposes is a cost of any program."""
        stake_ns, own_ns = recurring(rows), total(row for row in rows if not row.holder)
        matters = self.matters(min(own_ns, stake_ns), FAULT_SHARE)
        return stake_ns if matters or self.matters(stake_ns, COST_SHARE) else 0

    def _whole_stake(self, rows: Sequence[IdleTime]) -> int:
        """For a cause whose cure also ends its longest gap. The others must still matter alone."""
        return total(rows) if self._stake(rows) else 0

    def _functions(self, rows: Sequence[IdleTime]) -> list[HotFunction]:
        return hot_functions([samples_of(self.device, rows[0].cause, {row.path for row in rows})])

    def _where(self, rows: Sequence[IdleTime], known: Sequence[HotFunction] = ()) -> str:
        if not (functions := known or self._functions(rows)):
            return idle_place(rows)
        path = common_path(rows) if rows[0].cause == "host" else ()
        return listed(functions) + f", in range {path_name(path)}" * bool(path)

    def blame_handovers(self) -> None:
        """Workers with time to spare hand over slowly if the job is often kept from running."""
        waits_ns = self.analysis.host.waits_ns
        cause = max(sorted(waits_ns), key=waits_ns.__getitem__, default=None)
        if cause and self.matters(waits_ns[cause], 2 * FAULT_SHARE):
            rows = self.idle.pop("loader_workers", [])
            self.idle[cause] += (row._replace(cause=cause) for row in rows)

    def compilation(self) -> Finding | None:
        rows, steady = self.idle["compilation"], self.device.steady
        late = [
            each
            for each in self.analysis.host.compilations
            if steady.start_ns <= each.start_ns < steady.end_ns
            and (each.is_repeat or self.analysis.steps)
        ]
        stake_ns = total(rows) if late else recurring(rows)
        # A tuner's kernels keep the GPU busy, and are as much a part of it.
        tuning_ns = sum(row.gpu_ns for row in self.device.operators if row.is_tuning and late)
        stake_ns += min(tuning_ns, steady.compute_ns) * bool(rows)
        if not self.matters(stake_ns, FAULT_SHARE):
            return None
        if late:
            worst = max(late, key=lambda each: each.end_ns - each.start_ns)
            title = (
                "Code is compiled again"
                if worst.is_repeat
                else "Code is compiled for the first time"
            )
            times = counted(len({each.turn for each in late}), "time")
            evidence = f"After the warm-up, the GPU waited {times} for {worst.compiler} to compile."
            where = f"the call at {short_place(worst.site)}" if worst.site else worst.compiler
            advice = (
                _against_recompiling(worst.compiler)
                if worst.is_repeat
                else (
                    "Run this code once before the work that is timed, or keep the compiler's "
                    "cache from one run to the next."
                )
            )
        else:
            title = "A library compiles or loads new kernels"
            evidence, where = _waits(rows, "new code was made and loaded"), idle_place(rows)
            advice = (
                "cuDNN and others do this for each new shape. Pad inputs to a few fixed shapes."
            )
            if "cudnn_attention" in where:
                advice += (
                    " For attention over a growing cache, use a static cache, or call "
                    "torch.backends.cuda.enable_cudnn_sdp(False)."
                )
        title += " during the run"
        return self.finding("compilation", title, stake_ns, evidence, where, advice, rows)

    def _loader_calls(self, kind: str) -> str:
        """As PyTorch's own tools count them: on the host, and with the warm-up."""
        ranges = [
            row
            for row in self.analysis.ranges
            if row.path and row.path[-1].startswith(f"enumerate(DataLoader)#_{kind}")
        ]
        if not (ranges and (steps := self.analysis.steps)):
            return ""
        calls, host_ns = sum(row.calls for row in ranges), sum(row.host_ns for row in ranges)
        share = min(host_ns / steps.duration_ns.sum(), 1)
        return f" Its {counted(calls, 'call')} took {share:.1%} of the steps' time."

    def loader(self) -> Finding | None:
        if not (stake_ns := self._stake(rows := self.idle["data_loading"])):
            return None
        return self.finding(
            "data_loading",
            "The GPU waits for a data loader that has no workers",
            stake_ns,
            _waits(rows, "the DataLoader made the next batch on the launching thread")
            + self._loader_calls("SingleProcess"),
            self._where(rows),
            "Give the DataLoader workers (num_workers), so that batches are made while the GPU "
            "works, or make that code cheaper.",
            rows,
        )

    def loader_workers(self, own: Sequence[LoaderWorker]) -> Finding | None:
        if not (stake_ns := self._stake(rows := self.idle["loader_workers"])):
            return None
        title = "The data loader's workers cannot keep up"
        evidence, where = _waits(rows, "the loader waited for its workers"), self._where(rows)
        advice = "Give the loader more workers (num_workers), or make a batch cheaper to prepare."
        if busy := _busy(own):
            at_once = max(
                sum(w.first_ns <= one.first_ns <= w.last_ns for w in busy) for one in busy
            )
            samples = sum(worker.busy for worker in busy)
            share = samples / sum(worker.samples for worker in busy)
            evidence += f" {counted(at_once, 'worker')} made batches for {share:.0%} of the time."
            if functions := hot_functions(worker.stacks for worker in busy if worker.stacks):
                where = f"in the workers: {listed(functions)}"
            if 3 * sum(worker.runnable for worker in busy) > samples:
                advice = (
                    "The workers often wait for a CPU core, so more of them would not help. Give "
                    "the job more cores, or make a batch cheaper to prepare."
                )
            elif 2 * sum(worker.blocked for worker in busy) > samples:
                advice = (
                    "The workers mostly wait, perhaps for storage. Raise num_workers, or read the "
                    "data faster."
                )
        elif own:
            title = "The GPU waits for a data loader whose workers have time to spare"
            share = sum(worker.busy for worker in own) / sum(worker.samples for worker in own)
            evidence += f" They made batches for only {share:.0%} of the time."
            advice = (
                "Keep the workers from one epoch to the next (persistent_workers), and hand over "
                "fewer, smaller tensors. More workers would not help."
            )
        return self.finding("data_loading", title, stake_ns, evidence, where, advice, rows)

    def collections(self) -> Finding | None:
        if not (stake_ns := self._whole_stake(rows := self.idle["garbage_collection"])):
            return None
        count, full, total_ns = self.analysis.host.collections
        functions = hot_functions([samples_of(self.device, "garbage_collection")])
        return self.finding(
            "garbage_collection",
            "Python's garbage collector stops the program",
            stake_ns,
            f"{counted(count, 'collection')} took {duration(total_ns)}, and {full:,} of them went "
            "through all objects.",
            listed(functions) or "wherever objects are made",
            CURES["garbage_collection"],
            rows,
        )

    def gil(self) -> Finding | None:
        if not (stake_ns := self._whole_stake(rows := self.idle["gil"])):
            return None
        holders = hot_functions([self.analysis.host.gil_holders])
        return self.finding(
            "gil",
            "Other Python threads keep the launching thread from running",
            stake_ns,
            f"The GPU was idle for about {duration(stake_ns)} while it waited for the GIL.",
            f"on another thread: {listed(holders)}" if holders else "the other Python threads",
            CURES["gil"],
            rows,
        )

    def processor(self) -> Finding | None:
        if not (stake_ns := self._whole_stake(rows := self.idle["cpu_starved"])):
            return None
        return self.finding(
            "cpu_starved",
            "The launching thread waits for a CPU core",
            stake_ns,
            f"The GPU was idle for about {duration(stake_ns)} because that thread was ready to run "
            "and no core was free.",
            "the job's cores: its affinity, its container's CPU quota, and what else runs on them",
            CURES["cpu_starved"],
            rows,
        )

    def with_what_follows(self, finding: Finding) -> Finding:
        """Waits while the GPU is still busy make the thread late for whatever it does next."""
        later = {cause: total(self.idle[cause]) for cause in ("launch", "host", "data_loading")}
        waits_ns = self.analysis.host.waits_ns
        hidden_ns = min(waits_ns.get(finding.kind, 0) - finding.stake_ns, sum(later.values()))
        shared = {
            k: ns * hidden_ns // sum(later.values()) for k, ns in later.items() if hidden_ns > 0
        }
        stake_ns = finding.stake_ns + max(hidden_ns, 0)
        stake_ns = min(stake_ns, self.device.steady.idle_ns, self.wall_ns)
        return finding._replace(
            stake_ns=stake_ns,
            stake_percent=100 * stake_ns / self.wall_ns,
            shared_ns=(*finding.shared_ns, *shared.items()),
        )

    def host_work(self) -> Iterator[Finding]:
        rows = self.idle["host"]
        # The range that holds most of it, then the one that holds most of the rest, and so on.
        while rows and self.matters(total(rows), FAULT_SHARE):
            path = common_path(rows)
            if not path and rows[0].path and self.matters(rows[0].idle_ns, FAULT_SHARE):
                path = rows[0].path
            own, rows = _split(rows, path)
            if stake_ns := self._stake(own):
                yield self._host_finding(path, own, stake_ns)

    def _host_finding(self, path: RangePath, rows: list[IdleTime], stake_ns: int) -> Finding:
        functions = self._functions(rows)
        names = [f'"{shortened(name)}"' for name in path]
        names += [hot.name for hot in functions[:1] if hot.share >= _MOSTLY and hot.name[0] != "<"]
        kind, advice = (
            "host_work",
            (
                "Make this work cheaper, move it to another process or to the GPU, or launch the "
                "next GPU work before it."
            ),
        )
        if loading := [name for name in names if _LOADING.search(name.strip('"'))]:
            kind, advice = "data_loading", _PREFETCH
            title = f"The GPU waits for its input in {loading[-1]}"
        elif names:
            title = f"The GPU waits for host work in {names[-1]}"
        else:
            title = "The GPU waits for work on the host"
            if not functions:
                advice = (
                    "Put ranges around the host's work (wavetap.range, NVTX, ROCTx) to see which "
                    "part it is, then overlap it with the GPU's."
                )
        evidence = _waits(rows, "the host did other work")
        return self.finding(
            kind, title, stake_ns, evidence, self._where(rows, functions), advice, rows
        )


def _busy(workers: Sequence[LoaderWorker]) -> list[LoaderWorker]:
    return [worker for worker in workers if worker.busy >= _MOSTLY * worker.samples]


def _workers_of(process: Process, workers: Workers) -> list[LoaderWorker]:
    """A worker that a fork server started has another parent, and still its rank."""
    near = [(other, worker) for other, worker in workers if other.host == process.host]
    children = [worker for _, worker in near if worker.parent_pid == process.pid]
    return children or [worker for other, worker in near if other.rank == process.rank]


def _against_recompiling(compiler: str) -> str:
    hint = {
        "torch.compile": " TORCH_LOGS=recompiles says what changed.",
        "XLA": " JAX_EXPLAIN_CACHE_MISSES=1 says what changed.",
    }
    return "Keep the shapes and types of its inputs the same, for example by padding." + hint.get(
        compiler, ""
    )
