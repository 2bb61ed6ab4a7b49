"""Autocorrelation times, by Geyer's initial monotone sequence estimator over several chains.

Most correlations die out within a few lags, so native code computes lags only as it needs them.
A Fourier transform supplies them for the other quantities.
"""

import math
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.stdlib.native.abi import IntPointer, Reals, Table, reordered, shift, unpack
from bmodel.stdlib.native.compiled import task

MOST_LAGS_IN_TURN = 400  # beyond which a Fourier transform is quicker
NOT_KNOWN = np.zeros((0, 0))


def autocorrelation_times(draws: Floats) -> Floats:
    """The time of each of (quantities, chains, draws). It is NaN for one that never varies."""
    times = _times(draws, NOT_KNOWN)
    if (is_slow := times == np.inf).any():
        slow = draws[is_slow]
        times[is_slow] = _times(slow, _autocovariances(slow))
    return times


def _times(draws: Floats, known: Floats) -> Floats:
    """The times, which are infinite if they need more lags than are known or computed in turn."""
    count, chains, length = draws.shape
    times = np.empty(count)
    summing = task(
        sum_correlations,
        _Summing,
        chains=chains,
        length=length,
        draws=draws,
        known=known,
        known_lags=known.shape[1],
        times=times,
        centred=0,
        means=chains * length,
    )
    summing(np.empty(chains * (length + 1)), count)
    return times


def _autocovariances(draws: Floats) -> Floats:
    """Their mean over the chains, as (quantities, lags)."""
    length = draws.shape[2]
    # Padding keeps the ends of a chain apart, and these sizes are fast to transform.
    fast_sizes = (factor * 2**power for power in range(64) for factor in (4, 5, 6))
    size = next(each for each in fast_sizes if each >= 2 * length)
    transform = np.fft.rfft(draws - draws.mean(axis=2, keepdims=True), size)
    spectrum = (transform.real**2 + transform.imag**2).mean(axis=1)
    return np.asarray(np.fft.irfft(spectrum, size)[:, :length] / length)


class _Summing(NamedTuple):
    chains: int
    length: int  # of a chain
    draws: Table
    known: Table  # autocovariances, with a row for each quantity
    known_lags: int
    times: Table
    centred: Reals  # one quantity's draws less their chain's mean, as (draws, chains)
    means: Reals


def sum_correlations(memory: Reals, packed: IntPointer, count: int) -> float:
    job = unpack(_Summing, memory, packed)
    for row in range(count):
        between = _centre(job, shift(job.draws, row * job.chains * job.length))
        job.times[row] = _time(job, row, between)
    return 0.0


@reordered
def _centre(job: _Summing, draws: Table) -> float:
    """Fill `centred`, and return the variance of the chains' means. One chain has 0."""
    chains = job.chains
    length = job.length
    overall = 0.0
    for chain in range(chains):
        total = 0.0
        for k in range(length):
            total += draws[chain * length + k]
        job.means[chain] = total / length
        overall += job.means[chain]
    squares = 0.0
    for chain in range(chains):
        mean = job.means[chain]
        offset = mean - overall / chains
        squares += offset * offset
        for k in range(length):
            job.centred[k * chains + chain] = draws[chain * length + k] - mean
    return squares / max(chains - 1, 1)


@reordered
def _autocovariance(job: _Summing, row: int, lag: int) -> float:
    if lag < job.known_lags:
        return float(job.known[row * job.known_lags + lag])
    total = 0.0
    later = shift(job.centred, lag * job.chains)
    for k in range((job.length - lag) * job.chains):
        total += job.centred[k] * later[k]
    return total / (job.chains * job.length)


def _time(job: _Summing, row: int, between: float) -> float:
    """The sums of neighbouring lags count while they are positive, and may never rise."""
    spread = _autocovariance(job, row, 0)
    within = spread * job.length / (job.length - 1)
    variance = spread + between
    if not 0 < variance < math.inf:
        return math.nan
    time = -1.0
    least = math.inf
    for lag in range(0, max(job.known_lags, MOST_LAGS_IN_TURN), 2):
        even = 1 - (within - _autocovariance(job, row, lag)) / variance if lag else 1.0
        pair = even + 1 - (within - _autocovariance(job, row, lag + 1)) / variance
        if lag + 5 > job.length or not pair > 0:
            # The last even lag steadies the estimate for antithetic chains.
            return time + (even if pair >= 0 else max(even, 0.0))
        least = min(least, pair)
        time += 2 * least
    return math.inf
