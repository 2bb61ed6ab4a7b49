"""Sensitivity to a power of the prior or of the likelihood (Kallioinen et al., 2024)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from bmodel.api.assessment.criteria import check_enough_draws
from bmodel.api.assessment.selection import Selection
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.results.table import Record, Table
from bmodel.dsl.ir.expr import ZERO
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.dsl.predictive.grafting import graft
from bmodel.dsl.predictive.observations import Names, as_list, check_names, names_of_nodes
from bmodel.dsl.predictive.pointwise import Likelihood, likelihood_of
from bmodel.dsl.quantities.deviance import row_densities
from bmodel.extras import extra
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment.log_likelihoods import draws_that_fit
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.statistics.mixing import varies

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look

NUDGE = 1.01  # sensitivity is measured between this power and its reciprocal
NOTABLE = 0.05  # the sensitivity from which on a quantity gets a diagnosis
POWERS = np.array([0.8, 0.9, 1, 1.1, 1.25])  # at which the plot shows each mean
FEWEST_DISTINCT = 0.2  # the share of the weights that must differ, for a tail to be fitted


@dataclass(repr=False, eq=False, kw_only=True)
class PowerScaling(Table):
    """Each quantity's sensitivity to the prior and to the likelihood."""

    powers: Floats
    shifts: dict[str, Floats]  # of each quantity's mean, in sds, as (prior or likelihood, powers)

    formats: ClassVar[dict[str, str]] = {"prior": ".3f", "likelihood": ".3f"}

    def plot(self, **look: Unpack["Look"]) -> "Plot":
        from bmodel.plots.sensitivity import power_plot

        return power_plot(self.powers, self.labelled(self.shifts)).styled(**look)


def arviz_stats() -> Any:
    """ArviZ's functions of arrays. It raises if they are not installed."""
    return extra("arviz_stats.base", "arviz").array_stats


def power_scale(fit: FitRecord, monitor: Names, prior: Names, observed: Names) -> PowerScaling:
    """How far each quantity moves as the draws are reweighted by a power of either factor."""
    arviz_stats()  # its library may be missing
    posterior = fit.posterior.scratch()
    likelihood = likelihood_of(posterior.bound, observed)
    check_enough_draws(posterior)
    priors = _priors_to_scale(posterior, likelihood, prior)
    chosen = _select_quantities(posterior, likelihood, monitor)
    draws, log_factors = _derive_jointly(posterior, chosen, priors, likelihood)

    sensitivities = np.full((len(draws), len(log_factors)), np.nan)
    shifts = np.full((len(draws), len(log_factors), len(POWERS)), np.nan)
    moving = np.isfinite(draws).all(axis=(1, 2)) & varies(draws)
    if moving.any():
        with np.errstate(all="ignore"):
            for factor, logs in enumerate(log_factors):
                sensitivities[moving, factor] = _sensitivities(draws[moving], logs)
                shifts[moving, factor] = _shifts(draws[moving], logs)
    note = (
        "How far each posterior moves under a power of the priors of "
        f"{listed(names_of_nodes(priors))}, "
        f"or of the likelihood of {listed(list(likelihood.variables))}. "
        f"A figure of {NOTABLE} or more is worth a look."
    )
    rows = [_row_of(*pair) for pair in sensitivities.tolist()]
    return PowerScaling(
        rows=dict(zip(chosen.names, rows, strict=True)),
        notes=[note],
        labels=chosen.labels,
        coordinates=chosen.coordinates,
        powers=POWERS,
        shifts=dict(zip(chosen.names, shifts, strict=True)),
    )


