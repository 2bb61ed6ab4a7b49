"""Small models whose checks and scores can be worked out by hand."""

import numpy as np
import pytest
from scipy import stats

import bmodel

NORMAL = """model {
    for (i in 1:N) { y[i] ~ dnorm(mu, 1) }
    mu ~ dnorm(0, prior)
}"""
Y = np.array([0.3, 1.9, 1.1, -0.4, 2.6, 0.8, 1.4, 0.1, 1.7, 0.9, 2.2, 0.6])

# Normal throughout, with labels that a spreadsheet would take for formulas.
GROUPED = """model {
    for (i in 1:N) { y[i] ~ dnorm(a[g[i]] + b * (x[i] - mean(x)), 4) }
    for (j in 1:J) { a[j] ~ dnorm(mu, 1) }
    mu ~ dnorm(0, 1)
    b ~ dnorm(0, 1)
}"""
LABELS = ["+one", "=two()", "@three"]
X = np.linspace(3, 5, 12)
GROUPED_DATA = {"N": 12, "J": 3, "y": Y, "x": X, "g": LABELS * 4}

LIMIT = 1.5
TIMES = np.array([0.2, 1.1, np.nan, 0.7, np.nan, 0.4, 1.3, np.nan, 0.1, 0.9])
LATE = np.isnan(TIMES)
CENSORING = {
    "dinterval": (
        "t[i] ~ dexp(rate)  late[i] ~ dinterval(t[i], limit)",
        {"late": 1 * LATE, "limit": LIMIT},
    ),
    "bounds": ("t[i] ~ dexp(rate) C(limit[i], )", {"limit": LIMIT * LATE}),
}


def normal(y=Y, prior=0.25):
    return bmodel.Model(NORMAL, {"y": y, "N": len(y), "prior": prior})


def normal_posterior(y=Y, prior=0.25):
    precision = prior + len(y)
    return stats.norm(np.sum(y) / precision, precision**-0.5)


def normal_predictive(y=Y, prior=0.25):
    law = normal_posterior(y, prior)
    return stats.norm(law.mean(), np.sqrt(1 + law.var()))


def grouped(**changes):
    return bmodel.Model(GROUPED, GROUPED_DATA | changes)


def grouped_covariance(groups, x):
    """Of the outcomes in these groups and at these covariates, with every parameter unknown."""
    same = np.equal.outer(groups, groups)
    return 1 + same + np.outer(x - X.mean(), x - X.mean()) + np.eye(len(x)) / 4


def assert_same_rows(first, second):
    """The same draws, laid out in another order, may add up differently in the last digit."""
    for own, other in zip(first, second, strict=True):
        assert own == {
            key: pytest.approx(x, rel=1e-11, nan_ok=True) if isinstance(x, float) else x
            for key, x in other.items()
        }


def censored(style):
    relations, data = CENSORING[style]
    text = f"model {{ for (i in 1:10) {{ {relations} }}  rate ~ dgamma(2, 2) }}"
    return bmodel.Model(text, data | {"t": TIMES})
