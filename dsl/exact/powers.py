"""Recognising c * t^k, however it is written."""

from math import exp, log
from typing import NamedTuple

from bmodel.dsl.ir.expr import Expr, apply, coefficient, fold, rewrite


class PowerLaw(NamedTuple):
    """factor * t^power, for a positive factor and a positive t."""

    factor: float
    power: float


class Affine(NamedTuple):
    """shift + slope * inner"""

    shift: float
    slope: float
    inner: Expr


def power_law(expr: Expr, t: Expr) -> PowerLaw | None:
    """The expression as a power law in t, if it is one."""

    def visit(node: Expr, args: list[PowerLaw | None]) -> PowerLaw | None:
        if node == t:
            return PowerLaw(1, 1)
        if node.number is not None:
            return PowerLaw(node.number, 0) if node.number > 0 else None
        if node.op == "pow" and (base := args[0]) and (k := node.args[1].number) is not None:
            return PowerLaw(base.factor**k, base.power * k)
        if node.op == "exp" and (line := log_line(node.args[0], t)):
            intercept, slope = line
            return PowerLaw(exp(intercept), slope)
        laws = [arg for arg in args if arg]
        return _combined(node.op, laws) if laws and len(laws) == len(args) else None

    try:
        return fold(expr, visit)
    except OverflowError:
        return None


def _combined(op: str, laws: list[PowerLaw]) -> PowerLaw | None:
    """A product, a quotient or a sum of power laws."""
    if op in ("mul", "div"):
        sign = 1 if op == "mul" else -1
        factor, power = laws[0]
        for law in laws[1:]:
            factor *= law.factor**sign
            power += sign * law.power
        return PowerLaw(factor, power)
    if op == "add" and len({law.power for law in laws}) == 1:
        return PowerLaw(sum(law.factor for law in laws), laws[0].power)
    return None


def affine(expr: Expr) -> Affine:
    """Take off all the numbers that are added to an expression or multiply it."""
    if expr.op == "add" and len(expr.args) == 2 and (shift := expr.args[0].number) is not None:
        line = affine(expr.args[1])
        return line._replace(shift=line.shift + shift)
    if expr.op == "div" and (divisor := expr.args[1].number):
        return affine(expr.args[0] * (1 / divisor))
    weight, rest = coefficient(expr)
    if rest == expr or expr.known or weight.number is None:
        return Affine(0, 1, expr)
    line = affine(rest)
    return Affine(line.shift * weight.number, line.slope * weight.number, line.inner)


def log_line(expr: Expr, t: Expr) -> tuple[float, float] | None:
    """The intercept and the slope of the expression as a line in log(t), if it is one."""
    shift, slope, inner = affine(expr)
    law = power_law(inner.args[0], t) if inner.op == "log" else None
    return (shift + slope * log(law.factor), slope * law.power) if law else None


def in_powers(expr: Expr, t: Expr) -> Expr:
    """The expression with its powers of t, and their logs, written in one way."""

    def rule(node: Expr) -> Expr:
        if law := power_law(node, t):
            return law.factor * t**law.power
        if node.op == "log" and (line := log_line(node, t)):
            intercept, slope = line
            return intercept + slope * apply("log", t)
        return node

    return rewrite(expr, rule)
