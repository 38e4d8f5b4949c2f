"""`wavetap doctor` on made-up machines."""

import json
import os
import re
from pathlib import Path

import pytest
from support.commands import refusal, wavetap
from support.machines import CRASH, HANG, write

SDK = "lib/librocprofiler-sdk.so.1"


@pytest.fixture
def amd(machine):
    machine.add_amd_gpu()
    machine.add_library(f"opt/rocm-7.2.0/{SDK}")
    (machine.root / "opt/rocm").symlink_to("rocm-7.2.0")
    for name in ("counter_defs.yaml", "config.yaml"):
        write(machine.root / "opt/rocm/share/rocprofiler-sdk" / name)
    return machine


@pytest.fixture
def nvidia(machine):
    machine.add_nvidia_gpus()
    machine.add_library("lib/libcupti.so.13")
    return machine


def findings(machine, *arguments, **options):
    """Each as one line. Whatever the case, problems have remedies and only failures give 1."""
    result = machine.wavetap("doctor", "--format", "json", *arguments, status=None, **options)
    rows = json.loads(result.stdout)
    assert result.returncode == any(row["status"] == "fail" for row in rows)
    assert all(bool(row["remedy"]) == (row["status"] != "ok") for row in rows)
    return ["{status} {check}: {detail} | {remedy}".format(**row).rstrip(" |") for row in rows]


def problems(machine, *arguments, **options):
    return [line for line in findings(machine, *arguments, **options) if not line.startswith("ok")]


def expect(lines, *patterns):
    assert len(lines) == len(patterns), lines
    for line, pattern in zip(lines, patterns, strict=True):
        assert re.match(pattern, line), line


def test_no_gpu_is_said_plainly(machine):
    expect(problems(machine), r"warning gpus: no GPU was found \|")
    assert re.search(r"no GPU was found\n +Run on a machine", machine.wavetap("doctor").stdout)


def test_a_gpu_without_a_driver(machine):
    for address, vendor, kind in [("a", "0x10de", "0x030200"), ("b", "0x1002", "0x040300")]:
        write(machine.root / f"sys/bus/pci/devices/{address}/vendor", f"{vendor}\n")
        write(machine.root / f"sys/bus/pci/devices/{address}/class", f"{kind}\n")
    expect(problems(machine), r"warning gpus: .*has one of NVIDIA \| Install its driver")


def test_a_damaged_collector(machine):
    write(machine.root / "lib/libwavetap.so", "junk")
    expect(problems(machine), "fail collector: .*too short.*pip install", "warning gpus")
    machine.add_library("lib/libwavetap.so")
    expect(problems(machine), "fail collector: .*undefined symbol", "warning gpus")


def test_a_sound_amd_machine(amd):
    expect(
        findings(amd),
        "ok collector: .*libwavetap.so",
        r"ok gpus: 1 x device 0x74a1 \(gfx942\)",
        "ok amd_driver: /dev/kfd has KFD interface 1.18",
        "ok amd_access: may open /dev/dri/renderD128",
        r"ok rocprofiler_sdk: 1.3.2 in /opt/rocm \(system\)",
        "ok other_tools",
    )


@pytest.mark.parametrize("device", ["/dev/kfd", "/dev/dri/renderD128"])
def test_amd_permissions(amd, device):
    (path := amd.root / device[1:]).chmod(0)
    expect(problems(amd), f"fail amd_access: may not open {device} .*administrator")
    if os.geteuid() == 0:  # Only root can give a file to a group that it is not in.
        os.chown(path, 0, 54321)
        expect(problems(amd), "fail amd_access: .*usermod -aG 54321 .*--group-add 54321")
    path.unlink()
    expect(problems(amd), f"fail amd_access: {device} is missing.*--device {device}")


def test_one_closed_gpu_of_two_is_no_failure(amd):
    amd.add_amd_gpu(2)
    (amd.root / "dev/dri/renderD129").chmod(0)
    expect(problems(amd), r"warning amd_access: may not open /dev/dri/renderD129 \|")


def test_a_topology_that_is_withheld_or_damaged(machine):
    (properties := machine.add_amd_gpu() / "properties").write_text("junk")
    expect(problems(machine), "warning gpus", "fail amd_driver: .*line 1 is not")
    properties.chmod(0o1644)
    expect(problems(machine), "warning gpus", "fail amd_access: every AMD GPU is withheld")


@pytest.mark.parametrize(
    ("fault", "cause"), [(HANG, "no answer"), (CRASH, "crashed"), (5, "Input")]
)
@pytest.mark.soak_after(2)
def test_a_broken_amd_driver(amd, fault, cause):
    amd.script_kfd(on_version=fault)
    expect(problems(amd, impatient=True), f"fail amd_driver: .*{cause}.*dmesg")


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"FAKE_SDK_VERSION": "0.6.0"}, []),
        ({"FAKE_SDK_VERSION": "1.99.0"}, []),
        ({"FAKE_SDK_VERSION": "0.5.9"}, ["fail rocprofiler_sdk: 0.5.9 .*older than ROCm 6.4"]),
        ({"FAKE_SDK_VERSION": "2.0.0"}, ["fail rocprofiler_sdk: 2.0.0 .*Update wavetap"]),
        ({"FAKE_SDK_FAULT": "crash"}, ["fail rocprofiler_sdk: .*crashed"]),
        ({"FAKE_SDK_FAULT": "hang"}, ["fail rocprofiler_sdk: .*no answer"]),
    ],
)
@pytest.mark.soak_after(2)
def test_sdk_versions_and_faults(amd, env, expected):
    expect(problems(amd, env=env, impatient=True), *expected)


