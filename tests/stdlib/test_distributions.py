"""One table of cases, in BUGS's parameters and in SciPy's, feeds every check."""

import numpy as np
import pytest
from scipy import stats

import bmodel
from bmodel.stdlib.distributions import DISTRIBUTIONS
from support.agreement import assert_follows, assert_mean

S = np.array([[2, 0.6, 0.1], [0.6, 1, 0.3], [0.1, 0.3, 1.5]])
DATA = {"S": S, "v": [1, 2, 3], "w": [0.2, 0, 0.8]}

SCALARS = {
    "dnorm(1, 4)": stats.norm(1, 0.5),
    "dnorm(mean = 1, var = 4)": stats.norm(1, 2),
    "dlnorm(0.5, 4)": stats.lognorm(0.5, scale=np.exp(0.5)),
    "dt(1, 4, 3)": stats.t(3, 1, 0.5),
    "dnt(0.5, 4, 5)": stats.nct(5, 1, scale=0.5),
    "ddexp(1, 2)": stats.laplace(1, 0.5),
    "dlogis(1, 2)": stats.logistic(1, 0.5),
    "dunif(-1, 3)": stats.uniform(-1, 4),
    "dbeta(0.7, 3)": stats.beta(0.7, 3),
    "dgamma(2.5, 3)": stats.gamma(2.5, scale=1 / 3),
    "dgamma(mean = 2, sd = 1)": stats.gamma(4, scale=0.5),
    "dexp(2)": stats.expon(scale=0.5),
    "dchisqr(3)": stats.chi2(3),
    "dnchisqr(3, 2)": stats.ncx2(3, 2),
    "df(4, 7)": stats.f(4, 7),
    "df(4, 7, 1, 4)": stats.f(4, 7, 1, 0.5),
    "dscaled.gamma(2, 3)": stats.f(3, 1, scale=0.25),
    "dweib(2, 0.25)": stats.weibull_min(2, scale=2),
    "dweib3(2, 0.25, 1)": stats.weibull_min(2, 1, 2),
    "dgen.gamma(2, 0.5, 1.5)": stats.gengamma(2, 1.5, scale=2),
    "dpar(3, 2)": stats.pareto(3, scale=2),
    "dinvgamma(3, 2)": stats.invgamma(3, scale=2),
    "dgev(1, 2, 0.2)": stats.genextreme(-0.2, 1, 2),
    "dgev(1, 2, -0.3)": stats.genextreme(0.3, 1, 2),
    "dgumbel(1, 2)": stats.gumbel_r(1, 0.5),
    "dgpar(1, 2, 0.3)": stats.genpareto(0.3, 1, 2),
    "dtrap(0, 1, 2, 4)": stats.trapezoid(0.25, 0.5, 0, 4),
    "dtriang(0, 1, 4)": stats.triang(0.25, 0, 4),
    "dlog.logis(3, 2)": stats.fisk(3, scale=2),
    "dinv.gauss(2, 3)": stats.invgauss(2 / 3, scale=3),
    "dgpz(0.5, 0.2)": stats.gompertz(0.4, scale=2),
    "dbern(0.3)": stats.bernoulli(0.3),
    "dbin(0.3, 12)": stats.binom(12, 0.3),
    "dpois(4.5)": stats.poisson(4.5),
    "dnegbin(0.4, 2.5)": stats.nbinom(2.5, 0.4),
    "dgeom0(0.3)": stats.geom(0.3, loc=-1),
    "dgeom1(0.3)": stats.geom(0.3),
    "dhyper(9, 7, 8, 2)": stats.nchypergeom_fisher(16, 9, 8, 2),
    "dbetabin(2, 3, 9)": stats.betabinom(9, 2, 3),
    "dzipf(2.2)": stats.zipf(2.2),
}
ARRAYS = {
    "dmulti(w, 5)": (stats.multinomial(5, DATA["w"]), [2, 0, 3], [1, 0, 4]),
    "ddirch(v)": (stats.dirichlet(DATA["v"]), [0.2, 0.3, 0.5], np.array(DATA["v"]) / 6),
    "dmnorm(v, S)": (stats.multivariate_normal(DATA["v"], np.linalg.inv(S)), [0, 1, 2], DATA["v"]),
    "dmnorm.vcov(v, S)": (stats.multivariate_normal(DATA["v"], S), [0, 1, 2], DATA["v"]),
    "dmt(v, S, 5)": (stats.multivariate_t(DATA["v"], np.linalg.inv(S), df=5), [0, 1, 2], DATA["v"]),
    "dwish(S, 4)": (stats.wishart(4, np.linalg.inv(S)), S + 1, 4 * np.linalg.inv(S)),
    "dinvwish(S, 9)": (stats.invwishart(9, S), S + 1, S / 5),
}


def log_density(call, x, data=DATA):
    return bmodel.Model(f"model {{ x ~ {call} }}", data).log_density({"x": x})


def scipy_log_density(law, x):
    return law.logpmf(x) if hasattr(law, "pmf") else law.logpdf(x)


@pytest.mark.parametrize("call", SCALARS)
def test_density_cdf_and_quantile(call):
    law, (name, arguments) = SCALARS[call], call[1:].split("(", 1)
    points = law.ppf([0.03, 0.41, 0.88])
    for x in points:
        assert log_density(call, x) == pytest.approx(scipy_log_density(law, x), abs=1e-9)
    assert bmodel.evaluate(f"p{name}(x, {arguments}", {"x": points}) == pytest.approx(
        law.cdf(points), rel=1e-8
    )
    assert bmodel.evaluate(f"q{name}(c(0.03, 0.41, 0.88), {arguments}") == pytest.approx(
        points, rel=1e-7
    )


