"""What a user should know about a run, in plain words."""

from collections.abc import Iterator

import numpy as np

from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.dsl.quantities.monitors import names_of
from bmodel.grammar.wording import LISTED, listed
from bmodel.runtime.codegen.program import LARGEST_SHAPE
from bmodel.runtime.diagnostics.convergence import JOINT, LARGEST_RHAT, Verdict
from bmodel.runtime.diagnostics.cutoffs import cut_off_warnings
from bmodel.runtime.diagnostics.sampler_report import SamplerReport
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import diagnose

SAMPLE = 250
MOST_TOP_LEVEL = 200


def cause_of(x: Floats, rhat: float) -> str:
    """Why one quantity's (chains, draws) have not converged."""
    quarters = np.array_split(np.nan_to_num(x), 4, axis=1)
    middles = np.array([np.median(part, axis=1) for part in quarters])
    with np.errstate(all="ignore"):
        spread = np.median(
            [np.subtract(*np.quantile(part, [0.75, 0.25], axis=1)) for part in quarters]
        )
        size = np.nanmedian(np.abs(x))
    if (
        not np.isfinite(x).all()
        or size > 1e15
        or (rhat > 1.1 and np.median(np.ptp(middles, axis=0)) > spread)
    ):
        return "it drifts. The posterior may be improper, or only a vague prior holds this quantity"
    if rhat > 1.1:
        return (
            "the chains disagree. The posterior may have several modes, "
            "as when a mixture's labels can switch"
        )
    return "the chains agree but move slowly, so a longer run should do"


def unconverged(run: Posterior, report: SamplerReport, verdict: Verdict) -> Iterator[str]:
    if verdict.draws < 4:
        yield "there are too few draws to judge convergence"
    if verdict.adrift:
        yield (
            f"the data do not hold {listed(list(verdict.adrift))}: under its flat prior "
            "the posterior is improper, or as good as. Give it a proper prior"
        )
    if verdict.frozen:
        advice = "Try inits, or --plan gibbs"
        if not report.is_hamiltonian:
            advice = (
                "It has other likely values, which only a move of several nodes at once can reach. "
                "Write the condition that ties them as a sum (dsum), or compute one from the others"
            )
        yield f"a chain never moved in {listed(list(verdict.frozen))}. {advice}"
    if verdict.cramped:
        yield (
            f"the posterior of {listed(list(verdict.cramped))} has a longer tail than can be "
            "summed over, so it is cut off. The data hardly bound these counts: give their mean a "
            "narrower prior"
        )
    if verdict.unsettled:
        yield (
            f"below the cut, {listed(list(verdict.unsettled))} may not settle between one draw and "
            "the next, which understates the uncertainty. Centre the predictors, and allow warm-up"
        )
    for line in verdict.swamped:
        yield (
            f"line {line}: a shape or size nears {LARGEST_SHAPE:g}, past which the density cannot "
            "be computed, so its posterior is cut off there. Give it a narrower prior"
        )
    order = [place for place in np.argsort(-verdict.shortfall) if verdict.failing[place]]
    rhat, bulk, tail = verdict.diagnostics
    for place in order[:LISTED]:
        figures = f"R-hat {rhat[place]:.3f}, ESS {np.fmin(bulk, tail)[place]:,.0f}"
        draws = (
            report.log_densities()
            if verdict.names[place] == JOINT
            else run.draws.columns(np.array([place]))[0]
        )
        yield (
            f"{verdict.names[place]} has not converged ({figures}): {cause_of(draws, rhat[place])}"
        )
    if rest := [verdict.names[place] for place in order[LISTED:]]:
        yield f"nor have {listed(rest)}"


def top_level_disagreements(run: Posterior) -> Iterator[str]:
    graph = run.bound.graph
    random = Flow(graph.steps, graph.memory.size).below(graph.mask(graph.state))
    tops = {
        node
        for node in graph.nodes
        if not node.observed and not (read_by(len(random), [node]) & random).any()
    }
    cells = np.setdiff1d(
        concat_indices(each.cells for each in graph.unknowns if each.node in tops),
        run.monitors.cells,
    )
    cells = cells[cells < graph.memory.size][:MOST_TOP_LEVEL]
    cells = (
        cells[[graph.memory.variable_at(cell) is not None for cell in cells]]
        if len(cells)
        else cells
    )
    if len(cells) and len(run.graph.state):
        rhat = diagnose(run.derive(cells, most=SAMPLE)).rhat
        if (far := rhat > LARGEST_RHAT + 0.09).any():
            names = listed(names_of(graph.memory, cells[far]))
            yield (
                f"the chains disagree on {names} (not monitored). "
                "That is harmless if only labels or an order differ"
            )


def findings(run: Posterior, report: SamplerReport, verdict: Verdict) -> list[str]:
    """Warnings, with the most serious first."""
    found = list(unconverged(run, report, verdict))
    if run.draws.count < 4:
        return found
    undefined = np.isnan(run.draws.columns()).any(axis=(1, 2))
    if undefined.any():
        names = listed([run.names[place] for place in np.flatnonzero(undefined)])
        found.append(
            f"{names} came out undefined in some draws, "
            "as 0/0 or an invalid parameter would make it"
        )
    found += cut_off_warnings(run)
    found += top_level_disagreements(run)
    diverged, trajectories = report.divergences, report.trajectories
    if diverged > max(report.tolerated_divergence * trajectories, 2):
        found.append(
            f"{diverged / trajectories:.1%} of the Hamiltonian trajectories diverged, "
            "so a narrow part of the posterior may be visited too rarely"
        )
    return found
