"""Counters and samples on a real NVIDIA GPU, which nothing else may use meanwhile.

A failure shows all that the recording printed and a digest of its capture; -rP shows them for a
pass. WAVETAP_SAVE_CAPTURES keeps the captures that test_saved_measurements.py reads.
"""

import csv
import ctypes
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.commands import PROGRAMS, rates_by_kernel, record, run, wavetap
from support.cuda_runs import has_gpu
from support.cuda_stand_in import pc_sampling
from support.saved_captures import save_without_paths
from support.verdicts import verdicts

pytestmark = pytest.mark.gpu

SOURCE = PROGRAMS / "cuda/measured.cu"
GIB, FLOPS = 1 << 30, 1024 * 256 * 8192 * 4
READ, DURATION = "dram__bytes_read.sum", "gpu__time_duration.sum"
FMA = "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum"
ACTIVE, BLOCKS = "sm__cycles_active.avg", "sm__ctas_launched.sum"
THROUGHPUT = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
FEATURES = {
    "pmc": ["--pmc", BLOCKS, THROUGHPUT, "--kernel-include-regex", "chosen|node"],
    "spm": ["--spm", ACTIVE],
    "pc": pc_sampling(),
}
SAVED = ["pmc_roofline", "pmc_mixture", "spm_bursts", "pc_slow_line"]
DIGEST = {
    "versions": "SELECT name, value FROM properties WHERE subject = 'runtime'",
    "kernels": """SELECT left(name, 60), dispatch_id, correlation_id, call_id NOT NULL, grid_x,
        start_ns, duration_ns, unfinished FROM kernels ORDER BY start_ns""",
    "counters": """SELECT dispatch_id, name, value, unavailable FROM counters
        WHERE value IS DISTINCT FROM 0 ORDER BY 1, 2""",
    "samples": """SELECT name, count(*), min(time_ns), max(time_ns), min(value), max(value)
        FROM samples GROUP BY 1""",
    "rises and falls": """SELECT time_ns, value FROM (FROM samples WHERE name LIKE 'sm__%')
        QUALIFY (value > 0) != (lag(value) OVER (ORDER BY time_ns) > 0) ORDER BY 1""",
    "PC samples": """SELECT dispatch_id, function, stall_reason, sum(count), min(code_offset),
        max(code_offset), mode(comment) FROM pc_samples GROUP BY ALL ORDER BY 4 DESC""",
}
_PR_CAPBSET_DROP, _CAP_SYS_ADMIN, _CAP_PERFMON = 24, 21, 38


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    directory = tmp_path_factory.mktemp("measured")
    shutil.copy(SOURCE, directory)
    flags = ["-arch=native", "-std=c++17", "-lineinfo"]
    run("nvcc", *flags, SOURCE.name, "-o", "measured", cwd=directory)
    return directory


def show(recording):
    print(recording.stderr)
    for title, sql in DIGEST.items():
        if rows := recording.rows(sql):
            print(f"{title}, {len(rows)} rows:", *rows[:50], sep="\n  ")


@pytest.fixture
def measure(work, tmp_path):
    def measure(name, scene, *options, **more):
        command = ["./measured", scene] if isinstance(scene, str) else scene
        (directory := tmp_path / name).mkdir()
        try:
            recording = record(directory, *command, options=options, cwd=work, timeout=120, **more)
        finally:
            if name in SAVED and (destination := os.environ.get("WAVETAP_SAVE_CAPTURES")):
                (directory / "stdout.txt").touch()
                save_without_paths(directory, f"{destination}/{name}.tar.xz", [work, tmp_path])
        (recording.capture,) = directory.rglob("*.wavetap")  # An input file's job has a folder.
        show(recording)
        return recording

    return measure


@pytest.fixture(params=["usual", "cuda12"])
def cupti(request, work):
    if request.param == "usual":
        return []
    return ["--cupti", os.environ.get("WAVETAP_TEST_CUPTI12") or pytest.skip("needs that CUPTI")]


def values(recording):
    return {
        (kernel, name): unavailable or value
        for kernel, name, value, unavailable in recording.rows(
            """SELECT k.name, c.name, value, unavailable
            FROM counters c JOIN kernels k ON k.id = c.kernel_event_id"""
        )
    }


def test_one_pass_counts_a_known_read(measure, cupti):
    recording = measure(f"pmc_read{'_cupti12' * bool(cupti)}", "known", "--pmc", READ, *cupti)
    assert values(recording)["read_gib", READ] == pytest.approx(GIB, rel=0.03)
    assert recording.counts("kernels") == {"fill_cache": 1, "read_gib": 1, "multiply_add": 1}
    assert not verdicts(recording.capture)[0].problems


