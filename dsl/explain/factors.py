"""The factors of the joint density that mention one node, with what it feeds written out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, count

import numpy as np
import sympy

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.expressions import Unsized
from bmodel.dsl.binding.placement import Frames, Nested, reference_to
from bmodel.dsl.explain.notation import (
    AT_MOST,
    ELEMENT,
    EMPTY,
    EQUAL,
    Unwritable,
    call,
    calls_in,
    is_vector,
    name_of,
    translated,
)
from bmodel.dsl.explain.printing import PLAIN
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.rows import broadcast_rows
from bmodel.dsl.lowering.builder import Builder
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse_expression
from bmodel.stdlib.symbolic import Symbolic

MOST_CASES, DEEPEST = 24, 30
Loops = dict[Symbolic, Symbolic]
"""Each counter's range, from the outside in."""


@dataclass(frozen=True)
class Instance:
    """Rows of a relation: those of `loops` where the `conditions` hold.

    `right` is the value, or else the distribution's call and then any bounds.
    """

    nested: Nested
    left: Symbolic
    right: Symbolic
    loops: Loops
    conditions: tuple[Symbolic, ...] = ()

    def mapped(self, change: Callable[[Symbolic], Symbolic]) -> "Instance":
        loops = {change(counter): change(over) for counter, over in self.loops.items()}
        return Instance(
            self.nested,
            change(self.left),
            change(self.right),
            loops,
            tuple(map(change, self.conditions)),
        )

    def putting(self, old: Symbolic, new: Symbolic) -> "Instance":
        return self.mapped(lambda expr: expr.xreplace({old: new}))

    def given(self, *conditions: Symbolic) -> "Instance":
        return replace(self, conditions=(*self.conditions, *conditions))

    def references(self, names: set[str]) -> list[Symbolic]:
        found = calls_in(sympy.Tuple(self.right, *self.conditions), "[]")
        return [each for each in found if each.args[0].name in names]

    def equating(self, own: Sequence[Symbolic], wanted: Sequence[Symbolic]) -> "Instance":
        """The rows in which these indices have those values. It solves for counters if it can."""
        found, pairs = self, sympy.Tuple(*zip(own, wanted, strict=True))
        for place in range(len(pairs)):
            index, value = pairs[place]
            counters = [each for each in found.loops if index.has(each)]
            if len(counters) == 1 and name_of(over := found.loops[counters[0]]) == ":":
                rest, slope = index.as_independent(counter := counters[0], as_Add=True)
                if slope in (counter, -counter):
                    loops = {key: each for key, each in found.loops.items() if key != counter}
                    limits = AT_MOST(over.args[0], counter), AT_MOST(counter, over.args[1])
                    solved = (value - rest) * slope / counter
                    found = replace(
                        found, loops=loops, conditions=(*limits, *found.conditions)
                    ).putting(counter, solved)
                    pairs = pairs.xreplace({counter: solved})
                    continue
            found = found.given(EQUAL(index, value))
        return found


