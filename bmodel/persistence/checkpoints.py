"""Keeping a long run on disk, so that it can go on after its process is killed.

Warm-up is not stored: the seed repeats it, and with it the plan that the stored chains belong to.
"""

import hashlib
import json
import os
import time
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.quantities.monitors import Monitors, default_monitors, names_of
from bmodel.files import atomic_write, check_output
from bmodel.grammar.errors import Code, ModelError
from bmodel.persistence.recipes import Recipe
from bmodel.runtime.mcmc.run import Run
from bmodel.runtime.progress import SamplingNotice
from bmodel.runtime.recording import DrawBatch
from bmodel.runtime.settings import Settings
from bmodel.version import VERSION

FORMAT = 1
HEADER = ("format", "analysis", "layout", "thin", "goal", "stride", "random")
ARRAYS = ("values", "columns", "states", "diverging", "suspects")
# The settings that a resumed run must share with the first.
FIXED_SETTINGS = ("seed", "draws", "ess", "warmup", "chains", "thin", "plan", "max_memory")
LEAST_SECONDS = 2  # between two writes
WRITING_SHARE = 0.02  # of the run's time


class Checkpoint(NamedTuple):
    """The contents of a file, by the keys in `HEADER` and `ARRAYS`."""

    header: dict[str, Any]
    arrays: dict[str, Any]


def monitor_names(bound: BoundModel, monitors: Monitors) -> list[str]:
    """The list by whose digest a checkpoint knows its columns."""
    names = names_of(bound.graph.memory, monitors.cells)
    return [*names, *monitors.expressions, str(monitors.deviance)]


def resumed_monitors(
    path: str | os.PathLike[str], bound: BoundModel, current: Monitors
) -> Monitors:
    """The default monitors that a stored run began with, which may have an unknown under `sort`."""
    path = Path(path).expanduser()
    if not path.is_file():
        return current
    stored = read_checkpoint(path).header["analysis"]["monitors"]
    plain = default_monitors(bound)
    return plain if _digest_of(monitor_names(bound, plain)) == stored else current


def _digest_of(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a file, or say why it is not a checkpoint that this version can use."""
    try:
        with zipfile.ZipFile(path) as archive:
            # NumPy may stop short of an entry's end, where its checksum is tested.
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        with np.load(path) as file:
            header = json.loads(str(file["header"]))
            if header["format"] > FORMAT:
                raise ModelError(f"{path} was written by a newer bmodel", code=Code.FILE)
            arrays = {name: file[name] for name in ARRAYS}
            return Checkpoint({key: header[key] for key in HEADER}, arrays)
    except ModelError:
        raise
    except PermissionError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}", code=Code.FILE) from None
    except Exception:  # zipfile and NumPy report damage by errors of many types
        message = f"{path} is damaged, or is not a checkpoint"
        raise ModelError(message, hint="Delete it to start again.", code=Code.FILE) from None


class Checkpointer:
    """Writes a run to its file now and then, and restores what the file already has."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        recipe: Recipe,
        settings: Settings,
        monitors: list[str],
        resume: bool,
        seeded: bool,
    ) -> None:
        """Check the file. Unless the user `seeded` the run, a resumed one has the stored seed."""
        self.path = Path(path).expanduser()
        check_output(self.path)
        if self.path.exists() and not resume:
            hint = "Pass resume=True to carry on with it, or delete it to start again."
            raise ModelError(f"{path} exists already", hint=hint, code=Code.FILE)
        self.stored = read_checkpoint(self.path) if self.path.exists() else None
        if self.stored and not seeded:
            settings = replace(settings, seed=self.stored.header["analysis"]["seed"])
        self.settings = settings  # to run with
        self.analysis = {name: getattr(settings, name) for name in FIXED_SETTINGS} | {
            "model or data": recipe.digest(),
            "monitors": _digest_of(monitors),
            "samplers": dict(settings.samplers),
        }
        before = self.stored.header["analysis"] if self.stored else self.analysis
        if changed := [name for name, value in self.analysis.items() if before[name] != value]:
            message = f"{path} is of a run with other {', '.join(changed)}"
            hint = "Repeat the first run's command, or delete the file to start again."
            raise ModelError(message, hint=hint, code=Code.FILE)

    def attach(self, run: Run) -> None:
        """Give a warmed-up run any stored draws, and from now on size its batches."""
        self.run = run
        self.memory_size = run.graph.memory.size
        # Stored chains mean something only to a run with the same layout.
        self.layout = _digest_of(
            (VERSION, run.plan.title, self.memory_size, run.plan.control, run.graph.state.tobytes())
        )
        if self.stored:
            self._restore(self.stored)
            self.stored = None
        self.due = time.monotonic() + LEAST_SECONDS  # when to write next
        self.sweeps_per_second = 0.0  # in the last batch
        run.on_batch = self.after_batch
        run.batch_size = self.batch_size

    def _restore(self, stored: Checkpoint) -> None:
        header, arrays = stored
        run = self.run
        states = arrays["states"]
        if header["layout"] == self.layout:
            for chain, values, random in zip(
                run.chains, arrays["values"], header["random"], strict=True
            ):
                chain.restore(values, random)
        else:
            states = run.draws.states()
            warnings.warn(
                "warm-up came out differently, as it may on another processor or version. "
                "The stored draws are kept, and the new chains add to them",
                SamplingNotice,
                stacklevel=2,
            )
        run.draws.add(DrawBatch(arrays["columns"].transpose(1, 0, 2), states), arrays["diverging"])
        run.thin = header["thin"]
        run.goal = header["goal"]
        run.draws.stride = header["stride"]
        run.suspects = arrays["suspects"]

    def batch_size(self, left: int) -> int:
        """Enough draws to last until the next write, at the last batch's pace in sweeps."""
        self.began = time.monotonic()
        seconds = max(self.due - self.began, 0)
        self.count = int(min(left, 1 + self.sweeps_per_second / self.run.thin * seconds))
        return self.count

    def after_batch(self) -> None:
        """Note the pace, and write the file if that is due."""
        start = time.monotonic()
        self.sweeps_per_second = self.count * self.run.thin / max(start - self.began, 1e-6)
        if start >= self.due:
            try:
                self.write()
            except ModelError as error:  # the draws in memory are worth more than the file
                warnings.warn(f"{error}. The run goes on", SamplingNotice, stacklevel=2)
            end = time.monotonic()
            self.due = end + max(LEAST_SECONDS, (end - start) / WRITING_SHARE)

    def write(self) -> None:
        run = self.run
        header = {
            "format": FORMAT,
            "analysis": self.analysis,
            "layout": self.layout,
            "thin": run.thin,
            "goal": run.goal,
            "stride": run.draws.stride,
            "random": [chain.random_states() for chain in run.chains],
        }
        with atomic_write(self.path) as draft, draft.open("wb") as file:
            np.savez(
                file,
                header=json.dumps(header, default=lambda number: number.tolist()),
                values=np.stack([chain.values[: self.memory_size] for chain in run.chains]),
                columns=run.draws.columns(),
                states=run.draws.states(),
                diverging=run.draws.diverging,
                suspects=run.suspects,
            )
