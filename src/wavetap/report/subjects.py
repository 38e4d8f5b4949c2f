"""What the page calls processes and devices, and how it puts their clocks on one axis."""

from collections import Counter

from wavetap.trace.processes import processes_of
from wavetap.trace.store import Store


class Subjects:
    def __init__(self, store: Store) -> None:
        ordered = sorted(processes_of(store), key=lambda process: process.order)
        self.processes = {process.number: process for process in ordered}
        self.hosts = sorted({p.host for p in self.processes.values() if p.host is not None})
        self._rank_uses = Counter(process.rank for process in self.processes.values())
        self._cpus = set(
            store.rows(
                f"SELECT process, device FROM raw.devices WHERE type = {store.text_id('CPU')}"
            )
        )
        self.shifts = self._clock_shifts()

    def process_label(self, process: int) -> str:
        _, pid, _, rank, *_ = self.processes[process]
        if rank is None:
            return "Process" if pid is None else f"Process {pid}"
        return f"Rank {rank}" if self._rank_uses[rank] == 1 else f"Rank {rank}, process {pid}"

    def device_label(self, process: int, device: int | None) -> str:
        if self.is_host(process, device):
            return "Host"
        return "GPU" if device is None else f"GPU {device}"

    def place(self, process: int, device: int | None) -> str:
        """The device, and its process if there are several."""
        label = self.device_label(process, device)
        return f"{self.process_label(process)} · {label}" if len(self.processes) > 1 else label

    def is_host(self, process: int, device: int | None) -> bool:
        return (process, device) in self._cpus or device == -1

    def shifted(self, column: str) -> str:
        """SQL for a time of the row's process, on the common axis."""
        cases = "".join(f" WHEN {p} THEN {shift}" for p, shift in self.shifts.items() if shift)
        return f"({column} + CASE process{cases} ELSE 0 END)" if cases else column

    def _clock_shifts(self) -> dict[int, int]:
        """Hosts count from their own boots, so only their wall clocks can line them up."""
        boots: dict[str | None, int] = {}
        for process in self.processes.values():
            if process.host and process.unix_offset_ns is not None:
                boots.setdefault(process.host, process.unix_offset_ns)
        first = min(boots.values(), default=0)
        return {number: boots.get(p.host, first) - first for number, p in self.processes.items()}
