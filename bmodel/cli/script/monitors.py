"""A script's monitors, which JAGS sets and thins one by one, and the CODA files of their draws."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import gcd

import numpy as np

from bmodel.dsl.ir.rows import Floats, Ints
from bmodel.files import Series, write_coda, write_text


@dataclass
class Monitor:
    """What one `monitor` command has recorded."""

    text: str  # as the script names it, such as "b[1:2]"
    names: list[str]  # of its scalars
    since: int  # the iteration at which it was set
    thin: int
    only_mean: bool  # of type mean, and not trace
    batches: list[Floats] = field(default_factory=list)  # each (chains, draws, names)

    def record(self, draws: Floats, iterations: Ints) -> None:
        """Keep those of the draws, as (chains, iterations, names), that its thinning allows."""
        self.batches.append(draws[:, (iterations - self.since) % self.thin == 0])

    def is_called(self, text: str) -> bool:
        """Whether `coda` means it by this text: its own, its variable's, or a star."""
        return text in ("*", self.text, self.text.partition("[")[0])

    def series(self) -> Series:
        return Series(self.names, np.concatenate(self.batches, axis=1), self.since + 1, self.thin)


def common_thinning(monitors: Sequence[Monitor], iteration: int, sweeps: int) -> int:
    """The longest stride through the next `sweeps` that meets every draw that a monitor keeps."""
    thinnings = [monitor.thin for monitor in monitors]
    ages = [iteration - monitor.since for monitor in monitors]
    return gcd(sweeps, *thinnings, *ages) or 1


def write_monitors(stem: str, monitors: Sequence[Monitor], chains: int) -> None:
    """Write the traces as CODA files, and the means as a table for each chain."""
    if traces := [monitor.series() for monitor in monitors if not monitor.only_mean]:
        write_coda(stem, *traces)
    averaged = [monitor.series().in_coda_order() for monitor in monitors if monitor.only_mean]
    if not averaged:
        return
    for chain in range(chains):
        lines = []
        for series in averaged:
            means = series.draws[chain].mean(axis=0).tolist()
            lines += [f"{name} {mean!r}\n" for name, mean in zip(series.names, means, strict=True)]
        write_text(f"{stem}table{chain + 1}.txt", "".join(lines))
