"""What each command of `wavetap rocpd` does with its arguments."""

import argparse
import glob
import itertools
import os
import re
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from wavetap.cli.selection_options import chosen_selection
from wavetap.cli.trace_notices import tell_about_trace
from wavetap.common.files import open_text
from wavetap.errors import WavetapError, system_error
from wavetap.plan.placeholders import Placeholders
from wavetap.readers import read_inputs
from wavetap.readers.package_index import PACKAGE_SUFFIX
from wavetap.rocpd import csv_layout, summary
from wavetap.rocpd.inputs import open_runs, scratch_database
from wavetap.rocpd.results import save, save_csv, without_blobs
from wavetap.rocpd.runs import (
    MOST_ATTACHED,
    StoredRun,
    all_columns,
    as_one_database,
    blamed_on,
    each_row,
    runs_in,
    tables_with_graphs,
)
from wavetap.schema import rocpd
from wavetap.terminal.messages import printable, tell, tell_notices
from wavetap.terminal.tables import print_rows
from wavetap.trace.kernel_names import Naming
from wavetap.trace.narrowing import SelectableStore
from wavetap.trace.selection import Selection, select
from wavetap.writers import WriteOptions
from wavetap.writers.output import Outputs, one_output, whole_outputs, write_format

_LONGEST_TABLE_NAME = 120


def _inputs(arguments: argparse.Namespace) -> list[str]:
    """Scripts quote patterns, and leave them to rocpd."""
    return [
        match
        for name in arguments.inputs
        for match in ([] if os.path.lexists(name) else sorted(glob.glob(name))) or [name]  # noqa: PTH207
    ]


@contextmanager
def _runs(arguments: argparse.Namespace) -> Iterator[list[StoredRun]]:
    notices: list[str] = []
    selection = chosen_selection(arguments)
    with open_runs(_inputs(arguments), selection, arguments.salvage, notices.append) as runs:
        yield runs
    tell_notices(dict.fromkeys(notices))


def _files_of(runs: list[StoredRun]) -> list[Path]:
    return [path for run in runs for path in run.inputs]


def _prefix(arguments: argparse.Namespace) -> str:
    """An empty name gives files without a prefix."""
    template = os.path.join(arguments.output_path, arguments.output_file)  # noqa: PTH118
    return Placeholders.of_launcher(["rocpd"]).expand(template)


def _named_file(arguments: argparse.Namespace, extension: str) -> Path:
    prefix = _prefix(arguments)
    prefix += "out" if prefix.endswith("/") else ""
    return Path(f"{prefix.removesuffix(extension)}{extension}")


@contextmanager
def _file_set(arguments: argparse.Namespace) -> Iterator[Outputs]:
    prefix = _prefix(arguments)
    is_bare = prefix.endswith("/")
    with whole_outputs(Path(f"{prefix}out" if is_bare else prefix), is_bare) as outputs:
        yield outputs
    for path in outputs.published:
        tell(f"wrote {path}")


def run_convert(arguments: argparse.Namespace) -> None:
    formats = dict.fromkeys(arguments.output_format)
    with ExitStack() as stack:
        runs = stack.enter_context(_runs(arguments)) if "csv" in formats else []
        store = None
        if others := [name for name in formats if name != "csv"]:
            naming = Naming(kernel_rename=True) if arguments.kernel_rename else None
            store = read_inputs(_inputs(arguments), arguments.salvage, naming, True)
            stack.enter_context(closing(store))
            select(SelectableStore(store), chosen_selection(arguments), store.notice)
        with _file_set(arguments) as outputs:
            if "csv" in formats:
                _convert_to_csv(arguments, runs, outputs)
            if store:
                outputs.prefix = outputs.prefix or "out_"  # Only the CSV files can be bare.
                for name in others:
                    write_format(store, name, outputs, _write_options(arguments))
        if store:
            tell_about_trace(store)


def _write_options(arguments: argparse.Namespace) -> WriteOptions:
    return WriteOptions(
        group_by_queue=arguments.group_by_queue,
        agent_index=arguments.agent_index_value,
        annotate_args=arguments.annotate_args,
        show_progress=True,
    )


def _convert_to_csv(arguments: argparse.Namespace, runs: list[StoredRun], outputs: Outputs) -> None:
    outputs.protect(_files_of(runs))
    runs = sorted(runs, key=lambda run: run.guid)
    tables = all_columns(runs)
    files = csv_layout.layout(
        arguments.agent_index_value, arguments.kernel_rename, tables_with_graphs(tables)
    )
    for name, (source, columns) in files.items():
        later = csv_layout.LATER_TABLES.get(name)
        having = [run for run in runs if not later or later in run.columns]
        batches = csv_layout.batches_of(having, source, columns)
        outputs.replaces(name)
        if first := next(batches, None):
            with outputs.open(name) as file:
                save_csv(file, list(columns), itertools.chain([first], batches))
    known = {f"rocpd_{table}" for table in rocpd.TABLES} | {*csv_layout.LATER_TABLES.values()}
    for table in [t for t in tables if t.startswith("rocpd_") and t not in known] + ["samples"]:
        having = [run for run in runs if table == "samples" or table in run.columns]
        counts = each_row(having, f"SELECT count(*) FROM {rocpd.quoted_name(table)}")
        if count := sum(row[0] for row in counts):
            what = "marks" if table == "samples" else f"rows of {table}"
            tell(f"{what} left out, because this layout has no file for them: {count:,}")


