"""Real OpenMP programs, on LLVM's runtime and on GNU's."""

import re
import signal
from collections import Counter

import pytest
from support.commands import (
    PROGRAMS,
    REPOSITORY,
    compile_program,
    record,
    refusal,
    run,
    summary,
    timeline,
)
from support.perfetto import slice_names

from wavetap.common.native import library_path

CLANG = "clang-22"
OMPT = ["--ompt-trace"]

# What host.c does by default: three regions, each with three threads.
HOST_EVENTS = {
    "thread": {"omp_thread_begin": 3, "omp_thread_end": 3},
    "parallel": {
        "omp_parallel": 3,
        "omp_implicit_task": 1 + 9,
        "omp_work": 3 + 3,
        "omp_dispatch": 6,
        "omp_masked": 1,
    },
    "task": {
        "omp_task_create": 12,
        "omp_task_schedule": 24,
        "omp_dependences": 2,
        "omp_task_dependence": 1,
    },
    "sync": {"omp_sync_region": 20, "omp_sync_region_wait": 20, "omp_flush": 1},
    "mutex": {
        "omp_lock_init": 2,
        "omp_lock_destroy": 2,
        "omp_mutex_acquire": 22,
        "omp_mutex_acquired": 20,
        "omp_mutex_released": 20,
        "omp_nest_lock": 2,
    },
    "error": {"omp_error": 1},
}
ALL_HOST_EVENTS = {name: n for events in HOST_EVENTS.values() for name, n in events.items()}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    def build(source, *flags, compiler=CLANG, name="program"):
        output = tmp_path_factory.mktemp("openmp") / name
        return compile_program(f"openmp/{source}", output, *flags, compiler=compiler)

    return build


@pytest.fixture(scope="module")
def host(build):
    return build("host.c", "-fopenmp", "-fPIC")


@pytest.fixture(scope="module")
def gnu_host(build):
    return build("host.c", "-fopenmp", compiler="gcc")


@pytest.fixture(scope="module")
def offload(build):
    return build("offload.c", "-fopenmp", "-fopenmp-targets=x86_64-pc-linux-gnu")


@pytest.fixture(scope="module")
def other_tool(build):
    return build("other_tool.c", "-shared", "-fPIC", name="libother.so")


@pytest.fixture(scope="module")
def recording(host, tmp_path_factory):
    return record(tmp_path_factory.mktemp("recording"), host, options=OMPT)


def events(recording):
    return recording.counts("regions", where="category = 'openmp'")


def arguments(recording, event, *names):
    """The values of these arguments, for each such event in order of time."""
    values = ", ".join(f"max(a.value) FILTER (a.name = '{name}')" for name in names)
    return recording.rows(
        f"""SELECT {values} FROM regions r JOIN arguments a ON a.event_id = r.id
        WHERE r.name = '{event}' GROUP BY r.id, r.start_ns ORDER BY r.start_ns"""
    )


def kinds(recording, event):
    return Counter(kind for (kind,) in arguments(recording, event, "kind"))


def notices(recording):
    routine = ("recorded into", "for a timeline", "nothing was recorded")
    lines = re.findall("^wavetap: (.*)", recording.stderr, re.MULTILINE)
    return [line for line in lines if not line.startswith(routine)]


def test_declarations_agree_with_the_real_header(tmp_path):
    prefixes = {
        "kThreadKinds": "thread_",
        "kWorkKinds": "work_",
        "kDispatchKinds": "dispatch_",
        "kSyncKinds": "sync_region_",
        "kMutexKinds": "mutex_",
        "kDataOperations": "target_data_",
    }
    shared_signatures = {
        **dict.fromkeys(["sync_region_wait", "reduction"], "sync_region"),
        **dict.fromkeys(["mutex_acquired", "mutex_released", "lock_destroy"], "mutex"),
        "lock_init": "mutex_acquire",
    }
    header = (REPOSITORY / "native/openmp/abi.h").read_text()
    callbacks = re.findall(r"constexpr Callback<[^>]*>\s+(\w+)\{", header)
    enumerators = [
        f"static_assert(ompt_{prefixes.get(table, '')}{name} == {value});"
        for table, body in re.findall(r"Enumerator (\w+)\[\] = ([^;]*)", header)
        for value, name in re.findall(r'\{(\d+), "(\w+)"\}', body)
    ]
    assert len(callbacks) == header.count("constexpr Callback") > 0
    assert len(enumerators) == header.count('"}') > 0
    checks = [f"CALLBACK({name}, {shared_signatures.get(name, name)});" for name in callbacks]
    (tmp_path / "checks.h").write_text("\n".join([*checks, *enumerators]))
    includes = [f"-I{REPOSITORY}/native", f"-I{tmp_path}"]
    run(CLANG, "-std=c++17", "-fsyntax-only", *includes, PROGRAMS / "openmp/abi.cpp")


