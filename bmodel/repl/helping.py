"""The help command."""

import textwrap

from bmodel.reference.entries import WIDTH, Entry, entries_for
from bmodel.reference.pages import distribution_groups, function_groups
from bmodel.repl.commands import COMMANDS, TABLE
from bmodel.repl.options import KEPT
from bmodel.repl.session import Session

INTRODUCTION = """\
Type a model and its data in any order, and ask at any point:
  theta ~ dbeta(2, 20)    a relation; another for theta replaces it
  y ~ dbin(theta, n)
  y <- 0; n <- 20         data, as R writes them: c(1, NA), matrix(1:6, 2), c("a", "b")
  Pr(theta < 0.1)         a query; also E, sd, quantile, mode, interval and hdi
"""
CLOSING = """
help distributions and help functions list those. Where a variable has a command's name, a colon
marks the command, as in :sample."""
LISTS = {"distributions": distribution_groups, "functions": function_groups}


def overview() -> str:
    width = max(len(command.usage) for command in TABLE)
    lines = (f"  {command.usage:{width}}  {command.summary}" for command in TABLE)
    return "\n".join([INTRODUCTION, *lines, CLOSING])


def listing(groups: dict[str, list[Entry]]) -> str:
    lines = []
    for title, entries in groups.items():
        names = " ".join(dict.fromkeys(entry.name for entry in entries))
        lines += [title, textwrap.fill(names, WIDTH, initial_indent="  ", subsequent_indent="  ")]
    return "\n".join(lines)


def help_on(session: Session, topic: str) -> None:
    show = session.host.show
    if not topic:
        show(overview())
    elif topic in LISTS:
        show(listing(LISTS[topic](session.library)))
    elif command := COMMANDS.get(topic.removeprefix(":")):
        options = (("options", ", ".join(KEPT)),) * (command.takes == "options")
        show(Entry(command.usage, f"{command.summary[0].upper()}{command.summary[1:]}.", options))
    else:
        for entry in entries_for(topic, session.library):
            show(entry)
