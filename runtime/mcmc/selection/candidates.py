"""The plans worth trying for a model, each with a guess at the least that it could cost."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.conjugacy.families import Conjugate, scalar_conditionals
from bmodel.dsl.conjugacy.gaussian import may_be_gaussian
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.expr import postorder
from bmodel.dsl.ir.flow import read_by
from bmodel.dsl.ir.graph import Graph, Term, Unknown
from bmodel.dsl.ir.rows import Floats, Mask, ints
from bmodel.dsl.ir.steps import Assign, Call, Piece
from bmodel.dsl.reductions.censoring import integrate_censoring
from bmodel.dsl.reductions.cuts import cut_levels, is_cut
from bmodel.dsl.reductions.forward import draw_forward
from bmodel.dsl.reductions.hazards import Hazards, hazards_of, prediction_hazards_of
from bmodel.dsl.reductions.integration import (
    integrate_conjugate,
    integrate_gaussian,
    is_integrable,
)
from bmodel.dsl.reductions.log_scales import on_log_scales
from bmodel.dsl.reductions.summation import limit_to_ranges, sum_out, summable
from bmodel.dsl.reductions.transforms import as_differences
from bmodel.dsl.simplify.compression import compress_data
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.runtime.codegen.operations import cost_of, expand_primitives
from bmodel.runtime.mcmc.count_ranges import CountRanges, room_for
from bmodel.runtime.mcmc.plans import PINNABLE, Plan, gibbs_rules
from bmodel.runtime.mcmc.rules.claims import Declined
from bmodel.runtime.mcmc.rules.closed_form import gaussian_block
from bmodel.runtime.mcmc.rules.constrained import rank_moves
from bmodel.runtime.mcmc.rules.hamiltonian_block import HamiltonianBlock, gradient_obstacles
from bmodel.runtime.mcmc.rules.lines import metropolis_block
from bmodel.runtime.mcmc.selection.exact import exact_plan, solution_of

if TYPE_CHECKING:
    from bmodel.dsl.exact.solution import Solution

UNROLLED = 8
FEWEST_EFFECTS = 3
WIDEST_WINDOW = 400
FIRST_REPEATS = 4  # sweeps below a cut during warm-up, which then finds how many it takes
LARGEST_JOINT_MOVE = 20  # cells
# Operations in a density, and instructions for each further one, charged to each effective draw.
QUICK_TO_COMPILE, COMPILING_PER_DRAW = 450, 600


def unknown_pieces(graph: Graph) -> list[Term | Piece]:
    assigned = (piece for step in graph.steps if isinstance(step, Assign) for piece in step.pieces)
    return [piece for piece in (*graph.terms, *assigned) if not piece.value.known]


def work_of(graph: Graph) -> float:
    """A rough count of the instructions in one evaluation of the density."""
    total = sum(step.work for step in graph.steps if isinstance(step, Call))
    for piece in unknown_pieces(graph):
        total += 4 + sum(
            cost_of(node, 8) * (1 if node.uniform else -(-len(piece) // 8))
            for node in postorder(expand_primitives(piece.value))
        )
    return total


def compiling_of(graph: Graph) -> float:
    """A long gradient takes seconds to compile, which the draws of a long run must repay."""
    size = sum(len(postorder(expand_primitives(piece.value))) for piece in unknown_pieces(graph))
    return COMPILING_PER_DRAW * max(size - QUICK_TO_COMPILE, 0)


def floor_of(plan: Plan) -> float:
    """A hopeful guess at the instructions for one effective draw."""
    work, floor = work_of(plan.base), 0.0
    if plan.block:
        floor += (1.5 if plan.block.size < 30 else 6) * work + 40 * plan.block.size + 300
        floor += compiling_of(plan.base)
    for claim in plan.claims:
        for unknown in claim.unknowns:
            size = unknown.table.size
            if unknown.discrete:
                floor += (400 * size + work) / claim.period
            else:
                floor += (
                    40 * size + work / len(plan.claims) if claim.exact else 600 * size + 30 * work
                ) / claim.period
    return floor


def likely_cost(plan: Plan) -> float:
    """A small block comes near its floor. Other plans seldom do."""
    return floor_of(plan) * (1 if plan.block and plan.block.alone and plan.block.dense else 4)


def has_finite_total(graph: Graph) -> bool:
    """For a graph with no unknowns left."""
    return bool(
        np.isfinite(log_density(graph.terms, run_steps(graph.steps, graph.memory.values.copy())))
    )


class Planner:
    """Works in a copy of the model's memory, which all its plans share."""

    def __init__(self, graph: Graph, rewrites: bool, pins: Mapping[str, str]) -> None:
        self.model = graph
        self.plain = draw_forward(replace(graph, memory=graph.memory.copy()))
        self.plain.memory.lay_idle(
            read_by(graph.memory.size, (*graph.steps, *graph.terms, *graph.nodes))
        )
        self.pins = checked_pins(graph, pins)
        self.has_cut = any(map(is_cut, graph.steps))
        self.joint_normals = rewrites
        self.unsummed: list[Declined] = []
        self.rewrites = rewrites and not self.has_cut
        self.tidy = (
            simplify(integrate_censoring(self.plain), UNROLLED)
            if self.rewrites
            else simplify(self.plain)
        )
        informed = read_by(self.tidy.memory.size, (*self.tidy.terms, *self.tidy.steps))
        for unknown in self.tidy.unknowns:
            if (lost := ~informed[unknown.first] & np.isinf(unknown.upper - unknown.lower)).any():
                name = graph.memory.name(unknown.first[np.argmax(lost)])
                raise ModelError(
                    f"{name} has an improper prior, and no data bear on it", unknown.node.span
                )

    def free(self, unknowns: tuple[Unknown, ...] | list[Unknown]) -> list[Unknown]:
        return [each for each in unknowns if each.node.name not in self.pins]

    @cached_property
    def folded(self) -> Graph:
        return compress_data(self.tidy)

    @cached_property
    def hazards(self) -> Hazards | None:
        return hazards_of(self.model)

    @cached_property
    def prediction_hazards(self) -> Hazards | None:
        return prediction_hazards_of(self.model)

    @cached_property
    def solution(self) -> "Solution | None":
        return solution_of(self)

    def sum_out(self, graph: Graph) -> Graph | None:
        """If all is too much, the smallest plates stay: they tie the others together."""
        chosen = sorted(self.free(summable(graph)), key=len)
        for start in range(min(len(chosen), 3)):
            summed = sum_out(graph, chosen[start:])
            if isinstance(summed, Graph):
                return compress_data(simplify(summed, UNROLLED))
            self.unsummed += [Declined(each, "summing out", summed) for each in chosen[start:]]
        return None

    def integrate(self, original: Graph) -> Graph | None:
        graph = without_zero_sums(original)
        members: list[Unknown] = []
        best = None
        for unknown in sorted(
            filter(may_be_gaussian, self.free(graph.unknowns)), key=lambda each: -each.table.size
        ):
            if not isinstance(found := gaussian_block(graph, [*members, unknown]), Obstacle):
                # Small blocks are solved many at a time, which a shared parent would end.
                if (
                    best is None
                    or found[1].blocks
                    or (not best[1].blocks and found[1].work < 3 * best[1].work + 200)
                ):
                    members, best = [*members, unknown], found
        changed = best is not None
        if best:
            graph = compress_data(simplify(integrate_gaussian(graph, members, *best), 4 * UNROLLED))
        for unknown in self.free(graph.unknowns):
            if (
                unknown.scalar
                and not unknown.discrete
                and len(unknown) >= FEWEST_EFFECTS
                and not may_be_gaussian(unknown)
            ):
                current = [
                    each for each in graph.unknowns if np.array_equal(each.table, unknown.table)
                ]
                found_first = next(scalar_conditionals(graph, current[0])) if current else None
                if isinstance(found_first, Conjugate) and is_integrable(found_first):
                    graph, changed = (
                        compress_data(simplify(integrate_conjugate(graph, found_first), UNROLLED)),
                        True,
                    )
        return graph if changed else None

    def on_log_scales(self, graph: Graph, for_gibbs: bool) -> Graph:
        unknowns = [each for each in graph.unknowns if self.pins.get(each.node.name) != "conjugate"]
        return on_log_scales(graph, unknowns, for_gibbs)

    def for_gibbs(self, graph: Graph) -> Graph:
        return self.on_log_scales(without_zero_sums(graph), for_gibbs=True)

    def gibbs(self, graph: Graph, title: str) -> Plan:
        if self.has_cut:
            return self.in_levels(self.for_gibbs(graph), title)
        if "hmc" in self.pins.values() and (
            pinned := self.hamiltonian(graph, title, only_pinned=True)
        ):
            return pinned
        plan = Plan(title, self.for_gibbs(graph))
        plan.claim(gibbs_rules(self.joint_normals), plan.claim_fixed(self.pins, plan.base.unknowns))
        plan.claims += rank_moves(plan.base)
        return plan

    def in_levels(self, graph: Graph, title: str) -> Plan:
        """Gibbs sampling with cuts: one sweep of the top level, then many of each lower one."""
        level_of = cut_levels(graph)
        plan = Plan(title, graph)
        for level in range(level_of.max() + 1):
            own = graph.unknowns_but(graph.state[level_of[graph.state] != level])
            stage = self.one_level(graph, own, level)
            plan.block = plan.block or stage.block
            plan.claims += [replace(claim, level=level) for claim in stage.claims]
            plan.declined += stage.declined
            if level:
                plan.repeats.append(FIRST_REPEATS)
                plan.unsettled += [each.node.name for each in own]
        plan.claims += [
            replace(claim, period=1, level=level_of[claim.unknowns[0].first[0]])
            for claim in rank_moves(graph)
        ]
        return plan

    def one_level(self, graph: Graph, unknowns: Sequence[Unknown], level: int) -> Plan:
        stage = Plan("", graph)
        left = stage.claim_fixed(self.pins, unknowns)
        if pinned := [each for each in left if each.node.name in self.pins]:
            barred = gradient_obstacles(graph)[0]
            if level:
                barred = [(graph.mask(graph.state), Obstacle("it lies below a cut"))]
            for unknown in pinned:
                refuse_hmc(unknown, obstacles_to(unknown, barred))
            stage.block = HamiltonianBlock(graph, pinned, False, False)
            left = stage.without(left, pinned)
        stage.claim(gibbs_rules(self.joint_normals), left)
        smooth = [each for each in left if not each.discrete and each.geometry == "free"]
        size = sum(each.table.size for each in smooth)
        is_solved = len(stage.claims) == 1 and stage.claims[0].exact
        if level and not is_solved and 1 < size <= LARGEST_JOINT_MOVE:
            # One at a time, correlated parameters would need thousands of sweeps for each draw.
            stage.claim([metropolis_block], smooth)
        return stage

    def hamiltonian(
        self,
        graph: Graph,
        title: str,
        smooth_only: bool = False,
        only_pinned: bool = False,
        period: int = 1,
        interleaved: bool = False,
    ) -> Plan | None:
        """If `smooth_only`, unknowns in which the density may jump stay out of the block."""
        plan = Plan(title, graph, smooth_only=smooth_only)
        left, members = plan.claim_fixed(self.pins, graph.unknowns), list[Unknown]()
        (barred, doubtful), ranked = gradient_obstacles(graph), list(rank_moves(graph))
        for unknown in left:
            pinned = unknown.node.name in self.pins
            hazards = barred + doubtful if smooth_only and not pinned else barred
            obstacles = obstacles_to(unknown, hazards)
            if pinned:
                refuse_hmc(unknown, obstacles)
            if obstacles and not unknown.discrete:
                plan.declined.append(Declined(unknown, "Hamiltonian block", obstacles[0]))
            elif not obstacles and (pinned or not only_pinned):
                members.append(unknown)
        if not members or (
            smooth_only
            and not any(each.obstacle is why for each in plan.declined for _, why in doubtful)
        ):
            return None
        plan.block, left = (
            HamiltonianBlock(graph, members, self.rewrites, interleaved or bool(ranked)),
            left if interleaved else plan.without(left, members),
        )
        if not plan.block.size:
            return None
        plan.claim(gibbs_rules(self.joint_normals), left)
        plan.claims = [replace(claim, period=period) for claim in plan.claims] + ranked
        return plan

    def candidates(self) -> Iterator[Plan | None]:
        if not self.rewrites:
            yield self.gibbs(self.tidy, "Gibbs sampling, with no rewrites")
            return
        if exact := exact_plan(self):
            yield exact
            return
        summed = self.sum_out(self.tidy)
        start, how = (summed, "discrete nodes summed out, ") if summed else (self.folded, "")
        graphs = [(start, how)]
        if collapsed := self.integrate(start):
            graphs.insert(0, (collapsed, how + "conjugate effects integrated out, "))
        if summed and work_of(summed) > 10 * work_of(self.folded):
            graphs.append((self.folded, ""))
        for graph, done in graphs:
            if not graph.unknowns:
                # If the total is zero or infinite, a sampler will find out where the fault lies.
                if has_finite_total(graph):
                    yield Plan(done + "independent draws", graph)
                    return
            elif not all(each.discrete for each in graph.unknowns):
                scaled = self.on_log_scales(graph, for_gibbs=False)
                yield self.hamiltonian(scaled, done + "a Hamiltonian block")
                yield self.hamiltonian(
                    scaled, done + "a Hamiltonian block for what is smooth", smooth_only=True
                )
            elif graph is not self.folded:
                yield self.gibbs(graph, done + "Gibbs sampling")
        yield self.gibbs(self.folded, "Gibbs sampling")

    def interleaved(self, plan: Plan, cost: float) -> Plan | None:
        """Where trajectories diverge, add Gibbs sweeps: they enter narrow regions at any scale."""
        sweeps = self.gibbs(plan.base, "")
        period = int(np.clip(floor_of(sweeps) / cost * 4, 1, 30))
        title = f"{plan.title}, alternating with Gibbs sweeps"
        return self.hamiltonian(plan.base, title, period=period, interleaved=True)

    def with_count_ranges(self, highest: Floats) -> Plan | None:
        """Sum out counts that have no upper limit, given the highest value seen of each cell."""
        windows = []
        for unknown in self.free(self.tidy.unknowns):
            is_count = unknown.discrete and unknown.scalar and np.isfinite(unknown.lower).all()
            if is_count and len(unknown) >= FEWEST_EFFECTS and np.isinf(unknown.upper).all():
                widths = room_for(np.maximum(highest[unknown.first] - unknown.lower, 0))
                if (widths < WIDEST_WINDOW).all():
                    windows.append(CountRanges(unknown, ints(widths)))
        return self.in_count_ranges(windows) if windows else None

    def in_count_ranges(self, windows: list[CountRanges]) -> Plan | None:
        graph = self.tidy
        for each in windows:
            graph = limit_to_ranges(graph, each.counts, each.widths)
        if not (summed := self.sum_out(simplify(graph, UNROLLED))):
            return None
        title = "counts summed out in windows, a Hamiltonian block"
        plan = self.hamiltonian(self.on_log_scales(summed, for_gibbs=False), title, period=50)
        return plan and replace(plan, windows=windows)


