"""What each GPU drew after the warm-up, whether it lowered its clock, and its page faults."""

from collections.abc import Mapping

from wavetap.analysis.hardware.peaks import NO_PEAKS, Peaks, device_facts
from wavetap.analysis.results import Power, WorkTotal
from wavetap.schema import power
from wavetap.trace.store import Store

_LEAST_SAMPLES = 3


def power_use(
    store: Store, windows: str, peaks: Mapping[tuple[int, int], Peaks]
) -> dict[tuple[int, int], Power]:
    if not any(name in store.texts for name in power.UNITS):
        return {}
    names = {"watts": power.POWER, "mhz": power.CLOCK, "celsius": power.TEMPERATURE}
    names |= {"by_power": power.BY_POWER, "by_heat": power.BY_HEAT}
    values = (f"max(value) FILTER (name = {store.text_id(v)}) AS {k}" for k, v in names.items())
    is_throttled = "(by_power > 0 OR by_heat > 0) IS TRUE"
    limits = device_facts(store, power.LIMITS)
    return {
        (process, device): Power._make(
            [
                *figures,
                (peaks.get((process, device), NO_PEAKS).top_hz or 0) / 1e6,
                *(limits.get((process, device, name)) for name in power.LIMITS),
            ]
        )
        for process, device, *figures in store.rows(f"""
            SELECT process, device, avg(watts), avg(mhz), max(celsius),
                   avg(({is_throttled})::INTEGER),
                   avg(mhz) FILTER ({is_throttled}), (2 * sum(by_heat) > sum(by_power)) IS TRUE
            FROM (SELECT process, device, time_ns, {", ".join(values)}
                  FROM raw.samples JOIN {windows} USING (process)
                  WHERE time_ns BETWEEN from_ns AND to_ns AND isfinite(value) GROUP BY ALL)
            GROUP BY ALL HAVING count(coalesce(watts, mhz)) >= {_LEAST_SAMPLES}""")
    }


def page_faults(store: Store, windows: str) -> dict[tuple[int, int], WorkTotal]:
    if "page_fault" not in store.texts:
        return {}
    return {
        (process, device): WorkTotal(count, total_ns, start_ns=start_ns, end_ns=end_ns)
        for process, device, count, total_ns, start_ns, end_ns in store.rows(f"""
            SELECT process, device, count(*), sum(end_ns - start_ns), min(start_ns), min(end_ns)
            FROM raw.device_events JOIN {windows} USING (process)
            WHERE category = {store.text_id("page_fault")} AND end_ns >= start_ns
              AND start_ns BETWEEN from_ns AND to_ns GROUP BY ALL""")
    }
