"""Draws that are nearer to a bound than a double can show."""

import numpy as np
import pytest
from scipy import stats

import bmodel

CROWDED = """
for (j in 1:2) { p[j] ~ dbeta(0.02, 0.02)  y[j] ~ dbin(p[j], 4) }
gap <- logit(p[1]) - logit(p[2])
rate ~ dgamma(0.002, 1)
share[1:3] ~ ddirch(rep(0.002, 3))"""


@pytest.fixture(scope="module")
def fit():
    return bmodel.Model(CROWDED, {"y": [4, 4]}).sample(draws=500, seed=1, cores=1)


def test_no_draw_lies_on_a_bound(fit):
    assert (fit["p"] < 1).all()
    assert (fit["rate"] > 0).all()
    assert (fit["share"] > 0).all()
    assert np.isfinite(fit["gap"]).all()


@pytest.mark.parametrize("query", ["Pr(p[1] > p[2])", "sd(gap)", "E(log(rate))"])
def test_a_figure_that_turns_on_the_last_double_is_refused(fit, query):
    with pytest.raises(bmodel.ModelError, match="nearer than a number can show"):
        fit.query(query)


def test_a_figure_that_needs_only_the_mass_is_given(fit):
    answer = fit.query("Pr(rate * p[1] * p[2] * (1 + share[1]) < 1e-200)")
    truth = stats.gamma(0.002).cdf(1e-200)
    assert abs(answer.value - truth) < 4 * answer.mcse + 1e-3
