"""Raw estimates are each group's own maximum likelihood estimate."""

import numpy as np

from bmodel.runtime.approximation.raw_estimates import raw_estimates
from support.grids import fitted


def test_estimates_reach_their_bounds_and_a_group_with_no_trials_has_none():
    relations = "for (j in 1:4) { p[j] ~ dbeta(2, 2)  y[j] ~ dbin(p[j], n[j]) }"
    fit = fitted(relations, {"y": [0, 3, 8, 0], "n": [5, 7, 8, 0]}, draws=200)
    cells = fit.posterior.bound.graph.memory.variables["p"].cells
    found = raw_estimates(fit.posterior, cells, fit["p"].transpose(2, 0, 1), "p")
    np.testing.assert_allclose(found, [0, 3 / 7, 1, np.nan], atol=1e-5)
