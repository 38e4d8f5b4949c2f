"""Thread trace in each mode and each form of the SDK, through the stand-in."""

import json

import pytest
from support.commands import wavetap
from support.disks import other_disk
from support.rocm_sampling import CPU_FULL, END, GPU_FULL, Script, exported

FORMS = [("1.1.0", "plain"), ("1.3.2", "flagged"), ("1.4.1", "indexed")]
# No release note says which form these have.
EITHER = [("1.3.5", "flagged"), ("1.3.5", "indexed")]


def traces(recording):
    files = exported(recording.capture.parent)
    return {name.removeprefix("run_"): content.decode() for name, content in files.items()}


def problems(recording):
    result = wavetap("check", recording.capture, "--format=json", status=1)
    return " | ".join(text for row in json.loads(result.stdout) for text in row["problems"])


@pytest.mark.parametrize(("version", "form"), FORMS)
@pytest.mark.soak_after(2)
def test_the_first_dispatch_of_each_kernel_is_traced(rocm, version, form):
    script = Script(version, form).load(1, content=b"one").load(2, 1, content=b"two")
    script.enqueue("add 0", "add 0", "scale 1").step("pause").complete()
    recording = script.record(rocm, "--att", "--att-shader-engine-mask=0x5")
    assert traces(recording) == {
        f"{agent}_shader_engine_{engine}_{dispatch}.att": f"kernels {dispatch} engine {engine}"
        for agent, dispatch in [(901, 1), (902, 3)]
        for engine in (0, 2)
    }
    assert exported(recording.capture.parent, "*.out") == {
        "run_gfx942_code_object_id_1.out": b"one",
        "run_gfx942_code_object_id_2.out": b"two",
    }
    assert "incomplete" not in recording.stderr


def test_every_option_reaches_the_sdk_and_trouble_is_reported(rocm, tmp_path):
    script = Script().load(1, content=b"code")
    script.run("add 1", "add 1 full", "scale 1", "add 0", "add 1 silent", "add 1", "add 1")
    recording = script.record(
        rocm,
        *["--att", "--att-target-cu=2", "--att-simd-select=3", "--att-buffer-size=0x100000"],
        *["--att-gpu-index=1,7", "--att-serialize-all", "--att-no-detail"],
        *["--att-perfcounters", "SQ_INSTS:0x3 NO_SUCH SQ_LEVEL", "--att-perfcounter-ctrl=4"],
        *["--att-perfcounter-target-only", "--att-resource-mode=hsa"],
        *["--kernel-include-regex=^add", "--kernel-iteration-range=2-4"],
    )
    assert [line for line in recording.stdout.splitlines() if line.startswith("tracing")] == [
        f"tracing 902: 0=2 3=3 2=1048576 1=1 6=1 8=1 4=4 7={2**64 - 5} 5=1:3 5=2:15"
    ]
    assert "NO_SUCH in the thread traces on GPU 1" in recording.stderr
    assert "on GPU 7, which does not exist" in recording.stderr
    assert sorted(traces(recording)) == [f"902_shader_engine_0_{n}.att" for n in (2, 6)]
    told = problems(recording)
    assert "buffer was full, so data is missing: 1 (in dispatch 2 on device" in told
    assert "began and gave no data: 1 (dispatch 5 on device" in told

    wavetap("convert", recording.capture, "-f", "att", "-d", tmp_path, "-o", "run")
    for pattern in ("*.att", "*.out"):
        assert exported(tmp_path, pattern) == exported(recording.capture.parent, pattern) != {}


def test_side_files_leave_room_for_the_program(rocm, tmp_path):
    script = Script().load(1, content=bytes(300_000)).run("add 0")
    recording = script.record(rocm, "--att", env=other_disk(tmp_path / "disk", 300_000, 300_000))
    assert not list(recording.capture.rglob("*.code"))
    assert "kept for the program" in (found := problems(recording))
    assert "could not be written" in found


