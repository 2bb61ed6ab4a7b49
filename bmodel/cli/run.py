"""`bmodel run` and `bmodel approximate`"""

import warnings
from argparse import Namespace
from pathlib import Path

from bmodel.api.inference.sampling import ConvergenceWarning
from bmodel.cli.console import tell, tell_errors, telling_warnings
from bmodel.cli.fitting import load_model, report_run, sample_model, sampling_of, tell_findings
from bmodel.cli.results import check_outputs, check_queries, deliver_results
from bmodel.cli.status import DONE, MISTAKE, UNCONVERGED
from bmodel.clock import one_wait
from bmodel.files.writing.output import is_stream
from bmodel.grammar.errors import Code, ModelError
from bmodel.persistence.formats import paths_written
from bmodel.runtime.settings import Settings


def _claim_checkpoint(options: Namespace) -> Path | None:
    """The run's checkpoint, which lies beside its first output. A stale one is deleted.

    It is stale only if that output was written after it. Otherwise it has the only copy of a run.
    """
    outputs = [paths_written(path, 1)[0].expanduser() for path in options.output]
    files = [output for output in outputs if not is_stream(output)]
    if not files:
        if options.resume:
            raise ModelError("--resume needs the --output of the run to resume", code=Code.OPTION)
        return None
    output = files[0]
    checkpoint = Path(f"{output}.checkpoint")
    if checkpoint.exists() and not options.resume:
        if not output.exists() or output.stat().st_mtime < checkpoint.stat().st_mtime:
            raise ModelError(
                f"{checkpoint} holds a run that did not finish",
                hint="Add --resume to carry on with it, or delete it to start again.",
                code=Code.FILE,
            )
        checkpoint.unlink()
    return checkpoint


def run(options: Namespace) -> int:
    most_chains = options.chains or max(len(options.inits or ()), Settings.chains)
    check_outputs(options, most_chains)
    with one_wait():
        model = load_model(options.model, options)
        check_queries(model, options)
        checkpoint = _claim_checkpoint(options)
        fit = sample_model(model, options, checkpoint=checkpoint, resume=options.resume)
    failures = deliver_results(fit, options)
    status = report_run(fit, options)
    if checkpoint and status == DONE and not failures.draws_unsaved:
        checkpoint.unlink(missing_ok=True)
    elif checkpoint and checkpoint.exists():
        tell("the same command with --resume carries on")
    tell_errors(failures.errors)
    return MISTAKE if failures.errors else status


def approximate(options: Namespace) -> int:
    check_outputs(options, chains=1)
    with one_wait(), telling_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # its findings say it
        model = load_model(options.model, options)
        check_queries(model, options)
        fit = model.approximate(options.draws, **sampling_of(options))
    tell(fit.record.counts())
    failures = deliver_results(fit, options)
    tell_findings(fit)
    tell_errors(failures.errors)
    if failures.errors:
        return MISTAKE
    return DONE if fit.converged else UNCONVERGED
