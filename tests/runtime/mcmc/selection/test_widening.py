"""Counts are summed over windows that have room for their posterior."""

import numpy as np
from scipy.stats import gamma

from bmodel.dsl.reductions import count_ranges
from bmodel.runtime.mcmc import run
from bmodel.runtime.mcmc.selection.candidates import IN_RANGES
from bmodel.runtime.mcmc.selection.prospects import first_prospects
from support.agreement import assert_follows
from support.grids import fitted

# No rewrite sees through the power. Each y is 0 with the probability exp(-rate / 100).
RARELY_SEEN = (
    "rate ~ dgamma(8, 0.1)  for (i in 1:40) { n[i] ~ dpois(rate)  y[i] ~ dbern(1 - 0.99^n[i]) }"
)
DATA = {"y": np.zeros(40)}


def fitted_in_windows(monkeypatch):
    def only_windows(*arguments):
        return [each for each in first_prospects(*arguments) if each.title == IN_RANGES]

    monkeypatch.setattr(run, "first_prospects", only_windows)
    return fitted(RARELY_SEEN, DATA, draws=2000, warmup=190, monitor="rate", inits={"rate": 10})


def test_windows_widen_until_the_tail_fits(monkeypatch):
    fit = fitted_in_windows(monkeypatch)
    assert_follows(fit["rate"], gamma(8, scale=1 / (0.1 + 0.4)))
    assert fit.converged


def test_a_tail_past_the_widest_window_is_not_converged(monkeypatch):
    monkeypatch.setattr(count_ranges, "MOST_VALUES", 40)
    fit = fitted_in_windows(monkeypatch)
    assert not fit.converged
    assert any("longer tail" in warning for warning in fit.warnings)


def test_the_first_plan_sums_an_abundance_that_another_depends_on():
    relations = """rate ~ dgamma(8, 2)  slope ~ dnorm(0, 25)
        for (i in 1:30) {
          n[i] ~ dpois(rate)  y[i] ~ dbin(0.6, n[i])  z[i] ~ dpois(exp(slope * n[i]))
        }"""
    data = {"y": np.arange(30) % 5, "z": np.arange(30) % 3}
    fit = fitted(relations, data, draws=10, warmup=20, monitor="rate")
    assert IN_RANGES in str(fit.explain())
