"""`wavetap avail`: which GPUs it lists, from saved topologies and made-up machines."""

import csv
import json
import os
import shutil

import pytest
from support.commands import CORPUS, needs_corpus, refusal, wavetap
from support.machines import write, write_node


def saved(directory, *options):
    return json.loads(
        wavetap("avail", "--kfd-topology", directory, "--format", "json", *options).stdout
    )


@needs_corpus
@pytest.mark.parametrize("folder", ["kfd-topology", "kfd-topology/sdk-test-mixed"])
def test_amds_own_test_topology(folder):
    columns = ["index", "name", "architecture", "compute_units", "memory_bytes", "pci_address"]
    assert [tuple(row[name] for name in columns) for row in saved(CORPUS / folder)] == [
        (0, "vega20", "gfx906", 60, 17163091968, "0000:63:00.0"),
        (1, "device 0x7489", "gfx1102", 28, 8573157376, "0000:66:00.0"),
        (2, "dimgrey_cavefish", "gfx1032", 32, 8573157376, "0000:43:00.0"),
        (3, "device 0x74a1", "gfx942", 304, 206141652992, "0000:26:00.0"),
        (4, "device 0x75a0", "gfx950", 256, 309220868096, "0000:83:00.0"),
        (5, "device 0x7550", "gfx1201", 64, 17095983104, "0000:83:00.0"),
    ]
    states = [row["state"] for row in saved(CORPUS / folder, "--pc-sampling")]
    assert states == ["unavailable"] * 3 + ["unknown"] * 3


def test_no_gpu_is_said_plainly(machine):
    result = machine.wavetap("avail")
    assert result.stdout == ""
    assert result.stderr == "wavetap: no GPU was found; see `wavetap doctor`\n"
    assert machine.rows("avail") == []
    assert machine.rows("avail", "--reserve", status=1) == []


def test_both_vendors(machine):
    machine.add_amd_gpu(gfx_target_version=90010)
    write(machine.root / "sys/class/drm/renderD128/device/product_name", "AMD Instinct MI210\n")
    machine.add_nvidia_gpus()
    amd, nvidia, second = machine.rows("avail")
    assert {"kernel", "scratch_memory"} < set(amd.pop("traces").split())
    assert amd == {
        "vendor": "AMD",
        "index": 0,
        "name": "AMD Instinct MI210",
        "architecture": "gfx90a",
        "compute_units": 304,
        "memory_bytes": 2**36,
        "pci_address": "0002:c1:01.2",
        "driver_pc_sampling": "host_trap",
    }
    domains = nvidia.pop("traces").split()
    assert "kernel" in domains and "scratch_memory" not in domains
    assert nvidia == {
        "vendor": "NVIDIA",
        "index": 0,
        "name": "NVIDIA H100",
        "architecture": "sm_90",
        "compute_units": 132,
        "memory_bytes": 80 << 30,
        "pci_address": "0000:1a:00.0",
        "driver_pc_sampling": "stochastic",
    }
    assert (second["index"], second["pci_address"]) == (1, "0000:1b:00.0")


def test_record_takes_every_option_that_is_listed(tmp_path):
    write_node(tmp_path / "topology", 0)
    words = wavetap("avail", "--kfd-topology", tmp_path / "topology").stdout.split()
    options = [word for word in words if word.startswith("--") and not word.endswith("`")]
    assert "--kfd-queue-trace" in options
    wavetap("record", "-d", tmp_path, *options, "--", "true")


def test_formats(machine):
    machine.add_nvidia_gpus()
    table = machine.wavetap("avail").stdout
    assert table.count("sm_90") == 2 and table.count("--kernel-trace") == 1
    assert "`wavetap avail --pmc` lists the counters." in table
    rows = csv.DictReader(machine.wavetap("avail", "--format", "csv").stdout.splitlines())
    assert [row["traces"].split()[0] for row in rows] == ["kernel"] * 2
    assert len(machine.wavetap("avail", "--format", "md").stdout.splitlines()) == 4


def test_a_saved_topology_is_not_mixed_with_this_machine(machine, tmp_path):
    machine.add_amd_gpu()
    machine.add_nvidia_gpus()
    write_node(tmp_path / "saved", 1)
    (gpu,) = machine.rows("avail", "--kfd-topology", tmp_path / "saved")
    assert gpu["driver_pc_sampling"] == "unknown"
    assert "this machine's driver" in refusal("avail", "--reserve", "--kfd-topology", tmp_path)


