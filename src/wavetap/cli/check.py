import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wavetap.cli.options import FORMAT, MEMORY_LIMIT, SCHEDULER, run_job
from wavetap.cli.selection_options import add_selection_options
from wavetap.options.command_line import add
from wavetap.terminal.messages import printable
from wavetap.terminal.tables import aligned_lines, print_rows

if TYPE_CHECKING:
    from wavetap.trace.integrity import Verdict


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="a trace, or a directory of them"
    )
    add(parser, FORMAT, MEMORY_LIMIT, SCHEDULER)
    add_selection_options(parser)
    parser.set_defaults(salvage=True)


def run(arguments: argparse.Namespace) -> int:
    from wavetap.pipeline.check import Check
    from wavetap.trace.integrity import Verdict

    verdicts = run_job(arguments, Check(), is_quiet=True)
    if arguments.format == "table":
        print("\n".join(_report(verdicts)))
    elif arguments.format == "json":
        print_rows("json", Verdict._fields, verdicts)
    else:
        rows = ([" | ".join(c) if isinstance(c, tuple) else c for c in row] for row in verdicts)
        print_rows(arguments.format, Verdict._fields, rows)
    return 0 if all(verdict.ok for verdict in verdicts) else 1


def _report(verdicts: list["Verdict"]) -> Iterator[str]:
    if processes := [verdict for verdict in verdicts if verdict.ending]:
        rows = ([*verdict[:-3], "yes" if verdict.ok else "NO"] for verdict in processes)
        yield from aligned_lines(processes[0]._fields[:-2], rows)
        yield ""
    for verdict in verdicts:
        subject = f"process {verdict.pid}: " if verdict.ending else ""
        for label, texts in [("problem", verdict.problems), ("note", verdict.notes)]:
            yield from (printable(f"{label}: {subject}{text}") for text in texts)
    count = sum(len(verdict.problems) for verdict in verdicts)
    yield f"{count:,} problem{'s' * (count > 1)}" if count else "complete and sane"
