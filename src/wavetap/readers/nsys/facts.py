"""What an export says beside its events. Of the environment, only our list is kept."""

import re

from wavetap.common.native import masked_command
from wavetap.readers.importer import ImportedProcess, Row
from wavetap.readers.nsys.export import Export
from wavetap.readers.nsys.queries import ID_MASK, NVTX_TEXT, THREAD_NAME, text
from wavetap.readers.privacy import kept_variables
from wavetap.schema.environment import rank_of

_THREADS = f"SELECT t.globalTid, {text('t.nameId')} FROM {{table}}"
_NAMED_THREADS = f"SELECT t.globalTid, {NVTX_TEXT} FROM {{table}} WHERE eventType = {THREAD_NAME}"
_GPUS = """SELECT t.id?, t.name? AS name, 'sm_' || t.computeMajor? || t.computeMinor?,
    t.totalMemory?, t.smCount?, replace(t.uuid?, '-', '') FROM {table}"""
_GPU_COLUMNS = ["name", "architecture", "memory_bytes", "compute_units", "uuid"]
_ORDINALS = "SELECT t.pid?, t.cudaId?, t.gpuId? FROM {table}"
_STREAMS = "SELECT t.processId?, t.streamId, t.priority? FROM {table}"
_ARGUMENT = re.compile(r"PROCESS_0:(COMMAND|ARGUMENT_\d+)")


class Session:
    def __init__(self, export: Export) -> None:
        self._export = export
        system = export.settings("TARGET_INFO_SYSTEM_ENV")
        self.host = system.get("Hostname")
        self.start_unix_ns = self._first("TARGET_INFO_SESSION_START_TIME", "utcEpochNs")
        self.duration_ns = self._first("ANALYSIS_DETAILS", "duration")
        variables = str(system.get("DeviceEnvironment", "")).split(";")
        self._environment = dict(entry.partition("=")[::2] for entry in variables)
        launch = export.settings("META_DATA_CAPTURE")
        self._command = [str(word) for key, word in launch.items() if _ARGUMENT.fullmatch(key)]
        self._programs = dict(export.rows("PROCESSES", "SELECT globalPid >> 24, name FROM {table}"))
        self._ranks = dict(export.rows("MPI_RANKS", "SELECT globalTid >> 24, rank FROM {table}"))
        self._threads = dict(
            export.rows("ThreadNames", _THREADS) + export.rows("NVTX_EVENTS", _NAMED_THREADS)
        )
        self._gpus: dict[int, Row] = {
            gpu: dict(zip(_GPU_COLUMNS, facts, strict=True))
            for gpu, *facts in export.rows("TARGET_INFO_GPU", _GPUS)
        }
        self._ordinals = {r[:2]: r[2] for r in export.rows("TARGET_INFO_CUDA_DEVICE", _ORDINALS)}
        self._priorities = {r[:2]: r[2] for r in export.rows("TARGET_INFO_CUDA_STREAM", _STREAMS)}

    def _first(self, table: str, column: str) -> int | None:
        rows = self._export.rows(table, f"SELECT t.{column}? FROM {{table}} LIMIT 1")
        return rows[0][0] if rows else None

    def describe(self, owner: int | None, process: ImportedProcess, is_alone: bool) -> None:
        """`is_alone` if all processes are on one machine. Virtual ones each have their own pids."""
        pid = None if owner is None else owner & ID_MASK
        program = str(self._programs.get(owner) or "")
        # The kernel keeps 15 characters of a program's name. Children have commands of their own.
        launched = self._command[0].rpartition("/")[2][:15] if self._command else None
        command = self._command if launched == program.rpartition("/")[2][:15] else [program]
        process.facts |= {
            "pid": pid,
            "host": self.host if is_alone else f"{self.host} (machine {(owner or 0) >> 24})",
            "rank": self._ranks.get(owner, rank_of(self._environment)),
            "command": masked_command(command) or None,
            "start_ns": None if self.start_unix_ns is None else 0,
            "end_ns": self.duration_ns,
            "start_unix_ns": self.start_unix_ns,
        }
        for row in kept_variables(self._environment):
            process.properties.append(row)
        for tid, facts in process.known["threads"].items():
            facts["name"] = self._threads.get((owner or 0) << 24 | tid) or None
        for stream, facts in process.known["streams"].items():
            if (priority := self._priorities.get((pid, stream))) is not None:
                facts["priority"] = (int(priority) + 2**31) % 2**32 - 2**31  # Stored unsigned.
        for device, facts in process.known["devices"].items():
            if device >= 0:
                gpu = self._ordinals.get((pid, device), device)
                facts |= self._gpus.get(gpu, {}) | {"vendor": "NVIDIA"}
