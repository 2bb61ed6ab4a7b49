"""Adapting a Hamiltonian block between the windows of warm-up."""

from collections.abc import Sequence

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.runtime.blas import one_blas_thread
from bmodel.runtime.mcmc.adaptation.metric import (
    Metric,
    balanced_scales,
    dense_metric,
    diagonal,
    low_rank_metric,
)
from bmodel.runtime.mcmc.chains import Chain
from bmodel.runtime.mcmc.rules.hamiltonian_block import HIGHEST_RANK, HamiltonianBlock
from bmodel.runtime.mcmc.samplers import hamiltonian as hmc
from bmodel.stdlib.native.abi import LANES

PROBES = 4
NUDGE = 1e-6
FEW_EFFECTS = 24
FIRST_LENGTH = 1.9
MOST_REMAPPED = 600


def panels(matrix: Floats, rows: int, columns: int) -> Floats:
    padded = np.zeros((rows, columns))
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded.reshape(rows // LANES, LANES, columns).transpose(0, 2, 1).ravel()


class Tuner:
    """Works on a group of chains at a time, which then share their settings."""

    def __init__(self, block: HamiltonianBlock, rng: np.random.Generator) -> None:
        self.block, self.rng = block, rng
        self.state = block.at["state"]
        self.position = slice(block.position[0], block.position[0] + block.size)
        self.slopes = slice(block.density.slopes[0], block.density.slopes[0] + block.size)
        if block.moved.centrings:
            self.remappers = block.to_unknowns, block.to_coordinates, block.refresh

    @property
    def watched(self) -> Ints:
        """The cells to record: the position, then its gradient."""
        return np.append(
            self.block.position, self.block.at["start_slopes"] + np.arange(self.block.size)
        )

    def set(self, chains: Sequence[Chain], cell: int, value: float) -> None:
        for chain in chains:
            chain.values[self.state + cell] = value

    def total(self, chains: Sequence[Chain], cell: int) -> float:
        return float(sum(chain.values[self.state + cell] for chain in chains))

    def array(self, chain: Chain, name: str, size: int) -> Floats:
        return chain.values[self.block.at[name] :][:size]

    def gradient(self, values: Floats, point: Floats) -> Floats:
        values[self.position] = point
        self.block.density.gradient(values)
        return values[self.slopes].copy()

    def curvatures(self, values: Floats, point: Floats, own: Ints) -> Floats:
        """Minus the second derivative in each of some coordinates.

        Many are nudged at once, with random signs. That is exact if they do not interact.
        """
        here, found = self.gradient(values, point), np.zeros(len(point))
        for together in own[:, None] if len(own) <= FEW_EFFECTS else [own]:
            nudge = np.zeros(len(point))
            nudge[together] = self.rng.choice([-NUDGE, NUDGE], len(together))
            with np.errstate(all="ignore"):
                found[together] = (here - self.gradient(values, point + nudge))[together] / nudge[
                    together
                ]
        return found[own]

    def begin(self, chain: Chain) -> None:
        """Guess a first metric from the curvature at the start."""
        self.block.enter(chain.values)
        point = chain.values[self.position].copy()
        if self.block.moved.centrings:
            point = self.recentre([chain], point[None, None])[0, 0]
        curvatures = [
            self.curvatures(chain.values, point, np.arange(len(point)))
            for _ in range(1 + 3 * (len(point) > FEW_EFFECTS))
        ]
        with np.errstate(all="ignore"):
            scales = (
                np.maximum(
                    np.abs(curvatures).mean(axis=0), np.abs(self.gradient(chain.values, point))
                )
                ** -0.5
            )
        chain.values[self.position] = point
        self.install([chain], diagonal(np.clip(np.nan_to_num(scales, nan=1), 1e-12, 1)))
        for cell, value in (
            (hmc.STEP_SIZE, 0.4),
            (hmc.LENGTH, FIRST_LENGTH),
            (hmc.MOST_STEPS, 24),
            (hmc.TARGET, 0.8),
        ):
            self.set([chain], cell, value)

    def recentre(self, chains: Sequence[Chain], draws: Floats) -> Floats:
        """Measure each plate's likelihood at a few draws. Return all in the new coordinates."""
        to_unknowns, to_coordinates, refresh = self.remappers
        picks = np.linspace(
            0, draws.shape[0] * draws.shape[1] - 1, min(PROBES * 2, draws.shape[0] * draws.shape[1])
        ).astype(int)
        fitted = []
        for plate in self.block.moved.centrings:
            own, curvatures, lines = plate.coordinates - self.position.start, [], []
            for which, draw in zip(*np.divmod(picks, draws.shape[1]), strict=True):
                values, point = chains[which].values, draws[which, draw]
                values[plate.switch] = 0
                refresh(values)
                bend, here = self.curvatures(values, point, own), self.gradient(values, point)[own]
                to_unknowns(values)
                scale, values[plate.switch] = values[plate.scale], 1
                with np.errstate(all="ignore"):
                    curvatures.append(bend / scale**2)
                    lines.append((values[plate.unknown.first], here / scale))
            with np.errstate(all="ignore"):
                curvature = np.maximum(np.mean(curvatures, axis=0), 0)
                pull = np.mean([curvature * x + slope for x, slope in lines], axis=0)
            usable = np.isfinite(curvature) & np.isfinite(pull)
            fitted.append((plate, np.where(usable, curvature, 0), np.where(usable, pull, 0)))
        remapped = np.empty_like(draws)
        for chain, before, after in zip(chains, draws, remapped, strict=True):
            values, unknowns = chain.values, []
            for point in before:
                values[self.position] = point
                to_unknowns(values)
                unknowns.append(values[self.block.cells])
            for plate, curvature, pull in fitted:
                values[plate.curvature], values[plate.pull] = curvature, pull
            refresh(values)
            for point, old, new in zip(unknowns, before, after, strict=True):
                values[self.block.cells] = point
                to_coordinates(values)
                new[:] = old
                for plate, _, _ in fitted:
                    new[plate.coordinates - self.position.start] = values[plate.coordinates]
        return np.where(np.isfinite(remapped), remapped, draws)

    def recentred(self, chains: Sequence[Chain], recorded: Floats) -> Floats:
        """A thinned copy of what was recorded, in coordinates fitted to it."""
        every = 1 + recorded[..., 0].size // MOST_REMAPPED
        draws = self.recentre(chains, recorded[:, ::-1, : self.block.size][:, ::every][:, ::-1])
        gradients = [
            [self.gradient(chain.values, point) for point in own]
            for chain, own in zip(chains, draws, strict=True)
        ]
        return np.concatenate([draws, gradients], axis=2)

    @one_blas_thread()
    def adapt(self, chains: Sequence[Chain], recorded: Floats) -> None:
        """`recorded` is (chains, draws, watched cells), and ends at the chains' current points."""
        size = self.block.size
        draws, gradients = recorded[..., :size], recorded[..., size:]
        gradients = np.nan_to_num(gradients, nan=0, posinf=0, neginf=0).clip(-1e100, 1e100)
        x, g = (
            (each - each.mean(axis=1, keepdims=True)).reshape(-1, size)
            for each in (draws, gradients)
        )
        previous = self.array(chains[0], "scales", size).copy()
        if self.block.dense and len(x) > 2 * size:
            metric = dense_metric(x, g, previous)
        else:
            metric = self.by_curvature(chains, draws, x, g, previous)
        self.install(chains, metric)
        scaled = metric.scales * gradients.mean(axis=(0, 1))
        # The mean gradient is 0 in truth, which makes it a control variate for the mean.
        shift = metric.scales * (
            scaled + metric.directions @ ((metric.variances - 1) * (scaled @ metric.directions))
        )
        for chain, own in zip(chains, draws, strict=True):
            chain.values[self.position] = own[-1]
            self.array(chain, "mean", size)[:] = draws.mean(axis=(0, 1)) + shift

    def by_curvature(
        self, chains: Sequence[Chain], draws: Floats, x: Floats, g: Floats, previous: Floats
    ) -> Metric:
        values, scales = chains[0].values, balanced_scales(x, g, previous)
        if len(x) >= 60:
            scales = np.where(g.std(axis=0) > 1e-100, 1 / np.maximum(g.std(axis=0), 1e-100), scales)
        points = draws[0, np.linspace(draws.shape[1] // 2, draws.shape[1] - 1, PROBES).astype(int)]
        base = sum(self.gradient(values, point) for point in points)

        def curvature(vector: Floats) -> Floats:
            with np.errstate(all="ignore"):
                return np.asarray(
                    (base - sum(self.gradient(values, point + NUDGE * vector) for point in points))
                    / (NUDGE * PROBES)
                )

        return low_rank_metric(
            x, g, scales, curvature, self.rng.standard_normal(len(scales)), HIGHEST_RANK
        )

    def install(self, chains: Sequence[Chain], metric: Metric) -> None:
        padded, scales = self.block.padded, metric.scales
        rank = len(metric.variances) + -len(metric.variances) % LANES
        if self.block.dense:
            root = scales[:, None] * metric.power(0.5)
            matrices = {
                "covariance": root @ root.T,
                "root": root,
                "whiten": metric.power(-0.5) / scales,
            }
            arrays = {name: panels(matrix, padded, padded) for name, matrix in matrices.items()}
        else:
            arrays = {
                "covariance": panels(metric.directions, padded, rank),
                "whiten": panels(metric.directions.T, rank, padded),
            }
            for name, gains in (
                ("gains", metric.variances - 1),
                ("root", np.sqrt(metric.variances) - 1),
            ):
                arrays[name] = np.append(gains, np.zeros(rank - len(gains)))
        for chain in chains:
            for name, array in (arrays | {"scales": scales}).items():
                self.array(chain, name, len(array))[:] = array
        self.set(chains, hmc.RANK, rank)
        self.set(chains, hmc.FRESH, hmc.STALE)

    def clear_counts(self, chains: Sequence[Chain]) -> None:
        for cell in range(hmc.TRAJECTORIES, hmc.STATE_SIZE):
            self.set(chains, cell, 0)

    def settle_step_size(self, chains: Sequence[Chain]) -> None:
        """The weighted mean of the last window's step sizes is steadier than its last."""
        if weight := self.total(chains, hmc.STEP_WEIGHTS):
            self.set(chains, hmc.STEP_SIZE, np.exp(self.total(chains, hmc.LOG_STEPS) / weight))
