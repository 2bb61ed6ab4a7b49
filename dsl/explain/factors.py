"""The factors of the joint density that mention one node, with what it feeds written out."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations, count

import sympy

from bmodel.dsl.explain.instances import Instance
from bmodel.dsl.explain.notation import (
    AT_MOST,
    ELEMENT,
    EMPTY,
    EQUAL,
    RANGE,
    calls_in,
    is_vector,
    name_of,
)
from bmodel.dsl.explain.relations import SERIAL_MARK, Relations, counter_symbol
from bmodel.grammar import tree
from bmodel.stdlib.printer import Unwritable
from bmodel.stdlib.spellings import INDEXED
from bmodel.stdlib.symbolic import Symbolic

_MOST_CASES = 24  # into which one child may split
_DEEPEST = 30  # references that are written out in one child
# A stochastic element of a variable that is partly computed. It must not be taken up again.
_KEPT_ELEMENT = sympy.Function("[kept]")


def factors_of(model: Relations, target: Instance, x: Symbolic, taken: set[str]) -> list[Instance]:
    """The factors, with the target's own first. In each, `x` stands for the target's left side.

    Their counters avoid the names that are `taken`.
    """
    name = target.nested.target.name
    computed = model.dependents(name)
    if name in computed:
        raise Unwritable
    factors = [replace(target, left=x, loops={}, conditions=())]
    for nested in model.children(name):
        child = model.instance(nested)
        for case in _inlined(model, child, computed, child):
            for factor in _rows_reading(model, case, child, target, x):
                factors += _pruned(model, factor, target)
    return _with_plain_names(factors, taken)


def _inlined(
    model: Relations, case: Instance, names: set[str], child: Instance, depth: int = 0
) -> list[Instance]:
    """A case of the child for each relation that may define a reference to one of the names."""
    if not (references := case.references(names)):
        return [case]
    reference = references[0]
    name = reference.args[0].name
    if depth > _DEEPEST or name in model.bound.scope.data or name in model.dependents(name):
        raise Unwritable
    cases = []
    for nested in model.defining[name]:
        definition = model.instance(nested)
        definition = definition.equating(_paired_indices(model, definition.left, reference))
        if definition.loops:
            raise Unwritable
        is_computed = isinstance(nested.relation, tree.Deterministic)
        value = definition.right if is_computed else _KEPT_ELEMENT(*reference.args)
        # A variable's only relation must cover whatever is read of it.
        conditions = definition.conditions if len(model.defining[name]) > 1 else ()
        for kept in _pruned(model, case.given(*conditions).substituted(reference, value), child):
            cases += _inlined(model, kept, names, child, depth + 1)
        if len(cases) > _MOST_CASES:
            raise Unwritable
    return cases


def _pruned(model: Relations, instance: Instance, rows: Instance) -> list[Instance]:
    """The instance less the conditions that hold in all the `rows`. Nothing if one never does."""
    shares = {condition: model.share(rows, condition) for condition in instance.conditions}
    if 0 in shares.values():
        return []
    open_conditions = tuple(condition for condition, share in shares.items() if share != 1)
    return [replace(instance, conditions=open_conditions)]


def _paired_indices(
    model: Relations, first: Symbolic, second: Symbolic
) -> list[tuple[Symbolic, Symbolic]]:
    """For two references to the same kind of slice, the pairs of indices that say which slice."""
    if len(first.args) != len(second.args):
        raise Unwritable
    indices = []
    for axis, (a, b) in enumerate(zip(first.args[1:], second.args[1:], strict=True)):
        if not is_vector(a) and not is_vector(b):
            indices.append((a, b))
        elif a != b and not (model.covers_axis(first, axis) and model.covers_axis(second, axis)):
            raise Unwritable
    return indices


def _rows_reading(
    model: Relations, case: Instance, child: Instance, target: Instance, x: Symbolic
) -> Iterator[Instance]:
    """For each reference to the target's variable, the rows of the case where it is the target."""
    case = _as_vectors(model, case, target.left)
    references = case.references({target.nested.target.name})
    if not all(_are_apart(model, child, *pair) for pair in combinations(references, 2)):
        raise Unwritable
    for reference in references:
        if _is_slice(reference) and not _is_slice(target.left):
            factor, read = _out_of_sums(case, reference, target.left, x)
        else:
            factor = case.substituted(reference, x)
            read = reference
        factor = factor.equating(_paired_indices(model, read, target.left))
        equations = (each.args for each in factor.conditions if each.func is EQUAL)
        if not any((a - b).is_nonzero for a, b in equations):
            yield factor


