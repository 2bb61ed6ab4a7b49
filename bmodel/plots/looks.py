"""What a user may set on any plot: its words, its size and its resolution."""

from collections.abc import Mapping
from math import prod
from numbers import Real
from textwrap import wrap
from typing import TYPE_CHECKING, Any, TypedDict

from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean

if TYPE_CHECKING:
    from matplotlib.figure import Figure

DEFAULT_DPI = 150
INCHES = (1, 100)  # the least and the most for a side
DOTS_PER_INCH = (10, 2400)
MOST_PIXELS = 100_000_000
TITLE_POINTS = 11
TITLE_LINE = 0.22  # inches
TITLE_LETTERS = 10  # that fit in an inch
TITLE_MARGIN = 0.06  # inches


class Look(TypedDict, total=False):
    """The keywords of every `plot` method. None leaves a thing as it is."""

    title: str | None
    xlabel: str | None
    ylabel: str | None
    note: str | None  # the remark under the panels, which "" removes
    size: tuple[float, float] | None  # the width and the height, in inches
    dpi: float | None  # of a PNG file, and of the dense parts of an SVG or a PDF


def _is_within(value: object, limits: tuple[float, float]) -> bool:
    return isinstance(value, Real) and limits[0] <= float(value) <= limits[1]


def check_look(look: Mapping[str, Any]) -> None:
    """Raise for a keyword or a value that `Look` does not allow."""
    known = list(Look.__annotations__)
    for key, value in look.items():
        if key not in known:
            message = f"this plot has no option {key}.{did_you_mean(key, known)}"
            raise ModelError(message, code=Code.OPTION)
        if value is None:
            continue
        if key == "size":
            is_pair = isinstance(value, tuple | list) and len(value) == 2
            is_valid = is_pair and all(_is_within(side, INCHES) for side in value)
            expected = "a width and a height, each from {} to {} inches".format(*INCHES)
        elif key == "dpi":
            is_valid = _is_within(value, DOTS_PER_INCH)
            expected = "a number from {} to {:,}".format(*DOTS_PER_INCH)
        else:
            is_valid = isinstance(value, str)
            expected = "text"
        if not is_valid:
            raise ModelError(f"{key} must be {expected}, not {value!r}", code=Code.OPTION)
    if look.get("size"):
        check_pixels(look["size"], look.get("dpi") or DEFAULT_DPI)


def check_pixels(size: tuple[float, float], dpi: float) -> None:
    if prod(size) * dpi**2 > MOST_PIXELS:
        message = f"the picture would have more than the limit of {MOST_PIXELS:,} pixels"
        raise ModelError(message, hint="Lower its size or its dpi.", code=Code.LIMIT)


def add_title(figure: "Figure", title: str, may_grow: bool) -> None:
    """Put a title in a strip of its own. matplotlib's layout would print it over the legend."""
    width, height = figure.get_size_inches()
    lines = wrap(title, int(TITLE_LETTERS * width))
    strip = TITLE_LINE * len(lines) + TITLE_MARGIN
    if may_grow:
        height += strip
        figure.set_figheight(height)
    top = 1 - TITLE_MARGIN / height
    heading = figure.suptitle("\n".join(lines), y=top, fontsize=TITLE_POINTS, fontweight="bold")
    heading.set_in_layout(False)
    below = 1 - strip / height
    for legend in figure.legends:  # the layout makes no room for one that has been moved
        legend.set_bbox_to_anchor((0, 0, 1, below), figure.transFigure)
        below -= (legend.get_window_extent().height / figure.dpi + TITLE_MARGIN) / height
    figure.set_layout_engine("constrained", rect=(0, 0, 1, max(below, 0.3)))
