"""`bmodel run`"""

import json
import sys
import time
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from math import isfinite
from pathlib import Path
from typing import Any

from bmodel.api.answers import Answer
from bmodel.api.fit import Fit
from bmodel.api.jobs import cluster
from bmodel.api.model import ConvergenceWarning, Model, load
from bmodel.api.summary import sizes_text
from bmodel.cli.arguments import sampling_options
from bmodel.cli.main import DONE, INTERRUPTED, UNCONVERGED
from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.static_checks import names_read
from bmodel.dsl.quantities.queries import read_query
from bmodel.files import check_output
from bmodel.files.output import is_stream
from bmodel.grammar.errors import ModelError, raise_all
from bmodel.grammar.wording import listed
from bmodel.persistence.formats import is_saved_fit, paths_written


def tell(text: str) -> None:
    print(text, file=sys.stderr)


def print_json(value: Any) -> None:
    def plain(each: Any) -> Any:
        if isinstance(each, dict):
            return {key: plain(inner) for key, inner in each.items()}
        if isinstance(each, list | tuple):
            return [plain(inner) for inner in each]
        return None if isinstance(each, float) and not isfinite(each) else each

    print(json.dumps(plain(value), indent=1))


def simulated_arrays(bound: Bound) -> list[str]:
    """Outcomes that nothing reads. Beside unused data, one of them may be a misnamed column."""
    known = names_read(bound.relations) | set(bound.scope.data)
    nodes = (node for node in bound.graph.nodes if not node.observed and node.cells.size > 1)
    return list(dict.fromkeys(node.name for node in nodes if node.name not in known))


def loaded(options: Namespace) -> Model:
    if is_saved_fit(options.model):
        hint = "bmodel summary and bmodel plot read it."
        raise ModelError(f"{options.model} is a saved fit, not a model", hint=hint)
    model = load(
        options.model,
        options.data,
        dialect=options.dialect,
        seed=getattr(options, "seed", None) or 0,
    )
    tell(repr(model))
    if model.unused_data:
        tell(f"unused data: {listed(model.unused_data)}")
        if simulated := simulated_arrays(model.bound):
            tell(f"not in the data, so only simulated: {listed(simulated)}")
    return model


@contextmanager
def executor_for(options: Namespace) -> Iterator[Executor | None]:
    with cluster(options.scheduler) if options.scheduler else nullcontext() as executor:
        yield executor


@contextmanager
def noting() -> Iterator[None]:
    """Show Python's warnings as plain lines."""
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *rest: tell(f"note: {message}")
        yield


def sampled(model: Model, options: Namespace, **more: Any) -> Fit:
    began = time.monotonic()
    with noting(), executor_for(options) as executor:
        warnings.simplefilter("ignore", ConvergenceWarning)
        chosen = sampling_options(options) | more
        fit = model.sample(**chosen, progress=True, executor=executor)
    tell(f"{fit._counts()}; {time.monotonic() - began:.1f} s")
    return fit


def tell_warnings(fit: Fit) -> None:
    for warning in fit.warnings:
        tell(f"warning: {warning}")


def status_of(fit: Fit, options: Namespace) -> int:
    tell_warnings(fit)
    if fit.interrupted:
        tell("interrupted: these are the draws so far")
        return INTERRUPTED
    gave_up = (
        fit.draws * fit.thin < options.draws * options.thin if options.draws else not fit.converged
    )
    if gave_up:
        tell(
            "gave up before converging: do not rely on these figures. "
            "--max-time allows a longer run"
        )
    return UNCONVERGED if gave_up else DONE


def answers_to(fit: Fit, queries: list[str]) -> tuple[list[Answer], list[ModelError]]:
    """A condition that no draw meets shows only now, and must not cost the other results."""
    answers, mistakes = [], []
    for text in queries:
        try:
            answers.append(fit.query(text))
        except ModelError as error:
            mistakes.append(error)
    return answers, mistakes


def failures_to_save(fit: Fit, paths: list[str]) -> list[ModelError]:
    """A full disk must not cost the table or the other outputs."""
    failures = []
    for path in paths:
        try:
            fit.save(path)
        except ModelError as error:
            failures.append(error)
    return failures


def checkpoint_for(options: Namespace) -> Path | None:
    """It lies beside the first output. Unless those draws were written, it is the only copy."""
    files = [paths_written(path, 1)[0].expanduser() for path in options.output]
    if not (files := [each for each in files if not is_stream(each)]):
        if options.resume:
            raise ModelError("--resume needs the --output of the run to resume")
        return None
    output, checkpoint = files[0], Path(f"{files[0]}.checkpoint")
    if checkpoint.exists() and not options.resume:
        if not output.exists() or output.stat().st_mtime < checkpoint.stat().st_mtime:
            hint = "Add --resume to carry on with it, or delete it to start again."
            raise ModelError(f"{checkpoint} holds a run that did not finish", hint=hint)
        checkpoint.unlink()
    return checkpoint


def check_outputs(options: Namespace, chains: int, inputs: list[str]) -> None:
    for path in options.output:
        for target in paths_written(path, chains):
            check_output(target, inputs)
    if options.report:
        from bmodel.api.outputs.report import check_report

        check_report(options.report, inputs)


@noting()
def show(
    fit: Fit, options: Namespace, expressions: Sequence[str] = ()
) -> tuple[list[ModelError], list[ModelError]]:
    """Return the failures to save the draws, and then any others."""
    unsaved = failures_to_save(fit, options.output)
    answers, mistakes = answers_to(fit, options.query)
    summary = fit.summary(*expressions)
    if options.format == "json":
        print_json(
            {
                "converged": fit.converged,
                "summary": dict(summary),
                "labels": {name: text for name, text in summary.labels.items() if text != name},
                "queries": [each.to_json() for each in answers],
                "seed": fit.seed,
            }
        )
    else:
        print(summary.table(), *[""] * bool(answers), *answers, sep="\n")
    if fit.left_out and not expressions:
        advice = "Add one with --monitor" if "monitor" in options else "Name one after the file"
        tell(f"not monitored: {sizes_text(fit.left_out)}. {advice}")
    if options.report:
        from bmodel.api.outputs.report import write_report

        try:
            write_report(fit, options.report, answers)
        except ModelError as error:
            mistakes.append(error)
    return unsaved, mistakes


def run(options: Namespace) -> int:
    inputs = [options.model, *options.data, *options.inits]
    check_outputs(options, options.chains or max(len(options.inits), 4), inputs)
    model = loaded(options)
    for text in options.query:
        read_query(model.bound, text)
    checkpoint = checkpoint_for(options)
    fit = sampled(model, options, checkpoint=checkpoint, resume=options.resume)
    unsaved, mistakes = show(fit, options)
    status = status_of(fit, options)
    if checkpoint and status == DONE and not unsaved:
        checkpoint.unlink(missing_ok=True)
    elif checkpoint and checkpoint.exists():
        tell("the same command with --resume carries on")
    raise_all(unsaved + mistakes)
    return status
