"""Commands that need matplotlib."""

import re

from bmodel.api.outputs.plotting import check_plot
from bmodel.api.outputs.report import check_report
from bmodel.grammar.errors import ModelError
from bmodel.plots.figures import Plot, picture_format
from bmodel.repl.arguments import check_writable, expressions, output_file
from bmodel.repl.conditioning import split_at_bar
from bmodel.repl.session import Session

ENDING = r"\.(?:png|svg|pdf|jpe?g)"
LAST_FILE = re.compile(rf"""\s(?:(["']).+\1|\S+{ENDING})(?:\s+replace)?$""", re.I)


def figure(session: Session, argument: str) -> Plot | None:
    path = None
    if found := LAST_FILE.search(f" {argument}"):
        (path, replacing), argument = output_file("figure", found[0]), argument[: found.start()]
        picture_format(path)
        check_writable([path], replacing)
    kind, _, rest = argument.strip().partition(" ")
    check_plot(session.model().bound, kind or "density", texts := expressions(rest))
    if any(split_at_bar(text)[1] for text in texts):
        hint = "plot and summary can. For or, write ||."
        raise ModelError("a figure cannot be drawn under a condition", hint=hint)
    if path is None and not session.host.pictures:
        hint = "End the line with a .png, .svg or .pdf file. plot and trace draw in text."
        raise ModelError("a terminal cannot show a figure", hint=hint)
    plot = session.fit().plot(kind or "density", *texts)
    if path is None:
        return plot
    plot.save(path)
    session.host.tell(f"wrote {path}")
    return None


def report(session: Session, argument: str) -> None:
    path, replacing = output_file("report", argument)
    check_report(path)
    check_writable([path], replacing)
    session.fit().report(path)
    session.host.tell(f"wrote {path}")
