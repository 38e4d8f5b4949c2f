"""Fills `traced_instructions` from the thread traces, raw or decoded, counting each once."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from wavetap.errors import WavetapError
from wavetap.thread_trace.traces import Executed, RawTrace, TraceKey
from wavetap.trace.store import Store
from wavetap.trace.thread_traces import raw_traces, saved_code

Engines = Sequence[RawTrace]
Name = tuple[int | None, int | None]  # An agent and a number.


def grouped_traces(store: Store) -> dict[TraceKey, Engines]:
    traces = defaultdict(list)
    for stream in sorted(raw_traces(store), key=lambda t: (t.key, t.shader_engine)):
        traces[stream.key].append(stream)
    return dict(traces)


def fill_traced_instructions(store: Store) -> None:
    """On first need, since it runs the decoder."""
    if not (store.thread_traces or store.decoded_traces) or not store.claim(
        fill_traced_instructions
    ):
        return
    selected = {process for (process,) in store.rows("SELECT process FROM raw.processes")}
    files = [file for file in store.decoded_traces if file.process in selected]
    traces, table = grouped_traces(store), _Table(store)
    already = {(f.process, *f.name) for f in files if f.has_origin and f.name}
    waiting = [engines for key, engines in traces.items() if key not in already]
    for engines, executed in decode_traces(store, waiting):
        table.add_raw(engines[0], executed)
    for file in files:
        agent, number = file.name or (None, None)
        origin = traces.get((file.process, *file.name)) if file.name else None
        dispatch_id = origin[0].dispatch_id if origin else number
        table.add(file.process, (agent, number), dispatch_id, file.rows(), file.path)


def decode_traces(
    store: Store, traces: Sequence[Engines], folder_of: Callable[[RawTrace], Path] | None = None
) -> Iterator[tuple[Engines, list[Executed]]]:
    """Whatever goes wrong in the decoder is a notice."""
    if not traces:
        return
    from wavetap.disassembly.sources import withheld_notice
    from wavetap.thread_trace.decoding import Job, Stream, decode
    from wavetap.thread_trace.library import NAME, find_decoder
    from wavetap.thread_trace.program import CodeObject

    if not (library := find_decoder(store.decoder_places, store.rocm_root)):
        where = f" in {', '.join(store.decoder_places)}" if store.decoder_places else ""
        store.notice(
            f"thread traces are kept but not decoded: no {NAME} was found{where}. Install ROCm's "
            "rocprof-trace-decoder, or name its directory with --att-library-path; then run "
            "wavetap hotspots, or wavetap convert -f att"
        )
        return
    code = {
        process: {
            saved.code_object: CodeObject(saved.path, saved.load_base, saved.load_size)
            for saved in saved_code(store, process)
        }
        for process in {engines[0].process for engines in traces}
    }
    jobs = [
        Job(
            [Stream(_stream_name(trace), trace.shader_engine, trace.read) for trace in engines],
            code[engines[0].process],
            engines[0].counters,
            folder_of(engines[0]) if folder_of else None,
            store.source_directories,
        )
        for engines in traces
    ]
    try:
        for engines, decoded in zip(traces, decode(library, jobs), strict=True):
            for problem in decoded.code_problems:
                store.notice(f"thread traces lack instructions or lines: {problem}")
            for path in decoded.withheld_sources:
                store.notice(withheld_notice(path))
            for failure in decoded.failures:
                store.notice(f"not decoded: {failure}")
            for warning in decoded.warnings:
                first = engines[0]
                store.notice(f"thread trace {first.number} of agent {first.agent}: {warning}")
            yield engines, decoded.executed
    except WavetapError as error:
        store.notice(f"thread traces are kept but not decoded: {error}")


def _stream_name(trace: RawTrace) -> str:
    place = f", trace {trace.number}, shader engine {trace.shader_engine}"
    return f"{trace.path}{'' if trace.is_loose else place}"


class _Table:
    """Files may have been renamed, so that the numbers decide what is the same trace."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._seen: dict[bytes, list[Name]] = defaultdict(list)
        for number, rows in store.rows(
            """SELECT trace, list((code_offset, hits, latency_cycles, stall_cycles, idle_cycles))
            FROM raw.traced_instructions GROUP BY process, trace"""
        ):
            self._seen[_digest(rows)].append((None, number))
        self._exported = {digest: list(names) for digest, names in self._seen.items()}

    def add_raw(self, trace: RawTrace, executed: list[Executed]) -> None:
        """Raw traces differ from each other, and only an export can have brought one already."""
        name = trace.agent, trace.number
        if not self._is_among(self._exported, name, executed):
            self._insert(trace.process, name, trace.dispatch_id, executed)

    def add(
        self, process: int, name: Name, dispatch_id: int | None, rows: list[Executed], path: Path
    ) -> None:
        if not self._is_among(self._seen, name, rows):
            self._insert(process, name, dispatch_id, rows)
        elif None in name:
            self._store.notice(f"{path}: counted once, because another input holds the same trace")

    def _is_among(self, known: dict[bytes, list[Name]], name: Name, rows: list[Executed]) -> bool:
        return any(
            all(not a or not b or a == b for a, b in zip(name, other, strict=True))
            for other in known.get(_digest_of(rows), [])
        )

    def _insert(
        self, process: int, name: Name, dispatch_id: int | None, rows: list[Executed]
    ) -> None:
        if not rows:
            return
        self._seen[_digest_of(rows)].append(name)
        columns = {
            column: self._store.column("traced_instructions", column, values)
            for column, values in zip(Executed._fields, zip(*rows, strict=True), strict=True)
        }
        self._store.insert(
            "traced_instructions", columns, process=process, trace=name[1], dispatch_id=dispatch_id
        )


def _digest_of(rows: list[Executed]) -> bytes:
    return _digest([(row.code_offset, *row[-4:]) for row in rows])


def _digest(rows: list[tuple[int, ...]]) -> bytes:
    return hashlib.blake2b("".join(sorted(map(repr, rows))).encode()).digest()
