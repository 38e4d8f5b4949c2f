"""Opens an input whether or not it is gzipped, as bytes, as text, or as a file to seek in."""

import codecs
import io
import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from isal import igzip, isal_zlib

from wavetap.common.progress import Advance
from wavetap.common.scratch import temporary_folder
from wavetap.errors import WavetapError, system_error

_GZIP_MAGIC = b"\x1f\x8b\x08"
_HEAD_BYTES = 4096
_BLOCK_BYTES = 1 << 20
_GZIP_STEP_BYTES = 1 << 14  # A step that meets damage gives nothing.
# Real traces shrink 5 to 40 times. Gzip's best, on one repeated byte, is about 1000.
_USUAL_EXPANSION, _MOST_EXPANSION = 20, 250
_FREE_EXPANSION_BYTES = 256 << 20

# Takes what is wrong with gzip data. If it returns, the file ends there.
OnDamage = Callable[[str], None]


class _Input(io.RawIOBase):
    """The unpacked bytes of a file. Progress counts the bytes as they are stored."""

    def __init__(
        self, path: Path, file: BinaryIO, advance: Advance | None, on_damage: OnDamage | None
    ) -> None:
        self._path, self._file, self._advance, self._on_damage = path, file, advance, on_damage
        self._source: Any = file
        self._most_bytes: int | None = None
        if is_gzipped(path):
            self._source = igzip.IGzipFile(fileobj=file)  # type: ignore[no-untyped-call]
            self._most_bytes = _GZIP_STEP_BYTES
        self._stored_bytes = self._unpacked_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            count: int = self._source.readinto1(memoryview(buffer)[: self._most_bytes])
        except EOFError:
            return self._end_early("truncated: its gzip data ends early")
        except (igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            return self._end_early(f"damaged gzip data: {error}")
        earlier, self._stored_bytes = self._stored_bytes, self._file.tell()
        self._unpacked_bytes += count
        if self._unpacked_bytes > max(_FREE_EXPANSION_BYTES, _MOST_EXPANSION * self._stored_bytes):
            raise WavetapError(
                f"{self._path}: it unpacks to over {_MOST_EXPANSION} times its size, which is the "
                "limit; if it really is a trace, gunzip it first"
            )
        if self._advance:
            self._advance(self._stored_bytes - earlier)
        return count

    def _end_early(self, cause: str) -> int:
        if not self._on_damage:
            raise WavetapError(f"{self._path}: {cause}")
        self._on_damage(cause)
        self._source = io.BytesIO()
        return 0


def likely_size(path: Path) -> int:
    """Once unpacked."""
    return path.stat().st_size * (_USUAL_EXPANSION if path.suffix == ".gz" else 1)


def is_gzipped(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(_GZIP_MAGIC)) == _GZIP_MAGIC


@contextmanager
def open_bytes(
    path: Path, advance: Advance | None = None, on_damage: OnDamage | None = None
) -> Iterator["io.BufferedReader[_Input]"]:
    with (
        path.open("rb") as file,
        io.BufferedReader(_Input(path, file, advance, on_damage)) as unpacked,
    ):
        yield unpacked


def read_head(path: Path, on_damage: OnDamage | None = None) -> bytes:
    with open_bytes(path, on_damage=on_damage) as file:
        return file.read(_HEAD_BYTES)


def head_text(first_bytes: bytes) -> str:
    """For recognising a text format, whatever its encoding."""
    return first_bytes.decode(json.detect_encoding(first_bytes), errors="replace")


@contextmanager
def open_text(
    path: Path,
    advance: Advance | None = None,
    errors: str = "backslashreplace",
    on_damage: OnDamage | None = None,
) -> Iterator[TextIO]:
    """UTF-8, UTF-16 or UTF-32, without the byte-order mark. Line ends stay as they are."""
    with (
        open_bytes(path, advance, on_damage) as file,
        io.TextIOWrapper(file, json.detect_encoding(file.peek(4)), errors, newline="") as text,
    ):
        yield text


@contextmanager
def open_utf8(
    path: Path, advance: Advance | None = None, on_damage: OnDamage | None = None
) -> Iterator[Any]:
    """The same as bytes in UTF-8, for a parser that takes those. A byte-order mark may be left."""
    with open_bytes(path, advance, on_damage) as file:
        encoding = json.detect_encoding(file.peek(4))
        yield file if "utf-8" in encoding else codecs.EncodedFile(file, "utf-8", encoding)


@contextmanager
def seekable_file(path: Path, on_damage: OnDamage | None = None) -> Iterator[Path]:
    """The file itself, or a temporary unpacked copy."""
    if not is_gzipped(path):
        yield path
        return
    with (
        temporary_folder() as directory,
        open_bytes(path, on_damage=on_damage) as packed,
    ):
        copy = directory / "unpacked"
        try:
            with copy.open("xb") as file:
                shutil.copyfileobj(packed, file, _BLOCK_BYTES)
        except OSError as error:
            raise system_error(path, "unpack it into TMPDIR", error) from error
        yield copy
