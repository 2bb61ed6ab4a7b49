"""`bmodel summary` and `bmodel plot`"""

from argparse import Namespace

from bmodel.api.functions import load_fit
from bmodel.api.model_and_fit import Fit
from bmodel.cli.console import tell, tell_errors, telling_warnings
from bmodel.cli.fitting import load_model, report_run, sample_model, sampling_of, tell_findings
from bmodel.cli.results import check_outputs, check_queries, deliver_results
from bmodel.cli.status import DONE, MISTAKE, UNCONVERGED
from bmodel.commands.outputs import input_files
from bmodel.commands.pictures import plot_keywords
from bmodel.files import check_output
from bmodel.grammar.errors import Code, ModelError
from bmodel.persistence.formats import is_saved_fit
from bmodel.plots.figures import picture_format


def _open_fit(path: str) -> Fit:
    fit = load_fit(path)
    tell(f"{fit.model!r}\n{fit.record.counts()}")
    return fit


def _report_saved_run(fit: Fit) -> int:
    """Say how the run that made a saved fit went, and return the exit status for that."""
    tell_findings(fit)
    return DONE if fit.converged or fit.posterior.settings.draws else UNCONVERGED


def summary(options: Namespace) -> int:
    fit = _open_fit(options.fit)
    check_outputs(options, fit.chains)
    check_queries(fit.model, options)
    failures = deliver_results(fit, options, options.expressions)
    status = _report_saved_run(fit)
    tell_errors(failures.errors)
    return MISTAKE if failures.errors else status


@telling_warnings()
def plot(options: Namespace) -> int:
    from bmodel.api.outputs.plotting.fit_plots import check_plot, plot_of
    from bmodel.api.outputs.plotting.requests import Request

    request = Request.of(options.kind, options.expressions, plot_keywords(vars(options)))
    picture_format(options.output)
    check_output(options.output, input_files(options.command.inputs, vars(options)))
    saved = is_saved_fit(options.model)
    if saved:
        if options.data or options.dialect or sampling_of(options):
            message = f"{options.model} has its data and draws, so it takes no such options"
            raise ModelError(message, code=Code.OPTION)
        fit = _open_fit(options.model)
    else:
        model = load_model(options.model, options)
        check_plot(model.record, request)
        fit = sample_model(model, options)
    plot_of(fit.record, request).save(options.output)
    return _report_saved_run(fit) if saved else report_run(fit, options)
