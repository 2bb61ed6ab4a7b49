"""The rows of a summary that a closed form gives exactly."""

from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bmodel.api.results.levels import Quantiles
from bmodel.api.results.summary import QUANTILES, Row
from bmodel.dsl.exact.named import call_text
from bmodel.dsl.exact.quantity import Quantity, QuantityReader
from bmodel.dsl.exact.refusal import NoExactAnswer
from bmodel.dsl.exact.solution import Solution
from bmodel.dsl.ir.rows import Ints
from bmodel.dsl.quantities.monitors import names_of

MOST_LISTED = 6  # values of a discrete quantity, each shown with its probability
LARGEST_DENOMINATOR = 10**6  # from here on a probability is shown as a decimal
# Work is counted in simple integrals.
CASES_PER_INTEGRAL = 6  # that can be read for one cell with the work of one
FINITE_VARIABLES_PER_CASE = 8  # that take as long to read as a case
INTEGRALS_PER_ROW = 4  # for the moments and quantiles of a continuous quantity with no name


class ExactRow(NamedTuple):
    """One scalar's exact posterior."""

    name: str
    figures: Row
    form: str  # such as "Beta(2, 40)"


def exact_rows(
    solution: Solution, cells: Ints, budget: float, quantiles: Quantiles = QUANTILES
) -> Iterator[ExactRow]:
    """The row of each cell that has one, as far as a budget of simple integrals goes."""
    memory = solution.model.memory
    reader = QuantityReader(solution, memory.copy())
    finite_variables = sum(len(each) for each in solution.cases[0].finite)
    cases = len(solution.cases) + finite_variables / FINITE_VARIABLES_PER_CASE
    for name, cell in zip(names_of(memory, cells), cells.tolist(), strict=True):
        budget -= cases / CASES_PER_INTEGRAL
        if budget < 0:
            return
        with suppress(NoExactAnswer):
            quantity = reader.quantity(cell)
            cost = _cost_of_row(quantity)
            if cost <= budget:
                budget -= cost
                yield ExactRow(name, _figures_of(quantity, quantiles), form_of(quantity))


def form_of(quantity: Quantity) -> str:
    """A quantity's law in a few words: its name, its probabilities, or how it is computed."""
    if quantity.named:
        return quantity.named.text
    if not quantity.discrete:
        return "by quadrature"
    values = quantity.atoms.values.tolist()
    masses = quantity.atoms.masses.tolist()
    if values == [0, 1]:
        if isinstance(masses[1], float):
            return call_text("Bernoulli", masses[1])
        return f"Bernoulli({_probability_text(masses[1])})"
    if len(values) == 1:
        return "constant"
    if len(values) > MOST_LISTED:
        return "by summation"
    pairs = zip(values, masses, strict=True)
    return ", ".join(f"{value:.6g}: {_probability_text(mass)}" for value, mass in pairs)


def _probability_text(probability: float | Fraction) -> str:
    if isinstance(probability, Fraction) and probability.denominator < LARGEST_DENOMINATOR:
        return str(probability)
    return f"{float(probability):.4g}"


def _cost_of_row(quantity: Quantity) -> float:
    if quantity.named and quantity.named.moments:
        return 0
    return quantity.work if quantity.discrete else quantity.work * INTEGRALS_PER_ROW


def _figures_of(quantity: Quantity, quantiles: Quantiles) -> Row:
    ends = quantity.quantile(np.array(list(quantiles.values())))
    moments = {"mean": float(quantity.mean()), "sd": float(quantity.variance()) ** 0.5}
    return moments | dict(zip(quantiles, ends.tolist(), strict=True)) | {"mcse": 0.0}
