"""A fit's log likelihoods and replicates, as whole arrays."""

from bmodel.api.fit import Fit
from bmodel.dsl.ir.rows import Floats, concat_indices
from bmodel.dsl.predictive.grafting import graft, matching
from bmodel.dsl.predictive.observations import Names
from bmodel.dsl.predictive.pointwise import likelihood_of
from bmodel.dsl.predictive.replication import outcomes_of, replica_of
from bmodel.runtime.assessment.log_likelihoods import as_variables, pointwise


def log_likelihood(fit: Fit, observed: Names) -> dict[str, Floats]:
    found = likelihood_of(fit.posterior.bound, observed)
    return as_variables(fit.posterior, found.leaders, pointwise(fit.posterior, found))


def replicates(fit: Fit, observed: Names, fresh: Names) -> dict[str, Floats]:
    run = fit.posterior.scratch()
    outcomes = outcomes_of(run.bound, fit.model.program, observed)
    replica, cells = replica_of(outcomes, fresh), concat_indices(outcomes.cells.values())
    graph = replica.bound.graph
    own = matching(run.bound.graph, graph)[cells]
    drawn = run.derive(*graft(run.graph.memory, graph.memory, replica.steps, own, replica.source))
    return as_variables(run, cells, [drawn])
