"""A picture of a model."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.explain.diagram import PlateDiagram, dot_of, plate_diagram
from bmodel.files import atomic_write
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError

PICTURE_FORMATS = ("svg", "png", "pdf")
TEXT_FORMATS = ("dot", "gv")
MOST_SECONDS = 60  # for Graphviz


@dataclass(frozen=True, repr=False)
class Diagram:
    """A model's graph, with its plates. Graphviz's `dot` program draws it, or else matplotlib."""

    parts: PlateDiagram

    @property
    def dot(self) -> str:
        """Its text in Graphviz's language."""
        return dot_of(self.parts)

    def __repr__(self) -> str:
        return self.dot

    def picture(self, format: str = "svg") -> bytes:
        """The contents of a file in one of `PICTURE_FORMATS`."""
        if format not in PICTURE_FORMATS:
            message = f"a picture can be {', '.join(PICTURE_FORMATS)}, but not {format!r}"
            raise ModelError(message, code=Code.OPTION)
        program = shutil.which("dot")
        if program is None:
            from bmodel.plots.plates import plates_plot

            return plates_plot(self.parts).picture(format)
        try:
            done = subprocess.run(
                [program, f"-T{format}"],
                input=self.dot.encode(),
                capture_output=True,
                timeout=MOST_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise _graphviz_failed(str(error)) from None
        if done.returncode:
            raise _graphviz_failed(done.stderr.decode(errors="replace").strip())
        return done.stdout

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it in the format that the name's ending chooses."""
        format = Path(path).suffix.lower().removeprefix(".")
        if format not in (*PICTURE_FORMATS, *TEXT_FORMATS):
            message = f"cannot tell which format to write from the name {path}"
            raise ModelError(message, hint="End it in .svg, .png, .pdf or .dot.", code=Code.FILE)
        content = f"{self.dot}\n".encode() if format in TEXT_FORMATS else self.picture(format)
        with atomic_write(path) as draft:
            draft.write_bytes(content)

    def _repr_svg_(self) -> str | None:
        try:
            return self.picture().decode()
        except ModelError:  # a notebook then shows its text
            return None


def _graphviz_failed(reason: str) -> ModelError:
    return ModelError(f"Graphviz did not draw the model: {reason}", code=Code.ENVIRONMENT)


def diagram_of(program: tree.Program, data: Mapping[str, Datum], constants: bool = True) -> Diagram:
    """A program's diagram. The data only say which nodes are observed, so there may be none."""
    observed = [name for name, datum in data.items() if not np.isnan(datum.values).all()]
    return Diagram(plate_diagram(program, observed, constants))
