"""Estimates of kernels in graphs, on a real NVIDIA GPU, which nothing else may use meanwhile.

-rP shows the figures. WAVETAP_SAVE_CAPTURES keeps the captures.
"""

import json
import shutil
import subprocess
import sys
from statistics import mean

import pytest
from support.commands import PROGRAMS, record, run, summary, wavetap
from support.cuda_runs import has_gpu, save_run
from support.streamed_samples import MIB, READ, WRITTEN
from support.verdicts import verdicts

pytestmark = pytest.mark.gpu

PRESET = ["--spm-preset", "roofline"]
KERNELS = ["read_2", "read_16", "read_64", "read_128", "copy_32", "spin_0"]
KNOWN = {kernel: int(kernel.partition("_")[2]) * MIB for kernel in KERNELS}


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    directory = tmp_path_factory.mktemp("estimates")
    for name in ("known_graph.cu", "eager_decode.py", "serving.py"):
        shutil.copy(PROGRAMS / "cuda" / name, directory)
    run("nvcc", "-arch=native", "-std=c++17", "known_graph.cu", "-o", "known_graph", cwd=directory)
    return directory


@pytest.fixture
def measure(work, tmp_path):
    def measure(name, options, *command):
        recording = record(tmp_path / name, *command, options=options, cwd=work, timeout=120)
        (tmp_path / name / "stdout.txt").write_text(recording.stdout)
        save_run(name, tmp_path / name, work)
        shown = wavetap("counters", recording.capture, "--format", "json")
        print(recording.stderr, shown.stdout, shown.stderr)
        return recording, json.loads(shown.stdout), shown.stderr

    return measure


def held(rows):
    """For each figure of read bytes, whether its error holds the truth. A memset reads none."""
    return [
        abs(row["mean"] - mean(KNOWN.get(name, 0) for name in row["kernel"].split(" + ")))
        <= row["error"]
        for row in rows
        if row["counter"] == READ and row["mean"] is not None
    ]


def test_a_replayed_graph_has_its_known_bytes(measure):
    # All are recorded first, so that a failure leaves every capture to look into.
    runs = [
        measure(f"spm_graph_{number}", [*PRESET, *interval], "./known_graph", "500")
        for number, interval in enumerate([[], [], ["--spm-sample-interval", "100000"]])
    ]
    holds = []
    for recording, rows, told in runs:
        assert "another process" not in told
        reads = {row["kernel"]: row["mean"] for row in rows if row["counter"] == READ}
        long = recording.rows("SELECT name FROM kernels GROUP BY 1 HAVING avg(duration_ns) >= 5000")
        assert len(long) >= 3
        for (kernel,) in long:
            assert reads[kernel] == pytest.approx(KNOWN[kernel], rel=0.1), kernel
        holds += held(rows)
        # The cache decides in whose time the copy's writes reach memory, so we check their sum.
        written = recording.value(f"SELECT sum(value) FROM samples WHERE name = '{WRITTEN}'")
        assert written == pytest.approx(recording.counts("kernels")["copy_32"] * 32 * MIB, rel=0.05)
    assert sum(holds) >= 0.9 * len(holds)


def test_sampling_may_begin_while_a_graph_is_captured(measure):
    recording, rows, _ = measure("spm_graph_cold", PRESET, "./known_graph", "100", "cold")
    assert recording.counts("kernels") == dict.fromkeys(KERNELS, 800) and held(rows)


def test_another_process_gives_a_notice_and_no_wrong_figures(measure, work):
    with subprocess.Popen(["./known_graph", "100000"], cwd=work, stdout=subprocess.PIPE) as other:
        try:
            assert other.stdout.readline() == b"ready\n"
            _, rows, told = measure("spm_graph_shared", PRESET, "./known_graph", "500")
            assert other.poll() is None
        finally:
            other.kill()
    assert "another process" in told
    assert held(rows).count(False) <= 1


def test_an_eager_decode_agrees_with_counted_launches(measure):
    decode = [sys.executable, "eager_decode.py"]
    _, counted, _ = measure("pmc_decode", ["--pmc", READ], *decode, "1")
    _, rows, _ = measure("spm_decode", PRESET, *decode, "500")
    estimated = {row["kernel"]: row for row in rows if row["counter"] == READ}
    # Those of the loop that read weights. The others find their inputs in the cache.
    large = [row for row in counted if row["counter"] == READ and (row["mean"] or 0) > 16 * MIB]
    assert large, counted
    holds = []
    for row in large:
        found = estimated[row["kernel"]]
        assert found["mean"] == pytest.approx(row["mean"], rel=0.1), row["kernel"]
        holds.append(abs(found["mean"] - row["mean"]) <= found["error"])
    assert sum(holds) >= 0.9 * len(holds)


def test_the_shortest_interval_loses_nothing(work, tmp_path):
    options = [*PRESET, "--spm-sample-interval", "10000"]
    recording = record(tmp_path, "./known_graph", "5000", options=options, cwd=work, timeout=60)
    print(recording.stderr)
    assert not verdicts(recording.capture)[0].problems
    sampled_ns = recording.value(
        f"SELECT max(time_ns) - min(time_ns) FROM samples WHERE name = '{READ}'"
    )
    assert sampled_ns > 0.99 * recording.value("SELECT max(end_ns) - min(start_ns) FROM kernels")


def test_the_estimates_inside_whole_graphs_are_near_the_traced_kernels(work, tmp_path):
    decode = [sys.executable, "serving.py", "decode"]

    def kernels(name, category, *options):
        recording = record(tmp_path, *decode, options=options, name=name, cwd=work)
        print(recording.stderr)
        rows = [row for row in summary(recording.capture) if row["category"] == category]
        total_ns = sum(row["total_ns"] for row in rows)
        return {r["name"]: (r["calls"], r["total_ns"] / total_ns) for r in rows if r["calls"] > 99}

    traced = kernels("traced", "kernel")
    estimated = kernels("whole", "estimated_in_graphs", "--whole-graphs")
    assert len(traced) > 1 and estimated.keys() == traced.keys()
    for name, (calls, share) in estimated.items():
        assert calls == 20 * 1500 and share == pytest.approx(traced[name][1], abs=0.1), name
