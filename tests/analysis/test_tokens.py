"""The phases of a language model's steps."""

import json
import statistics
from itertools import pairwise

import pytest
from support.analyses import analysis_of
from support.commands import wavetap
from support.cuda_runs import saved_run

from wavetap.analysis.analyze import analyze
from wavetap.analysis.work.tokens import phase_account, phase_times
from wavetap.readers import read_inputs


@pytest.mark.parametrize(
    ("name", "tokens"),
    [("generate", 64), ("compiled", 200)],
)
@pytest.mark.soak_after(1)
def test_generate_has_its_own_counts_and_time_a_token(name, tokens, tmp_path):
    analysis = analysis_of(saved_run(f"job_{name}_healthy", tmp_path).capture)
    (own,) = (own for own in analysis.processes if own.steps)
    assert own.steps.phases.tolist() == (["prefill"] + ["decode"] * (tokens - 1)) * 2
    ends = json.loads((tmp_path / "truth.json").read_text())["step_ends"]
    _, decode = times = list(phase_times(own.steps))
    usual = statistics.median(end - start for start, end in pairwise(ends))
    assert decode.median_ns == pytest.approx(usual * 1e9, rel=0.05)
    for time in times:
        parts = phase_account(time, own.devices[0])
        assert sum(parts.values()) == time.mean_ns and min(parts.values()) > 0
    if name == "generate":  # It has no ranges, and no one line is to blame.
        assert "places, led by the launch from transformers/" in analysis.findings[0].where


def time_replays_whole(store):
    """Changes the trace into what --whole-graphs would have recorded."""
    nodes = store.rows("""SELECT min(process), graph_exec, graph_node, any_value(mangled_name),
        max(threads_x * threads_y * threads_z), avg(end_ns - start_ns)::BIGINT
        FROM raw.kernels WHERE graph_exec NOT NULL GROUP BY 2, 3""")
    facts = [{"subject": "process", "id": 0, "name": "whole_graphs", "value": 1}]
    for _, graph, node, name, threads, mean_ns in nodes:
        told = {"graph_exec": graph, "threads": threads, "count": 1, "mean_ns": mean_ns}
        told["mangled_name"] = store.texts[name]
        facts += [
            {"subject": "graph_kernel", "id": node, "name": key, "value": value}
            for key, value in told.items()
        ]
    store.insert_rows("properties", facts, nodes[0][0])
    names = {graph: store.text_id(f"whole replay of graph {graph}") for _, graph, *_ in nodes}
    store.database.execute(
        f"""CREATE TABLE whole AS SELECT process, correlation_id, graph_exec, device, min(id) AS id,
            min(start_ns) AS start_ns, max(end_ns) AS end_ns, min(stream) AS stream,
            (MAP {names})[graph_exec] AS name
        FROM raw.kernels WHERE graph_exec NOT NULL GROUP BY 1, 2, 3, 4;
        DELETE FROM raw.kernels WHERE correlation_id IN (SELECT correlation_id FROM whole);
        INSERT INTO raw.kernels BY NAME FROM whole"""
    )


@pytest.mark.soak
def test_replays_that_are_timed_whole_give_the_same_tokens(tmp_path):
    store = read_inputs([saved_run("job_compiled_healthy", tmp_path).capture])
    time_replays_whole(store)
    (own,) = (own for own in analyze(store, None).processes if own.steps)
    assert own.steps.phases.tolist() == (["prefill"] + ["decode"] * 199) * 2
    assert list(phase_times(own.steps))[1].median_ns == pytest.approx(3.007e6, rel=0.01)


def test_training_has_no_phases(tmp_path):
    (own,) = analysis_of(saved_run("job_gpt_odd", tmp_path).capture).processes
    assert own.steps and own.steps.phases is None


@pytest.mark.parametrize(
    ("own_kernels", "is_decoder"),
    [
        (["indexSelectSmallIndex", "reshape_and_cache"], True),
        (["conv2d", "CatArrayBatchedCopy"], False),
        (["indexSelectSmallIndex", "attention"], False),
    ],
    ids=["language model", "classifier of images", "classifier of texts"],
)
def test_a_large_first_step_and_a_choice_do_not_make_tokens(own_kernels, is_decoder, tmp_path):
    events = []
    for step in range(12):
        marked = {"cat": "user_annotation", "name": "step", "ts": 1000 * step, "dur": 900}
        events.append(marked | {"ph": "X", "pid": 5, "tid": 5})
        for place, name in enumerate([*own_kernels, "gemm", "ArgMaxOps"]):
            host = {"ph": "X", "pid": 5, "tid": 5, "ts": 1000 * step + 100 * place + 10}
            sizes = {"grid": [1 if step else 9, 1, 1], "block": [64, 1, 1]}
            link = {"correlation": len(events)}
            call = {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "dur": 5, "args": link}
            kernel = {"cat": "kernel", "name": name, "pid": 0, "tid": 7, "dur": 80}
            kernel["args"] = link | sizes | {"device": 0, "stream": 7}
            events += [host | call, host | kernel]
    (trace := tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    (own,) = analysis_of(trace).processes
    assert len(own.steps.end_ns) == 12 and (own.steps.phases is not None) == is_decoder


@pytest.mark.parametrize(
    "names",
    [
        [f"execute_context_{n}({n * 9})_generation_{m}({m})" for n, m in [(2, 0), (1, 2), (0, 3)]],
        ["step[EXTEND bs=2 toks=18]", "step[MIXED bs=3]", "step[DECODE bs=3]"],
    ],
    ids=["vllm", "sglang"],
)
def test_an_engines_ranges_give_the_phases(names, tmp_path):
    events = []
    for number, name in enumerate([*names, names[-1], names[-1]], start=1):
        host = {"ph": "X", "pid": 5, "tid": 5, "ts": 1000 * number}
        link = {"args": {"correlation": number, "device": 0, "stream": 7}}
        events += [
            host | {"cat": "user_annotation", "name": name, "dur": 900},
            host | link | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "dur": 5},
            host | link | {"cat": "kernel", "name": "gemm", "pid": 0, "tid": 7, "dur": 800},
        ]
    (trace := tmp_path / "trace.json").write_text(json.dumps({"traceEvents": events}))
    rows = json.loads(wavetap("analyze", trace, "--table", "tokens", "--format", "json").stdout)
    assert {row["phase"]: row["steps"] for row in rows} == {"prefill": 1, "mixed": 1, "decode": 3}
    assert rows[-1]["median_ns"] == 1_000_000
    rows = json.loads(wavetap("analyze", trace, "--table", "account", "--format", "json").stdout)
    # The last range ends 100 us after its kernel, when the trace knows nothing of the GPU.
    assert {row["part"]: row["ns_per_step"] for row in rows}["outside"] == 100_000 / 5
