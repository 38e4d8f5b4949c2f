"""Attaching to dormant programs without a GPU."""

import os
import shutil
import signal
import subprocess
import sys

import pytest
from support.commands import PROGRAMS, Recording, compile_program, refusal, wavetap
from support.driven import Child, Driven, attach_during, start_attach

MARKERS = [sys.executable, PROGRAMS / "driven/markers.py"]


def test_each_attachment_has_only_its_own_events_and_all_names(markers, tmp_path):
    with markers("--on-demand") as program:
        program.do("roctx.roctxNameOsThread(b'feeder')", "roctx.roctxRangePushA(b'before')")
        first = attach_during(program, "one", ["steps(2)", "roctx.roctxRangePushA(b'across')"])
        program.do("steps(4)")
        pops = "assert [roctx.roctxRangePop(), roctx.roctxRangePop()] == [1, 0]"
        second = attach_during(program, "two", [pops, "steps(1)"], pid=program.process.pid)
        program.finish()
    assert first.counts("regions") == {"step": 2, "1": 1, "2": 1, "across": 1}
    assert first.counts("regions", where="unfinished") == {"across": 1}
    assert second.counts("regions") == {"step": 1, "7": 1}
    for recording in (first, second):
        assert recording.counts("threads") == {"feeder": 1}
        assert "detached" in wavetap("check", recording.capture).stdout
    assert f"wavetap attach {program.process.pid}" in program.stderr
    assert sorted(path.name for path in tmp_path.glob("*wavetap*")) == [
        "one.wavetap",
        "two.wavetap",
    ]


@pytest.mark.parametrize(("children", "count"), [("true", 3), ("false", 1)])
def test_children_that_start_during_an_attachment(markers, children, count):
    spawn = f"import subprocess; subprocess.run({list(map(str, MARKERS))}, input=b'steps(1)', "
    lines = ["steps(1)", "in_child(lambda: steps(1))", spawn + "capture_output=True)"]
    with markers("--on-demand") as program:
        recording = attach_during(program, "family", lines, "--attach-children", children)
        program.finish()
    assert len(recording.counts("regions", "pid", "name = 'step'")) == count


def test_attaching_to_a_child_leaves_its_parent_out(markers, tmp_path):
    start = f"child = subprocess.Popen({list(map(str, MARKERS))}, stdin=-1, stdout=-1, bufsize=0)"
    in_both = "steps(1); child.stdin.write(b'steps(3)\\n'); child.stdout.readline()"
    with markers("--on-demand") as program:
        pid = program.do("import subprocess", start, "steps.count = int(child.stdout.readline())")
        recording = attach_during(program, "child", [in_both], pid=pid)
        program.finish()
    assert recording.counts("regions", "pid", "name = 'step'") == {pid: 3}


@pytest.mark.parametrize("ending", ["interrupt", "terminate", "program"])
@pytest.mark.soak_after(2)
def test_other_ways_to_end_an_attachment(markers, tmp_path, ending):
    with (
        markers("--on-demand") as program,
        start_attach(tmp_path, program.pid, "ended", "-f", "pftrace") as attach,
    ):
        attach.process.stdin.close()  # The end of its input is not Enter.
        attach.wait_for("until Enter")
        program.do("steps(2)")
        if ending == "program":
            program.finish()
        else:
            attach.signal_all(signal.SIGINT if ending == "interrupt" else signal.SIGTERM)
        attach.finish()
    assert Recording(tmp_path / "ended.wavetap", "", "").counts("regions")["step"] == 2
    assert (tmp_path / "ended_results.pftrace").exists()


def test_an_attachment_takes_the_options_for_when(markers):
    with markers("--on-demand") as program:
        program.do("steps(5)")
        recording = attach_during(program, "late", ["steps(5)"], "--capture-range", "step:2-3")
        program.finish()
    assert recording.counts("regions") == {"step": 2, "7": 1, "8": 1}


