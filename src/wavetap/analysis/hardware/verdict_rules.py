"""The table of verdicts. schema/diagnosis.py has each vendor's counters for what they measure."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple

from wavetap.analysis.hardware.kernel_loads import ADDRESSING, LEAST_GAIN, PARTS, Kernel
from wavetap.analysis.hardware.occupancy import BLOCK_SIZE, REGISTERS, SCHEDULERS, SHARED_MEMORY
from wavetap.analysis.hardware.stalls import GLOBAL, LOCAL, SHARED
from wavetap.analysis.wording import amount, counted, duration, rate
from wavetap.common.symbols import bare_name
from wavetap.schema.metrics import formula_from

# In a briefer kernel, start and end explain idle parts. Launch facts alone need a long one.
_BRIEF_NS, LONG_NS = 20_000, 100_000
# One launch may have been interrupted for another process's turn, but not for this long.
_FEWEST_LAUNCHES, _SURELY_LONG_NS = 3, 10_000_000
_FIXED_NS = 2_000  # About what an empty kernel takes, which no cure removes.
_LEAST_WASTE = 1 / 3  # Of a kind of work.
_IDLE, _FULL = 0.5, 0.8  # The load of the busiest part.
# Such kernels hold large tiles in few warps by design, and hide waits by loading ahead. Others keep
# NVIDIA's matrix pipe up to 4% busy.
_USES_MATRIX_UNITS = 0.1
MANY_LOCAL_BYTES, _REGISTER_BYTES = 256, 4
# Such as that of torch.cuda._sleep. They take as long on any grid.
_WAITS_BY_DESIGN = re.compile(r"spin|sleep|delay|wait|barrier|poll", re.IGNORECASE)
_WITHOUT_COUNTERS = " Only counters can tell what that costs."


class Seen(NamedTuple):
    evidence: str
    gain: float | None  # As a share of the kernel's time.
    advice: str = ""  # Before the rule's own.


class Rule(NamedTuple):
    kind: str
    test: Callable[[Kernel], Seen | None]
    subject: str | None  # Of the instructions that can have this flaw.
    advice: str
    is_last_resort: bool = False  # Only for a kernel with no other verdict.


def _gain_without_accesses(kernel: Kernel, share: float) -> tuple[float, float]:
    """And that share of L1's accesses as one of all, with those that bypass it as TMA's do."""
    measured = kernel.measured
    if measured.get("l2_bytes", 0) > measured.get("l1_bytes", math.inf):
        share *= measured["l1_bytes"] / measured["l2_bytes"]
    share = min(share, 1)
    paid = dict.fromkeys(["l1", "l2", ADDRESSING], share)
    # Caches may put all of a sector to use before it leaves them, and then memory moves no excess.
    if kernel.moved_bytes and "asked_bytes" in measured:
        paid["memory"] = min(share, max(1 - measured["asked_bytes"] / kernel.moved_bytes, 0))
    return kernel.gain(paid, {"l1_and_shared": share}), share


def _uncoalesced(kernel: Kernel) -> Seen | None:
    gain, share = _gain_without_accesses(kernel, kernel.measured.get("scattered", 0))
    if share < _LEAST_WASTE:
        return None
    used = " and ".join(
        f"{way} use {size:.3g}"
        for way in ("loads", "stores")
        if (size := kernel.measured.get(f"used_of_{way}"))
    )
    evidence = f"Contiguous addresses would need at least {share:.0%} fewer cache accesses"
    return Seen(evidence + f": of each 32 bytes, {used}" * bool(used) + ".", gain)


def _bank_conflicts(kernel: Kernel) -> Seen | None:
    if not _LEAST_WASTE <= (share := kernel.measured.get("conflicts", 0)) < 1:
        return None
    evidence = (
        f"Bank conflicts make the average access to shared memory take {1 / (1 - share):.3g} "
        "times as long."
    )
    return Seen(evidence, kernel.gain({"shared": share}, {"l1_and_shared": share}))


def _local_share(kernel: Kernel) -> float:
    launch = kernel.launch
    # AMD counts buffer instructions. They reach scratch only before MI300, and have other uses.
    is_counted = not launch.gpu.peaks.is_amd or (
        launch.gpu.architecture == "gfx90a" and launch.local_bytes >= MANY_LOCAL_BYTES
    )
    return kernel.measured.get("local", 0) * is_counted


def _spills(kernel: Kernel) -> Seen | None:
    launch, occupancy = kernel.launch, kernel.occupancy
    held = f"A thread has {amount(launch.local_bytes)} of local memory"
    held += f" beside {launch.registers} registers" * bool(launch.registers)
    if share := _local_share(kernel):
        gain, share = _gain_without_accesses(kernel, share)
        evidence = f"{share:.0%} of the cache accesses are to local memory."
        return Seen(evidence + f" {held}." * bool(launch.local_bytes), gain)
    is_ruled_out = "local" in kernel.measured and not launch.gpu.peaks.is_amd
    if is_ruled_out or launch.local_bytes < MANY_LOCAL_BYTES:
        return None
    if spot := kernel.spots.get(LOCAL):
        return Seen(
            f"{held}, and accesses to it take {spot.kind_share:.0%} of the time.", spot.kind_share
        )
    # With registers to spare, it may be a stack that only a rare path uses.
    is_full = occupancy and launch.registers >= occupancy.register_room
    # Tuned kernels spill a little on purpose: FlashAttention has 376 bytes beside 255 registers.
    if is_full and launch.local_bytes > _REGISTER_BYTES * launch.registers and _is_long(kernel):
        return Seen(f"{held}, the most that its block size allows.{_WITHOUT_COUNTERS}", None)
    return None


def _divergence(kernel: Kernel) -> Seen | None:
    if not (kernel.occupancy and (lanes := kernel.measured.get("lanes"))):
        return None
    # In these, single threads start the copies and the products.
    if kernel.local_loads.get("matrix", 0) >= _USES_MATRIX_UNITS:
        return None
    width = kernel.occupancy.unit.lanes
    filled = kernel.threads / (width * math.ceil(kernel.threads / width))
    if (share := 1 - lanes / filled) < _LEAST_WASTE:
        return None
    evidence = f"On average, only {lanes * width:.3g} of a warp's {width} threads are active."
    return Seen(evidence, kernel.gain({"vector": share}, {}))


def _no_matrix_units(kernel: Kernel) -> Seen | None:
    """A product is long runs of multiply-adds, on values that are loaded and used many times."""
    counters, loads = kernel.facts.counters, kernel.local_loads
    terms = {**formula_from("fp32", counters), **formula_from("fp16", counters)}
    flops = sum(weight * counters[name] for name, weight in terms.items())
    fused = sum(weight * counters[name] for name, weight in terms.items() if "fma" in name.lower())
    peak = dict(kernel.launch.gpu.peaks.flops_per_second).get("matrix16")
    loading = loads.get("shared", 0) + loads.get("l1", 0) * (1 - _local_share(kernel))
    is_product = (
        fused >= 0.9 * flops >= 128 * kernel.blocks * kernel.threads > 0
        and flops >= 4 * kernel.measured.get("l2_bytes", math.inf)
        and loading >= max(loads.get("memory", 0), 0.2)
    )
    if not (peak and is_product) or loads.get("matrix", 1) >= _USES_MATRIX_UNITS:
        return None
    evidence = (
        f"{fused / flops:.0%} of its arithmetic is multiply-adds on reused data, in the vector "
        f"units at {rate(1e9 * flops / kernel.facts.measured_ns)}. The matrix units stand idle, "
        f"and can do {rate(peak)} in 16 bits."
    )
    return Seen(evidence, 1 - max(loads.get("memory", 0), kernel.share_of_peak(flops, peak)))


def _is_long(kernel: Kernel) -> bool:
    facts = kernel.facts
    if kernel.is_diagnosed:
        return facts.measured_ns >= _BRIEF_NS
    return facts.shortest_ns >= (LONG_NS if facts.launches >= _FEWEST_LAUNCHES else _SURELY_LONG_NS)


def _is_held_up(kernel: Kernel) -> bool:
    loads = kernel.local_loads
    is_idle = kernel.is_diagnosed and max(loads.values()) < _IDLE
    return is_idle and loads["matrix"] < _USES_MATRIX_UNITS and _is_long(kernel)


def _idle_parts(kernel: Kernel) -> str:
    load, part = kernel.busiest(kernel.local_loads)
    return f"No part of the GPU is above {load:.0%} of its peak; the busiest is {PARTS[part][0]}."


def _small_grid(kernel: Kernel) -> Seen | None:
    facts, units = kernel.facts, kernel.launch.gpu.units
    if not (units and kernel.blocks and _is_long(kernel)) or 2 * facts.beside_ns > facts.gpu_ns:
        return None
    if _WAITS_BY_DESIGN.search(bare_name(kernel.launch.kernel)):
        return None
    # Half of the units may be enough to fill the memory's bandwidth.
    if (filled := kernel.blocks / units) > (0.5 if kernel.is_diagnosed else 0.25):
        return None
    evidence = (
        f"It has {counted(kernel.blocks, 'block')} for the GPU's {units} {kernel.unit_name}s, so "
        f"{units - kernel.blocks} of them stay idle for the "
        f"{duration(facts.gpu_ns / facts.launches)} that a launch takes."
    )
    return Seen(evidence, 1 - max(filled, kernel.busiest(kernel.loads)[0]))


_FOR_MORE_WARPS = {
    REGISTERS: "Use fewer registers: set __launch_bounds__, or in Triton a smaller tile or more "
    "num_warps.",
    SHARED_MEMORY: "Use less shared memory for each thread: a smaller tile, a larger block, or in "
    "Triton fewer num_stages.",
    BLOCK_SIZE: "Use blocks of 128 to 256 threads; in Triton, num_warps=4.",
}


def _occupancy(kernel: Kernel) -> Seen | None:
    launch, held = kernel.launch, kernel.occupancy
    # With fewer blocks than fit, room for more would stay empty.
    if not (held and launch.gpu.units and kernel.blocks > held.blocks * launch.gpu.units):
        return None
    unit = held.unit
    limit, share, achieved = held.limit, held.share, kernel.measured.get("occupancy")
    if 2 * kernel.threads <= unit.lanes:
        limit, share = BLOCK_SIZE, share * kernel.threads / unit.lanes
        is_certain = _is_long(kernel)
    else:
        # Some schedulers then never have a warp.
        is_certain = _is_long(kernel) and not kernel.is_diagnosed and held.warps <= SCHEDULERS / 2
    is_reached = limit == BLOCK_SIZE or 2 * (achieved or 0) >= share
    if not (is_certain or (share <= 0.5 and is_reached and _is_held_up(kernel))):
        return None
    cause = {
        REGISTERS: f"{launch.registers} a thread",
        SHARED_MEMORY: f"{amount(launch.shared_bytes)} a block",
        BLOCK_SIZE: counted(kernel.threads, "thread"),
    }[limit]
    evidence = (
        f"Limited by {limit} ({cause}), each {kernel.unit_name} runs "
        f"{held.blocks * kernel.threads:,} threads at once, where it has room for "
        f"{unit.warps * unit.lanes:,}."
    )
    # One warp that loads far ahead, as with TMA, can fill the memory's bandwidth.
    if not kernel.is_diagnosed and 2 * kernel.threads > unit.lanes:
        return Seen(evidence + _WITHOUT_COUNTERS, None, _FOR_MORE_WARPS[limit])
    if _is_held_up(kernel):
        evidence += f" {_idle_parts(kernel)}"
    loads = kernel.local_loads
    if 2 * kernel.threads <= unit.lanes:  # Full warps would also need fewer instructions.
        loads = {"memory": loads.get("memory", 0)}
    return Seen(evidence, 1 - max(share, kernel.busiest(loads)[0]), _FOR_MORE_WARPS[limit])


def _latency(kernel: Kernel) -> Seen | None:
    measured = kernel.measured
    if (
        not _is_held_up(kernel)
        or min(measured.get(name, 0) for name in ("waiting", "active")) < 0.5
    ):
        return None
    awaited = "memory or barriers" if kernel.launch.gpu.peaks.is_amd else "memory"
    evidence = f"Warps wait for {awaited} {min(measured['waiting'], 1):.0%} of their time"
    if "occupancy" in measured:
        evidence += f", at an occupancy of {measured['occupancy']:.0%}"
    return Seen(f"{evidence}. {_idle_parts(kernel)}", 1 - kernel.busiest(kernel.local_loads)[0])


def _at_limit(kernel: Kernel) -> Seen | None:
    load, part = kernel.busiest(kernel.loads)
    # Feeding full matrix units fills shared memory too, and relieving that would gain nothing.
    if kernel.loads.get("matrix", 0) >= _FULL:
        load, part = kernel.loads["matrix"], "matrix"
    # A full cache is more often a flaw than a limit.
    are_flaws_ruled_out = kernel.is_diagnosed and _is_long(kernel)
    if load < _FULL or not (are_flaws_ruled_out or part in ("memory", "matrix", "vector")):
        return None
    words, advice = PARTS[part]
    if part == "vector" and kernel.measured.get("fp64", 0) >= load:
        words, advice = "the FP64 units", "use float where it is precise enough, and 1.0f for 1.0"
    evidence = f"It runs at {load:.0%} of the peak of {words}."
    if not kernel.is_diagnosed:
        evidence += " These counters cannot tell whether all of that work is needed."
    return Seen(evidence, 1 - load, f"To gain more than that, give it less to do: {advice}.")


RULES = [
    Rule(
        "uncoalesced",
        _uncoalesced,
        GLOBAL,
        "Let neighbouring threads use neighbouring addresses: swap the indices, keep one array for "
        "each field, or transpose through shared memory.",
    ),
    Rule(
        "bank_conflicts",
        _bank_conflicts,
        SHARED,
        "Pad each row of the shared array by one element, or swizzle its index.",
    ),
    Rule(
        "spills",
        _spills,
        LOCAL,
        "Hold fewer values in a thread, and index its arrays only by constants. Loosen "
        "__launch_bounds__, or in Triton use a smaller tile or more num_warps.",
    ),
    Rule(
        "divergence",
        _divergence,
        None,
        "Let a warp's threads take the same branches and loop equally long, for example by sorting "
        "the work. In a reduction, let each thread add many values first.",
    ),
    Rule(
        "no_matrix_units",
        _no_matrix_units,
        None,
        "If it is a matrix product or a convolution, call the vendor's library or tl.dot, with "
        "16-bit or TF32 inputs.",
    ),
    Rule(
        "small_grid",
        _small_grid,
        None,
        "Divide the work into more blocks. If the kernel is a library's, try a larger batch or "
        "another layout, or run other work beside it on a second stream.",
    ),
    Rule("occupancy", _occupancy, None, ""),
    Rule(
        "latency",
        _latency,
        None,
        "Keep more loads in flight: independent or wider ones in each thread, or more warps.",
        is_last_resort=True,
    ),
    Rule("at_limit", _at_limit, None, "", is_last_resort=True),
]


def apply_rules(kernel: Kernel) -> list[tuple[Rule, Seen]]:
    """The largest gain comes first."""
    found: list[tuple[Rule, Seen]] = []
    curable = max(1 - _FIXED_NS * kernel.facts.launches / kernel.facts.gpu_ns, 0)
    for rule in RULES:
        seen = None if found and rule.is_last_resort else rule.test(kernel)
        if seen and seen.gain:
            seen = seen._replace(gain=seen.gain * curable)
        if seen and (rule.is_last_resort or seen.gain is None or seen.gain >= LEAST_GAIN):
            found.append((rule, seen))
    return sorted(found, key=lambda pair: -(pair[1].gain or 0))
