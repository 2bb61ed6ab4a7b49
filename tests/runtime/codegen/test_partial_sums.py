"""The conditional of one term of a wide sum of kernels, against the plain evaluator."""

import numpy as np
import pytest

from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.runtime.codegen.sites import site_kernels
from support.oracle import density, filled, graph_of

MODEL = """model {{
  for (i in 1:M) {{
    centre[i] ~ dunif(0, 10)
    for (j in 1:5) {{ near[i, j] <- exp(-8 * (centre[i] - 2 * j)^2) }}
  }}
  for (j in 1:5) {{ y[j] ~ {} }}
}}"""
LIKELIHOODS = {
    "sum": "dpois(sum(near[, j]))",
    "ragged": "dpois(sum(near[1:(M - 7 * j + 7), j]))",
    "product": "dnorm(prod(1 - 0.3 * near[, j]), 4)",
    "largest": "dexp(max(near[, j]))",
}


def centres(likelihood, count):
    graph = graph_of(MODEL.format(likelihood), {"M": count, "y": [1, 2, 1, 3, 1]})
    graph = Reductions(graph).compressed
    return graph, site_kernels(graph, np.arange(count), graph.state)


@pytest.mark.parametrize("name", LIKELIHOODS)
def test_a_term_can_dwarf_the_others_and_leave_no_trace(name):
    graph, kernels = centres(LIKELIHOODS[name], 41)
    refresh = kernels.refresher
    rng = np.random.default_rng(1)
    values = filled(graph, np.zeros(0))
    values[graph.state] = rng.uniform(4, 6, len(graph.state))  # the last sum is below 1e-55
    refresh(values)
    for site, centre in [(3, 9.9), (3, 5.0), (40, 2.1), (0, 8.0), (40, 4.4), (0, 4.5)]:
        before = density(graph, values) - kernels.conditional(values, site)
        values[graph.state[site]] = centre
        after = density(graph, values) - kernels.conditional(values, site)
        assert after == pytest.approx(before, abs=1e-9)


def test_the_cost_of_a_conditional_hardly_grows_with_the_terms():
    few, many = (centres(LIKELIHOODS["sum"], count)[1].conditional.cost for count in (100, 3000))
    assert many < 2 * few
