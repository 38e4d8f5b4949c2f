"""The findings that rest on host samples, on simulated Python jobs with no ranges of their own."""

import json

import pytest
from support.analyses import analysis_of, by_pid
from support.commands import wavetap
from support.simulated_programs import MIB, Program

from wavetap.analysis.analyze import merge

STEPS = 32
TORCH = "~/env/lib/python3.12/site-packages/torch"
NEXT = f"{TORCH}/utils/data/dataloader.py:700:__next__"
FETCH = f"{TORCH}/utils/data/_utils/fetch.py:50:fetch"
QUEUE = "~/env/lib/python3.12/multiprocessing/queues.py:113:get"
WORKER = f"{TORCH}/utils/data/_utils/worker.py:350:_worker_loop"
DYNAMO = f"{TORCH}/_dynamo/convert_frame.py:1400:_compile"
SYMPY = "~/env/lib/python3.12/site-packages/sympy/core.py:9:simplify"


def train(program):
    with program.doing("train.py:30:<module>", "model.py:12:forward"):
        program.upload(MIB, "pinned")
        program.kernel("embed", 100)
        for _ in range(8):
            for name in ("norm", "gemm", "attention"):
                program.host(150)
                program.kernel(name, 1000)
        program.kernel("multi_tensor_apply", 500)


def healthy(program, step):
    program.work(1_000, "train.py:28:<module>", NEXT, QUEUE, state="blocked")
    program.work(3_000, "train.py:29:<module>", "train.py:8:scale")
    train(program)


def collate(program, step):
    name = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"
    with program.range(name):
        program.work(45_000, "train.py:28:<module>", NEXT, FETCH, "data.py:7:decode")
    healthy(program, step)


def collate_by_its_stack_alone(program, step):
    program.work(90_000, "train.py:28:<module>", NEXT, FETCH, "data.py:7:decode")
    healthy(program, step)


def collate_and_item(program, step):
    collate(program, step)
    program.synchronize()


def starved_and_item(program, step):
    due = program.__dict__.setdefault("first_batch", program.now) + 70_000 * step
    with program.doing("train.py:28:<module>", NEXT, QUEUE, state="blocked"):
        program.now = max(program.now, due)
    healthy(program, step)
    program.synchronize()


def collections(program, step):
    healthy(program, step)
    if step % 8 == 7:
        program.collect(300_000, "train.py:33:<module>", "train.py:15:free_memory")


def uneven(step):
    """Five stalls, of which one takes longer than the others together."""
    return 700_000 if step == 14 else 150_000 * (step in (8, 19, 24, 29))


def uneven_collections(program, step):
    healthy(program, step)
    if time := uneven(step):
        program.collect(time, "train.py:33:<module>", "train.py:15:free_memory")


def three_uneven_collections(program, step):
    healthy(program, step)
    if time := uneven(step) * (step < 20):
        program.collect(time, "train.py:33:<module>", "train.py:15:free_memory")


def one_collection(program, step):
    healthy(program, step)
    if step == 14:
        program.collect(700_000, "train.py:33:<module>", "train.py:15:free_memory")


def uneven_lack_of_processors(program, step):
    program.work(uneven(step), "train.py:30:<module>", state="runnable")
    healthy(program, step)


def uneven_gil(program, step):
    program.other_thread = ("watch.py:5:poll",)
    program.work(uneven(step), "train.py:30:<module>", state="awaits_gil")
    healthy(program, step)


def metrics(program, step):
    healthy(program, step)
    library = "~/env/lib/python3.12/site-packages/sklearn/ranking.py:400:roc_curve"
    program.work(60_000, "train.py:34:<module>", "train.py:20:evaluate", library)


def gil(program, step):
    program.other_thread = ("watch.py:5:poll",)
    for _ in range(12):
        program.work(5_000, "train.py:30:<module>", state="awaits_gil")
        program.kernel("cast", 5)
    healthy(program, step)


def no_processor(program, step):
    program.work(70_000, "train.py:30:<module>", state="runnable")
    healthy(program, step)


def compiling(program, time):
    with program.doing("train.py:31:<module>", DYNAMO):
        program.work(time, SYMPY)
        for _ in range(300):  # Tuning.
            program.kernel("triton_poi_fused_add", 20)
            program.synchronize()
        program.host(10_000)


def first_compile(program, step):
    if step == 2:
        compiling(program, 3_000_000)
    healthy(program, step)


def recompile(program, step):
    if step in (0, 16):
        compiling(program, 3_000_000)
    healthy(program, step)


def code_for_each_new_shape(program, step):
    healthy(program, step)
    program.host(80_000)
    program.call("LibraryLoadData", 500)


def one_checkpoint(program, step):
    healthy(program, step)
    program.work(1_000_000 * (step == 20), "train.py:35:<module>", "train.py:24:save")


# The findings in order, and what the first must say.
EXPECTED = {
    healthy: ([], []),
    first_compile: ([], []),
    collate: (["data_loading"], ["no workers", "decode (data.py:7)", "In 30 gaps"]),
    collate_by_its_stack_alone: (["data_loading"], ["no workers", "decode (data.py:7)"]),
    collate_and_item: (["data_loading", "sync"], ["finding 2 also counts"]),
    starved_and_item: (["data_loading"], ["2 workers", "in the workers: decode (data.py:7)"]),
    collections: (["garbage_collection"], ["3 collections", "free_memory (train.py:15)"]),
    metrics: (["host_work"], ["in evaluate", "(sklearn/ranking.py:400), under evaluate"]),
    gil: (["gil"], ["poll (watch.py:5)"]),
    no_processor: (["cpu_starved"], ["quota"]),
    recompile: (["compilation"], ["compiled again", "train.py:31", "torch.compile"]),
    code_for_each_new_shape: (["compilation"], ["each new shape"]),
    one_checkpoint: (["outlier_steps"], ["step 21", "save (train.py:24)"]),
    uneven_collections: (["garbage_collection"], ["5 collections"]),
    three_uneven_collections: (["garbage_collection"], ["3 collections"]),
    one_collection: (["outlier_steps"], ["because of garbage collection", "gc.freeze()"]),
    uneven_lack_of_processors: (["cpu_starved"], ["quota"]),
    uneven_gil: (["gil"], ["poll (watch.py:5)"]),
}


