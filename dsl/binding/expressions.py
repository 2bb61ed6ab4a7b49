"""Expressions of the syntax tree to values over a statement's rows."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.library import Library, match_arguments
from bmodel.dsl.binding.r_idioms import OPTIONS, r_order, without_options
from bmodel.dsl.ir.expr import ONE, Expr, data, load
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import Variable
from bmodel.dsl.ir.rows import Ints, Mask, broadcast_rows, ints
from bmodel.dsl.ir.values import Array, Value, is_known, shape_in
from bmodel.dsl.lowering import formulas, indexing, shapes
from bmodel.dsl.lowering.builder import Builder, Misuse, shape_text
from bmodel.dsl.lowering.law_functions import law_function
from bmodel.dsl.lowering.laws import Law
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError, excerpt
from bmodel.grammar.source import Span
from bmodel.grammar.wording import did_you_mean, number_text, plural
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.symbolic import Formula, names_of, written_out

WHOLE_TOLERANCE = 16 * np.finfo(float).eps


class Unsized(Exception):
    """A variable was read before its shape is known."""


class Undefined(ModelError):
    """A call that has no value in one row of a statement."""

    call: tree.Call
    frame: Frame


class InDefinition(ModelError):
    """A mistake in the body of a definition, which whoever called it has yet to place."""

    row: int | None = None

    def called_at(self, call: Span, label: str = "") -> ModelError:
        where = "\n".join(["in the call at", *excerpt(call, label)])
        return ModelError(self.message, self.span, hint=f"{self.hint}\n{where}".strip())


@dataclass(frozen=True)
class NodeRequest:
    """A call such as `replicate.post(y[i])`, whose cells are written once the nodes exist."""

    call: tree.Call
    nodes: Ints
    argument: Expr
    cells: Ints


@dataclass(frozen=True)
class ZeroDivision:
    """A `/` whose divisor the data make zero in these `rows`. Any `cells` stand in for those."""

    call: tree.Call
    frame: Frame
    rows: Ints
    cells: Ints


@dataclass
class Scope:
    """What a model's expressions can see.

    `computed` has each `<-` with its rows and its cells. A scope that `frees_divisors` reads an
    open cell in place of each zero divisor. `data_block` is the scope that made some of the data.
    """

    builder: Builder
    library: Library
    data: dict[str, Datum]
    undefined: dict[str, Mask] = field(default_factory=dict)
    labels: dict[tuple[str, int], tuple[str, ...]] = field(default_factory=dict)
    requests: list[NodeRequest] = field(default_factory=list)
    outer_products: bool = False
    computed: list[tuple[tree.Deterministic, Frame, Value]] = field(default_factory=list)
    zero_divisions: list[ZeroDivision] = field(default_factory=list)
    frees_divisors: bool = False
    data_block: "Scope | None" = None

    def lowering(self, frame: Frame) -> "Lowering":
        return Lowering(self, frame, self.builder.over(frame.count))


def elements(value: Value) -> Expr:
    return value if isinstance(value, Expr) else value.expr


def is_vector(value: Value) -> bool:
    return isinstance(value, Array) and value.rank == 1


def is_undefined(value: Value) -> bool:
    return is_known(value) and bool(np.isnan(elements(value).array).any())


def row_of_element(value: Value, element: int) -> int:
    if isinstance(value, Expr):
        return element
    stored = np.searchsorted(value.starts, element, side="right") - 1
    return int(np.argmax(value.rows == stored))


@dataclass(frozen=True)
class Lowering:
    scope: Scope
    frame: Frame
    builder: Builder
    refuses_undefined: bool = True

    def error(self, message: str, span: Span, row: int = 0, hint: str = "") -> ModelError:
        return ModelError(message, span, self.frame.when(row), hint)

    @contextmanager
    def blaming(self, call: tree.Call) -> Iterator[None]:
        try:
            yield
        except Misuse as misuse:
            subject = "this" if call.name == ":" else call.name.replace("neg", "-")
            message = (
                misuse.message
                if misuse.message.startswith("this")
                else f"{subject} {misuse.message}"
            )
            raise self.error(message, call.span, misuse.row) from None
        except InDefinition as inner:
            when = "" if inner.row is None else self.frame.when(inner.row)
            placed = inner.called_at(call.span, when)
            error = self.error(placed.message, call.span, inner.row or 0, placed.hint)
            error.span, error.label = placed.span, ""
            raise error from None

    def value(self, node: tree.Expression, unread: bool = False) -> Value:
        """Lower an expression. An `unread` reference may have elements that are NA."""
        match node:
            case tree.Number():
                return data(node.value)
            case tree.Label():
                raise self.error("text cannot stand here", node.span)
            case tree.Name(name) if name in self.frame.counters:
                return data(self.frame.counters[name])
            case tree.Name() | tree.Index():
                return self.reference(node, unread)
        with self.blaming(node):
            return self.builder.simplest(self.call(node))

    def known(self, node: tree.Expression, role: str) -> Value:
        value = self.value(node)
        if not is_known(value):
            message = f"{role} must be known from the data, but {node.span.text} is random"
            raise self.error(message, node.span)
        return value

    def number(self, node: tree.Expression, role: str) -> Expr:
        value = self.value(node)
        if isinstance(value, Array):
            row = row_of_element(value, int(value.starts[np.argmax(value.sizes != 1)]))
            shape = shape_text(shape_in(value, row))
            hint = "Is an index missing?" if self.frame.counters else ""
            message = f"{role} must be a single number, but {node.span.text} is {shape}"
            raise self.error(message, node.span, row, hint)
        return value

    def variable(self, name: str) -> Variable:
        if name not in self.builder.memory.variables:
            raise Unsized(name)
        return self.builder.memory.variables[name]

    def is_variable(self, name: str) -> bool:
        return name not in self.frame.counters

    def locate(self, node: tree.Name | tree.Index) -> tuple[Variable | Array, Value]:
        """The array that a reference reads, and the positions in it."""
        root = node if isinstance(node, tree.Name) else node.base
        base: Variable | Array
        if isinstance(root, tree.Name) and self.is_variable(root.name):
            base = self.variable(root.name)
        else:
            rank = len(node.slots) if isinstance(node, tree.Index) else 0
            value = self.value(root)
            if rank == 2 and is_vector(value) and self.is_row(root):
                value = shapes.transpose(self.builder, value)
            base = self.builder.array(self.builder.with_rank(value, rank))
        if isinstance(node, tree.Name):
            slots: Sequence[Value | None] = [None] * len(self.variable(node.name).shape)
        else:
            base = self.ranked(base, len(node.slots), root.span.text, node.span)
            slots = [
                self.slot(base, axis, slot, root.span.text) for axis, slot in enumerate(node.slots)
            ]
        return base, indexing.positions(self.builder, base, slots)

    def is_row(self, node: tree.Expression) -> bool:
        """A vector times a matrix is a row, which NIMBLE indexes as in `(p %*% G)[1, 1:3]`."""
        if not isinstance(node, tree.Call) or node.name != "%*%":
            return False
        return is_vector(self.value(node.args[0]))

    def ranked(self, base: Variable | Array, rank: int, name: str, span: Span) -> Variable | Array:
        """The base as this many indices see it. Only axes of length 1 may come or go."""
        dims = indexing.extents(base)
        if dims.shape[1] == rank:
            return base
        if isinstance(base, Variable):
            long = [size for size in base.shape if size != 1]
            if len(long) == rank or not long:
                return replace(base, shape=tuple(long) or (1,) * rank)
        indices = "1 index" if rank == 1 else f"{rank} indices"
        raise self.error(f"{name} is {shape_text(dims[0])}, but has {indices} here", span)

    def slot(
        self, base: Variable | Array, axis: int, node: tree.Expression | None, name: str
    ) -> Value | None:
        if node is None:
            return None
        value = self.subscript(node, name, axis)
        if is_known(value):
            extent = indexing.extents(base)[:, axis]
            outside = self.builder.apply("lt", data(extent), value)
            if (wrong := elements(outside).array > 0).any():
                row = row_of_element(outside, int(np.argmax(wrong)))
                largest = broadcast_rows(self.builder.reduce("max", value).array, self.frame.count)[
                    row
                ]
                size = broadcast_rows(extent, self.frame.count)[row]
                along = f" along axis {axis + 1}" if indexing.extents(base).shape[1] > 1 else ""
                message = f"{name} has only {plural(size, 'element')}{along}, but the index"
                message += f" {self.index_text(node, row, largest)}"
                raise self.error(message, node.span, row, self.origin(name))
        return value

    def subscript(self, node: tree.Expression, name: str, axis: int = 0) -> Value:
        """Lower an index. If it is known, it must be whole numbers from 1."""
        if isinstance(node, tree.Label):
            return self.code(node, self.scope.labels.get((name, axis), ()), f"this index of {name}")
        value = self.value(node)
        if isinstance(value, Array) and not value.sizes.all():
            row = int(np.argmax(value.sizes[value.rows] == 0))
            message = f"the range {node.span.text} in an index of {name} is empty"
            raise self.error(message, node.span, row)
        if not is_known(value):
            return value
        given = elements(value).array
        whole = np.rint(given)
        if (
            wrong := ~(np.abs(given - whole) <= WHOLE_TOLERANCE * np.abs(whole)) | (whole < 1)
        ).any():
            row, bad = row_of_element(value, int(np.argmax(wrong))), given[np.argmax(wrong)]
            message = f"an index of {name} must be a whole number from 1, but"
            hint = "Indices start at 1. Are the groups numbered from 0?" if bad == 0 else ""
            raise self.error(f"{message} {self.index_text(node, row, bad)}", node.span, row, hint)
        return data(whole) if isinstance(value, Expr) else replace(value, expr=data(whole))

    def index_text(self, node: tree.Expression, row: int, value: float) -> str:
        if isinstance(node, tree.Number | tree.Label):
            return f"is {number_text(value)}"
        datum = self.scope.data.get(node.base.span.text) if isinstance(node, tree.Index) else None
        if datum and 1 <= value <= len(datum.labels):
            return f"{self.name_in(node, row)} is {value:g} ({datum.labels[int(value) - 1]})"
        verb = "reaches" if isinstance(node, tree.Call) and node.name == ":" else "is"
        return f"{self.name_in(node, row)} {verb} {number_text(value)}"

    def code(self, label: tree.Label, labels: Sequence[str], owner: str) -> Expr:
        if label.text in labels:
            return data(labels.index(label.text) + 1)
        listed = f"It has {', '.join(labels[:8])}{', ...' * (len(labels) > 8)}."
        message = f"{owner} has no label {label.text}.{did_you_mean(label.text, labels)}"
        hint = listed if labels else "Labels come from a column of text in the data."
        raise self.error(message, label.span, hint=hint)

    def operand(self, node: tree.Expression, first: tree.Expression, unread: bool) -> Value:
        """A label has the code that it has in the text which it is compared with."""
        if not isinstance(node, tree.Label):
            return self.value(node, unread)
        root = first.base if isinstance(first, tree.Index) else first
        datum = self.scope.data.get(root.span.text) if self.is_variable(root.span.text) else None
        return self.code(node, datum.labels if datum else (), root.span.text)

    def reference(self, node: tree.Name | tree.Index, unread: bool) -> Value:
        base, where = self.locate(node)
        at, chosen = elements(where), isinstance(where, Array) and where.choice
        if isinstance(base, Variable) and at.op == "load" and not chosen and not unread:
            undefined = self.scope.undefined.get(base.name)
            if undefined is not None and (gaps := undefined[at.array - base.start]).any():
                first = int(np.argmax(gaps))
                raise self.undefined(base, int(at.array[first]), node, row_of_element(where, first))
        return self.builder.simplest(indexing.read(self.builder, base, where))

    def undefined(
        self, base: Variable, address: int, node: tree.Expression, row: int
    ) -> ModelError:
        element = self.builder.memory.name(address)
        if base.name in self.scope.data:
            hint = f"{self.origin(base.name, address)} Give it a value, or a distribution with ~."
            return self.error(
                f"{element} is NA, and the model needs it", node.span, row, hint.strip()
            )
        hint = f"Do the loops that define {base.name} cover it?"
        return self.error(f"{element} is used but never defined", node.span, row, hint)

    def origin(self, name: str, address: int | None = None) -> str:
        place = self.place_of(name, address)
        return place and f"{name} comes from {place}."

    def place_of(self, name: str, address: int | None) -> str:
        """The file that a variable came from, and for an element, the line."""
        datum = self.scope.data.get(name)
        if datum is None or not datum.origin:
            return ""
        line = ""
        if address is not None and datum.lines is not None and len(datum.lines):
            line = f", line {datum.lines[(address - self.variable(name).start) % len(datum.lines)]}"
        return datum.origin + line

    def at_row(self, row: int) -> "Lowering":
        frame = self.frame.take(ints([row]))
        return Lowering(self.scope, frame, Builder(self.builder.memory))

    def address_in(self, node: tree.Expression, row: int) -> int | None:
        """The one cell that a reference reads in a row, if it is one."""
        if isinstance(node, tree.Index) or (
            isinstance(node, tree.Name) and node.name not in self.frame.counters
        ):
            one = self.at_row(row)
            base, where = one.locate(node)
            where = one.builder.simplest(where)
            if isinstance(base, Variable) and isinstance(where, Expr) and where.op == "load":
                return int(where.array[0])
        return None

    def name_in(self, node: tree.Expression, row: int) -> str:
        address = self.address_in(node, row)
        return node.span.text if address is None else self.builder.memory.name(address)

    def inputs(self, node: tree.Expression, row: int) -> dict[str, int]:
        """The known single cells that an expression reads in a row."""
        if (address := self.address_in(node, row)) is not None:
            memory = self.builder.memory
            return {memory.name(address): address} if memory.known[address] else {}
        parts = node.args if isinstance(node, tree.Call) else ()
        return {name: at for part in parts for name, at in self.inputs(part, row).items()}

    def call(self, node: tree.Call) -> Value:
        if node.name == ":":
            return self.range(node)
        function = self.scope.library.function_for(node)
        if function.kind == "law":
            return self.law_call(node)
        if function.kind == "node":
            return self.request(node)
        if function.name == "dim" and isinstance(subset := node.args[0], tree.Index):
            return self.subset_dims(subset)
        unread = function.name in ("length", "dim")
        args = [self.operand(arg, node.args[0], unread) for arg in node.args]
        if node.name == "/" and self.refuses_undefined:
            args[1] = self.divisor(node, args[1])
        if function.formula:
            named = dict(node.named)
            args += [self.value(named[name]) for name in names_of(function.formula)[len(args) :]]
            result = formulas.call(self.builder, function.formula, *args)
        elif function.name == "matmul":
            outer = self.scope.outer_products or self.scope.library.behaviours.outer_products
            outer |= any(getattr(arg, "name", "") in ("asCol", "asRow") for arg in node.args)
            result = shapes.matmul(self.builder, args[0], args[1], outer)
        else:
            result = formulas.operate(self.builder, function.name, *args)
        return result if any(map(is_undefined, args)) else self.defined(result, node)

    def divisor(self, node: tree.Call, value: Value) -> Value:
        """Note where the data make it zero. A 0 in the text is meant."""
        if isinstance(node.args[1], tree.Number) or not is_known(value):
            return value
        numbers = elements(value).array
        if numbers.all():
            return value
        rows = cells = ints([])
        if self.scope.frees_divisors:
            zeros = np.flatnonzero(numbers == 0)
            every = self.builder.memory.allocate(len(numbers))
            self.builder.memory.fix(every[numbers != 0], numbers[numbers != 0])
            rows = ints([row_of_element(value, element) for element in zeros.tolist()])
            cells = every[zeros]
            value = load(every) if isinstance(value, Expr) else replace(value, expr=load(every))
        self.scope.zero_divisions.append(ZeroDivision(node, self.frame, rows, cells))
        return value

    def defined(self, result: Value, node: tree.Call) -> Value:
        if self.refuses_undefined and is_undefined(result):
            first = int(np.argmax(np.isnan(elements(result).array)))
            raise self.invalid(node, row_of_element(result, first))
        return result

    def subset_dims(self, node: tree.Index) -> Value:
        """Unlike the value, its `dim` keeps the axes of length 1."""
        extents = indexing.extents(self.locate(node)[0]).T
        sizes = (
            data(size) if slot is None else shapes.length(self.builder, self.value(slot))
            for slot, size in zip(node.slots, extents, strict=True)
        )
        return shapes.concatenate(self.builder, *sizes)

    def invalid(self, node: tree.Call, row: int) -> ModelError:
        memory, inputs = self.builder.memory, self.inputs(node, row)
        facts = " and ".join(f"{n} is {number_text(memory.values[a])}" for n, a in inputs.items())
        needs = {
            "logdet": "positive definite",
            "chol": "positive definite",
            "inverse": "invertible",
        }
        reason = f"the matrix is not {needs[node.name]}" if node.name in needs else facts
        hint = " ".join(self.origin(name.partition("[")[0], at) for name, at in inputs.items())
        message = f"{node.span.text} is undefined{': ' * bool(reason)}{reason}"
        error = Undefined(message, node.span, self.frame.when(row), hint.strip())
        error.call = node
        error.frame = self.frame.take(ints([row]))
        return error

    def range(self, node: tree.Call) -> Array:
        ends = []
        for end in node.args:
            self.known(end, "the end of a range")
            value = self.number(end, "the end of a range").array
            if (
                wrong := ~(np.abs(value - np.rint(value)) <= WHOLE_TOLERANCE * np.abs(value))
            ).any():
                row = int(np.argmax(wrong))
                message = (
                    "a range needs whole numbers, "
                    f"but its end {self.index_text(end, row, value[row])}"
                )
                raise self.error(message, end.span, row)
            ends.append(data(np.rint(value)))
        return self.builder.sequence(*ends)

    def request(self, node: tree.Call) -> Expr:
        subject = node.args[0]
        where = self.locate(subject)[1] if isinstance(subject, tree.Name | tree.Index) else None
        where = None if where is None else self.builder.simplest(where)
        if not isinstance(where, Expr) or where.op != "load":
            raise self.error(f"{node.name} needs a single stochastic node here", subject.span)
        argument = self.number(node.args[-1], f"the argument of {node.name}")
        cells = self.builder.memory.allocate(self.frame.count)
        self.scope.requests.append(
            NodeRequest(node, broadcast_rows(where.array, len(cells)), argument, cells)
        )
        return load(cells)

    def options(self, node: tree.Call, prefix: str) -> dict[str, bool]:
        chosen = dict(OPTIONS.get(prefix, {}))
        for name, text in node.named:
            if name in chosen:
                if (number := self.number(text, name).number) is None:
                    raise self.error(f"{name} must be TRUE or FALSE throughout", text.span)
                chosen[name] = bool(number)
        return chosen

    def law_call(self, node: tree.Call) -> Value:
        library = self.scope.library
        prefix, distribution = library.law_called(node)
        skip = int(prefix != "random." and not (prefix == "d" and distribution.value))
        plain, options = without_options(node, prefix, distribution), self.options(node, prefix)
        order = (
            r_order(distribution, plain) if library.behaviours.r_parameters and options else None
        )
        given, form = match_arguments(distribution, plain, skip, order)
        values = {name: self.value(arg) for name, arg in given.items()}
        point = self.value(node.args[0]) if skip else ONE

        def evaluate(builder: Builder, x: Value, *parts: Value) -> Value:
            arguments = canonical(
                builder, distribution, form, dict(zip(values, parts, strict=True))
            )
            logged = options.get("log") or options.get("log.p", False)
            upper = not options.get("lower.tail", True)
            return law_function(Law(builder, distribution, arguments), prefix, x, logged, upper)

        if distribution.scalar and not any(p.shape for p in distribution.parameters.values()):

            def each(builder: Builder, args: list[Expr]) -> Expr:
                return elements(evaluate(builder, *args))

            result = self.builder.elementwise([point, *values.values()], each, prefix == "random.")
        else:
            result = evaluate(self.builder, point, *values.values())
        return self.defined(result, node)


def canonical(
    builder: Builder, distribution: Distribution, form: Formula | None, given: dict[str, Value]
) -> dict[str, Value]:
    """A distribution's own parameters, each of its declared rank, from the arguments as given."""
    values = dict(given)
    derived = written_out(form) if form else {}
    derived = {
        name: written_out(f) for name, f in distribution.defaults.items() if name not in given
    } | derived
    for name, formula in derived.items():
        values[name] = formulas.lower(builder, formula, given)
    arguments = {}
    for name, domain in distribution.parameters.items():
        value = (
            values[name]
            if domain.shape == "*"
            else builder.with_rank(values[name], len(domain.shape))
        )
        if domain.shape != "*" and isinstance(value, Array) and value.rank != len(domain.shape):
            wanted = ("a single number", "a vector", "a matrix")[len(domain.shape)]
            raise Misuse(f"needs {wanted} for its {name}, not {shape_text(value.dims[0])}")
        arguments[name] = value
    return arguments
