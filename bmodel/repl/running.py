"""Carrying out input, wherever it comes from."""

from collections.abc import Iterable

from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.repl.asking import ask
from bmodel.repl.entering import enter
from bmodel.repl.reading import Order, Values, pieces, read
from bmodel.repl.session import Session
from bmodel.repl.spelling import as_setting


def run(session: Session, text: str) -> None:
    result, session.interrupted = None, False
    match read(text, session):
        case Order(command, argument):
            result = command.load()(session, argument)
        case tree.Program() | Values() as statements:
            enter(session, statements)
        case question:
            result = ask(session, question)
    if result is not None:
        session.host.show(result)
    if session.interrupted:  # the draws were kept and shown, but no further line should run
        raise KeyboardInterrupt


def run_lines(session: Session, lines: Iterable[str]) -> bool:
    """Return whether all went well. A mistake ends the run, or later answers would mislead."""
    try:
        for text in pieces(lines, session):
            run(session, text)
            if session.ended:
                break
    except ModelError as error:
        session.host.tell(f"error: {error.render(as_setting)}")
    except MemoryError:
        session.host.tell("error: this machine has too little memory for that")
    else:
        return True
    return False
