"""Our files join to each other as rocprofv3's do: saved from an emulated MI300X, and live."""

import json
import os
import tarfile

import pytest
from support.commands import FIXTURES, REPOSITORY, WAVETAP, run, wavetap
from support.rocm_stack import compile_hip, record_on_rocm, rocm_prefix, rocm_program, wrapper
from support.rocprofv3_joins import joins_in
from support.saved_captures import save_without_paths

FORMATS = ["-f", "csv", "json", "rocpd"]
MEMORY = "--memory-copy-trace --memory-allocation-trace"
OPTIONS = {
    "counters": "--marker-trace --kernel-trace --pmc SQ_WAVES",
    "work": f"--marker-trace --kernel-trace {MEMORY}",
    "calls": f"--marker-trace --kernel-trace --hip-trace {MEMORY}",
    "counters alone": "--marker-trace --pmc SQ_WAVES",
    "no markers": "--kernel-trace --pmc SQ_WAVES",
}
# With these, `record` differs from rocprofv3 only in having no rows for a pause and a resume.
SAVED = ["counters", "work", "calls"]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_hip("joins.hip", tmp_path_factory.mktemp("hip") / "joins")


def joins_under(tool, options, program, directory):
    directory.mkdir()
    command = [*tool, *options, *FORMATS, "-d", directory, "-o", "run", "--", *wrapper(), program]
    result = run("timeout", "-s", "KILL", "240", *command, cwd=directory)
    return joins_in(directory), result.stderr


@pytest.mark.rocm
@pytest.mark.parametrize("name", OPTIONS)
def test_live(name, program, tmp_path):
    """Also saves what `test_saved` reads, if WAVETAP_SAVE_CAPTURES names a directory."""
    options, theirs, ours = OPTIONS[name].split(), tmp_path / "theirs", tmp_path / "ours"
    expected, _ = joins_under([rocm_program("rocprofv3")], options, program, theirs)
    found, notices = joins_under([*WAVETAP, "rocprofv3"], options, program, ours)
    assert expected["csv"] and found == expected
    assert sorted(p.name for p in ours.glob("run_*")) == sorted(
        p.name for p in theirs.glob("run_*")
    )
    assert "not recorded" not in notices

    if name in SAVED and (destination := os.environ.get("WAVETAP_SAVE_CAPTURES")):
        saved = tmp_path / "saved"
        record_on_rocm(saved, "./joins", options=options, cwd=program.parent)
        (saved / "rocprofv3_joins.json").write_text(json.dumps(expected))
        paths = [tmp_path.parent, rocm_prefix(), REPOSITORY, *wrapper()[:1]]
        save_without_paths(saved, f"{destination}/joins_{name}.tar.xz", paths)


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.soak_after(2)
def test_saved(name, tmp_path):
    with tarfile.open(FIXTURES / f"rocm_emulated/joins_{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    wavetap("convert", tmp_path / "run.wavetap", *FORMATS, "-d", tmp_path / "ours", "-o", "run")
    expected = json.loads((tmp_path / "rocprofv3_joins.json").read_text())
    assert joins_in(tmp_path / "ours") == {
        form: [line for line in lines if not line.startswith("call roctxProfiler")]
        for form, lines in expected.items()
    }
    assert sum("kernel twice" in line and "'inner #2'" in line for line in expected["csv"]) == (
        0 if name == "calls" else 2
    )
