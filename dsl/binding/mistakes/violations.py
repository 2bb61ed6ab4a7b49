"""A term that is impossible at some values, put in the user's terms."""

import re
from collections.abc import Iterator

import numpy as np

from bmodel.dsl.binding.data import first_few
from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.expressions.scope import Scope
from bmodel.dsl.binding.mistakes.tracing import Place, Tracer
from bmodel.dsl.binding.relations import reference_to
from bmodel.dsl.binding.vocabulary.arguments import signature
from bmodel.dsl.binding.vocabulary.dialects import BEHAVIOURS
from bmodel.dsl.ir.evaluator import run_steps, term_values
from bmodel.dsl.ir.expr import ZERO, evaluate
from bmodel.dsl.ir.graph import Node, Term
from bmodel.dsl.ir.rows import Floats, broadcast_rows, ints
from bmodel.dsl.ir.values import Array, Value
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.densities import law_of, outcome_of
from bmodel.dsl.lowering.inspection import elements
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError, Remedy
from bmodel.grammar.wording import number_text
from bmodel.stdlib.distribution import Requirement
from bmodel.stdlib.symbolic import Formula, names_of

SHOWN_ELEMENTS = 6


def impossible_data(scope: Scope, terms: list[Term]) -> Iterator[ModelError]:
    """The first failure of each relation, among the rows that the data alone decide."""
    memory = scope.builder.memory
    blamed: set[tree.Stochastic] = set()
    for term in terms:
        if term.node.relation in blamed:
            continue
        for decided in term.where(~term.reads(~memory.known)):
            failing = term_values(decided, memory.values) == -np.inf
            if not failing.any():
                continue
            blamed.add(term.node.relation)
            heads = decided.cells[broadcast_rows(failing, len(decided))]
            error = violation(scope, term, int(heads[0]), memory.values)
            if others := len(np.unique(heads)) - 1:
                error.hint += f"\nThe same goes for {others:,} more of its rows."
            if _has_fractional_counts(term.node, int(heads[0]), memory.values):
                error.hint += "\nOpenBUGS allows counts that are not whole."
                error.remedies = (Remedy("dialect", "openbugs"),)
            error.hint = error.hint.strip()
            yield error


def _has_fractional_counts(node: Node, head: int, values: Floats) -> bool:
    """Whether the row at `head` has a count or a size that only OpenBUGS would take."""
    if node.fractional or node.distribution not in BEHAVIOURS["openbugs"].fractional_counts:
        return False
    (row,) = node.where(node.first == head)
    size = elements(row.arguments.get("size", ZERO))
    counts = np.append(size.array if size.known else 0, values[head])
    return node.observed and bool((counts >= 0).all() and (counts % 1).any())


def violation(scope: Scope, term: Term, head: int, values: Floats) -> ModelError:
    """The error that says why the term fails, in the node's row that begins at `head`."""
    node = term.node
    row = int(np.argmax(node.first == head))
    failure = _Failure(scope, term, row, values)
    order = ""
    if is_infinite(term, head, values):
        message = failure.density_text("has infinite density")
    elif term.rule is None:
        message = failure.density_text("is impossible")
    else:
        message = failure.condition_text(term.rule)
        if term.kind == "parameter" and len(node.arguments) > 1:
            order = f"The order of the parameters is {signature(node.distribution)}."
    sentences = filter(None, dict.fromkeys([*failure.origins, order]))
    hint = infinity_behind(scope, node, row, values) or " ".join(sentences)
    return ModelError(message, node.span, node.frame.when(row), hint, code=Code.VALUE)


def is_infinite(term: Term, head: int, values: Floats) -> bool:
    """Whether the term is +inf in the node's row that begins at `head`."""
    parts = term.where(term.cells == head)
    return any((term_values(part, values) == np.inf).any() for part in parts)


def infinity_behind(scope: Scope, node: Node, row: int, values: Floats) -> str:
    """How the data make the outcome or an argument of a node's row infinite, if they do."""
    frame = node.frame.take(ints([row]))
    for text in [reference_to(node.relation.target), *(text for _, text in node.given.values())]:
        if cause := Tracer(scope, values).infinity_in(text, frame):
            return cause
    return ""


