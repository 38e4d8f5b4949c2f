"""What `report` and `view` both take."""

import argparse
from typing import TYPE_CHECKING

from wavetap.cli.options import DECODER, SOURCES, STEP, add_input_options
from wavetap.options.command_line import add

if TYPE_CHECKING:
    from wavetap.report.content import ReportOptions


def add_report_options(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add(parser, STEP._replace(help="as in wavetap analyze"), SOURCES, DECODER)


def report_options(arguments: argparse.Namespace) -> "ReportOptions":
    from wavetap.report.content import ReportOptions

    return ReportOptions(arguments.inputs, arguments.step)
