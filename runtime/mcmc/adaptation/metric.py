"""A covariance for Hamiltonian moves, from draws and from their gradients.

For a normal posterior, the geometric mean of cov(draws) and the inverse of cov(gradients) is exact
as soon as there are more draws than dimensions, even before the chain has settled.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.rows import Floats

FEWEST_STEPS, MOST_STEPS = 30, 160
EXTREME_DIRECTIONS = 20
TOLERATED = 1.8  # a variance this close to 1, as a ratio, is not worth a direction


@dataclass(frozen=True)
class Metric:
    """The covariance S (I + U diag(variances - 1) U') S, of `scales` S and `directions` U."""

    scales: Floats
    directions: Floats
    variances: Floats

    def power(self, exponent: float) -> Floats:
        """Of the middle factor, as a dense matrix."""
        return (
            np.eye(len(self.scales))
            + (self.directions * (self.variances**exponent - 1)) @ self.directions.T
        )


def diagonal(scales: Floats) -> Metric:
    return Metric(scales, np.zeros((len(scales), 0)), np.zeros(0))


def matrix_power(matrix: Floats, exponent: float) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 1e-16 * values[-1]) ** exponent) @ vectors.T)


def geometric_mean(draws: Floats, gradients: Floats) -> tuple[Floats, Floats]:
    """Its eigenvalues and eigenvectors. Directions that the draws do not span get the value 1."""
    # Under an improper posterior either may overflow, and LAPACK then gives up.
    draws, gradients = (np.nan_to_num(each).clip(-1e60, 1e60) for each in (draws, gradients))
    count, size = draws.shape
    ridge = np.eye(size) * (1e-10 if count > 3 * size else 1e-5)
    precision = gradients.T @ gradients / count + ridge
    root, inverse_root = matrix_power(precision, 0.5), matrix_power(precision, -0.5)
    middle = matrix_power(root @ (draws.T @ draws / count + ridge) @ root, 0.5)
    values, vectors = np.linalg.eigh(inverse_root @ middle @ inverse_root)
    return np.clip(values, 1e-10, 1e10), vectors


def extreme_directions(
    curvature: Callable[[Floats], Floats], start: Floats
) -> tuple[Floats, Floats]:
    """Lanczos's estimates of the eigenvalues furthest from the bulk, and their eigenvectors."""
    basis, images = np.zeros((2, min(MOST_STEPS, len(start)), len(start)))
    vector, count = start / np.linalg.norm(start), 0

    def estimates() -> tuple[Floats, Floats]:
        projected = basis[:count] @ images[:count].T
        values, vectors = np.linalg.eigh((projected + projected.T) / 2)
        return np.maximum(np.abs(values), 1e-10), vectors

    while count < len(basis) and np.abs(image := curvature(vector)).max() < 1e100:
        basis[count], images[count], count = vector, image, count + 1
        for _ in range(2):
            image = image - (basis[:count] @ image) @ basis[:count]
        if not (norm := np.linalg.norm(image)) > 1e-10:
            break
        vector = image / norm
        if count >= FEWEST_STEPS and count % 10 == 0:
            # Flat directions emerge last. Go on until the residuals show them apart.
            values, vectors = estimates()
            if (norm * np.abs(vectors[-1]) < 0.3 * values)[values < 0.15].all():
                break
    values, vectors = estimates()
    chosen = np.argsort(-np.abs(np.log(values)))[:EXTREME_DIRECTIONS]
    return values[chosen], basis[:count].T @ vectors[:, chosen]


def balanced_scales(draws: Floats, gradients: Floats, previous: Floats) -> Floats:
    with np.errstate(all="ignore"):
        scales = np.sqrt(draws.std(axis=0) / gradients.std(axis=0))
        # A step too small to change a coordinate would otherwise stay so for ever.
        scales = np.where(scales == 0, np.minimum(1 / gradients.std(axis=0), 1), scales)
    return np.where((scales > 1e-150) & (scales < 1e150), scales, previous)


def dense_metric(draws: Floats, gradients: Floats, previous: Floats) -> Metric:
    """The draws and gradients are centred, and have a row each."""
    scales = balanced_scales(draws, gradients, previous)
    variances, directions = geometric_mean(draws / scales, gradients * scales)
    return Metric(scales, directions, variances)


def low_rank_metric(
    draws: Floats,
    gradients: Floats,
    scales: Floats,
    curvature: Callable[[Floats], Floats],
    start: Floats,
    rank: int,
) -> Metric:
    """`curvature` multiplies by minus the Hessian. It finds better directions than draws do."""
    values, directions = extreme_directions(
        lambda vector: scales * curvature(scales * vector), start
    )
    variances = 1 / np.maximum(values, 1e-6)
    if len(draws) >= 3 * len(values) > 0:
        variances, rotation = geometric_mean(
            (draws / scales) @ directions, (gradients * scales) @ directions
        )
        directions = directions @ rotation
    distance = np.abs(np.log(variances))
    kept = np.argsort(-distance)[: min(rank, int((distance > np.log(TOLERATED)).sum()))]
    return Metric(scales, directions[:, kept], variances[kept])
