"""One text for where a call was made: its line of Python and its operator, where known."""

from wavetap.analysis.scratch import make_table, text_of
from wavetap.trace.origins import Origin
from wavetap.trace.store import Store


def with_site(store: Store, origin: Origin) -> Origin:
    """Adds the value `site`, a text's id."""
    if not store.has_table("sites"):
        known = "SELECT coalesce(python_line, -1), coalesce(operator, -1) FROM raw"
        pairs = [
            pair
            for pair in store.rows(f"{known}.origins UNION {known}.replays ORDER BY ALL")
            if max(pair) >= 0
        ]
        columns = {
            "site_line": [line for line, _ in pairs],
            "site_operator": [operator for _, operator in pairs],
            "site": [store.text_id(_site(store, *pair)) for pair in pairs],
        }
        make_table(store, "sites", columns)
    if not store.value("SELECT count(*) FROM raw.sites"):
        return Origin(origin.joins, origin.values | {"site": "NULL::INTEGER"})
    joins = f"""{origin.joins} LEFT JOIN raw.sites
        ON site_line = coalesce({origin.values["python_line"]}, -1)
        AND site_operator = coalesce({origin.values["operator"]}, -1)"""
    return Origin(joins, origin.values | {"site": "sites.site::INTEGER"})


def _site(store: Store, line: int, operator: int) -> str:
    first, *rest = (
        text for text in (text_of(store, line), text_of(store, operator)) if text is not None
    )
    return f"{first} ({rest[0]})" if rest else first
