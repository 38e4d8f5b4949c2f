"""Writes the files that a plan asks for: one set for each name that its placeholders give."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from wavetap.cli.statistics_report import print_statistics, write_statistics
from wavetap.plan.placeholders import Placeholders, differs_by_process, differs_by_rank
from wavetap.plan.plan import Plan
from wavetap.readers import read_inputs
from wavetap.record.description import config_document
from wavetap.record.launch_folders import launch_name, note_exports
from wavetap.record.shared_names import SharedName
from wavetap.schema.rocprofv3 import KERNELS
from wavetap.terminal.messages import tell, tell_notices
from wavetap.trace.integrity import event_counts
from wavetap.trace.store import Store
from wavetap.writers.output import Outputs, whole_outputs, write_format
from wavetap.writers.rocprofv3.statistics import statistics_of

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
        if has_data and len(sets) > 1:
            with closing(read_inputs(files.sources, salvage=True, is_part=True)) as part:
                _write(plan, folder, files.first_process, part, prefix, bool(has_config))
                tell_notices(part.notices)
        else:
            whole = store if has_data else None
            _write(plan, folder, files.first_process, whole, prefix, bool(has_config))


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
    return f"{prefix}_{launch_name(folder)}" if is_shared else prefix


def other_launches(folder: Path) -> int:
    return sum(entry.is_dir() for entry in folder.parent.glob("*")) - 1


def _write(
    plan: Plan,
    folder: Path,
    process: Placeholders,
    store: Store | None,
    prefix: str,
    has_config: bool,
) -> None:
    options = plan.exports.statistics
    options = options._replace(summary_output_file=process.expand(options.summary_output_file))
    statistics = statistics_of(store) if store and options.are_wanted else None
    if statistics and plan.exports.writing.omits_kernel_trace:
        statistics.pop(KERNELS, None)
    with _outputs(plan, folder, process, prefix) as outputs:
        if store:
            _write_formats(plan, store, outputs)
        if statistics is not None:
            write_statistics(statistics, outputs, options)
        if has_config:
            with outputs.open("config.json") as file:
                file.write(json.dumps(config_document(plan, process), indent=2).encode() + b"\n")
    if statistics is not None:
        with suppress(BrokenPipeError):
            print_statistics(statistics, options)
            if sys.stdout:
                sys.stdout.flush()  # We may end by the program's signal.
    for path in [] if plan.is_quiet else outputs.published:
        tell(f"wrote {path}")


def _write_formats(plan: Plan, store: Store, outputs: Outputs) -> None:
    if thread_trace := plan.hardware.thread_trace:
        store.decoder_places, store.rocm_root = thread_trace.library_path, plan.rocm_root
    for name in plan.exports.formats:
        write_format(store, name, outputs, plan.exports.writing._replace(show_progress=True))


@contextmanager
def _outputs(plan: Plan, folder: Path, process: Placeholders, prefix: str) -> Iterator[Outputs]:
    needs_list = not plan.keeps_capture and not differs_by_rank(f"{plan.directory}/{plan.name}")
    with whole_outputs(prefix) as outputs:
        if (directory := Path(process.expand(str(plan.directory)))).is_dir():
            outputs.directory_of_unprefixed = directory
        name = SharedName(folder, outputs.earlier_name, needs_list)
        outputs.own_word = name.own_word
        yield outputs
    name.note(outputs.published)
    note_exports(folder, outputs.published)
