"""What the commands make of counters and samples that were saved on an H200."""

import json

import pytest
from support.code_objects import hotspot_rows
from support.commands import PROGRAMS, rates_by_kernel, wavetap
from support.cuda_runs import saved_run


def test_rates_are_those_of_the_known_work(tmp_path):
    capture = saved_run("pmc_roofline", tmp_path).capture
    found = rates_by_kernel(capture)
    reading, computing = found["read_gib"], found["multiply_add"]
    assert reading["read_bytes"] == pytest.approx(1 << 30, rel=0.001)
    assert computing["flops"] == pytest.approx(1024 * 256 * 8192 * 4, rel=0.001)
    # The H200's nominal peaks.
    assert reading["peak_bytes_per_second"] == pytest.approx(4.8e12, rel=0.01)
    assert computing["peak_flops_per_second"] == pytest.approx(67e12, rel=0.01)


def test_counts_have_a_total_and_percentages_have_none(tmp_path):
    capture = saved_run("pmc_mixture", tmp_path).capture
    lines = wavetap("counters", capture).stdout.splitlines()
    figures = {words[-1]: words[:-1] for words in map(str.split, lines) if words}
    assert figures["sm__ctas_launched.sum"] == ["16", "4.5", "1", "8", "72"]
    assert len(figures["sm__throughput.avg.pct_of_peak_sustained_elapsed"]) == 4


def test_streamed_counters_are_summed_up(tmp_path):
    recording = saved_run("spm_bursts", tmp_path)
    ((count, mean, most),) = recording.rows(
        "SELECT count(*), avg(value), max(value) FROM samples WHERE name LIKE 'sm__%'"
    )
    shown = wavetap("counters", recording.capture)
    expected = f"0 {count:,} {mean:,.0f} 0 {most:,.0f} sm__cycles_active.avg"
    assert shown.stdout.splitlines()[-1].split() == expected.split()
    assert "burst" in shown.stdout.splitlines() and not shown.stderr


def test_streamed_counters_give_the_known_bytes_of_a_graphs_kernels(tmp_path):
    capture = saved_run("spm_graph_0", tmp_path).capture
    rows = json.loads(wavetap("counters", capture, "--format", "json").stdout)
    reads = {row["kernel"]: row for row in rows if row["counter"] == "dram__bytes_read.sum"}
    for kernel in ["read_16", "read_64", "read_128", "copy_32"]:
        known = int(kernel.partition("_")[2]) << 20
        assert abs(reads[kernel]["mean"] - known) <= min(reads[kernel]["error"], 0.1 * known)


def test_pc_samples_resolve_to_the_slow_line_without_the_gpu(tmp_path):
    capture = saved_run("pc_slow_line", tmp_path).capture
    hottest = hotspot_rows(capture, "--by", "line")[0]
    assert (hottest["kernel"], hottest["stall_reason"]) == ("chase", "long_scoreboard")
    source = (PROGRAMS / "cuda/measured.cu").read_text().splitlines()
    assert "The slow line" in source[hottest["line"] - 1] and hottest["percent"] > 95
