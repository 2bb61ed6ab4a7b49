"""Each observation beside what a fit predicts for it, at as many draws as a picture needs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from bmodel.api.inference.fit_record import FitRecord
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.predictive.grafting import graft
from bmodel.dsl.predictive.pointwise import likelihood_of
from bmodel.dsl.predictive.replication import Outcomes, fill_gaps
from bmodel.dsl.predictive.rowwise import RowPredictions, row_predictions
from bmodel.runtime.assessment.criteria import efficiency
from bmodel.runtime.assessment.log_likelihoods import pointwise_log_likelihoods
from bmodel.runtime.statistics.mixing import batch_slices
from bmodel.runtime.statistics.pareto import LARGEST_K, left_out_weights

MOST_VALUES = 5_000_000  # observations times draws, but for the fewest draws
DRAWS = (100, 1000)  # the fewest and the most that are aimed at
MOST_CATEGORIES = 12
EVEN_WEIGHTS = 3  # times their mean: weights that all stay below this need no smoothing
BATCH = 1_000_000  # values


@dataclass(frozen=True)
class Predicted:
    """The observations of one variable, or whether they are of one category."""

    name: str
    category: str  # its text, or "" for the variable itself
    cells: Ints
    observed: Floats
    trials: Floats | None  # of each observation, if it counts successes
    replicates: Floats  # (observations, draws)
    expected: Floats | None  # likewise, given the parameters, if that has a formula

    @property
    def is_binary(self) -> bool:
        return self.trials is not None and bool((self.trials == 1).all())

    @property
    def sizes(self) -> Floats:
        """What each observation is divided by to be shown."""
        return np.ones(len(self.cells)) if self.trials is None else self.trials

    @property
    def fitted(self) -> Floats:
        """Each observation's posterior predictive mean, or its median if it has no mean."""
        draws = self.replicates if self.expected is None else self.expected
        with np.errstate(invalid="ignore"):
            means = np.asarray(draws.mean(axis=1))
        lacking = ~np.isfinite(means)
        means[lacking] = np.median(self.replicates[lacking], axis=1)
        return means

    def take(self, rows: Ints) -> "Predicted":
        if np.array_equal(rows, np.arange(len(self.cells))):
            return self
        arrays = {key: x[rows] for key, x in vars(self).items() if isinstance(x, np.ndarray)}
        return replace(self, **arrays)  # type: ignore[arg-type]


def thinned_for(fit: FitRecord, observations: int) -> FitRecord:
    """The fit with few enough draws that a value for each observation at each is quick to make."""
    return fit.thinned(int(np.clip(MOST_VALUES // max(observations, 1), *DRAWS)))


def observed_values(fit: FitRecord, outcomes: Outcomes) -> Floats:
    """The data by cell. A censored value is drawn within its bounds, at one posterior draw."""
    memory = outcomes.bound.graph.memory
    values = memory.values.copy()
    cells = concat_indices(outcomes.cells.values())
    if len(hidden := cells[~memory.known[cells]]):
        posterior = fit.posterior.scratch()
        filled = fill_gaps(outcomes, posterior.bound.graph)
        guest = filled.bound.graph.memory
        grafted = graft(posterior.graph.memory, guest, filled.steps, hidden, filled.source, "gaps")
        values[hidden] = posterior.derive(*grafted, most=1)[:, 0, 0]
    return values


def split_categories(
    outcomes: Outcomes, rows: RowPredictions, observed: Floats, replicates: Floats, means: Floats
) -> Iterator[Predicted]:
    """The variable, or else an indicator of each category. `means` has `rows.expected` in turn."""
    means = means.reshape(*rows.expected.shape, replicates.shape[1])
    if not rows.has_categories:
        expected = means[:, 0] if means.shape[1] else None
        yield Predicted(rows.name, "", rows.cells, observed, rows.trials, replicates, expected)
        return
    datum = outcomes.bound.scope.data.get(rows.name)
    labels = datum.labels if datum else ()
    ones = np.ones(len(observed))
    for place in range(min(means.shape[1], MOST_CATEGORIES)):
        code = place + 1
        text = labels[place] if place < len(labels) else str(code)
        seen, drawn = ((each == code).astype(float) for each in (observed, replicates))
        yield Predicted(rows.name, text, rows.cells, seen, ones, drawn, means[:, place])


def predictions(
    fit: FitRecord, outcomes: Outcomes, name: str, cells: Ints, values: Floats, with_means: bool
) -> list[Predicted]:
    """Those of some cells of a variable, each from the real `values` of all the other data."""
    graph = outcomes.bound.graph
    builder = Builder(graph.memory.copy(), steps=list(graph.steps))
    rows = row_predictions(builder, outcomes.nodes, name, cells, with_means)
    wanted = concat_indices([rows.replicates, rows.expected.ravel()])
    posterior = fit.posterior.scratch()
    grafted = graft(posterior.graph.memory, builder.memory, builder.steps, wanted)
    draws = posterior.derive(*grafted).reshape(len(wanted), -1)
    replicates, means = np.split(draws, [len(cells)])
    return list(split_categories(outcomes, rows, values[cells], replicates, means))


def loo_pit(fit: FitRecord, outcomes: Outcomes, predicted: Predicted) -> tuple[Floats, int]:
    """Each observation's place in its prediction from all the others, from 0 to 1.

    Ties are broken at random, and the observation counts as one more draw, so that the places are
    uniform under the model for counts too, and for few draws. Also return how many are unreliable.
    """
    likelihood = likelihood_of(outcomes.bound, predicted.name, summing=False)
    unit_of = np.zeros(likelihood.memory.size, dtype=np.int64)
    unit_of[likelihood.heads] = likelihood.unit
    for node in likelihood.roles.counted:
        unit_of[node.cells] = unit_of[node.heads]
    units = unit_of[predicted.cells]
    blocks = pointwise_log_likelihoods(fit.posterior, likelihood)
    log_likelihoods = np.concatenate([block.reshape(len(block), -1) for block in blocks])
    draw_efficiency = efficiency(fit.posterior)
    count = log_likelihoods.shape[1]
    places = np.random.default_rng(fit.seed).random(len(units))
    unreliable = 0
    for rows in batch_slices(len(units), count, BATCH):
        logs = log_likelihoods[units[rows]]
        with np.errstate(all="ignore"):
            weights = np.nan_to_num(np.exp(logs.min(axis=1, keepdims=True) - logs), nan=1)
            uneven = np.flatnonzero(EVEN_WEIGHTS * weights.mean(axis=1) < 1)
            if len(uneven):
                log_weights, k = left_out_weights(logs[uneven], draw_efficiency)
                is_fitted = np.isfinite(log_weights).all(axis=1)
                weights[uneven[is_fitted]] = np.exp(log_weights[is_fitted])
                unreliable += int((k > LARGEST_K).sum())
        weights /= weights.sum(axis=1, keepdims=True)
        gaps = predicted.replicates[rows] - predicted.observed[rows, None]
        below = weights.sum(axis=1, where=gaps < 0)
        tied = weights.sum(axis=1, where=gaps == 0)
        own = (weights**2).sum(axis=1)
        places[rows] = (below + places[rows] * (tied + own)) / (1 + own)
    return places, unreliable
