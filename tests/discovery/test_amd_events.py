"""Two names of one hardware event must not share a pass."""

import pytest

from wavetap.devices.amd_events import meanings, twins

DEFINITIONS = """rocprofiler-sdk:
  counters:
  - {name: A, definitions: [{architectures: [gfx1, gfx2], block: TCC, event: 30}]}
  - name: B
    definitions:
    - {architectures: [gfx1], block: TCC, event: 30}
    - {architectures: [gfx2], block: TCC, event: 31}
  - {name: C, definitions: [{architectures: [gfx1, gfx2], block: SQ, event: 30}]}
  - {name: D, definitions: [{architectures: [gfx1, gfx2], expression: "reduce(B,sum)"}]}
"""


def read(folder, text):
    (file := folder / "config.yaml").write_text(text)
    return meanings(file)


@pytest.mark.parametrize(
    ("architecture", "names", "found"),
    [("gfx1", "AB", "AB"), ("gfx1", "DCA", "AB"), ("gfx1", "BCD", ""), ("gfx2", "ABCD", "")],
)
def test_twins_are_found_also_inside_formulas(tmp_path, architecture, names, found):
    assert twins(names, read(tmp_path, DEFINITIONS)[architecture]) == list(found)


@pytest.mark.parametrize("text", ["", "[", "A: {architectures: {gfx1: {block: TCC}}}"])
def test_another_schema_gives_no_events(tmp_path, text):
    assert read(tmp_path, text) == {}
