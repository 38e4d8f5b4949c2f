"""What would hang the GPU or abort the program is kept from the SDK, by launcher and collector."""

import json
import sys

import pytest
from support.commands import PROGRAMS, refusal, wavetap
from support.rocm_counters import counting_stream
from support.rocm_sampling import Script
from support.rocm_stand_in import RUNTIME, SDK, write_definitions

SAMPLING = ["--pc-sampling-method=host_trap", "--pc-sampling-unit=time", "--pc-sampling-interval=9"]
IN_TRACE = ["--att", "--att-perfcounter-ctrl=2", "--att-perfcounters"]
# In each, SQ_INSTS and SQ_LEVEL are one event on gfx942, and SQ_WAVES is another.
SCHEMAS = {
    "ROCm 7": """rocprofiler-sdk:
  counters:
  - name: SQ_INSTS
    description: Unlike any other
      name SQ_WAVES gfx942 block SQ event 7
    definitions:
    - architectures:
      - gfx90a
      block: SQ
      event: 4
    - architectures:
      - gfx942
      - gfx950
      block: SQ
      event: 7
  - name: SQ_WAVES
    definitions:
    - {architectures: [gfx90a], block: SQ, event: 7}
    - {architectures: [gfx942], block: SQ, event: 4}
  - name: SQ_LEVEL
    definitions:
    - {event: 8, block: SQ, architectures: [gfx90a]}
    - {event: 7, block: SQ, architectures: [gfx950, gfx942]}
""",
    "ROCm 6.4": """SQ_INSTS:
  architectures:
    gfx90a:
      block: SQ
      event: 4
    gfx950/gfx942:
      block: SQ
      event: 7
  description: Counts things.
SQ_WAVES:
  architectures:
    gfx942:
      block: SQ
      event: 4
SQ_LEVEL:
  architectures:
    gfx942/gfx950:
      block: SQ
      event: 7
""",
}
TWINS = "SQ_INSTS and SQ_LEVEL are one hardware event"


def one_kernel():
    return Script().load(1, content=b"code").run("add 0")


def problems(recording):
    verdicts = json.loads(wavetap("check", recording.capture, "--format=json", status=1).stdout)
    return " ".join(text for verdict in verdicts for text in verdict["problems"])


def counted(recording):
    return dict(recording.rows("SELECT name, unavailable FROM counters"))


@pytest.mark.parametrize(
    "counting",
    ["--pmc A", "--pmc-preset memory", "--spm A", "--att --att-activity 4", "-i", "variable"],
)
def test_counters_with_pc_sampling_are_refused_with_no_gpu_in_sight(counting, tmp_path):
    (jobs := tmp_path / "jobs.yaml").write_text("jobs: [{pmc_groups: [[A], [B]]}]")
    options = {"-i": ["-i", jobs], "variable": []}.get(counting, counting.split())
    env = {"ROCPROF_COUNTERS": "pmc: A"} if counting == "variable" else {}
    told = wavetap("record", *options, *SAMPLING, "--", "echo", "ran", env=env, status=2)
    assert "can hang an AMD GPU" in told.stderr and told.stdout == ""


@pytest.mark.parametrize("command", [["attach", "1"], ["rocprofv3", "--echo"]])
def test_every_command_refuses_them(command):
    assert "can hang an AMD GPU" in refusal(*command, *SAMPLING, *IN_TRACE, "SQ_WAVES")


@pytest.mark.parametrize("options", [["--pmc"], ["--spm"], IN_TRACE])
@pytest.mark.soak_after(2)
def test_the_collector_itself_never_samples_beside_counters(rocm, options):
    past_the_launcher = ["env", "WAVETAP_PC_SAMPLING=host_trap", "WAVETAP_PC_SAMPLING_UNIT=time"]
    command = [*past_the_launcher, "WAVETAP_PC_SAMPLING_INTERVAL=9", *rocm.command([])]
    recording = one_kernel().record_command(rocm, command, *options, "SQ_WAVES")
    assert "sampling" not in recording.stdout
    assert "PC samples are missing: beside counters they can hang the GPU" in problems(recording)


@pytest.fixture
def with_twins(tmp_path):
    return {"ROCPROFILER_METRICS_PATH": write_definitions(tmp_path / "a", SCHEMAS["ROCm 7"])}


@pytest.mark.parametrize("schema", SCHEMAS)
def test_the_collector_keeps_two_names_of_one_event_apart(rocm, tmp_path, schema):
    env = {"ROCPROFILER_METRICS_PATH": write_definitions(tmp_path / "a", SCHEMAS[schema])}
    names = ["SQ_INSTS", "SQ_LEVEL", "TooBig", "SQ_WAVES"]
    found = counted(one_kernel().record(rocm, "--pmc", *names, env=env))
    assert [(found[name] or "").startswith(TWINS) for name in names] == [False, True, True, False]
    assert found["SQ_INSTS"] is found["SQ_WAVES"] is None


