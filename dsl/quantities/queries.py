"""Queries: arithmetic on questions such as Pr(a | b), read and checked against a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.expressions import Scope
from bmodel.dsl.binding.labels import with_quotes
from bmodel.dsl.binding.library import Library
from bmodel.dsl.binding.node_functions import answer_requests
from bmodel.dsl.binding.placement import names_in
from bmodel.dsl.ir.expr import Expr, load
from bmodel.dsl.ir.flow import steps_for
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, mask_of
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.ir.values import shape_in
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.keywords import CONDITIONAL_SUMMARIES
from bmodel.grammar.parser import parse_query
from bmodel.grammar.wording import did_you_mean

SYNONYMS = {"P": "Pr", "mean": "E"}
LEVELS = {"quantile": None, "interval": 0.95, "hdi": 0.95}
"""The questions that take a probability, and its default."""
ORDER_STATISTICS = ("median", "quantile")
OF_ARRAYS = {"mean": 1, "sd": 1, "var": 1, "median": 1, "quantile": 2}
"""The questions that are also functions of an array of data, and their numbers of arguments."""


@dataclass(frozen=True)
class Question:
    """`level` is the probability of a quantile or of an interval. Only quantiles may have many."""

    kind: str
    call: tree.Call
    subject: tree.Expression
    condition: tree.Expression | None
    level: Floats


@dataclass(frozen=True)
class Query:
    """The names in `formula` stand for `values`, and for the answers to `questions`."""

    text: str
    formula: tree.Expression
    questions: dict[str, Question]
    values: dict[str, Floats]


@dataclass(frozen=True)
class Extension:
    """A model's memory, and more cells that `steps` compute."""

    memory: Memory
    steps: list[Step]
    cells: list[Ints]


def parse_text(text: object) -> tree.Expression:
    if not isinstance(text, str):
        raise ModelError(f'an expression or a query is text, such as "a / b", not {text!r}')
    return parse_query(text)


def add_expressions(
    bound: Bound,
    expressions: Sequence[tree.Expression],
    scope: Scope | None = None,
    holes: bool = False,
) -> Extension:
    """Give the expressions cells, each in its shape less any axes of length 1.

    With `holes`, a plain reference may take in elements that are never defined.
    """
    scope = scope or replace(bound.scope, builder=Builder(bound.graph.memory.copy()), requests=[])
    builder, variables, cells = scope.builder, bound.graph.memory.variables, []
    expressions = [with_quotes(each, bound.scope) for each in expressions]
    for name in names_in(expressions, set(variables)):
        message = f"the model has no variable {name.name}.{did_you_mean(name.name, variables)}"
        raise ModelError(message, name.span)
    for expression in expressions:
        value = scope.lowering(Frame()).value(expression, unread=holes)
        rows, elements = builder.expand(value)
        if not len(rows):
            raise ModelError(f"{expression.span.text} has no elements", expression.span)
        if elements.op == "load":
            flat = np.array(broadcast_rows(elements.array, len(rows)))
        else:
            flat = builder.store(elements, len(rows)) + np.arange(len(rows))
        cells.append(np.squeeze(flat.reshape(shape_in(value, 0), order="F")))
    answer_requests(scope, list(bound.graph.nodes))
    return Extension(builder.memory, builder.steps, cells)


def known_value(bound: Bound, expression: tree.Expression) -> Floats | None:
    found = add_expressions(bound, [expression])
    cells = found.cells[0]
    return np.asarray(found.memory.values[cells]) if found.memory.known[cells].all() else None


def check_event(bound: Bound, expression: tree.Expression) -> Ints:
    found = add_expressions(bound, [expression])
    cells, size = found.cells[0], found.memory.size
    steps = steps_for([*bound.graph.steps, *found.steps], mask_of(size, cells))
    values: Expr = load(cells.ravel())
    if not Ranges(found.memory, bound.graph.unknowns, steps).of(values).binary:
        text = expression.span.text
        hint = f"Compare it with something, as in {text} > 0 or {text} == 1."
        raise ModelError(
            f"{text} is not an event: it need not be 0 or 1", expression.span, hint=hint
        )
    return cells


def level_of(bound: Bound, kind: str, call: tree.Call) -> Floats:
    most = 1 + (kind in LEVELS)
    if call.named:
        hint = "To test for equality, write ==."
        raise ModelError(
            f"{call.name} has no argument named {call.named[0][0]}", call.span, hint=hint
        )
    if not most - (LEVELS.get(kind) is not None) <= len(call.args) <= most:
        wanted = "an expression and a probability" if most == 2 else "one expression"
        hint = "Join events with &&." if kind == "Pr" and call.args else ""
        raise ModelError(f"{call.name} takes {wanted}", call.span, hint=hint)
    if len(call.args) == 1:
        return np.array(LEVELS.get(kind) or 0.5)
    level = known_value(bound, call.args[1])
    if level is None or not ((level > 0) & (level < 1)).all() or level.ndim > (kind == "quantile"):
        message = f"{call.name} needs a fixed probability here, above 0 and below 1"
        raise ModelError(message, call.args[1].span)
    return level


