"""A predictive check: each statistic's replicates, against its observed value."""

from collections.abc import Mapping
from math import ceil

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.plots.figures import BLUE, INK, ORANGE, Plot, columns_for, panels, plain
from bmodel.plots.scalars import Scalar

MOST_PANELS = 12
MOST_POINTS = 1500  # in a scatter plot
BARS = 40


def bar_edges(x: Scalar) -> Floats:
    """The edges of a histogram's bars, which for whole numbers each cover as many values."""
    low, high = x.window
    if not x.whole:
        return np.histogram_bin_edges([low, high], BARS)
    step = np.ceil((high - low + 1) / BARS)
    return np.asarray(np.floor(low) - 0.5 + step * np.arange(np.ceil((high - low + 1) / step) + 1))


def statistics_plot(
    observed: Mapping[str, Floats], replicated: Mapping[str, Floats], tails: Mapping[str, float]
) -> Plot:
    """A histogram for each statistic, or a scatter plot if its observed value varies too."""
    names = list(observed)[:MOST_PANELS]
    with panels(len(names), columns_for(len(names)), (3.3, 2.5)) as (plot, all_axes):
        for name, axes in zip(names, all_axes, strict=True):
            real = Scalar(name, observed[name])
            fake = Scalar(name, replicated[name])
            axes.set_title(f"{plain(name)}\nPr(replicated ≥ observed) = {tails[name]:.3f}")
            if not (len(real.finite) and len(fake.finite)):
                axes.set_axis_off()
            elif real.constant:
                axes.hist(fake.finite, bar_edges(fake).tolist(), color=BLUE, alpha=0.75)
                axes.axvline(real.finite[0], color=ORANGE, linewidth=2)
                axes.set(xlabel="replicated (bars) and observed (line)", yticks=[])
                axes.spines["left"].set_visible(False)
            else:
                step = ceil(real.shown.size / MOST_POINTS)
                x, y = (each.shown.ravel()[::step] for each in (real, fake))
                axes.scatter(x, y, s=4, color=BLUE, alpha=0.4, linewidths=0)
                ends = min(real.window[0], fake.window[0]), max(real.window[1], fake.window[1])
                axes.plot(ends, ends, color=INK, linewidth=0.8)
                axes.set(xlabel="observed", ylabel="replicated", xlim=ends, ylim=ends)
    return plot
