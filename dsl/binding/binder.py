"""One block of relations and its data, to steps and nodes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.expressions.lowering import SHAPE_FUNCTIONS, Lowering, Undefined
from bmodel.dsl.binding.expressions.scope import Computed, Scope, Unsized
from bmodel.dsl.binding.mistakes.tracing import Tracer
from bmodel.dsl.binding.relations import Nested, names_in
from bmodel.dsl.binding.statements.distribution_calls import lower_parameters, outcome_dims
from bmodel.dsl.binding.statements.placement import Frames, Placed, place
from bmodel.dsl.binding.statements.stochastic import build_nodes
from bmodel.dsl.binding.statements.variables import (
    LeftSide,
    Ownership,
    declare,
    given_shape,
    inferred_shape,
    redefinition,
)
from bmodel.dsl.ir.evaluator import fold_constants
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.ordering import components
from bmodel.dsl.ir.rows import Ints, broadcast_rows
from bmodel.dsl.lowering.inspection import differing, dims_of, shape_text
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Span


def _in_order(names: list[str], needs: Callable[[str], Iterable[str]]) -> Iterator[list[str]]:
    """Sets of the variables that depend on each other, each after all those that it needs."""
    if len(names) == 1:
        yield names
        return
    numbers = {name: number for number, name in enumerate(names)}
    needed = [[numbers[other] for other in needs(name) if other in numbers] for name in names]
    for members, _ in components(needed):
        yield [names[member] for member in members]


class Binder:
    """The pass that sizes variables and lowers relations, in the order of their dependencies.

    So whatever the data determine is known by the time that a loop or an index needs it. A mistake
    is noted in `errors` and its variable given up, so that one pass finds all the mistakes that
    stand alone. `failed` names the variables that have been given up from the start.
    """

    def __init__(
        self,
        scope: Scope,
        relations: Sequence[Nested],
        declarations: Sequence[tree.Declaration],
        failed: Iterable[str],
    ) -> None:
        self.errors: list[ModelError] = []
        self._scope = scope
        self._memory = scope.builder.memory
        self._relations = relations
        self._declarations = {declaration.name: declaration for declaration in declarations}
        self._failed = set(failed)
        self._frames = Frames(scope)
        self._defining: dict[str, list[Nested]] = defaultdict(list)
        for nested in relations:
            self._defining[nested.target.name].append(nested)
        self._placed: dict[Nested, Placed] = {}
        self._left_sides: dict[Nested, LeftSide] = {}

    def bind(self) -> list[Node]:
        """Bind all variables and `<-` relations, and then make the nodes of the `~` relations."""
        for names in _in_order(list(dict.fromkeys(self._mentions())), self._prerequisites):
            # Data need not wait for their own relations, whose loops they may size.
            self._declare_given([name for name in names if name in self._scope.data])
            for part in _in_order(names, self._prerequisites_beyond_data):
                self._bind_variables(part)
        nodes: list[Node] = []
        for nested in sorted(self._relations, key=self._continues_a_field):
            if isinstance(nested.relation, tree.Stochastic) and nested in self._left_sides:
                with self._attempt_relation(nested):
                    lowering = Lowering.over(self._scope, self._placed[nested].frame)
                    where = self._left_sides[nested].where
                    nodes += build_nodes(lowering, nested.relation, where, self._relations, nodes)
        return nodes

    # The order

    def _continues_a_field(self, nested: Nested) -> bool:
        relation = nested.relation
        if not isinstance(relation, tree.Stochastic):
            return False
        return bool(self._scope.library.distribution_for(relation.distribution).continues)

    def _mentions(self) -> Iterator[str]:
        for nested in self._relations:
            for name in (nested.target.name, *(each.name for each in nested.read_names())):
                yield name
                yield from self._size_names(name)

    def _prerequisites(self, name: str) -> Iterator[str]:
        """The variables that must be bound before this one, or with it."""
        yield from self._size_names(name)
        yield from (each.name for each in self._names_needed(name))

    def _names_needed(self, name: str) -> Iterator[tree.Name]:
        for nested in self._defining.get(name, ()):
            yield from nested.placing_names()
            if not nested.is_stochastic or self._is_sized_by_right(nested):
                yield from nested.right_names()

    def _prerequisites_beyond_data(self, name: str) -> Iterator[str]:
        """Likewise, less the data that have no gaps, or of which only the shape is asked."""
        yield from self._size_names(name)
        parts = [part for nested in self._defining.get(name, ()) for part in nested.expressions()]
        measured = {
            tree.base_of(argument)
            for node in tree.walk(*parts)
            if isinstance(node, tree.Call) and node.name in SHAPE_FUNCTIONS
            for argument in node.args
        }
        for each in self._names_needed(name):
            is_declared = each.name in self._scope.data and each.name in self._memory.variables
            has_gaps = each.name in self._scope.undefined and self._scope.undefined[each.name].any()
            if not is_declared or (has_gaps and each not in measured):
                yield each.name

    def _size_names(self, name: str) -> list[str]:
        """The variables in the sizes of a variable's declaration."""
        if name not in self._declarations:
            return []
        return [size.name for size in names_in(self._declarations[name].sizes, ())]

    def _has_given_shape(self, name: str) -> bool:
        return name in self._declarations or name in self._scope.data

    def _is_sized_by_right(self, nested: Nested) -> bool:
        """Whether only the right side can say how much of its variable a relation defines."""
        slots = nested.target.slots
        if nested.is_own_variable:
            return False
        if self._has_given_shape(nested.target.name) or (slots is not None and None not in slots):
            return False
        if isinstance(nested.relation, tree.Deterministic):
            return True
        return not self._scope.library.distribution_for(nested.relation.distribution).scalar

    # The stages for one set of variables

    def _bind_variables(self, names: list[str]) -> None:
        """Size and compute some variables that depend on each other, or just one."""
        first_step = len(self._scope.builder.steps)
        self._declare_given([name for name in names if name not in self._scope.data])
        live = self._place_relations(names)
        self._declare_inferred(names, live)
        for name in names:
            if name in self._memory.variables and name not in self._failed:
                self._assign_cells(name, live)
        for placed in live:
            relation = placed.nested.relation
            if placed.nested.is_own_variable:
                self._scope.own_variables.add(relation.target.name)
            elif isinstance(relation, tree.Deterministic) and placed.nested in self._left_sides:
                with self._attempt_relation(placed.nested):
                    self._compute(placed, relation)
        self._fold_constants(first_step)
        for name in names:
            if name not in self._failed:
                with self._attempt_variable(name):
                    self._check_transformed(name)
            if name in self._failed and name not in self._scope.data:
                self._memory.variables.pop(name, None)

    def _declare_given(self, names: list[str]) -> None:
        for name in filter(self._has_given_shape, names):
            with self._attempt_variable(name):
                shape = given_shape(self._scope, name, self._declarations.get(name))
                declare(self._scope, name, shape)

    def _place_relations(self, names: list[str]) -> list[Placed]:
        """Place the variables' relations, and return those that have any rows."""
        live = []
        for name in names:
            for nested in self._defining.get(name, ()):
                with self._attempt_relation(nested):
                    placed = place(self._scope, self._frames.of(nested.path), nested)
                    self._placed[nested] = placed
                    if placed.frame.count:
                        live.append(placed)
        return live

    def _declare_inferred(self, names: list[str], live: list[Placed]) -> None:
        unsized = [
            name for name in names if not self._has_given_shape(name) and name not in self._failed
        ]
        # A right side may read the other variables, so those that need none are sized first.
        unsized.sort(key=lambda name: any(map(self._is_sized_by_right, self._defining[name])))
        for name in unsized:
            if own := [placed for placed in live if placed.nested.target.name == name]:
                with self._attempt_relation(own[0].nested):
                    reaches = [placed.reach(self._right_dims(placed)) for placed in own]
                    declare(self._scope, name, inferred_shape(own, reaches))

    def _right_dims(self, placed: Placed) -> Ints | None:
        """The dimensions of the right side, if they are needed and can be known yet."""
        if not self._is_sized_by_right(placed.nested):
            return None
        relation = placed.nested.relation
        lowering = Lowering.over(self._scope, placed.frame)
        try:
            if isinstance(relation, tree.Stochastic):
                return outcome_dims(lowering, lower_parameters(lowering, relation.distribution))
            if self._reads_unassigned(placed.nested):
                # In a recursion no cell has been assigned yet, so none can be called undefined.
                lenient = replace(self._scope, undefined={}, requests=[])
                return dims_of(Lowering.over(lenient, placed.frame).value(relation.value))
            placed.value = lowering.value(relation.value)
        except Unsized:  # in a recursion: other relations must give the size
            return None
        return dims_of(placed.value)

    def _reads_unassigned(self, nested: Nested) -> bool:
        return any(
            source not in self._left_sides
            for name in nested.right_names()
            for source in self._defining.get(name.name, ())
        )

    def _assign_cells(self, name: str, live: list[Placed]) -> None:
        ownership = Ownership(self._scope, self._memory.variables[name])
        for placed in live:
            if placed.nested.target.name == name:
                with self._attempt_relation(placed.nested):
                    self._left_sides[placed.nested] = ownership.assign(placed)
        ownership.close()

    def _compute(self, placed: Placed, relation: tree.Deterministic) -> None:
        """Lower the right side of a `<-`, and write it to the cells of the left."""
        where, cells = self._left_sides[placed.nested]
        lowering = Lowering.over(self._scope, placed.frame)
        count = placed.frame.count
        value = lowering.value(relation.value) if placed.value is None else placed.value
        left = broadcast_rows(dims_of(where), count)
        if left.shape[1] > 1 and differing(left, broadcast_rows(dims_of(value), count)).any():
            # A matrix on the left shows that a column times a row is meant as an outer product.
            outer = replace(self._scope, outer_products=True)
            value = Lowering.over(outer, placed.frame).value(relation.value)
        right = broadcast_rows(dims_of(value), count)
        wrong = differing(left, right)
        if wrong.any():
            row = int(np.argmax(wrong))
            message = (
                f"{relation.target.span.text} is {shape_text(left[row])}, "
                f"but the right side is {shape_text(right[row])}"
            )
            raise lowering.error(message, relation.span, row, code=Code.SHAPE)
        lowering.builder.write(cells, lowering.builder.expand(value)[1])
        self._scope.computed.append(Computed(relation, placed.frame, where))

    def _fold_constants(self, first_step: int) -> None:
        """Run whatever the data decide of the steps from this one on."""
        steps = self._scope.builder.steps
        reads = (sources for step in steps[first_step:] for sources, _ in step.edges)
        if any(self._memory.known[sources].any() for sources in reads):
            steps[first_step:] = fold_constants(self._memory, steps[first_step:])

    def _check_transformed(self, name: str) -> None:
        """A cell with both `<-` and `~` is transformed data, so its `<-` must come out known."""
        own = [nested for nested in self._defining.get(name, ()) if nested in self._left_sides]
        drawn = [nested for nested in own if nested.is_stochastic]
        for computed in (nested for nested in own if not nested.is_stochastic):
            cells = self._left_sides[computed].cells
            for stochastic in drawn:
                unknown = cells[~self._memory.known[cells]]
                both = np.intersect1d(unknown, self._left_sides[stochastic].cells)
                if len(both):
                    earlier, later = sorted((computed, stochastic), key=own.index)
                    raise redefinition(self._memory, self._placed[later], int(both[0]), 0, earlier)

    # Mistakes

    def _attempt_relation(self, nested: Nested) -> AbstractContextManager[None]:
        return self._attempt(nested.target.name, nested.relation.span)

    def _attempt_variable(self, name: str) -> AbstractContextManager[None]:
        declaration = self._declarations.get(name)
        return self._attempt(name, declaration.span if declaration else None)

    @contextmanager
    def _attempt(self, name: str, span: Span | None) -> Iterator[None]:
        """Note any mistake, at this span if it has none, and give the variable up."""
        try:
            yield
        except Unsized as unsized:
            if (missing := str(unsized)) not in self._failed:
                self.errors.append(self._unsized_error(missing, span))
            self._failed.add(name)
        except ModelError as error:
            error.span = error.span or span
            if isinstance(error, Undefined):
                tracer = Tracer(self._scope, self._memory.values)
                error.hint = tracer.infinity_in(error.call, error.frame) or error.hint
            if not any(error.message == earlier.message for earlier in self.errors):
                self.errors.append(error)
            self._failed.add(name)

    def _unsized_error(self, name: str, span: Span | None) -> ModelError:
        if all(
            nested in self._placed and not self._placed[nested].frame.count
            for nested in self._defining[name]
        ):
            message = f"{name} is used, but the loops that define it never run"
            return ModelError(message, span, code=Code.UNDEFINED)
        message = f"the size of {name} depends on {name} itself"
        hint = (
            f"Is {name} missing from the data? If not, size it on the left, or by var {name}[...]"
        )
        return ModelError(message, span, hint=hint, code=Code.CYCLE)
