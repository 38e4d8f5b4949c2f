"""Each test runs on a capture saved from a real GPU, and again live where there is a GPU."""

import functools
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.analyses import analysis_of
from support.cuda_runs import JUDGED_BY_TORCH, RUNS, live_run, saved_run

MIB = 1 << 20
ADD_ONE, REVERSE = "add_one(float*)", "void math::reverse<float>(float*)"
SPILL, IN_GRAPH = "spill(float*, int)", "in_graph(float*)"
TO_DEVICE, TO_HOST = "MEMORY_COPY_HOST_TO_DEVICE", "MEMORY_COPY_DEVICE_TO_HOST"


@pytest.fixture(scope="module", params=["saved", pytest.param("live", marks=pytest.mark.gpu)])
def cuda(request, tmp_path_factory):
    if request.param == "saved":
        return functools.cache(lambda name: saved_run(name, tmp_path_factory.mktemp(name)))
    with ThreadPoolExecutor() as pool:
        runs = {name: pool.submit(live_run, name, tmp_path_factory.mktemp(name)) for name in RUNS}
    return lambda name: runs[name].result()


@pytest.fixture(params=["known_work", "known_work_cupti12"])
def known(request, cuda):
    return cuda(request.param)


def test_the_older_run_really_used_cuda_12s_cupti(cuda):
    version = "SELECT value::INTEGER FROM properties WHERE name = 'CUPTI'"
    assert 18 <= cuda("known_work_cupti12").value(version) < 100
    assert cuda("known_work").value(version) >= 130000


def test_nothing_is_lost_or_changed(known):
    assert known.trace.notices == []
    assert known.stdout == "11\n"


def test_kernels_and_their_shapes(known):
    shapes = """SELECT name, count(*), grid_x, grid_y, grid_z, block_x, threads_x, shared_bytes,
        range FROM kernels GROUP BY ALL"""
    assert set(known.rows(shapes)) == {
        (ADD_ONE, 10, 64, 2, 1, 128, 8192, 0, "step"),
        (REVERSE, 10, 1, 1, 1, 256, 256, 1024, "reverse"),
        (SPILL, 1, 1, 1, 1, 1, 1, 0, "worker"),
        (IN_GRAPH, 15, 1, 1, 1, 32, 32, 0, "replay"),
    }
    assert known.value("SELECT min(registers) FROM kernels") > 0


def test_local_memory(known):
    stacks = "SELECT name, local_bytes FROM kernels WHERE local_bytes > 0"
    assert known.rows(stacks) == [(SPILL, 4096)]


def test_copies_and_memsets(known):
    copies = """SELECT name, bytes, count(*), src_device, dst_device, src_kind, dst_kind
        FROM memory_copies GROUP BY ALL"""
    assert set(known.rows(copies)) == {
        (TO_DEVICE, MIB, 1, -1, 0, "pageable", "device"),
        (TO_HOST, 512, 5, 0, -1, "device", "pinned"),
        (TO_HOST, MIB, 1, 0, -1, "device", "pinned"),
        ("MEMORY_COPY_DEVICE_TO_DEVICE", 2048, 1, 0, 0, "device", "device"),
    }
    assert known.rows("SELECT bytes, value & 255, range FROM memsets") == [(4096, 7, "setup")]


def test_allocations_show_the_leak(known):
    changes = (
        "SELECT operation, device, kind, change_bytes FROM memory_allocations ORDER BY start_ns"
    )
    assert known.rows(changes) == [
        ("ALLOC", 0, "device", MIB),
        ("ALLOC", 0, "device", 2 * MIB),
        ("ALLOC", -1, "pinned", MIB),
        ("FREE", 0, "device", -MIB),
        ("FREE", -1, "pinned", -MIB),
    ]


def test_default_calls_are_those_that_start_or_wait_for_work(known):
    assert known.counts("regions", where="category = 'cuda_runtime'") == {
        "cudaStreamBeginCapture": 1,
        "cudaStreamEndCapture": 1,
        "cudaMalloc": 2,
        "cudaHostAlloc": 1,
        "cudaMemcpy": 3,
        "cudaMemcpyAsync": 1,
        "cudaMemset": 1,
        "cudaLaunchKernel": 24,
        "cudaEventRecord": 10,
        "cudaStreamWaitEvent": 10,
        "cudaStreamSynchronize": 11,
        "cudaDeviceSynchronize": 1,
        "cudaGraphLaunch": 5,
        "cudaFree": 1,
        "cudaFreeHost": 1,
    }


def test_api_trace_takes_every_call(cuda):
    recording = cuda("all_calls")
    calls = recording.counts("regions", where="category = 'cuda_runtime'")
    assert (calls["cudaStreamCreate"], calls["cudaGetLastError"]) == (2, 1)
    assert recording.counts("regions", "category")["cuda_driver"] > 0
    assert recording.value("SELECT count(*) FROM kernels") == 36


def test_graph_replays_name_their_nodes(known):
    replays = f"""SELECT r.name, count(DISTINCT r.id), count(DISTINCT graph_exec),
        count(DISTINCT graph_node)
        FROM kernels k JOIN regions r ON r.id = k.call_id WHERE k.name = '{IN_GRAPH}' GROUP BY 1"""
    assert known.rows(replays) == [("cudaGraphLaunch", 5, 1, 3)]
    assert known.value("SELECT count(graph_node) FROM kernels") == 15


