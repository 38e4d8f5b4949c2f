"""A source file that was edited after the recording no longer has the lines that were sampled."""

import os
import time

from capture_writer import CaptureWriter
from support.code_objects import SOURCES, compile_code_object, disassembly
from support.commands import wavetap


def test_an_edited_file_shows_no_text_until_it_is_named(tmp_path):
    (source := tmp_path / "kernels.hip").write_bytes((SOURCES / "kernels.hip").read_bytes())
    (capture := tmp_path / "capture").mkdir()
    code = compile_code_object(capture / "100-1.7.code", "-g", source=source, cwd="/")
    with CaptureWriter(capture / "100-1.events") as writer:
        offsets = [each.address for each in disassembly(code)]
        writer.add("PcSample", code_offset=offsets, code_object=7, count=1, time_ns=5)

    def shown(*options):
        return wavetap("hotspots", capture, "--by=line", "--format=csv", *options, cwd=tmp_path)

    before = shown().stdout
    os.utime(source, (later := time.time() + 5, later))
    after = shown()
    assert len(after.stdout) < len(before) and "--source-dir" in after.stderr
    assert f"{source} has changed since the recording" in after.stderr
    assert shown("--source-dir", tmp_path).stdout == before
