"""Many small plates of one form become one loop.

Splitting rows by their parents leaves such plates, and so does a model with many scalar relations.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from bmodel.dsl.ir.expr import (
    BINDERS,
    Expr,
    coefficient,
    data,
    fold,
    hole,
    load,
    loads,
    postorder,
    substitute,
    with_args,
)
from bmodel.dsl.ir.flow import read_by, steps_for
from bmodel.dsl.ir.memory import RESULT, Memory
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, concat_indices, distinct, mask_of
from bmodel.dsl.ir.steps import Assign, Piece, Step, assign
from bmodel.dsl.simplify.compression import is_costly, merge_rows

SMALL = 24  # rows of a plate that may be fused
FEWEST = 3  # plates that are worth one loop
LARGEST_TABULATED = 96  # rows of a plate that may share a table
LARGEST_FUNCTION = 6  # nodes of an expression that may be tabulated
ARGUMENT = hole("a")


def _form_of(expr: Expr) -> object:
    """The expression without its numbers and addresses. Signs and exponents stay."""
    nodes = postorder(expr)
    place = {node: k for k, node in enumerate(nodes)}
    exponents = {node.args[1] for node in nodes if node.op == "pow"}
    return tuple(
        (
            node.op,
            *(place[arg] for arg in node.args),
            node.number if node in exponents or node.number == -1 else None,
        )
        for node in nodes
    )


def _concatenated(pieces: Sequence[Piece]) -> Piece:
    """Pieces of one form, as one piece."""
    weights, values = zip(*(coefficient(piece.value) for piece in pieces), strict=True)
    twins = {nodes[0]: nodes for nodes in zip(*map(postorder, values), strict=True)}

    def column(nodes: Sequence[Expr]) -> Ints:
        return np.concatenate(
            [
                broadcast_rows(node.array, len(piece))
                for node, piece in zip(nodes, pieces, strict=True)
            ]
        )

    def visit(node: Expr, args: list[Expr]) -> Expr:
        if len(node.array):
            return Expr(node.op, tuple(args), column(twins[node]))
        return with_args(node, args)

    return Piece(
        concat_indices(piece.cells for piece in pieces),
        data(column(weights)) * fold(values[0], visit),
    )


def _fused_pieces(pieces: Sequence[Piece], summed: bool) -> list[Piece]:
    """The pieces, with small ones of one form joined. If they are `summed`, equal rows merge."""
    alike = defaultdict[object, list[Piece]](list)
    kept = []
    for piece in pieces:
        if len(piece) > SMALL or any(node.op in BINDERS for node in postorder(piece.value)):
            kept.append(piece)
        else:
            alike[_form_of(coefficient(piece.value)[1])].append(piece)
    for group in alike.values():
        if len(group) >= FEWEST or (len(group) > 1 and sum(map(len, group)) > FEWEST):
            fused = _concatenated(group)
            kept += merge_rows(fused, by_cell=True) if summed else [fused]
        else:
            kept += group
    return kept


def _function_of_one_cell(node: Expr) -> tuple[Expr, Expr] | None:
    """If the node is a costly function of a single load: that function, and the load."""
    if (
        node.op in ("add", "mul")
        or node.weight > LARGEST_FUNCTION
        or len(leaves := loads(node)) != 1
        or not is_costly(node)
    ):
        return None
    function = substitute(node, {leaves[0]: ARGUMENT})
    is_closed = not any(part.op in ("pick", "hole", *BINDERS) for part in postorder(node))
    plain = function.uniform and is_closed
    return (function, leaves[0]) if plain else None


def _tabulate(
    memory: Memory, pieces: Sequence[Piece], inputs: Mask
) -> tuple[list[Step], Callable[[Piece], Piece]]:
    """Compute each function that several small pieces apply to the `inputs` once, in one loop.

    Return those steps, and what makes a piece read their results.
    """
    uses = defaultdict[Expr, list[tuple[Expr, Expr]]](list)
    for piece in (piece for piece in pieces if len(piece) <= LARGEST_TABULATED):
        for node in postorder(piece.value):
            if (found := _function_of_one_cell(node)) and inputs[found[1].array].all():
                uses[found[0]].append((node, found[1]))
    steps = list[Step]()
    replacements = dict[Expr, Expr]()
    for function, pairs in uses.items():
        cells = distinct(concat_indices(leaf.array for _, leaf in pairs))
        if len(pairs) >= FEWEST:
            results = memory.allocate(len(cells))
            steps.append(assign(results, substitute(function, {ARGUMENT: load(cells)})))
            replacements |= {
                node: load(results[np.searchsorted(cells, leaf.array)]) for node, leaf in pairs
            }
    return steps, lambda piece: piece.to(substitute(piece.value, replacements))


def fuse_loops(
    memory: Memory, steps: list[Step], outputs: list[Piece]
) -> tuple[list[Step], list[Piece]]:
    """The steps that the outputs need and the outputs, with their small plates fused."""
    steps = steps_for(steps, read_by(memory.size, outputs))
    pieces = [piece for step in steps if isinstance(step, Assign) for piece in step.pieces]
    inputs = ~mask_of(memory.size, *(step.cells for step in steps))
    fused, read_tables = _tabulate(memory, [*pieces, *outputs], inputs)
    for step in steps:
        if isinstance(step, Assign):
            pieces = _fused_pieces([*map(read_tables, step.pieces)], summed=step.combine == "add")
            step = replace(step, pieces=tuple(pieces))
        fused.append(step)
    outputs = [*map(read_tables, outputs)]
    if all(piece.cells[0] == RESULT for piece in outputs):
        outputs = _fused_pieces(outputs, summed=True)
    return fused, outputs
