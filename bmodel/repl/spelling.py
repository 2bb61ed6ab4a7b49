"""How the REPL spells a command and its options."""

from typing import Any

from bmodel.commands.kinds import EXPRESSION, OUTPUT_FILE, SWITCH
from bmodel.commands.records import Arity, Command, Option
from bmodel.grammar.errors import Remedy
from bmodel.repl.table import SETTABLE


def named_options(command: Command) -> dict[str, Option]:
    """The options that can be written as NAME=VALUE after the command."""
    return {option.name: option for option in command.options if not option.shell_only}


def operand_usage(operand: Option) -> str:
    """What stands for an operand in help, such as `SETS` or `EXPR, ...`."""
    if operand.kind is SWITCH:
        return operand.name
    if operand.kind.choices or operand.placeholder == "N":
        return operand.name.upper()
    if operand.arity is Arity.ONE:
        return operand.placeholder
    return operand.placeholder + (", ..." if operand.kind is EXPRESSION else "...")


def usage(command: Command) -> str:
    """How a command is typed, such as `fake [SETS] [NAME=VALUE...]`."""
    parts = [command.name]
    for operand in command.operands:
        text = operand_usage(operand)
        parts.append(text if operand.required and operand is not command.pairs else f"[{text}]")
        if operand.kind is OUTPUT_FILE:
            parts.append("[replace]")
    if command.pairs or command.options:
        parts.append("[NAME=VALUE...]")
    return " ".join(parts)


def as_pair(option: Option, value: Any) -> str:
    """An option with its value, such as `monitor=a,b`."""
    values = [value] if option.arity is Arity.ONE else value
    return f"{option.name}={','.join(map(option.kind.write, values))}"


def as_setting(remedy: Remedy) -> str:
    """A remedy as it is typed at the prompt, such as `set dialect=openbugs`."""
    if remedy.option == "data":
        return f"data {remedy.value or 'FILE'}"
    option = next((each for each in SETTABLE if each.name == remedy.option), None)
    if option is None:
        return f"{remedy.option}={'VALUE' if remedy.value is None else remedy.value}"
    value = option.placeholder if remedy.value is None else option.kind.write(remedy.value)
    return f"set {option.name}={value}"
