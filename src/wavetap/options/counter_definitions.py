"""Reads the counter definitions of `--extra-counters`."""

from collections.abc import Iterator
from typing import Any

from wavetap.errors import WavetapError
from wavetap.options import documents
from wavetap.options.forms import counter_name, whole_number
from wavetap.options.option import Notify
from wavetap.plan.hardware import CounterDefinition

ROOT = "rocprofiler-sdk"
_VERSION = "counters-schema-version"


def read_definitions(
    path: str, notify: Notify, text: str | None = None
) -> tuple[CounterDefinition, ...]:
    """If `text` is given, `path` only names where it came from."""
    document = documents.parse_yaml(text or documents.read_text(path), path)
    if not isinstance(document, dict) or ROOT not in document:
        raise WavetapError(f"{path}: no counter definitions: the top-level key must be {ROOT!r}")
    root = _map(document, [ROOT], path, notify)[ROOT]
    root = _map(root, [_VERSION, "counters"], f"{path}: {ROOT}", notify)
    if root.get(_VERSION, "1") not in ("1", "1.0"):
        raise WavetapError(f"{path}: {_VERSION} is {root[_VERSION]!r}, and only 1 is known")
    definitions: dict[CounterDefinition, None] = {}
    meanings: dict[tuple[str, str], object] = {}
    for number, counter in enumerate(_list(root, "counters", path), 1):
        for found in _definitions(counter, f"{path}: counter {number}", notify):
            meaning = (found.expression, found.block, found.event)
            for architecture in found.architectures:
                if meanings.setdefault((found.name, architecture), meaning) != meaning:
                    raise WavetapError(f"{path}: {found.name} is defined twice for {architecture}")
            definitions[found] = None
    return tuple(definitions)


def _definitions(counter: Any, source: str, notify: Notify) -> Iterator[CounterDefinition]:
    counter = _map(counter, ["name", "description", "properties", "definitions"], source, notify)
    if not (name := _text(counter, "name", source)):
        raise WavetapError(f"{source} has no name")
    try:
        counter_name(name)
    except ValueError as error:
        raise WavetapError(f"{source}: {name!r} {error}") from error
    source = f"{source} ({name})"
    for entry in _list(counter, "definitions", source):
        entry = _map(entry, ["architectures", "expression", "block", "event"], source, notify)
        expression, block, event = (
            _text(entry, k, source) for k in ("expression", "block", "event")
        )
        if (bool(block), bool(event)) != (not expression,) * 2:
            raise WavetapError(
                f"{source}: a definition needs an expression, or a block and an event"
            )
        architectures = _list(entry, "architectures", source)
        if not all(isinstance(item, str) for item in architectures):
            raise WavetapError(f"{source}: architectures must be names such as gfx942")
        try:
            event_id = whole_number(event) if event else None
        except ValueError as error:
            raise WavetapError(f"{source}: event {event!r} {error}") from error
        yield CounterDefinition(
            name,
            _text(counter, "description", source) or "",
            tuple(item.strip() for item in architectures),
            expression,
            block,
            event_id,
        )


def _map(value: Any, keys: list[str], source: str, notify: Notify) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise WavetapError(f"{source} must be a map with the keys {', '.join(keys)}")
    for key in value:
        if key not in keys:
            notify(documents.unknown_key(source, key, keys))
    return value


def _list(mapping: dict[str, Any], key: str, source: str) -> list[Any]:
    if not (value := mapping.get(key)):
        raise WavetapError(f"{source} has no {key}")
    return value if isinstance(value, list) else [value]


def _text(mapping: dict[str, Any], key: str, source: str) -> str | None:
    if not isinstance(value := mapping.get(key), str | None):
        raise WavetapError(f"{source}: {key} must be a text")
    return value and value.strip()
