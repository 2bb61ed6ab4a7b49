"""What one stretch of warm-up shows."""

from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.graph import Graph
from bmodel.dsl.ir.rows import Floats, Ints, concat_indices, evenly
from bmodel.runtime.statistics.mixing import halves, plain_ess, plain_rhat

SMALL_PLATE, SAMPLED, MOST_WATCHED = 24, 8, 80


def watched_cells(graph: Graph) -> Ints:
    """All of a small plate, and a sample of a large one. Labels are judged by their effects."""
    plates = [each.cells for each in graph.unknowns if not each.discrete or len(each) < SAMPLED]
    cells = concat_indices(
        each if len(each) <= SMALL_PLATE else evenly(each, SAMPLED) for each in plates
    )
    return evenly(cells if len(cells) else graph.state, MOST_WATCHED)


def largest_rhat(draws: Floats) -> float:
    with np.errstate(all="ignore"):
        return float(np.nanmax(plain_rhat(halves(draws)), initial=1)) if draws.shape[2] >= 4 else 1


@dataclass
class Window:
    """`work` is the instructions that all chains spent.

    `density` is (chains, draws), `watched` (cells, chains, draws), `tuning` (chains, draws, cells).
    """

    density: Floats
    watched: Floats
    tuning: Floats
    work: float

    @property
    def rhat(self) -> float:
        """Of the density alone, which is the same in modes that differ only in their labels."""
        return largest_rhat(self.density[None])

    def centred(self) -> Floats:
        """Each chain about its own median, with far values pulled in so that none dominates."""
        with np.errstate(all="ignore"):
            gaps = self.watched - np.median(self.watched, axis=2, keepdims=True)
            squeezed = np.nan_to_num(np.tanh(gaps / np.abs(gaps).mean(axis=2, keepdims=True) / 3))
        return np.asarray(squeezed - squeezed.mean(axis=2, keepdims=True))

    def ess(self) -> float:
        """The least among the cells and their squares."""
        if (centred := self.centred()).shape[2] < 8 or not centred.size:
            return float(self.density.size)
        squares = centred**2
        with np.errstate(all="ignore"):
            found = plain_ess(
                np.concatenate([centred, squares - squares.mean(axis=2, keepdims=True)])
            )
        # Among many estimates the very least is mostly noise.
        found = np.sort(found[np.isfinite(found)])
        return float(found[: 1 + len(found) // 30].mean()) if len(found) else 1.0

    def slowest_lag(self) -> float:
        """The largest autocorrelation from one draw to the next."""
        x = self.centred()
        with np.errstate(all="ignore"):
            lags = (x[..., 1:] * x[..., :-1]).sum(axis=(1, 2)) / (x**2).sum(axis=(1, 2))
        return float(np.nanmax(lags, initial=-1))
