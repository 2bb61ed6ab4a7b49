"""Running one of the analyses of `bmodel.commands` on files."""

import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from bmodel.api.functions import load_fit
from bmodel.api.inference.sampling import ConvergenceWarning
from bmodel.api.model_and_fit import Fit, Model
from bmodel.cli.console import print_json, print_result, tell_errors, telling_warnings, wants_json
from bmodel.cli.fitting import load_model, open_executor, report_run, sample_model, tell_findings
from bmodel.cli.status import DONE, INTERRUPTED, MISTAKE, UNCONVERGED
from bmodel.cli.table import shell_options
from bmodel.clock import one_wait
from bmodel.commands.context import Candidates, Context
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.files import read_data
from bmodel.grammar.errors import Code, ModelError
from bmodel.persistence.formats import is_saved_fit


class _Files(Context):
    """The subject of an analysis, as the command line names it."""

    def __init__(self, options: Namespace) -> None:
        super().__init__(options.command, vars(options), shell_options(options.command))
        self.options = options
        self.run_status = DONE  # of the run that `fit` made

    def seed(self) -> int | None:
        return self.sampling.get("seed")

    def model(self) -> Model:
        return load_model(self.options.model, self.options)

    def fit(self, expressions: Sequence[str] | None = None) -> Fit:
        path = self.options.model
        if is_saved_fit(path):
            if self.options.data:
                message = f"{path} is a saved fit, which has its data already"
                raise ModelError(message, code=Code.OPTION)
            fit = load_fit(path)
            tell_findings(fit)
            return fit
        with one_wait():
            model = self.model()
            add_expressions(model.bound, [parse_text(text) for text in expressions or ()])
            fit = sample_model(model, self.options)
        self.run_status = report_run(fit, self.options)
        return fit

    def candidates(self, paths: Sequence[str]) -> Candidates:
        return [
            load_fit(path) if is_saved_fit(path) else load_model(path, self.options)
            for path in paths
        ]

    def batch_model(self, data_sets: Sequence[str]) -> tuple[Model, Dataset]:
        from bmodel.api.functions import load_for_batch

        shared = read_data(self.options.data)
        return load_for_batch(self.options.model, shared, data_sets, self.options.dialect), shared

    @contextmanager
    def refitting(self) -> Iterator[dict[str, Any]]:
        with open_executor(self.options) as executor:
            warnings.simplefilter("ignore", ConvergenceWarning)  # the result has its own warnings
            yield self.sampling | {"executor": executor, "progress": True}


def _status_of(result: Any, run_status: int) -> int:
    """The exit status of an analysis with no mistakes. Each kind of result has its own flags."""
    if getattr(result, "interrupted", False):
        return INTERRUPTED
    if run_status != DONE:
        return run_status
    if getattr(result, "gave_up", False) or not getattr(result, "passed", True):
        return UNCONVERGED
    return DONE


def run_analysis(options: Namespace) -> int:
    """Check the outputs, analyse, print the result and save it."""
    context = _Files(options)
    context.outputs.check()
    with telling_warnings():
        result = context.analyse()
    failures = getattr(result, "failures", {})  # of a batch's data sets
    errors = [error.reworded(f"{name}: ", "") for name, error in failures.items()]
    print_result(result, options)
    try:
        context.outputs.save(result)
    except ModelError as error:  # such as a full disk
        errors.append(error)
    finally:
        if wants_json(options):  # last, since it lists the errors
            print_json(result.to_json(), errors)
    tell_errors(errors)
    status = _status_of(result, context.run_status)
    return MISTAKE if errors and status != INTERRUPTED else status
