"""The order in which a loop runs its rows, chosen so that it can be vectorised.

Rows are cut into segments. Within one, each column of addresses stays the same, or counts up by
one, or must be gathered. Columns that differ by a constant are one stream.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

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
LINES_PER_INSTRUCTION = 1.5  # of those costs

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
    lengths: Ints  # of the segments
    blocks: int
    cost: float  # in instructions
    extra_lines: float  # of code, that its vectors need to load and store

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
    edges = np.concatenate([[True], breaks, [True]]).nonzero()[0]
    lengths = _gaps(edges)
    modes = tuple(_mode_of(_gaps(stream.offsets[order])[~breaks]) for stream in streams)
    per_block = PER_VECTOR_BLOCK if lanes > 1 else 0.0
    per_segment: float = PER_SEGMENT
    for stream, mode in zip(streams, modes, strict=True):
        block_load, segment_load = _load_costs(mode, lanes)
        block_store, segment_store = _store_costs(mode, lanes)
        per_block += stream.reads * block_load + stream.writes * block_store
        per_segment += stream.reads * segment_load + stream.writes * segment_store
    blocks = int((-(-lengths // lanes)).sum())
    cost = float(blocks * (per_block + work) + len(lengths) * per_segment)
    extra_lines = LINES_PER_INSTRUCTION * (per_block + per_segment) if lanes > 1 else 0
    return Layout(order, edges[:-1], modes, lanes, lengths, blocks, cost, extra_lines)


def _gaps(numbers: Ints) -> Ints:
    """As `np.diff`, in a quarter of its time on a short array."""
    return numbers[1:] - numbers[:-1]


def _orders(streams: Sequence[Stream], stages: Ints) -> Iterator[tuple[Ints, Mask]]:
    """Ways to sort the rows and to cut them. Stages always stay apart, and in order."""
    count = len(stages)
    plain = np.argsort(stages, kind="stable")
    yield plain, _gaps(stages[plain]) != 0
    for stream in sorted(streams, key=lambda each: -each.reads - 2 * each.writes)[:MOST_TRIED]:
        codes, distinct = dense_rank(stream.offsets)
        key = stages * distinct + codes
        order = np.argsort(key, kind="stable")
        changes = _gaps(key[order]) != 0
        if 2 * changes.sum() < count:
            yield order, changes
        if distinct > 2:
            # Each segment takes one row from each run of equal addresses.
            run_edges = np.flatnonzero(np.concatenate([[True], changes, [True]]))
            _, rank = expand_counts(_gaps(run_edges))
            order = order[np.argsort(stages[order] * (rank.max() + 1) + rank, kind="stable")]
            yield order, (_gaps(stream.offsets[order]) != 1) | (_gaps(stages[order]) != 0)


class Body(NamedTuple):
    """What a loop computes, apart from loading and storing."""

    vector_work: float  # in instructions, for a block of rows
    scalar_work: float  # for a single row
    vector_lines: float  # of code, that only vectors need


def best_layout(
    streams: Sequence[Stream], stages: Ints, lanes: int, body: Body, line_price: float
) -> Layout:
    """The cheapest layout, if each line of code to compile adds so many instructions to a run."""
    ways = _orders(streams, stages)
    plain = next(ways)
    scalar = _costed_layout(*plain, streams, 1, body.scalar_work)
    outlay = line_price * body.vector_lines
    # Two rows gain little from a vector, whose load must wait for any numbers just stored there.
    if lanes == 1 or scalar.cost <= outlay or scalar.lengths.max() <= 2:
        return scalar
    options = [_costed_layout(*plain, streams, lanes, body.vector_work)]
    if "any" in options[0].modes:
        options += [_costed_layout(*way, streams, lanes, body.vector_work) for way in ways]

    def price(layout: Layout) -> float:
        return layout.cost + line_price * layout.extra_lines + outlay

    best = min(options, key=price)
    return best if price(best) < scalar.cost else scalar
