"""Each verdict, on made-up counters of both vendors and on the launch facts of real jobs."""

import json
import random
from dataclasses import replace

import pytest
from support.commands import CORPUS, needs_corpus, wavetap
from support.counted_kernels import H200, MI300X, Counted, verdict_rows, write_counted
from support.cuda_runs import saved_run

from wavetap.analysis.hardware.stalls import explain
from wavetap.schema.diagnosis import MEASURES
from wavetap.schema.metrics import FLOPS

PEAK = "avg.pct_of_peak_sustained_elapsed"
ALL_NVIDIA = [name for row in MEASURES.values() for way in row.nvidia for name in way.counters]
ALL_AMD = [name for row in MEASURES.values() for way in row.amd for name in way.counters]


def on_nvidia(memory=0.1, l1=0.1, shared=0.0, vector=0.1, matrix=0.0, active=1.0, **shares):
    """Loads are of the time with work. The kernel takes a millisecond."""
    get, sectors, wavefronts = shares.get, 1e8, "l1tex__data_pipe_lsu_wavefronts"
    loads = {
        f"{wavefronts}.{PEAK}": l1 + shared,
        f"{wavefronts}_mem_shared.sum.pct_of_peak_sustained_elapsed": shared,
        f"sm__issue_active.{PEAK}": vector,
        f"sm__pipe_tensor_cycles_active.{PEAK}": matrix,
        f"sm__cycles_active.{PEAK}": 1,
    }
    return dict.fromkeys([*ALL_NVIDIA, *FLOPS["fp32"][1]], 0) | {
        **{name: 100 * load * active for name, load in loads.items()},
        f"gpu__dram_throughput.{PEAK}": 100 * memory,
        "dram__bytes_read.sum": memory * 4.8e9,
        "sm__warps_active.avg.pct_of_peak_sustained_active": 100 * get("occupancy", 0.9),
        "smsp__average_warps_issue_stalled_long_scoreboard_per_issue_active.ratio": get(
            "waiting", 0
        ),
        "smsp__average_warp_latency_per_inst_issued.ratio": 1,
        "smsp__thread_inst_executed_pred_on_per_inst_executed.ratio": 32 * get("lanes", 1),
        "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum": get("conflicts", 0),
        f"{wavefronts}_mem_shared.sum": 1,
        "l1tex__t_sectors.sum": sectors,
        "l1tex__t_sectors_pipe_lsu_mem_local_op_ld.sum": sectors * get("local", 0),
        "lts__t_sectors_srcunit_tex.sum": sectors * get("from_l2", 0.1),
        "smsp__sass_sectors_mem_global.sum": sectors,
        "smsp__sass_data_bytes_mem_global.sum": 32 * sectors * get("used", 1),
        "smsp__sass_inst_executed_op_global.sum": sectors / get("sectors_an_access", 32),
        "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum": get("fused", 0),
    }


def on_amd(memory=0.1, l1=0.1, shared=0.0, vector=0.1, matrix=0.0, active=1.0, **shares):
    get, busy = shares.get, 2.1e6 * 304 * active
    wave_cycles = busy * 8 * get("occupancy", 0.9)
    return dict.fromkeys([*ALL_AMD, *FLOPS["fp32"][2]], 0) | {
        "GRBM_GUI_ACTIVE": 8 * 2.1e6,
        "SQ_BUSY_CU_CYCLES": busy,
        "FETCH_SIZE": memory * 5.3e9 / 1024,
        "TCP_TOTAL_CACHE_ACCESSES_sum": busy * l1,
        "TCP_TOTAL_ACCESSES_sum": busy * l1 * max(4 * get("used", 1), 1),
        "TA_TOTAL_WAVEFRONTS_sum": busy * l1 * get("used", 1) / 16,
        "TA_BUFFER_WAVEFRONTS_sum": busy * l1 * get("local", 0) / 16,
        "TCP_TCC_READ_REQ_sum": busy * l1 * get("from_l2", 0.1),
        "SQ_LDS_IDX_ACTIVE": busy * shared,
        "SQ_LDS_BANK_CONFLICT": busy * shared * get("conflicts", 0),
        "SQ_ACTIVE_INST_VALU": busy * vector,
        "SQ_THREAD_CYCLES_VALU": busy * vector * 64 * get("lanes", 1),
        "SQ_VALU_MFMA_BUSY_CYCLES": 4 * busy * matrix,
        "SQ_WAVE_CYCLES": wave_cycles,
        "SQ_WAIT_ANY": wave_cycles * get("waiting", 0),
        "SQ_INSTS_VALU_FMA_F32": get("fused", 0) / 64,
    }


