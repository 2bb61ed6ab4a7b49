"""The plots of a fit's unknowns: which scalars each kind shows, and their draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat

import numpy as np

from bmodel.api.asking.lookup import draws_of
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.outputs.plotting.parameters import coefficients
from bmodel.api.outputs.plotting.requests import KINDS, Request
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.rows import Ints, concat_indices, ints
from bmodel.dsl.quantities.monitors import DEVIANCE, element_names, labelled_names
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.grammar.errors import Code, ModelError
from bmodel.plots import intervals, scalars
from bmodel.plots.figures import Plot
from bmodel.plots.intervals import Scale
from bmodel.plots.labels import Renaming
from bmodel.plots.scalars import Scalar
from bmodel.runtime.approximation.raw_estimates import raw_estimates
from bmodel.runtime.posterior.expressions import cell_draws
from bmodel.runtime.recording import NO_CELLS

MOST_SCALES = 20  # in a plot of intervals
BYTES_PER_DRAW = 24  # of one scalar, with the copies that drawing makes


@dataclass(frozen=True)
class Subject:
    """A variable or an expression, with those of its scalars that are shown."""

    name: str
    scalars: list[Scalar]
    size: int  # how many it has in all
    cells: Ints  # of those shown, or none if it is not in the model's memory
    elements: Ints  # their indices in C order, likewise


def check_scalar_plot(bound: BoundModel, request: Request) -> None:
    """Raise every mistake that shows without draws."""
    expressions = [parse_text(text) for text in request.texts if text != DEVIANCE]
    tables = add_expressions(bound, expressions, holes=True).cells
    is_pair = len(tables) in (1, 2) and tables[0].shape == tables[-1].shape
    if request.kind == "shrinkage" and not is_pair:
        message = "shrinkage needs one expression, or two of the same shape"
        hint = "Name the effects, as in theta. Raw estimates of the same shape may follow: y / n."
        raise ModelError(message, hint=hint, code=Code.SHAPE)


def scalar_plot(fit: FitRecord, request: Request) -> Plot:
    """One of `SCALAR_KINDS`, of the expressions or else the monitored nodes."""
    check_scalar_plot(fit.posterior.bound, request)
    kind = request.kind
    affordable = int(fit.posterior.settings.max_memory / (BYTES_PER_DRAW * fit.chains * fit.draws))
    most = request.most or min(KINDS[kind].default, max(affordable, intervals.MOST_ROWS))
    if kind == "shrinkage":
        return _shrinkage_plot(fit, request, most)
    if request.texts:
        subjects = _named_subjects(fit, request.texts, most)
    else:
        subjects = monitored_subjects(fit, most, with_constants=kind == "intervals")
    subjects = _renamed(fit.posterior.bound, subjects, request.labels or {})
    chosen = _scalars_of(subjects)
    if not chosen:
        hint = "Name a node or an expression."
        raise ModelError("there is nothing to plot", hint=hint, code=Code.OPTION)
    if kind == "intervals":
        return _intervals_plot(fit.posterior.bound, subjects, request)
    if kind == "pairs":
        return _pairs_plot(fit, subjects)
    note = note_on_omissions(subjects, len(chosen))
    if kind == "density":
        chosen, remark = with_priors(fit, subjects)
        note = f"{note} {remark}".strip()
    return scalars.each_scalar(kind, chosen, note)


def _renamed(
    bound: BoundModel, subjects: list[Subject], labels: Mapping[str, str]
) -> list[Subject]:
    """The subjects with the user's labels, which are for scalars or for whole variables."""
    rename = Renaming(labels)
    memory = bound.graph.memory
    renamed = []
    for subject in subjects:
        rename.seen.append(subject.name)
        is_in_model = labels and len(subject.cells) and subject.cells.max() < memory.size
        names = map(memory.name, subject.cells) if is_in_model else repeat("")
        renamed.append(replace(subject, scalars=list(map(rename, subject.scalars, names))))
    if all(len(subject.scalars) == subject.size for subject in subjects):
        rename.check_all_used()
    return renamed


