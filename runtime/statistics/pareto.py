"""Pareto smoothing of importance weights (Vehtari and others, 2024).

ArviZ has this too, but it is optional, and takes longer to import than most uses to run.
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


def tail_length(draws: int, efficiency: float = 1) -> int:
    """How many of the largest weights are smoothed. `efficiency` is the ESS for each draw."""
    return ceil(min(draws / 5, 3 * sqrt(draws / efficiency)))


def smoothed_logs(log_weights: Floats, efficiency: float = 1) -> tuple[Floats, float]:
    """The logs of weights that add up to 1, and the shape k of their tail.

    Even weights have no tail, and k = -inf. If a few draws have all the weight, k = inf.
    If ties leave too little of a tail to fit, k is NaN.
    """
    logs = log_weights - log_weights.max()
    length = tail_length(len(logs), efficiency)
    largest = np.argpartition(logs, -length - 1)[-length - 1 :]
    largest = largest[np.argsort(logs[largest])]
    cutoff = np.exp(logs[largest[0]])
    tail = largest[1:]
    if cutoff > 1 - EVEN:
        k = -np.inf
    elif length < SHORTEST_TAIL:
        k = np.inf
    elif logs[tail[length // 4 - 1]] == logs[largest[0]] > -np.inf:
        k = np.nan
    else:
        k, scale = _generalised_pareto(np.exp(logs[tail]) - cutoff)
        if np.isfinite(k):
            shares = (np.arange(length) + 0.5) / length
            quantiles = cutoff + scale * np.expm1(-k * np.log1p(-shares)) / k
            logs[tail] = np.log(np.minimum(quantiles, 1))
        else:
            k = np.inf
    return logs - np.log(np.exp(logs).sum()), k


def smoothed_weights(log_weights: Floats) -> tuple[Floats, float]:
    """Weights that add up to 1, and their k, which is inf if no tail can be fitted."""
    logs, k = smoothed_logs(log_weights)
    return np.exp(logs), np.inf if np.isnan(k) else k


def left_out_weights(log_likelihoods: Floats, efficiency: float) -> tuple[Floats, Floats]:
    """For each row, the log weights of the draws without it, and its k or else NaN."""
    log_weights, shapes = zip(
        *(smoothed_logs(-row, efficiency) for row in log_likelihoods), strict=True
    )
    return np.array(log_weights), np.where(np.isneginf(shapes), np.nan, shapes)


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
