"""A trace that is read in parts gives what one store gives."""

import os
import shutil
from contextlib import closing, contextmanager
from fractions import Fraction
from functools import partial

import pytest
from capture_writer import CaptureWriter
from generated_job import Job
from support.commands import refusal, wavetap
from support.generated_traces import generated_capture
from support.perfetto import timeline_contents

from wavetap.analysis.tables import TABLES
from wavetap.errors import WavetapError
from wavetap.pipeline.analyze import Analyze
from wavetap.pipeline.check import Check
from wavetap.pipeline.job import Request
from wavetap.pipeline.line import answer
from wavetap.pipeline.summary import Summarise
from wavetap.readers import find
from wavetap.split.child import packed, unpacked
from wavetap.split.children import Children
from wavetap.split.inputs import Inputs
from wavetap.split.merging import RepeatedRun, run_in_parts
from wavetap.trace.selection import Marker, Selection


class InThisProcess:
    count = 1

    def map(self, tasks):
        assert len(tasks) > 1
        return (task() for task in tasks)


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    """Two hosts of a job, odd processes, a truncated file, and operators in one process only."""
    directory = tmp_path_factory.mktemp("awkward")
    Job(4, ranks_a_host=2, steps=6, kernels_a_step=3, straggler=2).write(directory / "job.wavetap")
    generated_capture(directory / "odd", seed=3, vendor="nvidia", events=60)
    cut = directory / "job.wavetap/rank00001/1001.events"
    os.truncate(cut, cut.stat().st_size - 4000)
    with CaptureWriter(directory / "torch.events", 1001, "other") as file:
        file.header["exit_ns"] = 0
        file.add("Range", start_ns=10, duration_ns=50, name=file.text("aten::mm", "cpu_op"))
        call = file.text("cudaLaunchKernel", "cuda_runtime")
        file.add("Call", start_ns=20, end_ns=30, correlation_id=1, tid=100, name=call)
        file.add("Kernel", start_ns=40, end_ns=90, correlation_id=1, name=file.text("gemm_0"))
    return directory


def in_parts(request, job):
    return run_in_parts(request, job, Inputs(find(request.inputs), 10**12), InThisProcess())


WINDOW = Selection(Fraction(1, 4), Marker("step"), ranks=[range(1, 4)], devices=[range(1)])


@pytest.mark.parametrize("selection", [Selection(), WINDOW], ids=["all", "window"])
@pytest.mark.parametrize("job", [Summarise(), Check(), Analyze(None)], ids=type)
@pytest.mark.soak_after(2)
def test_rows_notices_and_findings_are_those_of_one_store(awkward, job, selection):
    request = Request([awkward], salvage=True, selection=selection)
    found, remarks = in_parts(request, job)
    expected, store = answer(request, find(request.inputs), job)
    if isinstance(job, Analyze):
        found, expected = (
            [own.notes, *(list(table.rows(own)) for table in TABLES.values())]
            for own in (found, expected)
        )
    if isinstance(job, Summarise):
        found, expected = ([*own, *own.devices] for own in (found, expected))
    assert found == expected and expected
    assert remarks.notices == store.notices and store.notices
    assert remarks.completeness.by_notice == store.completeness.by_notice


def test_a_process_in_two_parts_is_noticed(tmp_path):
    capture = Job(2, steps=2).write(tmp_path / "a.wavetap")
    shutil.copytree(capture, tmp_path / "b.wavetap")
    with pytest.raises(RepeatedRun):
        in_parts(Request([tmp_path]), Check())


@contextmanager
def workers(count):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WAVETAP_WORKERS", str(count))
        yield


@pytest.mark.soak
def test_local_workers_write_the_timeline_that_one_store_writes(awkward, tmp_path):
    results = []
    for count in (1, 2):
        with workers(count):
            words = ["convert", awkward, "--salvage", "-f", "pftrace", "-d", tmp_path]
            said = wavetap(*words).stderr
        (path,) = tmp_path.iterdir()
        results.append((path.read_bytes(), said, timeline_contents(path)))
        path.unlink()
    assert results[0][1:] == results[1][1:] and all(results[0][2])
    assert results[0][0] != results[1][0]  # It was written in parts.


def test_one_run_counts_once_and_errors_stay_the_same(awkward, tmp_path):
    capture = Job(2, steps=2).write(tmp_path / "a.wavetap")
    expected, damage = wavetap("summary", capture).stdout, refusal("summary", awkward)
    shutil.copytree(capture, tmp_path / "b.wavetap")
    with workers(2):
        repeated = wavetap("summary", tmp_path)
        assert repeated.stdout == expected and "holds the same run" in repeated.stderr
        assert refusal("summary", awkward) == damage
    with workers("many"):
        assert "WAVETAP_WORKERS" in refusal("summary", capture)


def test_a_task_that_always_kills_its_process_ends_in_an_error():
    with closing(Children()) as children, pytest.raises(WavetapError, match="status 9 at each"):
        unpacked(children.run(packed(partial(os._exit, 9), 10**9, 1)))
