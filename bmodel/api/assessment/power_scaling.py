"""Sensitivity to a power of the prior or of the likelihood (Kallioinen et al., 2024)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from bmodel.api.assessment.criteria import FEWEST_DRAWS, smoother
from bmodel.api.assessment.draws import Selection
from bmodel.api.fit import Fit
from bmodel.api.results.table import Table
from bmodel.dsl.ir.expr import ZERO
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.dsl.predictive.grafting import graft
from bmodel.dsl.predictive.observations import (
    Names,
    as_list,
    check_names,
    names_of_nodes,
    rows_reading,
)
from bmodel.dsl.predictive.pointwise import Likelihood, likelihood_of
from bmodel.dsl.quantities.deviance import row_densities
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.log_likelihoods import most_for, shape_of
from bmodel.runtime.statistics.mixing import varies

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot

NUDGE, NOTABLE = 1.01, 0.05
POWERS = np.array([0.8, 0.9, 1, 1.1, 1.25])
DIAGNOSES = {(True, True): "prior-data conflict", (True, False): "strong prior, weak likelihood"}


@dataclass(repr=False, eq=False, kw_only=True)
class PowerScaling(Table):
    """`shifts` has each quantity's change of mean, in sds, as (prior or likelihood, `powers`)."""

    powers: Floats
    shifts: dict[str, Floats]

    formats: ClassVar[dict[str, str]] = {"prior": ".3f", "likelihood": ".3f"}

    def plot(self) -> "Plot":
        from bmodel.plots.sensitivity import power_plot

        return power_plot(self.powers, self.labelled(self.shifts))


def priors_in(fit: Fit, found: Likelihood, names: Names) -> list[Node]:
    """By default the top of the model. A hierarchy's inner levels belong to the model itself."""
    graph, informed = (
        found.bound.graph,
        found.bound.graph.mask(fit.posterior.reductions.plain.state),
    )
    informed[found.heads] = False
    nodes = [part for node in graph.nodes for part in node.where(informed[node.first])]
    no_priors = {*found.summed, *found.variables, *names_of_nodes(found.roles.covariates)}
    nodes = [node for node in nodes if node.name not in no_priors]
    if names:
        check_names(as_list(names), names_of_nodes(nodes), "a parameter that the data bear on")
        return [node for node in nodes if node.name in as_list(names)]
    inner = {
        node.name
        for node in nodes
        if node.frame.counters and rows_reading(node, ~graph.memory.known).any()
    }
    return [node for node in nodes if node.name not in inner]


def weights_at(logs: Floats, power: float) -> Floats:
    """Smoothed by ArviZ, unless the weights take too few values to have a tail."""
    weights = (power - 1) * (logs - logs.mean())
    if power != 1 and len(np.unique(logs.round(9))) > logs.size / 5:
        smoothed = smoother().power_scale_lw(logs, alpha=power, axis=(0, 1))
        weights = smoothed if np.isfinite(smoothed).all() else weights
    weights = np.exp(weights - weights.max())
    return np.asarray(weights / weights.sum())


def power_scale(fit: Fit, monitor: Names, prior: Names, observed: Names) -> PowerScaling:
    run = fit.posterior.scratch()
    stats = smoother()
    found = likelihood_of(run.bound, observed)
    if np.prod(shape_of(run)) < FEWEST_DRAWS:
        raise ModelError(f"this needs a fit with at least {FEWEST_DRAWS} draws in all")
    chosen, nodes, whole = (
        Selection(run.bound),
        priors_in(fit, found, prior),
        found.merged(0 * found.unit, ""),
    )
    for text in as_list(monitor) or run.monitors.expressions:
        chosen.expression(text)
    shown, builder = run.bound.graph.mask(run.monitors.cells), chosen.builder
    for name in () if monitor else dict.fromkeys(each.partition("[")[0] for each in fit.names):
        if name in builder.memory.variables and name not in found.summed:
            chosen.variable(name, shown)
    if not chosen.names:
        raise ModelError("there is nothing to follow: name what to monitor")
    sums = (builder.gather(row_densities(builder, n), 0 * n.first, 1) for n in nodes)
    own = np.append(chosen.cells, builder.store(sum(sums, ZERO), 1))
    parts = (
        graft(run.graph.memory, builder.memory, builder.steps, own),
        graft(run.graph.memory, whole.memory, whole.steps, whole.totals),
    )
    cells, steps = concat_indices(part[0] for part in parts), [*parts[0][1], *parts[1][1]]
    values = run.derive(cells, steps, most_for(run, len(cells)))
    x, moving = values[:-2], np.isfinite(values[:-2]).all(axis=(1, 2)) & varies(values[:-2])
    figures, shifts = np.full((len(x), 2), np.nan), np.full((len(x), 2, len(POWERS)), np.nan)
    flat = x[moving].reshape(moving.sum(), values[0].size)
    standard = (flat - flat.mean(axis=1, keepdims=True)) / flat.std(axis=1, keepdims=True)
    with np.errstate(all="ignore"):
        for side, logs in enumerate(values[-2:] if moving.any() else ()):
            ends = (
                np.broadcast_to(weights_at(logs, a), x[moving].shape) for a in (1 / NUDGE, NUDGE)
            )
            figures[moving, side] = stats.power_scale_sense(x[moving], *ends, 1 / NUDGE, NUDGE)
            shifts[moving, side] = (
                standard @ np.array([weights_at(logs, a).ravel() for a in POWERS]).T
            )
    notes = [
        f"How far each posterior moves under a power of the priors of "
        f"{listed(names_of_nodes(nodes))}, "
        f"or of the likelihood of {listed(list(found.variables))}. "
        f"A figure of {NOTABLE} or more is worth a look."
    ]
    return PowerScaling(
        rows={
            name: {
                "prior": a,
                "likelihood": b,
                "diagnosis": DIAGNOSES.get((a >= NOTABLE, b >= NOTABLE)),
            }
            for name, (a, b) in zip(chosen.names, figures.tolist(), strict=True)
        },
        notes=notes,
        labels=chosen.labels,
        powers=POWERS,
        shifts=dict(zip(chosen.names, shifts, strict=True)),
    )
