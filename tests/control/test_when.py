"""When a process without a GPU records."""

import random

import pytest
from support.commands import refusal, wavetap

NUMBERS = "SELECT name::INTEGER FROM regions WHERE regexp_full_match(name, '[0-9]+') ORDER BY 1"


def numbers(recording):
    return [number for (number,) in recording.rows(NUMBERS)]


def run_lines(markers, options, *lines):
    with markers(*options) as program:
        program.do(*lines)
        program.finish()
    return program.recording()


@pytest.mark.parametrize(
    ("window", "expected", "between"),
    [
        ("step:3-5", [3, 4, 5], 2),
        ("step:4", [4], 0),
        ("step:6-", [6, 7, 8], 3),
        ("step", [1, 2, 3, 4, 5, 6, 7, 8], 0),
        ("st*:2-3", [2, 3], 1),
    ],
)
@pytest.mark.soak_after(2)
def test_a_window_holds_its_steps_and_what_lies_between(markers, window, expected, between):
    loop = "for _ in range(8): steps(1); wavetap.mark('between')"
    recording = run_lines(markers, ["--capture-range", window], loop)
    assert numbers(recording) == expected
    names = recording.counts("regions", where="NOT unfinished")
    assert (names["step"], names.get("between", 0)) == (len(expected), between)
    assert wavetap("check", recording.capture).returncode == 0


def test_a_window_stays_open_until_the_last_of_its_overlapping_ranges_ends(markers):
    recording = run_lines(
        markers,
        ["--capture-range", "a::b:2-3"],
        "roctx.roctxRangeStartA.restype = ctypes.c_uint64",
        "ids = [ctypes.c_uint64(roctx.roctxRangeStartA(b'a::b')) for _ in range(4)]",
        "for i in (2, 0, 1, 1, 3): roctx.roctxRangeStop(ids[i]); steps(1)",
    )
    assert numbers(recording) == [1, 2]


def test_pushed_ranges_keep_their_levels_across_a_window(markers):
    recording = run_lines(
        markers,
        ["--capture-range", "inner"],
        "assert [roctx.roctxRangePushA(n) for n in (b'outer', b'inner', b'deep')] == [0, 1, 2]",
        "assert [roctx.roctxRangePop() for _ in range(3)] == [2, 1, 0]",
    )
    assert recording.counts("regions", where="NOT unfinished") == {"inner": 1, "deep": 1}
    assert recording.trace.notices == []


@pytest.mark.parametrize("option", ["--selected-regions", "--selected-regions-ref-count"])
def test_random_pauses_and_resumes(markers, option):
    generator, lines, expected, depth = random.Random(4), [], [], 0
    for number in range(1, 200):
        resumes = generator.random() < 0.45
        spelling = generator.choice(
            ["wavetap.resume()", "roctx.roctxProfilerResume(0)"]
            if resumes
            else ["wavetap.pause()", "roctx.roctxProfilerPause(0)"]
        )
        lines.append(f"{spelling}; steps(1)")
        depth = max(0, depth + (1 if resumes else -1))
        expected += [number] if (depth if option.endswith("count") else resumes) else []
    assert numbers(run_lines(markers, [option], *lines)) == expected


def test_periods_follow_each_other_and_the_last_has_no_end(markers):
    """The program notes the time around each step, so a slow machine changes nothing."""
    options = ["-P", "0:300:1", "200:100:2", "150:50:0", "--collection-period-unit", "MSEC"]
    with markers(*options) as program:
        program.do(
            "origin = int(os.environ['WAVETAP_PERIODS'].split(',')[0]); times = []",
            "now = lambda: (time.time_ns() - origin) / 1e6",
            "while now() < 1700 or len(times) < 300: t = now(); steps(1); "
            "times.append((t, now())); time.sleep(0.002)",
            f"open({str(program.directory / 'times')!r}, 'w').write(repr(times))",
        )
        program.finish()

    def is_on(ms):
        return ms < 300 or ((ms - 300) % 300 >= 200 if ms < 900 else (ms - 900) % 200 >= 150)

    recorded = set(numbers(program.recording()))
    times = eval((program.directory / "times").read_text())
    clear = {
        n: is_on(a) for n, (a, b) in enumerate(times, 1) if is_on(a) == is_on(b) and b - a < 40
    }
    assert set(clear.values()) == {True, False}
    assert {n: n in recorded for n in clear} == clear


def test_no_thread_is_added_to_a_process_without_a_gpu_or_samples(markers):
    check = "steps(1); assert len(os.listdir('/proc/self/task')) == 1"
    for options in (["-P", "0:1:0"], ["--on-demand"], ["--dump-on-slow", "step:1s"]):
        run_lines(markers, options, check)


def test_an_empty_recording_names_the_condition(markers):
    told = run_lines(markers, ["--capture-range", "setp:3"], "steps(5)").stderr
    assert "once a range named 'setp' has begun 3 times" in told


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-P", "1:2"], "DELAY:DURATION:REPEAT"),
        (["-P", "1:0:1"], "above 0"),
        (["-P", "1:1:0", "1:1:1"], "has no end"),
        (["-P", f"{10**30}:1:1"], "too long"),
        (["--capture-range", "step:5-3"], "rise"),
        (["--capture-range", "step:0-3"], "counts from 1"),
        (["--capture-range", ""], "name of a range"),
        (["--ring", "100"], "from 1M"),
        (["--ring", "much"], "such as 256M"),
        (["--dump-on-slow", "step"], "NAME:DURATION"),
        (["--dump-on-slow", "step:5"], "with a unit"),
        (["--on-demand", "--ring", "1M"], "to wavetap attach"),
        (["--on-demand", "-f", "pftrace"], "to wavetap attach"),
    ],
)
def test_bad_options_run_nothing(tmp_path, options, cause):
    assert cause in refusal("record", "-d", tmp_path, *options, "--", "touch", tmp_path / "ran")
    assert list(tmp_path.iterdir()) == []
