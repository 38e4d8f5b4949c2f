"""Achieved bandwidth and FLOP rate from counters, against the GPU's peaks."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from wavetap.analysis.hardware.counters import measure, measured_counters, stream
from wavetap.analysis.hardware.fetch_size import UNKNOWN_GPU, fetch_size_doubts
from wavetap.analysis.hardware.peaks import NO_PEAKS, Peaks, device_peaks
from wavetap.schema.metrics import FETCH_COUNTERS, FLOPS, PRECISIONS, QUANTITIES, formula_from
from wavetap.trace.store import Store


class Rates(NamedTuple):
    """Of a kernel's mean dispatch. None stands for what was not measured, or has no known peak."""

    kernel: str
    gpu: str
    dispatches: int
    duration_ns: float | None
    read_bytes: float | None
    written_bytes: float | None
    bytes_per_second: float | None
    peak_bytes_per_second: float | None
    bandwidth_percent: float | None
    flops: float | None
    flops_per_second: float | None
    peak_flops_per_second: float | None  # For this kernel's mix of precisions.
    flops_percent: float | None
    flops_per_byte: float | None
    l2_hit_percent: float | None
    occupancy_percent: float | None
    caveats: tuple[str, ...]  # Why a figure is absent, partial or an estimate.


class _Mean(NamedTuple):
    value: float
    per_second: float | None  # Over the dispatches that were measured, each in its own pass.


def kernel_rates(store: Store) -> Iterator[Rates]:
    """The kernels that took longest come first. Those with no known quantity are left out."""
    models, counters = measure(store), measured_counters(store)
    doubts = _doubts_by_model(store)
    useful = {name for formulas in QUANTITIES.values() for f in formulas for name in f}
    ids = ", ".join(str(counters[name]) for name in useful & counters.keys())
    for kernel, model, dispatches, duration_ns, names, values, rates in stream(
        store,
        f"""SELECT kernel, model, max(count), avg(duration_ns), list(counter), list(value),
               list(rate)
        FROM (SELECT kernel, model, counter, count(*) AS count, favg(value) AS value,
                     avg(duration_ns) AS duration_ns,
                     1e9 * fsum(value) FILTER (duration_ns > 0)
                         / sum(duration_ns) FILTER (duration_ns > 0) AS rate
              FROM measurements WHERE isfinite(value) AND counter IN ({ids or "NULL"}) GROUP BY ALL)
        GROUP BY ALL ORDER BY max(count) * avg(duration_ns) DESC, kernel, model""",
    ):
        means = {store.texts[n]: _Mean(*m) for n, *m in zip(names, values, rates, strict=True)}
        if quantities := {q: found for q in QUANTITIES if (found := _quantity(q, means))}:
            peaks = models[model]
            uses_fetch_size = any(n in FETCH_COUNTERS for n in formula_from("read_bytes", means))
            doubt = doubts.get(peaks) if uses_fetch_size else None
            rates = _rates(store.texts[kernel], peaks, dispatches, duration_ns, quantities)
            yield _with_caveats(rates, doubt, list(_flop_caveats(peaks, means)))


def _doubts_by_model(store: Store) -> dict[Peaks, str]:
    peaks = device_peaks(store)
    return {peaks.get(place, NO_PEAKS): doubt for place, doubt in fetch_size_doubts(store).items()}


def _flop_caveats(peaks: Peaks, counters: Collection[str]) -> Iterator[str]:
    formulas = {kind: formula for kind in FLOPS if (formula := formula_from(kind, counters))}
    unmeasured = [PRECISIONS[kind] for kind, _ in peaks.flops_per_second if kind not in formulas]
    if formulas and unmeasured:
        yield f"the operations leave out what was not counted: {', '.join(unmeasured)}"
    if any(f"SQ_INSTS_VALU_FMA_F{bits}" in f for f in formulas.values() for bits in (16, 32, 64)):
        yield "AMD's vector operations are an estimate: 64 lanes an instruction, and none packed"


def _with_caveats(rates: Rates, doubt: str | None, others: list[str]) -> Rates:
    reads, writes = rates.read_bytes, rates.written_bytes
    if reads is not None and reads < 0:
        doubt = "no read bytes: their counters come from runs that disagree"
    caveats = [doubt] if doubt else []
    if doubt and doubt != UNKNOWN_GPU:
        rates = rates._replace(
            read_bytes=None, bytes_per_second=None, bandwidth_percent=None, flops_per_byte=None
        )
    elif (reads is None) != (writes is None):
        way = "reads" if writes is None else "writes"
        caveats.append(f"the bandwidth is that of {way} alone, since only they were counted")
    return rates._replace(caveats=(*caveats, *others))


def _sum(terms: list[tuple[_Mean, int]]) -> _Mean | None:
    if not terms:
        return None
    rates = [mean.per_second * weight for mean, weight in terms if mean.per_second is not None]
    value = sum(mean.value * weight for mean, weight in terms)
    return _Mean(value, sum(rates) if len(rates) == len(terms) else None)


def _quantity(name: str, means: dict[str, _Mean]) -> _Mean | None:
    return _sum([(means[counter], w) for counter, w in formula_from(name, means).items()])


def _ratio(part: float | None, whole: float | None, scale: int = 1) -> float | None:
    return scale * part / whole if part is not None and whole else None


def _peak_flops(peaks: Peaks, flops: dict[str, float]) -> float | None:
    """The rate if each operation ran at the peak of its own unit."""
    known = dict(peaks.flops_per_second)
    done = {kind: count for kind, count in flops.items() if count > 0}
    if not done.keys() <= known.keys():
        return None
    return _ratio(sum(done.values()), sum(count / known[kind] for kind, count in done.items()))


def _rates(
    kernel: str, peaks: Peaks, dispatches: int, duration_ns: float | None, found: dict[str, _Mean]
) -> Rates:
    def total(*names: str) -> tuple[float | None, float | None]:
        return _sum([(found[name], 1) for name in names if name in found]) or (None, None)

    value = {name: mean.value for name, mean in found.items()}
    moved, bandwidth = total("read_bytes", "written_bytes")
    flops, flop_rate = total(*FLOPS)
    peak_flops = _peak_flops(peaks, {kind: value[kind] for kind in FLOPS if kind in value})
    has_both_ways = {"read_bytes", "written_bytes"} <= value.keys()
    lookups = total("l2_hits", "l2_misses")[0] if "l2_misses" in value else None
    return Rates(
        kernel,
        peaks.gpu,
        dispatches,
        duration_ns,
        value.get("read_bytes"),
        value.get("written_bytes"),
        bandwidth,
        peaks.bytes_per_second,
        _ratio(bandwidth, peaks.bytes_per_second, 100),
        flops,
        flop_rate,
        peak_flops,
        _ratio(flop_rate, peak_flops, 100),
        _ratio(flops, moved) if has_both_ways else None,
        _ratio(value.get("l2_hits"), lookups, 100),
        value.get("occupancy_percent"),
        (),
    )
