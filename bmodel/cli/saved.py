"""`bmodel summary` and `bmodel plot`"""

from argparse import Namespace

from bmodel.api.fit import Fit
from bmodel.api.outputs.plotting import check_plot
from bmodel.cli.arguments import parser, sampling_options
from bmodel.cli.main import DONE, UNCONVERGED
from bmodel.cli.running import (
    check_outputs,
    loaded,
    noting,
    sampled,
    show,
    status_of,
    tell,
    tell_warnings,
)
from bmodel.dsl.quantities.queries import read_query
from bmodel.files import check_output
from bmodel.grammar.errors import ModelError, raise_all
from bmodel.persistence.formats import is_saved_fit
from bmodel.persistence.netcdf import load_fit
from bmodel.plots.figures import picture_format


def opened(path: str) -> Fit:
    fit = load_fit(path)
    tell(f"{fit.model!r}\n{fit._counts()}")
    return fit


def saved_status(fit: Fit) -> int:
    tell_warnings(fit)
    return DONE if fit.converged or fit.posterior.settings.draws else UNCONVERGED


def summary(options: Namespace) -> int:
    fit = opened(options.fit)
    check_outputs(options, fit.chains, [options.fit])
    for text in options.query:
        read_query(fit.model.bound, text)
    unsaved, mistakes = show(fit, options, options.expressions)
    status = saved_status(fit)
    raise_all(unsaved + mistakes)
    return status


@noting()
def plot(options: Namespace) -> int:
    picture_format(options.output)
    check_output(options.output, [options.model, *options.data, *options.inits])
    if saved := is_saved_fit(options.model):
        unset = sampling_options(parser().parse_args(["run", "MODEL"]))
        if options.data or options.dialect or sampling_options(options) != unset:
            raise ModelError(f"{options.model} has its data and draws, so it takes no such options")
        fit = opened(options.model)
    else:
        model = loaded(options)
        check_plot(model.bound, options.kind, options.expressions, options.most)
        fit = sampled(model, options)
    fit.plot(options.kind, *options.expressions, most=options.most).save(options.output)
    return saved_status(fit) if saved else status_of(fit, options)