class Truncated:
    def __init__(self, law, low, high):
        self.law, self.before = law, law.cdf(low - hasattr(law, "pmf"))
        self.mass = law.cdf(high) - self.before

    def cdf(self, x):
        return (self.law.cdf(x) - self.before) / self.mass

    def ppf(self, p):
        return self.law.ppf(self.before + np.array(p) * self.mass)


@pytest.mark.parametrize("call", SCALARS)
def test_draws_plain_and_truncated(call):
    law = SCALARS[call]
    low, high = law.ppf([0.45, 0.97])
    model = bmodel.Model(
        f"model {{ x ~ {call}  y ~ {call} T(low, high) }}", {"low": low, "high": high}
    )
    fit = model.sample(draws=1000, seed=1, plan="gibbs")
    assert_follows(fit["x"], law)
    assert_follows(fit["y"], Truncated(law, low, high))
    expected = scipy_log_density(law, high) * 2 - np.log(Truncated(law, low, high).mass)
    assert model.log_density({"x": high, "y": high}) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("call", ARRAYS)
def test_arrays(call):
    law, x, mean = ARRAYS[call]
    assert log_density(call, x) == pytest.approx(scipy_log_density(law, np.array(x)))
    draws = bmodel.Model(f"model {{ x ~ {call} }}", DATA).sample(draws=2000, seed=1, plan="gibbs")[
        "x"
    ]
    theirs = law.rvs(200_000, random_state=1)
    for place in (each for each in np.ndindex(draws.shape[2:]) if np.array(mean)[each]):
        assert_mean(draws[..., *place], np.array(mean)[place])
        assert_mean(
            1.0 * (draws[..., *place] < np.quantile(theirs[:, *place], 0.2) + 1e-9),
            np.mean(theirs[:, *place] < np.quantile(theirs[:, *place], 0.2) + 1e-9),
        )


@pytest.mark.parametrize(
    "call",
    [
        "dcat(w)",
        "dordered.logit(0.3, v)",
        "dordered.probit(2, v)",
        "dmstate(1, 0.7, S - 2.7 * (S > 0.99))",
    ],
)
def test_categories_are_drawn_by_their_density(call):
    text = "model { Q <- t(R) - 3 * I  x ~ " + call.replace("S - 2.7 * (S > 0.99)", "Q") + " }"
    model = bmodel.Model(text, DATA | {"R": np.ones((3, 3)), "I": np.eye(3)})
    chances = np.exp([model.log_density({"x": k}) for k in range(1, 5)])
    draws = model.sample(draws=2000, seed=1, plan="gibbs")["x"]
    assert chances.sum() == pytest.approx(1)
    for k in np.flatnonzero(chances):
        assert_mean(1.0 * (draws == k + 1), chances[k])


def test_lkj_draws_have_the_right_correlations():
    text = "model { U[1:4, 1:4] ~ dlkj_corr_cholesky(1.5, 4)  C <- t(U) %*% U }"
    fit = bmodel.Model(text).sample(draws=2000, seed=1, monitor="C")
    for name in ("C[1,2]", "C[3,4]"):
        assert_follows(fit[name], stats.beta(2.5, 2.5, -1, 2))


def test_every_scalar_distribution_with_a_cdf_is_in_the_table():
    tested = {DISTRIBUTIONS[call.partition("(")[0]] for call in SCALARS}
    others = {each.name for each in DISTRIBUTIONS.values() if each.has_cdf and each not in tested}
    assert others == {"dcat"}


@pytest.mark.parametrize(
    ("call", "x", "expected"),
    [
        ("dbern(0)", 0, 0),
        ("dbern(1)", 1, 0),
        ("dbin(1, 4)", 4, 0),
        ("dbin(0, 4)", 1, -np.inf),
        ("dpois(0)", 0, 0),
        ("dcat(w)", 2, -np.inf),
        ("dnorm(0, 1) T(50, )", 50.01, stats.truncnorm(50, np.inf).logpdf(50.01)),
        ("dgamma(2, 1) T(2000, )", 2001, -1),
        ("dgamma(300, 1) T(, 1)", 0.999, 5.40230512161),
        ("dbeta(2, 3000) T(0.5, )", 0.5, np.log(3000 * 3001 / 1501)),
        ("dpois(2) T(400, )", 400, -np.log(1 + 2 / 401 + 4 / 401 / 402 + 8 / 401 / 402 / 403)),
        ("dbern(ilogit(-900))", 0, 0),
    ],
)
def test_edges_and_far_tails(call, x, expected):
    assert log_density(call, x) == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize(
    ("link", "eta", "expected"),
    [("ilogit", -900, -900), ("phi", -60, stats.norm.logcdf(-60)), ("icloglog", -50, -50)],
)
def test_links_stay_on_the_log_scale(link, eta, expected):
    model = bmodel.Model(f"model {{ a ~ dflat()  p <- {link}(a)  y ~ dbern(p) }}", {"y": 1})
    assert model.log_density({"a": eta}) == pytest.approx(expected)


def test_draws_far_out_and_with_tiny_shapes():
    text = """model { a ~ dnorm(0, 1) T(45, )  b ~ dgamma(2, 1) T(900, )  g ~ dgamma(0.001, 1)
        p[1:3] ~ ddirch(c(0.001, 0.002, 0.001))  q ~ dbeta(0.001, 0.003) }"""
    fit = bmodel.Model(text).sample(draws=2000, seed=1, plan="gibbs")
    assert_follows(fit["a"], stats.truncnorm(45, np.inf))
    assert_mean(fit["b"], 900 + 902 / 901)
    assert fit["g"].min() > 0
    assert fit["p"].sum(axis=-1) == pytest.approx(1)
    assert_mean(fit["p[2]"], 0.5)
    assert_mean(fit["q"], 0.25)
