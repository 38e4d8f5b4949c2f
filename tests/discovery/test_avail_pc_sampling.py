"""`wavetap avail --pc-sampling` and `--reserve`, against a fake KFD driver."""

import errno

import pytest
from support.machines import CRASH, HANG, HOST_TRAP, STOCHASTIC


@pytest.fixture
def mi300(machine):
    machine.add_amd_gpu()
    return machine


def offers(machine, **options):
    return machine.rows("avail", "--pc-sampling", **options)


def states(rows):
    return [row["state"] for row in rows]


def test_exactly_the_drivers_configurations_are_listed(mi300):
    gpu = {"vendor": "AMD", "index": 0, "architecture": "gfx942", "state": "offered", "detail": ""}
    keys = ["method", "unit", "min_interval", "max_interval", "power_of_two"]
    assert offers(mi300) == [
        gpu | dict(zip(keys, ["host_trap", "microseconds", 1, 2**64 - 1, False], strict=True)),
        gpu | dict(zip(keys, ["stochastic", "cycles", 200, 2**31, True], strict=True)),
    ]
    assert mi300.kfd_log() == []


@pytest.mark.parametrize("version", [(1, 16), (2, 0), (2, 15)])
def test_drivers_from_1_16_are_accepted(mi300, version):
    mi300.script_kfd(version=version)
    assert states(offers(mi300)) == ["offered"] * 2


@pytest.mark.parametrize("version", [(1, 15), (0, 20)])
def test_older_drivers_are_told_to_update(mi300, version):
    mi300.script_kfd(version=version)
    (row,) = offers(mi300)
    assert "needs KFD interface 1.16, and the driver has {}.{}".format(*version) in row["detail"]


@pytest.mark.parametrize(
    ("target", "configuration", "first"),
    [
        (90010, HOST_TRAP, (0, 1)),
        (90400, HOST_TRAP, (0, 3)),
        (90402, HOST_TRAP, (0, 3)),
        (90402, STOCHASTIC, (1, 3)),
        (90500, HOST_TRAP, (1, 2)),
        (90500, STOCHASTIC, (1, 4)),
        (120001, HOST_TRAP, (1, 5)),
        (120500, STOCHASTIC, (1, 7)),
    ],
)
@pytest.mark.soak_after(3)
def test_version_gates(machine, target, configuration, first):
    machine.add_amd_gpu(gfx_target_version=target)
    major, minor = first
    for version in (first, (major + 1, 0)):
        machine.script_kfd([configuration], sampling=version)
        assert states(offers(machine)) == ["offered"]
    machine.script_kfd([configuration], sampling=(major, minor - 1))
    (row,) = machine.rows("avail", "--reserve", status=1)
    assert f"needs sampling interface {major}.{minor}," in row["detail"]
    assert machine.kfd_log() == []


def test_architectures_without_a_method(machine):
    machine.add_amd_gpu(1, gfx_target_version=110000)
    machine.add_amd_gpu(2, gfx_target_version=90010)
    assert [(row["index"], row["state"], row["detail"]) for row in offers(machine)] == [
        (0, "unavailable", "no PC sampling is known for architecture gfx1100"),
        (1, "offered", ""),
        (1, "unavailable", "this method is not known to work on gfx90a"),
    ]


def test_the_list_grows_on_enospc(mi300):
    mi300.script_kfd([HOST_TRAP._replace(min_interval=number) for number in range(40)])
    assert [row["min_interval"] for row in offers(mi300)] == list(range(40))


def test_gaps_and_unknown_entries(mi300):
    odd = [HOST_TRAP._replace(method=0), HOST_TRAP._replace(method=9), HOST_TRAP._replace(unit=9)]
    mi300.script_kfd([*odd, HOST_TRAP._replace(unit=2)])
    assert [(row["method"], row["unit"], row["state"]) for row in offers(mi300)] == [
        ("9", "microseconds", "unavailable"),
        ("host_trap", "9", "unavailable"),
        ("host_trap", "instructions", "offered"),
    ]


def test_interrupted_calls_are_repeated(mi300):
    mi300.script_kfd(interruptions=6)
    assert states(offers(mi300)) == ["offered"] * 2


@pytest.mark.parametrize(
    ("script", "state", "words"),
    [
        ({"on_query": errno.EBUSY}, "unavailable", ["debugger", "(EBUSY)"]),
        ({"on_query": errno.EOPNOTSUPP}, "unavailable", ["does not support", "(EOPNOTSUPP)"]),
        ({"on_query": errno.ENOTTY}, "unavailable", ["built without", "(ENOTTY)"]),
        ({"on_query": errno.EAGAIN}, "unavailable", ["try again", "(EAGAIN)"]),
        ({"on_version": errno.EIO}, "unavailable", ["Input/output error", "(EIO)"]),
        ({"greedy": True}, "unavailable", ["more room", "(ENOSPC)"]),
        ({"configurations": []}, "unavailable", ["lists no configuration"]),
        ({"on_query": HANG}, "unknown", ["gave no answer"]),
        ({"on_query": CRASH}, "unknown", ["crashed"]),
    ],
)
@pytest.mark.soak_after(3)
def test_a_failed_query_has_its_cause_in_words(mi300, script, state, words):
    mi300.script_kfd(**script)
    (row,) = offers(mi300, impatient=True)
    assert (row["method"], row["state"]) == (None, state)
    assert all(word in row["detail"] for word in words), row["detail"]


def test_gpus_are_listed_without_access_to_the_driver(mi300):
    (mi300.root / "dev/kfd").chmod(0)
    (row,) = offers(mi300)
    assert (row["state"], row["detail"]) == ("unknown", "cannot open /dev/kfd: Permission denied")


def test_each_reservation_is_released_before_the_next(mi300):
    # The fake driver also refuses a request whose unused fields are not zero.
    assert states(mi300.rows("avail", "--reserve")) == ["free"] * 2
    assert mi300.kfd_log() == ["reserve 1", "release 77", "reserve 256", "release 77"]


def test_an_interval_that_another_user_set(mi300):
    mi300.script_kfd([HOST_TRAP._replace(interval=5000)])
    (row,) = offers(mi300)
    assert (row["state"], row["min_interval"], row["max_interval"]) == ("in_use", 5000, 5000)
    assert "another process" in row["detail"]
    assert mi300.rows("avail", "--reserve", status=1) == [row]
    assert mi300.kfd_log() == ["reserve 5000", "release 77"]


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ({"on_reserve": errno.EEXIST}, "with a different configuration (EEXIST)"),
        ({"on_reserve": errno.EBUSY}, "a debugger such as ROCgdb"),
        ({"on_reserve": errno.EOPNOTSUPP}, "does not support PC sampling"),
        ({"on_release": errno.EINVAL}, "reserved, but not released"),
    ],
)
def test_a_refused_reservation_has_its_cause_in_words(mi300, script, words):
    mi300.script_kfd([HOST_TRAP], **script)
    (row,) = mi300.rows("avail", "--reserve", status=1)
    assert row["state"] == "refused" and words in row["detail"]
