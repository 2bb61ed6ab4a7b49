"""Several models of the same data, in one table."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any, ClassVar

import numpy as np

from bmodel.api.assessment import criteria
from bmodel.api.assessment.criteria import Score
from bmodel.api.assessment.evidence import Evidence, check_proper, evidence
from bmodel.api.assessment.variants import axes_of, points_of, variant
from bmodel.api.fit import Fit
from bmodel.api.inference.refits import checked, gave_up
from bmodel.api.model import Model
from bmodel.api.results.table import Record, Table
from bmodel.dsl.ir.rows import concat_indices
from bmodel.dsl.predictive.observations import Names, check_names
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.dsl.quantities.monitors import names_of
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed, number_text
from bmodel.runtime.progress import Progress

CRITERIA = ("loo", "waic", "dic", "kfold", "evidence")
Candidate = Model | Fit


@dataclass(repr=False, eq=False, kw_only=True)
class Comparison(Table):
    """The best model comes first. `scores` has each one's own result."""

    scores: Mapping[str, Score | Evidence]

    key: ClassVar[str] = "model"
    formats: ClassVar[dict[str, str]] = (
        Score.formats
        | Evidence.formats
        | {"difference": ".2f", "se_difference": ".2f", "probability": ".3f", "bayes_factor": ".3g"}
    )

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {
            "scores": {n: each.to_json() for n, each in self.scores.items()}
        }


def model_of(candidate: Candidate) -> Model:
    return candidate.model if isinstance(candidate, Fit) else candidate


def named(candidates: Mapping[str, Candidate] | Sequence[Candidate]) -> dict[str, Candidate]:
    if isinstance(candidates, Mapping):
        found = list(candidates.values())
    else:
        found = list(candidates) if isinstance(candidates, Sequence) else []
    if not found or not all(isinstance(each, Model | Fit) for each in found):
        raise ModelError("compare takes models or fits, in a list or by name in a dictionary")
    if isinstance(candidates, Mapping):
        return {str(name): each for name, each in candidates.items()}
    paths = [model_of(each).path or "" for each in found]
    for names in ([PurePath(path).stem for path in paths], paths):
        if all(names) and len(set(names)) == len(names):
            return dict(zip(names, found, strict=True))
    return {f"model {number}": each for number, each in enumerate(found, 1)}


def varied(candidates: Mapping[str, Candidate], grid: Mapping[str, Any]) -> dict[str, Model]:
    """Each model at each point of a grid of constants."""
    return {
        f"{name}, " * (len(candidates) > 1) + label: variant(model_of(each), point)
        for name, each in candidates.items()
        for label, point in points_of(axes_of(grid)).items()
    }


def difference_between(first: Likelihood, second: Likelihood) -> str:
    """How their observed data differ, if they do."""
    sizes = [{name: len(at) for name, at in each.variables.items()} for each in (first, second)]
    if sizes[0] != sizes[1]:
        texts = (listed([f"{n:,} of {name}" for name, n in each.items()]) for each in sizes)
        return f"one has {next(texts)}, and the other {next(texts)}"
    same = np.isclose(first.ranges, second.ranges, rtol=1e-12, atol=0, equal_nan=True).all(axis=1)
    if same.all():
        return ""
    place = int(np.argmin(same))
    own, other = (
        f"{names_of(each.memory, each.cells[place : place + 1])[0]} = "
        + " to ".join(map(number_text, dict.fromkeys(each.ranges[place].tolist())))
        for each in (first, second)
    )
    return f"one has {own}, and the other {other}"


def in_common(found: dict[str, Likelihood]) -> dict[str, Likelihood]:
    """With the finest units that every model can leave out."""
    (leader, first), *others = found.items()
    ties = "linked values in any of the models"
    for name, each in others:
        if how := difference_between(first, each):
            hint = (
                "Models can be compared only on the same data. Name the observed variables to use."
            )
            raise ModelError(f"{leader} and {name} observe different data: {how}", hint=hint)
        first = first.merged(each.unit, ties)
    return {name: each.merged(first.unit, ties) for name, each in found.items()}


def by_score(scores: Mapping[str, Score]) -> tuple[dict[str, Record], str]:
    order, rows = sorted(scores, key=lambda name: -scores[name].elpd), {}
    for name in order:
        with np.errstate(all="ignore"):
            gaps = scores[name].pointwise - scores[order[0]].pointwise
            apart = {
                "difference": float(gaps.sum()),
                "se_difference": criteria.standard_error(gaps),
            }
        ((title, row),) = scores[name].items()
        rows[name] = (
            {"elpd": row["elpd"], "se": row["se"]} | (apart if len(order) > 1 else {}) | row
        )
    advice = " A difference within 2 of its se, or under 4, is weak." * (len(order) > 1)
    return rows, f"By {title}: a higher elpd is better.{advice}"


