"""The log of some factors, collected in the statistics of one node."""

from collections import defaultdict
from collections.abc import Callable

import sympy

from bmodel.dsl.explain.factors import Instance
from bmodel.dsl.explain.notation import (
    SUM,
    Unwritable,
    call,
    calls_in,
    is_vector,
    name_of,
)
from bmodel.stdlib.symbolic import Symbolic

Terms = dict[Symbolic, Symbolic]
"""The coefficient of each statistic."""

ONE = sympy.S.One


def added(*parts: Terms) -> Terms:
    found: Terms = defaultdict(lambda: sympy.S.Zero)
    for part in parts:
        for statistic, weight in part.items():
            found[statistic] += weight
    return {statistic: weight for statistic, weight in found.items() if weight != 0}


def multiplied(first: Terms, second: Terms) -> Terms:
    return added(*({a * b: v * w} for a, v in first.items() for b, w in second.items()))


def collected(expr: Symbolic, x: Symbolic) -> Terms:
    """Only what holds x is multiplied out, so a square such as (y - mu)^2 stays whole."""
    if not expr.has(x):
        return {ONE: expr}
    for choice in calls_in(expr, "ifelse"):
        test, yes, no = choice.args
        if choice.has(x) and not test.has(x):
            holds = (
                test if name_of(test) in ("==", "!=", "<", "<=", ">", ">=") else call("!=", test, 0)
            )
            sides = ((holds, yes), (call("!", holds), no))
            return added(
                *(multiplied({ONE: w}, collected(expr.xreplace({choice: e}), x)) for w, e in sides)
            )
    parts = (
        [collected(arg, x) for arg in expr.args]
        if expr.func in (sympy.Add, sympy.Mul, sympy.Pow, sympy.log, sympy.exp)
        else []
    )
    if expr.is_Add:
        return added(*parts)
    if expr.is_Mul:
        product = {ONE: ONE}
        for part in parts:
            product = multiplied(product, part)
        return product
    if expr.is_Pow and expr.exp == 2 and len(parts[0]) == 2 and x in parts[0]:
        return multiplied(parts[0], parts[0])
    if expr.func is sympy.exp and set(parts[0]) <= {ONE, x} and parts[0][x].is_number:
        return {sympy.exp(parts[0][x] * x): sympy.exp(parts[0].get(ONE, 0))}
    if parts and len(parts[0]) == 1:
        ((statistic, weight),) = parts[0].items()
        if expr.is_Pow and expr.exp.is_number:
            return {sympy.powdenest(statistic**expr.exp, force=True): weight**expr.exp}
        if (
            expr.func is sympy.log
            and (opened := sympy.expand_log(sympy.log(statistic), force=True)) != expr
        ):
            return added(collected(opened, x), {ONE: sympy.log(weight)})
    return {expr: ONE}


def over_rows(factor: Instance, value: Symbolic) -> Symbolic:
    """The sum over the factor's rows. What is the same in all of them goes in front."""
    value, summed = (
        sympy.factor_terms(value, sign=False) * sympy.Mul(*factor.conditions),
        set[Symbolic](),
    )
    for counter, over in reversed(factor.loops.items()):
        if value.has(counter) or any(factor.loops[inner].has(counter) for inner in summed):
            summed.add(counter)
        elif name_of(over) == ":":
            value *= over.args[1] - over.args[0] + 1
        else:
            value *= call("length", over)
    if not summed:
        return value
    outside, inside = value.as_independent(*summed, as_Add=False)
    return outside * SUM(inside)


def terms_of(factor: Instance, density: Symbolic, x: Symbolic) -> Terms:
    """If a statistic differs from row to row, its whole sum takes its place."""
    found = []
    for statistic, weight in collected(density, x).items():
        if statistic.free_symbols & set(factor.loops):
            outside, inside = over_rows(factor, weight * statistic).as_independent(x, as_Add=False)
            found.append({inside: outside})
        elif statistic != 1:
            found.append({statistic: over_rows(factor, weight)})
    return added(*found)


def rewritten(expr: Symbolic, name: str, rule: Callable[..., Symbolic | None]) -> Symbolic:
    def applied(found: Symbolic) -> Symbolic:
        return found if (result := rule(*found.args)) is None else result

    return expr.replace(lambda each: name_of(each) == name, applied)


