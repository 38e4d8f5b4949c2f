"""Corrects the direction of copies between two AMD GPUs.

rocprofiler-sdk 1.3 calls an end the host's unless the copy's destination agent owns its memory.
So a copy to another GPU comes as one from the host. HIP names the GPU that runs the copy as the
source also when that GPU fetches the data, so a copy from another GPU comes as one to the host,
with its ends exchanged. With one GPU at both ends the SDK is right: OpenMP pins host memory so.
"""

from collections.abc import Collection

import numpy as np

from wavetap.schema.vocabulary import copy_name
from wavetap.trace.store import Columns, Store

_SENT, _FETCHED, _BETWEEN = copy_name(True, False), copy_name(False, True), copy_name(False, False)


def corrected_batch(store: Store, copies: Columns, gpus: Collection[int]) -> Columns:
    """For a capture, which a summary reads without keeping its rows."""
    source, target, name = copies["src_device"], copies["dst_device"], copies["name"]
    ends = np.array([np.asarray(source), np.asarray(target)])
    is_between = np.isin(ends, list(gpus)).all(axis=0) & (ends[0] != ends[1])
    if not is_between.any():
        return copies
    is_fetched = is_between & (name == store.text_id(_FETCHED))
    is_wrong = is_fetched | (is_between & (name == store.text_id(_SENT)))
    return copies | {
        "name": np.where(is_wrong, store.text_id(_BETWEEN), name),
        "src_device": np.ma.array(np.where(is_fetched, target, source), mask=np.ma.getmask(source)),
        "dst_device": np.ma.array(np.where(is_fetched, source, target), mask=np.ma.getmask(target)),
    }


def correct_stored(store: Store) -> None:
    """For the other formats, some of which name their agents only after their copies."""
    if _SENT not in store.texts and _FETCHED not in store.texts:
        return
    sent, fetched, between = map(store.text_id, (_SENT, _FETCHED, _BETWEEN))
    gpus = f"(SELECT process, device FROM raw.devices WHERE type = {store.text_id('GPU')})"
    store.database.execute(f"""UPDATE raw.memory_copies SET name = {between},
            src_device = if(name = {fetched}, dst_device, src_device),
            dst_device = if(name = {fetched}, src_device, dst_device)
        WHERE name IN ({sent}, {fetched}) AND src_device <> dst_device
          AND (process, src_device) IN {gpus} AND (process, dst_device) IN {gpus}""")


def corrected_in_rocpd(agents: str, strings: str) -> dict[str, str]:
    """SQLite's values for those columns of `rocpd_memory_copy`, given the run's other tables."""

    def named(*names: str) -> str:
        return f"(SELECT id FROM {strings} WHERE string IN ({', '.join(map(repr, names))}))"

    gpus = f"(SELECT id FROM {agents} WHERE type = 'GPU')"
    is_between = (
        f"src_agent_id <> dst_agent_id AND src_agent_id IN {gpus} AND dst_agent_id IN {gpus}"
    )
    is_fetched = f"{is_between} AND name_id IN {named(_FETCHED)}"
    return {
        # rocprofv3 stores the name of every direction, used or not.
        "name_id": f"""CASE WHEN {is_between} AND name_id IN {named(_SENT, _FETCHED)}
            THEN coalesce({named(_BETWEEN)}, name_id) ELSE name_id END""",
        "src_agent_id": f"CASE WHEN {is_fetched} THEN dst_agent_id ELSE src_agent_id END",
        "dst_agent_id": f"CASE WHEN {is_fetched} THEN src_agent_id ELSE dst_agent_id END",
    }
