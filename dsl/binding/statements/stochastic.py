"""A `~` relation to nodes, whose rows each have one shape and are all observed or all not."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.relations import Nested
from bmodel.dsl.binding.statements.bounds import censor_elements, censors_elements, lower_limits
from bmodel.dsl.binding.statements.context import with_field, with_labels_that_fit
from bmodel.dsl.binding.statements.distribution_calls import (
    DistributionCall,
    as_improper_limit,
    lower_parameters,
    outcome_dims,
)
from bmodel.dsl.ir.expr import load
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Ints, any_in_row, broadcast_rows, label_rows, rows_by_label
from bmodel.dsl.ir.values import Value, take_value
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of
from bmodel.dsl.lowering.inspection import differing, dims_of, elements, shape_text
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER, choose
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.stdlib.distribution import Pick
from bmodel.stdlib.distributions.discrete import BERNOULLI


def build_nodes(
    lowering: Lowering,
    relation: tree.Stochastic,
    where: Value,
    relations: Sequence[Nested],
    earlier: Sequence[Node],
) -> list[Node]:
    """Bind one of the model's `relations` to the cells at `where`, after the `earlier` nodes."""
    builder = lowering.builder
    count = lowering.frame.count
    call = lower_parameters(lowering, relation.distribution)
    if relation.target.name not in lowering.scope.data:
        call = as_improper_limit(lowering, call)
    dims = broadcast_rows(outcome_dims(lowering, call), count)
    _check_shapes(lowering, relation.target, call, broadcast_rows(dims_of(where), count), dims)
    if call.distribution.continues:
        call = with_field(lowering, call, earlier)
    if call.distribution.labels_parameter:
        call = with_labels_that_fit(lowering, call, relation.target.name, relations)
    limits = lower_limits(lowering, relation.bounds, call)
    whole = Node(
        relation=relation,
        distribution=call.distribution,
        frame=lowering.frame,
        table=np.zeros((count, 0), np.int64),  # each shape gets its own below
        shape=(),
        arguments=call.arguments,
        given=call.given,
        lower=limits.lower,
        upper=limits.upper,
        normalised=limits.normalised,
        observed=False,
    )
    nodes = []
    for rows in rows_by_label(label_rows(dims.T, count)):
        positions = where if len(rows) == count else take_value(where, rows)
        _, cells = builder.over(len(rows)).expand(positions)
        table = cells.array.reshape(len(rows), -1)
        node = replace(whole.take(rows), table=table, shape=tuple(dims[rows[0]].tolist()))
        _fix_implied_cells(builder, node)
        observed = ~any_in_row(~builder.memory.known[node.table])
        for part in node.where(observed):
            nodes.append(_as_observed(lowering, part))
        for part in node.where(~observed):
            nodes += _bind_unobserved(lowering, part)
    if relation.bounds and censors_elements(lowering, relation.bounds, call.distribution):
        nodes += censor_elements(lowering, relation, relation.bounds, where)
    return nodes


def _check_shapes(
    lowering: Lowering, target: tree.Target, call: DistributionCall, left: Ints, right: Ints
) -> None:
    """Refuse a left side whose dimensions are not those of the distribution's outcome."""
    wrong = differing(right, left)
    if not wrong.any():
        return
    row = int(np.argmax(wrong))
    message = (
        f"{target.span.text} is {shape_text(left[row])}, "
        f"but {call.syntax.name} gives {shape_text(right[row])}"
    )
    hint = ""
    if call.distribution.scalar:
        hint = "Use a loop to give each element its own distribution."
    raise lowering.error(message, target.span, row, hint, code=Code.SHAPE)


def _fix_implied_cells(builder: Builder, node: Node) -> None:
    """Make known the cells that are no unknowns, although the data do not give them."""
    memory = builder.memory
    distribution = node.distribution
    missing = node.cells[~memory.known[node.cells]]
    if distribution.placeholder is not None:
        memory.fix(missing, distribution.placeholder)
    elif distribution.zero_where:
        law = law_of(builder, node)
        _, is_zero = law.builder.expand(law.value(distribution.zero_where))
        if is_zero.known:
            zeros = node.cells[broadcast_rows(is_zero.array, len(node.cells)) > 0]
            memory.fix(np.intersect1d(missing, zeros), 0)


def _as_observed(lowering: Lowering, node: Node) -> Node:
    fractional = node.distribution in lowering.scope.library.behaviours.fractional_counts
    node = replace(node, observed=True, fractional=fractional)
    bounds = node.relation.bounds
    if bounds and bounds.kind != "T" and not node.normalised:
        # A value that was seen is not censored.
        return replace(node, lower=NO_LOWER, upper=NO_UPPER)
    return node


def _bind_unobserved(lowering: Lowering, node: Node) -> list[Node]:
    """The nodes for rows with missing cells: none, if the cells can simply be computed."""
    law = law_of(lowering.builder, node)
    memory = law.builder.memory
    distribution = node.distribution
    if distribution.value:
        if memory.known[node.cells].any():
            raise _partly_observed(lowering, node)
        law.builder.write(node.cells, law.builder.expand(law.value(distribution.value))[1])
        return []
    if distribution.pick:
        return [_hide_coin(law.builder, node, distribution.pick)]
    seen = memory.known[node.table] & (memory.values[node.table] != 0)
    if distribution.geometry != "free" and seen.any():
        raise _partly_observed(lowering, node)
    return [node]


def _hide_coin(builder: Builder, node: Node, pick: Pick) -> Node:
    """Compute a choice of two values from a new Bernoulli unknown, and return that."""
    coin = builder.memory.allocate(node.frame.count)
    first = elements(node.arguments[pick.first])
    second = elements(node.arguments[pick.second])
    builder.write(node.cells, choose(load(coin), first, second))
    return replace(
        node,
        distribution=BERNOULLI,
        table=coin[:, None],
        arguments={"prob": node.arguments[pick.probability]},
        given={"prob": node.given[pick.probability]},
    )


def _partly_observed(lowering: Lowering, node: Node) -> ModelError:
    message = f"{node.name} must be all observed or all missing for {node.distribution.name}"
    return lowering.error(message, node.span, code=Code.UNSUPPORTED)
