"""Processes and launches that recorded nothing: why that may be, and clearing them away."""

import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from wavetap.plan.hardware import Hardware
from wavetap.schema.power import UNITS
from wavetap.trace.integrity import event_counts
from wavetap.trace.store import Store

_GPU_DEVICE_FILES = ["/dev/nvidiactl", "/dev/kfd", "/dev/dxg"]
# These have a daemon start the real program, or give it another environment.
_HANDING_OVER = ["docker", "podman", "kubectl", "ssh", "sudo", "su", "sbatch", "qsub"]


def causes(command: Sequence[str], domains: Sequence[str]) -> Iterator[str]:
    """What is known to have stood in the way, the likeliest first."""
    program = Path(shutil.which(command[0]) or command[0])
    if program.name in _HANDING_OVER:
        yield f"{program.name} does not pass the collector on: put wavetap record inside it"
    elif _is_static(program):
        yield f"{program} is linked statically, so the collector cannot be loaded into it"
    elif _changes_user(program):
        yield f"{program} is set-user-ID or set-group-ID, so the loader refuses the collector"
    if not any(Path(name).exists() for name in _GPU_DEVICE_FILES):
        yield "no GPU driver is visible (see wavetap doctor)"
    for name in ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"):
        if os.environ.get(name) in ("", "-1"):
            yield f"{name} hides every GPU"
    if left_out := [f"--{name}-trace" for name in ("kernel", "marker") if name not in domains]:
        yield f"the options given leave out {' and '.join(left_out)}"


def _is_static(program: Path) -> bool:
    from elftools.common.exceptions import ELFError
    from elftools.elf.elffile import ELFFile

    with suppress(OSError, ELFError, OverflowError, ValueError), program.open("rb") as file:
        return not any(ELFFile(file).iter_segments("PT_INTERP"))
    return False


def _changes_user(program: Path) -> bool:
    with suppress(OSError):
        facts = program.stat()
        return bool(facts.st_mode & stat.S_ISUID and facts.st_uid != os.getuid()) or bool(
            facts.st_mode & stat.S_ISGID and facts.st_gid != os.getgid()
        )
    return False


def is_told_missing(what: str, store: Store) -> bool:
    """Whether the collector has said why."""
    starts = (f"{what} are missing", f"not recorded: {what}")
    return any(start in notice for notice in store.notices for start in starts)


def unanswered_requests(hardware: Hardware, store: Store) -> Iterator[str]:
    """Notices for the samples and traces that were asked for, if there are none."""

    def lack(what: str, guess: str) -> str:
        return f"there are no {what}" + f"; {guess}" * (not is_told_missing(what, store))

    if hardware.pc_sampling and not store.value("SELECT count(*) FROM raw.pc_samples"):
        yield lack("PC samples", "kernels that are shorter than the interval may get none")
    streamed = f"FROM raw.samples WHERE name NOT IN {list(map(store.text_id, UNITS))}"
    if hardware.streamed_counters and not store.value(f"SELECT count(*) {streamed}"):
        yield lack("streamed counters", "kernels that are shorter than the interval get none")
    if hardware.thread_trace and not store.thread_traces:
        yield "there is no thread trace; see whether a kernel ran that the options choose"


def remove_idle_helpers(store: Store) -> None:
    """A process that only starts a GPU runtime has a file, with the devices and no event."""
    events = event_counts(store)
    if not events:
        return
    with_news = {f.process for same in store.completeness.by_notice.values() for f in same}
    for process, source in store.listed("processes", "process", "source"):
        ending = store.completeness.outcomes[process].ending
        if events[process] or process in with_news or ending not in ("exit", "_exit", "exec"):
            continue
        with suppress(OSError):
            (events_file := Path(store.texts[source])).unlink()
            for code_object in events_file.parent.glob(f"{events_file.stem}.*.code"):
                code_object.unlink()
            store.remove_processes([process])
