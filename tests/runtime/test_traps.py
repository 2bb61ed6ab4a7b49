"""Kinds of model on which a careless sampler gives a wrong posterior that looks right."""

import numpy as np
import pytest
from scipy import special
from scipy.stats import beta, binom, expon, gamma, norm, poisson, uniform

import bmodel
from support.agreement import assert_follows, assert_mean
from support.grids import PLANS, assert_posterior, fitted, marginals

X, Y, COUNTS = [1, 0.5, 2, 3], [1.2, 0.4, 2.9, 3.1], [2, 1, 4, 3]
DATA = {"x": X, "y": Y, "n": COUNTS}
PRIORS = {
    "dnorm(1, 1)": (norm(1, 1), (-5, 7)),
    "dgamma(2, 1)": (gamma(2), (0, 25)),
    "dbeta(2, 2)": (beta(2, 2), (0, 1)),
}
NORMAL, GAMMA, BETA = PRIORS


def truncated(law, value, low, discrete=False):
    own = law.logpmf(value) if discrete else law.logpdf(value)
    return own - law.logsf(low - discrete)


# The prior of t, the relation for row i, and that row's log likelihood given t, x, y and n.
ONE_UNKNOWN = {
    "a first coefficient of one/mean": (
        NORMAL,
        "y[i] ~ dnorm(x[i] * t, 1)",
        lambda t, x, y, n: norm.logpdf(y, x * t),
    ),
    "a first coefficient of one/rate": (
        GAMMA,
        "n[i] ~ dpois(x[i] * t)",
        lambda t, x, y, n: poisson.logpmf(n, x * t),
    ),
    "a first offset of zero": (
        GAMMA,
        "n[i] ~ dpois(t + i - 1)",
        lambda t, x, y, n: poisson.logpmf(n, t + X.index(x)),
    ),
    "mean and precision/normal": (
        NORMAL,
        "y[i] ~ dnorm(t * x[i], 1 / (1 + t^2))",
        lambda t, x, y, n: norm.logpdf(y, t * x, np.sqrt(1 + t**2)),
    ),
    "mean and precision/gamma": (
        GAMMA,
        "y[i] ~ dnorm(1 - 0.5 / t, t)",
        lambda t, x, y, n: norm.logpdf(y, 1 - 0.5 / t, t**-0.5),
    ),
    "shape and rate": (
        GAMMA,
        "y[i] ~ dgamma(t, t / x[i])",
        lambda t, x, y, n: gamma.logpdf(y, t, scale=x / t),
    ),
    "used twice/sum": (
        NORMAL,
        "y[i] ~ dnorm(t + x[i] * t, 1)",
        lambda t, x, y, n: norm.logpdf(y, t + x * t),
    ),
    "used twice/product": (
        GAMMA,
        "r[i] <- t * x[i]  n[i] ~ dpois(r[i] * t)",
        lambda t, x, y, n: poisson.logpmf(n, t * t * x),
    ),
    "used twice/probability": (
        BETA,
        "n[i] ~ dbin(t * (2 - t), 5)",
        lambda t, x, y, n: binom.logpmf(n, 5, t * (2 - t)),
    ),
    "truncated children/normal": (
        NORMAL,
        "y[i] ~ dnorm(t, 1) T(x[i] / 2, )",
        lambda t, x, y, n: truncated(norm(t), y, x / 2),
    ),
    "truncated children/Poisson": (
        GAMMA,
        "n[i] ~ dpois(t) T(1, )",
        lambda t, x, y, n: truncated(poisson(t), n, 1, True),
    ),
    "truncated children/binomial": (
        BETA,
        "n[i] ~ dbin(t, 6) T(1, )",
        lambda t, x, y, n: truncated(binom(6, t), n, 1, True),
    ),
    "a bound on its children/upper": (
        GAMMA,
        "n[i] ~ dpois(t)  y[i] ~ dunif(0, t)",
        lambda t, x, y, n: poisson.logpmf(n, t) + uniform.logpdf(y, 0, t),
    ),
    "a bound on its children/both": (
        NORMAL,
        "x[i] ~ dnorm(t, 1)  y[i] ~ dunif(t - 2, t + 2)",
        lambda t, x, y, n: norm.logpdf(x, t) + uniform.logpdf(y, t - 2, 4),
    ),
    "a bound on its children/truncation": (
        NORMAL,
        "y[i] ~ dexp(1) T(t, )",
        lambda t, x, y, n: np.where(y >= t, expon.logpdf(y) - expon.logsf(t), -np.inf),
    ),
    "unnormalised weights/gamma": (
        GAMMA,
        "n[i] ~ dcat(c(t, 1, x[i], t))",
        lambda t, x, y, n: np.log([t, 1, x, t][n - 1] / (2 * t + 1 + x)),
    ),
    "unnormalised weights/beta": (
        BETA,
        "n[i] ~ dcat(c(t, 1 - t, t, 1) * c(x[i], 1, 1, 2))",
        lambda t, x, y, n: np.log([t * x, 1 - t, t, 2][n - 1] / (t * x + 3)),
    ),
    "a parameter that turns invalid": (
        NORMAL,
        "n[i] ~ dpois(t * x[i] / 9)",
        lambda t, x, y, n: poisson.logpmf(n, t * x / 9),
    ),
    "extreme logits": (
        NORMAL,
        "n[i] ~ dbin(ilogit(t + 300 * (i == 2) - 900 * (i == 4)), 4)",
        lambda t, x, y, n: (
            n * special.log_expit(e := t + {0.5: 300, 3: -900}.get(x, 0))
            + (4 - n) * special.log_expit(-e)
        ),
    ),
    "extreme probits": (
        NORMAL,
        "n[i] ~ dbin(phi(t / 20 - 45 * (i == 2)), 4)",
        lambda t, x, y, n: (
            n * special.log_ndtr(e := t / 20 - 45 * (x == 0.5)) + (4 - n) * special.log_ndtr(-e)
        ),
    ),
}


