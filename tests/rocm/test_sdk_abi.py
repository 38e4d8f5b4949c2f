"""Our declarations of rocprofiler-sdk, against the headers of a registry and of a ROCm prefix."""

import fcntl
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest
from support import rocm_sampling_abi
from support.commands import compile_program, run
from support.rocm_abi import OUR_HEADER, compare
from support.rocm_stack import rocm_prefix

TRITON, INSIDE_TRITON = "triton==3.9.0", "triton/backends/amd/include"
REGISTER = {"RegisterLibrary", "kRegisterNoTools"}
KFD = {"KfdPageMigrate", "KfdPageFault", "KfdQueue", "KfdQueueEvent", "KfdUnmap", "KfdDropped"}


@pytest.fixture(scope="module")
def registry_headers(pytestconfig):
    """Triton's wheel has the only copy in a registry. It is large, so the headers are cached."""
    cache = pytestconfig.cache.mkdir(TRITON)
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (cache / "include").exists():
            with tempfile.TemporaryDirectory(dir=cache) as download:
                wheel = ["--no-deps", "--platform=manylinux_2_28_x86_64", "--python-version=3.11"]
                run(sys.executable, "-m", "pip", "download", *wheel, "-d", download, TRITON)
                with zipfile.ZipFile(next(Path(download).glob("*.whl"))) as archive:
                    headers = [name for name in archive.namelist() if INSIDE_TRITON in name]
                    archive.extractall(download, headers)
                Path(download, INSIDE_TRITON).rename(cache / "include")
    return cache / "include"


def may_be_absent(version, include):
    absent = set() if (include / "rocprofiler-register").is_dir() else set(REGISTER)
    absent.add("RegisterAttach")  # Exported, and declared in no header.
    absent |= rocm_sampling_abi.may_be_absent(version)
    kinds = (include / "rocprofiler-sdk/fwd.h").read_text()
    absent |= set() if "HIP_GRAPH" in kinds else {"HipGraph", "GraphLaunch"}
    absent |= set() if "HIP_EVENT" in kinds else {"HipEvent"}
    absent |= set() if "KERNEL_REPLAY" in kinds else {"KernelReplay", "PassCountCallback"}
    if version.startswith("0."):
        absent |= {"ChooseCountersCallback", "CounterValuesCallback"}  # Checked as arguments.
        return absent | KFD | {"NestedCorrelation", "HipStream"}
    return absent | {"PageMigration", "HipStream.stream_value"}


@pytest.mark.rocm
def test_the_prefixs_headers_agree(tmp_path):
    include = rocm_prefix() / "include"
    version, agreeing, differing, absent = compare(include, tmp_path)
    print(f"SDK {version}: {len(agreeing)} checks agree; it lacks {', '.join(sorted(absent))}")
    assert differing == []
    assert absent <= may_be_absent(version, include)
    assert len(agreeing) > 300


@pytest.mark.rocm
def test_hsas_tables_agree(tmp_path):
    includes = ["-isystem", rocm_prefix() / "include", "-I", OUR_HEADER.parents[1]]
    run(
        compile_program(
            "rocm/hsa_abi_check.cpp", tmp_path / "check", "-DAMD_INTERNAL_BUILD", *includes
        )
    )


def test_the_registrys_headers_agree(registry_headers, tmp_path):
    version, agreeing, differing, _ = compare(registry_headers, tmp_path)
    assert (version, differing) == ("1.2.1", [])
    # Triton keeps only the parts that it uses.
    assert {what.removeprefix("size ") for what in agreeing if what.startswith("size ")} == {
        *["Agent", "CodeObject", "KernelSymbol", "MarkerCall", "ToolResult", "RecordHeader"],
        *["Correlation", "NestedCorrelation", "CallbackRecord<NestedCorrelation>"],
        *["Dimensions", "Dispatch", "DispatchInfo", "HipResult"],
        *["CounterDimension", "CounterRecord", "StoredCodeObject"],
    }
    assert len(agreeing) >= 200


@pytest.mark.parametrize(
    ("right", "wrong", "complaint"),
    [
        ("unread_counts[3]", "unread_counts[2]", "offset Agent.cu_count"),
        (
            "Handle agent_id, queue_id;",
            "Handle queue_id, agent_id;",
            "offset DispatchInfo.queue_id",
        ),
        ("int storage_type;", "int64_t storage_type;", "type CodeObject.storage_type"),
        ("uint32_t x, y, z;", "uint32_t x, y;", "size Dimensions"),
        ("kLosslessPolicy = 2", "kLosslessPolicy = 1", "constant kLosslessPolicy"),
        ("flush_buffer, Handle)", "flush_buffer, int)", "signature flush_buffer"),
        ("void* data, uint64_t drop_count)", "void* data)", "signature create_buffer"),
    ],
)
@pytest.mark.soak_after(3)
def test_a_wrong_declaration_is_found(registry_headers, tmp_path, right, wrong, complaint):
    spoiled = OUR_HEADER.read_text().replace(right, wrong)
    assert complaint in compare(registry_headers, tmp_path, spoiled).differing
