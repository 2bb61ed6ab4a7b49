"""Answering one question from a closed form."""

from fractions import Fraction
from math import isqrt
from typing import Any

import numpy as np

from bmodel.api.asking.replies import Reply, impossible_condition, quantile_levels, stack_elements
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.exact.closed_forms.fractions import is_rational
from bmodel.dsl.exact.quantity import ImpossibleCondition, Quantity, QuantityReader
from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.solution import Solution
from bmodel.dsl.quantities.queries import Question, add_expressions
from bmodel.grammar import tree
from bmodel.runtime.statistics.estimates import Estimate

MOST_ELEMENTS = 2000
MOST_WORK = 2000  # simple integrals, for all the elements of an array


def quantities_of(
    bound: BoundModel,
    solution: Solution,
    subject: tree.Expression,
    condition: tree.Expression | None = None,
) -> tuple[list[Quantity], tuple[int, ...]]:
    """The law of each element of the subject, in C order, and its shape."""
    expressions = [subject] if condition is None else [subject, condition]
    lowered = add_expressions(bound, expressions)
    tables = np.broadcast_arrays(*lowered.cells)
    require(tables[0].size <= MOST_ELEMENTS, "it has too many elements")
    rational = is_rational(*expressions, *(each.relation for each in bound.relations))
    reader = QuantityReader(solution, lowered.memory, lowered.steps, rational)
    by_element = zip(*(table.flat for table in tables), strict=True)
    return [reader.quantity(*map(int, cells)) for cells in by_element], tables[0].shape


def exact_reply(bound: BoundModel, solution: Solution, question: Question) -> Reply:
    """The question's exact figures. If they cannot be had, `NoExactAnswer` says why."""
    elements, shape = quantities_of(bound, solution, question.subject, question.condition)
    is_affordable = len(elements) == 1 or len(elements) * elements[0].work <= MOST_WORK
    require(is_affordable, "it has too many elements")
    try:
        figures = [_figure(question, each) for each in elements]
    except ImpossibleCondition as error:
        raise impossible_condition(question, error.message) from None
    value = stack_elements([np.asarray(each, dtype=float) for each in figures], shape)
    fraction = figures[0] if not shape and isinstance(figures[0], Fraction) else None
    return Reply(Estimate(value, np.zeros_like(value)), exact=True, fraction=fraction)


def _figure(question: Question, quantity: Quantity) -> Any:
    """What the question asks of one scalar: a float, a fraction or an array."""
    match question.kind:
        case "Pr":
            probability = quantity.mean()
            number = type(probability)
            return min(max(probability, number(0)), number(1))  # quadrature may overshoot
        case "E":
            return quantity.mean()
        case "var":
            return quantity.variance()
        case "sd":
            return _square_root(quantity.variance())
        case "mode":
            return quantity.mode()
        case "hdi":
            return quantity.region(float(question.level))
    levels = quantile_levels(question)
    return quantity.quantile(levels.ravel()).reshape(levels.shape)


def _square_root(variance: float | Fraction) -> float | Fraction:
    """A fraction, if the variance is the square of one."""
    if isinstance(variance, Fraction):
        root = Fraction(isqrt(variance.numerator), isqrt(variance.denominator))
        return root if root**2 == variance else float(variance) ** 0.5
    return float(variance**0.5)
