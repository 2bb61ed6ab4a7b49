"""Making a plan for one of a model's reductions, with the updates that suit it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.conjugacy.factorials import counts_among
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.exact.refusal import NoExactAnswer
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.dsl.reductions.count_ranges import CountRanges
from bmodel.dsl.reductions.cuts import cut_levels
from bmodel.dsl.reductions.declined import Declined
from bmodel.dsl.reductions.fields import RULE
from bmodel.dsl.reductions.log_scales import on_log_scales
from bmodel.dsl.reductions.pipeline import Reductions, remove_zero_sums
from bmodel.dsl.reductions.relaxation import roomy_counts
from bmodel.dsl.reductions.whitening import whitener_of
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.runtime.mcmc.plans import PINNABLE, Plan, gibbs_rules
from bmodel.runtime.mcmc.rules.constrained import rank_moves
from bmodel.runtime.mcmc.rules.hamiltonian_block import HamiltonianBlock, gradient_obstacles
from bmodel.runtime.mcmc.rules.lines import metropolis_block
from bmodel.runtime.mcmc.rules.rounded_block import RoundedBlock
from bmodel.runtime.mcmc.rules.tied_counts import MOST_RARITY_BESIDE_BLOCK, tied_counts
from bmodel.runtime.mcmc.selection.costs import shape_of, sweep_cost

if TYPE_CHECKING:
    from bmodel.dsl.exact.solution import Solution  # slow to load, and seldom needed

IN_RANGES = "counts summed out in windows, a Hamiltonian block"
RANGE_MOVE_PERIOD = 50  # sweeps between the moves that take a count past its range
FIRST_REPEATS = 4  # sweeps below a cut during warm-up, which then finds how many it takes
LARGEST_JOINT_MOVE = 20  # cells
# Gibbs sweeps between trajectories take about a quarter of the work, and never come too seldom.
GIBBS_SHARE = 1 / 4
LONGEST_GIBBS_PERIOD = 30


class Candidates:
    """Makes plans from a model's reductions."""

    def __init__(
        self, reductions: Reductions, pins: Mapping[str, str], joint_normals: bool = True
    ) -> None:
        """`pins` has the update that the user chose for a node, by its name."""
        _check_pins(reductions.model, pins)
        self.reductions = reductions
        self.pins = pins
        self.rules = gibbs_rules(joint_normals)
        self.declined: list[Declined] = []  # by the reductions

    def exact(self, solution: "Solution") -> Plan | None:
        """Independent draws from the closed form, if it can be drawn from."""
        from bmodel.dsl.exact.draws import add_exact_draws  # it loads the exact solver

        with suppress(NoExactAnswer):
            graph = add_exact_draws(solution, self.reductions.compressed)
            return Plan("the exact posterior, independent draws", graph)
        return None

    def on_log_scales(self, graph: Graph, for_gibbs: bool) -> Graph:
        unknowns = [each for each in graph.unknowns if self.pins.get(each.node.name) != "conjugate"]
        return on_log_scales(graph, unknowns, for_gibbs)

    def gibbs(self, graph: Graph, title: str) -> Plan:
        """A plan with an update for each unknown, and no Hamiltonian block unless one is pinned."""
        if "hmc" in self.pins.values() and not self.reductions.has_cut:
            scaled = self.on_log_scales(graph, for_gibbs=False)
            if pinned := self.hamiltonian(scaled, title, only_pinned=True):
                return pinned
        plan = Plan(title, self.on_log_scales(remove_zero_sums(graph), for_gibbs=True))
        if self.reductions.has_cut:
            self._claim_by_levels(plan)
        else:
            plan.claim(self.rules, plan.claim_fixed(self.pins, plan.base.unknowns))
            plan.claims += rank_moves(plan.base)
        return plan

    def _claim_by_levels(self, plan: Plan) -> None:
        """Gibbs sampling with cuts: one sweep of the top level, then many of each lower one."""
        graph = plan.base
        level_of = cut_levels(graph)
        for level in range(level_of.max() + 1):
            own = graph.unknowns_but(graph.state[level_of[graph.state] != level])
            first = len(plan.claims)
            self._claim_level(plan, own, level)
            plan.claims[first:] = [replace(claim, level=level) for claim in plan.claims[first:]]
            if level:
                plan.repeats.append(FIRST_REPEATS)
                plan.unsettled += [each.node.name for each in own]
        for claim in rank_moves(graph):
            plan.claims.append(replace(claim, period=1, level=level_of[claim.unknowns[0].first[0]]))

    def _claim_level(self, plan: Plan, unknowns: Sequence[Unknown], level: int) -> None:
        graph = plan.base
        first = len(plan.claims)
        left = plan.claim_fixed(self.pins, unknowns)
        if pinned := [each for each in left if each.node.name in self.pins]:
            barred = gradient_obstacles(graph)[0]
            if level:
                barred = [(graph.mask(graph.state), Obstacle("it lies below a cut"))]
            for unknown in pinned:
                _refuse_hmc(unknown, _obstacles_to(unknown, barred))
            plan.block = HamiltonianBlock(graph, pinned, False, False)
            left = plan.without(left, pinned)
        plan.claim(self.rules, left)
        smooth = [each for each in left if not each.discrete and each.geometry == "free"]
        size = sum(each.table.size for each in smooth)
        is_solved = len(plan.claims) == first + 1 and plan.claims[first].exact
        if level and not is_solved and 1 < size <= LARGEST_JOINT_MOVE:
            # One at a time, correlated parameters would need thousands of sweeps for each draw.
            plan.claim([metropolis_block], smooth)

    def hamiltonian(
        self,
        graph: Graph,
        title: str,
        smooth_only: bool = False,
        only_pinned: bool = False,
        period: int = 1,
        interleaved: bool = False,
        whitened: bool = False,
    ) -> Plan | None:
        """A plan with a Hamiltonian block, and other updates once in `period` sweeps.

        If `smooth_only`, unknowns in which the density may jump stay out of the block, and there
        is no plan unless some do. If `interleaved`, the block's unknowns get Gibbs updates too.
        If `whitened`, there is no plan unless they have a latent field.
        """
        no_gradient, may_jump = gradient_obstacles(graph)
        if smooth_only and not any(cells[graph.state].any() for cells, _ in may_jump):
            return None
        plan = Plan(title, graph)
        left = plan.claim_fixed(self.pins, graph.unknowns)
        members = []
        for unknown in left:
            is_pinned = unknown.node.name in self.pins
            hazards = no_gradient + may_jump if smooth_only and not is_pinned else no_gradient
            obstacles = _obstacles_to(unknown, hazards)
            if is_pinned:
                _refuse_hmc(unknown, obstacles)
            if obstacles and not unknown.discrete:
                plan.declined.append(Declined(unknown, "Hamiltonian block", obstacles[0]))
            elif not obstacles and (is_pinned or not only_pinned):
                members.append(unknown)
        left_out = any(each.obstacle is why for each in plan.declined for _, why in may_jump)
        if not members or (smooth_only and not left_out):
            return None
        ranked = list(rank_moves(plan.base))
        is_shared = interleaved or bool(ranked)
        whitener = None
        if whitened:
            (jumps, _), _ = may_jump
            smooth = [each for each in members if not jumps[each.cells].any()]
            smooth = [u for u in smooth if u.node.name not in self.reductions.only_non_centred]
            if not (whitener := whitener_of(plan.base, smooth, plan.declined)):
                self.declined += [each for each in plan.declined if each.rule == RULE]
                return None
        non_centred = self.reductions.enabled
        plan.block = HamiltonianBlock(plan.base, members, non_centred, is_shared, whitener)
        if not plan.block.size:
            return None
        plan.claim(self.rules, left if interleaved else plan.without(left, members))
        plan.claims = [replace(claim, period=period) for claim in plan.claims] + ranked
        return plan

    def whitened(self, graph: Graph, title: str) -> Plan | None:
        """A plan whose Hamiltonian block whitens a latent field, if there is one."""
        return self.hamiltonian(self.on_log_scales(graph, for_gibbs=False), title, whitened=True)

    def interleaved(self, plan: Plan, cost: float) -> Plan | None:
        """The plan with Gibbs sweeps added, which enter narrow regions where trajectories diverge.

        `cost` is the plan's instructions for an effective draw.
        """
        if self.reductions.only_non_centred:
            return None
        sweep = sweep_cost(self.gibbs(plan.source, ""), shape_of(plan.source))
        period = int(np.clip(sweep / cost / GIBBS_SHARE, 1, LONGEST_GIBBS_PERIOD))
        title = f"{plan.title}, alternating with Gibbs sweeps"
        whitened = bool(plan.block and plan.block.moved.whitening)
        return self.hamiltonian(
            plan.source, title, period=period, interleaved=True, whitened=whitened
        )

    def with_large_counts(self, plain: Plan, title: str, typical: Floats) -> Plan | None:
        """A plan whose block also has the counts that are large at these values of the cells."""
        assert plain.block is not None
        plan = Plan(title, plain.source)
        graph = plan.base
        left = plan.without(plan.claim_fixed(self.pins, graph.unknowns), plain.block.unknowns)
        no_gradient, (jumps, _) = gradient_obstacles(graph)
        is_rough = np.any([cells for cells, _ in (*no_gradient, jumps)], axis=0)
        counts = counts_among(graph, left)
        roomy = roomy_counts(graph, counts, typical) if counts else []
        if smooth := [part for each in roomy for part in each.where(~is_rough[each.first])]:
            plan.block = RoundedBlock(graph, plain.block.unknowns, smooth)
            tied = partial(tied_counts, most_rarity=MOST_RARITY_BESIDE_BLOCK)
            plan.claim([tied, *self.rules], left)
            return plan
        return None

    def in_count_ranges(self, ranges: list[CountRanges]) -> Plan | None:
        """A plan that sums out counts over these ranges."""
        summed = self.reductions.sum_out_discrete(ranges)
        self.declined += summed.declined
        if not summed.changed:
            return None
        graph = self.on_log_scales(summed.graph, for_gibbs=False)
        if plan := self.hamiltonian(graph, IN_RANGES, period=RANGE_MOVE_PERIOD):
            plan.count_ranges = ranges
        return plan