@pytest.mark.parametrize("options", [["--spm"], IN_TRACE])
@pytest.mark.soak_after(1)
def test_twins_are_kept_out_of_streams_and_thread_traces(rocm, with_twins, options):
    options = [*options, "SQ_INSTS SQ_LEVEL"]
    recording = one_kernel().record(rocm, *options, env=with_twins)
    assert "not recorded: SQ_LEVEL among the" in recording.stderr and TWINS in recording.stderr
    streamed = [name for (name,) in recording.rows("SELECT DISTINCT name FROM samples")]
    assert streamed == ["SQ_INSTS"] or recording.stdout.count(" 5=1:15\n") == 2
    refused = one_kernel().record(
        rocm, f"--rocm-root={rocm.root}", *options, env=with_twins, status=2
    )
    assert TWINS in refused.stderr and refused.stdout == ""


@pytest.mark.parametrize("options", [["--pmc"], ["--spm"], IN_TRACE])
@pytest.mark.soak_after(2)
def test_a_launcher_without_gpus_refuses_sure_twins(rocm, tmp_path, options):
    lines = [words for words in counting_stream() if words[0] != "agent"]

    def launch(text, status):
        env = {"ROCPROFILER_METRICS_PATH": write_definitions(tmp_path / str(status), text)}
        given = [f"--rocm-root={rocm.root}", *options, "SQ_INSTS SQ_LEVEL"]
        return rocm.record(lines, ["true"], *given, env=env, status=status).stderr

    assert TWINS not in launch(SCHEMAS["ROCm 7"], 0)  # On gfx90a they differ.
    assert TWINS in launch(SCHEMAS["ROCm 7"].replace("event: 8", "event: 4"), 2)


@pytest.fixture(scope="module")
def wheel(rocm, tmp_path_factory):
    return rocm.copy(tmp_path_factory.mktemp("site") / "torch")


@pytest.mark.parametrize("options", [["--pmc"], ["--spm"], IN_TRACE])
@pytest.mark.soak_after(2)
def test_an_sdk_without_definitions_costs_only_the_counters(wheel, options):
    recording = one_kernel().record(wheel, *options, "SQ_WAVES")
    assert "done" in recording.stdout and recording.value("SELECT count(*) FROM kernels") == 1
    assert f"{wheel.sdk} came without its file of counters, config.yaml" in problems(recording)
    assert "ROCPROFILER_METRICS_PATH" in recording.stderr and "shorter" not in recording.stderr
    assert len(list(recording.capture.parent.glob("*.att"))) == (options == IN_TRACE)
    assert not list(recording.capture.rglob(".definitions*"))


@pytest.mark.parametrize(("version", "is_used"), [("1.3.2", True), ("1.3.1", False)])
def test_definitions_are_borrowed_from_a_rocm_of_the_same_version(
    wheel, tmp_path, version, is_used
):
    write_definitions(tmp_path / "share/rocprofiler-sdk", "")
    (tmp_path / "lib").mkdir()
    (tmp_path / f"lib/{SDK}.{version}").touch()
    command = ["env", f"ROCM_PATH={tmp_path}", *wheel.command([])]
    recording = one_kernel().record_command(wheel, command, "--pmc", "SQ_WAVES")
    assert counted(recording) == ({"SQ_WAVES": None} if is_used else {})


def test_a_wrong_metrics_path_does_not_hide_the_sdks_own_file(rocm, tmp_path):
    env = {"ROCPROFILER_METRICS_PATH": tmp_path}
    recording = one_kernel().record(rocm, f"--rocm-root={rocm.root}", "--pmc", "SQ_WAVES", env=env)
    assert counted(recording) == {"SQ_WAVES": None} and "neither checked" not in recording.stderr


def test_avail_and_doctor_find_an_sdk_on_the_library_path_and_its_lack(rocm, wheel, tmp_path):
    (stream := tmp_path / "stream").write_text("\n".join(map(" ".join, counting_stream())))

    def ask(install, *line, status=None):
        env = {"STAND_IN_STREAM": stream, "LD_LIBRARY_PATH": install.lib, "ROCM_PATH": ""}
        result = wavetap(*line, env=env | {"ROCPROFILER_REGISTER_LIBRARY": ""}, status=status)
        return result.stdout + result.stderr

    assert "SQ_WAVES" in ask(rocm, "avail", "--pmc", status=0)
    assert f"{rocm.root} (LD_LIBRARY_PATH)" in (told := ask(rocm, "doctor", "--format=csv"))
    assert "amd_counters" not in told
    for line in (["avail", "--pmc"], ["doctor", "--format=csv"]):
        told = ask(wheel, *line)
        assert "came without its file of counters" in told and "ROCPROFILER_METRICS_PATH" in told


def test_a_forked_worker_is_said_to_have_no_samples_and_why(rocm):
    command = [sys.executable, "-S", PROGRAMS / "rocm_stand_in/worker.py", rocm.lib / RUNTIME]
    env = {"STAND_IN_HAS_WORKERS": "1"}
    recording = one_kernel().record_command(rocm, command, *SAMPLING, env=env)
    cause = "PC samples are missing: ROCm cannot sample a process that was forked"
    assert cause in problems(recording)
    for told in (recording.stderr, wavetap("hotspots", recording.capture, status=None).stderr):
        assert cause in told and "shorter" not in told and "record with" not in told