class _Failure:
    """One failing row of a term, at given values of the cells.

    As it words the row's values, it collects in `origins` a sentence on where each comes from.
    """

    def __init__(self, scope: Scope, term: Term, row: int, values: Floats) -> None:
        self.origins: list[str] = []
        self._scope = scope
        self._rule = term.rule
        self._row = row
        self._values = values
        self._node = term.node.take(ints([row]))
        self._lowering = Lowering.over(scope, term.node.frame)
        self._builder = Builder(scope.builder.memory.copy())

    def density_text(self, verdict: str) -> str:
        """A sentence such as "y[2] = 3 is impossible under dpois(0)"."""
        arguments = ", ".join(map(self._placeholder, self._node.given))
        name = self._node.relation.distribution.name
        return f"{self._placeholder('x')} {verdict} under {name}({arguments})"

    def condition_text(self, rule: Requirement) -> str:
        """A sentence such as "dbin needs y[7] = 12 to be at most n[7] = 10"."""
        needs = re.sub(r"\{([\w.]+)\}", lambda found: self._placeholder(found[1]), rule.text)
        subject = self._node.relation.distribution.name
        if "{x}" not in rule.text:
            subject += f" for {self._outcome_name()}"
        if rule.found is None:
            return f"{subject} needs {needs}"
        law = law_of(self._builder, self._node)
        found = law.value(rule.found, x=outcome_of(self._builder, self._node))
        return f"{subject} needs {needs}, not {self._value_text(found)}"

    def _placeholder(self, name: str) -> str:
        """The text for `{name}` in a condition."""
        node = self._node
        if name == "x":
            self._note_origin(self._builder.memory.name(node.first[0]), int(node.first[0]))
            return self._named_value(self._outcome_name(), outcome_of(self._builder, node))
        if name in node.given:
            value, text = node.given[name]
            return self._argument(text, value)
        if name in ("lower", "upper"):
            bound = getattr(node.relation.bounds, name, None)
            return self._argument(bound, getattr(node, name)) if bound else "infinity"
        if name == "limit" and self._rule:
            return self._limit(self._rule.holds)
        sources = [self._placeholder(other) for other in node.given if other not in node.arguments]
        return f"its {name}, from {' and '.join(sources)}," if sources else f"its {name}"

    def _limit(self, formula: Formula) -> str:
        """An end of the support, by the parameter's name if it simply is one."""
        limit = law_of(self._builder, self._node).value(formula)
        used = names_of(formula)
        if len(used) == 1 and elements(limit) == elements(self._node.arguments[used[0]]):
            return self._placeholder(used[0])
        return self._value_text(limit)

    def _argument(self, text: tree.Expression, value: Value) -> str:
        name = self._lowering.name_in(text, self._row)
        inputs = self._lowering.inputs(text, self._row)
        for element, address in inputs.items():
            self._note_origin(element, address)
        if not inputs:
            tracer = Tracer(self._scope, self._values)
            if sources := tracer.sources(Place(text, self._node.frame)):
                self.origins.append(f"{name} depends on {sources}.")
        return self._named_value(name, value)

    def _note_origin(self, element: str, address: int) -> None:
        """Note where a datum comes from or, for a `<-` node, which data it is computed from."""
        tracer = Tracer(self._scope, self._values)
        definition = tracer.definition_of(address)
        if definition is None:
            self.origins.append(self._scope.origin(element.partition("[")[0], address))
        elif sources := tracer.sources(definition):
            self.origins.append(f"{element} is computed from {sources}.")

    def _outcome_name(self) -> str:
        cells = self._node.cells
        if len(cells) == 1:
            return self._builder.memory.name(cells[0])
        return self._node.relation.target.span.text

    def _named_value(self, name: str, value: Value) -> str:
        """`name = value`, or just one of the two where the other would add nothing."""
        is_matrix = isinstance(value, Array) and value.squeezed().rank > 1
        if is_matrix or np.isnan(self._numbers(value)).all():
            return name
        text = self._value_text(value)
        return text if name == text or name[0].isdigit() else f"{name} = {text}"

    def _value_text(self, value: Value) -> str:
        numbers = self._numbers(value)
        texts = [number_text(number) for number in numbers[: SHOWN_ELEMENTS + 1]]
        return texts[0] if len(texts) == 1 else f"({first_few(texts, SHOWN_ELEMENTS)})"

    def _numbers(self, value: Value) -> Floats:
        rows, expr = self._builder.expand(value)
        values = self._builder.memory.values.copy()
        values[: len(self._values)] = self._values[: len(values)]
        return broadcast_rows(evaluate(expr, run_steps(self._builder.steps, values)), len(rows))
