"""Counts under observed sums reach all their values, and a chain that cannot move says so."""

from itertools import product

import numpy as np
import pytest
from scipy.stats import poisson

from bmodel.dsl.conjugacy.lattice import lattice_moves
from bmodel.runtime.mcmc.rules import constrained
from support.agreement import assert_mean
from support.grids import fitted

TABLE = (
    "for (i in 1:n) { for (j in 1:n) { x[i, j] ~ dpois(rate[i, j]) }"
    "rows[i] ~ sum(x[i, ])  columns[i] ~ sum(x[, i]) }"
)
RATES = 0.5 + np.arange(16).reshape(4, 4) % 5
RING = np.eye(4) + np.roll(np.eye(4), 1, axis=1)


def table_data(rate, rows, columns):
    return {"n": len(rate), "rate": rate, "rows": rows, "columns": columns}


def mean_table(rate, rows, columns):
    lines = [[x for x in product(range(r + 1), repeat=len(rate)) if sum(x) == r] for r in rows]
    tables = np.array([x for x in product(*lines) if np.array_equal(np.sum(x, 0), columns)])
    return np.average(tables, axis=0, weights=poisson.pmf(tables, rate).prod(axis=(1, 2)))


@pytest.mark.parametrize(
    "table",
    [
        (RATES, [0, 1, 2, 1], [0, 2, 0, 2]),
        (RATES, [1, 1, 1, 1], [1, 1, 1, 1]),
        (RATES * RING, [1, 1, 1, 1], [1, 1, 1, 1]),
    ],
    ids=["empty margins", "permutations", "structural zeros"],
)
def test_a_table_with_observed_margins_is_sampled(table):
    fit = fitted(TABLE, table_data(*table), monitor="x")
    assert fit.converged
    assert_mean(fit["x[2,2]"], mean_table(*table)[1, 1])


def test_a_weighted_sum_is_sampled():
    relations = "for (k in 1:3) { n[k] ~ dpois(2) }  paid ~ dsum(3 * n[1], 4 * n[2], 7 * n[3])"
    purses = np.array([n for n in product(range(8), repeat=3) if np.dot(n, [3, 4, 7]) == 21])
    expected = np.average(purses[:, 0], weights=poisson.pmf(purses, 2).prod(axis=1))
    assert_mean(fitted(relations, {"paid": 21}, monitor="n")["n[1]"], expected)


def test_the_moves_of_a_small_table_are_all_its_cycles():
    margins = np.vstack([np.kron(np.eye(3), np.ones(3)), np.kron(np.ones(3), np.eye(3))])
    moves = lattice_moves(margins)
    assert not (margins @ moves.T).any()
    assert np.bincount(np.abs(moves).sum(axis=1)).tolist() == [0, 0, 0, 0, 9, 0, 6]


def test_a_table_that_no_move_fits_is_not_converged(monkeypatch):
    monkeypatch.setattr(constrained, "directions_for", lambda matrix, discrete: [])
    data = table_data(np.ones((4, 4)), [1, 1, 1, 1], [1, 1, 1, 1])
    fit = fitted(TABLE, data, inits={"x": np.eye(4)}, monitor="x")
    assert not fit.converged
    assert "never moved in x" in fit.warnings[0]


@pytest.mark.parametrize("tie", ["dconstraint(a + 2 * b == 8)", "dnorm(a + 2 * b - 7, 1000)"])
def test_counts_that_can_only_move_together_are_not_converged(tie):
    relations = f"a ~ dpois(2)  b ~ dpois(3)  one ~ {tie}"
    fit = fitted(relations, {"one": 1}, inits={"a": 2, "b": 3}, plan="gibbs", warmup=0)
    assert not fit.converged
    assert "never moved in a, b" in fit.warnings[0]


@pytest.mark.parametrize("total", [8, 20, 60])
def test_hops_among_some_of_the_counts_do_not_hide_the_others(total):
    relations = "a ~ dpois(n / 3)  b ~ dpois(n / 3)  one ~ dconstraint(a + 2 * b == n)"
    b = np.arange(total // 2 + 1)
    weights = poisson.pmf(b, total / 3) * poisson.pmf(total - 2 * b, total / 3)
    weights /= weights.sum()
    for seed in range(3):
        fit = fitted(relations, {"one": 1, "n": total}, plan="gibbs", seed=seed)
        if fit.converged:
            assert_mean(fit["b"], weights @ b)
            assert_mean((fit["b"] - weights @ b) ** 2, weights @ (b - weights @ b) ** 2)
        else:
            assert {"stuck", "separate-chains"} & {finding.code for finding in fit.findings}


def test_counts_that_the_data_pin_down_are_converged():
    relations = "a ~ dpois(2)  b ~ dpois(3)  s ~ dnorm(a + b, 1000)  d ~ dnorm(b, 1000)"
    assert fitted(relations, {"s": 2, "d": 0}, inits={"a": 2, "b": 0}, plan="gibbs").converged
