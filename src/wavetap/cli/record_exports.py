"""Writes the files that a plan asks for: one set for each name that its placeholders give."""

import json
import sys
from collections import defaultdict
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from wavetap.cli.statistics_report import report_statistics
from wavetap.plan.placeholders import Placeholders, differs_by_process
from wavetap.plan.plan import Plan
from wavetap.readers import read_inputs
from wavetap.record.description import config_document
from wavetap.record.publishing import publication
from wavetap.schema.capture import LAUNCH_FILE
from wavetap.terminal.messages import tell, tell_notices
from wavetap.trace.integrity import event_counts
from wavetap.trace.store import Store
from wavetap.writers.output import export, whole_file

# For --minimum-output-data, which is about rocprofv3's records. Its smallest are of this size.
_BYTES_AN_EVENT = 64


@dataclass
class _FileSet:
    first_process: Placeholders
    events: int = 0
    sources: list[Path] = field(default_factory=list)


def write_exports(plan: Plan, folder: Path, pid: int, store: Store) -> None:
    """`pid` is the program's, and `store` holds all of the launch in `folder`."""
    if not plan.exports.are_wanted:
        return
    sets = _file_sets(plan, folder, pid, store)
    is_empty = not any(files.events for files in sets.values())
    for prefix, files in sets.items():
        has_data = bool(files.events) or (is_empty and plan.keeps_capture and len(sets) == 1)
        if has_data and (size := files.events * _BYTES_AN_EVENT) < plan.exports.minimum_bytes:
            tell(f"no files for {prefix}: {size:,} bytes is under --minimum-output-data")
            has_data = False
        has_config = plan.exports.config and (files.events or is_empty)
        if not has_data and not has_config:
            continue
        start_ns = (folder / LAUNCH_FILE).stat().st_mtime_ns
        directory = Path(files.first_process.expand(str(plan.directory)))
        with publication(prefix, directory, folder.name, start_ns, tell) as written:
            if has_data and len(sets) == 1:
                _write(plan, files.first_process, store, written.stem)
            elif has_data:
                with closing(read_inputs(files.sources, salvage=True, is_part=True)) as part:
                    _write(plan, files.first_process, part, written.stem)
                    tell_notices(part.notices)
            if has_config:
                _write_config(plan, files.first_process, written.stem)
        for path in [] if plan.is_quiet else written.paths:
            tell(f"wrote {path}")


def _file_sets(plan: Plan, folder: Path, pid: int, store: Store) -> dict[str, _FileSet]:
    launcher, texts = Placeholders.of_launcher(plan.command), store.texts
    environment = store.text_id("environment")
    variables: dict[int, dict[str, str]] = defaultdict(dict)
    for process, name, value in store.rows(
        f"SELECT process, name, value FROM raw.properties WHERE subject = {environment}"
    ):
        variables[process][texts[name]] = texts[value]
    sets: dict[str, _FileSet] = {}
    events = event_counts(store)
    for process, own_pid, ppid, host, command, source in store.rows(
        "SELECT process, pid, ppid, host, command, source FROM raw.processes ORDER BY start_ns"
    ):
        placeholders = launcher.of_process(
            None if command is None else texts[command],
            own_pid,
            ppid,
            launcher.host if host is None else texts[host],
            variables[process],
        )
        files = sets.setdefault(_prefix(plan, folder, placeholders), _FileSet(placeholders))
        files.events += events[process]
        files.sources.append(Path(texts[source]))
    program = launcher._replace(pid=pid)
    return sets or {_prefix(plan, folder, program): _FileSet(program)}


def _prefix(plan: Plan, folder: Path, process: Placeholders) -> str:
    """Text and not a Path, because rocprofv3's `-o sub/` gives `sub/_results.db`."""
    capture = folder.parent
    if plan.keeps_capture and not differs_by_process(f"{plan.directory}/{plan.name}"):
        prefix = str(capture.with_suffix(""))
    else:
        name = process.expand(plan.name).removesuffix(".wavetap") if plan.name else capture.stem
        # The mark keeps an ending slash from being dropped.
        prefix = str(Path(process.expand(str(plan.directory)), f"{name}_"))[:-1]
    is_shared = prefix == str(capture.with_suffix("")) and other_launches(folder)
    return f"{prefix}_{folder.name}" if is_shared else prefix


def other_launches(folder: Path) -> int:
    return sum(entry.is_dir() for entry in folder.parent.glob("*")) - 1


def _write(plan: Plan, process: Placeholders, store: Store, stem: Path) -> None:
    options = plan.exports.writing._replace(show_progress=True)
    if thread_trace := plan.hardware.thread_trace:
        store.decoder_places, store.rocm_root = thread_trace.library_path, plan.rocm_root
    for name in plan.exports.formats:
        export(store, name, stem, options)
    statistics = plan.exports.statistics
    summary_file = process.expand(statistics.summary_output_file)
    # A reader that has seen enough, such as head, must not cost the files.
    with suppress(BrokenPipeError):
        report_statistics(store, stem, statistics._replace(summary_output_file=summary_file))
        if sys.stdout:
            sys.stdout.flush()  # We may end by the program's signal.


def _write_config(plan: Plan, process: Placeholders, stem: Path) -> None:
    with whole_file(Path(f"{stem}_config.json")) as file:
        file.write(json.dumps(config_document(plan, process), indent=2).encode() + b"\n")