def fair_shares(sizes: Sequence[int], most: int) -> list[int]:
    """How many of `most` places each group gets. They take turns, so none crowds out the rest."""
    turns = concat_indices(np.arange(min(size, most)) for size in sizes)
    owners = np.repeat(np.arange(len(sizes)), np.minimum(ints(sizes), most))
    taken = owners[np.argsort(turns, kind="stable")[:most]]
    return list(np.bincount(taken, minlength=len(sizes)))


def monitored_subjects(fit: FitRecord, most: int, with_constants: bool = False) -> list[Subject]:
    """The monitored variables. Where not all scalars can be shown, unconverged ones are."""
    names = fit.names
    verdict = fit.verdict
    moving = ~np.isnan(verdict.diagnostics.bulk[: len(names)])
    columns: dict[str, list[int]] = {}
    for column in np.flatnonzero(moving | with_constants | ~moving.any()).tolist():
        columns.setdefault(names[column].partition("[")[0], []).append(column)
    priority = np.where(verdict.failing, -verdict.shortfall, 0)  # the lowest comes first
    ranked = sorted(columns, key=lambda name: priority[columns[name]].min())
    shares = fair_shares([len(columns[name]) for name in ranked], most)
    counts = dict(zip(ranked, shares, strict=True))
    subjects = []
    for name, own in columns.items():
        shown = np.sort(ints(sorted(own, key=priority.__getitem__)[: counts[name]]))
        subjects.append(_monitored_subject(fit, name, shown, len(own)))
    return subjects


def with_priors(fit: FitRecord, subjects: Sequence[Subject]) -> tuple[list[Scalar], str]:
    """The scalars with their priors and any exact curves, and a sentence on any missing prior."""
    from bmodel.api.outputs.plotting.priors import priors_of, with_exact_curves

    subjects = [
        replace(each, scalars=with_exact_curves(fit, each.name, each.elements, each.scalars))
        for each in subjects
    ]
    wanted = {subject.name: subject.elements for subject in subjects if len(subject.elements)}
    try:
        priors = priors_of(fit, wanted)
    except ModelError as error:
        return _scalars_of(subjects), f"No prior is drawn: {error.message}."
    chosen = [
        priors[subject.name][place].under(scalar) if subject.name in priors else scalar
        for subject in subjects
        for place, scalar in enumerate(subject.scalars)
    ]
    return chosen, "An improper prior is not drawn." if len(priors) < len(wanted) else ""


def note_on_omissions(subjects: Sequence[Subject], shown: int) -> str:
    """A sentence on how many scalars are shown, or "" if all are."""
    total = sum(subject.size for subject in subjects)
    return f"{shown:,} of {total:,} are shown." if shown < total else ""


def _scalars_of(subjects: Sequence[Subject]) -> list[Scalar]:
    return [scalar for subject in subjects for scalar in subject.scalars]


def _monitored_subject(fit: FitRecord, name: str, columns: Ints, size: int) -> Subject:
    """These columns of one monitored variable or expression."""
    posterior = fit.posterior
    variable = posterior.bound.graph.memory.variables.get(name)
    if variable is None:
        texts = [posterior.names[column] for column in columns]
        shown = [Scalar(text, draws_of(fit, text)) for text in texts]
        return Subject(name, shown, size, NO_CELLS, NO_CELLS)
    cells = posterior.monitors.cells[columns]
    labels = labelled_names(posterior.bound, cells)
    shown = list(map(Scalar, labels, posterior.draws.columns(columns)))
    elements = variable.cells.ravel().argsort()[cells - variable.start]
    return Subject(name, shown, size, cells, elements)


