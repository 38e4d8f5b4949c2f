"""What the tests of attribution share."""

import re
from pathlib import Path


def stacks(trace, table="kernels"):
    """The frames of each event, by its name, as [file, line, function]."""
    rows = trace.sql(
        f"""SELECT name, list((file, line, function) ORDER BY depth)
        FROM {table} JOIN python_frames USING (process, python_stack) GROUP BY id, name"""
    ).fetchall()
    return {name: [list(frame) for frame in frames] for name, frames in rows}


def marked_lines(program):
    """FILE:LINE of each line that ends in a comment, by that comment."""
    stored = re.sub(f"^{re.escape(str(Path.home()))}/", "~/", str(program))
    lines = enumerate(program.read_text().splitlines(), 1)
    found = ((number, re.search(r"\S  # (.*)", line)) for number, line in lines)
    return {mark[1]: f"{stored}:{number}" for number, mark in found if mark}
