import argparse
from pathlib import Path

from wavetap.cli.options import OUTPUT_DIRECTORY, OUTPUT_FILE
from wavetap.errors import WavetapError
from wavetap.options.command_line import add
from wavetap.plan.room import room_to_keep
from wavetap.record.processes import own_user_process
from wavetap.record.snapshot import take_snapshot
from wavetap.schema.capture import LAUNCH_FILE
from wavetap.terminal.messages import printable
from wavetap.writers.output import make_directory


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recording", metavar="PID|CAPTURE", help="a recorded process, its launcher, or the capture"
    )
    add(parser, OUTPUT_DIRECTORY, OUTPUT_FILE)


def _folders_of_process(pid: int) -> list[Path]:
    family = own_user_process(pid).with_descendants()
    folders = {
        Path(mapping.path).parent
        for process in family
        for mapping in process.mappings
        if mapping.path.endswith(".events")
    }
    if found := sorted(folder for folder in folders if (folder / LAUNCH_FILE).is_file()):
        return found
    raise WavetapError(
        f"process {pid} has recorded nothing; start it with wavetap record --ring SIZE, or use "
        "wavetap attach"
    )


def _folders_in(capture: Path) -> list[Path]:
    if (capture / LAUNCH_FILE).is_file():
        return [capture.resolve()]
    if folders := sorted(path.parent for path in capture.resolve().glob(f"*/{LAUNCH_FILE}")):
        return folders
    raise WavetapError(f"{capture}: not a wavetap capture, nor the number of a process")


def run(arguments: argparse.Namespace) -> int:
    named = arguments.recording
    is_pid = named.isascii() and named.isdecimal()
    folders = _folders_of_process(int(named)) if is_pid else _folders_in(Path(named))
    chosen, source = arguments.output_file, folders[0].parent
    name = arguments.output_directory / (chosen or f"{source.stem}-dump").removesuffix(".wavetap")
    if chosen and Path(f"{name}.wavetap").resolve() == source:
        raise WavetapError(f"{source}: this input would be replaced; choose another -d or -o")
    make_directory(name.parent)
    snapshot = take_snapshot(folders, name, room_to_keep(name.parent), adds_time=not chosen)
    print(printable(str(snapshot)))
    return 0
