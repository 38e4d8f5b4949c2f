"""What AMD's real SDK said about same-run/app.hip. The counts follow from its source."""

import csv
from collections import Counter

import pytest
from support import perfetto
from support.commands import CORPUS, needs_corpus, summary, timeline, wavetap
from support.rocm_stand_in import stream

SAXPY, SCALE = "saxpy(float, float const*, float*, int)", "void scale<float>(float*, float, int)"
HALF = 'scale, "half"'
WORK_CALLS = {
    "hipMalloc": 5,
    "hipFree": 5,
    "hipMemcpy": 3,
    "hipLaunchKernel": 6,
    "hipStreamSynchronize": 6,
}


@pytest.fixture(scope="module")
def default(rocm):
    return rocm.replay(stream("app"), ["app"])


@pytest.fixture(scope="module")
def everything(rocm):
    return rocm.replay(stream("app"), ["app"], "--sys-trace", "--annotate-args")


def test_kernels_have_their_stream_call_and_range(default):
    step = [
        (SAXPY, 4, 64, 1, 1, "hipLaunchKernel", "step"),
        (SCALE, 2, 128, 1, 2, "hipLaunchKernel", HALF),
    ]
    assert step * 3 == default.rows(
        """SELECT k.name, grid_x, block_x, device, stream, r.name, range
        FROM kernels k JOIN regions r ON r.id = call_id ORDER BY k.start_ns"""
    )
    assert default.trace.notices == []


@needs_corpus
def test_the_gpus_row_of_agent_info_is_rocprofv3s(default, tmp_path):
    wavetap("convert", default.capture, "-f", "csv", "-d", tmp_path)
    theirs = CORPUS / "same-run/emulated-mi300x-trace/run_agent_info.csv"
    rows = [
        list(csv.DictReader(path.read_text().splitlines()))[1]
        for path in (tmp_path / "out_agent_info.csv", theirs)
    ]
    # The stream comes from another build of AMD's stack, which names the GPU differently.
    assert rows[0] == rows[1] | {"Family_Id": "0", "Product_Name": "AMD Radeon Graphics"}


def test_copies(default):
    upload = ("MEMORY_COPY_HOST_TO_DEVICE", 1024, 0, 1, 0, "setup")
    assert default.rows(
        """SELECT name, bytes, src_device, dst_device, stream, range FROM memory_copies
        ORDER BY start_ns"""
    ) == [upload, upload, ("MEMORY_COPY_DEVICE_TO_HOST", 1024, 1, 0, 0, None)]


def test_the_second_threads_allocations(default):
    assert default.rows(
        """SELECT change_bytes, device, range FROM memory_allocations WHERE tid <> pid
        ORDER BY start_ns"""
    ) == [(mebibytes << 20, 1, "worker") for mebibytes in (4, -4, 8, -8, 2, -2)]


def test_roctx_through_the_sdk(default):
    markers = "FROM regions WHERE category = 'marker' AND NOT unfinished"
    assert Counter(default.rows(f"SELECT name, kind, tid = pid {markers}")) == {
        ("setup", "range", True): 1,
        ("all steps", "async_range", True): 1,
        ("step", "range", True): 3,
        (HALF, "range", True): 3,
        ("step done", "mark", True): 3,
        ("worker", "range", False): 1,
    }


def test_the_default_calls_have_no_arguments(default):
    assert default.counts("regions", where="kind = 'call'") == WORK_CALLS
    assert default.counts("arguments") == {}


def test_every_call_is_recorded_once(everything):
    assert everything.counts("regions", where="category = 'hip_runtime'") == (
        WORK_CALLS | {"hipStreamCreate": 2}
    )
    assert everything.counts("regions", where="category = 'hip_compiler'") == {
        "__hipRegisterFatBinary": 1,
        "__hipRegisterFunction": 2,
        "__hipPushCallConfiguration": 6,
        "__hipPopCallConfiguration": 6,
        "__hipUnregisterFatBinary": 1,
    }
    returns = [words for words in stream("app") if words[0] == "callback" and words[4] == "exit"]
    for category, kind in [("hsa_core", "HSA_CORE_API"), ("hsa_amd", "HSA_AMD_EXT_API")]:
        expected = Counter(words[3] for words in returns if words[2] == kind)
        assert (
            expected and everything.counts("regions", where=f"category = '{category}'") == expected
        )


def test_call_arguments(everything):
    def values(call, argument):
        rows = everything.rows(
            f"""SELECT value FROM regions r JOIN arguments a ON event_id = r.id
            WHERE r.name = '{call}' AND a.name = '{argument}' ORDER BY start_ns"""
        )
        return [value for (value,) in rows]

    assert values("hipMalloc", "size") == ["1024", "1024", "4194304", "8388608", "2097152"]
    assert values("hipMemcpy", "kind") == ["HostToDevice", "HostToDevice", "DeviceToHost"]


def test_the_catalog(default):
    assert default.rows(
        f"""SELECT s.name, registers, accum_registers, scalar_registers, split_part(uri, '#', 1),
        architecture FROM kernel_symbols s JOIN code_objects USING (code_object)
        JOIN devices USING (device) WHERE s.name IN ('{SAXPY}', '{SCALE}') ORDER BY 1"""
    ) == [(SAXPY, 8, 0, 16, "file:///app", "gfx942"), (SCALE, 4, 4, 16, "file:///app", "gfx942")]
    versions = dict(default.rows("SELECT name, value FROM properties WHERE subject = 'runtime'"))
    assert (versions["HIP"], versions["HSA"]) == ("7.15.0", "1.21.0")


@pytest.mark.parametrize(
    ("option", "names"),
    [
        ("--kernel-rename", ["step", HALF]),
        ("-M", ["_Z5saxpyfPKfPfi.kd", "_Z5scaleIfEvPT_S0_i.kd"]),
        ("-T", ["saxpy", "scale"]),
    ],
)
@pytest.mark.soak_after(2)
def test_kernel_names(option, names, rocm):
    recording = rocm.replay(stream("app"), ["app"], "--kernel-trace", option)
    assert recording.counts("kernels") == dict.fromkeys(names, 3)
    assert all(name in recording.stderr for name in names)


def test_the_summary(default):
    calls = {row["name"]: row["calls"] for row in summary(default.capture)}
    assert calls.items() >= (WORK_CALLS | {SAXPY: 3, SCALE: 3, "step": 3, "FREE": 5}).items()


def test_the_timeline(everything, tmp_path):
    tables = ["regions", "kernels", "memory_copies"]
    rows = " UNION ALL ".join(f"SELECT name, start_ns, duration_ns FROM {t}" for t in tables)
    assert perfetto.slices(timeline(everything.capture, tmp_path)) == Counter(everything.rows(rows))
