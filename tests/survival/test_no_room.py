"""When the capture cannot grow, recording stops, the loss is counted and the program goes on."""

import re
import sys

import pytest
from support.commands import WAVETAP, compile_program, record, run
from support.disks import bytes_in, other_disk
from support.verdicts import verdicts

COUNT = 50_000
K, M, G, P = (1 << bits for bits in (10, 20, 30, 50))
OWN_MOUNTS = ["unshare", "--map-root-user", "--mount"]


@pytest.fixture(scope="module")
def no_room(build):
    return build("no_room")


def told_loss(result):
    assert result.stdout == "done\n"
    return int(re.search(r"records lost: (\d+)", result.stderr)[1])


def assert_all_counted(capture, lost):
    row = verdicts(capture)[0]
    assert (row.ending, row.exit_status, row.ok) == ("exit", 3, False)
    assert 0 < row.lost == lost == COUNT + 1 - row.events < COUNT


def test_a_full_disk(no_room, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    command = [*WAVETAP, "record", "-d", disk, "-o", "run", "--", no_room, COUNT, "true"]
    mount = f"mount -t tmpfs -o size=200k none '{disk}'"
    if run(*OWN_MOUNTS, "sh", "-c", mount, status=None).returncode == 0:
        script = f'{mount}; "$@"; status=$?; cp -r "{disk}" "{tmp_path}/kept"; exit $status'
        result = run(*OWN_MOUNTS, "sh", "-c", script, "sh", *command, status=3)
    else:
        shim = compile_program("survival/full_disk.c", tmp_path / "full.so", "-shared", "-fPIC")
        result = run(*command, env={"LD_PRELOAD": shim}, status=3)
    assert "No space left on device" in result.stderr
    assert_all_counted(tmp_path, told_loss(result))


@pytest.mark.parametrize(
    ("size", "free", "options", "kept"),
    [
        (700 * K, 700 * K, [], 70 * K),
        (20 * M, 1200 * K, [], 600 * K),  # Fuller than a tenth allows.
        (10 * P, 256 * M + 600 * K, [], 256 * M),
        (700 * K, 700 * K, ["--ring", "8M"], 70 * K),
        (10 * P, P + 600 * K, ["--keep-free", "1024T"], P),
    ],
)
@pytest.mark.soak_after(2)
def test_room_is_left_for_the_program(size, free, options, kept, no_room, tmp_path):
    variables = other_disk(disk := tmp_path / "disk", size, free)
    recording = record(disk, no_room, COUNT, "true", options=options, env=variables, status=3)
    assert kept - 4 * K <= free - bytes_in(disk) < kept + 256 * K
    assert "that are kept for the program (--keep-free)" in recording.stderr
    assert_all_counted(recording.capture, told_loss(recording))


@pytest.mark.parametrize(("size", "free"), [(10 * P, 65 * G), (250 * G, 2 * G), (0, 0)])
def test_a_disk_that_is_nearly_full_or_does_not_say_is_still_used(size, free, no_room, tmp_path):
    variables = other_disk(disk := tmp_path / "disk", size, free)
    recording = record(disk, no_room, COUNT, "true", env=variables, status=3)
    assert recording.counts("regions") == {"first": 1, "many": COUNT}


def test_a_full_ring_goes_on_when_the_program_has_used_the_room(tmp_path):
    script = """if True:
        import wavetap
        for name in ("before", "after"):
            for _ in range(80_000):
                wavetap.mark(name)
            open("disk/checkpoint", "wb").write(bytes(2 << 20))"""
    variables = other_disk(disk := tmp_path / "disk", 10 * M, 3 * M)
    command, options = [sys.executable, "-c", script], ["--ring", "1M"]
    recording = record(disk, *command, options=options, env=variables, cwd=tmp_path)
    assert list(recording.counts("regions")) == ["after"]


def test_a_file_size_limit_on_the_whole_job(no_room, tmp_path):
    command = [*WAVETAP, "record", "-d", tmp_path, "--", no_room, COUNT, "true"]
    result = run("prlimit", "--fsize=100000", *command, status=3)
    assert_all_counted(tmp_path, told_loss(result))


def test_a_process_that_can_write_nothing_at_all(no_room, tmp_path):
    script = '"$0" 1 true >/dev/null; ulimit -f 0; exec "$0" 10 true'
    recording = record(tmp_path, "sh", "-c", script, no_room, status=3)
    assert "File too large" in recording.stderr and told_loss(recording) >= 11
    whole, rest = verdicts(recording.capture)
    assert whole.ok and "no room for a notice" in rest.problems[0]


def test_the_programs_own_sigxfsz_still_arrives(tmp_path):
    record(tmp_path, "sh", "-c", "ulimit -c 0; ulimit -f 0; echo x > big", cwd=tmp_path, status=-25)


def test_a_deleted_directory(no_room, tmp_path):
    recording = record(tmp_path / "out", no_room, COUNT, "rm -r out", cwd=tmp_path, status=3)
    assert told_loss(recording) == COUNT and "deleted while the program ran" in recording.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_notice_never_goes_into_a_file_that_took_descriptor_two(tmp_path):
    script = """if True:
        import os, shutil, wavetap
        os.close(2)
        assert os.open("data", os.O_WRONLY | os.O_CREAT) == 2
        shutil.rmtree("out")
        wavetap.mark("lost")"""
    record(tmp_path / "out", sys.executable, "-c", script, cwd=tmp_path)
    assert (tmp_path / "data").read_text() == ""
