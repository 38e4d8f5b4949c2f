"""rocprofv3-avail's syntax and output, which scripts parse, over either vendor's counters."""

import argparse
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import starmap

from wavetap.cli.counter_listing import check_each_gpu, dimensions_text
from wavetap.devices.amd_counters import AmdCatalog, Streaming
from wavetap.devices.counter_catalogs import counter_catalogs
from wavetap.devices.counters import Counter, CounterCatalog, Libraries
from wavetap.devices.gpu import Gpu
from wavetap.devices.kfd_topology import live_topology
from wavetap.devices.pc_sampling import UNAVAILABLE, live_offers
from wavetap.errors import WavetapError
from wavetap.options.command_line import add
from wavetap.options.forms import number, several
from wavetap.options.option import Option
from wavetap.plan.hardware import CounterDefinition
from wavetap.terminal.messages import printable, tell

_LISTS = {
    "--agent": "basic facts of each GPU",
    "--pmc": "the names of the counters; the default",
    "--spm": "the names of the counters that can be streamed",
    "--spm-config": "the GPUs that can stream counters",
    "--pc-sampling": "the GPUs that can take PC samples",
}
_DETAILS = {
    "--pmc": "these counters, or all",
    "--spm": "these counters that can be streamed, or all",
    "--spm-config": "the intervals for streamed counters",
    "--pc-sampling": "the configurations for PC sampling",
}
_UNITS = {"microseconds": "time", "cycles": "cycle"}
_WIDTH_IN_A_PIPE = 120

Rows = Mapping[str, object]


def configure(parser: argparse.ArgumentParser) -> None:
    add(parser, Option("-d --device", "only this GPU, from 0", number()))
    parser.set_defaults(print_help=parser.print_help)
    commands = parser.add_subparsers(dest="action", metavar="COMMAND")
    add(
        commands.add_parser("list", help="list counters and GPUs"), *starmap(Option, _LISTS.items())
    )
    info = commands.add_parser("info", help="describe the GPUs, or what the options name")
    names = several("NAME", separators=None, nargs="*")
    add(info, *(Option(flag, summary, names) for flag, summary in _DETAILS.items()))
    check = commands.add_parser("pmc-check", help="say whether counters fit one pass")
    check.add_argument("pmc", nargs="*", metavar="NAME[:device=N]")


def run(arguments: argparse.Namespace) -> int:
    if not arguments.action:
        arguments.print_help()
        return 0
    machine = _Machine(arguments.device, Libraries())
    if arguments.action == "pmc-check":
        return _check(machine, arguments.pmc)
    flags = _LISTS if arguments.action == "list" else _DETAILS
    given = {flag: getattr(arguments, flag[2:].replace("-", "_")) for flag in flags}
    given = {flag: value for flag, value in given.items() if value is not None}
    if arguments.action == "info":
        _info(machine, given)
    else:
        _list(machine, [flag for flag, is_on in (given or {"--pmc": True}).items() if is_on])
    return 0


def list_everything(libraries: Libraries, definitions: Sequence[CounterDefinition]) -> None:
    """For rocprofv3's -L."""
    machine = _Machine(None, libraries, definitions)
    for flag in ("--pc-sampling", "--spm-config", "--pmc"):
        _info(machine, {flag: []})


class _Machine:
    def __init__(
        self,
        device: int | None,
        libraries: Libraries,
        definitions: Sequence[CounterDefinition] = (),
    ) -> None:
        self.device, self._libraries, self._definitions = device, libraries, definitions
        self._streaming: dict[str, Streaming] = {}

    @cached_property
    def all_catalogs(self) -> list[CounterCatalog]:
        return counter_catalogs(self._libraries, self._definitions)

    @cached_property
    def catalogs(self) -> list[CounterCatalog]:
        if not (chosen := [c for c in self.all_catalogs if self.device in (None, c.gpu.index)]):
            which = "no GPU" if self.device is None else f"no GPU {self.device}"
            tell(f"{which} was found; see `wavetap doctor`")
        return chosen

    def streaming(self, catalog: CounterCatalog) -> Streaming:
        if not isinstance(catalog, AmdCatalog):
            return Streaming(frozenset(), [])
        if (kind := catalog.gpu.architecture) not in self._streaming:
            self._streaming[kind] = catalog.streaming()
        return self._streaming[kind]

    def counters(self, catalog: CounterCatalog, flag: str) -> list[Counter]:
        counters = catalog.counters()
        if flag == "--spm":
            return [c for c in counters if c.name in self.streaming(catalog).names]
        return counters

    def configurations(self, flag: str) -> list[tuple[Gpu, list[Rows]]]:
        """Of the GPUs that have any."""
        found = self._intervals() if flag == "--spm-config" else self._sampling()
        return [(gpu, rows) for gpu, rows in found if rows and self.device in (None, gpu.index)]

    def _intervals(self) -> Iterable[tuple[Gpu, list[Rows]]]:
        kind = "SAMPLE_INTERVAL_SCLK_CYCLES"
        for catalog in self.catalogs:
            intervals = self.streaming(catalog).intervals
            yield (
                catalog.gpu,
                [
                    {"Type": kind, "Minimum_Interval": a, "Maximum_Interval": b}
                    for a, b in intervals
                ],
            )

    def _sampling(self) -> Iterable[tuple[Gpu, list[Rows]]]:
        gpus = live_topology().gpus
        for gpu, offers in zip(gpus, live_offers(gpus, reserve=False), strict=True):
            rows: list[Rows] = [
                {
                    "Method": offer.method,
                    "Unit": _UNITS.get(offer.unit or "", offer.unit),
                    "Min_Interval": offer.min_interval,
                    "Max_Interval": offer.max_interval,
                    "Flags": "interval pow2" if offer.power_of_two else "none",
                }
                for offer in offers
                if offer.method and offer.state != UNAVAILABLE
            ]
            yield gpu, rows


