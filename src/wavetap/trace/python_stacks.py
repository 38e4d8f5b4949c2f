"""Python stacks, and the one line of each that a user would look at."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from wavetap.trace.store import Store

# Work of a backward pass has the stack of its forward operator, and then a frame of this name.
BACKWARD = "<backward>"
# Frames without a file. One has a module's path after a dot, or else its class. The other has the
# operators that a compiler fused into the kernel.
MODULE, FUSED = "nn.Module: ", "<fused> "
_WRAPPER = re.compile(r"\.(_orig_mod|_(fsdp|checkpoint)_wrapped_module)\b")

_FRAMEWORKS = "torch|triton|cupy|cupyx|numba|numba_cuda|jax|jaxlib|tensorflow|warp|cuda|wavetap"
_PLUMBING = re.compile(
    rf"""(^|-packages/)({_FRAMEWORKS})/ | /(py)?torch/torch/  # Kineto cuts sys.path off.
    | /lib(64)?/python3\.\d+t?/(?!(site|dist)-packages/)
    | ^(contextlib|functools|runpy|threading)\.py$
    | ^<(frozen\ |eval_with_key|string>) | /torchinductor_[^/]*/ | /c[a-z2-7]{{51}}\.py$
    | /jax/_src/""",
    re.VERBOSE,
)


class Frame(NamedTuple):
    file: str | None
    line: int | None
    function: str

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.line else str(self.file)

    def __str__(self) -> str:
        return f"{self.function} ({self.place})" if self.file else self.function


Stack = Sequence[Frame]  # Outermost first.


@functools.lru_cache(1 << 14)
def is_plumbing(file: str) -> bool:
    return bool(_PLUMBING.search(file))


def own_frame(stack: Stack) -> Frame | None:
    """The innermost frame outside Python's library and the GPU frameworks, if there is one."""
    in_files = [frame for frame in reversed(stack) if frame.file]
    own = (frame for frame in in_files if not is_plumbing(str(frame.file)))
    return next(itertools.chain(own, in_files), None)


def module_of(stack: Stack) -> tuple[str, str] | None:
    """The class of the model, and the path of the innermost module in it, with a leading dot."""
    model, path = None, ""
    for frame in stack:
        if frame.file or not frame.function.startswith(MODULE):
            continue
        label = frame.function.removeprefix(MODULE)
        if label.startswith("."):
            path = _WRAPPER.sub("", label)
            if str(model).endswith("DataParallel"):
                path = re.sub(r"^\.module\b", "", path)
        elif model is None:
            model = re.sub(r"_\d+$", "", label)  # PyTorch's own traces number the instances.
        else:
            path += "." + re.sub(r"_\d+$", "", label)
    # Inside compiled code, no module is called.
    return (model or "", path) if path or model not in (None, "OptimizedModule") else None


def insert_stacks(store: Store, process: int, stacks: Mapping[int, Stack]) -> None:
    rows = (
        {"python_stack": number, "depth": depth, **frame._asdict()}
        for number, stack in stacks.items()
        for depth, frame in enumerate(stack)
    )
    while batch := list(itertools.islice(rows, 50_000)):
        store.insert_rows("python_frames", batch, process)


def stacks_of(store: Store, wanted: str = "raw.python_calls") -> Iterator[tuple[int, int, Stack]]:
    """Each stack that the rows of `wanted` name, after its process and its number."""
    texts = store.texts
    with store.database.cursor() as cursor:
        cursor.execute(
            f"""SELECT process, python_stack, file, line, function FROM raw.python_frames
            SEMI JOIN {wanted} USING (process, python_stack) WHERE function NOT NULL
            ORDER BY process, python_stack, depth"""
        )
        rows = itertools.chain.from_iterable(iter(lambda: cursor.fetchmany(10_000), []))
        for (process, number), frames in itertools.groupby(rows, lambda row: row[:2]):
            stack = [
                Frame(None if file is None else texts[file], line, texts[function])
                for _, _, file, line, function in frames
            ]
            yield process, number, stack
