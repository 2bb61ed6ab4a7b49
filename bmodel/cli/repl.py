"""`bmodel repl`, and plain `bmodel`"""

import shutil
import sys
from argparse import Namespace
from dataclasses import replace
from io import TextIOWrapper
from typing import TYPE_CHECKING

from bmodel.cli.status import DONE, MISTAKE

if TYPE_CHECKING:  # it would load the engine before the prompt
    from bmodel.repl.session import Session

_NARROWEST_PLOT = 24  # columns
_WIDEST_PLOT = 80
_PLOT_MARGIN = 8  # for a label that overhangs the axis


def _start_session(options: Namespace) -> "Session":
    """Load the engine, and any model and data that the command names."""
    from bmodel.repl import running  # noqa: F401  # all that the first line will need
    from bmodel.repl.handlers.storage import add_data, load_model
    from bmodel.repl.session import Host, Session
    from bmodel.repl.text_plots import Canvas

    def canvas() -> Canvas:
        room = shutil.get_terminal_size().columns - _PLOT_MARGIN
        width = min(max(room, _NARROWEST_PLOT), _WIDEST_PLOT)
        return Canvas(width, unicode="utf" in (sys.stdout.encoding or "").lower())

    session = Session(Host(canvas=canvas, progress=True))
    if options.model:
        load_model(session, options.model, options.data)
    elif options.data:
        add_data(session, options.data)
    if options.dialect:
        session.change(session.staged(replace(session.state, dialect=options.dialect)))
    return session


def repl(options: Namespace) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        from bmodel.repl.running import run_lines

        if isinstance(sys.stdin, TextIOWrapper):
            sys.stdin.reconfigure(encoding="utf-8-sig", errors="replace")
        return DONE if run_lines(_start_session(options), sys.stdin) else MISTAKE
    from bmodel.repl.prompt.terminal import Loader, interact

    if options.model or options.data:  # a mistake in the files should end the command
        session = _start_session(options)
        interact(Loader(lambda: session))
    else:
        interact(Loader(lambda: _start_session(options)))
    return DONE
