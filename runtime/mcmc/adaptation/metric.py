"""The adapter of the metric: a covariance for Hamiltonian moves, from draws and their gradients.

For a normal posterior, the geometric mean of cov(draws) and the inverse of cov(gradients) is exact
as soon as there are more draws than dimensions, even before the chain has settled.

The bare powers of ten here only keep degenerate input finite. They do not tune anything.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmodel.dsl.ir.rows import Floats
from bmodel.runtime.mcmc.adaptation.options import OPTIONS, WarmupOptions

Curvature = Callable[[Floats], Floats]
"""Multiplies a vector by minus the Hessian of the log density."""


@dataclass(frozen=True)
class Metric:
    """The covariance S (I + U diag(variances - 1) U') S."""

    scales: Floats  # the diagonal of S
    directions: Floats  # U, whose columns are orthonormal
    variances: Floats

    def power(self, exponent: float) -> Floats:
        """A power of the middle factor, as a dense matrix."""
        gains = self.variances**exponent - 1
        return np.eye(len(self.scales)) + (self.directions * gains) @ self.directions.T

    def times(self, vector: Floats) -> Floats:
        """The covariance times a vector."""
        scaled = self.scales * vector
        along = (self.variances - 1) * (scaled @ self.directions)
        return self.scales * (scaled + self.directions @ along)


class Sample(NamedTuple):
    """A window's draws and their gradients, a row for each, less the means of their chains."""

    draws: Floats
    gradients: Floats
    mean_draw: Floats
    mean_gradient: Floats


def pooled_sample(draws: Floats, gradients: Floats) -> Sample:
    """The sample of two arrays that are (chains, draws, coordinates)."""

    def centred(values: Floats) -> Floats:
        deviations: Floats = values - values.mean(axis=1, keepdims=True)
        return deviations.reshape(-1, values.shape[2])

    gradients = np.nan_to_num(gradients, nan=0, posinf=0, neginf=0).clip(-1e100, 1e100)
    return Sample(
        centred(draws), centred(gradients), draws.mean(axis=(0, 1)), gradients.mean(axis=(0, 1))
    )


@np.errstate(all="ignore")
def first_metric(hessian: Floats, point: Floats, options: WarmupOptions = OPTIONS) -> Metric:
    """The normal approximation at a point, from minus the Hessian or from its diagonal alone.

    Where the density is flat or convex, the size of the point stands in for a scale.
    """
    diagonal = np.abs(hessian if hessian.ndim == 1 else np.diag(hessian))
    widest = np.maximum(np.abs(point), 1)
    scales = np.clip(np.nan_to_num(diagonal**-0.5, nan=1), 1e-12, widest)
    if hessian.ndim == 1 or not np.isfinite(hessian).all():
        return Metric(scales, np.zeros((len(scales), 0)), np.zeros(0))
    values, vectors = np.linalg.eigh(scales * (hessian + hessian.T) / 2 * scales[:, None])
    flattest = np.maximum((scales / widest) ** 2 @ vectors**2, 1 / options.first_variance_ratio)
    return Metric(scales, vectors, 1 / np.maximum(np.abs(values), flattest))


def dense_metric(
    sample: Sample, previous_scales: Floats, options: WarmupOptions = OPTIONS
) -> Metric:
    """A metric of full rank, for a sample of more draws than coordinates."""
    scales = _balanced_scales(sample, previous_scales)
    variances, directions = _geometric_mean(
        sample.draws / scales, sample.gradients * scales, options
    )
    return Metric(scales, directions, variances)


def low_rank_metric(
    sample: Sample,
    previous_scales: Floats,
    curvature: Curvature,
    rng: np.random.Generator,
    rank: int,
    options: WarmupOptions = OPTIONS,
) -> Metric:
    """A metric of at most `rank` directions, which the curvature finds better than draws do."""
    scales = _balanced_scales(sample, previous_scales)
    if len(sample.draws) >= options.gradient_scale_draws:
        spreads = sample.gradients.std(axis=0)
        scales = np.where(spreads > 1e-100, 1 / np.maximum(spreads, 1e-100), scales)
    values, directions = _extreme_directions(
        lambda vector: scales * curvature(scales * vector),
        rng.standard_normal(len(scales)),
        options,
    )
    variances = 1 / np.maximum(values, 1e-6)
    if len(sample.draws) >= options.draws_per_direction * len(values) > 0:
        variances, rotation = _geometric_mean(
            (sample.draws / scales) @ directions, (sample.gradients * scales) @ directions, options
        )
        directions = directions @ rotation
    return _truncated(Metric(scales, directions, variances), rank, options)


def metric_beside_field(
    sample: Sample, previous_scales: Floats, rank: int, options: WarmupOptions = OPTIONS
) -> Metric:
    """A metric for the first coordinates, whose scales are given. The rest are standard normal."""
    size = len(previous_scales)
    first = Sample(*(each[..., :size] for each in sample))
    metric = _truncated(dense_metric(first, previous_scales, options), rank, options)
    rest = len(sample.mean_draw) - size
    scales = np.append(metric.scales, np.ones(rest))
    return Metric(scales, np.pad(metric.directions, ((0, rest), (0, 0))), metric.variances)


def _truncated(metric: Metric, rank: int, options: WarmupOptions) -> Metric:
    """The metric with at most `rank` directions: those whose variances are furthest from 1."""
    distances = np.abs(np.log(metric.variances))
    needed = np.count_nonzero(distances > np.log(options.unit_variance_ratio))
    kept = np.argsort(-distances)[: min(rank, needed)]
    return Metric(metric.scales, metric.directions[:, kept], metric.variances[kept])


def estimated_mean(sample: Sample, metric: Metric) -> Floats:
    """The posterior mean. The mean gradient is 0 in truth, which makes it a control variate."""
    return sample.mean_draw + metric.times(sample.mean_gradient)


def matrix_power(matrix: Floats, exponent: float) -> Floats:
    """A power of a symmetric matrix that is positive definite but for rounding."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * np.maximum(values, 1e-16 * values[-1]) ** exponent) @ vectors.T)


@np.errstate(all="ignore")
def _balanced_scales(sample: Sample, previous: Floats) -> Floats:
    """The scales in which each coordinate and its gradient have the same spread."""
    gradient_spreads = sample.gradients.std(axis=0)
    scales = np.sqrt(sample.draws.std(axis=0) / gradient_spreads)
    # A step too small to change a coordinate would otherwise stay so for ever.
    scales = np.where(scales == 0, np.minimum(1 / gradient_spreads, 1), scales)
    return np.where((scales > 1e-150) & (scales < 1e150), scales, previous)


def _geometric_mean(
    draws: Floats, gradients: Floats, options: WarmupOptions
) -> tuple[Floats, Floats]:
    """The eigenvalues and eigenvectors of the geometric mean of the module's docstring.

    Directions that the draws do not span get the value 1.
    """
    # Under an improper posterior either may overflow, and LAPACK then gives up.
    draws = np.nan_to_num(draws).clip(-1e60, 1e60)
    gradients = np.nan_to_num(gradients).clip(-1e60, 1e60)
    count, size = draws.shape
    ridge = np.eye(size) * (1e-10 if count > options.draws_per_direction * size else 1e-5)
    precision = gradients.T @ gradients / count + ridge
    root = matrix_power(precision, 0.5)
    inverse_root = matrix_power(precision, -0.5)
    middle = matrix_power(root @ (draws.T @ draws / count + ridge) @ root, 0.5)
    values, vectors = np.linalg.eigh(inverse_root @ middle @ inverse_root)
    return np.clip(values, 1e-10, 1e10), vectors


def _extreme_directions(
    curvature: Curvature, start: Floats, options: WarmupOptions
) -> tuple[Floats, Floats]:
    """Lanczos's estimates of the eigenvalues furthest from 1, and their eigenvectors."""
    basis, images = np.zeros((2, min(options.most_lanczos_steps, len(start)), len(start)))
    vector = start / np.linalg.norm(start)
    count = 0

    def ritz_pairs() -> tuple[Floats, Floats]:
        projected = basis[:count] @ images[:count].T
        values, vectors = np.linalg.eigh((projected + projected.T) / 2)
        return np.maximum(np.abs(values), 1e-10), vectors

    while count < len(basis):
        image = curvature(vector)
        if not np.abs(image).max() < 1e100:
            break
        basis[count] = vector
        images[count] = image
        count += 1
        for _ in range(2):  # the second pass removes the rounding of the first
            image = image - (basis[:count] @ image) @ basis[:count]
        norm = np.linalg.norm(image)
        if not norm > 1e-10:
            break
        vector = image / norm
        if count >= options.fewest_lanczos_steps and count % options.lanczos_check_period == 0:
            # Flat directions emerge last. Go on until the residuals show them apart.
            values, vectors = ritz_pairs()
            converged = norm * np.abs(vectors[-1]) < options.lanczos_residual * values
            if converged[values < options.flat_curvature].all():
                break
    values, vectors = ritz_pairs()
    chosen = np.argsort(-np.abs(np.log(values)))[: options.candidate_directions]
    return values[chosen], basis[:count].T @ vectors[:, chosen]
