"""Whole runs with a whitened field, against importance sampling from the prior in NumPy."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bmodel
from support.agreement import assert_mean

AREAS = 120
MAP = """model {
    u[1:n] ~ car.normal(adj[], rep(1, 2 * n), num[], 1 / s^2)
    for (k in 1:6) { y[k] ~ dpois(exp(level + u[area[k]])) }
    level ~ dnorm(0.5, 4)
    s ~ dunif(0, 0.5)
}"""
AREA = np.array([1, 9, 30, 58, 61, 100])
COUNTS = np.array([0, 1, 2, 6, 4, 1])
RING = np.column_stack([np.roll(np.arange(AREAS), 1), np.roll(np.arange(AREAS), -1)]) + 1
DATA = {"n": AREAS, "adj": RING.ravel(), "num": [2] * AREAS, "area": AREA, "y": COUNTS}
OPTIONS = {"draws": 700, "seed": 3, "monitor": ["s", "level", "u"]}


def posterior_means(count=400_000):
    rng = np.random.default_rng(1)
    laplacian = 2 * np.eye(AREAS) - np.eye(AREAS)[RING - 1].sum(axis=1)
    covariance = np.linalg.pinv(laplacian, hermitian=True)[np.ix_(AREA - 1, AREA - 1)]
    s = rng.uniform(0, 0.5, count)
    level = rng.normal(0.5, 0.5, count)
    u = s[:, None] * rng.multivariate_normal(np.zeros(len(AREA)), covariance, count)
    predictors = level[:, None] + u
    weights = np.exp(predictors @ COUNTS - np.exp(predictors).sum(axis=1))
    return [np.average(each, weights=weights) for each in (s, level, u[:, 3], u[:, 3] ** 2)]


@pytest.fixture(scope="module")
def fit():
    return bmodel.Model(MAP, DATA).sample(cores=1, **OPTIONS)


def test_a_map_is_whitened_and_has_the_right_posterior(fit):
    assert "), whitened" in str(fit.explain())
    assert np.abs(fit["u"].sum(axis=2)).max() < 1e-8
    busiest = fit["u"][..., AREA[3] - 1]
    found = (fit["s"], fit["level"], busiest, busiest**2)
    for draws, expected in zip(found, posterior_means(), strict=True):
        assert_mean(draws, expected)


def test_an_executor_and_a_checkpoint_give_the_same_draws(fit, tmp_path):
    model = bmodel.Model(MAP, DATA)
    with ThreadPoolExecutor(2) as pool:
        elsewhere = model.sample(executor=pool, checkpoint=tmp_path / "run", **OPTIONS)
    assert np.array_equal(elsewhere["u"], fit["u"])


def test_a_saved_fit_derives_the_field(fit, tmp_path):
    fit.save(tmp_path / "fit.nc", log_likelihood=False, posterior_predictive=False)
    loaded = bmodel.load_fit(tmp_path / "fit.nc")
    assert np.allclose(loaded.derive("2 * u[58]"), 2 * fit["u"][..., 57])
