"""From a capture's samples and saved code to instructions and lines, for both vendors."""

import csv
import gc
import json
import os
import random
import re
import shutil
import tempfile
from contextlib import closing
from pathlib import Path

import pytest
from capture_writer import CaptureWriter
from support.code_objects import (
    GATHER,
    SOURCES,
    compile_code_object,
    disassembly,
    hotspot_rows,
    line_with,
)
from support.commands import FIXTURES, refusal, run, wavetap
from support.cuda_runs import saved_run
from support.rocm_stack import rocm_prefix

from wavetap import open as open_trace
from wavetap.analysis.hardware.hotspots import hotspots
from wavetap.common.isolation import isolated
from wavetap.disassembly import amd, nvidia, programs
from wavetap.readers import read_inputs
from wavetap.schema.capture import CONSTANTS

CUBIN = FIXTURES / "cuda/lines.cubin"
SHAPE = "_Z5shapePf"
WAITCNT = "ROCPROFILER_PC_SAMPLING_INSTRUCTION_NOT_ISSUED_REASON_WAITCNT"
PLACES = "SELECT function, code_offset, instruction, comment FROM pc_samples ORDER BY code_offset"


def sampled(directory, code, samples, kernel=None):
    """A capture with code object 7. A sample is a record's fields, with texts as texts."""
    directory.mkdir(exist_ok=True)
    for number, data in code.items() if isinstance(code, dict) else [(7, code.read_bytes())]:
        (directory / f"100-1.{number}.code").write_bytes(data)
    with CaptureWriter(directory / "100-1.events") as writer:
        if kernel:
            writer.add("Kernel", name=writer.text(kernel), start_ns=1, end_ns=9, dispatch_id=1)
        for sample in samples:
            fields = {k: writer.text(v) if isinstance(v, str) else v for k, v in sample.items()}
            usual = {"code_object": 7, "count": 1, "dispatch_id": CONSTANTS["no_id"], "time_ns": 5}
            writer.add("PcSample", **usual | fields)
    return directory


def resolved(capture):
    with open_trace(capture) as trace:
        return trace.sql(PLACES).fetchall(), trace.notices


def every_address(directory, code_object, instructions):
    return sampled(directory, code_object, [{"code_offset": [i.address for i in instructions]}])


@pytest.mark.parametrize("debugging", ["-g", "-gdwarf-4", "-gline-tables-only"])
def test_every_address_has_llvms_instruction_line_and_inlined_calls(tmp_path, debugging):
    # From a relative path, which the compilation's directory completes.
    options = {"source": "hotspots/kernels.hip", "cwd": SOURCES.parent}
    code = compile_code_object(tmp_path / "k.out", debugging, **options)
    expected = disassembly(code)
    places, notices = resolved(every_address(tmp_path / "capture", code, expected))
    assert not notices and len(expected) > 25
    assert [place[:3] for place in places] == [each[:3] for each in expected]
    addresses = (str(each.address) for each in expected)
    answers = run("llvm-symbolizer-22", "--output-style=JSON", "-e", code, *addresses).stdout
    for (*_, comment), each, answer in zip(places, expected, json.loads(answers), strict=True):
        frames = (f"{frame['FileName']}:{frame['Line'] or '?'}" for frame in answer["Symbol"])
        assert comment == " -> ".join(frames)
        # llvm-objdump prints nothing for line 0, and so seems to go on with the line before.
        assert comment.split(" -> ")[0] in (f"{each.file}:{each.line}", f"{each.file}:?")
    assert max(comment.count(" -> ") for *_, comment in places) == 2