def test_a_deleted_capture_does_not_trouble_the_program(markers):
    with markers("--on-demand") as program:
        opened = [
            "roctx.roctxRangeStartA.restype = ctypes.c_uint64",
            "r = roctx.roctxRangeStartA(b'r')",
        ]
        shutil.rmtree(attach_during(program, "gone", opened).capture)
        program.do("roctx.roctxRangeStop(ctypes.c_uint64(r)); steps(1000)")
        program.finish()
    assert len(program.stderr.splitlines()) == 1


def test_openmp_categories_are_chosen_at_each_attachment(tmp_path):
    (source := tmp_path / "team.c").write_text(
        """#include <stdio.h>
        #include <unistd.h>
        int main(void) {
          char line[99];
          do {
            #pragma omp parallel num_threads(2)
            #pragma omp critical
            fflush(stdout);
            printf("%d\\n", getpid()), fflush(stdout);
          } while (fgets(line, sizeof line, stdin));
        }"""
    )
    team = compile_program(source, tmp_path / "team", "-fopenmp", compiler="clang-22")
    with Driven(tmp_path, [team], ["--on-demand"]) as program:
        teams = attach_during(program, "teams", ["go"], "--ompt-trace", "parallel")
        locks = attach_during(program, "locks", ["go"], "--ompt-trace", "mutex")
        program.finish()
    assert teams.counts("regions")["omp_parallel"] == 1
    assert "omp_mutex_acquired" not in teams.counts("regions")
    assert locks.counts("regions") == {
        f"omp_mutex_{n}": 2 for n in ("acquire", "acquired", "released")
    }


def test_what_must_be_set_up_at_the_start_is_taken_by_a_dormant_program(markers):
    with markers("--on-demand", "--kokkos-trace", "--kfd-queue-trace") as program:
        program.do("assert 'kfd_queue' in os.environ['WAVETAP_DOMAINS']")
        program.do("assert 'wavetap' in os.environ['KOKKOS_TOOLS_LIBS']")
        program.finish()


def test_refusals_name_the_remedy_and_leave_nothing(markers, tmp_path):
    (out := tmp_path / "out").mkdir()

    def refused(*arguments):
        return refusal("attach", "-d", out, *arguments)

    assert "name one process" in refused()
    assert "no such process" in refused(2**22 + 5)
    assert "with a unit" in refused(os.getpid(), "--duration", "5")
    with Child(tmp_path / "log", "cat") as plain:
        assert "record --on-demand" in refused(plain.process.pid)
    with markers() as recorded:
        assert f"wavetap dump {recorded.pid}" in refused(recorded.pid)
    with markers("--on-demand") as dormant:
        (control,) = tmp_path.glob("*control")
        assert control.stat().st_mode & 0o777 == 0o600
        idle = wavetap("attach", dormant.pid, "-d", out, "--duration", "10ms", status=2)
        assert "may be idle" in idle.stderr
        with start_attach(tmp_path, dormant.pid, "first") as first:
            first.wait_for("until Enter")
            assert "another wavetap attach" in refused(dormant.pid)
    assert list(out.iterdir()) == []


def test_only_the_same_user_controls_a_recording(tmp_path):
    if os.geteuid() != 0:
        assert "run wavetap as that user" in refusal("attach", 1, "-d", tmp_path)
        return
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, user=65534) as other:
        for command in ("attach", "dump"):
            assert "run wavetap as that user" in refusal(command, other.pid, "-d", tmp_path)


def test_each_attachment_samples_the_host_and_no_other_time_is_sampled(markers):
    commands = ["steps(1)", "import gc, time", "time.sleep(0.2)", "gc.collect()"]
    with markers("--on-demand") as program:
        recordings = []
        for name in ("one", "two"):
            recordings.append(attach_during(program, name, commands, "--host-samples=true"))
            program.do("time.sleep(0.3)")
        program.finish()
    first, second = (
        recording.rows("SELECT min(time_ns), max(time_ns), count(python_line) FROM host_samples")[0]
        for recording in recordings
    )
    assert min(first[2], second[2]) > 10 and second[0] - first[1] > 250e6
    assert all(one.counts("regions")["gc generation 2"] == 1 for one in recordings)
