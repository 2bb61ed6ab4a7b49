"""Queries: arithmetic on questions such as Pr(a | b), read and checked against a model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.binding.labelling.labels import with_quotes
from bmodel.dsl.binding.relations import names_in
from bmodel.dsl.binding.statements.node_functions import answer_requests
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.ir.expr import load
from bmodel.dsl.ir.flow import steps_for
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, broadcast_rows, mask_of
from bmodel.dsl.ir.steps import Step
from bmodel.dsl.ir.values import shape_in
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.simplify.ranges import Ranges
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.keywords import CONDITIONAL_SUMMARIES
from bmodel.grammar.parser import parse_query
from bmodel.grammar.wording import did_you_mean

OF_ARRAYS = {"mean": 1, "sd": 1, "var": 1, "median": 1, "quantile": 2}
"""The questions that are also functions of an array of data, and their numbers of arguments."""

_SYNONYMS = {"P": "Pr", "mean": "E"}
_TAKE_A_LEVEL = ("quantile", "interval", "hdi")
_DEFAULT_LEVELS = {"interval": 0.95, "hdi": 0.95}
_MEDIAN_LEVEL = 0.5


@dataclass(frozen=True)
class Question:
    """One summary of a distribution, such as Pr(a > 0 | b > 0)."""

    kind: str  # the summary's name, with synonyms resolved
    call: tree.Call
    subject: tree.Expression
    condition: tree.Expression | None
    level: Floats  # the probability of a quantile or an interval. Only quantiles may have many.


@dataclass(frozen=True)
class Query:
    """Arithmetic on the answers to questions."""

    text: str
    formula: tree.Expression  # whose names are the keys of the next two
    questions: dict[str, Question]
    values: dict[str, Floats]  # of the parts that need no draws


@dataclass(frozen=True)
class Extension:
    """A model's memory, with more cells for some expressions."""

    memory: Memory
    steps: list[Step]  # that compute the new cells
    cells: list[Ints]  # of each expression, in its shape


def parse_text(text: object) -> tree.Expression:
    """The syntax of an expression or a query that a user has given."""
    if not isinstance(text, str):
        message = f'an expression or a query is text, such as "a / b", not {text!r}'
        raise ModelError(message, code=Code.OPTION)
    return parse_query(text)


def _add_unused_data(bound: BoundModel, name: tree.Name, memory: Memory) -> None:
    """Give cells to data that only a question reads, such as a threshold."""
    datum = bound.scope.data.get(name.name)
    if datum is None:
        guess = did_you_mean(name.name, bound.graph.memory.variables)
        message = f"the model has no variable {name.name}.{guess}"
        raise ModelError(message, name.span, code=Code.UNDEFINED)
    if datum.problem:
        raise datum.problem
    if np.isnan(datum.values).any():
        message = f"{name.name} has missing values, and the model says nothing of them"
        raise ModelError(message, name.span, code=Code.VALUE)
    if name.name not in memory.variables:
        memory.fix(memory.declare(name.name, datum.values.shape).cells, datum.values)


def add_expressions(
    bound: BoundModel,
    expressions: Sequence[tree.Expression],
    scope: Scope | None = None,
    holes: bool = False,
) -> Extension:
    """Give the expressions cells, each in its shape less any axes of length 1.

    With `holes`, a plain reference may take in elements that are never defined.
    """
    scope = scope or replace(bound.scope, builder=Builder(bound.graph.memory.copy()), requests=[])
    builder = scope.builder
    expressions = [with_quotes(each, bound.scope) for each in expressions]
    for name in names_in(expressions, set(bound.graph.memory.variables)):
        _add_unused_data(bound, name, builder.memory)
    cells = []
    for expression in expressions:
        value = Lowering.over(scope, Frame()).value(expression, unread=holes)
        rows, elements = builder.expand(value)
        if not len(rows):
            message = f"{expression.span.text} has no elements"
            raise ModelError(message, expression.span, code=Code.SHAPE)
        if elements.op == "load":
            flat = np.array(broadcast_rows(elements.array, len(rows)))
        else:
            flat = builder.store(elements, len(rows)) + np.arange(len(rows))
        cells.append(np.squeeze(flat.reshape(shape_in(value, 0), order="F")))
    answer_requests(scope, list(bound.graph.nodes))
    return Extension(builder.memory, builder.steps, cells)


def known_value(bound: BoundModel, expression: tree.Expression) -> Floats | None:
    """The expression's value, or None if it is random."""
    found = add_expressions(bound, [expression])
    (cells,) = found.cells
    return np.asarray(found.memory.values[cells]) if found.memory.known[cells].all() else None


def check_event(bound: BoundModel, expression: tree.Expression) -> Ints:
    """Refuse an expression that need not be 0 or 1. Return its cells, in its shape."""
    found = add_expressions(bound, [expression])
    (cells,) = found.cells
    steps = steps_for([*bound.graph.steps, *found.steps], mask_of(found.memory.size, cells))
    if not Ranges(found.memory, bound.graph.unknowns, steps).of(load(cells.ravel())).binary:
        text = expression.span.text
        message = f"{text} is not an event: it need not be 0 or 1"
        hint = f"Compare it with something, as in {text} > 0 or {text} == 1."
        raise ModelError(message, expression.span, hint=hint, code=Code.VALUE)
    return cells


