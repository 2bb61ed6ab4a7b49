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


NARROW = """
distribution x ~ dneedle(share) {
  logdensity <- log((1 - share) * dnorm(x, 0, 1) + share * dnorm(x, 0.83, 1e10))
  logcdf <- log((1 - share) * phi(x) + share * phi((x - 0.83) * 1e5))
  logsf <- log((1 - share) * phi(-x) + share * phi((0.83 - x) * 1e5))
}
distribution x ~ doutbreak(share) {
  discrete <- 1; lower <- 0
  logdensity <- log((1 - share) * dpois(x, 2) + share * dpois(x, 900))
}
model {
  u ~ dunif(0, 1); v ~ dunif(0, 1); far ~ dunif(0, 5000); needle ~ dneedle(0.001)
  hit ~ dbern(abs(u - 0.31) < 1e-5); near ~ dbern(exp(-1e8 * (u - 0.31)^2))
  rate ~ dunif(0, 30); seen ~ dpois(rate); n ~ dpois(3)
  claims ~ dzinegbin(300, 50, 0.9999); stays ~ dhurdlepois(400, 0.99999); cases ~ doutbreak(1e-4)
  window <- phi(far - 1700) - phi(far - 1730)
}"""


@cache
def narrow():
    return bmodel.Model(NARROW).exact()


@pytest.mark.parametrize(
    ("query", "wanted"),
    [
        ("E(far / 5000 + window)", 0.5 + 30 / 5000),
        ("E(phi(far - 1700 - u) - phi(far - 1730 - u))", 30 / 5000),
        ("E(u + dbin(31000, u, 100000))", 0.5 + 1 / 100001),
        ("E(1 + exp(-1e6 * (u * u - 0.6 * u + 0.09)))", 1 + np.sqrt(np.pi / 1e6)),
        ("E(pgamma(u, 3e5, 1e6) - pgamma(u, 3.1e5, 1e6))", 0.01),
        ("E(exp(-1e8 * ((u + v - 1.1)^2 + (u - v - 0.3)^2)))", np.pi / 2e8),
        ("Pr(u + v > 1.1 && u - v > 0.3 && u < 0.701)", 1e-6),
        ("E(log(u - v) | u > v)", -1.5),
        ("E(hit)", 2e-5),
        ("E(near)", np.sqrt(np.pi / 1e8)),
        ("Pr(seen == 7)", special.gammainc(8, 30) / 30),
        ("Pr(claims > 0)", 1e-4),
        ("E(stays)", 400e-5),
        ("E(cases)", 2 + 898e-4),
        ("E(n + 1e80 * (n == 80))", 3 + 1e80 * stats.poisson.pmf(80, 3)),
        ("mode(needle)", 0.83),
    ],
)
def test_a_narrow_peak_or_a_distant_part_is_not_missed(query, wanted):
    assert narrow().query(query).value == pytest.approx(wanted, rel=1e-9, abs=0)


def test_a_summary_misses_neither():
    summary = narrow().summary(["window", "claims"])
    assert summary["window"]["mean"] == pytest.approx(30 / 5000, rel=1e-9)
    assert summary["claims"]["mean"] == pytest.approx(0.03, rel=1e-9)


def test_where_the_bound_fails_the_draws_answer_and_say_why():
    model = bmodel.Model("u ~ dunif(0, 1)")
    answer = model.query("E(u + dbin(3e11, u, 1e12))", seed=1, cores=1)
    assert not answer.exact
    assert "cannot be bounded" in answer.why_not_exact
    assert abs(answer.value - 0.5) < 4 * answer.mcse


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
