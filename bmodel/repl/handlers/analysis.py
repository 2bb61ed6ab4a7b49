"""Running one of the analyses of `bmodel.commands` on the session's model."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from bmodel.api.functions import load, load_fit
from bmodel.api.model_and_fit import Fit, Model
from bmodel.commands.context import Candidates, Context
from bmodel.commands.options import SAMPLING
from bmodel.commands.records import Command, Values
from bmodel.commands.table import PLOT_FILE
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.quantities.queries import add_expressions, parse_text
from bmodel.grammar.errors import ModelError
from bmodel.persistence.formats import is_saved_fit
from bmodel.repl.arguments import REPLACING
from bmodel.repl.handlers.overwriting import check_writable
from bmodel.repl.session import Session


class _InSession(Context):
    """The subject of an analysis, as the session has it."""

    def __init__(self, session: Session, command: Command, given: Values) -> None:
        super().__init__(command, given, command.inputs)
        self.session = session
        # Unlike `sampling`, this has those that the command unsets, as in seed=.
        self.overrides = {
            option.name: given[option.name]
            for option in command.options
            if option in SAMPLING and option.name in given
        }

    def seed(self) -> int | None:
        return self.session.sampling(self.overrides).get("seed")

    def model(self) -> Model:
        return self.session.model()

    def fit(self, expressions: Sequence[str] | None = None) -> Fit:
        add_expressions(self.model().bound, [parse_text(text) for text in expressions or ()])
        return self.session.sample(self.overrides) if self.overrides else self.session.fit()

    def candidates(self, paths: Sequence[str]) -> Candidates:
        session = self.session
        present_fit = None if self.overrides else session.stage.fit
        found: dict[str, Model | Fit] = {"this model": present_fit or session.model()}
        for path in paths:
            if is_saved_fit(path):
                found[path] = load_fit(path)
            else:
                found[path] = load(path, session.state.data, library=session.registered)
        return found

    def batch_model(self, data_sets: Sequence[str]) -> tuple[Model, Dataset]:
        return self.model(), self.model().data

    def refitting(self) -> AbstractContextManager[dict[str, Any]]:
        where = {"executor": None, "progress": self.session.host.progress}
        return nullcontext(self.session.sampling(self.overrides) | where)


def run_analysis(session: Session, command: Command, given: Values) -> None:
    """Check the outputs, analyse, show the result and save it."""
    host = session.host
    context = _InSession(session, command, given)
    paths = context.outputs.check()
    check_writable(paths, replacing=REPLACING in given)
    with session.telling_warnings():
        result = context.analyse()
    session.interrupted |= getattr(result, "interrupted", False)
    host.show(result)
    if host.pictures and PLOT_FILE in command.options and not context.outputs.plot:
        with suppress(ModelError):  # without matplotlib, the table is enough
            host.show(result.plot(**context.outputs.look))
    context.outputs.save(result)
    if len(paths) > 1:
        host.tell(f"wrote {paths[0]} and {len(paths) - 1} more")
    elif paths:
        host.tell(f"wrote {paths[0]}")
