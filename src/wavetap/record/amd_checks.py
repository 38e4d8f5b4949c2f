"""Refuses sampling and thread traces that AMD's GPUs cannot give, before the program starts.

The collector asks again, since the program may see other GPUs than we do.
"""

from collections.abc import Sequence

from wavetap.common.isolation import ProbeError
from wavetap.devices.amd_counters import Streaming, amd_catalogs
from wavetap.devices.amd_events import refuse_twins_on_unseen_gpus, twins_refusal
from wavetap.devices.counters import QUALIFIER, Libraries, names_for
from wavetap.devices.kfd_topology import AmdGpu
from wavetap.devices.pc_sampling import IN_USE, OFFERED, UNKNOWN, Offer, live_offers
from wavetap.errors import WavetapError
from wavetap.options.option import Notify
from wavetap.plan.hardware import PcSampling, StreamedCounters, ThreadTrace
from wavetap.plan.plan import Plan

_LAST_UNIT = _ALL_SIMDS = 0xF
_LEAST_BUFFER = 1 << 20
# For each engine. Outside these, AMD's library throws an exception in the program.
_LEAST_SHARE, _SHARE_LIMIT, _SHARE_LIMIT_OF_GFX11 = 1 << 17, 1 << 34, 1 << 29
_FOR_OTHER_ENGINES = 64 * 4096


def check_on_amd(plan: Plan, gpus: Sequence[AmdGpu], notify: Notify) -> None:
    """Without `gpus`, checks what does not depend on them."""
    hardware = plan.hardware
    if hardware.pc_sampling and gpus:
        _check_pc_sampling(hardware.pc_sampling, gpus, notify)
    if hardware.thread_trace:
        _check_thread_trace(plan, hardware.thread_trace)
        _check_traced_gpus(hardware.thread_trace, gpus)
    streamed, traced = hardware.streamed_counters, hardware.thread_trace
    groups = {
        "--spm": streamed.names if streamed else (),
        "--att-perfcounters": [name for name, _ in traced.perfcounters] if traced else (),
    }
    try:
        for option, words in groups.items():
            if words:
                _check_counters(plan, option, words)
    except ProbeError as error:
        notify(f"the counters are not checked: {error}")


def _check_pc_sampling(asked: PcSampling, gpus: Sequence[AmdGpu], notify: Notify) -> None:
    listing = list(zip(gpus, live_offers(list(gpus), reserve=False), strict=True))
    offers = [offer for _, own in listing for offer in own]
    if any(_fits(asked, offer) for offer in offers):
        return
    if unknown := next((offer for offer in offers if offer.state == UNKNOWN), None):
        notify(f"the PC sampling options are not checked: {unknown.detail}")
        return
    told = dict.fromkeys(
        f"{gpu.architecture}: {_described(offer)}" for gpu, own in listing for offer in own
    )
    raise WavetapError(
        f"no GPU offers {asked.method} PC sampling by {asked.unit} with an interval of "
        f"{asked.interval}. {'; '.join(told)}"
    )


def _unit(offer: Offer) -> str | None:
    return "time" if offer.unit == "microseconds" else offer.unit


def _fits(asked: PcSampling, offer: Offer) -> bool:
    return (
        offer.state in (OFFERED, IN_USE)
        and (offer.method, _unit(offer)) == (asked.method, asked.unit)
        and (offer.min_interval or 0) <= asked.interval <= (offer.max_interval or 0)
        and not (offer.power_of_two and asked.interval.bit_count() > 1)
    )


def _described(offer: Offer) -> str:
    if not offer.method:
        return offer.detail
    words = f"{offer.method} by {_unit(offer)}, from {offer.min_interval} to {offer.max_interval}"
    words += ", a power of two" if offer.power_of_two else ""
    return f"{words} ({offer.detail})" if offer.detail else words


