import argparse
import textwrap

from wavetap.cli.options import FORMAT
from wavetap.common.isolation import ProbeError
from wavetap.devices.gpu import Gpu, traced_domains
from wavetap.devices.kfd_topology import live_topology, saved_topology
from wavetap.devices.nvidia import nvidia_driver
from wavetap.devices.pc_sampling import (
    FREE,
    NVIDIA_OFFER,
    UNAVAILABLE,
    Offer,
    live_offers,
    saved_offers,
)
from wavetap.errors import WavetapError
from wavetap.options.command_line import add
from wavetap.options.forms import DIRECTORY, FILE, FLAG, number, one, several
from wavetap.options.option import Option
from wavetap.plan.domains import option_name
from wavetap.terminal.messages import tell
from wavetap.terminal.tables import print_rows

_GPU_COLUMNS = ["vendor", "index", "name", "architecture"]
_GPU_COLUMNS += ["compute_units", "memory_bytes", "pci_address"]
_OFFER_COLUMNS = ["method", "unit", "min_interval", "max_interval"]
_OFFER_COLUMNS += ["power_of_two", "state", "detail"]
_TEXT_WIDTH = 100
_NO_GPU = "no GPU was found; see `wavetap doctor`"
# fmt: off
_LISTINGS = [
    Option("--pmc", "list the counters, or describe those with these names, in which * matches "
           "anything", several("NAME", separators=None, nargs="*")),
    Option("--pc-sampling", "list the PC-sampling configurations that each GPU offers", FLAG),
    Option("--reserve", "the same, but reserve and release each to see that it is free; exit 1 if "
           "none is", FLAG),
    Option("--kfd-topology", "list the GPUs in a copy of /sys/class/kfd/kfd/topology, not this "
           "machine's", DIRECTORY),
]
_SHARED = [
    Option("--device", "only the counters of this GPU, from 0", number()),
    Option("-E --extra-counters", "a YAML file of more definitions", one("FILE")),
    Option("--rocm-root", "the ROCm whose counters to use", DIRECTORY),
    Option("--cupti", "the libcupti.so whose counters to use", FILE),
    FORMAT,
]
# fmt: on

Listing = list[tuple[Gpu, list[Offer]]]


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options]\n       %(prog)s pmc-check [options] COUNTER [COUNTER ...]"
    add(parser, *_LISTINGS, *_SHARED)
    commands = parser.add_subparsers(dest="action", prog=parser.prog, metavar="pmc-check")
    summary = "say whether counters fit one pass, and show the passes if not; exit 1 then"
    check = commands.add_parser("pmc-check", help=summary, allow_abbrev=False)
    check.add_argument("counters", nargs="+", metavar="NAME[:device=N]")
    add(check, *_SHARED, sets_defaults=False)  # Keeps what was given before the word pmc-check.


def _run_on_counters(arguments: argparse.Namespace) -> int:
    from wavetap.cli.counter_listing import check_counters, list_counters
    from wavetap.devices.counter_catalogs import counter_catalogs
    from wavetap.devices.counters import Libraries
    from wavetap.options.counter_definitions import read_definitions

    if arguments.action and arguments.pmc is not None:
        raise WavetapError("--pmc cannot be used with pmc-check")
    if arguments.pc_sampling or arguments.reserve or arguments.kfd_topology:
        raise WavetapError(
            "counters cannot be listed with --pc-sampling, --reserve or --kfd-topology"
        )
    file = arguments.extra_counters
    libraries = Libraries(rocm_root=arguments.rocm_root, cupti=arguments.cupti)
    catalogs = counter_catalogs(libraries, read_definitions(file, tell) if file else ())
    if arguments.device is not None:
        catalogs = [catalog for catalog in catalogs if catalog.gpu.index == arguments.device]
        if not catalogs:
            raise WavetapError(f"there is no GPU {arguments.device} here; see wavetap avail")
    if arguments.action:
        return check_counters(arguments.format, catalogs, arguments.counters)
    if not catalogs:
        tell(_NO_GPU)
    list_counters(arguments.format, catalogs, arguments.pmc)
    return 0


def run(arguments: argparse.Namespace) -> int:
    if arguments.action or arguments.pmc is not None:
        return _run_on_counters(arguments)
    for name in ("device", "extra_counters", "rocm_root", "cupti"):
        if getattr(arguments, name) is not None:
            raise WavetapError(f"--{name.replace('_', '-')} needs --pmc or pmc-check")
    listing: Listing
    if directory := arguments.kfd_topology:
        if arguments.reserve:
            raise WavetapError("--reserve needs this machine's driver; leave out --kfd-topology")
        listing = [(gpu, saved_offers(gpu)) for gpu in saved_topology(directory).gpus]
    else:
        listing = [*_amd_gpus(arguments.reserve), *_nvidia_gpus()]
    if not listing:
        tell(f"{directory} holds no GPU" if directory else _NO_GPU)
    if listing or arguments.format != "table":
        wants_offers = arguments.pc_sampling or arguments.reserve
        (_print_offers if wants_offers else _print_gpus)(arguments.format, listing)
    is_free = any(offer.state == FREE for _, offers in listing for offer in offers)
    return int(arguments.reserve and not is_free)


def _amd_gpus(reserve: bool) -> Listing:
    topology = live_topology()
    if topology.withheld:
        tell(f"AMD GPUs that this container or job may not use are left out: {topology.withheld}")
    return list(zip(topology.gpus, live_offers(topology.gpus, reserve), strict=True))


def _nvidia_gpus() -> Listing:
    try:
        driver = nvidia_driver()
    except ProbeError as error:
        tell(f"NVIDIA GPUs are left out: {error}")
        return []
    offers = [NVIDIA_OFFER]
    return [(gpu, offers) for gpu in driver.gpus] if driver else []


def _cells(source: object, columns: list[str]) -> list[object]:
    return [getattr(source, column) for column in columns]


def _print_offers(format_name: str, listing: Listing) -> None:
    identity = ["vendor", "index", "architecture"]
    rows = (
        _cells(gpu, identity) + _cells(offer, _OFFER_COLUMNS)
        for gpu, offers in listing
        for offer in offers
    )
    print_rows(format_name, identity + _OFFER_COLUMNS, rows)


def _methods(offers: list[Offer]) -> str:
    usable = {offer.method for offer in offers if offer.method and offer.state != UNAVAILABLE}
    return " ".join(sorted(usable)) or offers[0].state


def _print_gpus(format_name: str, listing: Listing) -> None:
    columns = [*_GPU_COLUMNS, "driver_pc_sampling"]
    rows = [[*_cells(gpu, _GPU_COLUMNS), _methods(offers)] for gpu, offers in listing]
    if format_name != "table":
        for row, (gpu, _) in zip(rows, listing, strict=True):
            row.append(" ".join(traced_domains(gpu.vendor)))
        print_rows(format_name, [*columns, "traces"], rows)
        return
    # The domains are too wide for a column, and alike for a vendor's GPUs.
    print_rows(format_name, columns, rows)
    for vendor in dict.fromkeys(gpu.vendor for gpu, _ in listing):
        print(f"\nOn {vendor} GPUs, `wavetap record` takes:")
        options = " ".join(map(option_name, traced_domains(vendor)))
        for line in textwrap.wrap(options, _TEXT_WIDTH - 2, break_on_hyphens=False):
            print(f"  {line}")
    print("\n`wavetap avail --pmc` lists the counters.")
