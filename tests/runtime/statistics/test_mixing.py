import numpy as np
import pytest
from arviz_stats.base import array_stats
from scipy.signal import lfilter

from bmodel.runtime.statistics.mixing import diagnose, mean_error

RNG = np.random.default_rng(0)


def autoregression(rho, shape):
    return lfilter([1], [1, -rho], RNG.normal(size=shape))


DRAWS = {
    "independent": RNG.normal(size=(4, 1000)),
    "slow": autoregression(0.97, (4, 1501)),
    "antithetic": autoregression(-0.6, (2, 800)),
    "apart": RNG.normal(size=(4, 300)) + np.arange(4)[:, None],
    "unequal spreads": RNG.normal(size=(4, 500)) * np.arange(1, 5)[:, None],
    "heavy tails": RNG.standard_cauchy((3, 777)),
    "counts": np.floor(np.abs(autoregression(0.8, (4, 600)))),
    "repeats": RNG.normal(size=(4, 200)).repeat(RNG.integers(1, 4, 200), axis=1),
    "rare": (autoregression(0.5, (4, 400)) > 1.2) * 1.0 + RNG.integers(2, size=(4, 400)),
    "short": RNG.normal(size=(4, 11)),
    "long and apart": RNG.normal(size=(4, 2001)) + np.arange(4)[:, None],
    "many short chains": RNG.normal(size=(30, 5)),
}


@pytest.mark.parametrize("name", DRAWS)
def test_they_agree_with_arviz(name):
    x, axes = DRAWS[name], {"chain_axis": 0, "draw_axis": 1}
    rhat, bulk, tail = (each[0] for each in diagnose(x[None]))
    assert rhat == pytest.approx(array_stats.rhat(x, **axes), rel=1e-9)
    assert bulk == pytest.approx(array_stats.ess(x, method="bulk", **axes), rel=1e-9)
    assert tail == pytest.approx(array_stats.ess(x, method="tail", prob=0.95, **axes), rel=1e-9)
    assert mean_error(x[None])[0] == pytest.approx(
        array_stats.mcse(x, method="mean", **axes), rel=1e-9
    )


def test_quantities_in_one_batch_do_not_affect_each_other():
    draws = np.stack([autoregression(rho, (4, 301)) for rho in (0, 0.99, -0.5, 0.9, 0.3)])
    draws[2] = draws[2].round()
    draws[3] = np.maximum(draws[3], 0) + draws[2].max()
    draws[4, 1, :7] = np.nan
    alone = np.hstack([diagnose(each[None]) for each in draws])
    assert np.isfinite(alone).all()
    np.testing.assert_allclose(diagnose(draws), alone, rtol=1e-12)


def test_a_constant_has_none():
    assert np.isnan(diagnose(np.ones((1, 4, 100)))).all()


def test_chains_stuck_at_different_values_do_not_pass():
    assert diagnose(np.arange(4.0).repeat(100).reshape(1, 4, 100)).rhat[0] > 2
