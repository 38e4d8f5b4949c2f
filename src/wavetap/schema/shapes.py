"""An operator's arguments as one text, such as `bf16[8,64], bf16[64,32]{1,64}, _, (1,1), true`.

A tensor has its type, its sizes and, unless it is contiguous, its strides. `f32[900] in 3` is a
list of three tensors with 900 elements in all. `_` stands for anything that is not recorded.
"""

import json
import math
import re
from typing import Any, NamedTuple

SHAPES = "shapes"  # The name of the argument that holds it.
# What PyTorch's own traces have instead. The oldest spell the first with a small d.
PYTORCH_ARGUMENTS = ["Input Dims", "Input dims", "Input type", "Input Strides", "Concrete Inputs"]

_PYTORCH_TYPES = {
    **{"float": "f32", "double": "f64", "c10::Half": "f16", "c10::BFloat16": "bf16"},
    **{"long int": "i64", "long": "i64", "int": "i32", "short int": "i16", "short": "i16"},
    **{"signed char": "i8", "unsigned char": "u8", "bool": "bool", "c10::Float4_e2m1fn_x2": "f4x2"},
    **{"c10::complex<float>": "c64", "c10::complex<double>": "c128"},
}
_UNKNOWN_TYPE = "any"
_INTEGERS = r"(?:-?\d{1,19}(?:,-?\d{1,19})*)?"
_TENSOR = re.compile(rf"(\w+)\[({_INTEGERS})\](?:\{{({_INTEGERS})\}})?(?: in \d+)?")
_MOST_INTEGERS = 8


class Tensor(NamedTuple):
    type: str
    sizes: tuple[int, ...]
    strides: tuple[int, ...] = ()

    @property
    def elements(self) -> int:
        return math.prod(self.sizes)

    @property
    def item_bytes(self) -> int:
        """Raises ValueError if the type is not known."""
        return 1 if self.type in ("bool", "f4x2") else int(self.type.lstrip("bfiuc")) // 8

    @property
    def bytes(self) -> int:
        """What is broadcast is stored once."""
        strides = self.strides or [1] * len(self.sizes)
        stored = (size for size, stride in zip(self.sizes, strides, strict=True) if stride)
        return math.prod(stored) * self.item_bytes


Argument = Tensor | tuple[int, ...] | int | None  # A flag is an integer too.


def parse_shapes(text: str) -> list[Argument]:
    return [_parsed(word) for word in text.split(", ")]


def _parsed(word: str) -> Argument:
    if tensor := _TENSOR.fullmatch(word):
        return Tensor(tensor[1], _integers(tensor[2]), _integers(tensor[3] or ""))
    if re.fullmatch(rf"\({_INTEGERS}\)", word):
        return _integers(word[1:-1])
    return int(word) if re.fullmatch(r"-?\d{1,19}", word) else {"true": 1, "false": 0}.get(word)


def _integers(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(","))) if text else ()


def shapes_from_pytorch(operator: str, *given: str | None) -> str | None:
    """`given` has the values of PYTORCH_ARGUMENTS. None if they make no sense."""
    try:
        sizes, old_sizes, types, *optional = (json.loads(text or "[]") for text in given)
        strides, values = (own or [""] * len(types) for own in optional)
        keeps_integers = "attention" in operator or "attn" in operator
        arguments = zip(types, sizes or old_sizes, strides, values, strict=True)
        return ", ".join(_word(*own, keeps_integers) for own in arguments).rstrip("_, ") or None
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def _word(kind: str, sizes: Any, strides: Any, value: str, keeps_integers: bool) -> str:
    if name := "f8" if kind.startswith("c10::Float8") else _PYTORCH_TYPES.get(kind):
        expected = [math.prod(map(int, sizes[axis + 1 :])) for axis in range(len(sizes))]
        steps = zip(sizes, strides or expected, expected, strict=True)
        is_contiguous = all(size < 2 or stride == usual for size, stride, usual in steps)
        return f"{name}[{_joined(sizes)}]" + f"{{{_joined(strides or [])}}}" * (not is_contiguous)
    if kind == "TensorList" and sizes:
        return f"{_UNKNOWN_TYPE}[{sum(math.prod(map(int, own)) for own in sizes)}] in {len(sizes)}"
    if value in ("True", "False") or (keeps_integers and re.fullmatch(r"-?\d+", value)):
        return value.lower()
    listed = value.replace("True", "1").replace("False", "0").replace(" ", "")
    if re.fullmatch(rf"\[{_INTEGERS}\]", listed) and 0 <= listed.count(",") < _MOST_INTEGERS:
        return f"({listed[1:-1]})"
    return "_"


def _joined(numbers: Any) -> str:
    return ",".join(str(int(number)) for number in numbers)
