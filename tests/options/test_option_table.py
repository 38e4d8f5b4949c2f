"""Options and variables, as the plans that --echo prints."""

import argparse
import importlib
import re
import sys

import pytest
from support.commands import CORPUS, REPOSITORY, needs_corpus, refusal, run, wavetap
from support.plans import counters, plan, plans

from wavetap.cli.main import COMMANDS

HSA = {"hsa_core", "hsa_amd", "hsa_image", "hsa_finalizer"}
KFD = {"kfd_page_migration", "kfd_page_mapping", "kfd_queue", "kfd_dropped_events"}
HIP = {"hip_runtime", "hip_graph", "hip_event"}
RUNTIME = {"marker", "kernel", "memory_copy", "memory_allocation", "scratch_memory", "ompt"}
RUNTIME |= HIP | KFD | {"rccl", "rocdecode", "rocjpeg", "rocshmem", "hipfile"}
SAMPLING = "--pc-sampling-method host_trap --pc-sampling-unit time --pc-sampling-interval 10"
NEEDLESS = """--perfetto-backend system --perfetto-buffer-size 9 --perfetto-shmem-size-hint 1
    --perfetto-buffer-fill-policy ring_buffer --disable-signal-handlers --process-sync
    --attach-sync-output --pc-sampling-beta-enabled --spm-beta-enabled --kernel-replay-beta-enabled
    --readlink --realpath off --suppress-marker-preload"""


def test_the_reference_page_is_current():
    generated = run(sys.executable, REPOSITORY / "scripts/option_reference.py").stdout
    assert (REPOSITORY / "docs/options.md").read_text() == generated, "run make format"


def test_every_option_of_every_command_is_a_row():
    parsers = [argparse.ArgumentParser(add_help=False) for _ in COMMANDS]
    for name, parser in zip(COMMANDS, parsers, strict=True):
        importlib.import_module(f"wavetap.cli.{name.replace('-', '_')}").configure(parser)
    for parser in parsers:
        for action in parser._actions:
            parsers += (action.choices or {}).values()
            assert hasattr(action, "option") or action.option_strings in ([], ["-h", "--help"])


@needs_corpus
def test_every_released_option_and_its_variable_is_offered():
    interface = (CORPUS.parent / "reference/rocprofv3-interface.md").read_text()
    tables = interface[interface.index("### 1.1") : interface.index("### 1.10")]
    rows = [
        line.split(" | ") for line in tables.splitlines() if re.match(r"\| `-.* [AB] \|$", line)
    ]
    spellings = {word for row in rows for word in re.findall(r"`(-[-\w]+)`", row[0])}
    assert len(spellings) > 120
    for command in ("rocprofv3", "record"):
        shown = set(re.findall(r"-[-\w]+", wavetap(command, "--help").stdout))
        assert spellings - shown == ({"-v", "--version"} if command == "record" else set())
    variables = {word for row in rows for word in re.findall(r"`([A-Z_]+)`", row[-2])}
    documented = re.findall(
        r"`(?:ROCPROF_)?([A-Z_]+)`", (REPOSITORY / "docs/options.md").read_text()
    )
    assert variables - set(documented) == {
        *["COUNTER_COLLECTION", "SPM_COUNTER_COLLECTION", "KOKKOS_TOOLS_LIBS"],
        *["ROCPROFILER_SPM_BETA_ENABLED", "ROCPROFILER_PC_SAMPLING_BETA_ENABLED"],
    }


@pytest.mark.parametrize(
    ("options", "domains"),
    [
        ("-r", RUNTIME),
        ("-s", RUNTIME | HSA | {"hip_compiler"}),
        ("-r --scratch-memory-trace=false --kfd-trace N", RUNTIME - KFD - {"scratch_memory"}),
        ("-s --hsa-trace 0 --hsa-amd-trace", RUNTIME | {"hip_compiler", "hsa_amd"}),
        ("--hip-trace --hip-graph-trace off", {"hip_runtime", "hip_event", "hip_compiler"}),
        ("--hip-runtime-trace -f json", HIP | {"call_arguments"}),
        ("--ompt-trace task sync", {"ompt", "ompt:task", "ompt:sync"}),
        ("--kokkos-trace", {"kokkos", "marker"}),
        ("--kernel-rename", set()),
    ],
)
def test_aggregates(options, domains):
    assert set(plan("-f", "csv", *options.split()).get("domains", [])) == domains


