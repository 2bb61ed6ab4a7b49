"""The states of differential equations that can grow from any size, as prey or infections do.

An error in such a state is multiplied with it, so none is too small to matter.
"""

import math
from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.expr import ZERO, Expr, fold, rewrite, substitute
from bmodel.dsl.ir.rows import Mask


def may_breed(rates: Sequence[Expr], states: Sequence[Expr]) -> Mask:
    """Which states have a rate that is 0 where they are, and that is not written as a loss."""
    pairs = zip(rates, states, strict=True)
    return np.array(
        [_vanishes_with(rate, state) and fold(rate, _sign) >= 0 for rate, state in pairs]
    )


def _vanishes_with(rate: Expr, state: Expr) -> bool:
    def rule(node: Expr) -> Expr:
        is_zero_share = node.op == "div" and node.args[0] == ZERO
        is_zero_choice = node.op == "ifelse" and node.args[1] == node.args[2] == ZERO
        return ZERO if is_zero_share or is_zero_choice else node

    return rewrite(substitute(rate, {state: ZERO}), rule) == ZERO


def _sign(node: Expr, signs: list[int]) -> int:
    """The sign if all parameters and states are positive, or 0 if that leaves it open."""
    if node.known:
        signs = np.sign(np.nan_to_num(node.array)).astype(int).tolist()
    elif not signs or node.op in ("exp", "pick", "lt", "le", "eq", "ne"):
        return 1
    elif node.op in ("mul", "div"):
        return math.prod(signs)
    elif node.op == "pow":
        return max(signs[0], 0)
    elif node.op != "add":
        return 0
    return signs[0] if len(set(signs)) == 1 else 0
