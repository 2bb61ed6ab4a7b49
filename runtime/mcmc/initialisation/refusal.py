"""The error for a model in which no state of positive density was found."""

from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.divisions import arbitrary_state
from bmodel.dsl.binding.mistakes.violations import infinity_behind, is_infinite, violation
from bmodel.dsl.ir.evaluator import log_density, run_steps, term_values
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.tricks import is_trick
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.grammar.errors import Code, ModelError, raise_all
from bmodel.runtime.mcmc.initialisation.inits import blamed, other_claims

FAILURE = "no valid starting values were found: "
MOST_ERRORS = 3


def check_constant_terms(bound: BoundModel, reductions: Reductions) -> None:
    """Samplers leave out the density's constant factors, so none would notice one that is zero."""
    graph = reductions.compressed if reductions.enabled else reductions.simplified
    constants = (term for term in graph.terms if term.value.known)
    if np.isfinite(log_density(constants, graph.memory.values)):
        return
    plain = reductions.plain
    values = run_steps(plain.steps, arbitrary_state(plain))
    for term, head in failing_rows(plain, values):
        raise violation(bound.scope, term, head, values)


def failing_rows(graph: Graph, values: Floats) -> Iterator[tuple[Term, int]]:
    """Each term that is infinite, and the first cell of a row in which it is. Data come first."""
    for term in sorted(graph.terms, key=lambda term: not term.node.observed):
        if (failing := np.isinf(term_values(term, values))).any():
            head = int(term.cells[np.argmax(failing)])
            yield term.as_written(head), head


def _true_failures(reductions: Reductions, values: Floats) -> list[tuple[Term, int]]:
    """The failing rows of the model's own terms, in the relations that the repair left broken.

    Censored values are integrated out, so no repair moves them, and their failures say nothing.
    """
    simplified = reductions.simplified
    repaired = run_steps(simplified.steps, values.copy())
    broken = {term.node.span.start for term, _ in failing_rows(simplified, repaired)}
    failures = list(failing_rows(reductions.plain, values))
    return [(term, head) for term, head in failures if term.node.span.start in broken] or failures


def refuse_to_start(
    bound: BoundModel, reductions: Reductions, closest: Floats, had_inits: bool
) -> NoReturn:
    """Say which relations fail at the state where the repair ended."""
    plain = reductions.plain
    values = plain.memory.values.copy()
    state = plain.state[~plain.memory.known[plain.state]]
    values[state] = closest[state]
    run_steps(plain.steps, values)
    errors = dict[int, ModelError]()
    unknown = plain.mask(bound.graph.state)
    advice = "Try fewer initial values." if had_inits else "Do the priors rule out the data?"
    for term, head in _true_failures(reductions, values):
        error, listed = blamed(bound, term, head, values, unknown)
        row = int(np.argmax(term.node.first == head))
        if is_infinite(term, head, values) or infinity_behind(bound.scope, term.node, row, values):
            raise error.reworded(FAILURE, "")
        nearest = f"The search came closest with {listed}.\n" if listed else ""
        nearest += other_claims(bound, term, head, unknown)
        cure = advice
        if term.kind == "parameter" and is_trick(bound, term.node):
            cure = "The constant of this zeros or ones trick may be too small: use a larger one."
        errors.setdefault(term.node.span.start, error.reworded(FAILURE, nearest + cure))
    raise_all(list(errors.values())[:MOST_ERRORS])
    raise ModelError(
        FAILURE + "the density is zero or infinite wherever the search went",
        hint="Under flat priors, the posterior may be improper. Try proper priors.",
        code=Code.NO_START,
    )
