"""Everything about a recording that is decided before the program starts."""

import re
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from wavetap.errors import WavetapError
from wavetap.plan.hardware import Hardware
from wavetap.plan.ranks import Ranks
from wavetap.plan.when import When
from wavetap.writers import StatisticsOptions, WriteOptions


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
    root_directory: Path = Path()  # Without the subdirectory of a pass.
    choices: Mapping[str, bool] = MappingProxyType({})  # The tracing options that were given.
    attribution: tuple[str, ...] = ()  # Of `python_stacks` and `pytorch_trace`, those given.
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


def file_name(text: str) -> str:
    return re.sub(r"[^\w.-]", "_", text).lstrip(".-")[:64]
