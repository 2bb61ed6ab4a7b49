"""A model's relations as formulas, by name, and what its data say of their rows."""

from collections import defaultdict
from dataclasses import replace
from itertools import count

import numpy as np
import sympy

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.expressions.lowering import Lowering
from bmodel.dsl.binding.expressions.scope import Unsized
from bmodel.dsl.binding.relations import Nested, reference_to
from bmodel.dsl.binding.statements.placement import Frames
from bmodel.dsl.explain.instances import Instance, Loops
from bmodel.dsl.explain.notation import AT_MOST, EMPTY, EQUAL, RANGE, call, translated
from bmodel.dsl.explain.printing import PLAIN
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.rows import broadcast_rows
from bmodel.dsl.lowering.builder import Builder
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse_expression
from bmodel.stdlib.symbolic import Symbolic

SERIAL_MARK = "._."
"""Joins a counter's name to the number that makes it unique. The parser reads all as one name."""


def counter_symbol(name: str) -> Symbolic:
    """Counters are the only symbols that are declared whole."""
    return sympy.Symbol(name, integer=True)


class Relations:
    """The relations of a model. Of the stochastic ones, only those that are `informed` count."""

    def __init__(self, bound: BoundModel, informed: set[tree.Relation]) -> None:
        self.bound = bound
        self.variables = bound.graph.memory.variables
        self.stochastic = [each for each in bound.relations if each.relation in informed]
        self.defining: dict[str, list[Nested]] = defaultdict(list)
        for nested in bound.relations:
            self.defining[nested.target.name].append(nested)
        self._reads = {each: {name.name for name in each.right_names()} for each in bound.relations}
        self._scope = replace(bound.scope, builder=Builder(bound.graph.memory.copy()), requests=[])
        self._serials = count(1)

    def instance(self, nested: Nested, unique_counters: bool = True) -> Instance:
        """All the rows of a relation."""
        counters: dict[str, Symbolic] = {}
        loops: Loops = {}
        conditions = []

        def written(node: tree.Expression | None) -> Symbolic:
            return EMPTY if node is None else translated(node, counters, self.variables)

        for part, is_taken in nested.path:
            if isinstance(part, tree.Branch):
                conditions.append(call("!=" if is_taken else "==", written(part.condition), 0))
                continue
            over = written(part.over)
            name = part.counter.name
            suffix = f"{SERIAL_MARK}{next(self._serials)}" if unique_counters else ""
            counters[name] = counter_symbol(name + suffix)
            loops[counters[name]] = over
        relation = nested.relation
        if isinstance(relation, tree.Deterministic):
            right = written(relation.value)
        elif bounds := relation.bounds:
            limits = call(bounds.kind, written(bounds.lower), written(bounds.upper))
            right = sympy.Tuple(written(relation.distribution), limits)
        else:
            right = sympy.Tuple(written(relation.distribution))
        left = written(reference_to(relation.target))
        return Instance(nested, left, right, loops, tuple(conditions))

    def dependents(self, name: str) -> set[str]:
        """The deterministic variables that are computed from this one."""
        computed = [each for each in self._reads if isinstance(each.relation, tree.Deterministic)]
        found: set[str] = set()
        while True:
            readers = {each.target.name for each in computed if self._reads[each] & {name, *found}}
            if readers == found:
                return found
            found = readers

    def children(self, name: str) -> list[Nested]:
        """The stochastic relations that read the variable, or what is computed from it."""
        names = {name, *self.dependents(name)}
        return [each for each in self.stochastic if self._reads[each] & names]

    def share(self, instance: Instance, condition: Symbolic) -> float | None:
        """In what share of the instance's rows the condition holds, if the data say."""
        if condition.func in (EQUAL, AT_MOST) and condition.args[0] == condition.args[1]:
            return 1
        if any(each.is_integer and each not in instance.loops for each in condition.free_symbols):
            return None  # it depends on another relation's counter
        try:
            frame = Frames(self._scope).of(instance.nested.path) if instance.loops else Frame()
            names = (counter.name for counter in instance.loops)
            counters = dict(zip(names, frame.counters.values(), strict=True))
            lowering = Lowering.over(self._scope, replace(frame, counters=counters))
            holds = lowering.number(parse_expression(PLAIN(condition)), "a condition")
        except (ModelError, Unsized, ValueError):
            return None
        if not holds.known or not frame.count:
            return None
        return float(np.mean(broadcast_rows(holds.array, frame.count) != 0))

    def covers_axis(self, reference: Symbolic, axis: int) -> bool:
        """Whether the reference's slot on that axis covers all of it."""
        variable, *slots = reference.args
        slot = slots[axis]
        shape = self.variables[variable.name].shape
        if slot == EMPTY:
            return True
        if slot.func is not RANGE or slot.args[0] != 1 or axis >= len(shape):
            return False
        outside_loops = Instance(self.stochastic[0], EMPTY, EMPTY, {})
        return self.share(outside_loops, EQUAL(slot.args[1], shape[axis])) == 1
