"""The results of a fit, as `run` and `summary` print and save them."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from bmodel.api.model_and_fit import Fit, Model
from bmodel.api.results.answer import Answer
from bmodel.api.results.formatting import sizes_text
from bmodel.api.results.summary import Summary
from bmodel.api.results.tabular import table_format
from bmodel.cli.console import print_json, tell, telling_warnings, wants_json
from bmodel.commands.outputs import input_files
from bmodel.dsl.quantities.queries import read_query
from bmodel.files import check_output
from bmodel.grammar.errors import Code, ModelError
from bmodel.persistence.formats import paths_written


@dataclass(frozen=True)
class Failures:
    """What went wrong after sampling. None of it may cost the other results."""

    errors: list[ModelError]
    draws_unsaved: bool


def check_outputs(options: Namespace, chains: int) -> None:
    """Refuse files that cannot be written, before the work."""
    inputs = input_files(options.command.inputs, vars(options))
    for path in options.output:
        for target in paths_written(path, chains):
            check_output(target, inputs)
    if options.table:
        table_format(options.table)
        check_output(options.table, inputs)
        if Path(options.table) in map(Path, options.output):
            raise ModelError("the table and the draws must go to different files", code=Code.OPTION)
    if options.report:
        from bmodel.api.outputs.report import check_report

        check_report(options.report, inputs)


def check_queries(model: Model, options: Namespace) -> None:
    for text in options.query:
        read_query(model.bound, text)


def _json_of(fit: Fit, summary: Summary, answers: list[Answer]) -> dict[str, Any]:
    return {
        "converged": fit.converged,
        "summary": dict(summary),
        "labels": {name: label for name, label in summary.labels.items() if label != name},
        "queries": [answer.to_json() for answer in answers],
        **({"epoch": fit.model.epoch} if fit.model.epoch else {}),
        "seed": fit.seed,
        "findings": [asdict(finding) for finding in fit.findings],
    } | ({} if fit.pareto_k is None else {"pareto_k": fit.pareto_k})


@telling_warnings()
def deliver_results(fit: Fit, options: Namespace, expressions: Sequence[str] = ()) -> Failures:
    """Save the draws, print the summary and the answers, and write the report."""
    errors = []
    for path in options.output:
        try:
            fit.save(path)
        except ModelError as error:  # such as a full disk
            errors.append(error)
    draws_unsaved = bool(errors)

    answers = []
    for text in options.query:
        try:
            answers.append(fit.query(text))
        except ModelError as error:  # such as a condition that no draw meets
            errors.append(error)

    summary = fit.summary(*expressions, level=options.level)
    if options.format == "table":
        print(summary.table())
        if answers:
            print("", *answers, sep="\n")
    elif not wants_json(options):
        print(*(each.to_text(options.format) for each in (summary, *answers)), sep="\n", end="")
    try:
        if options.table:
            summary.save(options.table)
    except ModelError as error:
        errors.append(error)
    if fit.left_out and not expressions:
        advice = "Add one with --monitor" if "monitor" in options else "Name one after the file"
        tell(f"not monitored: {sizes_text(fit.left_out)}. {advice}")

    try:
        if options.report:
            from bmodel.api.outputs.report import write_report

            write_report(fit.record, options.report, answers, options.title)
    except ModelError as error:
        errors.append(error)
    finally:
        if wants_json(options):  # last, since it lists the errors
            print_json(_json_of(fit, summary, answers), errors)
    return Failures(errors, draws_unsaved)
