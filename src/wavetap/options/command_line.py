"""Adds options to an argparse parser."""

import argparse
from typing import Any

from wavetap.options.forms import FLAG, SWITCH, among
from wavetap.options.option import Option, Values
from wavetap.options.table import GROUPS, OPTIONS

VERSION = Option("-v --version", "print the version", FLAG)


class _Read(argparse.Action):
    option: Option

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        option = self.option
        words = [values] if isinstance(values, str) else values or []
        may_be_program = option.form.nargs and hasattr(namespace, "program")
        hint = "; put -- before the program" if may_be_program else ""
        value = option.read(words, option.name, hint)
        earlier = getattr(namespace, self.dest, None)
        is_joined = earlier and value and option.form.is_list
        setattr(namespace, self.dest, earlier + value if is_joined else value)


def described(option: Option) -> str:
    """Its help, with its choices and default."""
    choices = f": {', '.join(option.form.choices)}" if option.form.choices else ""
    is_told = not option.default or "default" in option.help
    default = "" if is_told else f" (default: {str(option.default).lower()})"
    text, opening, rest = option.help.partition(" (default: ")
    return f"{text}{choices}{opening}{rest}{default}"


def add(parser: "argparse._ActionsContainer", *options: Option, sets_defaults: bool = True) -> None:
    """An option without help is hidden."""
    for option in options:
        action = parser.add_argument(
            *option.spellings.split(),
            dest=option.key,
            action=_Read,
            nargs=option.form.nargs,
            default=_default(option) if sets_defaults else argparse.SUPPRESS,
            required=option.is_required,
            metavar=option.form.metavar,
            help=described(option).replace("%", "%%") if option.help else argparse.SUPPRESS,
        )
        assert isinstance(action, _Read)
        action.option = option


def _default(option: Option) -> Any:
    if isinstance(option.default, str):
        return option.read([option.default], option.name)
    return False if option.form is FLAG else option.default


def borrowed(key: str, **changes: Any) -> Option:
    """A row of the table, for a command that reads a trace."""
    form = OPTIONS[key].form
    form = FLAG if form is SWITCH else among(form.choices) if form.choices else form
    return OPTIONS[key]._replace(**{"form": form, **changes})


def add_options(parser: argparse.ArgumentParser, can_launch: bool) -> None:
    """The table's. Defaults come later, behind input files and variables."""
    left_out = ["file", "variable", *([] if can_launch else ["launch"])]
    for group in GROUPS:
        options = [option for option in group.options if option.only not in left_out]
        is_shown = any(option.help for option in options)
        section = parser.add_argument_group(group.title, group.description if is_shown else None)
        add(section, *options, sets_defaults=False)


def given_values(arguments: argparse.Namespace) -> Values:
    """An empty word, as from an unset shell variable, gives no value."""
    return {key: value for key, value in vars(arguments).items() if key in OPTIONS and value != ""}
