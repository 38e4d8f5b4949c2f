"""What `report` and `view` both take."""

import argparse
from typing import TYPE_CHECKING

from wavetap.cli.options import (
    add_decoder_option,
    add_input_options,
    add_source_option,
)

if TYPE_CHECKING:
    from wavetap.report.content import ReportOptions


def add_report_options(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    parser.add_argument("--step", metavar="NAME", help="as in wavetap analyze")
    add_source_option(parser)
    add_decoder_option(parser)


def report_options(arguments: argparse.Namespace) -> "ReportOptions":
    from wavetap.report.content import ReportOptions

    return ReportOptions(arguments.inputs, arguments.step)
