"""The table of commands. It imports nothing heavy, so the prompt can appear at once.

To add one, add a line here and write `handler(session, argument)`. What that returns is shown.
"""

from bmodel.repl.analysis_commands import ANALYSES
from bmodel.repl.command import Command

TABLE = (
    Command("show", "the model so far, and what it still needs", "editing:show"),
    Command("data [FILE...]", "list the data, or add those in files", "storage:data", "files"),
    Command("remove [data] NAME...", "drop relations, definitions or data", "editing:remove"),
    Command("undo", "take back the last change", "editing:undo"),
    Command("reset", "start again with no model and no data", "editing:reset"),
    Command(
        "load MODEL [DATA...]",
        "replace the model with a file's, or a saved fit's",
        "storage:load",
        "files",
    ),
    Command(
        "save FILE [replace]",
        "write the model and its data; to a .nc the fit, to a .csv the draws",
        "storage:save",
        "files",
    ),
    Command(
        "sample [DRAWS] [OPTION=VALUE...]", "draw from the posterior", "sampling:sample", "options"
    ),
    Command(
        "extend [DRAWS]", "add draws to each chain: by default, as many again", "sampling:extend"
    ),
    Command("summary [EXPRESSION, ...]", "means, intervals and diagnostics", "sampling:summary"),
    Command("plot [EXPRESSION, ...]", "draw posterior distributions", "sampling:plot"),
    Command("trace [EXPRESSION, ...]", "draw each chain's path", "sampling:trace"),
    Command(
        "figure KIND [EXPRESSION, ...] [FILE]",
        "a picture: trace, rank, density, intervals, pairs...",
        "pictures:figure",
    ),
    Command("report FILE [replace]", "write a web page on the fit", "pictures:report", "files"),
    Command("exact", "the posterior in closed form, or why there is none", "asking:exact"),
    Command(
        "explain [latex]", "each full conditional, and how each node is updated", "asking:explain"
    ),
    Command("graph [FILE] [replace]", "the model as DOT, or a picture", "asking:graph", "files"),
    *ANALYSES,
    Command(
        "set [OPTION=VALUE...]",
        "list or keep options, such as seed=1",
        "options:set_options",
        "options",
    ),
    Command(
        "help [NAME]",
        "on a command, distribution or function; also ?NAME",
        "helping:help_on",
        "topics",
    ),
    Command("quit", "leave; also exit, or Ctrl-D", "editing:leave"),
)
COMMANDS = {command.name: command for command in TABLE}
COMMANDS |= {"exit": COMMANDS["quit"], "summarise": COMMANDS["summary"]}
