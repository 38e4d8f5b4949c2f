"""Other tools store whole environments. We take from them what a capture would have kept."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from wavetap.common.native import masked_command
from wavetap.schema.environment import KEPT_VARIABLES
from wavetap.trace.store import Store


def variables_in_json(text: object) -> Mapping[str, object]:
    try:
        variables = json.loads(str(text))
    except (ValueError, RecursionError):
        return {}
    return variables if isinstance(variables, dict) else {}


def _kept(environment: Mapping[str, object]) -> dict[str, str]:
    return {name: masked(environment[name]) for name in KEPT_VARIABLES if name in environment}


def kept_variables(environment: Mapping[str, object]) -> list[dict[str, Any]]:
    """As rows of `properties`."""
    return [
        {"subject": "environment", "id": 0, "name": name, "value": value}
        for name, value in _kept(environment).items()
    ]


def _cleaned(key: str, value: Any) -> Any:
    if isinstance(value, dict):
        if key.lower() in ("env", "environ", "environment"):
            return _kept(value)
        return {name: _cleaned(name, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_cleaned(key, item) for item in value]
    if not isinstance(value, str):
        return value
    is_directory = key in ("PWD", "OLDPWD")  # The shell's, and no passwords.
    return "***" if masked(f"{key}=x").endswith("***") and not is_directory else masked(value)


def _cleaned_json(key: str, text: object) -> object:
    found = variables_in_json(text)
    if not found and text not in (None, "", "{}"):  # Not JSON that we can take apart.
        return "{}"
    try:
        cleaned = _cleaned(key, found)
        return text if cleaned == found else json.dumps(cleaned, separators=(",", ":"))
    except RecursionError:
        return "{}"


# For the columns of rocpd_info_process that tell of a process's surroundings.
ROCPD_CLEANERS: dict[str, Callable[[object], Any]] = {
    "command": lambda text: None if text is None else masked(text),
    "environment": lambda text: _cleaned_json("environment", text),
    "extdata": lambda text: _cleaned_json("", text),
}


def masked(value: object) -> str:
    return masked_command([str(value).encode(errors="backslashreplace").decode()])


def mask_stored(store: Store) -> None:
    """What an earlier wavetap took for harmless must not reach a report or an export."""
    environment = store.text_id("environment")
    commands = {text for (text,) in store.listed("processes", "command")}
    facts = store.listed("properties", "subject", "value")
    values = {value for subject, value in facts if subject == environment}
    for table, column, texts in [
        ("processes", "command", commands),
        ("properties", "value", values),
    ]:
        for text in texts - {None}:
            if (clean := store.text_id(masked(store.texts[text]))) != text:
                store.database.execute(
                    f"UPDATE raw.{table} SET {column} = {clean} WHERE {column} = {text}"
                )
