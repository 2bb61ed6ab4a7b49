"""`Model` and `Fit`, the two objects that a user holds. Each can make the other.

They only pass their `record` to the functions below them, most of which are loaded on first use
so that a plain run starts quickly.

In the analyses, `observed` names the observed variables to use, where the default is not wanted.
`given` is any data source with values of parameters. `**sampling` are keywords of `Model.sample`.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Any, Unpack

from bmodel.api import defaults
from bmodel.api.asking import elements, lookup
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.model_record import (
    ModelRecord,
    describe_model,
    read_model,
    solve_exactly,
    update_model,
)
from bmodel.api.inference.runs import warm_up
from bmodel.api.inference.sampling import (
    monitors_for,
    posterior_on_grid,
    sample,
    sample_again,
    try_to_start,
)
from bmodel.api.results.formatting import html_paragraphs
from bmodel.dsl.quantities.queries import parse_text, read_query
from bmodel.files import read_data
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.mcmc.initialisation.inits import given_cells
from bmodel.runtime.posterior.expressions import expression_draws
from bmodel.runtime.settings import Settings

if TYPE_CHECKING:
    from collections.abc import Iterator, Mapping, Sequence
    from concurrent.futures import Executor
    from os import PathLike

    from bmodel.api.asking.exact_posterior import ExactPosterior
    from bmodel.api.asking.optimum import Optimum
    from bmodel.api.assessment.batches import Batch
    from bmodel.api.assessment.calibration import Calibration
    from bmodel.api.assessment.data_sets import DataSets
    from bmodel.api.assessment.evidence import Evidence
    from bmodel.api.assessment.power_scaling import PowerScaling
    from bmodel.api.assessment.predictive_checks import PredictiveCheck
    from bmodel.api.assessment.scores import Score
    from bmodel.api.assessment.sweeps import Sweep
    from bmodel.api.inference.initial_values import Inits
    from bmodel.api.outputs.diagram import Diagram
    from bmodel.api.results.answer import Answer
    from bmodel.api.results.draws import Draws
    from bmodel.api.results.grid import GridPosterior
    from bmodel.api.results.levels import Level
    from bmodel.api.results.prediction import Prediction
    from bmodel.api.results.summary import Summary
    from bmodel.dsl.binding.build import BoundModel
    from bmodel.dsl.binding.data import Dataset
    from bmodel.dsl.binding.vocabulary.dialects import Dialect
    from bmodel.dsl.binding.vocabulary.library import Library
    from bmodel.dsl.ir.rows import Floats
    from bmodel.dsl.predictive.observations import Names
    from bmodel.grammar import tree
    from bmodel.persistence.recipes import Recipe
    from bmodel.persistence.snapshots import Snapshot
    from bmodel.plots.figures import Plot
    from bmodel.plots.looks import Look
    from bmodel.runtime.diagnostics.convergence import Verdict
    from bmodel.runtime.diagnostics.findings import Finding
    from bmodel.runtime.posterior.posterior import Posterior
    from bmodel.runtime.progress import Progress

MODEL_FILE_NAME = re.compile(r"[^\n~<={#]+\.(bmodel|bugs?|jags|txt)")


class Model:
    """A model's text, bound to its data and checked.

    `data` is a mapping, a data frame, a path or a list of these. `dialect` is "jags", "openbugs" or
    "nimble". `path` says which file the text came from. `seed` fixes any `~` in a data block.
    `library` has functions and distributions that were registered in Python.
    """

    # The fit that serves queries, with the text of the keywords that made it.
    _queried: tuple[str, Fit] | None = None

    def __init__(
        self,
        text: str,
        data: object = None,
        *,
        dialect: Dialect | None = None,
        path: str | PathLike[str] | None = None,
        seed: int = 0,
        library: Library | None = None,
    ) -> None:
        if not isinstance(text, str) or MODEL_FILE_NAME.fullmatch(text):
            hint = "To read a file, use bmodel.load(path, data)."
            raise ModelError("Model takes the text of a model", hint=hint, code=Code.OPTION)
        self.record = read_model(text, data, dialect, path, seed, library)

    @classmethod
    def from_record(cls, record: ModelRecord) -> Model:
        model = cls.__new__(cls)
        model.record = record
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self).from_record, (self.record,)

    def __repr__(self) -> str:
        return describe_model(self.record)

    # What it is

    @property
    def recipe(self) -> Recipe:
        return self.record.recipe

    @property
    def program(self) -> tree.Program:
        return self.record.program

    @property
    def bound(self) -> BoundModel:
        return self.record.bound

    @property
    def text(self) -> str:
        return self.recipe.text

    @property
    def path(self) -> str | None:
        return self.recipe.path

    @property
    def data(self) -> Dataset:
        return self.record.data

    @property
    def dialect(self) -> Dialect:
        return self.recipe.dialect

    @property
    def unused_data(self) -> list[str]:
        """The names in the data that the model's text never mentions."""
        return self.record.unused_data

    @property
    def epoch(self) -> str | None:
        """The day from which the dates in the data count days, such as "2024-01-31"."""
        return self.record.epoch or None

    def check(self, inits: Inits = None) -> None:
        """Try to start, which shows whether any values fit both the data and the priors."""
        try_to_start(self.bound, list(self.record.inits) if inits is None else inits)

    def log_density(self, values: object) -> float:
        """The normalised joint log density, given a value for every unobserved node."""
        from bmodel.dsl.quantities.joint_density import log_density_at

        cells, numbers = given_cells(self.bound, read_data(values).variables, "a value")
        return log_density_at(self.bound, cells, numbers)

    def graph(self, constants: bool = True) -> Diagram:
        """The model drawn with its plates."""
        from bmodel.api.outputs.diagram import diagram_of

        return diagram_of(self.program, self.data.variables, constants)

    def update(self, data: object = None, *, fill: object = None, replace: object = None) -> Model:
        """A new model with more data. This one stays as it is.

        `data` has further rows of arrays, which sizes such as N follow, and values for nodes that
        had none. `fill` has whole arrays whose values go where the old ones are NA. `replace` has
        variables that take the place of the old ones.
        """
        return Model.from_record(update_model(self.record, data, fill, replace))

    # Its posterior

    def sample(
        self,
        draws: int | None = None,
        *,
        ess: int = Settings.ess,
        warmup: int | None = None,
        chains: int | None = None,
        thin: int = Settings.thin,
        cores: int | None = None,
        seed: int | None = None,
        monitor: str | Sequence[str] | None = None,
        inits: Inits = None,
        plan: str = Settings.plan,
        samplers: Mapping[str, str] | None = None,
        max_time: float | None = None,
        max_memory: float | None = None,
        progress: bool | Progress = False,
        executor: Executor | None = None,
        checkpoint: str | PathLike[str] | None = None,
        resume: bool = False,
    ) -> Fit:
        """Draw from the posterior: until it has converged, or `draws` in each chain.

        `inits` is one set of values for all chains, a list with one for each, or a function that
        makes one. Ctrl-C returns the draws so far. After warm-up the chains go to the `executor`.
        A long run keeps itself in the file `checkpoint`, from which it can `resume`.
        """
        record = sample(
            self.record,
            draws=draws,
            ess=ess,
            warmup=warmup,
            chains=chains,
            thin=thin,
            cores=cores,
            seed=seed,
            monitor=monitor,
            inits=inits,
            plan=plan,
            samplers=samplers,
            max_time=max_time,
            max_memory=max_memory,
            progress=progress,
            executor=executor,
            checkpoint=checkpoint,
            resume=resume,
        )
        return Fit(record, self)

    def exact(self) -> ExactPosterior:
        """The posterior in closed form. If there is none, `NoExactAnswer` says why."""
        from bmodel.api.asking.exact_posterior import ExactPosterior

        return ExactPosterior(self.bound, solve_exactly(self.record))

    def grid(self, points: int = 200) -> GridPosterior:
        """The posterior of one or two continuous unknowns, at this many points along each."""
        from bmodel.api.results.grid import GridPosterior

        return GridPosterior(**vars(posterior_on_grid(self.bound, points)))

    def optimize(
        self,
        *,
        monitor: str | Sequence[str] | None = None,
        effects: Names = None,
        jacobian: bool = False,
        inits: Inits = None,
        seed: int | None = None,
        max_time: float | None = None,
    ) -> Optimum:
        """The posterior mode with its standard errors, once random effects are integrated out.

        `effects` names those, where the default is not wanted: [] gives the joint mode. With
        `jacobian`, a bounded unknown's mode is that of its log or its logit.
        """
        from bmodel.api.asking.optimum import optimize

        return optimize(self.record, monitor, effects, jacobian, inits, seed, max_time)

    def approximate(
        self,
        draws: int | None = None,
        *,
        monitor: str | Sequence[str] | None = None,
        inits: Inits = None,
        seed: int | None = None,
        cores: int | None = None,
        max_time: float | None = None,
    ) -> Fit:
        """Draws from the normal approximation at the mode, reweighted by importance.

        The fit has a `pareto_k`. If it is not to be trusted it has not `converged`, and warns.
        """
        from bmodel.api.inference.approximating import approximate

        return Fit(approximate(self.record, draws, monitor, inits, seed, cores, max_time), self)

    def query(self, text: str, **sampling: Any) -> Answer:
        """Answer a question such as "Pr(theta < 0.1)": exactly, or else by sampling.

        The keywords are those of `sample`. The fit serves later queries, unless they give others.
        """
        from bmodel.api.asking.queries import answer

        def get_fit() -> FitRecord:
            if self._queried is None or (sampling and repr(sampling) != self._queried[0]):
                self._queried = repr(sampling), self.sample(**sampling)
            return self._queried[1].record

        query = read_query(self.bound, text)
        solution = self.record.solution if query.questions else None
        return answer(self.bound, query, solution, get_fit)

    def explain(
        self,
        *,
        plan: str = Settings.plan,
        samplers: Mapping[str, str] | None = None,
        seed: int = 0,
        inits: Inits = None,
        format: str = "text",
    ) -> str:
        """Each full conditional worked out, then which update each node gets, and why.

        `format` is "text" or "latex". This runs the warm-up, to compare plans.
        """
        from bmodel.api.outputs.working import check_format, explain_fit

        check_format(format)
        settings = Settings(seed=seed, plan=plan, samplers=samplers or {})
        run = warm_up(self.bound, settings, monitors_for(self.bound, None), inits)
        return explain_fit(FitRecord(self.record, run), format)

    # Checking and comparing

    def simulate(
        self,
        draws: int = defaults.SIMULATED_DRAWS,
        *,
        given: object = None,
        monitor: Names = None,
        observed: Names = None,
        seed: int | None = None,
    ) -> Draws:
        """Draw the parameters from the prior, and then the observed variables."""
        from bmodel.api.assessment.simulation import simulate

        return simulate(self.record, draws, given, monitor, observed, seed)

    def fake_data(
        self,
        sets: int = defaults.FAKE_SETS,
        *,
        given: object = None,
        monitor: Names = None,
        observed: Names = None,
        seed: int | None = None,
    ) -> DataSets:
        """Data sets like the real one, from the `given` parameters and the prior of the rest."""
        from bmodel.api.assessment.simulation import fake_data

        return fake_data(self.record, sets, given, monitor, observed, seed)

    def prior_check(
        self,
        statistics: Names = None,
        *,
        draws: int = defaults.PRIOR_CHECK_DRAWS,
        given: object = None,
        observed: Names = None,
        seed: int | None = None,
        by: Names = None,
        level: Level = None,
    ) -> PredictiveCheck:
        """Compare statistics of the data, such as "max(y)", with those of data from the prior."""
        from bmodel.api.assessment.predictive_checks import prior_check

        return prior_check(self.record, statistics, draws, given, observed, seed, by, level)

    def kfold(
        self,
        folds: int = defaults.FOLDS,
        *,
        observed: Names = None,
        by: str | None = None,
        executor: Executor | None = None,
        progress: bool | Progress = False,
        **sampling: Any,
    ) -> Score:
        """Cross-validate by refitting. Rows with one value of `by` are left out together."""
        from bmodel.api.assessment.kfold import kfold
        from bmodel.api.assessment.scores import likelihood_by_unit

        likelihood = likelihood_by_unit(self.bound, observed, by)
        units = likelihood.in_text_order
        return kfold(self.record, likelihood, units, folds, executor, progress, sampling)

    def marginal_likelihood(self, method: str = "auto", **sampling: Any) -> Evidence:
        """Its log: exact if it can be, or else by bridge sampling. `method` forces one of them."""
        from bmodel.api.assessment.evidence import evidence

        return evidence(self.record, method, lambda: self.sample(**sampling).record)

    def sweep(
        self,
        grid: Mapping[str, Any],
        queries: Names,
        *,
        executor: Executor | None = None,
        progress: bool | Progress = False,
        **sampling: Any,
    ) -> Sweep:
        """Answer the queries at each combination of values, such as {"a": [1, 2], "b": [5, 10]}."""
        from bmodel.api.assessment.sweeps import sweep

        return sweep(self.record, grid, queries, executor, progress, sampling)

    def calibrate(
        self,
        replicates: int = defaults.REPLICATES,
        *,
        given: object = None,
        observed: Names = None,
        executor: Executor | None = None,
        progress: bool | Progress = False,
        **sampling: Any,
    ) -> Calibration:
        """Fit fake data sets, and see how well the fits find the values that made them."""
        from bmodel.api.assessment.calibration import calibrate

        return calibrate(self.record, replicates, given, observed, executor, progress, sampling)

    def fit_each(
        self,
        data_sets: Mapping[Any, object] | Sequence[object],
        *,
        executor: Executor | None = None,
        progress: bool | Progress = False,
        **sampling: Any,
    ) -> Batch[Fit]:
        """Fit each data set, whose variables take the place of the model's own."""
        from bmodel.api.assessment.batches import fit_each

        return fit_each(self.record, data_sets, executor, progress, sampling).map_fits(Fit)