def _check_counters(plan: Plan, option: str, words: Sequence[str]) -> None:
    definitions = plan.hardware.counter_definitions
    libraries = Libraries(plan.rocm_root, plan.rocm_sdk)
    if not (catalogs := amd_catalogs(libraries, definitions)):
        refuse_twins_on_unseen_gpus(option, [words], libraries, definitions)
        return
    for catalog in catalogs:
        if both := catalog.twins(names_for(catalog, words)):
            raise twins_refusal(option, both)
    distinct = {catalog.gpu.architecture: catalog for catalog in catalogs}.values()
    names = [word.partition(QUALIFIER)[0] for word in words]
    for catalog in distinct if definitions else ():
        # For its refusal of a bad definition, which would abort the program.
        catalog.fits([name for name in names if not catalog.unknown([name])])
    if option == "--spm" and (streamed := plan.hardware.streamed_counters):
        offers = [catalog.streaming() for catalog in distinct]
        _check_streaming(streamed, offers, {definition.name for definition in definitions})


def _check_streaming(asked: StreamedCounters, offers: list[Streaming], defined: set[str]) -> None:
    known = {name for offer in offers for name in offer.names}
    if not known:
        raise WavetapError("no GPU here can stream counters (--spm) with this ROCm")
    known |= defined
    if others := [word for word in asked.names if word.partition(":")[0] not in known]:
        raise WavetapError(f"--spm: no GPU here can stream {', '.join(others)}")
    spans = [span for offer in offers for span in offer.intervals]
    if asked.interval and spans and not any(a <= asked.interval <= b for a, b in spans):
        raise WavetapError("--spm-sample-interval must be from {} to {}".format(*spans[0]))


def _check_thread_trace(plan: Plan, asked: ThreadTrace) -> None:
    engines = asked.shader_engine_mask.bit_count()
    least = max(_LEAST_BUFFER, engines * _LEAST_SHARE + _FOR_OTHER_ENGINES)
    faults = {
        f"--att-target-cu must be from 0 to {_LAST_UNIT}": asked.target_cu > _LAST_UNIT,
        f"--att-simd-select must be from 0 to {_ALL_SIMDS:#x}": asked.simd_select > _ALL_SIMDS,
        "--att-shader-engine-mask must be from 0x1 to 0xffffffff": not (
            0 < asked.shader_engine_mask < 1 << 32
        ),
        f"--att-buffer-size must be at least {least} bytes": asked.buffer_size < least,
        "--att-perfcounters and --att-perfcounter-ctrl need each other": (
            bool(asked.perfcounters) != bool(asked.perfcounter_ctrl)
        ),
        "--att-no-intercept traces one shader engine; give a mask with one bit": (
            asked.no_intercept and engines > 1
        ),
        "--att cannot be used with a ring, whose size it would not keep to": plan.when.ring_bytes,
        "--att-buffer-size must be under 16 GiB for each engine": (
            asked.buffer_size >= engines * _SHARE_LIMIT
        ),
    }
    if fault := next((text for text, holds in faults.items() if holds), None):
        raise WavetapError(fault)


def _check_traced_gpus(asked: ThreadTrace, gpus: Sequence[AmdGpu]) -> None:
    if gpus and (absent := set(asked.gpu_index) - {gpu.index for gpu in gpus}):
        raise WavetapError(f"--att-gpu-index: there is no AMD GPU {min(absent)}; see wavetap avail")
    traced = {gpu.architecture for gpu in gpus if gpu.index in (asked.gpu_index or [gpu.index])}
    if asked.perfcounters and traced and not any(name.startswith("gfx9") for name in traced):
        raise WavetapError(f"counters in a thread trace need a gfx9 GPU, and not {min(traced)}")
    share = asked.buffer_size // asked.shader_engine_mask.bit_count()
    if share >= _SHARE_LIMIT_OF_GFX11 and any(name.startswith("gfx11") for name in traced):
        raise WavetapError("on gfx11, --att-buffer-size must be under 512 MiB for each engine")
