"""Whether a range costs more as a program's NVTX names grow in number."""

from functools import partial

import nvidia
from harness import PROGRAMS, WAVETAP, Settings, medians, reported, run, verdict

CASES = ["plain", "registered", "categories", "domains", "unpopped"]


def main(settings: Settings) -> None:
    program, sizes = settings.directory / "distinct_names", settings.sizes(0.01, 1)
    includes = [f"-I{root}/cu13/include" for root in nvidia.__path__]
    run("cc", "-O2", *includes, PROGRAMS / "distinct_names.c", "-o", program, "-ldl")

    def cost(case: str, size: int) -> float:
        return reported(
            run(*WAVETAP, "record", "-d", settings.new_output(), "--", program, case, size)
        )

    for case in CASES:
        cases = {f"{case}, {size:,} names": partial(cost, case, size) for size in sizes}
        fewest, *_, most = medians(cases, settings.rounds or 3, "ns").values()
        verdict(f"{case}: a range among the most names over the fewest", most / fewest, at_most=5)
