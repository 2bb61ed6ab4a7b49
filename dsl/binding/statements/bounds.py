"""What `T(,)`, `C(,)` and `I(,)` do to a `~` relation: truncation or censoring."""

from typing import NamedTuple

import numpy as np

from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.relations import reference_to
from bmodel.dsl.binding.statements.distribution_calls import DistributionCall
from bmodel.dsl.ir.expr import Expr, take
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import broadcast_rows
from bmodel.dsl.ir.values import Value, is_known
from bmodel.dsl.lowering.laws import NO_LOWER, NO_UPPER
from bmodel.dsl.lowering.shapes import concatenate
from bmodel.grammar import tree
from bmodel.grammar.errors import Code
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions.observable import INTERVAL


class Limits(NamedTuple):
    """The inclusive bounds on an outcome that is one number."""

    lower: Expr = NO_LOWER
    upper: Expr = NO_UPPER
    # Whether the density is divided by the probability between them, as truncation does.
    normalised: bool = False


def lower_limits(lowering: Lowering, bounds: tree.Bounds | None, call: DistributionCall) -> Limits:
    """Lower a relation's bounds, unless they are for the elements of a vector."""
    distribution = call.distribution
    if bounds is None or censors_elements(lowering, bounds, distribution):
        return Limits()
    if _is_real_vector(distribution):
        message = f"{distribution.name} cannot be truncated"
        hint = "C(lo[], hi[]) can censor its elements."
        raise lowering.error(message, bounds.span, hint=hint, code=Code.UNSUPPORTED)
    if not distribution.scalar or distribution.value:
        message = f"{distribution.name} cannot have bounds"
        raise lowering.error(message, bounds.span, code=Code.UNSUPPORTED)
    lower = NO_LOWER if bounds.lower is None else lowering.number(bounds.lower, "a bound")
    upper = NO_UPPER if bounds.upper is None else lowering.number(bounds.upper, "a bound")
    truncates = _truncates(lowering, bounds, call, lower.known and upper.known)
    normalised = truncates and not distribution.improper
    if normalised and not distribution.has_cdf:
        message = f"{distribution.name} cannot be truncated: it has no CDF"
        raise lowering.error(message, bounds.span, code=Code.UNSUPPORTED)
    return Limits(lower, upper, normalised)


def censors_elements(lowering: Lowering, bounds: tree.Bounds, distribution: Distribution) -> bool:
    """Whether the bounds censor a vector, element by element."""
    interval_censors = lowering.scope.library.behaviours.interval_censors
    censors = bounds.kind == "C" or (bounds.kind == "I" and interval_censors)
    return censors and _is_real_vector(distribution)


def censor_elements(
    lowering: Lowering, relation: tree.Stochastic, bounds: tree.Bounds, where: Value
) -> list[Node]:
    """Make an observed `dinterval` for each missing element of a vector, to hold it in bounds."""
    builder = lowering.builder
    rows, cells = builder.expand(where)
    missing = np.flatnonzero(~builder.memory.known[broadcast_rows(cells.array, len(rows))])
    cut_points = []
    for end, unbounded in ((bounds.lower, NO_LOWER), (bounds.upper, NO_UPPER)):
        value = unbounded if end is None else lowering.value(end)
        with lowering.blaming(relation.distribution):
            for_each_element = builder.elementwise([where, value], lambda _, both: both[1])
        cut_points.append(take(builder.expand(for_each_element)[1], missing))
    if not len(missing):
        return []
    frame = lowering.frame.take(rows[missing])
    outcomes = builder.memory.allocate(len(missing))
    builder.memory.fix(outcomes, 1)  # one cut point lies below the element
    subjects = take(cells, missing)
    cuts = concatenate(builder.over(frame.count), *cut_points)
    node = Node(
        relation=relation,
        distribution=INTERVAL,
        frame=frame,
        table=outcomes[:, None],
        shape=(),
        arguments={"t": subjects, "c": cuts},
        given={
            "t": (subjects, reference_to(relation.target)),
            "c": (cuts, tree.Name("its bounds", bounds.span)),
        },
        lower=NO_LOWER,
        upper=NO_UPPER,
        normalised=False,
        observed=True,
    )
    return [node]


def _is_real_vector(distribution: Distribution) -> bool:
    support = distribution.support
    is_free = distribution.geometry == "free" and not distribution.value
    return is_free and len(support.shape) == 1 and not support.whole


def _truncates(
    lowering: Lowering, bounds: tree.Bounds, call: DistributionCall, ends_are_known: bool
) -> bool:
    """Whether the bounds truncate. Where all is known, censoring would come to the same."""
    if bounds.kind != "I":
        return bounds.kind == "T"
    behaviours = lowering.scope.library.behaviours
    parameters_are_known = all(map(is_known, call.arguments.values()))
    if behaviours.interval_needs_known_parameters and not parameters_are_known:
        message = "I(,) is ambiguous where the distribution has unknown parameters"
        hint = (
            "Write T(,) for truncation, or C(,) for censoring, which is what WinBUGS means by I(,)."
        )
        raise lowering.error(message, bounds.span, hint=hint, code=Code.DIALECT)
    return not behaviours.interval_censors or (parameters_are_known and ends_are_known)
