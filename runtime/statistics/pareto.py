"""Pareto smoothing of one set of importance weights (Vehtari and others, 2024).

ArviZ has this too, but it is optional, and takes longer to import than an approximation to run.
"""

from math import ceil, log10, sqrt

import numpy as np

from bmodel.dsl.ir.rows import Floats

LARGEST_K = 0.7  # beyond which no practical number of draws makes an estimate reliable
EVEN = 1e-4  # a range of log weights that is only the error of differences
SHORTEST_TAIL = 5
PRIOR_DRAWS = 10  # the weight of a prior that draws k toward 0.5


def largest_k(draws: int) -> float:
    """The largest Pareto k at which this many draws can be trusted."""
    return min(1 - 1 / log10(draws), LARGEST_K)


def smoothed_weights(log_weights: Floats) -> tuple[Floats, float]:
    """Weights that add up to 1, and the shape k of their tail.

    Even weights have no tail, and k = -inf. If a few draws have all the weight, k = inf.
    """
    count = len(log_weights)
    weights = np.exp(log_weights - log_weights.max())
    length = ceil(min(count / 5, 3 * sqrt(count)))
    order = np.argsort(weights)
    tail = order[-length:]
    cutoff = weights[order[-length - 1]]
    if cutoff > 1 - EVEN:
        return weights / weights.sum(), -np.inf
    excesses = weights[tail] - cutoff
    if length < SHORTEST_TAIL or not excesses[length // 4 - 1] > 0:
        return weights / weights.sum(), np.inf
    k, scale = _generalised_pareto(excesses)
    if not np.isfinite(k):
        return weights / weights.sum(), np.inf
    shares = (np.arange(length) + 0.5) / length
    weights[tail] = np.minimum(cutoff + scale * np.expm1(-k * np.log1p(-shares)) / k, 1)
    return weights / weights.sum(), k


@np.errstate(all="ignore")
def _generalised_pareto(excesses: Floats) -> tuple[float, float]:
    """The shape and scale of sorted excesses, by Zhang and Stephens's (2009) posterior mean."""
    count = len(excesses)
    points = 30 + int(sqrt(count))
    quartile = excesses[int(count / 4 + 0.5) - 1]
    offsets = 1 - np.sqrt(points / (np.arange(points) + 0.5))
    rates = 1 / excesses[-1] + offsets / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excesses).mean(axis=1)
    profile = count * (np.log(-rates / shapes) - shapes - 1)
    rate = rates @ np.exp(profile - np.logaddexp.reduce(profile))
    shape = np.log1p(-rate * excesses).mean()
    return float((count * shape + PRIOR_DRAWS / 2) / (count + PRIOR_DRAWS)), float(-shape / rate)
