"""rocpd's command line. The commands' work is in rocpd_commands.py."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from wavetap.cli.options import ANNOTATE, MEMORY_LIMIT, SALVAGE, output_name
from wavetap.cli.selection_options import add_selection_options
from wavetap.errors import WavetapError
from wavetap.options.command_line import VERSION, add, borrowed
from wavetap.options.forms import DIRECTORY, FILE, FLAG, Form, among, one, several
from wavetap.options.option import Option
from wavetap.writers import FORMATS, usable_format

_EXPORT_FORMAT = among(name for name in FORMATS if name != "att")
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


def _refused(name: str, reason: str) -> Option:
    def refuse(words: Sequence[str]) -> NoReturn:
        raise ValueError(f"is not supported: {reason}")

    return Option(name, "", Form("", refuse, "?"))


def _result_format(spellings: str) -> Option:
    form = among(_RESULT_FORMATS)

    def read(words: Sequence[str]) -> Any:
        if (word := words[0].lower()) in _REFUSED_FORMATS:
            offered = ", ".join(_RESULT_FORMATS)
            raise WavetapError(f"{word} output is not supported; the formats are {offered}")
        return form.read(words)

    return Option(spellings, "default: console", form._replace(read=read), default="console")


def _export_format(word: str) -> str:
    return usable_format(_EXPORT_FORMAT.read([word.lower().replace("perfetto", "pftrace")]))


def _output_name(name: str) -> str:
    """As in rocpd, it may be empty, or end with a directory."""
    return output_name(name) if name.rpartition("/")[2] else name


def _inputs(kinds: str) -> Option:
    text = f"{kinds}, directories, .rpdb packages, index.yaml files or patterns"
    paths = several("INPUT", separators=None)
    return Option("-i --input", text, paths, is_required=True, own_key="inputs")


# One row an option reads better than one line an argument.
# fmt: off
def _add_shared(parser: argparse.ArgumentParser, name: str) -> None:
    add(parser, _inputs("traces of any format"),
        Option("-o --output-file", "how the output's name starts (default: $ROCPD_OUTPUT_NAME, or "
               f"{name})", one("NAME", _output_name), default=os.getenv("ROCPD_OUTPUT_NAME", name)),
        Option("-d --output-path", "where it goes (default: $ROCPD_OUTPUT_PATH, or "
               "./rocpd-output-data)", DIRECTORY,
               default=os.getenv("ROCPD_OUTPUT_PATH", "rocpd-output-data")),
        Option("--automerge-limit", _NEEDLESS, one("N", int)), SALVAGE, MEMORY_LIMIT)
    add_selection_options(parser)


_CONVERT = [
    Option("-f --output-format", "formats to write; csv is in rocpd's own layout",
           several(_EXPORT_FORMAT.metavar, _export_format, None), is_required=True),
    borrowed("agent_index", spellings="--agent-index-value"),
    borrowed("kernel_rename"), borrowed("group_by_queue"), ANNOTATE,
    Option("--annotate-pmc", _NEEDLESS, FLAG), Option("--no-annotate-kfd", _NEEDLESS, FLAG),
    *(borrowed(f"perfetto_{name}", help=_NEEDLESS)
      for name in ("backend", "buffer_fill_policy", "buffer_size", "shmem_size_hint")),
]
_SUMMARY = [
    _result_format("-f --format"),
    Option("--region-categories", "only these, such as HIP, MARKER or KERNEL; NONE for GPU work "
           "alone", several("NAME", separators=None)),
    Option("--domain-summary", "add a table of each domain's totals", FLAG),
    Option("--summary-by-rank", "add tables for each process", FLAG),
    borrowed("mangled_kernels", spellings="--mangled-kernels"),
    borrowed("truncate_kernels", spellings="--truncate-kernels"),
]
_QUERY = [
    Option("--query", "one statement for SQLite", one("SQL"), is_required=True),
    Option("--script", "SQL to run beforehand", FILE),
    _result_format("--format"),
    *(_refused(name, "wavetap sends no mail; write a file with --format, and send that")
      for name in _MAIL_OPTIONS),
    _refused("--template-path", "wavetap writes no dashboard; use --format html"),
]
_PACKAGE = [
    _inputs("databases"),
    Option("-c --consolidate", "put clean copies of the databases into the package", FLAG),
    Option("--copy", "no effect: the originals always stay", FLAG),
    Option("-d --output-path", "the package, NAME.rpdb (default: an index here, or with -c a dated "
           "package)", one("NAME", Path), default="."),
]
# fmt: on
_COMMANDS = {
    "convert": ("write a trace in another format", _CONVERT),
    "summary": ("statistics for each kernel, call and range", _SUMMARY),
    "query": ("run SQLite's SQL over rocpd's views", _QUERY),
    "merge": ("copy traces into one database", []),
    "package": ("list or gather databases in a .rpdb folder", _PACKAGE),
}


def configure(parser: argparse.ArgumentParser) -> None:
    add(parser, VERSION)
    parser.set_defaults(print_help=parser.print_help)
    commands = parser.add_subparsers(dest="rocpd_command", metavar="COMMAND")
    for name, (summary, options) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(
            name, help=summary, description=description, allow_abbrev=False
        )
        if options is not _PACKAGE:
            _add_shared(command, "merged" if name == "merge" else "out")
        add(command, *options)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.rocpd_command:
        arguments.print_help()
        return 0
    from wavetap.cli import rocpd_commands

    getattr(rocpd_commands, f"run_{arguments.rocpd_command}")(arguments)
    return 0
