"""A posterior in closed form, as `Model.exact` gives it."""

from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from bmodel.api.asking.exact_figures import quantities_of
from bmodel.api.asking.queries import answer
from bmodel.api.results.answer import Answer
from bmodel.api.results.coordinates import axes_of
from bmodel.api.results.exact_rows import exact_rows, form_of
from bmodel.api.results.formatting import html_paragraphs
from bmodel.api.results.levels import Level
from bmodel.api.results.summary import Summary, summary_quantiles
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.exact.quantity import Quantity
from bmodel.dsl.exact.refusal import NoExactAnswer, require
from bmodel.dsl.exact.solution import SWAMPED, Solution, swamped_error
from bmodel.dsl.quantities.monitors import (
    chosen_monitors,
    default_monitors,
    labelled_names,
    names_of,
)
from bmodel.dsl.quantities.queries import parse_text, read_query
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look

DEFAULT_BUDGET = 200.0  # simple integrals, for the summary of the default monitors


class ExactPosterior:
    """A posterior in closed form. Index it by a node or an expression for a SciPy distribution."""

    def __init__(self, bound: BoundModel, solution: Solution) -> None:
        self.bound = bound
        self._solution = solution
        self._log_mass = solution.log_mass

    @property
    def log_marginal_likelihood(self) -> float | None:
        """The log probability, or density, of the data. None under an improper prior."""
        if not self._solution.model.proper:
            return None
        if self._solution.is_swamped:
            raise swamped_error()
        return self._log_mass

    def query(self, text: str) -> Answer:
        """Answer a question exactly. It raises `NoExactAnswer` where `Model.query` would sample."""
        return answer(self.bound, read_query(self.bound, text), self._solution, None)

    def __getitem__(self, text: str) -> Any:
        """An expression's law. An array with no joint law in SciPy gives its elements' laws."""
        from bmodel.api.asking.scipy_laws import joint_law, scalar_law

        expression = parse_text(text)
        try:
            if (joint := joint_law(self.bound, self._solution, expression)) is not None:
                return joint
            elements, shape = quantities_of(self.bound, self._solution, expression)
            return np.array([scalar_law(each) for each in elements]).reshape(shape)[()]
        except NoExactAnswer as refusal:
            raise NoExactAnswer(f"{text} has no exact law: {refusal.message}") from None

    def form(self, text: str) -> str:
        """A scalar's law in a few words, such as "Beta(2, 40)"."""
        return form_of(self._scalar(text))

    def probabilities(self, text: str) -> dict[float, float | Fraction]:
        """The probability of each value of a discrete scalar: a fraction, given rational inputs."""
        quantity = self._scalar(text)
        require(quantity.discrete, f"{text} is continuous, so no single value has a probability")
        values = (int(x) if x % 1 == 0 else x for x in quantity.atoms.values.tolist())
        return dict(zip(values, quantity.atoms.masses.tolist(), strict=True))

    def summary(
        self, monitor: str | Sequence[str] | None = None, *, level: Level = None
    ) -> Summary:
        """The table of those nodes whose figures can be found exactly, and by default quickly."""
        if monitor is None:
            monitors = default_monitors(self.bound)
            budget = DEFAULT_BUDGET
        else:
            names = [monitor] if isinstance(monitor, str) else monitor
            monitors = chosen_monitors(self.bound, names)
            budget = np.inf
        rows = list(exact_rows(self._solution, monitors.cells, budget, summary_quantiles(level)))
        forms = {row.name: row.form for row in rows}
        names = names_of(self.bound.graph.memory, monitors.cells)
        labels = dict(zip(names, labelled_names(self.bound, monitors.cells), strict=True))
        figures = {row.name: row.figures for row in rows}
        return Summary(figures, labels, forms, axes=axes_of(self.bound))

    def to_dataframe(self) -> Any:
        """Its summary as a pandas frame."""
        return self.summary().to_dataframe()

    def plot(self, *expressions: str, **look: Unpack["Look"]) -> "Plot":
        """The exact density or probabilities of the expressions, or else of the parameters."""
        from bmodel.api.asking.exact_curves import exact_plot

        return exact_plot(self.bound, self._solution, expressions).styled(**look)

    def __repr__(self) -> str:
        summary = self.summary()
        table = [repr(summary)] if summary else []
        return "\n".join([*table, *self._notes(summary)])

    def _repr_html_(self) -> str:
        summary = self.summary()
        return summary.to_html() + html_paragraphs(self._notes(summary))

    def _scalar(self, text: str) -> Quantity:
        elements, shape = quantities_of(self.bound, self._solution, parse_text(text))
        if shape:
            message = f"{text} has {len(elements)} elements: name one of them"
            raise ModelError(message, code=Code.SHAPE)
        return elements[0]

    def _notes(self, summary: Summary) -> list[str]:
        """The lines under the table: what it lacks, and the marginal likelihood."""
        notes = []
        names = names_of(self.bound.graph.memory, default_monitors(self.bound).cells)
        if missing := [name for name in names if name not in summary]:
            notes.append(f"not shown: {listed(missing)}")
        if self._solution.is_swamped:
            evidence = f"none, as {SWAMPED}"
        elif self.log_marginal_likelihood is None:
            evidence = "none, as the prior is improper"
        else:
            evidence = f"{self.log_marginal_likelihood:.6g}"
        return [*notes, f"log marginal likelihood: {evidence}"]