def test_echo_runs_and_makes_nothing_and_needs_nothing_of_this_machine(tmp_path):
    absent = ["--rocm-root", "/no/rocm", "--sdk-version", "1.2.3", "--preload", "a.so:b.so"]
    assert plan("--kernel-trace", *absent, "--", "touch", "--token", "ran", cwd=tmp_path) == {
        "command": "touch --token ***",
        "domains": ["kernel"],
        "when": {"ignores_pauses": True},
        "output": {
            "directory": ".",
            "name": "%hostname%/%pid%",
            "formats": ["rocpd"],
            "agent_index": "relative",
        },
        "preload": ["a.so", "b.so"],
        "rocm_root": "/no/rocm",
        "sdk_version": "1.2.3",
    }
    attach = plan("-r", "--attach", 2**30, "--attach-duration-msec", 5, "--attach-children=no")
    assert attach["attach"] == {"pid": 2**30, "duration_ns": 5_000_000}
    assert plan(2**30, command="attach")["attach"] == {"pid": 2**30, "with_children": True}
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("command", ["rocprofv3", "record"])
def test_needless_options_change_nothing(command):
    assert plan("-r", *NEEDLESS.split(), command=command) == plan("-r", command=command)


def test_counter_passes():
    assert counters(plans("--pmc", "A,B", "C[1]")) == [(".", [["A", "B", "C[1]"]])]
    twice = ["-d", "out", "--pmc", "A", "B", "--pmc", "sm__cycles.sum"]
    assert counters(plans(*twice, command="record")) == [
        ("out/pass_1", [["A", "B"]]),
        ("out/pass_2", [["sm__cycles.sum"]]),
    ]
    replayed = plan(*twice, "--replay-mode", "kernel", "--pid", 7)
    assert counters([replayed]) == [("out", [["A", "B"], ["sm__cycles.sum"]])]
    assert replayed["counters"]["replays_kernels"]


def test_sampling_and_thread_traces():
    assert plan(*SAMPLING.split())["pc_sampling"] == {
        "method": "host_trap",
        "unit": "time",
        "interval": 10,
    }
    streamed = plan("--spm", "A", "B", "--spm-sample-interval", 64)["streamed_counters"]
    assert streamed == {"names": ["A", "B"], "interval": 64}
    traced = plan(
        "--att-no-intercept", "--att-activity=8", "--att-target-cu=0", "--att-gpu-index=0,2"
    )
    assert traced["kernels"] == {"iterations": [[1, 1]]}
    assert len(traced["thread_trace"].pop("perfcounters")) == 8
    assert traced["thread_trace"] == {
        "no_intercept": True,
        "target_cu": 0,
        "simd_select": 15,
        "shader_engine_mask": 1,
        "buffer_size": 384 << 20,
        "gpu_index": [0, 2],
        "consecutive_kernels": 0,
        "resource_mode": "code-object",
        "perfcounter_ctrl": 8,
    }
    ranged = plan("--att", "--kernel-iteration-range", "[1, 3 - 5]", "9 11")
    assert ranged["kernels"]["iterations"] == [[1, 1], [3, 5], [9, 9], [11, 11]]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--pc-sampling-unit time", "also needs --pc-sampling-method and --pc-sampling-interval"),
        (f"{SAMPLING} --pc-sampling-interval 0", "'0' is not a whole number from 1 up"),
        ("--att --att-activity 4 --pmc A", "--att-activity cannot be used with --pmc"),
        ("--att --att-activity 4 --att-perfcounters A", "cannot be used with --att-perfcounters"),
        ("--att --att-perfcounter-ctrl 33", "from 0 to 32"),
        (f"--spm A {SAMPLING}", "--spm cannot be used with --pc-sampling-method"),
        ("--spm A --pmc B", "--spm cannot be used with --pmc"),
        ("--spm-sample-interval 5", "give --spm"),
        ("--replay-mode kernel", "needs counters"),
        ("--replay-mode kernel --pmc A --att", "cannot be used with --advanced-thread-trace"),
        ("--pmc A --pmc B --pid 7", "--pid cannot be used with 2 passes"),
        ("--pmc A --pmc B -P 0:1:1", "--collection-period cannot be used"),
        ("--att --selected-regions --att-consecutive-kernels 2", "--selected-regions cannot"),
        ("-r --mpi-world-rank-variable R", "must be given together"),
        ("-r --pid 7 -- true", "--pid cannot be used with a program"),
        ("--stats -- true", "--stats needs something to record"),
        ("--pmc A ./app", "'./app' is not a counter's name; put -- before the program"),
        ("--kernel-include-regex (", "no regular expression"),
        ("--kernel-iteration-range 5-3", "rising span"),
        ("--kernel-tr", "unrecognized arguments"),
        ("-f xml", "'xml' is not one of"),
        ("--att-triple-buffer", "--att-triple-buffer is from a branch"),
        ("--lite-trace", "--lite-trace is from a branch"),
        ("--spm A --spm-sample-interval-unit refclk_cycles", "'refclk_cycles' is from a branch"),
    ],
)
def test_refusals(options, cause):
    assert cause in refusal("rocprofv3", "--echo", *options.split())


