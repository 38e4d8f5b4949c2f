"""Whether this user may open device files."""

import grp
import os
from collections.abc import Iterable
from pathlib import Path

from wavetap.devices.checks.diagnosis import FAIL, OK, WARNING, Diagnosis


def access_check(check: str, devices: Iterable[Path], one_is_enough: bool = False) -> Diagnosis:
    paths = list(dict.fromkeys(devices))
    closed = [path for path in paths if not os.access(path, os.R_OK | os.W_OK)]
    if not closed:
        return Diagnosis(check, OK, f"may open {_names(paths)}")
    status = WARNING if one_is_enough and closed != paths else FAIL
    try:
        group_id = closed[0].stat().st_gid
    except OSError:
        remedy = f"Load the driver. In a container, pass the device in: --device {closed[0]}."
        return Diagnosis(check, status, f"{closed[0]} is missing", remedy)
    if group_id == 0 or group_id in (os.getegid(), *os.getgroups()):
        remedy = "Ask for the GPU in your job or container, or ask an administrator for access."
    else:
        group = _group_name(group_id)
        remedy = (
            f"Run `sudo usermod -aG {group} $USER` and log in again. "
            f"In a container, use --group-add {group_id}."
        )
    return Diagnosis(check, status, f"may not open {_names(closed)}", remedy)


def _names(paths: list[Path]) -> str:
    return f"{paths[0]} and {len(paths) - 1} more" if paths[2:] else " and ".join(map(str, paths))


def _group_name(group_id: int) -> str:
    try:
        return grp.getgrgid(group_id).gr_name
    except KeyError:
        return str(group_id)
