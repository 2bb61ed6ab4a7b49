"""Figures that are marked exact hold nine digits, or are not given."""

from functools import cache

import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

import bmodel

PRIORS = """model {
  p ~ dbeta(2, 40); q ~ dbeta(3, 5); edge ~ dbeta(0.5, 0.5); falling ~ dbeta(1, 21)
  z ~ dnorm(0, 1); wide ~ dnorm(0, 1e-4); sharp ~ dgamma(1e8, 1e8); cauchy ~ dt(0, 1, 1)
  g ~ dgamma(1, 2); vague ~ dgamma(0.001, 0.001); n ~ dpois(3); coin ~ dbern(0.3)
  k ~ dcat(c(0.45, 0.1, 0.45)); mixed ~ dnorm(3 * k - 6, 3); signed ~ dnorm(0, sd = z)
  over ~ dbern(3 * q); u ~ dunif(0, 1)
}"""
P, Q = stats.beta(2, 40), stats.beta(3, 5)


@cache
def priors():
    return bmodel.Model(PRIORS).exact()


def quad(f, low, high):
    return integrate.quad(f, low, high, epsabs=1e-14, epsrel=1e-12)[0]


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("E(logit(p))", lambda: special.digamma(2) - special.digamma(40)),
        ("var(log(g))", lambda: np.pi**2 / 6),
        ("E(1 / p)", lambda: 41),
        ("Pr(abs(p - 0.05) < 1e-4)", lambda: P.cdf(0.0501) - P.cdf(0.0499)),
        ("Pr(q * (1 - q) > 0.249999)", lambda: Q.cdf(0.501) - Q.cdf(0.499)),
        (
            "E(exp(-1e8 * (z - 0.3)^2))",
            lambda: stats.norm.pdf(0.3, 0, (1 + 5e-9) ** 0.5) * (np.pi / 1e8) ** 0.5,
        ),
        ("Pr(z > 9)", lambda: stats.norm.sf(9)),
        ("E(z | z > 6)", lambda: stats.truncnorm(6, np.inf).mean()),
        ("Pr(p == 0.05)", lambda: 0),
        ("Pr(p > q)", lambda: quad(lambda x: P.sf(x) * Q.pdf(x), 0, 1)),
        ("Pr(p > 0.1 && q > p)", lambda: quad(lambda x: P.pdf(x) * Q.sf(x), 0.1, 1)),
        ("Pr(abs(g - sharp) < 0.01)", lambda: 2 * np.sinh(0.02) * np.exp(-1e8 * np.log1p(2e-8))),
        (
            "Pr(abs(wide - q) < 0.01)",
            lambda: quad(
                lambda x: Q.pdf(x) * np.ptp(special.ndtr([(x - 0.01) / 100, (x + 0.01) / 100])),
                0,
                1,
            ),
        ),
        ("E(max(u, q))", lambda: (1 + Q.moment(2)) / 2),
        ("Pr(n < 10 * u)", lambda: stats.poisson.pmf(np.arange(10), 3) @ (1 - np.arange(10) / 10)),
        ("E(2^n)", lambda: np.exp(3)),
        ("E(p + q + g + z)", lambda: 1 / 21 + 3 / 8 + 0.5),
        (
            "Pr(k == 1 | mixed < -2)",
            lambda: (
                1
                / (
                    stats.norm.cdf(-2, [-3, 0, 3], 3**-0.5)
                    @ [1, 2 / 9, 1]
                    / stats.norm.cdf(-2, -3, 3**-0.5)
                )
            ),
        ),
        ("quantile(z^2, 0.9)", lambda: stats.chi2.ppf(0.9, 1)),
        ("quantile(1 - p, 0.9)", lambda: 1 - P.ppf(0.1)),
        ("median(z | z > 1)", lambda: stats.truncnorm(1, np.inf).median()),
        ("quantile(coin * z, c(0.1, 0.5))", lambda: [special.ndtri(1 / 3), 0]),
        ("mode(logit(p))", lambda: np.log(2 / 40)),
        ("mode(1 / g)", lambda: 1),
        ("mode(falling)", lambda: 0),
        ("hdi(falling)", lambda: [[0, 1 - 0.05 ** (1 / 21)]]),
        ("hdi(edge, 0.5)", lambda: [[0, np.sin(np.pi / 8) ** 2], [np.cos(np.pi / 8) ** 2, 1]]),
        ("hdi(cauchy, 0.5)", lambda: [[-1, 1]]),
        ("E(1 / g)", lambda: np.inf),
        ("E(cauchy)", lambda: np.nan),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_nine_digits(query, wanted):
    answer = priors().query(query)
    assert answer.exact
    np.testing.assert_allclose(answer.value, wanted(), rtol=1e-9, atol=1e-30)


def test_a_region_of_several_intervals_has_one_height_and_the_right_mass():
    region, law = priors().query("hdi(mixed)").value, stats.norm([-3, 0, 3], 3**-0.5)
    assert region.shape == (3, 2)
    heights = law.pdf(region[..., None]) @ [0.45, 0.1, 0.45]
    np.testing.assert_allclose(heights, heights[0, 0], rtol=1e-8)
    assert np.diff(law.cdf(region[..., None]) @ [0.45, 0.1, 0.45]).sum() == pytest.approx(
        0.95, 1e-9
    )


def test_a_skewed_region():
    below = optimize.brentq(
        lambda u: P.pdf(P.ppf(u)) - P.pdf(P.ppf(u + 0.9)), 1e-9, 0.09, xtol=1e-16
    )
    np.testing.assert_allclose(
        priors().query("hdi(p, 0.9)").value, [P.ppf([below, below + 0.9])], rtol=1e-9
    )


@pytest.mark.parametrize(
    "query",
    [
        *("E(1 / p^2)", "E(1 / z)", "E(1 / (1 - u))", "E(exp(2 * g))", "E(abs(cauchy))"),
        *("E(exp(z^2 / 2))", "E(1 / sqrt(1 - edge))", "E(log(vague))", "E(exp(exp(n)))"),
        *("E(log(z))", "median(sqrt(z))", "E(signed)", "E(over)", "Pr(sin(1e6 * u) > 0)"),
        *("mode(coin * z)", "mode(u)", "Pr(p < q && q < g)", "Pr(log(vague) < -800)"),
    ],
)
def test_what_does_not_exist_or_is_out_of_reach_is_refused(query):
    with pytest.raises(bmodel.NoExactAnswer):
        priors().query(query)


def test_a_law_with_no_name_is_still_a_scipy_distribution():
    law = priors()["logit(p)"]
    assert law.cdf(-3) == pytest.approx(P.cdf(special.expit(-3)), 1e-10)
    assert law.pdf(-3) == pytest.approx(P.pdf(special.expit(-3)) * stats.logistic.pdf(-3), 1e-8)
    assert law.median() == pytest.approx(special.logit(P.median()), 1e-10)
    assert law.std() ** 2 == pytest.approx(special.polygamma(1, [2, 40]).sum(), 1e-10)
