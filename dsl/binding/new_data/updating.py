"""A model's data with more observations: rows added, NAs filled, or values replaced."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.labelling.alignment import Data, align_by_label
from bmodel.dsl.binding.labelling.axes import range_ends
from bmodel.dsl.binding.new_data.recoding import Recoding
from bmodel.dsl.binding.relations import names_used, relations_of
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.ir.memory import Variable
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.lowering.inspection import shape_text
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean, number_text, plural

LONGEST_ORIGIN = 200  # characters, past which the sources of further rows are not named
OTHER_WAYS = "To change values use replace=, and to give those that are NA use fill=."

RowEnds = list[tuple[str, tree.Expression]]


def row_ends(program: tree.Program) -> Iterator[tuple[str, tree.Expression]]:
    """Each array whose first index runs over a range, with the end of that range."""
    for (name, axis), end in range_ends(relations_of(program)):
        if axis == 0:
            yield name, end


def append_rows(name: str, old: Datum, new: Datum) -> Datum:
    """The old rows and then the new ones, which are in the same codes."""
    values = new.values
    before = np.atleast_1d(old.values)
    if values.shape == before.shape[1:]:
        values = values[None]
    if before.size and values.shape[1:] != before.shape[1:]:
        raise ModelError(
            f"each row of {name} is {shape_text(before.shape[1:])}, "
            f"so {shape_text(values.shape)} cannot be added to it",
            code=Code.SHAPE,
        )
    whole = np.concatenate([before, values]) if before.size else values
    origin = old.origin
    if new.origin not in origin and len(origin) < LONGEST_ORIGIN:
        origin += f" and {new.origin}"
    datum = Datum(whole, origin, old.labels or new.labels, names=old.names, epoch=old.epoch)
    return datum.with_names(0, old.names_along(0) + new.names_along(0))


def _filled(name: str, old: Datum, new: Datum) -> Datum:
    """The old values, with the new ones in place of NA."""
    values = new.values
    labels = old.labels or new.labels
    if shape_text(values.shape) != shape_text(old.values.shape):
        message = (
            f"{name} is {shape_text(old.values.shape)}, but fill= gives {shape_text(values.shape)}"
        )
        raise ModelError(
            message, hint="Give all of it, with NA where there is nothing new.", code=Code.SHAPE
        )
    values = values.reshape(old.values.shape)
    clash = ~np.isnan(values) & ~np.isnan(old.values) & (values != old.values)
    if clash.any():
        place = int(np.argmax(clash.ravel(order="F")))
        element = Variable(name, 0, values.shape).element(place)
        known = old.values.ravel(order="F")[place]
        raise ModelError(
            f"{element} is {number_text(known)} already, so it cannot be filled",
            hint="To change it, use replace=.",
            code=Code.DUPLICATE,
        )
    return replace(old, values=np.where(np.isnan(values), old.values, values), labels=labels)


def row_count(datum: Datum | None) -> int:
    return len(np.atleast_1d(datum.values)) if datum else 0


def _outcomes_of(program: tree.Program) -> set[str]:
    """The left sides of `~`, and the data that any of them is a transformation of."""
    relations = relations_of(program)
    drawn = {each.target.name for each in relations if each.is_stochastic}
    computed = (each for each in relations if not each.is_stochastic)
    return drawn.union(
        name.name for each in computed if each.target.name in drawn for name in each.right_names()
    )


def _with_rows(program: tree.Program, old: Data, new: Data) -> dict[str, Datum]:
    """The variables that new rows change: the arrays that grow, and the sizes that follow."""
    ends = list(row_ends(program))
    grown = _grown_arrays(ends, _outcomes_of(program), old, new)
    sizes = _grown_sizes(ends, old, grown)
    for name in new:
        if name in old and name not in grown:
            check_restated(name, old[name], new[name], sizes.get(name))
    return grown | sizes


def _grown_arrays(ends: RowEnds, outcomes: set[str], old: Data, new: Data) -> dict[str, Datum]:
    """New variables, observations, and the arrays that run over the same range as those."""
    growing = {end.span.text for name, end in ends if name in new and name in outcomes}
    by_row = {name for name, end in ends if end.span.text in growing}
    indexed = {name for name, _ in ends}
    lengths = {row_count(old[name]) for name in by_row & new.keys() & old.keys()}
    grown = {}
    for name, datum in new.items():
        if name not in old:
            grown[name] = datum
            continue
        is_used_whole = name not in indexed and old[name].values.ndim > 0
        if name in by_row or (is_used_whole and row_count(old[name]) in lengths):
            grown[name] = append_rows(name, old[name], datum)
    return grown


def _grown_sizes(ends: RowEnds, old: Data, grown: Data) -> dict[str, Datum]:
    """The new value of each size that was the number of rows of an array that has grown."""
    sizes = {}
    first_arrays: dict[str, str] = {}
    for name, end in ends:
        if name not in grown or not isinstance(end, tree.Name) or end.name not in old:
            continue
        size = old[end.name]
        before = row_count(old.get(name))
        if size.values.size != 1 or size.values.item() != before:
            continue
        after = row_count(grown[name])
        first = first_arrays.setdefault(end.name, name)
        if row_count(grown[first]) != after:
            first_count = plural(row_count(grown[first]) - before, "new row")
            own_count = plural(after - before, "new row")
            raise ModelError(
                f"{first} has {first_count}, but {name} has {own_count}", code=Code.SHAPE
            )
        sizes[end.name] = replace(size, values=np.array(float(after)))
    return sizes


def check_restated(name: str, old: Datum, new: Datum, grown: Datum | None) -> None:
    """Refuse a new value, unless it repeats a constant, or is a size's increase or new total."""

    def is_given(values: Floats) -> bool:
        return np.array_equal(new.values.squeeze(), values.squeeze(), equal_nan=True)

    if grown is None:
        if not is_given(old.values):
            message = (
                f"{name} has a value already, and does not go row by row with new observations"
            )
            raise ModelError(message, hint=OTHER_WAYS, code=Code.DUPLICATE)
        return
    increase = grown.values - old.values
    if not (is_given(grown.values) or is_given(increase)):
        added = plural(int(increase.item()), "new row")
        raise ModelError(
            f"{name} in {new.origin} does not fit its {added}",
            hint="Leave it out.",
            code=Code.SHAPE,
        )


