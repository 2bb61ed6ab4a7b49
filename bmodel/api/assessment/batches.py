"""One model, fitted to each of several data sets."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from os import PathLike, fspath
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from bmodel.api.asking.elements import summarise
from bmodel.api.assessment.data_sets import DataSets
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.jobs import run_jobs
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.refits import Sampling, checked_sampling, refit, reseeded, with_precedent
from bmodel.api.results.coordinates import coordinates_of
from bmodel.api.results.table import Record, Table
from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.binding.labelling.labels import text_indices
from bmodel.dsl.binding.new_data.updating import update_data
from bmodel.dsl.predictive.forecasting import implied_sizes
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.progress import Progress

SHOWN = ("mean", "sd", "q2.5", "q50", "q97.5", "mcse", "rhat")  # of each fit's summary

Fitted = TypeVar("Fitted")  # a `FitRecord`, or the `Fit` that a user gets
Other = TypeVar("Other")


@dataclass(repr=False, eq=False, kw_only=True)
class Batch(Table, Generic[Fitted]):
    """The summaries of several fits, with a row for each data set and scalar."""

    fits: dict[Any, Fitted]  # by the data set's name
    failures: dict[Any, ModelError]  # the mistake in each data set that has no fit

    key: ClassVar[str] = ""
    formats: ClassVar[dict[str, str]] = {"mcse": ".2g", "rhat": ".3f"}

    def map_fits(self, convert: Callable[[Fitted], Other]) -> "Batch[Other]":
        """The same table, with each fit converted."""
        fits = {name: convert(fit) for name, fit in self.fits.items()}
        fields: dict[str, Any] = vars(self) | {"fits": fits}
        return Batch(**fields)


class BatchJob(NamedTuple):
    """One data set's fit, as a job that another process can do."""

    model: ModelRecord
    variables: dict[str, Datum] | ModelError  # the whole data, or why they could not be read
    sampling: Sampling


def fit_each(
    model: ModelRecord,
    data_sets: Mapping[Any, object] | Sequence[object],
    executor: Executor | None,
    progress: bool | Progress,
    sampling: Sampling,
    shared: Dataset | None = None,
) -> Batch[FitRecord]:
    """Fit each data set, with the `shared` data for what it lacks: by default the model's own."""
    sources = _by_name(data_sets)
    sampling = checked_sampling(sampling)
    wholes: list[dict[str, Datum] | ModelError] = []
    for source in sources.values():
        try:  # files are read here, where they are
            wholes.append(_whole_data(model, shared or model.data, source))
        except ModelError as error:
            wholes.append(error)
    readable = [each for each in wholes if not isinstance(each, ModelError)]
    if len(readable) > 1:
        sampling = with_precedent(sampling, partial(model.with_data, readable[0]))
    jobs = [BatchJob(model, each, reseeded(sampling, place)) for place, each in enumerate(wholes)]
    done = run_jobs(fit_data_set, jobs, executor, progress, "data sets")
    names = list(sources)
    fits = {names[place]: fit for place, fit in done.results.items()}
    unconverged = sum(fit.gave_up for fit in fits.values())
    return Batch(
        rows=_rows_of(fits),
        coordinates={
            f"{data_set}: {fit.labels.get(name, name)}": coordinates_of(name, fit.axes)
            for data_set, fit in fits.items()
            for name in fit.names
        },
        notes=[f"Seed {sampling['seed']}."],
        warnings=done.warnings("data sets", unconverged),
        interrupted=done.interrupted,
        gave_up=unconverged > 0,
        fits=fits,
        failures={names[place]: error for place, error in done.failures.items()},
    )


def fit_data_set(job: BatchJob) -> FitRecord:
    if isinstance(job.variables, ModelError):
        raise job.variables
    return refit(job.model.with_data(job.variables), job.sampling)


def _by_name(data_sets: Mapping[Any, object] | Sequence[object]) -> Mapping[Any, object]:
    """The data sets by the names given, or else by their files, or else by number."""
    if isinstance(data_sets, str) or not isinstance(data_sets, Mapping | Sequence) or not data_sets:
        message = "give the data sets in a list, or by name in a dictionary"
        raise ModelError(message, code=Code.OPTION)
    if isinstance(data_sets, Mapping):
        return data_sets
    if isinstance(data_sets, DataSets):
        data_sets = [Dataset(data_sets.variables(place)) for place in range(len(data_sets))]
    files = [fspath(each) for each in data_sets if isinstance(each, str | PathLike)]
    names = files if len(set(files)) == len(data_sets) else range(1, len(data_sets) + 1)
    return dict(zip(names, data_sets, strict=True))


def _whole_data(model: ModelRecord, shared: Dataset, source: object) -> dict[str, Datum]:
    """The shared data with these in their place. A size follows the array that it measured."""
    old = model.read_ordered(shared)
    new = model.read_ordered(source)
    # What lies along a labelled axis got its labels when the model was bound to a whole set.
    aligned = model.data.variables
    labelled = {name for name, _ in model.bound.scope.labels if name in old}
    old |= {name: aligned[name] for name in labelled if aligned[name].origin == old[name].origin}
    indexing = text_indices(model.bound.relations, aligned).values()
    old |= {name: aligned[name] for names in indexing for name in names if name in new}
    sizes = implied_sizes(model.program, aligned, new)
    sizes = {name: size for name, size in sizes.items() if name in old}
    return update_data(model.program, model.bound.scope.library, old, {}, {}, sizes | new)


def _rows_of(fits: Mapping[Any, FitRecord]) -> dict[str, Record]:
    rows = {}
    for data_set, fit in fits.items():
        summary = summarise(fit)
        for name, row in summary.items():
            label = summary.labels.get(name, name)  # its code may differ from one set to the next
            figures = {column: row[column] for column in SHOWN}
            rows[f"{data_set}: {label}"] = {"data": str(data_set), "name": label} | figures
    return rows
