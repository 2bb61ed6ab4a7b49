"""Monte Carlo errors are held against the true errors, over many autocorrelated samples."""

import numpy as np
import pytest
from scipy import optimize, signal, special, stats

from bmodel.runtime.statistics.estimates import Sample
from bmodel.runtime.statistics.regions import Spacings

LAW = stats.gamma(4)
SHORTEST = optimize.brentq(lambda u: LAW.pdf(LAW.ppf(u)) - LAW.pdf(LAW.ppf(u + 0.9)), 1e-6, 0.09)


def scores(seed, correlation=0.6, length=1000):
    noise = np.random.default_rng(seed).normal(size=(4, length + 50))
    return signal.lfilter([(1 - correlation**2) ** 0.5], [1, -correlation], noise)[:, 50:]


def sample_of(seed, given=lambda x: x > 0):
    draws = special.gammaincinv(4, special.ndtr(scores(seed)))
    return Sample(draws, given(draws))


def in_errors(estimates, truth):
    return np.array([(each.value - truth) / each.mcse for each in estimates]).ravel()


@pytest.fixture(scope="module")
def samples():
    return [sample_of(seed) for seed in range(120)]


@pytest.mark.parametrize(
    ("estimate", "truth"),
    [
        (Sample.mean, 4),
        (Sample.sd, 2),
        (Sample.variance, 4),
        (lambda s: s.quantile(np.array([0.025, 0.5, 0.9])), LAW.ppf([0.025, 0.5, 0.9])),
        (lambda s: Sample(s.draws, s.draws > 5).mean(), LAW.expect(lb=5, conditional=True)),
        (lambda s: Sample(1.0 * (s.draws > 6), s.draws > 3).mean(), LAW.sf(6) / LAW.sf(3)),
    ],
)
def test_errors_are_neither_too_small_nor_too_large(samples, estimate, truth):
    """Errors that ignored the autocorrelation would give about 1.8. Chance moves it by 0.07."""
    z = in_errors(map(estimate, samples), truth)
    assert 0.78 < np.sqrt(np.mean(z**2)) < 1.28


@pytest.mark.parametrize(
    ("estimate", "truth", "count"),
    [(Sample.mode, 3, 120), (lambda s: s.region(0.9), LAW.ppf([SHORTEST, SHORTEST + 0.9]), 30)],
)
def test_the_errors_of_modes_and_regions_cover_the_truth(samples, estimate, truth, count):
    z = in_errors(map(estimate, samples[:count]), truth)
    assert np.mean(np.abs(z) < 2) > 0.85
    assert np.sqrt(np.mean(z**2)) > 0.5


def test_separate_modes_give_separate_intervals_and_a_heavy_tail_does_not():
    rng = np.random.default_rng(1)
    two = rng.normal(size=4000) + 8 * (rng.random(4000) < 0.3)
    assert len(Spacings(two).valleys(0.95, 4000)) == 1
    assert not any(len(Spacings(rng.standard_cauchy(1000)).valleys(0.95, 1000)) for _ in range(10))


def test_a_quantile_beyond_the_draws_has_no_stated_error(samples):
    assert np.isnan(samples[0].quantile(np.array([1e-6])).mcse).all()
