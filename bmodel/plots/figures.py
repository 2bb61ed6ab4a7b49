"""What all plots share: the style, plain labels, and the ways to show and save one."""

import io
import os
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import ceil
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from bmodel.extras import extra
from bmodel.files import atomic_write
from bmodel.grammar.errors import Code, ModelError
from bmodel.plots.looks import DEFAULT_DPI, Look, add_title, check_look, check_pixels

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999933", "#555555")
BLUE = COLOURS[0]
ORANGE = COLOURS[1]
RED = COLOURS[5]
LIGHT_BLUE = "#8ec3e6"
GREY = "#999999"
INK = "#222222"
PANEL = (3.3, 2.2)  # inches
DATA_PANEL = (3.5, 2.8)
LONE_PANEL = (5.6, 3.7)
LONGEST_LABEL = 40  # characters
LONGEST_TEXT = 500  # of a title or a note that the user gives
KEY_LETTERS = 14  # of a legend, that fit in an inch
KEY_MARK = 5  # the room for the mark beside a key, in letters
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
    dpi: float = DEFAULT_DPI

    def styled(self, **look: Unpack[Look]) -> "Plot":
        """The plot with a title, another size and so on. It changes the figure."""
        check_look(look)
        figure = self.figure
        with _styled():
            if size := look.get("size"):
                figure.set_size_inches(*size)
                self._add_legend()  # its columns depend on the width
            for key in ("xlabel", "ylabel"):
                if isinstance(text := look.get(key), str):
                    labelled = [axes for axes in figure.axes if getattr(axes, f"get_{key}")()]
                    for axes in labelled or figure.axes[-1:]:
                        axes.set(**{key: plain(text, LONGEST_TEXT)})
            if (note := look.get("note")) is not None:
                self._add_note(plain(note, LONGEST_TEXT))
            if title := look.get("title") or figure.get_suptitle():
                may_grow = not size and not figure.get_suptitle()
                add_title(figure, plain(title, LONGEST_TEXT), may_grow)
        return replace(self, dpi=look.get("dpi") or self.dpi)

    def add_key(self, note: str = "") -> None:
        """Add one legend for all the panels, and a note under them."""
        self._add_legend()
        if note:
            self._add_note(note)

    def _add_note(self, note: str) -> None:
        self.figure.supxlabel(note, color="#555555", wrap=True)

    def _add_legend(self) -> None:
        keys: dict[str, Any] = {}
        for axes in self.figure.axes:
            if not axes.get_legend():
                for handle, label in zip(*axes.get_legend_handles_labels(), strict=True):
                    keys.setdefault(label, handle)
        self.figure.legends.clear()
        if not 0 < len(keys) <= len(COLOURS):
            return
        letters = sum(len(label) + KEY_MARK for label in keys)
        rows = ceil(letters / (KEY_LETTERS * self.figure.get_figwidth()))
        legend = self.figure.legend(
            keys.values(),
            keys,
            loc="outside upper center",
            ncols=ceil(len(keys) / rows),
            handlelength=1.6,
            columnspacing=1.0,
            handletextpad=0.4,
            fontsize=8,
        )
        # What is faint among many must show alone, yet a thin line must not look like a thick one.
        for line in legend.get_lines():
            if line.get_linewidth() < 1:
                line.set(linewidth=1.3, alpha=1)
            line.set_rasterized(False)
            line.set(markersize=max(line.get_markersize(), 5), markeredgewidth=1.2)

    def lay_out_like(self, pattern: "Plot") -> None:
        """Fix its panels where those of another plot lie, or where its own do."""
        if layout := pattern.figure.get_layout_engine():
            with _styled(), warnings.catch_warnings(action="ignore"):  # saving warns of the same
                layout.execute(pattern.figure)
        for axes, other in zip(self.figure.axes, pattern.figure.axes, strict=True):
            axes.set_position(other.get_position())
        self.figure.set_layout_engine(None)

    @property
    def screen_width(self) -> int:
        """The width at which a browser should show it, in CSS pixels."""
        return round(CSS_DPI * self.figure.get_figwidth())

    def picture(self, format: str = "png", dpi: float | None = None) -> bytes:
        """The contents of a file in this format."""
        if format not in METADATA:
            message = f"a picture can be {', '.join(METADATA)}, but not {format!r}"
            raise ModelError(message, code=Code.OPTION)
        dpi = dpi or self.dpi
        check_pixels((self.figure.get_figwidth(), self.figure.get_figheight()), dpi)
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


@contextmanager
def data_panels(titles: Sequence[str]) -> Iterator[tuple[Plot, list["Axes"]]]:
    """As `panels`, with these titles, and room enough to show single observations."""
    size = LONE_PANEL if len(titles) == 1 else DATA_PANEL
    with panels(len(titles), columns_for(len(titles)), size) as (plot, all_axes):
        for axes, title in zip(all_axes, titles, strict=True):
            axes.set_title(plain(title))
        yield plot, all_axes
