"""Analysing in this process, which spares the start of a command."""

import json
from contextlib import closing

from support.commands import wavetap
from wavetap.analysis.analyze import analyze
from wavetap.readers import read_inputs


def analysis_of(*inputs, step=None):
    with closing(read_inputs([str(path) for path in inputs])) as store:
        return analyze(store, step)


def by_pid(analysis):
    return {own.process.pid: own for own in analysis.processes}


def idle_by_cause(device):
    causes = {row.cause for row in device.idle}
    return {cause: sum(r.idle_ns for r in device.idle if r.cause == cause) for cause in causes}


def table_rows(capture, table):
    """Through the command line."""
    return json.loads(wavetap("analyze", capture, "--table", table, "--format", "json").stdout)
