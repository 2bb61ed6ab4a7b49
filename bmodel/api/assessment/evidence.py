"""The marginal likelihood: exact, or by bridge sampling."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import hypot
from typing import ClassVar

from bmodel.api.fit import Fit
from bmodel.api.inference.refits import fitted, with_bound
from bmodel.api.model import Model
from bmodel.api.results.table import Table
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
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.bridge import log_marginal, reduced

LARGEST_ERROR = 0.3  # beyond it the two samples hardly overlap, and the error is itself too small


@dataclass(repr=False, eq=False, kw_only=True)
class Evidence(Table):
    """`value` is the log marginal likelihood, and `error` its Monte Carlo standard error."""

    value: float
    error: float
    exact: bool

    key: ClassVar[str] = "method"
    formats: ClassVar[dict[str, str]] = {"log_marginal": ".4f", "error": ".2g"}

    def __float__(self) -> float:
        return self.value


def check_proper(graph: Graph) -> None:
    for node in (node for node in graph.nodes if node.distribution.improper or node.ring):
        message = f"{node.name} has an improper prior, so the model has no marginal likelihood"
        raise ModelError(message, node.span, hint="Give it a proper prior, or compare by LOO.")


@dataclass(frozen=True)
class Estimate:
    """The log probability of all of a model's data. It is exact if it needed no `fit`."""

    value: float
    error: float = 0
    fit: Fit | None = None


def estimate(model: Model, method: str, fit_of: Callable[[], Fit]) -> Estimate:
    if method == "exact" or (method == "auto" and model._solution):
        try:
            if (value := model.exact().log_marginal_likelihood) is not None:
                return Estimate(value)
        except NoExactAnswer:
            if method == "exact":
                raise
    simplest = reduced(Reductions(model.bound.graph))
    fit = fit_of()
    return Estimate(*log_marginal(fit.posterior, simplest), fit)


def estimate_of_given(model: Model, roles: Roles, method: str, seed: int) -> Estimate:
    """Of the covariates and the fixed parameters alone, on which the evidence is conditional."""
    graph = replace(model.bound.graph, memory=model.bound.graph.memory.copy())
    outcomes = graph.mask(*(node.first for node in roles.counted))
    others = [part for node in graph.nodes for part in node.where(~outcomes[node.first])]
    flow: Flow[Wired] = Flow([*graph.steps, *others], graph.memory.size)
    given = graph.mask(*(node.first for node in (*roles.fixed, *roles.covariates)))
    graph = without_rows(graph, outcomes | ~flow.above(given))[0]
    plain = draw_forward(replace(graph, memory=graph.memory.copy()))
    if not plain.unknowns:
        return Estimate(
            log_density(plain.terms, run_steps(plain.steps, plain.memory.values.copy()))
        )
    part = with_bound(model, replace(model.bound, graph=graph))
    method = "auto" if method == "bridge" else method
    return estimate(part, method, lambda: fitted(part, {"seed": seed}, Monitors(plain.state)))


def evidence(model: Model, method: str, fit_of: Callable[[], Fit]) -> Evidence:
    check_names([method], ("auto", "exact", "bridge"), "a method")
    bound = model.bound
    graph = bound.graph
    roles = roles_of(bound)
    check_proper(graph)
    joint = estimate(model, method, fit_of)
    divisor = Estimate(0)
    notes, warnings = [], []
    if given := names_of_nodes([*roles.fixed, *roles.covariates]):
        divisor = estimate_of_given(model, roles, method, joint.fit.seed if joint.fit else 0)
        notes.append(f"It is conditional on {listed(given)}.")
    value = joint.value - divisor.value
    error = hypot(joint.error, divisor.error)
    fits = [each.fit for each in (joint, divisor) if each.fit]
    if not all(fit.converged for fit in fits):
        warnings.append("the fit has not converged, so the error may be far larger.")
    if not error <= LARGEST_ERROR:
        warnings.append("too few draws for so wide a posterior: the error may be far larger.")
    bounded = (n for n in graph.nodes if n.bounded and not n.normalised and not n.observed)
    censored = names_of_nodes([*roles.censored, *roles.covariates])
    if confined := [n for n in names_of_nodes([*roles.constraints, *bounded]) if n not in censored]:
        warnings.append(
            f"it includes the prior probability of the constraint on {listed(confined)}."
        )
    if tricks := names_of_nodes(node for node in roles.seen if is_trick(bound, node)):
        warnings.append(
            f"it is off by any constant in the zeros or ones trick on {listed(tricks)}."
        )
    return Evidence(
        rows={"bridge sampling" if fits else "exact": {"log_marginal": value, "error": error}},
        notes=notes,
        warnings=warnings,
        interrupted=any(fit.interrupted for fit in fits),
        value=value,
        error=error,
        exact=not fits,
    )
