"""Which ranks of a job are recorded. Each process applies the choice, in native/core/ranks.cpp."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wavetap.errors import WavetapError
from wavetap.schema.environment import (
    CHOSEN_RANKS_SETTING,
    KEPT_VARIABLES,
    RANK_VARIABLES,
    RANK_VARIABLES_SETTING,
    rank_and_size,
    rank_of,
)

_LAUNCHERS = r"mpirun|mpiexec|srun|torchrun|deepspeed|accelerate|torch\.distributed"


class Ranks(NamedTuple):
    spans: tuple[range, ...] = ()  # None at all stands for every rank.
    names: tuple[str, str] | None = None  # Of the rank and size variables, if the user gave them.

    def variables(self) -> dict[str, str]:
        """What the program's environment needs for this choice."""
        if not self.spans and not self.names:
            return {}
        pairs = [self.names] if self.names else RANK_VARIABLES
        return {
            CHOSEN_RANKS_SETTING: ",".join(f"{span[0]}:{span[-1]}" for span in self.spans),
            RANK_VARIABLES_SETTING: ",".join(map(":".join, pairs)),
            "WAVETAP_KEPT_VARIABLES": ",".join([*KEPT_VARIABLES, *(self.names or ())]),
        }

    def leaves_out(self, environment: Mapping[str, str]) -> bool:
        rank = rank_of({**environment, **self.variables()})
        return bool(self.spans) and rank is not None and not any(rank in s for s in self.spans)

    def check_against(self, environment: Mapping[str, str], command: Sequence[str]) -> None:
        """Refuses a rank that the job of this environment does not have."""
        if not self.spans or any(re.search(rf"(^|/)({_LAUNCHERS})\b", word) for word in command):
            return  # A launcher further inside makes a job of another size.
        _, size = rank_and_size({**environment, **self.variables()}) or (0, None)
        highest = max(span[-1] for span in self.spans)
        if size is not None and 0 < size <= highest:
            raise WavetapError(
                f"--profile-mpi-ranks names rank {highest}, but the job's size is {size}; if the "
                "program starts ranks of its own, name their variables with "
                "--mpi-world-rank-variable and --mpi-world-size-variable"
            )


def choose_ranks(listed: str | None, rank_name: str | None, size_name: str | None) -> Ranks:
    if bool(rank_name) != bool(size_name):
        raise WavetapError(
            "--mpi-world-rank-variable and --mpi-world-size-variable must be given together"
        )
    for name in filter(None, [rank_name, size_name]):
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            raise WavetapError(f"{name!r} is not the name of an environment variable")
    spans = tuple(map(_span, listed.split(","))) if listed is not None else ()
    return Ranks(spans, (rank_name, size_name) if rank_name and size_name else None)


def _span(item: str) -> range:
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", item)
    if not found or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
        raise WavetapError(
            f"--profile-mpi-ranks: {item!r} is not a rank or a rising span; write it like 0-3,8"
        )
    return span