WAITS, PRODUCT = {"waiting": 0.9}, {"fused": 1e10, "vector": 0.5}
# A kernel's name begins with its one verdict.
CASES = {
    "uncoalesced": ({"used": 1 / 8, "l1": 0.6}, {}),
    "uncoalesced, which fills memory": ({"used": 1 / 8, "memory": 0.9}, {}),
    "at_limit, as caches use all that memory gives": ({"used": 1 / 8, "vector": 0.95}, {}),
    "bank_conflicts": ({"shared": 0.85, "conflicts": 0.9}, {}),
    "at_limit, so that conflicts cost nothing": (
        {"shared": 0.4, "conflicts": 0.9, "memory": 0.9},
        {},
    ),
    "divergence": ({"vector": 0.9, "lanes": 0.25}, {}),
    "no_matrix_units": (PRODUCT | {"shared": 0.6}, {}),
    "at_limit, a polynomial and no product": (PRODUCT | {"vector": 0.9, "l1": 0.01}, {}),
    "small_grid": ({"active": 0.03, "memory": 0.02, **WAITS}, {"blocks": 4}),
    "occupancy, by registers": (WAITS | {"occupancy": 0.2}, {"registers": 200}),
    "occupancy, by shared memory": (WAITS | {"occupancy": 0.2}, {"shared_bytes": 60_000}),
    "occupancy, by block size": (WAITS | {"lanes": 1 / 8}, {"threads": 8, "blocks": 10**6}),
    "latency": (WAITS, {}),
    "at_limit, a library's product": ({"matrix": 0.9, "occupancy": 0.12}, {"registers": 232}),
    "none, fused attention": (WAITS | {"matrix": 0.4, "occupancy": 0.12}, {"registers": 255}),
    "none, too brief to fill the GPU": (WAITS, {"ns": 5_000, "blocks": 4}),
    "none, one thread issues": ({"matrix": 0.4, "vector": 0.6, "lanes": 0.3}, {}),
    "none, over before a cure could show": ({"shared": 0.85, "conflicts": 0.9}, {"ns": 2_200}),
    "none, not counted": ({"active": 0, "memory": 0}, {"threads": 32, "registers": 200}),
    "none, fairly busy": (WAITS | {"memory": 0.65}, {}),
}
ONLY_NVIDIA = {
    "spills": (PRODUCT | {"l1": 0.8, "local": 0.9}, {"local_bytes": 512}),
    "none, all read one value": ({"used": 1 / 8, "sectors_an_access": 1, "l1": 0.6}, {}),
    "at_limit, with loads by TMA": ({"used": 1 / 8, "from_l2": 50, "memory": 0.9}, {}),
}
ONLY_AMD = {"none, buffer loads": ({"l1": 0.6, "local": 1}, {"local_bytes": 512})}


@pytest.mark.parametrize(
    ("gpu", "counters", "own"),
    [(H200, on_nvidia, ONLY_NVIDIA), (MI300X, on_amd, ONLY_AMD)],
    ids=["nvidia", "amd"],
)
def test_each_kernel_gets_its_verdict_and_no_other(tmp_path, gpu, counters, own):
    kernels = [
        Counted(name, counters(**given), **launch)
        for name, (given, launch) in (CASES | own).items()
    ]
    for kernel in kernels:
        if "FETCH_SIZE" in kernel.counters:
            kernel.counters = {name: n * kernel.ns / 1e6 for name, n in kernel.counters.items()}
    rows = verdict_rows(write_counted(tmp_path, gpu, kernels))
    expected = [
        (k.name, k.name.partition(",")[0]) for k in kernels if not k.name.startswith("none")
    ]
    assert sorted((row["kernel"], row["kind"]) for row in rows) == sorted(expected)
    for row in rows:
        assert (
            row["kind"] != "occupancy"
            or f"Limited{row['kernel'].partition(',')[2]}" in row["evidence"]
        )
        assert row["advice"] and row["gain_ns"] == pytest.approx(row["gain_percent"] * 1e4, abs=600)