def test_options_without_their_subject_get_a_notice():
    options = ["--att-target-cu", "--attach-duration-msec", "--kernel-include-regex"]
    told = wavetap("rocprofv3", "--echo", "-r", *(f"{name}=2" for name in options)).stderr
    assert sorted(re.findall(r"wavetap: (\S+): no effect", told)) == options


@pytest.mark.parametrize(
    ("variables", "options"),
    [
        (
            "HSA_AMD_EXT_API_TRACE=1 MARKER_API_TRACE=on OMPT_TRACE=1 "
            "OMPT_TRACE_OPERATIONS=task,sync",
            "--hsa-amd-trace --marker-trace --ompt-trace task sync",
        ),
        (
            "OUTPUT_PATH=d OUTPUT_FILE_NAME=n OUTPUT_FORMAT=CSV;json MINIMUM_OUTPUT_BYTES=2048 "
            "DEMANGLE_KERNELS=0 COLLECTION_PERIOD=1000:2000:3;0:5000:0 AGENT_INDEX=absolute",
            "-d d -o n -f csv json rocpd --minimum-output-data 2 -M -A absolute "
            "-P 1:2:3 0:5:0 --collection-period-unit usec",
        ),
        (
            "STATS=1 STATS_SUMMARY_GROUPS=A|B##@@##C STATS_SUMMARY_UNITS=usec PRELOAD=a.so:b.so",
            "--stats --summary-groups A|B C -u usec --preload a.so b.so",
        ),
        (
            "COUNTER_GROUPS=pmc:A,B\npmc:C KERNEL_REPLAY=1 KERNEL_FILTER_RANGE=[2-4]",
            "--pmc A B --pmc C --replay-mode kernel --kernel-iteration-range 2-4",
        ),
        ("COUNTERS=pmc:A,B", "--pmc A B"),
    ],
)
def test_variables_stand_for_options(variables, options):
    environment = dict(f"ROCPROF_{item}".split("=") for item in variables.split(" "))
    assert plan(env=environment) == plan(*options.split())


def test_options_outweigh_variables():
    environment = {
        "ROCPROF_OUTPUT_PATH": "theirs",
        "ROCPROF_KERNEL_TRACE": 0,
        "ROCPROF_MARKER_API_TRACE": 1,
        "ROCPROF_COLLECTION_PERIOD": "nonsense",
    }
    options = ["-r", "--marker-trace=0", "-d", "mine", "-P", "1:2:3"]
    assert plan(*options, env=environment) == plan(*options)
    assert "ROCPROF_STATS 'maybe'" in refusal("rocprofv3", "-r", env={"ROCPROF_STATS": "maybe"})
    told = wavetap("record", "--echo", env={"ROCPROF_KERNEL_TRACE": 1}).stderr
    assert "taken from ROCPROF_KERNEL_TRACE" in told


def test_the_program_starts_before_the_heavy_libraries_load(tmp_path):
    (jobs := tmp_path / "jobs.yaml").write_text("jobs: [{kernel_trace: true, stats: true}]")
    program = ["sh", "-c", "cat /proc/$PPID/maps"]
    maps = wavetap("rocprofv3", "-i", jobs, "--", *program, cwd=tmp_path).stdout
    assert "libwavetap_tools" in maps and "duckdb" not in maps and "numpy" not in maps
