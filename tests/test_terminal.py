"""No format lets a name from a trace steer a terminal. Files and pipes keep the data."""

import csv
import io
import json
import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest
from support.commands import WAVETAP, wavetap

CODES = "\x1b]0;title\x07\x1b[2J\x9b\x7f\u202e"
NESTED = ["query", "--sql", "SELECT name, [name] AS list, {'a': name} AS struct FROM kernels"]


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    events = []
    for step in range(5):
        link = {"correlation": step + 1, "device": 0, "stream": 7}
        for category, start, length in [
            ("user_annotation", 0, 900),
            ("cpu_op", 1, 20),
            ("cuda_runtime", 2, 5),
            ("kernel", 10, 50),
        ]:
            place = {"pid": 1, "tid": 1, "ts": 1000 * step + start, "dur": length, "args": link}
            events.append({"ph": "X", "cat": category, "name": category + CODES, **place})
    facts = {"host_name": CODES, "deviceProperties": [{"id": 0, "name": CODES}]}
    path = tmp_path_factory.mktemp("codes") / "trace.json"
    path.write_text(json.dumps({**facts, "traceEvents": events}))
    return path


def on_a_terminal(*words):
    ours, terminal = pty.openpty()
    with subprocess.Popen([*WAVETAP, *words], stdout=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while more := os.read(ours, 1 << 16):
                shown += more
    os.close(ours)
    assert process.returncode == 0, shown
    assert not re.search("[\x1b\x07\x9b\x7f\u202e]", shown.decode())
    return shown.decode()


def test_csv_is_escaped_on_a_terminal_and_whole_in_a_pipe(trace):
    assert r"kernel\x1b]0;title" in on_a_terminal(*NESTED, trace, "--format", "csv")
    rows = csv.DictReader(io.StringIO(wavetap(*NESTED, trace, "--format", "csv").stdout))
    assert {row["name"] for row in rows} == {f"kernel{CODES}"}


@pytest.mark.soak
@pytest.mark.parametrize("form", ["table", "csv", "json", "md"])
@pytest.mark.parametrize("command", ["summary", "analyze", "check", "diff", "query"])
def test_every_command_and_format(command, form, trace):
    words = {"diff": ["diff", trace], "query": NESTED}.get(command, [command])
    assert on_a_terminal(*words, trace, "--format", form)
