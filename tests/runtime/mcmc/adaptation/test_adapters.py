"""Each adapter on arrays, for targets whose best settings are known."""

from dataclasses import replace

import numpy as np
import pytest

from bmodel.runtime.mcmc.adaptation import metric
from bmodel.runtime.mcmc.adaptation.centring import fit_likelihood
from bmodel.runtime.mcmc.adaptation.options import OPTIONS
from bmodel.runtime.mcmc.adaptation.proposal_tails import choose_tails
from bmodel.runtime.mcmc.adaptation.step_size import averaged_step_size
from bmodel.runtime.mcmc.adaptation.trajectory_length import LengthTrial, next_length, step_limit
from bmodel.runtime.mcmc.adaptation.windows import Window
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers.hamiltonian.step_size import adapt_step_size


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def covariance_of(found):
    return found.scales[:, None] * found.power(1) * found.scales


def test_the_dense_metric_of_a_normal_is_exact_from_draws_that_have_not_settled(rng):
    units = np.array([1e-3, 1, 1, 10, 1e4])
    root = units[:, None] * rng.normal(size=(5, 5))
    covariance = root @ root.T
    mean = 7 * units
    draws = units * rng.uniform(20, 23, (2, 10, 5))
    sample = metric.pooled_sample(draws, (mean - draws) @ np.linalg.inv(covariance))
    found = metric.dense_metric(sample, np.ones(5))
    np.testing.assert_allclose(covariance_of(found), covariance, rtol=1e-4)
    np.testing.assert_allclose(metric.estimated_mean(sample, found), mean, rtol=1e-3)


def test_the_low_rank_metric_finds_a_flat_and_a_stiff_direction(rng):
    directions = np.linalg.qr(rng.normal(size=(200, 2)))[0]
    truth = metric.Metric(np.ones(200), directions, np.array([400, 0.05]))
    precision = truth.power(-1)
    draws = rng.normal(size=(1, 150, 200)) @ truth.power(0.5)
    sample = metric.pooled_sample(draws, -draws @ precision)
    found = metric.low_rank_metric(sample, np.ones(200), precision.dot, rng, rank=16)
    variances = np.linalg.eigvals(covariance_of(found) @ precision).real
    assert len(found.variances) <= 16
    assert variances.max() / variances.min() < 5  # it was 8000


def test_a_chain_that_never_moved_keeps_its_scales():
    sample = metric.pooled_sample(np.ones((1, 9, 2)), np.full((1, 9, 2), np.inf))
    found = metric.dense_metric(sample, np.array([2.0, 3.0]))
    np.testing.assert_allclose(covariance_of(found), np.diag([4, 9]), atol=1e-9)


def test_the_first_metric_is_the_inverse_of_the_curvature():
    covariance = np.array([[4e-4, 0.19], [0.19, 100]])
    found = metric.first_metric(np.linalg.inv(covariance), np.array([0, 500]))
    assert [found.times(each) for each in np.eye(2)] == pytest.approx(covariance)


def test_the_size_of_the_point_stands_in_where_the_density_is_flat():
    found = metric.first_metric(np.array([100, 0, 0, np.nan]), np.array([1, -25, 0, 1]))
    assert found.scales == pytest.approx([0.1, 25, 1, 1])


def test_an_undefined_energy_shortens_the_step_and_an_empty_window_sets_none():
    state = np.ones(hmc.STATE_SIZE)
    state[hmc.TARGET_ACCEPTANCE] = 0.8
    adapt_step_size(state, np.nan, 1)
    assert state[hmc.STEP_SIZE] < 1
    assert averaged_step_size(np.zeros(4), np.zeros(4)) is None


def test_the_length_grows_until_the_slowest_direction_mixes():
    spread = 20
    length = OPTIONS.first_length
    previous = None
    for _ in range(8):
        trial = LengthTrial(length, np.cos(length / spread), draws=10**6, work=length)
        length = next_length(trial, previous)
        assert length <= OPTIONS.most_length_growth * trial.length
        previous = trial
    assert length / spread == pytest.approx(OPTIONS.wanted_angle)


def test_growth_that_did_not_pay_is_undone_and_noise_causes_none():
    short = LengthTrial(2, 0.9, draws=1000, work=2)
    assert next_length(short._replace(length=4, work=4), short) == 2
    assert next_length(LengthTrial(2, 0.5, draws=100, work=2), None) == 2
    assert next_length(short, None, replace(OPTIONS, slow_autocorrelation=0.95)) == 2


def test_the_step_limit_rises_to_its_cap():
    assert step_limit(12, False) < step_limit(48, False) < step_limit(12, True)
    assert step_limit(10**6, False) == step_limit(12, True)


def test_the_centring_recovers_a_normal_likelihood_and_ignores_an_unusable_one(rng):
    effects = rng.normal(size=(8, 3))
    curvatures = np.tile([4, np.nan, -1], (8, 1))
    fit = fit_likelihood(effects, curvatures * (1.5 - effects), curvatures)
    np.testing.assert_allclose(fit.curvature, [4, 0, 0])
    np.testing.assert_allclose(fit.linear_term[:2], [6, 0])


@pytest.mark.parametrize(
    ("acceptances", "chosen"),
    [
        ({5: 0.6, 15: 0.75, 50: 0.9}, (50, 0.9)),
        ({5: 0.6, 15: 0.62}, (5, 0.6)),
        ({5: 0.3, 15: 0.31}, None),
        ({5: 0.1}, None),
    ],
)
def test_lighter_tails_must_earn_their_place(acceptances, chosen):
    assert choose_tails(acceptances.__getitem__) == chosen


def test_a_window_measures_its_slowest_cell(rng):
    watched = rng.normal(size=(2, 4, 5000))
    for draw in range(1, 5000):
        watched[1, :, draw] += 0.8 * watched[1, :, draw - 1]
    window = Window(watched[0], watched, np.zeros((4, 5000, 0)), work=1)
    assert window.slowest_lag() == pytest.approx(0.8, abs=0.03)
    assert window.ess == pytest.approx(20_000 * (1 - 0.8) / (1 + 0.8), rel=0.25)
