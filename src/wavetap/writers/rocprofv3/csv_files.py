"""Writes rocprofv3's CSV files: one for each domain that has events, and the agents."""

from collections import Counter
from typing import NamedTuple

from wavetap.common.csv_text import quoted
from wavetap.common.progress import Advance, progress
from wavetap.schema import rocprofv3, rocprofv3_agents
from wavetap.schema.rocprofv3 import Domain
from wavetap.trace.deferred import complete_tables
from wavetap.trace.store import Store
from wavetap.trace.views import COUNTER_TOTALS
from wavetap.writers import WriteOptions
from wavetap.writers.output import Outputs
from wavetap.writers.rocprofv3 import events
from wavetap.writers.rocprofv3.agents import agent_label, device_value, read_agents
from wavetap.writers.rocprofv3.correlations import Correlations
from wavetap.writers.rocprofv3.lines import Value, bits_value, real_of, text_value, write_lines
from wavetap.writers.rocprofv3.symbols import Symbols

_PID, _GUID = "Process_Id", "Guid"


class _File(NamedTuple):
    name: str
    rows: str  # A query, which the columns know as `e`.
    columns: dict[str, Value | str]  # A text stands for itself.
    order: str


def write(store: Store, outputs: Outputs, options: WriteOptions) -> None:
    complete_tables(store, "pc_samples")
    layout = _Layout(store, options.agent_index)
    files = [*map(layout.trace_file, rocprofv3.DOMAINS), layout.counter_file()]
    files += map(layout.sample_file, events.SAMPLING_METHODS)
    counts = {file.name: events.counts_by_process(store, file.rows) for file in files}
    if options.omits_kernel_trace:
        counts[f"{rocprofv3.KERNELS.file}_trace"] = {}
    totals: Counter[int] = sum(map(Counter, counts.values()), Counter())
    processes = sorted(totals or layout.pids)
    owner = layout.owner_columns(processes)
    with progress("Writing CSV", totals.total(), options.show_progress) as advance:
        for file in files:
            outputs.replaces(f"{file.name}.csv")
            if counts[file.name]:
                _write_file(store, outputs, file._replace(columns=file.columns | owner), advance)
    for name in [*(domain.file for domain in rocprofv3.DOMAINS), "domain"]:
        outputs.goes_with_set(f"{name}_stats.csv")
    with outputs.open("agent_info.csv") as output:
        output.write("".join(f"{line}\n" for line in layout.agent_lines(processes)).encode())
    events.notice_left_out(store, "the CSV files", ["device_events", "samples"])


def _write_file(store: Store, outputs: Outputs, file: _File, advance: Advance) -> None:
    cells = (cell if isinstance(cell, Value) else quoted(cell) for cell in file.columns.values())
    parts = [part for cell in cells for part in (cell, ",")]
    parts[-1] = "\n"
    with outputs.open(f"{file.name}.csv") as output:
        output.write(f"{','.join(map(quoted, file.columns))}\n".encode())
        for rows in events.ordered_pieces(store, file.rows, file.order):
            write_lines(store, parts, f"FROM {rows} {file.order}", output, advance)


def _counter_text(bits: int) -> str:
    """rocprofv3's spelling, unless that would round the value."""
    value = real_of(bits)
    text = f"{value:.6f}" if value >= 1 else f"{value:.8e}"
    return text if float(text) == value else repr(value)


def _numbers(**columns: str) -> dict[str, Value | str]:
    return {title: Value(sql) for title, sql in columns.items()}


_TIMES = _numbers(Start_Timestamp="e.start_ns", End_Timestamp="e.end_ns")
_CORRELATION = _numbers(Correlation_Id="e.shown_id")
_RESOURCES = _numbers(
    LDS_Block_Size="e.shared_bytes",
    Scratch_Size="e.local_bytes",
    VGPR_Count="e.registers",
    Accum_VGPR_Count="e.accum_registers",
    SGPR_Count="e.scalar_registers",
)


