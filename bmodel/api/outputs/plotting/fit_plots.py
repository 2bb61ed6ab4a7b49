"""Any plot of a fit, by its kind."""

from bmodel.api.assessment.criteria import loo
from bmodel.api.assessment.scores import likelihood_by_unit
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.model_record import ModelRecord
from bmodel.api.inference.sampling import posterior_on_grid
from bmodel.api.outputs.plotting.data_plots import check_data_plot, data_plot
from bmodel.api.outputs.plotting.requests import DATA_KINDS, SCALAR_KINDS, Request
from bmodel.api.outputs.plotting.scalar_plots import check_scalar_plot, scalar_plot
from bmodel.dsl.predictive.pointwise import Likelihood
from bmodel.extras import extra
from bmodel.grammar.errors import Code, ModelError
from bmodel.plots.figures import Plot
from bmodel.plots.grids import grid_plot
from bmodel.runtime.approximation.grid import grid_graph

GRID_POINTS = 200
LOO_VALUES = 40_000_000  # log likelihoods, beyond which a picture uses fewer draws
FEWEST_LOO_DRAWS = 500


def check_plot(model: ModelRecord, request: Request) -> None:
    """Raise every mistake that shows without draws."""
    if request.kind in SCALAR_KINDS:
        check_scalar_plot(model.bound, request)
    elif request.kind in DATA_KINDS:
        check_data_plot(model, request)
    elif request.kind == "pareto":
        likelihood_by_unit(model.bound, request.texts, request.by)
    elif request.texts:
        message = "a grid is over the model's own unknowns, so it takes no expressions"
        raise ModelError(message, code=Code.OPTION)
    else:
        grid_graph(model.reductions)
    extra("matplotlib", "plots")


def thinned_for_loo(fit: FitRecord, likelihood: Likelihood) -> FitRecord:
    """The fit with fewer draws, if the data are so many that LOO at all of them would be slow."""
    return fit.thinned(max(LOO_VALUES // len(likelihood.totals), FEWEST_LOO_DRAWS))


def plot_of(fit: FitRecord, request: Request) -> Plot:
    extra("matplotlib", "plots")
    if request.kind in DATA_KINDS:
        plot = data_plot(fit, request)
    elif request.kind == "pareto":
        likelihood = likelihood_by_unit(fit.model.bound, request.texts, request.by)
        plot = loo(thinned_for_loo(fit, likelihood), likelihood).plot()
    elif request.kind == "grid":
        check_plot(fit.model, request)
        plot = grid_plot(posterior_on_grid(fit.model.bound, GRID_POINTS))
    else:
        plot = scalar_plot(fit, request)
    return plot.styled(**request.look)