def simulated(body, seed):
    program = Program(seed)
    program.start_up()
    for step in range(STEPS):
        body(program, step)
    program.synchronize()
    return program


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    capture = tmp_path_factory.mktemp("host") / "run.wavetap"
    for pid, body in enumerate(EXPECTED, start=100):
        simulated(body, pid).write(capture, pid, host=f"host{pid}")
    starved = 100 + list(EXPECTED).index(starved_and_item)
    for pid in (1000, 1001):
        worker = Program(pid)
        worker.work(3_000_000, "train.py:28:<module>", NEXT, WORKER, FETCH, "data.py:7:decode")
        worker.write(capture, pid, host=f"host{starved}", parent=starved)
    return capture


@pytest.fixture(scope="module")
def results(capture):
    analysis = analysis_of(capture)
    found = by_pid(analysis)
    assert len(found) == len(EXPECTED)  # Workers only explain their parent.
    return {body: found[pid] for pid, body in enumerate(EXPECTED, start=100)}


def findings_of(body, results, capture):
    if body is not starved_and_item:
        return [finding._asdict() for finding in merge([results[body]]).findings]
    pids = f"{results[body].process.pid},1000,1001"
    return json.loads(wavetap("analyze", capture, "--pid", pids, "--format", "json").stdout)


@pytest.mark.parametrize("body", EXPECTED, ids=lambda body: body.__name__)
def test_the_flaw_is_the_top_finding_and_names_its_function(body, results, capture):
    findings, (kinds, words) = findings_of(body, results, capture), EXPECTED[body]
    assert [finding["kind"] for finding in findings] == kinds, findings
    for word in words:
        assert word in " ".join(findings[0][k] for k in ("title", "evidence", "where", "advice"))
    assert len(results[body].steps.end_ns) == STEPS


@pytest.mark.parametrize(
    "body",
    [
        *(collate, collate_by_its_stack_alone, collections, metrics, gil, no_processor, recompile),
        *(uneven_collections, uneven_lack_of_processors, uneven_gil),
    ],
)
def test_the_stake_is_what_the_cure_gains(body, results):
    steps, cured = results[body].steps, results[healthy].steps.duration_ns[-8:].mean()
    gain_ns = (steps.duration_ns[steps.warm_up :] - cured).sum()
    assert merge([results[body]]).findings[0].stake_ns == pytest.approx(gain_ns, rel=0.12)


def test_slow_steps_yield_to_their_cause_found_in_another_process(results):
    findings = merge([results[one_collection], results[collections]]).findings
    assert [finding.kind for finding in findings] == ["garbage_collection"]


def test_idle_time_still_adds_up(results):
    for own in results.values():
        (device,) = own.devices
        assert sum(row.idle_ns for row in device.idle) == device.whole.idle_ns


def test_the_example_is_a_usual_gap_and_not_the_longest(tmp_path):
    def body(program, step):
        program.work(900_000 if step == 20 else 70_000, "train.py:20:evaluate")
        train(program)

    (finding, *_) = analysis_of(simulated(body, 0).write(tmp_path, 1)).findings
    assert finding.kind == "host_work" and 30e6 < finding.end_ns - finding.start_ns < 70e6


@pytest.mark.parametrize("is_done", [False, True])
def test_no_advice_is_what_the_job_already_does(is_done, tmp_path):
    def body(program, step):
        program.replay(2, 2) if is_done else None
        for _ in range(40):
            program.kernel("triton_poi_fused_add_0" if is_done else "add", 1.5)

    (finding,) = analysis_of(simulated(body, 0).write(tmp_path, 1)).findings
    assert finding.kind == "tiny_launches"
    assert ["torch.compile" in finding.advice, "replay" in finding.advice] == [not is_done] * 2


def test_the_tables_of_samples_and_compilations(capture, results):
    def table(body, name):
        words = "--pid", results[body].process.pid, "--table", name, "--format", "json"
        return json.loads(wavetap("analyze", capture, *words).stdout)

    top = table(metrics, "host")[0]
    assert (top["cause"], top["function"]) == ("host", "roc_curve")
    assert [(row["site"], row["repeat"]) for row in table(recompile, "compilations")] == [
        ("train.py:31", False),
        ("train.py:31", True),
    ]


@pytest.mark.parametrize(
    ("state", "kind"), [("runnable", "cpu_starved"), ("running", "data_loading")]
)
def test_idle_workers_are_not_blamed_for_a_job_that_lacks_processors(state, kind, tmp_path):
    def body(program, step):
        program.work(15_000, "train.py:29:<module>", state=state)  # Hidden by the GPU's work.
        program.work(50_000, "train.py:28:<module>", NEXT, QUEUE, state="blocked")
        train(program)

    simulated(body, 0).write(tmp_path, 1)
    worker = Program()
    worker.work(3_000_000, WORKER, QUEUE, state="blocked")
    (finding,) = analysis_of(worker.write(tmp_path, 2, parent=1)).findings
    assert finding.kind == kind and ("time to spare" in finding.title) == (kind == "data_loading")
