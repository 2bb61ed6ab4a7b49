"""A fit's log likelihoods and replicates, with an element for each observation."""

from bmodel.api.inference.fit_record import FitRecord
from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.dsl.predictive.grafting import graft, matching_cells
from bmodel.dsl.predictive.observations import Names
from bmodel.dsl.predictive.pointwise import likelihood_of
from bmodel.dsl.predictive.replication import outcomes_of, replica_of
from bmodel.runtime.assessment.log_likelihoods import as_variables, pointwise_log_likelihoods


def log_likelihood(fit: FitRecord, observed: Names = None) -> dict[str, Floats]:
    """Each observed variable's log likelihoods, as (chains, draws, *shape)."""
    likelihood = likelihood_of(fit.posterior.bound, observed)
    return as_variables(
        fit.posterior, likelihood.leaders, pointwise_log_likelihoods(fit.posterior, likelihood)
    )


def replicates(fit: FitRecord, observed: Names = None, fresh: Names = None) -> dict[str, Floats]:
    """Each observed variable's posterior predictive draws, as (chains, draws, *shape)."""
    posterior = fit.posterior.scratch()
    outcomes = outcomes_of(posterior.bound, fit.model.program, observed)
    replica = replica_of(outcomes, fresh)
    graph = replica.bound.graph
    data_cells = concat_indices(outcomes.cells.values())
    in_replica = matching_cells(posterior.bound.graph, graph)[data_cells]
    cells, steps = graft(
        posterior.graph.memory, graph.memory, replica.steps, in_replica, replica.source
    )
    return as_variables(posterior, data_cells, [posterior.derive(cells, steps)])
