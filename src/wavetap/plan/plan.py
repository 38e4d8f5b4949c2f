"""Everything about a recording that is decided before the program starts."""

import contextlib
import json
import mmap
import os
import re
import time
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from wavetap.common.native import masked_command
from wavetap.errors import WavetapError, system_error
from wavetap.plan.hardware import Hardware
from wavetap.plan.placeholders import Placeholders, common_directory
from wavetap.plan.ranks import Ranks
from wavetap.plan.when import When
from wavetap.schema.capture import LAUNCH_FILE, LAUNCH_KEY, VERSION
from wavetap.writers import StatisticsOptions, WriteOptions
from wavetap.writers.output import make_directory, whole_file


class Target(NamedTuple):
    """A process to attach to."""

    pid: int
    with_children: bool
    duration_ns: int | None


class Exports(NamedTuple):
    formats: tuple[str, ...] = ()
    writing: WriteOptions = WriteOptions()
    statistics: StatisticsOptions = StatisticsOptions()
    config: bool = False
    minimum_bytes: int = 0

    @property
    def are_wanted(self) -> bool:
        return bool(self.formats or self.statistics.are_wanted or self.config)


class Plan(NamedTuple):
    command: list[str]
    domains: list[str]
    directory: Path  # This and the name may hold placeholders.
    name: str | None = None
    choices: Mapping[str, bool] = MappingProxyType({})  # The tracing options that were given.
    naming: Mapping[str, bool] = MappingProxyType({})
    when: When = When()
    hardware: Hardware = Hardware()
    ranks: Ranks = Ranks()
    target: Target | None = None
    exports: Exports = Exports()
    keeps_capture: bool = True  # rocprofv3's users expect its files, and nothing else.
    temporary_directory: Path | None = None
    keep_free: int | None = None  # To leave on the disk, if not the usual.
    preload: tuple[str, ...] = ()
    cupti: Path | None = None
    rocm_root: Path | None = None
    sdk_version: str | None = None
    rocm_sdk: Path | None = None  # Found from those two, when the plan is about to run.
    log_level: str = "warning"
    benchmark: str | None = None
    is_on_demand: bool = False
    is_echo: bool = False
    lists_gpus: bool = False

    @property
    def is_quiet(self) -> bool:
        return self.log_level in ("fatal", "error")


def check_repeatable(plans: list[Plan]) -> None:
    if len(plans) > 1:
        several = f"{len(plans)} passes, which each run the program again"
        if any(plan.target for plan in plans):
            raise WavetapError(f"--pid cannot be used with {several}; try --replay-mode kernel")
        if any(plan.when.periods and plan.hardware.counters for plan in plans):
            raise WavetapError(
                f"--collection-period cannot be used with counters in {several}: each would see "
                "other kernels"
            )


def create_capture(plan: Plan) -> Path:
    """Make this launch's own folder inside NAME.wavetap, and return it."""
    capture = _capture_directory(plan)
    host = file_name(os.uname().nodename)
    folder = capture / f"{host}-{os.getpid()}-{time.time_ns()}"
    make_directory(folder)
    _check_mapping(folder)
    launch = {
        LAUNCH_KEY: VERSION,
        "command": masked_command(plan.command),
        "domains": plan.domains,
        **plan.naming,
    }
    with whole_file(folder / LAUNCH_FILE) as file:
        file.write(json.dumps(launch, indent=2).encode() + b"\n")
    return folder


def discard_capture(folder: Path) -> None:
    """For a recording that did not start, or holds no event. Other launches' folders stay."""
    import shutil

    with contextlib.suppress(OSError):
        shutil.rmtree(folder)
        folder.parent.rmdir()


def file_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text).lstrip(".-")[:64]


def _capture_directory(plan: Plan) -> Path:
    placeholders = Placeholders.of_launcher(plan.command)
    make_directory(Path(placeholders.expand(str(common_directory(plan.directory)))))
    is_kept = plan.keeps_capture and not plan.benchmark
    parent = plan.directory if is_kept else common_directory(plan.directory)
    make_directory(directory := Path(placeholders.expand(str(plan.temporary_directory or parent))))
    if plan.name and is_kept:
        return directory / f"{placeholders.expand(plan.name).removesuffix('.wavetap')}.wavetap"
    # Two recordings share a capture only when the user gives them one name.
    return new_capture(directory, file_name(Path(plan.command[0]).name))


def new_capture(directory: Path, name: str) -> Path:
    """Makes NAME-TIME.wavetap, with a number added if that exists."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    attempt = 1
    while True:
        capture = directory / f"{stem}{f'-{attempt}' if attempt > 1 else ''}.wavetap"
        try:
            capture.mkdir()
        except FileExistsError:
            attempt += 1
        except OSError as error:
            raise system_error(directory, "write there", error) from error
        else:
            return capture


def _check_mapping(folder: Path) -> None:
    probe = folder / ".mapping"
    try:
        with probe.open("x+b", buffering=0) as file:
            probe.unlink()
            file.write(b"\0")
            try:
                mmap.mmap(file.fileno(), 1).close()
            except OSError as error:
                raise WavetapError(
                    f"{folder.parent}: this file system cannot map files ({error.strerror}); "
                    "choose a local directory with -d"
                ) from error
    except OSError as error:
        raise system_error(folder.parent, "write there", error) from error
