"""One page about a fit, which needs no other file, no network and no script."""

import shlex
from base64 import b64encode
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from html import escape
from importlib.resources import files
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bmodel.api.outputs import fit_plots as plotting
from bmodel.api.results.answer import Answer
from bmodel.api.results.summary import html_table, sizes_text
from bmodel.dsl.quantities.monitors import labelled_names
from bmodel.extras import extra
from bmodel.files import atomic_write, check_output
from bmodel.files.text import AnyPath
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.persistence.recipes import Recipe
from bmodel.persistence.snapshots import TYPED, file_name, without_paths
from bmodel.plots.figures import Plot
from bmodel.plots.scalars import each_scalar
from bmodel.runtime.diagnostics.convergence import LARGEST_RHAT
from bmodel.runtime.settings import Settings

if TYPE_CHECKING:
    from bmodel.api.fit import Fit
    from bmodel.api.model import Model

MOST_PANELS, OPEN_ROWS = 9, 40
POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
CAPTIONS = {
    "intervals": "The median, and the ranges that hold half and 95% of each posterior.",
    "density": "Where the prior is nearly level under the posterior, the data have decided.",
    "pairs": "A narrow band means that the data fix a combination better than its parts.",
    "trace": "The chains should overlap in one level band, with no trend and no long halts.",
    "rank": "If the chains agree, each one's bars stay near its dashed line.",
    "autocorrelation": "The sooner this falls to zero, the more each draw adds.",
}


def check_report(path: AnyPath, inputs: Sequence[object] = ()) -> None:
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise ModelError(f"a report is a web page, so its name must end in .html: not {path}")
    extra("matplotlib", "plots")
    check_output(path, inputs)


def tag(name: str, text: object, style: str = "") -> str:
    return f"<{name}{f' class={style}' * bool(style)}>{escape(str(text))}</{name}>"


def image(content: bytes, kind: str, text: str, width: str = "") -> str:
    source = f"data:image/{kind};base64,{b64encode(content).decode()}"
    return f'<img src="{source}" alt="{escape(text)}"{width}>'


def picture(plot: Plot, text: str) -> str:
    width = round(96 * plot.figure.get_figwidth())
    return image(plot.picture(dpi=160), "png", text, f" width={width}")


def table(rows: Sequence[Sequence[str]], style: str = "") -> str:
    return f'<div class="wide {style}">{html_table(rows)}</div>'


def diagnostics(fit: "Fit") -> Iterator[str]:
    verdict, run = fit.verdict, fit.posterior
    rhat, ess = verdict.diagnostics.rhat, np.fmin(*verdict.diagnostics[1:])
    lines = [f"Warning: {each}." for each in fit.warnings]
    if not np.isnan(rhat).all():
        worst, least = np.nanargmax(rhat), np.nanargmin(ess / verdict.needed)
        slow, apart = (
            [*labelled_names(run.bound, run.monitors.cells[k : k + 1]), verdict.names[k]][0]
            for k in (least, worst)
        )
        lines += [
            f"R-hat compares the chains, and their halves, and is 1 if they agree. The largest is "
            f"{rhat[worst]:.3f}, for {apart}. It should be {LARGEST_RHAT} or less.",
            "The effective sample size (ESS) is how many independent draws would be as precise. "
            f"The lowest is {ess[least]:,.0f}, for {slow}. "
            f"The aim was {verdict.needed[least]:,.0f}.",
        ]
    if (marks := fit._statistics().get("diverging")) is not None:
        lines.append(
            f"{marks.sum():,.0f} of the {marks.size:,} draws followed a divergent trajectory. "
            "Many would mean that a narrow part of the posterior is visited too rarely."
        )
    yield f"<ul>{''.join(tag('li', line) for line in lines)}</ul>"
    yield tag("p", "These checks are of the computation, not of how well the model fits.", "aside")


def results(fit: "Fit", answers: Sequence[Answer]) -> Iterator[str]:
    head, *rows = fit.summary().cells()
    variables = [list(own) for _, own in groupby(rows, lambda row: row[0].partition("[")[0])]
    parts = list(zip(variables, plotting.shares(list(map(len, variables)), OPEN_ROWS), strict=True))
    yield table([head, *(row for own, count in parts for row in own[:count])])
    if rest := [row for own, count in parts for row in own[count:]]:
        yield f"<details><summary>{len(rest):,} more rows</summary>{table([head, *rest])}</details>"
    yield tag(
        "p", "MCSE is the error of the mean that comes from having only so many draws.", "aside"
    )
    if sizes := sizes_text(fit.left_out):
        yield tag("p", f"Not monitored: {sizes}.", "aside")
    if answers:
        yield tag("h3", "Queries") + tag("pre", "\n".join(map(str, answers)))


def plots(fit: "Fit") -> Iterator[str]:
    """A picture for each panel lets them flow into as many columns as the screen has room for."""
    groups = plotting.monitored(fit, MOST_PANELS)
    chosen, remark = plotting.with_priors(fit, groups)
    if note := plotting.note_on(groups, len(chosen)):
        yield tag("p", f"In the plots with a panel for each scalar, {note}", "aside")
    for kind, caption in CAPTIONS.items() if chosen else ():
        if kind in ("intervals", "pairs"):
            if kind == "pairs" and sum(not x.constant for x in chosen) < 2:
                continue
            style, shown = "whole", [picture(fit.plot(kind), f"{kind} of the monitored nodes")]
        else:
            style = "panels"
            shown = [picture(each_scalar(kind, [x]), f"{kind} of {x.label}") for x in chosen]
        yield tag("h3", kind.capitalize()) + tag(
            "p", caption + f" {remark}" * (kind == "density"), "aside"
        )
        yield f"<div class={style}>{''.join(shown)}</div>"