@pytest.mark.parametrize(("mode", "value"), [("default", 0), ("hsa", 1), ("code-object", 4)])
def test_the_resource_mode_reaches_an_sdk_that_has_it(rocm, mode, value):
    recording = Script("1.4.2", "indexed").record(rocm, "--att", f"--att-resource-mode={mode}")
    assert recording.stdout.count(f" 10={value}\n") == 2


def test_consecutive_kernels_share_a_trace(rocm):
    script = Script().load(1, content=b"code").run("scale 0", "add 0", "add 1", "scale 0")
    script.run("scale 0", "scale 0").enqueue("add 0", "scale 0", "add 0").complete().run("scale 0")
    recording = script.record(
        rocm,
        *["--att", "--att-consecutive-kernels=3", "--att-gpu-index=0"],
        *["--kernel-include-regex=add", "--kernel-iteration-range=1-9"],
    )
    assert traces(recording) == {
        "901_shader_engine_0_2.att": "kernels 2 4 5 engine 0",
        "901_shader_engine_0_7.att": "kernels 7 8 9 10 engine 0",  # It ran until the exit.
    }


def test_each_selected_region_is_a_trace(rocm):
    script = Script("1.4.1", "indexed").step("resume").load(1, content=b"code").run("add 0")
    script.step("pause").run("add 0").step("resume", "resume").run("add 0", "scale 0")
    recording = script.step("fork").record(rocm, "--att", "--selected-regions")
    assert traces(recording) == {
        "901_shader_engine_0_1.att": "kernels 1 engine 0",
        "901_shader_engine_0_2.att": "kernels 3 4 engine 0",
    }


@pytest.mark.parametrize(("version", "form"), [*FORMS[1:], *EITHER])
def test_a_continuous_trace_is_split_at_its_end_marks(rocm, version, form):
    script = Script(version, form).load(1, content=b"code")
    script.chunk(0, "a").chunk(1, "b", CPU_FULL).chunk(2, "c", END).chunk(3, "d").chunk(4, "", END)
    script.step("pause", "resume").chunk(0, "e").chunk(1, "f", END)
    recording = script.record(rocm, "--att-no-intercept", "--att-shader-engine-mask=8")
    assert f"1=8 9={2 if form == 'flagged' else 6}\n" in recording.stdout
    assert traces(recording) == {
        f"901_shader_engine_3_{number}.att": text
        for number, text in enumerate(["abc", "d", "ef"], 1)
    }
    assert "interrupted because storing it fell behind: 1 (in region 1" in recording.stderr


def test_chunks_out_of_order_or_missing_survive_a_kill(rocm):
    script = Script("1.4.1", "indexed").load(1, content=b"code")
    script.chunk(2, "c", END | GPU_FULL).chunk(7, "h").chunk(0, "a").chunk(3, "d").chunk(6, "g")
    script.chunk(1, "oldb", read_offset=3).chunk(8, "old", read_offset=9)
    recording = script.step("kill").record(rocm, "--att-no-intercept", status=-9)
    assert [text for _, text in sorted(traces(recording).items())] == ["abc", "d", "gh"]
    told = problems(recording)
    assert "chunks that never came: 2 (in region 1" in told
    assert "whose last chunk never came: 1" in told
    assert "buffer was full, so data is missing: 1" in told


@pytest.mark.parametrize(
    ("version", "form", "option", "complaint"),
    [
        ("1.3.2", "indexed", "--att", "in a form that wavetap does not know"),
        ("1.4.1", "flagged", "--att", "in a form that wavetap does not know"),
        ("1.1.0", "plain", "--att-no-intercept", "which rocprofiler-sdk 1.1.0 lacks"),
    ],
)
def test_an_sdk_that_cannot_do_it_does_the_program_no_harm(rocm, version, form, option, complaint):
    recording = Script(version, form).load(1, content=b"code").run("add 0").record(rocm, option)
    assert complaint in recording.stderr
    assert traces(recording) == {}
    assert "there is no thread trace" in recording.stderr
    assert recording.stdout.endswith("done\n")