def by_evidence(scores: Mapping[str, Evidence]) -> tuple[dict[str, Record], str]:
    order = sorted(scores, key=lambda name: -scores[name].value)
    factors = np.exp([scores[name].value - scores[order[0]].value for name in order])
    rows = {
        name: row
        | {"bayes_factor": factor, "probability": factor / float(factors.sum()), "method": method}
        for name, factor in zip(order, factors.tolist(), strict=True)
        for method, row in scores[name].items()
    }
    return rows, "Bayes factors are against the best model. Probabilities assume equal prior odds."


def compare(
    models: Mapping[str, Candidate] | Sequence[Candidate],
    criterion: str = "loo",
    *,
    vary: Mapping[str, Any] | None = None,
    observed: Names = None,
    by: str | None = None,
    folds: int = 10,
    penalty: str | None = None,
    executor: Executor | None = None,
    progress: bool | Progress = False,
    **sampling: Any,
) -> Comparison:
    """Rank models or fits by "loo", "waic", "dic", "kfold", or "evidence": the marginal likelihood.

    A model is fitted first, where that is needed, with the keywords of `sample`. With `vary`, each
    model enters once for each combination of values of those constants.
    """
    candidates, sampling = named(models), checked(sampling)
    check_names([criterion], CRITERIA, "a criterion")
    candidates = candidates if vary is None else dict(varied(candidates, vary))
    bare = {name: model_of(each) for name, each in candidates.items()}
    if criterion == "evidence" and (observed or by):
        raise ModelError(
            "the marginal likelihood is of all the data, so observed and by do not apply"
        )
    if criterion == "loo":
        criteria.smoother()
    for model in bare.values() if criterion == "evidence" else ():
        check_proper(model.bound.graph)
    found = {}
    if len(bare) > 1 or criterion != "evidence":
        found = in_common({n: criteria.units_of(m, observed, by) for n, m in bare.items()})
    penalty = penalty or ("pV" if any(each.given for each in found.values()) else "pD")
    order = next((each.in_text_order for each in found.values()), concat_indices([]))
    warnings, short = list[str](), list[bool]()

    def fit_of(name: str) -> Fit:
        fit = candidates[name]
        if isinstance(fit, Model):
            fit = fit.sample(**sampling, executor=executor, progress=progress)
            if fit.interrupted:
                raise KeyboardInterrupt
        short.append(gave_up(fit))
        if not fit.converged and criterion != "evidence":
            warnings.append(f"{name}: the fit has not converged to its target ESS.")
        return fit

    scorers: dict[str, Callable[[str], Any]] = {
        "loo": lambda name: criteria.loo(fit_of(name), found[name], progress),
        "waic": lambda name: criteria.waic(fit_of(name), found[name], progress),
        "dic": lambda name: criteria.dic(fit_of(name), found[name], penalty, progress),
        "kfold": lambda name: criteria.kfold(
            bare[name], found[name], order, folds, executor, progress, sampling
        ),
        "evidence": lambda name: evidence(bare[name], "auto", lambda: fit_of(name)),
    }
    scores = {}
    try:
        for name in candidates:
            if (result := scorers[criterion](name)).interrupted and len(bare) > 1:
                raise KeyboardInterrupt
            scores[name] = result
    except KeyboardInterrupt:
        if not scores:
            raise
        warnings.append(
            f"interrupted, so {listed([n for n in bare if n not in scores])} is left out."
        )
    except ModelError as error:
        raise error.reworded(f"{name}: ", "") if len(bare) > 1 else error from None
    rows, note = by_evidence(scores) if criterion == "evidence" else by_score(scores)

    def gathered(part: str) -> list[str]:
        """A remark on only some of the models names them."""
        texts = dict.fromkeys(text for each in scores.values() for text in getattr(each, part))
        owners = {t: [n for n, each in scores.items() if t in getattr(each, part)] for t in texts}
        return [
            f"{listed(names)}: " * (len(names) < len(scores)) + t for t, names in owners.items()
        ]

    return Comparison(
        rows=rows,
        notes=[note, *gathered("notes")],
        warnings=warnings + gathered("warnings"),
        interrupted=len(scores) < len(bare) or any(each.interrupted for each in scores.values()),
        gave_up=any(short) or any(each.gave_up for each in scores.values()),
        scores=scores,
    )
