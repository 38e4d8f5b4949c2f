"""wavetap diff on generated PyTorch traces, whose differences are known, and on real files."""

import json
import random

import pytest
from support.commands import CORPUS, needs_corpus, refusal, wavetap
from support.cuda_runs import saved_run

KERNELS = {"gemm": 600, "norm | <b>": 300, "tiny": 20}


def write_run(path, seed, kernels=KERNELS, steps=40, loading=200, rank=None):
    """Times are microseconds. The first step is slow, and a long kernel comes before it."""
    chance, events, clock = random.Random(seed), [], 0

    def add(category, name, start, length, **arguments):
        times = {"ts": round(start, 3), "dur": round(length, 3), "pid": 1, "tid": 1}
        events.append({"ph": "X", "cat": category, "name": name, **times, "args": arguments})
        return start + length

    def launch(name, length):
        correlation = len(events) + 1
        start = add("cuda_runtime", "cudaLaunchKernel", clock + 1, 2, correlation=correlation)
        length *= chance.lognormvariate(0, 0.01)
        return add("kernel", name, start, length, correlation=correlation, device=0, stream=7)

    clock = launch("set_up", 9000)
    for step in range(steps):
        start = clock
        clock = add("user_annotation", "load", clock + 1, loading * (1 if step else 30))
        for name, length in kernels.items():
            clock = launch(name, length)
        clock = add("user_annotation", f"ProfilerStep#{step}", start, clock + 1 - start)
    path.parent.mkdir(parents=True, exist_ok=True)
    facts = {} if rank is None else {"distributedInfo": {"rank": rank}}
    path.write_text(json.dumps({**facts, "traceEvents": events}))
    return path


def diff(*arguments, **options):
    result = wavetap("diff", *arguments, "--format", "json", **options)
    return {(row["kind"], row["name"]): row for row in json.loads(result.stdout)}, result.stderr


@pytest.fixture
def base(tmp_path):
    return write_run(tmp_path / "base.json", 1)


@pytest.mark.soak
def test_what_changed_appeared_and_vanished_with_one_run_a_side(base, tmp_path):
    new = write_run(tmp_path / "new.json", 2, {"gemm": 660, "norm | <b>": 300, "fused": 5})
    rows, notices = diff(base, new, "--fail-above", "8", status=1)
    verdicts = {name: row["verdict"] for (kind, name), row in rows.items() if kind == "kernel"}
    assert verdicts == {
        **{"gemm": "slower", "norm | <b>": "unclear", "set_up": "unclear"},
        **{"tiny": "vanished", "fused": "appeared"},
    }
    for key, truth in [
        (("kernel", "gemm"), 10),
        (("range", "load"), 0),
        (("range_gpu", "ProfilerStep#N"), 100 * 45 / 920),
        (("step", "ProfilerStep#N"), 100 * 45 / 1131),
        (("total", "GPU time"), 100 * 45 * 40 / (920 * 40 + 9000)),
    ]:
        assert rows[key]["low_percent"] < truth < rows[key]["high_percent"], rows[key]
        assert rows[key]["change_percent"] == pytest.approx(truth, abs=0.8)
    assert [rows["kernel", "tiny"][f"{side}_calls"] for side in ("base", "new")] == [40, 0]
    assert "cannot cover" in notices
    assert notices.count("regression:") == 1 and "regression: kernel 'gemm' is" in notices

    table = wavetap("diff", base, new, "--fail-above", "12").stdout
    assert "slower" in next(line for line in table.splitlines() if line.endswith("gemm"))
    assert (
        r"| kernel | norm \| \<b\> | unclear |"
        in wavetap("diff", base, new, "--format", "md").stdout
    )


def test_a_slow_range_fails_and_a_small_kernel_does_not(base, tmp_path):
    new = write_run(tmp_path / "new.json", 2, KERNELS | {"tiny": 30}, loading=230)
    rows, notices = diff(base, new, "--fail-above", "10%", status=1)
    assert rows["kernel", "tiny"]["verdict"] == "slower"
    assert notices.count("regression:") == 1 and "regression: range 'load'" in notices


