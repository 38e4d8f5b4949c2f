"""Says why a file that looks like a trace is not read."""

from collections.abc import Iterable
from pathlib import Path

from wavetap.readers.chrome_format import Writer, writer_of
from wavetap.trace.completeness import Remark

_NSIGHT = "only Nsight Systems reads this; run nsys export --type sqlite"
_TIMELINE = "wavetap does not read timelines in {}; give the trace that it was made from"
_BY_ENDING = {
    **dict.fromkeys([".nsys-rep", ".qdrep", ".qdstrm"], _NSIGHT),
    **dict.fromkeys([".pftrace", ".perfetto-trace"], _TIMELINE.format("Perfetto's format")),
    ".otf2": _TIMELINE.format("OTF2"),
    ".ncu-rep": "only Nsight Compute reads this",
    ".xplane.pb": "wavetap does not read the traces of JAX and TensorFlow",
}
_TRACE_SUFFIXES = {".json", ".db", ".sqlite", ".rpd", ".csv", ".parquet", ".events", ".wavetap"}
_PACKINGS = (".zst", ".xz", ".bz2", ".lz4", ".zip", ".tar", ".tgz", ".7z")


def why_unread(path: Path, head: bytes, gzip_damage: str | None) -> Remark | None:
    """For a file of no known format. It is a fault if the file may have been one of the trace's."""
    name = path.name.removesuffix(".gz")
    is_named_so = Path(name).suffix in _TRACE_SUFFIXES
    if cause := next((text for end, text in _BY_ENDING.items() if name.endswith(end)), None):
        return Remark(cause, is_fault=False)
    if gzip_damage:
        return Remark(gzip_damage, is_fault=is_named_so)
    if writer_of(path, head) is Writer.ANOTHER:
        return Remark("it is in Chrome's format, but not from PyTorch", is_fault=False)
    if name.endswith(_PACKINGS) and (
        _TRACE_SUFFIXES.intersection(path.suffixes) or "trace" in name
    ):
        return Remark("wavetap unpacks only gzip; unpack this first", is_fault=False)
    if is_named_so and not head:
        return Remark("the file is empty", is_fault=False)
    if is_named_so and not head[:16].strip(b"\0"):
        return Remark("damaged: the file begins with zeros")
    return None


def is_twin(path: Path, read: Iterable[Path]) -> bool:
    """Whether it is another form of a trace that is read, as `run.nsys-rep` is of `run.sqlite`."""
    ending = next((end for end in _BY_ENDING if path.name.endswith(end)), None)
    if not ending:
        return False
    stem = str(path).removesuffix(ending)
    prefix = stem.removesuffix("_results")
    starts = (f"{stem}.", f"{prefix}.wavetap/", f"{prefix}_agent_info.", f"{prefix}_processes.")
    return any(str(other).startswith(starts) for other in read)
