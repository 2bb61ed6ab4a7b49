"""`bmodel run`"""

from argparse import Namespace
from pathlib import Path

from bmodel.cli.console import tell, tell_errors
from bmodel.cli.fitting import load_model, report_run, sample_model
from bmodel.cli.results import check_outputs, check_queries, deliver_results
from bmodel.cli.status import DONE, MISTAKE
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
