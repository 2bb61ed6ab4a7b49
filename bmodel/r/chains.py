"""A model's chains, as scripts for JAGS drive them: a fixed number of draws at a time.

A script's numbers of iterations were chosen for JAGS. Here they fix only how many draws come back.
The chains run until they have converged, and any draws beyond that number are thinned away.
"""

import time
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bmodel.api.functions import load
from bmodel.api.inference.fit_record import FitRecord
from bmodel.api.inference.runs import sample_to_the_end, warm_up
from bmodel.api.inference.sampling import ConvergenceWarning
from bmodel.api.model_and_fit import Fit, Model
from bmodel.clock import one_wait
from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.vocabulary.dialects import Dialect
from bmodel.dsl.ir.rows import Ints, concat_indices, ints
from bmodel.dsl.quantities.monitors import DEVIANCE, Monitors, chosen_monitors, names_of
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.lexing import between_commas
from bmodel.r.results import Constant, draws_for_r
from bmodel.r.wire import Message, array_for_r, data_from_r
from bmodel.runtime.mcmc.run import Run
from bmodel.runtime.posterior.storage import BYTES_PER_VALUE
from bmodel.runtime.progress import Progress, SamplingNotice
from bmodel.runtime.settings import Settings, whole

DEVIANCE_CELL = -1  # stands for the deviance in a list of cells


def read_model(
    text: str | None, path: str | None, data: object, dialect: Dialect | None, seed: int
) -> Model:
    """The model of a text, or else of a file. The seed is for any `~` in its data block."""
    given = data_from_r(data, "the data")
    if text is None:
        return load(path or "", given, dialect=dialect, seed=seed)
    return Model(text, given, dialect=dialect, path=path, seed=seed)


class Chains:
    """A model with its settings. The chains are warmed up when draws are first asked for."""

    def __init__(self, model: Model, inits: Sequence[object], settings: Settings) -> None:
        self.model = model
        self.inits = [data_from_r(each, "the initial values") for each in inits]
        self.settings = settings
        self.run: Run | None = None
        self.fit: Fit | None = None  # of the latest draws

    @one_wait()
    def sample(self, monitors: Monitors, draws: int, progress: Progress) -> FitRecord:
        """Go on until the chains have converged, and have made at least so many draws."""
        run = self._start(monitors, draws, progress)
        verdict, interrupted = sample_to_the_end(run)
        record = FitRecord(self.model.record, run, verdict=verdict, interrupted=interrupted)
        if record.draws < draws and not interrupted:
            record.extend(draws - record.draws, progress, run.runner.deadline)
        self.fit = Fit(record, self.model)
        return record

    def _start(self, monitors: Monitors, draws: int, progress: Progress) -> Run:
        # The script needs room for all that it asked for.
        needed = BYTES_PER_VALUE * self.settings.chains * draws * (len(monitors.cells) + 1)
        memory = max(self.settings.max_memory, needed)
        if self.run is None:
            settings = replace(self.settings, max_memory=memory)
            self.run = warm_up(self.model.bound, settings, monitors, self.inits, progress)
            return self.run
        run = self.run
        run.settings = replace(run.settings, max_memory=memory)
        run.start_afresh(monitors, thin=1)
        run.progress = progress
        run.runner.on_progress = progress.advance
        run.runner.deadline = time.monotonic() + run.settings.time_limit
        return run


def new_chains(
    _: Progress, model: Message, inits: Sequence[object], settings: Message, check: bool
) -> Chains:
    """With `check`, a model that cannot start is refused now, and not when it is sampled."""
    chains = Chains(read_model(**model), inits, Settings(**settings))
    if check:
        chains.model.check(chains.inits)
    return chains


def as_read(_: Progress, chains: Chains, known: Sequence[str]) -> Message:
    """The model's text, and its data beyond the `known`: those of files and of a data block."""
    data = chains.model.bound.scope.data
    names = [name for name in sorted(data) if name not in known and not data[name].problem]
    return {"text": chains.model.text, "data": {n: array_for_r(data[n].values) for n in names}}


def take_draws(
    progress: Progress,
    chains: Chains,
    monitor: Sequence[str],
    draws: int,
    summarised: Sequence[int] = (),
) -> Message:
    """So many draws of each chain, with a summary of each of the `summarised` numbers of them."""
    whole("the number of draws that are kept", draws, 1)
    monitors, order, constants = _monitors(chains.model.bound, monitor)
    record = chains.sample(monitors, draws, progress)
    for text in record.warnings:
        warnings.warn(text, ConvergenceWarning, stacklevel=1)
    if record.draws < draws:
        cause = "was interrupted" if record.interrupted else "ran out of time"
        text = f"the run {cause}: each chain has {record.draws:,} draws, not {draws:,}"
        warnings.warn(text, SamplingNotice, stacklevel=1)
    return draws_for_r(record, draws, order, summarised, constants)


def _monitors(bound: BoundModel, texts: Sequence[str]) -> tuple[Monitors, Ints, list[Constant]]:
    """The monitors in R's order of elements. One that the model lacks gets a warning.

    A run keeps the deviance last, so with them comes the order of columns that was asked for, and
    the constants that go between those.
    """
    asked: dict[int, None] = {}
    constants: list[Constant] = []
    for text in dict.fromkeys(part for each in texts for part in between_commas(each)):
        if simulated := _only_in_data_block(bound, text):
            constants += [Constant(len(asked), *each) for each in simulated.items()]
            continue
        try:
            own = chosen_monitors(bound, [text])
        except ModelError as error:
            warnings.warn(error.message, SamplingNotice, stacklevel=1)
        else:
            asked |= dict.fromkeys([DEVIANCE_CELL] if own.deviance else sorted(own.cells.tolist()))
    if not asked and not constants:
        raise ModelError("nothing is monitored: name a variable of the model", code=Code.OPTION)
    cells = ints(list(asked))
    is_deviance = cells == DEVIANCE_CELL
    order = np.where(is_deviance, len(cells) - 1, np.cumsum(~is_deviance) - 1)
    return Monitors(cells[~is_deviance], DEVIANCE_CELL in asked), order, constants


def _only_in_data_block(bound: BoundModel, name: str) -> dict[str, float]:
    """Scripts simulate by monitoring a data block's results, which the model need not mention."""
    block = bound.scope.data_block
    if block is None or name in bound.graph.memory.variables:
        return {}
    memory = block.builder.memory
    if name not in memory.variables or name not in bound.scope.data:
        return {}
    values = bound.scope.data[name].values.ravel(order="F")
    defined = np.flatnonzero(~np.isnan(values))
    names = names_of(memory, memory.variables[name].start + defined)
    return dict(zip(names, values[defined].tolist(), strict=True))


def chain_states(progress: Progress, chains: Chains, move: bool = False) -> list[Message]:
    """Where each chain stands. With `move`, they first make the sweeps that `update` put off."""
    if chains.run is None or move:
        chains.sample(Monitors(concat_indices([])), 1, progress)
    assert chains.run is not None
    states = chains.run.current_values()
    return [{name: array_for_r(each[name]) for name in sorted(each)} for each in states]


def latest_fit(progress: Progress, chains: Chains) -> Fit:
    """The fit of the latest draws, or of new ones if there are none."""
    if chains.fit is None:
        chains.sample(chosen_monitors(chains.model.bound, [DEVIANCE]), 1, progress)
    assert chains.fit is not None
    return chains.fit


def variable_names(_: Progress, chains: Chains) -> list[str]:
    return sorted(chains.model.bound.graph.memory.variables)


FOR_R = new_chains, as_read, take_draws, chain_states, latest_fit, variable_names