def test_a_longer_run_is_no_slower(base, tmp_path):
    rows, notices = diff(base, write_run(tmp_path / "new.json", 2, steps=90), "--fail-above", "0")
    assert {row["verdict"] for row in rows.values()} == {"unclear"}
    assert rows["kernel", "gemm"]["new_calls"] == 40 and rows["kernel", "set_up"]["new_calls"] == 1
    assert "scaled to 40 steps" in notices


@pytest.mark.soak
def test_directories_of_runs_and_ranks(base, tmp_path):
    for run in range(2):
        for rank in range(2):
            write_run(tmp_path / f"old/{run}-{rank}.json", 2 * run + rank, rank=rank, steps=12)
    for run in range(2):
        write_run(tmp_path / f"new/{run}.json", 10 + run, rank=1, steps=12)
    result = wavetap("diff", tmp_path / "old", tmp_path / "new")
    assert result.stdout.startswith("Base: 2 runs of 2 ranks. New: 2 runs.\n")
    assert "number of ranks" in result.stderr and "cannot cover" not in result.stderr
    sides = [tmp_path / "old/0-1.json", "--to", *(tmp_path / "new").iterdir()]
    assert "one side has one run" in diff(*sides, "--fail-above", "0")[1]


@pytest.mark.soak
def test_a_capture_and_its_export_are_one_run_and_the_same(tmp_path):
    capture = saved_run("known_work", tmp_path).capture
    wavetap("convert", capture, "-f", "rocpd", "-d", tmp_path)
    rows, notices = diff(tmp_path, tmp_path / "out_results.db", "--fail-above", "0")
    assert "one run a side" in notices
    assert {row["change_percent"] for row in rows.values()} == {0}
    assert {kind for kind, _ in rows} >= {"kernel", "memory_copy", "range", "range_gpu", "total"}


@pytest.mark.parametrize("form", ["rocpd", "parquet", "csv"])
@pytest.mark.parametrize("name", ["a", "z"])
@pytest.mark.soak
def test_a_part_of_a_run_beside_it_is_no_second_run(form, name, base, tmp_path):
    whole = tmp_path / "side"
    wavetap("convert", base, "-f", "parquet", "-d", whole, "-o", "m")
    wavetap("convert", base, "-f", form, "-d", whole, "-o", name, "--start", "40%", "--end", "70%")
    rows, notices = diff(whole, base, "--fail-above", "0")
    assert "one run a side" in notices
    assert {row["change_percent"] for row in rows.values()} == {0}
    assert rows["kernel", "gemm"]["base_calls"] == 40


def test_two_runs_of_one_program_on_a_real_gpu_pass(tmp_path):
    runs = [
        saved_run(name, tmp_path / name).capture for name in ("known_work_cupti12", "known_work")
    ]
    rows, _ = diff(*runs, "--fail-above", "0")
    assert rows["kernel", "add_one(float*)"]["verdict"] == "unclear"


@needs_corpus
def test_two_real_runs_of_one_machine_pass():
    rows, _ = diff(*sorted(CORPUS.glob("rocpd/mi300x-bmm-two-runs/*.db")), "--fail-above", "0")
    kernels = sorted(row["verdict"] for (kind, _), row in rows.items() if kind == "kernel")
    assert kernels == ["appeared", "unclear", "vanished"]


def test_bad_usage(base, tmp_path):
    (empty := tmp_path / "empty.json").write_text('{"schemaVersion": 1, "traceEvents": []}')
    assert "empty.json: no GPU work and no ranges" in refusal("diff", empty, base)
    assert "--to" in refusal("diff", base, base, base)
    assert "percentage" in refusal("diff", base, base, "--fail-above", "nan")
