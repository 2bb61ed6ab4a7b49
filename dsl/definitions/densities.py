"""A distribution that is defined by its log density."""

from collections.abc import Iterator

import numpy as np

from bmodel.dsl.binding.expressions import elements
from bmodel.dsl.binding.placement import dims_of
from bmodel.dsl.definitions.expansion import BodyLowering, Values, opaque
from bmodel.dsl.definitions.signature import Signature
from bmodel.dsl.definitions.validity import constant_support, requirements
from bmodel.dsl.ir.expr import data
from bmodel.dsl.ir.rows import broadcast_rows, ints
from bmodel.dsl.ir.values import Value, is_known
from bmodel.dsl.lowering import formulas
from bmodel.dsl.lowering.builder import Builder, differing
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.stdlib.distribution import Distribution, Domain
from bmodel.stdlib.symbolic import F, Formula, Symbolic, names_of, written_out

OF_OUTCOME = ("logdensity", "cdf", "logcdf", "logsf")
PARTS = (*OF_OUTCOME, "lower", "upper", "discrete", "valid", "draw")


def by_density(signature: Signature, title: str, uses_arrays: bool) -> Distribution:
    parts = parts_of(signature)
    domains, rules = requirements(signature)
    whole = signature.constant(parts["discrete"]) if "discrete" in parts else 0
    if whole not in (0, 1):
        raise ModelError("discrete must be 1 or 0, whatever the parameters", parts["discrete"].span)
    support = constant_support(signature, parts.get("lower"), parts.get("upper"), bool(whole))

    def end(name: str, rounding: str) -> Formula | None:
        if not signature.varies(parts.get(name)):
            return None
        node = tree.Call(rounding, (parts[name],), parts[name].span) if whole else parts[name]
        return signature.expression(node, name)

    lower, upper = end("lower", "ceiling"), end("upper", "floor")

    def of_outcome(node: tree.Expression, role: str) -> Formula:
        formula = signature.expression(node, role, outcome=True)
        return kept_inside(formula, support, lower, upper) if whole else formula

    def term(sign: int, summed: bool, node: tree.Expression) -> Symbolic:
        value = sign * written_out(of_outcome(node, "" if summed else "logdensity"))
        return F.total(value) if summed else value

    terms = list(summands(parts["logdensity"], split=bool(support.shape)))
    tails = {name: of_outcome(parts[name], name) for name in ("logcdf", "logsf") if name in parts}
    return Distribution(
        signature.syntax.name,
        title,
        domains,
        support,
        lambda: sum(term(*each) for each in terms),
        lower=lower,
        upper=upper,
        requires=tuple(rules),
        log_cdf=tails.get("logcdf"),
        log_sf=tails.get("logsf"),
        draw=draws(signature, parts["draw"]) if "draw" in parts else None,
        uses_arrays=uses_arrays,
    )


def parts_of(signature: Signature) -> dict[str, tree.Expression]:
    syntax = signature.syntax
    parts = {name: value for name, value in signature.body.values.items() if name in PARTS}
    for end in {"lower", "upper"} & set(syntax.parameters):
        parts[end] = tree.Name(end, syntax.span)
    for name, value in parts.items():
        signature.refuse_dependence(value, name, on_outcome=name not in OF_OUTCOME)
        if name in OF_OUTCOME[1:] and signature.shape(syntax.outcome):
            raise ModelError(f"{name} is only for a distribution of one number", value.span)
    if cdf := parts.pop("cdf", None):
        if "logcdf" in parts:
            raise ModelError("give cdf or logcdf, not both", cdf.span)
        parts["logcdf"] = tree.Call("log", (cdf,), cdf.span)
    return parts


def summands(
    node: tree.Expression, split: bool, sign: int = 1
) -> Iterator[tuple[int, bool, tree.Expression]]:
    """The signed terms. A `sum(...)` stays a sum over elements, where conjugacy can be seen."""
    match node if split else None:
        case tree.Call("+" | "-" as operator, (first, second)):
            yield from summands(first, split, sign)
            yield from summands(second, split, sign if operator == "+" else -sign)
        case tree.Call("neg", (inner,)):
            yield from summands(inner, split, -sign)
        case tree.Call("sum", (inner,)):
            yield sign, True, inner
        case _:
            yield sign, False, node


def kept_inside(
    formula: Formula, support: Domain, lower: Formula | None, upper: Formula | None
) -> Formula:
    """A count may be an index, so one that the checks will refuse must not reach the body."""

    def build(builder: Builder, given: Values) -> Value:
        if is_known(x := given["x"]):
            x = builder.apply("floor", x)
            for op, end, fixed in (("max", lower, support.lower), ("min", upper, support.upper)):
                limit = formulas.lower(builder, written_out(end), given) if end else data(fixed)
                x = builder.apply(op, x, limit) if is_known(limit) else x
        return formulas.lower(builder, written_out(formula), given | {"x": x})

    return opaque(names_of(formula), build)


def draws(signature: Signature, node: tree.Expression) -> Formula:
    def build(inside: BodyLowering) -> Value:
        axes = signature.syntax.axes.get(signature.syntax.outcome)
        if not axes:
            return inside.number(node, "draw")
        value = inside.value(node)
        sizes = [elements(inside.values[size]).array for size in axes]
        wanted = broadcast_rows(
            ints(np.column_stack(np.broadcast_arrays(*sizes))), inside.frame.count
        )
        if differing(broadcast_rows(dims_of(value), inside.frame.count), wanted).any():
            raise inside.error("draw must have the shape of the outcome", node.span)
        return value

    return signature.formula(build, node)
