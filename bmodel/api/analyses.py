"""The methods that check and compare models. Each loads its code when it is first used.

`observed` names the observed variables to use, where the default is not wanted. `given` is any
data source with values of parameters. `**sampling` are keywords of `Model.sample`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from collections.abc import Mapping, Sequence
    from concurrent.futures import Executor

    from bmodel.api.assessment.batches import Batch
    from bmodel.api.assessment.calibration import Calibration
    from bmodel.api.assessment.criteria import Score
    from bmodel.api.assessment.data_sets import DataSets
    from bmodel.api.assessment.draws import Draws
    from bmodel.api.assessment.evidence import Evidence
    from bmodel.api.assessment.power_scaling import PowerScaling
    from bmodel.api.assessment.predictive_checks import PredictiveCheck
    from bmodel.api.assessment.sweeps import Sweep
    from bmodel.api.fit import Fit
    from bmodel.api.model import Model
    from bmodel.dsl.ir.rows import Floats
    from bmodel.dsl.predictive.observations import Names
    from bmodel.runtime.progress import Progress


class ModelAnalyses:
    @property
    def _self(self) -> Model:
        return cast("Model", self)

    def simulate(
        self,
        draws: int = 1000,
        *,
        given: object = None,
        monitor: Names = None,
        observed: Names = None,
        seed: int | None = None,
    ) -> Draws:
        """Draw the parameters from the prior, and then the observed variables."""
        from bmodel.api.assessment.simulation import simulate

        return simulate(self._self, draws, given, monitor, observed, seed)

    def fake_data(
        self,
        sets: int = 1,
        *,
        given: object = None,
        monitor: Names = None,
        observed: Names = None,
        seed: int | None = None,
    ) -> DataSets:
        """Data sets like the real one, from the `given` parameters and the prior of the rest."""
        from bmodel.api.assessment.simulation import fake_data

        return fake_data(self._self, sets, given, monitor, observed, seed)

    def prior_check(
        self,
        statistics: Names = None,
        *,
        draws: int = 4000,
        given: object = None,
        observed: Names = None,
        seed: int | None = None,
    ) -> PredictiveCheck:
        """Compare statistics of the data, such as "max(y)", with those of data from the prior."""
        from bmodel.api.assessment.predictive_checks import prior_check

        return prior_check(self._self, statistics, draws, given, observed, seed)

    def kfold(
        self,
        folds: int = 10,
        *,
        observed: Names = None,
        by: str | None = None,
        executor: Executor | None = None,
        progress: bool | Progress = False,
        **sampling: Any,
    ) -> Score:
        """Cross-validate by refitting. Rows with one value of `by` are left out together."""
        from bmodel.api.assessment.criteria import kfold, units_of

        found = units_of(self._self, observed, by)
        return kfold(self._self, found, found.in_text_order, folds, executor, progress, sampling)

    def marginal_likelihood(self, method: str = "auto", **sampling: Any) -> Evidence:
        """Its log: exact if it can be, or else by bridge sampling. `method` forces one of them."""
        from bmodel.api.assessment.evidence import evidence

        return evidence(self._self, method, lambda: self._self.sample(**sampling))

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

        return sweep(self._self, grid, queries, executor, progress, sampling)

    def calibrate(
        self,
        replicates: int = 200,
        *,
        given: object = None,
        observed: Names = None,
        executor: Executor | None = None,
        progress: bool | Progress = False,
        **sampling: Any,
    ) -> Calibration:
        """Fit fake data sets, and see how well the fits find the values that made them."""
        from bmodel.api.assessment.calibration import calibrate

        return calibrate(self._self, replicates, given, observed, executor, progress, sampling)

    def fit_each(
        self,
        data_sets: Mapping[Any, object] | Sequence[object],
        *,
        executor: Executor | None = None,
        progress: bool | Progress = False,
        **sampling: Any,
    ) -> Batch:
        """Fit each data set, whose variables take the place of the model's own."""
        from bmodel.api.assessment.batches import fit_each

        return fit_each(self._self, data_sets, executor, progress, sampling)


class FitAnalyses:
    @property
    def _self(self) -> Fit:
        return cast("Fit", self)

    def log_likelihood(self, observed: Names = None) -> dict[str, Floats]:
        """Of each observation, by variable, as (chains, draws, *shape) with NaN elsewhere.

        Data that can only be left out together, such as a `dmnorm` row, count in their first cell.
        """
        from bmodel.api.assessment.pointwise import log_likelihood

        return log_likelihood(self._self, observed)

    def replicates(self, observed: Names = None, *, fresh: Names = None) -> dict[str, Floats]:
        """Posterior predictive draws of the observed variables, laid out as in `log_likelihood`."""
        from bmodel.api.assessment.pointwise import replicates

        return replicates(self._self, observed, fresh)

    def predictive_check(
        self, statistics: Names = None, *, observed: Names = None, fresh: Names = None
    ) -> PredictiveCheck:
        """Compare statistics of the data with those of replicates, whose `fresh` nodes are new."""
        from bmodel.api.assessment.predictive_checks import posterior_check

        return posterior_check(self._self, statistics, observed, fresh)

    def predict(self, data: object, monitor: Names = None) -> Draws:
        """Draw the outcomes of new rows of covariates, which may belong to new groups."""
        from bmodel.api.assessment.new_rows import predict

        return predict(self._self, data, monitor)

    def impute(self, sets: int = 5) -> DataSets:
        """Copies of the data, each with one posterior draw in place of the missing values."""
        from bmodel.api.assessment.data_sets import imputed

        return imputed(self._self, sets)

    def loo(
        self, *, observed: Names = None, by: str | None = None, progress: bool | Progress = False
    ) -> Score:
        """Leave-one-out cross-validation, by Pareto-smoothed importance sampling."""
        from bmodel.api.assessment.criteria import loo, units_of

        return loo(self._self, units_of(self._self.model, observed, by), progress)

    def waic(
        self, *, observed: Names = None, by: str | None = None, progress: bool | Progress = False
    ) -> Score:
        """The widely applicable information criterion, on the scale of a log density."""
        from bmodel.api.assessment.criteria import units_of, waic

        return waic(self._self, units_of(self._self.model, observed, by), progress)

    def dic(
        self,
        penalty: str | None = None,
        *,
        observed: Names = None,
        progress: bool | Progress = False,
    ) -> Score:
        """The deviance information criterion, with the penalty "pD" or "pV"."""
        from bmodel.api.assessment.criteria import dic, units_of

        return dic(self._self, units_of(self._self.model, observed, None), penalty, progress)

    def marginal_likelihood(self, method: str = "auto") -> Evidence:
        """Its log: exact if it can be, or else by bridge sampling. `method` forces one of them."""
        from bmodel.api.assessment.evidence import evidence

        return evidence(self._self.model, method, lambda: self._self)

    def power_scale(
        self, monitor: Names = None, *, prior: Names = None, observed: Names = None
    ) -> PowerScaling:
        """How far the posterior moves if the prior or the likelihood is raised to a power."""
        from bmodel.api.assessment.power_scaling import power_scale

        return power_scale(self._self, monitor, prior, observed)
