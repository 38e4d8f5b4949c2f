"""What a trace says beside its events: the rank, the GPUs, versions."""

from typing import Any

from wavetap.readers.importer import HOST, ImportedProcess, Row
from wavetap.readers.kineto.values import integer, mapping
from wavetap.trace.missing_ranks import WORLD_SIZE

_PROPERTIES = [
    *(f"{api}_{part}_version" for api in ("cuda", "hip") for part in ("runtime", "driver")),
    "cupti_version",
    "roctracer_version",
    "trace_id",
]
FACT_KEYS = {
    "deviceProperties",
    "distributedInfo",
    "baseTimeNanoseconds",
    "host_name",
    *_PROPERTIES,
}


def describe(process: ImportedProcess, facts: dict[str, Any]) -> None:
    distributed = mapping(facts.get("distributedInfo"), "distributedInfo")
    process.facts["rank"] = integer(distributed.get("rank"), "rank")
    process.facts["host"] = facts.get("host_name")
    if (start_ns := process.facts.get("start_ns")) is not None:
        base = integer(facts.get("baseTimeNanoseconds"), "baseTimeNanoseconds")
        process.facts["start_unix_ns"] = start_ns + (base or 0)
    told = {name: facts.get(name) for name in _PROPERTIES}
    for name, value in (told | {WORLD_SIZE: distributed.get("world_size")}).items():
        if value is not None:
            row = {"subject": "process", "id": 0, "name": name, "value": str(value)}
            process.properties.append(row)
    listed = (mapping(entry, "deviceProperties") for entry in facts.get("deviceProperties") or [])
    gpus = {integer(entry.get("id"), "id") or 0: _gpu(entry) for entry in listed}
    devices = process.known["devices"]
    models = list(gpus.values())
    # On AMD, events may number GPUs after the CPUs, past the end of the list.
    if models and all(model == models[0] for model in models):
        gpus = dict.fromkeys(devices.keys() - {HOST}, models[0]) | gpus
    for device, model in gpus.items():
        devices[device] |= model


def _gpu(entry: dict[str, Any]) -> Row:
    name = str(entry.get("name", ""))
    is_amd = "maxSharedMemoryPerMultiProcessor" in entry or name.startswith(("AMD", "Radeon"))
    major, minor = entry.get("computeMajor"), entry.get("computeMinor")
    return {
        "name": name or None,
        "vendor": "AMD" if is_amd else None if major is None else "NVIDIA",
        "architecture": None if is_amd or major is None else f"sm_{major}{minor}",
        "memory_bytes": integer(entry.get("totalGlobalMem"), "totalGlobalMem"),
        "compute_units": integer(entry.get("numSms"), "numSms"),
    }
