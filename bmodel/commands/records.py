"""The records that declare a command and its options."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from enum import Enum, auto
from importlib import import_module
from typing import Any

from bmodel.commands.kinds import Kind

Values = Mapping[str, Any]
"""What the user gave for a command's options, by their names."""


class Arity(Enum):
    """How many values an option takes. More than one come as a list."""

    ONE = auto()
    REPEATED = auto()  # in a shell, the flag stands before each: --data a.csv --data b.csv
    LIST = auto()  # in a shell, they follow each other: --each a.csv b.csv


@dataclass(frozen=True, eq=False)
class Option:
    """One input of a command: `--max-time 60` in a shell, and `max_time=60` in the REPL."""

    name: str  # the handler's keyword, and the name in the REPL
    kind: Kind
    meaning: str  # a phrase for help
    default: Any = None
    arity: Arity = Arity.ONE
    required: bool = False
    metavar: str = ""  # in place of the kind's
    flag: str = ""  # in a shell, where it is not the name with dashes
    positional: bool = False  # in a shell, it has no flag
    shell_only: bool = False  # the REPL leaves the name free for a variable
    gives_way: bool = False  # in the REPL, to a variable of the model that has its name

    @property
    def placeholder(self) -> str:
        """What stands for a value in help."""
        return self.metavar or self.kind.metavar

    @property
    def help(self) -> str:
        """The meaning, with the default."""
        if not self.default:
            return self.meaning
        return f"{self.meaning} (default: {self.kind.write(self.default)})"


class Subject(Enum):
    """What an analysis works on. A shell names files for it, and the REPL has it at hand."""

    PRIOR = auto()  # a model, which is not sampled
    FIT = auto()  # the draws of one run
    REFITS = auto()  # a model that is fitted many times
    CANDIDATES = auto()  # several models or fits, which the command's own option names


@dataclass(frozen=True)
class Command:
    """A command, from which each interface builds its parser and its help."""

    name: str
    summary: str  # a phrase for the list of commands
    handler: str  # "module:function", which is imported only when the command runs
    options: tuple[Option, ...] = ()
    # In the REPL, these are written in this order with no name, as the 3 is in `fake 3`.
    operands: tuple[Option, ...] = ()
    # In the REPL, this takes each NAME=VALUE that is no option, as in `fake mu=2`.
    pairs: Option | None = None
    subject: Subject | None = None  # of an analysis
    notes: str = ""  # sentences that end its help

    @property
    def description(self) -> str:
        """The summary as a sentence."""
        return f"{self.summary[0].upper()}{self.summary[1:]}."

    @property
    def inputs(self) -> tuple[Option, ...]:
        """The operands, the options and the taker of pairs, each once."""
        pairs = [self.pairs] if self.pairs else []
        return tuple(dict.fromkeys([*self.operands, *pairs, *self.options]))

    def load_handler(self) -> Callable[..., Any]:
        module, function = self.handler.split(":")
        handler: Callable[..., Any] = getattr(import_module(module), function)
        return handler
