"""The grid against closed forms and SciPy's quadrature."""

import numpy as np
import pytest
from scipy import integrate, special, stats

import bmodel
from support.solvable import SOLVABLE


def model_of(text, **data):
    return bmodel.Model(f"model {{ {text} }}", data)


def test_two_unknowns_match_their_closed_form():
    model = SOLVABLE["normal and gamma"].model()
    grid, exact = model.grid(), model.exact()
    assert grid.log_marginal_likelihood == pytest.approx(exact.log_marginal_likelihood, abs=1e-8)
    for name in grid.names:
        points, density = grid.marginal(name)
        np.testing.assert_allclose(density, exact[name].pdf(points), atol=1e-7)
        assert (grid.mean(name), grid.sd(name) ** 2) == pytest.approx(exact[name].stats(), 1e-6)


def test_a_density_that_is_infinite_at_its_bound():
    grid = model_of("p ~ dbeta(0.5, 0.5); y ~ dbin(p, 5)", y=0).grid()
    assert grid.mean("p") == pytest.approx(0.5 / 6, 1e-7)


@pytest.mark.parametrize("y", [0, 5])
def test_mass_beyond_the_last_double_is_counted(y):
    grid = model_of("p ~ dbeta(0.001, 0.001); y ~ dbin(p, 5)", y=y).grid()
    evidence = stats.betabinom.logpmf(y, 5, 0.001, 0.001)
    assert grid.log_marginal_likelihood == pytest.approx(evidence, abs=1e-6)
    assert grid.mean("p") == pytest.approx((y + 0.001) / 5.002, 1e-6)


@pytest.mark.parametrize("off", [10, 20])
def test_a_plateau_and_the_mode_beside_it_are_both_weighed(off):
    text = "a ~ dgamma(2, 0.1); b ~ dgamma(0.001, 0.01); off ~ dpois(a); on ~ dpois(a + b)"
    grid = model_of(text, off=off, on=42).grid()
    # Given how many of the 42 events are due to b, both rates are gamma.
    k = np.arange(43)
    from_a = stats.nbinom.logpmf(42 - k, 2 + off, 1.1 / 2.1)
    from_b = stats.nbinom.logpmf(k, 0.001, 0.01 / 1.01)
    mean = special.softmax(from_a + from_b) @ (0.001 + k) / 1.01
    assert grid.mean("b") == pytest.approx(mean, 1e-4)


def test_an_unknown_that_is_bounded_only_above_has_increasing_points():
    grid = model_of("m ~ dnorm(0, 1) T(, 1); y ~ dnorm(m, 1)", y=2).grid()
    points, density = grid.marginal("m")
    law = stats.truncnorm(-np.inf, 0, loc=1, scale=0.5**0.5)
    assert (np.diff(points) >= 0).all()
    np.testing.assert_allclose(density, law.pdf(points), atol=1e-7)


def test_two_modes_and_heavy_tails_with_labels_summed_out():
    text = "m ~ dt(0, 0.1, 3); for (i in 1:2) { z[i] ~ dbern(0.5); y[i] ~ dt(m, 1 + z[i], 1) }"
    grid = model_of(text, y=[-4, 6]).grid(400)

    def joint(m):
        mixed = stats.cauchy.pdf([[-4], [6]], m, [1, 0.5**0.5]).mean(axis=1)
        return mixed.prod() * stats.t.pdf(m, 3, scale=10**0.5)

    total = integrate.quad(joint, -np.inf, np.inf)[0]
    assert grid.log_marginal_likelihood == pytest.approx(np.log(total), abs=1e-6)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a ~ dexp(1); b ~ dexp(a); c ~ dexp(b); y ~ dexp(c)", "there are 3: a, b, c"),
        ("n ~ dpois(3); y ~ dnorm(n, 1)", "which n is not"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(bmodel.ModelError, match=message):
        model_of(text, y=1).grid()
