"""Commands that show the model or take from it."""

import re
from dataclasses import replace

from bmodel.dsl.binding.relations import Nested
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean, listed
from bmodel.repl.session import Session
from bmodel.repl.state import State, is_deterministic

# A file's name in quotes, or a name with any indices.
_TARGET = re.compile(r""""[^"]*"|[^\s,\[]+(?:\[[^\]]*\])?""")


def show(session: Session) -> None:
    state = session.state
    session.host.show(state.draft.text().rstrip())
    if state.data.variables:
        session.host.tell(f"data: {listed(list(state.data.variables))}")
    session.tell_missing()


def _without_values(state: State, name: str) -> State:
    """The state without a variable's data, which may have come from a relation: y <- 1 / 3."""
    if name not in (*state.data.variables, *state.observed()):
        message = f"the data have no {name}.{did_you_mean(name, state.data.variables)}"
        raise ModelError(message, code=Code.UNDEFINED)
    draft = state.draft.keeping(lambda each: each.target.name != name or not is_deterministic(each))
    return replace(state.without_data([name]), draft=draft)


def _without(state: State, name: str) -> State:
    """The state without a variable, a left side such as b[1], a definition or an imported file."""

    def stays(nested: Nested) -> bool:
        left_side = nested.target.span.text.replace(" ", "")
        return name.replace(" ", "") not in (nested.target.name, left_side)

    before = state.draft
    file = name.strip('"')
    draft = replace(
        before.keeping(stays),
        imports=tuple(path for path in before.imports if not (file and path.match(file))),
        definitions=tuple((key, text) for key, text in before.definitions if key != name),
        declarations=tuple((key, text) for key, text in before.declarations if key != name),
    )
    if draft == before and name not in state.data.variables:
        known = {*state.variables(), *dict(before.definitions)}
        message = f"nothing defines {name}.{did_you_mean(name, known)}"
        raise ModelError(message, code=Code.UNDEFINED)
    return replace(state.without_data([name]), draft=draft)


def remove(session: Session, targets: str) -> None:
    state = session.state
    match _TARGET.findall(targets):
        case []:
            raise ModelError(f"remove needs a name, not {targets}", code=Code.OPTION)
        case ["data", *names] if names:
            for name in names:
                state = _without_values(state, name)
        case names:
            for name in names:
                state = _without(state, name)
    session.change(session.staged(state))


def undo(session: Session) -> None:
    if not session.earlier:
        raise ModelError("there is nothing to undo", code=Code.OPTION)
    session.stage = session.earlier.pop()


def reset(session: Session) -> None:
    session.change(session.staged(State()))


def leave(session: Session) -> None:
    session.ended = True
