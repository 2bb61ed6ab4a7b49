"""LOO, WAIC, DIC and K-fold cross-validation of one model."""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bmodel.api.assessment.kfold import folds_of, held_out
from bmodel.api.assessment.switches import (
    MOST_CASES,
    count_of_cases,
    has_unseen_cases,
    left_out_by_case,
    scores_by_evidence,
    unseen_note,
)
from bmodel.api.fit import Fit
from bmodel.api.inference.refits import (
    Sampling,
    checked,
    finished,
)
from bmodel.api.model import Model
from bmodel.api.results.table import Table
from bmodel.api.terminal import showing
from bmodel.dsl.ir.rows import Floats, Ints, label_rows
from bmodel.dsl.predictive.conditionals import discrete_conditional
from bmodel.dsl.predictive.grafting import graft
from bmodel.dsl.predictive.observations import Names, check_names, names_of_nodes
from bmodel.dsl.predictive.pointwise import Likelihood, likelihood_of
from bmodel.dsl.quantities.monitors import names_of
from bmodel.extras import extra
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import listed
from bmodel.runtime.assessment import criteria
from bmodel.runtime.assessment.discrete import summed_likelihood
from bmodel.runtime.assessment.log_likelihoods import shape_of
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import whole

FEWEST_DRAWS, LARGEST_WAIC_PENALTY = 100, 0.4
# Fitting a tail is most of LOO's work, and changes next to nothing where the weights are even.
MOST_SMOOTHED, EVEN_WEIGHTS = 2000, 2
FEWEST_EFFECTIVE_DRAWS = 10  # with fewer behind it, a held-out score may be far too low
DECISIVE = 0.5  # a fall in elpd, on summing over a discrete parameter, that the draws had hidden
OVERLOOKED = 0.05  # a fall in elpd, on fitting each case apart, that is beyond Monte Carlo error
FINITE_VARIANCE = 0.5  # the largest Pareto k at which the weights have one
PENALTIES = {
    "pD": "the mean deviance less the deviance at the posterior means",
    "pV": "half the variance of the deviance",
}


@dataclass(repr=False, eq=False, kw_only=True)
class Score(Table):
    """`elpd` is the expected log predictive density, which is higher for a better model.

    `pointwise` has each observation's share of it, in the order of `names`, and `pareto_k` its
    diagnostic. `penalty` is the effective number of parameters.
    """

    elpd: float
    se: float
    penalty: float
    names: list[str]
    pointwise: Floats
    pareto_k: Floats | None = None

    key: ClassVar[str] = "criterion"
    formats: ClassVar[dict[str, str]] = dict.fromkeys(
        ("elpd", "se", "p_loo", "p_waic", "dic", "deviance", "pD", "pV", "max_k"), ".2f"
    )

    def to_json(self) -> dict[str, Any]:
        arrays = {"elpd": self.pointwise, "pareto_k": self.pareto_k}
        found = {key: each.tolist() for key, each in arrays.items() if each is not None}
        return super().to_json() | {"pointwise": {"name": self.names} | found}


def units_of(model: Model, observed: Names, by: str | None) -> Likelihood:
    found = likelihood_of(model.bound, observed)
    if by is None:
        return found
    data = model.bound.scope.data
    check_names([by], data, "in the data")
    if problem := data[by].problem:
        raise problem
    groups, labels = data[by].values, np.zeros(len(found.cells))
    for name, places in found.variables.items():
        variable = found.memory.variables[name]
        if (
            groups.shape != variable.shape[: groups.ndim]
            or np.isnan(groups).any()
            or not groups.ndim
        ):
            raise ModelError(f"{by} must give a group for each row of {name}")
        labels[places] = groups.ravel(order="F")[
            (found.cells[places] - variable.start) % groups.size
        ]
    return found.merged(label_rows([labels], len(labels)), f"one value of {by}")


def described(found: Likelihood) -> tuple[list[str], list[str]]:
    """Notes on what counts as an observation, and warnings."""
    roles, names, count = found.roles, listed(list(found.variables)), len(found.totals)
    if found.ties or (found.summed and count < len(np.unique(found.heads))):
        unit = (
            f"all of {names} that goes with "
            f"{found.ties or 'linked values of ' + listed(found.summed)}"
        )
    else:
        unit = f"one {'value' if count == len(found.cells) else 'vector'} of {names}"
    notes = [f"An observation is {unit}: {count:,} in all."]
    if count < len(found.cells):
        notes[0] += " Each is named after its first value."
    if found.summed:
        notes[0] += f" Summed out: {listed(found.summed)}."
    if censored := sum(node.frame.count for node in roles.censored):
        notes[0] += f" The {censored:,} censored values count by their probability."
    if others := names_of_nodes(
        [*roles.fixed, *roles.covariates, *roles.constraints, *roles.opaque]
    ):
        notes.append(f"Taken as given, and not counted: {listed(others)}.")
    if found.given:
        notes.append(f"Discrete parameters: {listed(found.given)}.")
    warnings = [
        f"{name} looks like a zeros or ones trick. Its log likelihood includes any constant that "
        "the trick adds, and lacks any that it leaves out."
        for name in found.tricks
    ]
    return notes, warnings + ["one observation is too few to estimate this from."] * (count == 1)