def test_synchronisation_comes_with_every_call_and_not_by_default(cuda):
    waits = (
        "SELECT name, count(*), count(DISTINCT stream), min(device) FROM device_events GROUP BY 1"
    )
    assert cuda("known_work").rows(waits) == []
    assert set(cuda("all_calls").rows(waits)) == {
        ("Stream wait event", 10, 1, 0),
        ("Stream synchronize", 11, 2, 0),
        ("Device synchronize", 1, 0, 0),
    }


def test_streams_and_devices(known):
    named = """SELECT DISTINCT k.name FROM kernels k JOIN streams s USING (stream)
        WHERE s.name = 'compute'"""
    assert (ADD_ONE,) in known.rows(named)
    ((vendor, name, memory),) = known.rows(
        "SELECT vendor, name, memory_bytes FROM devices WHERE device = 0"
    )
    assert vendor == "NVIDIA" and name and memory > 1 << 30


def test_host_and_gpu_share_a_clock(known):
    """Each step waits for its kernels, so they must lie inside it."""
    inside = """SELECT count(*) FROM kernels k JOIN regions r
        ON r.name = 'step' AND k.start_ns >= r.start_ns AND k.end_ns <= r.end_ns"""
    assert known.value(inside) == 20


@pytest.mark.parametrize("name", [name for name in RUNS if name != "running"])
def test_every_operation_is_linked_to_an_earlier_call(cuda, name):
    linked = """SELECT count(*), count(*) FILTER (r.start_ns <= w.start_ns AND r.tid = w.tid)
        FROM (FROM kernels UNION ALL BY NAME FROM memory_copies UNION ALL BY NAME
              SELECT * EXCLUDE (kind) FROM memsets) w LEFT JOIN regions r ON r.id = w.call_id"""
    ((operations, with_call),) = cuda(name).rows(linked)
    assert with_call == operations > 0


@pytest.mark.parametrize("name", JUDGED_BY_TORCH)
def test_agrees_with_torch_profiler(cuda, name):
    recording = cuda(name)
    judged = json.loads((recording.capture.parent / "torch_profiler.json").read_text())
    assert recording.counts("kernels") == judged["kernels"]
    assert (
        recording.value("SELECT coalesce(sum(bytes), 0) FROM memory_copies")
        == judged["copied_bytes"]
    )
    assert json.loads(recording.stdout)["result"] == judged["result"]
    assert recording.trace.notices == []


def test_training_kernels_fall_into_their_ranges(cuda):
    ranges = cuda("training").counts("kernels", "range")
    # PyTorch has a range of its own inside the program's.
    in_optimizer = sum(count for name, count in ranges.items() if "optimizer" in str(name).lower())
    assert ranges["forward"] % 4 == 0 and in_optimizer > 0


def test_triton_launches_through_the_driver(cuda):
    launches = """SELECT r.category, k.grid_x, count(*) FROM kernels k JOIN regions r
        ON r.id = k.call_id
        WHERE k.name = 'double_kernel' GROUP BY ALL"""
    assert cuda("triton_kernel").rows(launches) == [("cuda_driver", 4, 7)]


def test_pytorch_graph_replays(cuda):
    assert sorted(
        cuda("graph").counts("kernels", "graph_node", "graph_node NOT NULL").values()
    ) == [6, 6]


def test_nccl_ranges_carry_their_message_size(cuda):
    sizes = """SELECT a.value FROM regions r JOIN arguments a ON a.event_id = r.id
        WHERE r.domain = 'NCCL' AND r.name = 'ncclAllReduce' AND a.name LIKE 'Message size%'"""
    assert cuda("nccl").rows(sizes) == [("4000",)] * 3


def test_pause_leaves_kernels_out(cuda):
    names = " ".join(cuda("paused").counts("kernels"))
    assert "cos_kernel" in names and "exp_kernel" in names and "sin_kernel" not in names


def test_torch_profiler_in_the_program_does_not_take_our_records(cuda):
    assert cuda("beside_torch_profiler").counts("kernels") == cuda("graph").counts("kernels")


@pytest.mark.parametrize("ending", ["reset", "running", "killed"])
def test_finished_work_survives_any_ending(cuda, ending):
    recording = cuda(ending)
    assert recording.counts("kernels", where="NOT unfinished") == {"quick()": 10}
    assert recording.counts("kernels", where="unfinished") == (
        {"slow()": 1} if ending == "running" else {}
    )
    expected = {"reset": [], "running": ["unfinished GPU"], "killed": ["did not exit normally"]}[
        ending
    ]
    assert len(recording.trace.notices) == len(expected)
    assert all(
        text in notice for text, notice in zip(expected, recording.trace.notices, strict=True)
    )


def test_managed_memory_has_its_faults_and_migrations(cuda):
    recording = cuda("managed")
    moved = dict(
        recording.rows(
            """SELECT e.name, sum(value::BIGINT) FROM device_events e
            JOIN arguments a ON event_id = id AND a.name = 'bytes' GROUP BY 1"""
        )
    )
    # CUPTI may leave out most of one turn, and does not say so.
    assert 5 * 64 * MIB <= moved["PAGE_MIGRATE_HOST_TO_DEVICE"] <= 6 * 64 * MIB
    assert moved["PAGE_MIGRATE_DEVICE_TO_HOST"] == pytest.approx(5 * 64 * MIB, rel=0.2)
    outside = """SELECT count(*) FROM device_events e WHERE category = 'page_fault' AND NOT EXISTS (
        FROM kernels k WHERE e.start_ns BETWEEN k.start_ns - 1e5 AND k.end_ns + 1e5)"""
    assert recording.value(outside) == 0
    assert "page_faults" in [finding.kind for finding in analysis_of(recording.capture).findings]
