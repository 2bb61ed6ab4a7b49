"""Naming the answer to a query, as in `m <- E(theta)`. The name is then data."""

from dataclasses import replace

import numpy as np

from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.model_and_fit import Fit
from bmodel.api.results.answer import Answer
from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.binding.mistakes.static_checks import names_read
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.keywords import CONDITIONAL_SUMMARIES
from bmodel.grammar.parser import parse_query
from bmodel.repl.handlers.asking import answer_to, shown
from bmodel.repl.handlers.entering import adopt, enter
from bmodel.repl.reading import INPUT
from bmodel.repl.session import Session


def enter_or_name(session: Session, program: tree.Program) -> None:
    """Enter the statements, and then ask and name any queries among them."""
    queries = [each for each in program.model if _names_answer(session, each)]
    if not queries:
        enter(session, program)
        return
    if others := tuple(each for each in program.model if each not in queries):
        enter(session, replace(program, model=others))
    for statement in queries:
        assert isinstance(statement, tree.Deterministic)
        _name(session, statement)


def _names_answer(session: Session, statement: tree.Statement) -> bool:
    if not isinstance(statement, tree.Deterministic):
        return False
    calls = (each for each in tree.walk(statement.value) if isinstance(each, tree.Call))
    return any(_is_query(session, call) for call in calls)


def _is_query(session: Session, call: tree.Call) -> bool:
    """`mean` and `sd` are functions of an array too, so they ask only of one random number."""
    if call.name not in CONDITIONAL_SUMMARIES:
        return False
    if session.library.function(call.name) is None:
        return True
    state = session.state
    indexed = {name for name, _, _ in tree.subscripts(*(n.relation for n in state.draft.relations))}
    match call.args:
        case (tree.Call("|"), *_):
            return True
        case (tree.Name(name), *_) if name not in indexed:
            is_random = any(map(state.is_random, state.sources([name])))
            return is_random and _is_one_number(session, name)
        case (tree.Index(tree.Name(name), slots), *_):
            is_element = all(isinstance(slot, tree.Number | tree.Label) for slot in slots)
            return is_element and any(map(state.is_random, state.sources([name])))
    return False


def _is_one_number(session: Session, name: str) -> bool:
    """A name with no brackets may still be an array, which only a whole model can tell."""
    if not session.state.is_complete():
        return False
    variable = session.model().bound.graph.memory.variables.get(name)
    return variable is not None and variable.size == 1


def _name(session: Session, statement: tree.Deterministic) -> None:
    target = statement.target
    if target.slots is not None or target.link is not None:
        message = "the answer to a query can only be given a plain name, such as m <- E(theta)"
        raise ModelError(message, target.span, code=Code.UNSUPPORTED)
    found = answer_to(session, parse_query(statement.value.span.text, INPUT))
    values = np.asarray(found.value if isinstance(found, Answer) else found, dtype=float)
    if values.shape[:-1] == (1,):  # a highest-density region that is one interval
        values = values[0]
    relations = session.state.draft.relations
    is_in_model = target.name in names_read(relations) | {each.target.name for each in relations}
    fit = session.stage.fit
    adopt(session, session.staged(session.state.with_data(Dataset({target.name: Datum(values)}))))
    if fit and not is_in_model:  # the posterior is as it was, so the draws stay
        model = session.model()
        session.stage.fit = Fit(FitRecord.restore(fit.record.snapshot(), model.record), model)
    session.host.show(shown(found))