def standard_error(pointwise: Floats) -> float:
    """The standard error of the sum, from the sample variance (Vehtari et al., 2017)."""
    if len(pointwise) < 2:
        return np.nan
    return float(np.sqrt(len(pointwise) * pointwise.var(ddof=1)))


def score(
    found: Likelihood,
    title: str,
    pointwise: Floats,
    penalty: float,
    row: dict[str, Any],
    doubts: list[str],
    **more: Any,
) -> Score:
    notes, warnings = described(found)
    done = pointwise[~np.isnan(pointwise)]
    with np.errstate(all="ignore"):
        elpd = float(done.sum())
        se = standard_error(done)
    return Score(
        rows={title: {"elpd": elpd, "se": se} | row},
        notes=notes,
        warnings=warnings + doubts,
        elpd=elpd,
        se=se,
        penalty=penalty,
        names=names_of(found.memory, found.leaders),
        pointwise=pointwise,
        **more,
    )


def worst(found: Likelihood, figures: Floats, limit: float) -> str:
    places = np.argsort(-figures)[: (figures > limit).sum()]
    return listed(names_of(found.memory, found.leaders[places]))


def unseen_by_draws(found: Likelihood) -> list[str]:
    """No draw lies where an observation is impossible, so no reweighting can reach there."""
    text = (
        f"the range of {listed(found.edged)} ends at a parameter, so this may be far too hopeful. "
        "K-fold cross-validation is safe."
    )
    return [text] * bool(found.edged)


def figures_of(fit: Fit, found: Likelihood, work: Any, progress: bool | Progress) -> Floats:
    if np.prod(shape_of(fit.posterior)) < FEWEST_DRAWS:
        raise ModelError(f"this needs a fit with at least {FEWEST_DRAWS} draws in all")
    with showing(progress) as shown:
        shown.stage("scoring the observations", len(found.totals))
        return criteria.by_unit(fit.posterior, found, work, shown.advance)


def smoother() -> Any:
    return extra("arviz_stats.base", "arviz").array_stats


def largest_reliable_k(fit: Fit) -> float:
    return float(min(1 - 1 / np.log10(np.prod(shape_of(fit.posterior))), 0.7))


def with_discrete_parameters(
    fit: Fit, found: Likelihood, figures: Floats, work: Callable[[Floats], list[Floats]]
) -> tuple[Floats, bool]:
    """LOO's elpd, penalty and Pareto k, allowing for the discrete values that were not drawn.

    Also whether some such values were tried only at the other parameters' draws.
    """
    run = fit.posterior
    units = np.arange(len(found.totals))
    conditional = discrete_conditional(found, run.bound.graph, run.reductions.plain.state, units)
    if conditional is None:
        return figures, False
    elpd, penalty, k = figures.copy()
    places, sums = summed_likelihood(run, conditional, units, in_fit=True)
    if len(places):
        elpd[places], _, k[places] = work(sums)
    is_unseen = has_unseen_cases(fit, conditional)
    if is_unseen and count_of_cases(conditional) <= MOST_CASES:
        apart = left_out_by_case(
            fit, conditional, lambda each: figures_of(each, found, work, False)
        )
        if apart:
            # The sums can miss what favours the other data, but cannot invent it.
            missed = apart[0] < elpd - OVERLOOKED
            elpd[missed], k[missed] = (each[missed] for each in apart)
            is_unseen = False
    is_decisive = elpd < figures[0] - DECISIVE
    limits = np.where(is_decisive, FINITE_VARIANCE, largest_reliable_k(fit))
    if len(doubtful := places[(k > limits)[places]]):
        scores = scores_by_evidence(fit, found, conditional, doubtful)
        settled = np.isfinite(scores)
        elpd[doubtful[settled]] = scores[settled]
        k[doubtful[settled]] = np.nan
    return np.array([elpd, penalty + figures[0] - elpd, k]), is_unseen


