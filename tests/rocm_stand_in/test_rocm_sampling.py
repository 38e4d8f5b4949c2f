"""PC sampling, saved code objects and streamed counters, through the stand-in SDK."""

import csv
import json
from pathlib import Path
from urllib.parse import quote

import pytest
from support.commands import query, wavetap
from support.rocm_counters import COUNTERS
from support.rocm_sampling import Script
from support.rocm_stand_in import EPOCH

HOST_TRAP = ["--pc-sampling-method=host_trap", "--pc-sampling-unit=time"]
STOCHASTIC = ["--pc-sampling-method=stochastic", "--pc-sampling-unit=cycles"]
PIPES = [
    "valu",
    "matrix",
    "lds",
    "lds_direct",
    "scalar",
    "vmem_tex",
    "flat",
    "exp",
    "misc",
    "brmsg",
]
ARBITER = ["dual_issue_valu", *(f"arb_state_{s}_{p}" for s in ("issue", "stall") for p in PIPES)]
# What programs/rocm_stand_in/sample_generator.cpp puts into every sample.
PLACE = {
    "hw_id": {
        **{"chiplet": 33, "wave_id": 66, "simd_id": 3, "pipe_id": 9, "cu_or_wgp_id": 10},
        **{"shader_array_id": 1, "shader_engine_id": 17, "workgroup_id ": 67, "vm_id": 35},
        **{"queue_id": 11, "microengine_id": 2},
    },
    "pc": {"code_object_id": 7, "code_object_offset": 0x1A04},
    "exec_mask": 0xFFFF0000FFFF0001,
    "timestamp": EPOCH + 5,
    "dispatch_id": 1,
    "corr_id": {"internal": 501, "external": 0},
    "wrkgrp_id": {"x": 142, "y": 3, "z": 4},
    "wave_in_grp": 13,
}
MEMORY = {"load": 33, "store": 34, "bvh": 5, "sample": 35, "ds": 36, "km": 17}
NEWER_MEMORY = {"async": 37, "tensor": 38, "xnack": 39}


def json_samples(recording, method):
    (entry,) = json.loads(recording.capture.with_name("run_results.json").read_text()).popitem()[1]
    return [sample["record"] for sample in entry["buffer_records"][f"pc_sample_{method}"]]


def csv_rows(recording, method):
    with recording.capture.with_name(f"run_pc_sampling_{method}.csv").open() as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def host_trap(rocm, tmp_path_factory):
    library = tmp_path_factory.mktemp("code") / "lib 100%.so"
    library.write_bytes(b"host code|device code|more host code")
    uri = f"file://{quote(str(library))}"
    script = Script().load(7, content=b"in\0memory").load(8, uri=f"{uri}#offset=0xa&size=11")
    script.load(9, 1, uri=uri).load(10, uri=f"{uri}.gone").load(11, uri=f"{uri}#offset=9&size=99")
    script.run("add 0").sample("host_trap", "nowhere", "invalid", "invalid", dropped=5)
    script.step("pause").sample("host_trap").step("resume").sample("host_trap", gpu=1)
    return script.record(rocm, *HOST_TRAP, "--pc-sampling-interval=100", "-f", "csv", "json")


def test_host_trap_samples_are_kept_while_recording_is_on(host_trap):
    assert "sampling 901: 2 3 100\nsampling 902: 2 3 100\n" in host_trap.stdout
    assert host_trap.rows(
        """SELECT type_index, dispatch_id, correlation_id, code_object, code_offset, stall_reason,
            issued, count FROM pc_samples JOIN devices USING (device) ORDER BY ALL"""
    ) == [
        (0, 1, 501, 7, 0x1A04, None, None, 1),
        (0, None, None, None, 0x1A04, None, None, 1),
        (1, 1, 501, 7, 0x1A04, None, None, 1),
    ]


def test_dropped_samples_are_a_problem_and_invalid_ones_a_note(host_trap):
    verdicts = json.loads(wavetap("check", host_trap.capture, "--format=json", status=1).stdout)
    assert "PC samples dropped by the driver or the vendor's library: 5" in verdicts[0]["problems"]
    assert "PC samples left out because the hardware marked them invalid: 2" in verdicts[0]["notes"]


def test_no_count_of_lost_samples_is_not_a_count_of_none(rocm, tmp_path):
    script = Script().load(7, content=b"code").run("add 0").sample("host_trap")
    options = [*HOST_TRAP, "--pc-sampling-interval=100", "--kernel-include-regex=scale"]
    recording = script.record(rocm, *options)
    assert "no effect on AMD's PC samples" in recording.stderr
    assert "no effect" not in wavetap("record", "--echo", *options).stderr  # It may be NVIDIA's.
    wavetap("convert", recording.capture, "-f", "parquet", "-d", tmp_path)
    for trace in (recording.capture, tmp_path):
        verdict = json.loads(wavetap("check", trace, "--format=json").stdout)[0]
        assert verdict["lost"] is None and "PC samples were lost" in " ".join(verdict["notes"])


def test_code_objects_are_saved_whole_or_missed_aloud(host_trap):
    files = host_trap.rows("SELECT code_object, file FROM code_objects")
    assert {id_: file and Path(file).read_bytes() for id_, file in files} == {
        7: b"in\0memory",
        8: b"device code",
        9: b"host code|device code|more host code",
        10: None,
        11: None,
    }
    assert all(f"not recorded: code object {id_}," in host_trap.stderr for id_ in (10, 11))


