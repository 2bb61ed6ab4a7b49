"""One page about a fit, which needs no other file, no network and no script."""

from collections.abc import Iterator, Sequence
from html import escape
from importlib.resources import files
from itertools import groupby
from pathlib import Path

import numpy as np

from bmodel.api.asking.elements import summarise
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.outputs import report_checks
from bmodel.api.outputs.diagram import diagram_of
from bmodel.api.outputs.markup import aside, image, picture, table, tag
from bmodel.api.outputs.plotting import scalar_plots
from bmodel.api.outputs.plotting.fit_plots import plot_of
from bmodel.api.outputs.plotting.requests import Request
from bmodel.api.outputs.repeating import calls_that_repeat
from bmodel.api.results.answer import Answer
from bmodel.api.results.formatting import sizes_text
from bmodel.dsl.predictive.observations import names_of_nodes, roles_of
from bmodel.dsl.quantities.monitors import labelled_names
from bmodel.extras import extra
from bmodel.files import atomic_write, check_output
from bmodel.files.text import AnyPath
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.persistence.recipes import Recipe, file_name
from bmodel.plots.scalars import tiles
from bmodel.runtime.diagnostics.convergence import LARGEST_RHAT

MOST_PANELS = 9  # of each kind of plot
OPEN_ROWS = 40  # of the table of results; the rest are folded away
FINGERPRINT_DIGITS = 12
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"  # on what a browser loads
CAPTIONS = {
    "intervals": "The median, and the ranges that hold half and 95% of each posterior.",
    "density": "Where the prior is nearly level under the posterior, the data have decided.",
    "pairs": "A narrow band means that the data fix a combination better than its parts.",
    "trace": "The chains should overlap in one level band, with no trend and no long halts.",
    "rank": "If the chains agree, each one's bars stay near its dashed line.",
    "autocorrelation": "The sooner this falls to zero, the more each draw adds.",
}


def check_report(path: AnyPath, inputs: Sequence[object] = ()) -> None:
    """Raise every mistake that shows without a fit. The report must not overwrite the `inputs`."""
    if Path(path).suffix.lower() not in (".html", ".htm"):
        message = f"a report is a web page, so its name must end in .html: not {path}"
        raise ModelError(message, code=Code.FILE)
    extra("matplotlib", "plots")
    check_output(path, inputs)


def write_report(
    fit: FitRecord, path: AnyPath, answers: Sequence[Answer], title: str | None = None
) -> None:
    text = _page(fit, answers, title)
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def _page(fit: FitRecord, answers: Sequence[Answer], title: str | None) -> str:
    recipe = fit.model.recipe.for_sharing(fit.model.unused_data)
    title = escape(str(title or _default_title(fit.model, recipe)))
    counts = f"{fit.counts()}; interrupted" if fit.interrupted else fit.counts()
    contents = {
        "Results": _results(fit, answers),
        "Groups": report_checks.groups(fit),
        "Checks": report_checks.checks(fit),
        "LOO": report_checks.cross_validation(fit),
        "Diagnostics": _diagnostics(fit),
        "Plots": _plots(fit),
        "Model": _model(fit.model, recipe),
        "Plan": [tag("pre", fit.plan().removeprefix("Plan: "))],
        "Repeating": _repeating(fit, recipe),
    }
    sections = {name: text for name, parts in contents.items() if (text := "".join(parts))}
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>",
            f"<style>{files(__package__).joinpath('report.css').read_text()}</style></head><body>",
            f"<h1>{title}</h1>",
            aside(counts),
            _headline(fit),
            f"<nav>{' '.join(f'<a href=#{name}>{name}</a>' for name in sections)}</nav>",
            *(f"<h2 id={name}>{name}</h2>\n{text}" for name, text in sections.items()),
            "</body></html>\n",
        ]
    )


def _default_title(model: ModelRecord, recipe: Recipe) -> str:
    """What the model is of, and its file."""
    outcomes = names_of_nodes(roles_of(model.bound).counted)
    title = f"A model of {listed(outcomes)}" if outcomes else "A Bayesian model"
    return f"{title}: {recipe.path}" if recipe.path else title


def _headline(fit: FitRecord) -> str:
    if not fit.converged:
        return tag("p", "The chains have not converged: do not rely on these figures.", "bad")
    if fit.findings:
        return tag("p", "The chains have converged, but see the warnings.", "bad")
    return tag("p", "The chains have converged.", "good")


def _results(fit: FitRecord, answers: Sequence[Answer]) -> Iterator[str]:
    headings, *rows = summarise(fit).cells()
    variables = [list(own) for _, own in groupby(rows, lambda row: row[0].partition("[")[0])]
    shares = scalar_plots.fair_shares([len(own) for own in variables], OPEN_ROWS)
    shown = [row for own, share in zip(variables, shares, strict=True) for row in own[:share]]
    folded = [row for own, share in zip(variables, shares, strict=True) for row in own[share:]]
    yield table([headings, *shown])
    if folded:
        rest = table([headings, *folded])
        yield f"<details><summary>{len(folded):,} more rows</summary>{rest}</details>"
    yield aside("MCSE is the error of the mean that comes from having only so many draws.")
    if fit.left_out:
        yield aside(f"Not monitored: {sizes_text(fit.left_out)}.")
    if answers:
        yield tag("h3", "Queries")
        yield tag("pre", "\n".join(map(str, answers)))


