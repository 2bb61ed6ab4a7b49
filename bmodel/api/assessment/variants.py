"""A model at other values of its constants, wherever those are written."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any

import numpy as np

from bmodel.api.inference.model_record import ModelRecord, rebuild_model
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.binding.relations import flatten, names_in
from bmodel.dsl.binding.vocabulary.arguments import match_arguments
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.predictive.observations import check_names
from bmodel.dsl.quantities.monitors import cells_named
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Span

MOST_POINTS = 100_000  # of a grid
FORMS = "Write 1,2,5 or FROM:TO for whole numbers, FROM:TO:COUNT, or FROM:TO:COUNT:log."
ORIGIN = "the grid"  # of a datum that a variant sets

Point = Mapping[str, float]  # a value for each constant


def axes_of(grid: Mapping[str, Any]) -> dict[str, Floats]:
    """Each constant's distinct values, which are given as numbers or as text in one of `FORMS`."""
    if not isinstance(grid, Mapping) or not grid:
        message = "name the constants to vary, each with its values"
        hint = 'Write a=1,2,5, or in Python {"a": [1, 2, 5]}.'
        raise ModelError(message, hint=hint, code=Code.OPTION)
    axes = {}
    for name, given in grid.items():
        try:
            values = _parse(given) if isinstance(given, str) else np.array(given, float, ndmin=1)
        except (ValueError, TypeError):
            values = np.zeros(0)
        if values.ndim != 1 or not values.size or not np.isfinite(values).all():
            message = f"cannot read the values of {name} as a list of numbers"
            raise ModelError(message, hint=FORMS, code=Code.OPTION)
        axes[str(name).replace(" ", "")] = np.array(list(dict.fromkeys(values.tolist())))
    if prod(map(len, axes.values())) > MOST_POINTS:
        message = f"the grid has more than the limit of {MOST_POINTS:,} points"
        raise ModelError(message, code=Code.LIMIT)
    return axes


def _parse(text: str) -> Floats:
    """The values that a text in one of `FORMS` stands for. Any other raises `ValueError`."""
    match text.split(":"):
        case [numbers]:
            return np.array(numbers.split(","), dtype=float)
        case [low, high] if abs(int(high) - int(low)) < MOST_POINTS:
            return np.arange(int(low), int(high) + 1.0)
        case [low, high, count, *scale] if scale in ([], ["log"]) and int(count) <= MOST_POINTS:
            spaced = np.geomspace if scale else np.linspace
            with np.errstate(all="ignore"):
                values = spaced(float(low), float(high), int(count))
            return np.array([float(f"{x:.12g}") for x in values])  # 0.3, not 0.30000000000000004
    raise ValueError


def points_of(axes: Mapping[str, Floats]) -> dict[str, dict[str, float]]:
    """The grid's points, by names such as "a=1, b=2". The last constant changes fastest."""
    combinations = product(*(values.tolist() for values in axes.values()))
    points = [dict(zip(axes, values, strict=True)) for values in combinations]
    return {", ".join(f"{n}={x:.12g}" for n, x in point.items()): point for point in points}


def variant(model: ModelRecord, point: Point) -> ModelRecord:
    """The model with each constant set, in its text if it is written there or else in its data."""
    variables = dict(model.data.variables)
    edits: dict[tuple[int, int], str] = {}
    for name, value in point.items():
        if spans := _spans_of(model, name):
            edits |= {(span.start, span.end): repr(value).removesuffix(".0") for span in spans}
        else:
            _set_datum(model.bound, variables, name, value)
    if not edits:
        return model.with_data(variables)
    text = model.program.source.text
    for (start, end), number in sorted(edits.items(), reverse=True):
        text = text[:start] + number + text[end:]
    return rebuild_model(replace(model.recipe, text=text, variables=variables))


def _spans_of(model: ModelRecord, name: str) -> list[Span]:
    """Where the text gives a constant, which is named as in `a`, `a[2]` or `node:argument`."""
    if ":" in name and "[" not in name:
        return _argument_spans(model, name)
    spans = []
    for nested in flatten([*model.program.data, *model.program.model]):
        relation = nested.relation
        is_named = "".join(nested.target.span.text.split()) == name
        if is_named and isinstance(relation, tree.Deterministic):
            if any(names_in([relation.value], set())):
                message = f"{name} is computed from other values, so vary those"
                raise ModelError(message, relation.span, code=Code.OPTION)
            spans.append(relation.value.span)
    return spans


def _argument_spans(model: ModelRecord, name: str) -> list[Span]:
    """Where each `~` of a node has an argument, which goes by its name or by its number."""
    node, _, argument = name.partition(":")
    spans = []
    for nested in flatten([*model.program.data, *model.program.model]):
        if nested.target.name == node and isinstance(nested.relation, tree.Stochastic):
            call = nested.relation.distribution
            given = match_arguments(model.bound.scope.library.distribution_for(call), call)[0]
            given |= {str(number): each for number, each in enumerate(call.args, 1)}
            check_names([argument], given, f"an argument of {call.name}")
            spans.append(given[argument].span)
    if not spans:
        raise ModelError(f"cannot vary {name}: the model has no ~ for {node}", code=Code.UNDEFINED)
    return spans


def _set_datum(bound: BoundModel, variables: dict[str, Datum], name: str, value: float) -> None:
    """Give one scalar or element a value among the `variables`."""
    if name in variables and variables[name].values.size == 1:
        variables[name] = Datum(np.full_like(variables[name].values, value), ORIGIN)
        return
    memory = bound.graph.memory
    variable = name.partition("[")[0]
    check_names([variable], memory.variables, "a constant of the model")
    cells = cells_named(bound, name)
    if len(cells) > 1:
        message = f"{name} has {len(cells):,} elements: vary one, such as {memory.name(cells[0])}"
        raise ModelError(message, code=Code.SHAPE)
    table = memory.variables[variable].cells
    others = variables[variable].values.reshape(table.shape) if variable in variables else np.nan
    variables[variable] = Datum(np.where(table == cells[0], value, others), ORIGIN)
