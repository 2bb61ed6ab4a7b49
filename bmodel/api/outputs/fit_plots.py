"""Choosing the draws that a plot of a fit shows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices, ints
from bmodel.dsl.quantities.monitors import DEVIANCE, element_names, labelled_names
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.extras import extra
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.plots import intervals, scalars
from bmodel.plots.figures import Plot
from bmodel.plots.scalars import Scalar
from bmodel.runtime.approximation.raw_estimates import raw_estimates
from bmodel.runtime.posterior.expressions import cell_draws
from bmodel.runtime.recording import NO_CELLS

if TYPE_CHECKING:
    from bmodel.api.fit import Fit

# Each kind, and how many scalars it shows by default and at the most.
KINDS = dict.fromkeys(scalars.PAINTERS, (12, 120)) | {
    "intervals": (10_000, 100_000),
    "shrinkage": (10_000, 100_000),
    "pairs": (5, 12),
}
MOST_GROUPS = 20


@dataclass(frozen=True)
class Group:
    """Some `elements`, in C order, of a variable or an expression that has `size` in all."""

    name: str
    scalars: list[Scalar]
    size: int
    cells: Ints
    elements: Ints


def check_plot(bound: Bound, kind: str, texts: Sequence[str], most: int | None = None) -> None:
    """Raise every mistake that shows without draws."""
    if not isinstance(kind, str) or kind not in KINDS:
        raise ModelError(
            f"there is no plot called {kind}.{did_you_mean(str(kind), KINDS)}",
            hint=f"The kinds are {', '.join(KINDS)}.",
        )
    if most is not None and not (isinstance(most, int | np.integer) and 0 < most <= KINDS[kind][1]):
        raise ModelError(f"most must be a whole number from 1 to {KINDS[kind][1]:,}, not {most!r}")
    found = add_expressions(
        bound, [parse_text(text) for text in texts if text != DEVIANCE], holes=True
    ).cells
    if kind == "shrinkage" and (len(found) not in (1, 2) or found[0].shape != found[-1].shape):
        hint = "Name the effects, as in theta. Raw estimates of the same shape may follow: y / n."
        raise ModelError("shrinkage needs one expression, or two of the same shape", hint=hint)
    extra("matplotlib", "plots")


def shares(sizes: Sequence[int], most: int) -> list[int]:
    """Groups take turns, so that a large one cannot crowd out the rest."""
    turns = concat_indices(np.arange(min(size, most)) for size in sizes)
    owners = np.repeat(np.arange(len(sizes)), np.minimum(ints(sizes), most))
    taken = owners[np.argsort(turns, kind="stable")[:most]]
    return list(np.bincount(taken, minlength=len(sizes)))


def monitored(fit: "Fit", most: int, constants: bool = False) -> list[Group]:
    """Where not all can be shown, any that have not converged are."""
    run, names, places = fit.posterior, fit.names, dict[str, list[int]]()
    moving = ~np.isnan(fit.verdict.diagnostics.bulk[: len(names)])
    for place in np.flatnonzero(moving | constants | ~moving.any()).tolist():
        places.setdefault(names[place].partition("[")[0], []).append(place)
    urgency = np.where(fit.verdict.failing, -fit.verdict.shortfall, 0)
    ranked = sorted(places, key=lambda name: urgency[places[name]].min())
    counts = dict(zip(ranked, shares([len(places[name]) for name in ranked], most), strict=True))
    groups = []
    for name, own in places.items():
        shown = np.sort(ints(sorted(own, key=urgency.__getitem__)[: counts[name]]))
        if not (variable := run.bound.graph.memory.variables.get(name)):
            found = [Scalar(names[place], fit[names[place]]) for place in shown]
            groups.append(Group(name, found, len(own), NO_CELLS, NO_CELLS))
            continue
        cells = run.monitors.cells[shown]
        found = list(map(Scalar, labelled_names(run.bound, cells), run.draws.columns(shown)))
        elements = variable.cells.ravel().argsort()[cells - variable.start]
        groups.append(Group(name, found, len(own), cells, elements))
    return groups


def deviance(fit: "Fit") -> Group:
    return Group(DEVIANCE, [Scalar(DEVIANCE, fit[DEVIANCE])], 1, NO_CELLS, NO_CELLS)


def asked_for(fit: "Fit", texts: Sequence[str], most: int) -> list[Group]:
    """Only the elements that will be shown are derived, and all of them jointly."""
    run, model = fit.posterior.scratch(), fit.posterior.bound.graph.memory
    built_in = DEVIANCE in texts and DEVIANCE not in model.variables
    texts = [text for text in texts if not (built_in and text == DEVIANCE)]
    found = add_expressions(
        run.bound, [parse_text(text) for text in texts], run.scope(), holes=True
    )
    undefined = found.memory.known & np.isnan(found.memory.values)
    defined = [np.flatnonzero(~undefined[each.ravel()]) for each in found.cells]
    shown = [own[:n] for own, n in zip(defined, shares(list(map(len, defined)), most), strict=True)]
    cells = [each.ravel()[own] for each, own in zip(found.cells, shown, strict=True)]
    draws, groups = cell_draws(run, concat_indices(cells), found.steps), []
    stride, rows = 1 if draws.shape[2] == fit.draws else run.draws.stride, iter(draws)
    for k, text in enumerate(texts):
        labels = element_names(run.bound, parse_text(text), found.cells[k], shown[k])
        own = [Scalar(label, next(rows), stride) for label in labels]
        groups.append(Group(text, own, len(defined[k]), cells[k], shown[k]))
    return [*groups, deviance(fit)] if built_in else groups


def with_priors(fit: "Fit", groups: Sequence[Group]) -> tuple[list[Scalar], str]:
    """Also say why any is missing."""
    from bmodel.api.outputs.priors import prior_draws

    wanted = {group.name: group.elements for group in groups if len(group.elements)}
    try:
        priors = prior_draws(fit, wanted)
        note = "An improper prior is not drawn." * (len(priors) < len(wanted))
    except ModelError as error:
        priors, note = {}, f"No prior is drawn: {error.message}."
    return [
        replace(x, prior=priors[group.name][k]) if group.name in priors else x
        for group in groups
        for k, x in enumerate(group.scalars)
    ], note


def note_on(groups: Sequence[Group], shown: int) -> str:
    total = sum(group.size for group in groups)
    return f"{shown:,} of {total:,} are shown." * (shown < total)


def shrinkage_plot(fit: "Fit", texts: Sequence[str], most: int) -> Plot:
    own, *given = asked_for(fit, texts, most * len(texts))
    if not own.scalars or any(each.size != own.size for each in given):
        raise ModelError(f"{' and '.join(texts)} must be defined, and in the same elements")
    draws = np.array([x.draws for x in (given[0] if given else own).scalars])
    raw: Floats = (
        np.median(draws, axis=(1, 2))
        if given
        else raw_estimates(fit.posterior, own.cells, draws, own.name)
    )
    of = given[0].name if given else "own data alone"
    return intervals.shrinkage(own.name, own.scalars, raw, of, note_on([own], len(raw)))


def plot_of(fit: "Fit", kind: str, texts: Sequence[str], most: int | None = None) -> Plot:
    check_plot(fit.posterior.bound, kind, texts, most)
    fitting = int(fit.posterior.settings.max_memory / (24 * fit.chains * fit.draws))
    most = most or min(KINDS[kind][0], max(fitting, intervals.MOST_ROWS))
    if kind == "shrinkage":
        return shrinkage_plot(fit, texts, most)
    groups = asked_for(fit, texts, most) if texts else monitored(fit, most, kind == "intervals")
    if not (chosen := [x for group in groups for x in group.scalars]):
        raise ModelError("there is nothing to plot", hint="Name a node or an expression.")
    if kind == "intervals":
        parts = [(group.name, group.scalars) for group in groups if group.scalars]
        # What is named together is to be compared, and many scales would make a strip of rulers.
        if len(chosen) <= intervals.MOST_ROWS and (texts or len(parts) > MOST_GROUPS):
            parts = [("", chosen)]
        parts = parts[:MOST_GROUPS]
        return intervals.intervals(parts, note_on(groups, sum(len(own) for _, own in parts)))
    if kind != "pairs":
        chosen, remark = with_priors(fit, groups) if kind == "density" else (chosen, "")
        return scalars.each_scalar(kind, chosen, f"{note_on(groups, len(chosen))} {remark}".strip())
    if len(chosen := [x for x in chosen if not x.constant]) < 2:
        raise ModelError("pairs needs two or more scalars that vary")
    stride = max(x.stride for x in chosen)
    level = [x.draws[:, :: stride // x.stride] for x in chosen]
    count = min(each.shape[1] for each in level)
    chosen = [Scalar(x.label, own[:, -count:]) for x, own in zip(chosen, level, strict=True)]
    diverging = fit.posterior.draws.diverging[:, ::stride][:, -count:]
    return scalars.pairs(chosen, diverging, note_on(groups, len(chosen)))
