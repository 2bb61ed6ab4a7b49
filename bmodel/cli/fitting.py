"""The steps that several commands share: load a model, sample it, and say how that went."""

import time
import warnings
from argparse import Namespace
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from bmodel.api.functions import load
from bmodel.api.inference.jobs import cluster
from bmodel.api.inference.sampling import ConvergenceWarning
from bmodel.api.model_and_fit import Fit, Model
from bmodel.cli.console import tell, telling_warnings
from bmodel.cli.spelling import as_flag
from bmodel.cli.status import DONE, INTERRUPTED, UNCONVERGED
from bmodel.cli.table import shell_options
from bmodel.clock import time_limit
from bmodel.commands.options import sampling_keywords
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.mistakes.static_checks import names_read
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import listed
from bmodel.persistence.formats import is_saved_fit
from bmodel.runtime.settings import Settings


def sampling_of(options: Namespace) -> dict[str, Any]:
    """The sampling options that the command was given, as keywords of `Model.sample`."""
    return sampling_keywords(vars(options), shell_options(options.command))


def _simulated_arrays(bound: BoundModel) -> list[str]:
    """Outcomes that nothing reads. Beside unused data, one of them may be a misnamed column."""
    known = names_read(bound.relations) | set(bound.scope.data)
    nodes = (node for node in bound.graph.nodes if not node.observed and node.cells.size > 1)
    return list(dict.fromkeys(node.name for node in nodes if node.name not in known))


def load_model(path: str, options: Namespace) -> Model:
    """Read a model with the command's data, and say how it was read."""
    if is_saved_fit(path):
        hint = "bmodel summary and bmodel plot read it."
        raise ModelError(f"{path} is a saved fit, not a model", hint=hint, code=Code.FILE)
    seed = getattr(options, "seed", None) or 0
    with time_limit(getattr(options, "max_time", None)):
        model = load(path, options.data, dialect=options.dialect, seed=seed)
    tell(repr(model))
    if model.unused_data:
        tell(f"unused data: {listed(model.unused_data)}")
        if simulated := _simulated_arrays(model.bound):
            tell(f"not in the data, so only simulated: {listed(simulated)}")
    return model


def open_executor(options: Namespace) -> AbstractContextManager[Executor | None]:
    """The Dask cluster that the command names, if any."""
    return cluster(options.scheduler) if options.scheduler else nullcontext()


def sample_model(model: Model, options: Namespace, **keywords: Any) -> Fit:
    """Sample with the command's options, and any further keywords of `Model.sample`."""
    began = time.monotonic()
    with telling_warnings(), open_executor(options) as executor:
        warnings.simplefilter("ignore", ConvergenceWarning)  # `report_run` says it better
        fit = model.sample(**sampling_of(options), **keywords, progress=True, executor=executor)
    tell(f"{fit.record.counts()}; {time.monotonic() - began:.1f} s")
    return fit


def tell_findings(fit: Fit) -> None:
    for finding in fit.findings:
        tell(f"warning: {finding.render(as_flag)}")


def _gave_up(fit: Fit, options: Namespace) -> bool:
    if options.draws is None:
        return not fit.converged
    # A run that is short of memory keeps fewer draws of the same sweeps.
    sweeps_asked = options.draws * (options.thin or Settings.thin)
    return bool(fit.draws * fit.thin < sweeps_asked)


def report_run(fit: Fit, options: Namespace) -> int:
    """Say how the command's run went, and return the exit status for that."""
    tell_findings(fit)
    if fit.interrupted:
        tell("interrupted: these are the draws so far")
        return INTERRUPTED
    if _gave_up(fit, options):
        tell(
            "gave up before converging: do not rely on these figures. "
            "--max-time allows a longer run"
        )
        return UNCONVERGED
    return DONE
