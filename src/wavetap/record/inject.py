"""Loads the collector into a process that was started without it."""

import errno
import os
import platform
import select
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from wavetap.errors import WavetapError
from wavetap.record.processes import LiveProcess
from wavetap.record.ptrace import Thread
from wavetap.schema.capture import CONSTANTS

ON_DEMAND = "start the program with `wavetap record --on-demand`"
_DONE = "done"
_SEARCH_SECONDS = 3
_ANSWER_SECONDS = 30
_RTLD_NOW = 2
_FUNCTIONS = ["dlopen", "dlsym", "dlerror", "__errno_location"]
_REFUSALS = {
    CONSTANTS["adopt_busy"]: "another wavetap is recording it; end that one first",
    CONSTANTS["adopt_failed"]: "it cannot read the output directory; choose another with -d",
}


def inject(
    process: LiveProcess, collector: str, control: Path, keep_alive: Callable[[], None]
) -> None:
    """Raises WavetapError with the remedy. The program is left as it was."""
    if platform.machine() != "x86_64" or "shstk" in process.status("x86_Thread_features"):
        raise WavetapError(f"ptrace attach needs x86-64 without shadow stacks; {ON_DEMAND}")
    functions = _loader_functions(process)
    reading, writing = os.pipe()
    if (helper := os.fork()) == 0:
        # Out of reach of Ctrl+C and of whatever ends us: the thread must be given back.
        try:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            os.setsid()
            os.write(writing, os.fsencode(_try_adoption(process, functions, collector, control)))
        finally:
            os._exit(0)
    os.close(writing)
    with os.fdopen(reading, "rb") as answers:
        deadline = time.monotonic() + _ANSWER_SECONDS
        while not select.select([answers], [], [], 0.25)[0]:
            keep_alive()
            if time.monotonic() > deadline:
                raise WavetapError(f"it does not finish loading wavetap; try later, or {ON_DEMAND}")
        answer = os.fsdecode(answers.read())
    with suppress(ChildProcessError):
        os.waitpid(helper, 0)
    if answer != _DONE:
        raise WavetapError(answer or f"the attempt broke off; {ON_DEMAND}")


def _loader_functions(process: LiveProcess) -> dict[str, int]:
    """Before glibc 2.34 they are in libdl."""
    addresses: dict[str, int] = {}
    for mapping in process.mappings:
        name = mapping.path.rpartition("/")[2]
        if mapping.offset or not name.startswith(("libc.so", "libc-", "libdl.so", "libdl-")):
            continue
        with (
            suppress(OSError, ELFError),
            Path(
                f"{process.directory}/root{mapping.path}" if _has_root(process) else mapping.path
            ).open("rb") as file,
        ):
            table = ELFFile(file).get_section_by_name(".dynsym")
            for symbol in table.iter_symbols() if isinstance(table, SymbolTableSection) else []:
                if symbol.name in _FUNCTIONS and symbol["st_value"]:
                    addresses.setdefault(symbol.name, mapping.start + symbol["st_value"])
    if len(addresses) < len(_FUNCTIONS):
        raise WavetapError(f"its C library has no dlopen, or was replaced on disk; {ON_DEMAND}")
    return addresses


def _has_root(process: LiveProcess) -> bool:
    return (process.directory / "root").is_dir()


def _try_adoption(
    process: LiveProcess, functions: dict[str, int], collector: str, control: Path
) -> str:
    deadline = time.monotonic() + _SEARCH_SECONDS
    while process.is_alive() and time.monotonic() < deadline:
        # The runtime's own event thread matters least to the program, and its main thread most.
        names = process.thread_names()
        for tid in sorted(names, key=lambda t: (not names[t].startswith("cuda"), t == process.pid)):
            if names[tid] == "wavetap":
                continue
            try:
                thread = Thread(tid)
                try:
                    if thread.is_waiting():
                        with thread.borrowed():
                            return _adopt(thread, functions, collector, control)
                finally:
                    thread.release()
            except OSError as error:
                if error.errno == errno.EPERM and _lives(process, tid):
                    return _why_not_allowed(process)
                if error.errno not in (errno.ESRCH, errno.EPERM):
                    return f"ptrace failed: {error.strerror}; {ON_DEMAND}"
        time.sleep(0.05)
    if not process.is_alive():
        return "it has ended"
    return f"it is stopped, or none of its threads ever waits; continue it, or {ON_DEMAND}"


def _lives(process: LiveProcess, tid: int) -> bool:
    return process.read(f"task/{tid}/stat").rpartition(") ")[2][:1] not in ("", "Z", "X")


def _adopt(thread: Thread, functions: dict[str, int], collector: str, control: Path) -> str:
    """The thread's errno is put back."""
    errno_place = thread.call(functions["__errno_location"])
    errno_bytes = thread.read(errno_place, 4)
    answer = _load_and_start(thread, functions, collector, control)
    thread.write(errno_place, errno_bytes)
    return answer


def _load_and_start(
    thread: Thread, functions: dict[str, int], collector: str, control: Path
) -> str:
    library = thread.call(functions["dlopen"], thread.push(os.fsencode(collector)), _RTLD_NOW)
    entry = library and thread.call(functions["dlsym"], library, thread.push(b"wavetap_adopt"))
    if not entry:
        cause = thread.read_text(thread.call(functions["dlerror"]))
        return f"it cannot load wavetap ({cause}); install wavetap where the program can read it"
    return _REFUSALS.get(thread.call(entry, thread.push(bytes(control))) & 0xFFFFFFFF, _DONE)


def _why_not_allowed(process: LiveProcess) -> str:
    if (tracer := process.status("TracerPid")[:1]) and tracer != ["0"]:
        return f"process {tracer[0]}, such as a debugger, is tracing it; detach that first"
    scope = "0"
    with suppress(OSError):
        scope = Path("/proc/sys/kernel/yama/ptrace_scope").read_text().strip()
    remedy = (
        "run `sudo sysctl kernel.yama.ptrace_scope=0`"
        if scope in ("1", "2")
        else "allow it, in a container with --cap-add SYS_PTRACE"
    )
    return f"ptrace is not allowed here; {remedy}, or {ON_DEMAND}, which needs none"
