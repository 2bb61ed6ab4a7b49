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
from bmodel.dsl.ir.steps import IDENTITY, Assign, Call, Edges, Piece, Step
from bmodel.dsl.simplify.compression import is_costly
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.runtime.codegen.compiler import kernel_of, terms_moved_by
from bmodel.runtime.codegen.hoisting import Hoister
from bmodel.runtime.codegen.kernels import Kernel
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

MOST_PAIRS = 5_000_000
WIDE_SUM = 8


@dataclass(frozen=True)
class SiteKernels:
    """`refresh` brings the steps up to date, once before the sites are visited.

    With `stateful`, the last call of `conditional` for a site must be at the value that it keeps.
    """

    graph: Graph
    refresh: list[Instruction]
    conditional: Kernel
    stateful: bool

    @cached_property
    def refresher(self) -> Kernel:
        return kernel_of(self.graph, self.refresh)


class Blanket:
    """Which cells each site changes: in pairs, or as cells that `all` sites count as changing."""

    def __init__(self, graph: Graph, sites: Ints, cells: Ints) -> None:
        self.graph, self.count = graph, int(sites.max()) + 1
        self.sites, self.cells = sites, cells
        self.all = graph.mask()
        self.program: list[Instruction] = []
        self.after_refresh: list[Instruction] = []

    def reached(self, edges: list[Edges], count: int) -> tuple[Mask, Ints, Ints]:
        """The rows to run for every site, and the other (site, row) pairs."""
        fanout = np.bincount(self.cells, minlength=len(self.all))
        whole, pairs = np.zeros(count, dtype=bool), np.zeros(count)
        for sources, rows in edges:
            whole[rows[broadcast_rows(any_in_row(self.all[sources]), len(rows))]] = True
            pairs += np.bincount(
                rows, broadcast_rows(fanout[sources].sum(axis=1), len(rows)), count
            )
        whole |= (pairs > 0.6 * self.count) | ((pairs > 0) & (pairs[~whole].sum() > MOST_PAIRS))
        codes = []
        for sources, rows in edges:
            kept = np.flatnonzero(
                ~whole[rows] & broadcast_rows(any_in_row(fanout[sources] > 0), len(rows))
            )
            at, which = equal_pairs(broadcast_rows(sources, len(rows))[kept].ravel(), self.cells)
            codes.append(self.sites[which] * count + rows[kept[at // sources.shape[1]]])
        return whole, *np.divmod(distinct(concat_indices(codes)), count)

    def rows_of(self, piece: Piece) -> tuple[Mask, Ints, Ints]:
        return self.reached(
            [(sources, np.arange(len(piece))) for sources, _ in piece.edges], len(piece)
        )

    def changed(self, sites: Ints, cells: Ints) -> None:
        self.sites, self.cells = np.append(self.sites, sites), np.append(self.cells, cells)

    def add_rows(self, piece: Piece, combine: str = "") -> None:
        whole, sites, rows = self.rows_of(piece)
        self.program += [loop_of(part, "add" if combine else "") for part in piece.where(whole)]
        self.program += (
            [loop_of(piece.take(rows), "add" if combine else "", sites)] if len(rows) else []
        )
        if not combine:
            self.all[piece.cells[whole]] = True
            self.changed(sites, piece.cells[rows])

    def add_unit(self, step: Step, ranges: Ranges) -> None:
        """A call's row, or a reduction's cell, is recomputed as a whole."""
        heads = step.outputs if isinstance(step, Call) else step.cells
        place = np.zeros(len(self.all), dtype=np.int64)
        place[heads] = np.arange(len(heads))
        if isinstance(step, Assign) and self.add_running_sum(step, ranges):
            return
        whole, sites, rows = self.reached(
            [(sources, place[ends]) for sources, ends in step.edges], len(heads)
        )
        for part in step.only(self.graph.mask(heads[whole])):
            self.program += [*clearing(part), *blocks_of(part)]
            self.all[part.cells] = True
        if len(rows) and isinstance(step, Call):
            self.program.append(Calls(call := step.take(rows), sites))
            self.changed(np.repeat(sites, call.output_sizes), call.cells)
        elif len(rows) and isinstance(step, Assign):
            self.program.append(
                loop_of(Piece(heads[rows], data(IDENTITY[step.combine])), "", sites)
            )
            for piece in step.pieces:
                pairs, members = equal_pairs(heads[rows], piece.cells)
                self.program += (
                    [loop_of(piece.take(members), step.combine, sites[pairs])] if len(pairs) else []
                )
            self.changed(sites, heads[rows])

    def add_running_sum(self, step: Assign, ranges: Ranges) -> bool:
        """Update a wide linear predictor or count by the change in the site's own summands.

        `refresh` sums it afresh in each sweep, so rounding cannot build up.
        """
        if step.combine != "add" or sum(map(len, step.pieces)) < WIDE_SUM * len(step.cells):
            return False
        found = [(piece, *self.rows_of(piece)) for piece in step.pieces]
        for piece, whole, _, rows in found:
            if whole.any() or (len(rows) and not can_be_taken_back(piece, ranges)):
                return False
        touched = []
        for piece, _, sites, rows in (each for each in found if len(each[3])):
            before, value = self.graph.memory.allocate(len(piece)), take(piece.value, rows)
            self.after_refresh.append(loop_of(Piece(before, piece.value)))
            sinks = (
                Sink(load(piece.cells[rows]), value - load(before[rows]), "add"),
                Sink(load(before[rows]), value),
            )
            self.program.append(Loop(len(rows), sinks, sites))
            touched.append(sites * len(self.all) + piece.cells[rows])
        sites, cells = np.divmod(distinct(concat_indices(touched)), len(self.all))
        everywhere = np.bincount(cells, minlength=len(self.all)) > 0.6 * self.count
        self.all |= everywhere
        self.changed(sites[~everywhere[cells]], cells[~everywhere[cells]])
        return True


def can_be_taken_back(summand: Piece, ranges: Ranges) -> bool:
    """An indicator can. A summand that may be huge or infinite would leave its rounding behind."""
    if any(sources.shape[1] > 1 for sources, _ in summand.edges):
        return False
    low, high, whole = ranges.of(summand.value)
    if is_costly(summand.value):
        return bool(whole and np.all(low >= 0) and np.all(high <= 1))
    return whole or not coefficient(summand.value)[0].uniform


def site_kernels(graph: Graph, sites: Ints, cells: Ints) -> SiteKernels:
    """Site sites[i] has the cell cells[i]. The conditional's argument is a site."""
    memory = graph.memory
    outputs = [addend(term) for term in terms_moved_by(graph, cells)]
    steps = steps_for(graph.steps, read_by(memory.size, outputs))
    passing = [step for step in steps if not getattr(step, "barrier", False)]
    moving = Flow(passing, memory.size).below(graph.mask(cells))
    hoister = Hoister(memory, moving, share=sites.max() == 0)
    outputs = hoister.all(outputs)
    steps, passing = [*steps, *hoister.steps], [*passing, *hoister.steps]
    flow: Flow[Step] = Flow(passing, memory.size)
    flow = Flow(restrict_steps(passing, flow.below(graph.mask(cells))), memory.size)
    blanket, ranges = (
        Blanket(graph, sites, cells),
        Ranges(
            memory, graph.unknowns, steps_for(steps, graph.mask(*(s.cells for s in flow.units)))
        ),
    )
    for group in flow.groups:
        step = group.units[0]
        if group.links:
            blanket.program += forward(Flow(group.units, memory.size))
            blanket.all[concat_indices(unit.cells for unit in group.units)] = True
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
