"""Warming up the most promising plans, and keeping the one whose effective draws cost least."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from bmodel.dsl.ir.evaluator import run_steps
from bmodel.dsl.ir.rows import Ints
from bmodel.dsl.reductions.declined import Declined
from bmodel.dsl.reductions.recovery import recovery_phases
from bmodel.runtime.mcmc.adaptation.mixture_hops import can_hop, complete_with_hops
from bmodel.runtime.mcmc.adaptation.warmup import BlockWarmUp, Budget, Outcome, WarmUp
from bmodel.runtime.mcmc.chains import Chain, Runner
from bmodel.runtime.mcmc.initialisation.scouting import heavy_modes, modes_of, move_to
from bmodel.runtime.mcmc.initialisation.starter import Starter
from bmodel.runtime.mcmc.plans import Plan
from bmodel.runtime.mcmc.selection.candidates import Candidates, has_finite_total
from bmodel.runtime.mcmc.selection.costs import floor_of, likely_cost

MARGIN = 1.5  # by which a plan must be able to win, to be worth its warm-up
CHEAP_ENOUGH = 2500  # instructions for an effective draw, below which no other plan is tried
SHORTEST_COMPARED = 200  # sweeps of warm-up, below which only the first plan is tried


@dataclass
class Trial:
    """How the plan was chosen."""

    best: Outcome  # of the plan in use
    tried: list[Outcome] = field(default_factory=list)
    declined: list[Declined] = field(default_factory=list)  # by the reductions


def carry_over(source: Outcome, cells: Ints, chains: list[Chain]) -> None:
    """Give the chains a draw of these cells of the model, from a plan that has warmed up."""
    phases = recovery_phases(source.plan.graph, cells)
    for chain, settled in zip(chains, source.chains, strict=True):
        values = settled.values.copy()
        chain.attach_stream(values)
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
    """The kind of warm-up that the plan needs."""
    if plan.block:
        return BlockWarmUp(plan, chains, runner, rng, may_restart)
    return WarmUp(plan, chains, runner, may_restart)


@np.errstate(all="ignore")  # a chain may be anywhere, even at infinity
def choose_plan(
    candidates: Candidates,
    plans: list[Plan],
    seed: np.random.SeedSequence,
    starter: Starter,
    runner: Runner,
    warmup: int | None,
) -> Trial:
    """Try the plans, the likeliest first, with any further candidates that they suggest."""
    reductions = candidates.reductions
    queue = sorted(plans, key=likely_cost)
    compared = reductions.enabled and (warmup is None or warmup >= SHORTEST_COMPARED)
    may_restart = reductions.enabled and not starter.has_distinct_inits
    tried: list[Outcome] = []
    moved = 0
    while queue and (compared or not tried):
        plan = queue.pop(0)
        best = min(tried, key=lambda each: each.score, default=None)
        if best and not _may_win(plan, best, tried):
            continue
        own_seed, *seeds = seed.spawn(len(starter.inits) + 1)
        chains = [plan.new_chain(each) for each in seeds]
        if not plan.graph.unknowns and has_finite_total(plan.graph):
            return Trial(Outcome(plan, chains, plan.schedule(), cost=0), tried)
        if best:
            carry_over(best, reductions.simplified.state, chains)
        starter.start(plan, chains, fresh=best is None)
        warm_up = partial(warm_up_of, plan, runner, np.random.default_rng(own_seed))
        # Below a cut no one density is the target, so modes cannot be weighed.
        may_scout = best is None and warmup != 0 and not reductions.has_cut
        if may_scout and (scouts := starter.scouts(plan, own_seed)):
            found = modes_of([warm_up([each]) for each in (*chains, *scouts)])
            own_modes = found[: len(chains)]
            modes = heavy_modes(found)
            if len(modes) > 1 and can_hop(plan):
                # Steps that suit the narrowest mode diverge in none, and hops serve the wider.
                move_to(chains, own_modes, [min(modes, key=lambda mode: mode.entropy)])
                outcome = complete_with_hops(warm_up(chains), warmup, [m.draws for m in modes])
                return Trial(outcome, [outcome], candidates.declined)
            moved = move_to(chains, own_modes, modes)
        warming = warm_up(chains, may_restart)
        warming.outcome.restarts = moved
        may_stall = compared and not best and any(not each.block for each in queue)
        budget = Budget(best.score if best else np.inf, may_stall, len(tried))
        outcome = warming.complete(warmup, compared, budget)
        if outcome.stalled:
            queue = sorted([plan, *queue], key=lambda each: each.block is not None)
            continue
        tried.append(outcome)
        if compared:
            queue[:0] = filter(None, _suggested_by(tried, candidates))
    return Trial(min(tried, key=lambda each: each.score), tried, candidates.declined)


def _may_win(plan: Plan, best: Outcome, tried: list[Outcome]) -> bool:
    """Whether the plan is worth a warm-up, after those that were tried."""
    if floor_of(plan) * MARGIN > best.score or best.score < CHEAP_ENOUGH:
        return False
    was_smooth = any(each.smooth and each.plan.source is plan.source for each in tried)
    return not (plan.smooth_only and was_smooth)


def _suggested_by(tried: list[Outcome], candidates: Candidates) -> Iterator[Plan | None]:
    """Plans that only the last warm-up could show the need or the means for."""
    *earlier, last = tried
    if last.highest.any() and not any(each.highest.any() for each in earlier):
        yield candidates.with_count_ranges(last.highest)
    block = last.plan.block
    is_promising = all(last.cost < each.score for each in earlier)
    if block and not block.shared and last.divergent > last.tolerated and is_promising:
        yield candidates.interleaved(last.plan, last.cost)