def test_passes_are_joined_and_kernels_ranked_by_the_time_of_all_their_launches(tmp_path):
    counters = list(on_amd(shared=0.8, conflicts=0.75, memory=0.4).items())
    for number in range(3):
        own = dict(counters[number::3])
        kernels = [Counted("long", own, 1_500_000), Counted("often", own), *[Counted("often")] * 9]
        write_counted(tmp_path / f"pass_{number}", MI300X, kernels, pid=number + 1)
    rows = verdict_rows(tmp_path)
    assert [(row["kernel"], row["launches"], row["gpu_ns"]) for row in rows] == [
        ("often", 10, 10**7),
        ("long", 1, 1_500_000),
    ]
    assert "take 4 times as long" in rows[0]["evidence"] and rows[0]["gain_percent"] == 59.9
    assert (
        json.loads(wavetap("analyze", tmp_path, "--table=verdicts", "--format=json").stdout) == rows
    )
    assert (
        "often, grid 10000, block 256: 10.00 ms in 10 launches"
        in wavetap("analyze", tmp_path).stdout
    )
    alone = wavetap("counters", "--verdicts", tmp_path / "pass_0")
    assert "directory that holds all passes" in alone.stderr


def test_the_cycles_that_amds_profiler_adds_do_not_hide_a_limit(tmp_path):
    counters = {name: count / 10 for name, count in on_amd(matrix=0.9).items()}
    counters["GRBM_GUI_ACTIVE"] *= 2.5
    (row,) = verdict_rows(write_counted(tmp_path, MI300X, [Counted("k", counters, 100_000)]))
    assert "90% of the peak of the matrix units" in row["evidence"]


def test_launch_facts_alone_give_only_what_is_certain(tmp_path):
    kernels = [
        Counted("small_grid", blocks=8),
        Counted("occupancy, in one warp", threads=32, shared_bytes=200_000),
        Counted("occupancy, of single threads", threads=1),
        Counted("spills", registers=255, local_bytes=2048),
        Counted("flash_fwd_kernel", threads=128, registers=255, local_bytes=376),
        Counted("at::cuda::(anonymous namespace)::spin_kernel(long)", blocks=1, threads=1),
        Counted("void barrier_on_stream_kernel_threadgroup<1>(int)", blocks=1),
        Counted("a brief one", blocks=8, ns=50_000),
        Counted("ncclDevKernel_AllReduce_Sum_f32_RING_LL", blocks=8),
        Counted("whole replay of graph 1", blocks=0, threads=0),
        Counted("large tiles", threads=384, registers=168, shared_bytes=220_000),
        Counted("a stack for printf", local_bytes=2048),
    ]
    once = [Counted("small_grid, long", blocks=1, ns=10**7), Counted("interrupted", blocks=1)]
    rows = verdict_rows(write_counted(tmp_path / "alone", H200, kernels * 3 + once))
    assert {(row["kernel"], row["kind"]) for row in rows} == {
        (kernel.name, kernel.name.partition(",")[0]) for kernel in [*kernels[:4], once[0]]
    }
    without_gain = {row["kernel"] for row in rows if row["gain_ns"] is None}
    assert without_gain == {"spills", "occupancy, in one warp"}
    together = [replace(once[0], start_ns=10**6), Counted("other", ns=10**7, start_ns=10**6)]
    assert not verdict_rows(write_counted(tmp_path / "together", H200, together))


def test_analyze_leaves_out_a_kernel_that_is_brief_in_each_of_many_processes(tmp_path):
    kernels = [Counted("small", blocks=8), Counted("large", ns=10**8)]
    for pid in range(1, 5):
        capture = write_counted(tmp_path, H200, kernels * 3, pid)
    assert [row["kernel"] for row in verdict_rows(capture)] == ["small"]
    assert "small_grid" not in wavetap("analyze", capture).stdout


