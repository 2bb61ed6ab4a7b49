"""A session: its model and data, what was computed from them, and where results go."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from bmodel.api.fit import Fit
from bmodel.api.libraries import library_for
from bmodel.api.model import ConvergenceWarning, Model
from bmodel.commands.options import DRAWS, ESS, SAMPLING, sampling_keywords
from bmodel.commands.records import Values
from bmodel.dsl.binding.library import Library
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse
from bmodel.repl.state import State
from bmodel.repl.text_plots import Canvas

MOST_UNDOS = 200


def to_stderr(note: str) -> None:
    print(note, file=sys.stderr, flush=True)


@dataclass
class Host:
    """Where results and notes go, and what the screen can show."""

    show: Callable[[object], None] = lambda result: print(result, flush=True)
    tell: Callable[[str], None] = to_stderr
    canvas: Callable[[], Canvas] = Canvas
    progress: bool = False
    pictures: bool = False


@dataclass
class Stage:
    """One state of a session, with what has been computed from it."""

    state: State
    library: Library
    model: Model | None = None
    fit: Fit | None = None


@dataclass
class Session:
    """`options` serve every sampling. `registered` is a library that was made in Python."""

    host: Host = field(default_factory=Host)
    registered: Library | None = None
    options: dict[str, Any] = field(default_factory=dict)
    ended: bool = False
    interrupted: bool = False

    def __post_init__(self) -> None:
        self.stage = self.staged(State())
        self.earlier: list[Stage] = []
        self.saved: State = self.state

    def __contains__(self, name: object) -> bool:
        return name in self.state.variables()

    @property
    def state(self) -> State:
        return self.stage.state

    @property
    def library(self) -> Library:
        return self.stage.library

    def staged(self, state: State) -> Stage:
        program = parse(replace(state.draft, pieces=()).text(), state.path)
        return Stage(state, library_for(program, state.path, self.registered))

    def change(self, stage: Stage) -> None:
        """One assignment makes a change, so an error or Ctrl-C before it leaves all as it was."""
        for older in self.earlier[-1:]:  # draws can be large: keep them for one undo only
            older.model = older.fit = None
        self.earlier, self.stage = [*self.earlier[-MOST_UNDOS:], self.stage], stage

    def model(self) -> Model:
        stage, state = self.stage, self.state
        if not state.draft.pieces:
            raise ModelError("there is no model yet", hint="Type a relation, or load a file.")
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
        with self.telling_warnings():
            fit = self.model().sample(**self.sampling(overrides), progress=self.host.progress)
        self.stage.fit = fit
        self.report(fit)
        return fit

    def fit(self) -> Fit:
        """The draws for the present model, made now if there are none."""
        return self.stage.fit or self.sample({})

    def report(self, fit: Fit) -> None:
        self.interrupted = fit.interrupted
        self.host.tell(
            f"{'kept ' * fit.interrupted}{fit.chains} x {fit.draws:,} draws; seed {fit.seed}"
        )
        for warning in fit.warnings:
            self.host.tell(f"warning: {warning}")
