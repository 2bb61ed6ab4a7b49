"""The posterior under each construct of the language that is more than a density."""

import numpy as np
import pytest
from scipy import special
from scipy.stats import binom, expon, gamma, multivariate_normal, norm, poisson, uniform

from support.agreement import assert_follows, assert_mean
from support.grids import PLANS, assert_posterior, fitted, marginals

WIDE = (-7, 7)


@pytest.mark.parametrize(
    ("relations", "data", "dialect"),
    [
        ("z ~ dnorm(m, 1) C(1, )", {}, "openbugs"),
        ("z ~ dnorm(m, 1) I(1, )", {}, "openbugs"),
        ("z ~ dnorm(m, 1)  above ~ dinterval(z, 1)", {"above": 1}, "jags"),
        ("z ~ dnorm(m, 1)  above ~ dinterval(2 * z, c(0, 2))", {"above": 2}, "jags"),
        ("z ~ dnorm(m, 1)  above ~ dconstraint(z > 1)", {"above": 1}, "nimble"),
        ("z ~ dnorm(m, 1)  above ~ dbern(step(z - 1))", {"above": 1}, "jags"),
    ],
)
def test_censoring_informs_the_parents(relations, data, dialect):
    def log_density(m, z):
        return norm.logpdf(m) + norm.logpdf(z, m)

    assert_posterior(f"m ~ dnorm(0, 1) {relations}", data, log_density, dialect, m=WIDE, z=(1, 9))


@pytest.mark.parametrize("law", ["dnorm(m, 1) T(1, )", "T(dnorm(m, sd = 1), 1, )"])
def test_an_unobserved_truncated_node_does_not(law):
    def log_density(m, z):
        return norm.logpdf(m) + norm.logpdf(z, m) - norm.logsf(1, m)

    assert_posterior(f"m ~ dnorm(0, 1)  z ~ {law}", {}, log_density, m=WIDE, z=(1, 9))


def test_rounding():
    text = "m ~ dnorm(0, 1)  z ~ dnorm(m, 1)  r ~ dround(z, 0)"
    assert_posterior(
        text, {"r": 2}, lambda m, z: norm.logpdf(m) + norm.logpdf(z, m), m=WIDE, z=(1.5, 2.5)
    )


@pytest.mark.parametrize(
    ("relations", "log_density", "axis"),
    [
        (
            "a ~ dpois(3)  b ~ dbin(0.4, 9)  s ~ dsum(a, b)",
            lambda a: poisson.logpmf(a, 3) + binom.logpmf(11 - a, 9, 0.4),
            range(12),
        ),
        (
            "a ~ dgamma(3, 1)  b ~ dexp(0.5)  s ~ dsum(a, b)",
            lambda a: gamma.logpdf(a, 3) + expon.logpdf(11 - a, scale=2),
            (0, 11),
        ),
        (
            "for (j in 1:4) { x[j] ~ dpois(j) }  s ~ sum(x)  a <- x[2]",
            lambda a: binom.logpmf(a, 11, 0.2),
            range(12),
        ),
    ],
)
def test_an_observed_sum(relations, log_density, axis):
    assert_posterior(relations, {"s": 11}, log_density, a=axis)


@pytest.mark.parametrize(
    ("relations", "data", "dialect"),
    [
        ("zero ~ dpois(100 - logdensity.norm(2, m, 1))", {"zero": 0}, "jags"),
        ("one ~ dbern(dnorm(2, m, 1) / 100)", {"one": 1}, "jags"),
        ("zero <- 0  zero ~ dpois(phi)  phi <- 0.5 * pow(2 - m, 2) + 9", {}, "openbugs"),
        ("dummy <- 0  dummy ~ dloglik(l)  l <- -0.5 * pow(2 - m, 2)", {}, "openbugs"),
        ("z <- sqrt(y)  z ~ dnorm(m, 1)", {"y": 4}, "openbugs"),
    ],
)
def test_a_likelihood_written_by_hand(relations, data, dialect):
    text = f"m ~ dnorm(0, 1)  {relations}"
    assert_posterior(text, data, lambda m: norm.logpdf(m, 1, 0.5**0.5), dialect, m=WIDE)


def test_a_partly_observed_vector():
    precision = np.array([[2, -1], [-1, 1.5]])

    def log_density(m, missing):
        points = np.stack(np.broadcast_arrays(1 - m, missing - m), axis=-1)
        return norm.logpdf(m) + multivariate_normal(cov=np.linalg.inv(precision)).logpdf(points)

    text, data = "m ~ dnorm(0, 1)  y[1:2] ~ dmnorm(c(m, m), P)", {"y": [1, None], "P": precision}
    assert_posterior(text, data, log_density, **{"m": WIDE, "y[2]": WIDE})


def test_flat_priors_that_bound_each_other():
    text = "a ~ dunif(0, b)  b ~ dunif(a, 1)  y ~ dbin(a, 3)"
    assert_posterior(
        text,
        {"y": 1},
        lambda a, b: binom.logpmf(1, 3, a) + np.log(a < b),
        "openbugs",
        a=(0, 1),
        b=(0, 1),
    )


def test_a_prior_on_the_link_scale():
    text = "logit(p) ~ dnorm(0, sd = 1)  y ~ dbin(p, 5)"

    def log_density(p):
        return norm.logpdf(special.logit(p)) - np.log(p * (1 - p)) + binom.logpmf(4, 5, p)

    assert_posterior(text, {"y": 4}, log_density, p=(0, 1))


