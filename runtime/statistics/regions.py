"""Modes and highest-density regions from the gaps between ordered draws. Nothing is smoothed."""

from itertools import pairwise

import numpy as np

from bmodel.dsl.ir.rows import Floats

CELLS = 1000
PRICE = 2.0  # the excess mass that a further interval must add, in standard errors of a share p


class Spacings:
    """The draws as cells of equal probability."""

    def __init__(self, draws: Floats) -> None:
        self.edges: Floats = np.quantile(draws, np.linspace(0, 1, CELLS + 1))

    def mode(self, effective: float) -> float:
        """The middle of the shortest interval with some share, which shrinks as draws come in."""
        cells = max(round(CELLS * min(0.3, effective ** (-1 / 5))), 2)
        lengths = self.edges[cells:] - self.edges[:-cells]
        start = int(np.argmin(lengths))
        if start in (0, len(lengths) - 1):
            return float(self.edges[-1 if start else 0])
        return float(self.edges[start + cells // 2])

    def densest(self, width: float, price: float) -> list[tuple[int, int]]:
        """The runs of cells with the most mass in excess of the density 1 / (CELLS * width)."""
        outside, inside = (0.0, list[tuple[int, int]]()), (-np.inf, list[tuple[int, int]](), 0)
        for place, gain in enumerate((1 - np.diff(self.edges) / width).tolist()):
            if outside[0] - price > inside[0]:
                inside = (outside[0] - price, outside[1], place)
            inside = (inside[0] + gain, inside[1], inside[2])
            if inside[0] > outside[0]:
                outside = (inside[0], [*inside[1], (inside[2], place + 1)])
        return outside[1]

    def valleys(self, p: float, effective: float) -> Floats:
        """A point in each gap of the region that chance would not explain."""
        widths, price = np.diff(self.edges), PRICE * CELLS * np.sqrt(p * (1 - p) / effective)
        low, high = np.log(widths[widths > 0].min()), np.log(np.ptp(self.edges))
        for _ in range(16):
            middle = (low + high) / 2
            held = sum(end - start for start, end in self.densest(np.exp(middle), price))
            low, high = (middle, high) if held < p * CELLS else (low, middle)
        runs = self.densest(np.exp(high), price)
        gaps = [end + np.argmax(widths[end:start]) for (_, end), (start, _) in pairwise(runs)]
        return np.array([self.edges[gap : gap + 2].mean() for gap in gaps])

    def region(self, p: float, valleys: Floats) -> Floats:
        """The shortest set that holds p, with at most one interval between two valleys."""
        total, choices = np.zeros(1), []
        for edges in filter(len, np.split(self.edges, np.searchsorted(self.edges, valleys))):
            lengths = [edges[size:] - edges[: len(edges) - size] for size in range(len(edges))]
            starts = np.array([np.argmin(each) for each in lengths])
            # Row m, column s: the least length for m cells in all, with s of them here.
            table = np.full((len(total) + len(edges) - 1, len(edges)), np.inf)
            for size, start in enumerate(starts):
                table[size : size + len(total), size] = total + lengths[size][start]
            total = table.min(axis=1)
            choices.append((edges, starts, table.argmin(axis=1)))
        left, found = min(max(round(p * CELLS), 1), len(total) - 1), []
        for edges, starts, sizes in reversed(choices):
            if size := sizes[left]:
                found.append(edges[[starts[size], starts[size] + size]])
            left -= size
        return np.array(found[::-1])
