"""Thread traces through a stand-in decoder, over a real gfx942 code object."""

import csv
import gzip
import json
import random
import re
import shutil
import struct
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from capture_writer import CaptureWriter
from support.code_objects import (
    GATHER,
    SOURCES,
    compile_code_object,
    disassembly,
    hotspot_rows,
    stand_in_stream,
)
from support.commands import refusal, wavetap

from wavetap.analysis.hardware.hotspots import hotspots
from wavetap.common import isolation
from wavetap.errors import WavetapError
from wavetap.readers import read_inputs
from wavetap.schema.capture import CONSTANTS, TRACE_SUFFIX
from wavetap.thread_trace.listing import Line
from wavetap.thread_trace.waits import WaitFinder

FOLDER = "ui_output_agent_55_dispatch_3"
STATISTICS = f"stats_{FOLDER}.csv"
LOADED_AT = 0x7F0012345000


@pytest.fixture(scope="module")
def gather(instructions):
    return [each for each in instructions if each.function == GATHER]


def loose(directory, code_object, *streams):
    """As rocprofv3 leaves them: a file for each shader engine."""
    directory.mkdir(parents=True, exist_ok=True)
    if code_object:
        shutil.copy(code_object, directory / "42_gfx942_code_object_id_2.out")
    for engine, lines in enumerate(streams):
        (directory / f"42_55_shader_engine_{engine}_3.att").write_bytes(stand_in_stream(*lines))
    return directory


def measured(inputs, decoder, salvage=False):
    """The hits of all instructions, and the notices."""
    with closing(read_inputs(inputs, salvage)) as store:
        store.decoder_places = [str(decoder)]
        return sum(kernel.cost.hits for kernel in hotspots(store)), "\n".join(store.notices)


@pytest.fixture(scope="module")
def run(tmp_path_factory, code_object, gather, decoder):
    """Three waves, raw in `host` and decoded above it. One engine knows no load address."""
    root, start = tmp_path_factory.mktemp("run"), gather[0].address
    first = [f"wave 0 2 {start}", f"wave 0 2 {start}", "extras", "lost"]
    loose(root / "host", code_object, first, [f"wave 3 0 {LOADED_AT + start}"])
    options = ["--att-library-path", decoder, "--source-dir", SOURCES]
    result = wavetap("convert", root, "-f", "att", "-d", root, *options, cwd=root)
    assert "thread trace 3 of agent 55: the GPU dropped part of it" in result.stderr
    assert sorted(path.name for path in root.iterdir()) == ["host", STATISTICS, FOLDER]
    return root


def test_statistics_have_each_instructions_cycles_and_line(run, gather):
    with (run / STATISTICS).open() as file:
        titles, heading, *rows = csv.reader(file)
    assert ",".join(titles) == "CodeObj,Vaddr,Instruction,Hitcount,Latency,Stall,Idle,Source"
    assert heading[2:] == [f"; {GATHER}", *"0000", "gather(float*, float const*, int)"]
    for row, each in zip(rows, gather, strict=True):
        stall = 100 * each.text.startswith("s_waitcnt")
        expected = [2, each.address, each.text, 3, 3 * (stall + 4), 3 * stall, 3 * 2]
        assert row[:7] == list(map(str, expected))
        assert row[7].split(" -> ")[0] in (f"{each.file}:{each.line}", f"{each.file}:?")


