"""A fit in the forms of other libraries: a data frame, and the groups that ArviZ knows."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from functools import cached_property
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import numpy as np

from bmodel.api.fit import Fit
from bmodel.api.outputs.dimensions import DRAWS, Array, Dimensions
from bmodel.api.results.summary import sizes_text
from bmodel.dsl.ir.memory import Memory
from bmodel.dsl.ir.rows import Floats, Ints, Mask, mask_of, rows_by_label
from bmodel.extras import extra
from bmodel.grammar.errors import ModelError
from bmodel.persistence.snapshots import Snapshot, restored, snapshot_of
from bmodel.runtime.posterior.expressions import cell_draws
from bmodel.runtime.progress import SamplingNotice
from bmodel.version import VERSION

Group = dict[str, Array]
ATTRIBUTES = {"inference_library": "bmodel", "inference_library_version": VERSION}
UNLISTED_SHARE = 0.2  # of the memory limit, for the variables that the default table does not show
# The share of the memory limit up to which each group is there by default, and what makes it.
POINTWISE: dict[str, tuple[float, Callable[[Fit], dict[str, Floats]]]] = {
    "log_likelihood": (0.1, Fit.log_likelihood),
    "posterior_predictive": (0.025, Fit.replicates),
}


def data_frame(fit: Fit) -> Any:
    pandas, count = extra("pandas", "arviz"), fit.chains * fit.draws
    index = pandas.MultiIndex.from_product(
        [range(1, fit.chains + 1), range(1, fit.draws + 1)], names=DRAWS
    )
    values = fit.posterior.draws.columns().reshape(-1, count).T
    return pandas.DataFrame(values, index, fit.names, copy=False)


def by_variable(memory: Memory, cells: Ints) -> list[Ints]:
    """The places of each variable's cells, in the order of their first."""
    owners = np.searchsorted([each.start for each in memory.variables.values()], cells, "right")
    return sorted(rows_by_label(owners), key=min) if len(cells) else []


def as_counts(array: Array) -> Array:
    """ArviZ tells a discrete variable by its type."""
    with np.errstate(invalid="ignore"):
        whole = array.values.astype(np.int64)
    same = (whole == array.values) & (np.signbit(array.values) == (whole < 0))
    return Array(array.axes, whole) if same.all() else array


