"""Questions, and the commands that put them to the model."""

from contextlib import suppress
from pathlib import Path

import numpy as np

from bmodel.api.asking.queries import answer
from bmodel.api.outputs.diagram import Diagram, diagram_of
from bmodel.api.outputs.letters import explain_in_letters
from bmodel.api.results.answer import Answer
from bmodel.api.results.formatting import aligned
from bmodel.api.results.summary import Summary
from bmodel.commands.options import EXPLANATION_FORMAT, PLANNING, sampling_keywords
from bmodel.dsl.binding.dialect_detection import settle_array_order
from bmodel.dsl.binding.relations import names_in
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.binding.vocabulary.r_idioms import CONSTANTS
from bmodel.dsl.exact.refusal import NoExactAnswer
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.dsl.quantities.calculator import value_of
from bmodel.dsl.quantities.queries import known_value, read_query
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.keywords import CONDITIONAL_SUMMARIES
from bmodel.grammar.parser import parse
from bmodel.grammar.wording import did_you_mean, number_text
from bmodel.repl.handlers.overwriting import check_writable
from bmodel.repl.handlers.sampling import summary
from bmodel.repl.reading import no_such_command
from bmodel.repl.session import Session
from bmodel.repl.state import is_deterministic
from bmodel.repl.table import COMMANDS, GRID_POINTS
from bmodel.repl.text_plots import contours

_MOST_SHOWN = 200  # elements of an array


def ask(session: Session, question: tree.Expression) -> object:
    """A value where the data decide it, a query's answer, or else the expression's summary."""
    _check_not_command(question, session.state.variables(), session.library)
    return shown(answer_to(session, question))


def answer_to(session: Session, question: tree.Expression) -> Floats | Answer | Summary:
    if (value := _from_data(session, question)) is not None:
        return value
    text = question.span.source.text
    bound = session.model().bound
    if not any(map(_is_question, tree.walk(question))):
        value = known_value(bound, question)
        return summary(session, [question.span.text]) if value is None else value
    query = read_query(bound, text)  # a mistake in it should not wait for the sampler
    if not query.questions:
        return np.asarray(answer(bound, query, None, None).value)
    if session.stage.fit is None:
        with suppress(NoExactAnswer):
            return session.model().exact().query(text)
    return session.fit().query(text)


def shown(found: Floats | Answer | Summary) -> object:
    return found if isinstance(found, Answer | Summary) else _array_text(found)


def _check_not_command(question: tree.Expression, variables: set[str], library: Library) -> None:
    """Refuse what parses as a question, but is a command: misspelt, or called as in R."""
    match question:
        case tree.Name(name) if name not in variables and name not in CONSTANTS:
            if did_you_mean(name, COMMANDS) and not did_you_mean(name, variables):
                raise no_such_command(name)
        case tree.Call(name, args) if name in COMMANDS and not library.function(name):
            line = " ".join([name, ", ".join(each.span.text for each in args)]).strip()
            message = f"{name} is a command, and takes no brackets. Did you mean {line}?"
            raise ModelError(message, code=Code.SYNTAX)


def _is_question(node: tree.Syntax) -> bool:
    return isinstance(node, tree.Call) and node.name in CONDITIONAL_SUMMARIES


def _needs_model(call: tree.Syntax, library: Library) -> bool:
    """Whether data alone cannot give a call's value. Of data, `mean` and `sd` are functions."""
    if not isinstance(call, tree.Call):
        return False
    function = library.function(call.name)
    if function is None:
        return _is_question(call) or call.name == "|"
    return function.kind == "node" or call.name.startswith("random.")


def _from_data(session: Session, question: tree.Expression) -> Floats | None:
    """An expression's value, if the data decide it.

    This needs only the relations behind the expression, so the model may be unfinished.
    """
    state = session.state
    library = session.library
    names = state.sources(name.name for name in names_in([question], set()))
    if any(map(state.is_random, names)):
        return None
    is_jags = state.dialect == "jags" if state.dialect else state.suffix == ".bmodel"
    if not is_jags and state.is_complete():  # only the bound model knows how to read the text
        return None
    needed = state.draft.keeping(lambda each: each.target.name in names and is_deterministic(each))
    beside = [statement for passage in needed.passages for statement in passage.statements]
    if any(_needs_model(node, library) for node in tree.walk(question, *beside)):
        return None
    variables, _ = settle_array_order(state.data, state.dialect, names)
    return value_of(question, variables, library, beside)


def _array_text(value: Floats) -> str:
    """A matrix in rows, a larger array with its indices, and anything else on one line."""
    if value.ndim == 2 and value.size <= _MOST_SHOWN:
        return aligned([["", *map(number_text, row)] for row in value])
    if value.ndim > 2 and value.size <= _MOST_SHOWN:
        places = (",".join(str(k + 1) for k in at) for at in np.ndindex(value.shape))
        return aligned(
            [[f"[{at}]", number_text(x)] for at, x in zip(places, value.flat, strict=True)]
        )
    shown = " ".join(map(number_text, value.flat[:_MOST_SHOWN]))
    return f"{shown} ... ({shape_text(value.shape)})" if value.size > _MOST_SHOWN else shown


def exact(session: Session) -> object:
    try:
        return session.model().exact()
    except NoExactAnswer as refusal:
        return f"There is no exact posterior: {refusal}"


def grid(session: Session, points: int = GRID_POINTS.default) -> object:
    """The posterior of one or two unknowns on a grid, with its curve or its contours."""
    found = session.model().grid(points)
    session.host.show(found)
    if session.host.pictures:
        from bmodel.plots.grids import grid_plot

        with suppress(ModelError):  # without matplotlib, text will do
            return grid_plot(found)
    return contours(found, session.host.canvas())


def explain(session: Session, format: str = EXPLANATION_FORMAT.default) -> str:
    """The full conditionals and the plan: that of the present draws, if there are any.

    A model that lacks numbers is worked out in letters.
    """
    if fit := session.stage.fit:
        return fit.explain(format)
    state = session.state
    described = state.draft.text(), state.data, state.dialect, state.path, session.registered
    if in_letters := explain_in_letters(*described, format):
        return in_letters
    return session.model().explain(format=format, **sampling_keywords(session.options, PLANNING))


def graph(session: Session, file: str | None = None, replacing: bool = False) -> Diagram | None:
    """Show or write the model's graph. It needs only the text, so the model may be unfinished."""
    state = session.state
    diagram = diagram_of(parse(state.draft.text(), state.path), state.data.variables)
    if file is None:
        return diagram
    path = Path(file)
    check_writable([path], replacing)
    diagram.save(path)
    session.host.tell(f"wrote {path}")
    return None
