"""Comparing draws in units of their Monte Carlo error."""

import numpy as np

from bmodel.runtime.statistics.mixing import plain_ess, split_chains

LIMIT = 5.0


def share(indicator):
    """The mean of (chains, draws) indicators, and their effective number."""
    with np.errstate(all="ignore"):
        ess = plain_ess(split_chains(1.0 * indicator[None]))[0]
    return indicator.mean(), indicator.size if np.isnan(ess) else ess


def distance(first, second):
    """The largest z between two sets of draws, at points of their CDFs."""
    worst = 0.0
    for point in np.quantile(second, [0.1, 0.5, 0.9], method="inverted_cdf"):
        (p, m), (q, n) = share(first <= point), share(second <= point)
        pooled = (p + q) / 2
        worst = max(
            worst, abs(p - q) / np.sqrt(max(pooled * (1 - pooled), 5 / min(m, n)) * (1 / m + 1 / n))
        )
    return worst


def assert_follows(draws, law):
    """The draws are (chains, draws), and the law has `ppf` and `cdf`."""
    for point in law.ppf([0.05, 0.3, 0.5, 0.7, 0.95]):
        (p, ess), expected = share(draws <= point), law.cdf(point)
        error = np.sqrt(max(expected * (1 - expected), 5 / ess) / ess)
        assert abs(p - expected) < LIMIT * error, f"P(x <= {point}) is {p}, not {expected}"


def assert_mean(draws, expected):
    with np.errstate(all="ignore"):
        error = draws.std() / np.sqrt(plain_ess(split_chains(draws[None]))[0])
    assert abs(draws.mean() - expected) < LIMIT * error, (
        f"{draws.mean()} is not {expected} +- {error}"
    )
