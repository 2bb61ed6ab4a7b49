"""Judging whether the draws can be trusted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.ir.expr import evaluate, postorder
from bmodel.dsl.ir.rows import Floats, Mask, distinct, evenly
from bmodel.runtime.codegen.program import LARGEST_SHAPE, unknown_part
from bmodel.runtime.diagnostics.immobility import trapped, unmoved_by_trajectories
from bmodel.runtime.diagnostics.impropriety import improper_unknowns
from bmodel.runtime.diagnostics.probing import Probe
from bmodel.runtime.diagnostics.sampler_report import SamplerReport
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import Diagnostics, diagnose

LARGEST_RHAT = 1.01
FEWEST_DRAWS = 4  # of each chain, for R-hat and ESS to exist
JOINT = "the joint log density"
SHAPE_OPERATIONS = 2000  # of NumPy, in the search for huge shapes
MOST_AT_EDGE = 1e-3  # of the draws, with a count near the edge of its window
EDGE_STATES = 2000  # of each chain


@dataclass(frozen=True)
class Verdict:
    """The diagnostics of the monitored scalars and then of the joint log density.

    `needed` is the ESS that each must reach. Nothing holds the unknowns that are `adrift`, and
    those that are `frozen` should have moved and never did. `cramped` counts reach the edges of
    their windows, and `unsettled` nodes lag behind those above a cut. `swamped` lines have a
    shape so large that rounding hides its density.
    """

    names: list[str]
    diagnostics: Diagnostics
    needed: Floats
    draws: int
    adrift: Sequence[str] = ()
    frozen: Sequence[str] = ()
    cramped: Sequence[str] = ()
    unsettled: Sequence[str] = ()
    swamped: Sequence[int] = ()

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
        flawed = self.adrift or self.frozen or self.cramped or self.unsettled or self.swamped
        return self.draws >= FEWEST_DRAWS and not self.failing.any() and not flawed

    @property
    def final(self) -> bool:
        """Whether more draws would leave it as it is."""
        return bool(self.adrift) or (
            self.draws >= FEWEST_DRAWS and not self.failing.any() and not self.frozen
        )


def cramped(run: Posterior, report: SamplerReport) -> list[str]:
    """The names of counts whose posterior reaches the edge of the windows that it is summed in."""
    names = []
    for windows in report.count_ranges:
        counts = run.derive(windows.counts.first, most=EDGE_STATES).transpose(1, 2, 0)
        if windows.near_edge(counts).any(axis=2).mean() > MOST_AT_EDGE:
            names.append(windows.counts.node.name)
    return names


def swamped(run: Posterior) -> list[int]:
    """The lines in which the draws bring a log gamma near the largest argument that it may have."""
    shapes = [
        term.to(unknown_part(node.args[0]))
        for term in run.graph.terms
        for node in postorder(term.value)
        if node.op == "lgamma" and not any(each.op == "hole" for each in postorder(node))
    ]
    states = run.draws.states()
    if not shapes or not states.size:
        return []
    probe = Probe(run.graph, shapes)
    # The largest shapes come with the extremes of some unknown.
    states = states.reshape(-1, states.shape[2])
    extremes = distinct(np.append(states.argmin(axis=0), states.argmax(axis=0)))
    lines = set[int]()
    for state in states[evenly(extremes, 2 + int(SHAPE_OPERATIONS / probe.cost))]:
        values = probe.at(state)
        huge = (each for each in shapes if evaluate(each.value, values).max() > LARGEST_SHAPE / 10)
        lines |= {each.node.span.line for each in huge}
    return sorted(lines)


def judge(run: Posterior, report: SamplerReport) -> Verdict:
    found, needed = diagnose(run.draws.columns()), np.full(len(run.names), float(run.settings.ess))
    if not len(run.graph.state) or not run.draws.count:
        return Verdict(run.names, found, needed, run.draws.count, improper_unknowns(run))
    joint = diagnose(report.log_densities()[None])
    both = Diagnostics(*np.hstack([found, joint]))
    verdict = Verdict(
        [*run.names, JOINT],
        both,
        np.append(needed, run.settings.ess / run.draws.stride),
        run.draws.count,
        improper_unknowns(run),
        unmoved_by_trajectories(run) if report.is_hamiltonian else [],
        cramped(run, report),
        report.unsettled,
        swamped(run),
    )
    # This search is the dearest, so it comes last.
    return replace(verdict, frozen=trapped(run, report)) if verdict.converged else verdict
