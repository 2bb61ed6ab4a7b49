"""The distributions that are written in the language, against SciPy."""

import subprocess
import sys
from functools import partial

import mpmath
import numpy as np
import pytest
from scipy import stats

import bmodel
from bmodel.api.libraries import standard_library
from bmodel.stdlib.distributions import DISTRIBUTIONS
from support.defined import follows, simulated
from support.ecology import ECOLOGY


class WithZeros:
    """A count that is 0 with an extra probability, or at a hurdle with just that probability."""

    def __init__(self, base, zero, hurdle=False):
        self.base, self.weight = base, (1 - zero) / (base.sf(0) if hurdle else 1)

    def logsf(self, x):
        return np.log(self.weight) + self.base.logsf(x)

    def cdf(self, x):
        return -np.expm1(self.logsf(x))

    def logpmf(self, x):
        return np.where(x == 0, np.log(self.cdf(0)), np.log(self.weight) + self.base.logpmf(x))


class ByCdf:
    """The law with this CDF, whose density is found by differentiating it."""

    def __init__(self, formula):
        self.formula = formula

    def each(self, function, x):
        with mpmath.workdps(40):
            return np.vectorize(lambda at: float(function(mpmath.mpf(at))))(x)

    def cdf(self, x):
        return self.formula(x, np.exp)

    def logsf(self, x):
        return self.each(lambda at: mpmath.log(1 - self.formula(at, mpmath.exp)), x)

    def logpdf(self, x):
        slope = partial(mpmath.diff, lambda at: self.formula(at, mpmath.exp))
        return self.each(lambda at: mpmath.log(slope(at)), x)

    def pdf(self, x):
        return 0  # it is asked only below the support


TIMES = np.array([0.2, 0.7, 1.3, 2])
COUNTS = np.array([0, 1, 2, 5, 11])
SIZES = np.array([1e-9, 0.3, 2, 30])
NEGATIVE_BINOMIAL = stats.nbinom(0.7, 0.7 / 3.7)
CASES = {
    "halfnorm": ("2.5", stats.halfnorm(scale=2.5), SIZES),
    "halfcauchy": ("2.5", stats.halfcauchy(scale=2.5), SIZES),
    "halft": ("2.5, 1", stats.halfcauchy(scale=2.5), SIZES),
    "cauchy": ("1, 2.5", stats.cauchy(1, 2.5), SIZES + 0.1),
    "invchisq": ("5, 2", stats.invgamma(2.5, scale=5), SIZES + 0.1),
    "t_nonstandard": ("4, 1, 2", stats.t(4, 1, 2), SIZES + 0.1),
    "exp_nimble": ("0.5", stats.expon(scale=2), SIZES),
    "sqrtinvgamma": ("1, 4", stats.invweibull(2, scale=2), SIZES + 0.5),
    "par1": ("3, 0.1", stats.pareto(3, scale=0.1), TIMES),
    "par2": ("3, 2, 0.1", stats.lomax(3, 0.1, 2), TIMES),
    "par3": ("2, 0.1, 0.4", stats.fisk(2.5, 0.1, 2), TIMES),
    "par4": ("3, 2, 0.1, 0.4", stats.burr12(2.5, 3, 0.1, 2), TIMES),
    "lomax": ("3, 2", stats.lomax(3, scale=2), TIMES),
    "mouch": ("2", stats.lomax(1, scale=2), TIMES),
    "genpar": ("2, 0.1, -0.3", stats.genpareto(-0.3, 0.1, 2), TIMES),
    "bs": ("0.8, 2", stats.fatiguelife(0.8, scale=2), TIMES),
    "burrX": ("1.5, 0.5", stats.exponweib(1.5, 2, scale=2), TIMES),
    "burrXII": ("3, 1.5", stats.burr12(1.5, 3), TIMES),
    "exp.power": ("1.5, 0.5", stats.exponpow(1.5, scale=2), TIMES),
    "exp.weib": ("1.5, 3", stats.exponweib(3, 1.5), TIMES),
    "gen.exp": ("1.5, 0.5", stats.exponweib(1.5, 1, scale=2), TIMES),
    "inv.weib": ("1.5, 2", stats.invweibull(1.5, scale=2), TIMES),
    "log.weib": ("1, 2", stats.gumbel_l(1, 2), TIMES),
    "ext.exp": ("3, 2", ByCdf(lambda x, exp: 1 - 3 / (exp(2 * x) + 2)), TIMES),
    "ext.weib": ("1.5, 3", ByCdf(lambda x, exp: 1 - 3 / (exp(x**1.5) + 2)), TIMES),
    "flex.weib": ("0.5, 2", ByCdf(lambda x, exp: 1 - exp(-exp(x / 2 - 2 / x))), TIMES),
    "gp.weib": ("1.5, 2", ByCdf(lambda x, exp: 1 - exp(1 - (1 + x**1.5) ** 2)), TIMES),
    "lin.fr": ("0.5, 3", ByCdf(lambda x, exp: 1 - exp(-x / 2 - 1.5 * x**2)), TIMES),
    "logistic.exp": ("3, 2", ByCdf(lambda x, exp: 1 - 1 / (1 + (exp(2 * x) - 1) ** 3)), TIMES),
    "weib.modified": ("0.5, 2, 1", ByCdf(lambda x, exp: 1 - exp(-(x**2) * exp(x) / 2)), TIMES),
    "beta.mean": ("0.3, 8", stats.beta(2.4, 5.6), np.array([1e-9, 0.3, 0.9])),
    "negbin.mean": ("3, 0.7", NEGATIVE_BINOMIAL, COUNTS),
    "zipois": ("3, 0.2", WithZeros(stats.poisson(3), 0.2), COUNTS),
    "zibin": ("0.4, 12, 0.2", WithZeros(stats.binom(12, 0.4), 0.2), COUNTS),
    "zinegbin": ("3, 0.7, 0.2", WithZeros(NEGATIVE_BINOMIAL, 0.2), COUNTS),
    "hurdlepois": ("1.5, 0.2", WithZeros(stats.poisson(1.5), 0.2, hurdle=True), COUNTS),
    "hurdlenegbin": ("3, 0.7, 0.2", WithZeros(NEGATIVE_BINOMIAL, 0.2, hurdle=True), COUNTS),
}


