"""The forms of a kernel's name."""

from dataclasses import dataclass

import numpy as np

from wavetap.common.symbols import bare_name
from wavetap.trace.links import link_launches
from wavetap.trace.origins import find_origins
from wavetap.trace.store import Store


@dataclass(frozen=True)
class Naming:
    kernel_rename: bool = False
    mangled_kernels: bool = False
    truncate_kernels: bool = False


def apply_naming(store: Store, naming: Naming, processes: range) -> None:
    """Rewrite `kernels.name` in those processes. The other two name columns stay."""
    chosen = f"k.process >= {processes.start} AND k.process < {processes.stop}"
    if naming.mangled_kernels:
        store.database.execute(
            f"UPDATE raw.kernels k SET name = coalesce(mangled_name, name) WHERE {chosen}"
        )
    elif naming.truncate_kernels:
        names = [
            row[0]
            for row in store.rows("SELECT DISTINCT demangled_name FROM raw.kernels ORDER BY 1")
        ]
        bare = [store.text_id(bare_name(store.texts[name])) for name in names]
        with store.database.cursor() as cursor:
            cursor.register("short", {"long": np.array(names, int), "bare": np.array(bare, int)})
            cursor.execute(
                "UPDATE raw.kernels k SET name = bare FROM short "
                f"WHERE demangled_name = long AND {chosen}"
            )
    if naming.kernel_rename:
        link_launches(store)
        find_origins(store)
        store.database.execute(
            f"""UPDATE raw.kernels k SET name = range WHERE range IS NOT NULL AND {chosen};
            UPDATE raw.kernels k SET name = l.range FROM raw.launches l
            WHERE (l.process, l.correlation_id) = (k.process, k.correlation_id)
              AND l.range IS NOT NULL AND {chosen};
            UPDATE raw.kernels k SET name = r.range FROM raw.replays r
            WHERE r.id = k.id AND r.range IS NOT NULL AND {chosen}"""
        )
