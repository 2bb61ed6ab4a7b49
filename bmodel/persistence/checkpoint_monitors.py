"""The monitors of a run that is kept in a checkpoint."""

import os
from pathlib import Path

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.quantities.monitors import Monitors, default_monitors, names_of
from bmodel.persistence.checkpoints import digest_of, read_checkpoint


def monitor_names(bound: Bound, monitors: Monitors) -> list[str]:
    """The list by whose digest a checkpoint knows its columns."""
    names = names_of(bound.graph.memory, monitors.cells)
    return [*names, *monitors.expressions, str(monitors.deviance)]


def resumed_defaults(path: str | os.PathLike[str], bound: Bound, current: Monitors) -> Monitors:
    """A run goes on with the defaults it began with, which may have an unknown under `sort`."""
    if not (path := Path(path).expanduser()).is_file():
        return current
    stored = read_checkpoint(path)[0]["analysis"]["monitors"]
    plain = default_monitors(bound)
    return plain if digest_of(monitor_names(bound, plain)) == stored else current
