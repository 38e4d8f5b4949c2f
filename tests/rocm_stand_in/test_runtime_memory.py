"""Whose memory is left at the end: HIP's own, or the program's."""

import json
import struct
import tarfile

import pytest
from capture_writer import CaptureWriter
from support.analyses import analysis_of
from support.commands import FIXTURES, compile_program, wavetap
from support.rocm_stand_in import EPOCH, stream

MIB = 1 << 20


def never_freed(*inputs):
    """The bytes on each device."""
    (own,) = analysis_of(*inputs).processes
    return {use.device: sum(blocks.bytes for blocks in use.never_freed) for use in own.memory}


def test_a_program_that_frees_all_it_allocates_leaves_nothing(rocm):
    capture = rocm.replay(stream("app"), ["app"]).capture
    assert never_freed(capture) == {0: 0, 1: 0}
    text = wavetap("analyze", capture).stdout
    assert "peak 20.0 MiB of 192.0 GiB; the program freed what it allocated." in text
    assert "Live at the peak: 12.0 MiB of HIP's own, 8.0 MiB in range worker" in text


@pytest.mark.parametrize("name", ["run.wavetap", "rocprofv3.json"])
@pytest.mark.soak_after(1)
def test_the_same_with_hsas_calls_traced(name, tmp_path):
    with tarfile.open(FIXTURES / "rocm_emulated/app.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    assert never_freed(tmp_path / name) == {0: 0, 1: 0}
    wavetap("convert", tmp_path / name, "-f", "csv", "-d", tmp_path / "csv")
    assert never_freed(tmp_path / "csv") == {0: 0, 1: 0}


def test_without_hips_calls_the_user_is_told(rocm):
    capture = rocm.replay(stream("app"), ["app"], "--memory-allocation-trace", "--kernel-trace")
    assert "includes the runtime's own" in wavetap("analyze", capture.capture).stderr


def write_steps(path, call, kernel="step_kernel"):
    """Each of twelve steps keeps 4 MiB, in that call or in none. hipMalloc has kept 1 MiB."""
    with CaptureWriter(path / "100.events") as capture:
        text = capture.text

        def allocate(number, size, call):
            start, link = 1000 * number + 10, {"correlation_id": 2 * number + 1, "tid": 100}
            if call:
                name = text(call, "hip_runtime")
                capture.add("Call", name=name, start_ns=start, end_ns=start + 30, **link)
            block = {"name": text("ALLOC"), "address": number << 32, "bytes": size, "device": 1}
            capture.add("Allocation", start_ns=start + 10, end_ns=start + 20, **block, **link)

        allocate(0, MIB, "hipMalloc")
        for step in range(1, 13):
            start = 1000 * step
            capture.add("Range", name=text("step", "marker"), start_ns=start, duration_ns=900)
            allocate(step, 4 * MIB, call)
            launch = {"launch_ns": start + 100, "correlation_id": 2 * step, "tid": 100, "device": 1}
            times = {"start_ns": start + 110, "end_ns": start + 890}
            capture.add("Kernel", name=text(kernel), **times, **launch)


@pytest.mark.parametrize(
    ("call", "kernel", "leaks"),
    [
        ("hipMalloc", "fill", True),
        ("hipHostMalloc", "fill", True),
        ("hipMemcpyAsync", "fill", False),
        (None, "fill", False),  # Such as in hipStreamCreate, which the default leaves out.
        (None, "__omp_offloading_802_4c_main_l7.kd", True),
        ("hipMemcpyAsync", "__omp_offloading_802_4c_main_l7.kd", False),
    ],
)
@pytest.mark.soak_after(2)
def test_only_the_programs_memory_leaks(call, kernel, leaks, tmp_path):
    write_steps(tmp_path, call, kernel)
    assert never_freed(tmp_path) == {1: MIB + 48 * MIB * leaks}
    assert ("leak" in [finding.kind for finding in analysis_of(tmp_path).findings]) == leaks


def long_ago(record):
    """An allocation's line, with its times before those of our clock."""
    blob = record[4]
    times = (time - EPOCH for time in struct.unpack("<2Q", bytes.fromhex(blob[96:128])))
    return [*record[:4], blob[:96] + struct.pack("<2Q", *times).hex() + blob[128:]]


@pytest.mark.soak
def test_what_static_destructors_free_is_freed(rocm, tmp_path):
    flags = [f"-L{rocm.lib}", f"-Wl,-rpath,{rocm.lib}", "-lrocprofiler-register"]
    program = compile_program("rocm_stand_in/static_buffer.c", tmp_path / "program", *flags)
    lines = [
        long_ago(words) if words[:2] == ["record", "MEMORY_ALLOCATION"] else words
        for words in stream("app")
        if words[0] != "record" or "FREE" not in words[2]
    ]
    leaky = rocm.record(lines, [program, "app"])
    assert never_freed(leaky.capture)[1] >= 2 * MIB

    held = leaky.rows("SELECT DISTINCT address FROM memory_allocations WHERE kind = 'device'")
    addresses = [address for (address,) in held]
    tidy = rocm.record(lines, [program, "app", *addresses, 1])
    assert tidy.stdout.count("freed") == len(addresses) + 2
    freed = tidy.rows("SELECT address FROM memory_allocations WHERE operation = 'FREE'")
    assert sorted(freed) == sorted(held)
    assert never_freed(tidy.capture)[1] == 0
    assert json.loads(wavetap("check", tidy.capture, "--format", "json").stdout)[0]["ok"]

    unasked = rocm.record(lines, [program, "app", *addresses], "--kernel-trace")
    assert unasked.value("SELECT count(*) FROM memory_allocations") == 0
