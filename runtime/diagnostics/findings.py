"""Findings: the reasons to doubt a run's draws, as records with a code and a message."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from bmodel.dsl.binding.functionals import why_it_fails
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices, ints
from bmodel.dsl.quantities.monitors import names_of
from bmodel.grammar.errors import Remedy, Spelling, as_keyword, suggestion
from bmodel.grammar.wording import LISTED, listed
from bmodel.runtime.codegen.program import LARGEST_SHAPE
from bmodel.runtime.diagnostics.convergence import DISAGREEING_RHAT, Verdict, draws_of
from bmodel.runtime.diagnostics.cutoffs import suspected_cut_offs
from bmodel.runtime.diagnostics.multimodality import chain_summaries, has_trend, modes_text
from bmodel.runtime.diagnostics.sampler_report import SamplerReport
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import FEWEST_DRAWS, diagnose

HUGE_RHAT = 10
RUNAWAY_SIZE = 1e15  # a quantity whose typical size is beyond this has drifted off
MOST_TOP_LEVEL = 200  # scalars that are checked although they are not monitored
TOP_LEVEL_DRAWS = 250  # of each chain, for that check
HARMLESS_DIVERGENCES = 2  # never reported, however short the run


class FindingCode(StrEnum):
    """The kind of a finding. Programs can rely on it, where the wording may change."""

    TOO_FEW_DRAWS = "too-few-draws"  # to judge convergence
    IMPROPER = "improper"  # the data do not hold an unknown that has a flat prior
    STUCK = "stuck"  # a chain never moved an unknown that has other likely values
    CUT_OFF = "cut-off"  # a limit or an invalid parameter removes part of the posterior
    UNSETTLED = "unsettled"  # nodes below a cut lag behind those above it
    NOT_CONVERGED = "not-converged"  # R-hat or ESS misses its target
    SEPARATE_CHAINS = "separate-chains"  # no chain moves between the modes
    SEVERAL_MODES = "several-modes"  # some monitored quantities average over them
    UNDEFINED = "undefined"  # a monitored quantity is NaN in some draws
    DISAGREEMENT = "disagreement"  # the chains differ on something that is not monitored
    DIVERGENCES = "divergences"  # too many Hamiltonian trajectories diverged
    FAILED_SOLVES = "failed-solves"  # a solver keeps failing, and those states are rejected
    POOR_APPROXIMATION = "poor-approximation"  # importance weights cannot mend a normal one
    OTHER = "other"  # read from a saved fit that has only the text


@dataclass(frozen=True)
class Finding:
    """One reason to doubt a run's draws."""

    code: FindingCode
    message: str  # with no final full stop, and naming no option
    remedies: tuple[Remedy, ...] = ()  # options that may cure it, as alternatives

    def render(self, spelling: Spelling = as_keyword) -> str:
        """The message and its remedies as one interface spells them, with no final full stop."""
        if not self.remedies:
            return self.message
        return f"{self.message}. {suggestion(self.remedies, spelling)}".removesuffix(".")


def findings(posterior: Posterior, report: SamplerReport, verdict: Verdict) -> list[Finding]:
    """Everything that a user should know about the draws, with the most serious first."""
    found = [*_flaws(verdict, report), *_unconverged(posterior, report, verdict)]
    if posterior.draws.count >= FEWEST_DRAWS:
        found += _modes(posterior, report, verdict)
        found += _undefined(posterior)
        found += _cut_offs(posterior)
        found += _failed_solves(report)
        found += _top_level_disagreement(posterior)
        found += _divergences(report)
    return found


def _flaws(verdict: Verdict, report: SamplerReport) -> Iterator[Finding]:
    """What the verdict holds against the run, apart from R-hat and ESS."""
    if verdict.draws < FEWEST_DRAWS:
        yield Finding(FindingCode.TOO_FEW_DRAWS, "there are too few draws to judge convergence")
    if verdict.improper:
        yield Finding(
            FindingCode.IMPROPER,
            f"the data do not hold {listed(list(verdict.improper))}: under its improper prior "
            "the posterior is improper too, or as good as. Give it a proper prior",
        )
    if verdict.stuck:
        yield _stuck(list(verdict.stuck), report)
    if verdict.cut_off_counts:
        yield Finding(
            FindingCode.CUT_OFF,
            f"the posterior of {listed(list(verdict.cut_off_counts))} has a longer tail than can "
            "be summed over, so it is cut off. The data hardly bound these counts: give their mean "
            "a narrower prior",
        )
    if verdict.unsettled:
        yield Finding(
            FindingCode.UNSETTLED,
            f"below the cut, {listed(list(verdict.unsettled))} may not settle between one draw and "
            "the next, which understates the uncertainty. Centre the predictors, and allow warm-up",
        )
    for line in verdict.huge_shape_lines:
        yield Finding(
            FindingCode.CUT_OFF,
            f"line {line}: a shape or size nears {LARGEST_SHAPE:g}, past which the density cannot "
            "be computed, so its posterior is cut off there. Give it a narrower prior",
        )


def _stuck(names: list[str], report: SamplerReport) -> Finding:
    message = f"a chain never moved in {listed(names)}"
    if report.is_hamiltonian:
        return Finding(FindingCode.STUCK, message, (Remedy("inits"), Remedy("plan", "gibbs")))
    if report.atlas:
        message += ", but between the modes that were found"
    return Finding(
        FindingCode.STUCK,
        f"{message}. It has other likely values, which only a move of several nodes at once can "
        "reach. Write the condition that ties them as a sum (dsum), or compute one from the others",
    )


