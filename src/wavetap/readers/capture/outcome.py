"""How a process ended, and what its recording lacks."""

import signal
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wavetap.common.liveness import is_being_written
from wavetap.readers.capture.file import decode
from wavetap.readers.capture.launch import recorded_domains, report_notice
from wavetap.readers.reader import Reading
from wavetap.schema.capture import CONSTANTS, LOSSES
from wavetap.trace.completeness import Outcome, Remark

_NOTED_ENDINGS = {
    CONSTANTS["ending_exit"]: "exit",
    CONSTANTS["ending_immediate_exit"]: "_exit",
    CONSTANTS["ending_exec"]: "exec",
}
# The recording was closed in good order while the process lived.
_CLOSINGS = ["snapshot", "detached"]


def report_outcome(
    reading: Reading,
    process: int,
    header: np.void,
    facts: Mapping[str, Any],
    notices: list[str],
    open_ranges: int,
    unfinished_work: int,
    has_markers: bool,
) -> None:
    """`facts` are the process's own properties."""
    domains = recorded_domains(reading.path)
    outcome = Outcome(wants_kernels="kernel" in domains)
    outcome.ending, outcome.exit_status = _ending(reading.path, header, facts)
    is_closed = outcome.ending in _CLOSINGS
    outcome.is_partial = is_closed or bool(facts.get("partial"))
    reading.store.completeness.outcomes[process] = outcome

    found = []
    if cause := _abrupt_end(outcome.ending, "backend" in facts and not header["last_flush_ns"]):
        # Pools end their workers with a signal, and we only watched those. The launcher notes the
        # signal that ends the program itself.
        is_watched = "in_bursts" in domains and "backend" not in facts and not has_markers
        is_helper = is_watched and header["ending"] != CONSTANTS["ending_signal"]
        found.append(Remark(cause, is_fault=not is_helper))
    for name, text, count in _losses(header):
        # Every run with stochastic sampling has invalid samples.
        is_fault = name != "pc_sample_invalid" and not (
            outcome.is_partial and name == "unmatched_pop"
        )
        outcome.lost += count * is_fault
        found.append(Remark(f"{text}: {count:,}", is_fault))
    if open_ranges:
        text = f"ranges still open at the end, flagged as unfinished: {open_ranges:,}"
        found.append(Remark(text, is_fault=False))
    if unfinished_work:
        text = f"unfinished GPU operations, kept without an end: {unfinished_work:,}"
        found.append(Remark(text, is_fault=not is_closed))
    for notice in notices:
        report_notice(reading, notice, process)
    for remark in found:
        line = f"process {header['pid']}: {remark.text}"
        reading.store.report(remark._replace(process=process), line)


def _ending(path: Path, header: np.void, facts: Mapping[str, Any]) -> tuple[str, int | None]:
    if closing := next((name for name in _CLOSINGS if facts.get(name)), None):
        return closing, None
    noted, status = int(header["ending"]), int(header["exit_status"])
    if noted == CONSTANTS["ending_signal"]:
        names = {int(known): known.name for known in signal.Signals}
        return names.get(status, f"signal {status}"), None
    if ending := _NOTED_ENDINGS.get(noted):
        return ending, None if ending == "exec" else status
    if header["exit_ns"]:
        return "exit", None
    if decode(header["host"]) != socket.gethostname():
        return "killed or running", None
    return "running" if is_being_written(path, int(header["pid"])) else "killed", None


def _abrupt_end(ending: str, may_lack_work: bool) -> str | None:
    last_work = "; its last GPU work may be missing" if may_lack_work else ""
    if ending in ["exit", *_CLOSINGS]:
        return None
    if ending in ("_exit", "exec"):  # Host events need no exit handler, and GPU work does.
        return last_work and f"ended by {ending}, which runs no exit handlers{last_work}"
    if ending == "running":
        return "still running"
    return f"did not exit normally ({ending}){last_work}"


def _losses(header: np.void) -> Iterator[tuple[str, str, int]]:
    known = list(LOSSES.items())
    for index, count in enumerate(header["losses"].tolist()):
        if count and index < len(known):
            yield *known[index], count
        elif count:
            yield "", "losses of a kind that needs a newer wavetap", count
