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
    ],
)
def test_mistakes(text, told):
    with pytest.raises(bmodel.ModelError, match=told):
        bmodel.Model(text)
