"""What a node's rows are expected to be, given their parameters."""

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, data
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Ints
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of
from bmodel.dsl.lowering.laws import choose
from bmodel.grammar.errors import Code, ModelError

NAME_A_NODE = "Name a node or an expression to predict instead, with monitor."


def has_categories(node: Node) -> bool:
    """Whether its outcome is one of the categories 1..K, whose numbers have no useful mean."""
    declared = node.distribution
    is_ordinal = declared.support.whole and declared.support.lower == 1
    return declared.scalar and is_ordinal and declared.upper is not None


def _refusal(node: Node, reason: str) -> ModelError:
    message = f"{node.name} has no formula for its expected value, as {reason}"
    return ModelError(message, node.span, hint=NAME_A_NODE, code=Code.UNSUPPORTED)


def _check_untruncated(node: Node) -> None:
    if node.bounded and node.normalised:
        raise _refusal(node, "it is truncated")


def _stored(builder: Builder, value: Expr, count: int) -> Ints:
    return builder.store(value, count) + np.arange(count)


def expected_cells(builder: Builder, node: Node) -> Ints:
    """Cells with the mean of each of the node's own, in the shape of `node.table`."""
    _check_untruncated(node)
    if node.distribution.mean is None:
        raise _refusal(node, f"{node.distribution.name} declares none")
    law = law_of(builder, node)
    _, elements = law.builder.expand(law.value(node.distribution.mean))
    return _stored(builder, elements, node.table.size).reshape(node.table.shape)


def probability_cells(builder: Builder, node: Node) -> Ints:
    """Cells with the probability of each category, as (rows, categories)."""
    _check_untruncated(node)
    law = law_of(builder, node)
    count = node.frame.count
    last = law.ends()[1]
    columns = []
    for category in range(1, int(last.array.max()) + 1):
        x = apply("min", data(category), last)
        probability = apply("exp", law.guarded_log_density(x))
        exists = apply("le", data(category), last)
        columns.append(_stored(builder, choose(exists, probability, 0), count))
    return np.column_stack(columns)
