"""Some rows of a relation, as a formula in its loops' counters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import sympy

from bmodel.dsl.binding.relations import Nested
from bmodel.dsl.explain.notation import AT_MOST, ELEMENT, EQUAL, RANGE, calls_in
from bmodel.stdlib.symbolic import Symbolic

Loops = dict[Symbolic, Symbolic]
"""Each counter's range, from the outside in."""


@dataclass(frozen=True)
class Instance:
    """The rows of a relation, among those of `loops`, in which the `conditions` hold."""

    nested: Nested
    left: Symbolic
    right: Symbolic  # the value, or else a tuple of the distribution's call and any bounds
    loops: Loops
    conditions: tuple[Symbolic, ...] = ()

    def mapped(self, change: Callable[[Symbolic], Symbolic]) -> "Instance":
        """The instance with the change made to each of its formulas."""
        return replace(
            self,
            left=change(self.left),
            right=change(self.right),
            loops={change(counter): change(over) for counter, over in self.loops.items()},
            conditions=tuple(map(change, self.conditions)),
        )

    def substituted(self, old: Symbolic, new: Symbolic) -> "Instance":
        return self.mapped(lambda expr: expr.xreplace({old: new}))

    def given(self, *conditions: Symbolic) -> "Instance":
        return replace(self, conditions=(*self.conditions, *conditions))

    def references(self, names: set[str]) -> list[Symbolic]:
        """The elements and slices of these variables that the right side or a condition reads."""
        found = calls_in(sympy.Tuple(self.right, *self.conditions), ELEMENT)
        return [each for each in found if each.args[0].name in names]

    def equating(self, pairs: Sequence[tuple[Symbolic, Symbolic]]) -> "Instance":
        """The rows in which each index has its value. It solves for counters where it can."""
        found = self
        equations = sympy.Tuple(*pairs)
        for place in range(len(equations)):
            index, value = equations[place]
            if solved := found._solution(index, value):
                counter, solution = solved
                found = found._at(counter, solution)
                equations = equations.xreplace({counter: solution})
            else:
                found = found.given(EQUAL(index, value))
        return found

    def _solution(self, index: Symbolic, value: Symbolic) -> tuple[Symbolic, Symbolic] | None:
        """The counter and its solution, if the index is a shift of plus or minus a counter."""
        counters = [each for each in self.loops if index.has(each)]
        if len(counters) != 1 or self.loops[counters[0]].func is not RANGE:
            return None
        (counter,) = counters
        shift, varying = index.as_independent(counter, as_Add=True)
        if varying not in (counter, -counter):
            return None
        return counter, (value - shift) * varying / counter

    def _at(self, counter: Symbolic, value: Symbolic) -> "Instance":
        """The rows in which the counter has this value. Its loop becomes a condition."""
        first, last = self.loops[counter].args
        loops = {other: over for other, over in self.loops.items() if other != counter}
        conditions = (AT_MOST(first, counter), AT_MOST(counter, last), *self.conditions)
        return replace(self, loops=loops, conditions=conditions).substituted(counter, value)