def _is_slice(reference: Symbolic) -> bool:
    return any(map(is_vector, reference.args[1:]))


def _as_vectors(model: Relations, case: Instance, target: Symbolic) -> Instance:
    """The case with b[i, 2] as the second element of b[i, ], if the target is such a vector."""
    variable, *target_slots = target.args
    axes = [axis for axis, slot in enumerate(target_slots) if is_vector(slot)]
    if len(axes) != 1 or not model.covers_axis(target, axes[0]):
        return case
    (axis,) = axes
    for reference in case.references({variable.name}):
        slots = list(reference.args[1:])
        if len(slots) == len(target_slots) and (place := slots[axis]).is_Integer:
            slots[axis] = target_slots[axis]
            case = case.substituted(reference, INDEXED(ELEMENT(variable, *slots), place))
    return case


def _are_apart(model: Relations, child: Instance, first: Symbolic, second: Symbolic) -> bool:
    """Whether two references never mean the same element in one of the child's rows."""
    slots = zip(first.args[1:], second.args[1:], strict=False)
    indices = [(a, b) for a, b in slots if not is_vector(a) and not is_vector(b)]
    if any((a - b).is_nonzero for a, b in indices):
        return True
    same = sympy.Mul(*(EQUAL(a, b) for a, b in indices))
    return model.share(child, EQUAL(same, 1)) == 0


def _out_of_sums(
    case: Instance, vector: Symbolic, target: Symbolic, x: Symbolic
) -> tuple[Instance, Symbolic]:
    """The case with the target taken out of a vector's sums and inner products, and its element."""
    if len(vector.args) != len(target.args):
        raise Unwritable
    pairs = zip(vector.args[1:], target.args[1:], strict=True)
    slot, index = next(pair for pair in pairs if is_vector(pair[0]))
    offset = index - _first_index(slot)
    own = _element_of(vector, offset)
    opened = {}
    for total in calls_in(case.right, "inprod", "%*%", "sum"):
        arity = 1 if name_of(total) == "sum" else 2
        if total.args.count(vector) == 1 and len(total.args) == arity:
            others = (_element_of(each, offset) for each in total.args if each != vector)
            weight = sympy.Mul(*others)
            opened[total] = weight * x + total - weight * own
    elsewhere = sympy.Tuple(case.right.xreplace(dict.fromkeys(opened, x)), *case.conditions)
    if elsewhere.has(vector):
        raise Unwritable
    case = replace(case, right=case.right.xreplace(opened))
    if slot != EMPTY:
        first, last = slot.args
        case = case.given(AT_MOST(first, index), AT_MOST(index, last))
    return case, own


def _first_index(slot: Symbolic) -> Symbolic:
    """Where a run of consecutive indices begins."""
    if slot == EMPTY:
        return 1
    if slot.func is not RANGE:
        raise Unwritable
    return slot.args[0]


def _element_of(vector: Symbolic, offset: Symbolic) -> Symbolic:
    """The element that lies so far after the vector's first."""
    slots = [each for each in vector.args[1:] if is_vector(each)]
    if vector.func is not ELEMENT or len(slots) != 1:
        raise Unwritable
    return vector.xreplace({slots[0]: _first_index(slots[0]) + offset})


def _with_plain_names(factors: list[Instance], taken: set[str]) -> list[Instance]:
    """The factors with their counters' own names back. One name never has two ranges."""
    ranges: dict[str, Symbolic] = {}

    def free_name(stem: str, over: Symbolic, factor: Instance) -> Symbolic:
        names = (f"{stem}{number}" if number > 1 else stem for number in count(1))
        for name in names:
            is_free = name not in taken and counter_symbol(name) not in factor.loops
            if is_free and ranges.setdefault(name, over) == over:
                break
        return counter_symbol(name)

    named = []
    for factor in factors:
        for counter in list(factor.loops):
            stem, _, _ = counter.name.rpartition(SERIAL_MARK)
            factor = factor.substituted(counter, free_name(stem, factor.loops[counter], factor))
        named.append(factor.mapped(lambda expr: expr.replace(_KEPT_ELEMENT, ELEMENT)))
    return named
