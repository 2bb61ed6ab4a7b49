"""Answering a query: exactly if that can be done, and otherwise from draws."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import isqrt
from typing import Any

import numpy as np

from bmodel.api.results.answer import Answer
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.labels import Labels, result_labels
from bmodel.dsl.exact.quantity import ImpossibleCondition, Quantity, Reader
from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.exact.solution import Solution
from bmodel.dsl.exact.solving.fractions import Irrational, is_rational, recovered
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.density import value_of
from bmodel.dsl.quantities.queries import Query, Question, add_expressions
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.runtime.posterior.crowding import check_resolved
from bmodel.runtime.posterior.expressions import expression_draws
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.estimates import Estimate, Sample
from bmodel.runtime.statistics.mixing import mean_error

MOST_ELEMENTS, MOST_WORK = 2000, 2000
ARITHMETIC: dict[str, Callable[..., Fraction]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "neg": operator.neg,
}


@dataclass(frozen=True)
class Result:
    """The answer to one question. The estimate's influence runs over its values in C order."""

    estimate: Estimate
    exact: bool
    fraction: Fraction | None = None


def levels_of(question: Question) -> Floats:
    if question.kind == "interval":
        return np.array([1 - question.level, 1 + question.level]) / 2
    return question.level


def stacked(parts: Sequence[Floats], shape: tuple[int, ...]) -> Floats:
    """One part for each element. Regions with fewer intervals than others are padded."""
    if parts[0].ndim == 2:
        most = max(map(len, parts))
        parts = [np.pad(p, ((0, most - len(p)), (0, 0)), constant_values=np.nan) for p in parts]
    return np.reshape(parts, shape + parts[0].shape)


def root(variance: float | Fraction) -> float | Fraction:
    if isinstance(variance, Fraction):
        found = Fraction(isqrt(variance.numerator), isqrt(variance.denominator))
        return found if found**2 == variance else float(variance) ** 0.5
    return float(variance**0.5)


def exact_figure(question: Question, quantity: Quantity) -> Any:
    match question.kind:
        case "Pr":
            return min(max(found := quantity.mean(), type(found)(0)), type(found)(1))
        case "E":
            return quantity.mean()
        case "var":
            return quantity.variance()
        case "sd":
            return root(quantity.variance())
        case "mode":
            return quantity.mode()
        case "hdi":
            return quantity.region(float(question.level))
    levels = levels_of(question)
    return quantity.quantile(levels.ravel()).reshape(levels.shape)


def quantities(
    bound: Bound,
    solution: Solution,
    subject: tree.Expression,
    condition: tree.Expression | None = None,
) -> tuple[list[Quantity], tuple[int, ...]]:
    """The law of each element, in C order, and their shape."""
    texts = [subject, *filter(None, [condition])]
    found = add_expressions(bound, texts)
    cells, *given = np.broadcast_arrays(*found.cells)
    require(cells.size <= MOST_ELEMENTS, "it has too many elements")
    rational = is_rational(*texts, *(each.relation for each in bound.relations))
    reader = Reader(solution, found.memory, found.steps, rational)
    return [
        reader.quantity(*map(int, own))
        for own in zip(cells.flat, *(each.flat for each in given), strict=True)
    ], cells.shape


def exactly(bound: Bound, solution: Solution, question: Question) -> Result:
    elements, shape = quantities(bound, solution, question.subject, question.condition)
    require(
        len(elements) == 1 or len(elements) * elements[0].work <= MOST_WORK,
        "it has too many elements",
    )
    try:
        figures = [exact_figure(question, each) for each in elements]
    except ImpossibleCondition as error:
        raise impossible(question, error.message) from None
    value = stacked([np.asarray(each, dtype=float) for each in figures], shape)
    fraction = figures[0] if not shape and isinstance(figures[0], Fraction) else None
    return Result(Estimate(value, np.zeros_like(value)), True, fraction)


def impossible(question: Question, message: str) -> ModelError:
    assert question.condition is not None
    hint = "To condition on the value of a continuous node, give that value as data."
    return ModelError(message, question.condition.span, hint=hint)


def estimate_of(question: Question, sample: Sample, efficiency: Callable[[], float]) -> Estimate:
    match question.kind:
        case "Pr" | "E":
            found = sample.mean()
            if found.mcse != 0 or found.value not in (0, 1):
                return found
            # No draw went the other way, but one in as many independent draws might.
            return Estimate(found.value, np.array(min(1 / (efficiency() * len(sample.kept)), 0.5)))
        case "var":
            return sample.variance()
        case "sd":
            return sample.sd()
        case "mode":
            return sample.mode()
        case "hdi":
            return sample.region(float(question.level))
    levels = levels_of(question)
    found = sample.quantile(levels.ravel())
    return replace(
        found, value=found.value.reshape(levels.shape), mcse=found.mcse.reshape(levels.shape)
    )


