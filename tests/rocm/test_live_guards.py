"""What makes AMD's SDK abort a program, where the launcher sees no GPU."""

import json
import shutil

import pytest
from support.commands import wavetap
from support.rocm_stack import rocm_prefix

pytestmark = pytest.mark.rocm

SDK = "librocprofiler-sdk.so"
COUNTED = "SELECT DISTINCT name, unavailable FROM counters ORDER BY ALL"
TRACED = "--att --att-buffer-size=0x1000000"


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """The environment of a ROCm that is only a folder of libraries, as in PyTorch's wheels."""
    (libraries := tmp_path_factory.mktemp("torch") / "lib").mkdir()
    shutil.copy(rocm_prefix() / "lib" / SDK, libraries / SDK)
    for library in (rocm_prefix() / "lib").glob("*.so*"):
        if not library.name.startswith(SDK):
            (libraries / library.name).symlink_to(library)
    return {"LD_LIBRARY_PATH": libraries, "ROCM_PATH": ""}


@pytest.mark.parametrize("options", ["--pmc SQ_WAVES", TRACED, f"{TRACED} --att-activity=8"])
def test_an_sdk_without_its_counters_records_the_rest(record_case, wheel, tmp_path, options):
    recording = record_case("plain", *options.split(), env=wheel)
    assert (
        "result 2\n" in recording.stdout and f"{wheel['LD_LIBRARY_PATH']}/{SDK}" in recording.stdout
    )
    assert recording.counts("kernels")["add_one(int*)"] == 2
    assert bool(list(tmp_path.glob("*.att"))) == ("--att" in options)
    lacks_counters = options != TRACED
    assert ("came without its file of counters" in recording.stderr) == lacks_counters
    wavetap("check", recording.capture, status=int(lacks_counters))


def test_it_takes_them_from_a_whole_rocm(record_case, wheel):
    recording = record_case("plain", "--pmc", "SQ_WAVES", env=wheel | {"ROCM_PATH": rocm_prefix()})
    assert f"{wheel['LD_LIBRARY_PATH']}/{SDK}" in recording.stdout
    assert recording.rows(COUNTED) == [("SQ_WAVES", None)]


def test_the_second_name_of_an_event_is_left_out(record_case, tmp_path):
    # On gfx908 it is another event, so that the launcher cannot be sure.
    events = {"gfx942": 4, "gfx950": 4, "gfx90a": 4, "gfx908": 6}
    definitions = [{"architectures": [a], "block": "SQ", "event": e} for a, e in events.items()]
    counters = [{"name": "Same", "description": "", "definitions": definitions}]
    (extra := tmp_path / "extra.yaml").write_text(
        json.dumps({"rocprofiler-sdk": {"counters": counters}})
    )
    asked = f"-E {extra} --pmc SQ_WAVES Same FETCH_SIZE"
    recording = record_case("plain", *asked.split())
    if not recording.capture.exists():
        pytest.skip("needs a GPU that the launcher does not see")
    assert recording.rows(COUNTED) == [
        ("FETCH_SIZE", None),
        ("SQ_WAVES", None),
        ("Same", "SQ_WAVES and Same are one hardware event, and cannot share a pass"),
    ]
    formula = (
        "SELECT value FROM properties WHERE subject = 'counter_formula' AND name = 'FETCH_SIZE'"
    )
    assert "RDREQ" in recording.value(formula)
