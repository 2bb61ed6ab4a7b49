"""Ranks of true values among posterior draws, and a test that they are uniform."""

from functools import cache

import numpy as np
from scipy.special import bdtr, bdtrc

from bmodel.dsl.ir.rows import Floats, Ints

DRAWS, BINS, TRIALS = 99, 20, 100_000


def ranks_of(truth: Floats, draws: Floats, rng: np.random.Generator) -> Ints:
    """From 0 to DRAWS, among that many of the (quantities, draws), far apart. Ties go by chance."""
    x = draws[:, np.arange(DRAWS) * draws.shape[1] // DRAWS]
    tied = np.isclose(x, truth[:, None], rtol=1e-12, atol=0)
    below = ((x < truth[:, None]) & ~tied).sum(axis=1)
    return np.asarray(below + rng.integers(tied.sum(axis=1) + 1))


def counts_of(ranks: Ints, bins: int = BINS) -> Ints:
    """From (replicates, quantities), the histograms as (quantities, bins)."""
    return np.asarray((ranks[..., None] * bins // (DRAWS + 1) == np.arange(bins)).sum(axis=0))


def surprise(counts: Ints) -> Floats:
    """The least tail probability along the cumulative counts (Sailynoja et al., 2022)."""
    total, shares = int(counts[0].sum()), np.arange(1, BINS) / BINS
    k = np.arange(total + 1)[:, None]
    tails = np.minimum(bdtr(k, total, shares), np.where(k, bdtrc(k - 1, total, shares), 1))
    return np.asarray(tails[counts.cumsum(axis=1)[:, :-1], np.arange(BINS - 1)].min(axis=1))


@cache
def by_chance(total: int) -> Floats:
    counts = np.random.default_rng(0).multinomial(total, np.full(BINS, 1 / BINS), TRIALS)
    return np.sort(surprise(counts))


def uniformity(ranks: Ints) -> Floats:
    """Each quantity's p-value. Past the reach of the trials, the union bound is the smaller."""
    found = surprise(counts_of(ranks))
    simulated = (np.searchsorted(by_chance(len(ranks)), found, side="right") + 1) / (TRIALS + 1)
    return np.asarray(np.minimum(simulated, 2 * (BINS - 1) * found))
