"""A term that is impossible at some values, put in the user's terms."""

import re
from collections.abc import Iterator

import numpy as np

from bmodel.dsl.binding.expressions import Scope, elements
from bmodel.dsl.binding.library import signature
from bmodel.dsl.binding.placement import reference_to
from bmodel.dsl.binding.tracing import Place, Tracer
from bmodel.dsl.ir.evaluator import run_steps, term_values
from bmodel.dsl.ir.expr import Expr, evaluate
from bmodel.dsl.ir.graph import Node, Term
from bmodel.dsl.ir.rows import Floats, broadcast_rows, ints
from bmodel.dsl.ir.values import Array, Value
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of, outcome_of
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import number_text
from bmodel.stdlib.symbolic import names_of

SHOWN = 6


def impossible_data(scope: Scope, terms: list[Term]) -> Iterator[ModelError]:
    """The first failure of each relation, among the rows that the data alone decide."""
    memory, blamed = scope.builder.memory, set()
    for term in terms:
        for decided in (
            term.where(~term.reads(~memory.known)) if term.node.relation not in blamed else ()
        ):
            if (failing := term_values(decided, memory.values) == -np.inf).any():
                blamed.add(term.node.relation)
                error = violation(
                    scope, term, int(decided.cells[np.argmax(failing)]), memory.values
                )
                if (
                    others := len(np.unique(decided.cells[broadcast_rows(failing, len(decided))]))
                    - 1
                ) > 0:
                    error.hint += f"\nThe same goes for {others:,} more of its rows."
                error.hint = error.hint.strip()
                yield error


class Scene:
    """One row of a node, at given values."""

    def __init__(self, scope: Scope, node: Node, row: int, values: Floats) -> None:
        self.node, self.row, self.values = node.take(ints([row])), row, values
        self.lowering = scope.lowering(node.frame)
        self.builder = Builder(scope.builder.memory.copy())
        self.origins: list[str] = []

    def numbers(self, value: Value) -> Floats:
        rows, expr = self.builder.expand(value)
        values = self.builder.memory.values.copy()
        values[: len(self.values)] = self.values[: len(values)]
        return broadcast_rows(evaluate(expr, run_steps(self.builder.steps, values)), len(rows))

    def shown(self, name: str, value: Value) -> str:
        if isinstance(value, Array) and value.squeezed().rank > 1:
            return name
        numbers = self.numbers(value)
        listed = ", ".join(map(number_text, numbers[:SHOWN])) + ", ..." * (len(numbers) > SHOWN)
        listed = listed if isinstance(value, Expr) or len(numbers) == 1 else f"({listed})"
        if np.isnan(numbers).all():
            return name
        return listed if name == listed or name[0].isdigit() else f"{name} = {listed}"

    def argument(self, text: tree.Expression, value: Value) -> str:
        inputs = self.lowering.inputs(text, self.row)
        for name, address in inputs.items():
            self.note_origin(name, address)
        if not inputs:
            tracer = Tracer(self.lowering.scope, self.values)
            if sources := tracer.sources(Place(text, self.node.frame)):
                self.origins.append(
                    f"{self.lowering.name_in(text, self.row)} depends on {sources}."
                )
        return self.shown(self.lowering.name_in(text, self.row), value)

    def note_origin(self, element: str, address: int) -> None:
        """Say where a datum comes from or, for a `<-` node, which data it is computed from."""
        tracer = Tracer(self.lowering.scope, self.values)
        if found := tracer.definition_of(address):
            sources = tracer.sources(found)
            self.origins.append(sources and f"{element} is computed from {sources}.")
        else:
            self.origins.append(self.lowering.origin(element.partition("[")[0], address))

    def outcome_name(self) -> str:
        cells, name = self.node.cells, self.builder.memory.name
        return name(cells[0]) if len(cells) == 1 else self.node.relation.target.span.text

    def placeholder(self, name: str, term: Term) -> str:
        node, bounds = self.node, self.node.relation.bounds
        if name == "x":
            self.note_origin(self.builder.memory.name(node.first[0]), int(node.first[0]))
            return self.shown(self.outcome_name(), outcome_of(self.builder, node))
        if name in node.given:
            return self.argument(node.given[name][1], node.given[name][0])
        if name in ("lower", "upper"):
            text = getattr(bounds, name, None)
            return self.argument(text, getattr(node, name)) if text else "infinity"
        if name == "limit" and term.rule:
            limit, used = (
                law_of(self.builder, node).value(term.rule.holds),
                names_of(term.rule.holds),
            )
            if len(used) == 1 and elements(limit) == elements(node.arguments[used[0]]):
                return self.placeholder(used[0], term)
            return self.shown("0", limit)
        derived = [
            self.placeholder(other, term) for other in node.given if other not in node.arguments
        ]
        return f"its {name}, from {' and '.join(derived)}," if derived else f"its {name}"


def is_infinite(term: Term, head: int, values: Floats) -> bool:
    parts = term.where(term.cells == head)
    return any((term_values(part, values) == np.inf).any() for part in parts)


def infinity_behind(scope: Scope, node: Node, row: int, values: Floats) -> str:
    """How the data make the outcome or an argument of a node's row infinite, if they do."""
    frame = node.frame.take(ints([row]))
    texts = [reference_to(node.relation.target), *(text for _, text in node.given.values())]
    return next(
        filter(None, (Tracer(scope, values).infinity_in(text, frame) for text in texts)), ""
    )


def violation(scope: Scope, term: Term, head: int, values: Floats) -> ModelError:
    """Explain why the term fails in the node's row that begins at `head`."""
    row = int(np.argmax(term.node.first == head))
    scene, call = Scene(scope, term.node, row, values), term.node.relation.distribution
    hint = ""
    if is_infinite(term, head, values):
        given = ", ".join(scene.placeholder(name, term) for name in term.node.given)
        message = f"{scene.placeholder('x', term)} has infinite density under {call.name}({given})"
    elif term.rule is None:
        given = ", ".join(scene.placeholder(name, term) for name in term.node.given)
        message = f"{scene.placeholder('x', term)} is impossible under {call.name}({given})"
    else:
        needs = re.sub(
            r"\{([\w.]+)\}", lambda found: scene.placeholder(found[1], term), term.rule.text
        )
        subject = "" if "{x}" in term.rule.text else f" for {scene.outcome_name()}"
        message = f"{call.name}{subject} needs {needs}"
        if term.rule.found:
            law = law_of(scene.builder, scene.node)
            found = law.value(term.rule.found, x=outcome_of(scene.builder, scene.node))
            message += f", not {scene.shown('0', found)}"
        if term.kind == "parameter" and len(term.node.arguments) > 1:
            hint = f"The order of the parameters is {signature(term.node.distribution)}."
    if cause := infinity_behind(scope, term.node, row, values):
        return ModelError(message, term.node.span, term.node.frame.when(row), cause)
    hints = filter(None, dict.fromkeys([*scene.origins, hint]))
    return ModelError(message, term.node.span, term.node.frame.when(row), " ".join(hints))
