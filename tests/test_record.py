"""The launcher."""

import functools
import json
import os
import pty
import select
import signal
import subprocess
import sys

import pytest
from support.commands import WAVETAP, compile_program, record, refusal, run, wavetap

MARK = [sys.executable, "-c", "import wavetap; wavetap.mark('here')"]
DEFAULT = {"kernel", "marker", "memory_allocation", "memory_copy", "work_calls"}
DEFAULT |= {"python_stacks", "pytorch", "in_bursts", "host_samples", "power_samples"}


def test_streams_and_status_are_the_programs(tmp_path):
    recording = record(tmp_path, "sh", "-c", "cat; echo err >&2; exit 42", input="piped", status=42)
    assert recording.stdout == "piped" and recording.stderr.startswith("err\n")
    assert "nothing was recorded" in recording.stderr
    assert recording.counts("regions") == {}


def test_arguments_reach_the_program_untouched(tmp_path):
    words = ["--", "-d", "", "a b", "--help", "--kernel-trace"]
    assert record(tmp_path, "printf", "[%s]", *words).stdout == "".join(f"[{w}]" for w in words)


def test_signal_state_descriptors_and_locale_are_inherited(tmp_path):
    probe = "grep -E 'Sig(Blk|Ign)' /proc/self/status; echo ${LC_CTYPE-unset}; echo open >&7"
    wrapper = [
        "env",
        "-u",
        "LC_CTYPE",
        "-u",
        "LC_ALL",
        "LANG=C",
        "sh",
        "-c",
        'trap "" HUP; exec "$@" 7>&1',
        "sh",
    ]
    recorded = run(*wrapper, *WAVETAP, "record", "-d", tmp_path, "--", "sh", "-c", probe)
    assert recorded.stdout == run(*wrapper, "sh", "-c", probe).stdout


def test_the_users_preload_stays_after_ours(tmp_path):
    shown = record(tmp_path, "printenv", "LD_PRELOAD", env={"LD_PRELOAD": "libm.so.6"}).stdout
    assert shown.endswith("/libwavetap.so:libm.so.6\n")


def test_a_program_built_with_address_sanitizer_runs(roctx_cases, tmp_path):
    linking = [
        f"-L{roctx_cases.parent}",
        "-lrocprofiler-sdk-roctx",
        f"-Wl,-rpath,{roctx_cases.parent}",
    ]
    program = compile_program("roctx_cases.c", tmp_path / "checked", "-fsanitize=address", *linking)
    assert record(tmp_path, program, "basics").value("SELECT count(*) FROM regions") == 5


COUNTS_SIGNALS = """
import signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
print("ready", flush=True)
first = signal.sigwait(signal.valid_signals())
sys.exit(99 if signal.sigtimedwait([first], 0.7) else first)
"""


@pytest.mark.parametrize("send", [os.kill, os.killpg])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGXCPU, signal.SIGRTMIN])
@pytest.mark.soak_after(2)
def test_a_signal_arrives_once(send, number, tmp_path):
    command = [*WAVETAP, "record", "-d", tmp_path, "--", sys.executable, "-c", COUNTS_SIGNALS]
    with subprocess.Popen(command, stdout=subprocess.PIPE, process_group=0) as launcher:
        launcher.stdout.readline()
        send(launcher.pid, number)
    assert launcher.returncode == number


def test_a_descriptor_that_the_program_closes_is_closed(tmp_path):
    reader, writer = os.pipe()
    program = [sys.executable, "-c", f"import os; os.close({writer}); input()"]
    command = [*WAVETAP, "record", "-d", tmp_path, "--", *program]
    with subprocess.Popen(command, stdin=subprocess.PIPE, pass_fds=[writer]) as launcher:
        os.close(writer)
        assert select.select([reader], [], [], 60)[0] and launcher.poll() is None
        launcher.communicate(b"\n")


def test_a_script_without_an_interpreter_line_runs(tmp_path):
    (script := tmp_path / "script").write_text("echo $1")
    script.chmod(0o755)
    assert record(tmp_path, script, "ran").stdout == "ran\n"


def test_ctrl_c_arrives_once(tmp_path):
    ours, terminal = pty.openpty()
    command = [*WAVETAP, "record", "-d", tmp_path, "--", sys.executable, "-c", COUNTS_SIGNALS]
    with subprocess.Popen(
        ["setsid", "--ctty", *command], stdin=terminal, stdout=subprocess.PIPE
    ) as launcher:
        launcher.stdout.readline()
        os.write(ours, b"\x03")
    assert launcher.returncode == signal.SIGINT


def test_a_crash_still_gives_a_summary_and_the_same_signal(tmp_path):
    script = "import os, wavetap\nwith wavetap.range('doomed'): os.abort()"
    recording = record(tmp_path, sys.executable, "-c", script, status=-signal.SIGABRT, cwd=tmp_path)
    assert "doomed" in recording.stderr and "signal 6" in recording.stderr


def test_nothing_is_overwritten(tmp_path):
    for _ in range(2):
        recording = record(tmp_path / "named", *MARK)
        wavetap("record", "-d", tmp_path / "unnamed", "--", *MARK)
    assert (
        recording.counts("regions") == {"here": 1} and "run.earlier-1.wavetap" in recording.stderr
    )
    assert len(list(tmp_path.glob("unnamed/*.wavetap"))) == 2


