"""Relations, definitions and data that are typed."""

from dataclasses import replace
from pathlib import Path

from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.mistakes.static_checks import call_mistakes
from bmodel.dsl.binding.relations import flatten, names_in
from bmodel.files.r.text import read_r_text
from bmodel.files.sources import dataset_of
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError, raise_all
from bmodel.grammar.source import Source
from bmodel.grammar.wording import listed
from bmodel.repl.draft import draft_of
from bmodel.repl.reading import INPUT, RData
from bmodel.repl.session import Session, Stage
from bmodel.repl.state import State

_CONSTANTS = {"NA", "TRUE", "FALSE", "Inf"}  # the names that R data may have
_ONLY_IN_DATA = ("matrix", "array", "structure")  # R's functions, which no relation can call


def _data_in(source: Source) -> Dataset:
    """The variables in R text. Unlike in a file, one that is unusable is a mistake at once."""
    data = dataset_of([read_r_text(source)])
    raise_all([datum.problem for datum in data.variables.values() if datum.problem])
    return Dataset({name: replace(datum, origin="") for name, datum in data.variables.items()})


def _as_data(statement: tree.Statement) -> Dataset | None:
    """The data that a statement gives: `y <- c(1, NA)` does, but `y <- a / 3` is a relation."""
    if not isinstance(statement, tree.Deterministic):
        return None
    if statement.target.slots is not None or statement.target.link is not None:
        return None
    value = statement.value
    if any(name.name not in _CONSTANTS for name in names_in([value], set())):
        return None
    span = statement.span
    try:
        return _data_in(Source(INPUT, span.source.text[span.start : span.end]))
    except ModelError:
        if isinstance(value, tree.Call) and value.name in _ONLY_IN_DATA:
            raise
        return None


def enter(session: Session, statements: tree.Program | RData) -> None:
    """Add what was typed to the model and its data."""
    if isinstance(statements, RData):
        adopt(session, session.staged(session.state.with_data(_data_in(statements.source))))
        return
    state = session.state
    relations = []
    for statement in statements.model:
        if data := _as_data(statement):
            state = state.with_data(data)
        else:
            relations.append(statement)
    program = replace(statements, model=tuple(relations))
    stage = session.staged(state.with_draft(draft_of(program, Path())))
    typed = flatten((*program.data, *program.model))
    raise_all([error for nested in typed for error in call_mistakes(nested, stage.library)])
    adopt(session, stage)


def adopt(session: Session, stage: Stage) -> None:
    """Make the change, and say what it did beyond the obvious."""
    before = session.state
    after = stage.state
    session.change(stage)
    if gone := _displaced(before, after):
        session.host.tell(f"replaced: {listed(gone)}")
    if seen := sorted(set(after.observed()) - set(before.observed())):
        session.host.tell(f"observed: {listed(seen)}")


def _relation_texts(state: State) -> list[str]:
    return list(dict.fromkeys(nested.relation.span.text for nested in state.draft.relations))


def _displaced(before: State, after: State) -> list[str]:
    """The relations, definitions and data that a change has replaced, in words."""
    kept = set(_relation_texts(after))
    gone = [text for text in _relation_texts(before) if text not in kept]
    definitions = dict(after.draft.definitions)
    for name, text in before.draft.definitions:
        if definitions[name] != text:
            gone.append(f"the definition of {name}")
    for name, datum in before.data.variables.items():
        kept_datum = after.data.variables.get(name)
        if kept_datum is None or (kept_datum.values is not datum.values and not kept_datum.key):
            gone.append(f"the data for {name}")
    return gone
