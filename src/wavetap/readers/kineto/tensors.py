"""The tensors in a trace that was made with `profile_memory=True`."""

from wavetap.schema.capture import CONSTANTS
from wavetap.trace.store import Store

_FIGURES = {
    "allocated_bytes": "Total Allocated",
    "reserved_bytes": "Total Reserved",
    "wanted_bytes": "Bytes",
    "gpu": "Device Id",
}


def store_tensors(store: Store, process: int) -> None:
    if _FIGURES["reserved_bytes"] not in store.texts:
        return
    text = store.text_id
    figures = (f"max(bits) FILTER (name = {text(key)}) AS {own}" for own, key in _FIGURES.items())
    store.database.execute(f"""
        INSERT INTO raw.tensors BY NAME
        WITH told AS (
            SELECT event_id AS id, {", ".join(figures)} FROM raw.arguments
            WHERE process = {process} AND type = {CONSTANTS["value_signed"]}
              AND name IN {list(map(text, _FIGURES.values()))}
              AND bits BETWEEN -1 AND 1::BIGINT << 60
            GROUP BY event_id HAVING allocated_bytes NOT NULL)
        SELECT * EXCLUDE (id) FROM (
            SELECT id, process, start_ns AS time_ns, device, address, tid, false AS failed,
                   if(operation = {text("FREE")}, -bytes, bytes) AS change_bytes,
                   allocated_bytes, reserved_bytes
            FROM raw.memory_allocations JOIN told USING (id)
            UNION ALL
            SELECT id, process, start_ns, try_cast(gpu AS INTEGER), NULL, tid, true, wanted_bytes,
                   allocated_bytes, reserved_bytes
            FROM raw.regions JOIN told USING (id) WHERE name = {text("[OutOfMemory]")})
        WHERE device >= 0 ORDER BY time_ns, id""")
