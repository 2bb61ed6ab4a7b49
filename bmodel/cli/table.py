"""The commands of the shell: its own, and the analyses that it shares with the REPL.

To add one, declare it here and write `handler(options)`, which returns the exit status.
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
)
from bmodel.commands.options import (
    APPROXIMATE_DRAWS,
    APPROXIMATING,
    DIALECT,
    EXPLANATION_FORMAT,
    INITS,
    PLANNING,
    SAMPLING,
)
from bmodel.commands.records import Arity, Command, Option, Subject
from bmodel.commands.table import ANALYSES, LEVEL, SETS_FILE, SUMMARY_FILE


def _file(name: str, metavar: str, meaning: str) -> Option:
    """The file that a command works on."""
    return Option(name, INPUT_FILE, meaning, required=True, metavar=metavar, positional=True)


def _expressions(meaning: str) -> Option:
    return Option("expressions", EXPRESSION, meaning, [], Arity.LIST, positional=True)


_MODEL = _file("model", "MODEL", "the model file")
_MODEL_OR_FIT = _file("model", "FILE", "a model to sample, or a saved fit (.nc)")
_DATA = (
    Option("data", INPUT_FILE, "a data file, or a value such as N=20", [], Arity.REPEATED),
    DIALECT,
)
_SCHEDULER = Option(
    "scheduler", TEXT, "send the work to the Dask cluster at this address", metavar="ADDRESS"
)
_FORMAT = Option(
    "format",
    one_of(("table", "json", "csv", "markdown", "latex")),
    "how to print the result",
    "table",
)
_SETS_FORMAT = replace(_FORMAT, kind=one_of(("table", "json")))  # data sets are not one table
_RESULTS = (
    _FORMAT,
    LEVEL,
    SUMMARY_FILE,
    Option("query", EXPRESSION, 'a question such as "Pr(theta < 0.1)"', [], Arity.REPEATED),
    Option(
        "output",
        OUTPUT_FILE,
        "save the fit as FILE.nc, or the draws as FILE.csv or as CODA files (NAMECODA)",
        [],
        Arity.REPEATED,
    ),
    Option(
        "report",
        OUTPUT_FILE,
        "write one page with the results, plots and model",
        metavar="FILE.html",
    ),
    pictures.REPORT_TITLE,
)
# The options that stand in for what the REPL has in its session.
_SUBJECT_OPTIONS = {
    Subject.PRIOR: (_MODEL, *_DATA),
    Subject.FIT: (_MODEL_OR_FIT, *_DATA, *SAMPLING, _SCHEDULER),
    Subject.REFITS: (_MODEL, *_DATA, _SCHEDULER),
    Subject.CANDIDATES: (*_DATA, _SCHEDULER),
}


def shell_options(command: Command) -> list[Option]:
    """All that a command takes in a shell. For an analysis, that includes its subject."""
    if command.subject is None:
        return list(command.inputs)
    options = {option.name: option for option in _SUBJECT_OPTIONS[command.subject]}
    for option in (*command.inputs, _SETS_FORMAT if SETS_FILE in command.inputs else _FORMAT):
        # With no session to fall back on, the files of an analysis must be named.
        options[option.name] = replace(option, required=True) if option.positional else option
    return list(options.values())


REPL = Command(
    "repl",
    "build a model line by line (the default)",
    "bmodel.cli.repl:repl",
    (replace(_MODEL, meaning="a model file to start from", required=False), *_DATA),
)
COMMANDS = (
    Command(
        "run",
        "sample the posterior and summarise it",
        "bmodel.cli.run:run",
        (
            _MODEL,
            *_DATA,
            *SAMPLING,
            _SCHEDULER,
            *_RESULTS,
            Option("resume", SWITCH, "carry on from the checkpoint beside the --output"),
        ),
    ),
    Command(
        "approximate",
        "draw from the normal approximation, reweighted by importance",
        "bmodel.cli.run:approximate",
        (_MODEL, *_DATA, APPROXIMATE_DRAWS, *APPROXIMATING, *_RESULTS),
    ),
    Command(
        "summary",
        "summarise or query a saved fit",
        "bmodel.cli.saved:summary",
        (
            _file("fit", "FIT.nc", "written by run --output"),
            _expressions("what to show (default: what is monitored)"),
            *_RESULTS,
        ),
    ),
    Command(
        "plot",
        "draw a saved fit, or sample a model and draw that",
        "bmodel.cli.saved:plot",
        (
            Option(
                "kind",
                TEXT,
                pictures.KINDS,
                required=True,
                metavar="KIND",
                positional=True,
            ),
            _MODEL_OR_FIT,
            _expressions("what to draw (default: what is monitored, or observed)"),
            Option("output", OUTPUT_FILE, "a .png, .svg or .pdf file", required=True),
            *pictures.PLOTTING,
            *_DATA,
            *SAMPLING,
            _SCHEDULER,
        ),
    ),
    *ANALYSES,
    Command(
        "check",
        "find the mistakes in a model and its data",
        "bmodel.cli.inspecting:check",
        (_MODEL, *_DATA, INITS, _FORMAT),
    ),
    Command(
        "format",
        "lay model files out in one style, in place",
        "bmodel.cli.formatting:format_files",
        (
            replace(_file("files", "FILE", "a model, or - for standard input"), arity=Arity.LIST),
            Option("check", SWITCH, "change nothing, and fail if a file would change"),
        ),
    ),
    Command(
        "explain",
        "derive each full conditional, and show which update each node gets",
        "bmodel.cli.inspecting:explain",
        (_MODEL, *_DATA, *PLANNING, EXPLANATION_FORMAT),
    ),
    Command(
        "graph",
        "draw the model with its plates",
        "bmodel.cli.inspecting:graph",
        (
            _MODEL,
            *_DATA,
            Option("output", OUTPUT_FILE, "a .svg, .png, .pdf or .dot file (default: print DOT)"),
            Option("no_constants", SWITCH, "leave the fixed inputs out"),
        ),
    ),
    Command(
        "lsp",
        "serve an editor by the Language Server Protocol",
        "bmodel.cli.language_server:serve",
        (Option("stdio", SWITCH, "use standard input and output, as it does anyway"),),
    ),
    REPL,
    Command(
        "script",
        "run a JAGS script",
        "bmodel.cli.script.interpreter:run_script",
        (_file("script", "FILE", "the script, such as run.cmd"),),
    ),
)
