"""The counters of AMD's GPUs, as rocprofiler-sdk lists them."""

import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from wavetap.common.isolation import ProbeError, isolated
from wavetap.common.rocm_installs import METRICS_PATH, definitions_file, find_installs
from wavetap.devices.amd_events import Meaning, meanings, twins
from wavetap.devices.amd_formulas import definitions_text, needed_definitions, operands
from wavetap.devices.amd_passes import Fits, PassPlanner
from wavetap.devices.amd_sdk import Agent, Sdk, text
from wavetap.devices.counters import Counter, Libraries
from wavetap.devices.gpu import AMD, Gpu
from wavetap.devices.kfd_topology import live_topology, pci_address
from wavetap.errors import WavetapError
from wavetap.plan.hardware import CounterDefinition

Answer = TypeVar("Answer")

_SUBJECT = "rocprofiler-sdk"
_FACTS = """cpu_cores_count simd_count max_waves_per_simd runtime_visibility wave_front_size num_xcc
    cu_count array_count num_shader_banks simd_arrays_per_engine cu_per_simd_array simd_per_cu
    gfx_target_version max_waves_per_cu gpu_id workgroup_max_dim grid_max_dim name vendor_name
    product_name model_name node_id logical_node_id logical_node_type_id"""
_RUNTIMES = ["hsa", "hip", "rccl", "rocdecode"]


class Streaming(NamedTuple):
    """What `--spm` may ask for."""

    names: frozenset[str]
    intervals: list[tuple[int, int]]  # The least and the most cycles.


@dataclass(frozen=True)
class AmdCatalog:
    gpu: Gpu
    replays_kernels: bool
    facts: dict[str, object]  # The agent's, under the SDK's names.
    sdk: Path
    sdk_version: tuple[int, ...]
    definitions_file: Path
    built_in: dict[str, Counter]
    definitions: tuple[CounterDefinition, ...]

    @property
    def _own(self) -> list[CounterDefinition]:
        return [d for d in self.definitions if self.gpu.architecture in d.architectures]

    @cached_property
    def _by_name(self) -> dict[str, Counter]:
        added = (Counter(d.name, d.description, d.block, d.expression) for d in self._own)
        return self.built_in | {c.name: c for c in added if c.name not in self.built_in}

    @cached_property
    def _meanings(self) -> dict[str, Meaning]:
        return meanings(self.definitions_file, self.definitions)[self.gpu.architecture]

    def twins(self, names: Sequence[str]) -> list[str]:
        return twins(names, self._meanings)

    def counters(self) -> list[Counter]:
        return list(self._by_name.values())

    def unknown(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._by_name]

    def passes(self, sets: Sequence[Sequence[str]]) -> list[list[str]]:
        names = [name for names in sets for name in names]
        return self._with_verdicts(names, lambda fits: PassPlanner(self._by_name, fits).plan(sets))

    def fits(self, names: Sequence[str]) -> bool:
        return self._with_verdicts(names, lambda fits: fits(names))

    def _with_verdicts(self, names: Sequence[str], use: Callable[[Fits], Answer]) -> Answer:
        """Also tries the definitions that they need, since a bad one would abort the program."""
        needed = needed_definitions(self.definitions, names)
        for definition in needed:
            self._check(definition)
        for name in names:
            if both := self.twins([name]):
                raise WavetapError(
                    f"{name} needs {' and '.join(both)}, which are one hardware event, and "
                    "rocprofiler-sdk would abort the program; define it with one of them"
                )

        def ask(sdk: Sdk, agent: Agent) -> Answer:
            ids = sdk.counter_ids(agent)
            for definition in needed:
                if definition.name in ids:
                    sdk.describe(ids[definition.name])
            return use(
                lambda tried: (
                    not self.twins(tried) and sdk.fits(agent, [ids[name] for name in tried])
                )
            )

        try:
            return self._ask(ask, definitions_text(needed))
        except ProbeError as error:
            if not needed:
                raise
            own = ", ".join(dict.fromkeys(definition.name for definition in needed))
            raise WavetapError(f"--extra-counters: cannot define {own}: {error}") from error

    def streaming(self) -> Streaming:
        def ask(sdk: Sdk, agent: Agent) -> Streaming:
            names = (name for name, id_ in sdk.counter_ids(agent).items() if sdk.can_stream(id_))
            return Streaming(frozenset(names), sdk.stream_intervals(agent))

        return self._ask(ask)

    def _check(self, definition: CounterDefinition) -> None:
        name, architecture = definition.name, self.gpu.architecture
        if architecture not in definition.architectures:
            return
        if self.sdk_version < (1,):
            raise WavetapError("--extra-counters needs ROCm 7.0 or newer")
        if name in self.built_in:
            raise WavetapError(
                f"--extra-counters: {architecture} has a counter {name} already, and "
                "rocprofiler-sdk would measure that one; give yours another name"
            )
        if lacking := self.unknown([name for name, _ in operands(definition.expression or "")]):
            raise WavetapError(
                f"--extra-counters: {name} needs {lacking[0]}, which {architecture} does not have"
            )

    def _ask(self, question: Callable[[Sdk, Agent], Answer], definitions: str = "") -> Answer:
        def probe() -> Answer:
            os.environ[METRICS_PATH] = str(self.definitions_file.parent)
            sdk = Sdk(self.sdk, definitions)
            agents = {agent.logical_node_type_id: agent for agent in sdk.gpus()}
            return question(sdk, agents[self.gpu.index])

        return _with_last_words(probe)


