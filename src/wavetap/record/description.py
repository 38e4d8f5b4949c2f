"""A plan as plain data, for `--echo` and `--output-config`."""

from typing import Any

from wavetap.common.native import masked_command
from wavetap.plan.domains import DOMAINS
from wavetap.plan.placeholders import Placeholders
from wavetap.plan.plan import Plan


def describe(plan: Plan) -> dict[str, Any]:
    """What is unset is left out."""
    exports, hardware, ranks = plan.exports, plan.hardware, plan.ranks
    description = {
        "command": masked_command(plan.command),
        "attach": plan.target and plan.target._asdict(),
        "on_demand": plan.is_on_demand,
        "domains": [] if plan.is_on_demand else plan.domains,
        "when": plan.when._asdict() | {"ring_bytes": plan.when.ring_bytes or None},
        "ranks": [[span[0], span[-1]] for span in ranks.spans],
        "rank_and_size_variables": ranks.names,
        **hardware._asdict(),
        "output": {
            "directory": plan.directory,
            "name": plan.name,
            "keeps_capture": plan.keeps_capture and not plan.benchmark,
            "temporary_directory": plan.temporary_directory,
            "keep_free": plan.keep_free,
            "formats": exports.formats,
            **plan.naming,
            **exports.writing._asdict(),
            **(exports.statistics._asdict() if exports.statistics.are_wanted else {}),
            "config": exports.config,
            "minimum_bytes": exports.minimum_bytes or None,
        },
        "preload": plan.preload,
        "cupti": plan.cupti,
        "rocm_root": plan.rocm_root,
        "sdk_version": plan.sdk_version,
        "benchmark": plan.benchmark,
    }
    plain: dict[str, Any] = _plain(description)
    return plain


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        items = ((key, _plain(item)) for key, item in value.items())
        return {k: v for k, v in items if v is not False and v not in (None, "", [], {})}
    if hasattr(value, "_asdict"):
        return _plain(value._asdict())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | None) else str(value)


def config_document(plan: Plan, process: Placeholders) -> dict[str, Any]:
    """In the shape of rocprofv3's file, and with its names for the settings that both have."""
    exports, statistics = plan.exports, plan.exports.statistics
    directory, name = str(plan.directory), plan.name or ""
    config = {
        "benchmark_mode": plan.benchmark or "",
        **{domain.variable.lower(): domain.name in plan.domains for domain in DOMAINS},
        "counter_collection": bool(plan.hardware.counters),
        "advanced_thread_trace": bool(plan.hardware.thread_trace),
        "demangle": "mangled_kernels" not in plan.naming,
        "truncate": "truncate_kernels" in plan.naming,
        "kernel_rename": "kernel_rename" in plan.naming,
        "minimum_output_bytes": exports.minimum_bytes,
        "selected_regions": plan.when.selected_regions,
        "selected_regions_ref_count": plan.when.counts_resumes,
        "output_path": process.expand(directory),
        "output_file": process.expand(name),
        "raw_output_path": directory,
        "raw_output_file": name,
        "summary": statistics.summary,
        "summary_per_domain": statistics.summary_per_domain,
        "summary_groups": statistics.summary_groups,
        "summary_unit": statistics.summary_units,
        "summary_file": statistics.summary_output_file,
        "summary_output": statistics.has_summaries,
        **{
            f"{f}_output": f in exports.formats for f in ("csv", "json", "pftrace", "otf2", "rocpd")
        },
        "group_by_queue": exports.writing.group_by_queue,
        "annotate_args": exports.writing.annotate_args,
    }
    metadata = {"pid": process.pid, "command": process.command, "config": config}
    return {"rocprofiler-sdk-tool": [{"metadata": metadata | {"plan": describe(plan)}}]}
