"""The working behind a fit: each full conditional, any closed forms, and the plan."""

from dataclasses import replace
from itertools import islice

from bmodel.api.inference.fit_record import FitRecord
from bmodel.dsl.explain.conditionals import derivations
from bmodel.dsl.explain.documents import as_latex, as_text
from bmodel.dsl.reductions.forward import draw_forward
from bmodel.dsl.reductions.pipeline import UNROLLED
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.grammar.errors import Code, ModelError

FORMATS = {"text": as_text, "latex": as_latex}
MOST_DERIVATIONS = 100
MOST_FORMS = 20  # scalars whose closed forms are listed


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise ModelError(f"format must be {' or '.join(FORMATS)}, not {format!r}", code=Code.OPTION)


def explain_fit(fit: FitRecord, format: str) -> str:
    """The working as a document in one of `FORMATS`."""
    check_format(format)
    bound = fit.posterior.bound
    graph = simplify(draw_forward(replace(bound.graph, memory=bound.graph.memory.copy())), UNROLLED)
    worked_out = list(islice(derivations(bound, graph), MOST_DERIVATIONS))
    paragraphs = []
    if len(worked_out) == MOST_DERIVATIONS:
        paragraphs.append(f"Only the first {MOST_DERIVATIONS} relations are worked out.")
    if fit.exact_rows:
        width = max(len(row.name) for row in fit.exact_rows)
        lines = (f"  {row.name:{width}}  {row.form}" for row in fit.exact_rows[:MOST_FORMS])
        paragraphs.append("\n".join(["Exact posterior:", "", *lines]))
    paragraphs.append(fit.plan())
    return FORMATS[format](worked_out, "\n\n".join(paragraphs))