def for_scale(density: Symbolic, x: Symbolic, outcome: Symbolic) -> Symbolic:
    """Take a power of the number x out of the functions of a matrix that it multiplies."""

    def taking_out(name: str, rule: Callable[[Symbolic, Symbolic], Symbolic]) -> Symbolic:
        def split(matrix: Symbolic) -> Symbolic | None:
            rest, scale = matrix.as_independent(x, as_Add=False)
            number, rest = rest.as_coeff_Mul() if name == "total" else (1, rest)
            return number * rule(scale, call(name, rest)) if scale.as_base_exp()[0] == x else None

        return rewritten(density, name, split)

    size = call("length", outcome)
    density = taking_out("inverse", lambda scale, rest: rest / scale)
    density = taking_out("logdet", lambda scale, rest: size * sympy.log(scale) + rest)
    return taking_out("total", lambda scale, rest: scale * rest)


def for_simplex(density: Symbolic, x: Symbolic, places: Symbolic) -> Symbolic:
    """Element by element: its elements add up to 1, and a category picks one of `places`."""
    density = rewritten(density, "sum", lambda *args: ONE if args == (x,) else None)
    density = rewritten(density, "total", lambda inner: inner)
    density = rewritten(density, "ifelse", lambda _, yes, no: yes if no.has(x) else None)
    picks = {
        sympy.log(each): call("==", each.args[1], places) * sympy.log(x)
        for each in calls_in(density, "at")
        if each.args[0] == x
    }
    return density.xreplace(picks)


def for_matrix(density: Symbolic, x: Symbolic, order: int) -> Symbolic:
    """In the statistics logdet(x), and x or inverse(x) element by element."""

    def inverse(matrix: Symbolic) -> Symbolic | None:
        scale, rest = matrix.as_independent(x, as_Add=False)
        return {x: call("inverse", x) / scale, call("inverse", x): x / scale}.get(rest)

    def logdet(matrix: Symbolic) -> Symbolic | None:
        rest = matrix.as_independent(x, as_Add=False)[1]
        return {x: call("logdet", x), call("inverse", x): -call("logdet", x)}.get(rest)

    density = rewritten(rewritten(density, "inverse", inverse), "logdet", logdet)
    density = rewritten(density, "nrow", lambda _: sympy.Integer(order))
    return rewritten(density, "total", lambda inner: inner)


def along_one_line(density: Symbolic, x: Symbolic, size: int) -> tuple[Symbolic, Symbolic]:
    """The w such that the vector x enters only as inprod(w, x), and the density with x for that."""
    elements, stand_in = [call("at", x, k + 1) for k in range(size)], sympy.Dummy()
    products = [each for each in calls_in(density, "inprod", "%*%") if each.args.count(x) == 1]
    squares = [each.base for each in density.atoms(sympy.Pow) if each.exp == 2 and each.has(x)]
    if len(products) == 1:
        (weights,) = (each for each in products[0].args if each != x)
        line, new = products[0], stand_in
        if name_of(weights) != "[]" or sum(map(is_vector, weights.args[1:])) != 1:
            raise Unwritable
    elif len(squares) == 1 and not products:
        line, symbols = squares[0], {each: sympy.Dummy() for each in elements}
        slopes = [line.xreplace(symbols).diff(each) for each in symbols.values()]
        sign = -1 if all(each.could_extract_minus_sign() or each == 0 for each in slopes) else 1
        weights = call("c", *(sign * each for each in slopes))
        new = line.xreplace(dict.fromkeys(elements, 0)) + sign * stand_in
        if weights.has(*symbols.values()) or new.has(x):
            raise Unwritable
    else:
        raise Unwritable
    changed = density.xreplace({line: new})
    if changed.has(x) or weights.has(x):
        raise Unwritable
    return weights, changed.xreplace({stand_in: x})


def quadratic_form(
    factor: Instance, density: Symbolic, x: Symbolic, size: int
) -> tuple[Symbolic, Symbolic]:
    """For a normal vector: what the factor adds to its precision, and to that times its mean."""
    if squares := [each for each in calls_in(density, "outer") if each.has(x)]:
        residual, (total,) = collected(squares[0].args[0], x), calls_in(density, "total")
        precision = -2 * total.args[0] / squares[0]
        if precision.has(x) or set(residual) - {ONE, x} or residual[x] not in (1, -1):
            raise Unwritable
        centre = -residual[x] * residual.get(ONE, 0)
        return over_rows(factor, precision), over_rows(factor, call("%*%", precision, centre))
    weights, density = along_one_line(density, x, size)
    if set(terms := collected(density, x)) - {ONE, x, x**2}:
        raise Unwritable
    square = -2 * terms.get(x**2, 0) * call("outer", weights, weights)
    return over_rows(factor, square), over_rows(factor, terms.get(x, 0) * weights)
