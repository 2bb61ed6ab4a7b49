"""Each declared mean against SciPy's, and categories' probabilities against their formulas."""

import numpy as np
import pytest
from scipy import special, stats

import bmodel
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.predictive.expectations import expected_cells, probability_cells

MEANS = {
    "dnorm(mean = 1, var = 4)": 1,
    "dlnorm(0.5, 4)": stats.lognorm(0.5, scale=np.exp(0.5)).mean(),
    "dt(1, 4, 3)": 1,
    "dt(1, 4, 1)": np.nan,
    "ddexp(1, 2)": 1,
    "dlogis(1, 2)": 1,
    "dunif(-1, 3)": 1,
    "dbeta(0.7, 3)": stats.beta(0.7, 3).mean(),
    "dgamma(2.5, 3)": stats.gamma(2.5, scale=1 / 3).mean(),
    "dexp(2)": 0.5,
    "dchisqr(3)": 3,
    "dnchisqr(3, 2)": stats.ncx2(3, 2).mean(),
    "dweib(2, 0.25)": stats.weibull_min(2, scale=2).mean(),
    "dgen.gamma(2, 0.5, 1.5)": stats.gengamma(2, 1.5, scale=2).mean(),
    "dpar(3, 2)": stats.pareto(3, scale=2).mean(),
    "dinvgamma(3, 2)": stats.invgamma(3, scale=2).mean(),
    "dgumbel(1, 2)": stats.gumbel_r(1, 0.5).mean(),
    "dinv.gauss(2, 3)": stats.invgauss(2 / 3, scale=3).mean(),
    "dnormmix(c(0, 4), c(1, 1), c(1, 3))": 3,
    "dbern(0.3)": 0.3,
    "dbin(0.3, 12)": 3.6,
    "dpois(4.5)": 4.5,
    "dnegbin(0.4, 2.5)": stats.nbinom(2.5, 0.4).mean(),
    "dgeom0(0.3)": stats.geom(0.3, loc=-1).mean(),
    "dgeom1(0.3)": stats.geom(0.3).mean(),
    "dbetabin(2, 3, 9)": stats.betabinom(9, 2, 3).mean(),
    "dmulti(c(1, 3), 8)": [2, 6],
    "ddirch(c(1, 3))": [0.25, 0.75],
    "dmnorm.vcov(c(1, 3), S)": [1, 3],
    "dmt(c(1, 3), S, 5)": [1, 3],
}


def values_of(cells_of, call):
    graph = bmodel.Model(f"model {{ y ~ {call} }}", {"S": np.eye(2)}).bound.graph
    builder = Builder(graph.memory.copy())
    cells = cells_of(builder, graph.nodes[0])
    return builder.memory.values[cells].ravel()


@pytest.mark.parametrize("call", MEANS)
def test_means(call):
    np.testing.assert_allclose(values_of(expected_cells, call), MEANS[call])


def test_probabilities_of_categories():
    np.testing.assert_allclose(values_of(probability_cells, "dcat(c(1, 0, 3))"), [0.25, 0, 0.75])
    ordered = np.diff(special.expit([-np.inf, -1.5, 1.5, np.inf]))
    np.testing.assert_allclose(
        values_of(probability_cells, "dordered.logit(0.5, c(-1, 2))"), ordered
    )


@pytest.mark.parametrize("call", ["dnorm(0, 1) T(0, )", "dlog.logis(3, 2)"])
def test_a_mean_without_a_formula_is_refused(call):
    with pytest.raises(bmodel.ModelError, match="no formula for its expected value"):
        values_of(expected_cells, call)
