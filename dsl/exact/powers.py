"""Recognising c * t^k, however it is written."""

from math import exp, log

from bmodel.dsl.ir.expr import Expr, apply, coefficient, fold, rewrite

PowerLaw = tuple[float, float]


def power_law(expr: Expr, t: Expr) -> PowerLaw | None:
    """The c > 0 and k, for a positive t."""

    def visit(node: Expr, args: list[PowerLaw | None]) -> PowerLaw | None:
        found = [arg for arg in args if arg]
        if node == t:
            return 1, 1
        if node.number is not None:
            return (node.number, 0) if node.number > 0 else None
        if node.op == "pow" and args[0] and (k := node.args[1].number) is not None:
            return args[0][0] ** k, args[0][1] * k
        if node.op == "exp" and (line := log_line(node.args[0], t)):
            return exp(line[0]), line[1]
        if not found or len(found) < len(args):
            return None
        if node.op in ("mul", "div"):
            (c, k), sign = found[0], 1 if node.op == "mul" else -1
            for factor, power in found[1:]:
                c, k = c * factor**sign, k + sign * power
            return c, k
        if node.op == "add" and len({power for _, power in found}) == 1:
            return sum(factor for factor, _ in found), found[0][1]
        return None

    try:
        return fold(expr, visit)
    except OverflowError:
        return None


def affine(expr: Expr) -> tuple[float, float, Expr]:
    """The a, b and u of a + b * u."""
    if expr.op == "add" and len(expr.args) == 2 and (shift := expr.args[0].number) is not None:
        a, b, u = affine(expr.args[1])
        return a + shift, b, u
    if expr.op == "div" and (divisor := expr.args[1].number):
        return affine(expr.args[0] * (1 / divisor))
    weight, rest = coefficient(expr)
    if rest == expr or expr.known or weight.number is None:
        return 0, 1, expr
    a, b, u = affine(rest)
    return a * weight.number, b * weight.number, u


def log_line(expr: Expr, t: Expr) -> tuple[float, float] | None:
    """The a and b of a + b * log(t)."""
    a, b, u = affine(expr)
    inner = power_law(u.args[0], t) if u.op == "log" else None
    return (a + b * log(inner[0]), b * inner[1]) if inner else None


def in_powers(expr: Expr, t: Expr) -> Expr:
    """The expression with its powers of t, and their logs, written in one way."""

    def rule(node: Expr) -> Expr:
        if found := power_law(node, t):
            return found[0] * t ** found[1]
        line = log_line(node, t) if node.op == "log" else None
        return line[0] + line[1] * apply("log", t) if line else node

    return rewrite(expr, rule)
