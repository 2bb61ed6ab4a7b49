"""Many statements of one form, rolled into the plate that a loop would have given.

Every analysis, kernel and update costs Python's work for each plate. So a model that a program
wrote out line by line is rolled up first, and the rest sees a few plates. The cells stay the same,
and so does the density.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from bmodel.dsl.ir.expr import BINDERS, Expr, load, postorder, with_args
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Frame, Graph, Node, Term, Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.stacking import Forms, stack, stack_pieces, stack_steps, stack_values
from bmodel.dsl.ir.steps import Assign, Piece, Step, Wired
from bmodel.dsl.simplify.ties import GUARDS, protect_ties

Item = TypeVar("Item")

# Statements, or terms of a sum. Fewer are cheap to plan for one by one.
MANY = 32


def roll(graph: Graph, kept: Collection[str] = ()) -> Graph:
    """The graph with few plates. Nodes named in `kept` are not mixed with those of other names."""
    graph = _roll_sums(graph)
    if len(graph.steps) >= MANY:
        graph = replace(graph, steps=tuple(_roll_steps(graph)))
    if len(graph.nodes) >= MANY:
        graph = _roll_nodes(graph, kept)
    return graph


def _grouped(items: Iterable[Item], key: Callable[[Item], Hashable]) -> list[list[Item]]:
    """The items with each key, in the order in which they come."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


# Sums


def _terms_of(expr: Expr) -> list[Expr]:
    """The terms of a sum, however it is bracketed."""
    if expr.op in ("add", "plus"):
        return [term for arg in expr.args for term in _terms_of(arg)]
    if expr.op == "mul" and len(expr.args) == 2 and expr.args[0].number == -1:
        return [-term for term in _terms_of(expr.args[1])]
    return [expr]


class _SumRoller:
    """Replaces each sum of many terms by a step that adds up rows, as `sum` would give."""

    def __init__(self, memory: Memory) -> None:
        self.steps: list[Step] = []
        self._memory = memory
        self._forms = Forms()
        self._done: dict[tuple[Expr, int], Expr] = {}

    def __call__(self, expr: Expr, count: int) -> Expr:
        """The expression over `count` rows. Beneath a guard, a sum must keep its order."""
        if expr.weight <= MANY or expr.op in (*GUARDS, *BINDERS):
            return expr
        count = 1 if expr.uniform else count
        if (expr, count) not in self._done:
            if len(terms := _terms_of(expr)) >= MANY:
                self._done[expr, count] = self._added_up(terms, count)
            else:
                self._done[expr, count] = with_args(expr, [self(arg, count) for arg in expr.args])
        return self._done[expr, count]

    def _added_up(self, terms: list[Expr], count: int) -> Expr:
        cells = self._memory.allocate(count)
        pieces = tuple(
            stack_pieces([Piece(cells, term) for term in alike])
            for alike in _grouped(terms, self._forms.of_expr)
        )
        self.steps.append(Assign(pieces, "add"))
        return load(cells)


def _roll_sums(graph: Graph) -> Graph:
    """The graph with a step for each long sum."""
    assignments = (step for step in graph.steps if isinstance(step, Assign))
    pieces = [*graph.terms, *(piece for step in assignments for piece in step.pieces)]
    large = postorder(*(piece.value for piece in pieces if piece.value.weight > MANY))
    if not any(expr.weight > MANY and len(_terms_of(expr)) >= MANY for expr in large):
        return graph
    roller = _SumRoller(graph.memory)

    def rolled_piece(piece: Piece) -> list[Piece]:
        return [piece.to(roller(piece.value, len(piece)))]

    protected = protect_ties(graph.steps, graph.terms, graph.memory.size)
    steps = [part for step in protected for part in step.mapped(rolled_piece)]
    terms = [term.to(roller(term.value, len(term))) for term in graph.terms]

    def rolled_node(node: Node) -> Node:
        count = node.frame.count
        arguments = {
            name: roller(value, count) if isinstance(value, Expr) else value
            for name, value in node.arguments.items()
        }
        given = {
            name: (roller(value, count) if isinstance(value, Expr) else value, text)
            for name, (value, text) in node.given.items()
        }
        return replace(node, arguments=arguments, given=given)

    nodes = {node: rolled_node(node) for node in graph.nodes}
    return replace(
        graph,
        steps=(*roller.steps, *steps),
        nodes=tuple(nodes.values()),
        terms=tuple(replace(each, node=nodes.get(each.node, each.node)) for each in terms),
        unknowns=tuple(
            replace(each, node=nodes.get(each.node, each.node)) for each in graph.unknowns
        ),
    )


# Steps


def _roll_steps(graph: Graph) -> Iterator[Step]:
    """Like steps at each depth as one, or at all depths if they are links of a long chain.

    Steps at different depths make a recursion, into which no rewrite can look.
    """
    depth_of = Flow(graph.steps, graph.memory.size).depths()
    for alike in _grouped(graph.steps, Forms().of_step):
        if len(alike) < MANY:
            yield from alike
        elif len(layers := _grouped(alike, depth_of.__getitem__)) < MANY:
            yield from map(stack_steps, layers)
        else:
            yield stack_steps(alike)


