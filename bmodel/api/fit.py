"""Draws from a posterior."""

import platform
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from importlib import import_module
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from bmodel.api.analyses import FitAnalyses
from bmodel.api.asking.elements import summary_of
from bmodel.api.results.summary import Row, Summary, summary_rows
from bmodel.api.terminal import showing
from bmodel.dsl.exact.attempt import solution_of
from bmodel.dsl.exact.solving.screening import MOST_CASES
from bmodel.dsl.ir.rows import Floats, ints
from bmodel.dsl.quantities.monitors import labelled_names
from bmodel.dsl.quantities.queries import Question, parse_text, read_query
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.persistence.formats import save_fit
from bmodel.runtime.diagnostics.convergence import Verdict, judge
from bmodel.runtime.diagnostics.findings import Finding, findings
from bmodel.runtime.mcmc.chains import Stopped
from bmodel.runtime.mcmc.explanation import explanation
from bmodel.runtime.mcmc.run import Run
from bmodel.runtime.posterior.expressions import cell_draws, expression_draws
from bmodel.runtime.posterior.posterior import Posterior
from bmodel.runtime.progress import Progress
from bmodel.runtime.settings import whole
from bmodel.version import VERSION

if TYPE_CHECKING:
    from bmodel.api.asking.queries import Result
    from bmodel.api.model import Model
    from bmodel.api.results.answer import Answer
    from bmodel.dsl.exact.solution import Solution
    from bmodel.persistence.snapshots import Snapshot
    from bmodel.plots.figures import Plot

EXACT_BUDGET = 40  # simple integrals, of a few milliseconds each


class NoSuchNode(ModelError, KeyError):
    pass


