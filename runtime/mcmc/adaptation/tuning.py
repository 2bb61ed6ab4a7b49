"""Between the adapters and a Hamiltonian block: measuring its density, and storing new settings."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.reductions.transforms import Centring
from bmodel.runtime.mcmc.adaptation.centring import NormalLikelihood, fit_likelihood
from bmodel.runtime.mcmc.adaptation.metric import (
    Curvature,
    Metric,
    dense_metric,
    estimated_mean,
    first_metric,
    low_rank_metric,
    metric_beside_field,
    pooled_sample,
)
from bmodel.runtime.mcmc.adaptation.options import OPTIONS, WarmupOptions
from bmodel.runtime.mcmc.adaptation.stand_ins import StandIns
from bmodel.runtime.mcmc.adaptation.step_size import averaged_step_size
from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.rules.hamiltonian_block import HIGHEST_RANK, HamiltonianBlock
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.runtime.recording import replay_in
from bmodel.stdlib.native.abi import LANES, padded_size
from bmodel.stdlib.native.blas import one_blas_thread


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
        self._gradient = block.gradient_cell + np.arange(block.size)
        self._stand_ins = block.moved.whitening and StandIns(block, block.moved.whitening)

    @property
    def _beside_field(self) -> int:
        """The number of coordinates that need a metric, if that is a few beside a large field."""
        moved = self.block.moved
        if (
            self.block.dense
            or moved.centrings
            or not (moved.whitening and moved.whitening.is_complete)
        ):
            return 0
        others = self.block.size - len(moved.whitening.coordinates)
        return others if others <= HIGHEST_RANK else 0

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
        for chain in chains:
            chain.values[self._state + hmc.TRAJECTORIES : self._state + hmc.STATE_SIZE] = 0

    @contextmanager
    def leaving_in_place(self, chains: Sequence[Chain]) -> Iterator[None]:
        """Put the block's unknowns back after the adapters have probed other points.

        Its last position will not do: other updates may have moved them since, with their partners.
        """
        block = self.block
        states = [chain.values[block.cells] for chain in chains]
        yield
        if not block.alone:
            for chain, state in zip(chains, states, strict=True):
                chain.values[block.cells] = state
                block.to_coordinates(chain.values)

    @one_blas_thread()
    @np.errstate(all="ignore")
    def begin(self, chains: Sequence[Chain]) -> None:
        """Give the chains their first settings, with a metric from the curvature where they are."""
        options = self.options
        for chain in chains:
            self.block.enter(chain.values)
        points = np.array([chain.values[self._position] for chain in chains])
        if self.block.is_retuned:
            points = self._recentre(chains, points[:, None])[:, 0]
        hessians = [self._hessian(*each) for each in zip(chains, points, strict=True)]
        # The chain of middling stiffness: one on its way to the mode would mislead the others.
        stiffness = [np.log(np.abs(each) + 1).sum() for each in hessians]
        chosen = np.argsort(stiffness)[(len(chains) - 1) // 2]
        self.install_metric(chains, first_metric(hessians[chosen], points[chosen], options))
        for chain, point in zip(chains, points, strict=True):
            chain.values[self._position] = point
        self.set(chains, hmc.STEP_SIZE, options.first_step_size)
        self.set(chains, hmc.LENGTH, options.first_length)
        self.set(chains, hmc.MOST_STEPS, options.first_most_steps)
        self.set(chains, hmc.TARGET_ACCEPTANCE, options.target_acceptance)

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
        if self._beside_field:
            own = scales[: self._beside_field]
            metric = metric_beside_field(sample, own, HIGHEST_RANK, self.options)
        elif (
            block.dense and len(sample.draws) > self.options.dense_draws_per_coordinate * block.size
        ):
            metric = dense_metric(sample, scales, self.options)
        else:
            curvature = self._mean_curvature(chains[0].values, draws[0])
            metric = low_rank_metric(
                sample, scales, curvature, self.rng, HIGHEST_RANK, self.options
            )
        self.install_metric(chains, metric)
        mean = estimated_mean(sample, metric)
        for chain, own in zip(chains, draws, strict=True):
            chain.values[self._position] = own[-1]
            block.array(chain.values, "mean", block.size)[:] = mean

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
        size = self.block.size
        if self._beside_field:  # then only the current points need the new coordinates
            recorded = recorded.copy()
            few = self._spaced(recorded[..., :size])
            recorded[:, -1, :size] = self._recentre(chains, few)[:, -1]
            return recorded
        every = 1 + recorded[..., 0].size // self.options.most_remapped
        # Thinned from the end, so that the current points stay.
        draws = recorded[:, ::-every, :size][:, ::-1]
        draws = self._recentre(chains, draws)
        pairs = zip(chains, draws, strict=True)
        gradients = [self._gradients_at(chain.values, own) for chain, own in pairs]
        return np.concatenate([draws, gradients], axis=2)

    def _spaced(self, draws: Floats) -> Floats:
        """A few of the (chains, draws, coordinates), with each chain's last."""
        each = -(-self.options.centring_points // len(draws))
        return draws[:, np.unique(np.linspace(draws.shape[1] - 1, 0, each).astype(int))]

    def _recentre(self, chains: Sequence[Chain], draws: Floats) -> Floats:
        """Fit each plate's centring at a few of the draws. Return all in the new coordinates."""
        few = self._spaced(draws)
        block = self.block
        plates = block.moved.centrings
        fits = [self._measure_likelihood(plate, chains, few) for plate in plates]
        workspaces = [chain.values for chain in chains]
        unknowns = [
            replay_in(values, block.to_unknowns, block.position, own, block.cells)
            for values, own in zip(workspaces, draws, strict=True)
        ]
        if self._stand_ins:
            self._stand_ins.refit(workspaces, few)
        cells = block.moved.tuned_coordinates
        remapped = draws.copy()
        for place, values in enumerate(workspaces):
            for plate, fit in zip(plates, fits, strict=True):
                values[plate.curvature] = fit.curvature
                values[plate.linear_term] = fit.linear_term
            block.refresh(values)
            remapped[place][:, cells - self._position.start] = replay_in(
                values, block.to_coordinates, block.cells, unknowns[place], cells
            )
        return np.where(np.isfinite(remapped), remapped, draws)

    @np.errstate(all="ignore")
    def _measure_likelihood(
        self, plate: Centring, chains: Sequence[Chain], draws: Floats
    ) -> NormalLikelihood:
        """The fit to a plate's likelihood at some (chains, draws, coordinates)."""
        block = self.block
        own = plate.coordinates - self._position.start
        wanted = np.append(plate.unknown.first, plate.scale)
        measured = []
        for chain, points in zip(chains, draws, strict=True):
            values = chain.values
            values[plate.switch] = 0  # the prior is off
            block.refresh(values)
            gradients, curvatures = self._derivatives(values, points, own)
            unknowns = replay_in(values, block.to_unknowns, block.position, points, wanted)
            values[plate.switch] = 1
            effects, scales = np.split(unknowns, 2, axis=1)
            measured.append([effects, gradients / scales, curvatures / scales**2])
        return fit_likelihood(*np.concatenate(measured, axis=1))

    def _gradients_at(self, values: Floats, points: Floats) -> Floats:
        """The gradient at each row. The workspace is left at the last."""
        block = self.block
        return replay_in(values, block.density.gradient, block.position, points, self._gradient)

    def _hessian(self, chain: Chain, point: Floats) -> Floats:
        """Minus the second derivatives, or only their diagonal if the metric is not dense."""
        if not self.block.dense:
            points = np.tile(point, (self.options.curvature_points, 1))
            curvatures = self._derivatives(chain.values, points, np.arange(len(point)))[1]
            return np.asarray(np.abs(curvatures).mean(axis=0))
        nudges = self.options.nudge * np.eye(len(point) + 1, len(point))
        gradients = self._gradients_at(chain.values, point + nudges)
        return np.asarray((gradients[-1] - gradients[:-1]) / self.options.nudge)

    def _derivatives(
        self, values: Floats, points: Floats, coordinates: Ints
    ) -> tuple[Floats, Floats]:
        """The first derivative, and minus the second, in some coordinates at each point.

        Many are nudged at once, with random signs. That is exact if they do not interact.
        """
        count, size = points.shape
        groups = np.arange(len(coordinates))
        if len(coordinates) > self.options.most_nudged_singly:
            groups[:] = 0
        signs = 2 * self.rng.integers(2, size=(count, len(coordinates))) - 1
        nudges = np.zeros((count, groups[-1] + 2, size))  # each point's last is none
        nudges[:, groups, coordinates] = self.options.nudge * signs
        nudged = (points[:, None] + nudges).reshape(-1, size)
        gradients = self._gradients_at(values, nudged).reshape(nudges.shape)
        here = gradients[:, -1, coordinates]
        return here, (here - gradients[:, groups, coordinates]) / nudges[:, groups, coordinates]

    def _mean_curvature(self, values: Floats, draws: Floats) -> Curvature:
        """The curvature, averaged over a few points of the later half of one chain's draws."""
        count = self.options.curvature_points
        nudge = self.options.nudge
        points = draws[np.linspace(len(draws) // 2, len(draws) - 1, count).astype(int)]
        here = self._gradients_at(values, points).mean(axis=0)

        @np.errstate(all="ignore")
        def curvature(vector: Floats) -> Floats:
            there = self._gradients_at(values, points + nudge * vector).mean(axis=0)
            return np.asarray((here - there) / nudge)

        return curvature


def _panels(matrix: Floats, rows: int, columns: int) -> Floats:
    """The matrix, padded with zeros to this shape, in panels of LANES rows."""
    padded = np.zeros((rows, columns))
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded.reshape(rows // LANES, LANES, columns).transpose(0, 2, 1).ravel()
