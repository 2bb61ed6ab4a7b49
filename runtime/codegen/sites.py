"""A kernel for the log full conditional of one site at a time.

A site is a number or a small block. Its kernel recomputes the deterministic rows that the site
feeds, and sums the rows of the terms that they reach.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.expr import coefficient, data, load, take
from bmodel.dsl.ir.flow import Flow, read_by, restrict_steps, steps_for
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import (
    Ints,
    Mask,
    any_in_row,
    broadcast_rows,
    concat_indices,
    distinct,
    equal_pairs,
)
from bmodel.dsl.ir.steps import IDENTITY, Assign, Call, Combine, Edges, Piece, Step, is_cut
from bmodel.dsl.simplify.compression import is_costly
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.runtime.codegen.compiler import kernel_of, terms_moved_by
from bmodel.runtime.codegen.hoisting import Hoister
from bmodel.runtime.codegen.kernels import Kernel
from bmodel.runtime.codegen.partial_sums import partial_sums
from bmodel.runtime.codegen.program import (
    Calls,
    Instruction,
    Loop,
    Sink,
    addend,
    blocks_of,
    clearing,
    forward,
    loop_of,
)

MOST_PAIRS = 5_000_000  # of a site and a row, that are listed
COMMON_SHARE = 0.6  # of the sites: a row that more of them reach is run for all
WIDE_SUM = 8  # summands, from which a sum is updated instead of recomputed


@dataclass(frozen=True)
class SiteKernels:
    """What a sampler needs to visit some sites."""

    graph: Graph
    refresh: list[Instruction]  # brings the steps up to date, once before the sites are visited
    conditional: Kernel  # its argument is a site
    stateful: bool  # the last call of `conditional` for a site must be at the value that it keeps

    @cached_property
    def refresher(self) -> Kernel:
        return kernel_of(self.graph, self.refresh)


class _Blanket:
    """The sites' Markov blankets, and the program that recomputes them.

    It grows step by step. Site `sites[i]` changes the cell `cells[i]`.
    """

    def __init__(self, graph: Graph, sites: Ints, cells: Ints) -> None:
        self.graph = graph
        self.count = int(sites.max()) + 1
        self.sites = sites
        self.cells = cells
        self.common = graph.mask()  # the cells that every site counts as changing
        self.program: list[Instruction] = []
        self.after_refresh: list[Instruction] = []

    def _reached(self, edges: list[Edges], count: int) -> tuple[Mask, Ints, Ints]:
        """The rows to run for every site, and the other (site, row) pairs."""
        fanout = np.bincount(self.cells, minlength=len(self.common))
        whole = np.zeros(count, dtype=bool)
        pairs = np.zeros(count)
        for sources, rows in edges:
            whole[rows[broadcast_rows(any_in_row(self.common[sources]), len(rows))]] = True
            pairs += np.bincount(
                rows, broadcast_rows(fanout[sources].sum(axis=1), len(rows)), count
            )
        whole |= (pairs > COMMON_SHARE * self.count) | (
            (pairs > 0) & (pairs[~whole].sum() > MOST_PAIRS)
        )
        codes = []
        for sources, rows in edges:
            kept = np.flatnonzero(
                ~whole[rows] & broadcast_rows(any_in_row(fanout[sources] > 0), len(rows))
            )
            at, which = equal_pairs(broadcast_rows(sources, len(rows))[kept].ravel(), self.cells)
            codes.append(self.sites[which] * count + rows[kept[at // sources.shape[1]]])
        return whole, *np.divmod(distinct(concat_indices(codes)), count)

    def _rows_of(self, piece: Piece) -> tuple[Mask, Ints, Ints]:
        return self._reached(
            [(sources, np.arange(len(piece))) for sources, _ in piece.edges], len(piece)
        )

    def _mark_changed(self, sites: Ints, cells: Ints) -> None:
        self.sites = np.append(self.sites, sites)
        self.cells = np.append(self.cells, cells)

    def add_rows(self, piece: Piece, combine: Combine = "") -> None:
        """Recompute those rows of a piece that each site reaches."""
        whole, sites, rows = self._rows_of(piece)
        self.program += [loop_of(part, combine) for part in piece.where(whole)]
        if len(rows):
            self.program.append(loop_of(piece.take(rows), combine, sites))
        if not combine:
            self.common[piece.cells[whole]] = True
            self._mark_changed(sites, piece.cells[rows])

    def add_unit(self, step: Step, ranges: Ranges) -> None:
        """Recompute those of a call's rows, or of a sum's cells, that each site reaches."""
        heads = step.outputs if isinstance(step, Call) else step.cells
        place = np.zeros(len(self.common), dtype=np.int64)
        place[heads] = np.arange(len(heads))
        if isinstance(step, Assign) and self._add_wide_sum(step, ranges):
            return
        whole, sites, rows = self._reached(
            [(sources, place[ends]) for sources, ends in step.edges], len(heads)
        )
        for part in step.only(self.graph.mask(heads[whole])):
            self.program += [*clearing(part), *blocks_of(part)]
            self.common[part.cells] = True
        if len(rows) and isinstance(step, Call):
            call = step.take(rows)
            self.program.append(Calls(call, sites))
            self._mark_changed(np.repeat(sites, call.output_sizes), call.cells)
        elif len(rows) and isinstance(step, Assign):
            self.program.append(
                loop_of(Piece(heads[rows], data(IDENTITY[step.combine])), "", sites)
            )
            for piece in step.pieces:
                pairs, members = equal_pairs(heads[rows], piece.cells)
                if len(pairs):
                    self.program.append(loop_of(piece.take(members), step.combine, sites[pairs]))
            self._mark_changed(sites, heads[rows])

    def _add_wide_sum(self, step: Assign, ranges: Ranges) -> bool:
        """Update a wide sum or product from the site's own terms alone, if there is a way."""
        term_count = sum(map(len, step.pieces))
        if term_count < WIDE_SUM * len(step.cells):
            return False
        found = [(piece, *self._rows_of(piece)) for piece in step.pieces]
        common_count = sum(whole.sum() for _, whole, _, _ in found)
        own = [piece for piece, _, _, rows in found if len(rows)]
        is_linear = step.combine == "add" and all(_can_be_taken_back(x, ranges) for x in own)
        if is_linear and not common_count:
            self._add_running_sum(found)
            return True
        keeps_order = any(piece.value.op == "written" for piece in step.pieces)
        if keeps_order or WIDE_SUM * common_count > term_count:
            return False
        return self._add_partial_sums(step)

    def _add_partial_sums(self, step: Assign) -> bool:
        """Store the terms, as of a sum of kernels, and redo the sums above those that change."""
        pieces = partial_sums(self.graph.memory, step)
        if pieces is None:
            return False
        self.common = self.graph.mask(np.flatnonzero(self.common))
        for piece in pieces:
            self.add_rows(piece)
        self.after_refresh += map(loop_of, pieces)
        return True

    def _add_running_sum(self, found: list[tuple[Piece, Mask, Ints, Ints]]) -> None:
        """Update a linear predictor or a count by the change in the site's own summands.

        `refresh` sums it afresh in each sweep, so rounding cannot build up.
        """
        touched = []
        for piece, _, sites, rows in (each for each in found if len(each[3])):
            before = self.graph.memory.allocate(len(piece))
            value = take(piece.value, rows)
            self.after_refresh.append(loop_of(Piece(before, piece.value)))
            sinks = (
                Sink(load(piece.cells[rows]), value - load(before[rows]), "add"),
                Sink(load(before[rows]), value),
            )
            self.program.append(Loop(len(rows), sinks, sites))
            touched.append(sites * len(self.common) + piece.cells[rows])
        sites, cells = np.divmod(distinct(concat_indices(touched)), len(self.common))
        everywhere = np.bincount(cells, minlength=len(self.common)) > COMMON_SHARE * self.count
        self.common |= everywhere
        self._mark_changed(sites[~everywhere[cells]], cells[~everywhere[cells]])


