"""The collector, built with sanitizers, through every back end and mode that needs no GPU."""

import random
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.commands import FIXTURES, REPOSITORY, compile_program, nvidia_includes, record, run
from support.driven import ADD_ONE, Driven, attach_during, build_gpu_program
from support.rocm_stand_in import StandInRocm, stream

RUNTIMES = {"address,undefined": "libasan.so", "thread": "libtsan.so"}
# Left out: cases that only take long, or use up descriptors that the sanitizers need.
ROCTX_CASES = """basics misuse reused_buffer long_name threads forks raw_fork closes_descriptors
    size_limit signals pauses"""
EACH = ["sh", "-c", 'for case in $0; do "$@" $case >/dev/null || exit; done']


@dataclass
class Sanitized:
    prefix: list  # Put before a program, it swaps the collector for this one.
    logs: Path

    def take_reports(self):
        reports = "".join(path.read_text() for path in self.logs.iterdir())
        shutil.rmtree(self.logs)
        self.logs.mkdir()
        return reports


def build_collector(sanitizers, directory):
    options = [f"-DWAVETAP_SANITIZE={sanitizers}", f"-DPython_EXECUTABLE={sys.executable}"]
    run("cmake", "-S", REPOSITORY, "-B", directory, *options)
    run("cmake", "--build", directory, "--target", "wavetap", timeout=900)
    collector, logs = directory / "libwavetap.so", directory / "logs"
    logs.mkdir()
    runtime = run("c++", f"-print-file-name={RUNTIMES[sanitizers]}").stdout.strip()
    # The collector never frees its globals, and the programs here are not ours to check for leaks.
    variables = {
        "LD_PRELOAD": f"{runtime}:{collector}",
        "ASAN_OPTIONS": f"log_path={logs}/address:detect_leaks=0",
        "UBSAN_OPTIONS": f"log_path={logs}/undefined:print_stacktrace=1",
        "TSAN_OPTIONS": f"log_path={logs}/thread:die_after_fork=0:atexit_sleep_ms=0",
    }
    for name in ("WAVETAP_COLLECTOR", "CUDA_INJECTION64_PATH", "NVTX_INJECTION64_PATH"):
        variables[name] = collector
    return Sanitized([*same_addresses(), "env", *(f"{k}={v}" for k, v in variables.items())], logs)


def same_addresses():
    """Older sanitizers cannot cope with the wider address randomisation of newer kernels."""
    return ["setarch", "-R"] * (run("setarch", "-R", "true", status=None).returncode == 0)


def markers(prefix, directory, roctx_cases, build):
    recording = record(directory, *EACH, ROCTX_CASES, *prefix, roctx_cases)
    assert recording.counts("regions")["work"] == 80_000
    nvtx = compile_program("nvtx_cases.c", directory / "nvtx", *nvidia_includes(), "-ldl")
    assert record(directory, *prefix, nvtx, name="nvtx").counts("regions")["collective"] == 1


def endings(prefix, directory, roctx_cases, build):
    assert record(directory, *prefix, build("exiting"), status=4).counts("regions")["late"] == 3
    options = ["--profile-mpi-ranks", "0-2"]
    job = {"RANK": 1, "WORLD_SIZE": 3}
    command = [*prefix, build("endings"), "execl", "--token", "x", "https://a:b@c"]
    recording = record(directory, *command, options=options, env=job, status=9, name="exec")
    assert recording.counts("regions") == {"execl": 1}


def ring(prefix, directory, roctx_cases, build):
    options = ["--ring", "1M", "--dump-on-slow", "work:10s"]
    cases = "threads forks reused_buffer"
    recording = record(directory, *EACH, cases, *prefix, roctx_cases, options=options)
    assert 0 < recording.counts("regions")["work"] < 80_000


def cuda(prefix, directory, roctx_cases, build):
    gpu = build_gpu_program("stand_in", directory)
    with Driven(directory, [*prefix, *gpu.command], gpu.options) as program:
        program.do("steps 200", "pause", "steps 5", "resume", "queue 3", "release", "steps 1")
        program.finish()
        assert program.recording().counts("kernels")[ADD_ONE] == 204
    with Driven(directory, [*prefix, *gpu.command], ["--on-demand", *gpu.options]) as program:
        for name in ("first", "second"):
            assert attach_during(program, name, ["steps 20"]).counts("kernels") == {ADD_ONE: 20}
        program.finish()


def cubins(prefix, directory, roctx_cases, build):
    """The stand-in loads every truncation of a real one."""
    cupti = directory / "libcupti.so.12"
    compile_program("cupti_stand_in.cpp", cupti, "-shared", "-fPIC", *nvidia_includes())
    command = [
        *prefix,
        sys.executable,
        "-Sc",
        "import ctypes; ctypes.CDLL(None).InitializeInjection()",
    ]
    variables = {"STAND_IN": "dropping", "CUBIN": FIXTURES / "cuda/known_work.cubin"}
    recording = record(directory, *command, options=["--cupti", cupti], env=variables)
    assert recording.value("SELECT max(local_bytes) FROM kernels") == 4096


def rocm(prefix, directory, roctx_cases, build):
    stand_in = StandInRocm(directory).build()
    scenes = ["catalog", "names", "work", "fork", "graphs", "sleep=0.3", "launch", "mark"]
    command = [*prefix, *stand_in.command(scenes)]
    recording = stand_in.record(stream("newest"), command, "--sys-trace", "--annotate-args")
    assert recording.value("SELECT count(*) FROM kernels") == 6


def openmp(prefix, directory, roctx_cases, build):
    program = compile_program("openmp/host.c", directory / "host", "-fopenmp", compiler="clang-22")
    recording = record(directory, *prefix, program, options=["--ompt-trace"])
    assert recording.counts("regions")["omp_task_create"] == 12


def test_the_parsers_of_names_and_commands_are_clean(tmp_path):
    native = REPOSITORY / "native"
    flags = ["-std=c++17", "-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
    flags += [f"-I{native}", native / "core/credentials.cpp"]
    program = compile_program("name_parsers.cpp", tmp_path / "parsers", *flags)
    pieces = [
        "_Z",
        "N",
        "L",
        "4",
        "26",
        "99999999999999999999999",
        "nccl",
        "AllReduce",
        "block_",
        "::",
        "<",
        ">",
        "(",
        ")",
        "é",
        "const",
        "--token",
        "=",
        "?",
        "&",
        "/",
        "@",
        ":",
        "https://",
        "hf_",
        "'",
        "\x00",
    ]
    chance = random.Random(0)
    lines = "\n".join("".join(chance.choices(pieces, k=8)) for _ in range(300))
    counts = run(*same_addresses(), program, input=lines, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert all(int(count) > 0 for count in counts.stdout.split())


# One test for each build, so that tests on several workers do not each build their own.
@pytest.mark.soak
@pytest.mark.parametrize("sanitizers", RUNTIMES)
def test_the_collector_is_clean(sanitizers, roctx_cases, build, tmp_path):
    sanitized = build_collector(sanitizers, tmp_path / "build")
    record(tmp_path, *sanitized.prefix, build("faulty"), status=None)
    assert "wavetap::" in sanitized.take_reports()

    # The thread sanitizer cannot see how an uninstrumented libomp orders its threads.
    for exercise in [
        markers,
        endings,
        ring,
        cuda,
        cubins,
        rocm,
        *[openmp] * (sanitizers != "thread"),
    ]:
        (directory := tmp_path / exercise.__name__).mkdir()
        try:
            exercise(sanitized.prefix, directory, roctx_cases, build)
        finally:
            assert sanitized.take_reports() == "", exercise.__name__
