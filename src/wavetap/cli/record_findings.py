"""The top findings at the end of a recording, if they can be had at once."""

import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wavetap.analysis.summary.statistics import DeviceUse
from wavetap.analysis.wording import stake_line
from wavetap.terminal.messages import printable, tell, to_standard_error
from wavetap.trace.missing_ranks import members_of
from wavetap.trace.store import Store

_LONGEST_WAIT_S = 2
_SHOWN = 3
# More events take longer than that, and a shorter run has nothing to speak of at stake.
QUICK_EVENTS, _LEAST_SPAN_NS = 1_000_000, 100_000_000


def may_judge(store: Store, events: int) -> bool:
    """Some of a job's ranks would blame the wrong thing for their waits."""
    members = members_of(store)
    has_all = all(len({one.rank for one in members}) >= size for size in {m.size for m in members})
    return has_all and events <= QUICK_EVENTS


def report_findings(capture: Path, folder: Path | None, devices: Sequence[DeviceUse]) -> None:
    """`folder` holds this launch's part of the capture. Without it, only the command is given."""
    if all(use.span_ns < _LEAST_SPAN_NS for use in devices):
        return
    command = f"wavetap analyze {shlex.quote(str(capture))}"
    if not folder or (findings := _findings(folder)) is None:
        return tell(f"for where the time went: {command}")
    lines = []
    for number, finding in enumerate(findings[:_SHOWN], start=1):
        stake = finding["stake_ns"], finding["stake_percent"]
        lines.append(f"  {stake_line(number, finding['title'], *stake)}")
        lines.append(f"     {finding['where']}")
    to_standard_error("\n".join(map(printable, ["", "Findings", *lines, ""] if lines else [""])))
    return tell(
        f"for the evidence and the cures: {command}"
        if lines
        else f"no findings; for the details: {command}"
    )


def _findings(folder: Path) -> list[dict[str, Any]] | None:
    """In a process of its own, since only that can be stopped on time."""
    command = [sys.executable, "-P", "-m", "wavetap", "analyze", "--salvage", "--format", "json"]
    with subprocess.Popen(
        [*command, str(folder.absolute())],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as analysis:
        try:
            output, _ = analysis.communicate(timeout=_LONGEST_WAIT_S)
        except subprocess.TimeoutExpired:
            analysis.terminate()
            return None
    return None if analysis.returncode else json.loads(output)
