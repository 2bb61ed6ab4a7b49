import numpy as np
import pytest
from scipy import integrate, special, stats

import bmodel
from support import checked
from support.agreement import LIMIT
from support.checked import LATE, TIMES, X, Y

COUNTS = np.array([3, 0, 9])
EXPOSURE = np.where(LATE, checked.LIMIT, TIMES).sum()


def by_quadrature(density, low, high):
    return np.log(integrate.quad(density, low, high, epsabs=0)[0])


def spread(s):
    return stats.norm.pdf(Y, 0, np.hypot(s, 0.5)).prod() / 3


def mixed(p):
    return (p * stats.norm.pdf(Y, 2) + (1 - p) * stats.norm.pdf(Y)).prod()


def model(text, **data):
    return lambda: bmodel.Model(f"model {{ {text} }}", data)


CASES = {
    "jointly normal": (
        checked.grouped,
        stats.multivariate_normal.logpdf(Y, cov=checked.grouped_covariance(np.arange(12) % 3, X)),
    ),
    "a simplex": (
        model("p[1:3] ~ ddirch(c(1, 2, 1))  y ~ dmulti(p, 12)", y=COUNTS),
        stats.dirichlet_multinomial.logpmf(COUNTS, [1, 2, 1], 12),
    ),
    "censored": (
        lambda: checked.censored("dinterval"),
        2 * np.log(2) + special.gammaln(9) - 9 * np.log(2 + EXPOSURE),
    ),
    "a bounded scale over effects": (
        model(
            "s ~ dunif(0, 3) for (i in 1:12) { u[i] ~ dnorm(0, sd=s) y[i] ~ dnorm(u[i], 4) }", y=Y
        ),
        by_quadrature(spread, 0, 3),
    ),
    "a mixture": (
        model("p ~ dunif(0, 1) for (i in 1:12) { z[i] ~ dbern(p) y[i] ~ dnorm(2 * z[i], 1) }", y=Y),
        by_quadrature(mixed, 0, 1),
    ),
    "a truncated prior": (
        model("m ~ dnorm(0, 1) T(1, )  y ~ dlogis(m, 1)", y=0.5),
        by_quadrature(lambda m: stats.truncnorm.pdf(m, 1, 99) * stats.logistic.pdf(0.5, m), 1, 20),
    ),
    "a rate beyond the last double": (
        model("b ~ dgamma(0.001, 0.001)  y ~ dbern(0.5 + 0.4 * exp(-b))", y=1),
        np.log(0.5 + 0.4 * (0.001 / 1.001) ** 0.001),
    ),
    "a probability beyond the last double": (
        model("p ~ dbeta(0.01, 0.01)  y ~ dbern(0.1 + 0.8 * p)", y=1),
        np.log(0.5),
    ),
    "shares beyond the last double": (
        model("p[1:2] ~ ddirch(c(0.001, 0.001))  y ~ dbern(0.1 + 0.8 * p[1])", y=1),
        np.log(0.5),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_bridge_sampling_is_within_its_stated_error(name):
    build, exact = CASES[name]
    found = build().marginal_likelihood("bridge", draws=1000, seed=1)
    assert not found.exact
    assert found.error < 0.02
    assert abs(found.value - exact) < LIMIT * found.error + 1e-9


@pytest.mark.parametrize("name", list(CASES)[:3])
def test_it_is_exact_where_it_can_be(name):
    build, exact = CASES[name]
    found = build().marginal_likelihood()
    assert (found.exact, found.error, float(found)) == (True, 0, pytest.approx(exact))


def test_the_stated_error_is_the_real_one():
    build, exact = CASES["a simplex"]
    model = build()
    runs = [model.marginal_likelihood("bridge", draws=500, seed=seed) for seed in range(30)]
    squares = sum(((each.value - exact) / each.error) ** 2 for each in runs)
    assert stats.chi2.ppf(1e-4, 30) < squares < stats.chi2.isf(1e-4, 30)


def test_an_improper_prior_is_refused():
    flat = model("m ~ dflat()  y ~ dlogis(m, 1)", y=0.5)()
    for call in (
        flat.marginal_likelihood,
        lambda: flat.sample(100, seed=1).marginal_likelihood("bridge"),
        lambda: bmodel.compare([flat], "evidence"),
    ):
        with pytest.raises(bmodel.ModelError, match="m has an improper prior"):
            call()


def test_an_exact_answer_can_be_insisted_on():
    with pytest.raises(bmodel.NoExactAnswer):
        CASES["a truncated prior"][0]().marginal_likelihood("exact")


def test_bayes_factors():
    table = bmodel.compare([checked.normal()], "evidence", vary={"prior": [100, 1]})
    wide, narrow = (stats.multivariate_normal.pdf(Y, cov=np.eye(12) + 1 / p) for p in (1, 100))
    assert list(table) == ["prior=1", "prior=100"]
    assert table["prior=100"]["bayes_factor"] == pytest.approx(narrow / wide)
    assert table["prior=1"]["probability"] == pytest.approx(wide / (narrow + wide))


@pytest.mark.parametrize(
    ("count", "labels"),
    [
        (2, "for (i in 1:9) { b[i] ~ dbern(p)  z[i] <- b[i] + 1 }  p ~ dbeta(1, 1)"),
        (3, "for (i in 1:9) { z[i] ~ dcat(p) }  p[1:3] ~ ddirch(rep(1, 3))"),
    ],
)
def test_one_chain_in_one_labelling_gives_a_mixtures_whole_evidence(count, labels):
    y = 10 * (np.arange(9) % count - 1) + np.linspace(-1, 1, 9)
    text = f"""{labels}  for (i in 1:9) {{ y[i] ~ dnorm(m[z[i]], 1) }}
        for (k in 1:{count}) {{ m[k] ~ dnorm(0, 0.01) }}"""
    members = np.indices([count] * 9).reshape(9, -1, 1) == np.arange(count)
    n, sums = members.sum(axis=0), np.tensordot(y, members, 1)
    by_component = special.gammaln(n + 1) + (sums**2 / (n + 0.01) - np.log(1 + 100 * n)) / 2
    shared = stats.norm.logpdf(y).sum() + special.gammaln(count) - special.gammaln(9 + count)
    truth = special.logsumexp(by_component.sum(axis=1)) + shared
    found = bmodel.Model(text, {"y": y}).marginal_likelihood(draws=2000, chains=1, seed=1)
    assert found.error < 0.02
    assert abs(found.value - truth) < LIMIT * found.error
