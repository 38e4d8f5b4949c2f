"""Time windows and filters, which every command that reads a trace takes."""

import argparse
import re
from fractions import Fraction

from wavetap.options.forms import FALSE_WORDS, TRUE_WORDS
from wavetap.trace.selection import LATEST_TIME, Marker, Selection

_NUMBER = r"(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE]\+?\d\d?)?"


def _edge(word: str) -> int | Fraction:
    if not (match := re.fullmatch(rf"\s*(?P<number>{_NUMBER})\s*(?P<percent>%?)\s*", word)):
        raise argparse.ArgumentTypeError(
            f"{word!r} is neither a percentage, such as 25%, nor a timestamp in nanoseconds"
        )
    number = Fraction(match["number"])  # A float would round a timestamp.
    if not match["percent"]:
        return min(int(number), LATEST_TIME)
    if number > 100:
        raise argparse.ArgumentTypeError(f"{word!r} is not between 0% and 100%")
    return number / 100


def _numbers(word: str) -> list[range]:
    ranges = []
    for part in word.split(","):
        match = re.fullmatch(r"\s*(-?\d{1,18})(?:-(\d{1,18}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise argparse.ArgumentTypeError(f"{word!r} is not a list of numbers such as 0-3,8")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return ranges


def _true_or_false(word: str) -> bool:
    if word.lower() not in TRUE_WORDS + FALSE_WORDS:
        raise argparse.ArgumentTypeError(f"{word!r} is not true or false")
    return word.lower() in TRUE_WORDS


def add_selection_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("time window and filters")
    for edge, marker in [("start", "first"), ("end", "last")]:
        either = group.add_mutually_exclusive_group()
        either.add_argument(
            f"--{edge}",
            type=_edge,
            metavar="TIME",
            help=f"the window's {edge}: a percentage of the trace, or a timestamp in nanoseconds",
        )
        either.add_argument(
            f"--{edge}-marker",
            dest=edge,
            type=Marker,
            metavar="NAME",
            help=f"{edge} with the {marker} mark or range of this name",
        )
    group.add_argument(
        "--inclusive",
        type=_true_or_false,
        default=True,
        metavar="BOOL",
        help="keep events that lie only partly in the window (default: true)",
    )
    parser.set_defaults(is_selection_spread=False)
    for names, kept in [
        (["--pid", "--process"], "these processes"),
        (["--rank"], "these ranks, such as 0-3,8"),
        (["--device"], "GPU work on these devices"),
    ]:
        group.add_argument(
            *names, type=_numbers, action="extend", metavar="LIST", help=f"keep only {kept}"
        )


def chosen_selection(arguments: argparse.Namespace) -> Selection:
    return Selection(
        arguments.start,
        arguments.end,
        arguments.inclusive,
        arguments.pid or (),
        arguments.rank or (),
        arguments.device or (),
        arguments.is_selection_spread,
    )
