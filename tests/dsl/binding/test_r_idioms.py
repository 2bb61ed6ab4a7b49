import numpy as np
import pytest
from scipy import stats

import bmodel

NORMAL = stats.norm(1, 2)
VALUES = {
    "TRUE - FALSE + pi + (m < Inf)": 2 + np.pi,
    "dnorm(m, 1, 2, log = TRUE)": NORMAL.logpdf(0.3),
    "dnorm(m, 2, mean = 1, log = FALSE)": NORMAL.pdf(0.3),
    "dnorm(m, 1, tau = 0.25, log = 1)": NORMAL.logpdf(0.3),
    "dbinom(2, 5, m, log = TRUE)": stats.binom(5, 0.3).logpmf(2),
    "pnorm(m) + qlogis(m)": stats.norm.cdf(0.3) + stats.logistic.ppf(0.3),
    "pnorm(m, 1, 2, lower.tail = FALSE)": NORMAL.sf(0.3),
    "pnorm(m, 1, 2, log.p = TRUE)": NORMAL.logcdf(0.3),
    "pnorm(100 * m, lower.tail = FALSE, log.p = TRUE)": stats.norm.logsf(30),
    "qnorm(log(m), 1, 2, lower.tail = FALSE, log.p = TRUE)": NORMAL.isf(0.3),
    "dnorm(m, 1, 2, 1) + dnorm(m, sd = 2)": NORMAL.logpdf(0.3) + stats.norm(0, 2).pdf(0.3),
    "pnorm(m, 1, 2, 0, 1) + pgamma(m, 2)": NORMAL.logsf(0.3) + stats.gamma(2).cdf(0.3),
    "pt(m, 5) + dt(m, df = 3, log = 1)": stats.t(5).cdf(0.3) + stats.t(3).logpdf(0.3),
    "dt_nonstandard(m, 5, 1, 2, 1)": stats.t(5, 1, 2).logpdf(0.3),
    "dmulti(c(1, 2), 3L, c(m, 1 - m))": stats.binom(3, 0.3).pmf(1),
    "dmnorm_chol(c(m, m), c(1, 1), 2 * diag(2), 0, log = 1)": 2 * NORMAL.logpdf(0.3),
    "nimRound(2.5) - 10 * round(-0.5) + nimStep(m) + nimEquals(m, 1)": 14,
    "qexp(1, m, lower.tail = FALSE)": 0,
}


@pytest.mark.parametrize("text", VALUES)
def test_values_are_those_of_r(text):
    model = bmodel.Model(
        f"code <- nimble::nimbleCode({{ m ~ dflat()  z ~ dloglik({text}) }})", dialect="nimble"
    )
    assert model.log_density({"m": 0.3}) == pytest.approx(VALUES[text])


def test_infinite_bounds_are_open():
    model = bmodel.Model("a ~ T(dnorm(0, sd = 1), 0, Inf)  b ~ dnorm(0, 1); T(-Inf, 0)")
    assert model.log_density({"a": 1, "b": -1}) == pytest.approx(2 * stats.halfnorm.logpdf(1))


def test_the_model_and_the_data_may_use_the_names():
    model = bmodel.Model("nimbleCode({ pi ~ dunif(0, Inf) })", {"Inf": 2})
    assert model.log_density({"pi": 1}) == pytest.approx(-np.log(2))


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("y ~ dpois(pi)", "pi is not defined"),
        ("y ~ dpois(pi * pnorm(1, 0, 2) + dexp(1, scale = 2))", "pi is not defined"),
        ("z ~ dbern(0.5)  q <- dpois(1, 2, log = z)", "TRUE or FALSE"),
        ("z ~ dnorm(0, 1)  q <- dnorm(z, 0, 2, log = TRUE)", "depends on the dialect"),
        ("q <- dnorm(0, 1, log = TRUE)", "Use ~"),
        ("nimbleCode({ q <- dnorm(0, 1) })", "Use ~"),
        ("y ~ N(0, 1)", "(?s)Did you mean dnorm.*takes a precision"),
        ("y ~ binomial(9, 0.5)", "(?s)Did you mean dbin.*probability comes first"),
        ("y ~ dmvnorm(0, 1)", "Did you mean dmnorm"),
        ("y <- inv_logit(0)", "Did you mean ilogit"),
    ],
)
def test_mistakes(text, told):
    with pytest.raises(bmodel.ModelError, match=told):
        bmodel.Model(text)


def test_a_proper_autoregression_has_equal_weights_by_default():
    text = "s[1:3] ~ dcar_proper(mu = c(0, 1, 2), adj = adj, num = num, tau = 2, gamma = 0.5)"
    model = bmodel.Model(text, {"adj": [2, 1, 3, 2], "num": [1, 2, 1]})
    precision = 2 * np.array([[1, -0.5, 0], [-0.5, 2, -0.5], [0, -0.5, 1]])
    expected = stats.multivariate_normal([0, 1, 2], np.linalg.inv(precision)).logpdf([1, 3, 2])
    assert model.log_density({"s": [1, 3, 2]}) == pytest.approx(expected)
