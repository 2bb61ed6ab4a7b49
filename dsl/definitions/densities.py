"""A distribution that is defined by its log density."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmodel.dsl.definitions.body import DefinitionError
from bmodel.dsl.definitions.expansion import BodyLowering, Values, opaque
from bmodel.dsl.definitions.signature import Signature
from bmodel.dsl.definitions.validity import constant_support, outcome_rules, requirements
from bmodel.dsl.ir.expr import data
from bmodel.dsl.ir.rows import broadcast_rows, ints
from bmodel.dsl.ir.values import Value, is_known
from bmodel.dsl.lowering import formulas
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.inspection import differing, dims_of, elements
from bmodel.grammar import tree
from bmodel.stdlib.distribution import Distribution, Domain
from bmodel.stdlib.symbolic import F, Formula, Symbolic, names_of, written_out

_TAILS = ("cdf", "logcdf", "logsf")
_OF_OUTCOME = ("logdensity", *_TAILS)
PARTS = (*_OF_OUTCOME, "lower", "upper", "discrete", "valid", "draw")
"""The locals that have a meaning of their own."""


class _Summand(NamedTuple):
    """A term of a log density."""

    sign: int
    node: tree.Expression
    is_array: bool  # whether it stood in a `sum(...)`, so that its elements are to be added up


def by_density(signature: Signature, title: str, uses_arrays: bool) -> Distribution:
    """The distribution that a body with a `logdensity` declares."""
    parts = _parts_of(signature)
    domains, rules = requirements(signature)
    whole = signature.constant(parts["discrete"]) if "discrete" in parts else 0
    if whole not in (0, 1):
        message = "discrete must be 1 or 0, whatever the parameters"
        raise DefinitionError(message, parts["discrete"].span)
    support = constant_support(signature, parts.get("lower"), parts.get("upper"), bool(whole))

    def varying_end(name: str, rounding: str) -> Formula | None:
        if not signature.varies(parts.get(name)):
            return None
        node = tree.Call(rounding, (parts[name],), parts[name].span) if whole else parts[name]
        return signature.expression(node, name)

    lower = varying_end("lower", "ceiling")
    upper = varying_end("upper", "floor")

    def of_outcome(node: tree.Expression, role: str) -> Formula:
        formula = signature.expression(node, role, outcome=True)
        return _clamped(formula, support, lower, upper) if whole else formula

    def term(summand: _Summand) -> Symbolic:
        if summand.is_array:
            return F.total(summand.sign * written_out(of_outcome(summand.node, "")))
        return summand.sign * written_out(of_outcome(summand.node, "logdensity"))

    density = parts["logdensity"]
    summands = list(_summands(density)) if support.shape else [_Summand(1, density, False)]
    tails = {name: of_outcome(parts[name], name) for name in ("logcdf", "logsf") if name in parts}
    return Distribution(
        signature.syntax.name,
        title,
        domains,
        support,
        lambda: sum(map(term, summands)),
        lower=lower,
        upper=upper,
        requires=tuple(rules),
        outcome_rules=tuple(outcome_rules(signature)),
        defaults=signature.defaults,
        log_cdf=tails.get("logcdf"),
        log_sf=tails.get("logsf"),
        draw=_draw_formula(signature, parts["draw"]) if "draw" in parts else None,
        uses_arrays=uses_arrays,
    )


def _parts_of(signature: Signature) -> dict[str, tree.Expression]:
    """The expression of each part that the body gives, with a `cdf` as a `logcdf`."""
    syntax = signature.syntax
    parts = {name: value for name, value in signature.body.values.items() if name in PARTS}
    for end in {"lower", "upper"} & set(syntax.parameters):
        parts[end] = tree.Name(end, syntax.span)
    for name, value in parts.items():
        signature.refuse_dependence(value, name, on_outcome=name not in (*_OF_OUTCOME, "valid"))
        if name in _TAILS and signature.shape(syntax.outcome):
            raise DefinitionError(f"{name} is only for a distribution of one number", value.span)
    if cdf := parts.pop("cdf", None):
        if "logcdf" in parts:
            raise DefinitionError("give cdf or logcdf, not both", cdf.span)
        parts["logcdf"] = tree.Call("log", (cdf,), cdf.span)
    return parts


def _summands(node: tree.Expression, sign: int = 1) -> Iterator[_Summand]:
    """The signed terms. A `sum(...)` stays a sum over elements, where conjugacy can be seen."""
    match node:
        case tree.Call("+" | "-" as operator, (first, second)):
            yield from _summands(first, sign)
            yield from _summands(second, sign if operator == "+" else -sign)
        case tree.Call("neg", (inner,)):
            yield from _summands(inner, -sign)
        case tree.Call("sum", (inner,)):
            yield _Summand(sign, inner, is_array=True)
        case _:
            yield _Summand(sign, node, is_array=False)


def _clamped(
    formula: Formula, support: Domain, lower: Formula | None, upper: Formula | None
) -> Formula:
    """The formula, with a known count moved inside the support.

    A count may be an index, so one that the checks will refuse must not reach the body.
    """

    def build(builder: Builder, given: Values) -> Value:
        if is_known(x := given["x"]):
            x = builder.apply("floor", x)
            for op, end, fixed in (("max", lower, support.lower), ("min", upper, support.upper)):
                limit = formulas.lower(builder, written_out(end), given) if end else data(fixed)
                if is_known(limit):
                    x = builder.apply(op, x, limit)
        return formulas.lower(builder, written_out(formula), given | {"x": x})

    return opaque(names_of(formula), build)


def _draw_formula(signature: Signature, node: tree.Expression) -> Formula:
    """The formula of `draw`, which checks that it has the outcome's shape."""

    def build(inside: BodyLowering) -> Value:
        axes = signature.syntax.axes.get(signature.syntax.outcome)
        if not axes:
            return inside.number(node, "draw")
        value = inside.value(node)
        count = inside.frame.count
        sizes = [elements(inside.values[size]).array for size in axes]
        wanted = broadcast_rows(ints(np.column_stack(np.broadcast_arrays(*sizes))), count)
        if differing(broadcast_rows(dims_of(value), count), wanted).any():
            raise inside.error("draw must have the shape of the outcome", node.span)
        return value

    return signature.formula(build, node)
