"""Disks of any size, for the processes that are given these variables."""

from support.commands import compile_program


def other_disk(directory, size, free):
    """Files in `directory` count against `free`."""
    shim = directory.with_name(f"{directory.name}.so")
    compile_program("survival/other_disk.c", shim, "-shared", "-fPIC")
    return {"LD_PRELOAD": shim, "DISK_DIRECTORY": directory, "DISK_BYTES": size, "DISK_FREE": free}


def bytes_in(directory):
    return sum(path.stat().st_blocks * 512 for path in directory.rglob("*") if path.is_file())
