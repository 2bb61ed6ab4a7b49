"""The marginal likelihood: exact, or by bridge sampling."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar

from bmodel.api.assessment.tables import Table
from bmodel.api.fit import Fit
from bmodel.api.model import Model
from bmodel.dsl.checking.observations import check_names, names_of_nodes, roles_of
from bmodel.dsl.checking.tricks import is_trick
from bmodel.dsl.exact.refusal import NoExactAnswer
from bmodel.dsl.ir.evaluator import log_density, run
from bmodel.dsl.ir.graph import Graph
from bmodel.grammar.errors import ModelError
from bmodel.runtime.checking.bridge import log_marginal, reduced
from bmodel.runtime.findings import listed
from bmodel.runtime.planning.candidates import Planner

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


def evidence(model: Model, method: str, fit_of: Callable[[], Fit]) -> Evidence:
    check_names([method], ("auto", "exact", "bridge"), "a method")
    bound, graph, roles = model._bound, model._bound.graph, roles_of(model._bound)
    check_proper(graph)
    value, error, notes, warnings, interrupted = None, 0.0, [], [], False
    with suppress(*[NoExactAnswer] * (method == "auto")):
        if method == "exact" or (method == "auto" and model._solution):
            value = model.exact().log_marginal_likelihood
    if not (exact := value is not None):
        simplest, fit = reduced(Planner(graph, True, {})), fit_of()
        (value, error), interrupted = log_marginal(fit._run, simplest), fit.interrupted
        if not fit.converged:
            warnings.append("the fit has not converged, so the error may be far larger.")
        if not error <= LARGEST_ERROR:
            warnings.append("too few draws for so wide a posterior: the error may be far larger.")
    assert value is not None
    if roles.fixed:
        own = (term for term in graph.terms if term.node in roles.fixed)
        value -= log_density(own, run(graph.steps, graph.memory.values.copy()))
        notes.append(f"It is conditional on {listed(names_of_nodes(roles.fixed))}.")
    bounded = (n for n in graph.nodes if n.bounded and not n.normalised and not n.observed)
    censored = names_of_nodes(roles.censored)
    if confined := [n for n in names_of_nodes([*roles.constraints, *bounded]) if n not in censored]:
        warnings.append(
            f"it includes the prior probability of the constraint on {listed(confined)}."
        )
    if tricks := names_of_nodes(node for node in roles.seen if is_trick(bound, node)):
        warnings.append(
            f"it is off by any constant in the zeros or ones trick on {listed(tricks)}."
        )
    return Evidence(
        rows={"exact" if exact else "bridge sampling": {"log_marginal": value, "error": error}},
        notes=notes,
        warnings=warnings,
        interrupted=interrupted,
        value=value,
        error=error,
        exact=exact,
    )