# Nodes


@dataclass
class _Statement:
    """A node, with all that the graph has for it."""

    node: Node
    terms: list[Term] = field(default_factory=list)
    unknowns: list[Unknown] = field(default_factory=list)
    readers: set[Hashable] = field(default_factory=set)  # the forms of what reads it


def _node_form(node: Node, forms: Forms) -> Hashable:
    """What is the same in nodes that one loop could have given."""
    return (
        id(node.distribution),
        node.shape,
        (node.normalised, node.observed, node.fractional, node.ring, node.flat),
        tuple(node.frame.counters),
        tuple((name, forms.of_value(value)) for name, value in node.arguments.items()),
        tuple((name, forms.of_value(value)) for name, (value, _) in node.given.items()),
        tuple((forms.of_expr(end), np.isinf(end.array).all()) for end in (node.lower, node.upper)),
    )


def _roll_nodes(graph: Graph, kept: Collection[str]) -> Graph:
    forms = Forms()
    form_of: dict[Wired, Hashable] = {node: _node_form(node, forms) for node in graph.nodes}
    families = [
        family for family in _grouped(graph.nodes, form_of.__getitem__) if len(family) >= MANY
    ]
    if not families:
        return graph
    form_of |= {step: forms.of_step(step) for step in graph.steps}
    # What no variable holds is known by its statement's place, in saved fits too.
    named = (node for family in families for node in family if _has_variable(node, graph.memory))
    statements = _statements(graph, named, form_of)

    def role(statement: _Statement) -> Hashable:
        """Nodes that are used in different ways may need different updates, so they stay apart."""
        node = statement.node
        return (
            form_of[node],
            node.name if node.name in kept else None,
            frozenset(statement.readers),
            tuple((each.kind, forms.of_expr(each.value)) for each in statement.terms),
            tuple((each.table.shape[1], each.discrete) for each in statement.unknowns),
        )

    rolled = {alike[0].node: _stacked(alike) for alike in _grouped(statements.values(), role)}
    nodes = [node for node in graph.nodes if node not in statements]
    terms = [term for term in graph.terms if term.node not in statements]
    unknowns = [each for each in graph.unknowns if each.node not in statements]
    for statement in rolled.values():
        nodes.append(statement.node)
        terms += statement.terms
        unknowns += statement.unknowns
    return replace(graph, nodes=tuple(nodes), terms=tuple(terms), unknowns=tuple(unknowns))


def _has_variable(node: Node, memory: Memory) -> bool:
    variable = memory.variables.get(node.name)
    return variable is not None and variable.span.start <= node.first[0] < variable.span.stop


def _statements(
    graph: Graph, nodes: Iterable[Node], form_of: dict[Wired, Hashable]
) -> dict[Wired, _Statement]:
    """Gather what belongs to each of these nodes."""
    statements: dict[Wired, _Statement] = {node: _Statement(node) for node in nodes}
    for term in graph.terms:
        if term.node in statements:
            statements[term.node].terms.append(term)
    for unknown in graph.unknowns:
        if unknown.node in statements:
            statements[unknown.node].unknowns.append(unknown)
    flow: Flow[Wired] = Flow([*graph.steps, *graph.nodes], graph.memory.size)
    for reader in flow.units:
        for parent in (flow.units[place] for place in flow.parents(reader.edges)):
            if parent in statements:
                statements[parent].readers.add(form_of[reader])
    return statements


def _stacked(alike: Sequence[_Statement]) -> _Statement:
    if len(alike) == 1:
        return alike[0]
    node = _stack_nodes([each.node for each in alike])
    terms = zip(*(each.terms for each in alike), strict=True)
    unknowns = zip(*(each.unknowns for each in alike), strict=True)
    return _Statement(
        node,
        [replace(stack_pieces(parts), node=node) for parts in terms],
        [_stack_unknowns(parts, node) for parts in unknowns],
    )


def _stack_nodes(nodes: Sequence[Node]) -> Node:
    first = nodes[0]
    counts = [node.frame.count for node in nodes]
    counters = {
        name: np.concatenate([node.frame.counters[name] for node in nodes])
        for name in first.frame.counters
    }
    return replace(
        first,
        frame=Frame(sum(counts), counters),
        table=np.concatenate([node.table for node in nodes]),
        arguments={
            name: stack_values([node.arguments[name] for node in nodes], counts)
            for name in first.arguments
        },
        given={
            name: (stack_values([node.given[name][0] for node in nodes], counts), text)
            for name, (_, text) in first.given.items()
        },
        lower=stack([node.lower for node in nodes], counts),
        upper=stack([node.upper for node in nodes], counts),
        written=tuple(node for node in nodes for _ in range(node.frame.count)),
    )


def _stack_unknowns(unknowns: Sequence[Unknown], node: Node) -> Unknown:
    return replace(
        unknowns[0],
        node=node,
        table=np.concatenate([each.table for each in unknowns]),
        lower=np.concatenate([each.lower for each in unknowns]),
        upper=np.concatenate([each.upper for each in unknowns]),
    )
