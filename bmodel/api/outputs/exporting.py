"""A fit in the forms of other libraries: a data frame, and the groups that ArviZ knows."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from typing import Any, NamedTuple

import numpy as np

from bmodel.api.asking.lookup import draws_of
from bmodel.api.assessment import pointwise
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.outputs.dimensions import DRAW_AXES, Dimensions
from bmodel.api.results.formatting import sizes_text
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, Mask, mask_of, rows_by_label
from bmodel.extras import extra
from bmodel.grammar.errors import ModelError
from bmodel.persistence.groups import ATTRIBUTES, Array, Group, Places
from bmodel.persistence.snapshots import Snapshot
from bmodel.runtime.posterior.expressions import cell_draws
from bmodel.runtime.progress import SamplingNotice
from bmodel.runtime.target import Target

BYTES_PER_VALUE = 8
UNLISTED_SHARE = 0.2  # of the memory limit, for the variables that the default table does not show


class _PointwiseGroup(NamedTuple):
    """A group with a value for each observation at each draw."""

    share: float  # of the memory limit, up to which it is there by default
    draws: int  # in all chains, to which it is thinned if it is larger than that
    derive: Callable[[FitRecord], dict[str, Floats]]


POINTWISE = {
    "log_likelihood": _PointwiseGroup(0.1, 1000, pointwise.log_likelihood),
    "posterior_predictive": _PointwiseGroup(0.025, 200, pointwise.replicates),
}


def data_frame(fit: FitRecord) -> Any:
    """A pandas frame with a column for each name. Its index is the chain and draw, from 1."""
    pandas = extra("pandas", "arviz")
    index = pandas.MultiIndex.from_product(
        [range(1, fit.chains + 1), range(1, fit.draws + 1)], names=DRAW_AXES
    )
    values = fit.posterior.draws.columns().reshape(-1, fit.chains * fit.draws).T
    return pandas.DataFrame(values, index, fit.names, copy=False)


def for_arviz(fit: FitRecord, log_likelihood: bool | None, predictive: bool | None) -> Any:
    """An xarray DataTree, or an InferenceData if ArviZ 0.x is installed."""
    xarray = extra("xarray", "arviz")
    datasets = {
        name: xarray.Dataset(
            {key: (tuple(array.axes), array.values) for key, array in group.items()},
            {axis: ticks for array in group.values() for axis, ticks in array.axes.items()},
            ATTRIBUTES,
        )
        for name, group in Export(fit).groups(log_likelihood, predictive).items()
    }
    with suppress(PackageNotFoundError):
        if version("arviz").startswith("0."):  # its functions take no DataTree
            return extra("arviz", "arviz").InferenceData(attrs=ATTRIBUTES, **datasets)
    return xarray.DataTree.from_dict({"/": xarray.Dataset(attrs=ATTRIBUTES)} | datasets)


class Export:
    """Arranges a fit in ArviZ's groups, whose dimensions it keeps consistent."""

    def __init__(self, fit: FitRecord) -> None:
        self.fit = fit
        self.graph = fit.posterior.bound.graph
        self.memory = self.graph.memory
        self.dimensions = Dimensions(fit.posterior.bound)
        self.places: Places = {}  # `groups` fills it

    @cached_property
    def snapshot(self) -> Snapshot:
        return self.fit.snapshot()

    def groups(self, log_likelihood: bool | None, predictive: bool | None) -> dict[str, Group]:
        """Those that are not empty. The arguments say which of `POINTWISE` are wanted."""
        graph = self.graph
        data = self.fit.posterior.bound.scope.data
        stochastic = graph.mask(*(node.cells for node in graph.nodes))
        variables = self.memory.variables
        given = graph.mask(*(each.cells for name, each in variables.items() if name in data))
        censored = [node for node in graph.nodes if node.bounded and not node.normalised]
        observations = int((stochastic & self.memory.known).sum())
        observations += sum(node.frame.count for node in censored)
        groups = {
            "posterior": dict(self._monitored()) | dict(self._unlisted()),
            "sample_stats": self._sample_stats(),
            "observed_data": self._data(stochastic),
            "constant_data": self._data(given & ~stochastic),
            "log_likelihood": self._pointwise("log_likelihood", log_likelihood, observations),
            "posterior_predictive": self._pointwise(
                "posterior_predictive", predictive, observations
            ),
        }
        discrete = [node for node in graph.nodes if node.distribution.support.whole]
        counts = {self.dimensions.names[node.name] for node in discrete}
        for group in (groups["posterior"], groups["observed_data"], groups["posterior_predictive"]):
            for name in counts & group.keys():
                group[name] = _as_integers(group[name])
        return {name: group for name, group in groups.items() if group}

    @cached_property
    def _as_saved(self) -> FitRecord:
        """The fit as a file gives it back, so that all groups are at the same draws."""
        return FitRecord.restore(self.snapshot, self.fit.model)

    def _monitored(self) -> Iterator[tuple[str, Array]]:
        posterior = self.fit.posterior
        cells = posterior.monitors.cells
        for own in _by_variable(self.memory, cells):
            draws = posterior.draws.columns(own).transpose(1, 2, 0)
            name, array, places = self.dimensions.arrange(cells[own], draws, may_pad=True)
            for column, place in zip(own, places, strict=True):
                self.places[posterior.names[column]] = name, int(place)
            yield name, _with_draw_axes(array)
        for expression in posterior.names[len(cells) :]:
            name = expression.replace("/", "_")  # netCDF would take it for a path
            self.places[expression] = name, 0
            yield name, _with_draw_axes(Array({}, draws_of(self.fit, expression)))

    def _unlisted(self) -> Iterator[tuple[str, Array]]:
        """What the default table does not show, smallest first, as far as memory allows."""
        fit = self.fit
        room = UNLISTED_SHARE * fit.posterior.settings.max_memory
        too_large = {}
        for name, count in sorted(fit.left_out.items(), key=lambda item: item[1]):
            cells = self.memory.variables[name].cells.ravel()
            cells = cells[~self.memory.known[cells]]
            room -= BYTES_PER_VALUE * count * fit.chains * fit.draws
            columns = cell_draws(fit.posterior, cells) if room >= 0 else None
            if columns is None or columns.shape[2] < fit.draws:
                too_large[name] = count
                continue
            arranged = self.dimensions.arrange(cells, columns.transpose(1, 2, 0), may_pad=True)
            yield arranged.name, _with_draw_axes(arranged.array)
        if too_large:
            warnings.warn(
                f"posterior lacks {sizes_text(too_large)}, which cannot be had at every draw "
                "within the memory limit. Raise the limit, or take them from the fit by name",
                SamplingNotice,
                stacklevel=2,
            )

    def _sample_stats(self) -> Group:
        statistics = self.fit.statistics() | self._energy()
        return {
            name: _with_draw_axes(Array({}, values > 0 if name == "diverging" else values))
            for name, values in statistics.items()
        }

    def _energy(self) -> dict[str, Floats]:
        """The potential energy. Most plans have no momentum, and this serves them all."""
        if (log_densities := self.fit.statistics().get("lp")) is not None:
            return {"energy": -log_densities}
        posterior = self._as_saved.posterior
        if not len(posterior.graph.state):
            return {}
        # The draws are independent, and no sampler has needed their density.
        target = Target(posterior.reductions.compressed)
        energy = np.full((self.fit.chains, self.fit.draws), np.nan)
        states = posterior.derive(target.graph.state).transpose(1, 2, 0)
        energy[:, posterior.draws.kept] = -target.log_densities(states)
        return {"energy": energy}

    def _data(self, chosen: Mask) -> Group:
        """The known values of the chosen cells."""
        memory = self.memory
        named = mask_of(memory.size, *(each.cells for each in memory.variables.values()))
        cells = np.flatnonzero(chosen & named & memory.known & ~np.isnan(memory.values))
        group = {}
        for own in _by_variable(memory, cells):
            name, array, _ = self.dimensions.arrange(cells[own], memory.values[cells[own]])
            group[name] = array
        return group

    def _pointwise(self, name: str, wanted: bool | None, observations: int) -> Group:
        """One of `POINTWISE` if it is wanted. By default it is thinned if large, or left out."""
        if wanted is not None:
            return self._derive_pointwise(name, self._as_saved) if wanted else {}
        if not observations:
            return {}
        share, fewest, _ = POINTWISE[name]
        affordable = (
            share * self.fit.posterior.settings.max_memory / (BYTES_PER_VALUE * observations)
        )
        count = self.fit.chains * self.fit.draws
        if affordable < min(fewest, count):
            warnings.warn(
                f"{name} is left out, as it would take "
                f"{BYTES_PER_VALUE * observations * count / 1e6:,.0f} MB. "
                f"In Python, {name}=True adds it",
                SamplingNotice,
                stacklevel=2,
            )
            return {}
        fit = self._as_saved
        if count > affordable:  # thinning leaves up to twice as many as it is asked for
            fit = fit.thinned(min(fewest, int(affordable / 2)))
        with suppress(ModelError):  # some models have none, as with the zeros trick
            return self._derive_pointwise(name, fit)
        return {}

    def _derive_pointwise(self, group_name: str, fit: FitRecord) -> Group:
        group = {}
        for variable, values in POINTWISE[group_name].derive(fit).items():
            flat = values.reshape(*values.shape[:2], -1)
            defined = ~np.isnan(flat).all(axis=(0, 1))
            cells = self.memory.variables[variable].cells.ravel()[defined]
            if len(cells):
                own = flat if defined.all() else flat[..., defined]  # a copy only if it must be
                name, array, _ = self.dimensions.arrange(cells, own)
                group[name] = _with_draw_axes(array, fit.posterior.draws.kept)
        return group


def _with_draw_axes(array: Array, draws: range | None = None) -> Array:
    """The array with its first two axes named. `draws` numbers the second, by default from 0."""
    chains, count = array.values.shape[:2]
    coordinates = np.arange(chains), np.array(draws or range(count))
    return Array(dict(zip(DRAW_AXES, coordinates, strict=True)) | array.axes, array.values)


def _by_variable(memory: Memory, cells: Ints) -> list[Ints]:
    """The places of each variable's cells, in the order of their first."""
    owners = np.searchsorted([each.start for each in memory.variables.values()], cells, "right")
    return sorted(rows_by_label(owners), key=min) if len(cells) else []


def _as_integers(array: Array) -> Array:
    """The array as integers, if that loses nothing. ArviZ tells a discrete variable by its type."""
    with np.errstate(invalid="ignore"):
        whole = array.values.astype(np.int64)
    same = (whole == array.values) & (np.signbit(array.values) == (whole < 0))
    return Array(array.axes, whole) if same.all() else array
