"""OTF2 archives, judged by otf2-print and beside rocprofv3's own."""

import os
import re
import resource
import sys
from collections import Counter

import pytest
from capture_writer import CaptureWriter
from support import otf2, perfetto
from support.commands import CORPUS, needs_corpus, refusal, run, wavetap
from support.cuda_runs import saved_run
from support.generated_traces import generated_capture
from training_trace import write_training_capture

import wavetap as package

SLICES = " UNION ALL ".join(
    f"SELECT name, start_ns, end_ns FROM {table}"
    for table in ["regions", "kernels", "memory_copies", "memsets"]
)
ALLOCATIONS = """SELECT 'MEMORY_ALLOCATION_' || replace(operation, 'ALLOC', 'ALLOCATE'), start_ns,
    end_ns FROM memory_allocations"""


def archive(trace, directory, *options):
    wavetap("convert", trace, "-d", directory, "-f", "otf2", *options)
    return directory / "out_results.otf2"


def expected(trace, query=f"{SLICES} UNION ALL {ALLOCATIONS}"):
    with package.open(trace) as opened:
        return Counter(opened.sql(query).fetchall())


def timed(slices):
    return Counter(found[:3] for found in slices.elements())


@pytest.mark.parametrize("seed", [0, 3])
@pytest.mark.soak_after(1)
def test_generated_traces_pass_both_judges(seed, tmp_path):
    capture = generated_capture(tmp_path, seed, ["amd", "nvidia"][seed % 2])
    assert timed(otf2.slices(archive(capture, tmp_path, "pftrace"))) == expected(capture)
    lengths = f"SELECT name, start_ns, end_ns - start_ns FROM ({SLICES})"
    assert perfetto.slices(tmp_path / "out_results.pftrace") == expected(capture, lengths)


@needs_corpus
def test_it_differs_from_rocprofv3s_only_as_documented(tmp_path):
    folder = CORPUS / "same-run/emulated-mi300x-trace"
    theirs = otf2.slices(folder / "run_results.otf2", strictness=())
    ours = otf2.slices(archive(folder / "run_results.db", tmp_path))

    def as_rocprofv3(found):
        place = re.sub(r"Queue (\d+)", lambda m: f"Queue {int(m[1]) - 1}", found.location)
        return found._replace(location=place.removesuffix(", Ranges"))

    def without_owner(found):
        is_free = found.name == "MEMORY_ALLOCATION_FREE"
        return found._replace(location=found.location.split(" at ")[0]) if is_free else found

    ours = Counter(without_owner(as_rocprofv3(found)) for found in ours.elements())
    theirs = Counter(map(without_owner, theirs.elements()))
    assert theirs.total() == 719 and not theirs - ours
    assert [(s.category, s.end_ns - s.start_ns) for s in ours - theirs] == [("marker_api", 0)] * 3


def test_a_real_cuda_capture(tmp_path):
    capture = saved_run("known_work", tmp_path).capture
    found = otf2.slices(anchor := archive(capture, tmp_path))
    assert timed(found) == expected(capture)
    (place,) = {s.location for s in found if s.name == "add_one(float*)"}
    assert re.fullmatch(r"Thread \d+, Compute on GPU Agent-0, Stream \d+", place)
    assert set(re.findall(r"Paradigm: (\w+)", otf2.printed(anchor, "-G"))) == {"CUDA", "USER"}
    by_queue = otf2.slices(archive(capture, tmp_path, "--group-by-queue", "-A", "type-relative"))
    assert any("Compute on GPU GPU-0, Queue" in s.location for s in by_queue)


def test_many_batches_lose_nothing(tmp_path):
    write_training_capture(tmp_path / "in.events", 420_000)
    anchor = archive(tmp_path / "in.events", tmp_path)
    otf2.printed(anchor, "--silent", "-Werror")
    assert sum(map(int, re.findall(r"# Events: (\d+)", otf2.printed(anchor, "-G")))) == 840_000


def test_no_events_huge_names_and_odd_paths(tmp_path):
    with CaptureWriter(tmp_path / "empty.events"):
        pass
    assert not otf2.slices(archive(tmp_path / "empty.events", tmp_path))
    with CaptureWriter(tmp_path / "in.events") as capture:
        names = [capture.text(name, "marker") for name in ["é" * 400_000, "a\0b"]]
        capture.add("Range", start_ns=5, duration_ns=1, name=names)
    directory = tmp_path / os.fsdecode(b"\xff %s")
    wavetap("convert", tmp_path / "in.events", "-f", "otf2", "-d", directory, "-o", "a.b")
    found = otf2.slices(directory / "a.b_results.otf2")
    assert {s.name for s in found} == {"é" * 400_000, "a\\x00b"}


@pytest.mark.parametrize("most_bytes", [10, 20_000])  # Fails in the events, and in the names.
def test_a_failed_write_leaves_nothing(most_bytes, tmp_path):
    capture = generated_capture(tmp_path, 3)
    limited = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes,) * 2)}
    line = refusal("convert", capture, "-f", "otf2", "-d", tmp_path / "out", **limited)
    assert "out_results.otf2: cannot write it" in line and not any((tmp_path / "out").iterdir())


def test_a_directory_of_the_users_is_not_replaced(tmp_path):
    (notes := tmp_path / "out_results/notes.txt").parent.mkdir()
    notes.touch()
    line = refusal("convert", generated_capture(tmp_path, 0), "-f", "otf2", "-d", tmp_path)
    assert "holds other files" in line and notes.exists()


def test_without_the_package_nothing_runs(tmp_path):
    hidden = "import sys; sys.modules['_otf2'] = None; import wavetap.__main__"
    command = ["record", "-d", tmp_path, "-f", "otf2", "--", "touch", tmp_path / "ran"]
    assert "pip install otf2" in run(sys.executable, "-c", hidden, *command, status=2).stderr
    assert not any(tmp_path.iterdir())
