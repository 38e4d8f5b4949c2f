"""No steps are better than wrong ones."""

import json

import pytest
from support import pytorch_traces
from support.analyses import analysis_of
from support.simulated_programs import Program

from wavetap.analysis.results import REPEATED_LAUNCHES


def steps_of(program, directory, **options):
    (own,) = analysis_of(program.write(directory, 1), **options).processes
    return own.steps and (own.steps.name, len(own.steps.end_ns))


def repeating(name):
    program = Program(lazy_loading=False)
    for number in range(30):
        with program.range(name.format(number)):
            program.kernel("copy", 5)
        program.host(5_000 * (number % 10 == 9))
    return program


@pytest.mark.parametrize(
    "name",
    [
        "aten::copy_, op_id = {}",
        "aten::addmm, seq = 7",
        "AddmmBackward0, seq = {0}, op_id = {0}",
        "cub::DeviceRadixSort",
        "Optimizer.zero_grad#SGD.zero_grad",
        "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__",
        "## Call CompiledFxGraph f4ln ##",
        "nccl:all_reduce",
    ],
)
@pytest.mark.soak_after(3)
def test_a_librarys_range_is_no_step(name, tmp_path):
    assert steps_of(repeating(name), tmp_path) is None


def test_the_programs_own_range_is_one_and_any_can_be_named(tmp_path):
    assert steps_of(repeating("Solver::advance"), tmp_path / "a") == ("Solver::advance", 30)
    assert steps_of(repeating("step 3, op_id = {}"), tmp_path / "b") == ("step N", 30)
    operator = repeating("aten::copy_, op_id = {}")
    assert steps_of(operator, tmp_path / "c", step="aten::copy_") == ("aten::copy_", 30)


@pytest.mark.parametrize("category", ["Operator", "cpu_op"])
def test_older_pytorch_traces_file_their_steps_as_operators(category, tmp_path):
    events = []
    for step in range(4):
        for kind, name, start, length, details in [
            (category, f"ProfilerStep#{step}", 0, 4000, {}),
            (category, "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__", 0, 3000, {}),
            (category, "aten::mm", 3005, 20, {}),
            ("Runtime", "cudaLaunchKernel", 3010, 5, {"correlation": step + 1}),
            ("Kernel", "gemm", 3020, 900, {"correlation": step + 1, "device": 0, "stream": 7}),
        ]:
            times = {"ts": 10**6 + 4000 * step + start, "dur": length}
            events.append(dict(ph="X", cat=kind, name=name, pid=9, tid=9, args=details, **times))
    (trace := tmp_path / "old.json").write_text(
        json.dumps({"schemaVersion": 1, "traceEvents": events})
    )
    analysis = analysis_of(trace)
    assert list(analysis.processes[0].steps.duration_ns) == [4_000_000] * 4
    assert analysis.findings[0].kind == "data_loading"


def test_a_layers_range_is_no_step(tmp_path):
    program = Program(lazy_loading=False)
    for _ in range(5):
        for _ in range(8):
            with program.range("layer"):
                program.kernel("gemm", 100)
        for _ in range(16):
            program.kernel("gemm_gradient", 100)
        program.synchronize()
    assert steps_of(program, tmp_path) == (REPEATED_LAUNCHES, 5)


def test_what_repeats_in_the_profilers_only_step_is_no_step(tmp_path):
    program = Program(lazy_loading=False)
    with program.range("ProfilerStep#3"):
        for _ in range(8):
            with program.range("block"):
                program.kernel("gemm", 100)
    assert steps_of(program, tmp_path) is None


def test_a_pattern_an_operator_or_a_call_can_name_the_step(tmp_path):
    program = Program(lazy_loading=False)
    for number in range(6):
        with program.range(f"request [{'abcdef'[number]}]"):
            for _ in range(2):
                with program.range("aten::argmax", "cpu_op"):
                    program.kernel("argmax", 100)
        program.synchronize()
    for step, count in [("request [*]", 6), ("aten::argmax", 12), ("cuda*Synchronize", 6)]:
        assert steps_of(program, tmp_path, step=step) == (step, count)


@pytest.mark.parametrize("overlap_us", [0.001, 5])
def test_steps_that_overlap_a_little_stay_apart(overlap_us, tmp_path):
    events = pytorch_traces.steps(10)
    for step in events[::3]:
        step["dur"] += overlap_us
    (own,) = analysis_of(pytorch_traces.written(tmp_path / "in.json", events)).processes
    assert own.steps.numbers.tolist() == list(range(10))
