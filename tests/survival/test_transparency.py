"""Programs give the same output and status with wavetap as without."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.commands import PROGRAMS, Recording, run

# The installed command, since `python -m wavetap` cannot know how SIGPIPE was inherited.
RECORD = [Path(sys.executable).with_name("wavetap"), "record", "-o", "run", "--"]
HABITS = [sys.executable, PROGRAMS / "survival/habits.py"]
SIGNAL_STATE = ["grep", "-E", "Sig(Blk|Ign|Cgt)", "/proc/self/status"]


def same_either_way(directory, command, before=()):
    """`before` starts the command, or wavetap. Returns the status."""
    plain, recorded = (
        run(*before, *launcher, *command, status=None, cwd=directory, process_group=0)
        for launcher in ([], RECORD)
    )
    assert (recorded.stdout, recorded.returncode) == (plain.stdout, plain.returncode)
    assert recorded.stderr.startswith(plain.stderr) and "Traceback" not in recorded.stderr
    return plain.returncode


def late_marks(directory):
    return Recording(directory / "run.wavetap", "", "").counts("regions").get("late")


@pytest.mark.parametrize(
    ("habit", "status"),
    [
        ("handler_reraises", -signal.SIGTERM),
        ("fault_handler", -signal.SIGSEGV),
        ("ignored_signals", 0),
        ("exit_hook", 3),
        ("thread_during_exit", 0),
        ("closes_every_descriptor", 10),
        ("waits_for_any_child", 0),
    ],
)
def test_python_programs(habit, status, tmp_path):
    assert same_either_way(tmp_path, [*HABITS, habit]) == status
    assert late_marks(tmp_path) == 1


def test_events_from_exit_handlers_and_from_threads_during_exit(build, tmp_path):
    assert same_either_way(tmp_path, [build("exiting")]) == 4
    assert late_marks(tmp_path) == 3


@pytest.mark.parametrize(
    ("outer", "command", "status"),
    [
        ('"$@"', ["bash", "-c", "yes | head -2 | tr y n; echo ${PIPESTATUS[*]}"], 0),
        ('seq 3 | "$@" | tac', ["sed", "s/^/line /"], 0),
        ('"$@" | head -1; exit ${PIPESTATUS[0]}', ["yes"], 128 + signal.SIGPIPE),
        ('trap "" PIPE; "$@" | head -1; exit ${PIPESTATUS[0]}', ["yes"], 1),
        ('exec "$@"', SIGNAL_STATE, 0),
        ('trap "" PIPE INT QUIT TERM TSTP CHLD USR1; exec "$@"', SIGNAL_STATE, 0),
        ('exec env --block-signal=PIPE,INT --ignore-signal=XFSZ "$@"', SIGNAL_STATE, 0),
        ('exec "$@" <&- 2>&-', ["ls", "/proc/self/fd"], 0),
        ('exec "$@" >&-', ["sh", "-c", "echo lost || exit 9"], 9),
        ('umask 27; ulimit -Sn 99; exec nice "$@"', ["sh", "-c", "umask; ulimit -a; nice"], 0),
    ],
)
def test_inside_a_shell(outer, command, status, tmp_path):
    assert same_either_way(tmp_path, command, before=["bash", "-c", outer, "bash"]) == status


ON_A_TERMINAL = """
import os, select, signal, sys
signal.signal(signal.SIGINT, lambda *_: os.write(1, b"interrupt " + b"handled"))
signal.signal(signal.SIGTSTP, getattr(signal, sys.argv[1]))
is_ours = all(map(os.isatty, (0, 1, 2))) and os.tcgetpgrp(0) == os.getpgrp()
print("foreground", is_ours, flush=True)
# Python would not handle a signal that came just before a read until that returned.
while not select.select([0], [], [], 0.1)[0]:
    pass
for line in sys.stdin:
    print("read", line, flush=True)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
"""
START = [(None, "foreground True"), ("\x03", "interrupt handled"), ("one\n", "read one")]
STOP = [("\x1a", "Stopped"), ("echo is $?\n", "is 148"), ("fg\n", "script.py")]
END = [("two\n", "read two"), ("\x03", "prompt>"), ("echo is $?\n", "is 130")]


@pytest.mark.parametrize("launcher", [[], RECORD], ids=["plain", "recorded"])
@pytest.mark.parametrize(
    ("on_ctrl_z", "dialogue"),
    [("SIG_DFL", [*START, *STOP, *END]), ("SIG_IGN", [*START, ("\x1a", "^Z"), *END])],
)
def test_keys_in_an_interactive_shell(launcher, on_ctrl_z, dialogue, tmp_path):
    (tmp_path / "script.py").write_text(ON_A_TERMINAL)
    command = shlex.join(map(str, [*launcher, sys.executable, "script.py", on_ctrl_z]))
    ours, terminal = pty.openpty()
    shell = subprocess.Popen(
        ["setsid", "--ctty", "env", "--default-signal", "bash", "--norc", "--noediting", "-i"],
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        cwd=tmp_path,
        env=os.environ | {"PS1": "prompt>", "HISTFILE": "", "LC_ALL": "C.UTF-8"},
    )
    try:
        shown = b""
        for typed, expected in dialogue:
            os.write(ours, (typed or f"{command}\n").encode())
            while expected.encode() not in shown:
                assert select.select([ours], [], [], 60)[0], shown
                shown += os.read(ours, 4096)
            before, _, shown = shown.partition(expected.encode())
            assert b"handled" not in before and b"Stopped" not in before
            shown = shown.partition(b"prompt>")[2] if expected == "is 148" else shown
    finally:
        os.close(ours)
        os.close(terminal)
        shell.wait(60)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_stop_and_a_continue_from_outside(send, tmp_path):
    command = [*RECORD, "sh", "-c", "echo $$; read line"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, cwd=tmp_path, process_group=0, **pipes) as launcher:
        state = Path(f"/proc/{int(launcher.stdout.readline())}/status")
        send(launcher.pid, signal.SIGTSTP)
        assert os.WSTOPSIG(os.waitpid(launcher.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        assert "(stopped)" in state.read_text()
        for number in [signal.SIGCONT, signal.SIGTSTP] * 3 + [signal.SIGCONT]:
            send(launcher.pid, number)
        launcher.communicate(b"\n", timeout=60)
    assert launcher.returncode == 0
