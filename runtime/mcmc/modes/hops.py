"""The update that hops between modes, so that each gets its share of the draws."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.reductions.transforms import unconstrain
from bmodel.runtime.codegen.compiler import joint_density, kernel_of, program_for_cells
from bmodel.runtime.mcmc.chains import Chain, Update
from bmodel.runtime.mcmc.modes.weighing import Landscape, Mode
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.mcmc.samplers import hopping
from bmodel.runtime.statistics.covariance import covariance_root
from bmodel.stdlib.native.compiled import task

LARGEST_DENSE = 300  # coordinates
DRAWS_PER_DENSE = 3  # for each coordinate, without which a mode's correlations are ignored
REPEATS = 4  # of the hop, in each sweep
COST_PER_CELL = 60  # instructions
TRIALS = 200  # hops from each mode, which show whether any arrive


def shares_of(modes: Sequence[Mode]) -> Floats:
    """The estimated share of the mass that each has."""
    log_masses = np.array([mode.log_mass for mode in modes])
    masses = np.exp(log_masses - log_masses.max())
    return np.asarray(masses / masses.sum())


class Hopper:
    """Hops between some modes of a plan, in the coordinates that the workspace `tuning` gives.

    It works in `target`, which extends the plan's.
    """

    def __init__(self, landscape: Landscape, modes: Sequence[Mode], tuning: Floats) -> None:
        self.landscape = landscape
        plan = landscape.plan
        self.target = plan.target.extended()
        self.states = [landscape.retuned(mode.states, mode.values, tuning) for mode in modes]
        graph = replace(plan.graph, memory=self.target.memory)
        memory = graph.memory
        continuous = [each for each in graph.unknowns if not each.discrete]
        moved = unconstrain(graph, continuous)
        position = moved.position
        own_terms = tuple(term for term in moved.graph.terms if term not in graph.terms)
        wanted = graph.mask(*(each.cells for each in continuous))
        leaving = program_for_cells(memory, moved.graph.steps, wanted, ())
        leave = kernel_of(
            moved.graph, [*leaving, *joint_density(replace(moved.graph, terms=own_terms))]
        )
        enter = kernel_of(graph, program_for_cells(memory, moved.entry, graph.mask(position), ()))
        block = plan.block
        room = {
            "saved": memory.reserve(len(graph.state)),
            "whitened": memory.reserve(len(position)),
            "scores": memory.reserve(len(modes)),
            "counted": memory.preset(np.zeros(1)),
        }
        room["divergences"] = block.at["state"] + hmc.DIVERGENCES if block else room["counted"]
        settle = block.to_coordinates if block and not block.alone else kernel_of(graph, [])

        def points_of(states: Floats) -> Floats:
            return self.target.replay(enter, position, states[None], graph.state, carried=[tuning])[
                :, 0
            ].T

        points = [points_of(states) for states in self.states]
        is_dense = len(position) <= LARGEST_DENSE
        roots = np.array([_root(each, is_dense) for each in points])
        diagonals = np.diagonal(roots, axis1=1, axis2=2) if is_dense else roots
        switches, settings = self._switches()
        # The estimates may be far out, so each mode is proposed often.
        self._chances = (shares_of(modes) + 1 / len(modes)) / 2
        self.task = task(
            hopping.hop,
            hopping.Hops,
            enter=enter,
            leave=leave,
            density=plan.log_density,
            settle=settle,
            mode_count=len(modes),
            size=len(position),
            dense=is_dense,
            switch_count=len(switches),
            state_count=len(graph.state),
            position=position[0] if len(position) else 0,
            switches=switches,
            state=graph.state,
            lower=landscape.scales.lower,
            upper=landscape.scales.upper,
            chances=self._chances,
            means=[np.nan_to_num(each).mean(axis=0) for each in points],
            roots=roots,
            log_volumes=np.log(diagonals).sum(axis=1),
            settings=settings,
            **room,
        )
        self._cost = 2 * (plan.log_density.cost + leave.cost) + enter.cost + 2 * roots.size
        self._cost += COST_PER_CELL * len(graph.state)
        self._tuning = tuning

    def _switches(self) -> tuple[Ints, Floats]:
        """The discrete cells in which the modes differ, and each mode's usual values of them."""
        is_discrete = self.landscape.scales.is_discrete
        draws = [states[:, is_discrete] for states in self.states]
        usual = np.array([np.quantile(each, 0.5, axis=0, method="lower") for each in draws])
        spreads = np.max([each.std(axis=0) for each in draws], axis=0)
        differs = np.ptp(usual, axis=0) > 2.5 * spreads
        return self.landscape.cells[is_discrete][differs], usual[:, differs]

    @property
    def updates(self) -> list[Update]:
        return [Update(self.task, 1, self._cost)] * REPEATS

    def flows(self, chain: Chain) -> Floats:
        """The share of the hops from each mode to each that arrive, with the chain's stream."""
        cells = self.landscape.cells
        scales = self.landscape.scales
        values = self.target.workspace(self._tuning)
        chain.attach_stream(values)
        outlines = [scales.outline(states) for states in self.states]
        arrivals = []
        for states in self.states:
            starts = states[np.linspace(0, len(states) - 1, TRIALS).astype(int)]
            ends = np.empty_like(starts)
            for trial, start in enumerate(starts):
                values[cells] = start
                self.task(values)
                ends[trial] = values[cells]
            points = scales.free(ends[(ends != starts).any(axis=1)])
            nearest = np.argmax([each.fits(points) for each in outlines], axis=0)
            arrivals.append(np.bincount(nearest, minlength=len(outlines)))
        return np.asarray(arrivals / (TRIALS * self._chances))


def _root(points: Floats, is_dense: bool) -> Floats:
    """A root of the covariance of (draws, coordinates): a lower triangle, or else a diagonal."""
    points = np.nan_to_num(points)
    root = np.maximum(points.std(axis=0), 1e-100)
    is_telling = len(points) > DRAWS_PER_DENSE * points.shape[1] and np.ptp(points, axis=0).all()
    if is_dense and is_telling:
        root = covariance_root(points)
    return np.diag(root) if is_dense and root.ndim == 1 else root
