"""The scalars of any expression in a fit, by name."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bmodel.api.results.summary import Row, Summary, summary_rows
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.monitors import element_names
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.runtime.statistics.mixing import diagnose

if TYPE_CHECKING:
    from bmodel.api.fit import Fit


class Element(NamedTuple):
    """`label` is the name as it is shown. The draws are (chains, draws)."""

    name: str
    label: str
    draws: Floats


def elements_of(fit: "Fit", text: str) -> list[Element]:
    """Those that are defined."""
    if text in fit.names:
        return [Element(text, fit._labels.get(text, text), fit[text])]
    bound, node = fit.posterior.bound, parse_text(text)
    found = add_expressions(bound, [node], holes=True)
    cells, memory = found.cells[0], found.memory
    chosen = np.flatnonzero(~(memory.known & np.isnan(memory.values))[cells.ravel()])
    names, labels = (element_names(bound, node, cells, chosen, each) for each in (False, True))
    draws = fit.derive(text)
    columns = draws.reshape(*draws.shape[:2], -1).transpose(2, 0, 1)[chosen]
    return list(map(Element, names, labels, columns))


def summary_of(fit: "Fit", texts: Sequence[str]) -> Summary:
    """A monitored scalar keeps its own row, which may be exact."""
    whole, rows, labels = fit.summary(), dict[str, Row](), dict[str, str]()
    for elements in filter(None, (elements_of(fit, text) for text in texts)):
        draws = np.stack([each.draws for each in elements])
        rows |= summary_rows([each.name for each in elements], draws, diagnose(draws))
        labels |= {each.name: each.label for each in elements}
    rows |= {name: whole.rows[name] for name in rows if name in whole.rows}
    return Summary(rows, labels, {name: form for name, form in whole.forms.items() if name in rows})
