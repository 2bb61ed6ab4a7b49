"""A model at other values of its constants, wherever those are written."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from bmodel.api.model import Model
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.library import match_arguments
from bmodel.dsl.binding.placement import flatten, names_in
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.observations import check_names
from bmodel.dsl.quantities.monitors import cells_named
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.source import Span

MOST_POINTS = 100_000
FORMS = "Write 1,2,5 or FROM:TO for whole numbers, FROM:TO:COUNT, or FROM:TO:COUNT:log."


def values_in(text: str) -> Floats:
    match text.split(":"):
        case [listed]:
            return np.array(listed.split(","), dtype=float)
        case [low, high] if abs(int(high) - int(low)) < MOST_POINTS:
            return np.arange(int(low), int(high) + 1.0)
        case [low, high, count, *scale] if scale in ([], ["log"]) and int(count) <= MOST_POINTS:
            with np.errstate(all="ignore"):
                exact = (np.geomspace if scale else np.linspace)(
                    float(low), float(high), int(count)
                )
            return np.array([float(f"{x:.12g}") for x in exact])
    raise ValueError


def axes_of(grid: Mapping[str, Any]) -> dict[str, Floats]:
    """Each constant's values are numbers, or text as on the command line."""
    if not isinstance(grid, Mapping) or not grid:
        hint = 'Write a=1,2,5, or in Python {"a": [1, 2, 5]}.'
        raise ModelError("name the constants to vary, each with its values", hint=hint)
    axes = {}
    for name, given in grid.items():
        try:
            values = values_in(given) if isinstance(given, str) else np.array(given, float, ndmin=1)
        except (ValueError, TypeError):
            values = np.zeros(0)
        if values.ndim != 1 or not values.size or not np.isfinite(values).all():
            raise ModelError(f"cannot read the values of {name} as a list of numbers", hint=FORMS)
        axes[str(name).replace(" ", "")] = np.array(list(dict.fromkeys(values.tolist())))
    if prod(map(len, axes.values())) > MOST_POINTS:
        raise ModelError(f"the grid has more than the limit of {MOST_POINTS:,} points")
    return axes


def points_of(axes: Mapping[str, Floats]) -> dict[str, dict[str, float]]:
    """By a name such as "a=1, b=2". The last constant changes fastest."""
    lists = (each.tolist() for each in axes.values())
    points = [dict(zip(axes, point, strict=True)) for point in product(*lists)]
    return {", ".join(f"{n}={x:.12g}" for n, x in point.items()): point for point in points}


def spans_of(model: Model, name: str) -> list[Span]:
    """Where the text gives the constant: `name <- 2`, or `node:argument` of a `~`."""
    subject, colon, argument = name.partition(":") if "[" not in name else (name, "", "")
    program, spans = model.program, []
    for nested in flatten([*program.data, *program.model]):
        relation = nested.relation
        if colon and nested.target.name == subject and isinstance(relation, tree.Stochastic):
            call = relation.distribution
            given = match_arguments(model.bound.scope.library.distribution_for(call), call)[0]
            given |= {str(k): each for k, each in enumerate(call.args, 1)}
            check_names([argument], given, f"an argument of {call.name}")
            spans.append(given[argument].span)
        elif isinstance(relation, tree.Deterministic) and not colon:
            if "".join(nested.target.span.text.split()) == name:
                if any(names_in([relation.value], set())):
                    message = f"{name} is computed from other values, so vary those"
                    raise ModelError(message, relation.span)
                spans.append(relation.value.span)
    if colon and not spans:
        raise ModelError(f"cannot vary {name}: the model has no ~ for {subject}")
    return spans


def variant(model: Model, point: Mapping[str, float]) -> Model:
    bound, variables = model.bound, dict(model.data.variables)
    edits: dict[tuple[int, int], str] = {}
    for name, value in point.items():
        root = name.partition("[")[0]
        if spans := spans_of(model, name):
            edits |= {(span.start, span.end): repr(value).removesuffix(".0") for span in spans}
        elif root == name and name in variables and variables[name].values.size == 1:
            variables[name] = Datum(np.full_like(variables[name].values, value), "the grid")
        else:
            check_names([root], bound.graph.memory.variables, "a constant of the model")
            if len(cells := cells_named(bound, name)) > 1:
                raise ModelError(
                    f"{name} has {len(cells):,} elements: vary one, "
                    f"such as {bound.graph.memory.name(cells[0])}"
                )
            table, old = bound.graph.memory.variables[root].cells, variables.get(root)
            values = old.values.reshape(table.shape) if old else np.nan
            variables[root] = Datum(np.where(table == cells[0], value, values), "the grid")
    if not edits:
        return model._with_data(variables)
    text, changed = model.program.source.text, object.__new__(Model)
    for (start, end), number in sorted(edits.items(), reverse=True):
        text = text[:start] + number + text[end:]
    changed.__setstate__(replace(model.recipe, text=text, variables=variables))
    return changed
