"""PyTorch's traces, against what json.load finds in them."""

import gzip
import json
from collections import Counter
from decimal import Decimal

import pytest
from support.commands import CORPUS, needs_corpus, refusal, summary, wavetap
from support.generated_traces import NAMES, assert_same_events
from support.imported import assert_exact_timeline, counts, rows

import wavetap as package

# From the corpus's README: operators, runtime calls and kernels.
PUBLISHED = {
    "mi250-minitoy/*": (70, 21, 14),
    "mi300x-ddp-resnet18/*": (6175, 5587, 2360),
    "nvidia-simple-add/*": (359, 331, 79),
    "nvidia-two-ranks/*-0.*": (2329, 1204, 1154),
    "nvidia-two-ranks/*-1.*": (2302, 1154, 1104),
}
JUDGED = ["mi300x-ddp-resnet18/*", "nvidia-simple-add/*"]  # Perfetto takes seconds to start.
TIMED = ["kernels", "memory_copies", "memsets", "device_events", "regions", "memory_allocations"]


def sample(pattern):
    return next((CORPUS / "kineto").glob(pattern))


def times(event):
    return int(event["ts"] * 1000), int(event.get("dur", 0) * 1000)


def event(category, name, ts, dur=1, pid=9, tid=9, **arguments):
    place = {"pid": pid, "tid": tid, "ts": ts, "dur": dur}
    return {"ph": "X", "cat": category, "name": name, **place, "args": arguments}


def written(path, *events, **facts):
    path.write_text(json.dumps({"schemaVersion": 1, "traceEvents": events, **facts}, indent=1))
    return path


@needs_corpus
@pytest.mark.parametrize("pattern", PUBLISHED)
@pytest.mark.soak_after(2)
def test_published_traces(pattern, tmp_path):
    path = sample(pattern)
    events = json.loads(gzip.decompress(path.read_bytes()), parse_float=Decimal)["traceEvents"]
    events = [e for e in events if e["ph"] in "Xi" and e.get("cat", "Trace") != "Trace"]
    calls = {e["args"]["correlation"]: e for e in events if e["cat"] == "cuda_runtime"}
    ranges = sorted((e for e in events if e["cat"] == "user_annotation"), key=lambda e: e["dur"])
    launches = Counter()
    for kernel in (e for e in events if e["cat"] == "kernel"):
        call = calls[kernel["args"]["correlation"]]
        around = (r for r in ranges if r["ts"] <= call["ts"] < r["ts"] + r["dur"])
        # The backward pass has a thread of its own, and lies in the main thread's ranges too.
        threads = call["tid"], call["pid"]
        innermost = next((r["name"] for r in around if r["tid"] in threads), None)
        launches[
            *times(kernel), kernel["args"]["stream"], call["name"], call["tid"], innermost
        ] += 1

    with package.open(path) as trace:
        found = counts(trace, "regions", "category")
        runtime = "hip_runtime" if pattern.startswith("mi") else "cuda_runtime"
        assert (found["cpu_op"], found[runtime], launches.total()) == PUBLISHED[pattern]
        everything = " UNION ALL ".join(f"SELECT start_ns, duration_ns FROM {t}" for t in TIMED)
        assert Counter(rows(trace, everything)) == Counter(map(times, events))
        linked = """SELECT k.start_ns, k.duration_ns, stream, r.name, k.tid, range FROM kernels k
            JOIN regions r ON r.id = call_id WHERE threads_x = grid_x * block_x"""
        assert Counter(rows(trace, linked)) == launches
        assert trace.notices == []
        if pattern in JUDGED:
            assert_exact_timeline(path, trace, tmp_path)


@needs_corpus
def test_amd_work_takes_its_shape_and_size_from_its_call():
    with package.open(sample("mi250-minitoy/*")) as trace:
        shapes = "SELECT grid_x, block_x, threads_x FROM kernels WHERE correlation_id IN (118, 121)"
        assert rows(trace, f"{shapes} ORDER BY correlation_id") == [(3, 128, 384), (2, 256, 512)]
        copy = "SELECT name, bytes, src_device, dst_device FROM memory_copies ORDER BY start_ns"
        assert rows(trace, copy)[0] == ("MEMORY_COPY_HOST_TO_DEVICE", 2560, -1, 2)
        gpu = "SELECT vendor, compute_units FROM devices WHERE device = 2"
        assert rows(trace, gpu) == [("AMD", 104)]
        assert dict(rows(trace, "SELECT tid, name FROM threads"))[598009] == "pt_autograd_0"
        assert rows(trace, "SELECT pid, command, start_unix_ns - start_ns FROM processes") == [
            (597913, "python3", 1735632360000000000)
        ]
        sizes = "SELECT value FROM arguments WHERE name = 'Input Dims'"
        assert ("[[5, 128], [5, 128], []]",) in rows(trace, sizes)


