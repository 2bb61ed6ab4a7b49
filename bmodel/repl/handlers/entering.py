"""Relations, definitions and data that are typed."""

from dataclasses import replace
from pathlib import Path

from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.placement import flatten, names_in
from bmodel.dsl.binding.static_checks import call_mistakes
from bmodel.files.r_text import read_r_text
from bmodel.files.sources import dataset_of
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError, raise_all
from bmodel.grammar.source import Source
from bmodel.grammar.wording import listed
from bmodel.repl.draft import draft_of
from bmodel.repl.reading import INPUT, Values
from bmodel.repl.session import Session, Stage
from bmodel.repl.state import State

CONSTANTS = {"NA", "TRUE", "FALSE", "Inf"}
ONLY_IN_DATA = ("matrix", "array", "structure")


def data_in(source: Source) -> Dataset:
    data = dataset_of([read_r_text(source)])
    raise_all([datum.problem for datum in data.variables.values() if datum.problem])
    return Dataset({name: replace(datum, origin="") for name, datum in data.variables.items()})


def as_data(statement: tree.Statement) -> Dataset | None:
    """`y <- c(1, NA)` is data, where `y <- a / 3` is a relation."""
    match statement:
        case tree.Deterministic(tree.Target(_, None, _, None), value, span):
            if {name.name for name in names_in([value], set())} <= CONSTANTS:
                try:
                    return data_in(Source(INPUT, span.source.text[span.start : span.end]))
                except ModelError:
                    if isinstance(value, tree.Call) and value.name in ONLY_IN_DATA:
                        raise
    return None


def enter(session: Session, statements: tree.Program | Values) -> None:
    if isinstance(statements, Values):
        adopt(session, session.staged(session.state.with_data(data_in(statements.source))))
        return
    state, relations = session.state, []
    for statement in statements.model:
        if data := as_data(statement):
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
    before, after = session.state, stage.state
    session.change(stage)
    if gone := displaced(before, after):
        session.host.tell(f"replaced: {listed(gone)}")
    if seen := sorted(set(after.observed()) - set(before.observed())):
        session.host.tell(f"observed: {listed(seen)}")


def displaced(before: State, after: State) -> list[str]:
    def texts(state: State) -> dict[str, None]:
        return dict.fromkeys(nested.relation.span.text for nested in state.draft.relations)

    kept, definitions = texts(after), dict(after.draft.definitions)
    return [
        *(text for text in texts(before) if text not in kept),
        *(
            f"the definition of {n}"
            for n, text in before.draft.definitions
            if definitions[n] != text
        ),
        *(
            f"the data for {name}"
            for name, datum in before.data.variables.items()
            if after.data.variables.get(name) is not datum
        ),
    ]
