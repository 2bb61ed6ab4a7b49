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
from bmodel.grammar.errors import ModelError

PICTURES, TEXTS = ("svg", "png", "pdf"), ("dot", "gv")
SECONDS = 60


@dataclass(frozen=True, repr=False)
class Diagram:
    """`dot` is its text in Graphviz's language. Pictures need Graphviz's `dot` program."""

    dot: str

    def __repr__(self) -> str:
        return self.dot

    def picture(self, format: str = "svg") -> bytes:
        if format not in PICTURES:
            raise ModelError(f"a picture can be {', '.join(PICTURES)}, but not {format!r}")
        if (program := shutil.which("dot")) is None:
            hint = (
                "Install it with apt, brew or conda: the package is called graphviz.\n"
                "A file that ends in .dot needs no program."
            )
            raise ModelError(
                "a picture needs Graphviz, and its dot program was not found", hint=hint
            )
        try:
            done = subprocess.run(
                [program, f"-T{format}"],
                input=self.dot.encode(),
                capture_output=True,
                timeout=SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ModelError(f"Graphviz did not draw the model: {error}") from None
        if done.returncode:
            raise ModelError(
                f"Graphviz did not draw the model: {done.stderr.decode(errors='replace').strip()}"
            )
        return done.stdout

    def save(self, path: str | os.PathLike[str]) -> None:
        """The name's ending chooses the format."""
        format = Path(path).suffix.lower().removeprefix(".")
        if format not in (*PICTURES, *TEXTS):
            hint = "End it in .svg, .png, .pdf or .dot."
            raise ModelError(f"cannot tell which format to write from the name {path}", hint=hint)
        content = f"{self.dot}\n".encode() if format in TEXTS else self.picture(format)
        with atomic_write(path) as draft:
            draft.write_bytes(content)

    def _repr_svg_(self) -> str | None:
        return self.picture().decode() if shutil.which("dot") else None


def diagram_of(program: tree.Program, data: Mapping[str, Datum], constants: bool = True) -> Diagram:
    """The data only say which nodes are observed, so there may be none."""
    observed = [name for name, datum in data.items() if not np.isnan(datum.values).all()]
    return Diagram(dot_of(program, observed, constants))