def question_of(bound: Bound, call: tree.Call) -> Question:
    kind = SYNONYMS.get(call.name, call.name)
    for node in tree.walk(*call.args):
        if not isinstance(node, tree.Call):
            continue
        if node.name == "|" and (node is not call.args[0]):
            raise ModelError(
                f"the condition belongs right after the first argument of {call.name}", node.span
            )
        if node.name in CONDITIONAL_SUMMARIES and not bound.scope.library.function(node.name):
            hint = f"Ask for {node.span.text} first, and put its value here."
            raise ModelError("one question cannot stand inside another", node.span, hint=hint)
    level, subject, condition = level_of(bound, kind, call), call.args[0], None
    if isinstance(subject, tree.Call) and subject.name == "|":
        subject, condition = subject.args
    shape = (
        check_event(bound, subject) if kind == "Pr" else add_expressions(bound, [subject]).cells[0]
    ).shape
    if condition and check_event(bound, condition).shape not in ((), shape):
        raise ModelError("the condition must be one event, or one for each element", condition.span)
    return Question(kind, call, subject, condition, level)


def is_order_statistic(node: tree.Syntax, library: Library) -> bool:
    """Whether this calls `median` or `quantile`, for which the language has no function."""
    if not isinstance(node, tree.Call) or node.name not in ORDER_STATISTICS:
        return False
    return not library.function(node.name)


class QueryReader:
    def __init__(self, bound: Bound) -> None:
        self.bound = bound
        self.questions: dict[str, Question] = {}
        self.values: dict[str, Floats] = {}

    def is_question(self, node: tree.Syntax) -> bool:
        """Of an array of data, `mean`, `median` and the like are functions, as in R."""
        if not isinstance(node, tree.Call) or node.name not in CONDITIONAL_SUMMARIES:
            return False
        if len(node.args) != OF_ARRAYS.get(node.name):
            return True
        inner = node.args[0]
        if isinstance(inner, tree.Call) and inner.name == "|":
            return True
        if self.asks(inner):
            return node.name in ORDER_STATISTICS
        return (value := known_value(self.bound, inner)) is None or not value.ndim

    def asks(self, node: tree.Expression) -> bool:
        if self.is_question(node) or is_order_statistic(node, self.bound.scope.library):
            return True
        return any(map(self.asks, tree.children(node)))  # type: ignore[arg-type]

    def formula(self, node: tree.Expression) -> tree.Expression:
        if isinstance(node, tree.Number):
            return node
        name = f"part {len(self.questions) + len(self.values) + 1}"
        if isinstance(node, tree.Call) and self.is_question(node):
            self.questions[name] = question_of(self.bound, node)
        elif isinstance(node, tree.Call) and is_order_statistic(node, self.bound.scope.library):
            values = self.constant(node.args[0])
            levels = level_of(self.bound, node.name, node)
            self.values[name] = np.asarray(np.quantile(values, levels))
        elif isinstance(node, tree.Call) and self.asks(node):
            named = tuple((key, self.formula(value)) for key, value in node.named)
            return replace(node, args=tuple(map(self.formula, node.args)), named=named)
        elif isinstance(node, tree.Index) and self.asks(node):
            slots = tuple(slot and self.formula(slot) for slot in node.slots)
            return replace(node, base=self.formula(node.base), slots=slots)
        else:
            self.values[name] = self.constant(node)
        return tree.Name(name, node.span)

    def constant(self, node: tree.Expression) -> Floats:
        if isinstance(node, tree.Call) and not self.bound.scope.library.function(
            node.name, len(node.args)
        ):
            if suggestion := did_you_mean(node.name, CONDITIONAL_SUMMARIES):
                raise ModelError(f"there is no question {node.name}.{suggestion}", node.span)
        if (value := known_value(self.bound, node)) is None:
            text = node.span.text
            hint = f"Ask for E({text}), for interval({text}), or for Pr of an event."
            raise ModelError(f"{text} is random, so it has no single value", node.span, hint=hint)
        return value


def read_query(bound: Bound, text: str) -> Query:
    """Raises every mistake that shows without draws."""
    reading = QueryReader(bound)
    formula = reading.formula(parse_text(text))
    for question in reading.questions.values():
        if question.kind == "hdi" and not isinstance(formula, tree.Name):
            message = "a highest-density region may be several intervals, so it must stand alone"
            raise ModelError(message, question.call.span)
    return Query(" ".join(text.split()), formula, reading.questions, reading.values)