def test_export_beside_the_capture(tmp_path):
    export = functools.partial(record, tmp_path, *MARK, options=["-f", "pftrace"], name="v1.2")
    export()
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "v1.2.wavetap",
        "v1.2_results.pftrace",
    ]
    export()
    assert (tmp_path / "v1.2.earlier/1/v1.2_results.pftrace").exists()
    assert [path.name for path in tmp_path.glob("v1.2_*")] == ["v1.2_results.pftrace"]


@pytest.mark.parametrize(
    ("options", "domains"),
    [
        ([], DEFAULT),
        (["--api-trace"], DEFAULT | {"hip_runtime", "hip_graph", "hip_event"}),
        (["--pytorch-trace"], DEFAULT - {"in_bursts"}),
        (["--python-stacks=false"], DEFAULT - {"python_stacks"}),
        (["--marker-trace=false"], DEFAULT - {"marker"}),
        (["--kernel-trace", "ON", "--kernel-rename"], {"kernel", "marker"}),
        (["--hsa-trace", "--hsa-image-trace", "no"], {"hsa_core", "hsa_amd", "hsa_finalizer"}),
    ],
)
@pytest.mark.soak_after(3)
def test_options_choose_domains(options, domains, tmp_path):
    shown = record(tmp_path, "printenv", "WAVETAP_DOMAINS", options=options, is_sampled=True).stdout
    assert {word for word in shown.strip().split(",") if not word.startswith("named:")} == domains


def test_an_option_without_a_cuda_counterpart_gives_one_notice(tmp_path):
    told = record(tmp_path, *MARK, options=["--sys-trace", "--kfd-trace", "--rocjpeg-trace"]).stderr
    noticed = [line.split()[1] for line in told.splitlines() if "counterpart" in line]
    assert noticed == ["--kfd-trace", "--rocjpeg-trace"]


@pytest.mark.parametrize(
    ("name", "value"),
    [("ROCPROFILER_REGISTER_ENABLED", "OFF"), ("HSA_TOOLS_DISABLE_REGISTER", "1")],
)
def test_a_variable_that_switches_rocms_tools_off_is_named(name, value, tmp_path):
    assert f"while {name} is set" in record(tmp_path, "true", env={name: value}).stderr
    assert f"unset {name}" in wavetap("doctor", env={name: value}, status=None).stdout


SECRETS = [
    ("--hf-token SECRET --max-tokens 5", "--hf-token *** --max-tokens 5"),
    ("--password=SECRET --tokenizer=gpt2", "--password=*** --tokenizer=gpt2"),
    ("db.password=SECRET https://user:SECRET@host/a", "db.password=*** https://***@host/a"),
    ("https://host/?a=1&token=SECRET", "https://host/?a=***&token=***"),
    (
        "pg://u:a/SECRET@h,pg://SECRET@g git+https://h/repo@v1",
        "pg://***@h,pg://***@g git+https://h/repo@v1",
    ),
    ("-u bob:SECRET login SECRET -u x.py", "-u *** login *** -u x.py"),
    ("s3://b/k?X-Amz-Signature=SECRET", "s3://b/k?X-Amz-Signature=***"),
    ("hf_SECRET0123456789abcdefgh hf_model", "*** hf_model"),
]


def test_credentials_are_never_stored(tmp_path):
    words = " ".join(given for given, _ in SECRETS).split()
    words += [
        "Authorization: Token SECRET",
        "curl -H 'Cookie: a=1; b=SECRET' url",
        "DB_PASSWORD=a SECRET",
        "--api-key",
        "two SECRET",
        "Authorization: Bearer SECRET",
        "A_TOKEN='a SECRET' run",
        '{"secret": "a SECRET"}',
    ]
    recording = record(
        tmp_path, *MARK, *words, env={"API_KEY": "SECRET", "RANK": 3, "WORLD_SIZE": 4}
    )
    for path in tmp_path.rglob("*"):
        assert path.is_dir() or b"SECRET" not in path.read_bytes()
    ((command, rank),) = recording.rows("SELECT command, rank FROM processes")
    assert " ".join(masked for _, masked in SECRETS) in command and rank == 3
    assert json.loads(next(tmp_path.rglob("launch.json")).read_text())["command"] == command


def test_programs_that_cannot_run(tmp_path):
    (text := tmp_path / "text").write_text("hello")
    output = tmp_path / "out"
    for program, cause in [
        ("no-such-program", "no such program"),
        (tmp_path / "missing", "no such file"),
        (text, "not executable"),
        (tmp_path, "is a directory"),
    ]:
        line = refusal("record", "-d", output, "--", program)
        assert str(program) in line and cause in line
    assert "no program" in refusal("record", "-d", output)
    assert "put -- before" in refusal("record", "--kernel-trace", "python", "x.py")
    assert "names a directory" in refusal("record", "-d", output, "-o", "sub/", "--", "true")
    text.chmod(0o755)
    text.write_text("#!/no/such/shell")
    assert "interpreter is missing" in refusal("record", "-d", output, "--", text)
    assert list(output.iterdir()) == []


@pytest.mark.parametrize("directory", ["/proc/wavetap", "/proc", "/dev/null", "/dev/null/below"])
def test_an_unwritable_directory_stops_before_the_program_runs(directory, tmp_path):
    assert directory in refusal("record", "-d", directory, "--", "touch", tmp_path / "ran")
    assert not (tmp_path / "ran").exists()
