"""Rank-normalised R-hat and effective sample sizes (ESS), after Vehtari et al. (2021).

Draws have the shape (quantities, chains, draws). A quantity that never varies gets NaN.
"""

from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.runtime.statistics.autocorrelation import autocorrelation_times
from bmodel.runtime.statistics.ranks import ranked

FEWEST_DRAWS = 4  # in each chain, for any of these figures to exist
BATCH = 2_000_000  # values at a time, which bounds the memory used
CACHED_BATCH = 60_000  # values at a time, where the many passes over them should stay in the cache
TAIL_PERCENTILES = (5, 95)  # whose ESS is that of the tails
ROUNDING = 1e-14  # a relative range that counts as no change


class Diagnostics(NamedTuple):
    """How well the chains have mixed, with an entry for each quantity."""

    rhat: Floats  # the larger of those for the ranks and for the distances from the median
    bulk: Floats  # the ESS of the ranks
    tail: Floats  # the lesser ESS of the two tail quantiles


def diagnose(draws: Floats) -> Diagnostics:
    """Each quantity's R-hat, and its ESS in the bulk and in the tails."""
    if draws.shape[2] < FEWEST_DRAWS or not len(draws):
        return Diagnostics(*np.full((3, len(draws)), np.nan))
    with np.errstate(all="ignore"):
        parts = [_diagnose_batch(batch) for batch in batches(draws, CACHED_BATCH)]
    return Diagnostics(*np.hstack(parts))


def _diagnose_batch(draws: Floats) -> Floats:
    count, _, length = draws.shape
    split = split_chains(draws)
    ordered, scores, folded_scores = ranked(split.reshape(count, -1))
    scores = scores.reshape(split.shape)
    rhat = np.fmax(plain_rhat(scores), plain_rhat(folded_scores.reshape(split.shape)))
    middles = draws[:, :, length // 2 : length - length // 2].reshape(count, -1)
    bulk = plain_ess(scores)
    limits = (_percentile(ordered, middles, each) for each in TAIL_PERCENTILES)
    tails = [plain_ess(split <= limit[:, None, None]) for limit in limits]
    tail = np.fmin(*tails)
    tail = np.where(np.isnan(tail), bulk, tail)
    return np.where(varies(draws), [rhat, bulk, tail], np.nan)


def _percentile(ordered: Floats, others: Floats, percent: int) -> Floats:
    """The last draw at or below a percentile, among sorted rows and a few others for each."""
    place = (ordered.shape[1] + others.shape[1] - 1) * percent // 100
    start = max(place - others.shape[1], 0)
    near = np.concatenate([ordered[:, start : place + 1], np.fmin(others, np.inf)], axis=1)
    return np.sort(near, axis=1)[:, place - start]


def mean_error(draws: Floats) -> Floats:
    """The Monte Carlo standard error of each mean. That of a constant is 0."""
    if draws.shape[2] < FEWEST_DRAWS or not len(draws):
        return np.full(len(draws), np.nan)
    errors = []
    with np.errstate(all="ignore"):
        for batch in batches(draws, CACHED_BATCH):
            error = batch.std(axis=(1, 2), ddof=1) / np.sqrt(plain_ess(split_chains(batch)))
            errors.append(np.where(varies(batch), error, 0))
    return np.concatenate(errors)


def varies(draws: Floats) -> Mask:
    """Whether each quantity changes by more than rounding."""
    least = np.fmin.reduce(draws, axis=(1, 2))
    most = np.fmax.reduce(draws, axis=(1, 2))
    return np.asarray((most > least) & ~(most - least < ROUNDING * np.abs(most)))


def batches(draws: Floats, most_values: int = BATCH) -> list[Floats]:
    """The quantities in groups that are small enough to work on at once."""
    values = draws.shape[1] * draws.shape[2]
    return [draws[each] for each in batch_slices(len(draws), values, most_values)]


def batch_slices(count: int, values: int, most_values: int) -> list[slice]:
    """The places of those groups, for `count` quantities with so many values each."""
    size = max(1, most_values // max(values, 1))
    return [slice(start, start + size) for start in range(0, count, size)]


def split_chains(draws: Floats) -> Floats:
    """Each chain as two, so that a trend shows as disagreement. An odd middle draw is dropped."""
    length = draws.shape[2]
    half = length // 2
    return np.concatenate([draws[:, :, :half], draws[:, :, length - half :]], axis=1)


def normal_scores(draws: Floats) -> Floats:
    """The normal quantile of each draw's rank. Ties share their average, and NaN ranks last."""
    return ranked(draws.reshape(len(draws), -1)).scores.reshape(draws.shape)


def plain_rhat(draws: Floats) -> Floats:
    """Gelman and Rubin's R-hat of the draws as they are, neither split nor ranked."""
    _, chains, length = draws.shape
    means = draws.sum(axis=2, keepdims=True) / length
    centred = np.subtract(draws, means, order="C")
    within = np.vecdot(centred, centred).sum(axis=1) / (chains * (length - 1))
    offsets = means[:, :, 0] - means.sum(axis=1) / chains
    between = np.vecdot(offsets, offsets) / max(chains - 1, 1)
    rhat = np.sqrt(between / within + (length - 1) / length)
    return np.asarray(rhat if chains > 1 else rhat * np.nan)


def plain_ess(draws: Floats | Mask) -> Floats:
    """The ESS of the mean of the draws as they are, over all chains together."""
    size = draws.shape[1] * draws.shape[2]
    times = autocorrelation_times(np.asarray(draws, dtype=float))
    # Negative correlations are trusted only so far.
    return np.asarray(size / np.maximum(times, 1 / np.log10(size)))