def _unconverged(
    posterior: Posterior, report: SamplerReport, verdict: Verdict
) -> Iterator[Finding]:
    """The scalars that miss their targets: the worst few with a cause, and the rest by name."""
    failing = verdict.failing
    worst_first = [place for place in np.argsort(-verdict.shortfall) if failing[place]]
    rhat, bulk, tail = verdict.diagnostics
    ess = np.fmin(bulk, tail)
    log_densities = report.log_densities() if len(posterior.names) in worst_first else np.zeros(0)
    for place in worst_first[:LISTED]:
        draws = draws_of(place, posterior, log_densities)
        # Chains that each stand still give any huge number.
        shown = f"{rhat[place]:.3f}" if not rhat[place] > HUGE_RHAT else f"over {HUGE_RHAT}"
        yield Finding(
            FindingCode.NOT_CONVERGED,
            f"{verdict.names[place]} has not converged (R-hat {shown}, ESS {ess[place]:,.0f}): "
            f"{_likely_cause(draws, rhat[place], bool(verdict.apart))}",
        )
    if rest := [verdict.names[place] for place in worst_first[LISTED:]]:
        yield Finding(FindingCode.NOT_CONVERGED, f"nor have {listed(rest)}")


def _likely_cause(draws: Floats, rhat: float, is_split: bool) -> str:
    """Why one quantity's (chains, draws) have not converged, in a run that may be split."""
    disagree = rhat > DISAGREEING_RHAT
    ran_away = not np.isfinite(draws).all() or np.median(np.abs(draws)) > RUNAWAY_SIZE
    if ran_away or (disagree and has_trend(draws)):
        return "it drifts. The posterior may be improper, or only a vague prior holds this quantity"
    if disagree or is_split:
        return f"the chains disagree. It is {chain_summaries(draws)}"
    return "the chains agree but move slowly, so a longer run should do"


def _modes(posterior: Posterior, report: SamplerReport, verdict: Verdict) -> Iterator[Finding]:
    """A summary of each mode, unless the chains could not share themselves out among them."""
    if verdict.apart or verdict.unweighed_modes:
        yield Finding(
            FindingCode.SEPARATE_CHAINS,
            "the posterior seems to have several modes, and no chain moves between them. So the "
            "draws do not show which has more mass, and more of them would not. Rule out all but "
            "one by a constraint or a prior, or fit each apart and compare their evidence",
        )
    elif report.atlas and (text := modes_text(posterior, report.atlas)):
        yield Finding(FindingCode.SEVERAL_MODES, text)


def _undefined(posterior: Posterior) -> Iterator[Finding]:
    undefined = np.isnan(posterior.draws.columns()).any(axis=(1, 2))
    if names := [posterior.names[place] for place in np.flatnonzero(undefined)]:
        yield Finding(
            FindingCode.UNDEFINED,
            f"{listed(names)} came out undefined in some draws, "
            "as 0/0 or an invalid parameter would make it",
        )


def _cut_offs(posterior: Posterior) -> Iterator[Finding]:
    for error in suspected_cut_offs(posterior):
        message = f"line {error.line}: {error.message}"
        if error.hint:
            message += f". {error.hint.removesuffix('.')}"
        yield Finding(FindingCode.CUT_OFF, message, error.remedies)


def _failed_solves(report: SamplerReport) -> Iterator[Finding]:
    for call, share in report.failed_solves:
        yield Finding(
            FindingCode.FAILED_SOLVES,
            f"line {call.span.line}: {call.name} failed in {share:.1%} of the states that were "
            f"lately tried, so the posterior may be cut off. There {why_it_fails(call)}",
        )


def _top_level_cells(graph: Graph) -> Ints:
    """The cells of the unknowns whose priors depend on no other unknown."""
    size = graph.memory.size
    random = Flow(graph.steps, size).below(graph.mask(graph.state))
    top_level = {
        node
        for node in graph.nodes
        if not node.observed and not (read_by(size, [node]) & random).any()
    }
    return concat_indices(each.cells for each in graph.unknowns if each.node in top_level)


def _top_level_disagreement(posterior: Posterior) -> Iterator[Finding]:
    """The verdict covers what is monitored. This looks at the top-level unknowns that are not."""
    memory = posterior.bound.graph.memory
    unmonitored = np.setdiff1d(_top_level_cells(posterior.bound.graph), posterior.monitors.cells)
    checked = unmonitored[unmonitored < memory.size][:MOST_TOP_LEVEL]
    cells = ints([cell for cell in checked if memory.variable_at(cell) is not None])
    if not len(cells) or not len(posterior.graph.state):
        return
    disagree = diagnose(posterior.derive(cells, most=TOP_LEVEL_DRAWS)).rhat > DISAGREEING_RHAT
    if disagree.any():
        yield Finding(
            FindingCode.DISAGREEMENT,
            f"the chains disagree on {listed(names_of(memory, cells[disagree]))} (not monitored). "
            "That is harmless if only labels or an order differ",
        )


def _divergences(report: SamplerReport) -> Iterator[Finding]:
    tolerated = max(report.tolerated_divergence * report.trajectories, HARMLESS_DIVERGENCES)
    if report.divergences > tolerated:
        yield Finding(
            FindingCode.DIVERGENCES,
            f"{report.divergences / report.trajectories:.1%} of the Hamiltonian trajectories "
            "diverged, so a narrow part of the posterior may be visited too rarely",
        )