def test_a_limit_in_double_precision_is_named_also_where_the_grid_is_unknown(tmp_path):
    counters = on_nvidia() | {f"sm__pipe_fp64_cycles_active.{PEAK}": 86}
    (row,) = verdict_rows(write_counted(tmp_path, H200, [Counted("k", counters, blocks=0)]))
    assert (row["kind"], row["grid"]) == ("at_limit", "unknown")
    assert "FP64" in row["evidence"] and "use float" in row["advice"]


@pytest.mark.soak
def test_a_trace_without_verdicts_says_so_and_why(tmp_path):
    shown = wavetap("counters", "--verdicts", saved_run("spm_bursts", tmp_path).capture)
    assert shown.stdout == "No kernel has a verdict.\n"
    assert "--pmc-preset diagnose" in shown.stderr and "streamed counters" in shown.stderr


@pytest.mark.parametrize(
    "job",
    [
        *["job_gpt_fp32", "problem_healthy", "job_compiled_healthy", "job_generate_healthy"],
        *["job_graphed_healthy", "job_gpt_attention", "job_vision_starved", "ranks_fsdp"],
    ],
)
@pytest.mark.soak_after(1)
def test_the_libraries_kernels_in_real_jobs_get_no_flaw(job, tmp_path):
    assert not verdict_rows(saved_run(job, tmp_path).capture)


@needs_corpus
@pytest.mark.soak
def test_a_published_resnet_normalises_64_channels_in_64_blocks():
    rows = verdict_rows(CORPUS / "kineto/mi300x-ddp-resnet18")
    assert {(row["kind"], row["grid"], "batch_norm" in row["kernel"]) for row in rows} == {
        ("small_grid", "64", True)
    }


@pytest.mark.soak
def test_a_real_roofline_shows_kernels_at_their_limit(tmp_path):
    rows = verdict_rows(saved_run("pmc_roofline", tmp_path).capture)
    assert [(row["kernel"], row["kind"], "memory" in row["evidence"]) for row in rows] == [
        ("read_gib", "at_limit", True),
        ("multiply_add", "at_limit", False),
        ("fill_cache", "at_limit", True),
    ]


def test_real_pc_samples_of_another_run_give_the_line(tmp_path):
    sampled = saved_run("pc_slow_line", tmp_path / "sampled").capture
    counted = write_counted(tmp_path, H200, [Counted("chase", on_nvidia(**WAITS))])
    (row,) = verdict_rows(counted, sampled)
    assert row["line"].endswith("measured.cu:55") and "waiting for a load" in row["evidence"]


@needs_corpus
@pytest.mark.soak
def test_a_published_thread_trace_gives_the_instruction(tmp_path):
    (traced,) = (CORPUS / "att/mi350-wave-32se").glob("ui_output_*")
    name = json.loads(wavetap("hotspots", traced, "--format=json").stdout)[0]["kernel"]
    kernel = Counted(name, on_amd(shared=0.8, conflicts=0.9))
    (row,) = verdict_rows(write_counted(tmp_path, MI300X, [kernel]), traced)
    assert "access to shared memory is `ds_" in row["evidence"]


@pytest.mark.soak
def test_samples_show_spills_where_amd_has_no_counter(tmp_path):
    kernel = Counted("k", on_amd(memory=0.6), local_bytes=512)
    capture = write_counted(tmp_path, MI300X, [kernel])
    (tmp_path / "1_kernel_trace.csv").write_text(
        "Kind,Agent_Id,Queue_Id,Dispatch_Id,Kernel_Name,Correlation_Id,Start_Timestamp,"
        "End_Timestamp\nKERNEL_DISPATCH,1,1,1,k,1,1,9\n"
    )
    assert not verdict_rows(capture)
    write_samples(tmp_path, "scratch_load_dword v1", "v_add_f32 v1")
    (row,) = verdict_rows(tmp_path)
    assert (row["kind"], row["line"], round(row["gain_percent"])) == ("spills", "k.py:7", 75)