def _check_arguments(kind: str, call: tree.Call) -> None:
    if call.named:
        message = f"{call.name} has no argument named {call.named[0][0]}"
        hint = "To test for equality, write ==."
        raise ModelError(message, call.span, hint=hint, code=Code.SHAPE)
    most = 2 if kind in _TAKE_A_LEVEL else 1
    least = 1 if kind in _DEFAULT_LEVELS else most
    if not least <= len(call.args) <= most:
        wanted = "an expression and a probability" if most == 2 else "one expression"
        hint = "Join events with &&." if kind == "Pr" and call.args else ""
        raise ModelError(f"{call.name} takes {wanted}", call.span, hint=hint, code=Code.SHAPE)


def _level_of(bound: BoundModel, kind: str, call: tree.Call) -> Floats:
    """The probability that the call gives, or else its default."""
    _check_arguments(kind, call)
    if len(call.args) == 1:
        return np.array(_DEFAULT_LEVELS.get(kind, _MEDIAN_LEVEL))
    level = known_value(bound, call.args[1])
    most_axes = 1 if kind == "quantile" else 0
    if level is None or not ((level > 0) & (level < 1)).all() or level.ndim > most_axes:
        message = f"{call.name} needs a fixed probability here, above 0 and below 1"
        raise ModelError(message, call.args[1].span, code=Code.VALUE)
    return level


def _check_nesting(call: tree.Call, library: Library) -> None:
    """Refuse a misplaced condition, and a question inside this one."""
    for node in tree.walk(*call.args):
        if not isinstance(node, tree.Call):
            continue
        if node.name == "|" and node is not call.args[0]:
            message = f"the condition belongs right after the first argument of {call.name}"
            raise ModelError(message, node.span, code=Code.SYNTAX)
        if node.name in CONDITIONAL_SUMMARIES and not library.function(node.name):
            message = "one question cannot stand inside another"
            hint = f"Ask for {node.span.text} first, and put its value here."
            raise ModelError(message, node.span, hint=hint, code=Code.UNSUPPORTED)


def _question_of(bound: BoundModel, call: tree.Call) -> Question:
    kind = _SYNONYMS.get(call.name, call.name)
    _check_nesting(call, bound.scope.library)
    level = _level_of(bound, kind, call)
    subject = call.args[0]
    condition = None
    if isinstance(subject, tree.Call) and subject.name == "|":
        subject, condition = subject.args
    if kind == "Pr":
        cells = check_event(bound, subject)
    else:
        (cells,) = add_expressions(bound, [subject]).cells
    if condition and check_event(bound, condition).shape not in ((), cells.shape):
        message = "the condition must be one event, or one for each element"
        raise ModelError(message, condition.span, code=Code.SHAPE)
    return Question(kind, call, subject, condition, level)


class _QueryReader:
    """Takes a query apart into its questions, its constants and the arithmetic on them."""

    def __init__(self, bound: BoundModel) -> None:
        self.bound = bound
        self.questions: dict[str, Question] = {}
        self.values: dict[str, Floats] = {}

    def is_question(self, node: tree.Syntax) -> bool:
        """Whether this call is a question. Of an array of data, `mean` is a function, as in R."""
        if not isinstance(node, tree.Call) or node.name not in CONDITIONAL_SUMMARIES:
            return False
        if len(node.args) != OF_ARRAYS.get(node.name):
            return True
        inner = node.args[0]
        if isinstance(inner, tree.Call) and inner.name == "|":
            return True
        if self.asks(inner):
            return False
        return (value := known_value(self.bound, inner)) is None or not value.ndim

    def asks(self, node: tree.Expression) -> bool:
        """Whether a question stands anywhere in the expression."""
        if self.is_question(node):
            return True
        return any(map(self.asks, tree.children(node)))  # type: ignore[arg-type]

    def extract(self, node: tree.Expression) -> tree.Expression:
        """Record the questions and the constants, and return the formula in their names."""
        if isinstance(node, tree.Number):
            return node
        name = f"part {len(self.questions) + len(self.values) + 1}"
        if isinstance(node, tree.Call) and self.is_question(node):
            self.questions[name] = _question_of(self.bound, node)
        elif isinstance(node, tree.Call) and self.asks(node):
            named = tuple((key, self.extract(value)) for key, value in node.named)
            return replace(node, args=tuple(map(self.extract, node.args)), named=named)
        elif isinstance(node, tree.Index) and self.asks(node):
            slots = tuple(slot and self.extract(slot) for slot in node.slots)
            return replace(node, base=self.extract(node.base), slots=slots)
        else:
            self.values[name] = self.constant(node)
        return tree.Name(name, node.span)

    def constant(self, node: tree.Expression) -> Floats:
        """The value of a part that asks nothing, and so must not be random."""
        library = self.bound.scope.library
        if isinstance(node, tree.Call) and not library.function(node.name, len(node.args)):
            if suggestion := did_you_mean(node.name, CONDITIONAL_SUMMARIES):
                message = f"there is no question {node.name}.{suggestion}"
                raise ModelError(message, node.span, code=Code.UNDEFINED)
        if (value := known_value(self.bound, node)) is None:
            text = node.span.text
            message = f"{text} is random, so it has no single value"
            hint = f"Ask for E({text}), for interval({text}), or for Pr of an event."
            raise ModelError(message, node.span, hint=hint, code=Code.VALUE)
        return value


def read_query(bound: BoundModel, text: str) -> Query:
    """The query that the text asks of the model. Raises every mistake that shows without draws."""
    reader = _QueryReader(bound)
    formula = reader.extract(parse_text(text))
    for question in reader.questions.values():
        if question.kind == "hdi" and not isinstance(formula, tree.Name):
            message = "a highest-density region may be several intervals, so it must stand alone"
            raise ModelError(message, question.call.span, code=Code.UNSUPPORTED)
    return Query(" ".join(text.split()), formula, reader.questions, reader.values)
