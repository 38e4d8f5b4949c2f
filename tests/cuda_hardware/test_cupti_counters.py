"""--pmc on NVIDIA. In the stand-in, a block takes 10 ns and adds its name's length to a metric."""

import json
from collections import Counter

import pytest
from support.commands import refusal, wavetap
from support.cuda_stand_in import PROGRAM, pc_sampling, real_cupti
from support.driven import Driven, attach_during
from support.verdicts import verdicts

from wavetap.common.isolation import isolated
from wavetap.devices.cupti_metrics import RANGE_PROFILER, ChipMetrics, CuptiHost
from wavetap.schema.diagnosis import MEASURES
from wavetap.schema.metrics import DURATION_COUNTER, QUANTITIES, formula_from

READ, WRITTEN, CYCLES = "dram__bytes_read.sum", "dram__bytes_write.sum", "sm__cycles_active.avg"
THROUGHPUT = "sm__throughput.avg.pct_of_peak_sustained_elapsed"
HIT_RATE = "lts__t_sector_hit_rate.pct"
VALUES = f"""SELECT k.name, k.grid_x, k.device, c.name, coalesce(c.value::TEXT, c.unavailable)
    FROM counters c LEFT JOIN kernels k ON k.id = c.kernel_event_id
    WHERE c.name != '{DURATION_COUNTER}' ORDER BY c.dispatch_id, c.name"""


def measured(kernel, blocks, *names, device=0):
    return [(kernel, blocks, device, name, f"{blocks * len(name)}.0") for name in sorted(names)]


def test_plain_tracing_hears_no_launch_and_loads_no_profiler(stand_in, tmp_path):
    told = "print(cuda.stand_in_callbacks(), 'nvperf' in open('/proc/self/maps').read())"
    recording = stand_in.record(tmp_path, [], "launch('a'); launch('b')", told)
    # A module's loading, cuProfilerStart, both stops of the profiler, and cuMemAllocManaged.
    assert recording.stdout == "5 False\n"
    # The stand-in numbers every kernel 1.
    assert recording.counts("kernels", "dispatch_id") == {1: 2}


def test_several_passes_in_one_run_give_each_launch_one_true_row(stand_in, tmp_path):
    asked = [
        "dram__bytes_read",
        READ,
        "sm__throughput",
        "lts__t_sector_hit_rate",
        "dram__bytes_red",
    ]
    program = "for way in range(4): launch('_Z5spillPfi', way + 1, 20 * (way == 1), way)"
    recording = stand_in.record(
        tmp_path,
        ["--pmc", *asked],
        program,
        "launch('invalid')",
        "print(sessions())",
        parts="traces_replays",
    )
    assert recording.stdout == "0\n"
    assert "no counter dram__bytes_red (did you mean dram__bytes_read?)" in recording.stderr
    kernel = "spill(float*, int)"
    assert recording.rows(VALUES) == [
        row
        for blocks in (1, 2, 3, 4)
        for row in [
            *measured(kernel, blocks, READ),
            (kernel, blocks, 0, "dram__bytes_red", "this GPU has no such counter"),
            (kernel, blocks, 0, HIT_RATE, "CUPTI gave no number"),
            *measured(kernel, blocks, THROUGHPUT),
        ]
    ]
    assert recording.rows(
        """SELECT dispatch_id, duration_ns, stream, grid_z, block_x, shared_bytes, registers,
        local_bytes > 0, tid = pid FROM kernels ORDER BY start_ns"""
    ) == [
        (number, 10 * number, stream, 3, 4, 1024, 32, True, True)
        for number, stream in enumerate([7, 20, 7, 8], 1)
    ]
    assert (
        recording.value("SELECT min(value::INT) FROM arguments WHERE name = 'counter_passes'") > 7
    )
    assert not verdicts(recording.capture)[0].problems


