"""`bmodel script`: running a JAGS script."""

import os
from argparse import Namespace
from contextlib import chdir
from dataclasses import dataclass, field, replace
from math import gcd

import numpy as np

from bmodel.api.fit import Fit
from bmodel.api.model import Model
from bmodel.api.terminal import showing
from bmodel.cli.console import tell
from bmodel.cli.status import DONE
from bmodel.dsl.binding.data import Dataset
from bmodel.dsl.ir.rows import Floats
from bmodel.dsl.quantities.monitors import DEVIANCE, chosen_monitors, names_of
from bmodel.files import (
    Series,
    check_output,
    coda_paths,
    read_data,
    read_text,
    write_coda,
    write_r_dump,
    write_text,
)
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse
from bmodel.grammar.script import Command, parse_script
from bmodel.runtime.diagnostics.cutoffs import refuse_cut_offs
from bmodel.runtime.settings import Settings

MODULES = ("basemod", "bugs", "dic", "glm", "mix", "msm", "lecuyer")
PENALTIES = ("pD", "popt")
DEEPEST = 20
WITHOUT_EFFECT = ("unload", "set factory", "list factories")


@dataclass
class Monitor:
    """`since` is the iteration at which it was set, and `mean` whether only the mean is wanted."""

    text: str
    names: list[str]
    since: int
    thin: int
    mean: bool
    blocks: list[Floats] = field(default_factory=list)


