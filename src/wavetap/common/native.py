"""The package's two shared libraries: the collector, and helpers for hot loops outside it."""

import ctypes
import functools
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from wavetap.errors import WavetapError

_POINTER, _INTEGER = ctypes.c_void_p, ctypes.c_int64
_JSON_VALUES: list[type] = [_POINTER, _INTEGER, _POINTER, _POINTER]

# The result and argument types of libwavetap_tools.so's functions.
_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "wavetap_demangle": (_POINTER, [ctypes.c_char_p]),
    "wavetap_bare_name": (_POINTER, [ctypes.c_char_p]),
    "wavetap_communicates": (_INTEGER, [ctypes.c_char_p]),
    "wavetap_masked_command": (_POINTER, [ctypes.c_char_p, ctypes.c_size_t]),
    "wavetap_find_definitions": (_POINTER, [ctypes.c_char_p] * 2),
    "wavetap_lack_of_definitions": (_POINTER, [ctypes.c_char_p] * 2),
    "wavetap_free": (None, [_POINTER]),
    "wavetap_sweep_new": (_POINTER, []),
    "wavetap_sweep_free": (None, [_POINTER]),
    "wavetap_sweep": (None, [_POINTER, _INTEGER, *[_POINTER] * 7]),
    "wavetap_call_paths_new": (_POINTER, []),
    "wavetap_call_paths_free": (None, [_POINTER]),
    "wavetap_call_paths": (None, [_POINTER, _INTEGER, *[_POINTER] * 8]),
    "wavetap_host_new": (_POINTER, []),
    "wavetap_host_free": (None, [_POINTER]),
    "wavetap_host_add": (None, [_POINTER, _INTEGER, _POINTER]),
    "wavetap_host_result": (_INTEGER, [_POINTER, _INTEGER, _POINTER]),
    "wavetap_sorter_new": (_POINTER, [ctypes.c_char_p, *[_INTEGER] * 3]),
    "wavetap_sorter_free": (None, [_POINTER]),
    "wavetap_sorter_rewind": (None, [_POINTER]),
    "wavetap_sorter_add": (_INTEGER, [_POINTER, _INTEGER, _POINTER]),
    "wavetap_sorter_read": (_INTEGER, [_POINTER, _INTEGER, _POINTER]),
    "wavetap_tally_new": (_POINTER, [ctypes.c_char_p, _INTEGER]),
    "wavetap_tally_free": (None, [_POINTER]),
    "wavetap_tally_error": (_INTEGER, [_POINTER]),
    "wavetap_tally_durations": (None, [_POINTER, _INTEGER, *[_POINTER] * 3]),
    "wavetap_tally_intervals": (None, [_POINTER, _INTEGER, *[_POINTER] * 3]),
    "wavetap_tally_figures": (_INTEGER, [_POINTER, _POINTER, _INTEGER, _INTEGER]),
    "wavetap_tally_coverage": (_INTEGER, [_POINTER, _POINTER]),
    "wavetap_tally_rewind": (None, [_POINTER]),
    "wavetap_tally_read": (_INTEGER, [_POINTER, _INTEGER, _POINTER]),
    "wavetap_lines": (_INTEGER, [_POINTER, _INTEGER, _POINTER, _INTEGER, _POINTER, _INTEGER]),
    "wavetap_texts_new": (_POINTER, []),
    "wavetap_texts_free": (None, [_POINTER]),
    "wavetap_texts_count": (_INTEGER, [_POINTER]),
    "wavetap_texts_number": (_INTEGER, [_POINTER, ctypes.c_char_p, _INTEGER, _INTEGER]),
    "wavetap_texts_number_all": (None, [_POINTER, _POINTER, _POINTER, _INTEGER, _POINTER]),
    "wavetap_plain_lines": (_INTEGER, [_POINTER, _INTEGER]),
    "wavetap_whole_numbers": (None, [_POINTER, _POINTER, _INTEGER, _POINTER, _POINTER]),
    "wavetap_texts_place": (_POINTER, [_POINTER, _INTEGER]),
    "wavetap_texts_join": (None, [_POINTER, _POINTER, _INTEGER, _POINTER, _POINTER]),
    "wavetap_texts_order": (None, [_POINTER, _POINTER, _INTEGER, _POINTER]),
    "wavetap_texts_add_chunk": (_INTEGER, [_POINTER, ctypes.c_char_p, *[_INTEGER] * 2, _POINTER]),
    "wavetap_json_new": (_POINTER, [ctypes.c_char_p, _INTEGER]),
    "wavetap_json_free": (None, [_POINTER]),
    "wavetap_json_scan": (_INTEGER, [_POINTER, _POINTER, *[_INTEGER] * 3]),
    "wavetap_json_node": (_POINTER, [_POINTER, _INTEGER]),
    "wavetap_json_members": (None, [*_JSON_VALUES, _POINTER, _INTEGER, *[_POINTER] * 3]),
    "wavetap_json_children": (_INTEGER, [*_JSON_VALUES, _INTEGER, *[_POINTER] * 5]),
    "wavetap_json_keys": (_POINTER, [_POINTER, _POINTER]),
    "wavetap_json_distinct": (_POINTER, [*_JSON_VALUES, _POINTER, _POINTER]),
    "wavetap_json_reals": (None, [*_JSON_VALUES, _POINTER]),
    "wavetap_tracks_new": (_POINTER, []),
    "wavetap_tracks_free": (None, [_POINTER]),
    "wavetap_tracks": (None, [_POINTER, _INTEGER, _INTEGER, *[_POINTER] * 7]),
    "wavetap_sqlite_take_opened": (_POINTER, []),
    "wavetap_sqlite_fetched_new": (_POINTER, []),
    "wavetap_sqlite_fetched_free": (None, [_POINTER]),
    "wavetap_sqlite_fetch": (_INTEGER, [*[_POINTER] * 3, _INTEGER, _INTEGER, *[_POINTER] * 3]),
    "wavetap_sqlite_texts": (_INTEGER, [_POINTER, _INTEGER, _POINTER, _POINTER]),
    "wavetap_sqlite_insert": (_INTEGER, [*[_POINTER] * 4, *[_INTEGER] * 4]),
    "wavetap_otf2_new": (_POINTER, [_POINTER]),
    "wavetap_otf2_free": (None, [_POINTER]),
    "wavetap_otf2_error": (_INTEGER, [_POINTER]),
    "wavetap_otf2_attach": (None, [_POINTER, _POINTER]),
    "wavetap_otf2_slices": (None, [_POINTER, _INTEGER, *[_POINTER] * 5]),
    "wavetap_otf2_end_slices": (None, [_POINTER]),
    "wavetap_perfetto_new": (_POINTER, [_POINTER, _POINTER, _INTEGER]),
    "wavetap_perfetto_free": (None, [_POINTER]),
    "wavetap_perfetto_slices": (_INTEGER, [_POINTER, _POINTER, _INTEGER]),
    "wavetap_perfetto_counters": (
        _INTEGER,
        [_POINTER, _INTEGER, _INTEGER, *[_POINTER] * 3, _INTEGER],
    ),
    "wavetap_perfetto_block": (_POINTER, [_POINTER, _POINTER]),
}


def library_path(name: str) -> Path:
    # An editable install keeps the libraries apart from the sources.
    for directory in sys.modules["wavetap"].__path__:
        if (path := Path(directory, name)).exists():
            return path
    raise WavetapError(f"{name} is missing from this installation; install wavetap again with pip")


@functools.cache
def tools() -> ctypes.CDLL:
    library = ctypes.CDLL(str(library_path("libwavetap_tools.so")))
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library


def take_text(pointer: int) -> str:
    """The text that a helper allocated, which is then freed."""
    try:
        return ctypes.string_at(pointer).decode(errors="backslashreplace")
    finally:
        tools().wavetap_free(pointer)


def masked_command(arguments: Sequence[str]) -> str:
    """A command as one line, with *** for whatever looks like a credential."""
    joined = b"\0".join(map(os.fsencode, arguments))
    return take_text(tools().wavetap_masked_command(joined, len(joined)))
