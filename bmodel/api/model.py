"""A model with its data."""

import dataclasses
import os
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from functools import cached_property
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from bmodel.api.analyses import ModelAnalyses
from bmodel.api.fit import Fit
from bmodel.api.libraries import library_for
from bmodel.api.terminal import showing
from bmodel.dsl.binding.alignment import align_by_label
from bmodel.dsl.binding.build import Bound, build
from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.binding.dialects import DIALECTS, ordered_data, read_in_dialect
from bmodel.dsl.binding.divisions import check_divisions
from bmodel.dsl.binding.library import Dialect, Library
from bmodel.dsl.exact.attempt import solution_of
from bmodel.dsl.exact.solving.screening import MOST_CASES
from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.dsl.quantities.density import log_density_at
from bmodel.dsl.quantities.monitors import Monitors, chosen_monitors
from bmodel.dsl.quantities.queries import Question, read_query
from bmodel.dsl.quantities.symmetries import identified_monitors
from bmodel.dsl.reductions.pipeline import Reductions
from bmodel.files import read_data, read_inits, read_text
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse
from bmodel.persistence.recipes import Recipe
from bmodel.runtime.diagnostics.convergence import Verdict
from bmodel.runtime.diagnostics.cutoffs import may_be_refused, refuse_cut_offs
from bmodel.runtime.diagnostics.stray_indices import stray_prediction
from bmodel.runtime.mcmc.chains import Stopped
from bmodel.runtime.mcmc.initialisation.inits import given_cells
from bmodel.runtime.mcmc.initialisation.refusal import check_constant_terms
from bmodel.runtime.mcmc.run import Run
from bmodel.runtime.mcmc.stopping import sample_until_converged
from bmodel.runtime.posterior.storage import check_memory
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import Settings

if TYPE_CHECKING:
    from bmodel.api.asking.exact_posterior import ExactPosterior
    from bmodel.api.outputs.diagram import Diagram
    from bmodel.api.results.answer import Answer
    from bmodel.dsl.exact.solution import Solution
    from bmodel.runtime.approximation.grid import Grid

Inits = object


class ConvergenceWarning(UserWarning):
    """A run that was to go on until it converged has stopped short."""


class OutOfTime(ModelError):
    """The time limit came before the first draw."""

    status = 3


