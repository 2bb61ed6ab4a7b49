"""A `~` relation to nodes."""

from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.expressions import Lowering, canonical, elements
from bmodel.dsl.binding.library import match_arguments
from bmodel.dsl.binding.placement import dims_of, reference_to
from bmodel.dsl.ir.expr import Expr, data, load, take
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Ints, any_in_row, broadcast_rows, ints, label_rows, rows_by_label
from bmodel.dsl.ir.values import Value, is_known, take_value
from bmodel.dsl.lowering.builder import differing, shape_text
from bmodel.dsl.lowering.densities import law_of
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER, choose
from bmodel.dsl.lowering.shapes import concatenate
from bmodel.grammar import tree
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions import discrete, observable, spatial

Given = dict[str, tuple[Value, tree.Expression]]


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


def arguments_of(
    lowering: Lowering, call: tree.Call
) -> tuple[Distribution, Given, dict[str, Value]]:
    distribution = lowering.scope.library.distribution_for(call)
    if distribution.other_order and len(call.args) == len(distribution.parameters):
        distribution = _order_that_fits(lowering, call, distribution, distribution.other_order)
    texts, form = match_arguments(distribution, call)
    given: Given = {}
    for name, text in texts.items():
        single = distribution.scalar and not any(p.shape for p in distribution.parameters.values())
        if name in distribution.parameters:
            single = not distribution.parameters[name].shape
        role = f"the {name} of {call.name}"
        given[name] = (lowering.number(text, role) if single else lowering.value(text), text)
    with lowering.blaming(call):
        values = {name: value for name, (value, _) in given.items()}
        arguments = canonical(lowering.builder, distribution, form, values)
    switch = distribution.zero_sum_switch
    if switch and elements(arguments[switch]).number == 1:
        distribution = replace(
            distribution, geometry="sum_zero", outcome_rules=(spatial.SUMS_TO_ZERO,)
        )
    return distribution, given, arguments


def outcome_dims(
    lowering: Lowering,
    call: tree.Call,
    distribution: Distribution,
    given: Given,
    arguments: dict[str, Value],
) -> Ints:
    """The outcome's dimensions in each row, once the arguments' sizes are found to agree."""
    sizes: dict[str, tuple[Ints, str]] = {}
    for name, domain in distribution.parameters.items():
        dims = dims_of(arguments[name])
        if domain.shape == "*":
            return dims
        text = given[name][1].span.text if name in given else f"its {name}"
        for letter, size in zip(domain.shape, dims.T, strict=False):
            expected, source = sizes.setdefault(letter, (size, text))
            if (wrong := size != expected).any():
                row = int(np.argmax(wrong))
                shape = shape_text(broadcast_rows(dims, len(wrong))[row])
                reason = (
                    f"{source} has size {broadcast_rows(expected, len(wrong))[row]}"
                    if source != text
                    else "it must be square"
                )
                raise lowering.error(
                    f"{call.name} cannot take {text}, {shape}: {reason}", call.span, row
                )
    if distribution.geometry == "correlation":
        sizes["d"] = (ints(elements(lowering.known(given["p"][1], "the size")).array), "p")
    axes = np.broadcast_arrays(*(sizes[letter][0] for letter in distribution.support.shape))
    return np.column_stack(axes) if axes else dims_of(data(0))


def is_real_vector(distribution: Distribution) -> bool:
    support = distribution.support
    free = distribution.geometry == "free" and not distribution.value
    return free and len(support.shape) == 1 and not support.whole


def censors_elements(lowering: Lowering, bounds: tree.Bounds, distribution: Distribution) -> bool:
    censoring = "CI" if lowering.scope.library.behaviours.interval_censors else "C"
    return bounds.kind in censoring and is_real_vector(distribution)


def element_limits(
    lowering: Lowering, relation: tree.Stochastic, bounds: tree.Bounds, where: Value
) -> list[Node]:
    """Censor each missing element of a vector by an observed `dinterval` of its own."""
    builder, memory = lowering.builder, lowering.builder.memory
    rows, cells = builder.expand(where)
    missing = np.flatnonzero(~memory.known[broadcast_rows(cells.array, len(rows))])
    ends = []
    for end, unbounded in ((bounds.lower, NO_LOWER), (bounds.upper, NO_UPPER)):
        value = unbounded if end is None else lowering.value(end)
        with lowering.blaming(relation.distribution):
            spread_out = builder.elementwise([where, value], lambda _, both: both[1])
        ends.append(take(builder.expand(spread_out)[1], missing))
    if not len(missing):
        return []
    frame, inside = lowering.frame.take(rows[missing]), memory.allocate(len(missing))
    memory.fix(inside, 1)
    arguments: dict[str, Value] = {
        "t": take(cells, missing),
        "c": concatenate(builder.over(frame.count), *ends),
    }
    texts = {"t": reference_to(relation.target), "c": tree.Name("its bounds", bounds.span)}
    given: Given = {name: (value, texts[name]) for name, value in arguments.items()}
    law, table = observable.INTERVAL, inside[:, None]
    return [
        Node(relation, law, frame, table, (), arguments, given, NO_LOWER, NO_UPPER, False, True)
    ]


