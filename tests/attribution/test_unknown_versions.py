"""A Python or PyTorch whose structs are not known gets a notice, and is left alone."""

import importlib.util
from pathlib import Path

import pytest
from support.commands import compile_program, record, run

HEADER = "include/ATen/record_function.h"


@pytest.fixture(scope="module")
def program(stand_in, tmp_path_factory):
    """Even its `main` is in the library that plays PyTorch's."""
    directory = tmp_path_factory.mktemp("torch")
    library = directory / "lib/libtorch_cpu.so"
    library.parent.mkdir()
    library.with_name("libcuda.so.1").symlink_to(stand_in)
    flags = ["-shared", "-fPIC", stand_in, f"-Wl,-rpath,{library.parent}"]
    compile_program("attribution/unknown_versions.c", library, *flags)
    run("cc", library, "-o", directory / "program")
    return directory / "program"


@pytest.mark.parametrize(
    ("version", "has_header"),
    [("3.15.0 (main)", True), ("3.14.0a3 (main)", False), ("3.14.0 free-threading build", False)],
)
def test_the_program_runs_and_its_kernels_are_recorded(
    program, stand_in, tmp_path, version, has_header
):
    header = program.parent / HEADER
    header.unlink(missing_ok=True)
    if has_header:  # The real one, with one more field.
        real = Path(importlib.util.find_spec("torch").origin).parent / HEADER
        header.parent.mkdir(parents=True)
        header.write_text(real.read_text().replace("EndCallback end_;", "EndCallback end_, more_;"))
    options = ["--cupti", stand_in, "--python-stacks", "--pytorch-trace"]
    recording = record(tmp_path, program, options=options, env={"VERSION": version})
    assert recording.rows("SELECT name, python_stack FROM kernels") == [("kernel", None)]
    assert f"the program's Python is {version.split()[0]}" in recording.stderr
    assert "PyTorch's operators and backward passes are not followed" in recording.stderr
