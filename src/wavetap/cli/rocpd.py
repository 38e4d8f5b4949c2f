"""rocpd's command line. The commands' work is in rocpd_commands.py."""

import argparse
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

from wavetap.cli.options import add_memory_option
from wavetap.cli.selection_options import add_selection_options
from wavetap.errors import WavetapError
from wavetap.writers import DEVICE_NUMBERINGS, FORMATS, usable_format

_RESULT_FORMATS = ["console", "csv", "html", "json", "md"]
_REFUSED_FORMATS = ["pdf", "dashboard", "clipboard"]
_MAIL_OPTIONS = ["--email-to", "--email-from", "--email-subject", "--zip-attachments"]
_MAIL_OPTIONS += [
    "--smtp-server",
    "--smtp-port",
    "--smtp-user",
    "--smtp-password",
    "--inline-preview",
]
_NEEDLESS = "accepted, and without effect"


def _refused(reason: str) -> type[argparse.Action]:
    class Refused(argparse.Action):
        def __call__(self, _: Any, __: Any, ___: Any, option_string: str | None = None) -> NoReturn:
            raise WavetapError(f"{option_string} is not supported: {reason}")

    return Refused


def _result_format(word: str) -> str:
    if word.lower() in _REFUSED_FORMATS:
        raise WavetapError(
            f"{word.lower()} output is not supported; the formats are {', '.join(_RESULT_FORMATS)}"
        )
    return word.lower()


def _output_name(name: str) -> str:
    if name.rpartition("/")[2] in (".", ".."):
        raise argparse.ArgumentTypeError(f"{name!r} names a directory; use -d for that")
    return name


def _add_inputs(parser: argparse.ArgumentParser, kinds: str) -> None:
    parser.add_argument(
        "-i",
        "--input",
        dest="inputs",
        nargs="+",
        action="extend",
        required=True,
        metavar="INPUT",
        help=f"{kinds}, directories, .rpdb packages, index.yaml files or patterns",
    )


def _add_shared(parser: argparse.ArgumentParser, default_name: str = "out") -> None:
    _add_inputs(parser, "traces of any format")
    parser.add_argument(
        "-o",
        "--output-file",
        type=_output_name,
        default=os.environ.get("ROCPD_OUTPUT_NAME", default_name),
        metavar="NAME",
        help=f"how the output's name starts (default: $ROCPD_OUTPUT_NAME, or {default_name})",
    )
    parser.add_argument(
        "-d",
        "--output-path",
        type=Path,
        default=os.environ.get("ROCPD_OUTPUT_PATH", "rocpd-output-data"),
        metavar="DIR",
        help="where it goes (default: $ROCPD_OUTPUT_PATH, or ./rocpd-output-data)",
    )
    parser.add_argument("--automerge-limit", type=int, metavar="N", help=_NEEDLESS)
    _add_flags(parser, salvage="read what is left of a damaged capture")
    add_memory_option(parser)
    add_selection_options(parser)


def _add_flags(parser: argparse.ArgumentParser, **flags: str) -> None:
    for name, text in flags.items():
        parser.add_argument(f"--{name.replace('_', '-')}", action="store_true", help=text)


def _add_result_format(parser: argparse.ArgumentParser, *short: str) -> None:
    parser.add_argument(
        *short,
        "--format",
        type=_result_format,
        choices=_RESULT_FORMATS,
        default="console",
        help="default: console",
    )


def _configure_convert(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser)
    parser.add_argument(
        "-f",
        "--output-format",
        nargs="+",
        action="extend",
        required=True,
        type=lambda word: usable_format(word.lower().replace("perfetto", "pftrace")),
        choices=[name for name in FORMATS if name != "att"],
        help="formats to write; csv is in rocpd's own layout",
    )
    parser.add_argument(
        "--agent-index-value",
        choices=DEVICE_NUMBERINGS,
        default="relative",
        help="how devices are numbered (default: relative)",
    )
    _add_flags(
        parser,
        kernel_rename="name each kernel after the range around its launch",
        group_by_queue="a track for each hardware queue, not each stream",
        annotate_args="show the arguments of calls on their slices",
        annotate_pmc=_NEEDLESS,
        no_annotate_kfd=_NEEDLESS,
    )
    for name, choices in [
        ("backend", ["inprocess", "system"]),
        ("buffer-fill-policy", ["discard", "ring_buffer"]),
    ]:
        parser.add_argument(f"--perfetto-{name}", choices=choices, help=_NEEDLESS)
    for name in ("buffer-size", "shmem-size-hint"):
        parser.add_argument(f"--perfetto-{name}", type=int, metavar="KB", help=_NEEDLESS)


def _configure_summary(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser)
    _add_result_format(parser, "-f")
    parser.add_argument(
        "--region-categories",
        nargs="+",
        metavar="NAME",
        help="only these, such as HIP, MARKER or KERNEL; NONE for GPU work alone",
    )
    _add_flags(
        parser,
        domain_summary="add a table of each domain's totals",
        summary_by_rank="add tables for each process",
        mangled_kernels="keep mangled kernel names",
        truncate_kernels="cut kernel names to the bare function name",
    )


def _configure_query(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser)
    parser.add_argument("--query", required=True, metavar="SQL", help="one statement for SQLite")
    parser.add_argument("--script", type=Path, metavar="FILE", help="SQL to run beforehand")
    _add_result_format(parser)
    for names, reason in [
        (_MAIL_OPTIONS, "wavetap sends no mail; write a file with --format, and send that"),
        (["--template-path"], "wavetap writes no dashboard; use --format html"),
    ]:
        for name in names:
            parser.add_argument(name, nargs="?", action=_refused(reason), help=argparse.SUPPRESS)


def _configure_merge(parser: argparse.ArgumentParser) -> None:
    _add_shared(parser, "merged")


def _configure_package(parser: argparse.ArgumentParser) -> None:
    _add_inputs(parser, "databases")
    parser.add_argument(
        "-c",
        "--consolidate",
        action="store_true",
        help="put clean copies of the databases into the package",
    )
    _add_flags(parser, copy="no effect: the originals always stay")
    parser.add_argument(
        "-d",
        "--output-path",
        type=Path,
        default=Path(),
        metavar="NAME",
        help="the package, NAME.rpdb (default: an index here, or with -c a dated package)",
    )


_COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "convert": ("write a trace in another format", _configure_convert),
    "summary": ("statistics for each kernel, call and range", _configure_summary),
    "query": ("run SQLite's SQL over rocpd's views", _configure_query),
    "merge": ("copy traces into one database", _configure_merge),
    "package": ("list or gather databases in a .rpdb folder", _configure_package),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--version", action="store_true", help="print the version")
    parser.set_defaults(print_help=parser.print_help)
    commands = parser.add_subparsers(dest="rocpd_command", metavar="COMMAND")
    for name, (summary, add_options) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        add_options(
            commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        )


def run(arguments: argparse.Namespace) -> int:
    if not arguments.rocpd_command:
        arguments.print_help()
        return 0
    from wavetap.cli import rocpd_commands

    getattr(rocpd_commands, f"run_{arguments.rocpd_command}")(arguments)
    return 0
