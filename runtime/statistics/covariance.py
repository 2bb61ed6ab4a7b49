"""The spread of many coordinates, estimated from too few draws to trust every correlation."""

import numpy as np

from bmodel.dsl.ir.rows import Floats

LARGEST_DENSE = 2000  # coordinates. With more, their correlations are ignored
LEAST_SHRINKAGE = 1e-9  # which keeps the matrix positive definite


def covariance_root(draws: Floats) -> Floats:
    """The lower Cholesky factor of the covariance of (draws, coordinates), or only its diagonal.

    The correlations are shrunk toward 0 by the share of their squares that is sampling noise.
    """
    count, size = draws.shape
    sds = draws.std(axis=0)
    if not 1 < size <= LARGEST_DENSE:
        return np.asarray(sds)
    correlations = np.asarray(np.corrcoef(draws.T))
    off_diagonal = ~np.eye(size, dtype=bool)
    squares = correlations[off_diagonal] ** 2
    noise = ((1 - squares) ** 2).sum() / count
    shrinkage = np.clip(noise / squares.sum(), LEAST_SHRINKAGE, 1)
    shrunk = np.where(off_diagonal, correlations * (1 - shrinkage), 1)
    return np.asarray(sds[:, None] * np.linalg.cholesky(shrunk))
