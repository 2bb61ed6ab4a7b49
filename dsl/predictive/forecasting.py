"""A model extended to new rows and new groups, whose outcomes are to be drawn."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from bmodel.dsl.binding.build import BoundModel, build
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.divisions import check_divisions
from bmodel.dsl.binding.new_data.recoding import Recoding
from bmodel.dsl.binding.new_data.updating import append_rows, check_restated, row_count, row_ends
from bmodel.dsl.binding.relations import flatten
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.ir.evaluator import log_density, run_steps
from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, Mask
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.predictive.editing import edited
from bmodel.dsl.predictive.grafting import matching_cells
from bmodel.dsl.predictive.replication import Replica, draw_unknowns
from bmodel.dsl.predictive.unchanged import with_unchanged
from bmodel.dsl.reductions.forward import without_rows
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean

Data = Mapping[str, Datum]
CENTRES = ("mean", "sd", "min", "max")  # functions by which a covariate may be standardised
AS_FITTED = " as fitted"  # ends the name of a copy of the old data, which no user can write
# By how much new rows may change the fitted rows' log density. New times move a solver's steps.
ROUNDING = 1e-8
SOLVER_SLACK = 1e-2


def _as_number(datum: Datum | None) -> float | None:
    return float(datum.values.item()) if datum and datum.values.size == 1 else None


def _drawn_names(program: tree.Program) -> set[str]:
    relations = flatten(program.model)
    return {each.target.name for each in relations if isinstance(each.relation, tree.Stochastic)}


def implied_sizes(program: tree.Program, old: Data, new: Data) -> dict[str, Datum]:
    """The sizes that were an array's length, or the highest code in an index, and should follow."""
    ends = [(name, end.name) for name, end in row_ends(program) if isinstance(end, tree.Name)]
    sizes = {
        end: float(row_count(new[name]))
        for name, end in ends
        if name in old and name in new and _as_number(old.get(end)) == row_count(old[name])
    }
    for node in tree.walk(*program.model):
        if isinstance(node, tree.Index) and isinstance(first := node.slots[0], tree.Index):
            array, index = (getattr(each.base, "name", "") for each in (node, first))
            for end in (end for name, end in ends if name == array and _as_number(old.get(end))):
                if index in old and index in new and end not in sizes:
                    top = np.nanmax(new[index].values, initial=old[end].values.item())
                    sizes[end] = float(top)
    return {name: replace(old[name], values=np.array(size)) for name, size in sizes.items()}


def _other_columns(program: tree.Program, old: Data, new: Data, by_row: set[str]) -> set[str]:
    """New arrays with no size of their own that are as long, old and new, as one that grows.

    Each subject's slice of a table, as in `time[first[i]:last[i]]`, reads such a column.
    """
    sized = {name for name, end in row_ends(program) if not isinstance(end, tree.Index)}
    arrays = (name for name in new if name in old and old[name].values.ndim)
    lengths = {name: (row_count(old[name]), row_count(new[name])) for name in arrays}
    growing = {lengths[name] for name in by_row & lengths.keys()}
    return {name for name in lengths.keys() - sized if lengths[name] in growing}


def with_new_rows(
    program: tree.Program, library: Library, old: Data, new: Data
) -> dict[str, Datum]:
    """The old data with the new.

    Arrays that go row by row with a `~` grow, and its outcomes get NA. The rest is replaced.
    """
    used = {n.name for n in tree.walk(*program.data, *program.model) if hasattr(n, "name")}
    if new and not (new.keys() & used):
        name = next(iter(new))
        message = f"the model has no variable {name}.{did_you_mean(name, used)}"
        raise ModelError(message, code=Code.UNDEFINED)
    for problem in filter(None, (new[name].problem for name in new if name in used)):
        raise problem
    recoding = Recoding(program, old, library)
    new = recoding.take_rows(new, used)
    old = recoding.data
    ends = [(name, end.span.text) for name, end in row_ends(program)]
    drawn = _drawn_names(program)
    ranges = {end for name, end in ends if name in drawn}
    by_row = {name for name, end in ends if end in ranges and name in old}
    by_row |= _other_columns(program, old, new, by_row)
    grown = {name: append_rows(name, old[name], new[name]) for name in new if name in by_row}
    sizes = implied_sizes(program, old, grown)
    for name in sizes.keys() & new.keys():
        if any(end == name for array, end in ends if array in grown):
            check_restated(name, old[name], new[name], sizes[name])
        else:
            del sizes[name]
    data = {**old, **new, **grown, **sizes}
    for name, end in ((name, end) for name, end in ends if name in drawn & by_row):
        lengths = [row_count(grown[each]) for each, same in ends if same == end and each in grown]
        wanted = int(max([*lengths, _as_number(data.get(end)) or 0]))
        missing = wanted - row_count(data[name])
        if missing > 0:
            gaps = np.full((missing, *old[name].values.shape[1:]), np.nan)
            data[name] = append_rows(name, data[name], Datum(gaps, "the new data"))
    return data


