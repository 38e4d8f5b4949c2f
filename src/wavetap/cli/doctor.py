import argparse

from wavetap.cli.options import FORMAT
from wavetap.devices.checks import run_checks
from wavetap.devices.checks.diagnosis import FAIL, Diagnosis
from wavetap.options.command_line import add
from wavetap.options.forms import DIRECTORY
from wavetap.options.option import Option
from wavetap.terminal.messages import printable
from wavetap.terminal.tables import aligned_lines, print_rows


def configure(parser: argparse.ArgumentParser) -> None:
    add(parser, Option("--rocm-root", "the ROCm that your program uses", DIRECTORY), FORMAT)


def run(arguments: argparse.Namespace) -> int:
    diagnoses = run_checks(arguments.rocm_root)
    if arguments.format == "table":
        _print_with_remedies_below(diagnoses)
    else:
        print_rows(arguments.format, Diagnosis._fields, diagnoses)
    return int(any(diagnosis.status == FAIL for diagnosis in diagnoses))


def _print_with_remedies_below(diagnoses: list[Diagnosis]) -> None:
    heading, *lines = aligned_lines(
        Diagnosis._fields[:-1], (diagnosis[:-1] for diagnosis in diagnoses)
    )
    print(heading)
    for line, diagnosis in zip(lines, diagnoses, strict=True):
        print(line)
        if diagnosis.remedy:
            print(" " * heading.index("detail") + printable(diagnosis.remedy))
