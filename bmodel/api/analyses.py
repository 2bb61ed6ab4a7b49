"""The methods that check and compare models. Each loads its code when it is first used."""

from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from bmodel.api.fit import Fit
    from bmodel.dsl.checking.observations import Names
    from bmodel.dsl.ir.rows import Floats


class ModelAnalyses:
    pass


class FitAnalyses:
    def log_likelihood(self, observed: "Names" = None) -> "dict[str, Floats]":
        """Of each observation, by variable, as (chains, draws, *shape) with NaN elsewhere.

        Data that can only be left out together, such as a `dmnorm` row, count in their first cell.
        """
        from bmodel.api.assessment.arrays import log_likelihood

        return log_likelihood(cast("Fit", self), observed)

    def replicates(self, observed: "Names" = None, *, fresh: "Names" = None) -> "dict[str, Floats]":
        """Posterior predictive draws of the observed variables, laid out as in `log_likelihood`."""
        from bmodel.api.assessment.arrays import replicates

        return replicates(cast("Fit", self), observed, fresh)
