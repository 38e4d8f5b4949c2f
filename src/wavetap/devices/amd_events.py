"""Which hardware event each of AMD's counters reads.

rocprofiler-sdk accepts two names of one event in a pass, and then aborts the program at its first
kernel. Its interface does not give the events, so they come from its file of definitions.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from wavetap.common.isolation import ProbeError
from wavetap.common.rocm_installs import definitions_file, find_installs, sdk_version
from wavetap.devices.amd_formulas import operands
from wavetap.devices.counters import QUALIFIER, Libraries
from wavetap.errors import WavetapError
from wavetap.plan.hardware import CounterDefinition


class Meaning(NamedTuple):
    expression: str | None
    event: tuple[str, str] | None  # Its block, and its number there.


Meanings = dict[str, dict[str, Meaning]]  # By architecture and name.


@functools.cache
def _built_in(file: Path) -> list[CounterDefinition]:
    """Empty if the file has another schema."""
    import yaml

    try:
        document = yaml.load(file.read_bytes(), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        return [
            CounterDefinition(
                counter["name"],
                "",
                tuple(entry["architectures"]),
                *(entry.get(key) for key in ("expression", "block", "event")),
            )
            for counter in document["rocprofiler-sdk"]["counters"]
            for entry in counter["definitions"]
        ]
    except (OSError, yaml.YAMLError, KeyError, TypeError):
        return []


def meanings(file: Path, added: Sequence[CounterDefinition] = ()) -> Meanings:
    found: Meanings = defaultdict(dict)
    for one in [*added, *_built_in(file)]:
        event = (one.block, str(one.event)) if one.block else None
        for architecture in one.architectures:
            found[architecture][one.name] = Meaning(one.expression, event)
    return found


def twins(names: Iterable[str], counters: Mapping[str, Meaning]) -> list[str]:
    """Two counters that read one event, among those and what they are made of; else empty."""
    readers: dict[tuple[str, str], str] = {}
    waiting, seen = list(names), set()
    while waiting:
        if (name := waiting.pop()) in seen or name not in counters:
            continue
        seen.add(name)
        expression, event = counters[name]
        waiting += (operand for operand, _ in operands(expression or ""))
        if event and (other := readers.setdefault(event, name)) != name:
            return sorted([name, other])
    return []


def twins_refusal(option: str, both: Sequence[str]) -> WavetapError:
    return WavetapError(
        f"{option}: {' and '.join(both)} are one hardware event, and cannot share a pass; "
        "leave one out, or record them in separate runs"
    )


def refuse_twins_on_unseen_gpus(
    option: str,
    groups: Iterable[Sequence[str]],
    libraries: Libraries,
    added: Sequence[CounterDefinition],
) -> None:
    """Those that are twins on every GPU that has both. The collector guards against the rest."""
    installed = (install.sdk for install in find_installs(libraries.rocm_root) if install.sdk)
    if not (sdk := libraries.rocm_sdk or next(installed, None)):
        return
    try:
        models = meanings(definitions_file(sdk, sdk_version(sdk)), added).values()
    except ProbeError:
        return
    for group in groups:
        names = [word for word in group if QUALIFIER not in word]
        for both in filter(None, (twins(names, counters) for counters in models)):
            if all(twins(both, other) for other in models if other.keys() >= set(both)):
                raise twins_refusal(option, both)