class _Layout:
    def __init__(self, store: Store, numbering: str) -> None:
        self._store = store
        self._numbering = numbering
        self._agents = read_agents(store)
        self._symbols = Symbols(store)
        self._correlations = Correlations(store)
        self.pids: dict[int, int] = dict(
            store.rows("SELECT process, coalesce(pid, 0) FROM raw.processes")
        )
        self._pid = Value("e.process", lambda process: str(self.pids[process]))

    def owner_columns(self, processes: list[int]) -> dict[str, Value | str]:
        """What it takes to tell these processes apart in one file."""
        columns: dict[str, Value | str] = {_PID: self._pid} if len(processes) > 1 else {}
        if len({self.pids[process] for process in processes}) < len(processes):
            columns[_GUID] = Value("e.process", lambda process: f'"process {process}"')
        return columns

    def agent_lines(self, processes: list[int]) -> list[str]:
        def cell(value: int | str | None) -> str:
            return "" if value is None else quoted(value) if isinstance(value, str) else str(value)

        tables = {
            process: [
                [cell(facts.get(column)) for column in rocprofv3_agents.COLUMNS]
                for facts in self._agents[process].values()
            ]
            for process in processes
        }
        if all(table == tables[processes[0]] for table in tables.values()):
            tables = {process: tables[process] for process in processes[:1]}
        owner = self.owner_columns(list(tables))
        titles = [*map(str.title, rocprofv3_agents.COLUMNS), *owner]
        spellers = [value.spell for value in owner.values() if isinstance(value, Value)]
        return [",".join(map(quoted, titles))] + [
            ",".join([*cells, *(spell(process) for spell in spellers if spell)])
            for process, table in tables.items()
            for cells in table
        ]

    def _text(self, sql: str) -> Value:
        return text_value(self._store, sql, quoted)

    def _agent(self, sql: str) -> Value:
        def spell(process: int, device: int) -> str:
            return quoted(agent_label(self._agents[process], device, self._numbering))

        return device_value(sql, spell, '""')

    def trace_file(self, domain: Domain) -> _File:
        rows, label = events.events_of(self._store, domain), self._text("e.label")
        rows = (
            self._correlations.of_regions
            if domain.table == "regions"
            else self._correlations.of_work
        )(rows)
        columns: dict[str, Value | str]
        if domain.table == "regions":
            columns = {
                "Domain": text_value(
                    self._store, "e.category", lambda text: quoted(rocprofv3.kind_of(text))
                ),
                "Function": label,
                _PID: self._pid,
                "Thread_Id": Value("e.tid"),
                **_CORRELATION,
                **_TIMES,
            }
        elif domain == rocprofv3.KERNELS:
            rows, columns = self._symbols.completed(rows), self._kernel_columns()
        elif domain == rocprofv3.COPIES:
            columns = {
                "Kind": domain.name,
                "Direction": label,
                "Stream_Id": Value("e.stream"),
                "Source_Agent_Id": self._agent("e.src_device"),
                "Destination_Agent_Id": self._agent("e.dst_device"),
                **_CORRELATION,
                **_TIMES,
            }
        else:
            columns = {"Kind": domain.name, "Operation": label, "Agent_Id": self._agent("e.device")}
            if domain == rocprofv3.SCRATCH_MEMORY:
                rows = events.with_scratch_flags(self._store, rows)
                columns |= _numbers(Queue_Id="e.queue", Thread_Id="e.tid", Alloc_Flags="e.flags")
                columns |= _TIMES | _numbers(Allocation_Size="e.bytes")
            elif domain == rocprofv3.ALLOCATIONS:
                rows = self._without_implied_owners(rows)
                columns["Allocation_Size"] = Value("e.bytes")
                columns["Address"] = bits_value("e.address", '"0x{:016x}"'.format)
                columns |= _CORRELATION | _TIMES
            else:
                columns |= _numbers(Stream_Id="e.stream", Bytes="e.bytes", Value="e.value")
                columns |= _CORRELATION | _TIMES
        return _File(f"{domain.file}_trace", rows, columns, events.order_of(domain))

    def _without_implied_owners(self, rows: str) -> str:
        """rocprofv3 gives a free no agent. Ours has one only if no allocation tells it."""
        is_free = f"operation = {self._store.text_id('FREE')}"
        follows_allocation = f"""NOT lag({is_free})
            OVER (PARTITION BY process, address ORDER BY if({is_free}, start_ns, end_ns), id)"""
        return f"""SELECT * REPLACE (if({is_free} AND {follows_allocation}, NULL, device) AS device)
            FROM ({rows})"""

    def _kernel_columns(self) -> dict[str, Value | str]:
        return {
            "Kind": rocprofv3.KERNELS.name,
            "Agent_Id": self._agent("e.device"),
            **_numbers(
                Queue_Id="e.queue",
                Stream_Id="e.stream",
                Thread_Id="e.tid",
                Dispatch_Id="e.dispatch_id",
            ),
            "Kernel_Id": self._symbols.kernel_id,
            "Kernel_Name": self._text("e.name"),
            **_CORRELATION,
            **_TIMES,
            **_RESOURCES,
            **{f"Workgroup_Size_{axis.upper()}": Value(f"e.block_{axis}") for axis in "xyz"},
            **{f"Grid_Size_{axis.upper()}": Value(f"e.threads_{axis}") for axis in "xyz"},
        }

    def counter_file(self) -> _File:
        kernels = self._symbols.completed(self._correlations.of_work("FROM raw.kernels"))
        rows = f"""SELECT k.*, c.name AS counter, c.value FROM ({COUNTER_TOTALS}) c
            JOIN ({kernels}) k ON k.id = c.kernel_event_id
            WHERE c.value NOT NULL"""
        columns = {
            **_CORRELATION,
            "Dispatch_Id": Value("e.dispatch_id"),
            "Agent_Id": self._agent("e.device"),
            "Queue_Id": Value("e.queue"),
            _PID: self._pid,
            **_numbers(Thread_Id="e.tid", Grid_Size="e.threads_x * e.threads_y * e.threads_z"),
            "Kernel_Id": self._symbols.kernel_id,
            "Kernel_Name": self._text("e.name"),
            "Workgroup_Size": Value("e.block_x::BIGINT * e.block_y * e.block_z"),
            **_RESOURCES,
            "Counter_Name": self._text("e.counter"),
            "Counter_Value": bits_value("e.value", _counter_text),
            **_TIMES,
        }
        return _File("counter_collection", rows, columns, f"{events.IN_ORDER}, e.counter")

    def sample_file(self, method: str) -> _File:
        columns = {
            "Sample_Timestamp": Value("e.time_ns"),
            "Exec_Mask": bits_value("e.exec_mask"),
            "Dispatch_Id": Value("e.dispatch_id"),
            "Instruction": self._text("e.instruction"),
            "Instruction_Comment": self._text("e.comment"),
            **_CORRELATION,
        }
        if method == "stochastic":
            columns |= {
                "Wave_Issued_Instruction": Value("e.issued"),
                "Instruction_Type": self._text("e.instruction_type"),
                "Stall_Reason": self._text("e.stall_reason"),
                "Wave_Count": Value("e.wave_count"),
            }
        rows = self._correlations.of_work(events.samples_of(method))
        return _File(f"pc_sampling_{method}", rows, columns, events.SAMPLES_IN_ORDER)
