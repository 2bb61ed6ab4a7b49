"""OpenBUGS's I(,) on vectors, and on priors that bound each other."""

import numpy as np
import pytest
from scipy import integrate, stats

import bmodel
from support.grids import PLANS

ORDERED = """
    u[1] ~ dnorm(0, 1) I(, u[2])  u[2] ~ dnorm(0, 1) I(u[1], u[3])  u[3] ~ dnorm(0, 1) I(u[2], )"""
CENSORED = "m ~ dnorm(0, 1)  for (i in 1:2) { w[i, 1:2] ~ dmnorm(c(m, m), P) I(low[i, ], ) }"
VECTORS = {"P": np.eye(2), "low": [[9, 1], [0, -1]], "w": [[0.5, None], [None, None]]}


def assert_mean(fit, name, expected):
    row = fit.summary(name)[name]
    assert abs(row["mean"] - expected) < 5 * row["mcse"]


@pytest.mark.parametrize("plan", PLANS)
def test_priors_that_bound_each_other_are_order_statistics(plan):
    fit = bmodel.Model(ORDERED, dialect="openbugs").sample(1500, plan=plan, seed=1, cores=1)
    for place, sign in enumerate((-1, 0, 1), 1):
        assert_mean(fit, f"u[{place}]", sign * 1.5 / np.sqrt(np.pi))


@pytest.mark.parametrize("plan", PLANS)
def test_only_the_missing_elements_of_a_vector_are_censored(plan):
    def density(m):
        return stats.norm.pdf([0, 0.5], m).prod() * stats.norm.sf([1, 0, -1], m).prod()

    first, total = (integrate.quad(lambda m, k=k: m**k * density(m), -8, 8)[0] for k in (1, 0))
    fit = bmodel.Model(CENSORED, VECTORS, dialect="openbugs").sample(
        1500, plan=plan, seed=1, cores=1
    )
    assert_mean(fit, "m", first / total)


def test_limits_are_not_data(tmp_path):
    model = bmodel.Model(CENSORED, VECTORS, dialect="openbugs")
    assert "1 observed" in repr(model)
    model.sample(5, seed=1, cores=1).save(tmp_path / "fit.nc")
    assert bmodel.load_fit(tmp_path / "fit.nc").draws == 5


def test_an_order_among_priors_adds_no_deviance():
    model = bmodel.Model(f"{ORDERED}  y ~ dnorm(u[2], 1)", {"y": 1}, dialect="openbugs")
    fit = model.sample(5, monitor=["u", "deviance"], seed=1, cores=1)
    np.testing.assert_allclose(fit["deviance"], -2 * stats.norm.logpdf(1, fit["u[2]"]))


@pytest.mark.parametrize(
    ("text", "data", "told"),
    [
        (ORDERED.replace("I(", "T("), {}, r"sort\(\)"),
        ("a ~ dnorm(b, 1) I(, b)  b ~ dnorm(a, 1) I(a, )", {}, "depend on each other"),
        (CENSORED.replace("I(", "T("), VECTORS, "cannot be truncated"),
        (CENSORED.replace("low[i, ]", "1:3"), VECTORS, "length 3"),
    ],
)
def test_mistakes(text, data, told):
    with pytest.raises(bmodel.ModelError, match=told):
        bmodel.Model(text, data, dialect="openbugs")