@pytest.mark.parametrize("kind", ONE_UNKNOWN)
def test_a_likelihood_that_only_looks_simple(kind):
    prior, relation, log_likelihood = ONE_UNKNOWN[kind]
    law, span = PRIORS[prior]

    def log_density(t):
        rows = zip(X, Y, COUNTS, strict=True)
        return law.logpdf(t) + sum(log_likelihood(t, *row) for row in rows)

    span = (-5, 9) if prior == NORMAL else span
    assert_posterior(f"t ~ {prior}  for (i in 1:4) {{ {relation} }}", DATA, log_density, t=span)


@pytest.mark.parametrize(
    ("relation", "mean"),
    [
        ("dnorm(b[1] + b[k], 4)", lambda first, chosen: first + chosen),
        ("dnorm(b[1] - 2 * b[k], 4)", lambda first, chosen: first - 2 * chosen),
        ("dnorm(b[1] * b[k], 4)", lambda first, chosen: first * chosen),
    ],
)
def test_a_random_index_that_may_hit_a_node_already_used(relation, mean):
    text = f"for (j in 1:2) {{ b[j] ~ dnorm(j, 1) }}  k ~ dcat(c(1, 1))  y ~ {relation}"

    def log_density(a, b, k):
        middle = mean(a, np.where(k == 1, a, b))
        return norm.logpdf(a, 1) + norm.logpdf(b, 2) + norm.logpdf(0.5, middle, 0.5)

    axes = {"b[1]": (-5, 7), "b[2]": (-4, 8), "k": range(1, 3)}
    assert_posterior(text, {"y": 0.5}, log_density, **axes)


@pytest.mark.parametrize("plan", PLANS)
def test_an_empty_component_follows_its_prior(plan):
    text = """
        for (k in 1:2) { mu[k] ~ dnorm(100 * (k - 1), 1)  tau[k] ~ dgamma(30, 20) }
        w[1:2] ~ ddirch(c(1, 1))
        for (i in 1:4) { z[i] ~ dcat(w)  y[i] ~ dnorm(mu[z[i]], tau[z[i]]) }"""
    fit = fitted(text, {"y": Y}, plan=plan)
    assert_follows(fit["mu[2]"], norm(100))
    assert_follows(fit["tau[2]"], gamma(30, scale=1 / 20))
    assert_follows(fit["w[2]"], beta(1, 5))


@pytest.mark.parametrize("plan", PLANS)
def test_weights_times_a_dirichlet_are_not_conjugate(plan):
    text = "p[1:2] ~ ddirch(c(1, 1))  for (i in 1:4) { k[i] ~ dcat(p * c(x[i], 4)) }"
    fit = fitted(text, {"x": X, "k": [1, 1, 2, 1]}, plan=plan)
    expected = marginals(
        lambda p: np.log(p**3 * (1 - p)) - sum(np.log(p * x + 4 * (1 - p)) for x in X), p=(0, 1)
    )
    assert_follows(fit["p[1]"], expected["p"])


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("prior", ["r ~ dgamma(0.01, 1)", "r ~ dbeta(0.01, 1)"])
def test_tiny_shapes_keep_their_far_tail(plan, prior):
    text = f"{prior}  n ~ dpois(r)  m ~ dlogis(0, 1)  y ~ dlogis(m, 1)  logged <- log(r)"
    fit = fitted(text, {"n": 0, "y": 1}, plan=plan, monitor=["r", "logged"])
    assert np.isfinite(fit["logged"]).all()
    law = gamma(0.01)
    total = 1 if "gamma" in prior else law.cdf(1)
    for point in (1e-100, 1e-20, 1e-3):
        assert_mean(1.0 * (fit["r"] < point), law.cdf(point * (1 + ("gamma" in prior))) / total)


