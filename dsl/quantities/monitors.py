"""Which cells to keep of each draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.expressions import elements
from bmodel.dsl.binding.labels import index_text, result_labels, with_quotes
from bmodel.dsl.ir.flow import Flow, read_by
from bmodel.dsl.ir.graph import Frame
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Ints, concat_indices
from bmodel.dsl.ir.values import Array
from bmodel.dsl.lowering.builder import Builder
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.lexing import between_commas
from bmodel.grammar.parser import parse_expression
from bmodel.grammar.wording import did_you_mean

DEVIANCE = "deviance"
LARGE, LARGE_AT_THE_TOP = 20, 200


@dataclass(frozen=True)
class Monitors:
    """The columns of a run: the cells, then any scalar `expressions`, and then the deviance.

    `left_out` has the number of elements of each variable that a default left out.
    """

    cells: Ints
    deviance: bool = False
    left_out: dict[str, int] = field(default_factory=dict)
    expressions: tuple[str, ...] = ()


def without_repeats(cells: Ints) -> Ints:
    return cells[np.sort(np.unique(cells, return_index=True)[1])]


def names_of(memory: Memory, cells: Ints) -> list[str]:
    variables = list(memory.variables.values())
    owners = np.searchsorted([variable.start for variable in variables], cells, side="right") - 1
    names = np.empty(len(cells), dtype=object)
    for owner in np.unique(owners):
        variable, own = variables[owner], owners == owner
        places = (
            np.column_stack(
                np.unravel_index(cells[own] - variable.start, variable.shape or (1,), order="F")
            )
            + 1
        )
        names[own] = [
            f"{variable.name}[{','.join(map(str, row))}]" if variable.shape else variable.name
            for row in places.tolist()
        ]
    return list(names)


def labelled_names(bound: Bound, cells: Ints) -> list[str]:
    """The names, with the text of each index that a text column stands for."""
    shown = []
    for name in names_of(bound.graph.memory, cells):
        variable, _, indices = name.rstrip("]").partition("[")
        at = [int(index) - 1 for index in indices.split(",") if index]
        labels = [bound.scope.labels.get((variable, axis), ()) for axis in range(len(at))]
        shown.append(f"{variable}[{index_text(at, labels)}]" if at else name)
    return shown


def element_names(
    bound: Bound, node: tree.Expression, cells: Ints, chosen: Ints, labelled: bool = True
) -> list[str]:
    """Name some elements, counted in C order, of an expression that has been given `cells`."""
    memory, own = bound.graph.memory, cells.ravel()[chosen]
    if all(map(memory.variable_at, own)):
        return labelled_names(bound, own) if labelled else names_of(memory, own)
    text, labels = node.span.text, result_labels(node, bound.scope) if labelled else ()
    places = np.argwhere(np.ones(cells.shape))[chosen].tolist()
    return [f"({text})[{index_text(at, labels)}]" if at else text for at in places]


def cells_named(bound: Bound, text: str) -> Ints:
    """The defined cells of a variable or of a part of one, row by row."""
    memory, node = bound.graph.memory, with_quotes(parse_expression(text, "monitor"), bound.scope)
    root = node.base if isinstance(node, tree.Index) else node
    if not isinstance(root, tree.Name):
        raise ModelError(
            f"cannot monitor {text}: give a variable or some of its elements",
            hint="For an expression, use a query.",
        )
    for name in (
        each
        for each in tree.walk(node)
        if isinstance(each, tree.Name) and each.name not in memory.variables
    ):
        raise ModelError(
            f"cannot monitor {text}: the model has no variable "
            f"{name.name}.{did_you_mean(name.name, memory.variables)}"
        )
    cells = memory.variables[root.name].cells.ravel()
    if isinstance(node, tree.Index):
        where = (
            replace(bound.scope, builder=Builder(memory.copy())).lowering(Frame()).locate(node)[1]
        )
        if elements(where).op != "load" or (isinstance(where, Array) and where.choice):
            raise ModelError(
                f"cannot monitor {text}: its index is random",
                hint="For an expression, use a query.",
            )
        cells = cells[np.isin(cells, elements(where).array)]
    if not len(cells := cells[~(memory.known[cells] & np.isnan(memory.values[cells]))]):
        raise ModelError(f"cannot monitor {text}: it is never defined")
    return cells


def chosen_monitors(bound: Bound, texts: Sequence[str]) -> Monitors:
    texts = [part for text in texts for part in between_commas(text)]
    built_in = DEVIANCE not in bound.graph.memory.variables
    cells = concat_indices(
        cells_named(bound, text) for text in texts if not (built_in and text == DEVIANCE)
    )
    return Monitors(without_repeats(cells), built_in and DEVIANCE in texts)


def default_monitors(bound: Bound) -> Monitors:
    """The parameters, and what the model computes for its own sake."""
    graph, memory = bound.graph, bound.graph.memory
    unknown, flow = graph.mask(graph.state), Flow(graph.steps, memory.size)
    feeding, random = flow.above(read_by(memory.size, graph.nodes)), flow.below(unknown)
    nested = graph.mask(
        *(node.cells for node in graph.nodes if (read_by(memory.size, [node]) & random).any())
    )
    read_elsewhere = {
        name.name
        for each in bound.relations
        for name in each.right_names()
        if name.name != each.target.name
    }
    kept, left_out = [], {}
    for name in dict.fromkeys(
        each.target.name for each in bound.relations if each.target.name in memory.variables
    ):
        cells = memory.variables[name].cells.ravel()
        cells = cells[~memory.known[cells]]
        if unknown[cells].any():
            wanted = len(cells) <= (LARGE if nested[cells].any() else LARGE_AT_THE_TOP)
        elif len(cells) > 1 and (
            feeding[cells].any() or (len(cells) > LARGE and name in read_elsewhere)
        ):
            continue  # a step on the way, such as a linear predictor
        else:
            wanted = len(cells) <= LARGE
        if wanted:
            kept.append(cells)
        else:
            left_out[name] = len(cells)
    if not any(map(len, kept)) and left_out:
        smallest = min(left_out, key=left_out.__getitem__)
        kept, _ = [cells_named(bound, smallest)], left_out.pop(smallest)
    return Monitors(concat_indices(kept), left_out=left_out)
