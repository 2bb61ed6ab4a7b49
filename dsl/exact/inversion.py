"""Quantiles of a continuous law, from its CDF alone."""

from collections.abc import Callable

import numpy as np

from bmodel.dsl.exact.refusal import require
from bmodel.dsl.exact.variables import scipy_special
from bmodel.dsl.ir.rows import Floats

Cdf = Callable[[Floats], Floats]

PRECISION = 3e-10  # of a point that is called exact, relative to the scale of its law
COARSE_POINTS = 24  # of the mesh, at which the CDF is taken to bracket the roots
ROOT_TOLERANCES = {"xatol": 1e-14, "xrtol": 1e-14, "fatol": 1e-12}
MOST_ITERATIONS = 200


def brackets(cdf: Cdf, x: Floats, p: Floats, margin: Floats) -> bool:
    """Whether the CDF passes p within the margin of each point."""
    before, after = cdf(np.append(x - margin, x + margin)).reshape(2, -1)
    return bool(((before < p) & (p < after)).all())


def invert_cdf(cdf: Cdf, mesh: Floats, p: Floats) -> Floats:
    """The least points at which the CDF reaches p. The mesh spans the support."""
    coarse = mesh[np.unique(np.linspace(0, len(mesh) - 1, COARSE_POINTS).astype(int))]
    heights = cdf(coarse)
    above = np.searchsorted(np.maximum.accumulate(heights), p)
    require((above < len(coarse)).all(), "the quantile is too far out")
    low = coarse[np.maximum(above - 1, 0)]
    high = coarse[above]
    scale = np.minimum(high - low, np.maximum(np.abs(low), np.abs(high))) + 1e-300

    def remembered_cdf(x: Floats) -> Floats:
        """The search begins at the ends, whose integrals have been done."""
        return heights[np.searchsorted(coarse, x)] if np.isin(x, coarse).all() else cdf(x)

    if (wide := low < high).any():
        low[wide], high[wide] = _narrowed(
            remembered_cdf, low[wide], high[wide], p[wide], scale[wide]
        )
    on_mesh = mesh[np.minimum(np.searchsorted(mesh, low), len(mesh) - 1)]  # such as an atom
    quantiles = np.where(on_mesh <= high, on_mesh, high)
    margin = PRECISION * (scale + np.abs(quantiles) / 1000)
    require(brackets(cdf, quantiles, p, margin), "its CDF is too flat there")
    return np.asarray(quantiles)


def _narrowed(
    cdf: Cdf, low: Floats, high: Floats, p: Floats, scale: Floats
) -> tuple[Floats, Floats]:
    """Each bracket closed on its root, or drawn tight about a jump of the CDF."""
    from scipy.optimize.elementwise import find_root  # slow to load, and seldom needed

    ndtri = scipy_special().ndtri

    def gap(position: Floats, unit: Floats, wanted: Floats) -> Floats:
        """In normal scores, in which a CDF is nearly straight."""
        height = np.clip(cdf(position * unit), 1e-100, 1 - 1e-16)
        return np.asarray(ndtri(height) - ndtri(wanted))

    # All the roots share their tolerances, so each has its own unit. A power of 2 does not round.
    unit = 2.0 ** np.floor(np.log2(scale))
    result = find_root(
        gap,
        (low / unit, high / unit),
        args=(unit, p),
        tolerances=ROOT_TOLERANCES,
        maxiter=MOST_ITERATIONS,
    )
    is_met = np.abs(result.f_x) <= ROOT_TOLERANCES["fatol"]
    low, high = (unit * np.where(is_met, result.x, end) for end in result.bracket)
    return low, high
