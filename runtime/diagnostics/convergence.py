"""The verdict on whether a run's draws can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints, Mask, ints
from bmodel.runtime.diagnostics.immobility import trapped_unknowns, unmoved_by_trajectories
from bmodel.runtime.diagnostics.impropriety import improper_unknowns
from bmodel.runtime.diagnostics.multimodality import are_apart, are_shares_unknown
from bmodel.runtime.diagnostics.numerical_limits import counts_at_range_ends, huge_shape_lines
from bmodel.runtime.diagnostics.sampler_report import SamplerReport
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import FEWEST_DRAWS, Diagnostics, diagnose

LARGEST_RHAT = 1.01
DISAGREEING_RHAT = 1.1  # above it, chains are in different places and not merely slow
PATIENT_SWEEPS = 30_000  # after which chains that have never met are not expected to
MOST_APART = 8  # quantities that are looked at for it
LARGEST_SHORTFALL = 1e9  # in place of infinity, as for a chain that has not moved
JOINT = "the joint log density"  # its name among those of the monitored scalars


@dataclass(frozen=True)
class Verdict:
    """R-hat and ESS of each monitored scalar and then of the joint density, and other flaws."""

    names: list[str]
    diagnostics: Diagnostics
    needed: Floats  # the ESS that each must reach
    draws: int  # in each chain
    improper: Sequence[str] = ()  # unknowns that neither the data nor their flat priors hold
    stuck: Sequence[str] = ()  # unknowns that should have moved, and never did
    cut_off_counts: Sequence[str] = ()  # that reach the ends of the ranges they are summed over
    unsettled: Sequence[str] = ()  # nodes below a cut that lag behind those above it
    huge_shape_lines: Sequence[int] = ()  # where a shape is so large that rounding hides a density
    apart: Sequence[int] = ()  # the places of quantities in which settled chains have never met
    sweeps: int = 0  # of each chain
    unweighed_modes: bool = False  # several have mass, and no chain has moved between them

    @property
    def shortfall(self) -> Floats:
        """By what factor the run looks too short for each quantity. A constant has 0."""
        rhat, bulk, tail = self.diagnostics
        with np.errstate(all="ignore"):
            by_ess = self.needed / np.fmin(bulk, tail)
            by_rhat = (rhat - 1) / (LARGEST_RHAT - 1)
        shortfall = np.nan_to_num(np.fmax(by_ess, by_rhat), posinf=LARGEST_SHORTFALL)
        shortfall[list(self.apart)] = LARGEST_SHORTFALL
        return np.asarray(shortfall)

    @property
    def failing(self) -> Mask:
        """Which quantities miss the target for R-hat or for ESS."""
        return self.shortfall > 1

    @property
    def _has_mixed(self) -> bool:
        return self.draws >= FEWEST_DRAWS and not self.failing.any() and not self.stuck

    @property
    def converged(self) -> bool:
        flaws = (self.improper, self.cut_off_counts, self.unsettled, self.huge_shape_lines)
        return self._has_mixed and not any(flaws) and not self.unweighed_modes

    @property
    def final(self) -> bool:
        """Whether more draws would leave it as it is."""
        is_split = bool(self.apart) and self.sweeps >= PATIENT_SWEEPS
        return self._has_mixed or bool(self.improper) or is_split


def judge_some(posterior: Posterior, report: SamplerReport, columns: Ints) -> Verdict:
    """A verdict on nothing but the mixing of these columns and of the joint density."""
    draws = posterior.draws
    ess = posterior.settings.ess
    names = [posterior.names[place] for place in columns.tolist()]
    monitored = draws.diagnostics(posterior.settings.cores, columns)
    needed = np.full(len(names), float(ess))
    if not len(posterior.graph.state) or not draws.count:
        return Verdict(names, monitored, needed, draws.count)
    joint = diagnose(report.log_densities()[None])
    return Verdict(
        names=[*names, JOINT],
        diagnostics=Diagnostics(*np.hstack([monitored, joint])),
        needed=np.append(needed, ess / draws.stride),  # it is known only at the kept states
        draws=draws.count,
    )


def judge(posterior: Posterior, report: SamplerReport) -> Verdict:
    """The verdict on the draws so far."""
    draws = posterior.draws
    verdict = judge_some(posterior, report, np.arange(len(posterior.names)))
    verdict = replace(verdict, improper=improper_unknowns(posterior))
    if not len(posterior.graph.state) or not draws.count:
        return verdict
    verdict = replace(
        verdict,
        stuck=unmoved_by_trajectories(posterior) if report.is_hamiltonian else [],
        cut_off_counts=counts_at_range_ends(posterior, report),
        unsettled=report.unsettled,
        huge_shape_lines=huge_shape_lines(posterior),
        sweeps=draws.count * posterior.thin,
    )
    if not verdict.converged:
        return replace(verdict, apart=_apart(verdict, posterior, report.log_densities()))
    if report.atlas and not report.atlas.is_connected:
        verdict = replace(verdict, unweighed_modes=are_shares_unknown(posterior, report.atlas))
    # This search is the dearest, so it comes last.
    return replace(verdict, stuck=trapped_unknowns(posterior, report))


def _apart(verdict: Verdict, posterior: Posterior, log_densities: Floats) -> list[int]:
    """Of the quantities with the largest R-hat, those in which settled chains have never met."""
    rhat = np.nan_to_num(verdict.diagnostics.rhat)
    worst = [int(k) for k in np.argsort(-rhat)[:MOST_APART] if rhat[k] > DISAGREEING_RHAT]
    return [place for place in worst if are_apart(draws_of(place, posterior, log_densities))]


def draws_of(place: int, posterior: Posterior, log_densities: Floats) -> Floats:
    """The (chains, draws) of one of a verdict's quantities."""
    if place == len(posterior.names):
        return log_densities
    return np.asarray(posterior.draws.columns(ints([place]))[0])