def _diagnostics(fit: FitRecord) -> Iterator[str]:
    lines = [f"Warning: {text}." for text in fit.warnings]
    rhat, bulk, tail = fit.verdict.diagnostics
    if not np.isnan(rhat).all():
        ess = np.fmin(bulk, tail)
        needed = fit.verdict.needed
        worst = int(np.nanargmax(rhat))
        slowest = int(np.nanargmin(ess / needed))
        lines += [
            f"R-hat compares the chains, and their halves, and is 1 if they agree. The largest is "
            f"{rhat[worst]:.3f}, for {_label_of(fit, worst)}. It should be {LARGEST_RHAT} or less.",
            "The effective sample size (ESS) is how many independent draws would be as precise. "
            f"The lowest is {ess[slowest]:,.0f}, for {_label_of(fit, slowest)}. "
            f"The aim was {needed[slowest]:,.0f}.",
        ]
    if (diverging := fit.statistics().get("diverging")) is not None:
        lines.append(
            f"{diverging.sum():,.0f} of the {diverging.size:,} draws followed a divergent "
            "trajectory. Many would mean that a narrow part of the posterior is visited too rarely."
        )
    yield f"<ul>{''.join(tag('li', line) for line in lines)}</ul>"
    yield aside("These checks are of the computation, not of how well the model fits.")


def _label_of(fit: FitRecord, place: int) -> str:
    """The name to show for one of the quantities that the verdict is on."""
    cells = fit.posterior.monitors.cells
    if place < len(cells):
        return labelled_names(fit.posterior.bound, cells[place : place + 1])[0]
    return fit.verdict.names[place]


def _plots(fit: FitRecord) -> Iterator[str]:
    subjects = scalar_plots.monitored_subjects(fit, MOST_PANELS)
    chosen, remark_on_priors = scalar_plots.with_priors(fit, subjects)
    if note := scalar_plots.note_on_omissions(subjects, len(chosen)):
        yield aside(f"In the plots with a panel for each scalar, {note}")
    if not chosen:
        return
    for kind, caption in CAPTIONS.items():
        if kind == "pairs" and sum(not scalar.constant for scalar in chosen) < 2:
            continue
        yield tag("h3", kind.capitalize())
        yield aside(f"{caption} {remark_on_priors}" if kind == "density" else caption)
        if kind in ("intervals", "pairs"):
            drawn = picture(plot_of(fit, Request(kind)), f"{kind} of the monitored nodes")
            yield f"<div class=whole>{drawn}</div>"
        else:
            # Separate pictures flow into as many columns as the screen has room for.
            plots = zip(tiles(kind, chosen), chosen, strict=True)
            panels = (picture(plot, f"{kind} of {x.label}") for plot, x in plots)
            yield f"<div class=panels>{''.join(panels)}</div>"


def _model(model: ModelRecord, recipe: Recipe) -> Iterator[str]:
    text = recipe.text
    for each in reversed(model.program.imports):  # the folders are not for others' eyes
        text = f'{text[: each.span.start]}import "{file_name(each.path)}"{text[each.span.end :]}'
    yield tag("pre", text.strip("\n"))
    in_text = {each.name for each in model.program.definitions}
    defined = model.bound.scope.library.own
    if imported := [each.syntax.span.text for name, each in defined.items() if name not in in_text]:
        yield tag("p", "It also has these definitions.")
        yield tag("pre", "\n\n".join(imported))
    yield from _graph(model)
    if recipe.variables:
        rows = [["", "size", "missing", "from"]]
        for name, datum in recipe.variables.items():
            size = " x ".join(map(str, datum.values.shape or [1]))
            rows.append([name, size, f"{np.isnan(datum.values).sum():,}", datum.origin])
        yield tag("h3", "Data")
        yield table(rows, "facts")


def _graph(model: ModelRecord) -> Iterator[str]:
    yield tag("h3", "Graph")
    try:
        drawing = diagram_of(model.program, model.data.variables).picture()
    except ModelError:  # its words may name a folder
        yield aside("The graph could not be drawn.")
        return
    yield f"<p>{image(drawing, 'svg+xml', 'the graph of the model')}</p>"
    yield aside("Shaded nodes are observed, dashed ones computed, and boxes fixed.")


def _repeating(fit: FitRecord, recipe: Recipe) -> Iterator[str]:
    yield from (tag("pre", call, "call") for call in calls_that_repeat(fit, recipe))
    yield from (tag("p", line) for line in fit.history)
    yield tag("p", "With the same versions and kind of processor, the seed gives the same draws.")
    facts = {
        "dialect": recipe.note,
        "fingerprint of model and data": recipe.digest()[:FINGERPRINT_DIGITS],
    }
    yield table([("", ""), *(facts | fit.versions).items()], "facts")
