"""Histograms of the true values' ranks, which are flat if the fits are calibrated."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import bdtr

from bmodel.dsl.ir.rows import Ints
from bmodel.plots.figures import BLUE, INK, ORANGE, Plot, columns_for, panels, plain
from bmodel.runtime.assessment.ranks import DRAWS, rank_histograms

MOST_PANELS = 24


def ranks_plot(ranks: Mapping[str, Ints], failing: Sequence[str]) -> Plot:
    """A histogram for each quantity, with those that fail first."""
    names = list(dict.fromkeys([*failing, *ranks]))[:MOST_PANELS]
    total = len(ranks[names[0]])
    bins = _bins_for(total)
    edges = np.linspace(0, DRAWS + 1, bins + 1)
    # The central 99% of a bar's height, which is binomial if the ranks are uniform.
    band = np.searchsorted(bdtr(np.arange(total + 1), total, 1 / bins), [0.005, 0.995])
    with panels(len(names), columns_for(len(names))) as (plot, all_axes):
        for name, axes in zip(names, all_axes, strict=True):
            counts = rank_histograms(ranks[name][:, None], bins)[0]
            axes.hlines(band, *edges[[0, -1]], color=INK, linewidth=0.8, linestyle="--")
            colour = ORANGE if name in failing else BLUE
            title = f"{plain(name)}: not uniform" if name in failing else plain(name)
            axes.stairs(counts, edges, fill=True, alpha=0.6, color=colour)
            axes.set(title=title, xlim=edges[[0, -1]])
        plot.figure.supxlabel(
            "rank of the true value (by chance, 99% of bars end between the lines)"
        )
        plot.figure.supylabel("replicates")
    return plot


def _bins_for(replicates: int) -> int:
    if replicates >= 400:
        return 20
    return 10 if replicates >= 50 else 5
