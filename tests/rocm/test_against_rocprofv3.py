"""app.hip under wavetap and under rocprofv3: saved from an emulated MI300X, and live."""

import os
import tarfile
from collections import Counter

import pytest
from support import perfetto
from support.commands import CORPUS, FIXTURES, REPOSITORY, Recording, needs_corpus, timeline
from support.rocm_stack import rocm_prefix, run_rocprofv3, wrapper
from support.rocprofv3 import Rocprofv3Run
from support.saved_captures import save_without_paths

DOMAINS = ["hip", "hsa", "marker", "kernel", "memory-copy", "memory-allocation"]
OPTIONS = [f"--{domain}-trace" for domain in DOMAINS]
LAUNCH = "t.stream, t.tid = t.pid, r.name FROM {} t LEFT JOIN regions r ON r.id = t.call_id"
REGISTERS = "registers, scalar_registers, accum_registers"
# HIP frees its own buffers after the SDK has ended, where only wavetap sees it.
LATE_FREE = "t.operation = 'FREE' AND t.start_ns > (SELECT max(end_ns) FROM regions)"
OUR_ROWS = {
    "kernels": f"""SELECT t.name, mangled_name, dispatch_id, threads_x, threads_y, threads_z,
        block_x, block_y, block_z, {REGISTERS}, shared_bytes, local_bytes, device, queue,
        {LAUNCH.format("kernels")}""",
    "copies": f"SELECT t.name, bytes, src_device, dst_device, {LAUNCH.format('memory_copies')}",
    # rocprofv3 does not say whose memory is freed.
    "allocations": f"""SELECT operation = 'FREE', bytes, if(operation = 'FREE', NULL, device),
        {LAUNCH.format("memory_allocations")} WHERE NOT ({LATE_FREE})""",
    "markers": "SELECT name, kind = 'mark', tid = pid FROM regions WHERE category = 'marker'",
    "streams": "SELECT stream FROM streams",
    "kernel_symbols": f"""SELECT name, mangled_name, code_object, {REGISTERS}, shared_bytes,
        local_bytes, argument_bytes FROM kernel_symbols""",
    "code_objects": """SELECT code_object, device, split_part(uri, ':', 1), load_size
        FROM code_objects""",
    "agents": """SELECT device, type, logical_index, type_index, name, vendor, architecture,
        compute_units FROM devices""",
}
CALLS = """SELECT r.category, r.name, r.tid = r.pid, parent.name FROM regions r
    LEFT JOIN regions parent ON parent.correlation_id = r.parent_correlation_id
    WHERE r.kind = 'call'"""
# HIP repeats these while it waits, so their counts depend on timing.
POLLING = ("hsa_signal_load_", "hsa_signal_wait_", "hsa_queue_load_read_index_")
# rocprofv3 stops when main returns, and wavetap goes on until the SDK does.
AT_EXIT = "__hipUnregisterFatBinary"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    directory = tmp_path_factory.mktemp("saved")
    with tarfile.open(FIXTURES / "rocm_emulated/app.tar.xz") as archive:
        archive.extractall(directory, filter="data")
    return Recording(directory / "run.wavetap", "", ""), Rocprofv3Run(directory / "rocprofv3.json")


@pytest.fixture(scope="module")
def live(record_app, hip_app, tmp_path_factory):
    """Also saves both runs, if WAVETAP_SAVE_CAPTURES names a directory."""
    recording = record_app(*OPTIONS)
    judge = Rocprofv3Run(run_rocprofv3(tmp_path_factory.mktemp("judge"), hip_app, options=OPTIONS))
    if destination := os.environ.get("WAVETAP_SAVE_CAPTURES"):
        directory = recording.capture.parent
        judge.save(directory / "rocprofv3.json")
        paths = [tmp_path_factory.getbasetemp(), rocm_prefix(), REPOSITORY, *wrapper()[:1]]
        save_without_paths(directory, f"{destination}/app.tar.xz", paths)
    return recording, judge


