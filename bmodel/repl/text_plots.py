"""Small plots, drawn in text."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bmodel.api.results.summary import figure
from bmodel.dsl.ir.rows import Floats

HEIGHT = 8
TAIL = 0.002
MANY_DRAWS = 3000  # with fewer, narrow bins show mostly noise


@dataclass(frozen=True)
class Canvas:
    width: int = 72
    unicode: bool = True

    @property
    def levels(self) -> str:
        return " ▁▂▃▄▅▆▇█" if self.unicode else " .:#"


@dataclass(frozen=True)
class Scale:
    """Equal bins that are each `thickness` columns wide. For counts, each is `step` counts."""

    low: float
    step: float
    bins: int
    thickness: int
    whole: bool

    @property
    def columns(self) -> int:
        return self.bins * self.thickness

    def heights(self, draws: Floats) -> Floats:
        """Of each column, up to 1."""
        edges = self.low + self.step * np.arange(self.bins + 1)
        counts = np.histogram(draws, edges)[0]
        heights = np.repeat(counts / max(int(counts.max()), 1), self.thickness)
        if self.whole and self.thickness > 2:
            heights[self.thickness - 1 :: self.thickness] = 0
        return heights

    def ticks(self) -> dict[int, str]:
        """Round numbers, by their columns."""
        span = self.step * self.bins
        rough = span / max(self.columns / (6 if self.thickness > 4 else 12), 2)
        unit = 10.0 ** np.floor(np.log10(rough))
        gap = max(next(unit * k for k in (1, 2, 5, 10) if unit * k >= rough), self.whole)
        values = gap * np.arange(np.ceil(self.low / gap), np.floor((self.low + span) / gap) + 1)
        places = np.minimum((values - self.low) / span * self.columns - 1e-9, self.columns - 1)
        return {
            int(place): figure(value + 0.0, gap, digits=1)
            for place, value in zip(places, values, strict=True)
        }


def scale_for(draws: Floats, width: int) -> Scale:
    """Leave out the far tails, which would squeeze the rest into a few columns."""
    low, first, third, high = np.quantile(draws, [TAIL, 0.25, 0.75, 1 - TAIL], method="nearest")
    if third > first:
        low, high = max(low, first - 6 * (third - first)), min(high, third + 6 * (third - first))
    if (draws == np.round(draws)).all() and np.abs(draws).max() < 2**50:
        count = int(np.ceil(high) - np.floor(low)) + 1
        step = -(-count // width)
        bins = -(-count // step)
        return Scale(np.floor(low) - 0.5, step, bins, min(width // bins, 6), True)
    margin = 0 if high - low > 1e-12 * abs(low) else abs(low) / 10 or 1
    thickness = 2 if draws.size >= MANY_DRAWS else 4
    bins = width // thickness
    return Scale(low - margin, (high - low + 2 * margin) / bins, bins, thickness, False)


def bars(heights: Floats, rows: int, canvas: Canvas) -> list[str]:
    top = len(canvas.levels) - 1
    filled = np.maximum(np.rint(heights * rows * top), heights > 0).astype(int)
    levels = (np.clip(filled - row * top, 0, top) for row in reversed(range(rows)))
    return ["".join(canvas.levels[level] for level in row).rstrip() for row in levels]


def axis(scale: Scale, canvas: Canvas) -> list[str]:
    line, tick = "─┬" if canvas.unicode else "-+"
    ticks, labels = scale.ticks(), ""
    for place, text in ticks.items():
        if (start := max(place - len(text) // 2, 0)) > len(labels) or not labels:
            labels = labels.ljust(start) + text
    return ["".join(tick if place in ticks else line for place in range(scale.columns)), labels]


def caption(name: str, draws: Floats) -> str:
    low, middle, high = np.quantile(draws, [0.025, 0.5, 0.975])
    low, middle, high = (figure(value, high - low) for value in (low, middle, high))
    return f"{name}: median {middle}, 95% of {draws.size:,} draws from {low} to {high}"


def histogram(name: str, draws: Floats, canvas: Canvas) -> str:
    finite = draws[np.isfinite(draws)]
    if not finite.size:
        return f"{name}: no draw is a finite number"
    scale = scale_for(finite, canvas.width)
    shown = (draws >= scale.low) & (draws <= scale.low + scale.step * scale.bins)
    beyond = f"; {1 - shown.mean():.0%} is off the plot" * bool(shown.mean() < 0.99)
    plot = bars(scale.heights(finite), HEIGHT, canvas)
    return "\n".join([caption(name, finite) + beyond, *plot, *axis(scale, canvas)])


def ridges(elements: Mapping[str, Floats], canvas: Canvas) -> str:
    """One line for each element of an array, over a common axis."""
    margin = max(map(len, elements)) + 1
    pooled = np.concatenate([draws[np.isfinite(draws)] for draws in elements.values()])
    if not pooled.size:
        return f"{', '.join(elements)}: no draw is a finite number"
    scale = scale_for(pooled, max(canvas.width - margin, 20))
    lines = [
        name.ljust(margin) + bars(scale.heights(draws[np.isfinite(draws)]), 1, canvas)[0]
        for name, draws in elements.items()
    ]
    return "\n".join([*lines, *(" " * margin + line for line in axis(scale, canvas))])


def paths(name: str, draws: Floats, canvas: Canvas) -> str:
    """Each chain's draws at even intervals. Heights are ranks, so no outlier flattens the rest."""
    chains, length = draws.shape
    picked = draws[:, np.linspace(0, length - 1, min(length, canvas.width - 4)).astype(int)]
    ordered = np.sort(draws.ravel())
    ranks = (ordered.searchsorted(picked) + ordered.searchsorted(picked, "right")) / 2 / draws.size
    lines = (f"{chain + 1:>3} {bars(ranks[chain], 1, canvas)[0]}" for chain in range(chains))
    return "\n".join([f"{name}: ranks along each chain", *lines])
