"""A posterior in closed form."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from html import escape
from typing import Any

import numpy as np

from bmodel.api.asking.queries import answer, quantities
from bmodel.api.results.answer import Answer
from bmodel.api.results.summary import QUANTILES, Row, Summary
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.exact.named import call_text
from bmodel.dsl.exact.quantity import Quantity, Reader
from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.exact.solution import SWAMPED, Solution, swamped
from bmodel.dsl.ir.rows import Ints
from bmodel.dsl.quantities.monitors import chosen_monitors, default_monitors, names_of
from bmodel.dsl.quantities.queries import parse_text, read_query
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed

MOST_LISTED = 6


def number_text(p: float | Fraction) -> str:
    return str(p) if isinstance(p, Fraction) and p.denominator < 10**6 else f"{float(p):.4g}"


def form_of(quantity: Quantity) -> str:
    if quantity.named:
        return quantity.named.text
    if not quantity.discrete:
        return "by quadrature"
    values, masses = quantity.atoms.values.tolist(), quantity.atoms.masses.tolist()
    if values == [0, 1]:
        return (
            call_text("Bernoulli", masses[1])
            if isinstance(masses[1], float)
            else f"Bernoulli({number_text(masses[1])})"
        )
    if len(values) == 1 or len(values) > MOST_LISTED:
        return "constant" if len(values) == 1 else "by summation"
    return ", ".join(f"{x:.6g}: {number_text(p)}" for x, p in zip(values, masses, strict=True))


def row_of(quantity: Quantity) -> Row:
    points = quantity.quantile(np.array(list(QUANTILES.values())))
    moments = {"mean": float(quantity.mean()), "sd": float(quantity.variance()) ** 0.5}
    return moments | dict(zip(QUANTILES, points.tolist(), strict=True)) | {"mcse": 0.0}


def exact_rows(solution: Solution, cells: Ints, budget: float) -> Iterator[tuple[str, Row, str]]:
    """Each cell's name, figures and form, as far as the budget goes. It counts simple integrals."""
    memory = solution.model.memory
    reader, left = Reader(solution, memory.copy()), budget
    variables = sum(len(each) for each in solution.cases[0].finite)
    for name, cell in zip(names_of(memory, cells), cells.tolist(), strict=True):
        if (left := left - (len(solution.cases) + variables / 8) / 6) < 0:
            return
        with suppress(NoExactAnswer):
            quantity = reader.quantity(cell)
            cost = (
                0
                if quantity.named and quantity.named.moments
                else quantity.work * (1 if quantity.discrete else 4)
            )
            if cost <= left:
                left -= cost
                yield name, row_of(quantity), form_of(quantity)


class ExactPosterior:
    """Index it by a node, or by any expression, for a SciPy distribution."""

    def __init__(self, bound: Bound, solution: Solution) -> None:
        self.bound, self._solution = bound, solution
        self._log_mass = solution.log_mass

    @property
    def log_marginal_likelihood(self) -> float | None:
        """The log probability, or density, of the data. None under an improper prior."""
        if not self._solution.model.proper:
            return None
        if self._solution.is_swamped:
            raise swamped()
        return self._log_mass

    def query(self, text: str) -> Answer:
        """Raises `NoExactAnswer` where `Model.query` would sample."""
        return answer(self.bound, read_query(self.bound, text), self._solution, None)

    def _quantities(self, text: str) -> tuple[list[Quantity], tuple[int, ...]]:
        return quantities(self.bound, self._solution, parse_text(text))

    def _number(self, text: str) -> Quantity:
        found, shape = self._quantities(text)
        if shape:
            raise ModelError(f"{text} has {len(found)} elements: name one of them")
        return found[0]

    def __getitem__(self, text: str) -> Any:
        """An array with no joint law in SciPy gives an array of its elements' laws."""
        from bmodel.api.asking.scipy_laws import frozen, frozen_array

        try:
            if (joint := frozen_array(self.bound, self._solution, parse_text(text))) is not None:
                return joint
            found, shape = self._quantities(text)
            return np.array([frozen(each) for each in found]).reshape(shape)[()]
        except NoExactAnswer as refusal:
            raise NoExactAnswer(f"{text} has no exact law: {refusal.message}") from None

    def form(self, text: str) -> str:
        """Such as "Beta(2, 40)"."""
        return form_of(self._number(text))

    def probabilities(self, text: str) -> dict[float, float | Fraction]:
        """Of each value of a discrete quantity: as fractions, if the inputs are rational."""
        quantity = self._number(text)
        require(quantity.discrete, f"{text} is continuous, so no single value has a probability")
        values = (int(x) if x % 1 == 0 else x for x in quantity.atoms.values.tolist())
        return dict(zip(values, quantity.atoms.masses.tolist(), strict=True))

    def summary(self, monitor: str | Sequence[str] | None = None) -> Summary:
        """It leaves out the nodes whose figures cannot be found exactly, or by default quickly."""
        if monitor is None:
            cells, budget = default_monitors(self.bound).cells, 200.0
        else:
            names = [monitor] if isinstance(monitor, str) else monitor
            cells, budget = chosen_monitors(self.bound, names).cells, np.inf
        found = list(exact_rows(self._solution, cells, budget))
        return Summary(
            {name: row for name, row, _ in found}, forms={name: form for name, _, form in found}
        )

    def _notes(self, summary: Summary) -> list[str]:
        names = names_of(self.bound.graph.memory, default_monitors(self.bound).cells)
        missing = [name for name in names if name not in summary]
        evidence = "none, as the prior is improper"
        if self._solution.is_swamped:
            evidence = f"none, as {SWAMPED}"
        elif self.log_marginal_likelihood is not None:
            evidence = f"{self.log_marginal_likelihood:.6g}"
        return [f"not shown: {listed(missing)}"] * bool(missing) + [
            f"log marginal likelihood: {evidence}"
        ]

    def __repr__(self) -> str:
        summary = self.summary()
        return "\n".join([repr(summary)] * bool(summary) + self._notes(summary))

    def _repr_html_(self) -> str:
        summary = self.summary()
        return summary._repr_html_() + "".join(
            f"<p>{escape(note)}</p>" for note in self._notes(summary)
        )
