"""Sampling until the draws can be trusted."""

import time
from math import ceil

import numpy as np

from bmodel.runtime.diagnostics.convergence import (
    DISAGREEING_RHAT,
    LARGEST_SHORTFALL,
    Verdict,
    judge,
    judge_some,
)
from bmodel.runtime.mcmc.run import Run

FEWEST_DRAWS = 100  # in each chain, before the first check
FIRST_PER_EFFECTIVE = 1.25  # draws before the first check, for each effective one that is wanted
KEPT_PER_EFFECTIVE = 12  # draws: beyond this, judging them costs more than thinning loses
ALWAYS_KEPT = 2000  # draws in each chain, before any thinning
SUSPECTS = 8  # the columns that a quick check looks at first
SUSPECT_SHARE = 0.3  # of the columns, that it looks at in all
MANY_COLUMNS = 4 * SUSPECTS  # with no more than these, every check is a full one
# A run is lengthened by a little more than it seems to need, within these shares of its length.
MARGIN = 1.1
GROWTH_LIMITS = 0.25, 3
HOPELESS = 30  # a run is given up if it seems to need this many times the time that is left
LARGEST_SHOWN_RHAT = 99
LEAST_SECONDS = 10  # before a run is given up as hopeless


def sample_until_converged(run: Run) -> Verdict:
    """Add draws until they pass, or clearly will not in the time that is left.

    Checks come at draw counts that follow from the draws alone, so a seed fixes them.
    """
    settings = run.settings
    began = time.monotonic()
    first = max(ceil(FIRST_PER_EFFECTIVE * settings.ess / settings.chains), FEWEST_DRAWS)
    more = 0 if run.goal else first  # a resumed run first reaches the goal that it had
    most = max(KEPT_PER_EFFECTIVE * settings.ess // settings.chains, ALWAYS_KEPT)
    run.progress.stage("sampling", more * settings.chains * run.thin or None)
    while True:
        run.extend(more, most)
        verdict = _check(run)
        if verdict.final:
            return verdict
        shortfall = LARGEST_SHORTFALL if verdict.stuck else float(verdict.shortfall.max())
        if _is_hopeless(shortfall, began, run.runner.deadline):
            return judge(run, run.report())
        more = int(run.draws.count * np.clip(MARGIN * shortfall - 1, *GROWTH_LIMITS)) + 1
        run.progress.stage(_progress_text(verdict, settings.ess), more * settings.chains * run.thin)


def _is_hopeless(shortfall: float, began: float, deadline: float) -> bool:
    """Whether a run that looks this many times too short has no chance before its deadline."""
    now = time.monotonic()
    elapsed = now - began
    return elapsed > LEAST_SECONDS and elapsed * shortfall > HOPELESS * (deadline - now)


def _check(run: Run) -> Verdict:
    """Judge the draws. With many columns, a look at the last check's worst is usually enough."""
    for count in (SUSPECTS, len(run.suspects)) if len(run.suspects) else ():
        suspects = run.suspects[:count]
        quick = judge_some(run, run.report(), suspects)
        # Chains that are far apart need the full verdict, which may end the run.
        if quick.failing.any() and not (quick.diagnostics.rhat > DISAGREEING_RHAT).any():
            worst_first = np.argsort(-quick.shortfall[: len(suspects)])
            run.suspects = np.append(suspects[worst_first], run.suspects[count:])
            return quick
    verdict = judge(run, run.report())
    if not verdict.final and len(run.names) > MANY_COLUMNS:
        worst_first = np.argsort(-verdict.shortfall[: len(run.names)])
        run.suspects = worst_first[: ceil(SUSPECT_SHARE * len(run.names))]
    return verdict


def _progress_text(verdict: Verdict, wanted: int) -> str:
    rhat, bulk, tail = verdict.diagnostics
    least = np.nanmin(np.fmin(bulk, tail))
    worst = min(np.nanmax(rhat), LARGEST_SHOWN_RHAT)
    return f"sampling: ESS {least:,.0f} of {wanted:,}, R-hat {worst:.3f}"
