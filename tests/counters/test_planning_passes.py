"""How requests become passes, over a catalog with known limits, and the kernel patterns."""

import ctypes
import random
import re
from dataclasses import dataclass
from pathlib import Path

import nvidia
import pytest
from support.commands import compile_program, nvidia_includes, run

from wavetap.devices.counters import Counter
from wavetap.devices.gpu import AMD, NVIDIA, Gpu
from wavetap.errors import WavetapError
from wavetap.options.plans import make_plans
from wavetap.plan.kernel_patterns import posix_pattern
from wavetap.record import counter_passes
from wavetap.schema.metrics import PRESETS, formula_from

MEMORY = ["FETCH_SIZE", "WRITE_SIZE", "TCC_HIT_sum", "TCC_MISS_sum"]
NAMES = [*MEMORY, *(f"C{number}" for number in range(12))]


@dataclass
class Catalog:
    gpu: Gpu
    room: int = 3
    replays_kernels: bool = False

    def counters(self):
        return [Counter(name, "") for name in NAMES]

    def unknown(self, names):
        return [name for name in names if name not in NAMES]

    def passes(self, sets):
        passes = [[]]
        for names in sets:
            passes += [[]] * (len(passes[-1]) + len(names) > self.room)
            passes[-1] += names
        return passes


def gpu(index=0, architecture="gfx942", vendor=AMD):
    return Gpu(vendor, index, "", architecture, 1, 1, "")


@pytest.fixture
def plan(monkeypatch):
    def plan(catalogs, notices=None, **typed):
        monkeypatch.setattr(counter_passes, "counter_catalogs", lambda *_: catalogs)
        notify = ([] if notices is None else notices).append
        plans = make_plans(typed, [] if "pid" in typed else ["app"], {}, False, notify)
        return counter_passes.plan_passes(plans, notify)

    return plan


def groups_of(plans):
    return [group for plan in plans for group in plan.hardware.counters.groups]


@pytest.mark.parametrize("seed", range(20))
def test_each_gpu_gets_each_counter_once_in_passes_that_fit(plan, seed):
    generator = random.Random(seed)
    catalogs = [Catalog(gpu(0), 3), Catalog(gpu(1), 3), Catalog(gpu(2, "gfx90a"), 2)]
    words = [
        name + generator.choice(["", "", ":device=1", ":device=2"])
        for name in generator.sample(NAMES, generator.randint(1, len(NAMES)))
    ]
    plans = plan(catalogs, pmc=(tuple(words),))
    assert len({each.directory for each in plans}) == len(groups_of(plans))
    for catalog in catalogs:

        def own(group, catalog=catalog):
            names = (word.removesuffix(f":device={catalog.gpu.index}") for word in group)
            return [name for name in names if ":" not in name]

        passes = [own(group) for group in groups_of(plans)]
        assert sorted(name for names in passes for name in names) == sorted(own(words))
        assert max(map(len, passes)) <= catalog.room
        assert sum(bool(set(MEMORY[2:]) & set(names)) for names in passes) <= 1


def test_what_is_replayed(plan):
    request = {"pmc": (tuple(NAMES[4:9]),)}
    on_nvidia = [Catalog(gpu(vendor=NVIDIA), replays_kernels=True)]
    (one,) = plan(on_nvidia, **request)
    assert one.hardware.counters.replays_kernels and len(one.hardware.counters.groups) == 2
    twice = plan(on_nvidia, **request, replay_mode="application")
    assert [each.directory for each in twice] == [Path("pass_1"), Path("pass_2")]
    assert len(plan([Catalog(gpu())], notices := [], **request, replay_mode="kernel")) == 2
    assert "cannot replay kernels" in notices[0]
    (turns,) = plan([Catalog(gpu())], pmc_groups=(*request["pmc"], ("FETCH_SIZE",)))
    assert len(turns.hardware.counters.groups) == 3 and not turns.hardware.counters.replays_kernels
    with pytest.raises(WavetapError, match="--pid cannot be used with 2 passes"):
        plan([Catalog(gpu())], **request, pid=1)


