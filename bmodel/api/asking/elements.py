"""The scalars of any expression in a fit, each with its name, and their summary."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bmodel.api.asking.lookup import draws_of
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.results.summary import Row, Summary, summary_rows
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


def summarise(fit: FitRecord, *expressions: str) -> Summary:
    """The table of the expressions, or else of the monitored scalars."""
    if expressions:
        return _summarise_expressions(fit, expressions)
    rows = summary_rows(fit.names, fit.posterior.draws.columns(), fit.verdict.diagnostics)
    for exact in fit.exact_rows:
        rows[exact.name] |= exact.figures
    forms = {exact.name: exact.form for exact in fit.exact_rows}
    return Summary(rows, fit.labels, forms, fit.left_out, more=partial(summarise, fit))


def _summarise_expressions(fit: FitRecord, expressions: Sequence[str]) -> Summary:
    """The table of some expressions. A monitored scalar keeps its own row, which may be exact."""
    monitored = summarise(fit)
    rows: dict[str, Row] = {}
    labels: dict[str, str] = {}
    for text in expressions:
        if elements := elements_of(fit, text):
            draws = np.stack([each.draws for each in elements])
            rows |= summary_rows([each.name for each in elements], draws, diagnose(draws))
            labels |= {each.name: each.label for each in elements}
    rows |= {name: monitored.rows[name] for name in rows if name in monitored.rows}
    forms = {name: form for name, form in monitored.forms.items() if name in rows}
    return Summary(rows, labels, forms)
