import sys
from collections import Counter

import pytest
from support import perfetto
from support.commands import REPOSITORY, compile_program, nvidia_includes, record, run, timeline


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(
        "nvtx_cases.c", tmp_path_factory.mktemp("nvtx") / "nvtx", *nvidia_includes(), "-ldl"
    )


@pytest.fixture(scope="module")
def recording(program):
    return record(program.parent, program)


def arguments(recording, where):
    joined = f"FROM arguments a JOIN regions r ON r.id = a.event_id WHERE {where}"
    return set(recording.rows(f"SELECT r.name, a.name, a.value {joined}"))


def test_domains_nest_by_themselves(recording):
    assert recording.stdout == "0 0 0 -1 0\n"
    assert recording.rows(
        "SELECT name, domain FROM regions WHERE kind <> 'mark' AND NOT unfinished ORDER BY end_ns"
    ) == [
        ("default", None),
        ("registered", "library"),
        ("wide ü 名 🚀", None),
        ("across threads", None),
        ("collective", "NCCL"),
    ]
    assert arguments(recording, "domain = 'library'") == {("registered", "nvtx_category", "io")}


def test_null_messages_and_thread_names(recording):
    assert recording.counts("regions")[""] == 3
    named = "SELECT t.name FROM regions r JOIN threads t USING (tid) WHERE r.name = 'in thread'"
    assert recording.value(named) == "énder"


def test_simple_payloads_are_exact(recording):
    assert {(name, value) for name, _, value in arguments(recording, "kind = 'mark'")} == {
        ("UNSIGNED_INT64", "18446744073709551615"),
        ("INT64", "-9007199254740993"),
        ("UNSIGNED_INT32", "4000000000"),
        ("INT32", "-5"),
        ("DOUBLE", "0.1"),
        ("FLOAT", "1.5"),
    }


def test_structured_payloads(recording):
    fields = {name: value for _, name, value in arguments(recording, "domain = 'NCCL'")}
    assert fields == {
        "rank": "-2",
        "bytes": "4096",
        "operation": "Max",
        "tag": "tag",
        "text": "pointed to",
    }
    assert "type is not supported: 1" in recording.stderr


def test_the_timeline_has_overlapping_domains_and_payloads(recording, tmp_path):
    trace = timeline(recording.capture, tmp_path)
    assert perfetto.slices(trace) == Counter(
        recording.rows("SELECT name, start_ns, duration_ns FROM regions")
    )
    assert perfetto.rows(
        trace,
        """SELECT coalesce(extract_arg(arg_set_id, 'debug.payload'), extract_arg(arg_set_id,
            'debug.operation'))
        FROM slice WHERE name IN ('INT64', 'DOUBLE', 'collective') ORDER BY ts""",
    ) == [(-9007199254740993,), (0.1,), ("Max",)]


def test_rccl_trace_takes_only_nccls_ranges(program, tmp_path):
    assert record(tmp_path, program, options=["--rccl-trace"]).counts("regions") == {
        "collective": 1
    }


def test_the_nvtx_package(tmp_path):
    script = """
import nvtx
with nvtx.annotate("work", domain="app", payload=3):
    nvtx.mark("moment")
nvtx.end_range(nvtx.start_range("async"))
"""
    recording = record(tmp_path, sys.executable, "-c", script)
    assert recording.rows("SELECT name, domain, kind FROM regions ORDER BY start_ns") == [
        ("work", "app", "range"),
        ("moment", None, "mark"),
        ("async", None, "async_range"),
    ]
    assert arguments(recording, "true") == {("work", "payload", "3")}


def test_a_look_up_among_100_000_names_compares_few_of_them(tmp_path):
    flags = ["-std=c++17", f"-I{REPOSITORY}/native"]
    result = run(compile_program("registry_cases.cpp", tmp_path / "registry", *flags))
    of_ids, of_addresses = map(float, result.stdout.split())
    assert of_ids < 12 and of_addresses < 12


@pytest.fixture(scope="module")
def distinct_names(tmp_path_factory):
    source = REPOSITORY / "benchmarks/programs/distinct_names.c"
    output = tmp_path_factory.mktemp("names") / "names"
    return compile_program(source, output, *nvidia_includes(), "-ldl")


@pytest.mark.parametrize("case", ["registered", "domains", "unpopped"])
def test_each_of_many_names_reaches_its_range(case, distinct_names, tmp_path):
    recording = record(tmp_path, distinct_names, case, 2000)
    rows = recording.rows("SELECT name, domain FROM regions WHERE NOT unfinished ORDER BY start_ns")
    names = [f"request {number + 1}" for number in range(2000)]
    assert rows == [(name, name if case == "domains" else "library") for name in names]
