"""Rank-normalised R-hat and effective sample sizes (ESS), after Vehtari et al. (2021).

Draws have the shape (quantities, chains, draws). A quantity that never varies gets NaN.
"""

from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats, Mask

FEWEST_DRAWS = 4  # in each chain, for any of these figures to exist
BATCH = 2_000_000  # values at a time, which bounds the memory used
TAIL_PROBABILITIES = (0.05, 0.95)  # of the quantiles whose ESS is that of the tails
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
        return Diagnostics(*np.hstack([_diagnose_batch(batch) for batch in batches(draws)]))


def _diagnose_batch(draws: Floats) -> Floats:
    split = split_chains(draws)
    scores = normal_scores(split)
    medians = np.median(split.reshape(len(draws), -1), axis=1)
    folded_scores = normal_scores(np.abs(split - medians[:, None, None]))
    rhat = np.fmax(plain_rhat(scores), plain_rhat(folded_scores))
    bulk = plain_ess(scores)
    pooled = np.nan_to_num(draws, nan=np.inf).reshape(len(draws), -1)
    quantiles = np.quantile(pooled, TAIL_PROBABILITIES, axis=1)
    indicators = ((split <= each[:, None, None]).astype(float) for each in quantiles)
    tail = np.fmin(*map(plain_ess, indicators))
    tail = np.where(np.isnan(tail), bulk, tail)
    return np.where(varies(draws), [rhat, bulk, tail], np.nan)


def mean_error(draws: Floats) -> Floats:
    """The Monte Carlo standard error of each mean. That of a constant is 0."""
    if draws.shape[2] < FEWEST_DRAWS or not len(draws):
        return np.full(len(draws), np.nan)
    errors = []
    with np.errstate(all="ignore"):
        for batch in batches(draws):
            error = batch.std(axis=(1, 2), ddof=1) / np.sqrt(plain_ess(split_chains(batch)))
            errors.append(np.where(varies(batch), error, 0))
    return np.concatenate(errors)


def varies(draws: Floats) -> Mask:
    """Whether each quantity changes by more than rounding."""
    least = np.fmin.reduce(draws, axis=(1, 2))
    most = np.fmax.reduce(draws, axis=(1, 2))
    return np.asarray((most > least) & ~(most - least < ROUNDING * np.abs(most)))


def batches(draws: Floats) -> list[Floats]:
    """The quantities in groups that are small enough to work on at once."""
    size = max(1, BATCH // max(draws.shape[1] * draws.shape[2], 1))
    return [draws[start : start + size] for start in range(0, len(draws), size)]


def split_chains(draws: Floats) -> Floats:
    """Each chain as two, so that a trend shows as disagreement. An odd middle draw is dropped."""
    length = draws.shape[2]
    half = length // 2
    return np.concatenate([draws[:, :, :half], draws[:, :, length - half :]], axis=1)


def normal_scores(draws: Floats) -> Floats:
    """The normal quantile of each draw's rank. Ties share their average, and NaN ranks last."""
    from scipy.special import ndtri

    pooled = np.nan_to_num(draws.reshape(len(draws), -1), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    count = pooled.shape[1]
    order = np.argsort(pooled, axis=1)
    ordered = np.take_along_axis(pooled, order, axis=1)
    # For each ordered draw, the first and the last place of those that tie with it.
    is_boundary = np.ones((len(draws), count + 1), dtype=bool)
    is_boundary[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    places = np.arange(count)
    starts = np.where(is_boundary[:, :-1], places, 0)
    ends = np.where(is_boundary[:, 1:], places, count)
    first = np.maximum.accumulate(starts, axis=1)
    last = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    # An average rank is a multiple of a half, so one table serves all. The offsets are Blom's.
    ranks = np.arange(2 * count - 1) / 2 + 1
    table = ndtri((ranks - 3 / 8) / (count + 1 / 4))
    scores = np.empty_like(pooled)
    np.put_along_axis(scores, order, table[first + last], axis=1)
    return scores.reshape(draws.shape)


def plain_rhat(draws: Floats) -> Floats:
    """Gelman and Rubin's R-hat of the draws as they are, neither split nor ranked."""
    length = draws.shape[2]
    within = draws.var(axis=2, ddof=1).mean(axis=1)
    between = draws.mean(axis=2).var(axis=1, ddof=1)
    return np.asarray(np.sqrt(between / within + (length - 1) / length))


def plain_ess(draws: Floats) -> Floats:
    """The ESS of the mean of the draws as they are, over all chains together."""
    _, chains, length = draws.shape
    autocovariance = _autocovariance(draws)
    within = autocovariance[:, :1] * length / (length - 1)
    variance = autocovariance[:, :1]
    if chains > 1:
        variance = variance + draws.mean(axis=2).var(axis=1, ddof=1, keepdims=True)
    autocorrelation = 1 - (within - autocovariance) / variance
    autocorrelation[:, 0] = 1
    # Negative correlations are trusted only so far.
    time = np.maximum(_autocorrelation_time(autocorrelation), 1 / np.log10(chains * length))
    return np.where(variance[:, 0] > 0, chains * length / time, np.nan)


def _autocovariance(draws: Floats) -> Floats:
    """The mean over the chains, as (quantities, lags)."""
    length = draws.shape[2]
    # Padding keeps the ends of a chain apart, and these sizes are fast to transform.
    fast_sizes = (factor * 2**power for power in range(64) for factor in (4, 5, 6))
    size = next(each for each in fast_sizes if each >= 2 * length)
    transform = np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), size)
    spectrum = (transform.real**2 + transform.imag**2).mean(axis=1)
    return np.asarray(np.fft.irfft(spectrum, size)[:, :length] / length)


def _autocorrelation_time(autocorrelation: Floats) -> Floats:
    """Geyer's initial monotone sequence estimator, from (quantities, lags).

    The sums of neighbouring lags count while they are positive, and may never rise.
    """
    count, lags = autocorrelation.shape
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
    return np.asarray(-1 + 2 * total + next_even)
