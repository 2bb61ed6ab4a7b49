"""What one stretch of warm-up shows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices, evenly
from bmodel.dsl.ir.steps import Call
from bmodel.runtime.statistics.mixing import plain_ess, plain_rhat, split_chains
from bmodel.stdlib.routines.partitions import LOG_SEATING

SMALL_PLATE = 24  # cells, all of which are watched
SAMPLED = 8  # cells of a larger plate
MOST_WATCHED = 80
FEWEST_FOR_RHAT = 4  # draws
FEWEST_FOR_ESS = 8
BATCHES = 64  # for each chain, to whose means a longer window is cut down
OUTLYING = 3  # mean absolute deviations, at which far values are cut off
ESTIMATES_PER_LEAST = 30  # one more of the least effective sample sizes is averaged for so many


def watched_cells(graph: Graph) -> Ints:
    """The cells whose mixing warm-up judges: all of a small plate, and a sample of a large one.

    Many discrete labels are judged by their effects on the rest.
    """
    plates = [each.cells for each in graph.unknowns if not each.discrete or len(each) < SAMPLED]
    if graph.has_partition:  # any plate may go by label, but the partition's probability does not
        calls = (step for step in graph.steps if isinstance(step, Call))
        plates = [each for each in plates if len(each) == 1]
        plates += [call.outputs for call in calls if call.routine is LOG_SEATING]
    cells = concat_indices(
        each if len(each) <= SMALL_PLATE else evenly(each, SAMPLED) for each in plates
    )
    return evenly(cells if len(cells) else graph.state, MOST_WATCHED)


def largest_rhat(draws: Floats) -> float:
    """The largest split R-hat of (cells, chains, draws)."""
    if draws.shape[2] < FEWEST_FOR_RHAT:
        return 1
    with np.errstate(all="ignore"):
        return float(np.nanmax(plain_rhat(split_chains(draws)), initial=1))


@dataclass(frozen=True)
class Window:
    """The record of one stretch of warm-up."""

    density: Floats  # the log density, as (chains, draws)
    watched: Floats  # the watched cells, as (cells, chains, draws)
    recorded: Floats  # any other cells that were asked for, as (chains, draws, cells)
    work: float  # the instructions that all chains spent

    @property
    def draws(self) -> int:
        """The draws of each chain."""
        return int(self.density.shape[1])

    def with_chains_replaced(self, donors: dict[int, int]) -> "Window":
        """The window in which each of some chains has the draws of its donor."""
        if not donors:
            return self
        order = [donors.get(place, place) for place in range(len(self.density))]
        return Window(self.density[order], self.watched[:, order], self.recorded[order], self.work)

    def followed_by(self, later: "Window") -> "Window":
        return Window(
            np.hstack([self.density, later.density]),
            np.concatenate([self.watched, later.watched], axis=2),
            np.hstack([self.recorded, later.recorded]),
            self.work + later.work,
        )

    @cached_property
    def rhat(self) -> float:
        """The R-hat of the log density, which is the same in modes that differ only in labels."""
        return largest_rhat(self.density[None])

    @cached_property
    @np.errstate(all="ignore")
    def _centred(self) -> Floats:
        """Each chain about its own centre, with far values pulled in so that none dominates."""
        sparse = self.watched[:, :, :: 1 + self.draws // BATCHES]
        middle = sparse.shape[2] // 2
        medians = np.partition(sparse, middle, axis=2)[:, :, middle, None]
        spreads = np.abs(sparse - medians).mean(axis=2, keepdims=True)
        gaps = (self.watched - medians) / spreads
        squeezed = np.fmin(np.fmax(gaps, -OUTLYING), OUTLYING)
        return np.asarray(squeezed - squeezed.mean(axis=2, keepdims=True))

    @cached_property
    @np.errstate(all="ignore")
    def ess(self) -> float:
        """The least effective sample size of the watched cells, their squares and the density."""
        if self.draws < FEWEST_FOR_ESS or not len(self.watched):
            return float(self.density.size)
        found = np.append(_batched_ess(self._centred), _batched_ess(self._centred**2))
        # Among many estimates the very least is mostly noise.
        found = np.sort(found[np.isfinite(found)])
        least = found[: 1 + len(found) // ESTIMATES_PER_LEAST].mean() if len(found) else 1
        # Chains in mirror-image modes share the log density, so its differences between them count.
        return float(np.fmin(least, plain_ess(self.density[None])[0]))

    @property
    def ess_share(self) -> float:
        return self.ess / self.density.size

    @property
    def cost(self) -> float:
        """The instructions for one effective draw."""
        return self.work / self.ess

    def slowest_lag(self) -> float:
        """The largest autocorrelation from one draw to the next."""
        x = self._centred
        with np.errstate(all="ignore"):
            lags = np.einsum("icd,icd->i", x[..., 1:], x[..., :-1]) / np.einsum("icd,icd->i", x, x)
        return float(np.nanmax(lags, initial=-1))


def _batched_ess(draws: Floats) -> Floats:
    """The ESS of (cells, chains, draws) within the chains, by way of the means of short batches."""
    cells, chains, length = draws.shape
    size = max(length // BATCHES, 1)
    count = length // size
    used = draws[..., : count * size]
    means = used.reshape(cells, chains, count, size) @ np.full(size, 1 / size)
    centres = means.mean(axis=2, keepdims=True)
    means -= centres
    variances = np.einsum("icd,icd->ic", used, used) / (count * size) - centres[..., 0] ** 2
    return np.asarray(plain_ess(means) * variances.mean(axis=1) / (means**2).mean(axis=(1, 2)))
