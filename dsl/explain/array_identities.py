"""Identities of vectors and matrices, which bring a log density into the statistics of a family."""

from collections.abc import Callable

import sympy

from bmodel.dsl.conjugacy.collector import CONSTANT
from bmodel.dsl.explain.collecting import WrittenCollector
from bmodel.dsl.explain.notation import ELEMENT, EQUAL, call, calls_in, is_vector
from bmodel.stdlib.printer import Unwritable
from bmodel.stdlib.spellings import ELEMENT_SUM, INDEXED
from bmodel.stdlib.symbolic import F, Symbolic

_INVERSE = sympy.Function("inverse")
_LOGDET = sympy.Function("logdet")


def for_scale(density: Symbolic, x: Symbolic, outcome: Symbolic) -> Symbolic:
    """The density with a power of the number x taken out of each matrix that it multiplies."""

    def out_of(
        density: Symbolic, function: Symbolic, identity: Callable[[Symbolic, Symbolic], Symbolic]
    ) -> Symbolic:
        def rule(matrix: Symbolic) -> Symbolic | None:
            rest, scale = matrix.as_independent(x, as_Add=False)
            base, _ = scale.as_base_exp()
            return identity(scale, rest) if base == x else None

        return _rewritten(density, function, rule)

    def scaled_sum(scale: Symbolic, rest: Symbolic) -> Symbolic:
        number, rest = rest.as_coeff_Mul()
        return number * scale * ELEMENT_SUM(rest)

    size = F.length(outcome)
    density = out_of(density, _INVERSE, lambda scale, rest: _INVERSE(rest) / scale)
    density = out_of(density, _LOGDET, lambda scale, rest: size * sympy.log(scale) + _LOGDET(rest))
    return out_of(density, ELEMENT_SUM, scaled_sum)


def for_simplex(density: Symbolic, x: Symbolic, places: Symbolic) -> Symbolic:
    """The density element by element, where x adds up to 1 and a category picks one of `places`."""
    density = _rewritten(density, sympy.Function("sum"), lambda *args: 1 if args == (x,) else None)
    density = _rewritten(density, ELEMENT_SUM, lambda element: element)
    # The other side is for the elements that the prior fixes at zero.
    density = _rewritten(
        density, sympy.Function("ifelse"), lambda _, yes, no: yes if no.has(x) else None
    )
    picks = {
        sympy.log(pick): EQUAL(pick.args[1], places) * sympy.log(x)
        for pick in calls_in(density, INDEXED)
        if pick.args[0] == x
    }
    return density.xreplace(picks)


def for_matrix(density: Symbolic, x: Symbolic, size: int) -> Symbolic:
    """The density in the statistics logdet(x), and x or inverse(x) element by element."""

    def inverse(matrix: Symbolic) -> Symbolic | None:
        scale, rest = matrix.as_independent(x, as_Add=False)
        return {x: _INVERSE(x) / scale, _INVERSE(x): x / scale}.get(rest)

    def logdet(matrix: Symbolic) -> Symbolic | None:
        _, rest = matrix.as_independent(x, as_Add=False)  # a scale only adds a constant
        return {x: _LOGDET(x), _INVERSE(x): -_LOGDET(x)}.get(rest)

    density = _rewritten(density, _INVERSE, inverse)
    density = _rewritten(density, _LOGDET, logdet)
    density = _rewritten(density, sympy.Function("nrow"), lambda _: size)
    return _rewritten(density, ELEMENT_SUM, lambda element: element)


def quadratic_form(density: Symbolic, x: Symbolic, size: int) -> tuple[Symbolic, Symbolic]:
    """The Q and h of a density h x - x Q x / 2 in the vector x."""
    collect = WrittenCollector(x)
    if squares := [each for each in calls_in(density, "outer") if each.has(x)]:
        (total,) = calls_in(density, ELEMENT_SUM)
        precision = -2 * total.args[0] / squares[0]
        residual = collect(squares[0].args[0])
        if precision.has(x) or set(residual) - {CONSTANT, x} or residual[x] not in (1, -1):
            raise Unwritable
        centre = -residual[x] * residual.get(CONSTANT, 0)
        return precision, call("%*%", precision, centre)
    weights, density = _along_one_line(density, x, size)
    terms = collect(density)
    if set(terms) - {CONSTANT, x, x**2}:
        raise Unwritable
    return -2 * terms.get(x**2, 0) * F.outer(weights, weights), terms.get(x, 0) * weights


def _along_one_line(density: Symbolic, x: Symbolic, size: int) -> tuple[Symbolic, Symbolic]:
    """The w such that the vector x enters only as inprod(w, x), and the density with x for that."""
    projection = sympy.Dummy()
    products = [each for each in calls_in(density, "inprod", "%*%") if each.args.count(x) == 1]
    residuals = [each.base for each in density.atoms(sympy.Pow) if each.exp == 2 and each.has(x)]
    if len(products) == 1:
        (weights,) = (each for each in products[0].args if each != x)
        if weights.func is not ELEMENT or sum(map(is_vector, weights.args[1:])) != 1:
            raise Unwritable
        changed = density.xreplace({products[0]: projection})
    elif len(residuals) == 1 and not products:
        weights, sign, offset = _linear_in_elements(residuals[0], x, size)
        changed = density.xreplace({residuals[0]: offset + sign * projection})
    else:
        raise Unwritable
    if changed.has(x) or weights.has(x):
        raise Unwritable
    return weights, changed.xreplace({projection: x})


def _linear_in_elements(line: Symbolic, x: Symbolic, size: int) -> tuple[Symbolic, int, Symbolic]:
    """The w, the sign and the offset, for a line such as y - x[1] - z * x[2].

    It is offset + sign * inprod(w, x). The sign spares w a minus in every element.
    """
    symbols = {INDEXED(x, k + 1): sympy.Dummy() for k in range(size)}
    slopes = [line.xreplace(symbols).diff(each) for each in symbols.values()]
    all_negative = all(slope.could_extract_minus_sign() or slope == 0 for slope in slopes)
    sign = -1 if all_negative else 1
    weights = F.c(*(sign * slope for slope in slopes))
    if weights.has(*symbols.values()):
        raise Unwritable
    return weights, sign, line.xreplace(dict.fromkeys(symbols, 0))


def _rewritten(
    expr: Symbolic, function: Symbolic, rule: Callable[..., Symbolic | None]
) -> Symbolic:
    """The expression with the rule applied to the arguments of each call. None leaves a call."""

    def applied(found: Symbolic) -> Symbolic:
        result = rule(*found.args)
        return found if result is None else sympy.sympify(result)

    return expr.replace(lambda part: part.func == function, applied)
