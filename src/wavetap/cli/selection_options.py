"""Time windows and filters, which every command that reads a trace takes."""

import argparse
import re
from fractions import Fraction

from wavetap.options.command_line import add
from wavetap.options.forms import boolean, one
from wavetap.options.option import Option
from wavetap.trace.selection import LATEST_TIME, Marker, Selection

_NUMBER = r"(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE]\+?\d\d?)?"


def _edge(word: str) -> int | Fraction:
    if not (match := re.fullmatch(rf"\s*(?P<number>{_NUMBER})\s*(?P<percent>%?)\s*", word)):
        raise ValueError("is neither a percentage, such as 25%, nor a timestamp in nanoseconds")
    number = Fraction(match["number"])  # A float would round a timestamp.
    if not match["percent"]:
        return min(int(number), LATEST_TIME)
    if number > 100:
        raise ValueError("is not between 0% and 100%")
    return number / 100


def _numbers(word: str) -> tuple[range, ...]:
    ranges = []
    for part in word.split(","):
        match = re.fullmatch(r"\s*(-?\d{1,18})(?:-(\d{1,18}))?\s*", part)
        if not match or int(match[2] or match[1]) < int(match[1]):
            raise ValueError("is not a list of numbers such as 0-3,8")
        ranges.append(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(ranges)


def add_selection_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("time window and filters")
    for edge, marker in [("start", "first"), ("end", "last")]:
        by_time = f"the window's {edge}: a percentage of the trace, or a timestamp in nanoseconds"
        by_name = f"{edge} with the {marker} mark or range of this name"
        add(
            group.add_mutually_exclusive_group(),
            Option(f"--{edge}", by_time, one("TIME", _edge)),
            Option(f"--{edge}-marker", by_name, one("NAME", Marker), own_key=edge),
        )
    partly = "keep events that lie only partly in the window"
    numbers = one("LIST", _numbers)._replace(is_list=True)
    add(
        group,
        Option("--inclusive", partly, one("BOOL", boolean), default=True),
        Option("--pid --process", "keep only these processes", numbers),
        Option("--rank", "keep only these ranks, such as 0-3,8", numbers),
        Option("--device", "keep only GPU work on these devices", numbers),
    )
    parser.set_defaults(is_selection_spread=False)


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
