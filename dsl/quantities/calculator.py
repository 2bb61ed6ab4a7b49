"""The value of an expression in data, with no model."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.binding.build import build_block
from bmodel.dsl.binding.data import Datum, on_one_calendar
from bmodel.dsl.binding.relations import names_in
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.ir.rows import Floats
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError


def value_of(
    expression: tree.Expression,
    data: dict[str, Datum],
    library: Library,
    beside: Sequence[tree.Statement] = (),
) -> Floats:
    """The expression's value. It may read the data, and what the statements `beside` it define."""
    span = expression.span
    target = tree.Target("the result", None, span)
    statements = [*beside, tree.Deterministic(target, expression, span)]
    data = on_one_calendar(data, {name.name for name in names_in(statements, ())})
    memory = build_block(statements, (), data, library).graph.memory
    cells = memory.variables[target.name].cells
    if not memory.known[cells].all():
        message = f"{span.text} is random, so it has no single value"
        raise ModelError(message, span, code=Code.VALUE)
    return np.squeeze(memory.values[cells])