def obstacles_to(unknown: Unknown, hazards: list[tuple[Mask, Obstacle]]) -> list[Obstacle]:
    """What keeps an unknown out of a Hamiltonian block."""
    obstacles = [reason for cells, reason in hazards if cells[unknown.cells].any()]
    if unknown.discrete:
        obstacles.append(Obstacle("it is discrete"))
    return obstacles


def refuse_hmc(pinned: Unknown, obstacles: list[Obstacle]) -> None:
    if obstacles:
        message = f"the sampler hmc cannot update {pinned.node.name}: {obstacles[0]}"
        raise ModelError(message, pinned.node.span)


def without_zero_sums(graph: Graph) -> Graph:
    constrained = [
        each for each in graph.unknowns if each.geometry == "sum_zero" and not each.scalar
    ]
    for unknown in constrained:
        graph = as_differences(graph, unknown)
    return simplify(graph) if constrained else graph


def checked_pins(graph: Graph, pins: Mapping[str, str]) -> dict[str, str]:
    names = {each.node.name for each in graph.unknowns}
    for name, sampler in pins.items():
        if name not in names:
            raise ModelError(
                f"cannot pin a sampler to {name}: "
                f"it is no unknown of the model.{did_you_mean(name, names)}"
            )
        if sampler not in (*PINNABLE, "hmc"):
            raise ModelError(
                f"there is no sampler {sampler}: choose from {', '.join(PINNABLE)} and hmc"
            )
    return dict(pins)
