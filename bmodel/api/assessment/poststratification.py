"""Predictions for the cells of a population, averaged by its counts within each draw."""

from math import prod

import numpy as np

from bmodel.api.assessment.selection import Selection
from bmodel.api.results.coordinates import Dimension
from bmodel.dsl.binding.data import Datum
from bmodel.dsl.ir.expr import data
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.predictive.grouping import Groups
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import number_text

GROUP = "group"  # the axis of the averages


def checked_weights(name: str, column: Datum, groups: Groups) -> Floats:
    """The weights, which must be counts or shares, with some weight in each group."""
    if column.labels or column.epoch:
        kind = "text" if column.labels else "dates"
        raise ModelError(f"the weights must be numbers, but {name} holds {kind}", code=Code.DATA)
    weights = column.values.ravel()
    if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
        line = "" if column.lines is None else f", line {column.lines[bad[0]]}"
        value = "NA" if np.isnan(weights[bad[0]]) else number_text(weights[bad[0]])
        message = f"{name}[{bad[0] + 1}] is {value} ({column.origin}{line}), which is no weight"
        raise ModelError(message, hint="A weight is a number, 0 or more.", code=Code.VALUE)
    if len(empty := np.flatnonzero(np.bincount(groups.of_row, weights) == 0)):
        where = f" for {groups.titles[empty[0]]}" if groups.columns else ""
        raise ModelError(f"the weights in {name} are all 0{where}", code=Code.VALUE)
    return weights


def add_averages(
    chosen: Selection,
    title: str,
    cells: Ints,
    further_axes: tuple[Dimension, ...],
    weights: Floats,
    groups: Groups,
) -> None:
    """Add each group's weighted mean of the cells, whose first axis runs over the rows.

    The sums are steps of the model, so the draws of the single rows are never stored.
    """
    builder = chosen.builder
    width = prod(cells.shape[1:])
    shares = weights / np.bincount(groups.of_row, weights)[groups.of_row]
    rows = np.flatnonzero(shares)
    terms = builder.memory.read(cells[rows].ravel()) * data(np.repeat(shares[rows], width))
    targets = (groups.of_row[rows, None] * width + np.arange(width)).ravel()
    count = len(groups) * width
    means = builder.store(builder.gather(terms, targets, count), count) + np.arange(count)
    if groups.columns:
        axes = (Dimension(GROUP, groups.titles), *further_axes)
        chosen.add_array(title, means.reshape(len(groups), *cells.shape[1:]), axes)
    else:
        chosen.add_array(title, means.reshape(cells.shape[1:]), further_axes)