def amd_catalogs(
    libraries: Libraries, definitions: Sequence[CounterDefinition] = ()
) -> list[AmdCatalog]:
    if not (path := libraries.rocm_sdk or _find_sdk(libraries.rocm_root)):
        return []

    def probe() -> list[AmdCatalog]:
        sdk = Sdk(path)
        if (version := sdk.version())[0] > 1 or version < (0, 6):
            number = ".".join(map(str, version))
            raise ProbeError(f"wavetap does not know the layouts of {_SUBJECT} {number} ({path})")
        replays = sdk.has_kernel_replay()
        lists: dict[bytes, dict[str, Counter]] = {}
        catalogs = []
        for agent in sdk.gpus():
            file = definitions_file(path, version)
            os.environ[METRICS_PATH] = str(file.parent)
            if agent.name not in lists:
                lists[agent.name] = {n: sdk.describe(i) for n, i in sdk.counter_ids(agent).items()}
            known = (path, version, file, lists[agent.name], tuple(definitions))
            catalogs.append(AmdCatalog(_gpu(agent), replays, _facts(agent), *known))
        return sorted(catalogs, key=lambda catalog: catalog.gpu.index)

    return _with_last_words(probe)


def _find_sdk(rocm_root: Path | None) -> Path | None:
    """One that the user named is asked even if the driver shows no GPU."""
    has_gpus = bool(live_topology().gpus)
    for install in find_installs(rocm_root)[: 1 if rocm_root else None]:
        if install.sdk and (has_gpus or install.is_named):
            return install.sdk
    if rocm_root:
        raise WavetapError(f"{rocm_root}: no lib/librocprofiler-sdk.so there, for --rocm-root")
    if not has_gpus:
        return None
    raise ProbeError(
        "AMD's counters need rocprofiler-sdk, and none was found; name a ROCm with --rocm-root"
    )


def _with_last_words(probe: Callable[[], Answer]) -> Answer:
    """The SDK logs why it aborts, in a line that starts with F."""
    with tempfile.TemporaryFile() as log:

        def logged() -> Answer:
            os.dup2(log.fileno(), 2)
            return probe()

        try:
            return isolated(_SUBJECT, logged)
        except ProbeError as error:
            log.seek(0)
            fatal = (line for line in log if line[:1] == b"F" and b"] " in line)
            if cause := text(next(fatal, b"")).partition("] ")[2].strip():
                raise ProbeError(f"{error}: {cause[:300]}") from error
            raise


def _gpu(agent: Agent) -> Gpu:
    return Gpu(
        vendor=AMD,
        index=agent.logical_node_type_id,
        name=text(agent.product_name or agent.name),
        architecture=text(agent.name),
        compute_units=agent.cu_count,
        memory_bytes=agent.local_mem_size,
        pci_address=pci_address(agent.domain, agent.location_id),
    )


def _facts(agent: Agent) -> dict[str, object]:
    facts: dict[str, object] = {}
    for name in _FACTS.split():
        value = getattr(agent, name)
        if name == "runtime_visibility":
            value = {runtime: value >> bit & 1 for bit, runtime in enumerate(_RUNTIMES)}
        elif name.endswith("_dim"):
            value = dict(zip("xyz", value, strict=True))
        facts[name] = text(value) if name.endswith("name") else value
    return facts
