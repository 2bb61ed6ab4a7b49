"""The help command."""

import textwrap
from collections.abc import Callable, Iterator

from bmodel.commands.records import Arity, Command
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.reference.entries import WIDTH, Entry, entries_for
from bmodel.reference.pages import distribution_groups, function_groups
from bmodel.reference.questions import QUESTIONS
from bmodel.repl.session import Session
from bmodel.repl.spelling import named_options, operand_usage, usage
from bmodel.repl.table import COMMANDS, TABLE

_INTRODUCTION = """\
Type a model and its data in any order, and ask at any point:
  theta ~ dbeta(2, 20)    a relation; another for theta replaces it
  y ~ dbin(theta, n)
  y <- 0; n <- 20         data, as R writes them: c(1, NA), matrix(1:6, 2), c("a", "b")
  Pr(theta < 0.1)         a query; also E, sd, quantile, mode, interval and hdi
  m <- E(theta)           names an answer, for later lines
"""
_CLOSING = """
help COMMAND lists a command's options. Try also help distributions, functions or queries.
Where a variable has a command's name, a colon marks the command, as in :sample."""
_LISTS: dict[str, Callable[[Library], dict[str, list[Entry]]]] = {
    "distributions": distribution_groups,
    "functions": function_groups,
    "queries": lambda _: {"Questions": list(QUESTIONS.values())},
}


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
        for entry in _entries(topic.removesuffix("()"), session.library):
            show(entry)


def _entries(name: str, library: Library) -> list[Entry]:
    """A name such as mean is both a question and a function."""
    asked = [QUESTIONS[name]] if name in QUESTIONS else []
    try:
        return asked + entries_for(name, library)
    except ModelError:
        if asked:
            return asked
        if guess := did_you_mean(name, [*COMMANDS, *QUESTIONS, *_LISTS]):
            if not did_you_mean(name, [*library.distribution_names(), *library.function_names()]):
                message = f"there is no help on {name}.{guess}"
                raise ModelError(message, code=Code.UNDEFINED) from None
        raise
