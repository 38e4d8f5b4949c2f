"""Gives processes and threads ids that differ, since those of different hosts repeat."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from wavetap.schema.tables import Role, rows_of
from wavetap.trace.store import Store
from wavetap.writers.placement import Shown

# Linux's process ids end here, so the ids that we make up are nobody's.
_FIRST_SPARE_ID = 1 << 22


class Identity(NamedTuple):
    pid: int | None
    host: str | None
    rank: int | None
    tids: list[int | None]


def identities_of(store: Store) -> dict[int, Identity]:
    tids = defaultdict(list)
    threads = rows_of("process, tid", Role.SPAN)
    for process, tid in store.rows(f"SELECT DISTINCT * FROM ({threads}) ORDER BY ALL"):
        tids[process].append(tid)
    rows = sorted(store.listed("processes", "process", "pid", "host", "rank"))
    return {
        process: Identity(pid, None if host is None else store.texts[host], rank, tids[process])
        for process, pid, host, rank in rows
    }


def shown_as(identities: Sequence[Identity]) -> list[Shown]:
    """The first to have an id keeps it."""
    several_hosts = len({identity.host for identity in identities}) > 1
    uses = Counter(identity.pid for identity in identities)
    spare = itertools.count(_FIRST_SPARE_ID)
    taken: set[int] = set()

    def free(wanted: int | None) -> int:
        if wanted is None or wanted in taken or not 0 < wanted < _FIRST_SPARE_ID:
            return next(spare)
        taken.add(wanted)
        return wanted

    shown = []
    for own, pid in zip(identities, [free(own.pid) for own in identities], strict=True):
        details = [] if own.rank is None else [f"rank {own.rank}"]
        details += [own.host or ""] if several_hosts else []
        details += [f"pid {own.pid}"] if uses[own.pid] > 1 else []
        tids = {tid: pid if tid is not None and tid == own.pid else free(tid) for tid in own.tids}
        shown.append(Shown(pid, tids, ", ".join(details)))
    return shown
