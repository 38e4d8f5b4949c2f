"""How much memory this process may take while it reads a trace, and how that is shared out."""

import os
import re

DEFAULT_BYTES = 10**9
SMALLEST_BYTES, LARGEST_BYTES = 512 << 20, 1 << 50
# Python, its libraries, the batches in flight, and what DuckDB takes without counting it.
_FIXED_BYTES = 150 * 10**6
_DATABASE_SHARE = 0.61
_BYTES_A_THREAD = 125 * 10**6
_SIZE_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}

_memory_bytes = DEFAULT_BYTES
_cores: int | None = None


def scaled(number: str, unit: int) -> int:
    from decimal import Decimal  # Late, since every recording starts by importing this module.

    return int(Decimal(number) * unit)


def parse_size(text: str) -> int:
    """0 for what is no size."""
    found = re.fullmatch(r"([0-9]+\.?[0-9]*|\.[0-9]+) ?([kmgt]?)(i?b)?", text.lower())
    return scaled(found[1], _SIZE_UNITS[found[2]]) if found else 0


def set_limits(memory_bytes: int, cores: int | None = None) -> None:
    """For the stores made from now on."""
    global _memory_bytes, _cores
    _memory_bytes, _cores = memory_bytes, cores


def memory_limit() -> int:
    return _memory_bytes


def database_bytes() -> int:
    """Past this, DuckDB spills to disk."""
    return int((_memory_bytes - _FIXED_BYTES) * _DATABASE_SHARE)


def database_threads() -> int:
    """Each needs its own share of the memory."""
    cores = _cores or len(os.sched_getaffinity(0))
    return max(1, min(cores, database_bytes() // _BYTES_A_THREAD))


def tally_bytes() -> int:
    return min(_memory_bytes // 10, 1 << 30)


def sorting_bytes() -> int:
    return min(_memory_bytes // 20, 1 << 28)
