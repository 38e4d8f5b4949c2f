"""Another tool's trace goes into every format, and counts once beside them."""

import pytest
from support import otf2
from support.commands import CORPUS, needs_corpus, wavetap
from support.generated_traces import assert_same_events

import wavetap as package
from wavetap.writers import FORMATS


@needs_corpus
@pytest.mark.parametrize("sample", ["kineto/mi250-minitoy", "nsys", "rpd/wave-extend"])
@pytest.mark.soak_after(1)
def test_every_format(sample, tmp_path):
    wavetap("convert", CORPUS / sample, "-d", tmp_path, "-f", *FORMATS)
    assert otf2.slices(tmp_path / "out_results.otf2")
    with package.open(CORPUS / sample, tmp_path) as together:
        assert_same_events(CORPUS / sample, together)
