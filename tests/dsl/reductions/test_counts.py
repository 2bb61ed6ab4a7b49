"""Latent counts are removed exactly, and come back with their own law."""

import numpy as np
import pytest
from scipy import stats
from scipy.special import logsumexp

from bmodel.dsl.reductions.pipeline import Reductions
from support.agreement import assert_follows
from support.grids import fitted
from support.oracle import Case, check_counts, check_gradient, density, graph_of

PRIORS = "rate ~ dunif(0.5, 1.5)  p ~ dunif(0.4, 0.8)  q ~ dunif(0.4, 0.8)"
VISITS = "for (j in 1:3) { y[j] ~ dbin(p * j / 3, n) }"
REMOVED = {
    "thinned twice": ("m ~ dpois(rate)  n ~ dbin(q, m)  y ~ dbin(p, n)", {"y": 2}),
    "a sum thinned": ("a ~ dpois(rate)  b ~ dpois(q)  y ~ dbin(p, a + b)", {"y": 3}),
    "visits": (f"n ~ dpois(rate)  {VISITS}", {"y": [2, 0, 3]}),
    "visits to a sum": (f"a ~ dpois(rate)  b ~ dpois(q)  n <- a + b  {VISITS}", {"y": [2, 1, 2]}),
    "visits after thinning": (f"m ~ dpois(rate)  n ~ dbin(q, m)  {VISITS}", {"y": [1, 1, 2]}),
    "a negative binomial": (f"n ~ dnegbin(q, rate)  {VISITS}", {"y": [2, 4, 3]}),
    "certain detection": ("n ~ dpois(rate)  y ~ dbin(1, n)  z ~ dbin(p, n)", {"y": 3, "z": 2}),
    "known extras": ("n ~ dpois(rate)  y ~ dbin(p, n + 2)  z ~ dbin(q, n)", {"y": 4, "z": 1}),
    "zero inflation": (
        "for (i in 1:2) { z[i] ~ dbern(q)  n[i] ~ dpois(z[i] * rate)"
        "  for (j in 1:2) { y[i, j] ~ dbin(p, n[i]) } }",
        {"y": [[0, 0], [2, 1]]},
    ),
    "removal": (
        "n ~ dpois(rate)  y[1] ~ dbin(p, n)"
        "  for (j in 2:3) { y[j] ~ dbin(q, n - sum(y[1:(j - 1)])) }",
        {"y": [3, 0, 1]},
    ),
    "availability": (
        "m ~ dpois(rate)  for (j in 1:2) { n[j] ~ dbin(q, m)  y[j] ~ dbin(p, n[j]) }",
        {"y": [2, 1]},
    ),
    "an open population": (
        "n[1] ~ dpois(rate)  s ~ dbin(q, n[1])  r ~ dpois(rate / 2)  n[2] <- s + r"
        "  for (t in 1:2) { for (j in 1:2) { y[t, j] ~ dbin(p, n[t]) } }",
        {"y": [[2, 1], [0, 3]]},
    ),
    "births and arrivals": (
        "n ~ dpois(rate)  s ~ dbin(q, n)  b ~ dpois(0.1 + n * q / 2)  r ~ dpois(rate / 3)"
        "  y[1] ~ dbin(p, n)  for (j in 2:3) { y[j] ~ dbin(p, s + b + r) }",
        {"y": [1, 2, 4]},
    ),
    "births alone, with a period unseen": (
        "n[1] ~ dpois(rate)  for (t in 2:3) { n[t] ~ dpois(q * n[t - 1]) }"
        "  y ~ dbin(p, n[1])  z ~ dbin(p, n[3])",
        {"y": 1, "z": 2},
    ),
    "deaths alone": (
        "n[1] ~ dpois(rate)  for (t in 2:3) { n[t] ~ dbin(q, n[t - 1]) }"
        "  for (t in 1:3) { y[t] ~ dbin(p, n[t]) }",
        {"y": [1, 3, 2]},
    ),
}
# In each, something else reads the count, or reads it in another way.
KEPT = {
    "another reader": "n ~ dpois(rate)  y ~ dbin(p, n)  z ~ dnorm(n, q)",
    "in the probability": "n ~ dpois(rate)  y ~ dbin(p / (1 + n), n)  z ~ dbern(q)",
    "a multiple": "n ~ dpois(rate)  y ~ dbin(p, 2 * n)  z ~ dbern(q)",
    "part of a sum": "a ~ dpois(rate)  b ~ dpois(1)  y ~ dbin(p, a + b)  z ~ dbin(q, b)",
    "a truncated count": "n ~ dpois(rate) T(2, )  y ~ dbin(p, n)  z ~ dbern(q)",
    "a truncated reader": "n ~ dpois(rate)  y ~ dbin(p, n) T(1, )  z ~ dbern(q)",
    "an open chain": "n ~ dpois(rate)  a ~ dpois(q * n)  y ~ dbin(p, n)  z ~ dnorm(a, 1)",
    "some unaccounted for": "n ~ dpois(rate)  y ~ dbin(p, n - 2)  z ~ dbern(q)",
}


def model(relations):
    return f"model {{ {PRIORS}  {relations} }}"


