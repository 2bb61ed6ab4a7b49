"""OpenBUGS's reading of `:`, which binds loosest there: 1:n-1 is 1:(n-1), not (1:n)-1."""

from dataclasses import fields, is_dataclass, replace
from typing import Any

from bmodel.grammar.operators import binary
from bmodel.grammar.source import Source, Span
from bmodel.grammar.tree import Call, Expression, Program

ARITHMETIC = {"+", "-", "*", "/", "%%", "neg"}
FIELDS_WITH_RANGES = {"slots", "over"}


def widen_ranges(program: Program) -> Program:
    """Let each range in an index or a loop's head take in the arithmetic around it."""
    widened: Program = _widen(program, [])
    return widened


def ambiguous_ranges(program: Program) -> list[Span]:
    """List the places that `widen_ranges` changes, in the order of the text."""
    places: list[Span] = []
    _widen(program, places)
    return sorted(places, key=lambda span: span.start)


def _widen(node: Any, places: list[Span], holds_range: bool = False) -> Any:
    """A copy of any part of a tree with its ranges widened. Their spans are added to `places`."""
    if isinstance(node, tuple):
        return tuple([_widen(item, places, holds_range) for item in node])
    if not is_dataclass(node) or isinstance(node, type | Span | Source):
        return node
    parts = {}
    for field in fields(node):
        part = getattr(node, field.name)
        parts[field.name] = _widen(part, places, field.name in FIELDS_WITH_RANGES)
    node = replace(node, **parts)
    if holds_range and isinstance(node, Call) and node.name != ":" and (ends := _ends_of(node)):
        places.append(node.span)
        return binary(":", *ends)
    return node


def _ends_of(node: Expression) -> tuple[Expression, Expression] | None:
    """Split an expression at its one `:` that is outside all brackets, if it has one."""
    if not isinstance(node, Call) or node.bracketed:
        return None
    if node.name == ":":
        return node.args[0], node.args[1]
    if node.name not in ARITHMETIC:
        return None
    match [_ends_of(operand) for operand in node.args]:
        case [(first, last), None]:
            return first, binary(node.name, last, node.args[1])
        case [None, (first, last)]:
            return binary(node.name, node.args[0], first), last
        case [(first, last)]:
            return Call(node.name, (first,), first.span), last
    return None
