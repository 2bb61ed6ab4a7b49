import numpy as np
import pytest
from scipy import stats

import bmodel
from support.defined import follows, library_of, simulated, value

RAYLEIGH = """distribution x ~ drayleigh(rate) {
    valid <- rate > 0;  lower <- 0
    logdensity <- log(2 * rate * x) - rate * x^2
    cdf <- -expm1(-rate * x^2)
}"""
HALF = "distribution x ~ dhalf(sd) { x ~ dnorm(0, sd = sd) T(0, ) }"
FROM = "distribution y ~ dfrom(x, lower) { rate <- 2 * x;  y ~ dpois(rate) T(lower, ) }"
DIE = """distribution x ~ ddie(sides) {
    discrete <- 1;  lower <- 1;  upper <- sides;  logdensity <- -log(sides)
}"""
CHOICE = """distribution x ~ dchoice(w[k]) {
    valid <- w >= 0 && sum(w) > 0;  discrete <- 1;  lower <- 1;  upper <- k
    logdensity <- log(w[x] / sum(w));  draw <- random.cat(w)
}"""
COUNTS = """distribution x[k] ~ dcounts(rate, exposure[k]) {
    discrete <- 1;  lower <- 0
    logdensity <- sum(x * log(rate * exposure) - rate * exposure) - sum(logfact(x))
    draw <- random.pois(rate * exposure)
}"""
SHARES = "distribution x[k] ~ dshares(mean[k], size) { x ~ ddirch(mean * size) }"
ALL = "\n".join([RAYLEIGH, HALF, FROM, DIE, CHOICE, COUNTS, SHARES, ""])
POISSON = stats.poisson(3)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("drayleigh(c(-1, 1.2), 0.5)", stats.rayleigh.pdf([-1, 1.2])),
        ("prayleigh(1.2, 0.5)", stats.rayleigh.cdf(1.2)),
        ("qrayleigh(0.9, rate = 0.5)", stats.rayleigh.ppf(0.9)),
        ("dhalf(c(-1, 1), 2)", stats.halfnorm.pdf([-1, 1], scale=2)),
        ("logsf.half(40, 2)", stats.halfnorm.logsf(40, scale=2)),
        ("qhalf(0.3, 2)", stats.halfnorm.ppf(0.3, scale=2)),
        ("dfrom(c(1, 4), 1.5, 1.5)", [0, POISSON.pmf(4) / POISSON.sf(1)]),
        ("pfrom(3, 1.5, 2)", POISSON.pmf([2, 3]).sum() / POISSON.sf(1)),
        ("qfrom(c(0, 0.5), 1.5, 1.5)", [2, 3]),
        ("pdie(c(0, 2, 9), 6)", [0, 1 / 3, 1]),
        ("qdie(0.5, 6)", 3),
        ("c(dchoice(2, c(1, 3)), dchoice(5, c(1, 3)))", [0.75, 0]),
        ("dcounts(c(1, 4), 2, c(1, 3))", stats.poisson.pmf([1, 4], [2, 6]).prod()),
        ("dshares(c(0.2, 0.8), c(0.5, 0.5), 6)", stats.beta.pdf(0.2, 3, 3)),
    ],
)
def test_as_functions(expression, expected):
    assert value(ALL, expression) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("call", "cdf"),
    [
        ("drayleigh(0.5)", stats.rayleigh.cdf),
        ("dhalf(2)", stats.halfnorm(scale=2).cdf),
        ("dhalf(2) T(1, 3)", stats.truncnorm(0.5, 1.5, scale=2).cdf),
        ("ddie(6)", stats.randint(1, 7).cdf),
        ("dchoice(c(1, 3))", stats.bernoulli(0.75, loc=1).cdf),
    ],
)
def test_draws(call, cdf):
    assert follows(simulated(call, 4000, ALL), cdf)


def test_a_truncation_in_the_model_is_normalised():
    model = bmodel.Model(ALL + "r ~ dexp(1);  y ~ drayleigh(r) T(1, 2)", {"y": 1.5})
    law = stats.rayleigh
    expected = -0.5 + law.logpdf(1.5) - np.log(law.cdf(2) - law.cdf(1))
    assert model.log_density({"r": 0.5}) == pytest.approx(expected)


Y = np.array([1, 0, 3, 2])


@pytest.mark.parametrize(
    ("text", "posterior"),
    [
        ("r ~ dgamma(2, 1); for (i in 1:2) { y[i + 2] ~ drayleigh(r) }", stats.gamma(4, 0, 1 / 14)),
        ("r ~ dgamma(2, 1); y[] ~ dcounts(r, 1:4)", stats.gamma(8, 0, 1 / 11)),
        ("r ~ dbeta(1, 1); for (i in 1:4) { y[i] ~ dhurdlepois(2, r) }", stats.beta(2, 4)),
        ("r ~ dbeta.mean(0.25, 8); y[3] ~ dbin(r, 5)", stats.beta(5, 8)),
        ("r ~ dhalf(1); y[1] ~ dnorm(r, 1)", stats.truncnorm(-(0.5**0.5), np.inf, 0.5, 0.5**0.5)),
    ],
)
def test_conjugacy_is_found(text, posterior):
    fit = bmodel.Model(ALL + text, {"y": Y}).sample(1000, seed=1, samplers={"r": "conjugate"})
    assert follows(fit["r"].ravel(), posterior.cdf)


