"""Normal scores: the normal quantile of each value's rank in its row.

Ties share their average rank, and NaN ranks with infinity. NumPy sorts, and the rest is native,
since a run's verdict ranks every draw of every monitored quantity.
"""

import math
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.stdlib.native.abi import IntPointer, Reals, Table, shift, unpack
from bmodel.stdlib.native.compiled import task

# With these the series for a quantile is good to 1e-12.
ANCHOR_GAP = 16
FAR_TAIL = 1000


class Ranked(NamedTuple):
    """Arrays with the shape of the rows that were ranked."""

    ordered: Floats  # each row, sorted
    scores: Floats
    folded_scores: Floats  # of the distances from each row's median


def ranked(rows: Floats) -> Ranked:
    """Sort and score each row of a matrix."""
    count, length = rows.shape
    # One block, which the allocator keeps for the next call. It would hand several back.
    values, *results = np.empty((1 + len(Ranked._fields), count, length))
    np.fmin(rows, np.inf, out=values)
    found = Ranked(*results)
    scoring = task(
        score_rows,
        _Scoring,
        length=length,
        values=values,
        order=np.argsort(values, axis=1),
        table=_score_table(length),
        **found._asdict(),
        work=0,
        distances=length,
        sources=2 * length,
    )
    scoring(np.empty(3 * length), count)
    return found


@lru_cache(maxsize=2)
def _score_table(count: int) -> Floats:
    """The scores of the ranks 1, 1.5, 2, ..., count, with Blom's offsets."""
    lower_ranks = np.arange(count) / 2 + 1
    lower = _normal_quantiles((lower_ranks - 3 / 8) / (count + 1 / 4))
    return np.append(lower, -lower[-2::-1])


def _normal_quantiles(probabilities: Floats) -> Floats:
    """Of evenly spaced probabilities that rise to a half.

    SciPy's function takes longer to import than a small model does to fit, and Python's is slow.
    So beyond the tail only some are computed, and the others come from Taylor's series at those.
    """
    places = np.arange(len(probabilities))
    # They count from the last, whose quantile is 0.
    anchors = np.where(places < FAR_TAIL, places, places + (places[-1] - places) % ANCHOR_GAP)
    is_anchor = anchors == places
    z = np.empty(len(places))
    z[is_anchor] = list(map(NormalDist().inv_cdf, probabilities[is_anchor].tolist()))
    z = z[anchors]
    s = z * z
    u = (probabilities - probabilities[anchors]) * math.sqrt(2 * math.pi) * np.exp(s / 2)
    derivatives = [z, np.ones_like(z), z, 1 + 2 * s, z * (7 + 6 * s), 7 + s * (46 + 24 * s)]  # by u
    series: Floats = np.zeros_like(z)
    for order in reversed(range(len(derivatives))):
        series = derivatives[order] + series * u / (order + 1)
    return series


class _Scoring(NamedTuple):
    length: int  # of a row
    values: Table
    order: IntPointer  # the places that sort each row
    table: Table  # `_score_table`
    ordered: Table
    scores: Table
    folded_scores: Table
    work: Reals
    distances: Reals  # from the median, in rising order
    sources: Reals  # the place of each of those in the sorted row


def score_rows(memory: Reals, packed: IntPointer, count: int) -> float:
    job = unpack(_Scoring, memory, packed)
    length = job.length
    for row in range(count):
        start = row * length
        order = shift(job.order, start)
        ordered = shift(job.ordered, start)
        for k in range(length):
            ordered[k] = job.values[start + order[k]]
        _score_sorted(ordered, length, job.table, job.work)
        for k in range(length):
            job.scores[start + order[k]] = job.work[k]
        _fold(ordered, length, job.work, job.distances, job.sources)
        _score_sorted(job.distances, length, job.table, job.work)
        for k in range(length):
            job.folded_scores[start + order[int(job.sources[k])]] = job.work[k]
    return 0.0


def _score_sorted(ordered: Reals | Table, length: int, table: Table, scores: Reals) -> None:
    """Score sorted values. Ties come at random, so no branch depends on them."""
    first = 0  # of the present run of ties
    scores[0] = 0
    for k in range(1, length):
        first += (k - first) & -int(ordered[k] != ordered[k - 1])
        scores[k] = first
    last = length - 1
    for k in range(length - 1, -1, -1):
        first = int(scores[k])
        scores[k] = table[first + last]
        last += (k - 1 - last) & -int(first == k)


def _fold(ordered: Table, length: int, work: Reals, distances: Reals, sources: Reals) -> None:
    """Sort the distances from the median, by merging from both ends."""
    median = (ordered[(length - 1) // 2] + ordered[length // 2]) / 2
    for k in range(length):
        distance = abs(ordered[k] - median)
        work[k] = distance if distance < math.inf else math.inf
    low = 0
    for k in range(length - 1, -1, -1):
        takes_low = int(work[low] > work[low + k])
        source = low + (k & (takes_low - 1))
        distances[k] = work[source]
        sources[k] = source
        low += takes_low