def test_nodes_are_in_numerical_order(tmp_path):
    for number in (10, 2):
        write_node(tmp_path, number, simd_count=4 * number)
    assert [gpu["compute_units"] for gpu in saved(tmp_path)] == [2, 10]


def test_gpus_of_other_jobs_are_left_out(machine):
    (machine.add_amd_gpu(1) / "properties").chmod(0o1644)
    machine.add_amd_gpu(2, simd_count=8)
    result = machine.wavetap("avail", "--format", "json")
    assert [(gpu["index"], gpu["compute_units"]) for gpu in json.loads(result.stdout)] == [(0, 2)]
    assert "may not use are left out: 1" in result.stderr


def test_crlf_is_read(tmp_path):
    node = write_node(tmp_path, 0)
    expected = saved(tmp_path)
    for path in filter(os.path.isfile, node.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert saved(tmp_path) == expected


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("properties", None, "cannot read: No such file"),
        ("properties", b"", "simd_count is missing"),
        ("properties", b"simd_count 4\nsimd_per", "line 2 is not a name and a number"),
        ("properties", b"simd_count 4\nsimd_per_cu 0", "simd_per_cu is 0"),
        ("properties", b"\xff\x00\x1b[2J", r"\xff\x00\x1b[2J"),
        ("properties", b"simd_count " + b"9" * 5000, "line 1 is not"),
        ("properties", b"a 1\n" * 20_000, "too large"),
        ("gpu_id", None, "cannot read"),
        ("gpu_id", "²".encode(), "not a number"),
        ("name", None, "cannot read"),
        ("mem_banks/0/properties", b"heap_type 1", "size_in_bytes is missing"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_damaged_file_gets_one_line(tmp_path, file, content, cause):
    path = write_node(tmp_path, 0) / file
    path.unlink()
    if content is not None:
        path.write_bytes(content)
    line = refusal("avail", "--kfd-topology", tmp_path)
    assert f"{path}: " in line and cause in line


def test_a_pipe_does_not_block(tmp_path):
    (path := write_node(tmp_path, 0) / "name").unlink()
    os.mkfifo(path)
    assert "not a regular file" in refusal("avail", "--kfd-topology", tmp_path, timeout=60)


def test_folders_that_are_no_topology(tmp_path):
    assert "No such file" in refusal("avail", "--kfd-topology", tmp_path / "absent")
    assert "Not a directory" in refusal("avail", "--kfd-topology", write(tmp_path / "file"))
    assert "has no nodes/0" in refusal("avail", "--kfd-topology", tmp_path)
    write_node(tmp_path / "a", 0, simd_count=0)
    assert "holds no GPU" in wavetap("avail", "--kfd-topology", tmp_path).stderr
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert "holds 2 KFD topologies" in refusal("avail", "--kfd-topology", tmp_path)


@pytest.mark.parametrize("format_name", ["table", "md", "json"])
def test_names_cannot_steer_the_terminal(tmp_path, format_name):
    write(write_node(tmp_path, 0) / "name", "red\x1b[31m")
    output = wavetap("avail", "--kfd-topology", tmp_path, "--format", format_name).stdout
    assert "31m" in output and "\x1b" not in output


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"FAKE_CUDA_FAULT": "crash"}, "crashed (Segmentation fault)"),
        ({"FAKE_CUDA_FAULT": "exit"}, "crashed (exit status 3)"),
        ({"FAKE_CUDA_FAULT": "hang"}, "gave no answer in 3 s"),
        ({"FAKE_CUDA_ERROR": 803}, "answered cuInit with error 803: mismatch"),
    ],
)
@pytest.mark.soak_after(2)
def test_a_broken_nvidia_driver_does_not_hide_amd_gpus(machine, env, cause):
    machine.add_amd_gpu()
    machine.add_nvidia_gpus()
    result = machine.wavetap("avail", "--format", "json", env=env, impatient=True)
    assert [gpu["vendor"] for gpu in json.loads(result.stdout)] == ["AMD"]
    assert result.stderr == f"wavetap: NVIDIA GPUs are left out: NVIDIA's driver {cause}\n"


def test_the_driver_prints_nothing_and_starts_no_tool(machine):
    machine.add_nvidia_gpus()
    env = {"FAKE_CUDA_FAULT": "chatter", "CUDA_INJECTION64_PATH": "/other/tool.so"}
    result = machine.wavetap("avail", "--format", "json", env=env)
    assert (len(json.loads(result.stdout)), result.stderr) == (2, "")
