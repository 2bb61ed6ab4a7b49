"""The parser of the command line, built from the table of commands."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from typing import Any

from bmodel.cli.spelling import flag_of
from bmodel.cli.table import COMMANDS, REPL, shell_options
from bmodel.commands.kinds import SWITCH, Kind
from bmodel.commands.options import DRAWS, ESS, SAMPLING
from bmodel.commands.records import Arity, Command, Option
from bmodel.version import VERSION


def _reader(kind: Kind) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            return kind.read(text)
        except ValueError:
            raise ArgumentTypeError(f"needs {kind.expected}, not {text}") from None

    return read


def _keywords(option: Option) -> dict[str, Any]:
    """The keywords with which `add_argument` declares the option."""
    if option.kind is SWITCH:
        return {"dest": option.name, "action": "store_true", "help": option.help}
    keywords = {
        "type": _reader(option.kind),
        "default": None if option in SAMPLING else option.default,
        "metavar": option.placeholder,
        "help": option.help,
    }
    if option.arity is Arity.REPEATED:
        keywords |= {"action": "append", "help": f"{option.help}; may be repeated"}
    elif option.arity is Arity.LIST:
        keywords["nargs"] = "+" if option.required else "*"
    elif option.positional and not option.required:
        keywords["nargs"] = "?"
    if not option.positional:
        keywords |= {"dest": option.name, "required": option.required}
    return keywords


def _add_options(parser: ArgumentParser, command: Command) -> None:
    options = shell_options(command)
    run_length = parser.add_mutually_exclusive_group() if ESS in options else parser
    for option in options:
        group = run_length if option in (ESS, DRAWS) else parser
        spelling = option.name if option.positional else flag_of(option)
        group.add_argument(spelling, **_keywords(option))


def _build_parser(arguments: Sequence[str]) -> ArgumentParser:
    parser = ArgumentParser(
        prog="bmodel", description="Fit Bayesian models written in the BUGS language."
    )
    parser.add_argument("--version", action="version", version=f"bmodel {VERSION}")
    parser.set_defaults(command=REPL, **{option.name: option.default for option in REPL.options})
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    for command in COMMANDS:
        subparser = subparsers.add_parser(
            command.name,
            help=command.summary,
            description=command.description,
            epilog=command.notes,
        )
        subparser.set_defaults(command=command)
        if command.name in arguments:  # adding those of all would slow every start
            _add_options(subparser, command)
    return parser


def parse_arguments(argv: Sequence[str] | None) -> Namespace:
    """The value of each option, and as `command` the record of the command."""
    arguments = sys.argv[1:] if argv is None else argv
    parser = _build_parser(arguments)
    options, rest = parser.parse_known_args(arguments)
    # argparse fills a list of arguments at its first chance, and leaves any that follow an option.
    while rest and "expressions" in options and not rest[0].startswith("-"):
        options.expressions = [*options.expressions, rest.pop(0)]
    if rest:
        message = f"unrecognized arguments: {' '.join(rest)}"
        if "data" in options and os.path.isfile(rest[0]):
            message += ". Put --data before each data file"
        parser.error(message)
    return options
