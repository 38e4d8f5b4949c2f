"""The environment that loads the collector into a program."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from wavetap.common.native import library_path
from wavetap.common.scratch import temporary_folder
from wavetap.devices.installed import cupti_directories, rocm_switches_off
from wavetap.plan.domains import named_domains
from wavetap.plan.plan import Plan
from wavetap.plan.room import room_to_keep
from wavetap.record import kokkos
from wavetap.record.hardware_variables import hardware_variables, sampling_variables
from wavetap.schema.environment import KEPT_VARIABLES

# Each can name one tool only.
_INJECTION_VARIABLES = ["CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"]
_LOG_VARIABLES = ["ROCPROFILER_LOG_LEVEL", "ROCTX_LOG_LEVEL"]
_VENDOR_LEVELS = ["fatal", "error", "info", "trace"]
_COLLECTOR = "libwavetap.so"


def inherited_environment() -> dict[str, str]:
    """What we were started with. Python has since changed os.environ, to coerce the locale."""
    try:
        entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    except OSError:
        return dict(os.environ)
    original = dict(os.fsdecode(entry).split("=", 1) for entry in entries if b"=" in entry[1:])
    environment = {name: value for name, value in os.environ.items() if name != "LC_CTYPE"}
    return environment | {name: original[name] for name in ["LC_CTYPE"] if name in original}


@contextmanager
def preloadable_collector() -> Iterator[str]:
    """LD_PRELOAD splits at spaces and colons, so a path with either needs a link elsewhere."""
    path = library_path(_COLLECTOR).resolve()
    if not {" ", ":"} & set(str(path)):
        yield str(path)
        return
    with temporary_folder() as directory:
        (link := directory / _COLLECTOR).symlink_to(path)
        yield str(link)


@contextmanager
def launch_switch(plan: Plan) -> Iterator[dict[str, str]]:
    """The count that native/core/launch_switch.cpp keeps. rocprofv3's resume is for one process."""
    if not (plan.when.selected_regions and plan.keeps_capture):
        yield {"WAVETAP_SWITCH": ""}
        return
    with temporary_folder() as directory:
        (count := directory / "resumed").write_bytes(bytes(4))
        yield {"WAVETAP_SWITCH": str(count)}


def clash_notices(environment: dict[str, str]) -> list[str]:
    notices = [
        f"AMD GPU work is not recorded while {name} is set; unset it"
        for name in rocm_switches_off(environment)
    ]
    if environment.get("ROCP_TOOL_LIBRARIES"):
        notices.append(
            "the tools in ROCP_TOOL_LIBRARIES will miss the ROCTx calls that wavetap takes"
        )
    return notices + [
        f"{name} named {environment[name]}; wavetap takes its place for this run"
        for name in _INJECTION_VARIABLES
        if environment.get(name) and Path(environment[name]).name != _COLLECTOR
    ]


def loading_environment(plan: Plan, collector: str, inherited: dict[str, str]) -> dict[str, str]:
    def before_inherited(name: str, value: str) -> str:
        return f"{value}:{inherited[name]}" if inherited.get(name) else value

    return inherited | {
        "LD_PRELOAD": before_inherited("LD_PRELOAD", ":".join([*plan.preload, collector])),
        # A program built with AddressSanitizer refuses to start behind a preloaded library.
        "ASAN_OPTIONS": before_inherited("ASAN_OPTIONS", "verify_asan_link_order=0"),
        **dict.fromkeys([*_INJECTION_VARIABLES, "WAVETAP_COLLECTOR"], collector),
        **(kokkos.tool_variables(collector, inherited) if "kokkos" in plan.domains else {}),
        **dict.fromkeys(_LOG_VARIABLES if plan.log_level in _VENDOR_LEVELS else [], plan.log_level),
    }


def request_variables(plan: Plan, folder: Path | None) -> dict[str, str]:
    """What native/core/settings.cpp reads, from the environment or from a control file."""
    # Counters and samples belong to kernels, so those are traced with them.
    domains = dict.fromkeys([*plan.domains, *["kernel"] * bool(plan.hardware.requests())])
    # rocprofv3 has a row among the markers for each pause and resume that it obeys.
    if "marker" in domains and not plan.keeps_capture and not plan.when.ignores_pauses:
        domains["marker_control"] = None
    named = (f"named:{name}" for name in named_domains(plan.choices, list(domains)))
    return plan.when.variables() | {
        **hardware_variables(plan.hardware, plan.naming),
        **sampling_variables(plan.hardware, plan.when.selected_regions),
        "WAVETAP_CAPTURE": str(folder.resolve()) if folder else "",
        "WAVETAP_CONTROL": "",
        "WAVETAP_DOMAINS": ",".join([*domains, *named]),
        "WAVETAP_KEEP_FREE": str(room_to_keep(folder, plan.keep_free)) if folder else "",
        "WAVETAP_KEPT_VARIABLES": ",".join(KEPT_VARIABLES),
        "WAVETAP_ROCM_SDK": str(plan.rocm_sdk.absolute()) if plan.rocm_sdk else "",
        "WAVETAP_CUPTI_LIBRARY": str(plan.cupti.resolve()) if plan.cupti else "",
        "WAVETAP_CUPTI_DIRECTORIES": ":".join(map(str, cupti_directories())),
    }
