import argparse

from wavetap.cli.options import (
    ANNOTATE,
    DECODER,
    OUTPUT_DIRECTORY,
    OUTPUT_FILE,
    SCHEDULER,
    SOURCES,
    add_input_options,
    run_job,
)
from wavetap.errors import WavetapError
from wavetap.options.command_line import add, borrowed
from wavetap.options.forms import OUTPUT_FORMATS
from wavetap.writers import FORMATS, StatisticsOptions, WriteOptions, usable_format


def configure(parser: argparse.ArgumentParser) -> None:
    add_input_options(parser)
    name = OUTPUT_FILE._replace(help="how its name starts", default="out")
    add(parser, OUTPUT_DIRECTORY, name)
    formats = borrowed("output_format", help="formats to write", form=OUTPUT_FORMATS)
    export = formats, borrowed("group_by_queue"), ANNOTATE, borrowed("agent_index")
    add(parser.add_argument_group("export"), *export)
    add(parser, DECODER, SOURCES, SCHEDULER)
    statistics = {key: borrowed(key) for key in StatisticsOptions._fields}
    text = "stdout, stderr (the default), or FILE for NAME_FILE.txt"
    statistics["summary_output_file"] = borrowed("summary_output_file", help=text)
    add(parser.add_argument_group("rocprofv3's statistics"), *statistics.values())


def run(arguments: argparse.Namespace) -> int:
    from wavetap.cli.conversion import Convert

    given = {key: getattr(arguments, key) for key in StatisticsOptions._fields}
    statistics = StatisticsOptions(**{key: value for key, value in given.items() if value})
    if not arguments.output_format and not statistics.are_wanted:
        raise WavetapError(
            f"nothing to write: give -f/--output-format ({', '.join(FORMATS)}), "
            "--stats or --summary"
        )
    stem = arguments.output_directory / arguments.output_file
    formats = list(dict.fromkeys(map(usable_format, arguments.output_format)))
    writing = WriteOptions(
        arguments.group_by_queue, arguments.agent_index, arguments.annotate_args, show_progress=True
    )
    is_on_cluster = arguments.scheduler is not None
    run_job(arguments, Convert(formats, stem, writing, statistics, is_on_cluster))
    return 0