def test_the_viewers_files_hold_every_kind_of_record(run, gather):
    files = {path.stem: json.loads(path.read_text()) for path in (run / FOLDER).glob("*.json")}
    code, index, occupancy = files["code"]["code"], files["filenames"], files["occupancy"]
    assert [row[2] for row in code] == list(range(len(gather) + 1))
    name, begin, end = index["wave_filenames"]["0"]["0"]["0"]["1"]
    wave = files[name.removesuffix(".json")]["wave"]
    assert (name, wave["begin"], wave["end"]) == ("se0_sm0_sl0_wv1.json", begin, end)
    assert wave["instructions"] == files["se1_sm3_sl0_wv0"]["wave"]["instructions"]
    assert wave["instructions"][0] == [1002, 6, 0, 4, 1]
    assert [code[row[4]][0] for row in wave["instructions"]] == [each.text for each in gather]
    waits = [(code[wait][0], code[line][0]) for wait, done in wave["waitcnt"] for line, _ in done]
    kinds = {(re.search(r"\w+cnt\(", wait)[0], load[:6]) for wait, load in waits}
    assert kinds == {("lgkmcnt(", "s_load"), ("vmcnt(", "global")}
    assert files["wstates2"] == {"name": "wstates2.json", "state": [3, 0], "time": [1010, end]}
    assert [row[:7] for row in occupancy["1"]] == [
        [begin, 1, 3, 0, 1, 1, 1],
        [end, 1, 3, 0, 0, 1, 0],
    ]
    assert occupancy["dispatches"] == {"0": "0 / 0x0", "1": GATHER}
    (event,) = occupancy["events"]["0"]
    assert (event["time"], event["code_object_id"], event["byte_offset"]) == (60, 9, 16)
    assert files["se0_perfcounter"] == {"data": [[50, 1, 2, 3, 4, 5, 1]]}
    assert index["shaderdata_filenames"] == {"0": [["shaderdata_0_0.json", 70, 71]]}
    assert files["shaderdata_0_0"]["records"] == [
        [70, 0xCAFE, 1, 2, 3, 1],
        [71, 2**64 - 1, *[0] * 4],
    ]
    assert index["other_simd_filenames"] == {"0": [["other_simd_se0_0.json", 90, 98]]}
    assert files["realtime"]["SE0"] == [[80, 123456]]
    assert files["realtime"]["metadata"]["frequency"] == 10**8
    copy = files["snapshots"]
    for part in (SOURCES / "kernels.hip").parts:
        copy = copy[part]
    assert (run / FOLDER / copy).read_bytes() == (SOURCES / "kernels.hip").read_bytes()


def test_a_folder_neither_takes_nor_brings_files_from_elsewhere(run, decoder, tmp_path):
    options = ["-f", "att", "--att-library-path", decoder]
    said = wavetap("convert", run / "host", *options, cwd=tmp_path).stderr
    assert f"the text of {SOURCES}/kernels.hip is left out" in said
    assert (tmp_path / FOLDER).is_dir() and not list(tmp_path.rglob("source_*"))

    def is_shown():
        wavetap("report", folder, cwd=tmp_path)
        return "// the load" in (tmp_path / "report.html").read_text()

    folder = shutil.copytree(run / FOLDER, tmp_path / "sent" / FOLDER)
    assert is_shown()
    (copy,) = folder.glob("source_*kernels.hip")
    copy.unlink()
    copy.symlink_to(SOURCES / "kernels.hip")
    assert not is_shown()


def test_every_form_gives_the_same_hotspots_and_all_together_count_once(
    run, gather, decoder, tmp_path
):
    options = ["--att-library-path", decoder]
    rows = hotspot_rows(run / "host", *options)
    assert rows == hotspot_rows(run / STATISTICS) == hotspot_rows(run / FOLDER)
    waits = [row for row in rows if row["stall_cycles"]]
    assert {row["stall_reason"] for row in waits} == {"global_memory_wait", "lds_or_scalar_wait"}
    assert rows[: len(waits)] == waits and all(row["source"] for row in waits if row["line"])

    shutil.copytree(run, copy := tmp_path / "copy")
    (renamed := tmp_path / "old.gz").write_bytes(gzip.compress((run / STATISTICS).read_bytes()))
    wavetap("convert", run / "host", "-f", "parquet", "-d", tables := tmp_path / "tables", *options)
    for inputs in [
        [run],
        [run, copy],
        [run / "host", copy / FOLDER, renamed],
        [tables, run / "host"],
    ]:
        assert measured(inputs, decoder)[0] == 3 * len(gather)
    assert measured([run], tmp_path) == (3 * len(gather), "")  # No decoder is needed.
    shutil.copy(run / STATISTICS, other := tmp_path / STATISTICS.replace("_3", "_4"))
    assert measured([run, other], decoder)[0] == 6 * len(gather)
    assert "this input would be replaced" in refusal(
        "convert", copy, "-f", "att", "-d", copy, *options
    )