def with_centres_kept(
    bound: BoundModel, program: tree.Program
) -> tuple[tree.Program, dict[str, Datum]]:
    """The program with centres such as mean(x[]) taken from the old data, and copies of those."""
    memory = bound.graph.memory
    copies: dict[str, Datum] = {}

    def renamed(node: Any) -> Any:
        if not isinstance(node, tree.Name) or node.name not in memory.variables:
            return node
        copies[node.name + AS_FITTED] = Datum(memory.values[memory.variables[node.name].cells])
        return replace(node, name=node.name + AS_FITTED)

    def is_fixed(node: tree.Syntax) -> bool:
        """Whether it is known, and is not of one row only."""
        if isinstance(node, tree.Index) and (first := node.slots[0]):
            return all(getattr(n, "name", "") not in counters for n in tree.walk(first))
        variable = memory.variables.get(node.name) if isinstance(node, tree.Name) else None
        return variable is None or bool(memory.known[variable.cells].all())

    def kept(node: Any) -> Any:
        # A copy of a node stops `edited` from going into it.
        if isinstance(node, tree.Target) or node in placing:
            return replace(node)
        if isinstance(node, tree.Deterministic) and node.target.name in sizes:
            return replace(node)
        is_centre = isinstance(node, tree.Call) and node.name in CENTRES and len(node.args) == 1
        return edited(node, renamed) if is_centre and all(map(is_fixed, tree.walk(node))) else node

    loops = [node for node in tree.walk(*program.data, *program.model) if hasattr(node, "over")]
    counters = {loop.counter.name for loop in loops if isinstance(loop, tree.Loop)}
    placing = {loop.over for loop in loops if isinstance(loop, tree.Loop)}
    sizes = {node.name for node in tree.walk(*placing) if isinstance(node, tree.Name)}
    blocks = {"data": edited(program.data, kept), "model": edited(program.model, kept)}
    return replace(program, **blocks), copies


def _fitted_density(graph: Graph, fitted: Mask, values: Floats) -> float:
    """The log density of the marked rows only. The values are by cell."""
    part = without_rows(replace(graph, memory=graph.memory.copy()), ~fitted)[0]
    whole = part.memory.values.copy()
    whole[part.state] = values[part.state]
    return log_density((term for term in part.terms if not term.hard), run_steps(part.steps, whole))


def forecast(
    bound: BoundModel, program: tree.Program, data: Data, seed: int, informed: Ints, draw: Floats
) -> Replica:
    """The model bound to new data, with steps that draw all that the fit does not supply.

    The `informed` unknowns come from the fit, and `draw` has a posterior draw of each.
    """
    variant, copies = with_centres_kept(bound, program)
    try:
        new = build(variant, {**data, **copies}, bound.scope.library, seed)
        if not bound.scope.zero_divisions:  # those of the fit itself are settled
            check_divisions(variant, new)
    except ModelError as error:
        raise error.reworded("with the new data, ", "") from None
    old = bound.graph
    graph = new.graph
    fitted = old.mask(informed, *(node.cells for node in old.nodes if node.observed))
    source = matching_cells(graph, old)
    kept = (source >= 0) & fitted[source]
    values = old.memory.values.copy()
    values[informed] = draw
    before = _fitted_density(old, fitted, values)
    after = _fitted_density(graph, kept, values[source])
    slack = SOLVER_SLACK if bound.scope.failure_rates else ROUNDING
    if not np.isclose(before, after, rtol=1e-9, atol=slack):
        message = "the new data change the model for the data that it was fitted to"
        hint = "Give only new rows, and sizes. To change a constant, fit the model again."
        raise ModelError(message, hint=hint, code=Code.DATA)
    kept = with_unchanged(bound, new, source, kept)
    steps = draw_unknowns(
        Builder(graph.memory), graph, kept
    )  # which adds working cells to the memory
    return Replica(new, steps, matching_cells(graph, old))
