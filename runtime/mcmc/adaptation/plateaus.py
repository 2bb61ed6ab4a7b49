"""Moves onto the plateau that a vague prior leaves where a likelihood has a limit at a bound.

On the log scale, dgamma(0.001, 0.001) is flat for a thousand units below the peak. A likelihood
that is small there but not zero gives that stretch real mass, which local steps seldom enter.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from bmodel.dsl.ir.graph import Unknown
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.reductions.log_scales import is_log_scale
from bmodel.runtime.mcmc.adaptation.mixture_hops import SHARING, add_hops, can_hop
from bmodel.runtime.mcmc.adaptation.outcome import Outcome
from bmodel.runtime.mcmc.chains import Runner, Update
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules.lines import LineSet, line_moves
from bmodel.runtime.mcmc.samplers import slicing
from bmodel.runtime.recording import NO_CELLS, Recorder
from bmodel.stdlib.native.tasks import aligned_copy

FAR = 50.0  # a log or a logit at which a likelihood has reached its limit
STEEPEST = 0.4  # fall of the log density for each unit. The tail of dbeta(1/2, 1/2) is ordinary
DEEPEST = 30.0  # below the chains' log density: a deeper plateau has no mass, however long it is
PROBED_CELLS = 16  # of each plate, which stand for all of it
SWEEPS = 200  # to settle the other coordinates on a plateau, and as many again to see them
LEAST_DRAWS = 50  # to fit a proposal to


@dataclass(frozen=True)
class Plateau:
    """A tail of one log-scale coordinate, along which the log density falls only slowly."""

    unknown: Unknown
    cell: int
    far: float  # a value of the cell that lies on it
    slope: float  # the fall for each unit further out


def add_plateau_moves(outcome: Outcome, runner: Runner) -> None:
    """Add updates that reach the plateaus of a warmed-up plan, if it has any."""
    plan = outcome.plan
    plateaus = list(_find_plateaus(plan, outcome.chains[0].values))
    if plateaus and can_hop(plan):
        plateaus = _add_hops(outcome, plateaus, runner)
    else:
        plateaus = [each for each in plateaus if _is_in_reach(outcome, each)]
    if plateaus:
        _add_long_moves(outcome, list(dict.fromkeys(each.unknown for each in plateaus)))
        _run_on(outcome, runner)  # so that the chains are on them by their mass


def _find_plateaus(plan: Plan, values: Floats) -> Iterator[Plateau]:
    probe = aligned_copy(values)
    for unknown in filter(is_log_scale, plan.graph.unknowns):
        stride = 1 + len(unknown.cells) // PROBED_CELLS
        for cell, far in product(unknown.cells[::stride], (-FAR, FAR)):
            probe[cell] = far
            height = plan.log_density(probe)
            probe[cell] = 2 * far
            slope = (height - plan.log_density(probe)) / FAR
            probe[cell] = values[cell]
            if 0 < slope < STEEPEST:
                yield Plateau(unknown, cell, far, slope)


def _is_in_reach(outcome: Outcome, plateau: Plateau) -> bool:
    """Whether a move of its coordinate alone could take some chain onto the plateau."""
    plan = outcome.plan
    for chain in outcome.chains:
        probe = aligned_copy(chain.values)
        least = plan.log_density(probe) - DEEPEST
        probe[plateau.cell] = plateau.far
        if plan.log_density(probe) > least:
            return True
    return False


def _add_hops(outcome: Outcome, plateaus: list[Plateau], runner: Runner) -> list[Plateau]:
    """Hop between the peak and the plateaus that have mass, and return those.

    Once the other nodes have made up for the one at its bound, a plateau is a mode of its own.
    """
    explored = dict(_explore(outcome, plateaus))
    if explored:
        cells = outcome.plan.graph.state
        draws = _run_on(outcome, runner, cells)
        own = np.isin(cells, [each.cell for each in explored])
        at_peak = (np.abs(draws[own]) < FAR / 2).all(axis=0)
        peak = draws[:, at_peak] if at_peak.sum() >= LEAST_DRAWS else draws
        add_hops(outcome, cells, [peak, *explored.values()])
    return list(explored)


def _explore(outcome: Outcome, plateaus: list[Plateau]) -> Iterator[tuple[Plateau, Floats]]:
    """Each plateau that is not too deep, with draws on it as (coordinates, draws)."""
    plan = outcome.plan
    chain = outcome.chains[0]
    cells = plan.graph.state
    target = plan.target.extended(plan.graph)
    held = target.memory.preset(np.zeros(len(cells)))
    lines = LineSet.along_cells(cells, np.full(len(cells), slicing.STRAIGHT))
    (move,) = line_moves(target.graph, lines, done=held)
    for plateau in plateaus:
        values = target.workspace(chain.values)
        chain.attach_stream(values)
        least = plan.log_density(values) - DEEPEST
        place = cells.tolist().index(plateau.cell)
        values[plateau.cell] = plateau.far
        values[held + place] = 1
        draws = np.empty((len(cells), 2 * SWEEPS))
        for sweep in range(2 * SWEEPS):
            move.task(values, sweep + 1)
            draws[:, sweep] = values[cells]
        draws[place] = np.sign(plateau.far) * chain.rng.exponential(1 / plateau.slope, 2 * SWEEPS)
        if plan.log_density(values) > least:
            yield plateau, draws[:, SWEEPS:]


def _add_long_moves(outcome: Outcome, unknowns: list[Unknown]) -> None:
    """Give each of their coordinates a slice update that spans all magnitudes."""
    plan = outcome.plan
    cells = concat_indices(unknown.cells for unknown in unknowns)
    plan.target = plan.target.extended()
    graph = replace(plan.graph, memory=plan.target.memory)
    lines = LineSet.along_cells(cells, np.full(len(cells), slicing.STRETCHED))
    (move,) = line_moves(graph, lines)
    outcome.add_updates([Update(move.task, 1, move.cost)])
    names = ", ".join(dict.fromkeys(unknown.node.name for unknown in unknowns))
    plan.title += f", with long moves toward the bounds of {names}"


def _run_on(outcome: Outcome, runner: Runner, cells: Ints = NO_CELLS) -> Floats:
    """Run the chains a little longer, and return their draws of the cells as (cells, draws)."""
    recorder = Recorder(outcome.plan.log_density, cells)
    batch = runner.advance(outcome.chains, outcome.schedule, recorder, SHARING)
    outcome.sweeps += SHARING
    return np.hstack(list(batch.columns))
