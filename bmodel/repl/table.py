"""The commands of the REPL: its own, and the analyses that it shares with the shell.

To add one, declare it here and write `handler(session, **given)`, whose result is shown. This
module imports nothing heavy, so that the prompt can appear at once.
"""

from dataclasses import replace

from bmodel.commands import pictures
from bmodel.commands.kinds import (
    EXPRESSION,
    INPUT_FILE,
    OUTPUT_FILE,
    SWITCH,
    TEXT,
    one_of,
    whole_number,
)
from bmodel.commands.options import (
    APPROXIMATE_DRAWS,
    APPROXIMATING,
    DIALECT,
    DRAWS,
    EXPLANATION_FORMAT,
    SAMPLING,
)
from bmodel.commands.records import Arity, Command, Option
from bmodel.commands.table import ANALYSES, LEVEL, TABLE_FILE

SETTABLE = (*SAMPLING, DIALECT)  # the options that `set` keeps

_EXPRESSIONS = Option(
    "texts", EXPRESSION, "what to show (default: what is monitored)", arity=Arity.REPEATED
)


def _own(name: str, summary: str, handler: str, *operands: Option) -> Command:
    return Command(name, summary, f"bmodel.repl.handlers.{handler}", operands=operands)


GRID_POINTS = Option("points", whole_number(1), "the number of points along each axis", 200)
TOPIC = Option("topic", TEXT, "a command, a question, a distribution or a function")
TABLE = (
    _own("show", "the model so far, and what it still needs", "editing:show"),
    _own(
        "data",
        "list the data, or add those in files",
        "storage:data",
        Option("sources", INPUT_FILE, "data files", arity=Arity.LIST),
    ),
    _own(
        "remove",
        "drop relations, definitions or data",
        "editing:remove",
        Option(
            "targets",
            TEXT,
            "a name. remove data y keeps the relations for y",
            required=True,
            metavar="[data] NAME...",
        ),
    ),
    _own("undo", "take back the last change", "editing:undo"),
    _own("reset", "start again with no model and no data", "editing:reset"),
    _own(
        "load",
        "replace the model with a file's, or a saved fit's",
        "storage:load",
        Option(
            "names",
            INPUT_FILE,
            "a model file, and any files of data",
            arity=Arity.LIST,
            required=True,
        ),
    ),
    _own(
        "save",
        "write the model and its data, the fit or the draws",
        "storage:save",
        Option(
            "file",
            OUTPUT_FILE,
            "a file: .bmodel for the model and its data, .nc for the fit, or .csv for the draws",
            required=True,
        ),
    ),
    Command(
        "sample",
        "draw from the posterior",
        "bmodel.repl.handlers.sampling:sample",
        options=SAMPLING,
        operands=(DRAWS,),
    ),
    Command(
        "approximate",
        "draw from the normal approximation instead",
        "bmodel.repl.handlers.sampling:approximate",
        options=(APPROXIMATE_DRAWS, *APPROXIMATING),
        operands=(APPROXIMATE_DRAWS,),
    ),
    _own(
        "extend",
        "add draws to each chain",
        "sampling:extend",
        Option("draws", DRAWS.kind, "how many to add (default: as many again)"),
    ),
    Command(
        "summary",
        "means, intervals and diagnostics",
        "bmodel.repl.handlers.sampling:summary",
        options=(LEVEL, TABLE_FILE),
        operands=(_EXPRESSIONS,),
    ),
    _own("plot", "draw posterior distributions", "sampling:plot", _EXPRESSIONS),
    _own("trace", "draw each chain's path", "sampling:trace", _EXPRESSIONS),
    Command(
        "figure",
        "a picture: intervals, replicates, curve, residuals, grid...",
        "bmodel.repl.handlers.figures:figure",
        options=tuple(
            replace(each, kind=one_of(("yes", "no"))) if each.kind is SWITCH else each
            for each in pictures.PLOTTING
        ),
        operands=(
            Option(
                "argument",
                TEXT,
                "what to draw, and a .png, .svg or .pdf file",
                metavar="KIND [EXPR, ...] [FILE]",
            ),
        ),
        notes=f"The kinds are {pictures.KINDS}.",
    ),
    Command(
        "report",
        "write a web page on the fit",
        "bmodel.repl.handlers.figures:report",
        options=(pictures.REPORT_TITLE,),
        operands=(Option("file", OUTPUT_FILE, "an .html file", required=True),),
    ),
    _own("exact", "the posterior in closed form, or why there is none", "asking:exact"),
    _own("grid", "draw the posterior of one or two unknowns", "asking:grid", GRID_POINTS),
    _own(
        "explain",
        "each full conditional, and how each node is updated",
        "asking:explain",
        EXPLANATION_FORMAT,
    ),
    _own(
        "graph",
        "the model as DOT, or a picture",
        "asking:graph",
        Option("file", OUTPUT_FILE, "a .svg, .png, .pdf or .dot file (default: print DOT)"),
    ),
    *ANALYSES,
    Command(
        "set",
        "list or keep options, such as seed=1",
        "bmodel.repl.handlers.sampling:set_options",
        options=SETTABLE,
        operands=(DRAWS,),
        notes="With no value, as in seed=, an option is unset.",
    ),
    _own(
        "help",
        "on a command, question, distribution or function; also ?NAME",
        "help:help_on",
        TOPIC,
    ),
    _own("quit", "leave; also exit, or Ctrl-D", "editing:leave"),
)
COMMANDS = {command.name: command for command in TABLE}
COMMANDS |= {"exit": COMMANDS["quit"], "summarise": COMMANDS["summary"]}
COMMANDS["optimise"] = COMMANDS["optimize"]