def test_a_missing_sdk(machine):
    machine.add_amd_gpu()
    (machine.root / "opt/rocm-leftovers").mkdir()
    expect(problems(machine), "fail rocprofiler_sdk: no ROCm was found.*--rocm-root")
    write(machine.root / "opt/rocm/lib/libamdhip64.so.6")
    expect(problems(machine), "fail rocprofiler_sdk: /opt/rocm .*has no librocprofiler-sdk.so")


def test_a_broken_rocm_fails_only_where_it_is_needed(machine):
    root = write(machine.root / "opt/rocm" / SDK, "junk").parents[1]
    expect(problems(machine), "warning gpus", "warning rocprofiler_sdk: .*too short")
    expect(problems(machine, "--rocm-root", root)[:2], "warning gpus", "fail rocprofiler_sdk")
    assert "no such directory, for --rocm-root" in refusal("doctor", "--rocm-root", root / SDK)


def test_installs_are_found_in_order(amd):
    amd.add_library(f"named/{SDK}")
    amd.add_library("variable/lib64/librocprofiler-sdk.so.0.6.0")
    amd.add_library(f"site/_rocm_sdk_core/{SDK}")
    write(amd.root / "site/torch/lib/libamdhip64.so")
    write(amd.root / "cuda-site/torch/lib/libtorch_cuda.so")
    env = {
        "ROCPROFILER_REGISTER_LIBRARY": amd.add_library(f"registered/{SDK}"),
        "LD_LIBRARY_PATH": f"/absent:{amd.add_library('loader/any/librocprofiler-sdk.so').parent}",
        "ROCPROFILER_METRICS_PATH": amd.root / "opt/rocm/share/rocprofiler-sdk",
        "ROCM_PATH": amd.root / "variable",
        "PYTHONPATH": f"{amd.root}/site:{amd.root}/cuda-site",
    }
    expect(
        findings(amd, "--rocm-root", amd.root / "named", env=env)[4:-1],
        r"ok .*/named \(--rocm-root\)",
        r"ok .*/registered \(ROCPROFILER_REGISTER_LIBRARY\)",
        r"ok .*/loader \(LD_LIBRARY_PATH\)",
        r"ok .*/variable \(ROCM_PATH\)",
        r"ok .* /opt/rocm \(system\)",
        r"ok .*/site/_rocm_sdk_core \(Python wheel\)",
        r"warning .*/site/torch \(Python wheel\) has no",
        "warning rocm_installs: 7 installs",
    )


@pytest.mark.rocm
def test_the_version_of_a_real_sdk():
    root = Path(os.environ.get("WAVETAP_TEST_ROCM") or pytest.skip("needs WAVETAP_TEST_ROCM"))
    header = (root / "include/rocprofiler-sdk/version.h").read_text()
    version = ".".join(re.findall(r"define ROCPROFILER_VERSION_(?:M..OR|PATCH) +(\d+)", header))
    output = wavetap("doctor", "--rocm-root", root, status=None).stdout
    assert re.search(rf"rocprofiler_sdk +ok +{version} in {re.escape(str(root))} ", output)


def test_a_sound_nvidia_machine(nvidia):
    expect(
        findings(nvidia),
        "ok collector",
        r"ok gpus: 2 x NVIDIA H100 \(sm_90\)",
        "ok nvidia_access: may open /dev/nvidiactl and /dev/nvidia-uvm",
        "ok nvidia_access: may open /dev/nvidia0 and /dev/nvidia1",
        "ok nvidia_driver: for CUDA 13.1",
        r"ok cupti: version 130001 in .*/root/lib/libcupti.so.13",
        "ok other_tools",
    )


def test_the_real_cupti_is_found_in_its_wheel_and_refuses_a_fake_driver(machine):
    machine.add_nvidia_gpus()
    expect(problems(machine), "fail cupti: .*/nvidia/cu13/lib/libcupti.so.13 does not start")


def test_cupti_must_not_be_newer_than_the_driver(nvidia):
    env = {"FAKE_CUDA_VERSION": 12080, "FAKE_CUPTI_VERSION": 26}
    expect(problems(nvidia, env=env), r"fail cupti: .*driver for CUDA 13, not 12 .*\[cuda12\]")
    nvidia.add_library("usr/local/cuda/extras/CUPTI/lib64/libcupti.so.12")
    expect(problems(nvidia, env=env))


