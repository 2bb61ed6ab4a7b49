"""A fit from the normal approximation, with the reasons not to trust it."""

import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from bmodel.api.defaults import APPROXIMATE_DRAWS
from bmodel.api.inference.fit_record import PARETO_K, FitRecord
from bmodel.api.inference.initial_values import Inits, initial_values, read_init_sets
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.sampling import ConvergenceWarning, monitors_for
from bmodel.clock import Expired, time_limit
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.quantities.deviance import deviance_of
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.grammar.wording import listed, plural
from bmodel.runtime.approximation.effects import effect_names
from bmodel.runtime.approximation.importance import Weighted, weighted_draws
from bmodel.runtime.approximation.summit import Summit, find_summit, fully_reduced
from bmodel.runtime.diagnostics.convergence import Verdict
from bmodel.runtime.diagnostics.cutoffs import refuse_cut_offs
from bmodel.runtime.diagnostics.findings import Finding, FindingCode, findings
from bmodel.runtime.diagnostics.impropriety import improper_unknowns
from bmodel.runtime.diagnostics.sampler_report import SamplerReport
from bmodel.runtime.mcmc.chains import Stopped
from bmodel.runtime.mcmc.initialisation.refusal import check_constant_terms
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.recording import DrawBatch
from bmodel.runtime.settings import DEFAULT_TIME_LIMIT, Settings, whole
from bmodel.runtime.statistics.pareto import largest_k
from bmodel.runtime.target import Target
from bmodel.stdlib.native.assistants import compiling_on

FEWEST_DRAWS = 100  # from which a tail can be judged
FEWEST_EFFECTIVE = 100
LEAST_EFFECTIVE_SHARE = 0.5  # which is enough, however few the draws
COPIES = 5  # of the draws, that are held at once
MIRROR_IMAGES = "The posterior has exact mirror images, as a mixture's labels give. This is one."


@dataclass(frozen=True)
class ApproximateVerdict(Verdict):
    """An approximation has no chains to compare. Its weights say whether it can be trusted."""

    is_trusted: bool = False

    @property
    def converged(self) -> bool:
        return self.is_trusted and not self.improper


@contextmanager
def working_within(settings: Settings) -> Iterator[None]:
    """The time limit and the cores of a method that has no draws to keep if it is stopped."""
    with time_limit(settings.max_time or DEFAULT_TIME_LIMIT), compiling_on(settings.cores):
        try:
            yield
        except Stopped as stopped:
            raise KeyboardInterrupt if stopped.interrupted else Expired from None


def climb(
    model: ModelRecord,
    posterior: Posterior,
    graph: Graph,
    effects: Collection[str],
    inits: Inits,
    jacobian: bool,
) -> Summit:
    """The mode of one of the posterior's reductions, from the user's starts and our own."""
    bound = model.bound
    sets = read_init_sets(bound, list(model.inits) if inits is None else inits)
    starts = initial_values(bound, sets, len(sets) if isinstance(sets, list) else 1)
    return find_summit(posterior, graph, effects, starts, jacobian)


def monitored_cells(posterior: Posterior, monitors: Monitors) -> tuple[Ints, list[Step]]:
    """A cell for each monitor, and the steps that they need after the model's own."""
    scope = posterior.scope()
    expressions = [parse_text(text) for text in monitors.expressions]
    found = add_expressions(posterior.bound, expressions, scope)
    cells = concat_indices([monitors.cells, *found.cells])
    builder = scope.builder
    if monitors.deviance:
        cells = np.append(cells, builder.store(deviance_of(builder, posterior.bound.graph), 1))
    return cells, builder.steps


def approximate(
    model: ModelRecord,
    draws: int | None,
    monitor: str | Sequence[str] | None,
    inits: Inits,
    seed: int | None,
    cores: int | None,
    max_time: float | None,
) -> FitRecord:
    """Do what `Model.approximate` says."""
    count = APPROXIMATE_DRAWS if draws is None else whole("draws", draws, FEWEST_DRAWS)
    settings = Settings(draws=count, chains=1, max_time=max_time)
    if seed is not None:
        settings = replace(settings, seed=seed)
    if cores is not None:
        settings = replace(settings, cores=cores)
    with working_within(settings):
        monitors = monitors_for(model.bound, monitor)
        posterior = Posterior(model.bound, settings)
        check_constant_terms(model.bound, posterior.reductions)
        graph = fully_reduced(posterior.reductions)
        if draws is None:
            fitting = int(settings.max_memory / (8 * COPIES * (1 + len(graph.state))))
            count = max(min(count, fitting), FEWEST_DRAWS)
            posterior.settings = replace(settings, draws=count)
        rng = np.random.default_rng(settings.seed)
        summit = None
        if graph.unknowns:
            effects = effect_names(posterior.reductions.plain)
            summit = climb(model, posterior, graph, effects, inits, jacobian=True)
            weighted = weighted_draws(summit, count, settings.cores, rng)
        else:
            posterior.target = Target(graph)
            weighted = Weighted.even(count)
        chosen = weighted.resampled(count, rng)
        _add_draws(posterior, monitors, weighted.points[chosen])
        refuse_cut_offs(posterior)
        fit = _judged(model, posterior, summit, weighted, weighted.log_densities[chosen])
    fit.sampling = {"monitor": monitor}
    if inits is not None:
        fit.history.append("It started from given values.")
    if not fit.converged:
        warnings.warn("\n".join(fit.warnings), ConvergenceWarning, stacklevel=3)
    return fit


