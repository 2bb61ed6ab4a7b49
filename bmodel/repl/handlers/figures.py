"""Commands that need matplotlib."""

import re
from os.path import expanduser
from pathlib import Path
from typing import Any

from bmodel.api.outputs.plotting.fit_plots import check_plot, plot_of
from bmodel.api.outputs.plotting.requests import Request
from bmodel.api.outputs.report import check_report
from bmodel.commands.pictures import plot_keywords
from bmodel.grammar.errors import Code, ModelError
from bmodel.plots.figures import Plot, picture_format
from bmodel.repl.arguments import expressions, words
from bmodel.repl.handlers.conditioning import split_at_bar
from bmodel.repl.handlers.overwriting import check_writable
from bmodel.repl.session import Session

# A file ends the line if it is in quotes or has a picture's ending. Otherwise it is an expression.
_FINAL_FILE = re.compile(
    r"""(?:^|\s)(?P<file>(["']).+\2|\S+\.(?:png|svg|pdf|jpe?g))(?P<replace>\s+replace)?$""", re.I
)


def figure(session: Session, argument: str = "", **options: Any) -> Plot | None:
    path = None
    if found := _FINAL_FILE.search(argument):
        path = Path(expanduser(" ".join(words(found["file"]))))
        picture_format(path)
        check_writable([path], replacing=bool(found["replace"]))
        argument = argument[: found.start()]
    kind, _, rest = argument.strip().partition(" ")
    texts = expressions(rest)
    keywords = plot_keywords(options) | {"sort": options.get("sort") == "yes"}
    request = Request.of(kind or "density", texts, keywords)
    check_plot(session.model().record, request)
    if any(split_at_bar(text)[1] for text in texts):
        raise ModelError(
            "a figure cannot be drawn under a condition",
            hint="plot and summary can. For or, write ||.",
            code=Code.UNSUPPORTED,
        )
    if path is None and not session.host.pictures:
        hint = "End the line with a .png, .svg or .pdf file. plot and trace draw in text."
        raise ModelError("a terminal cannot show a figure", hint=hint, code=Code.UNSUPPORTED)
    plot = plot_of(session.fit().record, request)
    if path is None:
        return plot
    plot.save(path)
    session.host.tell(f"wrote {path}")
    return None


def report(session: Session, file: str, replacing: bool = False, title: str | None = None) -> None:
    path = Path(file)
    check_report(path)
    check_writable([path], replacing)
    session.fit().report(path, title=title)
    session.host.tell(f"wrote {path}")