def _can_be_taken_back(summand: Piece, ranges: Ranges) -> bool:
    """Whether a running sum stays accurate when this summand is subtracted from it again.

    An indicator does. A summand that may be huge or infinite would leave its rounding behind.
    """
    if any(sources.shape[1] > 1 for sources, _ in summand.edges):
        return False
    low, high, whole = ranges.of(summand.value)
    if is_costly(summand.value):
        return bool(whole and np.all(low >= 0) and np.all(high <= 1))
    return whole or not coefficient(summand.value)[0].uniform


def site_kernels(graph: Graph, sites: Ints, cells: Ints) -> SiteKernels:
    """The kernels of some sites, where site `sites[i]` has the cell `cells[i]`."""
    memory = graph.memory
    outputs = [addend(term) for term in terms_moved_by(graph, cells)]
    steps = steps_for(graph.steps, read_by(memory.size, outputs))
    passing = [step for step in steps if not is_cut(step)]
    moving = Flow(passing, memory.size).below(graph.mask(cells))
    hoister = Hoister(memory, moving, share=sites.max() == 0)
    outputs = hoister.hoist_all(outputs)
    steps = [*steps, *hoister.steps]
    passing = [*passing, *hoister.steps]
    flow: Flow[Step] = Flow(passing, memory.size)
    flow = Flow(restrict_steps(passing, flow.below(graph.mask(cells))), memory.size)
    blanket = _Blanket(graph, sites, cells)
    recomputed = graph.mask(*(step.cells for step in flow.units))
    ranges = Ranges(memory, graph.unknowns, steps_for(steps, recomputed))
    for group in flow.groups:
        step = group.units[0]
        if group.links:
            blanket.program += forward(Flow(group.units, memory.size))
            blanket.common[concat_indices(unit.cells for unit in group.units)] = True
        elif isinstance(step, Assign) and not step.combine:
            for piece in step.pieces:
                blanket.add_rows(piece)
        else:
            blanket.add_unit(step, ranges)
    stateful = bool(blanket.program)
    for piece in outputs:
        blanket.add_rows(piece, "add")
    refresh = [*forward(Flow(steps, memory.size)), *blanket.after_refresh]
    return SiteKernels(graph, refresh, kernel_of(graph, blanket.program, blanket.count), stateful)