class Fit:
    """Draws from the posterior of a `model`."""

    def __init__(self, record: FitRecord, model: Model | None = None) -> None:
        self.record = record
        self.model = model or Model.from_record(record.model)

    def __getstate__(self) -> Snapshot:
        return self.record.snapshot()

    def __setstate__(self, snapshot: Snapshot) -> None:
        self.record = FitRecord.restore(snapshot)
        self.model = Model.from_record(self.record.model)

    def __repr__(self) -> str:
        return "\n\n".join([repr(self.summary()), *self.record.caveats()])

    def _repr_html_(self) -> str:
        return self.summary().to_html() + html_paragraphs(self.record.caveats())

    # What the run came to

    @property
    def posterior(self) -> Posterior:
        return self.record.posterior

    @property
    def seed(self) -> int:
        return self.record.seed

    @property
    def chains(self) -> int:
        return self.record.chains

    @property
    def draws(self) -> int:
        """The number of draws in each chain."""
        return self.record.draws

    @property
    def thin(self) -> int:
        """Sweeps for each draw: more than was asked for, if the run had to thin its draws."""
        return self.posterior.thin

    @property
    def warmup(self) -> int:
        """The number of sweeps of warm-up."""
        return self.posterior.warmup

    @property
    def interrupted(self) -> bool:
        """Whether Ctrl-C ended the last sampling early."""
        return self.record.interrupted

    @property
    def verdict(self) -> Verdict:
        return self.record.verdict

    @property
    def converged(self) -> bool:
        """R-hat and ESS meet their targets, for each monitored scalar and the joint density."""
        return self.record.converged

    @property
    def pareto_k(self) -> float | None:
        """That of an approximation's weights: above 0.7 it is not to be trusted. Else None."""
        return self.record.pareto_k

    @property
    def findings(self) -> list[Finding]:
        """What to know about the run, as records with a code, a message and remedies."""
        return self.record.findings

    @property
    def warnings(self) -> list[str]:
        """The text of each finding, with its remedies spelt as keywords."""
        return self.record.warnings

    # Its draws

    @property
    def names(self) -> list[str]:
        """The monitored scalars, such as "b[1,2]"."""
        return self.record.names

    @property
    def left_out(self) -> dict[str, int]:
        """The sizes of the variables that the default table does not show."""
        return self.record.left_out

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __contains__(self, name: str) -> bool:
        return lookup.is_monitored(self.record, name) or name in self.left_out

    def __getitem__(self, text: str) -> Floats:
        """A scalar as (chains, draws), or a variable as (chains, draws, *shape).

        A variable has NaN where it is undefined, or outside the part that `monitor` asked for.
        """
        return lookup.draws_of(self.record, text)

    def array(self) -> Floats:
        """All monitored draws as (chains, draws, names)."""
        return lookup.monitored_draws(self.record)

    def derive(self, expression: str) -> Floats:
        """The draws of any expression, monitored or not, as (chains, draws, *shape)."""
        return expression_draws(self.posterior, [parse_text(expression)])[0]

    def summary(self, *expressions: str, level: Level = None) -> Summary:
        """The table of the monitored scalars, or of any expressions, with intervals at `level`."""
        return elements.summarise(self.record, *expressions, level=level)

    def query(self, text: str) -> Answer:
        """Answer a question such as "Pr(a > b | c == 1)": exactly, or else from the draws."""
        from bmodel.api.asking.queries import answer

        bound = self.posterior.bound
        return answer(bound, read_query(bound, text), self.record.solution, lambda: self.record)

    def extend(self, draws: int, progress: bool | Progress = False) -> Fit:
        """Add draws to each chain, in place."""
        self.record.extend(draws, progress)
        return self

    def update(
        self, data: object = None, *, fill: object = None, replace: object = None, **sampling: Any
    ) -> Fit:
        """A new fit with more data, given as for `Model.update`. Each chain starts where it ended.

        The keywords are those of `sample`, and by default what they were for this fit.
        """
        model = update_model(self.record.model, data, fill, replace)
        return Fit(sample_again(self.record, model, sampling))

    # Outputs

    def save(
        self,
        path: str | PathLike[str],
        *,
        log_likelihood: bool | None = None,
        posterior_predictive: bool | None = None,
    ) -> None:
        """Write the whole fit to FILE.nc, with keywords as for `to_arviz`, or the draws to CSV."""
        from bmodel.api.outputs.saving import save_fit

        save_fit(self.record, path, log_likelihood, posterior_predictive)

    def to_dataframe(self, *, long: bool = False) -> Any:
        """A pandas frame with a column for each name. Its index is the chain and draw, from 1.

        If `long`, it has a row for each draw of each scalar, with a column for each axis's labels.
        """
        from bmodel.api.outputs.exporting import data_frame

        return elements.long_draws(self.record) if long else data_frame(self.record)

    def to_arviz(
        self, *, log_likelihood: bool | None = None, posterior_predictive: bool | None = None
    ) -> Any:
        """An xarray DataTree, or an InferenceData if ArviZ 0.x is installed.

        By default it has the two groups that the keywords name, unless they would be large.
        """
        from bmodel.api.outputs.exporting import for_arviz

        return for_arviz(self.record, log_likelihood, posterior_predictive)

    def plot(
        self,
        kind: str = "density",
        *expressions: str,
        most: int | None = None,
        x: str | None = None,
        by: str | None = None,
        fresh: Names = None,
        sort: bool = False,
        labels: Mapping[str, str] | None = None,
        level: float | None = None,
        reference: float | None = None,
        **look: Unpack[Look],
    ) -> Plot:
        """Draw the expressions, or else the monitored nodes or the observed variables.

        Of unknowns: trace, rank, density, autocorrelation, intervals, shrinkage, pairs and grid.
        Of the data: replicates, rootogram, curve, fitted, residuals, calibration, pit and pareto.
        Those can be drawn along the covariate `x`, and apart for each group of `by`.
        `labels` renames what is shown. `look` has title, xlabel, ylabel, note, size and dpi.
        """
        from bmodel.api.outputs.plotting.fit_plots import plot_of
        from bmodel.api.outputs.plotting.requests import Request

        of_data = {"x": x, "by": by, "fresh": fresh}
        of_intervals = {"sort": sort, "level": level, "reference": reference}
        options = {"most": most, "labels": labels, **of_data, **of_intervals, **look}
        return plot_of(self.record, Request.of(kind, expressions, options))

    def report(
        self,
        path: str | PathLike[str],
        queries: str | Sequence[str] = (),
        *,
        title: str | None = None,
    ) -> None:
        """Write one web page with the results, checks, LOO, diagnostics, model and plan."""
        from bmodel.api.outputs.report import check_report, write_report

        check_report(path)
        texts = [queries] if isinstance(queries, str) else queries
        write_report(self.record, path, [self.query(text) for text in texts], title)

    def explain(self, format: str = "text") -> str:
        """Each full conditional worked out, and the plan: as "text" or as a "latex" document."""
        from bmodel.api.outputs.working import explain_fit

        return explain_fit(self.record, format)

    # Checking and comparing

    def log_likelihood(self, observed: Names = None) -> dict[str, Floats]:
        """That of each observation, by variable, as (chains, draws, *shape) with NaN elsewhere.

        Data that can only be left out together, such as a `dmnorm` row, count in their first cell.
        """
        from bmodel.api.assessment.pointwise import log_likelihood

        return log_likelihood(self.record, observed)

    def replicates(self, observed: Names = None, *, fresh: Names = None) -> dict[str, Floats]:
        """Posterior predictive draws of the observed variables, laid out as in `log_likelihood`."""
        from bmodel.api.assessment.pointwise import replicates

        return replicates(self.record, observed, fresh)

    def predictive_check(
        self,
        statistics: Names = None,
        *,
        observed: Names = None,
        fresh: Names = None,
        by: Names = None,
        level: Level = None,
    ) -> PredictiveCheck:
        """Compare statistics of the data with those of replicates, whose `fresh` nodes are new.

        With `by`, each statistic is taken within each group of rows that those columns make.
        """
        from bmodel.api.assessment.predictive_checks import posterior_check

        return posterior_check(self.record, statistics, observed, fresh, by, level)

    def predict(
        self,
        data: object,
        monitor: Names = None,
        *,
        expected: bool | None = None,
        weights: object = None,
        by: Names = None,
        level: Level = None,
    ) -> Prediction:
        """Draw the outcomes of new rows of covariates, which may belong to new groups.

        With `expected`, draw their expected values. `weights`, a column's name or numbers, and `by`
        post-stratify: they average the rows within each group, by default as expected values.
        """
        from bmodel.api.assessment.new_rows import predict

        return predict(self.record, data, monitor, expected, weights, by, level)

    def impute(self, sets: int = defaults.IMPUTED_SETS) -> DataSets:
        """Copies of the data, each with one posterior draw in place of the missing values."""
        from bmodel.api.assessment.data_sets import impute

        return impute(self.record, sets)

    def loo(
        self, *, observed: Names = None, by: str | None = None, progress: bool | Progress = False
    ) -> Score:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling."""
        from bmodel.api.assessment.criteria import loo
        from bmodel.api.assessment.scores import likelihood_by_unit

        return loo(self.record, likelihood_by_unit(self.model.bound, observed, by), progress)

    def waic(
        self, *, observed: Names = None, by: str | None = None, progress: bool | Progress = False
    ) -> Score:
        """The widely applicable information criterion, on the scale of a log density."""
        from bmodel.api.assessment.criteria import waic
        from bmodel.api.assessment.scores import likelihood_by_unit

        return waic(self.record, likelihood_by_unit(self.model.bound, observed, by), progress)

    def dic(
        self,
        penalty: str | None = None,
        *,
        observed: Names = None,
        progress: bool | Progress = False,
    ) -> Score:
        """The deviance information criterion, with the penalty "pD" or "pV"."""
        from bmodel.api.assessment.criteria import dic
        from bmodel.api.assessment.scores import likelihood_by_unit

        return dic(self.record, likelihood_by_unit(self.model.bound, observed), penalty, progress)

    def marginal_likelihood(self, method: str = "auto") -> Evidence:
        """Its log: exact if it can be, or else by bridge sampling. `method` forces one of them."""
        from bmodel.api.assessment.evidence import evidence

        return evidence(self.record.model, method, lambda: self.record)

    def power_scale(
        self, monitor: Names = None, *, prior: Names = None, observed: Names = None
    ) -> PowerScaling:
        """How far the posterior moves if the prior or the likelihood is raised to a power."""
        from bmodel.api.assessment.power_scaling import power_scale

        return power_scale(self.record, monitor, prior, observed)