class Text:
    """A model's relations, by name."""

    def __init__(self, bound: Bound, informed: set[tree.Relation]) -> None:
        self.bound, self.variables, self.numbers = bound, bound.graph.memory.variables, count(1)
        self.scope = replace(bound.scope, builder=Builder(bound.graph.memory.copy()), requests=[])
        self.defining: dict[str, list[Nested]] = defaultdict(list)
        self.reads = {each: {name.name for name in each.right_names()} for each in bound.relations}
        for nested in bound.relations:
            self.defining[nested.target.name].append(nested)
        self.stochastic = [each for each in bound.relations if each.relation in informed]

    def instance(self, nested: Nested, renamed: bool = True) -> Instance:
        counters, loops, conditions = dict[str, Symbolic](), Loops(), []

        def written(node: tree.Expression | None) -> Symbolic:
            return EMPTY if node is None else translated(node, counters, self.variables)

        for part, side in nested.path:
            if isinstance(part, tree.Branch):
                conditions.append(call("!=" if side else "==", written(part.condition), 0))
                continue
            over, name = written(part.over), part.counter.name
            counters[name] = sympy.Symbol(
                f"{name}._.{next(self.numbers)}" if renamed else name, integer=True
            )
            loops[counters[name]] = over
        relation = nested.relation
        if isinstance(relation, tree.Deterministic):
            right = written(relation.value)
        else:
            bounds = relation.bounds
            limits = (
                [call(bounds.kind, written(bounds.lower), written(bounds.upper))] if bounds else []
            )
            right = sympy.Tuple(written(relation.distribution), *limits)
        return Instance(
            nested, written(reference_to(relation.target)), right, loops, tuple(conditions)
        )

    def dependents(self, name: str) -> set[str]:
        """The deterministic variables that are computed from this one."""
        found: set[str] = set()
        computed = [each for each in self.reads if isinstance(each.relation, tree.Deterministic)]
        while more := {e.target.name for e in computed if self.reads[e] & {name, *found}} - found:
            found |= more
        return found

    def children(self, name: str) -> list[Nested]:
        names = {name, *self.dependents(name)}
        return [each for each in self.stochastic if self.reads[each] & names]

    def share(self, instance: Instance, condition: Symbolic) -> float | None:
        """In what share of the instance's rows the condition holds, if the data say."""
        if condition.args[0] == condition.args[1] and name_of(condition) in ("==", "<="):
            return 1
        if any(each.is_integer and each not in instance.loops for each in condition.free_symbols):
            return None
        try:
            frame = Frames(self.scope).of(instance.nested.path) if instance.loops else Frame()
            own = dict(
                zip((each.name for each in instance.loops), frame.counters.values(), strict=True)
            )
            lowering = self.scope.lowering(replace(frame, counters=own))
            holds = lowering.number(parse_expression(PLAIN(condition)), "a condition")
        except (ModelError, Unsized, ValueError):
            return None
        return (
            float(np.mean(broadcast_rows(holds.array, frame.count) != 0))
            if holds.known and frame.count
            else None
        )

    def is_whole(self, reference: Symbolic, axis: int) -> bool:
        """Whether the slot on that axis covers all of it."""
        slot, shape = reference.args[1 + axis], self.variables[reference.args[0].name].shape
        if slot == EMPTY or name_of(slot) != ":" or slot.args[0] != 1 or axis >= len(shape):
            return bool(slot == EMPTY)
        anywhere = Instance(self.stochastic[0], EMPTY, EMPTY, {})
        return self.share(anywhere, EQUAL(slot.args[1], shape[axis])) == 1

    def scalar_slots(
        self, reference: Symbolic, target: Symbolic
    ) -> tuple[list[Symbolic], list[Symbolic]]:
        """Where both mean the same slices, the indices of each that say which slice."""
        if len(reference.args) != len(target.args):
            raise Unwritable
        pairs = list(zip(reference.args[1:], target.args[1:], strict=True))
        for axis, (a, b) in enumerate(pairs):
            if (is_vector(a) or is_vector(b)) and a != b:
                if not (self.is_whole(reference, axis) and self.is_whole(target, axis)):
                    raise Unwritable
        return [a for a, _ in pairs if not is_vector(a)], [b for a, b in pairs if not is_vector(a)]

    def as_vectors(self, case: Instance, target: Symbolic) -> Instance:
        """Read b[i, 2] as the second element of b[i, ], if the target is such a vector."""
        axes = [axis for axis, slot in enumerate(target.args[1:]) if is_vector(slot)]
        if len(axes) == 1 and self.is_whole(target, axis := axes[0]):
            for reference in case.references({target.args[0].name}):
                args = list(reference.args)
                if len(args) == len(target.args) and (place := args[1 + axis]).is_Integer:
                    args[1 + axis] = target.args[1 + axis]
                    case = case.putting(reference, call("at", ELEMENT(*args), place))
        return case

    def pruned(self, instance: Instance, judge: Instance) -> list[Instance]:
        """Drop conditions that hold in all the judge's rows, and the instance if one never does."""
        shares = {each: self.share(judge, each) for each in instance.conditions}
        if 0 in shares.values():
            return []
        return [
            replace(
                instance, conditions=tuple(each for each, share in shares.items() if share != 1)
            )
        ]

    def inlined(
        self, instance: Instance, names: set[str], whole: Instance, depth: int = 0
    ) -> list[Instance]:
        """A case for each relation that may define a reference to one of the names."""
        if not (references := instance.references(names)):
            return [instance]
        reference, cases = references[0], []
        relations = self.defining[name := reference.args[0].name]
        if depth > DEEPEST or name in self.bound.scope.data or name in self.dependents(name):
            raise Unwritable
        for nested in relations:
            definition = self.instance(nested)
            wanted, own = self.scalar_slots(reference, definition.left)
            if (definition := definition.equating(own, wanted)).loops:
                raise Unwritable
            # The mark keeps a stochastic element from being taken up again.
            value = (
                definition.right
                if isinstance(nested.relation, tree.Deterministic)
                else call("[kept]", *reference.args)
            )
            case = instance.given(*definition.conditions * (len(relations) > 1)).putting(
                reference, value
            )
            cases += [
                done
                for each in self.pruned(case, whole)
                for done in self.inlined(each, names, whole, depth + 1)
            ]
            if len(cases) > MOST_CASES:
                raise Unwritable
        return cases

    def factors(self, target: Instance, x: Symbolic) -> list[Instance]:
        """The target's own first. In each, `x` stands for the target's left side."""
        name = target.nested.target.name
        if name in (computed := self.dependents(name)):
            raise Unwritable
        found = [replace(target, left=x, loops={}, conditions=())]
        for nested in self.children(name):
            whole = self.instance(nested)
            for case in self.inlined(whole, computed, whole):
                for factor in self.readers(case, whole, target, x):
                    found += self.pruned(factor, target)
        return found

    def readers(
        self, case: Instance, whole: Instance, target: Instance, x: Symbolic
    ) -> Iterator[Instance]:
        """For each reference to the target's variable, the rows in which it is the target."""
        case = self.as_vectors(case, target.left)
        references = case.references({target.nested.target.name})
        if any(not self.apart(whole, *pair) for pair in combinations(references, 2)):
            raise Unwritable
        sliced = any(map(is_vector, target.left.args[1:]))
        for reference in references:
            if not sliced and any(map(is_vector, reference.args[1:])):
                factor, reference = element_of_sum(case, reference, target.left, x)
            else:
                factor = case.putting(reference, x)
            factor = factor.equating(*self.scalar_slots(reference, target.left))
            tests = (each.args for each in factor.conditions if name_of(each) == "==")
            if not any((a - b).is_nonzero for a, b in tests):
                yield factor

    def apart(self, whole: Instance, first: Symbolic, second: Symbolic) -> bool:
        """Whether two references never mean the same element in one row."""
        pairs = [
            pair
            for pair in zip(first.args[1:], second.args[1:], strict=False)
            if not any(map(is_vector, pair))
        ]
        if any((a - b).is_nonzero for a, b in pairs):
            return True
        same = sympy.Mul(*(EQUAL(a, b) for a, b in pairs))
        return self.share(whole, EQUAL(same, 1)) == 0


