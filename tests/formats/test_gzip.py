"""Every input may be gzipped."""

import gzip
import zlib

import pytest
from support.commands import CORPUS, needs_corpus, refusal, run, summary
from support.generated_traces import assert_same_events, generated_capture

DATABASE = CORPUS / "same-run/emulated-mi300x-trace/run_results.db"


@pytest.mark.parametrize("vendor", ["amd", "nvidia"])
@pytest.mark.soak_after(1)
def test_a_gzipped_capture(vendor, tmp_path):
    packed = generated_capture(tmp_path / "packed", 1, vendor)
    run("gzip", "-r", packed)
    assert_same_events(generated_capture(tmp_path, 1, vendor), packed)
    with pytest.raises(AssertionError, match="became"):
        assert_same_events(generated_capture(tmp_path, 2, vendor), packed)


@needs_corpus
def test_a_gzipped_database_leaves_no_copy(tmp_path):
    (tmp_path / "packed").write_bytes(gzip.compress(DATABASE.read_bytes()))
    (tmp_path / "notes.gz").write_bytes(b"\x1f\x8b\x08 of no concern")
    (scratch := tmp_path / "scratch").mkdir()
    assert_same_events(DATABASE, tmp_path)
    (tmp_path / "cut").write_bytes(gzip.compress(DATABASE.read_bytes()[:50_000]))
    assert "cut: truncated: 50,000 of" in refusal("summary", tmp_path, env={"TMPDIR": scratch})
    assert summary(tmp_path / "packed") and not any(scratch.iterdir())


def test_damaged_gzip_data(tmp_path):
    whole = gzip.compress(next(generated_capture(tmp_path, 0).rglob("*.events")).read_bytes())
    for data, cause in [(whole[:-900], "truncated"), (whole[:-8] + bytes(8), "damaged gzip")]:
        (tmp_path / "in.gz").write_bytes(data)
        assert f"in.gz: {cause}" in refusal("summary", tmp_path / "in.gz")


def test_endless_expansion_is_refused(tmp_path):
    zeros = zlib.compress(bytes(16 << 20), wbits=31)
    (tmp_path / "in.gz").write_bytes(gzip.compress(b"SQLite format 3\0") + zeros * 100)
    assert "over 250 times its size" in refusal("summary", tmp_path / "in.gz")