def test_host_events_have_exact_counts(recording):
    assert recording.stdout == "27\n"
    assert events(recording) == ALL_HOST_EVENTS
    assert recording.value("SELECT count(*) FROM regions WHERE unfinished") == 0
    assert notices(recording) == []


def test_events_carry_their_arguments(recording):
    assert arguments(recording, "omp_parallel", "kind", "requested_size") == [("team", "3")] * 3
    members = Counter(arguments(recording, "omp_implicit_task", "kind", "team_size", "index"))
    assert [members["implicit", "3", index] for index in "012"] == [3, 3, 3]
    assert kinds(recording, "omp_thread_begin") == {"initial": 1, "worker": 2}
    assert kinds(recording, "omp_sync_region") == {
        "barrier_explicit": 3,
        "barrier_implicit_workshare": 6,
        "barrier_implicit_parallel": 9,
        "taskwait": 1,
        "taskgroup": 1,
    }
    assert kinds(recording, "omp_mutex_acquired") == {"lock": 16, "critical": 3, "nest_lock": 1}
    assert arguments(recording, "omp_error", "kind", "message") == [("warning", "careful")]


def test_a_task_can_be_followed_by_its_number(recording):
    created = [task for (task,) in arguments(recording, "omp_task_create", "task")]
    switches = arguments(recording, "omp_task_schedule", "status", "prior_task", "next_task")
    assert len(set(created)) == 12
    assert sorted(to for status, _, to in switches if status == "task_switch") == sorted(created)
    assert sorted(of for status, of, _ in switches if status == "task_complete") == sorted(created)
    dependences = arguments(recording, "omp_task_dependence", "source_task", "sink_task")
    assert dependences == [tuple(created[-2:])]


def test_work_lies_inside_its_parallel_region(recording):
    assert recording.rows(
        """SELECT count(w.id) FROM regions p LEFT JOIN regions w
        ON w.name = 'omp_work' AND w.start_ns > p.start_ns AND w.end_ns < p.end_ns
        WHERE p.name = 'omp_parallel' GROUP BY p.start_ns ORDER BY p.start_ns"""
    ) == [(3,), (3,), (0,)]


def test_events_reach_the_summary_and_the_timeline(recording, tmp_path):
    rows = summary(recording.capture)
    assert {r["name"]: r["calls"] for r in rows if r["category"] == "openmp"} == ALL_HOST_EVENTS
    assert slice_names(timeline(recording.capture, tmp_path)) == ALL_HOST_EVENTS


def test_offload_to_the_host_device(offload, tmp_path):
    recording = record(tmp_path, offload, options=OMPT, env={"OMP_TARGET_OFFLOAD": "mandatory"})
    assert recording.stdout == "2997\n"
    assert arguments(recording, "omp_target_emi", "kind", "device") == [
        ("target_enter_data", "0"),
        *[("target", "0")] * 3,
        ("target_update", "0"),
        ("target_exit_data", "0"),
    ]
    assert arguments(recording, "omp_target_submit_emi", "requested_teams") == [("1",)] * 3
    host_device = "4"  # LLVM makes four devices of the host, and numbers the host after them.
    operation = ["omp_target_data_op_emi", "kind", "bytes", "src_device", "dst_device"]
    *operations, last = arguments(recording, *operation)
    assert operations == [
        ("alloc", "4000", host_device, "0"),
        ("transfer_to_device", "4000", host_device, "0"),
        ("transfer_from_device", "40", "0", host_device),
        ("transfer_from_device", "4000", "0", host_device),
    ]
    assert last[0] == "delete"
    assert kinds(recording, "omp_parallel")["league"] == 3
    assert kinds(recording, "omp_work") == {"distribute": 3, "loop_static": 6}
    assert notices(recording) == []


def test_a_deferred_kernel_leaves_nothing_open(offload, tmp_path):
    recording = record(tmp_path, offload, "nowait", options=OMPT)
    assert events(recording)["omp_target_emi"] == events(recording)["omp_target_submit_emi"] == 1
    assert notices(recording) == []


@pytest.mark.parametrize("category", HOST_EVENTS)
@pytest.mark.soak_after(2)
def test_a_category_records_only_its_events(host, tmp_path, category):
    assert events(record(tmp_path, host, options=[*OMPT, category])) == HOST_EVENTS[category]


