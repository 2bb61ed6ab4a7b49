"""A fit as the analyses see it: a model, draws from its posterior, and what is known of the run."""

import platform
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from math import ceil
from typing import TYPE_CHECKING, Any

import numpy as np

from bmodel.api.inference.model_record import ModelRecord, rebuild_model
from bmodel.api.inference.runs import warm_up
from bmodel.api.results.coordinates import Axes, axes_of
from bmodel.api.results.levels import Quantiles
from bmodel.api.results.summary import QUANTILES
from bmodel.api.terminal import showing
from bmodel.dsl.binding.relations import flatten
from bmodel.dsl.exact.attempt import solution_of
from bmodel.dsl.exact.closed_forms.screening import MOST_CASES
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.monitors import labelled_names
from bmodel.grammar.errors import Code, ModelError
from bmodel.runtime.diagnostics.convergence import Verdict, judge
from bmodel.runtime.diagnostics.findings import Finding, findings
from bmodel.runtime.mcmc.chains import Stopped
from bmodel.runtime.mcmc.explanation import explanation
from bmodel.runtime.mcmc.run import Run
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import whole
from bmodel.version import VERSION

if TYPE_CHECKING:  # most runs need none of these
    from bmodel.api.results.exact_rows import ExactRow
    from bmodel.dsl.exact.solution import Solution
    from bmodel.persistence.snapshots import Snapshot

EXACT_BUDGET = 40  # simple integrals, of a few milliseconds each, for the table's exact rows
PARETO_K = "pareto_k"  # among the statistics of each draw, where saved fits keep it
NUMERICAL_LIBRARIES = ("numpy", "scipy", "sympy", "numba", "llvmlite")  # they bear on the draws


