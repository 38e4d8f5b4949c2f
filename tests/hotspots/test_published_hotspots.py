"""`wavetap hotspots` and the decoding, against what others have published."""

import csv
import json
import os
import re
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest
from support.code_objects import hotspot_rows
from support.commands import CORPUS, needs_corpus, wavetap
from support.rocm_stack import rocm_prefix

from wavetap.analysis.hardware.hotspots import hotspots
from wavetap.readers import read_inputs

pytestmark = needs_corpus

TRACES = sorted(CORPUS.glob("att/*"))
AMOUNTS = ["Hitcount", "Latency", "Stall", "Idle"]
# These sets were decoded before version 0.1.7 changed both on gfx9; see the decoder's changelog.
CHANGED = ("s_barrier", "s_endpgm")


def rows_of(paths):
    return [row for path in paths for row in csv.DictReader(path.read_text().splitlines())]


def spots(*inputs):
    with closing(read_inputs(inputs)) as store:
        store.decoder_places = [os.devnull]
        kernels = hotspots(store)
    for kernel in kernels:
        assert sum(line.cost.weight for line in kernel.lines) == kernel.cost.weight
    return [each for kernel in kernels for each in kernel.instructions]


def test_every_published_sample_is_counted_once():
    files = sorted(CORPUS.rglob("*_pc_sampling_*.csv"))
    assert len(files) == 4
    for path in files:
        ours = Counter()
        for each in spots(path.parent):
            ours[each.text or ""] += each.cost.weight
        assert ours == Counter(row["Instruction"] for row in rows_of([path]))
    rows = hotspot_rows(CORPUS / "rocprofv3-csv/mi300-pc-stochastic", "--by", "stall")
    unknown = {row["stall_reason"]: row["samples"] for row in rows if row["kernel"] is None}
    assert unknown == {
        "waitcnt": 199,
        "arbiter_not_win": 2,
        "issued": 1,
        "no_instruction_available": 1,
    }
    assert sum(row["samples"] for row in rows) == 389 and all(row["explanation"] for row in rows)


@pytest.mark.soak
def test_every_published_cycle_is_counted_once():
    assert len(TRACES) == 10
    for folder in TRACES:
        published = rows_of(folder.glob("*ui_output*.csv"))
        for inputs in filter(None, [[folder], [*folder.glob("ui_output_*")]]):
            costs = [each.cost for each in spots(*inputs)]
            ours = [(cost.hits, cost.weight, cost.stalled, cost.idle_cycles) for cost in costs]
            assert [sum(column) for column in zip(*ours, strict=True)] == [
                sum(int(row[name]) for row in published) for name in AMOUNTS
            ], inputs


@pytest.fixture(scope="module", params=TRACES, ids=lambda folder: folder.name)
def decoded(request, tmp_path_factory):
    """A published set, and a directory with what we and AMD's decoder make of its raw files."""
    code = os.environ.get("WAVETAP_TEST_ATT_CODE") or pytest.skip("needs WAVETAP_TEST_ATT_CODE")
    decoder = os.environ.get("WAVETAP_TEST_DECODER") or rocm_prefix()
    raw, out = tmp_path_factory.mktemp("raw"), tmp_path_factory.mktemp("decoded")
    for path in [*request.param.rglob("*.att"), *Path(code, request.param.name).iterdir()]:
        (raw / path.name).symlink_to(path)
    result = wavetap("convert", raw, "-f", "att", "-d", out, "--att-library-path", decoder)
    assert all("wrote" in line for line in result.stderr.splitlines()), result.stderr
    return request.param, out


def spelling(text):
    """Without what differs between versions of LLVM and of the demangler, and account names."""
    text = re.sub(r"/home/[^/]+", "~", text).replace("> ", ">")
    return re.sub(r"lit\((.*?)\)", r"\1", text).replace("0xffffffff", "-1")


@pytest.mark.rocm
def test_our_statistics_equal_the_published_ones(decoded):
    folder, out = decoded
    is_older = not folder.name.startswith("decoder-")
    pattern = "*ui_output*.csv"
    for pair in zip(sorted(out.glob(pattern)), sorted(folder.glob(pattern)), strict=True):
        ours, theirs = (
            {(r["CodeObj"], r["Vaddr"], r["Instruction"][0] == ";"): r for r in rows_of([path])}
            for path in pair
        )
        # An older rocprofv3 listed the padding after a function, and no device function's name.
        assert all(is_heading for *_, is_heading in ours.keys() - theirs.keys())
        for key in theirs.keys() - ours.keys():
            assert theirs[key]["Instruction"] in ("s_nop 0", "s_code_end")
            assert theirs[key]["Hitcount"] == "0"
        for row, published in ((ours[key], theirs[key]) for key in ours.keys() & theirs.keys()):
            assert spelling(row["Instruction"]) == spelling(published["Instruction"])
            (hits, latency, _, idle), expected = amounts = [
                [int(each[name]) for name in AMOUNTS] for each in (row, published)
            ]
            if is_older and row["Instruction"] in CHANGED and amounts[0] != expected:
                assert hits == expected[0] * (2 if row["Instruction"] == "s_barrier" else 1)
                # A wave that ends may now do so one issue cycle later.
                assert 0 <= latency + idle - expected[1] - expected[3] <= 4 * hits
            else:
                assert amounts[0] == expected, row
            # It also gave code of line 0 the line before, and not always the inlined calls.
            frames, their_frames = (spelling(r["Source"]).split("->") for r in (row, published))
            frames, their_frames = ([*map(str.strip, f)] for f in (frames, their_frames))
            assert frames[0].endswith(":?") or frames[: len(their_frames)] == their_frames


@pytest.mark.rocm
def test_our_viewer_files_agree_with_the_published_ones(decoded):
    folder, out = decoded
    for index in out.glob("ui_output_*/filenames.json"):
        named = set(re.findall(r'"([^"]+\.json)"', index.read_text()))
        assert named and named <= {path.name for path in index.parent.iterdir()}
        assert ("shaderdata" in str(named)) == folder.name.endswith(("shaderdata", "sdata"))
    for published in folder.glob("ui_output_*"):
        ours, theirs = (
            {path.name: json.loads(path.read_text()) for path in directory.iterdir()}
            for directory in (out / published.name, published)
        )
        assert theirs.keys() <= ours.keys() <= {*theirs, "realtime.json"}
        changed = {row[2] for row in ours["code.json"]["code"] if row[0] in CHANGED}
        for name in theirs:
            assert comparable(name, ours[name], changed) == comparable(
                name, theirs[name], changed
            ), name


def comparable(name, document, changed):
    """Without what newer versions of the format added, or newer decoders time differently."""
    if name == "code.json":
        rows = document["code"]
        return [[*r[:3], spelling(r[3]), *r[4 : 6 if r[2] in changed else None]] for r in rows]
    if name == "filenames.json":
        waves = re.findall(r"'(se\w+.json)', (\d+)", str(document["wave_filenames"]))
        return sorted(waves), document["gfxip"], document["gfxv"]
    if name == "occupancy.json":
        return {key: [row[:5] for row in rows] for key, rows in document.items() if key.isdigit()}
    if name.endswith("perfcounter.json"):
        return [row for row in document["data"] if any(row[1:5])]
    if "wave" in document:
        wave = document["wave"]
        steps = [step for step in wave["instructions"] if step[4] not in changed]
        return steps, [wave[key] for key in ("begin", "cu", "id", "simd", "slot", "waitcnt")]
    # The two instructions' time has moved between executing and waiting.
    return document["name"] if name in ("wstates2.json", "wstates3.json") else document
