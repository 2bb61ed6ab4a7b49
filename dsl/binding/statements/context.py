"""The parameters that a distribution takes from the rest of the model, and not from its call."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.relations import Nested, axes_indexed_by
from bmodel.dsl.binding.statements.distribution_calls import DistributionCall
from bmodel.dsl.ir.expr import data
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import broadcast_rows
from bmodel.dsl.ir.values import take_value
from bmodel.grammar import tree
from bmodel.grammar.errors import Code
from bmodel.stdlib.distributions.add_ons import in_field, kriging


def with_field(
    lowering: Lowering, call: DistributionCall, nodes: Sequence[Node]
) -> DistributionCall:
    """A prediction's call, with the law and the parameters of the field that it continues."""
    _, text = call.given[call.distribution.continues]
    if isinstance(text, tree.Name | tree.Index):
        rows, addresses = lowering.builder.expand(lowering.locate(text)[1])
        cells = broadcast_rows(addresses.array, len(rows))
        heads = cells[np.searchsorted(rows, np.arange(lowering.frame.count))]
        for node in nodes:
            if not node.distribution.correlation or addresses.op != "load":
                continue
            order = np.argsort(node.first)
            own = order[np.searchsorted(node.first[order], heads) % len(order)]
            if np.array_equal(node.table[own].ravel(), cells):
                more = {in_field(k): take_value(v, own) for k, v in node.arguments.items()}
                law = kriging(call.distribution, node.distribution)
                return replace(call, distribution=law, arguments=call.arguments | more)
    message = f"{call.syntax.name} needs {text.span.text} to be the whole of a Gaussian field"
    hint = "That is the left side of one ~ with spatial.exp, spatial.disc or spatial.matern."
    raise lowering.error(message, text.span, hint=hint, code=Code.VALUE)


def with_labels_that_fit(
    lowering: Lowering, call: DistributionCall, name: str, relations: Sequence[Nested]
) -> DistributionCall:
    """The call for the variable `name`, with no more labels than fit the arrays it indexes."""
    parameter = call.distribution.labels_parameter
    if parameter in call.given:
        return call
    variables = lowering.builder.memory.variables
    limit = call.arguments[parameter]
    for array, axis in axes_indexed_by(name, relations):
        for extent in variables[array].shape[axis : axis + 1] if array in variables else ():
            limit = lowering.builder.apply("min", limit, data(extent))
    return replace(call, arguments=call.arguments | {parameter: limit})
