"""Warming up the most promising plans, and keeping the one whose effective draws cost least."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from bmodel.dsl.ir.evaluator import run
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.rewrites.recovery import recovery_phases
from bmodel.runtime.chains import Chain, Runner
from bmodel.runtime.planning.candidates import Planner, floor_of
from bmodel.runtime.planning.plans import Plan
from bmodel.runtime.planning.warmup import DIVERGENT_SHARE, Outcome, WarmUp

MARGIN = 1.5  # by which a plan must be able to win, to be worth its warm-up
LEAST_ALLOWANCE = 3e8
ALLOWANCE_IN_DRAWS = 600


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
            run(steps, values)
        chain.values[cells] = values[cells]


def choose_plan(
    planner: Planner,
    seed: np.random.SeedSequence,
    chain_count: int,
    start: Callable[[Plan, list[Chain], bool], None],
    runner: Runner,
    warmup: int | None,
    may_restart: bool,
) -> Trial:
    """`start(plan, chains, fresh)` gives chains a valid state, from their own unless fresh.

    With `warmup` fixed there is no room for a trial, so the structure alone decides.
    """
    queue, tried = sorted(filter(None, planner.candidates()), key=floor_of), list[Outcome]()
    interleaved = windowed = False
    while queue:
        plan, best = queue.pop(0), min(tried, key=lambda each: each.score, default=None)
        if best and floor_of(plan) * MARGIN > best.score:
            continue
        own_seed, *seeds = seed.spawn(chain_count + 1)
        chains = [Chain(each) for each in seeds]
        if best:
            carry_over(best, planner, chains)
        start(plan, chains, best is None)
        limit = max(LEAST_ALLOWANCE, ALLOWANCE_IN_DRAWS * best.score) if best else np.inf
        outcome = WarmUp(
            plan, chains, runner, np.random.default_rng(own_seed), may_restart
        ).complete(warmup, planner.rewrites, limit)
        tried.append(outcome)
        if warmup is not None or not planner.rewrites:
            break
        if outcome.highest.any() and not windowed:
            windowed = True
            queue[:0] = filter(None, [planner.with_windows(outcome.highest)])
        if outcome.divergent > DIVERGENT_SHARE and not interleaved:
            interleaved, title = True, f"{plan.title}, alternating with Gibbs sweeps"
            queue += filter(None, [planner.hamiltonian(plan.base, title, interleaved=True)])
    return Trial(min(tried, key=lambda each: each.score), tried)
