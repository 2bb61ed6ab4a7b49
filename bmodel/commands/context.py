"""What an analysis needs of the interface that runs it, and the call of its handler."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from bmodel.api.model_and_fit import Fit, Model
from bmodel.commands.kinds import OUTPUT_FILE
from bmodel.commands.options import SAMPLING, sampling_keywords
from bmodel.commands.outputs import Outputs
from bmodel.commands.pictures import LOOK
from bmodel.commands.records import Command, Option, Values
from bmodel.dsl.binding.data import Dataset

Candidates = Mapping[str, Model | Fit] | Sequence[Model | Fit]


class Context(ABC):
    """One run of an analysis. A shell reads its subject from files, and the REPL has a session."""

    def __init__(self, command: Command, values: Values, options: Sequence[Option]) -> None:
        """`options` are all that the interface takes for the command."""
        self.command = command
        self.values = values
        self.sampling = sampling_keywords(values, options)  # those given with the command
        self.outputs = Outputs.of(options, values)

    def analyse(self) -> Any:
        """Call the command's handler, and return its result."""
        keywords = {
            option.name: self.values.get(option.name) or option.default
            for option in self.command.inputs
            if option not in (*SAMPLING, *LOOK) and option.kind is not OUTPUT_FILE
        }
        return self.command.load_handler()(self, **keywords)

    @abstractmethod
    def seed(self) -> int | None:
        """The seed that the user has chosen, if any."""

    @abstractmethod
    def model(self) -> Model:
        """The model, bound to its data."""

    @abstractmethod
    def fit(self, expressions: Sequence[str] | None = None) -> Fit:
        """The draws, made now if need be. A mistake in the expressions is raised before that."""

    @abstractmethod
    def candidates(self, paths: Sequence[str]) -> Candidates:
        """What to compare, given the files of models or of saved fits."""

    @abstractmethod
    def batch_model(self, data_sets: Sequence[str]) -> tuple[Model, Dataset]:
        """The model to fit to each of the data sets, and the data that they share."""

    @abstractmethod
    def refitting(self) -> AbstractContextManager[dict[str, Any]]:
        """The keywords of a method that makes many fits, with `executor` and `progress`."""
