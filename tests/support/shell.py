"""A bash whose `bmodel` runs in this process, which saves starting Python for each command."""

import io
import os
import re
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from bmodel.cli.main import main

# The function leaves its call in files, asks down one pipe, and reads the status from another.
PRELUDE = """
set -eo pipefail
bmodel() {{
  printf '%s\\0' "$PWD" "$@" > "{desk}/call"
  cat > "{desk}/in"
  echo >&{ask}
  read -r status <&{hear}
  cat "{desk}/err" >&2
  cat "{desk}/out"
  return "$status"
}}
python() {{ "{python}" "$@"; }}
"""
NOT_RUN = re.compile(
    r"(?:^|(?<=&& ))(?:\w+=\S+ )*(?:python3? (?:-m )?)?"
    r"(?:(?:pip|pytest|venv|uv|git) |pytest$|benchmarks|scripts/|\.ci/)(?:\\\n|[^&\n])*",
    re.MULTILINE,
)


def serve(desk):
    folder, *arguments, _ = (desk / "call").read_text().split("\0")
    out, err = io.StringIO(), io.StringIO()
    typed = io.StringIO((desk / "in").read_text(encoding="utf-8"))
    with chdir(folder), redirect_stdout(out), redirect_stderr(err), patch("sys.stdin", typed):
        try:
            status = main(arguments)
        except SystemExit as stop:
            status = stop.code
    (desk / "out").write_text(out.getvalue(), encoding="utf-8")
    (desk / "err").write_text(err.getvalue(), encoding="utf-8")
    return status


def run_shell(script):
    """Return the status and the output: each command's standard error, then its standard output."""
    (asked, ask), (hear, tell) = os.pipe(), os.pipe()
    with TemporaryDirectory() as desk, open(Path(desk, "log"), "w+", encoding="utf-8") as log:
        prelude = PRELUDE.format(desk=desk, ask=ask, hear=hear, python=sys.executable)
        bash = subprocess.Popen(
            ["bash", "-c", prelude + NOT_RUN.sub("true ", script)],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=(ask, hear),
        )
        os.close(ask)
        os.close(hear)
        with bash, open(asked) as calls, open(tell, "w") as answers:
            for _ in calls:
                print(serve(Path(desk)), file=answers, flush=True)
        log.seek(0)
        return bash.returncode, log.read()
