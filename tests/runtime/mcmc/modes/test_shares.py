"""Random posteriors with far modes, whose masses are known without bmodel."""

import numpy as np
import pytest
from scipy import special, stats

import bmodel
from support.agreement import LIMIT, assert_mean
from support.grids import PLANS, fitted

FAR_CLUSTERS = """
    for (d in 1:D) { m[d] ~ dnorm(0, sd = 15) }
    z ~ dcat(w)
    for (d in 1:D) { y[d] ~ dlogis(m[d] + shift[z, d], 1 / s[z]) }"""


def assert_shares(fit, modes, log_masses):
    """The modes are those of the (chains, draws)."""
    assert fit.converged
    for mode, share in enumerate(special.softmax(log_masses)):
        assert_mean(1.0 * (modes == mode), share)


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("seed", range(4))
def test_each_value_of_a_switch_gets_its_share(seed, plan):
    """The modes differ up to tenfold in width in each coordinate, so density misleads."""
    rng = np.random.default_rng(seed)
    count = rng.integers(2, 5)
    size = rng.integers(2, 6)
    shift = rng.normal(0, 6, (count, size))
    shift[:, 0] = 12 * (rng.permutation(count) - count / 2)
    s = 10 ** rng.uniform(-1.5, -0.5, count)
    noise = stats.logistic.ppf((np.arange(200) + 0.5) / 200) * s[:, None, None]
    evidence = np.log(stats.norm.pdf(shift[..., None] + noise, 0, 15).mean(axis=2)).sum(axis=1)
    shares = rng.dirichlet(np.full(count, 4))
    w = special.softmax(np.log(shares) - evidence)
    data = {"D": size, "w": w, "shift": shift, "s": s, "y": np.zeros(size)}
    fit = fitted(FAR_CLUSTERS, data, draws=1000, chains=4, seed=seed, plan=plan, monitor="m")
    modes = np.abs(fit["m[1]"][..., None] + shift[:, 0]).argmin(axis=-1)
    assert_shares(fit, modes, np.log(shares))


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("seed", range(4))
def test_each_root_of_a_square_gets_its_share(seed, plan):
    """There are two modes in each of two coordinates, and so four in all."""
    rng = np.random.default_rng(seed)
    roots = rng.uniform(3, 6, 2)
    centres = rng.uniform(-1.5, 1.5, 2)
    text = "for (d in 1:2) { x[d] ~ dnorm(c[d], sd = 4)  y[d] ~ dnorm(x[d]^2, sd = 0.5) }"
    fit = fitted(text, {"c": centres, "y": roots**2}, draws=1000, chains=4, seed=seed, plan=plan)
    x = np.linspace(0, 8, 4001)[:, None, None] * np.array([-1, 1])[:, None]
    logs = stats.norm.logpdf(x, centres, 4) + stats.norm.logpdf(roots**2, x**2, 0.5)
    first, second = special.logsumexp(logs, axis=0).T
    modes = 2 * (fit["x[1]"] > 0) + (fit["x[2]"] > 0)
    assert_shares(fit, modes, np.add.outer(first, second).ravel())


def test_a_high_and_narrow_mode_with_no_mass_is_left():
    """Its peak is e^30 times as high as the other, and it has a millionth of the mass."""
    data = {
        "D": 8,
        "w": [1e-6, 1],
        "shift": np.outer([10, -10], np.ones(8)),
        "s": [0.004, 1],
        "y": np.zeros(8),
    }
    inits = {"z": 1, "m": np.full(8, -10)}
    fit = fitted(FAR_CLUSTERS, data, draws=None, chains=4, monitor="m", inits=inits)
    assert fit.converged
    assert fit["m[1]"].min() > 0
    assert "4 chains left a mode of negligible mass" in str(fit.explain())
    assert not fit.warnings


def test_the_search_goes_on_among_many_light_modes():
    """Few starts lead to the true frequency, and the others each stop at an alias."""
    rng = np.random.default_rng(5)
    t = rng.uniform(0, 20, 40)
    data = {"t": t, "y": 2 * np.sin(3.1 * t + 1) + rng.normal(0, 0.5, 40)}
    text = """
        w ~ dunif(0, 5)  a ~ dnorm(0, 0.1)  b ~ dnorm(0, 0.1)  s ~ dunif(0, 5)
        for (i in 1:40) { y[i] ~ dnorm(a * sin(w * t[i]) + b * cos(w * t[i]), sd = s) }"""
    for seed in range(4):
        fit = fitted(text, data, draws=None, chains=4, seed=seed)
        assert np.abs(fit["w"] - 3.1).max() < 0.1


def test_an_update_leaves_the_mode_of_the_old_data():
    text = "mu ~ dnorm(0, sd = 50)  for (i in 1:N) { y[i] ~ dt(mu, 1, 1) }"
    old = fitted(text, {"N": 5, "y": np.linspace(-41, -39, 5)}, draws=200)
    fit = old.update({"y": np.linspace(39, 41, 12)}, draws=3000)
    assert fit.converged
    assert fit["mu"].min() > 30


def test_the_evidence_counts_both_modes_of_a_live_or_a_saved_fit(tmp_path):
    fit = fitted("x ~ dnorm(1, sd = 3)  y ~ dnorm(x^2, sd = 0.2)", {"y": 16}, draws=2000)
    x, step = np.linspace(-5, 5, 10_001, retstep=True)
    exact = np.log(stats.norm.pdf(x, 1, 3) @ stats.norm.pdf(16, x**2, 0.2) * step)
    fit.save(tmp_path / "fit.nc")
    for each in (fit, bmodel.load_fit(tmp_path / "fit.nc")):
        found = each.marginal_likelihood()
        assert found.error < 0.03
        assert abs(found.value - exact) < LIMIT * found.error


def test_one_mode_gets_no_hops_and_no_finding():
    """Draws from these priors are absurd, and a climb from them ends nowhere."""
    text = """
        a ~ dnorm(0, 1.0E-6)  tau ~ dgamma(0.001, 0.001)
        for (j in 1:15) { b[j] ~ dnorm(0, tau)  y[j] ~ dbin(ilogit(a + b[j]), 30) }"""
    y = np.random.default_rng(1).binomial(30, np.linspace(0.2, 0.7, 15))
    fit = fitted(text, {"y": y}, draws=None, chains=4)
    assert fit.converged
    assert not fit.warnings
    assert "mode" not in str(fit.explain())


@pytest.mark.parametrize("seed", range(1, 5))
def test_a_symmetry_that_a_condition_breaks_in_a_small_part_is_not_mirrored(seed):
    relations = "x ~ dnorm(0, 0.1)  y ~ dnorm(x * x, 25)  o ~ dbern(abs(x + 3.02) > 0.01)"
    fit = fitted(relations, {"y": 9, "o": 1}, draws=None, chains=4, seed=seed)
    x = np.linspace(-4, 4, 80_001)
    weights = special.softmax(-0.05 * x**2 - 12.5 * (9 - x**2) ** 2) * (abs(x + 3.02) > 0.01)
    assert (abs(fit["x"] + 3.02) > 0.01).all()
    assert_mean(1.0 * (fit["x"] > 0), weights[x > 0].sum() / weights.sum())
