import argparse

from wavetap.cli.options import (
    add_decoder_option,
    add_export_options,
    add_input_options,
    add_output_options,
    add_scheduler_option,
    add_source_option,
    run_job,
    write_options,
)
from wavetap.cli.statistics_options import add_statistics_options, statistics_options
from wavetap.errors import WavetapError
from wavetap.writers import FORMATS


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    add_output_options(parser, default_name="out")
    add_export_options(parser)
    add_decoder_option(parser)
    add_source_option(parser)
    add_scheduler_option(parser)
    add_statistics_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from wavetap.cli.conversion import Convert

    statistics = statistics_options(arguments)
    if not arguments.output_format and not statistics.are_wanted:
        raise WavetapError(
            f"nothing to write: give -f/--output-format ({', '.join(FORMATS)}), "
            "--stats or --summary"
        )
    stem = arguments.output_directory / arguments.output_file
    formats = list(dict.fromkeys(arguments.output_format or []))
    is_on_cluster = arguments.scheduler is not None
    run_job(arguments, Convert(formats, stem, write_options(arguments), statistics, is_on_cluster))
    return 0