def bounds_of(
    lowering: Lowering, relation: tree.Stochastic, distribution: Distribution, fixed: bool
) -> tuple[Expr, Expr, bool]:
    """The inclusive bounds, and whether they truncate. `fixed` means known parameters."""
    bounds = relation.bounds
    if bounds is None:
        return NO_LOWER, NO_UPPER, False
    if censors_elements(lowering, bounds, distribution):
        return NO_LOWER, NO_UPPER, False
    if not distribution.scalar or distribution.value:
        hint = "C(lo[], hi[]) can censor its elements." if is_real_vector(distribution) else ""
        verb = "be truncated" if hint else "have bounds"
        raise lowering.error(f"{distribution.name} cannot {verb}", bounds.span, hint=hint)
    lower = NO_LOWER if bounds.lower is None else lowering.number(bounds.lower, "a bound")
    upper = NO_UPPER if bounds.upper is None else lowering.number(bounds.upper, "a bound")
    truncates = bounds.kind == "T"
    if bounds.kind == "I":
        behaviours = lowering.scope.library.behaviours
        if behaviours.interval_needs_known_parameters and not fixed:
            message = "I(,) is ambiguous where the distribution has unknown parameters"
            hint = (
                "Write T(,) for truncation, or C(,) for censoring, "
                "which is what WinBUGS means by I(,)."
            )
            raise lowering.error(message, bounds.span, hint=hint)
        truncates = not behaviours.interval_censors or (fixed and lower.known and upper.known)
    if truncates and not distribution.improper and not distribution.has_cdf:
        raise lowering.error(f"{distribution.name} cannot be truncated: it has no CDF", bounds.span)
    return lower, upper, truncates and not distribution.improper


def nodes_of(lowering: Lowering, relation: tree.Stochastic, where: Value) -> list[Node]:
    """Bind the relation to the cells at `where`."""
    call, builder, frame = relation.distribution, lowering.builder, lowering.frame
    distribution, given, arguments = arguments_of(lowering, call)
    dims = broadcast_rows(outcome_dims(lowering, call, distribution, given, arguments), frame.count)
    if (wrong := differing(dims, broadcast_rows(dims_of(where), frame.count))).any():
        row = int(np.argmax(wrong))
        left = shape_text(broadcast_rows(dims_of(where), frame.count)[row])
        message = (
            f"{relation.target.span.text} is {left}, but {call.name} gives {shape_text(dims[row])}"
        )
        hint = (
            "Use a loop to give each element its own distribution." if distribution.scalar else ""
        )
        raise lowering.error(message, relation.target.span, row, hint)
    lower, upper, normalised = bounds_of(
        lowering, relation, distribution, all(map(is_known, arguments.values()))
    )
    fractional = distribution in lowering.scope.library.behaviours.fractional_counts
    nodes = []
    for rows in rows_by_label(label_rows(dims.T, frame.count)):
        part = builder.over(len(rows))
        cells = part.expand(where if len(rows) == frame.count else take_value(where, rows))[1]
        whole = Node(
            relation,
            distribution,
            frame,
            np.zeros((frame.count, 0), np.int64),
            (),
            arguments,
            given,
            lower,
            upper,
            normalised,
            False,
        )
        node = replace(
            whole.take(rows),
            table=cells.array.reshape(len(rows), -1),
            shape=tuple(dims[rows[0]].tolist()),
        )
        fix_implied_cells(lowering, node)
        observed = ~any_in_row(~builder.memory.known[node.table])
        nodes += [as_observed(seen, fractional) for seen in node.where(observed)]
        nodes += [
            latent for unseen in node.where(~observed) for latent in as_unobserved(lowering, unseen)
        ]
    if relation.bounds and censors_elements(lowering, relation.bounds, distribution):
        nodes += element_limits(lowering, relation, relation.bounds, where)
    return nodes


def fix_implied_cells(lowering: Lowering, node: Node) -> None:
    """Make known the cells that are no unknowns, although the data do not give them."""
    memory, declared = lowering.builder.memory, node.distribution
    missing = node.cells[~memory.known[node.cells]]
    if declared.placeholder is not None:
        memory.fix(missing, declared.placeholder)
    elif declared.zero_where:
        law = law_of(lowering.builder, node)
        zero = law.builder.expand(law.value(declared.zero_where))[1]
        if zero.known:
            memory.fix(
                np.intersect1d(
                    missing, node.cells[broadcast_rows(zero.array, len(node.cells)) > 0]
                ),
                0,
            )


def as_observed(node: Node, fractional: bool) -> Node:
    node = replace(node, observed=True, fractional=fractional)
    if node.relation.bounds and node.relation.bounds.kind != "T" and not node.normalised:
        return replace(
            node, lower=NO_LOWER, upper=NO_UPPER
        )  # a value that was seen is not censored
    return node


def as_unobserved(lowering: Lowering, node: Node) -> list[Node]:
    law = law_of(lowering.builder, node)
    memory = law.builder.memory
    if node.distribution.value:
        missing = np.flatnonzero(~memory.known[node.cells])
        if len(missing) < len(node.cells):
            message = (
                f"{node.name} must be all observed or all missing for {node.distribution.name}"
            )
            raise lowering.error(message, node.span)
        law.builder.write(node.cells, law.builder.expand(law.value(node.distribution.value))[1])
        return []
    if node.distribution is discrete.PICK:
        coin = memory.allocate(node.frame.count)
        prob, a, b = (elements(node.arguments[name]) for name in ("prob", "a", "b"))
        law.builder.write(node.cells, choose(load(coin), a, b))
        return [
            replace(
                node,
                distribution=discrete.BERNOULLI,
                table=coin[:, None],
                arguments={"prob": prob},
                given={"prob": node.given["prob"]},
            )
        ]
    partly_seen = memory.known[node.table] & (memory.values[node.table] != 0)
    if node.distribution.geometry != "free" and partly_seen.any():
        message = f"{node.name} must be all observed or all missing for {node.distribution.name}"
        raise lowering.error(message, node.span)
    return [node]
