"""Draws from the prior, to show under a posterior."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bmodel.api.assessment.simulation import prior_of
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.binding.placement import names_in
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.runtime.posterior.last_draws import last_draws

if TYPE_CHECKING:
    from bmodel.api.fit import Fit

DRAWS = 20_000


def descendants(bound: Bound, names: set[str]) -> set[str]:
    """The variables, and all that depend on them."""
    found = names | {
        each.target.name
        for each in bound.relations
        if any(name.name in names for name in each.right_names())
    }
    return names if found == names else descendants(bound, found)


def prior_draws(fit: "Fit", wanted: Mapping[str, Ints]) -> dict[str, Floats]:
    """Some elements of each expression, as (elements, draws), unless its prior is improper.

    An improper node is held at one of its draws, which cannot matter to those that are left.
    """
    bound = fit.posterior.bound
    flat = {node.name for node in bound.graph.nodes if node.distribution.improper or node.ring}
    lost = descendants(bound, flat)
    trees = {text: parse_text(text) for text in wanted}
    texts = [x for x in wanted if lost.isdisjoint(n.name for n in names_in([trees[x]], set()))]
    if not texts:
        return {}
    last = last_draws(fit.posterior, bound)[0].variables if flat else {}
    given = Dataset({name: datum for name, datum in last.items() if name in flat})
    run = prior_of(fit.model, DRAWS, given, None, fit.seed).run.scratch()
    found = add_expressions(run.bound, [trees[text] for text in texts], run.scope(), holes=True)
    cells = [own.ravel()[wanted[text]] for text, own in zip(texts, found.cells, strict=True)]
    draws = run.derive(concat_indices(cells), found.steps)[:, 0]
    return dict(zip(texts, np.split(draws, np.cumsum(list(map(len, cells)))[:-1]), strict=True))
