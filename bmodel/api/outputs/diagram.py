"""A picture of a model."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bmodel.dsl.binding.data import Datum
from bmodel.dsl.explain.diagram import dot_of
from bmodel.files import atomic_write
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError

PICTURE_FORMATS = ("svg", "png", "pdf")
TEXT_FORMATS = ("dot", "gv")
MOST_SECONDS = 60  # for Graphviz


@dataclass(frozen=True, repr=False)
class Diagram:
    """A model's graph, with its plates. Pictures of it need Graphviz's `dot` program."""

    dot: str  # its text in Graphviz's language

    def __repr__(self) -> str:
        return self.dot

    def picture(self, format: str = "svg") -> bytes:
        """The contents of a file in one of `PICTURE_FORMATS`."""
        if format not in PICTURE_FORMATS:
            message = f"a picture can be {', '.join(PICTURE_FORMATS)}, but not {format!r}"
            raise ModelError(message, code=Code.OPTION)
        program = shutil.which("dot")
        if program is None:
            raise ModelError(
                "a picture needs Graphviz, and its dot program was not found",
                hint="Install it with apt, brew or conda: the package is called graphviz.\n"
                "A file that ends in .dot needs no program.",
                code=Code.ENVIRONMENT,
            )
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
        return self.picture().decode() if shutil.which("dot") else None


def _graphviz_failed(reason: str) -> ModelError:
    return ModelError(f"Graphviz did not draw the model: {reason}", code=Code.ENVIRONMENT)


def diagram_of(program: tree.Program, data: Mapping[str, Datum], constants: bool = True) -> Diagram:
    """A program's diagram. The data only say which nodes are observed, so there may be none."""
    observed = [name for name, datum in data.items() if not np.isnan(datum.values).all()]
    return Diagram(dot_of(program, observed, constants))