def test_launches_share_a_session_that_ends_only_while_the_gpu_is_idle(stand_in, tmp_path):
    recording = stand_in.record(
        tmp_path,
        ["--pmc", READ, "--kernel-include-regex", "chosen"],
        "for blocks in range(1, 21): launch('chosen', blocks); launch('plain'); graph()",
        "print(cuda.stand_in_range_sessions_begun())",
        # The stand-in aborts if a session ends before its context's work, or after its context.
        "cuda.stand_in_host_function(); time.sleep(0.5); print(sessions()); cuda.stand_in_let_go()",
        "launch('chosen', 21); capture(20, True); time.sleep(0.5); capture(20, False)",
        "use(0, 1); launch('chosen', 22); destroy(); use(0, 0); launch('chosen', 23)",
        "launch('plain'); import signal; signal.alarm(20)\nwhile sessions(): time.sleep(0.01)",
    )
    begun, kept = map(int, recording.stdout.split())
    assert begun < 5 and kept == 1  # One has begun, unless the machine stalled.
    assert recording.rows(VALUES) == [
        row for blocks in range(1, 24) for row in measured("chosen", blocks, READ)
    ]
    assert recording.counts("kernels")["plain"] == 21


def test_launches_that_are_counted_in_a_row_let_the_records_be_completed(stand_in, tmp_path):
    code = "cuda.stand_in_launches(b'slow', 40); print(cuda.stand_in_forced_flushes())"
    assert int(stand_in.record(tmp_path, ["--pmc", READ], code).stdout) >= 3


def test_another_threads_copies_wait_for_a_counted_launch_and_a_forced_flush(stand_in, tmp_path):
    recording = stand_in.record(
        tmp_path,
        ["--pmc", READ],
        "(counted := threading.Thread(target=cuda.stand_in_launches, args=[b'slow', 40])).start()",
        "while counted.is_alive(): cuda.stand_in_copy(); time.sleep(0.0005)",
        "print(cuda.stand_in_forced_flushes(), cuda.stand_in_spoiling_flushes())",
        parts="copies",
    )
    forced, spoiling = map(int, recording.stdout.split())
    assert forced > 0 and spoiling == 0


@pytest.mark.soak
def test_the_exit_does_not_wait_for_work_that_never_ends(stand_in, tmp_path):
    code = "launch('chosen', 1); cuda.stand_in_host_function()"
    recording = stand_in.record(tmp_path, ["--pmc", READ], code)
    assert recording.rows(VALUES) == measured("chosen", 1, READ)


def test_threads_in_several_contexts_on_two_gpus(stand_in, tmp_path):
    options = ["--pmc", READ, f"{CYCLES}:device=1", "--kernel-include-regex", "^chosen"]
    recording = stand_in.record(tmp_path, options, "crowd(40)", parts="two_gpus")
    expected = [
        row
        for thread in range(8)
        for blocks in range(1000 * thread + 1, 1000 * thread + 41, 2)
        for row in measured("chosen", blocks, READ, *[CYCLES] * (thread % 2), device=thread % 2)
    ]
    assert Counter(recording.rows(VALUES)) == Counter(expected)
    assert recording.counts("kernels") == {"chosen": 160, "plain": 160}
    assert recording.value("SELECT count(DISTINCT dispatch_id) FROM kernels") == 320


def test_groups_take_turns_within_the_iterations_and_not_in_a_pause(stand_in, tmp_path):
    job = {"pmc_groups": [[READ], [WRITTEN]], "kernel_iteration_range": "[2-4]"}
    (given := tmp_path / "turns.json").write_text(json.dumps({"jobs": [job]}))
    recording = stand_in.record(
        tmp_path,
        ["-i", given],
        "profile(False); launch('a', 99); profile(True)",
        "for blocks in range(1, 6): launch('a', blocks); launch('b', blocks)",
    )
    (capture,) = tmp_path.rglob("*.wavetap")
    recording.capture = capture
    assert recording.rows(VALUES) == [
        row
        for blocks, name in [(2, READ), (3, WRITTEN), (4, READ)]
        for kernel in "ab"
        for row in measured(kernel, blocks, name)
    ]
    assert recording.counts("kernels") == {"a": 5, "b": 5}


