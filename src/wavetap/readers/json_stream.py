"""Walks a JSON file of any length in bounded memory.

A reader steps into the few large objects and arrays, and takes what is in them whole. Python's own
parser does that part. Unlike the streaming libraries, it accepts what profilers write beyond the
standard: NaN, control characters in names, and bytes that are not UTF-8.

    with open_json(reading) as document:
        for key in document.members():
            if key == "traceEvents":
                for event in document.values():
                    ...
"""

import codecs
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any, TextIO

from wavetap.common.files import open_text
from wavetap.errors import WavetapError
from wavetap.readers.reader import Reading

# docs/formats.md states these.
MOST_FILE_BYTES = 1 << 40
MOST_VALUE_CHARACTERS = 16 << 20
MOST_NESTING = 128

_BLOCK_CHARACTERS = 1 << 20
# The parser blames the start of a literal or an escape that is cut off. None is longer than this.
_LONGEST_TOKEN = 16
_LONGEST_GAP = 256  # Of white space, where a place to go on after an error is looked for.
_MOST_ENDS_TRIED = 100
_ARRAY_END = re.compile(r'\](?=[ \t\r\n]*(,[ \t\r\n]*"[^"]*"[ \t\r\n]*:|\}?[ \t\r\n]*\Z))')
_TOKEN = re.compile(r"[^ \t\r\n]")
_NEXT_OBJECT = re.compile(r"[ \t\r\n]*,[ \t\r\n]*\{")
_OBJECT_START = re.compile(r'\{[ \t\r\n]*"')
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_ESCAPE_BYTES = "wavetap-json"
_KINDS = {"{": "an object", "[": "an array"}
_HINTS = {
    "/": "; JSON has no comments",
    "#": "; JSON has no comments",
    "`": "; remove the Markdown fence",
}


def _escape_bytes(error: UnicodeError) -> tuple[str, int]:
    """Like backslashreplace, with the backslash itself escaped for JSON."""
    text, end = codecs.backslashreplace_errors(error)
    return str(text).replace("\\", "\\\\"), end


codecs.register_error(_ESCAPE_BYTES, _escape_bytes)


class TruncatedJson(WavetapError):
    """The file ends inside a value. A reader that can salvage catches this."""


class InvalidJson(WavetapError):
    """The text breaks JSON's grammar. A reader that can salvage catches this."""


@contextmanager
def open_json(
    reading: Reading, parse_float: Callable[[str], Any] = float
) -> Iterator["JsonStream"]:
    """Reports progress. Afterwards, checks that nothing follows the document."""
    if reading.path.stat().st_size > MOST_FILE_BYTES:
        raise reading.error(f"larger than {MOST_FILE_BYTES >> 40} TiB, the limit for JSON")
    with open_text(reading.path, reading.advance, _ESCAPE_BYTES, reading.damaged) as file:
        stream = JsonStream(reading, file, parse_float)
        yield stream
        stream.finish()


