"""Installs into new environments, far from the checkout, and records there."""

import shutil
import sys
import tarfile

import pytest
from support import perfetto
from support.commands import REPOSITORY, run

from wavetap.common.native import library_path

CLEAN = {"PYTHONPATH": ""}


def built_wheel(source, directory):
    """From a git repository of the source distribution, so that one build tries all three."""
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "--outdir", directory, source)
    shutil.unpack_archive(*directory.glob("*.tar.gz"), directory / "unpacked")
    (source,) = (directory / "unpacked").iterdir()
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        run("git", *command, cwd=source)
    pip = [sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", directory]
    run(*pip, f"git+{source.as_uri()}", timeout=900)
    shutil.rmtree(source)
    (wheel,) = directory.glob("wavetap-*-py3-none-linux_*.whl")
    return wheel


@pytest.mark.soak
def test_the_source_archive_holds_all_that_is_built(tmp_path):
    run(sys.executable, "-m", "build", "--sdist", "--no-isolation", "-o", tmp_path, REPOSITORY)
    with tarfile.open(*tmp_path.glob("*.tar.gz")) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    sources = [*REPOSITORY.glob("native/**/*.*"), *REPOSITORY.glob("src/**/*.*")]
    needed = {str(path.relative_to(REPOSITORY)) for path in sources if path.suffix != ".pyc"}
    assert needed | {"CMakeLists.txt", "pyproject.toml"} <= packed


@pytest.mark.soak
def test_records_and_converts_once_installed(tmp_path, monkeypatch):
    monkeypatch.setenv("SKBUILD_CMAKE_BUILD_TYPE", "None")  # Optimising would double the time.
    source = tmp_path / "source"
    for folder in ("src", "native"):
        shutil.copytree(
            REPOSITORY / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "CMakeLists.txt", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, source)
    environment = tmp_path / "with space"  # LD_PRELOAD cannot hold such a path.
    run(sys.executable, "-m", "venv", "--without-pip", environment)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    run(*pip, "install", "--no-compile", built_wheel(source, tmp_path), timeout=900)
    shutil.rmtree(source)

    program = [environment / "bin/python", "-c", "import wavetap; wavetap.mark('installed')"]
    recorded = run(
        environment / "bin/wavetap", "record", "-o", "run", "--", *program, cwd=tmp_path, env=CLEAN
    )
    assert "ld.so" not in recorded.stderr
    run(
        environment / "bin/wavetap",
        "convert",
        "run.wavetap",
        "-f",
        "pftrace",
        cwd=tmp_path,
        env=CLEAN,
    )
    assert perfetto.rows(
        tmp_path / "out_results.pftrace", "SELECT name FROM slice WHERE category = 'marker_api'"
    ) == [("installed",)]


def test_the_collector_needs_only_libc_and_exports_only_entry_points():
    collector = library_path("libwavetap.so")
    needed = [
        line for line in run("readelf", "-d", collector).stdout.splitlines() if "NEEDED" in line
    ]
    assert needed and all(
        any(name in line for name in ("libc.", "libdl.", "libpthread.", "libm.", "ld-linux"))
        for line in needed
    )
    exported = [
        line.split()[-1]
        for line in run("nm", "-D", "--defined-only", collector).stdout.splitlines()
    ]
    entry_points = (
        "roctx",
        "wavetap_",
        "InitializeInjection",
        "ompt_start_tool",
        "kokkosp_",
        "rocprofiler_",
        "__cxa_atexit",
        *("_ZN3c1027reportMemoryUsageToProfiler", "_ZN3c1027reportOutOfMemoryToProfiler"),
        *("_exit", "_Exit", "quick_exit", "exec", "fexecve", "unshare", "setns"),
    )
    assert exported and [name for name in exported if not name.startswith(entry_points)] == []