class Export:
    """`places` has the variable in `posterior`, and the flat index there, of each monitor."""

    def __init__(self, fit: Fit) -> None:
        self.fit, self.dimensions = fit, Dimensions(fit.posterior.bound)
        self.memory, self.places = fit.posterior.bound.graph.memory, dict[str, tuple[str, int]]()

    def drawn(self, array: Array, draws: range | None = None) -> Array:
        chains, count = array.values.shape[:2]
        axes = dict(zip(DRAWS, (np.arange(chains), np.array(draws or range(count))), strict=True))
        return Array(axes | array.axes, array.values)

    def posterior(self) -> Iterator[tuple[str, Array]]:
        run = self.fit.posterior
        for own in by_variable(self.memory, run.monitors.cells):
            draws = run.draws.columns(own).transpose(1, 2, 0)
            name, array, places = self.dimensions.array(run.monitors.cells[own], draws, True)
            self.places |= {
                run.names[k]: (name, int(at)) for k, at in zip(own, places, strict=True)
            }
            yield name, self.drawn(array)
        for name in run.names[len(run.monitors.cells) :]:
            stored = name.replace("/", "_")  # netCDF would take it for a path
            self.places[name] = stored, 0
            yield stored, self.drawn(Array({}, self.fit[name]))
        yield from self.unlisted()

    def unlisted(self) -> Iterator[tuple[str, Array]]:
        """What the default table does not show, smallest first, as far as memory allows."""
        fit, too_large = self.fit, {}
        room = UNLISTED_SHARE * fit.posterior.settings.max_memory
        for name, count in sorted(fit.left_out.items(), key=lambda item: item[1]):
            cells = self.memory.variables[name].cells.ravel()
            cells = cells[~self.memory.known[cells]]
            room -= 8 * count * fit.chains * fit.draws
            columns = cell_draws(fit.posterior, cells) if room >= 0 else None
            if columns is None or columns.shape[2] < fit.draws:
                too_large[name] = count
                continue
            stored, array, _ = self.dimensions.array(cells, columns.transpose(1, 2, 0), True)
            yield stored, self.drawn(array)
        if too_large:
            warnings.warn(
                f"posterior lacks {sizes_text(too_large)}, which cannot be had at every draw "
                "within the memory limit. Raise the limit, or take them from the fit by name",
                SamplingNotice,
                stacklevel=2,
            )

    def data(self, chosen: Mask) -> Group:
        named = mask_of(self.memory.size, *(each.cells for each in self.memory.variables.values()))
        cells = np.flatnonzero(chosen & named & self.memory.known & ~np.isnan(self.memory.values))
        parts = (cells[own] for own in by_variable(self.memory, cells))
        return dict(self.dimensions.array(own, self.memory.values[own])[:2] for own in parts)

    @cached_property
    def snapshot(self) -> Snapshot:
        return snapshot_of(self.fit)

    @cached_property
    def fixed(self) -> Fit:
        """The fit as a file gives it back, so that all groups are at the same draws."""
        return restored(self.snapshot, self.fit.model)

    def pointwise(
        self, group: str, wanted: bool | None, observations: int
    ) -> Iterator[tuple[str, Array]]:
        share, method = POINTWISE[group]
        size = 8 * observations * self.fit.chains * self.fit.draws
        if wanted is None and size > share * self.fit.posterior.settings.max_memory:
            message = f"{group} is left out, as it would take {size / 1e6:,.0f} MB."
            warnings.warn(
                f"{message} In Python, {group}=True adds it", SamplingNotice, stacklevel=2
            )
        elif wanted or (wanted is None and observations):
            # Some models have none, such as those that use the zeros trick.
            with nullcontext() if wanted else suppress(ModelError):
                for name, values in method(self.fixed).items():
                    flat = values.reshape(*values.shape[:2], -1)
                    there = ~np.isnan(flat).all(axis=(0, 1))
                    cells = self.memory.variables[name].cells.ravel()[there]
                    if len(cells):
                        own = flat if there.all() else flat[..., there]
                        name, array, _ = self.dimensions.array(cells, own)
                        yield name, self.drawn(array, self.fixed.posterior.draws.kept)

    def groups(self, log_likelihood: bool | None, predictive: bool | None) -> dict[str, Group]:
        graph, data = self.fit.posterior.bound.graph, self.fit.posterior.bound.scope.data
        outcomes = graph.mask(*(node.cells for node in graph.nodes))
        given = graph.mask(*(x.cells for name, x in self.memory.variables.items() if name in data))
        censored = (x.frame.count for x in graph.nodes if x.bounded and not x.normalised)
        count = int((outcomes & self.memory.known).sum()) + sum(censored)
        found = {
            "posterior": dict(self.posterior()),
            "sample_stats": {
                name: self.drawn(Array({}, values > 0 if name == "diverging" else values))
                for name, values in self.fit._statistics().items()
            },
            "observed_data": self.data(outcomes),
            "constant_data": self.data(given & ~outcomes),
        }
        for group, wanted in zip(POINTWISE, (log_likelihood, predictive), strict=True):
            found[group] = dict(self.pointwise(group, wanted, count))
        counts = {
            self.dimensions.names[x.name] for x in graph.nodes if x.distribution.support.whole
        }
        for group in ("posterior", "observed_data", "posterior_predictive"):
            found[group] |= {
                name: as_counts(x) for name, x in found[group].items() if name in counts
            }
        return {name: group for name, group in found.items() if group}


def for_arviz(fit: Fit, log_likelihood: bool | None, predictive: bool | None) -> Any:
    xarray = extra("xarray", "arviz")
    nodes = {
        name: xarray.Dataset(
            {key: (tuple(array.axes), array.values) for key, array in group.items()},
            {axis: ticks for array in group.values() for axis, ticks in array.axes.items()},
            ATTRIBUTES,
        )
        for name, group in Export(fit).groups(log_likelihood, predictive).items()
    }
    with suppress(PackageNotFoundError):
        if version("arviz").startswith("0."):  # its functions take no DataTree
            return extra("arviz", "arviz").InferenceData(attrs=ATTRIBUTES, **nodes)
    return xarray.DataTree.from_dict({"/": xarray.Dataset(attrs=ATTRIBUTES)} | nodes)