def test_a_decoded_trace_takes_its_sources_along(tmp_path, decoder):
    (tmp_path / "src").mkdir()
    source = shutil.copy(SOURCES / "kernels.hip", tmp_path / "src")
    code = compile_code_object(
        tmp_path / "k.out", "-gdwarf-4", source="../src/kernels.hip", cwd=tmp_path / "src"
    )
    raw = loose(tmp_path / "raw", code, [f"wave 0 2 {disassembly(code)[0].address}"])
    wavetap("convert", raw, "-f", "att", "-d", "out", "--att-library-path", decoder, cwd=tmp_path)
    Path(source).unlink()
    rows = hotspot_rows(tmp_path / "out" / STATISTICS, "--by", "line")
    assert {row["file"] for row in rows} == {"../src/kernels.hip"}
    assert "return values[index];  // the load" in [row["source"] for row in rows]


def write_capture(directory, pid, code_object, streams):
    """Dispatch N runs at N microseconds, and has one stream."""
    with CaptureWriter(directory / f"{pid}-1.events", pid) as writer:
        for key, value in {"load_base": LOADED_AT, "load_size": 1 << 16}.items():
            fact = {"subject": writer.text("code_object"), "key": writer.text(key), "owner": 2}
            writer.add("Property", **fact, type=CONSTANTS["value_unsigned"], value=value)
        for number in streams:
            times = {"start_ns": 1000 * number, "end_ns": 1000 * number + 500}
            writer.add("Kernel", name=writer.text(GATHER), dispatch_id=number, **times)
    shutil.copy(code_object, directory / f"{pid}-1.2.code")
    flags = CONSTANTS["trace_end"] | CONSTANTS["trace_of_dispatch"]
    with (directory / f"{pid}-1.{TRACE_SUFFIX}").open("wb") as file:
        for number, lines in streams.items():
            data = stand_in_stream(*lines)
            header = [CONSTANTS["trace_magic"], len(data), 55, number, 0, 56, flags, 0, 0]
            file.write(struct.pack("<5Q4I", *header) + data)


@pytest.mark.soak
def test_a_capture_is_decoded_or_kept_for_later(tmp_path, code_object, gather, decoder):
    wave = f"wave 0 0 {LOADED_AT + gather[0].address}"
    write_capture(capture := tmp_path / "capture", 100, code_object, {3: [wave], 4: [wave] * 2})
    write_capture(capture, 200, code_object, {4: [wave] * 4})
    nowhere = ["--att-library-path", tmp_path]
    kept = wavetap("convert", capture, "-f", "att", "-d", raw := tmp_path / "raw", *nowhere)
    assert "kept but not decoded" in kept.stderr and "--att-library-path" in kept.stderr
    assert sorted(path.suffix for path in raw.iterdir()) == [".att"] * 3 + [".out"] * 2
    assert "Install ROCm's rocprof-trace-decoder" in refusal("hotspots", capture, *nowhere)

    options = ["--att-library-path", decoder]
    wavetap("convert", capture, "-f", "att", "-d", out := tmp_path / "out", *options)
    fourth = FOLDER.replace("_3", "_4")
    folders = sorted(path.parent.name for path in out.glob("*/code.json"))
    assert folders == [f"100_{fourth}", f"200_{fourth}", FOLDER]
    for inputs in [[capture], [out], [tmp_path]]:
        assert measured(inputs, decoder)[0] == 7 * len(gather)
    rows = hotspot_rows(capture, *options, "--pid", "100", "--start", "3900", "--by", "line")
    assert sum(row["hits"] for row in rows) == 2 * len(gather)
    sql = "SELECT pid, dispatch_id, max(hits) FROM traced_instructions GROUP BY ALL ORDER BY ALL"
    variable = {"ROCPROF_ATT_LIBRARY_PATH": decoder}
    table = wavetap("query", capture, "--sql", sql, "--format", "csv", env=variable).stdout
    assert table.split()[1:] == ["100,3,1", "100,4,2", "200,4,4"]