def test_several_passes_add_to_pinned_and_managed_memory_only_once(measure):
    recording = measure("pmc_host_memory", "host_memory", "--pmc-preset", "roofline")
    assert recording.stdout.split() == ["1", "1"]
    assert recording.counts("kernels") == {"plain": 2}


def test_several_passes_count_known_bytes_and_operations_as_ncu_does(measure, work):
    recording = measure("pmc_roofline", "known", "--pmc-preset", "roofline")
    found = rates_by_kernel(recording.capture)
    print(*found.values(), sep="\n")
    assert (
        recording.value("SELECT min(value::INT) FROM arguments WHERE name = 'counter_passes'") > 1
    )
    assert found["read_gib"]["read_bytes"] == pytest.approx(GIB, rel=0.03)
    assert found["multiply_add"]["flops"] == pytest.approx(FLOPS, rel=0.03)
    # A duration that counted the replays would give a small part of the peak.
    assert 50 < found["read_gib"]["bandwidth_percent"] <= 100
    assert 40 < found["multiply_add"]["flops_percent"] <= 100

    options = ["--clock-control", "none", "--csv", "--print-units", "base"]
    metrics = ["--metrics", f"{READ},{FMA},{DURATION}"]
    printed = run("ncu", *options, *metrics, "./measured", "known", cwd=work).stdout
    print(printed)
    judged = {
        (row["Kernel Name"].partition("(")[0], row["Metric Name"]): row["Metric Value"]
        for row in csv.DictReader(line for line in printed.splitlines() if line.startswith('"'))
    }
    ours = values(recording)
    for key, tolerance in [
        (("read_gib", READ), 0.03),
        (("multiply_add", FMA), 0.03),
        (("read_gib", DURATION), 0.15),
    ]:
        assert ours[key] == pytest.approx(float(judged[key].replace(",", "")), rel=tolerance), key


@pytest.mark.parametrize(
    "interval", [[], ["--spm-sample-interval", "100000"]], ids=["ns", "cycles"]
)
def test_streamed_counters_rise_and_fall_with_bursts(interval, measure, cupti):
    name = f"spm_bursts{'_cycles' * bool(interval)}{'_cupti12' * bool(cupti)}"
    recording = measure(name, "bursts", "--spm", ACTIVE, *interval, *cupti)
    assert recording.counts("kernels") == {"burst": 10}, "PM sampling has silenced the tracing"
    # The margin is a few intervals, so this also checks the alignment.
    inside, after = (
        recording.rows(
            f"""SELECT count(*), min(value), max(value) FROM kernels k
            JOIN (FROM samples WHERE name LIKE 'sm__%')
            ON time_ns BETWEEN {first} + 300000 AND {last} - 300000 GROUP BY k.id"""
        )
        for first, last in [("start_ns", "end_ns"), ("end_ns", "end_ns + 15000000")]
    )
    assert len(inside) == len(after) == 10
    assert min(count for count, _, _ in inside + after) > 50
    assert min(least for _, least, _ in inside) > 10 * max(1, *(most for _, _, most in after))
    assert not verdicts(recording.capture)[0].problems


def test_most_pc_samples_are_on_the_slow_line(measure, cupti):
    name = f"pc_slow_line{'_cupti12' * bool(cupti)}"
    recording = measure(name, "slow_line", *pc_sampling(), *cupti)
    printed = wavetap("hotspots", recording.capture, "--by", "line", "--format", "json")
    print(printed.stdout, printed.stderr)
    hottest = json.loads(printed.stdout)[0]
    assert "The slow line" in SOURCE.read_text().splitlines()[(hottest["line"] or 1) - 1], hottest
    assert hottest["percent"] > 50 and hottest["stall_reason"] == "long_scoreboard"
    assert recording.counts("kernels") == {"chase": 3}, "PC sampling has silenced the tracing"
    each = recording.rows("SELECT dispatch_id, sum(count) FROM pc_samples GROUP BY 1 ORDER BY 1")
    assert [dispatch for dispatch, _ in each] == [1, 2, 3]
    # Unequal counts would mean that samples come late, with the next launch.
    assert [count for _, count in each] == pytest.approx([each[1][1]] * 3, rel=0.3)


