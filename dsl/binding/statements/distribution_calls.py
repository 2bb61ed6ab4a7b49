"""The call after a `~` to a distribution and its parameters' values, and its outcome's shape."""

from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.vocabulary.arguments import build_canonical_arguments, match_arguments
from bmodel.dsl.ir.expr import ZERO
from bmodel.dsl.ir.rows import Ints, broadcast_rows, ints
from bmodel.dsl.ir.values import Value, is_known
from bmodel.dsl.lowering.inspection import dims_of, elements, shape_text
from bmodel.dsl.lowering.laws import Law
from bmodel.grammar import tree
from bmodel.grammar.errors import Code
from bmodel.stdlib.distribution import ANY_SHAPE, Distribution
from bmodel.stdlib.distributions.spatial import SUMS_TO_ZERO

Given = dict[str, tuple[Value, tree.Expression]]
"""Arguments by name, each with its text."""


@dataclass(frozen=True)
class DistributionCall:
    """The call after a `~`, lowered over the relation's rows."""

    syntax: tree.Call
    distribution: Distribution
    # The arguments as they were written, which may be those of another form.
    given: Given
    # The distribution's own parameters.
    arguments: dict[str, Value]


def lower_parameters(lowering: Lowering, call: tree.Call) -> DistributionCall:
    """Find the distribution that a call means, and lower its arguments."""
    distribution = lowering.scope.library.distribution_for(call)
    if distribution.other_order and len(call.args) == len(distribution.parameters):
        distribution = _order_that_fits(lowering, call, distribution, distribution.other_order)
    texts, form = match_arguments(distribution, call)
    values: dict[str, Value] = {}
    for name, text in texts.items():
        if _is_single_number(distribution, name):
            values[name] = lowering.number(text, f"the {name} of {call.name}")
        else:
            values[name] = lowering.value(text)
    with lowering.blaming(call):
        arguments = build_canonical_arguments(lowering.builder, distribution, form, values)
    switch = distribution.zero_sum_switch
    if switch and elements(arguments[switch]).number == 1:
        distribution = replace(distribution, geometry="sum_zero", outcome_rules=(SUMS_TO_ZERO,))
    given = {name: (values[name], text) for name, text in texts.items()}
    return DistributionCall(call, distribution, given, arguments)


def as_improper_limit(lowering: Lowering, call: DistributionCall) -> DistributionCall:
    """The call with its distribution's limit, if it is a prior such as `dbeta(0, 0)`.

    Only a 0 in the text is meant so. One that comes from the data is more likely a mistake.
    """
    proper = call.distribution
    has_zero = any(
        isinstance(text, tree.Number) and text.value == 0 and name != proper.location
        for name, (_, text) in call.given.items()
    )
    is_plain = call.given.keys() <= proper.parameters.keys()
    if proper.limit and has_zero and is_plain and all(map(is_known, call.arguments.values())):
        if np.isnan(Law(lowering.builder, proper, call.arguments).if_valid(ZERO).array).all():
            return replace(call, distribution=proper.limit)
    return call


def outcome_dims(lowering: Lowering, call: DistributionCall) -> Ints:
    """The outcome's dimensions in each row, once the arguments' sizes are found to agree."""
    distribution = call.distribution
    sizes: dict[str, Ints] = {}  # for each letter of the declared shapes
    sources: dict[str, str] = {}  # the argument that first gave that size
    for name, domain in distribution.parameters.items():
        dims = dims_of(call.arguments[name])
        if domain.shape == ANY_SHAPE:
            return dims
        text = call.given[name][1].span.text if name in call.given else f"its {name}"
        for letter, size in zip(domain.shape, dims.T, strict=False):
            expected = sizes.setdefault(letter, size)
            source = sources.setdefault(letter, text)
            wrong = size != expected
            if wrong.any():
                row = int(np.argmax(wrong))
                shape = shape_text(broadcast_rows(dims, len(wrong))[row])
                reason = "it must be square"
                if source != text:
                    reason = f"{source} has size {broadcast_rows(expected, len(wrong))[row]}"
                message = f"{call.syntax.name} cannot take {text}, {shape}: {reason}"
                raise lowering.error(message, call.syntax.span, row, code=Code.SHAPE)
    if distribution.size_parameter:
        _, size_text = call.given[distribution.size_parameter]
        size = ints(elements(lowering.known(size_text, "the size")).array)
        sizes |= dict.fromkeys(distribution.support.shape, size)
    axes = np.broadcast_arrays(*(sizes[letter] for letter in distribution.support.shape))
    return np.column_stack(axes) if axes else dims_of(ZERO)


def _is_single_number(distribution: Distribution, name: str) -> bool:
    """Whether an argument, perhaps of another form, must be one number."""
    if name in distribution.parameters:
        return not distribution.parameters[name].shape
    return distribution.is_elementwise


def _order_that_fits(
    lowering: Lowering, call: tree.Call, usual: Distribution, other: Distribution
) -> Distribution:
    """The usual order of parameters, unless the arguments' sizes rule it out before the other."""
    sizes: list[int] = []
    for argument in call.args:
        sizes.append(int(dims_of(lowering.value(argument)).prod()))
        if not _sizes_agree(other, sizes):
            return usual
        if not _sizes_agree(usual, sizes):
            return other
    return usual


def _sizes_agree(distribution: Distribution, sizes: list[int]) -> bool:
    """Whether, of the first few parameters, those of one shape have one size."""
    by_shape: dict[str, int] = {}
    for domain, size in zip(distribution.parameters.values(), sizes, strict=False):
        if by_shape.setdefault(domain.shape, size) != size:
            return False
    return True
