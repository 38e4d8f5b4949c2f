"""The planted flaws of examples/kernels, from saved captures and on an otherwise idle NVIDIA GPU.

A failure shows each kernel's loads, and -rP shows them for a pass. WAVETAP_SAVE_CAPTURES keeps the
captures, and what ncu said of the same kernels.
"""

import csv
import shutil
import sys
from collections import defaultdict
from contextlib import closing

import pytest
from support.commands import REPOSITORY, record, run, wavetap
from support.counted_kernels import verdicts_by_kernel
from support.cuda_runs import has_gpu, save_run, saved_run
from support.cuda_stand_in import pc_sampling

from wavetap.analysis.analyze import analyze
from wavetap.analysis.hardware.kernel_loads import Kernel
from wavetap.readers import read_inputs

COMMANDS = {"cuda": ["./flaws"], "triton": [sys.executable, "flaws.py"]}
IN_BOTH = ["uncoalesced", "occupancy_block_size", "small_grid", "latency", "spills"]
IN_BOTH += ["no_matrix_units"]
ONLY_CUDA = ["bank_conflicts", "occupancy_shared_memory", "occupancy_registers", "divergence"]
PLANTED = [("cuda", name) for name in IN_BOTH + ONLY_CUDA] + [("triton", name) for name in IN_BOTH]
LINES = {
    "cuda": {"uncoalesced": "out[x * kSide", "bank_conflicts": "tile["},
    "triton": {"uncoalesced": "places * STRIDE"},
}
NCU_RULES = {
    "uncoalesced": "UncoalescedGlobalAccess",
    "bank_conflicts": "SharedMemoryConflicts",
    "occupancy": "TheoreticalOccupancy",
    "small_grid": "LaunchConfiguration",
    "spills": "LocalMemoryUsage",
    "divergence": "ThreadDivergence",
    "latency": "CPIStall",
}


def kind_of(name):
    """The verdict, and what limits the occupancy."""
    kind, _, limit = name.partition("_")
    return (kind, limit.replace("_", " ")) if kind == "occupancy" else (name, "")


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    if not has_gpu():
        pytest.skip("needs an NVIDIA GPU")
    work = shutil.copytree(REPOSITORY / "examples/kernels", tmp_path_factory.mktemp("flaws") / "k")
    run("nvcc", "-O2", "-arch=native", "-lineinfo", "flaws.cu", "-o", "flaws", cwd=work)
    return work


def once(function):
    """Unlike functools.cache it also keeps a failure, which each test would record again."""
    outcomes = {}

    def outcome(*arguments):
        if arguments not in outcomes:
            try:
                outcomes[arguments] = function(*arguments)
            except Exception as error:
                outcomes[arguments] = error
        if isinstance(outcomes[arguments], Exception):
            raise outcomes[arguments]
        return outcomes[arguments]

    return outcome


@once
def recorded(work, language):
    directory = work.parent / language
    options = ["--pmc-preset", "diagnose"]
    recording = record(directory, *COMMANDS[language], options=options, cwd=work)
    print(recording.stderr)
    (directory / "stdout.txt").touch()
    save_run(f"verdicts_{language}", directory, work)
    return recording


@pytest.fixture(scope="module", params=["saved", pytest.param("live", marks=pytest.mark.gpu)])
def diagnosed(request, tmp_path_factory):
    """For a language, the verdicts and the kernels by their names."""
    work = request.param == "live" and request.getfixturevalue("work")

    @once
    def read(language):
        name = f"verdicts_{language}"
        own = recorded(work, language) if work else saved_run(name, tmp_path_factory.mktemp(name))
        with closing(read_inputs([own.capture])) as store:
            processes = analyze(store).processes  # Triton's compilers may be among them.
        kernels = {f.launch.kernel: Kernel(f, {}) for each in processes for f in each.kernels}
        return verdicts_by_kernel(own.capture), kernels

    return read


@once
def ncu_rules(work, language):
    """By kernel, the rules of ncu that advise a change."""
    judge = ["ncu", "--set", "full", "--clock-control", "none", "--csv"]
    printed = run(*judge, *COMMANDS[language], cwd=work).stdout
    (directory := work.parent / f"{language}_ncu").mkdir()
    (directory / "ncu.csv").write_text(printed)
    save_run(f"verdicts_{language}_ncu", directory, work)
    rules = defaultdict(set)
    for row in csv.DictReader(line for line in printed.splitlines() if line.startswith('"')):
        if row["Rule Type"] in ("OPT", "WRN"):
            rules[row["Kernel Name"].partition("(")[0]].add(row["Rule Name"])
    return rules


def show(kernel, verdicts):
    print(kernel.launch, kernel.local_loads, kernel.measured, *verdicts, sep="\n")


@pytest.mark.parametrize(("language", "name"), PLANTED)
def test_a_planted_flaw_comes_first(diagnosed, language, name):
    verdicts, kernels = diagnosed(language)
    show(kernels[name], verdicts[name])
    kind, limit = kind_of(name)
    assert [row["kind"] for row in verdicts[name][:1]] == [kind]
    assert not limit or f"Limited by {limit}" in verdicts[name][0]["evidence"]


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("language", "name"), [case for case in PLANTED if kind_of(case[1])[0] in NCU_RULES]
)
def test_ncu_sees_the_planted_flaw_too(work, language, name):
    if name == "spills" and NCU_RULES[name] not in run("ncu", "--list-rules").stdout:
        pytest.skip("this ncu has no rule for spills")
    assert NCU_RULES[kind_of(name)[0]] in ncu_rules(work, language)[name]


@pytest.mark.parametrize("language", COMMANDS)
def test_cured_kernels_and_the_librarys_product_have_no_flaw(diagnosed, language):
    verdicts, kernels = diagnosed(language)
    sound = {name: own for name, own in kernels.items() if (language, name) not in PLANTED}
    for name, kernel in sound.items():
        show(kernel, verdicts[name])
    assert len(sound) == 4 and all(kernel.is_diagnosed for kernel in sound.values())
    assert {row["kind"] for name in sound for row in verdicts[name]} == {"at_limit"}


def test_the_librarys_product_is_at_the_limit_of_the_matrix_units(diagnosed):
    verdicts, kernels = diagnosed("triton")
    (name,) = (own for own in kernels if not own.startswith(("cured", *IN_BOTH)))
    assert "of the peak of the matrix units" in verdicts[name][0]["evidence"]


@pytest.mark.gpu
@pytest.mark.parametrize("language", COMMANDS)
def test_pc_samples_give_the_line_and_explain_the_stall(work, language):
    directory = work.parent / f"{language}_samples"
    sampled = record(directory, *COMMANDS[language], options=pc_sampling(), cwd=work)
    (directory / "stdout.txt").touch()
    save_run(f"verdicts_{language}_samples", directory, work)
    verdicts = verdicts_by_kernel(recorded(work, language).capture, sampled.capture)
    for name, code in LINES[language].items():
        file, _, number = verdicts[name][0]["line"].rpartition(":")
        assert code in (work / file).read_text().splitlines()[int(number) - 1]
    told = wavetap("hotspots", sampled.capture, "--kernel", "uncoalesced").stdout
    assert "uncoalesced" in told and "shared memory queue up" not in told
