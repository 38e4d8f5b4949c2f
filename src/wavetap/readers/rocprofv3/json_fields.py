"""The fields of rocprofv3's JSON records, as columns. A bad one raises KeyError or the like."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.readers.json_columns import ARRAY, OBJECT, TEXT, Values
from wavetap.schema.amd_samples import Bits

_EXACT_IN_FLOAT = 1 << 53


def fields(records: Values, keys: str) -> list[Values]:
    """Those members. A key that ends in `?` may be missing."""
    words = keys.split()
    is_optional = all(word.endswith("?") for word in words)
    if ((records.kinds != OBJECT) & (records.is_given | (not is_optional))).any():
        raise TypeError
    found = records.members(*(word.removesuffix("?") for word in words))
    for word, values in zip(words, found, strict=True):
        if not word.endswith("?") and not values.is_present.all():
            raise KeyError(word)
    return found


def field(records: Values, key: str) -> Values:
    return fields(records, key)[0]


def items(lists: Values) -> tuple[NDArray[np.intp], Values]:
    if (lists.is_present & (lists.kinds != ARRAY)).any():
        raise TypeError
    return lists.items()


def integers(values: Values, name: str, is_unsigned: bool = False) -> NDArray[Any]:
    """Masked where null. Unsigned ones wrap around."""

    def convert(value: Any) -> int:
        if isinstance(value, float) and abs(value) > _EXACT_IN_FLOAT:
            raise ValueError(f"{name} is {value!r}, which has lost digits")
        if not (value.is_integer() if isinstance(value, float) else _is_digits(value)):
            raise ValueError(f"{name} is {value!r:.40}, not a whole number")
        return wrapped(int(value), name, is_unsigned)

    return values.integers(convert)


def handles(values: Values, name: str, is_unsigned: bool = False) -> NDArray[Any]:
    """The SDK wraps ids and some addresses in an object, and writes other addresses in hex."""
    is_wrapped, inner = values.kinds == OBJECT, values.member("handle")
    if (is_wrapped & ~inner.is_present).any():
        raise KeyError("handle")
    values = inner.where(is_wrapped, values)
    if not (is_text := values.kinds == TEXT).any():
        return integers(values, name, is_unsigned)
    numbers: NDArray[Any] = np.ma.array(np.zeros(len(values), np.int64))
    numbers[is_text] = values[is_text].integers(lambda t: wrapped(int(t, 0), name, is_unsigned))
    numbers[~is_text] = integers(values[~is_text], name, is_unsigned)
    return numbers


def packed(records: Values, layout: Mapping[str, Bits]) -> NDArray[Any]:
    """Those members as the bits of one number, masked where a record has none of them."""
    numbers, has_any = np.zeros(len(records), np.int64), np.zeros(len(records), bool)
    for (key, (shift, width)), values in zip(layout.items(), records.members(*layout), strict=True):
        numbers += (np.ma.filled(integers(values, key), 0) & (1 << width) - 1) << shift
        has_any |= values.is_present
    return np.ma.array(numbers, mask=~has_any)


def _is_digits(value: Any) -> bool:
    return type(value) is int or str(value).isdecimal()


def wrapped(number: int, name: str, is_unsigned: bool) -> int:
    if abs(number) >= 1 << 63 + is_unsigned:
        raise ValueError(f"{name} is out of range")
    return (number + (1 << 63)) % (1 << 64) - (1 << 63)
