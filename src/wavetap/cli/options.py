"""Options that several commands share."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from wavetap.cli.trace_notices import tell_about_trace
from wavetap.common import limits
from wavetap.errors import WavetapError
from wavetap.options import forms
from wavetap.options.command_line import add, borrowed
from wavetap.options.forms import FLAG, Form, among, one, several
from wavetap.options.option import Option
from wavetap.terminal.messages import tell

if TYPE_CHECKING:
    from wavetap.pipeline.job import Job, Request, Result
    from wavetap.readers.capture.kept import KeptCaptures
    from wavetap.trace.store import Store

_NAMING = ["kernel_rename", "mangled_kernels", "truncate_kernels"]


def output_name(name: str) -> str:
    if name.rpartition("/")[2] in ("", ".", ".."):
        raise ValueError("names a directory; use -d for that")
    return name


def _set_memory_limit(word: str) -> None:
    if not limits.SMALLEST_BYTES <= (size := limits.parse_size(word)) <= limits.LARGEST_BYTES:
        raise ValueError("is not a size from 512M to 1024T, like 4G")
    limits.set_limits(size)


def _scheduler_address(words: Sequence[str]) -> str:
    if "@" in words[0] or "?" in words[0]:  # It is not repeated, since it may hold a secret.
        raise ValueError("is refused: Dask takes no credentials in an address; set up its TLS")
    if not words[0].strip():
        raise ValueError("is refused: the address is empty")
    return words[0].strip()


# fmt: off
FORMAT = Option("--format", "default: table", among(["table", "csv", "json", "md"]),
                default="table")
SALVAGE = Option("--salvage", "read what is left of a damaged capture", FLAG)
STEP = Option("--step", "the range that makes a step (default: guessed)", one("NAME"))
MEMORY_LIMIT = Option("--memory-limit", "stay under this much memory, and use files in TMPDIR for "
                      "the rest (default: 1 GB, or 0.5 GB a core for many processes)",
                      one("SIZE", _set_memory_limit))
SCHEDULER = Option("--scheduler", "work on this Dask cluster, such as tcp://node7:8786 (default: "
                   "this machine's cores)", Form("ADDRESS", _scheduler_address))
SOURCES = Option("--source-dir", "where the source files are, if not under the current directory; "
                 "may be repeated", several("DIR", Path, None, nargs=None), default=())
DECODER = borrowed("att_library_path", help="where AMD's thread-trace decoder is, if not in ROCm",
                   form=several("DIR", separators=":", nargs=None))
ANNOTATE = borrowed("annotate_args", help="show the arguments of calls on their slices")
OUTPUT_DIRECTORY = borrowed("output_directory", form=forms.DIRECTORY, default=".")
OUTPUT_FILE = borrowed("output_file", form=one("NAME", output_name),
                       help="how its name starts (default: the program's name and the time)")
# fmt: on


def add_input_options(parser: argparse.ArgumentParser) -> None:
    from wavetap.cli.selection_options import add_selection_options

    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a capture, another profiler's trace, or a directory of them",
    )
    add(parser, SALVAGE, MEMORY_LIMIT)
    add(parser.add_argument_group("kernel names"), *map(borrowed, _NAMING))
    add_selection_options(parser)


def naming_options(arguments: argparse.Namespace) -> dict[str, bool]:
    return {name: True for name in _NAMING if getattr(arguments, name, False)}


def _source_directories(arguments: argparse.Namespace) -> list[Path]:
    directories: list[Path] = list(getattr(arguments, "source_dir", ()))
    for directory in directories:
        if not directory.is_dir():
            raise WavetapError(f"{directory}: no such directory, for --source-dir")
    return directories


def _request(arguments: argparse.Namespace) -> "Request":
    from wavetap.cli.selection_options import chosen_selection
    from wavetap.pipeline.job import Request
    from wavetap.trace.kernel_names import Naming

    chosen = naming_options(arguments)
    return Request(
        arguments.inputs,
        arguments.salvage,
        Naming(**chosen) if chosen else None,
        chosen_selection(arguments),
        getattr(arguments, "att_library_path", None) or (),
        source_directories=_source_directories(arguments),
    )


def run_job(arguments: argparse.Namespace, job: "Job[Result]", is_quiet: bool = False) -> "Result":
    """Shows the trace's notices once the job has succeeded."""
    from wavetap.pipeline.line import answer
    from wavetap.readers import find
    from wavetap.split.runner import answer_in_parts

    request = _request(arguments)
    found = find(request.inputs)
    in_parts = answer_in_parts(request, found, job, arguments.scheduler, tell)
    result, remarks = in_parts or answer(request, found, job)
    if not is_quiet:
        tell_about_trace(remarks)
    return result


def read_selected(arguments: argparse.Namespace, kept: "KeptCaptures | None" = None) -> "Store":
    from wavetap.pipeline.line import read, select

    store = read(request := _request(arguments), kept=kept)
    try:
        select(store, request.selection)
    except BaseException:
        store.close()
        raise
    return store


@contextmanager
def open_inputs(arguments: argparse.Namespace) -> Iterator["Store"]:
    """Shows the trace's notices once the command has succeeded."""
    with closing(read_selected(arguments)) as store:
        yield store
        tell_about_trace(store)