@pytest.mark.parametrize("plan", PLANS)
def test_cut_stops_the_feedback(plan):
    text = "a ~ dnorm(0, 1)  x ~ dnorm(a, 1)  c <- cut(a)  b ~ dlogis(0, 0.01)  y ~ dnorm(b + c, 4)"
    fit = fitted(text + "  w ~ dnorm(c, 100)", {"x": 2, "y": 5, "w": -9}, "openbugs", plan=plan)
    assert_follows(fit["a"], norm(1, 0.5**0.5))
    assert_follows(fit["b"], norm(4, 0.75**0.5))


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    ("law", "dialect"),
    [
        ("car.normal(adj[], w[], num[], 2)", "openbugs"),
        ("dcar_normal(adj[], w[], num[], 2, zero_mean = 1)", "nimble"),
    ],
)
def test_a_car_field_sums_to_zero(plan, law, dialect):
    data = {"adj": [2, 1, 3, 2], "w": [1, 1, 2, 2], "num": [1, 2, 1], "y": [4, 0, 1]}
    text = f"s[1:3] ~ {law}  for (i in 1:3) {{ y[i] ~ dpois(exp(s[i])) }}"
    fit = fitted(text, data, dialect, plan=plan)

    def log_density(a, b):
        field = a, b, -a - b
        counts = sum(poisson.logpmf(y, np.exp(s)) for y, s in zip(data["y"], field, strict=True))
        return counts - (a - b) ** 2 - 2 * (a + 2 * b) ** 2

    assert np.allclose(fit["s"].sum(axis=2), 0)
    for name, expected in marginals(log_density, **{"s[1]": (-3, 4), "s[2]": (-3, 3)}).items():
        assert_follows(fit[name], expected)


@pytest.mark.parametrize("plan", PLANS)
def test_ranks_inform_a_slope(plan):
    """Shift and scale moves must keep the posterior of one ordered pair, twice over."""
    text = """
        b ~ dnorm(0, 1)
        for (g in 1:2) {
            for (i in 1:2) { z[g, i] ~ dnorm(b * i * g, 1) }
            y[g, 1:2] ~ drank(z[g, 1:2])
        }"""
    fit = fitted(text, {"y": [[1, 5], [2, 3]]}, plan=plan, monitor=["b", "z"], draws=20_000)
    assert "shift and scale" in fit.explain()
    expected = marginals(
        lambda b: norm.logpdf(b) + norm.logcdf(b / 2**0.5) + norm.logcdf(b * 2**0.5), b=WIDE
    )
    assert_follows(fit["b"], expected["b"])
    # The pair's sum is independent of its order, given b.
    assert_follows(fit["z"][:, :, 0].sum(axis=2) - 3 * fit["b"], norm(0, 2**0.5))


def test_independence_jumps_keep_a_skewed_posterior():
    text = "a ~ dlnorm(0, 1)  b ~ dlogis(0, 1)  for (i in 1:90) { y[i] ~ dpois(a + exp(b + x[i])) }"
    x = np.linspace(-2, 2, 90)
    y = np.random.default_rng(1).poisson(2 + np.exp(x))
    fit = fitted(text, {"x": x, "y": y}, draws=40_000)
    assert "independence proposal" in fit.explain()

    def log_density(a, b):
        counts = sum(
            n * np.log(a + np.exp(b + t)) - a - np.exp(b + t) for n, t in zip(y, x, strict=True)
        )
        return counts + norm.logpdf(np.log(a)) - np.log(a) - b - 2 * np.logaddexp(0, -b)

    for name, expected in marginals(log_density, a=(0.3, 4), b=(-1.5, 1)).items():
        assert_follows(fit[name], expected)


@pytest.mark.parametrize("plan", PLANS)
def test_deviance_has_the_constants_and_omits_missing_values(plan):
    text = "m ~ dgamma(2, 1)  for (i in 1:3) { y[i] ~ dpois(m) T(1, ) }"
    fit = fitted(text, {"y": [3, None, 1]}, plan=plan, monitor=["m", "deviance"], draws=50)
    law = poisson(fit["m"])
    assert np.allclose(fit["deviance"], -2 * (law.logpmf(3) + law.logpmf(1) - 2 * law.logsf(0)))


@pytest.mark.parametrize("plan", PLANS)
def test_functions_of_a_node(plan):
    text = """
        m ~ dnorm(0, 1)  y ~ dnorm(m, 1)
        again <- replicate.post(y)  fresh <- replicate.prior(y)
        below <- post.p.value(y)  tail <- cumulative(y, y)"""
    names = ["m", "again", "fresh", "below", "tail"]
    fit = fitted(text, {"y": 2}, "openbugs", plan=plan, monitor=names)
    assert_follows(fit["again"], norm(1, 1.5**0.5))
    assert_follows(fit["fresh"], norm(0, 2**0.5))
    assert_mean(fit["below"], norm.cdf(2, 1, 1.5**0.5))
    assert np.allclose(fit["tail"], norm.cdf(2, fit["m"]))


@pytest.mark.parametrize("plan", PLANS)
def test_a_prediction_restricts_nothing(plan):
    fit = fitted("m ~ dunif(-1, 1)  new ~ dpois(m)", plan=plan, monitor=["m", "new"])
    assert_follows(fit["m"], uniform(-1, 2))
    assert np.array_equal(np.isnan(fit["new"]), fit["m"] < 0)
    assert any("new came out undefined" in each for each in fit.warnings)
