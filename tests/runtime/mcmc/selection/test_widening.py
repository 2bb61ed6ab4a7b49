"""Counts are summed over windows that have room for their posterior."""

import numpy as np
from scipy.stats import gamma

from bmodel.dsl.reductions import count_ranges
from bmodel.dsl.reductions.count_ranges import CountRanges
from bmodel.runtime.mcmc import run
from bmodel.runtime.mcmc.selection.prospects import made
from support.agreement import assert_follows
from support.grids import fitted

# Thinning leaves y Poisson with the mean rate / 100, so the posterior of the rate is a gamma.
RARELY_SEEN = (
    "rate ~ dgamma(2, 0.1)  for (i in 1:40) { n[i] ~ dpois(rate)  y[i] ~ dbin(0.01, n[i]) }"
)
DATA = {"y": np.repeat([0, 1], [34, 6])}


def fitted_in_windows(monkeypatch, width):
    """A fit that starts from windows of this width. So short a warm-up tries no other plan."""

    def only_windows(candidates, solution):
        counts = next(each for each in candidates.reductions.simplified.unknowns if each.discrete)
        return made(candidates.in_count_ranges([CountRanges(counts, np.full(len(counts), width))]))

    monkeypatch.setattr(run, "first_prospects", only_windows)
    return fitted(RARELY_SEEN, DATA, draws=2000, warmup=190, monitor="rate", inits={"rate": 10})


def test_windows_widen_until_the_tail_fits(monkeypatch):
    fit = fitted_in_windows(monkeypatch, 30)
    assert_follows(fit["rate"], gamma(2 + 6, scale=1 / (0.1 + 0.4)))
    assert fit.converged


def test_a_tail_past_the_widest_window_is_not_converged(monkeypatch):
    monkeypatch.setattr(count_ranges, "MOST_VALUES", 45)
    fit = fitted_in_windows(monkeypatch, 45)
    assert not fit.converged
    assert any("longer tail" in warning for warning in fit.warnings)