def test_a_bad_stream_costs_only_itself(tmp_path, code_object, gather, decoder, monkeypatch):
    wave = f"wave 0 2 {gather[0].address}"
    bad = loose(
        tmp_path / "bad", code_object, [wave], [wave, "crash"], ["refuse"], [wave, "wave 0 9 0"]
    )
    result = wavetap("convert", bad, "-f", "att", "-d", tmp_path, "--att-library-path", decoder)
    assert "engine_1_3.att: the decoder crashed (Aborted)" in result.stderr
    assert "engine_2_3.att: the decoder refuses it" in result.stderr
    assert "code object 9 is missing" in result.stderr and "1 executed instr" in result.stderr
    assert {path.name[:3] for path in (tmp_path / FOLDER).glob("se*")} == {"se0", "se3"}
    assert measured([tmp_path / STATISTICS], decoder)[0] == 2 * len(gather)

    only = loose(tmp_path / "only", None, ["crash"])
    assert "the decoder crashed" in refusal("hotspots", only, "--att-library-path", decoder)
    (tmp_path / "librocprof-trace-decoder.so").write_text("no library")
    assert "cannot use AMD's thread-trace decoder" in measured([only], tmp_path)[1]
    # Only the stream's limit is short, so that a slow machine cannot fail the library's loading.
    monkeypatch.setattr("wavetap.thread_trace.library.limit", short_limit)
    assert "the decoder hung" in measured([loose(tmp_path / "hung", None, ["hang"])], decoder)[1]


def short_limit(patiences=1):
    return isolation.limit(0.002 if patiences > 1 else patiences)


def test_damaged_decoded_files_are_refused_or_salvaged(run, gather, tmp_path):
    text = (run / STATISTICS).read_text()
    (path := tmp_path / STATISTICS).write_text(text[:-20])
    assert f"{path}: damaged: in row {len(gather) + 1}" in refusal("hotspots", path)
    assert measured([path], tmp_path, salvage=True)[0] == 3 * (len(gather) - 1)
    rng = random.Random(6)
    for sound in [text.encode(), (run / FOLDER / "code.json").read_bytes()] * 10:
        data, at = bytearray(sound), rng.randrange(100, len(sound))
        data[at : at + rng.choice([1, 9, 9999])] = rng.choice(
            [b"", b'"', b"\0\xff", b"9" * 30, b"[]"]
        )
        (path := tmp_path / "damaged").write_bytes(data)
        try:
            assert measured([path], tmp_path)[0] > 0
        except WavetapError as error:
            assert str(error).startswith(f"{path}: ")


@pytest.mark.parametrize(
    ("generation", "program", "expected"),
    [
        (9, "global_load|global_store|s_waitcnt vmcnt(1)|s_waitcnt vmcnt(0)", {2: [0], 3: [1]}),
        (9, "ds_read|s_load|s_waitcnt lgkmcnt(1)|s_waitcnt lgkmcnt(0)", {3: [0, 1]}),
        (9, "flat_load|buffer_load|s_waitcnt vmcnt(1)|s_waitcnt vmcnt(0)", {3: [0, 1]}),
        (
            11,
            "global_store|global_load|s_waitcnt vmcnt(0)|s_waitcnt_vscnt null, 0x0",
            {2: [1], 3: [0]},
        ),
        (
            12,
            "global_load|global_load|ds_load|s_wait_loadcnt_dscnt 0x101|s_wait_dscnt 0x0",
            {3: [0], 4: [2]},
        ),
        (
            12,
            "s_load|global_store|s_wait_alu 0xfffe|s_wait_kmcnt 0x0|s_wait_idle",
            {3: [0], 4: [1]},
        ),
    ],
)
def test_a_wait_is_for_the_oldest_operations_of_its_kind(generation, program, expected):
    lines = [Line(1, 0, None, text, None) for text in program.split("|")]
    assert dict(WaitFinder(lines).waits(np.arange(len(lines)), generation)) == expected
