"""Which rows become slices, and on which locations. The locations' names are rocprofv3's."""

from collections.abc import Callable
from dataclasses import dataclass

from wavetap.schema import rocprofv3, tables
from wavetap.schema.tables import EVENTS, Role, tables_of
from wavetap.trace.links import is_drawn
from wavetap.trace.store import NULL, Store
from wavetap.writers import WriteOptions
from wavetap.writers.otf2.definitions import Definitions, Device
from wavetap.writers.rocprofv3.agents import agent_label, read_agents
from wavetap.writers.rocprofv3.events import events_of
from wavetap.writers.timelines import host_category, report_undrawable

KEYS = ["process", "tid", "device", "slot"]
_PARADIGMS = {
    "marker": "USER",
    "openmp": "OPENMP",
    "mpi": "MPI",
    "overhead": "MEASUREMENT_SYSTEM",
    **dict.fromkeys(["cuda", "cublas", "cudnn"], "CUDA"),
    **dict.fromkeys(["hip", "hsa", "rccl", "rocdecode", "rocjpeg", "rocshmem", "hipfile"], "HIP"),
}

_PLACED = {"device_events", *(domain.table for domain in rocprofv3.DOMAINS)}


@dataclass
class Source:
    query: str  # Gives the KEYS, times, `name`, `category` and `on_nvidia`.
    count: int
    may_nest: bool
    # Given the KEYS and a lane, adds a location.
    add_location: Callable[[int, int, int, int, int], None]
    # Given `name`, `category` and `on_nvidia`, gives a region and the string of its category.
    classify: Callable[[int, int, int], tuple[int, int]]


def slice_sources(store: Store, definitions: Definitions, options: WriteOptions) -> list[Source]:
    report_undrawable(store)
    unplaced = [t.name for t in tables_of(*EVENTS, Role.SAMPLE) if t.name not in _PLACED]
    for table in ["counter_instances", *unplaced]:
        if count := store.value(f"SELECT count(*) FROM raw.{table}"):
            store.notice(f"left out of the OTF2 archive: {table}: {count:,}")
    builder = _SourceBuilder(store, definitions, options)
    return [source for source in [*builder.host(), *builder.work()] if source.count]


class _SourceBuilder:
    def __init__(self, store: Store, definitions: Definitions, options: WriteOptions) -> None:
        self._store, self._definitions, self._options = store, definitions, options
        self._agents = read_agents(store)
        text = store.text_id
        self._on_nvidia = f"""process IN (
            SELECT process FROM raw.devices WHERE vendor = {text("NVIDIA")} UNION
            SELECT process FROM raw.regions
            WHERE category IN ({text("cuda_runtime")}, {text("cuda_driver")}))"""

    def host(self) -> list[Source]:
        # A range that was started and stopped would break up the calls that it overlaps.
        is_async = f"kind IS NOT DISTINCT FROM {self._store.text_id(tables.ASYNC_RANGE)}"
        return [
            self._source(
                f"""SELECT process, tid, NULL::INTEGER AS device, 0 AS slot, start_ns, end_ns, name,
                category, false AS on_nvidia FROM raw.regions WHERE {condition}""",
                title,
                role=None,
            )
            for condition, title in [(f"NOT ({is_async})", ""), (is_async, "Ranges")]
        ]

    def work(self) -> list[Source]:
        store = self._store
        # A negative slot is a stream. On NVIDIA they say more than queues do.
        stream_first = "false" if self._options.group_by_queue else self._on_nvidia
        slot = f"""CASE WHEN {stream_first} THEN coalesce(-1 - stream, queue)
            ELSE coalesce(queue, -1 - stream) END"""

        def launched(rows: str, category: str | None, device: str, name: str, slot: str) -> str:
            return f"""SELECT process, coalesce(l.tid, w.tid) AS tid, {device} AS device,
                {slot} AS slot, start_ns, end_ns, {name} AS name,
                {store.text_id(category) if category else "category"} AS category,
                {self._on_nvidia} AS on_nvidia
                FROM ({rows}) w LEFT JOIN raw.launches l USING (process, correlation_id)"""

        none = "NULL::BIGINT"
        memory = " UNION ALL ".join(
            launched(events_of(store, domain), domain.name.lower(), "device", "label", none)
            for domain in rocprofv3.DOMAINS
            if domain.table == "memory_allocations"
        )
        kernels = launched("FROM raw.kernels", "kernel_dispatch", "device", "name", slot)
        memsets = launched("FROM raw.memsets", "memset", "device", "name", slot)
        copies = launched("FROM raw.memory_copies", "memory_copy", "dst_device", "name", none)
        events = f"FROM raw.device_events WHERE {is_drawn(store, 'device_events')}"
        return [
            self._source(kernels, "Compute on {}", "FUNCTION"),
            self._source(memsets, "Memset on {}", "DATA_TRANSFER"),
            self._source(copies, "Copy to {}", "DATA_TRANSFER"),
            self._source(memory, "Memory Operation at {}", "ALLOCATE"),
            self._source(launched(events, None, "device", "name", none), "Events on {}", "CODE"),
        ]

    def _source(self, rows: str, title: str, role: str | None) -> Source:
        """Without a role, these are the host's regions."""
        definitions, texts = self._definitions, self._store.texts

        def add_location(process: int, tid: int, device: int, slot: int, lane: int) -> None:
            place = self._device(process, device) if role else None
            parts = [] if tid == NULL and role else [f"Thread {'unknown' if tid == NULL else tid}"]
            parts += [title.format(place.label if place else "")] if title else []
            if role and slot != NULL:
                parts.append(f"Stream {-1 - slot}" if slot < 0 else f"Queue {slot}")
            parts += [f"Overlap {lane}"] if lane else []
            definitions.add_location(", ".join(parts), process, place)

        def classify(name: int, category: int, on_nvidia: int) -> tuple[int, int]:
            label = "unknown" if category == NULL else texts[category]
            paradigm = "CUDA" if on_nvidia else "HIP"
            if not role:
                paradigm = _PARADIGMS.get(label.partition("_")[0], "NONE")
                label = host_category(label)
            region = definitions.region(
                "" if name == NULL else texts[name], role or "FUNCTION", paradigm
            )
            return region, definitions.string(label)

        timed = f"""SELECT * REPLACE (greatest(start_ns, end_ns) AS end_ns) FROM ({rows})
            WHERE start_ns >= 0"""
        count = self._store.value(f"SELECT count(*) FROM ({timed})")
        return Source(timed, count, not role, add_location, classify)

    def _device(self, process: int, device: int) -> Device:
        if device == NULL:
            return Device("UNK 0", "unknown device")
        agents = self._agents[process]
        label = agent_label(agents, device, self._options.agent_index).replace(" ", "-")
        facts = agents.get(device, {})
        return Device(f"{facts.get('agent_type') or 'UNK'} {label}", facts.get("name") or label)