@pytest.fixture(params=["saved", pytest.param("live", marks=pytest.mark.rocm)])
def runs(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def ours(runs):
    return runs[0]


@pytest.fixture
def theirs(runs):
    return runs[1]


@pytest.mark.parametrize("subject", OUR_ROWS)
def test_rows_equal_rocprofv3s(ours, theirs, subject):
    expected = Counter(getattr(theirs, subject)())
    assert expected and Counter(ours.rows(OUR_ROWS[subject])) == expected


@pytest.mark.rocm
def test_each_free_after_the_sdks_end_is_of_a_block_still_held(live):
    ours, _ = live
    previous = f"""SELECT last.operation FROM (FROM memory_allocations t WHERE {LATE_FREE}) freed
        ASOF LEFT JOIN memory_allocations last
            ON last.address = freed.address AND last.start_ns < freed.start_ns"""
    assert set(ours.rows(previous)) == {("ALLOC",)}


def test_calls_and_their_callers_equal_rocprofv3s(ours, theirs):
    def steady(calls):
        return Counter(
            call for call in calls if not call[1].startswith(POLLING) and AT_EXIT not in call
        )

    calls = ours.rows(CALLS)
    assert {call[0] for call in calls} >= {"hip_runtime", "hip_compiler", "hsa_core", "hsa_amd"}
    assert steady(calls) == steady(theirs.calls())
    assert any(call[1].startswith(POLLING) for call in calls)


@needs_corpus
def test_the_saved_capture_equals_the_corpuss_run(saved):
    """That run had another build of HIP, so only what the program decides is the same."""
    ours, _ = saved
    theirs = Rocprofv3Run(CORPUS / "same-run/emulated-mi300x-trace/run_results.json")
    for subject in ["kernels", "markers", "streams"]:
        assert Counter(ours.rows(OUR_ROWS[subject])) == Counter(getattr(theirs, subject)())

    def decided(calls, copies, allocations):
        return (
            Counter(call for call in calls if call[0].startswith("hip_") and AT_EXIT not in call),
            Counter(copy[:-1] for copy in copies),  # Less the HSA call that HIP chose.
            Counter(allocation for allocation in allocations if not allocation[4]),  # The worker's.
        )

    expected = decided(theirs.calls(), theirs.copies(), theirs.allocations())
    assert [rows.total() for rows in expected] == [42, 3, 6]
    queries = [CALLS, OUR_ROWS["copies"], OUR_ROWS["allocations"]]
    assert decided(*map(ours.rows, queries)) == expected


def test_nothing_is_lost(ours):
    assert [notice for notice in ours.trace.notices if " lacks." not in notice] == []


def test_kernels_lie_between_their_launch_and_the_wait_for_them(ours):
    """Fails unless our clock, which times calls, is the SDK's, which times the GPU."""
    placed = """SELECT k.launch_ns BETWEEN launch.start_ns AND launch.end_ns,
            launch.start_ns < k.start_ns, k.start_ns < k.end_ns, k.end_ns < wait.end_ns
        FROM kernels k JOIN regions launch ON launch.id = k.call_id
        ASOF JOIN (FROM regions WHERE name = 'hipStreamSynchronize') wait
            ON wait.start_ns >= launch.end_ns"""
    assert ours.rows(placed) == [(True,) * 4] * 6


def test_allocations_lie_inside_their_calls(ours):
    inside = """SELECT DISTINCT r.start_ns - 1000 <= a.start_ns AND a.end_ns <= r.end_ns + 1000
        FROM memory_allocations a JOIN regions r ON r.id = a.call_id"""
    assert ours.rows(inside) == [(True,)]


def test_perfetto_reads_every_event_and_launch_link(ours, tmp_path):
    trace = timeline(ours.capture, tmp_path)
    events = " UNION ALL ".join(
        f"SELECT name, start_ns, duration_ns FROM {table}"
        for table in ["kernels", "memory_copies", "regions"]
    )
    assert Counter(ours.rows(events)) - perfetto.slices(trace) == Counter()
    links = """SELECT a.name, a.ts, b.name, b.ts FROM flow
        JOIN slice a ON a.id = slice_out JOIN slice b ON b.id = slice_in"""
    launches = """SELECT r.name, r.start_ns, k.name, k.start_ns
        FROM kernels k JOIN regions r ON r.id = k.call_id"""
    assert len(set(ours.rows(launches)) & set(perfetto.rows(trace, links))) == 6
