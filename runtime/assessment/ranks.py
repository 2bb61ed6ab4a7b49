"""Ranks of true values among posterior draws, and a test that they are uniform."""

from functools import cache

import numpy as np
from scipy.special import bdtr, bdtrc

from bmodel.dsl.ir.rows import Floats, Ints

DRAWS = 99  # among which a true value is ranked, so that there are 100 ranks
BINS = 20
TRIALS = 100_000  # of uniform ranks, from which a p-value comes
ROUNDING = 1e-12  # the relative gap within which a draw ties with the truth


def ranks_of(truth: Floats, draws: Floats, rng: np.random.Generator) -> Ints:
    """Each true value's rank, from 0 to DRAWS, among evenly spaced ones of (quantities, draws).

    Ties are broken at random.
    """
    spaced = draws[:, np.arange(DRAWS) * draws.shape[1] // DRAWS]
    tied = np.isclose(spaced, truth[:, None], rtol=ROUNDING, atol=0)
    below = (spaced < truth[:, None]) & ~tied
    return np.asarray(below.sum(axis=1) + rng.integers(tied.sum(axis=1) + 1))


def rank_histograms(ranks: Ints, bins: int = BINS) -> Ints:
    """The histograms, as (quantities, bins), of ranks that are (replicates, quantities)."""
    bin_of_rank = ranks * bins // (DRAWS + 1)
    return np.asarray((bin_of_rank[..., None] == np.arange(bins)).sum(axis=0))


def uniformity_p_values(ranks: Ints) -> Floats:
    """Each quantity's p-value for ranks that are uniform (Sailynoja et al., 2022)."""
    observed = _least_tail_probability(rank_histograms(ranks))
    as_extreme = np.searchsorted(_null_distribution(len(ranks)), observed, side="right")
    simulated = (as_extreme + 1) / (TRIALS + 1)
    union_bound = 2 * (BINS - 1) * observed  # the smaller, past the reach of the trials
    return np.asarray(np.minimum(simulated, union_bound))


def _least_tail_probability(counts: Ints) -> Floats:
    """For each histogram, the least binomial tail probability of any of its cumulative counts."""
    total = int(counts[0].sum())
    shares = np.arange(1, BINS) / BINS
    possible = np.arange(total + 1)[:, None]
    at_most = bdtr(possible, total, shares)
    at_least = np.where(possible > 0, bdtrc(possible - 1, total, shares), 1)
    tails = np.minimum(at_most, at_least)
    cumulative = counts.cumsum(axis=1)[:, :-1]
    return np.asarray(tails[cumulative, np.arange(BINS - 1)].min(axis=1))


@cache
def _null_distribution(replicates: int) -> Floats:
    """That statistic for many sets of uniform ranks, in order."""
    counts = np.random.default_rng(0).multinomial(replicates, np.full(BINS, 1 / BINS), TRIALS)
    return np.sort(_least_tail_probability(counts))
