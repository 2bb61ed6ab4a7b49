"""The working behind a fit: each full conditional, any closed forms, and the plan."""

from dataclasses import replace
from itertools import islice

from bmodel.dsl.explain.conditionals import derivations
from bmodel.dsl.explain.documents import as_latex, as_text
from bmodel.dsl.reductions.forward import draw_forward
from bmodel.dsl.reductions.pipeline import UNROLLED
from bmodel.dsl.simplify.normal_form import simplify
from bmodel.grammar.errors import ModelError
from bmodel.runtime.posterior.posterior import Posterior

FORMATS = {"text": as_text, "latex": as_latex}
MOST_DERIVATIONS, MOST_FORMS = 100, 20


def check_format(format: str) -> None:
    if format not in FORMATS:
        raise ModelError(f"format must be {' or '.join(FORMATS)}, not {format!r}")


def explained(run: Posterior, forms: dict[str, str], plan: str, format: str) -> str:
    check_format(format)
    model = run.bound.graph
    graph = simplify(draw_forward(replace(model, memory=model.memory.copy())), UNROLLED)
    found = list(islice(derivations(run.bound, graph), MOST_DERIVATIONS))
    parts = [f"Only the first {MOST_DERIVATIONS} relations are worked out."] * (
        len(found) == MOST_DERIVATIONS
    )
    if forms:
        width = max(map(len, forms))
        lines = (f"  {name:{width}}  {form}" for name, form in islice(forms.items(), MOST_FORMS))
        parts.append("\n".join(["Exact posterior:", "", *lines]))
    return FORMATS[format](found, "\n\n".join([*parts, plan]))
