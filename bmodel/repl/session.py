"""A session: its model and data, what was computed from them, and where results go."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from bmodel.api.inference.sampling import ConvergenceWarning
from bmodel.api.libraries import library_for
from bmodel.api.model_and_fit import Fit, Model
from bmodel.clock import one_wait, time_limit
from bmodel.commands.options import DRAWS, ESS, SAMPLING, sampling_keywords
from bmodel.commands.records import Values
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse
from bmodel.grammar.wording import listed
from bmodel.repl.spelling import as_setting
from bmodel.repl.state import State
from bmodel.repl.text_plots import Canvas

_MOST_UNDOS = 200


def _to_stdout(result: object) -> None:
    print(result, flush=True)


def _to_stderr(note: str) -> None:
    print(note, file=sys.stderr, flush=True)


@dataclass
class Host:
    """Where results and notes go, and what the screen can show."""

    show: Callable[[object], None] = _to_stdout  # takes results
    tell: Callable[[str], None] = _to_stderr  # takes notes, warnings and errors
    canvas: Callable[[], Canvas] = Canvas  # asked for each plot, since a terminal can be resized
    progress: bool = False  # whether to show it while sampling
    pictures: bool = False  # whether `show` can take one


@dataclass
class Stage:
    """One state of a session, with what has been computed from it."""

    state: State
    library: Library
    model: Model | None = None
    fit: Fit | None = None


@dataclass
class Session:
    """One user's work on a model: its present stage, and the earlier ones for `undo`."""

    host: Host = field(default_factory=Host)
    registered: Library | None = None  # definitions that were made in Python
    options: dict[str, Any] = field(default_factory=dict)  # of sampling, as `set` keeps them
    ended: bool = False  # by `quit`
    interrupted: bool = False  # Ctrl-C cut the last input short, but left a result

    def __post_init__(self) -> None:
        self.stage = self.staged(State())
        self.earlier: list[Stage] = []
        self.saved: State = self.state  # as last saved or loaded

    def __contains__(self, name: object) -> bool:
        return name in self.state.variables()

    @property
    def state(self) -> State:
        return self.stage.state

    @property
    def library(self) -> Library:
        return self.stage.library

    def staged(self, state: State) -> Stage:
        """A stage for the state. This reads its imports and definitions, which may be faulty."""
        program = parse(replace(state.draft, passages=()).text(), state.path)
        return Stage(state, library_for(program, state.path, self.registered))

    def change(self, stage: Stage) -> None:
        """Move to a new stage. An error or Ctrl-C in making that leaves all as it was."""
        if self.earlier:  # draws can be large: keep them for one undo only
            self.earlier[-1].model = None
            self.earlier[-1].fit = None
        self.earlier = [*self.earlier[-_MOST_UNDOS:], self.stage]
        self.stage = stage

    def tell_missing(self) -> None:
        """Name what the model reads and does not have yet."""
        if missing := self.state.missing():
            self.host.tell(f"still needed: {listed(missing)}")

    def model(self) -> Model:
        """The present model, bound to its data now if it was not yet."""
        stage = self.stage
        state = self.state
        if not state.draft.passages:
            hint = "Type a relation, or load a file."
            raise ModelError("there is no model yet", hint=hint, code=Code.UNDEFINED)
        stage.model = stage.model or Model(
            state.draft.text(),
            state.data,
            dialect=state.dialect,
            path=state.path,
            library=self.registered,
        )
        return stage.model

    @contextmanager
    def telling_warnings(self) -> Iterator[None]:
        """Show Python's warnings as plain lines. Results report their own convergence."""
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            warnings.showwarning = lambda message, *rest: self.host.tell(f"note: {message}")
            yield

    def sampling(self, overrides: Values) -> dict[str, Any]:
        """The keywords of `Model.sample`: the options that are set, but for these."""
        kept = self.options
        if overrides.get(ESS.name):  # a target takes the place of a number of draws
            kept = kept | {DRAWS.name: None}
        return sampling_keywords({**kept, **overrides}, SAMPLING)

    def sample(self, overrides: Values) -> Fit:
        """Make new draws, with the options that are set but for these."""
        keywords = self.sampling(overrides)
        with self.telling_warnings(), one_wait():
            with time_limit(keywords.get("max_time")):
                model = self.model()
            fit = model.sample(**keywords, progress=self.host.progress)
        self.stage.fit = fit
        self.report(fit)
        return fit

    def fit(self) -> Fit:
        """The draws for the present model, made now if there are none."""
        return self.stage.fit or self.sample({})

    def report(self, fit: Fit) -> None:
        """Say how a run went."""
        self.interrupted = fit.interrupted
        counts = f"{fit.chains} x {fit.draws:,} draws; seed {fit.seed}"
        if fit.pareto_k is not None:
            counts = fit.record.counts()
        self.host.tell(f"kept {counts}" if fit.interrupted else counts)
        for finding in fit.findings:
            self.host.tell(f"warning: {finding.render(as_setting)}")
