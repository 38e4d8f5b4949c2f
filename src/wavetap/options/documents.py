"""Reads the small text, JSON and YAML files that people type.

Every scalar stays the text that was typed, for the option to judge: to YAML, the period 10:5:1
would be the number 36301, and the name `no` would be false.
"""

import io
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from wavetap.errors import WavetapError, system_error

_MOST_BYTES = 4 << 20
_MOST_VALUES = 1_000_000  # YAML's aliases can multiply a small file.
_NULL = "tag:yaml.org,2002:null"


def read_text(path: str) -> str:
    """In any Unicode encoding, and with any line ends."""
    try:
        with Path(path).open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise system_error(path, "read it", error) from error
    if len(content) > _MOST_BYTES:
        raise WavetapError(f"{path}: larger than {_MOST_BYTES >> 20} MiB, which is the limit")
    try:
        text = io.TextIOWrapper(io.BytesIO(content), json.detect_encoding(content)).read()
    except UnicodeError as error:
        raise WavetapError(f"{path}: not UTF-8 text; save it as that") from error
    if "\0" in text:
        raise WavetapError(f"{path}: not a text file")
    if not text.strip():
        raise WavetapError(f"{path}: the file is empty")
    return text.replace("\xa0", " ")  # No-break spaces come along from web pages.


def parse_json(text: str, source: str) -> Any:
    try:
        return json.loads(
            text,
            parse_int=str,
            parse_float=str,
            parse_constant=str,
            object_pairs_hook=lambda pairs: _without_clashes(pairs, source),
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise WavetapError(
            f"{source}: {place}: not valid JSON: {error.msg}, at {text[error.pos :][:12]!r}; JSON "
            "has no comments, last commas or Markdown fences"
        ) from error
    except RecursionError as error:
        raise WavetapError(f"{source}: nested too deeply") from error


def parse_yaml(text: str, source: str) -> Any:
    import yaml

    class AsTyped(yaml.constructor.SafeConstructor):
        yaml_constructors = {_NULL: yaml.constructor.SafeConstructor.construct_yaml_null}  # noqa: RUF012

    try:
        nodes = [node for node in yaml.compose_all(text, yaml.SafeLoader) if node.tag != _NULL]
        if len(nodes) > 1:
            raise WavetapError(f"{source}: holds {len(nodes)} YAML documents; join them into one")
        for node in nodes:
            _checked(node, source, iter(range(_MOST_VALUES)))
            return AsTyped().construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        problem = "indent with spaces, not tabs" if r"'\t'" in str(error.problem) else error.problem
        raise WavetapError(f"{source}: {line}not valid YAML: {problem}") from error
    except yaml.YAMLError as error:
        raise WavetapError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from error
    except RecursionError as error:
        raise WavetapError(f"{source}: nested too deeply") from error


def _checked(node: Any, source: str, budget: Iterator[int]) -> Any:
    """PyYAML has no limit on aliases, and takes the last of two equal keys without a word."""
    if next(budget, None) is None:
        raise WavetapError(f"{source}: over {_MOST_VALUES:,} values, which is the limit")
    if node.id == "scalar":
        return node.value
    if node.id == "sequence":
        return [_checked(item, source, budget) for item in node.value]
    place = f"{source}: from line {node.start_mark.line + 1}"
    if any(key.id != "scalar" or key.tag == _NULL for key, _ in node.value):
        raise WavetapError(f"{place}: a key must be a name")
    return _without_clashes(((k.value, _checked(v, source, budget)) for k, v in node.value), place)


def _without_clashes(pairs: Iterable[tuple[str, Any]], source: str) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if mapping.setdefault(key, value) != value:
            raise WavetapError(f"{source}: {key!r} is given twice, with different values")
    return mapping


def unknown_key(source: str, key: str, known: Iterable[str]) -> str:
    import difflib

    (nearest,) = difflib.get_close_matches(key.lower()[:100], list(known), n=1, cutoff=0)
    return f"{source}: unknown key {key[:100]!r} is ignored; the nearest is {nearest!r}"
