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
from typing import Any

import numpy as np

from bmodel.files import atomic_write, check_output
from bmodel.grammar.errors import ModelError
from bmodel.persistence.recipes import Recipe
from bmodel.runtime.mcmc.run import Run
from bmodel.runtime.progress import SamplingNotice
from bmodel.runtime.recording import DrawBatch
from bmodel.runtime.settings import Settings
from bmodel.version import VERSION

FORMAT = 1
HEADER = ("format", "analysis", "layout", "thin", "goal", "stride", "random")
ARRAYS = ("values", "columns", "states", "diverging", "suspects")
LEAST_SECONDS = 2
WRITING_SHARE = 0.02  # of the run's time


def digest_of(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()


def read_checkpoint(path: Path) -> tuple[dict[str, Any], dict[str, Any]]:
    try:
        with zipfile.ZipFile(path) as archive:
            # NumPy may stop short of an entry's end, where its checksum is tested.
            if archive.testzip() is not None:
                raise zipfile.BadZipFile
        with np.load(path) as file:
            header = json.loads(str(file["header"]))
            if header["format"] > FORMAT:
                raise ModelError(f"{path} was written by a newer bmodel")
            return {key: header[key] for key in HEADER}, {name: file[name] for name in ARRAYS}
    except ModelError:
        raise
    except PermissionError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from None
    except Exception:  # zipfile and NumPy report damage by errors of many types
        hint = "Delete it to start again."
        raise ModelError(f"{path} is damaged, or is not a checkpoint", hint=hint) from None


class Checkpointer:
    """`settings` are those to run with: unless `seeded`, a resumed run has the stored seed."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        recipe: Recipe,
        settings: Settings,
        monitors: list[str],
        resume: bool,
        seeded: bool,
    ) -> None:
        self.path = Path(path).expanduser()
        check_output(self.path)
        if self.path.exists() and not resume:
            hint = "Pass resume=True to carry on with it, or delete it to start again."
            raise ModelError(f"{path} exists already", hint=hint)
        self.stored = read_checkpoint(self.path) if self.path.exists() else None
        if self.stored and not seeded:
            settings = replace(settings, seed=self.stored[0]["analysis"]["seed"])
        fixed = ("seed", "draws", "ess", "warmup", "chains", "thin", "plan", "max_memory")
        self.settings, self.analysis = settings, {name: getattr(settings, name) for name in fixed}
        self.analysis |= {
            "model or data": recipe.digest(),
            "monitors": digest_of(monitors),
            "samplers": dict(settings.samplers),
        }
        before = self.stored[0]["analysis"] if self.stored else self.analysis
        if changed := [name for name, value in self.analysis.items() if before[name] != value]:
            hint = "Repeat the first run's command, or delete the file to start again."
            raise ModelError(f"{path} is of a run with other {', '.join(changed)}", hint=hint)

    def attach(self, run: Run) -> None:
        self.run, self.size = run, run.graph.memory.size
        self.layout = digest_of(
            (VERSION, run.plan.title, self.size, run.plan.control, run.graph.state.tobytes())
        )
        if self.stored:
            self.restore(*self.stored)
            self.stored = None
        self.due, self.pace = time.monotonic() + LEAST_SECONDS, 0.0
        run.on_block, run.block_size = self.after_block, self.block_size

    def restore(self, header: dict[str, Any], arrays: dict[str, Any]) -> None:
        run, states = self.run, arrays["states"]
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
        run.thin, run.goal, run.draws.stride = header["thin"], header["goal"], header["stride"]
        run.suspects = arrays["suspects"]

    def block_size(self, left: int) -> int:
        """Enough draws to last until the next write, at the last block's pace in sweeps."""
        self.began = time.monotonic()
        self.count = int(min(left, 1 + self.pace / self.run.thin * max(self.due - self.began, 0)))
        return self.count

    def after_block(self) -> None:
        start = time.monotonic()
        self.pace = self.count * self.run.thin / max(start - self.began, 1e-6)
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
                values=np.stack([chain.values[: self.size] for chain in run.chains]),
                columns=run.draws.columns(),
                states=run.draws.states(),
                diverging=run.draws.diverging,
                suspects=run.suspects,
            )
