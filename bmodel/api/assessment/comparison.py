"""Several models of the same data, in one table."""

from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Unpack

import numpy as np

from bmodel.api.assessment import criteria
from bmodel.api.assessment.evidence import Evidence, check_proper, evidence
from bmodel.api.assessment.kfold import kfold
from bmodel.api.assessment.scores import Score, likelihood_by_unit, standard_error
from bmodel.api.assessment.variants import axes_of, points_of, variant
from bmodel.api.defaults import CRITERIA
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.refits import Sampling
from bmodel.api.inference.sampling import sample
from bmodel.api.results.table import Record, Table
from bmodel.dsl.predictive.observations import Names, check_names
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.dsl.quantities.monitors import names_of
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed, number_text
from bmodel.runtime.progress import Progress

if TYPE_CHECKING:
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look

Candidate = ModelRecord | FitRecord
SAME_VALUE = 1e-12  # the relative difference up to which two models observe the same value


@dataclass(repr=False, eq=False, kw_only=True)
class Comparison(Table):
    """A row for each model, with the best first."""

    scores: Mapping[str, Score | Evidence]  # each model's own result

    key: ClassVar[str] = "model"
    formats: ClassVar[dict[str, str]] = (
        Score.formats
        | Evidence.formats
        | {"difference": ".2f", "se_difference": ".2f", "probability": ".3f", "bayes_factor": ".3g"}
    )

    def plot(self, **look: Unpack["Look"]) -> "Plot":
        """The models' differences from the best. For one model alone, its own score's plot."""
        from bmodel.plots.scores import ranking_plot

        first = next(iter(self))
        best = self.scores[first]
        if isinstance(best, Evidence):
            top = self[first]
            gaps = {
                name: (row["log_marginal"] - best.value, np.hypot(row["error"], top["error"]))
                for name, row in self.items()
            }
            gaps[first] = (0, 0)
            return ranking_plot(gaps, "log marginal likelihood", "MCSE").styled(**look)
        if len(self) == 1:
            return best.plot(**look)
        gaps = {name: (row["difference"], row["se_difference"]) for name, row in self.items()}
        return ranking_plot(gaps, f"elpd by {next(iter(best))}", "se").styled(**look)

    def to_json(self) -> dict[str, Any]:
        scores = {name: score.to_json() for name, score in self.scores.items()}
        return super().to_json() | {"scores": scores}


@dataclass(frozen=True)
class Scoring:
    """How to score each model. The fields are the keywords of `bmodel.compare`."""

    criterion: str
    observed: Names
    by: str | None
    folds: int
    penalty: str | None
    executor: Executor | None
    progress: bool | Progress
    sampling: Sampling


def rank_candidates(
    candidates: Mapping[str, Candidate], vary: Mapping[str, Any] | None, scoring: Scoring
) -> Comparison:
    """Score each model or fit, or each of its variants. Ctrl-C keeps the scores so far."""
    check_names([scoring.criterion], CRITERIA, "a criterion")
    if vary is not None:
        candidates = _variants_of(candidates, vary)
    scorer = _Scorer(candidates, scoring)
    is_alone = len(candidates) == 1
    scores: dict[str, Any] = {}
    try:
        for name in candidates:
            score = scorer.score(name)
            if score.interrupted and not is_alone:
                raise KeyboardInterrupt  # a part of a score cannot be compared
            scores[name] = score
    except KeyboardInterrupt:
        if not scores:
            raise
    except ModelError as error:
        raise (error if is_alone else error.reworded(f"{name}: ", "")) from None

    warnings = list(scorer.warnings)
    if unscored := [name for name in candidates if name not in scores]:
        warnings.append(f"interrupted, so {listed(unscored)} is left out.")
    rows, note = _by_evidence(scores) if scoring.criterion == "evidence" else _by_elpd(scores)
    return Comparison(
        rows=rows,
        notes=[note, *_merged_remarks({name: each.notes for name, each in scores.items()})],
        warnings=warnings + _merged_remarks({name: each.warnings for name, each in scores.items()}),
        interrupted=bool(unscored) or any(each.interrupted for each in scores.values()),
        gave_up=scorer.gave_up or any(each.gave_up for each in scores.values()),
        scores=scores,
    )


class _Scorer:
    """Scores candidates on the same observations. Building it raises what shows without a fit."""

    def __init__(self, candidates: Mapping[str, Candidate], scoring: Scoring) -> None:
        self.candidates = candidates
        self.scoring = scoring
        self.models = {name: _model_of(each) for name, each in candidates.items()}
        self.warnings: list[str] = []  # on the fits so far
        self.gave_up = False  # whether one of them stopped before it had converged
        self.likelihoods: dict[str, Likelihood] = {}
        if scoring.criterion == "evidence":
            self._check_evidence()
        if len(candidates) > 1 or scoring.criterion != "evidence":
            own = {
                name: likelihood_by_unit(model.bound, scoring.observed, scoring.by)
                for name, model in self.models.items()
            }
            self.likelihoods = _with_common_units(own)

    def score(self, name: str) -> Score | Evidence:
        how = self.scoring
        if how.criterion == "evidence":
            return evidence(self.models[name], "auto", lambda: self._fit(name))
        likelihood = self.likelihoods[name]
        if how.criterion == "loo":
            return criteria.loo(self._fit(name), likelihood, how.progress)
        if how.criterion == "waic":
            return criteria.waic(self._fit(name), likelihood, how.progress)
        if how.criterion == "dic":
            penalty = how.penalty or criteria.default_penalty(*self.likelihoods.values())
            return criteria.dic(self._fit(name), likelihood, penalty, how.progress)
        units = next(iter(self.likelihoods.values())).in_text_order  # the same folds for all
        model = self.models[name]
        return kfold(model, likelihood, units, how.folds, how.executor, how.progress, how.sampling)

    def _check_evidence(self) -> None:
        if self.scoring.observed or self.scoring.by:
            message = "the marginal likelihood is of all the data, so observed and by do not apply"
            raise ModelError(message, code=Code.OPTION)
        for model in self.models.values():
            check_proper(model.bound.graph)

    def _fit(self, name: str) -> FitRecord:
        """The candidate if it is a fit, or else a new fit of it."""
        how = self.scoring
        fit = self.candidates[name]
        if isinstance(fit, ModelRecord):
            fit = sample(fit, **how.sampling, executor=how.executor, progress=how.progress)
            if fit.interrupted:
                raise KeyboardInterrupt
        self.gave_up |= fit.gave_up
        if not fit.converged and how.criterion != "evidence":  # the evidence warns for itself
            self.warnings.append(f"{name}: the fit has not converged to its target ESS.")
        return fit


