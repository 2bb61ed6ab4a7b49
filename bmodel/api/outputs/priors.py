"""Draws from the prior, to show under a posterior."""

from collections.abc import Mapping

import numpy as np

from bmodel.api.assessment.simulation import draw_prior
from bmodel.api.inference.fit_record import FitRecord
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.relations import names_in
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.runtime.posterior.last_draws import last_draws

DRAWS = 20_000


def prior_draws(fit: FitRecord, wanted: Mapping[str, Ints]) -> dict[str, Floats]:
    """Some elements of each expression, as (elements, draws), unless its prior is improper.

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
    return dict(zip(expressions, np.split(draws, ends[:-1]), strict=True))


def _with_descendants(bound: BoundModel, names: set[str]) -> set[str]:
    """The variables, and all that depend on them."""
    children = {
        each.target.name
        for each in bound.relations
        if any(name.name in names for name in each.right_names())
    }
    return names if children <= names else _with_descendants(bound, names | children)
