"""Variable elimination against a list of all the outcomes."""

from fractions import Fraction
from itertools import product
from math import comb, prod

import numpy as np
import pytest

import bmodel


def exact(text, **data):
    return bmodel.Model(f"model {{ {text} }}", data).exact()


@pytest.mark.parametrize("seed", range(6))
def test_a_random_network(seed):
    rng = np.random.default_rng(seed)
    sizes, lines, data, tables = rng.integers(2, 4, 7), [], {}, []
    for k, size in enumerate(sizes):
        parents = sorted(rng.choice(k, min(k, 2), replace=False).tolist())
        data[f"w{k}"] = weights = rng.integers(k == 0, 9, [*sizes[parents], size]) + (
            np.arange(size) == 0
        )
        lines.append(f"x{k} ~ dcat(w{k}[{''.join(f'x{j}, ' for j in parents)}])")
        tables.append((parents, weights))
    posterior, masses = exact("; ".join(lines), x3=1, x5=1, **data), {}
    for x in (x for x in product(*map(range, sizes)) if x[3] == x[5] == 0):
        rows = (weights[tuple(x[j] for j in parents)].tolist() for parents, weights in tables)
        masses[x] = prod(Fraction(row[value], sum(row)) for row, value in zip(rows, x, strict=True))
    total = sum(masses.values())
    assert posterior.log_marginal_likelihood == pytest.approx(np.log(float(total)), 1e-12)
    wanted = sum(p * (x[0] + 1) * (x[6] + 1) for x, p in masses.items() if x[1] == 0)
    given = sum(p for x, p in masses.items() if x[1] == 0)
    assert posterior.query("E(x0 * x6 | x1 == 1)").fraction == wanted / given
    assert (
        posterior.probabilities("x4")[1] == sum(p for x, p in masses.items() if x[4] == 0) / total
    )


def test_a_hidden_markov_chain():
    y, stay = np.sin(np.arange(60) / 4) * 2 + 1.5, np.array([[0.9, 0.1], [0.2, 0.8]])
    text = """z[1] ~ dcat(c(1, 1)); for (t in 2:60) { z[t] ~ dcat(P[z[t - 1], ]) }
    for (t in 1:60) { y[t] ~ dnorm(z[t], 1) }"""
    posterior, forward = exact(text, y=y, P=stay), np.array([0.5, 0.5])
    for t, value in enumerate(y):
        forward = (
            (forward @ stay if t else forward)
            * np.exp(-((value - np.array([1, 2])) ** 2) / 2)
            / (2 * np.pi) ** 0.5
        )
    answer = posterior.query("Pr(z[60] == 2)")
    assert answer.value == pytest.approx(forward[1] / forward.sum(), 1e-11)
    assert answer.fraction is None
    assert posterior.log_marginal_likelihood == pytest.approx(np.log(forward.sum()), 1e-12)


def test_a_binomial_likelihood_gives_fractions_too_long_for_a_double():
    posterior = exact("k ~ dcat(c(1, 1)); y ~ dbin(p[k], 30)", y=11, p=[0.3, 1 / 3])
    a, b = (comb(30, 11) * p**11 * (1 - p) ** 19 for p in (Fraction(3, 10), Fraction(1, 3)))
    assert posterior.query("Pr(k == 1)").fraction == a / (a + b)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("z ~ dbern(ilogit(40)); y ~ dbern(0.5)", "E(z)"),
        ("z ~ dbern(0.5); y ~ dpois(1 + z)", "E(z)"),
        ("z ~ dbern(0.5); y ~ dbern(0.5)", "E(exp(z * 1e-20))"),
        ("z ~ dbern(0.7071067811865476); y ~ dbern(0.5)", "E(z)"),
        ("z ~ dbern(0.25); y ~ dbern(0.5)", "sd(z)"),
    ],
)
def test_no_fraction_is_shown_that_is_not_one(text, query):
    answer = exact(text, y=1).query(query)
    assert answer.exact
    assert answer.fraction is None


def test_a_prediction_with_an_invalid_parameter_is_not_taken_for_evidence():
    posterior = exact("k ~ dcat(c(1, 1, 1)); y ~ dbern(k / 4); z ~ dbern(k / 2)", y=1)
    assert posterior.probabilities("k")[3] == Fraction(1, 2)
    with pytest.raises(bmodel.NoExactAnswer, match="can be invalid"):
        posterior.query("E(z)")


def test_modes_quantiles_and_regions_of_a_table():
    posterior = exact("k ~ dcat(c(4, 1, 1, 3, 1))")
    assert posterior.query("mode(k)").value == 1
    assert posterior.query("quantile(k, c(0.4, 0.5, 0.51))").value.tolist() == [1, 2, 3]
    assert posterior.query("hdi(k, 0.7)").value.tolist() == [[1, 1], [4, 4]]