class JsonStream:
    """A cursor that stands before one value at a time."""

    def __init__(self, reading: Reading, file: TextIO, parse_float: Callable[[str], Any]) -> None:
        self._reading, self._file = reading, file
        decoder = json.JSONDecoder(parse_float=parse_float, strict=False)
        self._parse, self._scan = decoder.raw_decode, decoder.scan_once  # type: ignore[attr-defined]
        self._text = ""
        self._position = 0
        self._value_start = 0  # Of what the last error was found in.
        self._passed_characters = self._passed_lines = self._passed_columns = 0
        self._depth = 0
        self._is_exhausted = self._may_have_surrogates = False

    def peek(self) -> str:
        """The first character of what comes next, such as `{`."""
        while not (token := _TOKEN.search(self._text, self._position)):
            self._position = len(self._text)
            if not self._refill():
                raise self._truncated()
        self._position = token.start()
        return token.group()

    def members(self) -> Iterator[str]:
        """The keys of an object. A value that the caller does not take is skipped."""
        for _ in self._entries("{", "}"):
            if self.peek() != '"':
                raise self._invalid("expecting a name in double quotes")
            key = self.value()
            if self.peek() != ":":
                raise self._invalid("expecting ':'")
            self._position += 1
            start = self._start_of_value()
            yield key
            self._skip_if_at(start)

    def elements(self) -> Iterator[int]:
        """The indexes of an array, to step into its elements. Those not taken are skipped."""
        for index, _ in enumerate(self._entries("[", "]")):
            start = self._start_of_value()
            yield index
            self._skip_if_at(start)

    def values(self, is_open: bool = False) -> Iterator[Any]:
        """The elements of an array, each one whole. `is_open` if the cursor is before one."""
        for _ in self._entries("[", "]", is_open):
            yield self.value()
            if not self._may_have_surrogates:
                yield from self._following_objects()

    def sound_objects(
        self, key: str, on_broken: Callable[[InvalidJson, int], None]
    ) -> Iterator[Any]:
        """As `values`, for an array in the top level whose objects have that key.

        It goes on after broken ones. `on_broken` takes the error, and how many it cost.
        """
        depth, values = self._depth, self.values()
        while True:
            try:
                yield from values
                return
            except InvalidJson as error:
                if not self._pass_broken(key, partial(on_broken, error)):
                    self._depth = depth
                    return
                self._depth = depth
                values = self.values(is_open=True)

    def _pass_broken(self, key: str, on_passed: Callable[[int], None]) -> bool:
        """Goes before the next sound object, or else after the array. True for the first."""
        quoted, count = f'"{key}"', 0
        self._position = start = self._value_start
        while True:
            if found := _OBJECT_START.search(self._text, self._position):
                self._position = found.start()
                try:
                    parsed = self._parse_buffered()
                except WavetapError:
                    parsed = (None,)
                if parsed and isinstance(parsed[0], dict) and key in parsed[0]:
                    self._position = found.start()
                    on_passed(max(count + self._text.count(quoted, start, self._position), 1))
                    return True
                if parsed or self._is_exhausted:
                    self._position = found.end()
                    continue
            elif self._is_exhausted:
                on_passed(max(count + self._text.count(quoted, start), 1))
                self._position = self._end_of_array(start)
                return False
            resumed = (
                found.start() if found else max(self._position, len(self._text) - _LONGEST_GAP)
            )
            if len(self._text) - start > MOST_VALUE_CHARACTERS:
                resumed = max(resumed, len(self._text) - _BLOCK_CHARACTERS)
                count, start = count + self._text.count(quoted, start, resumed), resumed
            self._position = start
            self._refill()
            self._position, start = resumed - start, 0

    def _end_of_array(self, start: int) -> int:
        """The place after the first bracket that only the rest of the document follows."""
        for found in islice(_ARRAY_END.finditer(self._text, start), _MOST_ENDS_TRIED):
            rest = self._text[found.end() :]
            with suppress(ValueError, RecursionError):
                json.loads(f'{{"":0{rest}' if self._depth > 1 else f"0 {rest}", strict=False)
                return found.end()
        raise self._truncated()

    def seek_member(self, key: str) -> bool:
        """After an error: goes before the value of that member of the top level."""
        member = re.compile(rf'"{re.escape(key)}"[ \t\r\n]*:')
        self._position, self._depth = self._value_start, 1
        while not (found := member.search(self._text, self._position)):
            self._position = max(self._position, len(self._text) - _LONGEST_GAP)
            if not self._refill():
                return False
        self._position = found.end()
        return True

    def _following_objects(self) -> Iterator[Any]:
        """The usual case, with few calls. It stops before anything that needs a closer look."""
        text, position, room = self._text, self._position, MOST_NESTING - self._depth
        scan, next_object = self._scan, _NEXT_OBJECT.match
        while separator := next_object(text, position):
            start = separator.end() - 1
            try:
                value, position = scan(text, start)
            except (StopIteration, ValueError, ArithmeticError, RecursionError):
                return
            if position - start > 2 * room and self._is_too_deep(value, start, position):
                return
            self._position = position
            yield value

    def value(self) -> Any:
        """The next value, whole."""
        self.peek()
        while not (parsed := self._parse_buffered()):
            if self._is_exhausted:
                raise self._truncated()
            if len(self._text) - self._position > MOST_VALUE_CHARACTERS:
                limit = f"{MOST_VALUE_CHARACTERS >> 20} MiB"
                raise self.error(f"one JSON value is larger than the limit of {limit}")
            self._refill()
        return _repaired(parsed[0]) if self._may_have_surrogates else parsed[0]

    def skip(self) -> None:
        """Pass over the next value, however large."""
        first = self.peek()
        if first not in _KINDS:
            self.value()
        elif not self._parse_buffered():
            for _ in self.members() if first == "{" else self.elements():
                pass

    def finish(self) -> None:
        if self._depth == 0:  # Else the reader has chosen to stop.
            try:
                self.peek()
            except TruncatedJson:
                return
            raise self.error("more follows the end of the JSON document")

    def error(self, cause: str) -> WavetapError:
        """An error that names the file and where the cursor is."""
        line = self._passed_lines + self._text.count("\n", 0, self._position) + 1
        return self._reading.error(f"line {line}, column {self._column() + 1}: {cause}")

    def _column(self) -> int:
        line_start = self._text.rfind("\n", 0, self._position) + 1
        return self._position - line_start + (0 if line_start else self._passed_columns)

    def _invalid(self, cause: str, value_start: int | None = None) -> WavetapError:
        self._value_start = self._position if value_start is None else value_start
        rest = self._text[self._position : self._position + _LONGEST_TOKEN + 1]
        if self._is_exhausted and len(rest) <= _LONGEST_TOKEN and not {"]", "}"} & set(rest):
            return self._truncated()
        return InvalidJson(str(self.error(f"not valid JSON: {cause}{self._hint()}")))

    def _hint(self) -> str:
        return _HINTS.get(self._text[self._position : self._position + 1], "")

    def _truncated(self) -> TruncatedJson:
        return TruncatedJson(f"{self._reading.path}: truncated: the JSON ends early")

    def _too_deep(self) -> WavetapError:
        return self.error(f"JSON nested deeper than the limit of {MOST_NESTING} levels")

    def _start_of_value(self) -> int:
        self.peek()
        return self._passed_characters + self._position

    def _skip_if_at(self, start: int) -> None:
        if self._passed_characters + self._position == start:
            self.skip()

    def _entries(self, opening: str, closing: str, is_open: bool = False) -> Iterator[None]:
        if not is_open and self.peek() != opening:
            raise self.error(f"expecting {_KINDS[opening]}{self._hint()}")
        if self._depth == MOST_NESTING:
            raise self._too_deep()
        self._position += not is_open
        self._depth += 1
        if self.peek() != closing:
            yield
            while (following := self.peek()) == ",":
                self._position += 1
                yield
            if following != closing:
                raise self._invalid(f"expecting ',' or '{closing}'")
        self._position += 1
        self._depth -= 1

    def _parse_buffered(self) -> tuple[Any] | None:
        """None if the value may go on past the buffer."""
        text, start = self._text, self._position
        try:
            value, end = self._parse(text, start)
        except json.JSONDecodeError as error:
            is_cut = len(text) - error.pos <= _LONGEST_TOKEN and not self._is_exhausted
            if is_cut or error.msg.startswith("Unterminated string"):
                return None
            self._position = error.pos
            raise self._invalid(error.msg[0].lower() + error.msg[1:], start) from None
        except RecursionError:
            raise self._too_deep() from None
        except (ValueError, ArithmeticError):
            raise self._invalid("a number has too many digits") from None
        if len(text) - end <= _LONGEST_TOKEN and not self._is_exhausted:
            return None  # It may be a number that goes on.
        if self._is_too_deep(value, start, end):
            raise self._too_deep()
        self._position = end
        return (value,)

    def _is_too_deep(self, value: Any, start: int, end: int) -> bool:
        text, room = self._text, MOST_NESTING - self._depth
        brackets = text.count("[", start, end) + text.count("{", start, end)
        return brackets > room and _nesting(value) > room

    def _refill(self) -> bool:
        kept = len(self._text) - self._position
        # Doubling keeps the repeated parsing of a long value linear.
        wanted = max(_BLOCK_CHARACTERS, min(kept, MOST_VALUE_CHARACTERS - kept))
        try:
            block = self._file.read(wanted)
        except UnicodeError as error:
            raise self._reading.error(f"not valid text: {error}") from error
        self._passed_columns = self._column()
        self._passed_lines += self._text.count("\n", 0, self._position)
        self._passed_characters += self._position
        self._text, self._position = self._text[self._position :] + block, 0
        self._may_have_surrogates = bool(_SURROGATE_ESCAPE.search(self._text))
        self._is_exhausted = not block
        return bool(block)


def _nesting(value: Any) -> int:
    depth, level = 0, [value]
    while level := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [c for item in level for c in (item.values() if isinstance(item, dict) else item)]
    return depth


def _repaired(value: Any) -> Any:
    """Half a surrogate pair is valid JSON, but no text. It becomes its escape, spelled out."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_repaired(key): _repaired(item) for key, item in value.items()}
    return [_repaired(item) for item in value] if isinstance(value, list) else value
