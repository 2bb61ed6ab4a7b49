"""Solving a model outright, where a quick look says that it may be possible."""

from contextlib import suppress
from typing import TYPE_CHECKING

from bmodel.dsl.exact.refusal import NoExactAnswer
from bmodel.dsl.exact.solving.screening import may_be_exact
from bmodel.runtime.mcmc.plans import Plan

if TYPE_CHECKING:
    from bmodel.dsl.exact.solution import Solution
    from bmodel.runtime.mcmc.selection.candidates import Planner

FEW_CASES = 16  # every draw costs as much as one from each case


def solution_of(planner: "Planner", most_cases: int = FEW_CASES) -> "Solution | None":
    if planner.rewrites and not planner.pins and may_be_exact(planner.tidy, most_cases):
        from bmodel.dsl.exact.solution import solve

        with suppress(NoExactAnswer):
            return solve(planner.model, planner.folded)
    return None


def exact_plan(planner: "Planner") -> Plan | None:
    if planner.solution:
        from bmodel.dsl.exact.draws import independently_drawn

        with suppress(NoExactAnswer):
            graph = independently_drawn(planner.solution, planner.folded)
            return Plan("the exact posterior, independent draws", graph)
    return None
