"""Reverse-mode differentiation, from steps and terms to further loops."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from bmodel.dsl.ir.expr import (
    BINDERS,
    ONE,
    ZERO,
    Expr,
    apply,
    load,
    possible_addresses,
    postorder,
    product,
    substitute,
    total,
)
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, Mask, concat_ranges, ints, mask_of
from bmodel.dsl.ir.steps import Assign, Call, Piece, Step
from bmodel.dsl.lowering.formulas import scalar_formula
from bmodel.runtime.codegen.program import (
    Calls,
    Instruction,
    Loop,
    Only,
    Part,
    Rounds,
    Sink,
    filled,
    loop_of,
)
from bmodel.stdlib.primitives import PRIMITIVES


def kept(expr: Expr) -> Expr:
    """Stop a sum or a product from merging into a larger one, so that it is computed once."""
    return Expr("keep", (expr,)) if expr.op in ("add", "mul") else expr


def softmax(terms: Sequence[Expr]) -> tuple[Expr, list[Expr]]:
    """logsumexp in plain operations, and its partial derivatives."""
    terms = [apply("defined", term) for term in terms]
    if len(terms) == 2:  # one exp is enough
        swapped = apply("lt", *terms)
        high = apply("ifelse", swapped, *terms[::-1])
        low = apply("ifelse", swapped, *terms)
        ratio = apply("exp", low - apply("max", -1e300, high))
        shares = [apply("ifelse", swapped, ratio, 1), apply("ifelse", swapped, 1, ratio)]
        return high + apply("log1p", ratio), [share * (1 + ratio) ** -1 for share in shares]
    peak = apply(
        "max", -1e300, reduce(lambda a, b: apply("ifelse", apply("lt", b, a), a, b), terms)
    )
    shares = [apply("exp", term - peak) for term in terms]
    return peak + apply("log", total(shares)), [share * total(shares) ** -1 for share in shares]


def _central_difference(node: Expr, place: int) -> Expr:
    x = node.args[place]
    step = 1e-6 * (apply("abs", x) + 1e-6)
    ahead, behind = (
        apply(node.op, *node.args[:place], x + h, *node.args[place + 1 :]) for h in (step, -step)
    )
    return (ahead - behind) / (2 * step)


def chain_rule(node: Expr, place: int, adjoint: Expr) -> Expr:
    """The share of a node's adjoint that goes to one of its arguments."""
    if node.op in ("add", "plus", "keep"):
        return adjoint
    if node.op in ("mul", "times"):
        return adjoint * product(node.args[:place] + node.args[place + 1 :])
    if node.op == "ifelse":
        return apply("ifelse", node.args[0], *((adjoint, ZERO) if place == 1 else (ZERO, adjoint)))
    if node.op == "logsumexp":
        return adjoint * softmax(node.args)[1][place]
    formula = PRIMITIVES[node.op].partials
    if formula is None:
        return adjoint * _central_difference(node, place)
    partials: Sequence[Expr] = scalar_formula(formula, *node.args)
    return adjoint * partials[place]


def _differentiable_args(node: Expr) -> list[tuple[int, Expr]]:
    """The node's arguments with their places, less the condition of a choice."""
    args = list(enumerate(node.args))
    return args[1:] if node.op == "ifelse" else args


def _smooth_in(expr: Expr, active: Mask) -> set[Expr]:
    """The subexpressions that have a derivative in the active cells."""
    found: set[Expr] = set()
    for node in postorder(expr):
        if node.op in ("load", "pick"):
            moves = bool(active[possible_addresses(node)].any())
        else:
            stepwise = node.op in BINDERS or (
                node.op in PRIMITIVES and PRIMITIVES[node.op].stepwise
            )
            moves = not stepwise and any(arg in found for _, arg in _differentiable_args(node))
        if moves:
            found.add(node)
    return found


def _adjoints_of(expr: Expr, seed: Expr, active: Mask) -> dict[Expr, Expr]:
    """For each leaf that reads active cells, the seed times the expression's derivative in it."""
    smooth = _smooth_in(expr, active)
    incoming = {expr: [seed]}
    leaves = {}
    for node in reversed(postorder(expr)):
        if node in smooth and node in incoming:
            adjoint = total(incoming[node])
            if node.op in ("load", "pick"):
                leaves[node] = adjoint
                continue
            for place, arg in _differentiable_args(node):
                if arg in smooth:
                    incoming.setdefault(arg, []).append(chain_rule(node, place, kept(adjoint)))
    return leaves


