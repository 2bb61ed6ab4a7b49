"""The error for a model in which no state of positive density was found."""

from typing import NoReturn

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.violations import infinity_behind, is_infinite
from bmodel.dsl.ir.evaluator import run, term_values
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats
from bmodel.grammar.errors import ModelError, raise_all
from bmodel.runtime.starting.inits import blamed, other_claims

FAILURE = "no valid starting values were found: "


def refuse_to_start(bound: Bound, plain: Graph, values: Floats, had_inits: bool) -> NoReturn:
    """Say which relations fail at `values`, the state where the search ended."""
    errors = dict[int, ModelError]()
    unknown = plain.mask(bound.graph.state)
    advice = "Try fewer initial values." if had_inits else "Do the priors rule out the data?"
    run(plain.steps, values)
    for term in plain.terms:
        if (failing := np.isinf(term_values(term, values))).any():
            head = int(term.cells[np.argmax(failing)])
            error, listed = blamed(bound, term, head, values, unknown)
            row = int(np.argmax(term.node.first == head))
            if is_infinite(term, head, values) or infinity_behind(
                bound.scope, term.node, row, values
            ):
                raise error.reworded(FAILURE, "")
            nearest = f"The search came closest with {listed}.\n" if listed else ""
            nearest += other_claims(bound, term, head, unknown)
            errors.setdefault(term.node.span.start, error.reworded(FAILURE, nearest + advice))
    raise_all(list(errors.values())[:3])
    raise ModelError(
        FAILURE + "the density is zero or infinite wherever the search went",
        hint="Under flat priors, the posterior may be improper. Try proper priors.",
    )