def test_cupti_that_is_missing_or_damaged(nvidia):
    (cupti := nvidia.root / "lib/libcupti.so.13").write_text("junk")
    expect(problems(nvidia), r"fail cupti: .*too short.*\[cuda13\]")
    cupti.unlink()
    cupti.symlink_to("nothing")  # Hides the copy in our own Python.
    expect(problems(nvidia), r"fail cupti: CUPTI was not found.*\[cuda13\]")


@pytest.mark.parametrize(
    ("env", "expected"),
    [
        ({"FAKE_CUDA_VERSION": 14000}, []),
        ({"FAKE_CUDA_VERSION": 11080}, ["fail nvidia_driver: for CUDA 11.8, is too old"]),
        ({"FAKE_CUPTI_VERSION": 140000}, ["fail cupti: .*not of CUDA 12 or 13"]),
        ({"FAKE_CUPTI_VERSION": 17}, ["fail cupti: .*not of CUDA 12 or 13"]),
        ({"FAKE_CUPTI_FAULT": "crash"}, ["fail cupti: CUPTI crashed"]),
        ({"FAKE_CUDA_FAULT": "hang"}, ["warning gpus", "fail nvidia_driver: .*no answer"]),
        ({"FAKE_CUDA_ERROR": 803}, ["warning gpus", r"fail nvidia_driver: .*mismatch \| Reboot"]),
        ({"FAKE_CUDA_ERROR": 34}, ["warning gpus", r"fail nvidia_driver: .*stub \| .*stubs"]),
        ({"FAKE_CUDA_ERROR": 999}, ["warning gpus", r"fail nvidia_driver: .*999 \| .*nvidia-smi"]),
        ({"FAKE_CUDA_ERROR": 100}, ["warning gpus", r"warning nvidia_driver: .*no GPU \|"]),
        (
            {"FAKE_CUDA_ERROR": 100, "CUDA_VISIBLE_DEVICES": ""},
            ["warning gpus", "warning nvidia_driver: .*with CUDA_VISIBLE_DEVICES="],
        ),
    ],
)
@pytest.mark.soak_after(4)
def test_nvidia_versions_and_faults(nvidia, env, expected):
    expect(problems(nvidia, env=env, impatient=True), *expected)


def test_nvidia_devices_without_a_sound_library(nvidia):
    (library := nvidia.root / "lib/libcuda.so.1").write_text("junk")
    expect(problems(nvidia), "warning gpus", "fail nvidia_driver: .*too short")
    library.unlink()
    expect(problems(nvidia), "warning gpus", "fail nvidia_driver: libcuda.so.1 was not found")


def test_nvidia_permissions(nvidia):
    (nvidia.root / "dev/nvidia1").chmod(0)
    expect(problems(nvidia), "warning nvidia_access: may not open /dev/nvidia1")
    for name in ("nvidia0", "nvidia-uvm"):
        (nvidia.root / "dev" / name).chmod(0)
    expect(problems(nvidia), "fail nvidia_access: .*nvidia-uvm", "fail nvidia_access: .*nvidia0")


@pytest.mark.parametrize(
    ("restricted", "capabilities", "expected"),
    [(0, 0, "ok"), (1, 1 << 21, "ok"), (1, 1 << 38, "ok"), (1, 0xA80425FB, "warning .*NVreg_")],
)
def test_the_counter_restriction(nvidia, restricted, capabilities, expected):
    write(nvidia.root / "proc/driver/nvidia/params", f"A: 1\nRmProfilingAdminOnly: {restricted}\n")
    write(nvidia.root / "proc/self/status", f"CapEff:\t{capabilities:016x}\n")
    expect([line for line in findings(nvidia) if "nvidia_counters" in line], expected)


def test_clashes(amd):
    names = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH", "ROCP_TOOL_LIBRARIES"]
    names += ["HSA_TOOLS_LIB", "OMP_TOOL_LIBRARIES", "KOKKOS_TOOLS_LIBS"]
    env = dict.fromkeys(names, "/x/libwavetap.so:/x/other.so")
    env |= {"OMP_TOOL": "disabled", "LD_PRELOAD": amd.add_library("librocprofiler-sdk-tool.so")}
    expect(
        problems(amd, env=env),
        *(f"warning other_tools: {name} names /x/other.so: .*unset {name}" for name in names),
        "warning other_tools: OMP_TOOL is disabled",
        "warning other_tools: LD_PRELOAD names .*librocprofiler-sdk-tool.so",
    )
    env = dict.fromkeys(names, "/x/libwavetap.so")
    env |= {"OMP_TOOL": "enabled", "LD_PRELOAD": amd.add_library("rocprof/libjemalloc.so")}
    expect(problems(amd, env=env))


def test_variables_and_paths_cannot_steer_the_terminal(machine):
    write(machine.root / "red\x1b[31m" / SDK, "junk")
    env = {"HSA_TOOLS_LIB": "\x1b[2J", "ROCM_PATH": machine.root / "red\x1b[31m"}
    output = machine.wavetap("doctor", env=env).stdout
    assert r"\x1b[2J" in output and r"red\x1b[31m/lib to LD_" in output and "\x1b" not in output
