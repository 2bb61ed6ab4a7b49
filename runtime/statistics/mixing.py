"""Rank-normalised R-hat and effective sample sizes (ESS), after Vehtari et al. (2021).

Draws have the shape (quantities, chains, draws). A quantity that never varies gets NaN.
"""

from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from bmodel.dsl.ir.rows import Floats, Ints, Mask, concat_ranges

FEWEST_DRAWS = 4  # in each chain, for any of these figures to exist
BATCH = 2_000_000  # values at a time, which bounds the memory used
CACHED_BATCH = 30_000  # values at a time, where the many passes over them should stay in the cache
TAIL_PERCENTILES = (5, 95)  # whose ESS is that of the tails
ROUNDING = 1e-14  # a relative range that counts as no change
LAGS_IN_TURN = (16, 96)  # up to the last, summing lags one by one beats a Fourier transform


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
    draws = np.ascontiguousarray(draws)
    split = split_chains(draws)
    places, ordered = _sorted(split)
    scores = _scores_at(places, ordered).reshape(split.shape)
    folded_scores = _folded_scores_at(places, ordered).reshape(split.shape)
    rhat = np.fmax(plain_rhat(scores), plain_rhat(folded_scores))
    if split.size < draws.size:  # the middle draws count in the quantiles
        ordered = np.sort(_pooled(draws), axis=1)
    # No draw lies between a quantile and the last draw that is at or below it.
    quantiles = [ordered[:, (ordered.shape[1] - 1) * each // 100] for each in TAIL_PERCENTILES]
    indicators = [split <= each[:, None, None] for each in quantiles]
    bulk, *tails = plain_ess(np.concatenate([scores, *indicators])).reshape(-1, len(draws))
    tail = np.fmin(*tails)
    tail = np.where(np.isnan(tail), bulk, tail)
    return np.where(varies(draws), [rhat, bulk, tail], np.nan)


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
    size = max(1, most_values // max(draws.shape[1] * draws.shape[2], 1))
    return [draws[start : start + size] for start in range(0, len(draws), size)]


def split_chains(draws: Floats) -> Floats:
    """Each chain as two, so that a trend shows as disagreement. An odd middle draw is dropped."""
    length = draws.shape[2]
    half = length // 2
    return np.concatenate([draws[:, :, :half], draws[:, :, length - half :]], axis=1)


def normal_scores(draws: Floats) -> Floats:
    """The normal quantile of each draw's rank. Ties share their average, and NaN ranks last."""
    return _scores_at(*_sorted(draws)).reshape(draws.shape)


def _pooled(draws: Floats) -> Floats:
    """Each quantity's draws in one row, with infinity for NaN."""
    return np.fmin(draws.reshape(len(draws), -1), np.inf)


def _sorted(draws: Floats) -> tuple[Ints, Floats]:
    """The places in the flattened draws that put each quantity's in order, and the draws there."""
    pooled = _pooled(draws)
    places = _flat_order(pooled)
    return places, pooled.take(places)


def _flat_order(rows: Floats, *, merge: bool = False) -> Ints:
    """The places in the flattened rows that sort each. A merge is quicker for a few sorted runs."""
    order = np.argsort(rows, axis=1, kind="stable" if merge else None)
    order += np.arange(0, rows.size, rows.shape[1])[:, None]
    return order


def _scores_at(places: Ints, ordered: Floats) -> Floats:
    """The normal scores of sorted rows, each put back in its place."""
    count = ordered.shape[1]
    table = _score_table(count)
    scores = np.empty(ordered.size)
    scores[places] = table[::2]
    # Each run of ties starts where this turns true, and its last member is where it turns false.
    ties_with_next = np.zeros(ordered.shape, dtype=bool)
    np.equal(ordered[:, :-1], ordered[:, 1:], out=ties_with_next[:, :-1])
    turns = np.flatnonzero(np.diff(ties_with_next.ravel(), prepend=False))
    first = turns[::2]
    last = turns[1::2]
    sizes = last - first + 1
    shared = table[first % count + last % count]
    scores[places.take(concat_ranges(first, sizes))] = np.repeat(shared, sizes)
    return scores


def _folded_scores_at(places: Ints, ordered: Floats) -> Floats:
    """As `_scores_at`, for the distances from each row's median."""
    count = ordered.shape[1]
    medians = (ordered[:, (count - 1) // 2] + ordered[:, count // 2]) / 2
    distances = np.fmin(np.abs(ordered - medians[:, None]), np.inf)
    order = _flat_order(distances, merge=True)
    return _scores_at(places.take(order), distances.take(order))


@lru_cache(maxsize=2)
def _score_table(count: int) -> Floats:
    """The scores of the ranks 1, 1.5, 2, ..., count, with Blom's offsets."""
    lower_ranks = np.arange(count) / 2 + 1
    probabilities = (lower_ranks - 3 / 8) / (count + 1 / 4)
    # SciPy's quantile function takes longer to import than a small model does to fit.
    lower = np.fromiter(map(NormalDist().inv_cdf, probabilities.tolist()), float, count)
    return np.append(lower, -lower[-2::-1])


def plain_rhat(draws: Floats) -> Floats:
    """Gelman and Rubin's R-hat of the draws as they are, neither split nor ranked."""
    length = draws.shape[2]
    centred, between = _centred(draws)
    within = np.vecdot(centred, centred).mean(axis=1) / (length - 1)
    rhat = np.sqrt(between / within + (length - 1) / length)
    return np.asarray(rhat if draws.shape[1] > 1 else rhat * np.nan)


def plain_ess(draws: Floats) -> Floats:
    """The ESS of the mean of the draws as they are, over all chains together.

    Most correlations die out within a few lags. Only for the others are more lags computed.
    """
    count, chains, length = draws.shape
    centred, between = _centred(draws)
    is_constant = ~(np.vecdot(centred, centred).sum(axis=1) + between > 0)
    time = np.empty(count)
    pending = np.arange(count)
    for lags in [*(each for each in LAGS_IN_TURN if each < length), length]:
        autocovariance = _autocovariance(centred, lags)
        time[pending], is_cut_short = _autocorrelation_time(
            autocovariance, between[pending], length
        )
        if not is_cut_short.any():
            break
        pending = pending[is_cut_short]
        centred = centred[is_cut_short]
    # Negative correlations are trusted only so far.
    time = np.maximum(time, 1 / np.log10(chains * length))
    return np.where(is_constant, np.nan, chains * length / time)


def _centred(draws: Floats) -> tuple[Floats, Floats]:
    """The draws less their chain's mean, and the variance of those means. One chain has 0."""
    _, chains, length = draws.shape
    means = draws.sum(axis=2, keepdims=True) / length
    offsets = means[:, :, 0] - means.sum(axis=1) / chains
    return np.subtract(draws, means, order="C"), np.vecdot(offsets, offsets) / max(chains - 1, 1)


def _autocovariance(centred: Floats, lags: int) -> Floats:
    """The mean over the chains, as (quantities, lags)."""
    count, chains, length = centred.shape
    if lags <= LAGS_IN_TURN[-1]:
        padded = np.concatenate([centred, np.zeros((count, chains, lags - 1))], axis=2)
        shifted = sliding_window_view(padded, length, axis=2)
        return np.asarray(np.vecdot(shifted, centred[:, :, None]).sum(axis=1) / (chains * length))
    # Padding keeps the ends of a chain apart, and these sizes are fast to transform.
    fast_sizes = (factor * 2**power for power in range(64) for factor in (4, 5, 6))
    size = next(each for each in fast_sizes if each >= 2 * length)
    transform = np.fft.rfft(centred, size)
    spectrum = (transform.real**2 + transform.imag**2).mean(axis=1)
    return np.asarray(np.fft.irfft(spectrum, size)[:, :lags] / length)


def _autocorrelation_time(
    autocovariance: Floats, between: Floats, length: int
) -> tuple[Floats, Mask]:
    """Geyer's initial monotone sequence estimator, and whether it ran out of lags.

    The sums of neighbouring lags count while they are positive, and may never rise.
    """
    count, lags = autocovariance.shape
    within = autocovariance[:, :1] * length / (length - 1)
    variance = autocovariance[:, :1] + between[:, None]
    autocorrelation = 1 - (within - autocovariance) / variance
    autocorrelation[:, 0] = 1
    most = max((lags - 3) // 2, 0)
    even = autocorrelation[:, 0 : 2 * most + 1 : 2]
    odd = autocorrelation[:, 1 : 2 * most + 2 : 2]
    pairs = even + odd
    positive_so_far = np.logical_and.accumulate(pairs > 0, axis=1)
    used = np.minimum(positive_so_far.sum(axis=1), most)
    monotone = np.minimum.accumulate(pairs, axis=1)
    total = np.where(np.arange(most + 1) < used[:, None], monotone, 0).sum(axis=1)
    # The next even lag steadies the estimate for antithetic chains.
    rows = np.arange(count)
    next_even = even[rows, used]
    next_even = np.where(pairs[rows, used] >= 0, next_even, np.maximum(next_even, 0))
    return np.asarray(-1 + 2 * total + next_even), positive_so_far[:, -1]
