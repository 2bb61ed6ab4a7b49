"""The commands that check and compare models. Each finds what mistakes it can before it samples."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePath
from typing import Any

import bmodel
from bmodel.api.assessment.outputs import check_outputs, save_outputs
from bmodel.api.fit import Fit
from bmodel.api.model import ConvergenceWarning, Model
from bmodel.cli.arguments import sampling_options
from bmodel.cli.main import DONE, INTERRUPTED, MISTAKE, UNCONVERGED
from bmodel.cli.running import executor_for, loaded, noting, print_json, sampled, status_of, tell
from bmodel.dsl.predictive.observations import as_list
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.files import read_data
from bmodel.grammar.errors import ModelError
from bmodel.persistence.formats import is_saved_fit

INPUTS = ("model", "models", "data", "inits", "given", "new", "each")


def checked_first(work: Callable[[Namespace], tuple[Any, int]]) -> Callable[[Namespace], int]:
    """The work gives a result and an exit status. A full disk must not cost the table."""

    def command(options: Namespace) -> int:
        given = vars(options)
        inputs = [path for name in INPUTS for path in as_list(given.get(name))]
        check_outputs(options.output, given.get("plot"), given.get("sets"), inputs)
        if truth := given.get("truth"):
            check_outputs(truth, None, None, inputs)
            if options.output and PurePath(truth) == PurePath(options.output):
                raise ModelError("--truth and --output must be different files")
        with noting():
            result, status = work(options)
        print_json(result.to_json()) if options.format == "json" else print(result)
        save_outputs(result, options.output, given.get("plot"))
        if truth:
            result.truth.save(truth)
        if getattr(result, "interrupted", False):
            return INTERRUPTED
        return status or UNCONVERGED * getattr(result, "gave_up", False)

    return command


def on_fit(
    options: Namespace, work: Callable[[Fit], Any], texts: list[str] | None = None, **more: Any
) -> tuple[Any, int]:
    """`texts` are expressions that the work will need."""
    if is_saved_fit(options.model):
        if options.data:
            raise ModelError(f"{options.model} is a saved fit, which has its data already")
        fit = bmodel.load_fit(options.model)
        for warning in fit.warnings:
            tell(f"warning: {warning}")
        return work(fit), DONE
    model = loaded(options)
    add_expressions(model.bound, [parse_text(text) for text in texts or ()])
    fit = sampled(model, options, **more)
    status = status_of(fit, options)
    return work(fit), status


@contextmanager
def jobs_for(options: Namespace) -> Iterator[dict[str, Any]]:
    """The keywords of a method that makes many fits."""
    with executor_for(options) as executor:
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield sampling_options(options) | {"executor": executor, "progress": True}


def from_prior(options: Namespace) -> dict[str, Any]:
    return {"given": options.given, "observed": options.observed, "seed": options.seed}


def grid_of(options: Namespace) -> dict[str, str]:
    if len(grid := dict(options.vary)) < len(options.vary):
        raise ModelError("--vary names one constant twice")
    return grid


@checked_first
def simulate(options: Namespace) -> tuple[Any, int]:
    return loaded(options).simulate(
        options.draws, monitor=options.monitor, **from_prior(options)
    ), DONE


@checked_first
def fake(options: Namespace) -> tuple[Any, int]:
    return loaded(options).fake_data(
        options.sets, monitor=options.monitor, **from_prior(options)
    ), DONE


@checked_first
def ppc(options: Namespace) -> tuple[Any, int]:
    if options.fresh if options.prior else options.given:
        raise ModelError("--given goes with --prior, and --fresh without it")
    if options.prior:
        draws = options.draws or 4000
        return loaded(options).prior_check(options.stat, draws=draws, **from_prior(options)), DONE
    chosen = {"observed": options.observed, "fresh": options.fresh}
    return on_fit(options, lambda fit: fit.predictive_check(options.stat, **chosen), options.stat)


@checked_first
def predict(options: Namespace) -> tuple[Any, int]:
    new = read_data(options.new)
    return on_fit(options, lambda fit: fit.predict(new, options.monitor), monitor=None)


@checked_first
def impute(options: Namespace) -> tuple[Any, int]:
    return on_fit(options, lambda fit: fit.impute(options.sets))


@checked_first
def powerscale(options: Namespace) -> tuple[Any, int]:
    from bmodel.api.assessment.criteria import smoother

    smoother()
    chosen = {"prior": options.prior, "observed": options.observed}
    return on_fit(
        options,
        lambda fit: fit.power_scale(options.monitor, **chosen),
        options.monitor,
        monitor=None,
    )


@checked_first
def compare(options: Namespace) -> tuple[Any, int]:
    models: list[Model | Fit] = [
        bmodel.load_fit(path)
        if is_saved_fit(path)
        else loaded(Namespace(**vars(options) | {"model": path}))
        for path in options.models
    ]
    vary = grid_of(options) if options.vary else None
    chosen = {name: getattr(options, name) for name in ("observed", "by", "folds", "penalty")}
    with jobs_for(options) as keywords:
        return bmodel.compare(models, options.criterion, vary=vary, **chosen, **keywords), DONE


@checked_first
def sweep(options: Namespace) -> tuple[Any, int]:
    from bmodel.api.assessment.constants import axes_of

    if options.plot and sum(len(each) > 1 for each in axes_of(grid_of(options)).values()) not in (
        1,
        2,
    ):
        raise ModelError("a sweep can be drawn over one or two constants only")
    with jobs_for(options) as keywords:
        return loaded(options).sweep(grid_of(options), options.query, **keywords), DONE


@checked_first
def calibrate(options: Namespace) -> tuple[Any, int]:
    with jobs_for(options) as keywords:
        result = loaded(options).calibrate(options.replicates, **keywords | from_prior(options))
    return result, DONE if result.passed else UNCONVERGED


@checked_first
def batch(options: Namespace) -> tuple[Any, int]:
    from bmodel.api.assessment.batches import fit_each, model_for_any

    model = model_for_any(
        options.model, shared := read_data(options.data), options.each, options.dialect
    )
    with jobs_for(options) as keywords:
        where = keywords.pop("executor"), keywords.pop("progress")
        result = fit_each(model, options.each, *where, keywords, shared)
    for name, error in result.failures.items():
        tell(f"error: {name}: {error}")
    return result, MISTAKE if result.failures else DONE
