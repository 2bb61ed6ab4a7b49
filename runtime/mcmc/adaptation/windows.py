"""What one stretch of warm-up shows."""

from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices, evenly
from bmodel.runtime.statistics.mixing import plain_ess, plain_rhat, split_chains

SMALL_PLATE = 24  # cells, all of which are watched
SAMPLED = 8  # cells of a larger plate
MOST_WATCHED = 80
FEWEST_FOR_RHAT = 4  # draws
FEWEST_FOR_ESS = 8
OUTLYING = 3  # mean absolute deviations, at which far values are squeezed
ESTIMATES_PER_LEAST = 30  # one more of the least effective sample sizes is averaged for so many


def watched_cells(graph: Graph) -> Ints:
    """The cells whose mixing warm-up judges: all of a small plate, and a sample of a large one.

    Many discrete labels are judged by their effects on the rest.
    """
    plates = [each.cells for each in graph.unknowns if not each.discrete or len(each) < SAMPLED]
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


@dataclass
class Window:
    """The record of one stretch of warm-up."""

    density: Floats  # the log density, as (chains, draws)
    watched: Floats  # the watched cells, as (cells, chains, draws)
    tuning: Floats  # what a Hamiltonian block's adapters need, as (chains, draws, cells)
    work: float  # the instructions that all chains spent

    @property
    def draws(self) -> int:
        """The draws of each chain."""
        return int(self.density.shape[1])

    @property
    def rhat(self) -> float:
        """The R-hat of the log density, which is the same in modes that differ only in labels."""
        return largest_rhat(self.density[None])

    def centred(self) -> Floats:
        """Each chain about its own median, with far values pulled in so that none dominates."""
        with np.errstate(all="ignore"):
            gaps = self.watched - np.median(self.watched, axis=2, keepdims=True)
            spreads = np.abs(gaps).mean(axis=2, keepdims=True)
            squeezed = np.nan_to_num(np.tanh(gaps / spreads / OUTLYING))
        return np.asarray(squeezed - squeezed.mean(axis=2, keepdims=True))

    def ess(self) -> float:
        """The least effective sample size among the watched cells and their squares."""
        centred = self.centred()
        if centred.shape[2] < FEWEST_FOR_ESS or not centred.size:
            return float(self.density.size)
        squares = centred**2
        with np.errstate(all="ignore"):
            found = plain_ess(
                np.concatenate([centred, squares - squares.mean(axis=2, keepdims=True)])
            )
        # Among many estimates the very least is mostly noise.
        found = np.sort(found[np.isfinite(found)])
        return float(found[: 1 + len(found) // ESTIMATES_PER_LEAST].mean()) if len(found) else 1.0

    def slowest_lag(self) -> float:
        """The largest autocorrelation from one draw to the next."""
        x = self.centred()
        with np.errstate(all="ignore"):
            lags = (x[..., 1:] * x[..., :-1]).sum(axis=(1, 2)) / (x**2).sum(axis=(1, 2))
        return float(np.nanmax(lags, initial=-1))