def test_categories_combine(offload, tmp_path):
    recording = record(tmp_path, offload, options=[*OMPT, "Target", "device"])
    counts = events(recording)
    assert counts.pop("omp_device_initialize") == counts.pop("omp_device_finalize") > 0
    assert counts == {
        "omp_target_emi": 6,
        "omp_target_data_op_emi": 5,
        "omp_target_submit_emi": 3,
        "omp_device_load": 1,
    }


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], {}),
        (["--ompt-trace=ON"], ALL_HOST_EVENTS),
        (["--ompt-trace", "task", "all"], ALL_HOST_EVENTS),
        (["--runtime-trace"], ALL_HOST_EVENTS),
        (["--sys-trace"], ALL_HOST_EVENTS),
        (["--sys-trace", "--ompt-trace", "false"], {}),
        (["--sys-trace", "--ompt-trace", "task"], HOST_EVENTS["task"]),
    ],
)
@pytest.mark.soak_after(3)
def test_options_that_switch_it_on_and_off(host, tmp_path, options, expected):
    assert events(record(tmp_path, host, options=options)) == expected


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["task,sync"], "not commas"), (["tasks"], "'tasks'"), (["true", "task"], "'true'")],
)
def test_bad_categories_are_refused(tmp_path, words, cause):
    assert cause in refusal("record", "-d", tmp_path, *OMPT, *words, "--", "true")


def test_nested_regions(host, tmp_path):
    recording = record(tmp_path, host, "nested", options=OMPT)
    assert events(recording)["omp_parallel"] == 1 + 2 * 2
    # The loop stays open across the barriers of the regions inside it.
    assert recording.rows(
        """SELECT count(*) FROM regions w JOIN regions p USING (tid)
        WHERE w.name = 'omp_work' AND p.name = 'omp_parallel'
          AND p.start_ns > w.start_ns AND p.end_ns < w.end_ns GROUP BY tid"""
    ) == [(2,), (2,)]
    assert notices(recording) == []


def test_untied_tasks_leave_nothing_open(host, tmp_path):
    recording = record(tmp_path, host, "untied", options=[*OMPT, "sync"])
    assert kinds(recording, "omp_sync_region")["taskgroup"] == 200
    assert recording.counts("regions", "kind", "name = 'omp_sync_region'")["mark"] == 200
    assert notices(recording) == []


def test_a_cancelled_loop_is_closed(host, tmp_path):
    recording = record(tmp_path, host, "cancelled", options=OMPT, env={"OMP_CANCELLATION": "true"})
    assert events(recording)["omp_work"] == 2
    assert events(recording)["omp_cancel"] > 0
    assert notices(recording) == []


def test_a_reduction(host, tmp_path):
    # The runtime reports none that it does with atomic operations.
    env = {"KMP_FORCE_REDUCTION": "critical", "OMP_CANCELLATION": "false"}
    recording = record(tmp_path, host, "cancelled", options=OMPT, env=env)
    assert events(recording)["omp_reduction"] == 2
    assert notices(recording) == []


def test_open_regions_survive_a_kill(host, tmp_path):
    recording = record(tmp_path, host, "killed", options=OMPT, status=-signal.SIGKILL)
    unfinished = recording.counts("regions", where="unfinished AND name NOT LIKE 'omp_sync%'")
    assert unfinished == {"omp_parallel": 1, "omp_implicit_task": 1 + 3, "omp_masked": 1}


def test_a_forked_child_records_its_own_regions(host, tmp_path):
    recording = record(tmp_path, host, "forked", options=OMPT)
    assert recording.stdout == "8\n4\n"
    assert list(recording.counts("regions", "pid", "name = 'omp_parallel'").values()) == [2, 2]
    sizes = arguments(recording, "omp_parallel", "requested_size")
    assert sizes == [("2",), ("3",), ("3",), ("2",)]


def test_pausing(host, tmp_path):
    recording = record(tmp_path, host, "paused", options=OMPT)
    assert arguments(recording, "omp_parallel", "requested_size") == [("2",), ("1",), ("4",)]
    assert notices(recording) == []


def test_libgomp_gets_one_notice_whose_remedy_works(gnu_host, tmp_path):
    plain = record(tmp_path, "sh", "-c", f"{gnu_host}; {gnu_host}", options=OMPT)
    (notice,) = notices(plain)
    assert events(plain) == {}

    (library,) = re.findall(r"LD_PRELOAD=(\S+)", notice)
    preloaded = record(tmp_path, gnu_host, options=OMPT, name="llvm", env={"LD_PRELOAD": library})
    for name in ["omp_parallel", "omp_work", "omp_task_create", "omp_mutex_acquired"]:
        assert events(preloaded)[name] == ALL_HOST_EVENTS[name]
    # GCC's `single` reports no end. It must not swallow the barrier that follows it.
    assert not preloaded.rows(
        """SELECT 1 FROM regions w JOIN regions b USING (tid) JOIN arguments a ON a.event_id = b.id
        WHERE w.name = 'omp_work' AND a.value LIKE 'barrier%'
          AND b.start_ns > w.start_ns AND b.start_ns < w.end_ns"""
    )
    assert notices(preloaded) == []


