"""What a plot of densities has beside the draws: the prior, and any exact curves."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import repeat
from typing import NamedTuple

import numpy as np

from bmodel.api.asking.exact_curves import POINTS, curve_of, quantities
from bmodel.api.assessment.simulation import draw_prior
from bmodel.api.inference.fit_record import FitRecord
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.relations import names_in
from bmodel.dsl.exact.attempt import solution_of
from bmodel.dsl.exact.quantity import Quantity
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.plots.scalars import Scalar
from bmodel.runtime.posterior.last_draws import last_draws

DRAWS = 20_000


class Prior(NamedTuple):
    """One scalar's prior."""

    draws: Floats
    exact: Quantity | None

    def under(self, scalar: Scalar) -> Scalar:
        """The scalar with this prior, which is exact too if its posterior is."""
        if not scalar.exact:
            return replace(scalar, prior=self.draws)
        low, high = scalar.exact.at[[0, -1]]
        margin = (high - low) / 6
        start = max(low - margin, min(low, np.fmin.reduce(self.draws)))
        end = min(high + margin, max(high, np.fmax.reduce(self.draws)))
        curve = curve_of(self.exact, np.linspace(start, end, POINTS))
        return replace(scalar, prior=self.draws, exact_prior=curve)


def with_exact_curves(
    fit: FitRecord, text: str, elements: Ints, scalars: list[Scalar]
) -> list[Scalar]:
    """Some elements of an expression, each with its exact posterior if that is quick to find."""
    solution = fit.posterior.solution
    if solution is None or not len(elements):
        return scalars
    laws = quantities(fit.posterior.bound, solution, text, elements)
    return [replace(x, exact=curve_of(law)) for x, law in zip(scalars, laws, strict=True)]


def priors_of(fit: FitRecord, wanted: Mapping[str, Ints]) -> dict[str, list[Prior]]:
    """Those of some elements of each expression, unless its prior is improper.

    An improper node is held at one of its draws, which cannot matter to those that are left.
    """
    bound = fit.posterior.bound
    improper = {node.name for node in bound.graph.nodes if node.distribution.improper or node.ring}
    affected = _with_descendants(bound, improper)
    expressions = {}
    for text in wanted:
        expression = parse_text(text)
        if affected.isdisjoint(each.name for each in names_in([expression], set())):
            expressions[text] = expression
    if not expressions:
        return {}
    last = last_draws(fit.posterior, bound)[0].variables if improper else {}
    given = Dataset({name: datum for name, datum in last.items() if name in improper})
    prior = draw_prior(fit.model, DRAWS, given, None, fit.seed).sample.scratch()
    lowered = add_expressions(prior.bound, list(expressions.values()), prior.scope(), holes=True)
    tables = zip(expressions, lowered.cells, strict=True)
    cells = [table.ravel()[wanted[text]] for text, table in tables]
    draws = prior.derive(concat_indices(cells), lowered.steps)[:, 0]
    ends = np.cumsum([len(own) for own in cells])
    solution = fit.posterior.solution and solution_of(Reductions(prior.bound.graph))
    priors = {}
    for text, own in zip(expressions, np.split(draws, ends[:-1]), strict=True):
        laws = quantities(prior.bound, solution, text, wanted[text]) if solution else repeat(None)
        priors[text] = list(map(Prior, own, laws))
    return priors


def _with_descendants(bound: BoundModel, names: set[str]) -> set[str]:
    """The variables, and all that depend on them."""
    children = {
        each.target.name
        for each in bound.relations
        if any(name.name in names for name in each.right_names())
    }
    return names if children <= names else _with_descendants(bound, names | children)
