"""Reads the jobs in the text, JSON or YAML file of `--input`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from wavetap.errors import WavetapError
from wavetap.options import counter_definitions, documents, forms
from wavetap.options.option import Notify, Option, Values, key_of
from wavetap.options.table import OPTIONS
from wavetap.plan.hardware import KernelFilter

_KEYS = {
    key_of(spelling): option
    for option in OPTIONS.values()
    for spelling in option.spellings.split()
    if spelling.startswith("--") and option.only != "variable" and option.key != "input"
} | {"hsa_finalize_trace": OPTIONS["hsa_finalizer_trace"]}  # As AMD's published schema has it.
_OFFERED_KEYS = [key for key, option in _KEYS.items() if not option.is_refused]
_TEXT_KEYS = ["pmc", "gpu", "range", "kernel"]
_DEEPEST_LIST = 3


class InputFile(NamedTuple):
    jobs: list[Values]
    pass_prefix: str = "pass_"
    older_filter: KernelFilter | None = None  # From rocprof's gpu:, range: and kernel: lines.


def read_input_file(path: str, notify: Notify) -> InputFile:
    """The content decides the format where it can, so that a pipe or a misnamed file works."""
    text, suffix = documents.read_text(path), Path(path).suffix.lower()
    top_key = rf"""^\s*["']?(jobs|{counter_definitions.ROOT})["']?\s*:""".replace(r"\s", "[ \t]")
    if suffix in (".yaml", ".yml"):
        document = documents.parse_yaml(text, path)
    elif suffix == ".json" or text.lstrip().startswith(("{", "//", "/*")):
        document = documents.parse_json(text, path)
    elif re.search(top_key, text, re.MULTILINE):
        document = documents.parse_yaml(text, path)
    else:
        return _read_lines(text, path, notify)
    jobs = enumerate(_listed_jobs(document, path, notify), 1)
    return InputFile([_job(job, f"{path}: job {number}", notify) for number, job in jobs])


def _listed_jobs(document: Any, path: str, notify: Notify) -> list[Any]:
    top = document if isinstance(document, dict) else {}
    if counter_definitions.ROOT in top:
        raise WavetapError(f"{path}: holds counter definitions, not jobs; give it to -E")
    if "job_replay_mode" in top:
        raise WavetapError(f"{path}: job_replay_mode {forms.NEVER_RELEASED}")
    if not (jobs := top.get("jobs")):
        raise WavetapError(f"{path}: no jobs: it needs a top-level key 'jobs' with a list of them")
    for key in top:
        if key_of(key) in _KEYS:
            notify(f"{path}: {key!r} is ignored outside a job; move it into each")
        elif key != "jobs":
            notify(documents.unknown_key(path, key, ["jobs"]))
    return jobs if isinstance(jobs, list) else [jobs]


def _job(job: Any, source: str, notify: Notify) -> Values:
    if not isinstance(job, dict):
        raise WavetapError(f'{source} must be a map of options, such as {{"pmc": ["SQ_WAVES"]}}')
    values: Values = {}
    for key, typed in job.items():
        if not (option := _KEYS.get(key_of(key))):
            notify(documents.unknown_key(source, key, _OFFERED_KEYS))
        elif typed not in (None, "", []):
            if option.key == "pmc" and len(_nested_lists(typed)) > 1:
                option = OPTIONS["pmc_groups"]
            value = _value(option, typed, f"{source}: {key}")
            if values.setdefault(option.key, value) != value:
                raise WavetapError(f"{source}: {option.key} is given twice, with different values")
    return values


def _nested_lists(typed: Any) -> list[Any]:
    return [item for item in typed if isinstance(item, list)] if isinstance(typed, list) else []


def _value(option: Option, typed: Any, source: str) -> Any:
    if option.key == "pmc_groups":
        groups = typed if isinstance(typed, list) else [typed]
        return sum((option.read(list(_words(group, source)), source) for group in groups), ())
    if not (words := list(_words(typed, source))):
        raise WavetapError(f"{source} has no value")
    return option.read([",".join(words)] if option.key == "profile_mpi_ranks" else words, source)


def _words(typed: Any, source: str, depth: int = 0) -> Iterator[str]:
    if isinstance(typed, dict) or depth > _DEEPEST_LIST:
        raise WavetapError(f"{source} must be a value or a list of values; check the indentation")
    if isinstance(typed, list):
        for item in typed:
            yield from _words(item, source, depth + 1)
    elif typed is not None:
        if re.search("[\0\ud800-\udfff]", word := str(typed)):
            raise WavetapError(f"{source} {word!r} holds a code that is no character")
        yield word


def _read_lines(text: str, path: str, notify: Notify) -> InputFile:
    jobs: list[Values] = []
    older: dict[str, Any] = {}
    for number, whole_line in enumerate(text.split("\n"), 1):
        line, source = whole_line.partition("#")[0].strip(), f"{path}: line {number}"
        key, colon, rest = (part.strip() for part in line.partition(":"))
        if not line:
            continue
        if not colon:
            notify(f"{source} is ignored: {line[:60]!r} does not start with 'pmc:'")
        elif key.lower() not in _TEXT_KEYS:
            notify(documents.unknown_key(source, key, _TEXT_KEYS))
        elif key.lower() == "pmc":
            groups = OPTIONS["pmc"].read([rest], f"{source}:")
            jobs += [{"pmc": groups}] if any(groups) else []
        elif rest:
            value = _older_value(key.lower(), rest, source)
            if older.setdefault(key.lower(), value) != value:
                raise WavetapError(f"{source}: a second, different '{key}:' line; keep one")
    if not jobs:
        raise WavetapError(f"{path}: no jobs: it needs lines such as 'pmc: SQ_WAVES GRBM_COUNT'")
    kernels = KernelFilter(
        include=older.get("kernel"), gpus=older.get("gpu", ()), dispatches=older.get("range")
    )
    return InputFile(jobs, "pmc_", kernels if older else None)


def _older_value(key: str, text: str, source: str) -> Any:
    if key == "kernel":
        return "|".join(re.escape(name) for name in re.split(r"[\s,]+", text) if name)
    if key == "gpu":
        return Option("--gpu", "", forms.INDICES).read([text], f"{source}: gpu:")
    found = re.fullmatch(r"([0-9]{1,18})\s*(:\s*([0-9]{1,18})?)?", text)
    if not found or int(found[1]) > int(found[3] or found[1]):
        raise WavetapError(f"{source}: range: {text!r} is not FIRST, FIRST: or FIRST:LAST")
    return int(found[1]), None if found[2] and not found[3] else int(found[3] or found[1])
