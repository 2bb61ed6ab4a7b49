"""The entry point: it runs one command, and turns what goes wrong into an exit status."""

import gc
import logging
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from io import TextIOWrapper
from typing import TextIO

from bmodel.cli.console import print_json, tell, tell_errors, wants_json
from bmodel.cli.parser import parse_arguments
from bmodel.cli.status import INTERRUPTED, MISTAKE, PIPE_CLOSED
from bmodel.grammar.errors import Code, ModelError


class _CompileNotice(logging.Handler):
    """Says, once, why the first run of a model is slow."""

    told = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.told:
            self.told = True
            tell("Compiling the samplers that this model needs. This happens once.")


@contextmanager
def _telling_of_compilation() -> Iterator[None]:
    log = logging.getLogger("bmodel.compile")
    log.setLevel(logging.INFO)
    notice = _CompileNotice()
    log.addHandler(notice)
    try:
        yield
    finally:
        log.removeHandler(notice)


def _discard_unwritten(stream: TextIO) -> None:
    """Drop what a stream cannot write, which Python would else try again as it exits."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _report(error: ModelError, options: Namespace) -> int:
    """Print a mistake that left no result, and return its exit status."""
    tell_errors([error])
    if wants_json(options):
        print_json({}, [error])
    return getattr(error, "status", MISTAKE)


@contextmanager
def _making_lasting_objects() -> Iterator[None]:
    """Keep the garbage collector off all that exists by the end of the block, even at exit.

    Modules are never garbage, and searching them again and again is a fifth of a short run.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _load_handler(options: Namespace) -> Callable[[Namespace], int]:
    """The function that runs the command. Importing it loads most of what it needs."""
    if options.command.subject is not None:
        from bmodel.cli.analysis import run_analysis

        return run_analysis
    handler: Callable[[Namespace], int] = options.command.load_handler()
    return handler


def _run_command(options: Namespace, owns_process: bool) -> int:
    with _making_lasting_objects() if owns_process else nullcontext():
        handler = _load_handler(options)
    try:
        return handler(options)
    except ModelError as error:
        return _report(error, options)
    except MemoryError:
        message = "this machine has too little memory for the model"
        return _report(ModelError(message, code=Code.LIMIT), options)


def main(argv: Sequence[str] | None = None) -> int:
    """Run `bmodel` with these arguments, or else the process's, and return the exit status."""
    # Chains are the threads here. A BLAS pool would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    options = parse_arguments(argv)
    try:
        with _telling_of_compilation():
            status = _run_command(options, owns_process=argv is None)
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        tell("interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        _discard_unwritten(sys.stdout)
        return PIPE_CLOSED
    except OSError as error:  # such as standard output on a full disk
        _discard_unwritten(sys.stdout)
        place = error.filename or "input or output failed"
        tell(f"error: {place}: {error.strerror or error}")
        return MISTAKE
