"""Solving a model outright, where a quick look says that it may be possible."""

from contextlib import suppress
from typing import TYPE_CHECKING

from bmodel.clock import Stage, stage
from bmodel.dsl.exact.closed_forms.screening import may_be_exact
from bmodel.dsl.exact.refusal import NoExactAnswer
from bmodel.dsl.reductions.pipeline import Reductions

if TYPE_CHECKING:
    from bmodel.dsl.exact.solution import Solution

FEW_CASES = 16  # every draw costs as much as one from each case


@stage(Stage.SOLVING)
def solution_of(reductions: Reductions, most_cases: int = FEW_CASES) -> "Solution | None":
    """The posterior in closed form, if it has one with no more than this many discrete cases."""
    is_allowed = reductions.enabled and not reductions.kept
    if is_allowed and may_be_exact(reductions.simplified, most_cases):
        from bmodel.dsl.exact.solution import solve  # it loads SciPy's integrators

        with suppress(NoExactAnswer):
            return solve(reductions.model, reductions.compressed)
    return None