@pytest.mark.parametrize("feature", FEATURES)
def test_threads_graphs_and_a_reset_keep_their_results_and_their_trace(feature, measure):
    recording = measure(f"{feature}_mixture", "mixture", *FEATURES[feature], "--runtime-trace")
    assert recording.stdout.split() == ["46", "46"]
    assert recording.counts("kernels") == {"chosen": 16, "plain": 16, "node": 4}
    assert recording.value("SELECT count(*) FROM kernels WHERE call_id IS NULL OR unfinished") == 0
    assert recording.counts("memory_copies")["MEMORY_COPY_DEVICE_TO_HOST"] == 2
    assert recording.counts("memsets") == {"MEMSET": 2}
    if feature == "pmc":
        assert recording.rows(
            f"""SELECT grid_x, value, registers > 0, stream NOT NULL FROM counters c
            JOIN kernels k ON k.id = c.kernel_event_id WHERE c.name = '{BLOCKS}' ORDER BY 1"""
        ) == [(blocks, blocks, True, True) for blocks in range(1, 9) for _ in range(2)]
    else:
        assert not verdicts(recording.capture)[0].problems


BLOCKS_COUNTED = f"""SELECT grid_x, value FROM counters c
    JOIN kernels k ON k.id = c.kernel_event_id WHERE c.name = '{BLOCKS}' ORDER BY start_ns"""


def test_launches_in_a_row_each_get_their_own_values(measure, cupti):
    name = f"pmc_in_a_row{'_cupti12' * bool(cupti)}"
    recording = measure(name, "in_a_row", "--pmc", BLOCKS, THROUGHPUT, *cupti)
    assert recording.stdout == "20100\n"
    assert recording.rows(BLOCKS_COUNTED) == [(blocks, blocks) for blocks in range(1, 201)]
    copies = recording.counts("memory_copies", where="NOT unfinished")
    assert copies == {"MEMORY_COPY_DEVICE_TO_HOST": 200}


def test_groups_take_turns_in_a_row(measure, tmp_path):
    (given := tmp_path / "turns.json").write_text(
        json.dumps({"jobs": [{"pmc_groups": [[BLOCKS], [READ]], "pmc_group_interval": 50}]})
    )
    recording = measure("pmc_turns", "in_a_row", "-i", given)
    turns = [*range(1, 51), *range(101, 151)]
    assert recording.rows(BLOCKS_COUNTED) == [(blocks, blocks) for blocks in turns]
    assert recording.value(f"SELECT count(value) FROM counters WHERE name = '{READ}'") == 100


def test_counters_leave_room_for_other_launches_and_processes(measure, cupti):
    options = ["--pmc", BLOCKS, "--kernel-include-regex", "chosen", *cupti]
    recording = measure(f"pmc_others{'_cupti12' * bool(cupti)}", "others", *options)
    sizes = [1, 1, 2, *range(1, 201)]
    assert recording.rows(BLOCKS_COUNTED) == [(blocks, blocks) for blocks in sizes]
    assert recording.counts("kernels")["plain"] == 4


def test_a_kill_keeps_the_times_of_the_kernels_that_were_not_counted(measure):
    options = ["--pmc", BLOCKS, "--kernel-include-regex", "chosen"]
    recording = measure("pmc_killed", "killed", *options, status=-9)
    assert recording.counts("kernels", where="NOT unfinished") == {"chosen": 601, "plain": 10}
    assert (
        recording.value("SELECT count(*) FROM kernels WHERE call_id IS NULL AND name = 'plain'")
        == 0
    )


def test_a_product_of_matrices_in_pytorch(measure):
    size = 7680  # All of cuBLAS's usual tiles divide it. Padding would be counted too.
    code = f"""import signal, torch; signal.alarm(60)
a = torch.ones({size}, {size}, dtype=torch.bfloat16).cuda(); (a @ a).cpu()"""
    recording = measure("pmc_torch", [sys.executable, "-c", code], "--pmc-preset", "roofline")
    most = max(row["flops"] for row in rates_by_kernel(recording.capture).values())
    assert most == pytest.approx(2 * size**3, rel=0.03)


@pytest.mark.parametrize("feature", FEATURES)
def test_without_permission_the_message_gives_the_remedy(feature, measure):
    def give_up_rights():
        for capability in (_CAP_SYS_ADMIN, _CAP_PERFMON):
            ctypes.CDLL(None).prctl(_PR_CAPBSET_DROP, ctypes.c_ulong(capability), 0, 0, 0)

    settings = Path("/proc/driver/nvidia/params")
    if not settings.exists() or "RmProfilingAdminOnly: 1" not in settings.read_text():
        pytest.skip("needs a GPU whose driver keeps counters for administrators")
    name = f"{feature}_forbidden"
    recording = measure(name, "mixture", *FEATURES[feature], preexec_fn=give_up_rights)
    assert recording.stdout.split() == ["46", "46"]
    assert "NVreg_RestrictProfilingToAdminUsers=0" in recording.stderr
    assert recording.counts("kernels") == {"chosen": 16, "plain": 16, "node": 4}
    assert recording.value("SELECT count(value) FROM counters") == 0
