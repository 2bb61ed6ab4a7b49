"""A sum that is written out term by term, as a step that adds up the rows of a plate."""

from dataclasses import replace

from bmodel.dsl.ir.expr import BINDERS, Expr, load, postorder, with_args
from bmodel.dsl.ir.graph import Graph, Node
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.stacking import Forms, grouped, stack_pieces
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.simplify.ties import GUARDS, protect_ties

MANY_TERMS = 32  # fewer are cheap as one expression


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
        if expr.weight <= MANY_TERMS or expr.op in (*GUARDS, *BINDERS):
            return expr
        count = 1 if expr.uniform else count
        if (expr, count) not in self._done:
            if len(terms := _terms_of(expr)) >= MANY_TERMS:
                self._done[expr, count] = self._added_up(terms, count)
            else:
                self._done[expr, count] = with_args(expr, [self(arg, count) for arg in expr.args])
        return self._done[expr, count]

    def _added_up(self, terms: list[Expr], count: int) -> Expr:
        cells = self._memory.allocate(count)
        pieces = tuple(
            stack_pieces([Piece(cells, term) for term in alike])
            for alike in grouped(terms, self._forms.of_expr)
        )
        self.steps.append(Assign(pieces, "add"))
        return load(cells)


def roll_sums(graph: Graph) -> Graph:
    """The graph with a step for each long sum."""
    assignments = (step for step in graph.steps if isinstance(step, Assign))
    pieces = [*graph.terms, *(piece for step in assignments for piece in step.pieces)]
    large = postorder(*(piece.value for piece in pieces if piece.value.weight > MANY_TERMS))
    if not any(expr.weight > MANY_TERMS and len(_terms_of(expr)) >= MANY_TERMS for expr in large):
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
