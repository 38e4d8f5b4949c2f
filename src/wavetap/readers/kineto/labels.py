"""The labels on the pids of a trace that was merged from those of several ranks."""

import re
from collections.abc import Iterable
from typing import Any

# As in "[TP01-PP00] 4107", which SGLang writes, or "rank1_4107".
_LABELLED = re.compile(r"(\[[^]]*\]|rank[ _-]?\d+(?!\d))[ _:/-]*(.*)", re.IGNORECASE | re.DOTALL)
_LABEL_PART = re.compile(r"([a-z]+)[ _-]?(\d{1,6})")


def label_of(pid: Any) -> str:
    return found[1] if type(pid) is str and (found := _LABELLED.fullmatch(pid)) else ""


def unlabelled(pid: Any) -> Any:
    return found[2] if type(pid) is str and (found := _LABELLED.fullmatch(pid)) else pid


def ranks_of(labels: Iterable[str]) -> list[int | None]:
    """Pipeline stages follow each other in blocks of tensor-parallel ranks."""
    parts = [{k: int(n) for k, n in _LABEL_PART.findall(label.lower())} for label in labels]
    stage_size = max(part.get("tp", 0) for part in parts) + 1
    return [
        part["tp"] + stage_size * part.get("pp", 0) if "tp" in part else part.get("rank")
        for part in parts
    ]
