"""The forms that options' values take. A word that does not fit raises ValueError."""

import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from wavetap.plan.domains import OMPT_CATEGORIES
from wavetap.schema.metrics import PRESETS
from wavetap.writers import FORMATS

TRUE_WORDS = ["y", "yes", "t", "true", "on", "1"]
FALSE_WORDS = ["n", "no", "f", "false", "off", "0"]
NEVER_RELEASED = "is from a branch of rocprofv3 that was never released, and is not offered"
_COUNTER = r"[A-Za-z_][A-Za-z0-9_.]*(\[[0-9]+\])?"
_LARGEST = (1 << 64) - 1


class Form(NamedTuple):
    metavar: str
    read: Callable[[Sequence[str]], Any]
    nargs: str | int | None = None  # As in argparse.
    choices: tuple[str, ...] = ()
    is_list: bool = False  # Lists are tuples, and repeating the option joins them.


def _naming_the_word(parse: Callable[[str], Any], word: str) -> Any:
    try:
        return parse(word)
    except ValueError as error:
        raise ValueError(f"{word!r} {error}") from error


def one(metavar: str, parse: Callable[[str], Any] = str, choices: Iterable[str] = ()) -> Form:
    def read(words: Sequence[str]) -> Any:
        if len(words) != 1:
            raise ValueError(f"takes one value, not {len(words)}")
        return _naming_the_word(parse, words[0])

    return Form(metavar, read, choices=tuple(choices))


def several(
    metavar: str,
    parse: Callable[[str], Any] = str,
    separators: str | None = r"[\s,;]+",
    nargs: str | None = "+",
    choices: Iterable[str] = (),
) -> Form:
    def read(words: Sequence[str]) -> tuple[Any, ...]:
        if separators:
            words = [part for word in words for part in re.split(separators, word) if part]
        return tuple(_naming_the_word(parse, word) for word in words)

    return Form(metavar, read, nargs, tuple(choices), is_list=True)


def _member(choices: Sequence[str]) -> Callable[[str], str]:
    def parse(word: str) -> str:
        if (choice := word.strip().lower()) not in choices:
            raise ValueError(f"is not one of {', '.join(choices)}")
        return choice

    return parse


def choice(metavar: str, choices: Iterable[str], unreleased: str | None = None) -> Form:
    listed = list(choices)

    def parse(word: str) -> str:
        if word.lower() == unreleased:
            raise ValueError(NEVER_RELEASED)
        return _member(listed)(word)

    return one(metavar, parse, listed)


def among(choices: Iterable[str]) -> Form:
    """A choice that the help shows in braces."""
    listed = list(choices)
    return one(f"{{{','.join(listed)}}}", _member(listed))


def whole_number(word: str, least: int = 0, most: int = _LARGEST) -> int:
    """Decimal, or hexadecimal after 0x."""
    found = re.fullmatch(r"\+?([0-9]{1,20})(?:\.0+)?|0x([0-9a-f]{1,16})", word.strip().lower())
    value = -1 if not found else int(found[1]) if found[1] else int(found[2], 16)
    if not least <= value <= most:
        limit = "up" if most == _LARGEST else f"to {most}"
        raise ValueError(f"is not a whole number from {least} {limit}")
    return value


def number(metavar: str = "N", least: int = 0, most: int = _LARGEST) -> Form:
    return one(metavar, lambda word: whole_number(word, least, most))


def boolean(word: str) -> bool:
    if (lower := word.strip().lower()) not in TRUE_WORDS + FALSE_WORDS:
        raise ValueError("is not true or false")
    return lower in TRUE_WORDS


def pattern(word: str) -> str:
    try:
        re.compile(word)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is no regular expression: {error}") from error
    return word


def version(word: str) -> str:
    if not re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", word):
        raise ValueError("is not a version such as 1.0.0")
    return word


def _format(word: str) -> str:
    return _member(list(FORMATS))("pftrace" if word.lower() == "perfetto" else word)


def counter_name(word: str) -> str:
    if not re.fullmatch(rf"{_COUNTER}(:device=[0-9]+)?", word):
        raise ValueError("is not a counter's name")
    return word


def _masked_counter(word: str) -> tuple[str, int]:
    found = re.fullmatch(rf"(?P<name>{_COUNTER})(:(0X)?(?P<mask>[0-9A-F]))?", word.upper())
    if not found:
        raise ValueError("is not NAME or NAME:MASK, with a mask up to 0xF")
    return found["name"], int(found["mask"] or "F", 16)


def _span(word: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,18})(?:\s*-\s*([0-9]{1,18}))?", word.strip())
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise ValueError("is not a number or a rising span such as 5-8")
    return int(found[1]), int(found[2] or found[1])


def _ompt_categories(words: Sequence[str]) -> tuple[str, ...]:
    """Nothing, one boolean word, or categories."""
    words = [part for word in words for part in word.lower().split()] or ["all"]
    if len(words) == 1 and words[0] in TRUE_WORDS + FALSE_WORDS:
        words = ["all"] if boolean(words[0]) else []
    if any("," in word for word in words):
        raise ValueError("needs its categories separated with spaces, not commas")
    chosen = [_naming_the_word(_member(OMPT.choices), word) for word in words]
    return tuple(OMPT_CATEGORIES if "all" in chosen else chosen)


SWITCH = Form("BOOL", lambda words: one("", boolean).read(words or ["true"]), "?")
FLAG = Form("", lambda words: True, 0)  # For a command whose input a switch would swallow.
DIRECTORY, FILE = one("DIR", Path), one("FILE", Path)
OMPT = Form("CATEGORY", _ompt_categories, "*", ("all", *OMPT_CATEGORIES), is_list=True)
OUTPUT_FORMATS = several("FORMAT", _format, r"[\s,;:]+", choices=FORMATS)
COUNTERS = several("NAME", counter_name, r"""[\s,;"']+""", nargs="*")
COUNTER_GROUP = Form(
    "NAME", lambda words: (tuple(dict.fromkeys(COUNTERS.read(words))),), "*", is_list=True
)
PRESET_NAMES = several("PRESET", _member(list(PRESETS)), r"[\s,;]+", choices=PRESETS)
MASKED_COUNTERS = several("NAME[:MASK]", _masked_counter)
SPANS = several("N|A-B", _span, r"[,;\[\]]|(?<![-\s])\s++(?!-)")  # `1 - 5` is one span.
INDICES = several("N", whole_number, r"[\s,;\[\]]+")
