import argparse
import copy
import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from wavetap.cli.options import FORMAT, STEP, add_input_options, open_inputs
from wavetap.errors import WavetapError
from wavetap.options.command_line import add
from wavetap.options.forms import one, several
from wavetap.options.option import Option
from wavetap.terminal.messages import tell, tell_notices
from wavetap.terminal.tables import print_rows

if TYPE_CHECKING:
    from wavetap.analysis.diff.series import MeasuredRun
    from wavetap.trace.store import Store

_REGRESSION, _CANNOT_JUDGE = 1, 2


def _percent(word: str) -> float:
    try:
        number = float(word.removesuffix("%"))
    except ValueError:
        number = math.nan
    if not 0 <= number < math.inf:
        raise ValueError("is not a percentage of 0 or more, such as 3")
    return number


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] BASE NEW\n       %(prog)s [options] BASE... --to NEW..."
    parser.epilog = (
        "BASE and NEW may each be a directory of several runs. With --to, each input is one run."
    )
    add_input_options(parser)
    new_runs = Option("--to", "the new runs, one input each", several("NEW", separators=None))
    gate = Option(
        "--fail-above",
        "exit 1 if the total, or a kernel, range or step with 5% of the time, is significantly "
        "slower and by more than this; exit 2 if the runs cannot be judged",
        one("PERCENT", _percent),
    )
    add(parser, FORMAT, new_runs, gate, STEP)


def _read_sides(
    arguments: argparse.Namespace, kept: Mapping[str, range]
) -> list[list["MeasuredRun"]]:
    from wavetap.analysis.diff.runs import RunReader

    def open_files(files: Sequence[Path]) -> AbstractContextManager["Store"]:
        own = copy.copy(arguments)
        own.inputs, own.is_selection_spread = files, not arguments.to
        return open_inputs(own)

    reader = RunReader(open_files, arguments.step, kept)
    if arguments.to:
        return [
            [reader.whole_run(Path(name)) for name in dict.fromkeys(side)]
            for side in (arguments.inputs, arguments.to)
        ]
    if len(arguments.inputs) != 2:
        raise WavetapError(
            f"diff takes two inputs, BASE and NEW, and got {len(arguments.inputs)}; for several "
            "runs a side, name two directories, or write BASE... --to NEW..."
        )
    return [reader.runs_in(Path(name)) for name in arguments.inputs]


def run(arguments: argparse.Namespace) -> int:
    from wavetap.analysis.diff.compare import Difference, compare
    from wavetap.analysis.diff.counters import counter_differences
    from wavetap.analysis.diff.gate import judge, mismatches
    from wavetap.analysis.diff.lengths import shared_steps
    from wavetap.cli.diff_text import caveats, counter_lines, diff_lines, regression_line
    from wavetap.trace.missing_ranks import MISSING

    base, new = _read_sides(arguments, {})
    if kept := shared_steps([*base, *new]):  # Runs are held only as sums, which cannot be cut.
        base, new = _read_sides(arguments, kept)
    comparison = compare(base, new, min((own.stop for own in kept.values()), default=0))
    counters = counter_differences(base, new, comparison.differences)
    if arguments.format == "table":
        lines = [*diff_lines(base, new, comparison.differences), *counter_lines(counters)]
        print("\n".join(lines), flush=True)
    else:
        print_rows(arguments.format, Difference._fields, [*comparison.differences, *counters])
    for line in caveats(base, new, comparison):
        tell(line)
    if (limit := arguments.fail_above) is None:
        # Other faults are told as they are read.
        absent = (fault for run in [*base, *new] for fault in run.faults if MISSING in fault)
        tell_notices([*absent, *mismatches(base, new, comparison)])
        return 0
    regressions, obstacles = judge(base, new, comparison, limit)
    if obstacles:
        tell_notices(f"cannot judge: {obstacle}" for obstacle in obstacles)
        return _CANNOT_JUDGE
    for row in regressions:
        tell(regression_line(row))
    if not regressions:
        tell(f"nothing is significantly slower by more than {limit:g}%")
    return _REGRESSION if regressions else 0