def test_host_trap_samples_reach_rocprofv3s_files(host_trap):
    header, *rows = csv_rows(host_trap, "host_trap")
    assert ",".join(header) == (
        "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id"
    )
    start = [str(EPOCH + 5), str(PLACE["exec_mask"])]
    assert sorted([*row[:3], row[5]] for row in rows) == [
        [*start, "0", "0"],
        *[[*start, "1", "501"]] * 2,
    ]
    assert json_samples(host_trap, "host_trap").count(PLACE) == 2


@pytest.mark.parametrize(("version", "samples"), [("1.1.0", "samples-7.1"), ("1.3.2", "samples")])
@pytest.mark.soak_after(1)
def test_every_bit_of_a_stochastic_sample_keeps_its_name(rocm, version, samples):
    is_new = samples == "samples"
    script = Script(version, samples=samples).run("add 0")
    script.sample("stalled", *ARBITER, *["sampling_lock_error"] * is_new)
    recording = script.record(rocm, *STOCHASTIC, "--pc-sampling-interval=4096", "-f", "csv", "json")
    assert "sampling 901: 1 2 4096" in recording.stdout
    assert "PC samples on GPU 1, which offers host_trap by time, from 1 to" in recording.stderr

    stalled, *issued = json_samples(recording, "stochastic")
    memory = MEMORY | (NEWER_MEMORY if is_new else dict.fromkeys(NEWER_MEMORY, 0))
    assert stalled == PLACE | {
        **{"wave_issued": 0, "inst_type": "TYPE_15", "wave_cnt": 12, "flags": {"has_mem_cnt": 1}},
        "snapshot": {"stall_reason": "REASON_3", **dict.fromkeys([*ARBITER, "lck_err"], 0)},
        "memory_counters": {f"{name}_cnt": count for name, count in memory.items()},
    }
    set_bits = [[name for name, bit in one["snapshot"].items() if bit == 1] for one in issued]
    assert set_bits == [[name] for name in [*ARBITER, *["lck_err"] * is_new]]
    assert {(one["wave_issued"], "memory_counters" in one) for one in issued} == {(1, False)}
    header, first, *_ = csv_rows(recording, "stochastic")
    assert dict(zip(header[6:], first[6:], strict=True)) == {
        "Wave_Issued_Instruction": "0",
        "Instruction_Type": "TYPE_15",
        "Stall_Reason": "REASON_3",
        "Wave_Count": "12",
    }
    if is_new:
        packed = "SELECT hardware_id, arbiter_state >> 5 AS a, memory_counters FROM pc_samples"
        written = recording.capture.with_name("run_results.json")
        assert [tuple(row.values()) for row in query(written, packed)] == recording.rows(packed)


def test_an_interval_that_the_gpu_does_not_offer_costs_only_the_samples(rocm):
    recording = Script().run("add 0").record(rocm, *STOCHASTIC, "--pc-sampling-interval=1000")
    assert "stochastic by cycles, from 256 to 1048576, a power of two" in recording.stderr
    assert "sampling" not in recording.stdout
    assert "there are no PC samples" in recording.stderr
    assert recording.value("SELECT count(*) FROM kernels") == 1


def test_streamed_counters_are_spread_over_their_kernel(rocm):
    script = Script().run("add 0", "scale 0", "add 1 lossy").step("pause").run("add 0")
    recording = script.record(
        rocm,
        *["--spm", "SQ_WAVES", "SQ_INSTS:device=1", "TCC_HIT:device=0"],
        *["--spm-sample-interval=4096", "--kernel-include-regex=add", "--marker-trace"],
    )
    assert "streaming 901: 4096\nstreaming 902: 4096\n" in recording.stdout
    assert "TCC_HIT among the streamed counters on GPU 0, which cannot stream" in recording.stderr
    assert "gaps in the streamed counters, where the GPU's buffer overflowed: 1" in recording.stderr

    kernels = recording.rows("SELECT dispatch_id, device, start_ns, end_ns FROM kernels ORDER BY 1")
    wanted = [
        (
            device,
            name,
            f"DIMENSION_INSTANCE=0,DIMENSION_XCC={xcc}",
            1000 * list(COUNTERS).index(name) + 10 * interval + xcc,
            start + round((end - start) * interval / 4),
        )
        for dispatch, device, start, end in kernels
        for name in {1: ["SQ_WAVES"], 2: [], 3: ["SQ_INSTS", "SQ_WAVES"]}[dispatch]
        for xcc in range(2)
        for interval in range(1, 5)
        if (dispatch, xcc, interval) != (3, 1, 3)
    ]
    assert len(wanted) == 22
    found = "SELECT device, name, instance, value, time_ns FROM samples ORDER BY ALL"
    assert recording.rows(found) == wanted


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["SQ_WAVES", "TCC_HIT:device=0"], "no GPU here can stream TCC_HIT:device=0"),
        (["SQ_WAVES", "--spm-sample-interval=16"], "must be from 32 to 65504"),
    ],
)
def test_what_cannot_be_streamed_is_refused_before_the_launch(rocm, options, cause):
    refused = Script().record(rocm, f"--rocm-root={rocm.root}", "--spm", *options, status=2)
    assert cause in refused.stderr
    assert "done" not in refused.stdout