def write_samples(folder, common, rare):
    (samples := folder / "1_pc_sampling_stochastic.csv").write_text(
        "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id,"
        "Wave_Issued_Instruction,Instruction_Type,Stall_Reason,Wave_Count\n"
        + "".join(f"1,1,1,{text},k.py:7,1,0,,mio_throttle,1\n" for text in [common] * 3 + [rare])
    )
    return samples


@pytest.mark.parametrize(
    ("reason", "instruction", "words"),
    [
        ("mio_throttle", "@P0 LDG.E R2, desc[UR4][R2.64]", "strided"),
        ("mio_throttle", "LDS.128 R4, [R0]", "bank conflicts"),
        ("mio_throttle", "MUFU.EX2 R4, R4", "special functions such as exp"),
        ("mio_throttle", "REDUX UR4, R2", "of every kind"),
        ("lg_throttle", "STL.64 [R1+0x8], R4", "spilled"),
        ("arbiter_win_ex_stall", "global_load_dword v1, v[2:3], off", "strided"),
        ("memory_unit_busy", "scratch_store_dword off, v1, s32", "spilled"),
        ("waitcnt", "s_waitcnt vmcnt(0)", "accesses to global memory"),
        ("waitcnt", "s_waitcnt lgkmcnt(0)", "earlier LDS accesses"),
    ],
)
def test_a_stall_is_explained_by_its_instruction(reason, instruction, words):
    assert words in explain(reason, instruction)


def test_hotspots_do_not_blame_shared_memory_for_a_global_load(tmp_path):
    samples = write_samples(tmp_path, "LDG.E R2", "STS [R1]")
    for by in ("instruction", "line", "stall"):
        rows = json.loads(wavetap("hotspots", samples, "--by", by, "--format=json").stdout)
        assert "global memory" in rows[0]["explanation"] and "shared" not in rows[0]["explanation"]


def test_diff_shows_the_counters_and_verdicts_that_a_cure_changed(tmp_path):
    before = Counted("k", on_nvidia(shared=0.85, conflicts=0.9))
    after = Counted("k", on_nvidia(shared=0.1, memory=0.9), ns=200_000)
    sides = [write_counted(tmp_path / str(k.ns), H200, [k] * 3) for k in (before, after)]
    rows = json.loads(wavetap("diff", *sides, "--format=json", "--fail-above=3").stdout)
    found = {row["name"]: row for row in rows}
    assert {name: row["verdict"] for name, row in found.items() if row["kind"] == "verdict"} == {
        "bank_conflicts in k": "vanished",
        "at_limit in k": "appeared",
    }
    conflicts = found["l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum in k"]
    figures = [conflicts[key] for key in ("verdict", "change_percent", "base_value", "new_value")]
    assert figures == ["lower", -100, pytest.approx(0.9), 0]
    assert found["l1tex__t_sectors.sum in k"]["verdict"] == "unclear"
    assert "0.9 > 0  l1tex__data_bank_conflicts" in wavetap("diff", *sides).stdout


@pytest.mark.parametrize("gpu", [H200, MI300X, {}], ids=["nvidia", "amd", "unknown"])
@pytest.mark.soak_after(1)
def test_any_counters_give_sound_rows(tmp_path, gpu):
    generator, names = random.Random(0), [*on_nvidia(), *on_amd()]
    values = [0, 1, 50, 1e9, 1e300, -5, float("nan"), float("inf")]
    kernels = [
        Counted(
            f"k\x1b{number}",
            {name: generator.choice(values) for name in names if generator.random() < kept},
            *(generator.choice([0, 1, 64, 1000, 60_000]) * scale for scale in (100, 1, 1, 1, 9, 1)),
        )
        for number, kept in enumerate([0.1, 0.5, 1] * 60)
    ]
    capture = write_counted(tmp_path, gpu, kernels)
    gains = [row["gain_percent"] or 0 for row in verdict_rows(capture)]
    assert 0 <= min(gains) <= max(gains) <= 100
    assert "\x1b" not in wavetap("counters", "--verdicts", capture).stdout
