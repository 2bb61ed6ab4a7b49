"""Leaving out an observation that decides a switch, such as a model indicator or a change point.

Without it the switch takes other values, under which the other parameters lie far from their
draws. Its score is then the ratio of the marginal likelihoods with it and without it.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from bmodel.api.assessment.evidence import LARGEST_ERROR, check_proper, estimate
from bmodel.api.assessment.fitting import fitted, with_bound
from bmodel.api.fit import Fit
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.checking.conditionals import DiscreteConditional
from bmodel.dsl.checking.pointwise import Likelihood
from bmodel.dsl.ir.rows import Floats, Ints, joined
from bmodel.dsl.monitors import Monitors
from bmodel.grammar.errors import ModelError

MOST_MARGINALS = 6
MOST_FITS = 32


def log_marginal_at(fit: Fit, bound: Bound, cells: Ints, values: Floats) -> float:
    """The log probability of the data and of these values. It is NaN if it cannot be trusted."""
    graph = bound.graph
    graph = replace(graph, memory=graph.memory.copy(), unknowns=graph.unknowns_but(cells))
    graph.memory.fix(cells, values)
    model = with_bound(fit.model, replace(bound, graph=graph))
    sampling = {"seed": fit.seed, "cores": fit._run.settings.cores}
    found = estimate(model, "auto", lambda: fitted(model, sampling, Monitors(graph.state)))
    if found.fit and not (found.fit.converged and found.error <= LARGEST_ERROR):
        return np.nan
    return found.value


def scores_by_evidence(
    fit: Fit, found: Likelihood, switch: DiscreteConditional, units: Ints
) -> Floats:
    """Each unit's elpd, or NaN where that would take too many fits, or cannot be done.

    Chains may not cross between a switch's values, so each is fitted apart if they are few.
    """
    marginals = 1 + len(units)
    if marginals > MOST_MARGINALS:
        return np.full(len(units), np.nan)
    is_few = np.prod(switch.upper - switch.lower + 1) * marginals <= MOST_FITS
    cells = switch.cells if is_few else joined([])
    ranges = map(np.arange, switch.lower, switch.upper + 1) if is_few else ()
    cases = np.array(list(product(*ranges)))

    def log_marginal(bound: Bound) -> float:
        parts = [log_marginal_at(fit, bound, cells, values) for values in cases]
        return float(np.logaddexp.reduce(parts))

    try:
        check_proper(found.bound.graph)
        rests = [log_marginal(found.without(unit)) for unit in units[:, None]]
        return np.asarray(log_marginal(found.bound) - np.array(rests))
    except ModelError:
        return np.full(len(units), np.nan)
