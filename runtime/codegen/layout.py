"""The order in which a loop runs its rows, chosen so that it can be vectorised.

Rows are cut into segments. Within one, each column of addresses stays the same, or counts up by
one, or must be gathered. Columns that differ by a constant are one stream.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bmodel.dsl.ir.rows import Ints, Mask, dense_rank, expand_counts

Mode = Literal["same", "next", "any"]

# Rough costs, in instructions.
PER_SEGMENT, PER_TOTAL, PER_GATHERED_LANE, PER_SCATTERED_LANE = 14, 14, 2.5, 5
MOST_TRIED = 4


@dataclass(frozen=True)
class Stream:
    """Addresses counted from their first, and how many leaves read and write through them."""

    offsets: Ints
    reads: int
    writes: int


@dataclass(frozen=True)
class Layout:
    order: Ints
    starts: Ints
    modes: tuple[Mode, ...]
    lanes: int
    cost: float

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=len(self.order))

    def slots(self) -> Ints:
        """The row in each lane of each block. A segment's last row fills its spare lanes."""
        lengths = self.lengths
        segments, places = expand_counts(-(-lengths // self.lanes) * self.lanes)
        return self.order[
            self.starts[segments] + np.minimum(places, lengths[segments] - 1)
        ].reshape(-1, self.lanes)


def arranged(
    order: Ints, breaks: Mask, streams: Sequence[Stream], lanes: int, work: float
) -> Layout:
    starts = np.flatnonzero(np.append(True, breaks))
    modes: list[Mode] = []
    per_block, per_segment = work + 3 * (lanes > 1), PER_SEGMENT
    for stream in streams:
        gaps = np.diff(stream.offsets[order])[~breaks]
        modes.append("next" if (gaps == 1).all() else "any" if gaps.any() else "same")
        if modes[-1] == "any":
            per_block += lanes * (
                PER_GATHERED_LANE * stream.reads + PER_SCATTERED_LANE * stream.writes
            )
        elif modes[-1] == "next":
            per_block += stream.reads + 3 * stream.writes
        else:
            per_segment += stream.reads + stream.writes * (PER_TOTAL if lanes > 1 else 3)
    blocks = (-(-np.diff(starts, append=len(order)) // lanes)).sum()
    return Layout(
        order, starts, tuple(modes), lanes, float(blocks * per_block + len(starts) * per_segment)
    )


def orders(streams: Sequence[Stream], stages: Ints) -> Iterator[tuple[Ints, Mask]]:
    """Ways to sort the rows and to cut them. Stages always stay apart, and in order."""
    count = len(stages)
    plain = np.argsort(stages, kind="stable")
    yield plain, np.diff(stages[plain]) != 0
    for stream in sorted(streams, key=lambda each: -each.reads - 2 * each.writes)[:MOST_TRIED]:
        codes, distinct = dense_rank(stream.offsets)
        key = stages * distinct + codes
        order = np.argsort(key, kind="stable")
        changes = np.diff(key[order]) != 0
        if 2 * changes.sum() < count:
            yield order, changes
        if distinct > 2:
            # Each segment takes one row from each run of equal addresses.
            rank = expand_counts(
                np.diff(np.flatnonzero(np.concatenate([[True], changes, [True]])))
            )[1]
            order = order[np.argsort(stages[order] * (rank.max() + 1) + rank, kind="stable")]
            yield order, (np.diff(stream.offsets[order]) != 1) | (np.diff(stages[order]) != 0)


def best_layout(
    streams: Sequence[Stream], stages: Ints, lanes: int, work: float, scalar_work: float
) -> Layout:
    """`work` and `scalar_work` are the instructions for a block of rows, and for a single row."""
    ways = orders(streams, stages)
    plain = next(ways)
    options = [arranged(*plain, streams, 1, scalar_work)]
    # Two rows gain little from a vector, whose load must wait for any numbers just stored there.
    if lanes > 1 and options[0].lengths.max() > 2:
        options.append(arranged(*plain, streams, lanes, work))
        if "any" in options[-1].modes:
            options += [arranged(*way, streams, lanes, work) for way in ways]
    return min(options, key=lambda layout: layout.cost)
