"""The help command."""

import textwrap
from collections.abc import Iterator

from bmodel.commands.records import Arity, Command
from bmodel.reference.entries import WIDTH, Entry, entries_for
from bmodel.reference.pages import distribution_groups, function_groups
from bmodel.repl.session import Session
from bmodel.repl.spelling import named_options, operand_usage, usage
from bmodel.repl.table import COMMANDS, TABLE

_INTRODUCTION = """\
Type a model and its data in any order, and ask at any point:
  theta ~ dbeta(2, 20)    a relation; another for theta replaces it
  y ~ dbin(theta, n)
  y <- 0; n <- 20         data, as R writes them: c(1, NA), matrix(1:6, 2), c("a", "b")
  Pr(theta < 0.1)         a query; also E, sd, quantile, mode, interval and hdi
"""
_CLOSING = """
help COMMAND lists a command's options, and help distributions and help functions list those.
Where a variable has a command's name, a colon marks the command, as in :sample."""
_LISTS = {"distributions": distribution_groups, "functions": function_groups}


def _overview() -> str:
    width = max(len(usage(command)) for command in TABLE)
    lines = (f"  {usage(command):{width}}  {command.summary}" for command in TABLE)
    return "\n".join([_INTRODUCTION, *lines, _CLOSING])


def _listing(groups: dict[str, list[Entry]]) -> str:
    lines = []
    for title, entries in groups.items():
        names = " ".join(dict.fromkeys(entry.name for entry in entries))
        lines += [title, textwrap.fill(names, WIDTH, initial_indent="  ", subsequent_indent="  ")]
    return "\n".join(lines)


def _inputs_explained(command: Command) -> Iterator[tuple[str, str]]:
    """How each of a command's inputs is typed, and what it means."""
    for operand in command.operands:
        if operand not in command.options:
            yield operand_usage(operand), operand.help
    if command.pairs:
        yield "NAME=VALUE", command.pairs.meaning
    for name, option in named_options(command).items():
        more = "" if option.arity is Arity.ONE else ",..."
        yield f"{name}={option.placeholder}{more}", option.help


def help_on(session: Session, topic: str = "") -> None:
    show = session.host.show
    if not topic:
        show(_overview())
    elif topic in _LISTS:
        show(_listing(_LISTS[topic](session.library)))
    elif command := COMMANDS.get(topic.removeprefix(":")):
        description = f"{command.description} {command.notes}".strip()
        show(Entry(usage(command), description, tuple(_inputs_explained(command))))
    else:
        for entry in entries_for(topic, session.library):
            show(entry)
