"""What /proc says of other processes. One that is gone has nothing, and raises nothing."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from wavetap.errors import WavetapError


class Mapping(NamedTuple):
    start: int
    end: int
    offset: int
    path: str  # Ends in " (deleted)" if it was.


class LiveProcess:
    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.directory = Path(f"/proc/{pid}")

    def read(self, name: str) -> str:
        try:
            return os.fsdecode((self.directory / name).read_bytes())
        except OSError:
            return ""

    def status(self, field: str) -> list[str]:
        lines = (line.partition(":") for line in self.read("status").split("\n"))
        return next((rest.split() for name, _, rest in lines if name == field), [])

    def is_alive(self) -> bool:
        """A main thread that has ended shows as a zombie while the others run."""
        state = self.status("State")[:1]
        return bool(state) and (state[0] not in "ZX" or len(self.thread_names()) > 1)

    @cached_property
    def parent(self) -> "LiveProcess":
        return LiveProcess(int((self.status("PPid") or ["0"])[0]))

    @cached_property
    def own_pid(self) -> int:
        """As it sees it, which differs in a container."""
        return int((self.status("NSpid") or [str(self.pid)])[-1])

    @cached_property
    def command(self) -> list[str]:
        return self.read("cmdline").removesuffix("\0").split("\0")

    @cached_property
    def environment(self) -> dict[str, str]:
        """The one it started with."""
        return dict(entry.partition("=")[::2] for entry in self.read("environ").split("\0"))

    @cached_property
    def mappings(self) -> list[Mapping]:
        mappings = []
        for line in self.read("maps").split("\n"):
            if len(words := line.split(maxsplit=5)) == 6:
                start, end = (int(address, 16) for address in words[0].split("-"))
                mappings.append(Mapping(start, end, int(words[2], 16), words[5]))
        return mappings

    def library(self, prefix: str) -> str | None:
        paths = (mapping.path for mapping in self.mappings)
        return next((path for path in paths if path.rpartition("/")[2].startswith(prefix)), None)

    def thread_names(self) -> dict[int, str]:
        names = {}
        with suppress(OSError):
            for task in (self.directory / "task").iterdir():
                names[int(task.name)] = self.read(f"task/{task.name}/comm").removesuffix("\n")
        return names

    def is_fork(self) -> bool:
        """Whether it still runs its parent's image. Exec would have given it new addresses."""
        return self.read("auxv") == self.parent.read("auxv")

    def sees(self, path: Path) -> bool:
        try:
            if (self.directory / "ns/mnt").readlink() == Path("/proc/self/ns/mnt").readlink():
                return True
            return path.samefile(f"{self.directory}/root{path.resolve()}")
        except OSError:
            return not (self.directory / "ns/mnt").is_symlink()

    def is_ours(self) -> bool:
        return self.status("Uid")[1:2] == [str(os.geteuid())]

    def with_descendants(self) -> list["LiveProcess"]:
        children = defaultdict(list)
        for process in all_processes():
            children[process.parent.pid].append(process)
        family = [self]
        for process in family:
            family += children.pop(process.pid, [])
        return [process for process in family if process.pid != os.getpid()]


def all_processes() -> list[LiveProcess]:
    return [
        LiveProcess(int(entry.name)) for entry in Path("/proc").iterdir() if entry.name.isdigit()
    ]


def own_user_process(pid: int) -> LiveProcess:
    """Refuses a pid that we may not control."""
    process = LiveProcess(pid)
    if not process.is_alive():
        raise WavetapError(f"process {pid}: no such process")
    if (leader := process.status("Tgid")[:1]) and leader != [str(pid)]:
        raise WavetapError(f"{pid} is a thread; its process is {leader[0]}")
    if not process.is_ours():
        raise WavetapError(
            f"process {pid} belongs to user {process.status('Uid')[1]}; run wavetap as that user"
        )
    if not process.mappings:
        raise WavetapError(
            f"process {pid}: cannot read {process.directory}/maps; it may have changed its user, "
            "or have made itself undumpable"
        )
    return process
