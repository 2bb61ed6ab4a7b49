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
PER_SEGMENT = 14
PER_VECTOR_BLOCK = 3
PER_STORE = 3
PER_TOTAL = 14  # of the lanes of a vector
PER_GATHERED_LANE = 2.5
PER_SCATTERED_LANE = 5

MOST_TRIED = 4  # streams, by which the rows may be sorted


@dataclass(frozen=True)
class Stream:
    """Addresses counted from their first, and how many leaves read and write through them."""

    offsets: Ints
    reads: int
    writes: int


@dataclass(frozen=True)
class Layout:
    """An order of a loop's rows, cut into segments."""

    order: Ints
    starts: Ints  # of the segments, as places in that order
    modes: tuple[Mode, ...]  # of each stream
    lanes: int  # the rows of a block
    blocks: int
    cost: float  # in instructions

    @property
    def lengths(self) -> Ints:
        return np.diff(self.starts, append=len(self.order))

    def store_cost(self, stream: int) -> float:
        """The instructions for one leaf that writes through a stream."""
        per_block, per_segment = _store_costs(self.modes[stream], self.lanes)
        return self.blocks * per_block + len(self.starts) * per_segment

    def slots(self) -> Ints:
        """The row in each lane of each block. A segment's last row fills its spare lanes."""
        lengths = self.lengths
        segments, places = expand_counts(-(-lengths // self.lanes) * self.lanes)
        return self.order[
            self.starts[segments] + np.minimum(places, lengths[segments] - 1)
        ].reshape(-1, self.lanes)


def _mode_of(gaps: Ints) -> Mode:
    if (gaps == 1).all():
        return "next"
    return "any" if gaps.any() else "same"


def _load_costs(mode: Mode, lanes: int) -> tuple[float, float]:
    """The instructions to load a leaf: for each block, and for each segment."""
    if mode == "same":
        return 0, 1
    return lanes * PER_GATHERED_LANE if mode == "any" else 1, 0


def _store_costs(mode: Mode, lanes: int) -> tuple[float, float]:
    """The instructions to store a leaf: for each block, and for each segment."""
    if mode == "same":
        return 0, PER_TOTAL if lanes > 1 else PER_STORE
    return lanes * PER_SCATTERED_LANE if mode == "any" else PER_STORE, 0


def _costed_layout(
    order: Ints, breaks: Mask, streams: Sequence[Stream], lanes: int, work: float
) -> Layout:
    """The layout whose segments end at the `breaks` between consecutive rows."""
    starts = np.flatnonzero(np.append(True, breaks))
    modes = tuple(_mode_of(np.diff(stream.offsets[order])[~breaks]) for stream in streams)
    per_block = work + PER_VECTOR_BLOCK if lanes > 1 else work
    per_segment: float = PER_SEGMENT
    for stream, mode in zip(streams, modes, strict=True):
        block_load, segment_load = _load_costs(mode, lanes)
        block_store, segment_store = _store_costs(mode, lanes)
        per_block += stream.reads * block_load + stream.writes * block_store
        per_segment += stream.reads * segment_load + stream.writes * segment_store
    blocks = int((-(-np.diff(starts, append=len(order)) // lanes)).sum())
    cost = float(blocks * per_block + len(starts) * per_segment)
    return Layout(order, starts, modes, lanes, blocks, cost)


def _orders(streams: Sequence[Stream], stages: Ints) -> Iterator[tuple[Ints, Mask]]:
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
            run_edges = np.flatnonzero(np.concatenate([[True], changes, [True]]))
            _, rank = expand_counts(np.diff(run_edges))
            order = order[np.argsort(stages[order] * (rank.max() + 1) + rank, kind="stable")]
            yield order, (np.diff(stream.offsets[order]) != 1) | (np.diff(stages[order]) != 0)


def best_layout(
    streams: Sequence[Stream], stages: Ints, lanes: int, work: float, scalar_work: float
) -> Layout:
    """The cheapest layout. A block of rows takes `work`, and a single row `scalar_work`."""
    ways = _orders(streams, stages)
    plain = next(ways)
    options = [_costed_layout(*plain, streams, 1, scalar_work)]
    # Two rows gain little from a vector, whose load must wait for any numbers just stored there.
    if lanes > 1 and options[0].lengths.max() > 2:
        options.append(_costed_layout(*plain, streams, lanes, work))
        if "any" in options[-1].modes:
            options += [_costed_layout(*way, streams, lanes, work) for way in ways]
    return min(options, key=lambda layout: layout.cost)
