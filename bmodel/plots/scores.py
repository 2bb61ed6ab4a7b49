"""Pictures of cross-validation: each observation's Pareto k or score, and a ranking of models."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.plots.figures import BLUE, GREY, INK, ORANGE, RED, Plot, panels, plain

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_NAMED = 5  # observations
SIZE = (6.0, 3.2)  # inches
ROW_HEIGHT = 0.34


def _draw_observations(axes: "Axes", places: Ints, values: Floats, colour: str, key: str) -> None:
    size = float(np.clip(80 / np.sqrt(len(places) + 1), 2, 6))
    style = {"ms": size, "mew": 0, "color": colour, "label": key, "rasterized": size < 3}
    axes.plot(places + 1, values[places], ".", **style)  # type: ignore[arg-type]
    axes.set_xlabel("observation")
    axes.locator_params("x", integer=True)


def _name(axes: "Axes", names: Sequence[str], values: Floats, places: Ints) -> None:
    """Write the first few names, less those that would run into an earlier one."""
    named: list[int] = []
    spread = np.ptp(values[np.isfinite(values)]) if len(places) else 0
    for place in places[:MOST_NAMED]:
        is_level = np.abs(values[named] - values[place]) <= 0.06 * spread
        if (is_level & (np.abs(np.subtract(named, place)) < 0.2 * len(names))).any():
            continue
        named.append(place)
        side = 1 if place < 0.85 * len(names) else -1
        axes.annotate(
            plain(names[place], 24),
            (place + 1, values[place]),
            (4 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="center",
            fontsize=8,
        )


def pareto_plot(names: Sequence[str], k: Floats, limit: float) -> Plot:
    """Each observation's Pareto k, with the names of the worst of those above the limit."""
    shown = np.minimum(k, np.max(k, initial=1, where=np.isfinite(k)))  # an infinite one is on top
    high = np.flatnonzero(k > limit)
    note = f"{len(high):,} of {len(k):,} are above {limit:.2f}, where LOO becomes unreliable."
    if unfitted := np.isnan(k).sum():
        note += f" {unfitted:,} have no k, as their weights needed no smoothing."
    with panels(size=SIZE) as (plot, (axes,)):
        axes.axhline(limit, color=RED, ls="--", lw=1)
        axes.axhline(0, color=GREY, lw=0.6)
        _draw_observations(axes, np.flatnonzero(k <= limit), shown, BLUE, "")
        _draw_observations(axes, high, shown, RED, "")
        _name(axes, names, shown, high[np.argsort(-k[high])])
        axes.update_datalim([(1, 0), (len(k), 1)])
        axes.set_ylabel("Pareto k")
        plot.add_key(note)
    return plot


def pointwise_plot(names: Sequence[str], elpd: Floats) -> Plot:
    """Each observation's share of a score, with the names of those that are predicted worst."""
    scored = np.flatnonzero(np.isfinite(elpd))
    with panels(size=SIZE) as (plot, (axes,)):
        _draw_observations(axes, scored, elpd, BLUE, "")
        _name(axes, names, elpd, scored[np.argsort(elpd[scored])][: 1 + len(scored) // 20])
        axes.set_ylabel("elpd")
    return plot


def ranking_plot(differences: Mapping[str, tuple[float, float]], scale: str, error: str) -> Plot:
    """Each model's difference from the best, which comes first, with its standard error."""
    values, errors = np.array(list(differences.values())).T
    rows = np.arange(len(values))
    with panels(size=(SIZE[0], ROW_HEIGHT * len(rows) + 1.0)) as (plot, (axes,)):
        axes.axvline(0, color=GREY, lw=0.8, ls="--")
        if (errors > 0).any():
            for times, width, key in ((2, 1, f"± 2 {error}"), (1, 3.5, f"± 1 {error}")):
                ends = values - times * errors, values + times * errors
                axes.hlines(rows, *ends, BLUE, lw=width, label=key)
        axes.plot(values[1:], rows[1:], "o", ms=5, mfc="white", color=INK)
        axes.plot(values[:1], rows[:1], "D", ms=6, color=ORANGE, label="best")
        axes.set_yticks(rows, [plain(name) for name in differences])
        axes.set(ylim=(len(rows) - 0.4, -0.6), xlabel=f"{scale}, less that of the best model")
        plot.add_key()
    return plot