def from_draws(run: Posterior, question: Question, efficiency: Callable[[], float]) -> Result:
    draws, *given = expression_draws(run, [question.subject, *filter(None, [question.condition])])
    shape, flat = draws.shape[2:], draws.reshape(*draws.shape[:2], -1)
    holds = np.broadcast_to(
        (given[0] if given else np.ones(draws.shape[:2])).reshape(*draws.shape[:2], -1) > 0,
        flat.shape,
    )
    if not holds.any(axis=(0, 1)).all():
        raise impossible(
            question,
            f"the condition holds in none of the {draws.shape[0] * draws.shape[1]:,} draws",
        )
    if question.kind in ("Pr", "E", "var", "sd"):
        check_resolved(run, question.subject, draws)
    with np.errstate(all="ignore"):
        parts = [
            estimate_of(question, Sample(flat[..., k], holds[..., k]), efficiency)
            for k in range(flat.shape[2])
        ]
    influences = [part.influence for part in parts if part.influence is not None]
    return Result(
        Estimate(
            stacked([part.value for part in parts], shape),
            stacked([part.mcse for part in parts], shape),
            np.concatenate(influences) if len(influences) == len(parts) else None,
        ),
        False,
    )


def fraction_of(node: tree.Expression, query: Query, results: dict[str, Result]) -> Fraction:
    if isinstance(node, tree.Number):
        return recovered(node.value)
    if isinstance(node, tree.Call) and node.name in ARITHMETIC:
        return ARITHMETIC[node.name](*(fraction_of(arg, query, results) for arg in node.args))
    if isinstance(node, tree.Name) and node.name in results:
        if (found := results[node.name].fraction) is not None:
            return found
    raise Irrational


def combined(bound: Bound, query: Query, results: dict[str, Result]) -> Result:
    """Arithmetic on answers. Errors that are not known to go together are added outright."""
    values = query.values | {name: each.estimate.value for name, each in results.items()}

    def value_with(**changed: Floats) -> Floats:
        data = {name: Datum(np.asarray(value)) for name, value in (values | changed).items()}
        return value_of(query.formula, data, bound.scope.library)

    if not all(np.isfinite(each.estimate.value).all() for each in results.values()):
        raise ModelError("an answer in this formula is infinite or undefined", query.formula.span)
    value = value_with()
    apart, shared = np.zeros(value.size), list[Floats]()
    for name, estimate in ((name, each.estimate) for name, each in results.items()):
        for place in np.flatnonzero(estimate.mcse):
            if np.isnan(error := estimate.mcse.flat[place]):
                apart += np.nan
                continue
            step = (
                error
                / 100
                * (np.arange(estimate.value.size) == place).reshape(estimate.value.shape)
            )
            slope = (value_with(**{name: estimate.value + step}) - value).ravel() / (error / 100)
            if estimate.influence is None or (
                shared and shared[0].shape[1:] != estimate.influence.shape[1:]
            ):
                apart += np.abs(slope) * error
            else:
                shared = [sum(shared, slope[:, None, None] * estimate.influence[place])]
    mcse = apart + (mean_error(shared[0]) if shared else 0)
    try:
        fraction = fraction_of(query.formula, query, results) if results else None
    except (Irrational, ZeroDivisionError):
        fraction = None
    exact = all(each.exact for each in results.values())
    return Result(Estimate(value, mcse.reshape(value.shape)), exact, fraction)


def answer(
    bound: Bound,
    query: Query,
    solution: Solution | None,
    estimated: Callable[[Question], Result] | None,
) -> Answer:
    """Without `estimated`, the lack of an exact answer is an error."""
    results = {}
    why_not_exact = ""
    for name, question in query.questions.items():
        try:
            require(solution, "the posterior has no closed form")
            assert solution is not None
            results[name] = exactly(bound, solution, question)
        except NoExactAnswer as refusal:
            if estimated is None:
                message = f"{question.call.span.text} has no exact answer: {refusal.message}"
                raise NoExactAnswer(message, question.call.span) from None
            results[name] = estimated(question)
            why_not_exact = refusal.message
    kind, labels = "", tuple[Labels, ...]()
    if isinstance(query.formula, tree.Name) and results:
        (result,), (question,) = results.values(), query.questions.values()
        kind = "quantiles" if question.level.ndim else question.kind
        labels = result_labels(question.subject, bound.scope)
    else:
        result = combined(bound, query, results)
    value, mcse = (
        each if each.ndim else float(each) for each in (result.estimate.value, result.estimate.mcse)
    )
    return Answer(
        query.text, value, mcse, result.exact, result.fraction, kind, labels, why_not_exact
    )
