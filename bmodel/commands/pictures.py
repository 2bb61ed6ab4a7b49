"""The options of a picture, which are the keywords of the `plot` methods."""

from dataclasses import replace
from typing import Any

from bmodel.commands.kinds import (
    ASSIGNMENT,
    EXPRESSION,
    INCHES,
    NUMBER,
    PHRASE,
    SWITCH,
    TEXT,
    whole_number,
)
from bmodel.commands.records import Arity, Option, Values

KINDS = (
    "trace, rank, density, autocorrelation, intervals, shrinkage, pairs, grid; "
    "replicates, rootogram, curve, fitted, residuals, calibration, pit or pareto"
)
TITLE = Option("title", PHRASE, "a title for the picture")
REPORT_TITLE = replace(TITLE, meaning="a title for the report")
_SIZE = Option("size", INCHES, "the picture's width and height in inches, such as 6x4")
_DPI = Option("dpi", NUMBER, "the picture's dots per inch (default: 150)")
# For the picture of an analysis. In the REPL, `size=` there sets a constant of the model.
LOOK = (TITLE, replace(_SIZE, name="plot_size", flag="--size"), _DPI)
PLOTTING = (
    Option("x", TEXT, "the covariate to draw along", metavar="EXPR"),
    Option("by", TEXT, "draw the groups of these data apart", metavar="EXPR"),
    Option("fresh", EXPRESSION, "an unknown to draw anew in replicates", arity=Arity.REPEATED),
    Option("most", whole_number(1), "draw up to N scalars or panels"),
    Option("sort", SWITCH, "order intervals by their medians"),
    Option(
        "labels",
        ASSIGNMENT,
        "what to show for a name, such as b[1]=Age",
        arity=Arity.REPEATED,
        metavar="NAME=TEXT",
        flag="--label",
    ),
    Option("level", NUMBER, "the probability in intervals and bands (default: 0.95)"),
    Option("reference", NUMBER, "where intervals have their line (default: 0)"),
    TITLE,
    Option("xlabel", PHRASE, "the words under the horizontal axis"),
    Option("ylabel", PHRASE, "the words beside the vertical axis"),
    Option("note", PHRASE, "the remark under the picture"),
    _SIZE,
    _DPI,
)


def plot_keywords(values: Values) -> dict[str, Any]:
    """The keywords of `Fit.plot`, from the values of `PLOTTING`."""
    keywords = {option.name: values.get(option.name) for option in PLOTTING}
    return keywords | {"labels": dict(keywords["labels"] or ()) or None}


def look_keywords(values: Values) -> dict[str, Any]:
    """The keywords of a result's `plot`, from the values of `LOOK`."""
    return {option.name.removeprefix("plot_"): values.get(option.name) for option in LOOK}
