"""Where a model's density may be cut off: by an invalid parameter, or by an index out of range."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.ir.expr import Expr, apply, pick, postorder, rewrite
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Graph, Term
from bmodel.dsl.ir.steps import Assign, Piece
from bmodel.dsl.reductions.forward import draw_forward
from bmodel.dsl.simplify.normal_form import simplify, simplify_once, with_terms
from bmodel.dsl.simplify.ranges import Ranges

COMPARISONS = ("lt", "le", "eq", "ne")


@dataclass(frozen=True)
class RandomIndex:
    """An index that should lie in 1..extent, and the rows that use it."""

    index: Expr
    extent: Expr
    user: Piece


@dataclass(frozen=True)
class Hazards:
    """The conditions of a model that its supports do not ensure."""

    graph: Graph  # as written, with the supports as bounds
    rules: list[Term]  # conditions on parameters
    indices: list[RandomIndex]


def within_supports(graph: Graph) -> Graph:
    supports = tuple(term for term in graph.terms if term.kind == "support")
    return replace(graph, unknowns=simplify(replace(graph, terms=supports)).unknowns)


def hazards_of(model: Graph) -> Hazards | None:
    """Of the nodes that data depend on. None if no state that the supports allow is invalid."""
    # A memory of its own, since the planner fixes an unknown if only one value is valid.
    graph = within_supports(draw_forward(replace(model, memory=model.memory.copy())))
    graph = with_terms(graph, graph.terms)
    rules = doubtful_rules(graph)
    indices = doubtful_indices(graph)
    return Hazards(graph, rules, indices) if rules or indices else None


def prediction_hazards_of(model: Graph) -> Hazards | None:
    """The doubtful indices of all nodes, whether or not data depend on them."""
    if not random_indices(model):
        return None
    graph = within_supports(replace(model, memory=model.memory.copy()))
    indices = doubtful_indices(graph)
    return Hazards(graph, [], indices) if indices else None


def doubtful_rules(graph: Graph) -> list[Term]:
    rules = tuple(term for term in graph.terms if term.kind == "parameter")
    unproved = simplify_once(replace(graph, terms=rules))[0].terms
    keys = {(term.node, term.rule) for term in unproved}
    return [term for term in rules if (term.node, term.rule) in keys]


def random_indices(graph: Graph) -> list[RandomIndex]:
    assigned = [piece for step in graph.steps if isinstance(step, Assign) for piece in step.pieces]
    return [
        RandomIndex(index, extent, piece)
        for piece in (*assigned, *graph.terms)
        for leaf in postorder(piece.value)
        if leaf.op == "pick"
        for index, extent in zip(leaf.args[::3], leaf.args[2::3], strict=True)
    ]


def doubtful_indices(graph: Graph) -> list[RandomIndex]:
    """Those that interval analysis cannot confine to their arrays."""
    if not (indices := random_indices(graph)):
        return []
    ranges = Ranges(graph.memory, graph.unknowns, Flow(graph.steps, graph.memory.size).ordered())

    def is_confined(each: RandomIndex) -> bool:
        low, high, whole = ranges.of(each.index, by_row=True)
        return bool(whole and np.all((low >= 1) & (high <= each.extent.array)))

    return [each for each in indices if not is_confined(each)]


def rewritten(graph: Graph, rule: Callable[[Expr], Expr]) -> Graph:
    def changed(piece: Piece) -> list[Piece]:
        return [piece.to(rewrite(piece.value, rule))]

    steps = [
        part
        for step in graph.steps
        for part in (step.mapped(changed) if isinstance(step, Assign) else [step])
    ]
    terms = [term.to(rewrite(term.value, rule)) for term in graph.terms]
    return replace(graph, steps=tuple(steps), terms=tuple(terms))


def with_strict_comparisons(graph: Graph) -> Graph:
    """The same graph, in which a comparison or a choice on an undefined value is undefined."""

    def strict(node: Expr) -> Expr:
        if node.op not in (*COMPARISONS, "ifelse"):
            return node
        for tested in node.args[:1] if node.op == "ifelse" else node.args:
            node = apply("ifelse", apply("eq", tested, tested), node, np.nan)
        return node

    return rewritten(graph, strict)


def with_clamped_indices(graph: Graph) -> Graph:
    """The same graph, in which an index that is out of range reads the nearest element."""

    def clamp(leaf: Expr) -> Expr:
        if leaf.op != "pick":
            return leaf
        args = list(leaf.args)
        for at in range(0, len(args), 3):
            args[at] = apply("min", apply("max", apply("floor", args[at]), 1), args[at + 2])
        return pick(leaf.array, args)

    return rewritten(graph, clamp)