@needs_corpus
def test_ranks_form_one_trace_and_a_copy_counts_once(tmp_path):
    (tmp_path / "copy").write_bytes(gzip.decompress(sample("*/*-0.*").read_bytes()))
    with package.open(CORPUS / "kineto/nvidia-two-ranks", tmp_path) as trace:
        assert counts(trace, "kernels JOIN processes USING (process)", "rank") == {0: 1154, 1: 1104}
        repeated, missing = trace.notices
        assert "the same run" in repeated and "missing: 2-127 of a job of 128" in missing


def test_ranks_that_start_together_with_one_pid_stay_apart(tmp_path):
    for rank in range(2):
        written(tmp_path / f"{rank}.json", event("cpu_op", "op", 5), distributedInfo={"rank": rank})
    wavetap("convert", tmp_path, "-f", "rocpd", "-d", tmp_path / "out")
    for inputs in [tmp_path.glob("*.json"), [tmp_path / "out"], [tmp_path]]:
        with package.open(*inputs) as trace:
            assert counts(trace, "regions JOIN processes USING (process)", "rank") == {0: 1, 1: 1}


def test_awkward_names_and_times_past_a_double(tmp_path):
    path = written(tmp_path / "in.json", *(event("user_annotation", n, "TS", 0.001) for n in NAMES))
    path.write_text(path.read_text().replace('"TS"', "1694039994167986.001"))
    with package.open(path) as trace:
        assert rows(trace, "SELECT name, start_ns, duration_ns FROM regions ORDER BY id") == [
            (name, 1694039994167986001, 1) for name in NAMES
        ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_saved_again_in_another_order_and_encoding(encoding, tmp_path):
    events = [
        event("user_annotation", "naïve", 1, 10),
        event("cuda_runtime", "hipLaunchKernel", 2, correlation=4, grid=[2, 1, 1], block=[8, 1, 1]),
        event("kernel", "_Z1fv", 5, pid=2, tid=0, correlation=4, device=2, stream=0),
    ]
    clean = written(tmp_path / "clean.json", *events, distributedInfo={"rank": 3})
    text = json.dumps({"traceEvents": events[::-1]}, sort_keys=True, indent=2, ensure_ascii=False)
    (tmp_path / "saved").write_text(text, encoding, newline="\r\n")
    assert_same_events(clean, tmp_path / "saved")
    with package.open(clean) as trace:
        found = "SELECT name, range, threads_x, rank FROM kernels JOIN processes USING (process)"
        assert rows(trace, found) == [("f()", "naïve", 16, 3)]


def test_older_categories_counters_and_unknown_phases(tmp_path):
    path = written(
        tmp_path / "in.json",
        event("Runtime", "cudaMemcpyAsync", "2.5", tid="77", correlation=4),
        event("Memcpy", "Memcpy DtoH (Device -> Pinned)", 5, pid=0, tid="stream 7", correlation=4),
        event("power", "power", 6, watts=7.5) | {"ph": "C"},
        event("cpu_op", "begun", 6) | {"ph": "B"},
    )
    with package.open(path) as trace:
        assert rows(trace, "SELECT name, tid, stream, dst_kind FROM memory_copies") == [
            ("MEMORY_COPY_DEVICE_TO_HOST", 77, 7, "pinned")
        ]
        assert rows(trace, "SELECT name, time_ns, value FROM samples") == [
            ("power watts", 6000, 7.5)
        ]
        assert trace.notices[0].endswith('("ph": "B"): 1')


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"ts": "1,5"}, r"line \d+, .*\"ts\" is '1,5'"),
        ({"dur": None}, '"dur" is missing'),
        ({"ts": 1e300}, "a number of microseconds"),
        ({"ts": float("nan")}, "a number of microseconds"),
        ({"name": 7}, "must be a text"),
        ({"args": [1]}, "must be an object"),
        ({"cat": "kernel", "args": {"grid": [1, 2]}}, "three integers"),
        ({"cat": "kernel", "args": {"device": 2**40}}, "a value is bad"),
        ({"tid": 1.5}, "must be an integer"),
        ({"pid": 10}, "processes 9 and 10"),
    ],
)
def test_bad_events(change, cause, tmp_path):
    path = written(tmp_path / "in.json", event("cpu_op", "a", 1), event("cpu_op", "b", 2) | change)
    with pytest.raises(package.WavetapError, match=rf"in\.json: .*{cause}"):
        package.open(path)


def test_a_truncated_trace_can_be_salvaged(tmp_path):
    path = written(tmp_path / "in.json", *(event("cpu_op", "op", n) for n in range(10)))
    path.write_text(path.read_text()[:-40])
    assert "truncated" in refusal("summary", path)
    assert [row["calls"] for row in summary(path, "--salvage")] == [9]
    assert "showing what is left" in wavetap("summary", path, "--salvage").stderr
