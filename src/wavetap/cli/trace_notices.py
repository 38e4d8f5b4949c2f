"""Tells what a trace lacks."""

from typing import TYPE_CHECKING

from wavetap.terminal.messages import tell, tell_notices

if TYPE_CHECKING:
    from wavetap.trace.store import Store


def tell_about_trace(store: "Store") -> None:
    """Its notices. If it is incomplete, one line stands for all that `check` would list."""
    warning = store.completeness.warning()
    tell_notices(n for n in store.notices if not warning or n not in store.completeness.by_notice)
    if warning:
        tell(warning)
