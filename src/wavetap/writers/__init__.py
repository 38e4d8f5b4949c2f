"""Writes a trace in other formats. A format is a module here and a row in FORMATS."""

from typing import NamedTuple

from wavetap.errors import WavetapError
from wavetap.writers.placement import Placement

# A format's name and its module, which has `write(store, outputs, options)`.
# The modules are imported when needed, because the command line lists the names at every start.
FORMATS = {
    "pftrace": "wavetap.writers.perfetto",
    "rocpd": "wavetap.writers.rocpd",
    "csv": "wavetap.writers.rocprofv3.csv_files",
    "otf2": "wavetap.writers.otf2",
    "json": "wavetap.writers.rocprofv3.json_file",
    "parquet": "wavetap.writers.parquet",
    "att": "wavetap.writers.att",
}
DEVICE_NUMBERINGS = ["absolute", "relative", "type-relative"]
SUMMARY_UNITS = {"sec": 10**9, "msec": 10**6, "usec": 10**3, "nsec": 1}


def usable_format(word: str) -> str:
    """The format's name. Asked before a program runs, so that its export cannot fail on this."""
    import importlib.util

    if word.lower() == "otf2" and not importlib.util.find_spec("_otf2"):
        raise WavetapError("writing OTF2 needs the otf2 package: run pip install otf2")
    return word.lower()


class WriteOptions(NamedTuple):
    group_by_queue: bool = False
    agent_index: str = "relative"
    annotate_args: bool = False
    omits_kernel_trace: bool = False  # Kernels were traced only for their counters or samples.
    show_progress: bool = False
    placement: Placement | None = None  # Not needed for one store with one clock.


class StatisticsOptions(NamedTuple):
    """Named after rocprofv3's options."""

    stats: bool = False
    summary: bool = False
    summary_per_domain: bool = False
    summary_groups: tuple[str, ...] = ()
    summary_output_file: str = "stderr"
    summary_units: str = "nsec"

    @property
    def has_summaries(self) -> bool:
        return self.summary or self.summary_per_domain or bool(self.summary_groups)

    @property
    def are_wanted(self) -> bool:
        return self.stats or self.has_summaries