class FitRecord:
    """Draws from a model's posterior. It is pickled as its snapshot.

    The `posterior` is a `Run` while the chains are at hand. After a fit has been saved or pickled
    it is not, and what only a run can tell is remembered from the snapshot.
    """

    def __init__(
        self,
        model: ModelRecord,
        posterior: Posterior,
        sampling: Mapping[str, Any] | None = None,
        verdict: Verdict | None = None,
        interrupted: bool = False,
    ) -> None:
        self.model = model
        self.posterior = posterior
        self.sampling = dict(sampling or {})  # the keywords of `Model.sample` that made it
        self.interrupted = interrupted  # whether Ctrl-C ended the last sampling early
        self.history: list[str] = []  # sentences on what else it would take to repeat the run
        if isinstance(posterior, Run) and posterior.had_inits:
            self.history.append("It started from given values.")
        self._verdict = verdict
        self._findings: list[Finding] | None = None
        self._remembered_plan = ""
        self._remembered_statistics: dict[str, Floats] = {}

    @property
    def names(self) -> list[str]:
        """The monitored scalars, such as "b[1,2]"."""
        return list(self.posterior.names)

    @property
    def seed(self) -> int:
        return self.posterior.settings.seed

    @property
    def chains(self) -> int:
        return self.posterior.settings.chains

    @property
    def draws(self) -> int:
        """The number of draws in each chain."""
        return self.posterior.draws.count

    @property
    def left_out(self) -> dict[str, int]:
        """The sizes of the variables that the default table does not show."""
        return dict(self.posterior.monitors.left_out)

    @cached_property
    def labels(self) -> dict[str, str]:
        """Each monitored element's name as it is shown. It is empty if no index stands for text."""
        posterior = self.posterior
        if not posterior.bound.scope.labels:
            return {}
        shown = labelled_names(posterior.bound, posterior.monitors.cells)
        return dict(zip(posterior.names, shown, strict=False))

    @cached_property
    def axes(self) -> Axes:
        return axes_of(self.posterior.bound)

    @cached_property
    def places(self) -> dict[str, int]:
        """Each monitored scalar's column, by its name and by its label, without spaces."""
        names = [*enumerate(self.labels.values()), *enumerate(self.posterior.names)]
        return {name.replace(" ", ""): place for place, name in names}

    @property
    def verdict(self) -> Verdict:
        if self._verdict is None:
            run = self.ensure_run()
            self._verdict = judge(run, run.report())
        return self._verdict

    @property
    def converged(self) -> bool:
        return self.verdict.converged

    @property
    def gave_up(self) -> bool:
        """Whether it was to go on until it converged, and stopped short."""
        return self.posterior.settings.draws is None and not self.converged

    @property
    def findings(self) -> list[Finding]:
        if self._findings is None:
            run = self.ensure_run()
            self._findings = findings(run, run.report(), self.verdict)
        return list(self._findings)

    @property
    def warnings(self) -> list[str]:
        """The text of each finding, with its remedies spelt as keywords."""
        return [finding.render() for finding in self.findings]

    @cached_property
    def solution(self) -> "Solution | None":
        """The posterior in closed form, even if it was too dear to draw from."""
        return self.posterior.solution or solution_of(self.posterior.reductions, MOST_CASES)

    @cached_property
    def exact_rows(self) -> list["ExactRow"]:
        """The exact figures of those monitored scalars for which they are cheap."""
        return self.exact_rows_at(QUANTILES)

    def exact_rows_at(self, quantiles: Quantiles) -> list["ExactRow"]:
        if self.posterior.solution is None:
            return []
        from bmodel.api.results.exact_rows import exact_rows

        cells = self.posterior.monitors.cells
        return list(exact_rows(self.posterior.solution, cells, EXACT_BUDGET, quantiles))

    @cached_property
    def versions(self) -> dict[str, str]:
        """The software and the processor that made the draws."""
        return {
            "bmodel": VERSION,
            "Python": platform.python_version(),
            **{name: import_module(name).__version__ for name in NUMERICAL_LIBRARIES},
            "processor": import_module("llvmlite.binding").get_host_cpu_name(),
        }

    def thinned(self, draws: int) -> "FitRecord":
        """The fit for deriving things at fewer draws, of which there are at least this many."""
        posterior = copy(self.posterior)
        posterior.draws = posterior.draws.with_fewer_states(ceil(draws / self.chains))
        return FitRecord(self.model, posterior, self.sampling, self._verdict)

    @property
    def pareto_k(self) -> float | None:
        """That of the importance weights, if the draws are from an approximation."""
        at_each_draw = self._remembered_statistics.get(PARETO_K)
        return None if at_each_draw is None else float(at_each_draw[0, 0])

    def counts(self) -> str:
        """One line with the numbers of chains, draws and warm-up sweeps, and the seed."""
        if (k := self.pareto_k) is not None:
            weights = "even weights" if k == -np.inf else f"Pareto k {k:.2f}"
            return f"{self.draws:,} draws from a normal approximation, {weights}; seed {self.seed}"
        thin = self.posterior.thin
        thinned = f", thinned to 1 in {thin:,}" if thin > 1 else ""
        return (
            f"{self.chains} x {self.draws:,} draws{thinned}, "
            f"after {self.posterior.warmup:,} of warm-up; seed {self.seed}"
        )

    def caveats(self) -> list[str]:
        """What goes under the table of an approximation, whose figures do not show its faults."""
        if self.pareto_k is None:
            return []
        return [f"{self.counts()}.", *(f"Warning: {text}." for text in self.warnings)]

    def plan(self) -> str:
        """The text that says which update each node got, and why."""
        if isinstance(self.posterior, Run):
            return explanation(self.posterior)
        return self._remembered_plan

    def statistics(self) -> dict[str, Floats]:
        """What is known of the sampler at each draw, as (chains, draws), by ArviZ's names."""
        if isinstance(self.posterior, Run):
            return self.posterior.statistics()
        return self._remembered_statistics

    def remember(self, found: list[Finding], plan: str, statistics: dict[str, Floats]) -> None:
        """Keep what only a run could tell, for a posterior that has none."""
        self._findings = found
        self._remembered_plan = plan
        self._remembered_statistics = statistics

    def ensure_run(self, progress: bool | Progress = False) -> Run:
        """The fit's run. One that was saved or pickled warms up new chains where its own ended."""
        saved = self.posterior
        if isinstance(saved, Run):
            return saved
        from bmodel.runtime.posterior.last_draws import last_draws

        # The first seed would repeat the random numbers that made the draws so far.
        seed = int(np.random.default_rng([self.seed, self.draws]).integers(2**62))
        settings = replace(saved.settings, seed=seed, draws=1, max_time=None)
        starts = last_draws(saved, saved.bound)
        with showing(progress) as shown:
            run = warm_up(self.model.bound, settings, saved.monitors, starts, shown)
        run.adopt(saved)
        self.posterior = run
        return run

    def extend(
        self, draws: int, progress: bool | Progress = False, deadline: float = np.inf
    ) -> None:
        """Add draws to each chain. Ctrl-C or the deadline keeps those so far."""
        whole("draws", draws, 0)
        if self.pareto_k is not None:
            hint = "Approximate again with more draws, or sample."
            raise ModelError(
                "an approximation has no chains to extend", hint=hint, code=Code.OPTION
            )
        how = "extended" if isinstance(self.posterior, Run) else "saved, and then extended"
        run = self.ensure_run(progress)
        self.history.append(f"At {self.draws:,} draws it was {how} by {draws:,}.")
        self._verdict = None
        self._findings = None
        self.interrupted = False
        with showing(progress) as shown:
            run.runner.deadline = deadline
            run.runner.on_progress = shown.advance
            shown.stage("sampling", draws * self.chains * run.thin)
            try:
                run.extend(draws)
            except Stopped as stopped:
                self.interrupted = stopped.interrupted

    def snapshot(self) -> "Snapshot":
        """The fit as plain values, for a file or for another process."""
        from bmodel.persistence.snapshots import Snapshot, states_to_store

        posterior = self.posterior
        columns = posterior.draws.columns()
        unknowns, states, stride = states_to_store(posterior, columns, self.places)
        computed = {nested.target.name for nested in flatten(self.model.program.data)}
        return Snapshot(
            recipe=self.model.recipe,
            results={name: x for name, x in posterior.bound.scope.data.items() if name in computed},
            settings=posterior.settings,
            sampling=self.sampling,
            names=self.names,
            columns=columns,
            unknowns=unknowns,
            states=states,
            stride=stride,
            statistics=self.statistics(),
            verdict=self.verdict,
            findings=self.findings,
            left_out=self.left_out,
            thin=posterior.thin,
            warmup=posterior.warmup,
            plan=self.plan(),
            interrupted=self.interrupted,
            history=list(self.history),
            versions=self.versions,
        )

    @classmethod
    def restore(cls, saved: "Snapshot", model: ModelRecord | None = None) -> "FitRecord":
        """The fit that a snapshot is of. Its model is built again, unless it is at hand."""
        from bmodel.persistence.snapshots import restore_posterior

        model = model or rebuild_model(saved.recipe, saved.results)
        posterior = restore_posterior(saved, model.bound)
        fit = cls(model, posterior, saved.sampling, saved.verdict, saved.interrupted)
        fit.history = list(saved.history)
        fit.versions = saved.versions
        fit.remember(saved.findings, saved.plan, saved.statistics)
        return fit

    def __reduce__(self) -> tuple[Any, ...]:
        return FitRecord.restore, (self.snapshot(),)
