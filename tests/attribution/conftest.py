import pytest
from support.commands import compile_program, nvidia_includes


@pytest.fixture(scope="session")
def stand_in(tmp_path_factory):
    library = tmp_path_factory.mktemp("attribution") / "libcupti.so"
    flags = ["-O0", "-std=c++17", "-shared", "-fPIC", "-Wl,-Bsymbolic", *nvidia_includes()]
    flags.append("-Wl,-soname,libcuda.so.1")  # It is the driver too.
    return compile_program("attribution/stand_in.cpp", library, *flags)
