"""Tab: commands, their options, the session's names, distributions, functions and files."""

import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from bmodel.commands.kinds import EXPRESSION, INPUT_FILE, OUTPUT_FILE, SWITCH, TEXT
from bmodel.commands.records import Command, Option
from bmodel.grammar.keywords import CONDITIONAL_SUMMARIES
from bmodel.repl.spelling import named_options
from bmodel.repl.table import COMMANDS, TABLE, TOPIC

if TYPE_CHECKING:  # it would load the engine before the prompt
    from bmodel.repl.session import Session

_LAST_WORD = re.compile(r"(?:[^\W\d_][\w.]*)?\Z")
_LONGEST_WORD = 200  # bounds the search in a long paste
# A first word and a space, unless a relation goes on from there. A path may begin with ~/.
_FIRST_WORD = re.compile(r"\s*:?(\w+)\s+(?:(?![~=\[{]|<-)|(?=~/))")
_OPEN_PAIR = re.compile(r"\s(\w+)=\S*\Z")
_OPEN_IMPORT = re.compile(r"""\bimport\s+["'][^"']*\Z""")

_Choices = dict[str, str]
"""Words that may come next, each with a note on what it is."""


def _distributions(session: "Session") -> _Choices:
    choices = {}
    for name in session.library.distribution_names():
        if distribution := session.library.distribution(name):
            choices[name] = f"({', '.join(distribution.parameters)}) {distribution.title}"
    return choices


def _functions(session: "Session") -> _Choices:
    from bmodel.reference.entries import entries_for

    library = session.library
    return {name: entries_for(name, library)[0].usage for name in library.function_names()}


def _expression_words(session: "Session") -> _Choices:
    data = session.state.data.variables
    variables = {name: "data" if name in data else "" for name in sorted(session.state.variables())}
    return variables | dict.fromkeys(sorted(CONDITIONAL_SUMMARIES), "query") | _functions(session)


def _commands() -> _Choices:
    return {command.name: command.summary for command in TABLE}


def _topics(session: "Session") -> _Choices:
    lists = dict.fromkeys(("distributions", "functions"), "list")
    return _commands() | lists | _distributions(session) | _functions(session)


def _outside_commands(before: str, session: "Session | None") -> _Choices:
    """What may follow `before`, which is no command. While the engine loads, only commands may."""
    before = before.strip()
    if session is None or before == ":":
        return _commands() if before in ("", ":") else {}
    if before == "?":
        return _topics(session)
    if before.endswith("~"):
        return _distributions(session)
    return _expression_words(session) if before else _commands() | _expression_words(session)


def _values_of(option: Option, session: "Session | None") -> _Choices:
    if option.kind is SWITCH:
        return {option.name: option.meaning}
    if session and option is TOPIC:
        return _topics(session)
    if session and option.kind in (EXPRESSION, TEXT):
        return _expression_words(session)
    return dict.fromkeys(option.kind.choices, "")


def _matching(choices: _Choices, word: str) -> Iterator[Completion]:
    for name, note in choices.items():
        if name.startswith(word):
            yield Completion(name, -len(word), display_meta=note)


def _files(path: str, event: CompleteEvent) -> Iterator[Completion]:
    yield from PathCompleter(expanduser=True).get_completions(Document(path), event)


class SessionCompleter(Completer):
    """Completes from a session, which is None until the engine has loaded."""

    def __init__(self, session: Callable[[], "Session | None"]) -> None:
        self.session = session

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        text = document.text_before_cursor
        last_word = _LAST_WORD.search(text[-_LONGEST_WORD:])
        assert last_word is not None  # it may be empty
        word = last_word[0]
        first_word = _FIRST_WORD.match(text)
        if _OPEN_IMPORT.search(text):
            yield from _files(re.split(r"""["']""", text)[-1], event)
        elif first_word and first_word[1] in COMMANDS:
            yield from self._after_command(COMMANDS[first_word[1]], text, word, event)
        else:
            yield from _matching(_outside_commands(text.removesuffix(word), self.session()), word)

    def _after_command(
        self, command: Command, text: str, word: str, event: CompleteEvent
    ) -> Iterator[Completion]:
        """A value of the option that is being typed, or else an operand or an option's name."""
        options = named_options(command)
        last_word = re.split(r"""[\s"']""", text)[-1]
        choices: _Choices = {}
        if (pair := _OPEN_PAIR.search(text)) and pair[1] in options:
            expected = [options[pair[1]]]
            last_word = re.split("[=,]", last_word)[-1]
        else:
            expected = list(command.operands)
            if last_word == word:
                choices = {f"{name}=": option.meaning for name, option in options.items()}
            if command.pairs and (session := self.session()):
                choices |= dict.fromkeys(sorted(session.state.variables()), "")
        for option in expected:
            choices |= _values_of(option, self.session())
        if last_word == word or not _takes_files(expected):
            yield from _matching(choices, word)
        if _takes_files(expected):
            yield from _files(last_word, event)


def _takes_files(options: list[Option]) -> bool:
    return any(option.kind in (INPUT_FILE, OUTPUT_FILE) for option in options)
