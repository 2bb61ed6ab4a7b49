"""Modes and highest-density regions from the gaps between ordered draws. Nothing is smoothed."""

from bisect import bisect_left
from itertools import pairwise

import numpy as np

from bmodel.dsl.ir.rows import Floats

BINS = 1000
LARGEST_MODAL_SHARE = 0.3  # of the mass, in the interval whose middle is the mode
PRICE = 2.0  # the excess mass that a further interval must add, in standard errors of a share p
LEVELS = 2**16  # of the density, among which that at the edge of a region is sought

_Run = tuple[int, int]  # of bins: its first, and the one after its last


class Spacings:
    """The draws as bins of equal probability, so that a narrow bin means a high density.

    `effective` is always the number of independent draws that they are worth.
    """

    def __init__(self, draws: Floats) -> None:
        self.edges: Floats = np.quantile(draws, np.linspace(0, 1, BINS + 1))

    def mode(self, effective: float) -> float:
        """The middle of the shortest interval with some share, which shrinks as draws come in.

        If that interval is the first or the last, the mode is at that end of the draws.
        """
        share = min(LARGEST_MODAL_SHARE, effective ** (-1 / 5))
        bins = max(round(BINS * share), 2)
        lengths = self.edges[bins:] - self.edges[:-bins]
        start = int(np.argmin(lengths))
        if start == 0:
            return float(self.edges[0])
        if start == len(lengths) - 1:
            return float(self.edges[-1])
        return float(self.edges[start + bins // 2])

    def valleys(self, p: float, effective: float) -> Floats:
        """A point in each gap of the region that holds p, if chance would not explain the gap."""
        widths = np.diff(self.edges)
        price = PRICE * BINS * np.sqrt(p * (1 - p) / effective)

        def bins_held(width: float) -> int:
            return sum(end - start for start, end in self._densest_runs(width, price))

        levels = np.geomspace(widths[widths > 0].min(), np.ptp(self.edges), LEVELS + 1)
        level = levels[bisect_left(levels, p * BINS, 1, LEVELS, key=bins_held)]
        runs = self._densest_runs(level, price)
        widest = [end + np.argmax(widths[end:start]) for (_, end), (start, _) in pairwise(runs)]
        return np.array([self.edges[place : place + 2].mean() for place in widest])

    def _densest_runs(self, width: float, price: float) -> list[_Run]:
        """The runs with the most mass in excess of the density in a bin of this width.

        Each run costs the price, in bins. One pass keeps the best choice so far whose runs have all
        ended, and the best whose last run is still open.
        """
        closed_excess = 0.0
        closed_runs: list[_Run] = []
        open_excess = -np.inf
        open_start = 0
        runs_before_open: list[_Run] = []
        for place, excess in enumerate((1 - np.diff(self.edges) / width).tolist()):
            if closed_excess - price > open_excess:
                open_excess = closed_excess - price
                open_start = place
                runs_before_open = closed_runs
            open_excess += excess
            if open_excess > closed_excess:
                closed_excess = open_excess
                closed_runs = [*runs_before_open, (open_start, place + 1)]
        return closed_runs

    def region(self, p: float, valleys: Floats) -> Floats:
        """The shortest set that holds p, as rows of ends, with at most one between two valleys."""
        shortest = np.zeros(1)  # for each number of bins, their least length in the hills so far
        choices = []
        hills = np.split(self.edges, np.searchsorted(self.edges, valleys))
        for edges in filter(len, hills):
            lengths = [edges[size:] - edges[: len(edges) - size] for size in range(len(edges))]
            starts = np.array([np.argmin(each) for each in lengths])
            # Row m, column s: the least length for m bins in all, with s of them in this hill.
            table = np.full((len(shortest) + len(edges) - 1, len(edges)), np.inf)
            for size, start in enumerate(starts):
                table[size : size + len(shortest), size] = shortest + lengths[size][start]
            shortest = table.min(axis=1)
            choices.append((edges, starts, table.argmin(axis=1)))
        bins_left = min(max(round(p * BINS), 1), len(shortest) - 1)
        intervals = []
        for edges, starts, sizes in reversed(choices):
            if size := sizes[bins_left]:
                intervals.append(edges[[starts[size], starts[size] + size]])
            bins_left -= size
        return np.array(intervals[::-1])
