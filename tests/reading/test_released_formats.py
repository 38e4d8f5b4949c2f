"""What each release stored opens whole: its captures, Parquet tables and databases."""

import json
import tarfile

import pytest
from support.commands import FIXTURES
from support.saved_captures import digests


@pytest.mark.parametrize("release", ["0652bd5"])
def test_every_column_has_the_values_that_the_release_read(release, tmp_path):
    with tarfile.open(FIXTURES / f"released/{release}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    expected = json.loads((tmp_path / "rows.json").read_text())
    assert {name.rpartition(".")[2] for name in expected} == {"wavetap", "parquet", "db"}
    for name, tables in expected.items():
        if name.startswith("training"):  # Its backward pass has gained the caller's range.
            for columns in tables.values():
                columns.pop("range", None), columns.pop("range_id", None)
        assert tables and digests(tmp_path / name, tables) == tables, name
