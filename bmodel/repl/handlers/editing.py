"""Commands that show the model or take from it."""

import re
from dataclasses import replace

from bmodel.dsl.binding.placement import Nested
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean, listed
from bmodel.repl.session import Session
from bmodel.repl.state import State, is_computed

TARGET = re.compile(r""""[^"]*"|[^\s,\[]+(?:\[[^\]]*\])?""")


def show(session: Session) -> None:
    state = session.state
    session.host.show(state.draft.text().rstrip())
    if state.data.variables:
        session.host.tell(f"data: {listed(list(state.data.variables))}")
    if missing := state.missing():
        session.host.tell(f"still needed: {listed(missing)}")


def remove(session: Session, targets: str) -> None:
    names, state = TARGET.findall(targets), session.state
    if not names:
        raise ModelError("remove needs a name", hint="remove data y keeps the relations for y.")
    only_data = names[0] == "data" and len(names) > 1
    for name in names[only_data:]:
        state = without_data(state, name) if only_data else without(state, name)
    session.change(session.staged(state))


def without_data(state: State, name: str) -> State:
    """The values may have come from a relation, such as y <- 1 / 3."""
    if name not in (*state.data.variables, *state.observed()):
        raise ModelError(f"the data have no {name}.{did_you_mean(name, state.data.variables)}")
    draft = state.draft.keeping(lambda each: each.target.name != name or not is_computed(each))
    return replace(state.without_data([name]), draft=draft)


def without(state: State, name: str) -> State:
    """Drop all that goes by the name: a variable, a left side such as b[1], or an imported file."""

    def defines(nested: Nested) -> bool:
        return name.replace(" ", "") in (
            nested.target.name,
            nested.target.span.text.replace(" ", ""),
        )

    before = state.draft
    draft = replace(
        before.keeping(lambda nested: not defines(nested)),
        imports=tuple(path for path in before.imports if not path.match(name.strip('"') or "/")),
        definitions=tuple(each for each in before.definitions if each[0] != name),
        declarations=tuple(each for each in before.declarations if each[0] != name),
    )
    if draft == before and name not in state.data.variables:
        known = {*state.variables(), *dict(before.definitions)}
        raise ModelError(f"nothing defines {name}.{did_you_mean(name, known)}")
    return replace(state.without_data([name]), draft=draft)


def undo(session: Session) -> None:
    if not session.earlier:
        raise ModelError("there is nothing to undo")
    session.stage = session.earlier.pop()


def reset(session: Session) -> None:
    session.change(session.staged(State()))


def leave(session: Session) -> None:
    session.ended = True