@pytest.mark.parametrize("name", REMOVED)
def test_removed_counts_agree_with_brute_force(name):
    relations, data = REMOVED[name]
    case = Case(model(relations), data)
    assert not any(each.discrete for each in case.summed().unknowns)
    assert check_counts(case)
    assert check_gradient(case, case.summed())


@pytest.mark.parametrize("name", KEPT)
def test_a_count_that_is_read_otherwise_stays(name):
    reductions = Reductions(graph_of(model(KEPT[name]), {"y": 1, "z": 1}))
    assert reductions.without_counts is reductions.simplified


def test_a_pinned_count_stays():
    reductions = Reductions(graph_of(model(REMOVED["visits"][0]), {"y": [2, 0, 3]}), kept=["n"])
    assert reductions.without_counts is reductions.simplified


def test_large_counts_do_not_overflow():
    y = np.array([310, 285, 334])
    text = "model { p ~ dunif(0, 1)  n ~ dpois(900)  for (j in 1:3) { y[j] ~ dbin(p, n) } }"
    summed = Reductions(graph_of(text, {"y": y})).sum_out_discrete().graph
    state = np.zeros(summed.memory.size)
    state[summed.state] = 0.35
    n = np.arange(3000)
    logs = stats.poisson.logpmf(n, 900) + stats.binom.logpmf(y[:, None], n, 0.35).sum(axis=0)
    assert density(summed, state) == pytest.approx(logsumexp(logs), abs=1e-8)


def test_the_far_tail_of_a_weakly_identified_abundance_is_visited():
    y = np.array([[1, 0], [2, 1], [0, 2], [1, 1], [3, 1], [0, 0], [1, 3], [2, 0]])
    relations = """rate ~ dunif(0, 80)  p ~ dunif(0, 1)
        for (i in 1:8) { n[i] ~ dpois(rate)  for (j in 1:2) { y[i, j] ~ dbin(p, n[i]) } }"""
    rates = np.arange(0.05, 80, 0.1)
    ps = np.arange(0.0005, 1, 0.001)
    n = np.arange(160)
    abundance = stats.poisson.pmf(n, rates[:, None])
    seen = stats.binom.pmf(y[:, :, None, None], n[:, None], ps).prod(axis=1)
    weights = (abundance @ seen).prod(axis=0).sum(axis=1)
    law = stats.rv_histogram((weights, np.linspace(0, 80, len(rates) + 1)), density=False)
    assert_follows(fitted(relations, {"y": y}, monitor="rate")["rate"], law)


def test_a_multinomial_with_an_unseen_class_leaves_poisson_counts():
    relations = "rate ~ dgamma(2, 0.5)  n ~ dpois(rate)  y[1:3] ~ dmulti(c(5, 2, 3), n)"
    fit = fitted(relations, {"y": [4, 1, np.nan]}, monitor=["rate", "n"])
    assert_follows(fit["rate"], stats.gamma(2 + 5, scale=1 / (0.5 + 0.7)))
    assert_follows(fit["n"], stats.nbinom(2 + 5, 1.2 / 1.5, loc=5))


def forward_sum(counts, rate, survivals, arrival, birth, p):
    """The log probability of one site's counts, as (periods, visits), with totals up to 399."""
    n = np.arange(400)
    belief = stats.poisson.pmf(n, rate)
    log_sum = 0.0
    for period, seen in enumerate(counts):
        if period:
            stay = stats.binom.pmf(n, n[:, None], survivals[period - 1])
            join = stats.poisson.pmf(n, arrival + birth * n[:, None])
            belief = belief @ [np.convolve(a, b)[: len(n)] for a, b in zip(stay, join, strict=True)]
        belief = belief * stats.binom.pmf(seen[~np.isnan(seen), None], n, p).prod(axis=0)
        log_sum += np.log(belief.sum())
        belief /= belief.sum()
    return log_sum


@pytest.mark.parametrize(("birth", "p"), [(0, 0.6), (0.4, 0.6), (0.4, 0.25)])
def test_windows_follow_crashes_irruptions_and_gaps(birth, p):
    text = """model {
      p ~ dunif(0, 1)
      for (i in 1:2) {
        n[i, 1] ~ dpois(20)
        for (t in 2:4) {
          s[i, t] ~ dbin(survival[t - 1], n[i, t - 1])
          r[i, t] ~ dpois(2 + birth * n[i, t - 1])
          n[i, t] <- s[i, t] + r[i, t]
        }
        for (t in 1:4) { for (j in 1:2) { y[i, t, j] ~ dbin(p, n[i, t]) } }
      }
    }"""
    y = np.array(
        [[[40, 35], [0, 1], [2, 0], [45, 50]], [[3, 5], [np.nan] * 2, [30, np.nan], [9, 7]]]
    )
    survival = [0.9, 0.5, 0.7]
    graph = graph_of(text, {"y": y, "survival": survival, "birth": birth})
    summed = Reductions(graph).sum_out_discrete().graph
    state = np.zeros(summed.memory.size)
    state[summed.state] = p
    expected = sum(forward_sum(site, 20, survival, 2, birth, p) for site in y)
    assert density(summed, state) == pytest.approx(expected, abs=1e-7)
