"""A model's data with more observations: rows added, NAs filled, or values replaced."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from bmodel.dsl.binding.alignment import align_by_label, relations_of
from bmodel.dsl.binding.axes import range_ends
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.library import Library
from bmodel.dsl.binding.placement import flatten
from bmodel.dsl.binding.recoding import Recoding
from bmodel.dsl.ir.memory import Variable
from bmodel.dsl.lowering.builder import shape_text
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean, number_text, plural

Data = Mapping[str, Datum]
LONGEST_ORIGIN = 200
OTHER_WAYS = "To change values use replace=, and to give those that are NA use fill=."


def row_ends(program: tree.Program) -> Iterator[tuple[str, tree.Expression]]:
    """Each array whose first index runs over a range, with the end of that range."""
    for (name, axis), end in range_ends(relations_of(program)):
        if axis == 0:
            yield name, end


def appended(name: str, old: Datum, new: Datum) -> Datum:
    """The old rows and then the new ones, which are in the same codes."""
    values = new.values
    before = np.atleast_1d(old.values)
    if values.shape == before.shape[1:]:
        values = values[None]
    if before.size and values.shape[1:] != before.shape[1:]:
        raise ModelError(
            f"each row of {name} is {shape_text(before.shape[1:])}, "
            f"so {shape_text(values.shape)} cannot be added to it"
        )
    whole = np.concatenate([before, values]) if before.size else values
    origin = old.origin
    if new.origin not in origin and len(origin) < LONGEST_ORIGIN:
        origin += f" and {new.origin}"
    datum = Datum(whole, origin, old.labels or new.labels, names=old.names)
    return datum.with_names(0, old.names_along(0) + new.names_along(0))


def filled(name: str, old: Datum, new: Datum) -> Datum:
    values = new.values
    labels = old.labels or new.labels
    if shape_text(values.shape) != shape_text(old.values.shape):
        message = (
            f"{name} is {shape_text(old.values.shape)}, but fill= gives {shape_text(values.shape)}"
        )
        raise ModelError(message, hint="Give all of it, with NA where there is nothing new.")
    values = values.reshape(old.values.shape)
    if (clash := ~np.isnan(values) & ~np.isnan(old.values) & (values != old.values)).any():
        place = int(np.argmax(clash.ravel(order="F")))
        element, known = (
            Variable(name, 0, values.shape).element(place),
            old.values.ravel(order="F")[place],
        )
        raise ModelError(
            f"{element} is {number_text(known)} already, so it cannot be filled",
            hint="To change it, use replace=.",
        )
    return replace(old, values=np.where(np.isnan(values), old.values, values), labels=labels)


def row_count(datum: Datum | None) -> int:
    return len(np.atleast_1d(datum.values)) if datum else 0


def outcomes_of(program: tree.Program) -> set[str]:
    """The left sides of `~`, and the data that any of them is a transformation of."""
    relations = list(flatten([*program.data, *program.model]))
    drawn = {each.target.name for each in relations if isinstance(each.relation, tree.Stochastic)}
    computed = (each for each in relations if isinstance(each.relation, tree.Deterministic))
    return drawn.union(
        name.name for each in computed if each.target.name in drawn for name in each.right_names()
    )


def with_rows(program: tree.Program, old: Data, new: Data) -> dict[str, Datum]:
    """The variables that change: observations, and the arrays that run over the same range.

    A size follows if it was the number of rows of what has grown.
    """
    ends, observed = list(row_ends(program)), outcomes_of(program)
    growing = {end.span.text for name, end in ends if name in new and name in observed}
    by_row = {name for name, end in ends if end.span.text in growing}
    indexed = {name for name, _ in ends}
    lengths = {row_count(old[name]) for name in by_row & new.keys() & old.keys()}
    changed = {}
    for name, datum in new.items():
        if name not in old:
            changed[name] = datum
        elif name in by_row or (
            name not in indexed and old[name].values.ndim and row_count(old[name]) in lengths
        ):
            changed[name] = appended(name, old[name], datum)
    sizes: dict[str, str] = {}
    for name, end in ends:
        if name in changed and isinstance(end, tree.Name) and end.name in old:
            before, after = row_count(old.get(name)), row_count(changed[name])
            if old[end.name].values.size == 1 and old[end.name].values.item() == before:
                first = sizes.setdefault(end.name, name)
                if row_count(changed[first]) != after:
                    counts = (
                        plural(row_count(changed[each]) - before, "new row")
                        for each in (first, name)
                    )
                    raise ModelError(f"{first} has {next(counts)}, but {name} has {next(counts)}")
                changed[end.name] = replace(old[end.name], values=np.array(float(after)))
    for name in new.keys() & old.keys() - (changed.keys() - sizes.keys()):
        check_restated(name, old[name], new[name], changed.get(name))
    return changed


def check_restated(name: str, old: Datum, new: Datum, grown: Datum | None) -> None:
    """A batch may repeat the constants, and give a size as its own or as the new total."""
    allowed = [grown.values, grown.values - old.values] if grown else [old.values]
    if not any(
        np.array_equal(new.values.squeeze(), each.squeeze(), equal_nan=True) for each in allowed
    ):
        if grown:
            added = plural(int(allowed[1].item()), "new row")
            raise ModelError(
                f"{name} in {new.origin} does not fit its {added}", hint="Leave it out."
            )
        message = f"{name} has a value already, and does not go row by row with new observations"
        raise ModelError(message, hint=OTHER_WAYS)


def update_data(
    program: tree.Program, library: Library, old: Data, rows: Data, fills: Data, replacements: Data
) -> dict[str, Datum]:
    """Replacements come first, then fills, then rows. Unused names are passed over."""
    nodes = tree.walk(
        *program.data, *program.model, *(s for d in program.declarations for s in d.sizes)
    )
    used = {node.name for node in nodes if isinstance(node, tree.Name | tree.Target)}
    for given in (replacements, fills, rows):
        if given and not (given.keys() & used):
            name = next(iter(given))
            raise ModelError(f"the model has no variable {name}.{did_you_mean(name, used)}")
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
        recoding.data[name] = filled(name, known, each) if known else each
    rows = recoding.take_rows(rows, used)
    return recoding.data | with_rows(program, recoding.data, rows)


def check_all_observed(bound: Bound, old: Data, names: set[str]) -> None:
    """A new row that no relation reaches would be lost without a word."""
    graph = bound.graph
    reached = graph.mask(*(node.cells for node in graph.nodes))
    for node in (node for node in graph.nodes if node.name in names):
        cells = np.atleast_1d(graph.memory.variables[node.name].cells)[
            row_count(old.get(node.name)) :
        ]
        if (lost := ~reached[cells] & ~np.isnan(graph.memory.values[cells])).any():
            message = f"{graph.memory.name(cells[lost][0])} is new, but no relation reaches it"
            hint = "End the loop at a size in the data that equals the number of rows."
            raise ModelError(message, node.span, hint=hint)
