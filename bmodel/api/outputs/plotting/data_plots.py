"""The plots of a fit against its data: which observations each panel has, and what is drawn."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bmodel.api.assessment import pointwise
from bmodel.api.assessment.criteria import check_enough_draws
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.outputs.plotting import binning
from bmodel.api.outputs.plotting.columns import Column, as_categories, column_for, groups_of
from bmodel.api.outputs.plotting.curves import curves_along
from bmodel.api.outputs.plotting.predictions import (
    Predicted,
    loo_pit,
    observed_values,
    predictions,
    thinned_for,
)
from bmodel.api.outputs.plotting.requests import KINDS, Request
from bmodel.dsl.ir.rows import Ints
from bmodel.dsl.predictive.interventions import NoCurve
from bmodel.dsl.predictive.observations import as_list, check_names, names_of_nodes
from bmodel.dsl.predictive.replication import outcomes_of
from bmodel.dsl.predictive.rowwise import has_probabilities
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.plots import replicates, trends
from bmodel.plots.figures import Plot
from bmodel.plots.trends import Trend

MOST_ROWS = 200_000  # of a variable, beyond which a random sample of them is drawn
MOST_OVERLAID = 4  # groups whose curves share a panel
OF_REPLICATES = {"replicates": replicates.draw_replicates, "rootogram": replicates.draw_rootogram}


class Observations:
    """The observations that a request is about. Building it raises what shows without draws."""

    def __init__(self, model: ModelRecord, request: Request) -> None:
        self.request = request
        self.bound = model.bound
        self.outcomes = outcomes_of(model.bound, model.program, self._named(model))
        self.notes: list[str] = []
        self.room = request.most or KINDS[request.kind].default  # for panels
        if request.kind == "curve" and request.x is None:
            hint = "Name it with the option x. The plot called fitted needs none."
            raise ModelError("a curve needs a covariate", hint=hint, code=Code.OPTION)
        self.cells = self._suitable_cells()
        self.names = list(self.cells)[: self.room]
        known = [*self.names, *as_list(request.x), *as_list(request.by)]
        check_names(request.labels or (), known, "shown in this plot")
        if len(self.names) < len(self.cells):
            self.notes.append(f"{len(self.names)} of {len(self.cells):,} variables are shown.")
        if censored := set(self.names) & set(names_of_nodes(self.outcomes.roles.censored)):
            shown = listed(sorted(censored))
            self.notes.append(f"Censored values of {shown} are drawn within their bounds.")

    def _named(self, model: ModelRecord) -> list[str]:
        nodes = model.bound.graph.nodes
        observed = names_of_nodes(
            n for n in nodes if n.observed or n.name in model.bound.scope.data
        )
        if not observed:
            raise ModelError("the model has no observations to draw", code=Code.UNSUPPORTED)
        for text in self.request.texts:
            if not isinstance(text, str) or text not in observed:
                hint = f"Choose from {listed(observed)}. A covariate is named with the option x."
                raise ModelError(f"{text} is not an observed variable", hint=hint, code=Code.OPTION)
        return list(self.request.texts)

    def _suitable_cells(self) -> dict[str, Ints]:
        """Those of each variable that suits the request. One that the user has named must."""
        outcomes = self.outcomes
        signals = names_of_nodes(outcomes.signals)
        names = [
            name for name in outcomes.cells if name in self.bound.scope.data or name in signals
        ]
        if self.request.texts:
            names = list(self.request.texts)
        elif own := [name for name in names if name not in signals]:
            names = own
        found = {}
        errors = []
        for name in names or outcomes.cells:
            try:
                found[name] = self._cells_of(name)
            except ModelError as error:
                errors.append(error)
        if errors and (self.request.texts or not found):
            raise errors[0]
        return found

    def _cells_of(self, name: str) -> Ints:
        """The variable's observations that have a value of x and a group."""
        kind = self.request.kind
        nodes = [node for node in self.outcomes.nodes if node.name == name]
        if not nodes and kind not in OF_REPLICATES:
            message = f"{name} only tells the range of another node, so it has no plot of {kind}"
            raise ModelError(message, hint="Its replicates can be drawn.", code=Code.UNSUPPORTED)
        if kind == "rootogram" and not all(node.distribution.support.whole for node in nodes):
            message = f"a rootogram is for counts, and {name} is continuous"
            raise ModelError(message, hint="Draw its replicates instead.", code=Code.UNSUPPORTED)
        if kind == "calibration" and not has_probabilities(self.bound.graph.memory, nodes):
            message = f"calibration is for successes in trials or for categories, unlike {name}"
            hint = "The plot called pit checks the calibration of any outcome."
            raise ModelError(message, hint=hint, code=Code.UNSUPPORTED)
        cells = self.outcomes.cells[name]
        for text in filter(None, (self.request.x, self.request.by)):
            cells = cells[np.isfinite(column_for(self.bound, text, name, cells).values)]
            if not len(cells):
                raise ModelError(f"{text} has no value where {name} has", code=Code.DATA)
        if self.request.by:
            groups_of(column_for(self.bound, self.request.by, name, cells), "")
        if len(cells) > MOST_ROWS:
            self.notes.append(f"A random {MOST_ROWS:,} of the {len(cells):,} values of {name}.")
            return np.sort(np.random.default_rng(0).choice(cells, MOST_ROWS, replace=False))
        return cells

    @property
    def count(self) -> int:
        return sum(len(self.cells[name]) for name in self.names)

    @property
    def note(self) -> str:
        return " ".join(dict.fromkeys(self.notes))

    def groups(self, name: str, cells: Ints, parts: int = 1) -> dict[str, Ints]:
        """The rows of each panel, by its title. Where not all can be shown, the largest are.

        `parts` is the number of panels that each group needs.
        """
        by = self.request.by
        if by is None:
            return {"": np.arange(len(cells))}
        groups = groups_of(column_for(self.bound, by, name, cells), self.request.label(by))
        most = max(self.room // (len(self.names) * parts), 1)
        if len(groups) > most:
            self.notes.append(f"The {most} largest of the {len(groups):,} groups are shown.")
        largest = set(sorted(groups, key=lambda title: -len(groups[title]))[:most])
        return {title: rows for title, rows in groups.items() if title in largest}

    def predictions(self, fit: FitRecord, with_means: bool = True) -> Iterator[list[Predicted]]:
        """Those of each variable: one, or one for each of its categories."""
        values = observed_values(fit, self.outcomes)
        for name in self.names:
            yield predictions(fit, self.outcomes, name, self.cells[name], values, with_means)

    def axis_label(self, predicted: Predicted) -> str:
        name = self.request.label(predicted.name)
        if self.request.kind == "residuals":
            return f"residual of {name}" + (predicted.category and f" = {predicted.category}")
        if predicted.category:
            return f"share of {name} that is {predicted.category}"
        is_renamed = name != predicted.name
        if predicted.trials is None or is_renamed:
            return name
        return f"share of {name} that is 1" if predicted.is_binary else f"{name} per trial"


def check_data_plot(model: ModelRecord, request: Request) -> None:
    Observations(model, request)


def data_plot(fit: FitRecord, request: Request) -> Plot:
    """One of `DATA_KINDS`."""
    chosen = Observations(fit.model, request)
    if request.kind in OF_REPLICATES:
        return _replicates_plot(fit, chosen)
    if request.kind == "pit":
        return _pit_plot(fit, chosen)
    return _trend_plot(fit, chosen)


def _replicates_plot(fit: FitRecord, chosen: Observations) -> Plot:
    request = chosen.request
    fit = thinned_for(fit, sum(map(len, chosen.outcomes.cells.values())))
    values = observed_values(fit, chosen.outcomes)
    drawn = pointwise.replicates(fit, request.texts, request.fresh)
    parts = []
    for name in chosen.names:
        cells = chosen.cells[name]
        variable = chosen.bound.graph.memory.variables[name]
        elements = variable.cells.ravel().argsort()[cells - variable.start]  # in C order
        own = drawn.pop(name).reshape(-1, variable.size)[:, elements]
        datum = chosen.bound.scope.data.get(name)
        labels = datum.labels if datum else ()
        for title, rows in chosen.groups(name, cells).items():
            observed = values[cells[rows]]
            label = request.label(name)
            parts.append(replicates.Replicated(label, title, observed, own[:, rows], labels))
    if request.fresh:
        chosen.notes.append(f"Drawn anew in each replicate: {listed(as_list(request.fresh))}.")
    return replicates.replicated_plot(OF_REPLICATES[request.kind], parts, chosen.note)


def _pit_plot(fit: FitRecord, chosen: Observations) -> Plot:
    check_enough_draws(fit.posterior)
    fit = thinned_for(fit, chosen.count)
    pits = {}
    unreliable = 0
    for (predicted,) in chosen.predictions(fit, with_means=False):
        places, doubtful = loo_pit(fit, chosen.outcomes, predicted)
        unreliable += doubtful
        name = chosen.request.label(predicted.name)
        for title, rows in chosen.groups(predicted.name, predicted.cells).items():
            pits[f"{name}: {title}" if title else name] = places[rows]
    if unreliable:
        chosen.notes.append(f"Pareto k is high for {unreliable:,} of {chosen.count:,} values.")
    return replicates.pit_plot(pits, chosen.note)


def _across(chosen: Observations, predicted: Predicted) -> Column:
    """What goes along the horizontal axis."""
    request = chosen.request
    if request.x is not None:
        column = column_for(chosen.bound, request.x, predicted.name, predicted.cells)
        return as_categories(chosen.bound, column)
    if request.kind == "fitted":
        start = chosen.bound.graph.memory.variables[predicted.name].start
        return Column("observation", (predicted.cells - start + 1).astype(float))
    text = "fitted value" if predicted.trials is None else "fitted probability"
    return Column(text, predicted.fitted / predicted.sizes)


def _trend_plot(fit: FitRecord, chosen: Observations) -> Plot:
    request = chosen.request
    level = request.coverage
    make = {"residuals": binning.residual_trend, "calibration": binning.calibration_trend}.get(
        request.kind, binning.fitted_trend
    )
    panels = []
    curved = 0
    for parts in chosen.predictions(thinned_for(fit, chosen.count)):
        first = parts[0]
        groups = chosen.groups(first.name, first.cells, len(parts))
        curves = _curves(fit, chosen, first, list(groups.values()))
        for predicted in parts:
            x = _across(chosen, predicted)
            ylabel = chosen.axis_label(predicted)
            for place, (title, rows) in enumerate(groups.items()):
                blank = curves[predicted.category][place] if curves else Trend("", "", "")
                trend = replace(
                    blank,
                    title=title,
                    xlabel=request.label(x.text),
                    ylabel=ylabel,
                    ticks=x.labels,
                    epoch=x.epoch,
                )
                own = predicted.take(rows), x.take(rows)
                panels.append(
                    binning.with_data(trend, *own) if curves else make(trend, *own, level)
                )
                curved += bool(curves)
    is_one_outcome = len({trend.ylabel for trend in panels}) == 1
    if request.by and is_one_outcome and curved == len(panels) <= MOST_OVERLAID:
        return trends.overlaid_plot(panels, chosen.note)
    slope = {"residuals": 0, "calibration": 1}.get(request.kind)
    return trends.trend_plot(panels, chosen.note, slope)


def _curves(
    fit: FitRecord, chosen: Observations, predicted: Predicted, groups: list[Ints]
) -> dict[str, list[Trend]]:
    """The curves, if they are asked for and the covariate can be moved alone. A note says which."""
    request = chosen.request
    if request.kind != "curve" or (x := _across(chosen, predicted)).labels:
        return {}
    try:
        curves = curves_along(
            fit, chosen.outcomes, predicted.name, predicted.cells, x, groups, request.coverage
        )
    except NoCurve as reason:
        chosen.notes.append(f"These are the rows' own fitted values, as {reason}.")
        return {}
    chosen.notes.append(f"Averaged over the rows, with all but {request.label(x.text)} as it is.")
    return curves
