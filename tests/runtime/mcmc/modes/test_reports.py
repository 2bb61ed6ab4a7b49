"""What a run says of mirror images, and of modes that no chain moves between."""

import re

import numpy as np
import pytest
from scipy import stats

from support.agreement import assert_mean
from support.grids import PLANS, fitted

SCORES = stats.norm.ppf((np.arange(12) + 0.5) / 12)


def message_of(fit, code):
    (finding,) = (each for each in fit.findings if each.code == code)
    return finding.message


def mean_in(message, name):
    return float(re.search(rf"{re.escape(name)} = (\S+)", message)[1])


@pytest.mark.parametrize("plan", PLANS)
def test_a_mixture_visits_every_labelling_and_suggests_an_order(plan):
    text = """
        for (k in 1:3) { mu[k] ~ dnorm(0, sd = 20) }  tau ~ dgamma(2, 2)
        for (i in 1:36) { z[i] ~ dcat(c(1, 1, 1))  y[i] ~ dnorm(mu[z[i]], tau) }"""
    y = np.add.outer([-10, 0, 12], SCORES).ravel()
    fit = fitted(text, {"y": y}, draws=None, chains=4, plan=plan, monitor=["mu", "tau"])
    assert fit.converged
    assert_mean(1.0 * (fit["mu[1]"] > 6), 1 / 3)
    message = message_of(fit, "several-modes")
    assert "mu[1], mu[2], mu[3] average over them" in message
    assert "tau" not in message
    order = re.search(r"require (.*)", message)[1].split(" < ")
    assert [mean_in(message, name) for name in order] == pytest.approx([-10, 0, 12], abs=0.2)


@pytest.mark.parametrize("plan", PLANS)
def test_a_factor_takes_both_signs_and_suggests_one(plan):
    text = """
        for (j in 1:3) { load[j] ~ dnorm(0, 0.25) }
        for (i in 1:12) {
          f[i] ~ dnorm(0, 1)
          for (j in 1:3) { y[i, j] ~ dnorm(load[j] * f[i], 1) }
        }"""
    y = np.outer(SCORES, [3, 2, -2]) + np.random.default_rng(2).normal(size=(12, 3))
    fit = fitted(text, {"y": y}, draws=None, chains=4, plan=plan, monitor="load")
    assert fit.converged
    assert_mean(1.0 * (fit["load[1]"] > 0), 1 / 2)
    assert (fit["load[1]"] * fit["load[3]"]).mean() < -3
    message = message_of(fit, "several-modes")
    name, side = re.search(r"require (load\S+) ([<>]) 0", message).groups()
    assert (mean_in(message, name) > 0) == (side == ">")


def test_each_of_two_unlike_modes_is_summarised():
    text = "x ~ dnorm(1, sd = 3)  y ~ dnorm(x^2, sd = 0.2)  other ~ dt(0, 1, 9)"
    fit = fitted(text, {"y": 16}, draws=2000, chains=4)
    message = message_of(fit, "several-modes")
    assert "The figures for x average over them" in message
    found = np.array(re.findall(r"In (\S+)% of the draws, x = (\S+)", message), dtype=float)
    share = 1 / (1 + np.exp(-8 / 9))
    assert found[:, 0] == pytest.approx([100 * share, 100 - 100 * share], abs=4)
    assert found[:, 1] == pytest.approx([4, -4], abs=0.01)


IGNORES_WARNING = pytest.mark.filterwarnings("ignore:.* has not converged")


def assert_gives_up(fit):
    assert not fit.converged
    assert fit.array().size < 1e6
    assert "no chain moves between them" in message_of(fit, "separate-chains")
    told = " ".join(fit.warnings)
    assert re.search(r"\(sd \S+\) in chain 1, .* in chain 4", told)
    assert "longer" not in told
    assert not any(finding.remedies for finding in fit.findings)


@IGNORES_WARNING
def test_chains_that_were_started_apart_and_stay_so_stop_early():
    text = "z ~ dbern(0.4)  x ~ dnorm(0, sd = 30)  y ~ dnorm(x + 40 * z, 1)"
    inits = [{"z": z, "x": 20 - 40 * z} for z in (0, 1, 0, 1)]
    options = {"draws": None, "chains": 4, "inits": inits, "warmup": 0, "monitor": "x"}
    assert_gives_up(fitted(text, {"y": 20}, plan="gibbs", **options))


@IGNORES_WARNING
def test_modes_that_are_too_many_to_hop_between_stop_early():
    """Each of 12 coordinates has two modes of unequal mass."""
    text = "for (d in 1:12) { x[d] ~ dnorm(0.5, sd = 5)  y[d] ~ dnorm(x[d]^2, sd = 0.1) }"
    assert_gives_up(fitted(text, {"y": np.linspace(16, 30, 12)}, draws=None, chains=4))
