"""Samples the GPUs' power and clocks from the launcher, so that the program pays nothing for it."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

from wavetap.plan.plan import Plan
from wavetap.schema.power import POWER_FILE, host_word

_PERIOD_S = 0.1
_DRIVERS = "/dev/nvidiactl", "/dev/kfd"
_LONGEST_WAIT_S = 1  # A driver may hang with its GPU.


class PowerSampler:
    def __init__(self, folder: Path, plan: Plan) -> None:
        self._folder, self._has_ended = folder, threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)
        # A ring must stay within its size.
        self._is_due = "power_samples" in plan.domains and not plan.when.ring_bytes
        self._is_due &= any(Path(driver).exists() for driver in _DRIVERS)

    def start(self) -> None:
        """To be called again and again. It starts once a process records."""
        if self._is_due and any(self._folder.glob("*.events")):
            self._is_due = False
            self._thread.start()

    def close(self) -> None:
        self._has_ended.set()
        if self._thread.is_alive():
            self._thread.join(_LONGEST_WAIT_S)

    def _sample(self) -> None:
        from wavetap.devices.power import gauges

        if not (found := gauges()):
            return
        host = host_word(os.uname().nodename)
        with suppress(OSError), (self._folder / POWER_FILE).open("a") as file:
            while not self._has_ended.wait(_PERIOD_S):
                for gpu, read in found.items():
                    values = (f"{value:.6g}" for value in read())
                    print(time.clock_gettime_ns(time.CLOCK_BOOTTIME), host, gpu, *values, file=file)
                file.flush()
