"""Warming up the most promising plans, and keeping the one whose effective draws cost least."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.reductions.recovery import recovery_phases
from bmodel.runtime.mcmc.adaptation.mode_hops import can_hop, complete_with_hops
from bmodel.runtime.mcmc.adaptation.warmup import BlockWarmUp, Budget, Outcome, WarmUp
from bmodel.runtime.mcmc.chains import Chain, Runner
from bmodel.runtime.mcmc.initialisation.scouting import heavy_modes, modes_of, move_to
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.selection.candidates import (
    Planner,
    floor_of,
    has_finite_total,
    likely_cost,
)

MARGIN = 1.5  # by which a plan must be able to win, to be worth its warm-up
CHEAP_ENOUGH = 2500  # instructions for an effective draw, below which no other plan is tried
SHORTEST_COMPARED = 200


@dataclass
class Trial:
    """The plan in use, and all that were tried."""

    best: Outcome
    tried: list[Outcome] = field(default_factory=list)


def carry_over(source: Outcome, planner: Planner, chains: list[Chain]) -> None:
    """Give the chains a draw of the model's own unknowns from a plan that has warmed up."""
    cells = planner.tidy.state
    phases = recovery_phases(source.plan.graph, cells)
    for chain, settled in zip(chains, source.chains, strict=True):
        values: Floats = settled.catch_up(planner.tidy.memory).copy()
        values[0] = chain.catch_up(planner.tidy.memory)[0]
        for steps, _ in phases:
            run_steps(steps, values)
        chain.values[cells] = values[cells]


def warm_up_of(
    plan: Plan,
    runner: Runner,
    rng: np.random.Generator,
    chains: list[Chain],
    may_restart: bool = False,
) -> WarmUp:
    if plan.block:
        return BlockWarmUp(plan, chains, runner, rng, may_restart)
    return WarmUp(plan, chains, runner, may_restart)


@np.errstate(all="ignore")  # a chain may be anywhere, even at infinity
def choose_plan(
    planner: Planner,
    seed: np.random.SeedSequence,
    chain_count: int,
    start: Starter,
    runner: Runner,
    warmup: int | None,
    may_restart: bool,
) -> Trial:
    """`start(plan, chains, fresh)` gives chains a valid state, from their own unless fresh."""
    queue, tried = sorted(filter(None, planner.candidates()), key=likely_cost), list[Outcome]()
    compared = planner.rewrites and (warmup is None or warmup >= SHORTEST_COMPARED)
    moved = 0
    while queue and (compared or not tried):
        plan, best = queue.pop(0), min(tried, key=lambda each: each.score, default=None)
        may_stall = compared and not best and any(not each.block for each in queue)
        if best and (floor_of(plan) * MARGIN > best.score or best.score < CHEAP_ENOUGH):
            continue
        if plan.smooth_only and any(each.smooth and each.plan.base is plan.base for each in tried):
            continue
        own_seed, *seeds = seed.spawn(chain_count + 1)
        chains = [Chain(each) for each in seeds]
        if not plan.graph.unknowns and has_finite_total(plan.graph):
            return Trial(Outcome(plan, chains, plan.schedule(), cost=0), tried)
        if best:
            carry_over(best, planner, chains)
        start(plan, chains, best is None)
        rng = np.random.default_rng(own_seed)
        warm_up = partial(warm_up_of, plan, runner, rng)
        # Below a cut no one density is the target, so modes cannot be weighed.
        may_scout = best is None and warmup != 0 and not planner.has_cut
        if may_scout and (scouts := start.scouts(plan, own_seed)):
            found = modes_of([warm_up([each]) for each in (*chains, *scouts)])
            modes = heavy_modes(found)
            if len(modes) > 1 and can_hop(plan):
                # Steps that suit the narrowest mode diverge in none, and hops serve the wider.
                move_to(chains, found[:chain_count], [min(modes, key=lambda mode: mode.entropy)])
                outcome = complete_with_hops(warm_up(chains), warmup, [m.draws for m in modes])
                return Trial(outcome, [outcome])
            moved = move_to(chains, found[:chain_count], modes)
        warming = warm_up(chains, may_restart and planner.rewrites)
        warming.outcome.restarts = moved
        outcome = warming.complete(
            warmup, compared, Budget(best.score if best else np.inf, may_stall, len(tried))
        )
        if outcome.stalled:
            queue = sorted([plan, *queue], key=lambda each: each.block is not None)
            continue
        tried.append(outcome)
        queue[:0] = filter(None, suggested_by(tried, planner) if compared else ())
    return Trial(min(tried, key=lambda each: each.score), tried)


def suggested_by(tried: list[Outcome], planner: Planner) -> Iterator[Plan | None]:
    """Plans that only the last warm-up could show the need or the means for."""
    *earlier, last = tried
    if last.highest.any() and not any(each.highest.any() for each in earlier):
        yield planner.with_count_ranges(last.highest)
    block, promising = last.plan.block, all(last.cost < each.score for each in earlier)
    if block and not block.shared and last.divergent > last.tolerated and promising:
        yield planner.interleaved(last.plan, last.cost)
