"""One model, fitted to each of several data sets."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from os import PathLike, fspath
from typing import Any, ClassVar

from bmodel.api.assessment.data_sets import DataSets
from bmodel.api.fit import Fit
from bmodel.api.inference.refits import Sampling, checked, finished, fitted, gave_up, reseeded
from bmodel.api.model import Model, load
from bmodel.api.results.table import Table
from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.binding.dialects import ordered_data
from bmodel.dsl.binding.labels import text_indices
from bmodel.dsl.binding.library import Dialect
from bmodel.dsl.binding.updating import update_data
from bmodel.dsl.predictive.forecasting import resized
from bmodel.files import read_data
from bmodel.grammar.errors import ModelError
from bmodel.runtime.progress import Progress

SHOWN = ("mean", "sd", "q2.5", "q50", "q97.5", "mcse", "rhat")


@dataclass(repr=False, eq=False, kw_only=True)
class Batch(Table):
    """`fits` has a fit for each data set, by its name, and `failures` the mistake in any other."""

    fits: dict[Any, Fit]
    failures: dict[Any, ModelError]

    key: ClassVar[str] = ""
    formats: ClassVar[dict[str, str]] = {"mcse": ".2g", "rhat": ".3f"}


def in_place_of(model: Model, shared: Dataset, source: object) -> dict[str, Datum]:
    """The shared data with these in their place. A size follows the array that it measured."""
    old, new = (
        ordered_data(each, model.dialect, set(each.variables))[0]
        for each in (shared, read_data(source))
    )
    # What lies along a labelled axis got its labels when the model was bound to a whole set.
    bound = model.data.variables
    labelled = {name for name, _ in model.bound.scope.labels if name in old}
    old |= {name: bound[name] for name in labelled if bound[name].origin == old[name].origin}
    indexing = text_indices(model.bound.relations, bound).values()
    old |= {name: bound[name] for names in indexing for name in names if name in new}
    sizes = resized(model.program, model.data.variables, new)
    sizes = {name: size for name, size in sizes.items() if name in old}
    return update_data(model.program, model.bound.scope.library, old, {}, {}, sizes | new)


def fit_to(job: tuple[Model, dict[str, Datum] | ModelError, Sampling]) -> Fit:
    model, variables, sampling = job
    if isinstance(variables, ModelError):
        raise variables
    return fitted(model._with_data(variables), sampling)


def fit_each(
    model: Model,
    data_sets: Mapping[Any, object] | Sequence[object],
    executor: Executor | None,
    progress: bool | Progress,
    sampling: Sampling,
    shared: Dataset | None = None,
) -> Batch:
    if isinstance(data_sets, str) or not isinstance(data_sets, Mapping | Sequence) or not data_sets:
        raise ModelError("give the data sets in a list, or by name in a dictionary")
    if isinstance(data_sets, DataSets):
        data_sets = [Dataset(data_sets.variables(place)) for place in range(len(data_sets))]
    if not isinstance(data_sets, Mapping):
        files = [fspath(each) for each in data_sets if isinstance(each, str | PathLike)]
        keys = files if len(set(files)) == len(data_sets) else range(1, len(data_sets) + 1)
        data_sets = dict(zip(keys, data_sets, strict=True))
    sampling, names, jobs = checked(sampling), list(data_sets), []
    for place, source in enumerate(data_sets.values()):
        try:  # files are read here, where they are
            variables: dict[str, Datum] | ModelError = in_place_of(
                model, shared or model.data, source
            )
        except ModelError as error:
            variables = error
        jobs.append((model, variables, reseeded(sampling, place)))
    done = finished(fit_to, jobs, executor, progress, "data sets")
    fits = {names[place]: fit for place, fit in done.results.items()}
    rows = {}
    for key, fit in fits.items():
        for name, row in (summary := fit.summary()).items():
            label = summary.labels.get(name, name)  # its code may differ from one set to the next
            rows[f"{key}: {label}"] = {"data": str(key), "name": label} | {k: row[k] for k in SHOWN}
    return Batch(
        rows=rows,
        notes=[f"Seed {sampling['seed']}."],
        **done.state("data sets", sum(map(gave_up, fits.values()))),
        fits=fits,
        failures={names[place]: error for place, error in done.failures.items()},
    )


def model_for_any(
    path: str, common: Dataset, each: Sequence[object], dialect: Dialect | None
) -> Model:
    """The shared data alone may be too few to bind the model, so the first good set helps."""
    errors = []
    for source in each:
        try:
            own = read_data(source)
            whole = Dataset(common.variables | own.variables, common.marks | own.marks)
            return load(path, whole, dialect=dialect)
        except ModelError as error:
            errors.append(error)
    raise errors[0]
