import argparse
from contextlib import closing
from pathlib import Path

from wavetap.cli.options import open_inputs
from wavetap.cli.report_options import add_report_options, report_options
from wavetap.errors import WavetapError
from wavetap.terminal.messages import tell
from wavetap.writers.output import one_output


def configure(parser: argparse.ArgumentParser) -> None:
    add_report_options(parser)
    parser.add_argument(
        "-o",
        "--output-file",
        type=Path,
        default=Path("report.html"),
        metavar="FILE",
        help="the page to write (default: report.html)",
    )


def run(arguments: argparse.Namespace) -> int:
    from wavetap.report.content import Report
    from wavetap.report.page import render_page

    path, options = arguments.output_file, report_options(arguments)
    if path.is_dir() or not path.name:
        raise WavetapError(f"{path}: this is a directory; give -o the name of a file")
    with open_inputs(arguments) as store, one_output(path, store.inputs) as page:
        report = Report(store, options, embeds_timeline=True)
        with closing(report.timeline):
            page.write_bytes(render_page(report.content))
    tell(f"wrote {path}")
    return 0