def test_every_shipped_distribution_has_a_case():
    shipped = set(standard_library().distribution_names()) - set(DISTRIBUTIONS)
    elsewhere = {"dmnorm_chol", "dwiener", "dwieners", *ECOLOGY}
    assert shipped == {f"d{name}" for name in CASES} | elsewhere


@pytest.mark.parametrize("name", CASES)
def test_density_tails_and_quantiles(name):
    arguments, law, x = CASES[name]

    def at(prefix, point="x"):
        return bmodel.evaluate(f"{prefix}{name}({point}, {arguments})", {"x": x, "p": law.cdf(x)})

    log_density = law.logpmf if x is COUNTS else law.logpdf
    assert at("logdensity.") == pytest.approx(log_density(x), rel=1e-10)
    assert at("p") == pytest.approx(law.cdf(x), rel=1e-6, abs=0)
    assert at("logsf.") == pytest.approx(law.logsf(x), rel=1e-9)
    assert at("q", "p[1:3]") == pytest.approx(x[:3], rel=1e-6)
    assert at("d", "-1") == (0 if x is COUNTS else pytest.approx(law.pdf(-1)))


@pytest.mark.parametrize("name", CASES)
def test_draws(name):
    arguments, law, _ = CASES[name]
    draws = simulated(f"d{name}({arguments})")
    assert follows(draws, law.cdf)
    assert not follows(draws, lambda x: law.cdf(x) ** 1.2)


def test_truncated_draws():
    law = CASES["zipois"][1]
    draws = simulated("dzipois(3, 0.2) T(, 4)", 3000)
    assert follows(draws, lambda x: law.cdf(x) / law.cdf(4))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("logsf.halfnorm(50, 1)", mpmath.log(mpmath.erfc(50 / mpmath.sqrt(2)))),
        ("logcdf.halfnorm(1e-100, 1)", np.log(1e-100 * np.sqrt(2 / np.pi))),
        ("logsf.halfcauchy(1e100, 1)", np.log(2e-100 / np.pi)),
        ("logdensity.zipois(0, 2000, 0)", -2000),
        ("logdensity.zipois(0, 2, 1)", 0),
        ("logdensity.zipois(0, 0, 0.5)", 0),
        ("logdensity.zipois(3, 2, 1)", -np.inf),
        ("logdensity.hurdlepois(1, 1e-20, 0.5)", np.log(0.5)),
        ("logdensity.hurdlepois(2, 1, 0)", stats.poisson.logpmf(2, 1) - stats.poisson.logsf(0, 1)),
        ("logdensity.hurdlenegbin(1, 1e-20, 3, 0.5)", np.log(0.5)),
        ("logdensity.negbin.mean(1, 1e-20, 3)", np.log(1e-20)),
        ("logdensity.negbin.mean(0, 0, 3)", 0),
        ("logsf.negbin.mean(0, 1e-20, 3)", np.log(1e-20)),
    ],
)
def test_far_tails_and_edges(expression, expected):
    assert bmodel.evaluate(expression) == pytest.approx(float(expected), rel=1e-10)


@pytest.mark.parametrize(
    ("relation", "words"),
    [
        ("y ~ dhalfnorm(s)", "needs s = -1 to be positive"),
        ("y ~ dzipois(2, 1.5)", "1.5 to be between 0 and 1"),
        ("y ~ dbeta.mean(1, 3)", "needs mean < 1, with 1 for mean"),
        ("y ~ dzibin(0.5, 2.5, 0)", "2.5 to be a whole number, zero or more"),
        ("s ~ dhurdlepois(1, 0.5)", "needs s = -1 to be a whole number, zero or more"),
        ("y ~ dhalfnrom(1)", "Did you mean dhalfnorm"),
    ],
)
def test_parameters_and_outcomes_are_checked(relation, words):
    with pytest.raises(bmodel.ModelError, match=words):
        bmodel.Model(relation, {"s": -1})


def test_other_models_do_not_load_the_library():
    model = "m ~ dnorm(0, 1); y ~ dpois(pow(m, 2) + phi(m) + pt(m, 0, 1, 3) + prod(m))"
    code = (
        f"import sys, bmodel; bmodel.Model({model!r}, path='m.bug'); "
        "sys.exit('bmodel.dsl.definitions' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
