"""The launcher's file, which says what was asked for."""

import json
import re
from dataclasses import fields
from pathlib import Path
from typing import Any

from wavetap.common.files import is_gzipped, open_bytes
from wavetap.readers.capture.file import check_version, decode
from wavetap.readers.reader import Reading
from wavetap.schema.capture import LAUNCH_FILE, LAUNCH_KEY, NOTICES_FILE
from wavetap.trace.completeness import Remark
from wavetap.trace.kernel_names import Naming

# The collector's notices that mean a failure. The others tell of limits that are known beforehand,
# such as a domain that the vendor's library lacks.
_FAILURE = re.compile(
    r"GPU work (is not recorded|is missing|may be missing)|(CUPTI|rocprofiler-sdk) answered"
    r"|^recording of process|^no room|lack of memory|^OpenMP is not recorded"
    r"|are missing: (beside counters|ROCm cannot|the GPU's buffer|.* came without its file)"
)


def recognises_launch(path: Path, head: bytes) -> bool:
    return path.match(f"*.wavetap/*/{LAUNCH_FILE}") or head.lstrip(b"{ \r\n\t").startswith(
        f'"{LAUNCH_KEY}"'.encode()
    )


def content_of(path: Path, start: int = 0) -> bytes:
    """Of the file, or of what `gzip -r` has made of it. Empty if there is neither."""
    for candidate in (path, path.with_name(f"{path.name}.gz")):
        if candidate.is_file():
            if start and not is_gzipped(candidate):
                with candidate.open("rb") as plain:
                    plain.seek(start)
                    return plain.read()
            with open_bytes(candidate) as file:
                return file.read()[start:]
    return b""


def _load(path: Path) -> dict[str, Any] | None:
    try:
        launch = json.loads(content_of(path))
    except (ValueError, RecursionError):
        return None
    return launch if isinstance(launch, dict) and isinstance(launch.get(LAUNCH_KEY), int) else None


def read_launch(reading: Reading) -> None:
    """It holds no events. Reading it makes a recording that caught nothing an empty trace."""
    if launch := _load(reading.path):
        check_version(reading, launch[LAUNCH_KEY])
    else:
        reading.damaged("truncated or damaged: not valid JSON")
    # A process that could not write its own file has said so here.
    notices = reading.path.with_name(NOTICES_FILE)
    content = content_of(notices)
    if b"\0" in content:
        reading.damaged(f"damaged: {NOTICES_FILE} beside it was partly wiped with zeros")
    for line in content.replace(b"\0", b"").splitlines():
        report_notice(reading, decode(line))
    if notices.exists() and not content.endswith((b"\n", b"\0")):
        cause = "a process had no room for a notice, and may have had none for its records"
        reading.store.report(Remark(f"{notices}: {cause}"))


def report_notice(reading: Reading, notice: str, process: int | None = None) -> None:
    reading.store.report(Remark(notice, bool(_FAILURE.search(notice)), process))


def recorded_domains(events_file: Path) -> list[str]:
    domains = (_load(events_file.with_name(LAUNCH_FILE)) or {}).get("domains")
    return domains if isinstance(domains, list) else []


def recorded_naming(events_file: Path) -> Naming:
    launch = _load(events_file.with_name(LAUNCH_FILE)) or {}
    return Naming(**{option.name: bool(launch.get(option.name)) for option in fields(Naming)})