@pytest.mark.parametrize("plan", PLANS)
def test_a_sparse_dirichlet_stays_on_the_simplex(plan):
    text = "p[1:3] ~ ddirch(c(0.002, 0.002, 0.004))  larger <- p[1] > 0.5"
    fit = fitted(text, plan=plan, monitor=["p", "larger"])
    assert np.allclose(fit["p"].sum(axis=2), 1)
    assert_mean(fit["larger"], beta(0.002, 0.006).sf(0.5))


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("term", ["r * log(r / m)", "r * (log(r) - log(m))", "log(r / m) * r"])
def test_zero_times_the_log_of_zero_is_zero(plan, term):
    text = f"p ~ dbeta(1, 1)  r ~ dbin(p, 9)  m <- 9 * p  d <- {term} + 9 * log(9 / (9 - m))"
    fit = fitted(text, {"r": 0}, plan=plan, monitor=["d", "p"])
    assert np.allclose(fit["d"], -9 * np.log1p(-fit["p"]))


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("edge", [40, 1000])
def test_truncation_far_in_the_tail(plan, edge):
    text = f"x ~ dnorm(0, 1) T({edge}, )  y ~ dnorm(x, 1e-12)  z ~ dlogis(x, 1e-9)"
    fit = fitted(text, {"y": 0, "z": 0}, plan=plan)
    assert_mean(fit["x"], np.exp(norm.logpdf(edge) - norm.logsf(edge)))


@pytest.mark.parametrize("plan", PLANS)
def test_a_normaliser_lost_to_rounding_traps_no_chain(plan):
    """At a rate of 1e200 both ends of the range have one CDF, and the density came out infinite."""
    text = "model { t ~ dlnorm(0, 0.01)  for (i in 1:2) { n[i] ~ dpois(t) T(1, 6) } }"
    fit = bmodel.Model(text, {"n": [2, 6]}).sample(2000, chains=16, seed=1, plan=plan)
    logs = np.linspace(-15, 15, 3001)
    each = poisson.logpmf(np.arange(1, 7)[:, None], np.exp(logs))
    weights = special.softmax(
        norm.logpdf(logs, 0, 10) + each[1] + each[5] - 2 * special.logsumexp(each, axis=0)
    )
    assert_mean(np.log(fit["t"]), weights @ logs)
    assert fit["t"].max() < 1e4


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_far_and_narrow_mode_is_found(seed):
    """From near 0 the density rises towards t = -3.6, where it has 1e-14 of its mass."""
    relations = "t ~ ddexp(0, 1)  for (i in 1:6) { y[i] ~ dlogis(t^2 / 2, exp(0.8 * t)) }"
    data = {"y": [6.64, 6.72, 6.59, 6.69, 6.6, 6.7]}
    assert fitted(relations, data, draws=200, chains=4, seed=seed, inits={"t": -1})["t"].min() > 3


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize(
    ("relation", "limit"),
    [
        ("n[i] ~ dnegbin(k / (k + t), k)", lambda t: poisson.logpmf(COUNTS, t)),
        ("n[i] ~ dnegbin.mean(t, k)", lambda t: poisson.logpmf(COUNTS, t)),
        ("y[i] ~ dt(t, 1, k)", lambda t: norm.logpdf(Y, t)),
        ("p[i] ~ dgamma(k, k / t)  n[i] ~ dpois(p[i])", lambda t: poisson.logpmf(COUNTS, t)),
    ],
    ids=["size", "size and mean", "degrees of freedom", "effects"],
)
def test_a_huge_shape_leaves_the_limiting_model(plan, relation, limit):
    """The prior reaches far past 1e16, where a difference of log gammas is nothing but rounding."""
    relations = f"t ~ dgamma(2, 1)  u ~ dunif(9, 60)  k <- exp(u)  for (i in 1:4) {{ {relation} }}"
    fit = fitted(relations, DATA, plan=plan, monitor=["t"], inits={"u": 10})
    grid = np.linspace(0.005, 12, 1200)
    weights = special.softmax(gamma.logpdf(grid, 2) + limit(grid[:, None]).sum(axis=1))
    assert_mean(fit["t"], weights @ grid)
