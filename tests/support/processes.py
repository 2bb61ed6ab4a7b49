"""bmodel in a process of its own."""

import subprocess
import sys
import time

COMMAND = [sys.executable, "-c", "import sys, bmodel.cli; sys.exit(bmodel.cli.main())"]
PATIENCE = 120


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes | options)


def finish(process):
    out, err = process.communicate(timeout=PATIENCE)
    return process.returncode, out, err


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
