import argparse
import shutil
import sys
from itertools import chain, dropwhile

from wavetap.cli.options import FORMAT, SCHEDULER, add_input_options, run_job
from wavetap.options.command_line import add
from wavetap.terminal.messages import tell
from wavetap.terminal.tables import print_rows

# Narrower than this, a line would show numbers and no name.
_NARROWEST = 120


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add(parser, FORMAT, SCHEDULER)


def run(arguments: argparse.Namespace) -> int:
    from wavetap.analysis.summary.statistics import Statistics
    from wavetap.analysis.summary.text import device_lines, summary_lines
    from wavetap.pipeline.summary import Summarise

    statistics = run_job(arguments, Summarise())
    if arguments.format == "table":
        width = max(shutil.get_terminal_size().columns, _NARROWEST) if sys.stdout.isatty() else None
        lines = chain(device_lines(statistics.devices), summary_lines(statistics, False, width))
        sys.stdout.writelines(f"{line}\n" for line in dropwhile(lambda line: not line, lines))
    else:
        print_rows(arguments.format, Statistics._fields, statistics)
    if not statistics:
        tell("the trace holds no events; see wavetap check")
    return 0
