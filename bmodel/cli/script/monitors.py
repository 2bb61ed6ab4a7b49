"""A script's monitors, which JAGS sets and thins one by one, and the CODA files of their draws."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import gcd

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.files import Series, write_coda, write_text
from bmodel.files.writing.r_dump import r_array, r_list

# Each type of monitor, and what it makes of the draws as (chains, draws, names).
KINDS: dict[str, Callable[[Floats], Floats]] = {
    "trace": lambda draws: draws,
    "mean": lambda draws: draws.mean(axis=1),
    "variance": lambda draws: draws.var(axis=1, ddof=int(draws.shape[1] > 1)),
}


@dataclass
class Monitor:
    """What one `monitor` command has recorded."""

    text: str  # as the script names it, such as "b[1:2]"
    names: list[str]  # of its scalars
    since: int  # the iteration at which it was set
    thin: int
    kind: str  # one of KINDS
    batches: list[Floats] = field(default_factory=list)  # each (chains, draws, names)

    def record(self, draws: Floats, iterations: Ints) -> None:
        """Keep those of the draws, as (chains, iterations, names), that its thinning allows."""
        self.batches.append(draws[:, (iterations - self.since) % self.thin == 0])

    def is_called(self, text: str) -> bool:
        """Whether `coda` means it by this text: its own, its variable's, or a star."""
        return text in ("*", self.text, self.text.partition("[")[0])

    def series(self) -> Series:
        return Series(self.names, np.concatenate(self.batches, axis=1), self.since + 1, self.thin)

    def as_array(self) -> Floats:
        """Its values in the shape of the variable, followed by any iterations, and then chains."""
        indices = np.array([re.findall(r"[\[,](\d+)", name) or [1] for name in self.names], int)
        places = indices - indices.min(axis=0)
        values = KINDS[self.kind](self.series().draws).T
        array = np.full((*(places.max(axis=0) + 1), *values.shape[1:]), np.nan)
        array[tuple(places.T)] = values
        return array


def common_thinning(monitors: Sequence[Monitor], iteration: int, sweeps: int) -> int:
    """The longest stride through the next `sweeps` that meets every draw that a monitor keeps."""
    thinnings = [monitor.thin for monitor in monitors]
    ages = [iteration - monitor.since for monitor in monitors]
    return gcd(sweeps, *thinnings, *ages) or 1


def write_monitors(stem: str, monitors: Sequence[Monitor], chains: int) -> None:
    """Write the traces as CODA files, and the means and variances as a table for each chain."""
    if traces := [monitor.series() for monitor in monitors if monitor.kind == "trace"]:
        write_coda(stem, *traces)
    figures: list[tuple[str, list[float]]] = []  # each scalar, and its figure in each chain
    for monitor in monitors:
        if monitor.kind != "trace":
            series = monitor.series().in_coda_order()
            figures += zip(series.names, KINDS[monitor.kind](series.draws).T.tolist(), strict=True)
    if not figures:
        return
    for chain in range(chains):
        lines = (f"{name} {values[chain]!r}\n" for name, values in figures)
        write_text(f"{stem}table{chain + 1}.txt", "".join(lines))


def monitors_in_r(kind: str, monitors: Sequence[Monitor]) -> str:
    """R's text for the list of arrays that JAGS's `monitors to` writes."""
    last_axes = ["iteration", "chain"] if kind == "trace" else ["chain"]
    arrays = {}
    for monitor in monitors:
        array = monitor.as_array()
        axes = [""] * (array.ndim - len(last_axes)) + last_axes
        arrays[monitor.text] = r_array(array, axes=axes)
    return f"`{kind}` <- {r_list(arrays)}\n"
