"""Answering a query: each of its questions exactly if that can be done, or else from draws."""

import operator
from collections.abc import Callable
from fractions import Fraction

import numpy as np

from bmodel.api.asking.exact_figures import exact_reply
from bmodel.api.asking.monte_carlo import estimated_reply
from bmodel.api.asking.replies import Reply
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.results.answer import AXES_OF_AN_ELEMENT, Answer
from bmodel.api.results.coordinates import expression_axes
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.exact.closed_forms.fractions import Irrational, as_fraction
from bmodel.dsl.exact.refusal import NoExactAnswer
from bmodel.dsl.exact.solution import Solution
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.calculator import value_of
from bmodel.dsl.quantities.queries import Query
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.statistics.estimates import Estimate
from bmodel.runtime.statistics.mixing import mean_error

STEPS_PER_ERROR = 100  # a finite difference steps by this fraction of the Monte Carlo error
ARITHMETIC: dict[str, Callable[..., Fraction]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "neg": operator.neg,
}


def answer(
    bound: BoundModel,
    query: Query,
    solution: Solution | None,
    get_fit: Callable[[], FitRecord] | None,
) -> Answer:
    """Answer a query. `get_fit` is called only if draws are needed: without it that is an error."""
    replies = {}
    why_not_exact = ""
    for name, question in query.questions.items():
        try:
            if solution is None:
                raise NoExactAnswer("the posterior has no closed form")
            replies[name] = exact_reply(bound, solution, question)
        except NoExactAnswer as refusal:
            if get_fit is None:
                message = f"{question.call.span.text} has no exact answer: {refusal.message}"
                raise NoExactAnswer(message, question.call.span) from None
            replies[name] = estimated_reply(get_fit(), question)
            why_not_exact = refusal.message
    kind = ""
    subject = query.formula
    probabilities: tuple[float, ...] = ()
    if isinstance(query.formula, tree.Name) and replies:  # the query is one question
        (reply,) = replies.values()
        (question,) = query.questions.values()
        kind = "quantiles" if question.level.ndim else question.kind
        subject = question.subject
        probabilities = tuple(question.level.ravel().tolist())
    else:
        reply = _apply_formula(bound, query, replies)
    return Answer(
        query=query.text,
        value=_plain_number(reply.estimate.value),
        mcse=_plain_number(reply.estimate.mcse),
        exact=reply.exact,
        fraction=reply.fraction,
        kind=kind,
        axes=expression_axes(
            bound, subject, reply.estimate.value.ndim - AXES_OF_AN_ELEMENT.get(kind, 0)
        ),
        probabilities=probabilities,
        why_not_exact=why_not_exact,
    )


def _plain_number(array: Floats) -> Floats | float:
    return array if array.ndim else float(array)


def _apply_formula(bound: BoundModel, query: Query, replies: dict[str, Reply]) -> Reply:
    """Do the query's arithmetic on the replies to its questions."""
    estimates = {name: reply.estimate for name, reply in replies.items()}
    if not all(np.isfinite(each.value).all() for each in estimates.values()):
        message = "an answer in this formula is infinite or undefined"
        raise ModelError(message, query.formula.span, code=Code.VALUE)
    values = query.values | {name: each.value for name, each in estimates.items()}

    def formula(changed: dict[str, Floats]) -> Floats:
        data = {name: Datum(np.asarray(value)) for name, value in (values | changed).items()}
        return value_of(query.formula, data, bound.scope.library)

    value = formula({})
    mcse = _propagate_errors(formula, value, estimates)
    try:
        fraction = _fraction_of(query.formula, replies) if replies else None
    except (Irrational, ZeroDivisionError):
        fraction = None
    exact = all(reply.exact for reply in replies.values())
    return Reply(Estimate(value, mcse), exact, fraction)


def _propagate_errors(
    formula: Callable[[dict[str, Floats]], Floats], value: Floats, estimates: dict[str, Estimate]
) -> Floats:
    """The Monte Carlo error of a formula's value, by the delta method.

    Estimates from the same draws go together through their influence functions. Errors that are
    not known to go together are added outright.
    """
    separate = np.zeros(value.size)
    joint: Floats | None = None  # the formula's influence, as (values, chains, draws)
    for name, estimate in estimates.items():
        for place in np.flatnonzero(estimate.mcse):
            error = estimate.mcse.flat[place]
            if np.isnan(error):
                separate += np.nan
                continue
            step = error / STEPS_PER_ERROR
            moved = np.array(estimate.value, dtype=float)
            moved.flat[place] += step
            gradient = (formula({name: moved}) - value).ravel() / step
            influence = estimate.influence
            if influence is None or (joint is not None and joint.shape[1:] != influence.shape[1:]):
                separate += np.abs(gradient) * error
            else:
                share = gradient[:, None, None] * influence[place]
                joint = share if joint is None else joint + share
    mcse = separate if joint is None else separate + mean_error(joint)
    return mcse.reshape(value.shape)


def _fraction_of(node: tree.Expression, replies: dict[str, Reply]) -> Fraction:
    """A formula's value as a fraction. It raises `Irrational` unless it is known to be one."""
    if isinstance(node, tree.Number):
        return as_fraction(node.value)
    if isinstance(node, tree.Call) and node.name in ARITHMETIC:
        return ARITHMETIC[node.name](*(_fraction_of(arg, replies) for arg in node.args))
    if isinstance(node, tree.Name) and node.name in replies:
        if (fraction := replies[node.name].fraction) is not None:
            return fraction
    raise Irrational