def run_summary(arguments: argparse.Namespace) -> None:
    options = summary.Options(
        arguments.summary_by_rank,
        arguments.domain_summary,
        arguments.region_categories,
        arguments.mangled_kernels,
        arguments.truncate_kernels,
    )
    with _runs(arguments) as runs:
        tables = list(summary.summaries(runs, options))
    if not tables:
        tell(f"the trace holds no events{' of those categories' if options.categories else ''}")
    elif arguments.format == "console":
        for name, columns, rows in tables:
            print(f"\n{printable(name.upper())}:")
            rounded = ([round(x, 6) if isinstance(x, float) else x for x in row] for row in rows)
            print_rows("table", columns, rounded)
    else:
        with _file_set(arguments) as outputs:
            outputs.protect(_files_of(runs))
            _replace_earlier_summaries(outputs, arguments.format)
            for name, columns, rows in tables:
                with outputs.open(f"{_file_name(name)}.{arguments.format}") as file:
                    save(file, arguments.format, columns, rows)


def _replace_earlier_summaries(outputs: Outputs, extension: str) -> None:
    """A domain is one word, and so is not taken for the end of another set's name."""
    domain = r"memory_copies|memory_allocations|scratch_memory|[^_]+"
    ours = re.compile(rf"{re.escape(outputs.prefix)}(({domain})_summary(_by_rank)?\.{extension})")
    for path in outputs.directory.glob(f"*.{extension}"):
        if found := ours.fullmatch(path.name):
            outputs.replaces(found[1])


def _file_name(table: str) -> str:
    """A category comes from the trace, and must not steer where a file goes."""
    name = re.sub(r"[^\w]", lambda match: f"%{ord(match[0]):02X}", table, flags=re.ASCII)
    if len(name) > _LONGEST_TABLE_NAME:
        raise WavetapError(f"the category in {table[:40]!r}... is too long to name a file")
    return name


def run_query(arguments: argparse.Namespace) -> None:
    script = _read_script(arguments.script) if arguments.script else ""
    with _runs(arguments) as runs, ExitStack() as stack:
        inputs = [*_files_of(runs), *filter(None, [arguments.script])]
        if len({run.file for run in runs}) > MOST_ATTACHED:
            from wavetap.rocpd.merge import merge

            merged = stack.enter_context(scratch_database())
            merge(runs, merged, tell)
            runs = runs_in(merged, merged)
        with blamed_on("the inputs' views"):
            connection = stack.enter_context(as_one_database(runs))
        with blamed_on(str(arguments.script)):
            connection.executescript(script)
        with blamed_on("--query"):
            cursor = connection.execute(arguments.query)
            if cursor.description is None:
                raise WavetapError("--query gives no table; put other statements into --script")
            columns = [column[0] for column in cursor.description]
            first = cursor.fetchmany(1)
            rows = without_blobs(itertools.chain(first, cursor))
            if arguments.format == "console":
                print_rows("table", columns, rows)
            else:
                path = _named_file(arguments, f".{arguments.format}")
                with one_output(path, inputs) as made, made.open("xb") as file:
                    save(file, arguments.format, columns, rows)
                tell(f"wrote {path}")
        if not first:
            tell("the query gave no rows")


def _read_script(path: Path) -> str:
    try:
        with open_text(path, errors="strict") as file:
            return file.read()
    except OSError as error:
        raise system_error(path, "read it", error) from error
    except UnicodeError as error:
        raise WavetapError(f"{path}: not UTF-8 text; save it as that") from error


def run_merge(arguments: argparse.Namespace) -> None:
    from wavetap.rocpd.merge import merge

    path = _named_file(arguments, ".db")
    # Merging into one of the inputs adds to it. That one is then moved aside like any other file.
    is_whole = chosen_selection(arguments) == Selection()
    with _runs(arguments) as runs, one_output(path, [] if is_whole else _files_of(runs)) as merged:
        merge(runs, merged, tell)
    tell(f"wrote {path}")


def run_package(arguments: argparse.Namespace) -> None:
    from wavetap.rocpd.package import databases_among, package

    folder, gathers = arguments.output_path, arguments.consolidate
    if folder.resolve() == Path.cwd():
        folder = Path(time.strftime(f"rocpd-%Y%m%d-%H%M%S{PACKAGE_SUFFIX}")) if gathers else folder
    else:
        folder = Path(f"{str(folder).removesuffix(PACKAGE_SUFFIX)}{PACKAGE_SUFFIX}")
    databases = databases_among(_inputs(arguments))
    tell(f"wrote {package(databases, folder, gathers, tell)}")
