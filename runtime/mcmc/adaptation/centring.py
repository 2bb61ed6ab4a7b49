"""The adapter of the centring of random effects: a normal fit to each effect's likelihood.

`dsl.reductions.transforms.Centring` says how the fit gives the effects their coordinates.
"""

from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats


class NormalLikelihood(NamedTuple):
    """For each effect x, the log likelihood `linear_term` x - `curvature` x^2 / 2."""

    curvature: Floats
    linear_term: Floats


@np.errstate(all="ignore")
def fit_likelihood(effects: Floats, gradients: Floats, curvatures: Floats) -> NormalLikelihood:
    """The fit to the log likelihood's derivatives at some draws. Each array is (draws, effects).

    An effect that has no finite fit gets a flat one, which leaves it non-centred.
    """
    curvature = np.maximum(curvatures.mean(axis=0), 0)
    linear_term = (curvature * effects + gradients).mean(axis=0)
    usable = np.isfinite(curvature) & np.isfinite(linear_term)
    return NormalLikelihood(np.where(usable, curvature, 0), np.where(usable, linear_term, 0))
