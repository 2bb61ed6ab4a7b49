"""Carrying out input, wherever it comes from."""

from collections.abc import Iterable

from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.repl.arguments import parse_arguments
from bmodel.repl.handlers.asking import ask
from bmodel.repl.handlers.entering import enter
from bmodel.repl.handlers.naming import enter_or_name
from bmodel.repl.reading import CommandLine, RData, read, whole_inputs
from bmodel.repl.reminders import reminders
from bmodel.repl.session import Session
from bmodel.repl.spelling import as_setting


def _run_command(session: Session, line: CommandLine) -> object:
    command = line.command
    given = parse_arguments(command, line.argument, session)
    if command.subject is None:
        return command.load_handler()(session, **given)
    from bmodel.repl.handlers.analysis import run_analysis

    run_analysis(session, command, given)
    return None


def run(session: Session, text: str) -> None:
    """Carry out one whole input, and show its result."""
    session.interrupted = False
    result = None
    typed: list[tree.Syntax] = []
    match read(text, session):
        case CommandLine() as line:
            result = _run_command(session, line)
        case RData() as data:
            enter(session, data)
        case tree.Program() as program:
            enter_or_name(session, program)
            typed = [*program.data, *program.model]
        case question:
            result = ask(session, question)
            typed = [question]
    if result is not None:
        session.host.show(result)
    for note in reminders(typed, session.library):
        session.host.tell(note)
    if session.interrupted:  # the draws were kept and shown, but no further line should run
        raise KeyboardInterrupt


def run_lines(session: Session, lines: Iterable[str]) -> bool:
    """Return whether all went well. A mistake ends the run, or later answers would mislead."""
    try:
        for text in whole_inputs(lines, session):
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
