"""Many statements of one form, rolled into the plate that a loop would have given.

Every analysis, kernel and update costs Python's work for each plate. So a model that a program
wrote out line by line is rolled up first, and the rest sees a few plates. The cells stay the same,
and so does the density.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.graph import Frame, Graph, Node, Term, Unknown
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.stacking import Forms, grouped, stack, stack_pieces, stack_steps, stack_values
from bmodel.dsl.ir.steps import Step, Wired
from bmodel.dsl.simplify.long_sums import roll_sums

MANY = 32  # statements: fewer are cheap to plan for one by one


def roll(graph: Graph, kept: Collection[str] = ()) -> Graph:
    """The graph with few plates. Nodes named in `kept` are not mixed with those of other names."""
    graph = roll_sums(graph)
    if len(graph.steps) >= MANY:
        graph = replace(graph, steps=tuple(_roll_steps(graph)))
    if len(graph.nodes) >= MANY:
        graph = _roll_nodes(graph, kept)
    return graph


# Steps


def _roll_steps(graph: Graph) -> Iterator[Step]:
    """Like steps at each depth as one, or at all depths if they are links of a long chain.

    Steps at different depths make a recursion, into which no rewrite can look.
    """
    depth_of = Flow(graph.steps, graph.memory.size).depths()
    for alike in grouped(graph.steps, Forms().of_step):
        if len(alike) < MANY:
            yield from alike
        elif len(layers := grouped(alike, depth_of.__getitem__)) < MANY:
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
        family for family in grouped(graph.nodes, form_of.__getitem__) if len(family) >= MANY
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

    nodes = [node for node in graph.nodes if node not in statements]
    terms = [term for term in graph.terms if term.node not in statements]
    unknowns = [each for each in graph.unknowns if each.node not in statements]
    for statement in map(_stacked, grouped(statements.values(), role)):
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