def test_what_cannot_be_measured_says_why_and_a_kill_keeps_the_rest(stand_in, tmp_path):
    recording = stand_in.record(
        tmp_path,
        ["--pmc", READ],
        "launch('early'); launch('ncclDevKernel_AllReduce'); launch('unseen'); graph(); graph()",
        "capture(20, True); launch('node', 1, 20); launch('beside'); capture(20, False)",
        "cuda.cuptiActivityFlushAll(0); launch('good', 3); launch('fatal')",
        parts="taken_at_first",
        status=-9,
    )
    assert {row[0]: row[4] for row in recording.rows(VALUES)} == {
        "early": "another process is using the GPU's counters",
        "ncclDevKernel_AllReduce": "a kernel that waits for other GPUs cannot be run by itself",
        "unseen": "CUPTI measured 0 kernels in this launch",
        "beside": "a graph was being captured meanwhile",
        "good": "60.0",
    }
    assert recording.counts("kernels", where="unfinished") == {"unseen": 1, "fatal": 1}
    assert recording.counts("kernels", where="dispatch_id IS NULL") == {
        "first_node": 2,
        "last_node": 2,
    }
    assert recording.stderr.count("CUDA graphs are traced, but have no counters") == 1
    assert recording.stderr.count("dcgmi profile --pause") == 1


def test_no_kernel_that_may_wait_for_another_gpu_is_replayed(stand_in, tmp_path):
    waiting = [
        "_ZN4vllm26cross_device_reduce_1stageI13__nv_bfloat16Li8EEEvPNS_8RankDataE",
        "_ZN12_GLOBAL__N_126multimem_all_reduce_kernelIfLi16EEEvPT_",
        "_ZN4c10d16symmetric_memory14barrier_kernelEPPjiiim",
        "_ZN7deep_ep9intranode8dispatchILi8EEEvi",
        "_ZN10flashinfer15trtllm_alltoall27computeCountAndIndiceDeviceEPi",
        "kernel_all_gather_gemm",
    ]
    computing = ["triton_poi_fused_all_reduce_mul_0", "_Z4gemmIN4nccl4TypeEEvv"]
    launches = "; ".join(f"launch({name!r})" for name in waiting + computing)
    recording = stand_in.record(tmp_path, ["--pmc", READ], launches)
    measured = """SELECT mangled_name, value NOT NULL FROM counters c
        JOIN kernels k ON k.id = kernel_event_id"""
    assert dict(recording.rows(measured)) == {n: n in computing for n in waiting + computing}


@pytest.mark.parametrize(
    ("part", "reason", "remedy"),
    [
        ("forbidden", "this user may not read", "NVreg_RestrictProfilingToAdminUsers=0"),
        # The launcher must then do without the chip's name.
        ("cuptiDeviceGetChipName", "cuptiDeviceGetChipName answered", "`wavetap doctor` tells"),
    ],
)
@pytest.mark.soak_after(1)
def test_a_refusal_gives_the_remedy_once_and_leaves_the_trace(
    part, reason, remedy, stand_in, tmp_path
):
    recording = stand_in.record(
        tmp_path, ["--pmc", READ], "launch('a'); launch('b'); print(sessions())", parts=part
    )
    assert recording.stdout == "0\n" and recording.stderr.count(remedy) == 1
    assert [(row[0], row[4][: len(reason)]) for row in recording.rows(VALUES)] == [
        ("a", reason),
        ("b", reason),
    ]
    assert recording.counts("kernels", where="duration_ns >= 20000") == {"a": 1, "b": 1}


def test_a_preset_that_cannot_be_planned_without_permission_gives_the_remedy(stand_in, tmp_path):
    options = ["-d", tmp_path, "--cupti", stand_in.library, "--pmc-preset", "memory"]
    told = refusal("record", *options, "--", "true", env=stand_in.environment("forbidden_early"))
    assert "NVreg_RestrictProfilingToAdminUsers=0" in told


def test_a_preset_over_runs_of_the_program_gives_rates_against_the_peaks(stand_in, tmp_path):
    options = ["--pmc-preset", "memory", "--replay-mode", "application"]
    stand_in.record(tmp_path, options, "launch('a', 100)")
    assert len(list(tmp_path.glob("pass_*"))) == 2
    (rates,) = json.loads(wavetap("counters", tmp_path, "--rates", "--format", "json").stdout)
    assert rates["duration_ns"] == 1000 and rates["read_bytes"] == 100 * len(READ)
    assert rates["bytes_per_second"] == pytest.approx(len(READ + WRITTEN) * 1e8)
    assert rates["peak_bytes_per_second"] == pytest.approx(3.35e12, rel=0.01)  # An H100's.


