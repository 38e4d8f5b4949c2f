"""Steps from the launches alone: of generated jobs, and of real ones without their ranges."""

from contextlib import closing

import numpy as np
import pytest
from support.analyses import analysis_of, by_pid
from support.commands import CORPUS, needs_corpus
from support.cuda_runs import saved_run
from support.simulated_programs import MIB, Program

from wavetap.analysis.analyze import analyze
from wavetap.analysis.breakdown import repetition
from wavetap.analysis.results import REPEATED_LAUNCHES
from wavetap.common import sorting
from wavetap.readers import read_inputs

LAYER = ["norm", "gemm_qkv", "rope", "attention", "gemm", "add", "norm", "gemm_up", "silu", "add"]
HEAD = ["norm", "gemm_head", "cast", "softmax", "topk", "cumsum", "mask", "sample", "cat", "stop"]


def launch(program, names):
    for name in names:
        program.kernel(name, 40)


def forward(program, layers=8):
    launch(program, ["embed", *LAYER * layers, *HEAD])


def backward(program):
    launch(program, [f"{name}_gradient" if "gemm" in name else name for name in LAYER * 16])


def training(program, step):
    program.upload(MIB, "pinned")
    forward(program)
    backward(program)
    launch(program, ["multi_tensor_apply"] * 4)


def training_with_logs_and_evaluations(program, step):
    training(program, step)
    if step % 5 == 4:
        launch(program, ["argmax", "equal", "mean", "scale"])
        program.synchronize()
    for _ in range(3 * (step % 10 == 9)):
        launch(program, [f"{name}_inference" for name in LAYER * 8])


def accumulated_gradients(program, step):
    for _ in range(4):
        program.upload(MIB, "pinned")
        forward(program)
        backward(program)
    launch(program, ["multi_tensor_apply"] * 4)


def changing_shapes(program, step):
    program.upload(MIB, "pinned")
    tile = program.random.randrange(6)
    launch(program, [f"{name}_{tile}" if "gemm_" in name else name for name in LAYER * 8 + HEAD])


def decoding_of_a_deep_model(program, step):
    forward(program, 80)
    program.synchronize()


def decoding_of_several_prompts(program, step):
    if step % 10 == 0:
        program.upload(MIB, "pageable")
        launch(program, ["prompt_mask", *(f"{name}_prefill" for name in LAYER * 8), *HEAD])
    else:
        forward(program)
    program.synchronize()


def decoding_with_experts(program, step):
    program.kernel("embed", 40)
    for _ in range(12):
        launch(program, [*LAYER, "route"])
        program.synchronize()
        launch(program, ["expert"] * 8)
    launch(program, HEAD)
    program.synchronize()


def inference_with_no_wait(program, step):
    forward(program, 24)


def graph_replays(program, step):
    program.replay(*[40] * 30)


def one_kernel_and_a_wait(program, step):
    launch(program, ["stencil"] * 50)
    program.synchronize()


def halves_that_resemble_each_other(program, step):
    launch(program, ["start", *LAYER * 4, "a", "b", "c", "d", "start", *LAYER * 4, *"efgh"])
    program.synchronize()


JOBS = [
    *(training, training_with_logs_and_evaluations, accumulated_gradients, changing_shapes),
    *(decoding_of_a_deep_model, decoding_of_several_prompts, decoding_with_experts),
    *(inference_with_no_wait, graph_replays, one_kernel_and_a_wait),
    halves_that_resemble_each_other,
]
STEPS = 40


def started(seed):
    program = Program(seed, lazy_loading=False)
    for _ in range(20):
        program.upload(MIB, "pageable")
        launch(program, ["fill_randomly", "cast"])
    program.synchronize()
    return program


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    capture, medians = tmp_path_factory.mktemp("repetition"), {}
    for pid, body in enumerate(JOBS, start=1):
        program, ends = started(pid), []
        for step in range(STEPS):
            body(program, step)
            ends.append(max(program.now, program.streams[7]))
        medians[body] = 1000 * np.median(np.diff(ends))
        program.write(capture, pid)
    found = by_pid(analysis_of(capture))
    return {body: (found[pid].steps, medians[body]) for pid, body in enumerate(JOBS, start=1)}


@pytest.mark.parametrize("body", JOBS, ids=lambda body: body.__name__)
def test_the_count_and_the_median_are_the_jobs_own(results, body):
    steps, median_ns = results[body]
    # A first prompt has kernels of its own, like the start-up before it.
    count = STEPS - (body is decoding_of_several_prompts)
    assert (steps.name, len(steps.end_ns)) == (REPEATED_LAUNCHES, count)
    assert np.median(steps.duration_ns[steps.is_steady]) == pytest.approx(median_ns, rel=0.03)


def test_what_does_not_repeat_as_a_whole_has_no_steps(tmp_path):
    for pid in range(1, 13):
        program = started(pid)
        if pid <= 2:  # The layers of one or two passes.
            for step in range(pid):
                decoding_of_a_deep_model(program, step)
        elif pid == 3:  # A piece of a graph for each layer.
            for _ in range(24):
                program.replay(*[400] * 15)
                launch(program, ["cache", "attention"])
        else:
            launch(program, [f"kernel_{program.random.randrange(4 * pid)}" for _ in range(1500)])
        program.write(tmp_path, pid)
    assert {own.process.pid for own in analysis_of(tmp_path).processes if own.steps} == set()


@pytest.mark.parametrize(
    "name",
    ["operator_ranges", "problem_healthy", "problem_slow_loader", "problem_slow_rank", "training"],
)
@pytest.mark.soak_after(2)
def test_real_jobs_have_the_same_steps_without_their_ranges(name, tmp_path):
    capture = saved_run(name, tmp_path).capture
    with closing(read_inputs([capture])) as store:
        store.database.execute(f"DELETE FROM raw.regions WHERE kind = {store.text_id('range')}")
        unmarked = analyze(store).processes
    for own, marked in zip(unmarked, analysis_of(capture).processes, strict=True):
        found, expected = (
            (len(steps.end_ns), np.median(steps.duration_ns[steps.is_steady]))
            for steps in (own.steps, marked.steps)
        )
        assert own.steps.name == REPEATED_LAUNCHES and found == pytest.approx(expected, rel=0.05)


@needs_corpus
def test_a_published_servers_tokens_are_its_steps_though_its_prompts_take_longer():
    with closing(read_inputs([CORPUS / "rpd/raptor-pytorch"])) as store:
        store.database.execute(f"DELETE FROM raw.regions WHERE kind = {store.text_id('range')}")
        (own,) = analyze(store).processes
    assert len(own.steps.end_ns) == 22  # As many as its ranges `execute_model`.


def test_steps_go_on_past_the_launches_that_they_are_chosen_from(tmp_path, monkeypatch):
    monkeypatch.setattr(repetition, "_MOST_LAUNCHES", 500)
    monkeypatch.setattr(sorting, "_READ_ROWS", 70)
    for pid, other_launches in [(1, 0), (2, 5000)]:
        program = Program(pid, lazy_loading=False)
        for _ in range(STEPS):
            forward(program)
            program.synchronize()
        launch(program, ["something_else"] * other_launches)
        program.write(tmp_path, pid)
    whole, mostly_other = analysis_of(tmp_path).processes
    assert len(whole.steps.end_ns) == pytest.approx(STEPS, abs=1) and not mostly_other.steps
