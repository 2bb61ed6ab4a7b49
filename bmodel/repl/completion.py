"""Tab: commands, the session's names, distributions, functions and files."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from bmodel.grammar.keywords import CONDITIONAL_SUMMARIES
from bmodel.repl.commands import COMMANDS, TABLE

if TYPE_CHECKING:
    from bmodel.repl.session import Session

WORD = re.compile(r"(?:[^\W\d_][\w.]*)?\Z")
COMMAND_TYPED = re.compile(r"\s*:?(\w+)\s+(?![~=\[{]|<-)|\s*:?(\w+)\s+(?=~/)")
Choices = dict[str, str]


def distributions(session: "Session") -> Choices:
    laws = {
        name: session.library.distribution(name) for name in session.library.distribution_names()
    }
    return {name: f"({', '.join(law.parameters)}) {law.title}" for name, law in laws.items() if law}


def functions(session: "Session") -> Choices:
    from bmodel.reference.entries import entries_for

    library = session.library
    return {name: entries_for(name, library)[0].usage for name in library.function_names()}


def values(session: "Session") -> Choices:
    data = session.state.data.variables
    variables = {name: "data" * (name in data) for name in sorted(session.state.variables())}
    return variables | dict.fromkeys(sorted(CONDITIONAL_SUMMARIES), "query") | functions(session)


def choices(before: str, takes: str, session: "Session | None") -> Choices:
    """What may follow `before`. Until the engine has loaded, there are only commands."""
    commands = {command.name: command.summary for command in TABLE}
    if session is None or before.strip() == ":":
        return commands if before.strip() in ("", ":") else {}
    if takes == "options":
        from bmodel.repl.options import KEPT

        return {f"{name}=": "" for name in KEPT} if before[-1].isspace() else values(session)
    if takes == "topics" or before.strip() == "?":
        lists = dict.fromkeys(("distributions", "functions"), "list")
        return commands | lists | distributions(session) | functions(session)
    if before.rstrip().endswith("~"):
        return distributions(session)
    return values(session) if before.strip() else commands | values(session)


class SessionCompleter(Completer):
    def __init__(self, session: Callable[[], "Session | None"]) -> None:
        self.session = session

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        typed = COMMAND_TYPED.match(text)
        command = COMMANDS.get(typed[1] or typed[2]) if typed else None
        takes = command.takes if command else "names"
        if takes == "files" or re.search(r"""\bimport\s+["'][^"']*\Z""", text):
            path = re.split(r"""[\s"']""", text)[-1]
            yield from PathCompleter(expanduser=True).get_completions(Document(path), event)
            return
        word = WORD.search(text[-200:])
        assert word is not None
        for name, meaning in choices(text.removesuffix(word[0]), takes, self.session()).items():
            if name.startswith(word[0]):
                yield Completion(name, -len(word[0]), display_meta=meaning)
