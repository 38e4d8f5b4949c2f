"""rocmProfileData's databases, against their own views."""

from collections import Counter

import pytest
from support.commands import CORPUS, needs_corpus, refusal
from support.imported import assert_exact_timeline, counts, edited_database, rows, sqlite_rows

import wavetap as package

pytestmark = needs_corpus

EXTEND = CORPUS / "rpd/wave-extend/extend.rpd"
# From the corpus's README: api, op, kernelapi, copyapi and monitor.
PUBLISHED = {
    CORPUS / "rpd/raptor-pytorch/mytrace.rpd.gz": (14736, 10124, 1228, 536, 81),
    EXTEND: (1792, 1438, 536, 900, 0),
}
WORK = " UNION ALL ".join(
    f"SELECT start_ns, end_ns, device, queue, call_id, range FROM {table}"
    for table in ["kernels", "memory_copies", "memsets"]
)


@pytest.mark.parametrize("path", PUBLISHED, ids=lambda path: path.name)
@pytest.mark.soak_after(1)
def test_published_databases(path, tmp_path):
    plain = edited_database(path, tmp_path / "plain")
    calls = sqlite_rows(
        plain, "SELECT iif(apiName = 'UserMarker', args, apiName), start, end, pid, tid FROM api"
    )
    launches = sqlite_rows(
        plain,
        """SELECT op.start, op.end, gpuId, queueId, apiName, api.start, tid FROM op
        JOIN rocpd_api_ops ON op_id = op.id JOIN api ON api.id = api_id""",
    )
    markers = "SELECT args, start, end, tid FROM api WHERE apiName = 'UserMarker'"
    markers = sorted(sqlite_rows(plain, markers), key=lambda marker: marker[2] - marker[1])
    ranges = {
        (at, tid): next((m[0] for m in markers if m[1] <= at < m[2] and m[3] == tid), None)
        for at, tid in {launch[-2:] for launch in launches}
    }
    with package.open(path) as trace:
        sources = ["regions", f"({WORK})", "kernels WHERE grid_x > 0"]
        sources += ["memory_copies WHERE bytes > 0", "samples"]
        found = tuple(rows(trace, f"SELECT count(*) FROM {source}")[0][0] for source in sources)
        assert found == PUBLISHED[path] and trace.notices == []
        regions = "SELECT name, start_ns, end_ns, pid, tid FROM regions"
        assert Counter(rows(trace, regions)) == Counter(calls)
        linked = f"""SELECT w.start_ns, w.end_ns, device, queue, name, r.start_ns, tid, range
            FROM ({WORK}) w JOIN regions r ON r.id = call_id"""
        assert Counter(rows(trace, linked)) == Counter((*w, ranges[w[-2:]]) for w in launches)
        kernels = "SELECT description, count(*) FROM op WHERE description <> '' GROUP BY 1"
        assert counts(trace, "kernels", "coalesce(mangled_name, name)") == dict(
            sqlite_rows(plain, kernels)
        )
        if path != EXTEND:  # Perfetto takes seconds to start.
            assert_exact_timeline(path, trace, tmp_path)


def test_directions_categories_and_grids():
    with package.open(EXTEND) as trace:
        assert counts(trace, "memory_copies", "(name, src_device, dst_device)") == {
            ("MEMORY_COPY_DEVICE_TO_DEVICE", 0, 0): 160,
            ("MEMORY_COPY_DEVICE_TO_HOST", 0, -1): 708,
            ("MEMORY_COPY_HOST_TO_DEVICE", -1, 0): 32,
        }
        assert counts(trace, "regions", "category") == {"hip_runtime": 1788, "overhead": 4}
        shape = "SELECT grid_x, block_x, threads_x FROM kernels WHERE name = 'extend_attention'"
        assert rows(trace, shape) == [(16, 256, 4096)]
        assert ("ptr=0x7f739fe00000 | size=0x200000",) in rows(trace, "SELECT value FROM arguments")


def test_schema_3_nvidia_types_and_work_without_a_call(tmp_path):
    changes = """UPDATE rocpd_metadata SET value = '3' WHERE tag = 'schema_version';
        CREATE TABLE rocpd_ustring (id, string); INSERT INTO rocpd_ustring VALUES (1, 'text');
        CREATE TABLE rocpd_counter (id, value, op_id, name_id);
        INSERT INTO rocpd_string VALUES (900, 'SQ_WAVES'), (901, 'Barrier');
        INSERT INTO rocpd_counter VALUES (1, 2.5, 1, 900);
        UPDATE rocpd_string SET string = 'Memcpy' WHERE string GLOB 'Copy*To*';
        UPDATE rocpd_string SET string = 'cudaMemcpy' WHERE string = 'hipMemcpyWithStream';
        UPDATE rocpd_op SET sequenceId = 7; UPDATE rocpd_op SET opType_id = 901 WHERE id = 3;
        DELETE FROM rocpd_api_ops WHERE op_id = 2"""
    with package.open(edited_database(EXTEND, tmp_path / "in.rpd", changes)) as trace:
        assert counts(trace, "memory_copies WHERE stream = 7") == {
            "MEMORY_COPY_DEVICE_TO_HOST": 708,
            "MEMORY_COPY_HOST_TO_DEVICE": 32,
        }
        counted = (
            "SELECT c.name, value, start_ns FROM counters c JOIN kernels ON id = kernel_event_id"
        )
        assert rows(trace, counted) == [("SQ_WAVES", 2.5, 2781802336577755)]
        assert counts(trace, "kernels WHERE call_id IS NULL", "pid") == {50434: 1}
        assert counts(trace, "device_events", "category") == {"gpu_operation": 1}
        assert counts(trace, "arguments", "value").keys() == {"text"}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ("UPDATE rocpd_metadata SET value = '4'", "version 4 is newer"),
        ("UPDATE rocpd_op SET start = 'soon'", "bad value"),
        ("DROP TABLE rocpd_api_ops", "no such table"),
    ],
)
def test_bad_databases(changes, cause, tmp_path):
    line = refusal("summary", edited_database(EXTEND, tmp_path / "in.rpd", changes))
    assert "in.rpd: " in line and cause in line