class ScriptState:
    """Each command is the method of its verb's name."""

    def __init__(self) -> None:
        self.data: list[str] = []
        self.inputs: list[str] = []
        self.seed: int | None = None
        self.source: tuple[str, str] | None = None
        self.finished = False
        self.model_clear(None)

    def play(self, path: str, depth: int = 0) -> None:
        commands = parse_script(read_text(path), path)
        self.inputs.append(os.path.abspath(path))
        for command in commands:
            if command.verb == "system":
                raise ModelError("bmodel does not run a script's system command", command.span)
        for command in commands:
            try:
                if command.verb == "run" and depth < DEEPEST:
                    self.play(command.arguments[0], depth + 1)
                elif command.verb not in WITHOUT_EFFECT:
                    getattr(self, command.verb.replace(" ", "_"))(command)
            except ModelError as error:
                error.span = error.span or command.span
                raise
            if self.finished:
                return

    def run(self, command: Command) -> None:
        raise ModelError(f"scripts run each other more than {DEEPEST} deep")

    def exit(self, command: Command) -> None:
        self.finished = True

    def load(self, command: Command) -> None:
        if command.arguments[0] not in MODULES:
            raise ModelError(
                f"there is no module {command.arguments[0]}: bmodel has {', '.join(MODULES)}"
            )

    def list_modules(self, command: Command) -> None:
        print("\n".join(MODULES))

    def set_seed(self, command: Command) -> None:
        self.seed = int(command.arguments[0])

    def cd(self, command: Command) -> None:
        if not os.path.isdir(command.arguments[0]):
            raise ModelError(f"there is no folder {command.arguments[0]}")
        os.chdir(command.arguments[0])

    def pwd(self, command: Command) -> None:
        print(os.getcwd())

    def dir(self, command: Command) -> None:
        print("\n".join(sorted(os.listdir())))

    def reading(self, command: Command) -> str:
        self.inputs.append(os.path.abspath(command.arguments[0]))
        return self.inputs[-1]

    def model_in(self, command: Command) -> None:
        self.model_clear(command)
        self.source = read_text(self.reading(command)), command.arguments[0]
        parse(*self.source)

    def model_clear(self, command: Command | None) -> None:
        self.source = None
        self.compiled: Model | None = None
        self.fit: Fit | None = None
        self.inits: list[Dataset] = []
        self.monitors: list[Monitor] = []
        self.iteration = 0

    def data_in(self, command: Command) -> None:
        read_data(path := self.reading(command))
        self.data.append(path)

    def data_clear(self, command: Command) -> None:
        self.data = []

    def data_to(self, command: Command) -> None:
        check_output(command.arguments[0], self.inputs)
        data = self.compiled.bound.scope.data if self.compiled else read_data(self.data).variables
        write_r_dump(command.arguments[0], {name: datum.values for name, datum in data.items()})

    def compile(self, command: Command) -> None:
        if self.source is None:
            raise ModelError("there is no model to compile: model in must come first")
        # As in JAGS, a later file's variable replaces an earlier one's.
        data = Dataset({n: d for path in self.data for n, d in read_data(path).variables.items()})
        self.compiled = Model(
            self.source[0], data, dialect="jags", path=self.source[1], seed=self.seed or 0
        )
        self.inits = [
            Dataset() for _ in range(Settings(chains=int(command.options.get("nchains", 1))).chains)
        ]
        tell(repr(self.compiled))

    @property
    def model(self) -> Model:
        if self.compiled is None:
            raise ModelError("the model must be compiled first")
        return self.compiled

    def chain_in(self, command: Command) -> int:
        chain = int(command.options.get("chain", 1))
        if not 1 <= chain <= len(self.inits) and self.model:
            raise ModelError(
                f"there is no chain {chain}: the model was compiled with {len(self.inits)}"
            )
        return chain - 1

    def parameters_in(self, command: Command) -> None:
        chain, given = self.chain_in(command), read_data(self.reading(command))
        for inits in [self.inits[chain]] if "chain" in command.options else self.inits:
            inits.variables.update(given.variables)
        self.fit = None

    def initialize(self, command: Command) -> Fit:
        """bmodel's own warm-up happens here. The script's `adapt` and `update` add to it."""
        if self.fit is None:
            settings = Settings(draws=1, chains=len(self.inits) or 1)
            settings = settings if self.seed is None else replace(settings, seed=self.seed)
            nothing = chosen_monitors(self.model.bound, [])
            with showing(True) as shown:
                run = self.model._warmed_up(settings, nothing, self.inits, shown)
            self.fit = Fit(self.model, run)
        return self.fit

    def update(self, command: Command) -> None:
        run, count = self.initialize(command)._live(), int(command.arguments[0])
        thin = (
            gcd(
                count,
                *(n for each in self.monitors for n in (each.thin, self.iteration - each.since)),
            )
            or 1
        )
        run.watch(chosen_monitors(run.bound, [each.text for each in self.monitors]), thin)
        if count // thin > run.most_draws:
            raise ModelError(
                f"{count // thin:,} draws of these monitors would not fit in memory: thin them"
            )
        if Fit(self.model, run).extend(count // thin, progress=True).interrupted:
            raise KeyboardInterrupt
        refuse_cut_offs(run)
        places, ends = (
            {name: k for k, name in enumerate(run.names)},
            self.iteration + thin * np.arange(count // thin),
        )
        for monitor in self.monitors:
            columns = run.draws.columns(np.array([places[name] for name in monitor.names]))
            monitor.blocks.append(
                columns.transpose(1, 2, 0)[:, (ends - monitor.since) % monitor.thin == 0]
            )
        self.iteration += count

    adapt = update

    def monitor(self, command: Command) -> None:
        bound, text = self.model.bound, command.arguments[0]
        kind, thin = (
            command.options.get("type", "trace"),
            Settings(thin=int(command.options.get("thin", 1))).thin,
        )
        if text in PENALTIES and text not in bound.graph.memory.variables:
            tell(
                f"warning: line {command.span.line}: {text} is not monitored. For DIC, "
                "use bmodel compare"
            )
            return
        if kind not in ("trace", "mean"):
            raise ModelError(f"a monitor's type is trace or mean, not {kind}")
        chosen = chosen_monitors(bound, [text])
        names = names_of(bound.graph.memory, chosen.cells) + [DEVIANCE] * chosen.deviance
        self.monitor_clear(command)
        self.monitors.append(Monitor(text, names, self.iteration, thin, kind == "mean"))

    def monitor_clear(self, command: Command) -> None:
        which = command.arguments[0], command.options.get("type") == "mean"
        self.monitors = [each for each in self.monitors if (each.text, each.mean) != which]

    def coda(self, command: Command) -> None:
        text, stem = command.arguments[0], command.options.get("stem", "CODA")
        chosen = [
            m for m in self.monitors if m.blocks and text in ("*", m.text, m.text.partition("[")[0])
        ]
        if not chosen and text not in PENALTIES:
            raise ModelError(f"there are no monitored draws of {text} to write")
        for path in coda_paths(stem, len(self.inits)):
            check_output(path, self.inputs)
        series = [
            Series(m.names, np.concatenate(m.blocks, axis=1), m.since + 1, m.thin) for m in chosen
        ]
        if traces := [
            each for each, monitor in zip(series, chosen, strict=True) if not monitor.mean
        ]:
            write_coda(stem, *traces)
        means = [
            each.in_coda_order()
            for each, monitor in zip(series, chosen, strict=True)
            if monitor.mean
        ]
        for chain in range(len(self.inits)) if means else ():
            rows = (
                zip(each.names, each.draws[chain].mean(axis=0).tolist(), strict=True)
                for each in means
            )
            write_text(
                f"{stem}table{chain + 1}.txt",
                "".join(f"{n} {x!r}\n" for row in rows for n, x in row),
            )

    def parameters_to(self, command: Command) -> None:
        run, graph = self.initialize(command)._live(), self.model.bound.graph
        states = np.stack([chain.values[run.graph.state] for chain in run.chains])[:, None]
        values = np.full(graph.memory.size, np.nan)
        drawn = run.recover(states, graph.state)
        values[graph.state] = drawn[:, self.chain_in(command), 0]
        variables = {
            name: values[variable.cells] for name, variable in graph.memory.variables.items()
        }
        check_output(command.arguments[0], self.inputs)
        write_r_dump(
            command.arguments[0], {n: x for n, x in variables.items() if not np.isnan(x).all()}
        )

    def samplers_to(self, command: Command) -> None:
        check_output(command.arguments[0], self.inputs)
        write_text(command.arguments[0], self.initialize(command).explain() + "\n")


def run_script(options: Namespace) -> int:
    with chdir("."):
        ScriptState().play(options.script)
    return DONE
