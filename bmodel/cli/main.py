"""Arguments, dispatch and exit status."""

import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TextIO

from bmodel.cli.arguments import parsed
from bmodel.cli.spelling import as_flag
from bmodel.grammar.errors import ModelError

DONE, MISTAKE, UNCONVERGED, INTERRUPTED, PIPE_CLOSED = 0, 1, 3, 130, 141


class CompileNotice(logging.Handler):
    told = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self.told:
            self.told = True
            print(
                "Compiling the samplers that this model needs. This happens once.", file=sys.stderr
            )


def discard(stream: TextIO) -> None:
    """Drop what a stream cannot write, which Python would else try again as it exits."""
    try:
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def main(argv: Sequence[str] | None = None) -> int:
    # Chains are the threads here. A BLAS pool would only spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        getattr(stream, "reconfigure", dict)(errors="backslashreplace")
    options = parsed(argv)
    log, notice = logging.getLogger("bmodel.compile"), CompileNotice()
    log.setLevel(logging.INFO)
    log.addHandler(notice)
    try:
        module, function = options.command.split(":")
        status: int = getattr(import_module(f"bmodel.cli.{module}"), function)(options)
        sys.stdout.flush()
        return status
    except ModelError as error:
        print(f"error: {error.render(as_flag)}", file=sys.stderr)
        return getattr(error, "status", MISTAKE)
    except MemoryError:
        print("error: this machine has too little memory for the model", file=sys.stderr)
        return MISTAKE
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        discard(sys.stdout)
        return PIPE_CLOSED
    except OSError as error:  # such as standard output on a full disk
        discard(sys.stdout)
        place = error.filename or "input or output failed"
        print(f"error: {place}: {error.strerror or error}", file=sys.stderr)
        return MISTAKE
    finally:
        log.removeHandler(notice)