@pytest.mark.rocm
def test_comgr_agrees_with_llvm_objdump(tmp_path, code_object, instructions, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", str(rocm_prefix()))
    monkeypatch.setattr(amd, "objdumps", list)
    places, notices = resolved(every_address(tmp_path, code_object, instructions))
    assert ([place[:3] for place in places], notices) == ([each[:3] for each in instructions], [])


def test_assembly_without_sizes_resolves_and_its_branches_have_distances(tmp_path):
    lines = [".globl k", ".type k,@function", "k:", "again:", "s_nop 1", "s_cbranch_scc0 again"]
    (source := tmp_path / "k.s").write_text("\n".join([*lines, "s_endpgm", ""]))
    target = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx942", "-nogpulib"]
    run("clang-22", *target, source, "-o", code := tmp_path / "k.out")
    start = int(re.search(r"(\w+) T k\n", run("llvm-nm-22", code).stdout)[1], 16)
    places, _ = resolved(sampled(tmp_path / "c", code, [{"code_offset": [start, start + 4]}]))
    assert [place[2] for place in places] == ["s_nop 1", "s_cbranch_scc0 65534"]


@pytest.mark.soak
def test_hotspots_and_exports_of_an_amd_capture(tmp_path, code_object, instructions):
    wait = next(each for each in instructions if each.text.startswith("s_waitcnt vmcnt"))
    load = next(each for each in instructions if each.text.startswith("global_load"))
    stalled = {"stall_reason": WAITCNT, "issued": CONSTANTS["sample_stalled"]}
    samples = [
        {"code_offset": [wait.address] * 5, "dispatch_id": 1, **stalled},
        {"code_offset": wait.address, **stalled},  # Its address tells its kernel.
        {"code_offset": [load.address] * 2, **stalled, "issued": CONSTANTS["sample_issued"]},
        {"code_offset": 0x7F00DEAD0000, "code_object": CONSTANTS["no_id"], **stalled},
        {"code_offset": 2**64 - 4, **stalled},
    ]
    capture = sampled(tmp_path / "capture", code_object, samples, kernel=f"{GATHER}.kd")
    gather = "gather(float*, float const*, int)"
    columns = ["kernel", "instruction", "code_offset", "line", "samples", "percent", "stall_reason"]
    assert [[row[column] for column in columns] for row in hotspot_rows(capture)] == [
        [gather, wait.text, wait.address, wait.line, 6, 75, "waitcnt"],
        [gather, load.text, load.address, line_with("the load", "kernels.hip"), 2, 25, None],
        [None, None, 0x7F00DEAD0000, None, 1, 50, "waitcnt"],
        [None, None, 2**64 - 4, None, 1, 50, "waitcnt"],
    ]
    text = wavetap("hotspots", capture, "--kernel", "gath", "--top", "1").stdout
    assert f"8 samples (100.0%) in {gather}" in text and "unknown" not in text
    assert re.search(rf"75.0% +6 +100.0% +waitcnt +kernels.hip:{wait.line} +\S", text)
    assert "25.0%  in 1 more" in text and "waiting for earlier accesses to global memory" in text

    wavetap("convert", capture, "-f", "csv", "json", "parquet", "-d", out := tmp_path / "out")
    with (out / "out_pc_sampling_stochastic.csv").open() as file:
        written = [(row["Instruction"], row["Instruction_Comment"]) for row in csv.DictReader(file)]
    assert [text for text, comment in written if f":{wait.line}" in comment].count(wait.text) == 6
    for inputs in [[out / "out_results.json"], [*out.glob("*.parquet")], [capture, out]]:
        with closing(read_inputs(inputs)) as store:
            kernels = hotspots(store)
        assert sum(kernel.cost.weight for kernel in kernels) == 10
        assert wait.text in [each.text for kernel in kernels for each in kernel.instructions]


def test_a_database_keeps_the_lines_of_its_samples_without_the_capture(tmp_path):
    capture = saved_run("pc_slow_line", tmp_path).capture
    before = hotspot_rows(capture)
    wavetap("convert", capture, "-f", "rocpd", "-d", tmp_path / "out")
    shutil.rmtree(capture)
    assert hotspot_rows(tmp_path / "out/out_results.db") == before and before[0]["line"] == 55


def test_cubin_offsets_count_from_their_function(tmp_path):
    listing = run(programs.nvdisasms()[0], "-c", CUBIN).stdout.split(f"\n{SHAPE}:")[1]
    offset_of = {}
    for offset, opcode in re.findall(r"/\*(\w+)\*/ +(\S+)", listing):
        offset_of.setdefault(opcode, int(offset, 16))
    prefix = "smsp__pcsamp_warps_issue_stalled_"
    samples = [
        (SHAPE, offset_of["LDG.E"], 70, f"{prefix}long_scoreboard"),
        (SHAPE, offset_of["LDG.E"], 10, f"{prefix}long_scoreboard_not_issued"),
        (SHAPE, offset_of["MUFU.SIN"], 15, f"{prefix}selected"),
        (SHAPE, 0xFFF0, 5, f"{prefix}of_the_future"),
        (f"${SHAPE}$_Z6squaref", 0, 3, "wait"),
        ("fill", 0, 2, "imc_miss"),
    ]
    names = ["function", "code_offset", "count", "stall_reason"]
    capture = sampled(tmp_path, CUBIN, [dict(zip(names, s, strict=True)) for s in samples])
    rows = hotspot_rows(capture, "--source-dir", SOURCES)
    assert [((r["instruction"] or "-").split()[0], r["line"], r["samples"]) for r in rows] == [
        ("LDG.E", line_with("the load", "kernels.cu"), 80),
        ("MUFU.SIN", line_with("the sine", "kernels.cu"), 15),
        ("-", None, 5),
        ("HFMA2.MMA", line_with("float square", "kernels.cu"), 3),
        ("LDC", line_with("void fill", "kernels.cu"), 2),
    ]
    assert rows[0]["kernel"] == "shape(float*)" and rows[0]["source"].endswith("// the load")
    assert rows[0]["stall_reason"] == "long_scoreboard" and "global" in rows[0]["explanation"]
    assert rows[1]["comment"].endswith(f" -> /build/kernels.cu:{line_with('(wave(', 'kernels.cu')}")
    assert (rows[1]["stalled_percent"], rows[2]["stall_reason"]) == (0, "of_the_future")


def test_without_a_disassembler_offsets_stay_and_the_remedy_is_told(
    tmp_path, code_object, instructions, monkeypatch
):
    first = instructions[0]
    samples = [{"code_offset": first.address}, {"code_object": 8, "function": "fill"}]
    samples.append({"code_object": 9, "code_offset": 1 << 20})
    capture = sampled(tmp_path, {7: code_object.read_bytes(), 8: CUBIN.read_bytes()}, samples)
    monkeypatch.setattr(amd, "comgr_libraries", list)
    monkeypatch.setattr(amd, "objdumps", lambda: [shutil.which("false")])
    monkeypatch.setattr(nvidia, "nvdisasms", list)
    places, notices = resolved(capture)
    assert places == [
        ("fill", 0, None, None),
        (first.function, first.address, None, f"{first.file}:{first.line}"),
        (None, 1 << 20, None, None),
    ]
    assert "code objects are not among the inputs" in notices[0]
    assert re.search("no disassembler for AMD.*false failed.*llvm-objdump", "\n".join(notices))
    assert re.search("no disassembler for NVIDIA.*pip install", "\n".join(notices))


def test_damaged_code_costs_only_its_own_texts(tmp_path, code_object, instructions, monkeypatch):
    sound, rng = code_object.read_bytes(), random.Random(6)
    code = {1: b"", 2: sound[:1000], 3: Path(shutil.which("true")).read_bytes()}
    for number in range(4, 24):
        code[number] = damaged = bytearray(sound)
        for _ in range(30):
            damaged[rng.randrange(len(sound))] = rng.randrange(256)
    code |= {98: sound, 99: sound}
    address = instructions[0].address
    capture = sampled(tmp_path, code, [{"code_object": list(code), "code_offset": address}])
    place = amd.AmdCode.place
    monkeypatch.setattr(
        amd.AmdCode,
        "place",
        lambda self, at: os.abort() if ".98." in self.file.path.name else place(self, at),
    )
    with open_trace(capture) as trace:
        texts = dict(trace.sql("SELECT code_object, instruction FROM pc_samples").fetchall())
        notices = "\n".join(trace.notices)
    assert texts.keys() == code.keys() and texts[99] == instructions[0].text
    assert "100-1.2.code: damaged" in notices and notices.count("crashed") == 1
    assert "100-1.98.code: the disassembler crashed" in notices


def test_the_disassemblers_process_finalises_none_of_its_parents_garbage(tmp_path):
    gc.disable()
    try:
        cycle = [folder := tempfile.TemporaryDirectory(dir=tmp_path)]
        cycle.append(cycle)
        path = Path(folder.name)
        del cycle, folder
        isolated("a probe", gc.collect)
        assert path.exists()
    finally:
        gc.enable()
    with pytest.warns(ResourceWarning):
        gc.collect()


def test_only_source_code_is_shown_and_names_stay_text(tmp_path):
    (tmp_path / "key").write_text("secret\n")
    (tmp_path / "link.cpp").symlink_to(tmp_path / "key")
    (tmp_path / "k.cpp").write_text("=cmd \x1b[31m|\n")
    header = "/opt/rocm/include/hip/amd_detail/amd_hip_runtime.h:9"
    comments = [f"{tmp_path}/{name}:1" for name in ("key", "link.cpp", "k.cpp")]
    comments += [f"{header} -> {comments[-1]}", f"{tmp_path}/k.cpp:99"]
    rows = [f'{n},1,1,"v_nop \x1b[2J","{comment}",1' for n, comment in enumerate(comments, 1)]
    titles = "Sample_Timestamp,Exec_Mask,Dispatch_Id,Instruction,Instruction_Comment,Correlation_Id"
    (samples := tmp_path / "1_pc_sampling_host_trap.csv").write_text("\n".join([titles, *rows, ""]))
    text = wavetap("hotspots", samples).stdout
    assert "\x1b" not in text and "secret" not in text
    assert re.search(r"40.0% +2 +k.cpp:1 +=cmd \\x1b", text)
    assert ",'=cmd" in wavetap("hotspots", samples, "--by", "line", "--format", "csv").stdout
    assert "no such directory" in refusal("hotspots", samples, "--source-dir", tmp_path / "no")
