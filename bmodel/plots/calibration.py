"""Histograms of the true values' ranks, which are flat if the fits are calibrated."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import bdtr

from bmodel.dsl.ir.rows import Ints
from bmodel.plots.figures import BLUE, INK, ORANGE, Plot, panels, plain
from bmodel.runtime.assessment.ranks import DRAWS, counts_of

MOST_PANELS = 24


def ranks_plot(ranks: Mapping[str, Ints], failing: Sequence[str]) -> Plot:
    """Those that fail come first."""
    names = list(dict.fromkeys([*failing, *ranks]))[:MOST_PANELS]
    total = len(ranks[names[0]])
    bins = 20 if total >= 400 else 10 if total >= 50 else 5
    edges = np.linspace(0, DRAWS + 1, bins + 1)
    band = np.searchsorted(bdtr(np.arange(total + 1), total, 1 / bins), [0.005, 0.995])
    with panels(len(names), 2 if len(names) == 4 else 3) as (plot, all_axes):
        for name, axes in zip(names, all_axes, strict=True):
            counts = counts_of(ranks[name][:, None], bins)[0]
            axes.hlines(band, *edges[[0, -1]], color=INK, linewidth=0.8, linestyle="--")
            axes.stairs(
                counts, edges, fill=True, alpha=0.6, color=ORANGE if name in failing else BLUE
            )
            axes.set(title=plain(name) + ": not uniform" * (name in failing), xlim=edges[[0, -1]])
        plot.figure.supxlabel(
            "rank of the true value (by chance, 99% of bars end between the lines)"
        )
        plot.figure.supylabel("replicates")
    return plot
