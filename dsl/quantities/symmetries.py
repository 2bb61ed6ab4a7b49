"""Unknowns that the model reads only through `sort` or `abs`, and the labels of a partition.

The data say nothing of their order or sign, so chains may disagree on that for ever. A run shows
and judges the sorted or absolute values instead, or the number of clusters.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.relations import Nested, axes_indexed_by, names_in
from bmodel.dsl.ir.flow import Flow
from bmodel.dsl.ir.rows import Ints, concat_indices
from bmodel.dsl.ir.steps import Wired
from bmodel.dsl.quantities.monitors import Monitors, default_monitors, names_of, without_repeats
from bmodel.dsl.quantities.queries import add_expressions
from bmodel.grammar import tree

# What a function may discard of its argument.
_SIGN = "sign"
_ORDER = "order"
_DISCARDS = {"abs": _SIGN, "sort": _ORDER, "ranked": _ORDER}
# What may come between: these turn a change of sign or order into no other kind of change.
_PRESERVING = {_SIGN: ("c", "neg", "*", "/"), _ORDER: ("c", "neg", "exp", "log", "ilogit", "phi")}
_SHAPE_FUNCTIONS = ("length", "dim")  # which read no value


@dataclass(frozen=True)
class _Use:
    """A call that discards the sign or the order of its first argument, and its relation."""

    call: tree.Call
    nested: Nested

    @property
    def discarded(self) -> str:
        return _DISCARDS[self.call.name]

    @property
    def names(self) -> list[tree.Name]:
        """The mentions of variables whose sign or order the call discards."""
        return list(_references(self.call.args[0], _PRESERVING[self.discarded]))


def _references(argument: tree.Expression, through: tuple[str, ...] = ()) -> Iterator[tree.Name]:
    """The variables that make up the argument, directly or `through` some functions."""
    if isinstance(argument, tree.Name):
        yield argument
    elif isinstance(argument, tree.Index):
        yield from _references(argument.base)
    elif isinstance(argument, tree.Call) and argument.name in through:
        for part in argument.args:
            yield from _references(part, through)


def _parts_read(bound: BoundModel) -> dict[tree.Name, str]:
    """What each mention of a variable reads: one element if all name theirs, or else the whole."""
    elements = {}
    for index in tree.walk(*(nested.relation for nested in bound.relations)):
        if isinstance(index, tree.Index) and isinstance(index.base, tree.Name):
            numbers = [f"{slot.value:.0f}" for slot in index.slots if isinstance(slot, tree.Number)]
            if len(numbers) == len(index.slots):
                elements[index.base] = f"{index.base.name}[{','.join(numbers)}]"
    mentions = [name for nested in bound.relations for name in nested.right_names()]
    whole = {name.name for name in mentions if name not in elements}
    whole |= {
        name.name for use in _all_uses(bound) if use.discarded == _ORDER for name in use.names
    }
    return {name: name.name if name.name in whole else elements[name] for name in mentions}


def _all_uses(bound: BoundModel) -> Iterator[_Use]:
    """The model's calls that discard a sign or an order."""
    for nested in bound.relations:
        for call in tree.walk(nested.relation):
            if isinstance(call, tree.Call) and call.args and call.name in _DISCARDS:
                yield _Use(call, nested)


def _symmetric_uses(bound: BoundModel) -> dict[str, list[_Use]]:
    """The uses of each variable or element whose values are read in no other way."""
    unexplained = _parts_read(bound)
    uses = dict[str, list[_Use]]()
    for use in _all_uses(bound):
        for name in use.names:
            if name in unexplained:
                uses.setdefault(unexplained.pop(name), []).append(use)
    for call in tree.walk(*(nested.relation for nested in bound.relations)):
        if isinstance(call, tree.Call) and call.args and call.name in _SHAPE_FUNCTIONS:
            for name in _references(call.args[0]):
                unexplained.pop(name, None)
    others = set(unexplained.values())
    return {
        name: own
        for name, own in uses.items()
        if name not in others and len({use.discarded for use in own}) == 1
    }


def _varying_cells(bound: BoundModel, name: str) -> Ints:
    """Those cells of a variable or of an element that vary. A loop's counter has none."""
    memory = bound.graph.memory
    variable, _, indices = name.partition("[")
    if variable not in memory.variables:
        return concat_indices([])
    cells = memory.variables[variable].cells.ravel()
    cells = cells[~memory.known[cells]]
    return cells[np.isin(names_of(memory, cells), [name])] if indices else cells


