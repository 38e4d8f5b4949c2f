"""An option of any command, and the values that one run's options have."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from wavetap.errors import WavetapError
from wavetap.options.forms import NEVER_RELEASED, SWITCH, Form

Notify = Callable[[str], None]
Values = dict[str, Any]  # By Option.key. What the user did not give is absent.


class Option(NamedTuple):
    spellings: str  # The first long one is its name.
    help: str
    form: Form = SWITCH
    variable: str | None = None  # Without ROCPROF_.
    default: Any = None
    is_own: bool = False  # rocprofv3 does not have it.
    only: Literal["launch", "attach", "file", "variable"] | None = None
    is_refused: bool = False
    is_required: bool = False
    own_key: str | None = None  # If it is not kept under its name.

    @property
    def name(self) -> str:
        return next(word for word in self.spellings.split() if word.startswith("--"))

    @property
    def key(self) -> str:
        return self.own_key or key_of(self.name)

    def read(self, words: Sequence[str], source: str, hint: str = "") -> Any:
        """`source` is where the user wrote the words, for an error's message."""
        try:
            value = self.form.read(words)
        except ValueError as error:
            raise WavetapError(f"{source} {error}{hint}") from error
        if self.is_refused and value:
            raise WavetapError(f"{source} {NEVER_RELEASED}")
        return value


class Group(NamedTuple):
    title: str
    description: str
    options: Sequence[Option]


class Settings:
    """One run's values, with the table's defaults behind them."""

    def __init__(self, given: Values, table: Mapping[str, Option]) -> None:
        self.given, self._table = given, table

    def __getitem__(self, key: str) -> Any:
        return self.given.get(key, self._table[key].default)

    def named(self, *keys: str) -> list[str]:
        """The names of those that are given, and not false, empty or 0."""
        options = [self._table[key] for key in keys if self.given.get(key)]
        return [option.key if option.only == "file" else option.name for option in options]


def key_of(spelling: str) -> str:
    return spelling.strip().lstrip("-").replace("-", "_").lower()