def test_libgomp_gets_no_notice_from_an_aggregate(gnu_host, tmp_path):
    assert notices(record(tmp_path, gnu_host, options=["--runtime-trace"])) == []


def test_libgomp_in_a_plugin_is_noticed(build, tmp_path):
    plugin = build("host.c", "-fopenmp", "-shared", "-fPIC", compiler="gcc")
    (notice,) = notices(record(tmp_path, build("plugin_host.c"), plugin, options=OMPT))
    assert "libgomp" in notice


def test_disabled_tools_are_noticed(host, tmp_path):
    recording = record(tmp_path, host, options=OMPT, env={"OMP_TOOL": "disabled"})
    (notice,) = notices(recording)
    assert "OMP_TOOL=disabled" in notice
    assert events(recording) == {}


def test_refused_callbacks_are_noticed(build, tmp_path):
    (notice,) = notices(record(tmp_path, build("minimal_runtime.c"), options=OMPT))
    assert notice.endswith("categories: target")


@pytest.fixture(scope="module", params=["preloaded", "named", "behind the runtime", "in a plugin"])
def with_other_tool(request, build, host, other_tool):
    """A command and its environment, for each way in which a program gets a tool."""
    if request.param == "preloaded":
        return ["sh", "-c", f"LD_PRELOAD=$LD_PRELOAD:{other_tool} {host}"], {}
    if request.param == "named":
        return [host], {"OMP_TOOL_LIBRARIES": other_tool}
    if request.param == "behind the runtime":
        return [build("host.c", "-fopenmp", "-lomp", "-Wl,--no-as-needed", other_tool)], {}
    flags = ["-fopenmp", "-shared", "-fPIC", "-Wl,--no-as-needed,--hash-style=sysv"]
    plugin = build("host.c", *flags, PROGRAMS / "openmp/other_tool.c")
    return [build("plugin_host.c"), plugin], {}


def test_another_tool_runs_when_openmp_is_not_recorded(with_other_tool, tmp_path):
    command, env = with_other_tool
    assert record(tmp_path, *command, env=env).stdout == "other tool\n27\n"
    unrecorded = run(*command, env=env | {"LD_PRELOAD": library_path("libwavetap.so")})
    assert unrecorded.stdout == "other tool\n27\n"


def test_taking_another_tools_place_is_noticed(with_other_tool, tmp_path):
    command, env = with_other_tool
    recording = record(tmp_path, *command, options=OMPT, env=env)
    (notice,) = notices(recording)
    assert "takes the place of the OMPT tool" in notice
    assert recording.stdout == "27\n"
    assert events(recording) == ALL_HOST_EVENTS


def test_a_tool_inside_the_program_wins_and_is_noticed(build, tmp_path):
    program = build("host.c", "-fopenmp", PROGRAMS / "openmp/other_tool.c")
    recording = record(tmp_path, program, options=OMPT)
    (notice,) = notices(recording)
    assert "the program has its own OMPT tool" in notice
    assert recording.stdout == "other tool\n27\n"


def test_rocprofiler_sdk_yields_without_a_notice(build, host, tmp_path):
    # The SDK is known by its second entry point.
    alias = "-Wl,--defsym=rocprofiler_ompt_start_tool=ompt_start_tool"
    sdk = build("other_tool.c", "-shared", "-fPIC", alias)
    recording = record(tmp_path, host, options=OMPT, env={"LD_PRELOAD": sdk})
    assert recording.stdout == "27\n"
    assert events(recording) == ALL_HOST_EVENTS
    assert notices(recording) == []


def test_a_workers_idle_time_is_no_part_of_its_region(host, tmp_path):
    recording = record(tmp_path, host, "idle", options=OMPT)
    overhangs = recording.rows("""
        SELECT r.end_ns - p.end_ns FROM regions r
        ASOF JOIN (FROM regions WHERE name = 'omp_parallel') p ON r.start_ns >= p.start_ns
        WHERE r.name IN ('omp_implicit_task', 'omp_sync_region', 'omp_sync_region_wait')""")
    assert len(overhangs) == 3 * (3 + 2) and max(overhangs) < (100_000,)
