"""Tells PyTorch's traces from other files in Chrome's trace format, wherever their events begin."""

import functools
import re
from enum import Enum, auto
from pathlib import Path

from wavetap.common.files import head_text, open_text

# Many tools write the format, so it takes a key or a category that is Kineto's own.
_KINETO_KEY = re.compile(
    r'"(deviceProperties|computeProperties|baseTimeNanoseconds|distributedInfo)"\s*:'
)
_KINETO_EVENT = re.compile(
    r'"(cat"\s*:\s*"(cpu_op|user_annotation|python_function|cuda_runtime|ac2g|gpu_memcpy)"'
    r'|(External id|correlation|schemaVersion)"\s*:)'
)
_EVENTS = re.compile(r'"traceEvents"\s*:|"ph"\s*:\s*"[A-Za-z]"')
_BLOCK_CHARACTERS, _OVERLAP_CHARACTERS = 1 << 18, 256
# PyTorch's own events come sooner than this after the first of any kind.
_MOST_BLOCKS_OF_EVENTS = 64


class Writer(Enum):
    KINETO = auto()
    ANOTHER = auto()


def writer_of(path: Path, head: bytes) -> Writer | None:
    """None if the file is not in that format."""
    text = head_text(head)
    if not text.lstrip().startswith(("{", "[", "//", "/*", "```")):
        return None
    if _KINETO_KEY.search(text):
        return Writer.KINETO
    return _search(path.resolve(), path.stat().st_ctime_ns)


@functools.lru_cache(maxsize=4096)  # A command looks for its inputs more than once.
def _search(path: Path, version: int) -> Writer | None:
    has_sign, blocks_of_events, text = False, 0, ""
    with open_text(path, errors="replace", on_damage=lambda cause: None) as file:
        while blocks_of_events < _MOST_BLOCKS_OF_EVENTS and (block := file.read(_BLOCK_CHARACTERS)):
            text = text[-_OVERLAP_CHARACTERS:] + block
            if blocks_of_events or _EVENTS.search(text):
                blocks_of_events += 1
                if has_sign or _KINETO_EVENT.search(text) or _KINETO_KEY.search(text):
                    return Writer.KINETO
            else:
                has_sign = has_sign or '"schemaVersion"' in text or '"deviceProperties"' in text
    return Writer.ANOTHER if blocks_of_events else None
