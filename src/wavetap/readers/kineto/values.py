"""Checks the values of events, since JSON can hold anything anywhere."""

import json
import re
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavetap.common.coded import Coded
from wavetap.readers.json_columns import LARGEST_SCALED, OBJECT, Values

# Before PyTorch 1.12, ids were texts such as "stream 7".
_ID = re.compile(r"(?:stream )?(-?[0-9]{1,20}) ?")
_NUMBER = re.compile(r"-?[0-9]{1,20}(\.[0-9]{1,20})?")
_encode = json.JSONEncoder(default=float, ensure_ascii=False, check_circular=False).encode


class BadValue(ValueError):
    def __init__(self, key: str, value: Any, wanted: str) -> None:
        found = "missing" if value is None else f"{as_argument(value)!r:.60}"
        super().__init__(f'"{key}" is {found}, and must be {wanted}')


def as_argument(value: Any) -> Any:
    kind = type(value)
    if kind is int or kind is str:
        return value
    return float(value) if kind is Decimal or kind is float else _encode(value)


def integer(value: Any, key: str) -> int | None:
    return None if value is None else _integer(value, key)


def _integer(value: Any, key: str) -> int:
    if type(value) is str and (digits := _ID.fullmatch(value)):
        value = int(digits[1])
    if type(value) not in (int, Decimal) or not -(1 << 63) <= value < 1 << 64 or value % 1:
        raise BadValue(key, value, "an integer")
    return int(value) - (1 << 64 if value >= 1 << 63 else 0)


def mapping(value: Any, key: str) -> dict[str, Any]:
    if value is not None and type(value) is not dict:
        raise BadValue(key, value, "an object")
    return value or {}


def integers(
    values: Values, key: str, prepare: Callable[[Any], Any] = lambda value: value
) -> NDArray[np.int64]:
    return values.integers(lambda value: _integer(prepare(value), key))


def require_objects(values: Values, key: str) -> None:
    values[values.is_given & (values.kinds != OBJECT)].converted(partial(mapping, key=key))


def texts(values: Values, key: str) -> Coded:
    def text(value: Any) -> str:
        if type(value) is not str:
            raise BadValue(key, value, "a text")
        return value

    return values.converted(text)


def nanoseconds(values: Values, key: str) -> NDArray[np.int64]:
    def convert(value: Any) -> int:
        if type(value) is str and _NUMBER.fullmatch(value):  # Chrome's format allows that.
            value = Decimal(value)
        if type(value) not in (int, Decimal) or not -LARGEST_SCALED < value < LARGEST_SCALED:
            raise BadValue(key, value, "a number of microseconds")
        return int(round(value * 1000))  # noqa: RUF046

    return values.thousandths(convert)


def dimensions(values: Values, key: str) -> NDArray[np.int64]:
    """Three columns, and a fourth that tells whether they are given."""

    def convert(value: Any) -> list[int]:
        if value is None:
            return [0, 0, 0, False]
        if type(value) is not list or len(value) != 3 or None in value:
            raise BadValue(key, value, "three integers")
        return [*(_integer(size, key) for size in value), True]

    return values.converted(convert).array(np.int64).reshape(-1, 4).T


def numbers(keys: Coded, values: Values) -> NDArray[np.float64]:
    def convert(value: Any, key: str) -> float:
        if type(value) is not int:
            raise BadValue(key, value, "a number")
        return float(value)

    reals = np.empty(len(values))
    for code, key in enumerate(keys.values):
        reals[keys.codes == code] = values[keys.codes == code].reals(partial(convert, key=key))
    return reals
