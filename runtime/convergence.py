"""Sampling until the draws can be trusted."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.rows import Floats, Mask
from bmodel.runtime.diagnostics import Diagnostics, diagnose
from bmodel.runtime.impropriety import adrift
from bmodel.runtime.posterior import Run

LARGEST_RHAT = 1.01
JOINT = "the joint log density"
KEPT_PER_EFFECTIVE = 24  # beyond this, thinning loses next to nothing
SUSPECTS, FEWEST_STATES = 8, 30
HOPELESS = 30  # times the time that is left


@dataclass(frozen=True)
class Verdict:
    """The diagnostics of the monitored scalars and then of the joint log density.

    `needed` is the ESS that each must reach. Nothing holds the unknowns that are `adrift`, and
    those that are `frozen` should have moved and never did.
    """

    names: list[str]
    diagnostics: Diagnostics
    needed: Floats
    draws: int
    adrift: Sequence[str] = ()
    frozen: Sequence[str] = ()

    @property
    def shortfall(self) -> Floats:
        """By what factor each one's run looks too short. A constant has 0."""
        rhat, bulk, tail = self.diagnostics
        with np.errstate(all="ignore"):
            return np.nan_to_num(
                np.fmax(self.needed / np.fmin(bulk, tail), (rhat - 1) / (LARGEST_RHAT - 1)),
                posinf=1e9,
            )

    @property
    def failing(self) -> Mask:
        return self.shortfall > 1

    @property
    def converged(self) -> bool:
        return self.draws >= 4 and not self.failing.any() and not (self.adrift or self.frozen)


def frozen(run: Run) -> list[str]:
    """A constant passes for converged, so look for any that trajectories have failed to move."""
    block, states = run.plan.block, run.draws.states()
    if block is None or not block.alone or states.shape[1] < FEWEST_STATES:
        return []
    still = run.graph.mask(run.graph.state[(np.ptp(states, axis=1) == 0).any(axis=0)])
    return sorted({each.node.name for each in run.graph.unknowns if still[each.cells].any()})


def judge(run: Run) -> Verdict:
    found, needed = diagnose(run.draws.columns()), np.full(len(run.names), float(run.settings.ess))
    if not len(run.graph.state) or not run.draws.count:
        return Verdict(run.names, found, needed, run.draws.count, adrift(run))
    joint = diagnose(run.log_densities()[None])
    both = Diagnostics(*np.hstack([found, joint]))
    return Verdict(
        [*run.names, JOINT],
        both,
        np.append(needed, run.settings.ess / run.draws.stride),
        run.draws.count,
        adrift(run),
        frozen(run),
    )


def sample_until_converged(run: Run) -> Verdict:
    """Checks come at draw counts that follow from the draws alone, so a seed fixes them."""
    settings, began = run.settings, time.monotonic()
    more = 0 if run.goal else max(-(-settings.ess * 5 // (4 * settings.chains)), 100)
    most = max(KEPT_PER_EFFECTIVE * settings.ess // settings.chains, 2000)
    run.progress.stage("sampling", more * settings.chains * run.thin or None)
    while True:
        run.extend(more, most)
        # With many columns, a look at the last check's worst is usually enough.
        quick = Verdict(
            [],
            diagnose(run.draws.columns(run.suspects)),
            np.full(len(run.suspects), settings.ess),
            run.draws.count,
        )
        verdict = quick if quick.failing.any() else judge(run)
        if verdict.converged or verdict.adrift:
            return verdict
        if verdict is not quick and len(run.names) > 4 * SUSPECTS:
            run.suspects = np.argsort(-verdict.shortfall[: len(run.names)])[:SUSPECTS]
        factor, now = 1e9 if verdict.frozen else float(verdict.shortfall.max()), time.monotonic()
        if (now - began) * factor > HOPELESS * (run.runner.deadline - now) and now - began > 10:
            return judge(run)
        more = int(run.draws.count * np.clip(1.1 * factor - 1, 0.25, 3)) + 1
        least = np.nanmin(np.fmin(verdict.diagnostics.bulk, verdict.diagnostics.tail))
        text = (
            f"sampling: ESS {least:,.0f} of {settings.ess:,}, "
            f"R-hat {np.nanmax(verdict.diagnostics.rhat):.3f}"
        )
        run.progress.stage(text, more * settings.chains * run.thin)
