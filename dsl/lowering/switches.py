"""The times at which a solver's function jumps or bends.

A solver stops at each. So it cannot step over a pulse, and it has the derivative in a time that is
unknown. Between two of them, whatever chooses a branch reads the segment's MIDDLE.
"""

from collections.abc import Sequence

from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply, rewrite, substitute
from bmodel.dsl.ir.scan import dependents
from bmodel.dsl.ir.system import MIDDLE, NEVER, TIME, affine_form

COMPARISONS = ("lt", "le", "eq", "ne")
ROUNDINGS = ("floor", "trunc")
BENDS = ("abs", "min", "max")
SIGMOIDS = ("ilogit", "phi", "icloglog", "tanh", "atan", "gammainc", "betainc")
GENTLEST_PULSE = 6  # the least power that makes a pulse, as in 1 / (1 + (t - peak)^6)


def with_switches(rates: Sequence[Expr], states: Sequence[Expr]) -> tuple[list[Expr], list[Expr]]:
    """The rates within a segment, and times that include the first switch after MIDDLE."""
    switches: dict[Expr, None] = {}

    def add_switch(gap: Expr) -> bool:
        form = affine_form(gap, {TIME, *states})
        if form is None or form.keys() - {ONE} != {TIME}:
            return False
        switches[-form.get(ONE, ZERO) / form[TIME]] = None
        return True

    def rule(node: Expr) -> Expr:
        if node.op in COMPARISONS and add_switch(node.args[0] - node.args[1]):
            return _at_middle(node)
        if node.op in ROUNDINGS:
            above = node.args[0] - apply("floor", _at_middle(node.args[0]))
            if add_switch(above) and add_switch(above - 1):
                return _at_middle(node)
        if node.op in BENDS:
            first, second = (*node.args, -node.args[0])[:2]
            if add_switch(first - second):
                choices = (first, second) if node.op == "min" else (second, first)
                return apply("ifelse", _at_middle(apply("lt", first, second)), *choices)
        return node

    return [rewrite(rate, rule) for rate in rates], list(switches)


def _at_middle(expr: Expr) -> Expr:
    return substitute(expr, {TIME: MIDDLE})


def earliest(switches: Sequence[Expr]) -> Expr:
    """The first of the times that comes after MIDDLE, or NEVER."""
    if not switches:
        return NEVER
    if len(switches) == 1:
        return apply("ifelse", apply("lt", MIDDLE, switches[0]), switches[0], NEVER)
    half = len(switches) // 2
    first = earliest(switches[:half])
    second = earliest(switches[half:])
    return apply("ifelse", apply("lt", first, second), first, second)


def may_hide_pulses(rates: Sequence[Expr], states: Sequence[Expr]) -> bool:
    """Whether a function of time within a segment may be flat for long, and then not be."""
    of_states = dependents(rates, states)
    of_time = dependents(rates, {TIME}) - of_states
    # One edge shows in any step that crosses it, but two may cancel.
    edges = [node for node in of_time if node.op in SIGMOIDS]
    edges += [node for node in of_states if node.op in COMPARISONS]
    return len(edges) > 1 or any(map(_may_be_pulse, of_time))


def _may_be_pulse(node: Expr) -> bool:
    """Whether a function of time may be one by itself."""
    if node.op == "pow" and (power := node.args[1].number) is not None:
        return abs(power) >= GENTLEST_PULSE
    may_level_off = node.op in (*COMPARISONS, *ROUNDINGS, *BENDS, *SIGMOIDS, "exp", "pow")
    return may_level_off and any(affine_form(arg, {TIME}) is None for arg in node.args)
