import argparse

from wavetap.cli.options import FORMAT
from wavetap.devices.checks import run_checks
from wavetap.devices.checks.finding import FAIL, Finding
from wavetap.options.command_line import add
from wavetap.options.forms import DIRECTORY
from wavetap.options.option import Option
from wavetap.terminal.messages import printable
from wavetap.terminal.tables import aligned_lines, print_rows


def configure(parser: argparse.ArgumentParser) -> None:
    add(parser, Option("--rocm-root", "the ROCm that your program uses", DIRECTORY), FORMAT)


def run(arguments: argparse.Namespace) -> int:
    findings = run_checks(arguments.rocm_root)
    if arguments.format == "table":
        _print_with_remedies_below(findings)
    else:
        print_rows(arguments.format, Finding._fields, findings)
    return int(any(finding.status == FAIL for finding in findings))


def _print_with_remedies_below(findings: list[Finding]) -> None:
    heading, *lines = aligned_lines(Finding._fields[:-1], (finding[:-1] for finding in findings))
    print(heading)
    for line, finding in zip(lines, findings, strict=True):
        print(line)
        if finding.remedy:
            print(" " * heading.index("detail") + printable(finding.remedy))
