"""The commands of a JAGS script."""

import os
from argparse import Namespace
from contextlib import chdir

from bmodel.api.model_and_fit import Fit, Model
from bmodel.cli.console import tell
from bmodel.cli.script.monitors import KINDS, Monitor, monitors_in_r, write_monitors
from bmodel.cli.script.stepping import advance_chains, start_chains
from bmodel.cli.status import DONE
from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.quantities.monitors import DEVIANCE, chosen_monitors, names_of
from bmodel.files import check_output, coda_paths, read_data, read_text, write_r_dump, write_text
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse
from bmodel.grammar.script import ScriptCommand, parse_script
from bmodel.runtime.settings import Settings

# All are built in.
_MODULES = (
    "basemod",
    "bugs",
    "dic",
    "glm",
    "mix",
    "msm",
    "lecuyer",
    "wiener",
    "runjags",
    "paretoprior",
)
_PENALTIES = ("pD", "popt")  # the monitors of JAGS's dic module
_WITHOUT_EFFECT = ("unload", "set factory", "list factories")
_DEEPEST = 20  # of scripts that run each other


class _Interpreter:
    """The state of a script. Each command is the method of its verb's name."""

    def __init__(self) -> None:
        self.data_files: list[str] = []
        self.files_read: list[str] = []  # no output may overwrite one
        self.seed: int | None = None
        self.finished = False
        self._forget_model()

    def _forget_model(self) -> None:
        self.source: tuple[str, str] | None = None  # the model's text, and its file's name
        self.compiled: Model | None = None
        self.fit: Fit | None = None  # once it is initialised
        self.inits: list[Dataset] = []  # one for each chain
        self.monitors: list[Monitor] = []
        self.iteration = 0

    def play(self, path: str, depth: int = 0) -> None:
        """Run the script in a file, which `depth` others have led to."""
        commands = parse_script(read_text(path), path)
        self.files_read.append(os.path.abspath(path))
        for command in commands:
            if command.verb == "system":
                message = "bmodel does not run a script's system command"
                raise ModelError(message, command.span, code=Code.UNSUPPORTED)
        for command in commands:
            try:
                self._carry_out(command, depth)
            except ModelError as error:
                error.span = error.span or command.span
                raise
            if self.finished:
                return

    def _carry_out(self, command: ScriptCommand, depth: int) -> None:
        if command.verb == "run":
            if depth >= _DEEPEST:
                message = f"scripts run each other more than {_DEEPEST} deep"
                raise ModelError(message, code=Code.LIMIT)
            self.play(command.arguments[0], depth + 1)
        elif command.verb not in _WITHOUT_EFFECT:
            getattr(self, command.verb.replace(" ", "_"))(command)

    def _register_input(self, command: ScriptCommand) -> str:
        """The file that a command reads, as a path that outlasts a `cd`."""
        path = os.path.abspath(command.arguments[0])
        self.files_read.append(path)
        return path

    def _output(self, command: ScriptCommand) -> str:
        """The file that a command writes, checked."""
        check_output(command.arguments[0], self.files_read)
        return command.arguments[0]

    def _model(self) -> Model:
        if self.compiled is None:
            raise ModelError("the model must be compiled first", code=Code.OPTION)
        return self.compiled

    def _chain(self, command: ScriptCommand) -> int:
        """The chain that a command names, counted from 0."""
        self._model()
        chain = int(command.options.get("chain", 1))
        if not 1 <= chain <= len(self.inits):
            message = f"there is no chain {chain}: the model was compiled with {len(self.inits)}"
            raise ModelError(message, code=Code.OPTION)
        return chain - 1

    # The session

    def exit(self, command: ScriptCommand) -> None:
        self.finished = True

    def load(self, command: ScriptCommand) -> None:
        if command.arguments[0] not in _MODULES:
            message = f"there is no module {command.arguments[0]}: bmodel has {', '.join(_MODULES)}"
            raise ModelError(message, code=Code.UNSUPPORTED)

    def list_modules(self, command: ScriptCommand) -> None:
        print("\n".join(_MODULES))

    def set_seed(self, command: ScriptCommand) -> None:
        self.seed = int(command.arguments[0])

    def cd(self, command: ScriptCommand) -> None:
        if not os.path.isdir(command.arguments[0]):
            raise ModelError(f"there is no folder {command.arguments[0]}", code=Code.FILE)
        os.chdir(command.arguments[0])

    def pwd(self, command: ScriptCommand) -> None:
        print(os.getcwd())

    def dir(self, command: ScriptCommand) -> None:
        print("\n".join(sorted(os.listdir())))

    # The model and its data

    def model_in(self, command: ScriptCommand) -> None:
        self._forget_model()
        text = read_text(self._register_input(command))
        name = command.arguments[0]
        parse(text, name)  # a mistake shows at this command
        self.source = text, name

    def model_clear(self, command: ScriptCommand) -> None:
        self._forget_model()

    def data_in(self, command: ScriptCommand) -> None:
        path = self._register_input(command)
        read_data(path)  # a mistake shows at this command
        self.data_files.append(path)

    def data_clear(self, command: ScriptCommand) -> None:
        self.data_files = []

    def data_to(self, command: ScriptCommand) -> None:
        path = self._output(command)
        if self.compiled:
            data = self.compiled.bound.scope.data
        else:
            data = read_data(self.data_files).variables
        write_r_dump(path, {name: datum.values for name, datum in data.items()})

    def compile(self, command: ScriptCommand) -> None:
        if self.source is None:
            message = "there is no model to compile: model in must come first"
            raise ModelError(message, code=Code.OPTION)
        text, name = self.source
        variables: dict[str, Datum] = {}
        for path in self.data_files:  # as in JAGS, a later file's variable replaces an earlier's
            variables |= read_data(path).variables
        seed = self.seed or 0
        self.compiled = Model(text, Dataset(variables), dialect="jags", path=name, seed=seed)
        chains = Settings(chains=int(command.options.get("nchains", 1))).chains
        self.inits = [Dataset() for _ in range(chains)]
        tell(repr(self.compiled))

    # The chains

    def parameters_in(self, command: ScriptCommand) -> None:
        chain = self._chain(command)
        given = read_data(self._register_input(command))
        chosen = [self.inits[chain]] if "chain" in command.options else self.inits
        for inits in chosen:
            inits.variables.update(given.variables)
        self.fit = None

    def initialize(self, command: ScriptCommand) -> Fit:
        """bmodel's own warm-up happens here. The script's `adapt` and `update` add to it."""
        if self.fit is None:
            self.fit = start_chains(self._model(), self.inits, self.seed)
        return self.fit

    def update(self, command: ScriptCommand) -> None:
        sweeps = int(command.arguments[0])
        advance_chains(self.initialize(command), self.monitors, self.iteration, sweeps)
        self.iteration += sweeps

    adapt = autoadapt = forceadapt = update

    def parameters_to(self, command: ScriptCommand) -> None:
        values = self.initialize(command).record.ensure_run().current_values()[self._chain(command)]
        write_r_dump(self._output(command), values)

    def samplers_to(self, command: ScriptCommand) -> None:
        write_text(self._output(command), self.initialize(command).explain() + "\n")

    # The monitors

    def monitor(self, command: ScriptCommand) -> None:
        bound = self._model().bound
        text = command.arguments[0]
        kind = _kind_of(command)
        thin = Settings(thin=int(command.options.get("thin", 1))).thin
        if text in _PENALTIES and text not in bound.graph.memory.variables:
            tell(
                f"warning: line {command.span.line}: {text} is not monitored. For DIC, "
                "use bmodel compare"
            )
            return
        chosen = chosen_monitors(bound, [text])
        names = names_of(bound.graph.memory, chosen.cells)
        if chosen.deviance:
            names = [*names, DEVIANCE]
        self.monitor_clear(command)
        self.monitors.append(Monitor(text, names, self.iteration, thin, kind))

    def monitor_clear(self, command: ScriptCommand) -> None:
        cleared = (command.arguments[0], _kind_of(command))
        self.monitors = [each for each in self.monitors if (each.text, each.kind) != cleared]

    def monitors_to(self, command: ScriptCommand) -> None:
        kind = _kind_of(command)
        chosen = [each for each in self.monitors if each.batches and each.kind == kind]
        write_text(self._output(command), monitors_in_r(kind, chosen))

    def coda(self, command: ScriptCommand) -> None:
        text = command.arguments[0]
        stem = command.options.get("stem", "CODA")
        chosen = [each for each in self.monitors if each.batches and each.is_called(text)]
        if not chosen and text not in _PENALTIES:
            message = f"there are no monitored draws of {text} to write"
            raise ModelError(message, code=Code.UNDEFINED)
        chains = len(self.inits)
        for path in coda_paths(stem, chains):
            check_output(path, self.files_read)
        write_monitors(stem, chosen, chains)


def _kind_of(command: ScriptCommand) -> str:
    """The type of monitor that a command means."""
    kind = command.options.get("type", "trace")
    if kind not in KINDS:
        message = f"a monitor's type is one of {', '.join(KINDS)}, not {kind}"
        raise ModelError(message, code=Code.OPTION)
    return kind


def run_script(options: Namespace) -> int:
    with chdir("."):  # undoes the script's cd
        _Interpreter().play(options.script)
    return DONE
