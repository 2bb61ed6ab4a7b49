"""Counts that are summed together: each moves alone, and in pairs that keep a sum as it is.

Alone, survivors and recruits could hardly change places under a total that the data pin down.
"""

from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np

from bmodel.dsl.conjugacy.count_sums import Weights
from bmodel.dsl.conjugacy.factorials import CountDensity, counts_among
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Ints, first_rows, label_rows
from bmodel.dsl.ir.steps import Assign, Piece
from bmodel.runtime.codegen.compiler import kernel_of, program_for_cells
from bmodel.runtime.codegen.program import Instruction, forward
from bmodel.runtime.codegen.sites import SiteKernels, site_kernels
from bmodel.runtime.mcmc.rules.claims import Claim, Move
from bmodel.runtime.mcmc.samplers import counts as sampler
from bmodel.stdlib.native.compiled import task
from bmodel.stdlib.special import log_gamma

TITLE = "Metropolis steps, alone and in pairs that keep a total"
PARTNERS = 5  # the next members of a sum, with which each is paired
# Rough costs of a step, in instructions.
PER_STEP = 70
PER_SUM = 12
PER_GAMMA = 14
LEAST_ALLOWANCE = 3e5  # for the costlier lines in a sweep
MOST_RARITY = 12  # sweeps from one visit to such a line to the next
MOST_RARITY_BESIDE_BLOCK = 200  # if a Hamiltonian block moves the sums too


def _lines(members: Weights, counts: Ints) -> Weights:
    """By line and by count, the change in a step. Lines of a kind come together."""
    members = members.where(np.lexsort((members.columns, members.rows)))
    firsts, seconds, signs = [counts], [counts], [np.zeros_like(counts)]
    for gap in range(1, PARTNERS + 1):
        one = members.where(slice(None, -gap))
        other = members.where(slice(gap, None))
        cancels = (one.rows == other.rows) & (np.abs(one.values) == np.abs(other.values))
        firsts.append(one.columns[cancels])
        seconds.append(other.columns[cancels])
        signs.append(-np.sign(one.values * other.values)[cancels])
    first, second, sign = map(np.concatenate, (firsts, seconds, signs))
    kept = first_rows(label_rows([sign, second - first, first], len(first)))
    lines = np.arange(len(kept))
    parts = (
        Weights(lines, first[kept], np.ones_like(lines)),
        Weights(lines, second[kept], sign[kept]),
    )
    return Weights.joined(parts)


def _renumbered(lines: Weights) -> Weights:
    return lines._replace(rows=np.unique(lines.rows, return_inverse=True)[1])


class _LineSet:
    """Some lines, given by their changes in all sums, and the density along them."""

    def __init__(self, density: CountDensity, lines: Weights, keeps_pivots: bool) -> None:
        graph = density.rest
        self.graph = graph
        self.lines = _renumbered(lines)
        self.cells = np.sort(density.sums.cells)
        self.sums = np.searchsorted(self.cells, lines.columns)
        self.gammas = density.gammas()
        self.gamma_starts = np.searchsorted(self.gammas.cells, np.append(self.cells, np.inf))
        self.slopes = graph.memory.preset(np.zeros(len(self.cells)))
        self.refresh = forward(Flow([density.sums.step], graph.memory.size))
        if keeps_pivots:
            self.refresh += self._sloping(density.slopes + density.slopes_of_rest)
            self.rest = SiteKernels(graph, [], kernel_of(graph, []), False)
        else:
            self.refresh += self._sloping(density.slopes)
            self.rest = site_kernels(graph, self.lines.rows, self.lines.columns)
        self.has_rest = not keeps_pivots

    def _sloping(self, slopes: list[Piece]) -> list[Instruction]:
        """The program that adds up each sum's slopes."""
        graph = self.graph
        placed = tuple(
            Piece(self.slopes + np.searchsorted(self.cells, piece.cells), piece.value)
            for piece in slopes
        )
        step = Assign(placed, "add")
        steps = [*graph.steps, step]
        return program_for_cells(graph.memory, steps, graph.mask(step.cells), graph.unknowns)

    @property
    def cost(self) -> float:
        """Instructions for a visit to every line."""
        per_line = sampler.STEPS * PER_STEP
        if self.has_rest:
            per_line += (sampler.STEPS + 1) * int(self.rest.conditional.cost)
        entries = PER_SUM + PER_GAMMA * np.diff(self.gamma_starts)[self.sums]
        return float((self.lines.rows[-1] + 1) * per_line + sampler.STEPS * entries.sum())

    def move(self, rarity: int) -> Move:
        lines = self.lines
        count = lines.rows[-1] + 1
        lower, upper = self.graph.bounds()
        spans = np.full(count, np.inf)
        np.minimum.at(spans, lines.rows, upper[lines.columns] - lower[lines.columns])
        refresh = kernel_of(self.graph, [*self.refresh, *self.rest.refresh])
        job = task(
            sampler.move_counts,
            sampler.CountLines,
            refresh=refresh,
            rest=self.rest.conditional,
            has_rest=self.has_rest,
            stateful=self.rest.stateful,
            line_count=count,
            rarity=rarity,
            log_gammas=log_gamma(np.arange(sampler.TABULATED, dtype=float)),
            starts=np.searchsorted(lines.rows, np.arange(count + 1)),
            spans=np.where(spans < sampler.LONGEST_STEP, spans, 0),
            widths=self.graph.memory.preset(np.ones(count)),
            sums=self.sums,
            changes=lines.values,
            cells=self.cells,
            slopes=self.slopes,
            gamma_starts=self.gamma_starts,
            offsets=self.gammas.offsets,
            weights=self.gammas.weights,
        )
        return Move(job, refresh.cost + self.cost / rarity)


def _moves(density: CountDensity, tied: Ints, most_rarity: int) -> list[Move]:
    """The lines that keep all pivots, and as many of the costlier ones as take as long."""
    members = density.sums.members
    lines = _lines(members, tied).times(members.transposed())
    moves_pivot = np.bincount(lines.rows, density.pivots[lines.columns])[lines.rows] > 0
    moves = []
    if not moves_pivot.all():
        moves.append(_LineSet(density, lines.where(~moves_pivot), keeps_pivots=True).move(1))
    if moves_pivot.any():
        costly = _LineSet(density, lines.where(moves_pivot), keeps_pivots=False)
        allowance = max(moves[0].cost if moves else np.inf, LEAST_ALLOWANCE)
        moves.append(costly.move(int(np.clip(costly.cost / allowance, 1, most_rarity))))
    return moves


def tied_counts(
    graph: Graph, unknowns: Sequence[Unknown], most_rarity: int = MOST_RARITY
) -> Iterator[Claim]:
    """The rule that takes the counts which are in a sum with another."""
    counts = counts_among(graph, unknowns)
    if sum(map(len, counts)) < 2:
        return
    density = CountDensity(graph, counts)
    members = density.sums.members
    is_tied = graph.mask(members.columns[np.bincount(members.rows)[members.rows] > 1])
    if tied := tuple(part for each in counts for part in each.where(is_tied[each.first])):
        yield Claim(tied, TITLE, partial(_moves, density, np.flatnonzero(is_tied), most_rarity))