def _print_fields(rows: Rows, width: int, indent: str = "") -> None:
    for key, value in rows.items():
        print(f"{indent}{key:{width}}:\t" + "\n".join(map(printable, str(value).split("\n"))))


def _print_heading(gpu: Gpu, width: int) -> None:
    _print_fields({"GPU": gpu.index, "Name": gpu.architecture}, width)


def _print_names(title: str, counters: Sequence[Counter], least_width: int) -> None:
    longest = max(len(counter.name) for counter in counters)
    room = os.get_terminal_size().columns if sys.stdout.isatty() else _WIDTH_IN_A_PIPE
    columns = max(room // (longest + 1), 1)
    print(f"{title:30}:\n")
    for first in range(0, len(counters), columns):
        line = " ".join(
            f"{counter.name:{longest}}" for counter in counters[first : first + columns]
        )
        print(printable(f"{line:{least_width}}"))


def _print_facts(catalog: CounterCatalog) -> None:
    gpu = catalog.gpu
    facts = {
        "cu_count": gpu.compute_units,
        "name": gpu.architecture,
        "vendor_name": gpu.vendor,
        "product_name": gpu.name,
        "logical_node_type_id": gpu.index,
    }
    print(f"GPU:{gpu.index}\n")
    _print_fields(catalog.facts if isinstance(catalog, AmdCatalog) else facts, 30)


def _list(machine: _Machine, flags: Sequence[str]) -> None:
    for flag in flags:
        if flag in ("--spm-config", "--pc-sampling"):
            print(f"Agents supporting {'SPM' if flag == '--spm-config' else 'PC Sampling'}\n")
            for gpu, _ in machine.configurations(flag):
                _print_heading(gpu, 8)
                print("\n")
            continue
        for catalog in machine.catalogs:
            if flag == "--agent":
                _print_facts(catalog)
            else:
                _print_heading(catalog.gpu, 30)
                if counters := machine.counters(catalog, flag):
                    _print_names(flag[2:], counters, 30)
                else:
                    print(f"{'':30} No {flag[2:]} counters supported\n")
            print("\n")


def _info(machine: _Machine, given: Mapping[str, Sequence[str]]) -> None:
    for catalog in [] if given else machine.catalogs:
        _print_facts(catalog)
        if counters := catalog.counters():
            _print_names("PMC", counters, 1)
            print("\n")
        else:
            print(f"{'No PMC counters supported':30}\n")
    for flag, names in given.items():
        if flag in ("--pmc", "--spm"):
            _describe_counters(machine, flag, names)
            continue
        for gpu, configurations in machine.configurations(flag):
            _print_heading(gpu, 8)
            print("configs :")
            for rows in configurations:
                _print_fields(rows, 20, "   ")
                print("\n")
            print("\n")


def _describe_counters(machine: _Machine, flag: str, names: Sequence[str]) -> None:
    for catalog in machine.catalogs:
        print(f"GPU:{catalog.gpu.index}\nName:{printable(catalog.gpu.architecture)}")
        counters = {counter.name: counter for counter in machine.counters(catalog, flag)}
        for name in names or counters:
            if not (counter := counters.get(name)):
                tell(f"GPU {catalog.gpu.index} has no counter {name} for {flag}")
                continue
            rows = {"Counter_Name": name, "Description": counter.description}
            if counter.expression or counter.block:
                meaning = "Expression" if counter.expression else "Block"
                rows[meaning] = counter.expression or counter.block or ""
                can_stream = name in machine.streaming(catalog).names
                rows["SPM"] = "Supported" if can_stream else "Not Supported"
                rows["Dimensions"] = dimensions_text(counter)
            _print_fields(rows, 20)
            print(end="" if names else "\n\n")


def _check(machine: _Machine, words: Sequence[str]) -> int:
    """Every failure has status 1, as rocprofv3-avail's has."""
    try:
        if not words:
            raise WavetapError("name the counters to check")
        qualified = [one for word in words for one in _for_each_gpu(word, machine.device)]
        checks = check_each_gpu(machine.all_catalogs, qualified)
        for catalog, passes, misfit in checks:
            if misfit:
                listed = " ".join(name for names in passes for name in names)
                agent = catalog.gpu.architecture
                raise WavetapError(f"{listed} not collected on agent {agent}: {misfit}")
    except WavetapError as error:
        tell(f"error: {error}")
        return 1
    for catalog, (names,), _ in checks:
        together = f"Following input counters can be collected together on GPU:{catalog.gpu.index}"
        print(together, *names, sep="\t")
    return 0


def _for_each_gpu(word: str, device: int | None) -> list[str]:
    """Here a name may have several qualifiers, as in NAME:device=0,device=1."""
    name, colon, qualifiers = word.partition(":")
    if not colon and device is not None:
        qualifiers = f"device={device}"
    return [f"{name}:{qualifier}" if qualifier else word for qualifier in qualifiers.split(",")]
