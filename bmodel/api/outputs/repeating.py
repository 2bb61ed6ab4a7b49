"""The shell command and the Python code that repeat a run, for its report."""

import shlex
from dataclasses import asdict
from typing import Any

from bmodel.api.inference.fit_record import FitRecord
from bmodel.grammar import tree
from bmodel.persistence.recipes import TYPED, Recipe
from bmodel.runtime.settings import Settings

BYTES_PER_GIGABYTE = 1e9  # the shell's unit of memory


def calls_that_repeat(fit: FitRecord, recipe: Recipe) -> list[str]:
    """The command, if one can do it, and the Python code. The recipe is the one for sharing."""
    options = _options_of(fit)
    sources = _data_sources(recipe)
    in_files = not any(source.startswith("the ") for source in sources)  # as in "the data frame"
    draws_data = any(isinstance(n, tree.Stochastic) for n in tree.walk(*fit.model.program.data))
    command, method = ("run", "sample") if fit.pareto_k is None else ("approximate",) * 2
    calls = []
    # The shell has one seed, for the data block and for the chains.
    if recipe.path and in_files and (recipe.seed == fit.seed or not draws_data):
        calls.append(_shell_command(command, recipe, sources, options))

    arguments = [repr(recipe.path) if recipe.path else "text"]
    arguments.append(repr(sources) if in_files else "data")
    if recipe.certain:
        arguments.append(f"dialect={recipe.dialect!r}")
    if draws_data:
        arguments.append(f"seed={recipe.seed}")
    maker = "load" if recipe.path else "Model"
    keywords = ", ".join(f"{key}={value!r}" for key, value in options.items())
    making = f"model = bmodel.{maker}({', '.join(arguments)})"
    calls.append(f"{making}\nfit = model.{method}({keywords})")
    return calls


def _options_of(fit: FitRecord) -> dict[str, Any]:
    """The keywords of `sample` that bear on the draws and were not at their defaults."""
    settings = fit.posterior.settings
    usual = asdict(Settings(seed=0, cores=settings.cores))
    changed = {key: value for key, value in asdict(settings).items() if value != usual[key]}
    options = {"seed": fit.seed} | changed
    if fit.pareto_k is not None:
        del options["chains"]
    if (monitor := fit.sampling.get("monitor")) is not None:
        options["monitor"] = [monitor] if isinstance(monitor, str) else list(monitor)
    return options


def _data_sources(recipe: Recipe) -> list[str]:
    """Where the data came from. A value that was typed is data too, so it is not shown."""
    sources = (
        f"{name}=..." if datum.origin == TYPED else datum.origin
        for name, datum in recipe.variables.items()
    )
    return list(dict.fromkeys(sources))


def _shell_command(name: str, recipe: Recipe, sources: list[str], options: dict[str, Any]) -> str:
    flags: dict[str, Any] = {"data": sources}
    if recipe.certain:
        flags["dialect"] = recipe.dialect
    flags |= options
    flags["sampler"] = [f"{node}={name}" for node, name in flags.pop("samplers", {}).items()]
    if "max_memory" in flags:
        flags["max_memory"] /= BYTES_PER_GIGABYTE
    words = ["bmodel", name, str(recipe.path)]
    for key, values in flags.items():
        for value in values if isinstance(values, list) else [values]:
            words += [f"--{key.replace('_', '-')}", str(value)]
    return shlex.join(words)
