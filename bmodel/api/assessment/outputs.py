"""The files that a command writes of its result."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bmodel.files import check_output
from bmodel.files.records import check_suffix, data_paths
from bmodel.files.text import AnyPath


def check_outputs(
    output: AnyPath | None, plot: AnyPath | None, sets: int | None, inputs: Sequence[object]
) -> list[Path]:
    """Refuse what cannot be written, before the work. `sets` counts any data sets."""
    paths = [] if output is None else data_paths(output, sets) if sets else [Path(output)]
    if output is not None and not sets:
        check_suffix(output, ".csv")
    if plot is not None:
        from bmodel.plots.figures import picture_format

        picture_format(plot)
        paths.append(Path(plot))
    for path in paths:
        check_output(path, inputs)
    return paths


def save_outputs(result: Any, output: AnyPath | None, plot: AnyPath | None) -> None:
    if output is not None:
        result.save(output)
    if plot is not None:
        result.plot().save(plot)