def update_data(
    program: tree.Program, library: Library, old: Data, rows: Data, fills: Data, replacements: Data
) -> dict[str, Datum]:
    """The data after replacements, then fills, then rows. Unused names are passed over."""
    used = names_used(program)
    for given in (replacements, fills, rows):
        if given and not (given.keys() & used):
            name = next(iter(given))
            raise ModelError(
                f"the model has no variable {name}.{did_you_mean(name, used)}", code=Code.UNDEFINED
            )
        for name in given.keys() & used:
            if problem := given[name].problem:
                raise problem
    data = align_by_label(program, old, library)
    if replacements:
        data |= Recoding(program, data, library).replacements(replacements)
        data = align_by_label(program, data, library)
    recoding = Recoding(program, data, library)
    for name, each in recoding.take_fills(fills, used).items():
        known = recoding.data.get(name)
        recoding.data[name] = _filled(name, known, each) if known else each
    rows = recoding.take_rows(rows, used)
    return recoding.data | _with_rows(program, recoding.data, rows)


def check_all_observed(bound: BoundModel, old: Data, names: set[str]) -> None:
    """Refuse a new row that no relation reaches, which would be lost without a word."""
    graph = bound.graph
    reached = graph.mask(*(node.cells for node in graph.nodes))
    for node in (node for node in graph.nodes if node.name in names):
        old_rows = row_count(old.get(node.name))
        cells = np.atleast_1d(graph.memory.variables[node.name].cells)[old_rows:]
        lost = ~reached[cells] & ~np.isnan(graph.memory.values[cells])
        if lost.any():
            message = f"{graph.memory.name(cells[lost][0])} is new, but no relation reaches it"
            hint = "End the loop at a size in the data that equals the number of rows."
            raise ModelError(message, node.span, hint=hint, code=Code.SHAPE)
