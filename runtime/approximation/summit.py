"""From a model to the mode of its parameters: by the climb of warm-up, and then to the very top."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from bmodel import clock
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.approximation.block import Block
from bmodel.runtime.approximation.laplace import Marginal
from bmodel.runtime.approximation.peaks import Peak, find_peak
from bmodel.runtime.mcmc.adaptation.stand_ins import fit_first_stand_ins
from bmodel.runtime.mcmc.chains import Runner
from bmodel.runtime.mcmc.initialisation.starter import Given, Starter
from bmodel.runtime.mcmc.modes.survey import survey
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.rules.hamiltonian_block import gradient_obstacles
from bmodel.runtime.posterior.posterior import Posterior

MOST_PARAMETERS = 2000  # whose covariance is a dense matrix
MOST_DENSE_EFFECTS = 1000  # that are no normal field
MOST_COMPARED = 4  # modes
USE_SAMPLING = "Sampling has no such limit."


@dataclass(frozen=True)
class Summit:
    """The highest mode that was found. The `marginal` is at it."""

    plan: Plan
    marginal: Marginal
    peak: Peak
    rivals: int  # other modes that have mass
    has_images: bool  # a symmetry, as of a mixture's labels, gives it exact mirror images

    def names_at(self, marked: Mask) -> list[str]:
        """The variables that have some of the marked parameters' coordinates."""
        return self._names_of(self.marginal.parameters[marked])

    @property
    def effect_names(self) -> list[str]:
        return self._names_of(self.marginal.effects)

    def _names_of(self, coordinates: Ints) -> list[str]:
        block = self.marginal.block
        cells = block.position[coordinates]
        plates = (each for each in block.moved.plates if np.isin(each.cells, cells).any())
        return list(dict.fromkeys(each.node.name for each in plates))

    @property
    def jumping(self) -> list[str]:
        """The variables in which the density may jump, which no gradient shows."""
        graph = self.plan.base
        jumps = [cells for cells, _ in gradient_obstacles(graph)[1]]
        rough = (each for each in graph.unknowns if any(cells[each.cells].any() for cells in jumps))
        return list(dict.fromkeys(each.node.name for each in rough))


def smooth_graph(reductions: Reductions) -> Graph:
    """The graph with its discrete unknowns summed out. It raises if that leaves no gradient."""
    if reductions.has_cut:
        message = "a model with cut() has no joint posterior, and so no mode"
        raise ModelError(message, hint=USE_SAMPLING, code=Code.UNSUPPORTED)
    graph = reductions.sum_out_discrete().graph
    no_gradient, _ = gradient_obstacles(graph)
    for unknown in graph.unknowns:
        reasons = [str(why) for cells, why in no_gradient if cells[unknown.cells].any()]
        if unknown.discrete:
            reasons = ["it is discrete, and cannot be summed out"]
        if reasons:
            message = f"no gradient leads to the mode of {unknown.node.name}: {reasons[0]}"
            raise ModelError(message, unknown.node.span, hint=USE_SAMPLING, code=Code.UNSUPPORTED)
    return graph


def fully_reduced(reductions: Reductions) -> Graph:
    """The smooth graph, less all that can be integrated out exactly."""
    return reductions.integrate_effects(
        reductions.use_covariances(smooth_graph(reductions)).graph
    ).graph


def with_parameters_kept(reductions: Reductions, effects: Collection[str]) -> Graph:
    """The smooth graph, less those effects that whitening would not suit and a closed form does."""
    graph = smooth_graph(reductions)
    keeping = copy.copy(reductions)
    keeping.kept = {each.node.name for each in graph.unknowns} - set(effects)
    graph = keeping.use_covariances(graph).graph
    keeping.kept |= {each.node.name for each in graph.unknowns if not _is_bounded(each)}
    if not keeping.removable(graph.unknowns):
        return graph
    return keeping.integrate_effects(graph).graph


def _is_bounded(unknown: Unknown) -> bool:
    return bool(np.isfinite(unknown.lower).any() or np.isfinite(unknown.upper).any())


def _check_sizes(block: Block, effects: Sequence[Unknown]) -> None:
    count = int(block.is_effect.sum())
    if block.size - count > MOST_PARAMETERS:
        message = (
            f"a normal approximation is for at most {MOST_PARAMETERS:,} parameters besides "
            f"random effects, but there are {block.size - count:,}"
        )
        raise ModelError(message, hint=USE_SAMPLING, code=Code.UNSUPPORTED)
    whitening = block.moved.whitening
    if count > MOST_DENSE_EFFECTS and not (whitening and len(whitening.coordinates) == count):
        names = listed(list(dict.fromkeys(each.node.name for each in effects)))
        message = (
            f"at most {MOST_DENSE_EFFECTS:,} effects can be integrated out unless they are "
            f"normal and enter linearly, but there are {count:,}, in {names}"
        )
        raise ModelError(message, hint=USE_SAMPLING, code=Code.UNSUPPORTED)


@np.errstate(all="ignore")  # a climb may try any point
def find_summit(
    posterior: Posterior,
    graph: Graph,
    effects: Collection[str],
    inits: Sequence[Given],
    jacobian: bool,
) -> Summit:
    """Find the mode of a graph that has unknowns, and make its coordinates the posterior's state.

    With the `jacobian` it is the mode of the coordinates, and else that of the unknowns themselves.
    """
    plan = Plan("a normal approximation", graph)
    members = [each for each in plan.base.unknowns if each.node.name in effects]
    plan.block = block = Block(plan.base, members)
    _check_sizes(block, members)

    settings = posterior.settings
    seed = np.random.SeedSequence(settings.seed)
    chains = [plan.new_chain(each) for each in seed.spawn(len(inits))]
    starter = Starter(posterior.bound, posterior.reductions, inits)
    starter.start(plan, chains, fresh=True)
    if not block.is_normal:
        fit_first_stand_ins(plan, chains)
    runner = Runner(settings.cores, clock.deadline())
    census = survey(plan, chains, starter, seed.spawn(1)[0], runner).census
    starts = [mode.values for mode in census.modes] if census else [chains[0].values]

    def top_from(start: Floats) -> tuple[Marginal, Peak]:
        start = start.copy()
        start[block.jacobian_switch] = jacobian
        marginal = Marginal(block, start)
        may_end_at_bound = block.is_bounded[marginal.parameters] & (not jacobian)
        peak = find_peak(marginal, marginal.point[marginal.parameters], may_end_at_bound)
        marginal(peak.point)
        return marginal, peak

    tops = map(top_from, starts[:MOST_COMPARED])
    marginal, peak = max(tops, key=lambda top: (top[1].is_smooth, top[1].height))
    posterior.target = plan.target.extended(plan.graph)
    posterior.workspaces = [marginal.values]
    has_images = bool(census and census.atlas and census.atlas.symmetries)
    return Summit(plan, marginal, peak, len(starts) - 1, has_images)
