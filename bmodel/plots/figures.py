"""What all plots share: the style, plain labels, and the ways to show and save one."""

import io
import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bmodel.extras import extra
from bmodel.files import atomic_write
from bmodel.grammar.errors import Code, ModelError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999933", "#555555")
BLUE = COLOURS[0]
ORANGE = COLOURS[1]
RED = COLOURS[5]
GREY = "#999999"
INK = "#222222"
PANEL = (3.3, 2.2)  # inches
LONGEST_LABEL = 40  # characters
CSS_DPI = 96
# Without dates, the same plot makes the same file.
METADATA: dict[str, dict[str, None]] = {
    "png": {},
    "svg": {"Date": None},
    "pdf": {"CreationDate": None},
}
STYLE = {
    "text.parse_math": False,  # a label with two dollar signs is still text
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.limits": (-4, 6),
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.labelsize": 9,
    "figure.titlesize": 10,
    "font.size": 9,
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "svg.fonttype": "none",
    "svg.hashsalt": "bmodel",
}
NO_GLYPH = "matplotlib's font lacks some characters of the labels. An SVG file can show them"
STYLING = threading.RLock()  # matplotlib has one set of settings for all threads


@contextmanager
def _styled() -> Iterator[None]:
    with STYLING, extra("matplotlib", "plots").rc_context(STYLE):
        yield


def plain(text: str, most: int = LONGEST_LABEL) -> str:
    """A user's text on one line, cut in the middle, less the characters that SVG cannot hold."""
    text = re.sub("[\0-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]", " ", text)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}"


def picture_format(path: str | os.PathLike[str]) -> str:
    """The format that a name asks for. Call it before long work: it looks for matplotlib too."""
    if (format := Path(path).suffix.lower().removeprefix(".")) not in METADATA:
        message = f"cannot tell which format to write from the name {path}"
        raise ModelError(message, hint="End it in .png, .svg or .pdf.", code=Code.FILE)
    extra("matplotlib", "plots")
    return format


@dataclass(frozen=True, repr=False)
class Plot:
    """A picture that a notebook shows, and that can be saved."""

    figure: "Figure"  # matplotlib's, of which pyplot does not know

    @property
    def screen_width(self) -> int:
        """The width at which a browser should show it, in CSS pixels."""
        return round(CSS_DPI * self.figure.get_figwidth())

    def picture(self, format: str = "png", dpi: float = 150) -> bytes:
        """The contents of a file in this format."""
        if format not in METADATA:
            message = f"a picture can be {', '.join(METADATA)}, but not {format!r}"
            raise ModelError(message, code=Code.OPTION)
        content = io.BytesIO()
        with _styled(), warnings.catch_warnings(record=True) as caught:
            warnings.filterwarnings("always", "Glyph")
            self.figure.savefig(content, format=format, dpi=dpi, metadata=METADATA[format])
        for text in dict.fromkeys(re.sub("^Glyph.*", NO_GLYPH, str(x.message)) for x in caught):
            if text != NO_GLYPH or format != "svg":  # there the viewer's fonts draw the text
                warnings.warn(text, stacklevel=1)
        return content.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it in the format that the name's ending chooses: .png, .svg or .pdf."""
        content = self.picture(picture_format(path))
        with atomic_write(path) as draft:
            draft.write_bytes(content)

    def _repr_png_(self) -> tuple[bytes, dict[str, Any]]:
        return self.picture(dpi=2 * CSS_DPI), {"width": self.screen_width}

    def __repr__(self) -> str:
        return "<a plot: show it in a notebook, or save it as .png, .svg or .pdf>"


def columns_for(count: int) -> int:
    """How many of this many panels go side by side. Four make a square."""
    return 2 if count == 4 else 3


@contextmanager
def panels(
    count: int = 1, columns: int = 3, size: tuple[float, float] = PANEL
) -> Iterator[tuple[Plot, list["Axes"]]]:
    """A new plot and its axes, row by row, each of `size` inches. Draw inside the block."""
    columns = min(columns, count)
    rows = ceil(count / columns)
    with _styled():
        from matplotlib.figure import Figure

        figure = Figure((columns * size[0], rows * size[1]), layout="constrained")
        grid = figure.add_gridspec(rows, columns)
        yield Plot(figure), [figure.add_subplot(grid[place]) for place in range(count)]
