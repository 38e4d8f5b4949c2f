"""What each stack of a call or a tensor says, as `raw.python_lines`."""

from collections import defaultdict

import numpy as np

from wavetap.trace.python_stacks import BACKWARD, FUSED, module_of, own_frame, stacks_of
from wavetap.trace.store import Store

_STACKS = """(SELECT process, python_stack FROM raw.python_calls
    UNION ALL SELECT process, python_stack FROM raw.tensors)"""
_COLUMNS = "process python_stack python_line fused is_backward is_setup module".split()  # noqa: SIM905
_SETTING_UP = {"__init__", "_apply", "from_pretrained", "load_state_dict", "_init_group"}


def store_lines(store: Store) -> None:
    store.database.execute(
        """CREATE OR REPLACE TABLE raw.python_lines (process INTEGER, python_stack BIGINT,
        python_line INTEGER, fused INTEGER, is_backward INTEGER, is_setup INTEGER,
        module INTEGER)"""
    )

    def text_id(text: str | None) -> int:
        return store.text_id(text) if text else -1

    rows, modules, models = [], [], defaultdict(set)
    for process, number, stack in stacks_of(store, _STACKS):
        frame, functions = own_frame(stack), {frame.function for frame in stack}
        fused = next((f.removeprefix(FUSED) for f in functions if f.startswith(FUSED)), None)
        flags = BACKWARD in functions, not functions.isdisjoint(_SETTING_UP)
        rows.append([process, number, text_id(frame and frame.place), text_id(fused), *flags])
        modules.append(module := module_of(stack))
        if module and all(module):
            models[process].add(module[0])
    # Two models may have a module of the same path.
    for row, module in zip(rows, modules, strict=True):
        model, path = module or ("", "")
        needs_model = len(models[row[0]]) > 1 or not path[1:2].isalpha()
        row.append(text_id((model * needs_model + path).lstrip(".")))
    if rows:
        columns = np.ma.masked_less(np.array(rows, np.int64).T.copy(), 0)
        store.insert("python_lines", dict(zip(_COLUMNS, columns, strict=True)))