def test_a_diagnosis_measures_three_launches_of_each_shape_in_five_passes(stand_in, tmp_path):
    recording = stand_in.record(
        tmp_path,
        ["--pmc-preset", "diagnose"],
        "for _ in range(5): launch('a', 7); launch('a', 6); launch('b', 7)",
        "for blocks in range(1, 1000): launch('growing', blocks)",
    )
    assert "no counters" not in recording.stderr
    assert recording.counts("kernels") == {"a": 10, "b": 5, "growing": 999}
    is_measured = "id IN (SELECT kernel_event_id FROM counters)"
    steady = recording.counts("kernels", "name || grid_x", f"{is_measured} AND name < 'c'")
    assert steady == {"a7": 3, "a6": 3, "b7": 3}
    growing = recording.counts("kernels", "grid_x", f"{is_measured} AND name = 'growing'")
    assert set(range(1, 17)) < growing.keys() and 512 in growing and len(growing) < 40
    assert recording.counts("counters", "unavailable") == {None: len(growing) * 41 + 9 * 41}
    assert recording.counts("arguments", "value", "name = 'counter_passes'").keys() == {"5"}


@pytest.mark.parametrize("chip", ["GH100", "GA100", "GB100", "GV100", "TU104", "AD102", "GB202"])
@pytest.mark.soak_after(1)
def test_the_real_cupti_knows_every_counter_of_the_verdicts(chip):
    names = [name for row in MEASURES.values() for way in row.nvidia for name in way.counters]

    def passes():
        return ChipMetrics(CuptiHost(str(real_cupti())), chip, RANGE_PROFILER).pass_count(names)

    assert 0 < isolated("CUPTI", passes) <= (13 if chip == "GV100" else 6)


def test_attaching_twice(stand_in, tmp_path):
    options = ["--cupti", stand_in.library]
    with Driven(tmp_path, PROGRAM, ["--on-demand", *options], stand_in.environment()) as program:
        program.do("launch('before')")
        counted = attach_during(program, "one", ["launch('a', 2)"], "--pmc", READ, *options)
        program.do("launch('between')")
        sampled = attach_during(program, "two", ["launch('b', 3)"], *pc_sampling(), *options)
        assert program.do("sessions()") == 0
        program.finish()
    assert counted.rows(VALUES) == measured("a", 2, READ)
    assert sampled.rows("SELECT function, sum(count) FROM pc_samples GROUP BY 1") == [("b", 30)]
    assert sampled.value("SELECT count(file) FROM code_objects") == 1


def test_listing_describing_and_checking(stand_in):
    def avail(*words, **options):
        arguments = ["avail", *words, "--cupti", stand_in.library, "--format", "json"]
        result = wavetap(*arguments, env=stand_in.environment(), **options)
        return json.loads(result.stdout), result.stderr

    listed = avail("--pmc")[0]
    by_name = {row["name"]: row for row in listed}
    assert len(by_name) == len(listed) > 1000 and by_name["dram__bytes_read"]["block"] == "dram"
    assert "bytes read from DRAM" in by_name["dram__bytes_read"]["description"]

    passes, told = avail("pmc-check", "dram__bytes_read", WRITTEN, "sm__throughput", status=1)
    assert [row["counters"] for row in passes] == [f"{READ} {WRITTEN}", THROUGHPUT]
    assert f"{THROUGHPUT} needs more than one pass by itself" in told


def test_the_real_cupti_knows_the_presets_counters():
    names = {
        name for formulas in QUANTITIES.values() for f in formulas for name in f if "__" in name
    }

    def lacking(chip):
        metrics = ChipMetrics(CuptiHost(str(real_cupti())), chip, RANGE_PROFILER)
        known = [name for name in names if metrics.pass_count([name])]
        wanted = QUANTITIES.keys() - {"matrix_xf32"}  # AMD's.
        return {quantity for quantity in wanted if not formula_from(quantity, known)}

    expected = {
        **{chip: {"matrix64", "matrix32", "matrix8", "matrix4"} for chip in ["GV100", "TU104"]},
        "GA100": {"matrix8", "matrix4"},
        **{chip: {"matrix4"} for chip in ["AD102", "GH100"]},
        **{chip: set() for chip in ["GB100", "GB202"]},
    }
    assert isolated("CUPTI", lambda: {chip: lacking(chip) for chip in expected}) == expected