class Fit(FitAnalyses):
    """`interrupted` says that Ctrl-C ended the last sampling early."""

    def __init__(
        self,
        model: "Model",
        run: Posterior,
        verdict: Verdict | None = None,
        interrupted: bool = False,
        sampling: dict[str, Any] | None = None,
    ) -> None:
        self.model, self.posterior, self.interrupted = model, run, interrupted
        self._verdict, self._sampling = verdict, sampling or {}
        self._findings: list[Finding] | None = None
        self._stored_plan = ""
        self._stored_statistics: dict[str, Floats] = {}
        # What else it would take to repeat the run.
        self._history = ["It started from given values."] * (isinstance(run, Run) and run.had_inits)

    @cached_property
    def _versions(self) -> dict[str, str]:
        libraries = ("numpy", "scipy", "sympy", "numba", "llvmlite")
        return {
            "bmodel": VERSION,
            "Python": platform.python_version(),
            **{name: import_module(name).__version__ for name in libraries},
            "processor": import_module("llvmlite.binding").get_host_cpu_name(),
        }

    def __getstate__(self) -> "Snapshot":
        from bmodel.persistence.snapshots import snapshot_of

        return snapshot_of(self)

    def __setstate__(self, snapshot: "Snapshot") -> None:
        from bmodel.persistence.snapshots import restored

        vars(self).update(vars(restored(snapshot)))

    def _live(self, progress: bool | Progress = False) -> Run:
        """A fit that was saved or pickled warms up new chains, from where its own ended."""
        from bmodel.runtime.posterior.last_draws import last_draws

        if not isinstance(old := self.posterior, Run):
            # The first seed would repeat the random numbers that made the draws so far.
            seed = int(np.random.default_rng([self.seed, self.draws]).integers(2**62))
            settings = replace(old.settings, seed=seed, draws=1, max_time=None)
            with showing(progress) as shown:
                run = self.model._warmed_up(
                    settings, old.monitors, last_draws(old, old.bound), shown
                )
            run.adopt(old)
            self.posterior = run
        assert isinstance(self.posterior, Run)
        return self.posterior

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
        """In each chain."""
        return self.posterior.draws.count

    @property
    def thin(self) -> int:
        """More than was asked for, if the run had to thin its draws."""
        return self.posterior.thin

    @property
    def warmup(self) -> int:
        return self.posterior.warmup

    @property
    def left_out(self) -> dict[str, int]:
        """The sizes of the variables that the default table does not show."""
        return dict(self.posterior.monitors.left_out)

    @cached_property
    def _places(self) -> dict[str, int]:
        """By each name and each labelled name, without spaces."""
        names = [*enumerate(self._labels.values()), *enumerate(self.posterior.names)]
        return {name.replace(" ", ""): place for place, name in names}

    @cached_property
    def _labels(self) -> dict[str, str]:
        run = self.posterior
        shown = labelled_names(run.bound, run.monitors.cells) if run.bound.scope.labels else ()
        return dict(zip(run.names, shown, strict=False))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def _is_monitored(self, name: str) -> bool:
        return name in self._places or any(each.startswith(f"{name}[") for each in self._places)

    def __contains__(self, name: str) -> bool:
        return self._is_monitored(name) or name in self.left_out

    def _element_called(self, label: str) -> str | None:
        """The plain name of the element that is shown so, without spaces."""
        bound = self.posterior.bound
        variable = bound.graph.memory.variables.get(label.partition("[")[0])
        if variable is None or not bound.scope.labels:
            return None
        cells = variable.cells.ravel()
        shown = [each.replace(" ", "") for each in labelled_names(bound, cells)]
        return variable.element(cells[shown.index(label)]) if label in shown else None

    def _unmonitored(self, name: str) -> Floats:
        """The draws of a variable or an element, derived from the kept states."""
        bound = self.posterior.bound
        memory = bound.graph.memory
        varying = [
            key for key, each in memory.variables.items() if not memory.known[each.span].all()
        ]
        if (root := name.partition("[")[0].strip()) not in varying:
            raise NoSuchNode(
                f"{root} is not a variable that has draws.{did_you_mean(root, varying)}",
                hint="For an expression, use fit.derive().",
            )
        if root != name.strip():
            try:
                return self.derive(name)
            except ModelError as error:
                raise NoSuchNode(error.message, hint=error.hint) from None
        cells = memory.variables[root].cells
        columns = cell_draws(self.posterior, cells.ravel())
        return columns.transpose(1, 2, 0).reshape(columns.shape[1:] + cells.shape)

    def __getitem__(self, text: str) -> Floats:
        """A scalar as (chains, draws), or a variable as (chains, draws, *shape).

        A variable has NaN where it is undefined, or outside the part that `monitor` asked for.
        """
        run, memory = self.posterior, self.posterior.bound.graph.memory
        name = text.replace(" ", "").replace('"', "")
        if name in self._places:
            return np.asarray(run.draws.columns(ints([self._places[name]]))[0])
        if name not in memory.variables or name in self.left_out or not self._is_monitored(name):
            return self._unmonitored(self._element_called(name) or text)
        variable = memory.variables[name]
        own = np.flatnonzero(
            (run.monitors.cells >= variable.start)
            & (run.monitors.cells < variable.start + variable.size)
        )
        values = np.tile(
            memory.values[variable.cells.ravel(order="F")], (self.chains, self.draws, 1)
        )
        values[..., run.monitors.cells[own] - variable.start] = run.draws.columns(own).transpose(
            1, 2, 0
        )
        return values[..., variable.cells - variable.start]

    def array(self) -> Floats:
        """All monitored draws as (chains, draws, names)."""
        return self.posterior.draws.columns().transpose(1, 2, 0)

    def extend(self, draws: int, progress: bool | Progress = False) -> "Fit":
        """Add draws to each chain, in place."""
        whole("draws", draws, 0)
        how = "extended" if isinstance(self.posterior, Run) else "saved, and then extended"
        run = self._live(progress)
        self._history = [*self._history, f"At {self.draws:,} draws it was {how} by {draws:,}."]
        self._verdict, self._findings, self.interrupted = None, None, False
        with showing(progress) as shown:
            run.runner.deadline, run.runner.on_progress = np.inf, shown.advance
            shown.stage("sampling", draws * self.chains * self.thin)
            try:
                run.extend(draws)
            except Stopped:
                self.interrupted = True
        return self

    @property
    def verdict(self) -> Verdict:
        if self._verdict is None:
            run = self._live()
            self._verdict = judge(run, run.report())
        return self._verdict

    @property
    def converged(self) -> bool:
        """R-hat and ESS meet their targets, for each monitored scalar and the joint density."""
        return self.verdict.converged

    @property
    def warnings(self) -> list[str]:
        """The text of each finding, with its remedies spelt as keywords."""
        return [finding.render() for finding in self.findings]

    @property
    def findings(self) -> list[Finding]:
        """What to know about the run, as records with a code, a message and remedies."""
        if self._findings is None:
            run = self._live()
            self._findings = findings(run, run.report(), self.verdict)
        return list(self._findings)

    def summary(self, *expressions: str) -> Summary:
        """Of the monitored scalars, or of any expressions."""
        if expressions:
            return summary_of(self, expressions)
        run = self.posterior
        rows = summary_rows(run.names, run.draws.columns(), self.verdict.diagnostics)
        for name, figures, _ in self._exact_rows:
            rows[name] |= figures
        forms = {name: form for name, _, form in self._exact_rows}
        return Summary(rows, self._labels, forms, self.left_out, self.summary)

    @cached_property
    def _exact_rows(self) -> list[tuple[str, Row, str]]:
        if self.posterior.solution is None:
            return []
        from bmodel.api.asking.exact_posterior import exact_rows

        return list(
            exact_rows(self.posterior.solution, self.posterior.monitors.cells, EXACT_BUDGET)
        )

    @cached_property
    def _solution(self) -> "Solution | None":
        return self.posterior.solution or solution_of(self.posterior.reductions, MOST_CASES)

    def _estimated(self, question: Question) -> "Result":
        from bmodel.api.asking.queries import from_draws

        def efficiency() -> float:
            count = self.chains * self.draws
            return float(np.nanmin([count, *self.verdict.diagnostics.tail]) / count)

        return from_draws(self.posterior, question, efficiency)

    def query(self, text: str) -> "Answer":
        """Answer a question such as "Pr(a > b | c == 1)": exactly, or else from the draws."""
        from bmodel.api.asking.queries import answer

        bound = self.posterior.bound
        return answer(bound, read_query(bound, text), self._solution, self._estimated)

    def derive(self, expression: str) -> Floats:
        """The draws of any expression, monitored or not, as (chains, draws, *shape)."""
        return expression_draws(self.posterior, [parse_text(expression)])[0]

    def save(
        self,
        path: str | PathLike[str],
        *,
        log_likelihood: bool | None = None,
        posterior_predictive: bool | None = None,
    ) -> None:
        """Write the whole fit to FILE.nc, with keywords as for `to_arviz`, or the draws to CSV."""
        save_fit(self, path, log_likelihood, posterior_predictive)

    def to_dataframe(self) -> Any:
        """A pandas frame with a column for each name. Its index is the chain and draw, from 1."""
        from bmodel.api.outputs.exporting import data_frame

        return data_frame(self)

    def to_arviz(
        self, *, log_likelihood: bool | None = None, posterior_predictive: bool | None = None
    ) -> Any:
        """An xarray DataTree, or an InferenceData if ArviZ 0.x is installed.

        By default it has the two groups that the keywords name, unless they would be large.
        """
        from bmodel.api.outputs.exporting import for_arviz

        return for_arviz(self, log_likelihood, posterior_predictive)

    def plot(self, kind: str = "density", *expressions: str, most: int | None = None) -> "Plot":
        """Draw the expressions, or else the monitored nodes, up to `most` scalars.

        The kinds are trace, rank, density, autocorrelation, intervals, shrinkage and pairs.
        """
        from bmodel.api.outputs.fit_plots import plot_of

        return plot_of(self, kind, expressions, most)

    def report(self, path: str | PathLike[str], queries: str | Sequence[str] = ()) -> None:
        """Write one web page with the results, diagnostics, plots, model and plan."""
        from bmodel.api.outputs.report import check_report, write_report

        check_report(path)
        texts = [queries] if isinstance(queries, str) else queries
        write_report(self, path, [self.query(text) for text in texts])

    def explain(self, format: str = "text") -> str:
        """Each full conditional worked out, and the plan: as "text" or as a "latex" document."""
        from bmodel.api.outputs.working import explained

        forms = {name: form for name, _, form in self._exact_rows}
        return explained(self.posterior, forms, self._plan(), format)

    def _counts(self) -> str:
        thinned = f", thinned to 1 in {self.thin:,}" * (self.thin > 1)
        return (
            f"{self.chains} x {self.draws:,} draws{thinned}, "
            f"after {self.warmup:,} of warm-up; seed {self.seed}"
        )

    def _plan(self) -> str:
        run = self.posterior
        return explanation(run) if isinstance(run, Run) else self._stored_plan

    def _statistics(self) -> dict[str, Floats]:
        run = self.posterior
        return run.statistics() if isinstance(run, Run) else self._stored_statistics

    def update(
        self, data: object = None, *, fill: object = None, replace: object = None, **sampling: Any
    ) -> "Fit":
        """A new fit with more data, given as for `Model.update`. Each chain starts where it ended.

        The keywords are those of `sample`, and by default what they were for this fit.
        """
        from bmodel.api.model import OutOfTime
        from bmodel.runtime.posterior.last_draws import last_draws

        model = self.model.update(data, fill=fill, replace=replace)
        options: dict[str, Any] = self._sampling | {"chains": self.chains, "seed": self.seed + 1}
        options |= ({"draws": None} if "ess" in sampling else {}) | sampling
        if "inits" not in options and self.draws and len(self.posterior.graph.state):
            starts = last_draws(self.posterior, model.bound)
            try:
                return model.sample(
                    **options, inits=lambda chain: starts[(chain - 1) % self.chains]
                )
            except OutOfTime:
                raise
            except ModelError:
                pass  # the new data may rule out where a chain was
        return model.sample(**options)

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
