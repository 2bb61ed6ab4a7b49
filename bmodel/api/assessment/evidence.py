"""The marginal likelihood: exact, or by bridge sampling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import hypot
from typing import ClassVar

from bmodel.api.asking.exact_posterior import ExactPosterior
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.model_record import ModelRecord, solve_exactly
from bmodel.api.inference.refits import refit
from bmodel.api.results.table import Table
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.exact.refusal import NoExactAnswer
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.steps import Wired
from bmodel.dsl.predictive.observations import Roles, check_names, names_of_nodes, roles_of
from bmodel.dsl.predictive.tricks import is_trick
from bmodel.dsl.quantities.monitors import Monitors
from bmodel.dsl.reductions.forward import draw_forward, without_rows
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.bridge import bridge_graph, log_marginal
from bmodel.runtime.diagnostics.findings import FindingCode
from bmodel.runtime.posterior.atlas import Atlas

METHODS = ("auto", "exact", "bridge")
LARGEST_ERROR = 0.3  # beyond it the two samples hardly overlap, and the error is itself too small


@dataclass(repr=False, eq=False, kw_only=True)
class Evidence(Table):
    """A model's marginal likelihood."""

    value: float  # its logarithm
    error: float  # the Monte Carlo standard error of that
    exact: bool

    key: ClassVar[str] = "method"
    formats: ClassVar[dict[str, str]] = {"log_marginal": ".4f", "error": ".2g"}

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True)
class LogMarginal:
    """The log probability of all of a model's data."""

    value: float
    error: float = 0
    fit: FitRecord | None = None  # that it was estimated from, or None if it is exact


def check_proper(graph: Graph) -> None:
    """Raise if some prior is improper."""
    for node in graph.nodes:
        if node.distribution.improper or node.ring:
            message = f"{node.name} has an improper prior, so the model has no marginal likelihood"
            hint = "Give it a proper prior, or compare by LOO."
            raise ModelError(message, node.span, hint=hint, code=Code.IMPROPER)


def evidence(model: ModelRecord, method: str, get_fit: Callable[[], FitRecord]) -> Evidence:
    """The marginal likelihood of the outcomes. `get_fit` is called only if draws are needed."""
    check_names([method], METHODS, "a method")
    roles = roles_of(model.bound)
    check_proper(model.bound.graph)
    joint = find_log_marginal(model, method, get_fit)
    divisor = LogMarginal(0)
    notes = []
    if given := names_of_nodes([*roles.fixed, *roles.covariates]):
        seed = joint.fit.seed if joint.fit else 0
        divisor = _log_marginal_of_given(model, roles, method, seed)
        notes.append(f"It is conditional on {listed(given)}.")
    value = joint.value - divisor.value
    error = hypot(joint.error, divisor.error)
    fits = [each.fit for each in (joint, divisor) if each.fit]
    warnings = []
    if not all(fit.converged for fit in fits):
        warnings.append("the fit has not converged, so the error may be far larger.")
    if not error <= LARGEST_ERROR:
        warnings.append("too few draws for so wide a posterior: the error may be far larger.")
    return Evidence(
        rows={"bridge sampling" if fits else "exact": {"log_marginal": value, "error": error}},
        notes=notes,
        warnings=warnings + _warnings_on_constants(model.bound, roles),
        interrupted=any(fit.interrupted for fit in fits),
        value=value,
        error=error,
        exact=not fits,
    )


def find_log_marginal(
    model: ModelRecord, method: str, get_fit: Callable[[], FitRecord]
) -> LogMarginal:
    """The log probability of all the data, covariates too, by one of `METHODS`."""
    if method == "exact" or (method == "auto" and model.solution):
        try:
            value = ExactPosterior(model.bound, solve_exactly(model)).log_marginal_likelihood
            if value is not None:
                return LogMarginal(value)
        except NoExactAnswer:
            if method == "exact":
                raise
    simplest = bridge_graph(Reductions(model.bound.graph))
    fit = get_fit()
    atlas = _atlas_of(fit)
    value, error = log_marginal(fit.posterior, simplest, atlas)
    return LogMarginal(value, error, fit)


def _atlas_of(fit: FitRecord) -> Atlas | None:
    """The fit's modes. A saved fit looks for them again, if it had several."""
    has_several = any(each.code == FindingCode.SEVERAL_MODES for each in fit.findings)
    return fit.ensure_run().report().atlas if has_several else None


def _log_marginal_of_given(model: ModelRecord, roles: Roles, method: str, seed: int) -> LogMarginal:
    """That of the covariates and the fixed parameters, on which the evidence is conditional."""
    graph = replace(model.bound.graph, memory=model.bound.graph.memory.copy())
    outcomes = graph.mask(*(node.first for node in roles.counted))
    others = [part for node in graph.nodes for part in node.where(~outcomes[node.first])]
    flow: Flow[Wired] = Flow([*graph.steps, *others], graph.memory.size)
    given = graph.mask(*(node.first for node in (*roles.fixed, *roles.covariates)))
    graph = without_rows(graph, outcomes | ~flow.above(given))[0]
    plain = draw_forward(replace(graph, memory=graph.memory.copy()))
    if not plain.unknowns:
        values = run_steps(plain.steps, plain.memory.values.copy())
        return LogMarginal(log_density(plain.terms, values))
    part = model.with_bound(replace(model.bound, graph=graph))
    method = "auto" if method == "bridge" else method
    monitors = Monitors(plain.state)
    return find_log_marginal(part, method, lambda: refit(part, {"seed": seed}, monitors))


def _warnings_on_constants(bound: BoundModel, roles: Roles) -> list[str]:
    """On the constraints and tricks that add a constant to the log marginal likelihood."""
    warnings = []
    bounded = [
        node
        for node in bound.graph.nodes
        if node.bounded and not node.normalised and not node.observed
    ]
    data = names_of_nodes([*roles.censored, *roles.covariates])
    confined = [name for name in names_of_nodes([*roles.constraints, *bounded]) if name not in data]
    if confined:
        warnings.append(
            f"it includes the prior probability of the constraint on {listed(confined)}."
        )
    if tricks := names_of_nodes(node for node in roles.seen if is_trick(bound, node)):
        warnings.append(
            f"it is off by any constant in the zeros or ones trick on {listed(tricks)}."
        )
    return warnings
