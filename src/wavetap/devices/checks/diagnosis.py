"""The result of one check."""

from typing import NamedTuple

# A failure stops GPU work from being recorded. A warning may, for some programs.
OK, WARNING, FAIL = "ok", "warning", "fail"


class Diagnosis(NamedTuple):
    check: str
    status: str
    detail: str
    remedy: str = ""
