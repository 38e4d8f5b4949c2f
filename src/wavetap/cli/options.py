"""Options that several commands share."""

import argparse
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavetap.cli.trace_notices import tell_about_trace
from wavetap.common import limits
from wavetap.errors import WavetapError
from wavetap.options.table import OPTIONS
from wavetap.terminal.messages import tell
from wavetap.writers import DEVICE_NUMBERINGS, FORMATS, WriteOptions, usable_format

if TYPE_CHECKING:
    from wavetap.pipeline.job import Job, Request, Result
    from wavetap.trace.store import Store

_NAMING = ["kernel_rename", "mangled_kernels", "truncate_kernels"]


def _output_name(name: str) -> str:
    if name.rpartition("/")[2] in ("", ".", ".."):
        raise argparse.ArgumentTypeError(f"{name!r} names a directory; use -d for that")
    return name


def add_output_options(parser: argparse.ArgumentParser, default_name: str | None) -> None:
    parser.add_argument(
        "-d",
        "--output-directory",
        type=Path,
        default=Path(),
        metavar="DIR",
        help="where the output goes (default: the current directory)",
    )
    shown = default_name or "the program's name and the time"
    parser.add_argument(
        "-o",
        "--output-file",
        type=_output_name,
        default=default_name,
        metavar="NAME",
        help=f"how its name starts (default: {shown})",
    )


def add_flags(group: "argparse._ActionsContainer", *keys: str) -> None:
    """Switches of the option table, without their value, which would swallow an input."""
    for option in (OPTIONS[key] for key in keys):
        group.add_argument(*option.spellings.split(), action="store_true", help=option.help)


def naming_options(arguments: argparse.Namespace) -> dict[str, bool]:
    return {name: True for name in _NAMING if getattr(arguments, name, False)}


def add_export_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("export")
    group.add_argument(
        "-f",
        "--output-format",
        nargs="+",
        action="extend",
        choices=FORMATS,
        type=usable_format,
        metavar="FORMAT",
        help=f"formats to write: {', '.join(FORMATS)}",
    )
    add_flags(group, "group_by_queue")
    group.add_argument(
        "--annotate-args", action="store_true", help="show the arguments of calls on their slices"
    )
    group.add_argument(
        "-A",
        "--agent-index",
        "--agent-index-value",
        choices=DEVICE_NUMBERINGS,
        default="relative",
        help="how devices are numbered (default: relative)",
    )


def write_options(arguments: argparse.Namespace) -> WriteOptions:
    return WriteOptions(
        group_by_queue=bool(arguments.group_by_queue),
        agent_index=arguments.agent_index,
        annotate_args=bool(arguments.annotate_args),
        show_progress=True,
    )


def add_source_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--source-dir",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="where the source files are, if not under the current directory; may be repeated",
    )


def _source_directories(arguments: argparse.Namespace) -> list[Path]:
    directories: list[Path] = getattr(arguments, "source_dir", [])
    for directory in directories:
        if not directory.is_dir():
            raise WavetapError(f"{directory}: no such directory, for --source-dir")
    return directories


def add_decoder_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--att-library-path",
        type=lambda word: filter(None, word.split(":")),
        action="extend",
        metavar="DIR",
        help="where AMD's thread-trace decoder is, if not in ROCm",
    )


class _MemoryLimit(argparse.Action):
    def __call__(
        self, parser: object, namespace: object, word: Any, spelling: object = None
    ) -> None:
        if not limits.SMALLEST_BYTES <= (size := limits.parse_size(word)) <= limits.LARGEST_BYTES:
            raise argparse.ArgumentError(
                self, f"{word!r} is not a size from 512M to 1024T, like 4G"
            )
        limits.set_limits(size)


def add_memory_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--memory-limit",
        action=_MemoryLimit,
        metavar="SIZE",
        help="stay under this much memory, and use files in TMPDIR for the rest (default: 1 GB, "
        "or 0.5 GB a core for many processes)",
    )


def add_input_options(parser: argparse.ArgumentParser) -> None:
    from wavetap.cli.selection_options import add_selection_options

    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="a capture, another profiler's trace, or a directory of them",
    )
    parser.add_argument(
        "--salvage", action="store_true", help="read what is left of a damaged capture"
    )
    add_memory_option(parser)
    add_flags(parser.add_argument_group("kernel names"), *_NAMING)
    add_selection_options(parser)


def _scheduler_address(word: str) -> str:
    if "@" in word or "?" in word:  # It is not repeated, since it may hold a secret.
        raise argparse.ArgumentTypeError("Dask takes no credentials in an address; set up its TLS")
    if not word.strip():
        raise argparse.ArgumentTypeError("the address is empty")
    return word.strip()


def add_scheduler_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler",
        type=_scheduler_address,
        metavar="ADDRESS",
        help="work on this Dask cluster, such as tcp://node7:8786 (default: this machine's cores)",
    )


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


def read_selected(arguments: argparse.Namespace) -> "Store":
    from wavetap.pipeline.line import read, select

    store = read(request := _request(arguments))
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
