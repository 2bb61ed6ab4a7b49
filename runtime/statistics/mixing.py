"""Rank-normalised R-hat and effective sample sizes, after Vehtari et al. (2021).

Draws have the shape (quantities, chains, draws). A quantity that never varies gets NaN.
"""

from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats, Mask

FEWEST_DRAWS = 4
BATCH = 2_000_000  # values at a time, which bounds the memory used


class Diagnostics(NamedTuple):
    rhat: Floats
    bulk: Floats
    tail: Floats


def halves(x: Floats) -> Floats:
    half = x.shape[2] // 2
    return np.concatenate([x[:, :, :half], x[:, :, x.shape[2] - half :]], axis=1)


def normal_scores(x: Floats) -> Floats:
    """Ties share their average rank, and NaN ranks last."""
    from scipy.special import ndtri

    flat = np.nan_to_num(x.reshape(len(x), -1), nan=np.inf, posinf=np.inf, neginf=-np.inf)
    count, order = flat.shape[1], np.argsort(flat, axis=1)
    ordered, places = np.take_along_axis(flat, order, axis=1), np.arange(flat.shape[1])
    new = np.ones((len(x), count + 1), dtype=bool)
    new[:, 1:-1] = ordered[:, 1:] != ordered[:, :-1]
    first = np.maximum.accumulate(np.where(new[:, :-1], places, 0), axis=1)
    last = np.minimum.accumulate(np.where(new[:, 1:], places, count)[:, ::-1], axis=1)[:, ::-1]
    table = ndtri((np.arange(2 * count - 1) / 2 + 1 - 3 / 8) / (count + 1 / 4))
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, table[first + last], axis=1)
    return scores.reshape(x.shape)


def plain_rhat(x: Floats) -> Floats:
    length = x.shape[2]
    within, between = x.var(axis=2, ddof=1).mean(axis=1), x.mean(axis=2).var(axis=1, ddof=1)
    return np.asarray(np.sqrt(between / within + (length - 1) / length))


def plain_ess(x: Floats) -> Floats:
    """Geyer's initial monotone sequence estimator, over all chains together."""
    count, chains, length = x.shape
    size = next(n for k in range(64) for n in (4 << k, 5 << k, 6 << k) if n >= 2 * length)
    spectrum = np.fft.rfft(x - x.mean(axis=2, keepdims=True), size)
    covariance = (
        np.fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(axis=1), size)[:, :length] / length
    )
    within = covariance[:, :1] * length / (length - 1)
    pooled = covariance[:, :1] + (
        x.mean(axis=2).var(axis=1, ddof=1, keepdims=True) if chains > 1 else 0
    )
    rho = 1 - (within - covariance) / pooled
    rho[:, 0] = 1
    most = max((length - 3) // 2, 0)
    pairs = rho[:, 0 : 2 * most + 1 : 2] + rho[:, 1 : 2 * most + 2 : 2]
    used = np.minimum((np.cumsum(~(pairs > 0), axis=1) == 0).sum(axis=1), most)
    monotone = np.minimum.accumulate(pairs, axis=1)
    rows = np.arange(count)
    even = np.where(pairs[rows, used] >= 0, rho[rows, 2 * used], np.maximum(rho[rows, 2 * used], 0))
    time = -1 + 2 * np.where(np.arange(most + 1) < used[:, None], monotone, 0).sum(axis=1) + even
    ess = chains * length / np.maximum(time, 1 / np.log10(chains * length))
    return np.where(pooled[:, 0] > 0, ess, np.nan)


def varies(x: Floats) -> Mask:
    """Whether a quantity changes by more than rounding."""
    low, high = np.fmin.reduce(x, axis=(1, 2)), np.fmax.reduce(x, axis=(1, 2))
    return np.asarray((high > low) & ~(high - low < 1e-14 * np.abs(high)))


def diagnose_batch(x: Floats) -> Floats:
    split = halves(x)
    scores = normal_scores(split)
    points = np.quantile(np.nan_to_num(x, nan=np.inf).reshape(len(x), -1), [0.05, 0.95], axis=1)[
        :, :, None, None
    ]
    median = np.median(split.reshape(len(x), -1), axis=1)[:, None, None]
    rhat = np.fmax(plain_rhat(scores), plain_rhat(normal_scores(np.abs(split - median))))
    tail = np.fmin(*(plain_ess(1.0 * (split <= point)) for point in points))
    bulk = plain_ess(scores)
    return np.where(varies(x), [rhat, bulk, np.where(np.isnan(tail), bulk, tail)], np.nan)


def batches(x: Floats) -> list[Floats]:
    size = max(1, BATCH // max(x.shape[1] * x.shape[2], 1))
    return [x[start : start + size] for start in range(0, len(x), size)]


def diagnose(x: Floats) -> Diagnostics:
    if x.shape[2] < FEWEST_DRAWS or not len(x):
        return Diagnostics(*np.full((3, len(x)), np.nan))
    with np.errstate(all="ignore"):
        return Diagnostics(*np.hstack([diagnose_batch(batch) for batch in batches(x)]))


def mean_error(x: Floats) -> Floats:
    """The Monte Carlo standard error of each mean."""
    if x.shape[2] < FEWEST_DRAWS or not len(x):
        return np.full(len(x), np.nan)
    with np.errstate(all="ignore"):
        errors = [
            np.where(varies(b), b.std(axis=(1, 2), ddof=1) / np.sqrt(plain_ess(halves(b))), 0)
            for b in batches(x)
        ]
    return np.concatenate(errors)