def model_section(model: "Model") -> Iterator[str]:
    text, recipe = model.text, without_paths(model)
    for each in reversed(model.program.imports):
        text = f'{text[: each.span.start]}import "{file_name(each.path)}"{text[each.span.end :]}'
    yield tag("pre", text.strip("\n"))
    own = {each.name for each in model.program.definitions}
    defined = model.bound.scope.library.own
    if imported := [each.syntax.span.text for name, each in defined.items() if name not in own]:
        yield tag("p", "It also has these definitions.") + tag("pre", "\n\n".join(imported))
    yield tag("h3", "Graph")
    diagram = model.graph()
    try:
        yield f"<p>{image(diagram.picture(), 'svg+xml', 'the graph of the model')}</p>"
        yield tag("p", "Shaded nodes are observed, dashed ones computed, and boxes fixed.", "aside")
    except ModelError as error:
        reason = "Graphviz could not draw it" if "did not" in error.message else error.message
        yield tag("p", f"The graph is not drawn here: {reason}. This is its text in DOT.")
        yield tag("pre", diagram.dot)
    if data := recipe.variables:
        rows = [
            [
                name,
                " x ".join(map(str, x.values.shape or [1])),
                f"{np.isnan(x.values).sum():,}",
                x.origin,
            ]
            for name, x in data.items()
        ]
        yield tag("h3", "Data") + table([["", "size", "missing", "from"], *rows], "facts")


def options_of(fit: "Fit") -> dict[str, Any]:
    """The keywords of `sample` that bear on the draws and were not at their defaults."""
    given, usual = (
        asdict(fit.posterior.settings),
        asdict(Settings(seed=0, cores=fit.posterior.settings.cores)),
    )
    options = {"seed": fit.seed} | {key: x for key, x in given.items() if x != usual[key]}
    if (monitor := fit._sampling.get("monitor")) is not None:
        options["monitor"] = [monitor] if isinstance(monitor, str) else list(monitor)
    return options


def command_line(recipe: Recipe, sources: list[str], options: dict[str, Any]) -> str:
    flags: dict[str, Any] = {
        "data": sources,
        "dialect": [recipe.dialect] * recipe.certain,
        **options,
    }
    flags["sampler"] = [f"{node}={name}" for node, name in flags.pop("samplers", {}).items()]
    if "max_memory" in flags:
        flags["max_memory"] /= 1e9
    words = (
        word
        for key, values in flags.items()
        for value in (values if isinstance(values, list) else [values])
        for word in (f"--{key.replace('_', '-')}", str(value))
    )
    return shlex.join(["bmodel", "run", str(recipe.path), *words])


def repeating(fit: "Fit") -> Iterator[str]:
    recipe, options = without_paths(fit.model), options_of(fit)
    origins = {name: datum.origin for name, datum in recipe.variables.items()}
    # A value that was typed is data too, and is not shown.
    sources = list(dict.fromkeys(f"{k}=..." if x == TYPED else x for k, x in origins.items()))
    in_files = not any(each.startswith("the ") for each in sources)
    seeded = any(isinstance(n, tree.Stochastic) for n in tree.walk(*fit.model.program.data))
    if recipe.path and in_files and (recipe.seed == fit.seed or not seeded):
        yield tag("pre", command_line(recipe, sources, options), "call")
    arguments = [
        f"load({recipe.path!r}" if recipe.path else "Model(text",
        repr(sources) if in_files else "data",
        *[f"dialect={recipe.dialect!r}"] * recipe.certain,
        *[f"seed={recipe.seed}"] * seeded,
    ]
    keywords = ", ".join(f"{key}={value!r}" for key, value in options.items())
    yield tag(
        "pre", f"model = bmodel.{', '.join(arguments)})\nfit = model.sample({keywords})", "call"
    )
    yield from (tag("p", line) for line in fit._history)
    yield tag("p", "With the same versions and kind of processor, the seed gives the same draws.")
    facts = {"dialect": recipe.note, "fingerprint of model and data": recipe.digest()[:12]}
    yield table([["", ""], *map(list, (facts | fit._versions).items())], "facts")


def page(fit: "Fit", answers: Sequence[Answer]) -> str:
    title = escape(without_paths(fit.model).path or "A Bayesian model")
    if fit.converged:
        headline = "The chains have converged" + ", but see the warnings" * bool(fit.warnings)
    else:
        headline = "The chains have not converged: do not rely on these figures"
    sections = {
        "Results": results(fit, answers),
        "Diagnostics": diagnostics(fit),
        "Plots": plots(fit),
        "Model": model_section(fit.model),
        "Plan": [tag("pre", fit._plan().removeprefix("Plan: "))],
        "Repeating": repeating(fit),
    }
    return "\n".join(
        [
            '<!doctype html><html lang="en"><head><meta charset="utf-8">',
            f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{title}</title>",
            f"<style>{files(__package__).joinpath('report.css').read_text()}</style></head><body>",
            f"<h1>{title}</h1>",
            tag("p", fit._counts() + "; interrupted" * fit.interrupted, "aside"),
            tag("p", f"{headline}.", "good" if fit.converged and not fit.warnings else "bad"),
            f"<nav>{' '.join(f'<a href=#{name}>{name}</a>' for name in sections)}</nav>",
            *(f"<h2 id={name}>{name}</h2>\n{''.join(parts)}" for name, parts in sections.items()),
            "</body></html>\n",
        ]
    )


def write_report(fit: "Fit", path: AnyPath, answers: Sequence[Answer]) -> None:
    text = page(fit, answers)
    with atomic_write(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")