def test_presets_become_this_gpus_counters_once(plan):
    plans = plan([Catalog(gpu())], pmc_preset=("memory",), pmc=(("C1",), ("C2",)))
    assert sorted(name for group in groups_of(plans) for name in group) == sorted(
        [*MEMORY, "C1", "C2"]
    )
    assert groups_of(plan([Catalog(gpu())], notices := [], pmc_preset=("roofline",))) == [
        ("FETCH_SIZE", "WRITE_SIZE")
    ]
    assert notices == ["--pmc-preset roofline: gfx942 has no counters for fp64, fp32, fp16"]
    with pytest.raises(WavetapError, match="has no counters for it"):
        plan([Catalog(gpu())], pmc_preset=("occupancy",))
    with pytest.raises(WavetapError, match="no GPU is visible"):
        plan([], pmc_preset=("memory",))


def test_unknown_names(plan):
    assert groups_of(plan([Catalog(gpu())], notices := [], pmc=(("C1", "fetch_size"),))) == [
        ("C1", "fetch_size")
    ]
    assert "no counter fetch_size (did you mean FETCH_SIZE?); it will be unavailable" in notices[0]
    for word, cause in [("NONE", "gfx942 has no counter NONE"), ("C1:device=4", "no such GPU")]:
        with pytest.raises(WavetapError, match=cause):
            plan([Catalog(gpu())], pmc=((word,),))


def test_nvidias_own_library_knows_the_presets_counters(tmp_path):
    (library,) = (found for p in nvidia.__path__ for found in Path(p).glob("cu13/*/*perf_host.so"))
    flags = [*nvidia_includes(), library, f"-Wl,-rpath,{library.parent}"]
    program = compile_program("nvidia_counter_names.c", tmp_path / "names", *flags)
    for chip, lacking in [
        ("GA100", {"matrix8", "matrix4"}),
        ("GH100", {"matrix4"}),
        ("GB100", set()),
    ]:
        known = {
            f"{name}.{part}"
            for name in run(program, chip).stdout.split()
            for part in ("sum", "avg.pct_of_peak_sustained_active")
        }
        wanted = {quantity for quantities in PRESETS.values() for quantity in quantities}
        wanted.remove("matrix_xf32")  # AMD's.
        assert {quantity for quantity in wanted if not formula_from(quantity, known)} == lacking


def test_patterns_match_in_the_collector_as_they_do_in_python():
    libc, generator = ctypes.CDLL(None), random.Random(0)
    atoms = [r"\d", r"\w", r"\S", r"\.", r"\(", r"\<", r"\x41", r"\{", "a", "_", ".", "<", "(a|1)"]
    atoms += ["(?:a<)", r"[\d_]", r"[^\]a]", r"[a\-1]", "[a-c.]", r"[\\\w]", r"[\^(]"]
    repeats = ["", "", "", "*", "+", "?", "*?", "+?", "{2}", "{1,2}"]
    outcomes = set()
    for _ in range(400):
        middle = "".join(generator.choice(atoms) + generator.choice(repeats) for _ in range(3))
        pattern = generator.choice(["", "^", r"\b"]) + middle + generator.choice(["", "$", "|b1"])
        compiled = ctypes.create_string_buffer(256)
        assert libc.regcomp(compiled, posix_pattern(pattern).encode(), 1) == 0, pattern
        for _ in range(20):
            name = "".join(generator.choices("aabA1_.<(]-\\^{ ", k=generator.randint(1, 6)))
            matches = libc.regexec(compiled, name.encode(), 0, None, 0) == 0
            assert matches == bool(re.search(pattern, name)), (pattern, name)
            outcomes.add(matches)
        libc.regfree(compiled)
    assert outcomes == {True, False}
    with pytest.raises(WavetapError, match="--kernel-exclude-regex leaves kernels out"):
        posix_pattern("^(?!gemm)")
