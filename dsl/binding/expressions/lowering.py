"""Expressions of the syntax tree to values over a statement's rows."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import permutations

import numpy as np

from bmodel.dsl.binding.data import EQUALITIES, text_column
from bmodel.dsl.binding.expressions.references import Reference, References, is_whole
from bmodel.dsl.binding.expressions.scope import NodeRequest, ZeroDivision
from bmodel.dsl.binding.expressions.solver_calls import lower_solver_call
from bmodel.dsl.binding.vocabulary.arguments import build_canonical_arguments, match_arguments
from bmodel.dsl.binding.vocabulary.library import EIGEN_FUNCTIONS, Function
from bmodel.dsl.binding.vocabulary.r_idioms import (
    OPTIONS,
    completed_as_in_r,
    r_order,
    without_options,
)
from bmodel.dsl.ir.expr import ONE, Expr, data, load
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.rows import broadcast_rows, ints
from bmodel.dsl.ir.values import Array, Value, is_known
from bmodel.dsl.lowering import formulas, indexing, linear_algebra, shapes
from bmodel.dsl.lowering.array_functions import PUBLIC_FUNCTIONS, ArrayFunction
from bmodel.dsl.lowering.builder import Builder, Misuse
from bmodel.dsl.lowering.inspection import elements, is_undefined, row_of_element
from bmodel.dsl.lowering.law_functions import law_function, takes_outcome
from bmodel.dsl.lowering.laws import Law
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError, excerpt
from bmodel.grammar.source import Span
from bmodel.grammar.wording import number_text
from bmodel.stdlib.symbolic import names_of

# Functions that need only the shape of their argument, whose elements may thus be NA.
SHAPE_FUNCTIONS = ("length", "dim")
# What a matrix must be for these functions to have a value.
MATRIX_NEEDS = {"logdet": "positive definite", "chol": "positive definite", "inverse": "invertible"}


class Undefined(ModelError):
    """A call that has no value in one row of a statement."""

    code = Code.VALUE
    call: tree.Call
    # That one row.
    frame: Frame


class InDefinition(ModelError):
    """A mistake in the body of a definition, which whoever called it has yet to place."""

    code = Code.DEFINITION
    # The caller's row, if it is known.
    row: int | None = None

    def called_at(self, call: Span, label: str = "") -> ModelError:
        """The same mistake, with the call shown below it."""
        where = "\n".join(["in the call at", *excerpt(call, label)])
        hint = f"{self.hint}\n{where}".strip()
        return ModelError(self.message, self.span, hint=hint, code=self.code)


@dataclass(frozen=True)
class Lowering(References):
    """A translator of expressions into values, for all the rows of one statement at once."""

    # Whether it is an error if the data make a call NaN. A hunt for the cause turns this off.
    refuses_undefined: bool = True

    def value(self, node: tree.Expression, unread: bool = False) -> Value:
        """Lower an expression. An `unread` reference may have elements that are NA."""
        match node:
            case tree.Number():
                return data(node.value)
            case tree.Label():
                raise self.error("text cannot stand here", node.span, code=Code.LABEL)
            case tree.Name(name) if name in self.frame.counters:
                return data(self.frame.counters[name])
            case tree.Name() | tree.Index():
                return self.read(node, unread)
        with self.blaming(node):
            return self.builder.simplest(self._call(node))

    @contextmanager
    def blaming(self, call: tree.Call) -> Iterator[None]:
        """Place at this call the mistakes that operations and definitions find inside it."""
        try:
            yield
        except Misuse as misuse:
            subject = {":": "this range", "neg": "-"}.get(call.name, call.name)
            message = f"{subject} {misuse.message}"
            raise self.error(message, call.span, misuse.row, code=misuse.code) from None
        except InDefinition as inner:
            when = "" if inner.row is None else self.frame.when(inner.row)
            hint = inner.called_at(call.span, when).hint
            error = self.error(inner.message, call.span, inner.row or 0, hint, code=inner.code)
            error.span = inner.span
            error.label = ""
            raise error from None

    def _call(self, node: tree.Call) -> Value:
        if node.name == ":":
            return self._range(node)
        function = self.scope.library.function_for(node)
        if function.kind == "law":
            return self._law_call(node)
        if function.kind == "node":
            return self._request(node)
        if function.kind == "solver":
            return lower_solver_call(self, node)
        if function.name == "dim" and isinstance(subset := node.args[0], tree.Index):
            return self._subset_dims(subset)
        if node.named and function.name in PUBLIC_FUNCTIONS:
            return self._call_with_keywords(node, PUBLIC_FUNCTIONS[function.name])
        args = self._arguments(node, function)
        if function.formula:
            result = formulas.call(self.builder, function.formula, *args)
        elif function.name == "matmul":
            result = linear_algebra.matmul(self.builder, args[0], args[1], self._is_outer(node))
        else:
            result = formulas.operate(self.builder, function.name, *args)
        if not any(map(is_undefined, args)):
            self._check_has_value(result, node)
        return result

    def _call_with_keywords(self, node: tree.Call, function: ArrayFunction) -> Value:
        """As in R, the unnamed arguments go to the parameters that no name has taken."""
        named = {function.place_of(name): value for name, value in node.named}
        unnamed = iter(node.args)
        given = [named.get(place) or next(unnamed, None) for place in range(function.most)]
        if given[0] is None and function.least > 1:
            raise Misuse(f"needs its {function.keywords[0]}")
        return function.operation(self.builder, *(each and self.value(each) for each in given))

    def _arguments(self, node: tree.Call, function: Function) -> list[Value]:
        """Lower a function's arguments, in the order of its parameters."""
        unread = function.name in SHAPE_FUNCTIONS
        if node.name in EQUALITIES:
            for column, number in permutations(node.args, 2):
                self._check_not_a_label(number, column)
        args = [self._operand(arg, node.args[0], unread) for arg in node.args]
        if node.name == "/" and self.refuses_undefined:
            args[1] = self._note_zeros(node, args[1])
        if function.formula:
            named = dict(node.named)
            args += [self.value(named[name]) for name in names_of(function.formula)[len(args) :]]
        return args

    def _check_not_a_label(self, number: tree.Expression, column: tree.Expression) -> None:
        """Refuse `zip[i] == 2139` if that number is a label, as it would be taken for a code."""
        name = text_column(column, self.frame.counters, self.scope.data)
        if not name or not isinstance(number, tree.Number):
            return
        labels = self.scope.data[name].labels
        text = number.span.text
        if text in labels and labels.index(text) + 1 != number.value:
            message = f"{text} is a label of {name}, but without quotes it is a code"
            hint = f'Write the label that you mean in quotes: {column.span.text} == "{text}".'
            raise self.error(message, number.span, hint=hint, code=Code.LABEL)

    def _operand(self, node: tree.Expression, first: tree.Expression, unread: bool) -> Value:
        """Lower an argument. A label has its code in the `first`, which it is compared with."""
        if not isinstance(node, tree.Label):
            return self.value(node, unread)
        name = tree.base_of(first).span.text
        datum = self.scope.data.get(name) if self.is_variable(name) else None
        return self.label_code(node, datum.labels if datum else (), name)

    def _is_outer(self, product: tree.Call) -> bool:
        """Whether a column times a row is meant as their outer product."""
        if self.scope.outer_products or self.scope.library.behaviours.outer_products:
            return True
        makers = ("asCol", "asRow", "cbind", "rbind", "matrix", "nimMatrix")  # JAGS has none
        return any(isinstance(arg, tree.Call) and arg.name in makers for arg in product.args)

    def _note_zeros(self, division: tree.Call, divisor: Value) -> Value:
        """Note where the data make a divisor zero, and return it. A 0 in the text is meant."""
        if isinstance(division.args[1], tree.Number) or not is_known(divisor):
            return divisor
        numbers = elements(divisor).array
        if numbers.all():
            return divisor
        if not self.scope.frees_divisors:
            self.scope.zero_divisions.append(ZeroDivision(division, self.frame, ints([]), ints([])))
            return divisor
        zeros = np.flatnonzero(numbers == 0)
        cells = self.builder.memory.allocate(len(numbers))
        self.builder.memory.fix(cells[numbers != 0], numbers[numbers != 0])
        rows = ints([row_of_element(divisor, element) for element in zeros.tolist()])
        self.scope.zero_divisions.append(ZeroDivision(division, self.frame, rows, cells[zeros]))
        return load(cells) if isinstance(divisor, Expr) else replace(divisor, expr=load(cells))

    def _check_has_value(self, result: Value, node: tree.Call) -> None:
        """Refuse a call that the data make NaN, and name those data."""
        if not (self.refuses_undefined and is_undefined(result)):
            return
        if node.name in EIGEN_FUNCTIONS:  # only its complex elements are undefined
            return
        row = row_of_element(result, int(np.argmax(np.isnan(elements(result).array))))
        inputs = self.inputs(node, row)
        message = f"{node.span.text} is undefined"
        if node.name in MATRIX_NEEDS:
            message += f": the matrix is not {MATRIX_NEEDS[node.name]}"
        elif inputs:
            values = self.builder.memory.values
            facts = [f"{name} is {number_text(values[cell])}" for name, cell in inputs.items()]
            message += f": {' and '.join(facts)}"
        origins = [self.scope.origin(name.partition("[")[0], cell) for name, cell in inputs.items()]
        error = Undefined(message, node.span, self.frame.when(row), " ".join(origins).strip())
        error.call = node
        error.frame = self.frame.take(ints([row]))
        raise error

    def _subset_dims(self, node: tree.Index) -> Value:
        """The `dim` of a subset, which keeps the axes of length 1 that its value drops."""
        base, _ = self.locate(node)
        sizes = (
            data(size) if slot is None else shapes.length(self.builder, self.value(slot))
            for slot, size in zip(node.slots, indexing.extents(base).T, strict=True)
        )
        return shapes.concatenate(self.builder, *sizes)

    def _range(self, node: tree.Call) -> Array:
        first, last = map(self._range_end, node.args)
        return self.builder.sequence(first, last)

    def _range_end(self, end: tree.Expression) -> Expr:
        self.known(end, "the end of a range")
        numbers = self.number(end, "the end of a range").array
        wrong = ~is_whole(numbers)
        if wrong.any():
            row = int(np.argmax(wrong))
            found = self.index_text(end, row, numbers[row])
            message = f"a range needs whole numbers, but its end {found}"
            raise self.error(message, end.span, row, code=Code.VALUE)
        return data(np.rint(numbers))

    def _request(self, node: tree.Call) -> Expr:
        """Allocate the cells of a function of a stochastic node, to be written later."""
        subject = node.args[0]
        where = None
        if isinstance(subject, Reference):
            where = self.builder.simplest(self.locate(subject)[1])
        if not isinstance(where, Expr) or where.op != "load":
            message = f"{node.name} needs a single stochastic node here"
            raise self.error(message, subject.span, code=Code.SHAPE)
        argument = self.number(node.args[-1], f"the argument of {node.name}")
        cells = self.builder.memory.allocate(self.frame.count)
        nodes = broadcast_rows(where.array, len(cells))
        self.scope.requests.append(NodeRequest(node, nodes, argument, cells))
        return load(cells)

    def _options(self, node: tree.Call, prefix: str) -> dict[str, bool]:
        """R's options of a d, p or q function, such as `log`, as given or by default."""
        chosen = dict(OPTIONS.get(prefix, {}))
        for name, text in node.named:
            if name in chosen:
                if (number := self.number(text, name).number) is None:
                    message = f"{name} must be TRUE or FALSE throughout"
                    raise self.error(message, text.span, code=Code.VALUE)
                chosen[name] = bool(number)
        return chosen

    def _law_call(self, node: tree.Call) -> Value:
        """Lower a distribution that is used as a function, as in `pnorm(x, 0, 1)`."""
        library = self.scope.library
        prefix, distribution = library.law_called(node)
        if library.behaviours.r_defaults:
            node = completed_as_in_r(node, prefix, distribution)
        options = self._options(node, prefix)
        logged = options.get("log", False) or options.get("log.p", False)
        upper = not options.get("lower.tail", True)
        plain = without_options(node, prefix, distribution)
        order = None
        if options and library.behaviours.r_parameters:
            order = r_order(distribution, plain)
        has_outcome = takes_outcome(distribution, prefix)
        given, form = match_arguments(distribution, plain, 1 if has_outcome else 0, order)
        parameters = [self.value(arg) for arg in given.values()]
        outcome = self.value(node.args[0]) if has_outcome else ONE

        def evaluate(builder: Builder, x: Value, *values: Value) -> Value:
            arguments = build_canonical_arguments(
                builder, distribution, form, dict(zip(given, values, strict=True))
            )
            return law_function(Law(builder, distribution, arguments), prefix, x, logged, upper)

        if distribution.is_elementwise:
            result = self.builder.elementwise(
                [outcome, *parameters],
                lambda builder, args: elements(evaluate(builder, *args)),
                distinct=prefix == "random.",
            )
        else:
            result = evaluate(self.builder, outcome, *parameters)
        self._check_has_value(result, node)
        return result
