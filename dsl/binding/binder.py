"""One block of relations and its data, to steps and nodes."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import prod

import numpy as np

from bmodel.dsl.binding.expressions import Scope, Undefined, Unsized, elements
from bmodel.dsl.binding.placement import (
    Frames,
    Nested,
    Placed,
    dims_of,
    names_in,
    place,
    reference_to,
)
from bmodel.dsl.binding.stochastic import arguments_of, nodes_of, outcome_dims
from bmodel.dsl.binding.tracing import Tracer
from bmodel.dsl.ir.evaluator import fold_constants
from bmodel.dsl.ir.flow import components
from bmodel.dsl.ir.graph import Frame, Node
from bmodel.dsl.ir.memory import MOST_CELLS, Variable
from bmodel.dsl.ir.rows import Ints, broadcast_rows
from bmodel.dsl.ir.values import Value
from bmodel.dsl.lowering.builder import differing, shape_text
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.source import Span
from bmodel.grammar.wording import number_text


class Binder:
    """Variables are sized, and `<-` relations lowered, in the order of their dependencies.

    So whatever the data determine is known by the time that a loop or an index needs it. A mistake
    is noted and its variable given up, so that one pass finds all the mistakes that stand alone.
    """

    def __init__(
        self, scope: Scope, relations: Sequence[Nested], declarations: Sequence[tree.Declaration]
    ) -> None:
        self.scope, self.memory, self.relations = scope, scope.builder.memory, relations
        self.declared = {declaration.name: declaration for declaration in declarations}
        self.frames = Frames(scope)
        self.defining: dict[str, list[Nested]] = defaultdict(list)
        for nested in relations:
            self.defining[nested.target.name].append(nested)
        self.placed: dict[Nested, Placed] = {}
        self.cells: dict[Nested, tuple[Value, Ints]] = {}
        self.errors: list[ModelError] = []
        self.failed: set[str] = set()

    def bind(self) -> list[Node]:
        names = list(dict.fromkeys(self.mentions()))
        number = {name: place for place, name in enumerate(names)}
        for members, _ in components(
            [[number[n] for n in self.prerequisites(name)] for name in names]
        ):
            self.bind_variables([names[member] for member in members])
        nodes: list[Node] = []
        for nested in self.relations:
            if isinstance(relation := nested.relation, tree.Stochastic) and nested in self.cells:
                with self.attempt(nested):
                    lowering = self.scope.lowering(self.placed[nested].frame)
                    nodes += nodes_of(lowering, relation, self.cells[nested][0])
        return nodes

    def mentions(self) -> Iterator[str]:
        for nested in self.relations:
            for name in (
                nested.target.name,
                *(n.name for n in (*nested.placing_names(), *nested.right_names())),
            ):
                yield name
                yield from self.size_names(name)

    def size_names(self, name: str) -> list[str]:
        sizes = self.declared[name].sizes if name in self.declared else ()
        return [size.name for size in names_in(sizes, set())]

    def has_shape(self, name: str) -> bool:
        return name in self.declared or name in self.scope.data

    def sized_by_right(self, nested: Nested) -> bool:
        relation, slots = nested.relation, nested.target.slots
        if self.has_shape(nested.target.name) or (slots is not None and None not in slots):
            return False
        if isinstance(relation, tree.Deterministic):
            return True
        return not self.scope.library.distribution_for(relation.distribution).scalar

    def prerequisites(self, name: str) -> Iterator[str]:
        yield from self.size_names(name)
        for nested in self.defining.get(name, ()):
            yield from (each.name for each in nested.placing_names())
            if isinstance(nested.relation, tree.Deterministic) or self.sized_by_right(nested):
                yield from (each.name for each in nested.right_names())

    @contextmanager
    def attempt(self, nested: Nested | None, name: str = "") -> Iterator[None]:
        span = (
            nested.relation.span
            if nested
            else self.declared[name].span
            if name in self.declared
            else None
        )
        name = nested.target.name if nested else name
        try:
            yield
        except Unsized as unsized:
            if (missing := str(unsized)) not in self.failed:
                self.errors.append(self.unsized(missing, span))
            self.failed.add(name)
        except ModelError as error:
            error.span = error.span or span
            if isinstance(error, Undefined):
                tracer = Tracer(self.scope, self.memory.values)
                error.hint = tracer.infinity_in(error.call, error.frame) or error.hint
            if not any(error.message == earlier.message for earlier in self.errors):
                self.errors.append(error)
            self.failed.add(name)

    def unsized(self, name: str, span: Span | None) -> ModelError:
        if all(
            nested in self.placed and not self.placed[nested].frame.count
            for nested in self.defining[name]
        ):
            return ModelError(f"{name} is used, but the loops that define it never run", span)
        hint = (
            f"Is {name} missing from the data? If not, size it on the left, or by var {name}[...]"
        )
        return ModelError(f"the size of {name} depends on {name} itself", span, hint=hint)

    def bind_variables(self, names: list[str]) -> None:
        """Size and compute some variables that depend on each other, or just one."""
        first_step = len(self.scope.builder.steps)
        for name in sorted(names, key=lambda name: name not in self.scope.data):
            if self.has_shape(name):
                with self.attempt(None, name):
                    self.declare(name, self.given_shape(name))
        relations = [nested for name in names for nested in self.defining.get(name, ())]
        for nested in relations:
            with self.attempt(nested):
                frame = self.frames.of(nested.path)
                self.placed[nested] = (
                    place(self.scope, frame, nested) if frame.count else Placed(nested, frame, None)
                )
        live = [
            self.placed[n] for n in relations if n in self.placed and self.placed[n].frame.count
        ]
        unsized = [name for name in names if not self.has_shape(name) and name not in self.failed]
        for name in sorted(
            unsized, key=lambda name: any(map(self.sized_by_right, self.defining[name]))
        ):
            if own := [placed for placed in live if placed.nested.target.name == name]:
                with self.attempt(own[0].nested):
                    self.declare(name, self.inferred_shape(own))
        for name in names:
            if name in self.memory.variables and name not in self.failed:
                self.claim(
                    self.memory.variables[name], [p for p in live if p.nested.target.name == name]
                )
        for placed in live:
            if (
                isinstance(placed.nested.relation, tree.Deterministic)
                and placed.nested in self.cells
            ):
                with self.attempt(placed.nested):
                    self.compute(placed, placed.nested.relation)
        steps = self.scope.builder.steps
        if any(
            self.memory.known[sources].any()
            for step in steps[first_step:]
            for sources, _ in step.edges
        ):
            steps[first_step:] = fold_constants(self.memory, steps[first_step:])
        for name in names:
            if name not in self.failed:
                with self.attempt(None, name):
                    self.check_transformed(name)
            if name in self.failed and name not in self.scope.data:
                self.memory.variables.pop(name, None)

    def given_shape(self, name: str) -> tuple[int, ...]:
        datum = self.scope.data.get(name)
        if datum and datum.problem:
            raise datum.problem
        if name not in self.declared:
            assert datum is not None
            return datum.values.shape
        lowering, declaration = self.scope.lowering(Frame()), self.declared[name]
        shape = tuple(
            int(elements(lowering.subscript(size, name)).array[0]) for size in declaration.sizes
        )
        if datum and shape_text(shape) != shape_text(datum.values.shape):
            message = (
                f"{name} is declared as {shape_text(shape)}, "
                f"but the data give {shape_text(datum.values.shape)}"
            )
            raise ModelError(message, declaration.span, hint=lowering.origin(name))
        return shape

    def inferred_shape(self, own: list[Placed]) -> tuple[int, ...]:
        reaches = [placed.reach(self.right_dims(placed)) for placed in own]
        for placed, reach in zip(own, reaches, strict=True):
            if len(reach) != len(reaches[0]):
                target, line = placed.nested.target, own[0].nested.relation.span.line
                message = (
                    f"{target.name} has a different number of indices here than on line {line}"
                )
                raise ModelError(message, target.span)
        return tuple(max(max(sizes), 1) for sizes in zip(*reaches, strict=True))

    def right_dims(self, placed: Placed) -> Ints | None:
        relation, lowering = placed.nested.relation, self.scope.lowering(placed.frame)
        if not self.sized_by_right(placed.nested):
            return None
        try:
            if isinstance(relation, tree.Stochastic):
                return outcome_dims(
                    lowering, relation.distribution, *arguments_of(lowering, relation.distribution)
                )
            read = {each.name for each in placed.nested.right_names()}
            if any(each not in self.cells for name in read for each in self.defining.get(name, ())):
                # In a recursion, nothing has been claimed yet, so no cell can be called undefined.
                lenient = replace(self.scope, undefined={}, requests=[]).lowering(placed.frame)
                return dims_of(lenient.value(relation.value))
            placed.value = lowering.value(relation.value)
        except Unsized:  # in a recursion: other relations must give the size
            return None
        return dims_of(placed.value)

    def declare(self, name: str, shape: tuple[int, ...]) -> None:
        if prod(shape) > MOST_CELLS:
            raise ModelError(
                f"{name} would be {shape_text(shape)}, over the limit of {MOST_CELLS:,} values"
            )
        variable = self.memory.declare(name, shape)
        undefined = np.ones(variable.size, dtype=bool)
        if name in self.scope.data:
            values = self.scope.data[name].values.ravel(order="F")
            undefined = np.isnan(values)
            self.memory.fix(variable.start + np.flatnonzero(~undefined), values[~undefined])
        self.scope.undefined[name] = undefined

    def claim(self, variable: Variable, own: list[Placed]) -> None:
        """Give each relation its cells. A cell may have one `<-` and one `~`, and no more."""
        undefined = self.scope.undefined[variable.name]
        owners: dict[type, Ints] = defaultdict(lambda: np.full(variable.size, -1))
        for place_, placed in enumerate(own):
            relation, lowering = placed.nested.relation, self.scope.lowering(placed.frame)
            with self.attempt(placed.nested):
                where = lowering.builder.simplest(lowering.locate(reference_to(relation.target))[1])
                rows, addresses = lowering.builder.expand(where)
                cells, owner = broadcast_rows(addresses.array, len(rows)), owners[type(relation)]
                offsets, writer = cells - variable.start, np.empty(variable.size, dtype=np.int64)
                writer[offsets[::-1]] = np.arange(len(offsets))[::-1]
                if (
                    again := (writer[offsets] != np.arange(len(offsets))) | (owner[offsets] >= 0)
                ).any():
                    at = int(np.argmax(again))
                    other = own[owner[offsets[at]]].nested if owner[offsets[at]] >= 0 else None
                    raise self.defined_twice(placed, int(cells[at]), int(rows[at]), other)
                if (
                    isinstance(relation, tree.Deterministic)
                    and (given := self.memory.known[cells]).any()
                ):
                    at = int(cells[np.argmax(given)])
                    message = (
                        f"{variable.element(at)} is defined by <-, but the data also give it, "
                        f"as {number_text(self.memory.values[at])}"
                    )
                    hint = (
                        f"{lowering.origin(variable.name, at)} Data can only be observed through ~."
                    )
                    raise lowering.error(
                        message, relation.target.span, int(rows[np.argmax(given)]), hint.strip()
                    )
                owner[offsets], undefined[offsets] = place_, False
                self.cells[placed.nested] = where, cells
        self.memory.fix(variable.start + np.flatnonzero(undefined), np.nan)
        if not undefined.any():
            del self.scope.undefined[variable.name]

    def defined_twice(
        self, placed: Placed, address: int, row: int, other: Nested | None
    ) -> ModelError:
        element, span = self.memory.name(address), placed.nested.target.span
        if other:
            message = f"{element} is defined twice: here and on line {other.relation.span.line}"
            return ModelError(message, span, placed.frame.when(row))
        unused = placed.nested.counters - {
            name.name for name in names_in([placed.nested.target], set())
        }
        hint = (
            f"Index it by {', '.join(sorted(unused))}, or move it out of the loop."
            if unused
            else ""
        )
        return ModelError(
            f"{element} is defined again in each pass of the loop",
            span,
            placed.frame.when(row),
            hint,
        )

    def compute(self, placed: Placed, relation: tree.Deterministic) -> None:
        where, cells = self.cells[placed.nested]
        lowering, count = self.scope.lowering(placed.frame), placed.frame.count
        value = lowering.value(relation.value) if placed.value is None else placed.value
        left = broadcast_rows(dims_of(where), count)
        if left.shape[1] > 1 and differing(left, broadcast_rows(dims_of(value), count)).any():
            value = (
                replace(self.scope, outer_products=True)
                .lowering(placed.frame)
                .value(relation.value)
            )
        right = broadcast_rows(dims_of(value), count)
        if (wrong := differing(left, right)).any():
            row = int(np.argmax(wrong))
            message = (
                f"{relation.target.span.text} is {shape_text(left[row])}, "
                f"but the right side is {shape_text(right[row])}"
            )
            raise lowering.error(message, relation.span, row)
        lowering.builder.write(cells, lowering.builder.expand(value)[1])
        self.scope.computed.append((relation, placed.frame, where))

    def check_transformed(self, name: str) -> None:
        """A cell with both `<-` and `~` is transformed data, so its `<-` must come out known."""
        own = [nested for nested in self.defining.get(name, ()) if nested in self.cells]
        drawn = [nested for nested in own if isinstance(nested.relation, tree.Stochastic)]
        for computed in (nested for nested in own if nested not in drawn):
            cells = self.cells[computed][1]
            for stochastic in drawn:
                if len(
                    both := np.intersect1d(
                        cells[~self.memory.known[cells]], self.cells[stochastic][1]
                    )
                ):
                    earlier, later = sorted((computed, stochastic), key=own.index)
                    raise self.defined_twice(self.placed[later], int(both[0]), 0, earlier)
