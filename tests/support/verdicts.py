"""The rows of `wavetap check`, without the cost of starting it, for tests that need many."""

from contextlib import closing

from wavetap.readers import read_inputs
from wavetap.trace.integrity import check


def verdicts(*inputs):
    with closing(read_inputs(inputs, salvage=True)) as store:
        return check(store)


def problems(*inputs):
    return [problem for verdict in verdicts(*inputs) for problem in verdict.problems]
