"""bmodel in a process of its own."""

import subprocess
import sys
import time

# A background job inherits a SIGINT that is ignored, which no user at a terminal has.
SCRIPT = """
import signal, sys, bmodel.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.exit(bmodel.cli.main())
"""
COMMAND = [sys.executable, "-c", SCRIPT]
PATIENCE = 120  # seconds, after which a test fails instead of hanging


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def finish(process):
    """Wait for its end, and return its status, output and errors."""
    try:
        out, err = process.communicate(timeout=PATIENCE)
    finally:
        process.kill()
    return process.returncode, out, err


def wait_for(condition, process=None):
    """Wait until the condition holds. If it never does, the process is not left running."""
    deadline = time.monotonic() + PATIENCE
    while not condition():
        ended = process is not None and process.poll() is not None
        if ended or time.monotonic() > deadline:
            if process is not None:
                process.kill()
            raise AssertionError("the condition never came to hold")
        time.sleep(0.01)