class Differentiator:
    """The backward pass of some steps, for the gradient in the cells `position`.

    Each cell that depends on those gets a cell for its adjoint. They are in the same order, so
    strides carry over.
    """

    def __init__(
        self, memory: Memory, flow: Flow[Step], position: Ints, outputs: Sequence[Piece]
    ) -> None:
        self.flow = flow
        self.active = flow.below(mask_of(memory.size, position))
        shadowed = self.active.copy()
        for step in flow.units:
            if isinstance(step, Call):
                if self.active[step.outputs].any():
                    shadowed[concat_ranges(step.inputs, step.input_sizes)] = True
        pieces = [piece for step in flow.units if isinstance(step, Assign) for piece in step.pieces]
        for sources, _ in (edge for piece in (*pieces, *outputs) for edge in piece.edges):
            if self.active[sources].any():
                if sources.shape[1] == 1:
                    shadowed[sources] = True
                else:
                    shadowed[sources.min() : sources.max() + 1] = True
        self.cells = memory.preset(np.zeros(shadowed.sum())) + np.arange(shadowed.sum())
        self.adjoints = np.cumsum(shadowed, dtype=np.int32) + np.int32(self.cells[0] - 1)

    def _sinks(
        self, value: Expr, seed: Expr, stored: dict[Expr, Expr] | None = None
    ) -> tuple[Sink, ...]:
        """What adds the seed times the value's derivatives to the adjoints of its leaves."""
        return tuple(
            Sink(
                Expr(leaf.op, leaf.args, ints(self.adjoints[leaf.array])),
                substitute(adjoint, stored or {}),
                "add",
            )
            for leaf, adjoint in _adjoints_of(value, seed, self.active).items()
        )

    def value_and_gradient(self, outputs: Iterable[Piece]) -> list[Instruction]:
        """The program that sums the outputs and finds their gradient, each as a part.

        A plate does both in one loop, where they share their work. Single rows go with others of
        their part, so that they need no branch of their own.
        """
        plates: list[Instruction] = []
        values: list[Instruction] = []
        gradients: list[Instruction] = []
        seeded = np.zeros_like(self.active)
        for piece in outputs:
            for leaf in _smooth_in(piece.value, self.active):
                if leaf.op in ("load", "pick"):
                    seeded[possible_addresses(leaf)] = True
            sinks = self._sinks(piece.value, ONE)
            if sinks and len(piece) > 1:
                value = Sink(load(piece.cells), piece.value, "add", Part.VALUE)
                derivatives = (replace(sink, part=Part.GRADIENT) for sink in sinks)
                plates.append(Loop(len(piece), (value, *derivatives)))
                continue
            values.append(loop_of(piece, "add"))
            if sinks:
                gradients.append(Loop(len(piece), sinks))
        return [
            Only(Part.GRADIENT, tuple(filled(self.cells, 0))),
            *plates,
            Only(Part.VALUE, tuple(values)),
            Only(Part.GRADIENT, (*gradients, *self._backward(seeded))),
        ]

    def _of_step(self, step: Step, stages: Ints | None) -> list[Loop | Calls]:
        """The blocks that pass one step's adjoints back to what it reads."""
        if isinstance(step, Call):
            staged = None if stages is None else stages[step.outputs]
            return [Calls(step, staged, self.adjoints)] if step.routine.backward else []
        loops: list[Loop | Calls] = []
        for piece in step.pieces:
            seed = load(ints(self.adjoints[piece.cells]))
            result = load(piece.cells)
            value = piece.value
            if step.combine == "mul":
                seed *= apply("div", result, value)
            elif step.combine in ("min", "max"):
                seed *= apply("eq", result, value)
            # The forward pass has stored the value, so it need not be computed again.
            stored = {value: result} if value.args and not step.combine else None
            if sinks := self._sinks(value, seed, stored):
                loops.append(
                    Loop(len(piece), sinks, None if stages is None else stages[piece.cells])
                )
        return loops

    def _backward(self, seeded: Mask) -> list[Instruction]:
        """The program that passes these cells' adjoints back, and so skips mere conditions."""
        reached = self.active & self.flow.above(seeded)
        program: list[Instruction] = []
        for group in reversed(self.flow.groups):
            stages = group.stages(self.flow.size) if group.links else None
            flipped = None if stages is None else stages.max() - stages
            parts = [part for step in group.units for part in step.only(reached)]
            blocks = [block for part in parts for block in self._of_step(part, flipped)]
            program += blocks if stages is None else [Rounds(tuple(blocks), int(stages.max()) + 1)]
        return program
