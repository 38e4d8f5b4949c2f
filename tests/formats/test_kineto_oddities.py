"""PyTorch's traces as they are found in the wild: reordered, merged, broken, badly timed."""

import gzip
import json
import random
import re

import pytest
from support.commands import query, refusal, summary, wavetap
from support.pytorch_traces import START, event, lines_of, steps, trace_text, written
from support.verdicts import problems

import wavetap as package
from wavetap.readers import json_cursor

_RANKS = """SELECT rank, p.pid, count(*) AS kernels FROM kernels JOIN processes p USING (process)
    GROUP BY ALL ORDER BY ALL"""


def kernels_by_rank(*inputs, salvage=False):
    with package.open(*inputs, salvage=salvage) as trace:
        return trace.sql(_RANKS).fetchall(), trace.notices


@pytest.mark.parametrize("name", ["trace.json", "trace.json.gz", "nameless"])
@pytest.mark.parametrize("padding", [5_000, 3_000_000])
def test_any_amount_of_metadata_may_come_first(name, padding, tmp_path):
    facts = {"schemaVersion": 1, "config": "x" * padding, "model": {"layers": [[1]] * 999}}
    for keys in (["config", "model", "traceEvents"], ["schemaVersion", "config", "traceEvents"]):
        text = json.dumps({key: (facts | {"traceEvents": steps(4)})[key] for key in keys}).encode()
        (tmp_path / name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
        assert kernels_by_rank(tmp_path) == ([(None, 100, 4)], [])


@pytest.mark.parametrize("place", [0, 5, 12])
@pytest.mark.parametrize(("category", "pid"), [("python_function", 0), ("user_annotation", 7)])
@pytest.mark.soak_after(2)
def test_a_thread_under_another_pid_is_no_process(place, category, pid, tmp_path):
    events = steps(4)
    events.insert(place, event(category, "threading.py(1): _bootstrap", START, 8000, pid, 0))
    path = written(tmp_path / "in.json", events)
    assert kernels_by_rank(path) == ([(None, 100, 4)], [])
    assert query(path, "SELECT count(*) AS n FROM regions") == [{"n": 9}]


def merged(directory, label, name="merged.json"):
    ranks = [steps(4, pid=100 + rank, device=rank) for rank in range(2)]
    for rank, events in enumerate(ranks):
        written(directory / f"rank{rank}.json", events, rank, 2, host_name=f"n{rank}")
    events = [e | {"pid": label(rank, e["pid"])} for rank in range(2) for e in ranks[rank]]
    return written(directory / name, events, 0, 2, host_name="n0")


@pytest.mark.parametrize("name", ["merged.json", "z.json"])
@pytest.mark.parametrize("label", ["[TP0{}] {}", "[TP00-PP0{}] {}", "rank{}_{}"])
@pytest.mark.soak_after(2)
def test_a_merged_trace_is_read_as_its_ranks_and_counts_once(name, label, tmp_path):
    path = merged(tmp_path, label.format, name)
    for inputs in ([path], [tmp_path], [tmp_path / "rank1.json", path]):
        assert kernels_by_rank(*inputs)[0] == [(0, 100, 4), (1, 101, 4)]
    assert query(tmp_path, "SELECT host FROM processes ORDER BY 1") == [
        {"host": "n0"},
        {"host": "n1"},
    ]
    assert problems(tmp_path) == problems(path) == []


@pytest.mark.parametrize(
    "label", ["[TP0{}] {}".format, lambda rank, pid: pid], ids=["label", "none"]
)
@pytest.mark.soak_after(1)
def test_a_merged_trace_counts_once_among_workers(label, tmp_path):
    merged(tmp_path, label)
    shown = wavetap("summary", tmp_path, env={"WAVETAP_WORKERS": 3})
    assert "Kernels: 8 in" in shown.stdout and "merged.json" in shown.stderr


def test_a_merged_trace_without_labels_needs_its_ranks(tmp_path):
    path = merged(tmp_path, lambda rank, pid: pid)
    assert "processes 100 and 101" in refusal("summary", path, tmp_path / "rank0.json")


BREAKS = [
    lambda line: line.replace('"op"', '"{"k": "v"}(3): go"'),
    lambda line: line.replace('"op"', '"5" disk"'),
    lambda line: line.replace('"op"', '"C:\\users\\"'),
    lambda line: line.replace('"args": {}', '"args": {"shapes": [{"a": 1}], "b": }'),
    lambda line: line.replace('"ts": ', '"ts": "soon", "was": '),
    lambda line: line[:-1],
    lambda line: line[:45] + "\0" * 4096,
]


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.soak_after(4)
def test_broken_events_cost_only_themselves(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(json_cursor, "_BLOCK_BYTES", [200_000, 700, 5000][seed % 3])
    generator = random.Random(seed)
    lines = lines_of(steps(count := generator.choice([4, 4, 4, 4, 60])))
    sound = json.dumps(event("cpu_op", "op", START))
    places = [0, len(lines)] if seed < len(BREAKS) else []
    places += generator.sample(range(1, len(lines)), 3)
    for place in sorted(places, reverse=True):
        lines.insert(place, BREAKS[seed % len(BREAKS)](sound))
    text = trace_text(lines, distributedInfo={"rank": 3})
    (path := tmp_path / "in.json").write_text(text.replace("\n", "") if seed % 2 else text)
    with pytest.raises(package.WavetapError, match=r"in\.json: line \d+, .*--salvage"):
        package.open(path)
    kernels, (notice,) = kernels_by_rank(path, salvage=True)
    assert kernels == [(3, 100, count)] and f"broken events left out: {len(places)} (" in notice
    assert problems(path) == [notice]


@pytest.mark.parametrize("is_first", [True, False])
def test_broken_metadata_spares_the_events(is_first, tmp_path):
    parts = ['"traceName": "C:\\users"', f'"traceEvents": {json.dumps(steps(4))}']
    (path := tmp_path / "in.json").write_text("{" + ",".join(parts[:: 1 if is_first else -1]) + "}")
    assert "--salvage" in refusal("summary", path)
    assert kernels_by_rank(path, salvage=True)[0] == [(None, 100, 4)]


def test_a_cut_gzip_file_is_salvaged(tmp_path):
    packed = gzip.compress(trace_text(lines_of(steps(1000))).encode())
    (path := tmp_path / "in.json.gz").write_bytes(packed[: len(packed) // 2])
    assert "gzip data ends early; --salvage" in refusal("summary", tmp_path)
    assert 400 < kernels_by_rank(path, salvage=True)[0][0][2] < 600


def wall_and_busy(path):
    shown = wavetap("analyze", path, "--table", "breakdown", "--format", "json").stdout
    (row,) = json.loads(shown)
    return row["wall_ns"], re.search(r"busy for (.*) from", wavetap("summary", path).stdout)[1]


@pytest.mark.parametrize(
    ("chosen", "times"),
    [
        (slice(None), {"ts": 0, "dur": 0}),
        (slice(None), {"ts": 0}),
        (slice(2, None, 3), {"ts": 0, "dur": START + 9000}),
        (slice(None), {"ts": -1_700_000_000_000_000}),
    ],
)
@pytest.mark.soak_after(2)
def test_events_without_a_time_count_in_no_duration(chosen, times, tmp_path):
    untimed = [e | times for e in steps(6)[12:][chosen]]
    path = written(tmp_path / "in.json", steps(4) + untimed)
    (problem,) = problems(path)
    assert problem.startswith("events without a usable time") and problem.endswith(
        f": {len(untimed)}"
    )
    assert wall_and_busy(path) == (7_900_000, "7.60 ms of the 7.90 ms")
    assert "usable time" in wavetap("summary", path).stderr


@pytest.mark.soak
def test_untimed_events_stay_so_in_every_export(tmp_path):
    path = written(
        tmp_path / "in.json", steps(4) + [e | {"ts": 0, "dur": 0} for e in steps(6)[12:]]
    )
    for form in ("rocpd", "parquet", "json", "csv"):
        wavetap("convert", path, "-f", form, "pftrace", "-d", tmp_path / form)
        assert wall_and_busy(tmp_path / form) == (7_900_000, "7.60 ms of the 7.90 ms")
    assert problems(tmp_path / "rocpd") == problems(tmp_path / "parquet") == problems(path)


def test_a_trace_with_no_times_at_all_fails_the_check(tmp_path):
    path = written(tmp_path / "in.json", [e | {"ts": 0} for e in steps(4)])
    assert problems(path)[0].endswith("count in no duration: 12")
    assert summary(path) == []
    wavetap("analyze", path)
    wavetap("report", path, "-o", tmp_path / "page.html")


def test_times_may_count_from_zero(tmp_path):
    events = [e | {"ts": e["ts"] - START} for e in steps(4)] + [event("cpu_op", "op", 0, 0)]
    path = written(tmp_path / "in.json", events)
    assert problems(path) == [] and wall_and_busy(path)[0] == 7_900_000


@pytest.mark.parametrize("overlong", [[1], [1, 2]])
@pytest.mark.soak_after(1)
def test_an_overlong_kernel_counts_until_the_next(overlong, tmp_path):
    events = steps(6)
    for step in overlong:
        events[3 * step + 2]["dur"] = 1_600_000
    path = written(tmp_path / "in.json", events)
    busy_ns = 6 * 1_900_000 + 100_000 * len(overlong)
    assert wall_and_busy(path) == (11_900_000, f"{busy_ns / 1e6:.2f} ms of the 11.90 ms")
    assert summary(path)[0]["total_ns"] == busy_ns
    for command in (["summary"], ["report", "-o", tmp_path / "page.html"]):
        told = wavetap(command[0], path, *command[1:]).stderr
        assert re.search(f"warning: impossible times.*: {len(overlong)}$", told, re.MULTILINE)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.soak
def test_memory_in_use_is_pytorchs_own_total(seed, tmp_path):
    chance, events = random.Random(seed), steps(3)
    live = {address: chance.randrange(1, 1 << 30) for address in range(1, 20)}  # From before.
    totals = []
    for moment in range(60):
        address = chance.randrange(1, 30)
        size = -live.pop(address) if address in live else chance.randrange(1, 1 << 30)
        live |= {address: size} if size > 0 else {}
        totals.append(sum(live.values()))
        facts = {"Total Allocated": totals[-1], "Bytes": size, "Addr": address}
        facts |= {"Device Id": 0, "Device Type": 1}
        events.append(event("cpu_instant_event", "[memory]", START + moment, **facts) | {"ph": "i"})
    chance.shuffle(events)
    path = written(tmp_path / "trace.json", events)
    wavetap("convert", path, "-d", tmp_path / "out", "-f", "parquet")
    for trace in (path, tmp_path / "out"):
        use, blocks = (
            json.loads(wavetap("analyze", trace, "--table", table, "--format", "json").stdout)
            for table in ("memory", "allocations")
        )
        assert [row["peak_bytes"] for row in use] == [max(totals)]
        assert sum(row["bytes"] for row in blocks if row["state"] == "live_at_peak") == max(totals)
    assert "of earlier allocations" in " ".join(wavetap("analyze", path).stdout.split())


def test_a_trace_without_gpu_work_does_not_pass_for_healthy(tmp_path):
    path = written(tmp_path / "trace.json", [e for e in steps(5) if e["cat"] != "kernel"])
    assert wavetap("analyze", path).stdout.startswith("No findings: the trace holds no kernels")