def has_finite_total(graph: Graph) -> bool:
    """Whether a graph with no unknowns left has a finite log density."""
    values = run_steps(graph.steps, graph.memory.values.copy())
    return bool(np.isfinite(log_density(graph.terms, values)))


def _obstacles_to(unknown: Unknown, hazards: list[tuple[Mask, Obstacle]]) -> list[Obstacle]:
    """What keeps an unknown out of a Hamiltonian block."""
    obstacles = [reason for cells, reason in hazards if cells[unknown.cells].any()]
    if unknown.discrete:
        obstacles.append(Obstacle("it is discrete"))
    return obstacles


def _refuse_hmc(pinned: Unknown, obstacles: list[Obstacle]) -> None:
    if obstacles:
        message = f"the sampler hmc cannot update {pinned.node.name}: {obstacles[0]}"
        raise ModelError(message, pinned.node.span, code=Code.OPTION)


def _check_pins(model: Graph, pins: Mapping[str, str]) -> None:
    names = {each.node.name for each in model.unknowns}
    for name, sampler in pins.items():
        if name not in names:
            message = f"cannot pin a sampler to {name}: it is no unknown of the model."
            raise ModelError(message + did_you_mean(name, names), code=Code.OPTION)
        if sampler not in (*PINNABLE, "hmc"):
            message = f"there is no sampler {sampler}: choose from {', '.join(PINNABLE)} and hmc"
            raise ModelError(message, code=Code.OPTION)
