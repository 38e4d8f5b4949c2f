"""Programs with threads and children die at random moments, and lose nothing they had finished.

WAVETAP_TEST_KILLS sets the number of runs, as `make soak` does.
"""

import contextlib
import os
import random
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
from support.commands import WAVETAP
from support.verdicts import verdicts

import wavetap

RUNS = int(os.environ.get("WAVETAP_TEST_KILLS", "20"))
LIFETIME_SECONDS = 0.04
OUTSIDE = ["whole group", "launcher first", "program first"]
INSIDE = {"SIGSEGV": -11, "SIGABRT": -6, "_exit": 7, "exec": 0, "exit": 7}
WAYS = [*OUTSIDE, *INSIDE, "whole group", "launcher first"]

# Range N must be there, finished, in its place and with its name.
STORED = """
    SELECT pid, tid, count(*), bool_and(name = (place % 1000)::TEXT AND duration_ns >= 0)
    FROM (SELECT *, row_number() OVER (PARTITION BY pid, tid ORDER BY id) - 1 AS place
          FROM regions WHERE name <> 'life' AND NOT unfinished)
    GROUP BY ALL"""


@pytest.fixture(scope="module")
def victim(build):
    return build("victim")


def run_and_kill(victim, way, seed, directory):
    """Returns the program's pid, once every process is dead."""
    program = [victim, directory, seed, way, int(LIFETIME_SECONDS * 1e6)]
    command = [*WAVETAP, "record", "-d", directory, "-o", "run", "--", *program]
    with subprocess.Popen(
        map(str, command), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, process_group=0
    ) as launcher:
        pid = int(launcher.stdout.readline())
        generator = random.Random(seed)
        if way in OUTSIDE:
            for first in {"launcher first": [launcher.pid], "program first": [pid]}.get(way, []):
                time.sleep(generator.random() * LIFETIME_SECONDS)
                os.kill(first, signal.SIGKILL)
            time.sleep(generator.random() * LIFETIME_SECONDS)
            with contextlib.suppress(ProcessLookupError):
                os.killpg(launcher.pid, signal.SIGKILL)
        try:
            launcher.communicate(timeout=120)  # Every process of the program holds its pipe.
        except subprocess.TimeoutExpired:
            os.killpg(launcher.pid, signal.SIGKILL)
            raise
    assert launcher.returncode == INSIDE.get(way, -signal.SIGKILL)
    return pid


@pytest.mark.parametrize("first_seed", range(0, RUNS, len(WAYS)))
def test_every_acknowledged_range_survives(first_seed, victim, tmp_path):
    acknowledged = 0
    for seed, way in enumerate(WAYS, first_seed):
        (directory := tmp_path / str(seed)).mkdir()
        main_pid = run_and_kill(victim, way, seed, directory)
        with wavetap.open(directory / "run.wavetap") as trace:
            stored = {row[:2]: row[2:] for row in trace.sql(STORED).fetchall()}
            inside = "SELECT pid, tid FROM regions WHERE name = 'life' AND unfinished"
            last_seen = set(trace.sql(inside).fetchall())
        ledger = np.fromfile(directory / "ledger", np.uint64)[1:].reshape(-1, 4)
        for pid, tid, _, finished in ledger[ledger[:, 2] == 1].tolist():
            count, is_right = stored.get((pid, tid), (0, True))
            assert is_right and finished <= count <= finished + 1, (seed, way)
            assert (pid, tid) in last_seen, (seed, way)
            acknowledged += finished
        if first_seed == 0 and way in INSIDE:
            endings = {row.ending for row in verdicts(directory) if row.pid == main_pid}
            assert endings <= {way}, seed
        shutil.rmtree(directory)
    assert acknowledged > 0