def test_hamiltonian_updates_get_a_gradient():
    text = "a ~ dnorm(0, 1); b ~ dhalfcauchy(1); for (i in 1:4) { y[i] ~ dzinegbin(exp(a), b, .2) }"
    fit = bmodel.Model(text, {"y": Y}).sample(1500, seed=1, samplers={"a": "hmc", "b": "hmc"})
    assert "Hamiltonian" in fit.explain()
    a, u = np.meshgrid(np.linspace(-5, 5, 200), (np.arange(400) + 0.5) / 400)
    b = stats.halfcauchy.ppf(u)
    each = [0.2 * (y == 0) + 0.8 * stats.nbinom.pmf(y, b, b / (b + np.exp(a))) for y in Y]
    mean = np.average(a, weights=stats.norm.pdf(a) * np.prod(each, axis=0))
    row = fit.summary()["a"]
    assert abs(row["mean"] - mean) < 5 * row["mcse"] < 0.1


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("y ~ dhalf(s)", "dhalf for y needs s = -1 to be positive"),
        ("s ~ dhalf(1)", "dhalf needs s = -1 to be zero or more"),
        ("y ~ dfrom(s, 0)", "needs rate to be zero or more, with s = -1 for x"),
        ("n ~ ddie(6)", "needs n = 7 to be at most 6"),
        ("n ~ dchoice(c(1, 2))", "needs n = 7 to be at most 2"),
        ("y ~ dchoice(c(0, 0))", r"needs sum\(w\) > 0, with"),
        ("y ~ dchoice(c(1, 2)) T(1, )", "cannot be truncated"),
        ("y ~ drayleigh(c(1, 2))", "the rate of drayleigh must be a single number"),
        ("y[1:3] ~ dcounts(1, c(1, 2))", "dcounts gives a vector of length 2"),
        ("y ~ dhalf(1, 2)", r"dhalf\(sd\) takes 1 parameter"),
    ],
)
def test_mistakes_in_use(model, words):
    with pytest.raises(bmodel.ModelError, match=words):
        bmodel.Model(ALL + model, {"s": -1, "n": 7})


def test_a_mistake_shows_the_body_and_the_relation():
    text = "distribution x ~ dodd(w[k]) { logdensity <- -(x - w)^2 }\ny ~ dodd(c(1, 2))"
    with pytest.raises(bmodel.ModelError, match="logdensity must be a single number") as caught:
        bmodel.Model(text)
    assert caught.value.line == 1
    assert "2 | y ~ dodd" in str(caught.value)


def test_a_count_that_is_an_index_is_never_summed_over():
    text = "distribution x ~ dtwo() { discrete <- 1; lower <- 1; upper <- 2; logdensity <- %s }"
    with pytest.raises(bmodel.ModelError, match="dtwo has no such function"):
        value(text % "sum(log(x / 3 * c(1, 1))) / 2", "ptwo(1)")
    assert value(text % "log(x / 3)", "ptwo(1)") == pytest.approx(1 / 3)


@pytest.mark.parametrize(
    ("head", "body", "words"),
    [
        ("x ~ d(a)", "", "needs logdensity <-"),
        ("x ~ d(a)", "logdensity <- -x; uper <- 1", "uper is never used in d. Did you mean upper"),
        ("x ~ d(a)", "x ~ dexp(a); upper <- 1", "upper has no meaning"),
        ("x ~ d(a)", "logdensity <- 0; lower <- x", "lower cannot depend on the outcome"),
        ("x ~ d(a)", "logdensity <- random.norm(0, 1)", "cannot be random"),
        ("x ~ d(a)", "logdensity <- 0; discrete <- a", "discrete must be 1 or 0"),
        ("x ~ d(a)", "logdensity <- 0; lower <- 2; upper <- 1", "no values between 2 and 1"),
        ("x ~ d(a)", "logdensity <- 0; cdf <- x; logcdf <- x", "not both"),
        ("x ~ d(a)", "a ~ dexp(1)", "must be for its outcome"),
        ("x ~ d(a)", "y ~ dexp(1); z ~ dexp(2)", "has no ~ for x"),
        ("x ~ d(a)", "x ~ dexp(x)", "cannot depend on the outcome"),
        ("x ~ d(a)", "x ~ dexp(a) I(1, )", "can only truncate"),
        ("x ~ d(a)", "x ~ dsum(a, a)", "cannot be given another name"),
        ("x ~ d(a[k])", "x ~ ddirch(a)", r"begin with distribution x\[k\]"),
        ("x[n] ~ d(a[k])", "logdensity <- 0", "size n of x must be the size of a parameter"),
        ("x ~ d(a[k], k)", "logdensity <- 0", "both a size and a value"),
        ("x ~ d(a[])", "logdensity <- 0", "names for the sizes"),
        ("x ~ dme(a)", "logdensity <- logdensity.me(x, a)", "in terms of itself"),
        ("x ~ dnorm(a)", "logdensity <- 0", "dnorm is built in"),
    ],
)
def test_mistakes_in_the_definition(head, body, words):
    with pytest.raises(bmodel.ModelError, match=words):
        library_of(f"distribution {head} {{ {body} }}")