def _named_subjects(fit: FitRecord, texts: Sequence[str], most: int) -> list[Subject]:
    """The expressions. Only the elements that will be shown are derived, and all jointly."""
    posterior = fit.posterior.scratch()
    bound = posterior.bound
    has_deviance = DEVIANCE in texts and DEVIANCE not in bound.graph.memory.variables
    if has_deviance:
        texts = [text for text in texts if text != DEVIANCE]
    expressions = [parse_text(text) for text in texts]
    lowered = add_expressions(bound, expressions, posterior.scope(), holes=True)
    undefined = lowered.memory.known & np.isnan(lowered.memory.values)
    defined = [np.flatnonzero(~undefined[table.ravel()]) for table in lowered.cells]
    shares = fair_shares([len(own) for own in defined], most)
    elements = [own[:share] for own, share in zip(defined, shares, strict=True)]
    cells = [table.ravel()[own] for table, own in zip(lowered.cells, elements, strict=True)]
    draws = cell_draws(posterior, concat_indices(cells), lowered.steps)
    stride = 1 if draws.shape[2] == fit.draws else posterior.draws.stride
    rows = iter(draws)
    subjects = []
    for place, text in enumerate(texts):
        labels = element_names(bound, expressions[place], lowered.cells[place], elements[place])
        shown = [Scalar(label, next(rows), stride) for label in labels]
        subjects.append(Subject(text, shown, len(defined[place]), cells[place], elements[place]))
    if has_deviance:
        deviance = Scalar(DEVIANCE, draws_of(fit, DEVIANCE))
        subjects.append(Subject(DEVIANCE, [deviance], 1, NO_CELLS, NO_CELLS))
    return subjects


def _shrinkage_plot(fit: FitRecord, request: Request, most: int) -> Plot:
    """The first expression against the second, or else against estimates from its own data."""
    texts = request.texts
    subjects = _named_subjects(fit, texts, most * len(texts))
    effects, *given = _renamed(fit.posterior.bound, subjects, request.labels or {})
    if not effects.scalars or any(each.size != effects.size for each in given):
        message = f"{' and '.join(texts)} must be defined, and in the same elements"
        raise ModelError(message, code=Code.SHAPE)
    if given:
        raw = np.median([scalar.draws for scalar in given[0].scalars], axis=(1, 2))
        source = request.label(given[0].name)
    else:
        draws = np.array([scalar.draws for scalar in effects.scalars])
        raw = raw_estimates(fit.posterior, effects.cells, draws, effects.name)
        source = "own data alone"
    note = note_on_omissions([effects], len(raw))
    name = request.label(effects.name)
    return intervals.shrinkage(
        name, effects.scalars, raw, source, note, request.sort, request.coverage
    )


def _intervals_plot(bound: BoundModel, subjects: Sequence[Subject], request: Request) -> Plot:
    """The coefficients share an axis, which has a line at 0. Each other variable has its own."""
    chosen = _scalars_of(subjects)
    reference = request.reference
    signed = coefficients(bound)
    shared = [each for each in subjects if each.name.partition("[")[0] in signed]
    if len(_scalars_of(shared)) > intervals.MOST_ROWS:
        shared = [each for each in shared if each.size == 1][: intervals.MOST_ROWS]
    # An intercept alone is not compared with 0.
    zero = 0 if reference is None and len(_scalars_of(shared)) > 1 else reference
    names = {each.name for each in shared}
    scales = [Scale("", _scalars_of(shared), zero)] + [
        Scale(request.label(each.name), each.scalars, reference)
        for each in subjects
        if each.name not in names
    ]
    scales = [scale for scale in scales if scale.scalars]
    # What is named together is to be compared, and many scales would make a strip of rulers.
    if len(chosen) <= intervals.MOST_ROWS and (request.texts or len(scales) > MOST_SCALES):
        scales = [Scale("", chosen, zero)]
    scales = scales[:MOST_SCALES]
    note = note_on_omissions(subjects, sum(len(scale.scalars) for scale in scales))
    return intervals.intervals(scales, note, request.sort, request.coverage)


def _pairs_plot(fit: FitRecord, subjects: Sequence[Subject]) -> Plot:
    """The scalars that vary, at the draws that all of them have."""
    varying = [scalar for scalar in _scalars_of(subjects) if not scalar.constant]
    if len(varying) < 2:
        raise ModelError("pairs needs two or more scalars that vary", code=Code.OPTION)
    stride = max(scalar.stride for scalar in varying)
    thinned = [scalar.draws[:, :: stride // scalar.stride] for scalar in varying]
    count = min(draws.shape[1] for draws in thinned)
    chosen = [
        Scalar(scalar.label, draws[:, -count:])
        for scalar, draws in zip(varying, thinned, strict=True)
    ]
    diverging = fit.posterior.draws.diverging[:, ::stride][:, -count:]
    return scalars.pairs(chosen, diverging, note_on_omissions(subjects, len(chosen)))