def _priors_to_scale(posterior: Posterior, likelihood: Likelihood, names: Names) -> list[Node]:
    """Those named, or else the top of the model: a hierarchy's inner levels are part of it."""
    graph = likelihood.bound.graph
    informed = graph.mask(posterior.reductions.plain.state)
    informed[likelihood.heads] = False
    covariates = names_of_nodes(likelihood.roles.covariates)
    not_priors = {*likelihood.summed, *likelihood.variables, *covariates}
    nodes = [part for node in graph.nodes for part in node.where(informed[node.first])]
    nodes = [node for node in nodes if node.name not in not_priors]
    if names:
        check_names(as_list(names), names_of_nodes(nodes), "a parameter that the data bear on")
        return [node for node in nodes if node.name in as_list(names)]
    unknown = ~graph.memory.known
    inner = {node.name for node in nodes if node.frame.counters and node.reads(unknown).any()}
    return [node for node in nodes if node.name not in inner]


def _select_quantities(posterior: Posterior, likelihood: Likelihood, monitor: Names) -> Selection:
    """Those named, or else what the fit monitors, less what the likelihood sums out."""
    chosen = Selection(posterior.bound)
    for text in as_list(monitor) or posterior.monitors.expressions:
        chosen.add_expression(text)
    if not monitor:
        monitored = posterior.bound.graph.mask(posterior.monitors.cells)
        for name in dict.fromkeys(each.partition("[")[0] for each in posterior.names):
            if name in chosen.builder.memory.variables and name not in likelihood.summed:
                chosen.add_variable(name, monitored)
    if not chosen.names:
        raise ModelError("there is nothing to follow: name what to monitor", code=Code.OPTION)
    return chosen


def _derive_jointly(
    posterior: Posterior, chosen: Selection, priors: list[Node], likelihood: Likelihood
) -> tuple[Floats, Floats]:
    """The quantities' draws, and the log prior and log likelihood at the same draws."""
    builder = chosen.builder
    sums = (
        builder.gather(row_densities(builder, node), np.zeros_like(node.first), 1)
        for node in priors
    )
    wanted = np.append(chosen.cells, builder.store(sum(sums, ZERO), 1))
    total = likelihood.merged(np.zeros_like(likelihood.unit), "")
    memory = posterior.graph.memory
    own_cells, own_steps = graft(memory, builder.memory, builder.steps, wanted)
    total_cell, total_steps = graft(memory, total.memory, total.steps, total.totals)
    cells = concat_indices([own_cells, total_cell])
    values = posterior.derive(
        cells, [*own_steps, *total_steps], draws_that_fit(posterior, len(cells))
    )
    return values[:-2], values[-2:]


def _weights_at(logs: Floats, power: float) -> Floats:
    """The importance weights that raise a factor to a power, smoothed if they have a tail."""
    log_weights = (power - 1) * (logs - logs.mean())
    if power != 1 and len(np.unique(logs.round(9))) > FEWEST_DISTINCT * logs.size:
        smoothed = arviz_stats().power_scale_lw(logs, alpha=power, axis=(0, 1))
        if np.isfinite(smoothed).all():
            log_weights = smoothed
    weights = np.exp(log_weights - log_weights.max())
    return np.asarray(weights / weights.sum())


def _sensitivities(draws: Floats, logs: Floats) -> Floats:
    lower = np.broadcast_to(_weights_at(logs, 1 / NUDGE), draws.shape)
    upper = np.broadcast_to(_weights_at(logs, NUDGE), draws.shape)
    return np.asarray(arviz_stats().power_scale_sense(draws, lower, upper, 1 / NUDGE, NUDGE))


def _shifts(draws: Floats, logs: Floats) -> Floats:
    """The change of each mean, in sds, as (quantities, powers)."""
    flat = draws.reshape(len(draws), -1)
    standard = (flat - flat.mean(axis=1, keepdims=True)) / flat.std(axis=1, keepdims=True)
    weights = np.array([_weights_at(logs, power).ravel() for power in POWERS])
    return np.asarray(standard @ weights.T)


def _row_of(to_prior: float, to_likelihood: float) -> Record:
    diagnosis = None
    if to_prior >= NOTABLE and to_likelihood >= NOTABLE:
        diagnosis = "prior-data conflict"
    elif to_prior >= NOTABLE:
        diagnosis = "strong prior, weak likelihood"
    return {"prior": to_prior, "likelihood": to_likelihood, "diagnosis": diagnosis}