def loo(fit: Fit, found: Likelihood, progress: bool | Progress = False) -> Score:
    smooth, efficient = smoother().psislw, criteria.efficiency(fit.posterior)
    even = EVEN_WEIGHTS * (len(found.totals) > MOST_SMOOTHED)

    def work(x: Floats) -> list[Floats]:
        return criteria.leave_one_out(x, smooth, efficient, even)

    figures = figures_of(fit, found, work, progress)
    is_unseen = False
    if found.given:
        with np.errstate(all="ignore"):
            figures, is_unseen = with_discrete_parameters(fit, found, figures, work)
    elpd, penalty, k = figures
    limit = largest_reliable_k(fit)
    high, total = int((k > limit).sum()), float(penalty.sum())
    doubt = (
        f"Pareto k is above {limit:.2f} for {high:,} of the {len(k):,} observations, so LOO is "
        f"unreliable for them: {worst(found, k, limit)}. K-fold cross-validation does not need it."
    )
    row = {"p_loo": total, "max_k": float(np.fmax.reduce(k)), "high_k": high}
    doubts = [doubt] * bool(high) + unseen_by_draws(found)
    result = score(found, "PSIS-LOO", elpd, total, row, doubts, pareto_k=k)
    if is_unseen:
        result.notes.append(unseen_note(found))
    if plain := np.isnan(k).sum():
        result.notes.append(f"{plain:,} have no Pareto k, as no tail of weights was fitted.")
    return result


def waic(fit: Fit, found: Likelihood, progress: bool | Progress = False) -> Score:
    elpd, penalty = figures_of(fit, found, criteria.widely_applicable, progress)
    names, total = worst(found, penalty, LARGEST_WAIC_PENALTY), float(penalty.sum())
    doubt = f"the penalty is above {LARGEST_WAIC_PENALTY} for {names}, so LOO is safer than WAIC."
    doubts = [doubt] * bool(names) + unseen_by_draws(found)
    if found.given:
        doubts.append(
            f"WAIC sees only the values of {listed(found.given)} that were drawn, so it may be far "
            "too hopeful. LOO sums over the others too."
        )
    return score(found, "WAIC", elpd, total, {"p_waic": total}, doubts)


def dic(
    fit: Fit, found: Likelihood, penalty: str | None, progress: bool | Progress = False
) -> Score:
    """A discrete unknown has no useful mean, so the penalty is then pV."""
    check_names([penalty := penalty or ("pV" if found.given else "pD")], PENALTIES, "a penalty")
    if penalty == "pD" and found.given:
        message = f"pD needs the posterior mean of {found.given[0]}, which is discrete"
        raise ModelError(message, hint="Use the penalty pV.")
    (means,) = figures_of(fit, found, lambda x: [x.mean(axis=1)], progress)
    if penalty == "pD":
        shares = 2 * (criteria.at_posterior_means(fit.posterior, found) - means)
    else:  # the variance of the sum belongs to no one observation
        total = found.merged(0 * found.unit, "")
        run = fit.posterior.scratch()
        draws = run.derive(*graft(run.graph.memory, total.memory, total.steps, total.totals))
        shares = np.full(len(means), 2 * draws.var(ddof=1) / len(means))
    size, deviance = float(shares.sum()), float(-2 * means.sum())
    if not np.isfinite(size):
        raise ModelError(
            f"the penalty {penalty} is not finite", hint="Try LOO, or the other penalty."
        )
    row = {"dic": deviance + size, "deviance": deviance, penalty: size}
    doubt = "pD is negative: the posterior means are far from the posterior. Try the penalty pV."
    result = score(found, "DIC", means - shares / 2, size, row, [doubt] * (size < 0))
    result.notes.append(f"dic = deviance + {penalty} = -2 elpd. {penalty} is {PENALTIES[penalty]}.")
    return result


def kfold(
    model: Model,
    found: Likelihood,
    units: Ints,
    folds: int,
    executor: Executor | None,
    progress: bool | Progress,
    sampling: Sampling,
) -> Score:
    """The `units` are shuffled into folds, so models that are compared must share their order."""
    sampling, count = checked(sampling), len(found.totals)
    if (folds := min(whole("folds", folds, 2), count)) < 2:
        raise ModelError("cross-validation needs at least two observations")
    order = np.random.default_rng(sampling["seed"]).permutation(units)
    parts = [np.sort(order[k::folds]) for k in range(folds)]
    done = finished(held_out, folds_of(model, found, parts, sampling), executor, progress, "folds")
    for place, error in done.failures.items():
        raise error.reworded(f"without fold {place + 1}, ", "")
    elpd, effective_draws = np.full((2, count), np.nan)
    for place, fold in done.results.items():
        elpd[parts[place]] = fold.elpd
        effective_draws[parts[place]] = fold.effective_draws
    state = done.state("folds", sum(fold.gave_up for fold in done.results.values()))
    doubts = state.pop("warnings")
    if impossible := worst(found, -elpd, np.finfo(float).max):
        doubts.append(f"no draw from the other folds allows {impossible}.")
    if unlikely := worst(found, -effective_draws, -FEWEST_EFFECTIVE_DRAWS):
        doubts.append(
            f"the other folds make {unlikely} so unlikely that under {FEWEST_EFFECTIVE_DRAWS} "
            "draws decide each score, which may be far too low. More draws help."
        )
    result = score(found, f"{folds}-fold", elpd, np.nan, {}, doubts, **state)
    if any(fold.has_unseen_cases for fold in done.results.values()):
        result.notes.append(unseen_note(found))
    result.notes.append(f"The folds are drawn at random; seed {sampling['seed']}.")
    return result
