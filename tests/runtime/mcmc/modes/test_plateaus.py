"""A low plateau that a vague prior makes long gets its share of the draws."""

import numpy as np
import pytest
from scipy import special, stats

from support.agreement import assert_mean, share
from support.grids import fitted

SHAPE = 0.001
BACKGROUND = 10
IN_A_BLOCK = {"signal": "hmc", "background": "hmc"}
TWO_SOURCES = f"""
    background ~ dgamma(2, 0.1)  signal ~ dgamma({SHAPE}, 0.01)
    off ~ dpois(background)  on ~ dpois(background + signal)
"""


def chance_of_no_signal(total):
    """Given how many counts the signal made, both rates are gamma. So it is a finite mixture."""
    made = np.arange(total + 1)
    log_weights = np.log(special.comb(total, made))
    for shape, rate in [(2 + BACKGROUND + total - made, 2.1), (SHAPE + made, 1.01)]:
        log_weights += special.gammaln(shape) - shape * np.log(rate)
    return special.softmax(log_weights) @ stats.gamma.cdf(1e-6, SHAPE + made, scale=1 / 1.01)


@pytest.mark.parametrize(
    ("total", "options"),
    [(42, {"samplers": IN_A_BLOCK}), (30, {"plan": "gibbs"})],
    ids=["a mode of its own", "gibbs"],
)
def test_the_plateau_is_visited_often_and_by_its_mass(total, options):
    fit = fitted(TWO_SOURCES, {"off": BACKGROUND, "on": total}, warmup=400, **options)
    absent = fit["signal"] < 1e-6
    assert_mean(1.0 * absent, chance_of_no_signal(total))
    assert share(absent)[1] > 200


def test_a_block_beside_other_updates_goes_on_from_a_long_move():
    relations = TWO_SOURCES + "k ~ dpois(3)  z ~ dnorm(k, 1)"
    data = {"off": BACKGROUND, "on": 36, "z": 2.5}
    fit = fitted(relations, data, plan="gibbs", samplers=IN_A_BLOCK, warmup=100, draws=20_000)
    absent = fit["signal"] < 1e-6
    assert_mean(1.0 * absent, chance_of_no_signal(36))
    assert share(absent)[1] > 100


def test_a_likelihood_that_vanishes_at_the_bound_costs_no_extra_move():
    fit = fitted("size ~ dgamma(0.001, 0.001)  y ~ dnegbin(0.5, size)", {"y": 7}, draws=100)
    assert "long moves" not in fit.posterior.plan.title


def test_the_precision_of_well_seen_effects_has_no_plateau():
    relations = """
        for (i in 1:12) { y[i] ~ dpois(exp(b[i]))  b[i] ~ dnorm(3, tau) }
        tau ~ dgamma(0.001, 0.001)
    """
    fit = fitted(relations, {"y": np.arange(12) * 5 + 4}, draws=100, warmup=190)
    assert "long moves" not in fit.record.posterior.plan.title


@pytest.mark.parametrize(("of_data", "of_effects"), [("1", "1 / v"), ("1 / v", "1")])
def test_a_variance_may_fall_far_below_rounding(of_data, of_effects):
    y = np.random.default_rng(0).normal(5, 1.1, 12)
    relations = f"""
        for (j in 1:12) {{ y[j] ~ dnorm(u[j], {of_data})  u[j] ~ dnorm(m, {of_effects}) }}
        m ~ dflat()  v ~ dgamma(0.02, 0.02)
    """
    fit = fitted(relations, {"y": y}, draws=None, monitor="v")
    log_v = np.arange(-1500, 8, 0.05)
    spread = 1 + np.exp(log_v)  # of each y, with u integrated out
    prior = 0.02 * (log_v - np.exp(log_v))
    weights = special.softmax(prior - 5.5 * np.log(spread) - 6 * y.var() / spread)
    assert fit.converged
    for end in (-5, -100):
        assert_mean(1.0 * (fit["v"] < np.exp(end)), weights[log_v < end].sum())
