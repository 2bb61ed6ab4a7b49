"""Copies of a graph's parts at other addresses. The map must keep each array's cells in order."""

from dataclasses import replace

from bmodel.dsl.ir.expr import Expr, fold, with_args
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Ints
from bmodel.dsl.ir.steps import Call, Piece, Step
from bmodel.dsl.ir.values import Value


def relocated(expr: Expr, moved: Ints) -> Expr:
    """The expression with each address a replaced by moved[a]."""

    def visit(node: Expr, args: list[Expr]) -> Expr:
        if node.op in ("load", "pick"):
            return Expr(node.op, tuple(args), moved[node.array])
        return with_args(node, args)

    return fold(expr, visit)


def relocated_value(value: Value, moved: Ints) -> Value:
    if isinstance(value, Expr):
        return relocated(value, moved)
    choice = tuple(relocated(part, moved) for part in value.choice)
    return replace(value, expr=relocated(value.expr, moved), choice=choice)


def relocated_step(step: Step, moved: Ints) -> Step:
    if isinstance(step, Call):
        noise = replace(step.noise, cells=moved[step.noise.cells]) if step.noise else None
        return replace(step, inputs=moved[step.inputs], outputs=moved[step.outputs], noise=noise)
    return step.mapped(lambda piece: [Piece(moved[piece.cells], relocated(piece.value, moved))])[0]


def relocated_node(node: Node, moved: Ints) -> Node:
    return replace(
        node,
        table=moved[node.table],
        arguments={name: relocated_value(value, moved) for name, value in node.arguments.items()},
        given={name: (relocated_value(v, moved), text) for name, (v, text) in node.given.items()},
        lower=relocated(node.lower, moved),
        upper=relocated(node.upper, moved),
    )
