"""`check` knows how each process ended."""

import signal
import subprocess
import sys

import pytest
from support.commands import WAVETAP, record, run
from support.driven import ADD_ONE, build_gpu_program
from support.verdicts import verdicts

EXECS = "execl execlp execle execv execvp execve execvpe fexecve execveat"
ENDINGS = {
    "exit": ("exit", 3, True),
    "_exit": ("_exit", 4, True),
    "_Exit": ("_exit", 5, True),
    "quick_exit": ("_exit", 6, True),
    **dict.fromkeys(EXECS.split(), ("exec", None, True)),
    "failed_exec": ("killed", None, False),
    "vfork": ("killed", None, False),
    "SIGSEGV": ("killed", None, False),
}


def test_endings_that_the_process_notes_itself(build, tmp_path):
    each = ["sh", "-c", 'for how; do "$0" $how; echo $?; done', build("endings"), *ENDINGS]
    recording = record(tmp_path, *each)
    assert recording.stdout == run(*each).stdout
    ways = dict(recording.rows("SELECT pid, name FROM regions"))
    found = verdicts(recording.capture)
    assert {ways[row.pid]: (row.ending, row.exit_status, row.ok) for row in found} == ENDINGS


def test_endings_that_only_the_launcher_sees(build, tmp_path):
    program = build("endings")
    for how, status in [("SIGSEGV", -11), ("crash_in_exit", -6), ("system_call", 7)]:
        recording = record(tmp_path, program, how, status=status, name=how)
        assert ("incomplete" in recording.stderr) == (status < 0)
    assert [(row.ending, row.exit_status) for row in verdicts(tmp_path)] == [
        ("SIGSEGV", None),
        ("SIGABRT", None),
        ("_exit", 7),
    ]


@pytest.mark.parametrize(
    "name",
    [
        "stand_in",
        pytest.param("cuda", marks=pytest.mark.gpu),
        pytest.param("rocm", marks=pytest.mark.rocm),
    ],
)
@pytest.mark.soak
def test_gpu_work_just_before_an_exit_without_handlers(name, tmp_path):
    gpu = build_gpu_program(name, tmp_path)
    for how in ("_exit", "exec"):
        recording = record(
            tmp_path, *gpu.command, options=gpu.options, input=f"{how} 7\n", name=how
        )
        assert recording.counts("kernels")[ADD_ONE] == 7
        assert [(row.ending, row.problems) for row in verdicts(recording.capture)] == [(how, ())]


def test_a_signal_after_an_exec_belongs_to_the_new_program(tmp_path):
    script = "import os, wavetap; wavetap.mark('old'); os.execlp('sh', 'sh', '-c', 'kill $$')"
    recording = record(tmp_path, sys.executable, "-c", script, status=-signal.SIGTERM)
    assert [row.ending for row in verdicts(recording.capture)] == ["exec"]


def test_the_program_outlives_its_launcher_and_is_still_recorded(tmp_path):
    script = "import wavetap; wavetap.mark('a'); print(flush=True); input(); wavetap.mark('b')"
    command = [*WAVETAP, "record", "-d", tmp_path, "--", sys.executable, "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
        launcher.stdout.readline()
        launcher.kill()
        launcher.wait()
        assert [(row.ending, row.events, row.ok) for row in verdicts(tmp_path)] == [
            ("running", 1, False)
        ]
        launcher.stdin.write(b"\n")
        launcher.stdin.flush()
        launcher.stdout.read()
    assert [(row.ending, row.events, row.ok) for row in verdicts(tmp_path)] == [("exit", 2, True)]
