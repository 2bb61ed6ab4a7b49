"""Straight-line code on dual numbers, for the functions that solvers call.

See `stdlib.solvers.frame` for how they lie in memory.
"""

from collections.abc import Collection, Sequence
from functools import reduce

import numpy as np

from bmodel.clock import check_time
from bmodel.dsl.ir.expr import ONE, Expr, postorder
from bmodel.runtime.codegen.assembly import Assembly, Register
from bmodel.runtime.codegen.derivatives import chain_rule
from bmodel.runtime.codegen.operations import (
    COMBINERS,
    Operations,
    expand_primitives,
    possibly_non_finite,
)
from bmodel.stdlib.native.generated import ENTRY, loaded
from bmodel.stdlib.native.llvm import vector_width
from bmodel.stdlib.native.tasks import Task, Words
from bmodel.stdlib.primitives import PRIMITIVES

NO_CELLS = np.zeros(0, dtype=bool)


class DualFunction(Task):
    """Code that reads a context at `memory`, and replaces the vector k cells on by its results.

    Of the placeholders in those two, only the `moving` ones have derivatives.
    """

    def __init__(
        self,
        context: Sequence[Expr],
        vector: Sequence[Expr],
        results: Sequence[Expr],
        moving: Collection[Expr],
        width: int,
    ) -> None:
        code = Assembly()
        target = code.memory.at(code.argument)
        places = {leaf: (code.memory, k * width) for k, leaf in enumerate(context)}
        places |= {leaf: (target, k * width) for k, leaf in enumerate(vector)}
        writer = _DualWriter(code, places, moving if width > 1 else (), width)
        for place, dual in enumerate(writer.duals(results)):
            target.at(place * width).store(dual)
        self.cost = len(code.lines)  # roughly, in instructions
        text = code.module(ENTRY, code.constant(0), vector_width(), optimised=True)
        super().__init__(loaded(text), Words(np.zeros(1, dtype=np.int64)))


class _DualWriter:
    """Forward-mode differentiation. A tangent is a vector register, whose first lane is unused."""

    def __init__(
        self,
        code: Assembly,
        places: dict[Expr, tuple[Register, int]],
        moving: Collection[Expr],
        width: int,
    ) -> None:
        self.code = code
        self.places = places
        self.moving = moving
        self.width = width
        self.operations = Operations(code, set(), {})
        self.tangents: dict[Expr, Register] = {}

    def duals(self, results: Sequence[Expr]) -> list[Register]:
        for node in postorder(*results):
            check_time()
            if (tangent := self._tangent(node)) is not None:
                self.tangents[node] = tangent
        return [self._dual(result) for result in results]

    def _dual(self, node: Expr) -> Register:
        value = self._number(node)
        if self.width == 1:
            return value
        tangent = self._tangent_or_zero(node)
        return self.code.emit(f"insertelement {tangent}, {value}, i32 0", "double", self.width)

    def _number(self, expr: Expr) -> Register:
        expr = expand_primitives(expr)
        nodes = postorder(expr)
        values = self.operations.values
        self.operations.non_finite |= possibly_non_finite(nodes, NO_CELLS)
        for leaf in (node for node in nodes if node not in values and not node.args):
            if leaf.number is None:
                base, offset = self.places[leaf]
                values[leaf] = base.at(offset).load()
            else:
                values[leaf] = self.code.constant(leaf.number)
        return self.operations.number(expr)

    def _tangent_or_zero(self, node: Expr) -> Register:
        return self.tangents.get(node, self.code.constant(0, "double", self.width))

    def _tangent(self, node: Expr) -> Register | None:
        """The node's tangent, given those of its arguments, or None if it is zero."""
        if node in self.moving:
            base, offset = self.places[node]
            return base.at(offset).load(self.width)
        places = [place for place, arg in enumerate(node.args) if arg in self.tangents]
        if not places or (node.op in PRIMITIVES and PRIMITIVES[node.op].stepwise):
            return None
        if node.op == "ifelse":
            holds = self.code.compare("ne", self._number(node.args[0]), 0)
            return holds.choose(*map(self._tangent_or_zero, node.args[1:]))
        return reduce(COMBINERS["add"], (self._share(node, place) for place in places))

    def _share(self, node: Expr, place: int) -> Register:
        """What one argument adds to a node's tangent."""
        tangent = self.tangents[node.args[place]]
        partial = chain_rule(node, place, ONE)
        if partial == ONE:
            return tangent
        share = tangent * self._number(partial)
        if expand_primitives(partial) in self.operations.non_finite:
            # The slope of a root is infinite at 0, where a state that starts there stays put.
            return tangent.equals(0).choose(0, share)
        return share