def _add_draws(posterior: Posterior, monitors: Monitors, states: Floats) -> None:
    posterior.watch(monitors, thin=1)
    scratch = posterior.scratch()
    cells, steps = monitored_cells(scratch, monitors)
    columns = scratch.recover(states[None], cells, steps)
    batch = DrawBatch(columns.transpose(1, 0, 2), states[None])
    posterior.draws.add(batch, np.zeros((1, len(states)), dtype=bool))


def _judged(
    model: ModelRecord,
    posterior: Posterior,
    summit: Summit | None,
    weighted: Weighted,
    log_densities: Floats,
) -> FitRecord:
    """The fit, with its verdict and findings."""
    doubts = list(_doubts(summit, weighted)) if summit else []
    columns = np.arange(len(posterior.names))
    diagnostics = posterior.draws.diagnostics(posterior.settings.cores, columns)
    verdict = ApproximateVerdict(
        posterior.names,
        diagnostics._replace(rhat=np.full(len(columns), np.nan)),
        needed=np.zeros(len(columns)),
        draws=posterior.draws.count,
        improper=improper_unknowns(posterior),
        is_trusted=not doubts,
    )
    no_sampler = SamplerReport(lambda: log_densities[None], False, (), (), 0, 0, 0)
    others = findings(posterior, no_sampler, verdict)
    found = doubts + [each for each in others if each.code != FindingCode.DISAGREEMENT]
    statistics = {
        "lp": log_densities[None],
        PARETO_K: np.full((1, len(log_densities)), weighted.pareto_k),
    }
    fit = FitRecord(model, posterior, verdict=verdict)
    fit.remember(found, _method(posterior, summit, weighted), statistics)
    return fit


def _doubts(summit: Summit, weighted: Weighted) -> Iterator[Finding]:
    """Each reason not to trust the draws."""
    count = len(weighted.weights)
    effective = weighted.effective_draws
    reasons = []
    if weighted.pareto_k > largest_k(count):
        reasons.append(
            f"its Pareto k is {weighted.pareto_k:.2f}, above {largest_k(count):.2f}, so the "
            "posterior is too far from normal for weights to mend it"
        )
    elif effective < min(FEWEST_EFFECTIVE, LEAST_EFFECTIVE_SHARE * count):
        reasons.append(f"its {count:,} draws are worth only {effective:.0f}, by their weights")
    if summit.rivals:
        reasons.append(f"it leaves out {plural(summit.rivals, 'other mode')} of the posterior")
    if summit.peak.is_level:
        names = listed(summit.names_at(summit.peak.is_unsettled))
        reasons.append(f"the posterior does not fall off along {names}")
    for reason in reasons:
        message = f"the approximation is not to be trusted: {reason}. Sample instead"
        yield Finding(FindingCode.POOR_APPROXIMATION, message)


def _method(posterior: Posterior, summit: Summit | None, weighted: Weighted) -> str:
    """What `explain` shows in place of a plan."""
    lines = ["Plan: a normal approximation, reweighted by importance", ""]
    for recovery in posterior.graph.recoveries:
        if names := list(dict.fromkeys(each.node.name for each in recovery.removed)):
            lines.append(f"  {listed(names)}: {recovery.how}")
    if summit is None:
        return "\n".join([*lines, "", "Nothing was left to approximate, so the draws are exact."])
    if names := summit.names_at(np.ones(len(summit.peak.point), dtype=bool)):
        how = "normal at the mode, on unbounded scales"
        if weighted.is_refitted:
            how = "a t distribution on unbounded scales, refitted to the weighted draws"
        lines.append(f"  {listed(names)}: {how}")
    if summit.effect_names:
        lines.append(f"  {listed(summit.effect_names)}: normal, given the other unknowns")
    count = len(weighted.weights)
    lines += ["", f"By their weights, {count:,} draws are worth {weighted.effective_draws:,.0f}."]
    return "\n".join([*lines, MIRROR_IMAGES] if summit.has_images else lines)