def element_of_sum(
    case: Instance, vector: Symbolic, target: Symbolic, x: Symbolic
) -> tuple[Instance, Symbolic]:
    """Take the target out of the sum or inner product of a vector. Also return its element."""

    def element(reference: Symbolic, place: Symbolic) -> Symbolic:
        slots = [each for each in reference.args[1:] if is_vector(each)]
        if (
            name_of(reference) != "[]"
            or len(slots) != 1
            or not (slots[0] == EMPTY or name_of(slots[0]) == ":")
        ):
            raise Unwritable
        return reference.xreplace(
            {slots[0]: place + (1 if slots[0] == EMPTY else slots[0].args[0])}
        )

    if len(vector.args) != len(target.args):
        raise Unwritable
    slot, wanted = next(
        pair for pair in zip(vector.args[1:], target.args[1:], strict=True) if is_vector(pair[0])
    )
    place = wanted - (slot.args[0] if name_of(slot) == ":" else 1)
    own, parts = element(vector, place), {}
    for total in calls_in(case.right, "inprod", "%*%", "sum"):
        if total.args.count(vector) == 1 and len(total.args) == 1 + (name_of(total) != "sum"):
            weight = sympy.Mul(*(element(each, place) for each in total.args if each != vector))
            parts[total] = weight * x + total - weight * own
    if case.right.xreplace(dict.fromkeys(parts, x)).has(vector) or sympy.Tuple(
        *case.conditions
    ).has(vector):
        raise Unwritable
    limits = (AT_MOST(slot.args[0], wanted), AT_MOST(wanted, slot.args[1])) if slot != EMPTY else ()
    return replace(case, right=case.right.xreplace(parts)).given(*limits), own


def with_plain_counters(factors: list[Instance], taken: set[str]) -> list[Instance]:
    """Give the counters their own names back. One name never has two ranges."""
    ranges: dict[str, Symbolic] = {}
    named = []
    for factor in factors:
        for counter in list(factor.loops):
            base, over = counter.name.rpartition("._.")[0], factor.loops[counter]
            options = (f"{base}{suffix if suffix > 1 else ''}" for suffix in count(1))
            free = (
                each
                for each in options
                if each not in taken and sympy.Symbol(each, integer=True) not in factor.loops
            )
            name = next(each for each in free if ranges.setdefault(each, over) == over)
            factor = factor.putting(counter, sympy.Symbol(name, integer=True))
        named.append(factor.mapped(lambda expr: expr.replace(sympy.Function("[kept]"), ELEMENT)))
    return named
