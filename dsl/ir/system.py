"""The function that a solver calls, as expressions in placeholders. One serves many rows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from math import inf
from typing import NamedTuple

from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply, data, hole, product, total, with_args
from bmodel.dsl.ir.scan import carried_last, dependents
from bmodel.stdlib.native.tasks import Words

TIME = hole("time")
MIDDLE = hole("middle")  # of the segment of time that is being crossed
BLOCK = hole("block")  # of `ode.block`, from 1
NEVER = data(inf)


class Problem(Enum):
    EQUATIONS = auto()  # differential ones
    INTEGRAL = auto()  # of the one rate, over TIME
    ROOT = auto()  # of the one rate, in the one state


@dataclass(frozen=True)
class System:
    """Rates of change, as expressions in the states, the parameters, TIME, MIDDLE and BLOCK."""

    problem: Problem
    states: tuple[Expr, ...]
    parameters: tuple[Expr, ...]
    rates: tuple[Expr, ...]
    jumps: tuple[Expr, ...]  # what a block adds to each state, beyond doses that are inputs
    random: frozenset[Expr]  # the parameters that are not data
    next_switch: Expr  # the first time after MIDDLE at which a rate may jump or bend
    may_hide_pulses: bool  # between those times
    columns: int  # the most inputs of any row that need derivatives


class CompiledSystem(NamedTuple):
    """What a `Call` needs to solve a system."""

    structure: Words
    work: int  # cells
    work_per_result: int
    setup_cost: float  # in instructions
    segment_cost: float


SystemCompiler = Callable[[System], CompiledSystem]


def placeholders(letter: str, count: int) -> tuple[Expr, ...]:
    return tuple(hole(f"{letter}{place}") for place in range(count))


def lift_out(
    roots: Sequence[Expr], variables: Collection[Expr], letter: str
) -> tuple[list[Expr], dict[Expr, Expr]]:
    """Put a placeholder for each largest part that is free of the variables.

    Return the new roots, and each part with its placeholder. Plain numbers and placeholders stay.
    """
    varying = dependents(roots, variables)
    lifted: dict[Expr, Expr] = {}
    done: dict[Expr, Expr] = {}

    def visit(node: Expr) -> Expr:
        if node.op == "hole" or node.number is not None:
            return node
        if node not in varying:
            return lifted.setdefault(node, hole(f"{letter}{len(lifted)}"))
        if node not in done:
            done[node] = with_args(node, [visit(arg) for arg in carried_last(node, varying)])
        return done[node]

    return [visit(root) for root in roots], lifted


def affine_form(expr: Expr, variables: Collection[Expr]) -> dict[Expr, Expr] | None:
    """The coefficient of each variable that occurs, and of ONE. None if it is not affine."""
    varying = dependents([expr], variables)
    forms: dict[Expr, dict[Expr, Expr] | None] = {}

    def form_of(node: Expr) -> dict[Expr, Expr] | None:
        if node in variables:
            return {node: ONE}
        if node not in varying:
            return {ONE: node}
        if node not in forms:
            forms[node] = combined(node)
        return forms[node]

    def combined(node: Expr) -> dict[Expr, Expr] | None:
        free = [arg for arg in node.args if arg not in varying]
        is_scaling = node.op == "mul" and len(free) == len(node.args) - 1
        is_choice = node.op == "ifelse" and node.args[0] not in varying
        if not (node.op == "add" or is_scaling or is_choice):
            return None
        parts = [form_of(arg) for arg in node.args if not is_scaling or arg in varying]
        affine = [part for part in parts if part is not None]
        if len(affine) < len(parts):
            return None
        if is_scaling:
            return {key: product([*free, value]) for key, value in affine[0].items()}
        keys = dict.fromkeys(key for part in affine for key in part)
        if is_choice:
            yes, no = affine[1:]
            condition = node.args[0]
            return {k: apply("ifelse", condition, yes.get(k, ZERO), no.get(k, ZERO)) for k in keys}
        return {key: total(part.get(key, ZERO) for part in affine) for key in keys}

    return form_of(expr)
