"""The scalars of any expression in a fit, each with its name, and their summary."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bmodel.api.asking.lookup import draws_of
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.results.coordinates import columns_of, coordinates_of, expression_axes
from bmodel.api.results.levels import Level
from bmodel.api.results.summary import QUANTILES, Row, Summary, summary_quantiles, summary_rows
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.monitors import element_names
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.runtime.posterior.expressions import expression_draws
from bmodel.runtime.statistics.mixing import diagnose


class Element(NamedTuple):
    """One scalar of a variable or of an expression."""

    name: str
    label: str  # the name as it is shown, where an index stands for text
    draws: Floats  # (chains, draws)


def elements_of(fit: FitRecord, text: str) -> list[Element]:
    """Those elements of an expression that are defined."""
    if text in fit.names:
        return [Element(text, fit.labels.get(text, text), draws_of(fit, text))]
    bound = fit.posterior.bound
    expression = parse_text(text)
    lowered = add_expressions(bound, [expression], holes=True)
    cells = lowered.cells[0]
    undefined = lowered.memory.known & np.isnan(lowered.memory.values)
    defined = np.flatnonzero(~undefined[cells.ravel()])
    names = element_names(bound, expression, cells, defined, False)
    labels = element_names(bound, expression, cells, defined, True)
    draws = expression_draws(fit.posterior, [expression])[0]
    columns = draws.reshape(*draws.shape[:2], -1).transpose(2, 0, 1)[defined]
    return list(map(Element, names, labels, columns))


def long_draws(fit: FitRecord) -> Any:
    """A pandas frame with a row for each draw of each monitored scalar."""
    from bmodel.api.results.draws import long_frame

    labels = columns_of([coordinates_of(name, fit.axes) for name in fit.names])
    return long_frame(labels, fit.posterior.draws.columns())


def summarise(fit: FitRecord, *expressions: str, level: Level = None) -> Summary:
    """The table of the expressions, or else of the monitored scalars."""
    if expressions:
        return _summarise_expressions(fit, expressions, level)
    quantiles = summary_quantiles(level)
    draws = fit.posterior.draws.columns()
    rows = summary_rows(fit.names, draws, fit.verdict.diagnostics, quantiles)
    exact_rows = fit.exact_rows if quantiles == QUANTILES else fit.exact_rows_at(quantiles)
    for exact in exact_rows:
        rows[exact.name] |= exact.figures
    return Summary(
        rows,
        fit.labels,
        forms={exact.name: exact.form for exact in exact_rows},
        left_out=fit.left_out,
        more=partial(summarise, fit, level=level),
        axes=fit.axes,
        notes=(f"Dates: {fit.model.note_on_dates}.",) if fit.model.epoch else (),
    )


def _summarise_expressions(fit: FitRecord, expressions: Sequence[str], level: Level) -> Summary:
    """The table of some expressions. A monitored scalar keeps its own row, which may be exact."""
    monitored = summarise(fit, level=level)
    rows: dict[str, Row] = {}
    labels: dict[str, str] = {}
    axes = dict(fit.axes)
    for text in expressions:
        if elements := elements_of(fit, text):
            names = [each.name for each in elements]
            draws = np.stack([each.draws for each in elements])
            rows |= summary_rows(names, draws, diagnose(draws), summary_quantiles(level))
            labels |= {each.name: each.label for each in elements}
            stem, _, indices = names[0].rpartition("[")
            if len(names) > 1 and stem not in axes:
                rank = indices.count(",") + 1
                axes[stem] = expression_axes(fit.posterior.bound, parse_text(text), rank)
    rows |= {name: monitored.rows[name] for name in rows if name in monitored.rows}
    forms = {name: form for name, form in monitored.forms.items() if name in rows}
    return Summary(rows, labels, forms, axes=axes, notes=monitored.notes)
