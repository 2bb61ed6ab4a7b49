"""bmodel's own fits and analyses for R, with each result as a data frame or an array."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np

from bmodel.api import functions
from bmodel.api.assessment.scores import likelihood_by_unit
from bmodel.api.model_and_fit import Fit
from bmodel.api.results.answer import AXES_OF_AN_ELEMENT, Answer
from bmodel.api.results.summary import Summary
from bmodel.api.results.table import Record, Table
from bmodel.dsl.binding.labelling.labels import index_text
from bmodel.dsl.quantities.monitors import names_of
from bmodel.r.chains import read_model
from bmodel.r.results import draws_for_r, figures_for_r
from bmodel.r.wire import Message, array_for_r, array_from_r, data_from_r, frame_for_r
from bmodel.runtime.assessment.log_likelihoods import pointwise_log_likelihoods
from bmodel.runtime.progress import Progress, SamplingNotice
from bmodel.runtime.statistics.mixing import diagnose


def new_fit(
    progress: Progress, model: Message, inits: Sequence[object], sampling: Message
) -> Message:
    starts = [data_from_r(each, "the initial values") for each in inits]
    fit = read_model(**model).sample(inits=starts, progress=progress, **sampling)
    if not fit.record.gave_up:  # or else `sample` has warned
        _warn(fit.warnings)
    return _fit_for_r(fit)


def load_fit(_: Progress, path: str) -> Message:
    return _fit_for_r(functions.load_fit(path))


def save_fit(_: Progress, fit: Fit, path: str) -> None:
    fit.save(path)


def _fit_for_r(fit: Fit) -> Message:
    summary = fit.summary()
    return draws_for_r(fit.record, fit.draws, np.arange(len(fit.names))) | {
        "fit": fit,
        "summary": _summary_frame(summary),
        "text": repr(summary),
    }


def summarise(_: Progress, fit: Fit, expressions: Sequence[str]) -> Message:
    return _summary_frame(fit.summary(*expressions))


def figures_of(_: Progress, chains: Sequence[Message]) -> Message:
    """The summary of draws that R holds, as a matrix of (draws, scalars) for each chain."""
    columns = np.stack([array_from_r(each).T for each in chains], axis=1)
    return figures_for_r(columns, diagnose(columns))


def explain(_: Progress, fit: Fit) -> str:
    return fit.explain()


def query(_: Progress, fit: Fit, questions: Sequence[str]) -> Message:
    return frame_for_r([row for text in questions for row in _answer_rows(fit.query(text))])


def _answer_rows(answer: Answer) -> list[Record]:
    """A row for each number. `part` counts the quantiles or the ends of intervals."""
    values = np.asarray(answer.value, dtype=float)
    errors = np.broadcast_to(answer.mcse, values.shape)
    elements = values.shape[: values.ndim - AXES_OF_AN_ELEMENT.get(answer.kind, 0)]
    return [
        {
            "query": answer.query,
            "element": index_text(at, answer.labels),
            "part": part,
            "value": value,
            "mcse": error,
            "exact": answer.exact,
        }
        for at in np.ndindex(elements)
        for part, (value, error) in enumerate(zip(values[at].flat, errors[at].flat, strict=True), 1)
        if answer.kind != "hdi" or not np.isnan(value)
    ]


def analyse(_: Progress, fit: Fit, analysis: str, **options: object) -> Message:
    """The table that one of the fit's methods gives, such as `loo`."""
    return _table_frame(getattr(fit, analysis)(**options))


def compare(progress: Progress, fits: Mapping[str, Fit], options: Message) -> Message:
    return _table_frame(functions.compare(fits, progress=progress, **options))


def predict(_: Progress, fit: Fit, data: object, monitor: Sequence[str] | None) -> Message:
    draws = fit.predict(data_from_r(data, "the new data"), monitor)
    return {
        "summary": _summary_frame(draws.summary(), draws.notes),
        "draws": array_for_r(draws.columns.T),
        "names": draws.names,
    }


def log_likelihoods(_: Progress, fit: Fit, observed: Sequence[str] | None) -> Message:
    """As (draws, chains, observations)."""
    likelihood = likelihood_by_unit(fit.posterior.bound, observed)
    order = likelihood.in_text_order
    blocks = pointwise_log_likelihoods(fit.posterior, likelihood, order)
    return {
        "draws": array_for_r(np.concatenate(list(blocks)).T),
        "names": names_of(likelihood.memory, likelihood.leaders[order]),
    }


def deviance_moments(_: Progress, fit: Fit) -> Message:
    """Each observation's mean deviance, and WAIC's penalty: the variance of its log likelihood."""
    likelihood = likelihood_by_unit(fit.posterior.bound, None)
    blocks = pointwise_log_likelihoods(fit.posterior, likelihood, likelihood.in_text_order)
    moments = [(logs.mean(axis=(1, 2)), logs.var(axis=(1, 2), ddof=1)) for logs in blocks]
    means, variances = np.concatenate(moments, axis=1)
    return {"deviance": array_for_r(-2 * means), "WAIC": array_for_r(variances)}


def penalised_deviance(progress: Progress, fit: Fit) -> Message:
    """Each observation's mean deviance and its share of DIC's penalty."""
    score = fit.dic(progress=progress)
    _warn(score.warnings)
    assert score.penalties is not None
    return {
        "deviance": array_for_r(-2 * score.pointwise - score.penalties),
        "penalty": array_for_r(score.penalties),
        "names": score.names,
    }


def _summary_frame(summary: Summary, notes: Sequence[str] = ()) -> Message:
    rows = [{"name": summary.labels.get(name, name)} | row for name, row in summary.rows.items()]
    return frame_for_r(rows, notes)


def _table_frame(table: Table) -> Message:
    _warn(table.warnings)
    return frame_for_r(table.records(), table.notes)


def _warn(texts: Sequence[str]) -> None:
    for text in texts:
        warnings.warn(text, SamplingNotice, stacklevel=1)


FOR_R = (
    new_fit,
    load_fit,
    save_fit,
    summarise,
    figures_of,
    explain,
    query,
    analyse,
    compare,
    predict,
    log_likelihoods,
    deviance_moments,
    penalised_deviance,
)
