"""`wavetap record` with rocprofv3's defaults: nothing traced unasked, and its files' names."""

import argparse

from wavetap.cli import record
from wavetap.options.command_line import VERSION, add, given_values


def configure(parser: argparse.ArgumentParser) -> None:
    add(parser, VERSION)
    record.configure(parser)
    parser.set_defaults(print_help=parser.print_help)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.program and not given_values(arguments):
        arguments.print_help()
        return 0
    return record.run(arguments, is_rocprofv3=True)
