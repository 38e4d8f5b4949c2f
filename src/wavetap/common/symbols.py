"""Demangles, shortens and classifies the names of functions."""

import functools

from wavetap.common.native import take_text, tools


@functools.lru_cache(maxsize=1 << 14)
def demangle(symbol: str) -> str:
    name = symbol.removesuffix(".kd")  # AMD's kernel descriptor
    if not name.startswith("_Z"):
        return name
    # GCC's spelling first, as in torch.profiler and rocprofv3. It gives up on symbols longer than
    # 1024 bytes and on newer float types, which LLVM's demangler can do.
    if pointer := tools().wavetap_demangle(name.encode()):
        return take_text(pointer)
    import pycxxfilt

    try:
        return pycxxfilt.demangle(name) or name
    except ValueError:
        return name


def bare_name(name: str) -> str:
    """`void ns::scale<float>(float*)` is `scale`."""
    return take_text(tools().wavetap_bare_name(_c_text(name)))


def communicates(name: str) -> bool:
    """Whether a kernel or an operator exchanges data with other GPUs, and does little else."""
    return bool(tools().wavetap_communicates(_c_text(name)))


def _c_text(name: str) -> bytes:
    return name.replace("\0", " ").encode(errors="backslashreplace")
