"""Between the adapters and a Hamiltonian block: measuring its density, and storing new settings."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.reductions.transforms import Centring
from bmodel.runtime.blas import one_blas_thread
from bmodel.runtime.mcmc.adaptation.centring import NormalLikelihood, fit_likelihood
from bmodel.runtime.mcmc.adaptation.metric import (
    Curvature,
    Metric,
    dense_metric,
    estimated_mean,
    first_metric,
    low_rank_metric,
    pooled_sample,
)
from bmodel.runtime.mcmc.adaptation.options import OPTIONS, WarmupOptions
from bmodel.runtime.mcmc.adaptation.step_size import averaged_step_size
from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.rules.hamiltonian_block import HIGHEST_RANK, HamiltonianBlock
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.stdlib.native.abi import LANES, padded_size


class Tuner:
    """Applies the adapters to a block. The chains that a method is given share the result."""

    def __init__(
        self, block: HamiltonianBlock, rng: np.random.Generator, options: WarmupOptions = OPTIONS
    ) -> None:
        self.block = block
        self.rng = rng
        self.options = options
        self._state = block.at["state"]
        self._position = slice(block.position[0], block.position[0] + block.size)
        self._gradient = slice(block.gradient_cell, block.gradient_cell + block.size)

    @property
    def recorded_cells(self) -> Ints:
        """What the adapters need of each draw: the position, then its gradient."""
        gradient = self.block.at["start_gradient"] + np.arange(self.block.size)
        return np.append(self.block.position, gradient)

    def set(self, chains: Sequence[Chain], cell: int, value: float) -> None:
        """Set a cell of the block's state, such as `hmc.LENGTH`."""
        for chain in chains:
            chain.values[self._state + cell] = value

    def get(self, chains: Sequence[Chain], cell: int) -> Floats:
        """A cell of the block's state, in each chain."""
        return np.array([chain.values[self._state + cell] for chain in chains])

    def clear_counts(self, chains: Sequence[Chain]) -> None:
        for cell in range(hmc.TRAJECTORIES, hmc.STATE_SIZE):
            self.set(chains, cell, 0)

    def begin(self, chain: Chain) -> None:
        """Give a chain its first settings, with a metric from the curvature at its start."""
        options = self.options
        values = chain.values
        self.block.enter(values)
        point = values[self._position].copy()
        if self.block.moved.centrings:
            point = self._recentre([chain], point[None, None])[0, 0]
        everything = np.arange(len(point))
        repeats = options.curvature_points if len(point) > options.most_nudged_singly else 1
        curvatures = np.array([self._curvatures(values, point, everything) for _ in range(repeats)])
        metric = first_metric(curvatures, self._gradient_at(values, point))
        values[self._position] = point
        self.install_metric([chain], metric)
        self.set([chain], hmc.STEP_SIZE, options.first_step_size)
        self.set([chain], hmc.LENGTH, options.first_length)
        self.set([chain], hmc.MOST_STEPS, options.first_most_steps)
        self.set([chain], hmc.TARGET_ACCEPTANCE, options.target_acceptance)

    def fix_step_size(self, chains: Sequence[Chain]) -> None:
        """Keep the average of the last window's step sizes."""
        log_steps = self.get(chains, hmc.LOG_STEPS)
        step_size = averaged_step_size(log_steps, self.get(chains, hmc.STEP_WEIGHTS))
        if step_size is not None:
            self.set(chains, hmc.STEP_SIZE, step_size)

    @one_blas_thread()
    def adapt_metric(self, chains: Sequence[Chain], recorded: Floats) -> None:
        """Fit the metric and the mean to (chains, draws, `recorded_cells`).

        The last draws are the chains' current points.
        """
        block = self.block
        draws, gradients = np.split(recorded, 2, axis=2)
        sample = pooled_sample(draws, gradients)
        scales = block.array(chains[0].values, "scales", block.size).copy()
        if block.dense and len(sample.draws) > self.options.dense_draws_per_coordinate * block.size:
            metric = dense_metric(sample, scales, self.options)
        else:
            curvature = self._mean_curvature(chains[0].values, draws[0])
            metric = low_rank_metric(
                sample, scales, curvature, self.rng, HIGHEST_RANK, self.options
            )
        self.install_metric(chains, metric)
        for chain, own in zip(chains, draws, strict=True):
            chain.values[self._position] = own[-1]
            block.array(chain.values, "mean", block.size)[:] = estimated_mean(sample, metric)

    def install_metric(self, chains: Sequence[Chain], metric: Metric) -> None:
        """Store a metric in the form that the native job reads."""
        padded = self.block.padded
        rank = padded_size(len(metric.variances))
        arrays = {"scales": metric.scales}
        if self.block.dense:
            root = metric.scales[:, None] * metric.power(0.5)
            arrays["covariance"] = _panels(root @ root.T, padded, padded)
            arrays["root"] = _panels(root, padded, padded)
            arrays["whiten"] = _panels(metric.power(-0.5) / metric.scales, padded, padded)
        else:
            variances = np.append(metric.variances, np.ones(rank - len(metric.variances)))
            arrays["covariance"] = _panels(metric.directions, padded, rank)
            arrays["whiten"] = _panels(metric.directions.T, rank, padded)
            arrays["gains"] = variances - 1
            arrays["root"] = np.sqrt(variances) - 1
        for chain in chains:
            for name, array in arrays.items():
                self.block.array(chain.values, name, len(array))[:] = array
        self.set(chains, hmc.RANK, rank)
        self.set(chains, hmc.UP_TO_DATE, hmc.NOTHING)

    def adapt_centring(self, chains: Sequence[Chain], recorded: Floats) -> Floats:
        """Fit the centrings to what was recorded. Return it thinned, in the new coordinates."""
        every = 1 + recorded[..., 0].size // self.options.most_remapped
        # Thinned from the end, so that the current points stay.
        draws = recorded[:, ::-every, : self.block.size][:, ::-1]
        draws = self._recentre(chains, draws)
        gradients = [
            [self._gradient_at(chain.values, point) for point in own]
            for chain, own in zip(chains, draws, strict=True)
        ]
        return np.concatenate([draws, gradients], axis=2)

    def _recentre(self, chains: Sequence[Chain], draws: Floats) -> Floats:
        """Fit each plate's centring at a few of the draws. Return all in the new coordinates."""
        count = draws.shape[0] * draws.shape[1]
        chosen = np.linspace(0, count - 1, min(self.options.centring_points, count)).astype(int)
        places = zip(*np.divmod(chosen, draws.shape[1]), strict=True)
        points = [(chains[chain].values, draws[chain, draw]) for chain, draw in places]
        fits = [self._measure_likelihood(plate, points) for plate in self.block.moved.centrings]
        remapped = np.empty_like(draws)
        for place, chain in enumerate(chains):
            remapped[place] = self._install_centrings(chain.values, fits, draws[place])
        return np.where(np.isfinite(remapped), remapped, draws)

    def _measure_likelihood(
        self, plate: Centring, points: list[tuple[Floats, Floats]]
    ) -> NormalLikelihood:
        """The fit to a plate's likelihood at some points, each given with its workspace."""
        own = plate.coordinates - self._position.start
        effects, gradients, curvatures = np.empty((3, len(points), len(own)))
        for row, (values, point) in enumerate(points):
            values[plate.switch] = 0  # the prior is off
            self.block.refresh(values)
            curvature = self._curvatures(values, point, own)
            gradient = self._gradient_at(values, point)[own]
            self.block.to_unknowns(values)
            values[plate.switch] = 1
            effects[row] = values[plate.unknown.first]
            with np.errstate(all="ignore"):
                gradients[row] = gradient / values[plate.scale]
                curvatures[row] = curvature / values[plate.scale] ** 2
        return fit_likelihood(effects, gradients, curvatures)

    def _install_centrings(
        self, values: Floats, fits: list[NormalLikelihood], draws: Floats
    ) -> Floats:
        """Store the fits in one workspace. Return its draws in the coordinates that they give."""
        block = self.block
        unknowns = []
        for point in draws:
            values[self._position] = point
            block.to_unknowns(values)
            unknowns.append(values[block.cells])
        for plate, fit in zip(block.moved.centrings, fits, strict=True):
            values[plate.curvature] = fit.curvature
            values[plate.linear_term] = fit.linear_term
        block.refresh(values)
        remapped = draws.copy()
        for point, state in zip(remapped, unknowns, strict=True):
            values[block.cells] = state
            block.to_coordinates(values)
            for plate in block.moved.centrings:
                point[plate.coordinates - self._position.start] = values[plate.coordinates]
        return remapped

    def _gradient_at(self, values: Floats, point: Floats) -> Floats:
        """The gradient at a point, to which it moves the workspace."""
        values[self._position] = point
        self.block.density.gradient(values)
        return values[self._gradient].copy()

    @np.errstate(all="ignore")
    def _curvatures(self, values: Floats, point: Floats, coordinates: Ints) -> Floats:
        """Minus the second derivative in each of some coordinates.

        Many are nudged at once, with random signs. That is exact if they do not interact.
        """
        here = self._gradient_at(values, point)
        singly = len(coordinates) <= self.options.most_nudged_singly
        found = np.zeros(len(point))
        for group in coordinates[:, None] if singly else [coordinates]:
            nudge = np.zeros(len(point))
            nudge[group] = self.rng.choice([-self.options.nudge, self.options.nudge], len(group))
            change = here - self._gradient_at(values, point + nudge)
            found[group] = change[group] / nudge[group]
        return found[coordinates]

    def _mean_curvature(self, values: Floats, draws: Floats) -> Curvature:
        """The curvature, averaged over a few points of the later half of one chain's draws."""
        count = self.options.curvature_points
        nudge = self.options.nudge
        points = draws[np.linspace(len(draws) // 2, len(draws) - 1, count).astype(int)]
        here = sum(self._gradient_at(values, point) for point in points)

        @np.errstate(all="ignore")
        def curvature(vector: Floats) -> Floats:
            there = sum(self._gradient_at(values, point + nudge * vector) for point in points)
            return np.asarray((here - there) / (nudge * count))

        return curvature


def _panels(matrix: Floats, rows: int, columns: int) -> Floats:
    """The matrix, padded with zeros to this shape, in panels of LANES rows."""
    padded = np.zeros((rows, columns))
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded.reshape(rows // LANES, LANES, columns).transpose(0, 2, 1).ravel()