class Model(ModelAnalyses):
    """A model's text, bound to its data and checked.

    `data` is a mapping, a data frame, a path or a list of these. `dialect` is "jags", "openbugs" or
    "nimble". `path` says which file the text came from. `seed` fixes any `~` in a data block.
    `library` has functions and distributions that were registered in Python.
    """

    def __init__(
        self,
        text: str,
        data: object = None,
        *,
        dialect: Dialect | None = None,
        path: str | PathLike[str] | None = None,
        seed: int = 0,
        library: Library | None = None,
    ) -> None:
        if dialect not in (None, *DIALECTS):
            raise ModelError(f"dialect must be one of {', '.join(DIALECTS)}, not {dialect!r}")
        if not isinstance(text, str) or re.fullmatch(r"[^\n~<={#]+\.(bmodel|bugs?|jags|txt)", text):
            message = "Model takes the text of a model"
            raise ModelError(message, hint="To read a file, use bmodel.load(path, data).")
        given, name = read_data(data), None if path is None else str(path)
        program = parse(text, name or "<model>")
        default: Dialect | None = "jags" if path is None or Path(path).suffix == ".bmodel" else None
        library = library_for(program, path, library)
        reading = read_in_dialect(program, given, library, dialect, default, seed)
        check_divisions(program, reading.bound)
        library = reading.bound.scope.library
        recipe = Recipe(
            text,
            name,
            reading.variables,
            "\n".join(each.syntax.span.text for each in library.own.values()),
            seed,
            reading.dialect,
            library.certain,
            library.allows_rings,
            reading.note,
        )
        self._adopt(recipe, program, reading.bound)

    def _adopt(self, recipe: Recipe, program: tree.Program, bound: Bound) -> None:
        self.recipe, self.program, self.bound = recipe, program, bound
        self.text, self.path, self.data = recipe.text, recipe.path, Dataset(recipe.variables)
        self.dialect, self.dialect_note = recipe.dialect, recipe.note
        self._queried: tuple[str, Fit] | None = None

    def __getstate__(self) -> Recipe:
        return self.recipe

    def __setstate__(self, recipe: Recipe) -> None:
        self._adopt(recipe, *recipe.followed())

    def _with_data(self, variables: dict[str, Datum]) -> "Model":
        """The same text, read in the same way, bound to these data alone."""
        model, library = object.__new__(Model), self.bound.scope.library
        variables = align_by_label(self.program, variables, library)
        bound = build(self.program, variables, library, self.recipe.seed)
        check_divisions(self.program, bound)
        model._adopt(dataclasses.replace(self.recipe, variables=variables), self.program, bound)
        return model

    def __repr__(self) -> str:
        graph = self.bound.graph
        known = ~graph.mask(graph.state)
        # The data may give only a part of a multivariate node, which then counts as unobserved.
        given = (node for node in graph.nodes if node.observed or node.name in self.data.variables)
        observed = sum(
            int(known[node.table].sum())
            for node in given
            if graph.memory.variable_at(node.first[0])
        )
        return (
            f"{self.program.source.name}: {self.dialect_note}; {observed:,} observed, "
            f"{len(graph.state):,} unknown"
        )

    @property
    def unused_data(self) -> list[str]:
        nodes = tree.walk(
            *self.program.data,
            *self.program.model,
            *(size for each in self.program.declarations for size in each.sizes),
        )
        used = {node.name for node in nodes if isinstance(node, tree.Name | tree.Target)}
        return [name for name in self.data.variables if name not in used]

    def check(self, inits: Inits = None) -> None:
        """Try to start, which shows whether any values fit both the data and the priors."""
        inits = self._init_sets(inits)
        sets = len(inits) if isinstance(inits, list) else 1
        settings = Settings(draws=1, warmup=0, chains=sets, seed=0)
        self._warmed_up(settings, Monitors(np.zeros(0, dtype=np.int64)), inits, Progress())

    def log_density(self, values: object) -> float:
        """The normalised joint log density, given a value for every unobserved node."""
        return log_density_at(
            self.bound, *given_cells(self.bound, read_data(values).variables, "a value")
        )

    @cached_property
    def _reductions(self) -> Reductions:
        return Reductions(self.bound.graph)

    @cached_property
    def _solution(self) -> "Solution | None":
        check_constant_terms(self.bound, self._reductions)
        solution = solution_of(self._reductions, MOST_CASES)
        if solution:
            self._refuse_cut_offs()
        return solution

    def _refuse_cut_offs(self) -> None:
        """A closed form leaves invalid states out too, so look for them around a few draws."""
        if (
            may_be_refused(self.bound, self._reductions.hazards)
            or self._reductions.prediction_hazards
        ):
            run = self.sample(draws=100, seed=0, monitor=[])._live()
            if error := stray_prediction(run):
                raise error

    def exact(self) -> "ExactPosterior":
        """The posterior in closed form. If there is none, `NoExactAnswer` says why."""
        from bmodel.api.asking.exact_posterior import ExactPosterior
        from bmodel.dsl.exact.solution import solve

        solution = self._solution
        if solution is None:
            solution = solve(self.bound.graph, self._reductions.compressed)
            self._refuse_cut_offs()
        return ExactPosterior(self.bound, solution)

    def query(self, text: str, **sampling: Any) -> "Answer":
        """Answer a question such as "Pr(theta < 0.1)": exactly, or else by sampling.

        The keywords are those of `sample`. The fit serves later queries, unless they give others.
        """
        from bmodel.api.asking.queries import Result, answer

        def estimated(question: Question) -> Result:
            if self._queried is None or (sampling and repr(sampling) != self._queried[0]):
                self._queried = repr(sampling), self.sample(**sampling)
            return self._queried[1]._estimated(question)

        query = read_query(self.bound, text)
        return answer(self.bound, query, self._solution if query.questions else None, estimated)

    def _init_sets(self, inits: Inits) -> list[Dataset] | Callable[..., object]:
        """The sets of initial values in a list, for one file may hold several. A function stays."""
        if callable(inits):
            return inits
        sources = (list(inits) or [None]) if isinstance(inits, list | tuple) else [inits]
        shapes = {name: each.shape for name, each in self.bound.graph.memory.variables.items()}
        return [each for source in sources for each in read_inits(source, shapes)]

    def _inits(self, inits: Inits, chains: int) -> list[tuple[Ints, Floats]]:
        sets = self._init_sets(inits)
        if callable(sets):
            arity = len(signature(sets).parameters)
            sources = [read_data(sets(*[chain + 1][:arity])) for chain in range(chains)]
        else:
            sources = sets
        if len(sources) not in (1, chains):
            raise ModelError(
                f"there are {len(sources)} sets of initial values for {chains} chains",
                hint="Give one for all, or one for each.",
            )
        given = [given_cells(self.bound, source.variables) for source in sources]
        return given * (chains // len(given))

    def _monitors(self, monitor: str | Sequence[str] | None) -> Monitors:
        if monitor is None:
            return identified_monitors(self.bound)
        return chosen_monitors(self.bound, [monitor] if isinstance(monitor, str) else list(monitor))

    def _warmed_up(
        self, settings: Settings, monitors: Monitors, inits: Inits, progress: Progress
    ) -> Run:
        try:
            run = Run(self.bound, settings, monitors, self._inits(inits, settings.chains), progress)
        except Stopped as stopped:
            if stopped.interrupted:
                raise KeyboardInterrupt from None
            raise OutOfTime(
                f"warm-up did not end within the time limit of {settings.time_limit:g} seconds"
            ) from None
        check_constant_terms(self.bound, run.reductions)
        return run

    def sample(
        self,
        draws: int | None = None,
        *,
        ess: int = 1000,
        warmup: int | None = None,
        chains: int | None = None,
        thin: int = 1,
        cores: int | None = None,
        seed: int | None = None,
        monitor: str | Sequence[str] | None = None,
        inits: Inits = None,
        plan: str = "auto",
        samplers: Mapping[str, str] | None = None,
        max_time: float | None = None,
        max_memory: float | None = None,
        progress: bool | Progress = False,
        executor: Executor | None = None,
        checkpoint: str | PathLike[str] | None = None,
        resume: bool = False,
    ) -> Fit:
        """Draw from the posterior: until it has converged, or `draws` in each chain.

        `inits` is one set of values for all chains, a list with one for each, or a function that
        makes one. Ctrl-C returns the draws so far. After warm-up the chains go to the `executor`.
        A long run keeps itself in the file `checkpoint`, from which it can `resume`.
        """
        inits = self._init_sets(inits)
        if chains is None and isinstance(inits, list) and len(inits) > 1:
            chains = len(inits)
        chosen: dict[str, Any] = {
            "draws": draws,
            "ess": ess,
            "warmup": warmup,
            "chains": chains,
            "thin": thin,
            "cores": cores,
            "seed": seed,
            "plan": plan,
            "samplers": samplers,
            "max_time": max_time,
            "max_memory": max_memory,
        }
        settings = Settings(**{name: value for name, value in chosen.items() if value is not None})
        monitors, keeper = self._monitors(monitor), None
        if resume and checkpoint is None:
            raise ModelError("there is no checkpoint to resume from: name its file")
        if checkpoint is not None:
            from bmodel.persistence.checkpoint_monitors import monitor_names, resumed_defaults
            from bmodel.persistence.checkpoints import Checkpointer

            if resume and monitor is None:
                monitors = resumed_defaults(checkpoint, self.bound, monitors)
            names = monitor_names(self.bound, monitors)
            keeper = Checkpointer(
                checkpoint, self.recipe, settings, names, resume, seed is not None
            )
            settings = keeper.settings
        check_memory(settings, len(monitors.cells) + monitors.deviance)
        with showing(progress) as shown:
            run = self._warmed_up(settings, monitors, inits, shown)
            if executor is not None:
                from bmodel.runtime.mcmc.remote import RemoteRunner

                run.sampler = RemoteRunner(run.runner, executor)
            if keeper:
                keeper.attach(run)
            verdict, interrupted = sample_to_the_end(run)
        fit = Fit(self, run, verdict, interrupted, chosen | {"monitor": monitor})
        if draws is None and not fit.converged:
            warnings.warn("\n".join(fit.warnings), ConvergenceWarning, stacklevel=2)
        return fit

    def explain(
        self,
        *,
        plan: str = "auto",
        samplers: Mapping[str, str] | None = None,
        seed: int = 0,
        inits: Inits = None,
        format: str = "text",
    ) -> str:
        """Each full conditional worked out, then which update each node gets, and why.

        `format` is "text" or "latex". This runs the warm-up, to compare plans.
        """
        from bmodel.api.outputs.working import check_format

        check_format(format)
        settings = Settings(seed=seed, plan=plan, samplers=samplers or {})
        run = self._warmed_up(settings, self._monitors(None), inits, Progress())
        return Fit(self, run).explain(format)

    def graph(self, constants: bool = True) -> "Diagram":
        """The model drawn with its plates."""
        from bmodel.api.outputs.diagram import diagram_of

        return diagram_of(self.program, self.data.variables, constants)

    def grid(self, points: int = 200) -> "Grid":
        """The posterior of one or two continuous unknowns, at this many points along each."""
        from bmodel.runtime.approximation.grid import grid_graph, on_grid

        if not isinstance(points, int | np.integer) or not 10 <= points <= 2000:
            raise ModelError(f"points must be a whole number from 10 to 2000, not {points!r}")
        graph = grid_graph(Reductions(self.bound.graph))
        pilot = self._warmed_up(Settings(seed=0, chains=8), Monitors(graph.state), None, Progress())
        pilot.extend(250)
        refuse_cut_offs(pilot)
        draws = pilot.draws.columns().reshape(len(graph.state), -1)
        return on_grid(graph, draws, points, self.bound.graph.proper)

    def update(
        self, data: object = None, *, fill: object = None, replace: object = None
    ) -> "Model":
        """A new model with more data. This one stays as it is.

        `data` has further rows of arrays, which sizes such as N follow, and values for nodes that
        had none. `fill` has whole arrays whose values go where the old ones are NA. `replace` has
        variables that take the place of the old ones.
        """
        from bmodel.dsl.binding.updating import check_all_observed, update_data

        old, rows, fills, changed = (
            ordered_data(each, self.dialect, set(each.variables))[0]
            for each in (self.data, *map(read_data, (data, fill, replace)))
        )
        variables = update_data(self.program, self.bound.scope.library, old, rows, fills, changed)
        try:
            model = self._with_data(variables)
        except ModelError as error:
            raise error.reworded("with the new data, ", "") from None
        check_all_observed(model.bound, old | changed, set(rows))
        return model


def sample_to_the_end(run: Run) -> tuple[Verdict | None, bool]:
    """Return the verdict, if one was needed, and whether Ctrl-C ended the run."""
    settings = run.settings
    try:
        verdict = None
        if settings.draws is None:
            verdict = sample_until_converged(run)
        else:
            run.progress.stage("sampling", settings.draws * settings.chains * settings.thin)
            run.extend(0 if run.goal else settings.draws)
        refuse_cut_offs(run)
        return verdict, False
    except (Stopped, KeyboardInterrupt) as stop:
        interrupted = not isinstance(stop, Stopped) or stop.interrupted
        if run.draws.count:
            if not interrupted:
                refuse_cut_offs(run)
            return None, interrupted
        if interrupted:
            raise KeyboardInterrupt from None
        raise OutOfTime("the time limit came before the first draw") from None
    finally:
        run.detach()


def load(
    path: str | PathLike[str],
    data: object = None,
    *,
    dialect: Dialect | None = None,
    seed: int = 0,
    library: Library | None = None,
) -> Model:
    """Read a model file."""
    if isinstance(path, str) and re.search(r"\n|\s~|<-", path) and not os.path.exists(path):
        message = "load takes the name of a file"
        raise ModelError(message, hint="For a model's text, use bmodel.Model(text, data).")
    return Model(read_text(path), data, dialect=dialect, path=path, seed=seed, library=library)