def _is_ambiguous(bound: BoundModel, cells: Ints, discarded: str) -> bool:
    """Whether these are unknowns that data inform, and whose sign or order is free."""
    graph = bound.graph
    if not graph.mask(graph.state)[cells].all():
        return False
    lower, upper = (end[cells] for end in graph.bounds())
    if discarded == _SIGN and not ((lower < 0) & (upper > 0)).any():
        return False
    flow: Flow[Wired] = Flow([*graph.steps, *graph.nodes], graph.memory.size)
    observed = graph.mask(*(node.first for node in graph.nodes if node.observed))
    return bool(flow.above(observed)[cells].any())


def _stand_in(bound: BoundModel, cells: Ints, use: _Use) -> Monitors | None:
    """What shows the call's values: the variable that it defines, or else the call itself."""
    call = use.call
    relation = use.nested.relation
    if isinstance(relation, tree.Deterministic) and relation.value is call:
        defined = _varying_cells(bound, relation.target.name)
        read = sum(len(_varying_cells(bound, each.name)) for each in use.names)
        if len(defined) <= read:
            return Monitors(defined)
    if use.discarded == _SIGN:
        names = names_of(bound.graph.memory, cells)
        return Monitors(concat_indices([]), expressions=tuple(f"abs({name})" for name in names))
    vector = call.args[0]
    if any(name.name in use.nested.counters for name in names_in([vector], set())):
        return None
    count = add_expressions(bound, [vector]).cells[0].size
    text = "".join(vector.span.text.split())
    return Monitors(
        concat_indices([]), expressions=tuple(f"sort({text})[{k + 1}]" for k in range(count))
    )


def _without_labels(bound: BoundModel, monitors: Monitors, partition: str) -> Monitors:
    """The monitors, less a partition's labels and the arrays that have an element for each."""
    graph = bound.graph
    variables = graph.memory.variables
    labels = variables[partition].cells
    flow = Flow(graph.steps, graph.memory.size)
    arbitrary = {partition}
    for array, axis in axes_indexed_by(partition, bound.relations):
        own = graph.mask(variables[array].cells.ravel())
        linked = (flow.above(own) | flow.below(own)) & ~flow.below(graph.mask(labels.ravel()))
        arbitrary |= {
            name
            for name, each in variables.items()
            if set(variables[array].shape[axis : axis + 1]) & set(each.shape)
            and linked[each.cells].any()
        }
    hidden = {name: _varying_cells(bound, name) for name in variables if name in arbitrary}
    clusters = [f"n.distinct({partition})"] if labels.ndim == 1 else []
    return replace(
        monitors,
        cells=monitors.cells[~np.isin(monitors.cells, concat_indices(hidden.values()))],
        left_out=monitors.left_out | {name: len(own) for name, own in hidden.items() if len(own)},
        expressions=(*monitors.expressions, *clusters),
    )


def identified_monitors(bound: BoundModel) -> Monitors:
    """The default monitors, with what the model uses in place of each ambiguous unknown."""
    default = default_monitors(bound)
    for node in bound.graph.nodes:
        if node.distribution.labels_parameter and not node.observed:
            default = _without_labels(bound, default, node.name)
    shown = default.cells
    left_out = dict(default.left_out)
    expressions = list(default.expressions)
    for name, uses in _symmetric_uses(bound).items():
        cells = _varying_cells(bound, name)
        if not np.isin(cells, default.cells).any():
            continue
        if not _is_ambiguous(bound, cells, uses[0].discarded):
            continue
        stand_ins = [each for use in uses if (each := _stand_in(bound, cells, use))]
        if len(stand_ins) < len(uses):
            continue
        added = concat_indices(each.cells for each in stand_ins)
        shown = concat_indices([shown[~np.isin(shown, cells)], added])
        expressions += [text for each in stand_ins for text in each.expressions]
        variable = name.partition("[")[0]
        left_out[variable] = left_out.get(variable, 0) + len(cells)
        for use in uses:
            if np.isin(_varying_cells(bound, use.nested.target.name), added).any():
                left_out.pop(use.nested.target.name, None)
    return Monitors(
        without_repeats(shown), left_out=left_out, expressions=tuple(dict.fromkeys(expressions))
    )