def _model_of(candidate: Candidate) -> ModelRecord:
    return candidate.model if isinstance(candidate, FitRecord) else candidate


def _variants_of(
    candidates: Mapping[str, Candidate], grid: Mapping[str, Any]
) -> dict[str, ModelRecord]:
    """Each model at each point of a grid of constants."""
    variants = {}
    for name, candidate in candidates.items():
        for label, point in points_of(axes_of(grid)).items():
            title = f"{name}, {label}" if len(candidates) > 1 else label
            variants[title] = variant(_model_of(candidate), point)
    return variants


def _with_common_units(likelihoods: dict[str, Likelihood]) -> dict[str, Likelihood]:
    """The likelihoods, with the finest units that every model can leave out."""
    (first_name, common), *others = likelihoods.items()
    ties = "linked values in any of the models"
    for name, each in others:
        if difference := _difference_in_data(common, each):
            raise ModelError(
                f"{first_name} and {name} observe different data: {difference}",
                hint="Models can be compared only on the same data. "
                "Name the observed variables to use.",
                code=Code.UNSUPPORTED,
            )
        common = common.merged(each.unit, ties)
    return {name: each.merged(common.unit, ties) for name, each in likelihoods.items()}


def _difference_in_data(first: Likelihood, second: Likelihood) -> str:
    """How their observed data differ, or "" if they do not."""
    if _sizes_of(first) != _sizes_of(second):
        return f"one has {_sizes_text(first)}, and the other {_sizes_text(second)}"
    close = np.isclose(first.ranges, second.ranges, rtol=SAME_VALUE, atol=0, equal_nan=True)
    same = close.all(axis=1)
    if same.all():
        return ""
    place = int(np.argmin(same))
    return f"one has {_datum_text(first, place)}, and the other {_datum_text(second, place)}"


def _sizes_of(likelihood: Likelihood) -> dict[str, int]:
    return {name: len(places) for name, places in likelihood.variables.items()}


def _sizes_text(likelihood: Likelihood) -> str:
    return listed([f"{size:,} of {name}" for name, size in _sizes_of(likelihood).items()])


def _datum_text(likelihood: Likelihood, place: int) -> str:
    """Such as "y[2] = 3", or for a censored value "y[2] = 3 to Inf"."""
    (name,) = names_of(likelihood.memory, likelihood.cells[place : place + 1])
    ends = dict.fromkeys(likelihood.ranges[place].tolist())
    return f"{name} = {' to '.join(map(number_text, ends))}"


def _by_elpd(scores: Mapping[str, Score]) -> tuple[dict[str, Record], str]:
    """The table's rows, with the best first, and a note on how to read them."""
    order = sorted(scores, key=lambda name: -scores[name].elpd)
    best = scores[order[0]]
    rows = {}
    for name in order:
        (own,) = scores[name].values()
        row = {"elpd": own["elpd"], "se": own["se"]}
        if len(order) > 1:
            with np.errstate(all="ignore"):
                differences = scores[name].pointwise - best.pointwise
                row["difference"] = float(differences.sum())
                row["se_difference"] = standard_error(differences)
        rows[name] = row | own
    (criterion,) = scores[order[-1]]
    note = f"By {criterion}: a higher elpd is better."
    if len(order) > 1:
        note += " A difference within 2 of its se, or under 4, is weak."
    return rows, note


def _by_evidence(scores: Mapping[str, Evidence]) -> tuple[dict[str, Record], str]:
    """The table's rows, with the best first, and a note on how to read them."""
    order = sorted(scores, key=lambda name: -scores[name].value)
    factors = np.exp([scores[name].value - scores[order[0]].value for name in order])
    rows = {}
    for name, factor in zip(order, factors.tolist(), strict=True):
        ((method, own),) = scores[name].items()
        probability = factor / float(factors.sum())
        rows[name] = own | {"bayes_factor": factor, "probability": probability, "method": method}
    return rows, "Bayes factors are against the best model. Probabilities assume equal prior odds."


def _merged_remarks(by_model: Mapping[str, list[str]]) -> list[str]:
    """Each remark once. One that is on only some of the models names them."""
    merged = []
    for text in dict.fromkeys(text for texts in by_model.values() for text in texts):
        names = [name for name, texts in by_model.items() if text in texts]
        merged.append(text if len(names) == len(by_model) else f"{listed(names)}: {text}")
    return merged
