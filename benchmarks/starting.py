"""How soon the command and the prompt answer, beside the imports that they cannot avoid."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import pexpect
from cases import case_of

ROUNDS = 7
LIBRARIES = "import numpy, sympy, lark, numba"
IMPORT = "import time; t = time.perf_counter(); import sympy; print(time.perf_counter() - t)"


def seconds(child: pexpect.spawn, keys: str, reply: str) -> float:
    began = time.perf_counter()
    child.send(keys)
    child.expect_exact(reply)
    return time.perf_counter() - began


def sitting(folder: str) -> dict[str, float]:
    began = time.perf_counter()
    settings = {"XDG_DATA_HOME": folder, "PROMPT_TOOLKIT_NO_CPR": "1", "TERM": "xterm"}
    child = pexpect.spawn("bmodel", env=os.environ | settings, encoding="utf-8")
    child.delaybeforesend = None
    child.expect_exact("bmodel>")
    found = {"REPL: the prompt appears": time.perf_counter() - began}
    model = "theta ~ dbeta(2, 20); y ~ dbin(theta, 20); y <- 0\r"
    found["REPL: the engine has loaded, after that"] = seconds(child, model, "observed")
    found["REPL: the first answer"] = seconds(child, "Pr(theta < 0.1)\r", "(exact)")
    found["REPL: a new prior and its answer"] = seconds(
        child, "theta ~ dbeta(3, 20)\rPr(theta < 0.1)\r", "(exact)"
    )
    child.close()
    found["`import sympy`, inside Python"] = float(
        subprocess.check_output([sys.executable, "-c", IMPORT])
    )
    return found


def whole(line: list[str], **settings: str) -> float:
    began = time.perf_counter()
    subprocess.run(line, env=os.environ | settings, check=True, capture_output=True)
    return time.perf_counter() - began


def starting_times() -> Iterator[tuple[str, float]]:
    with tempfile.TemporaryDirectory() as folder:
        case, cache = case_of("crossed", 200, 1, Path(folder)), f"{folder}/cache"
        run = ["bmodel", "run", str(case.model), "--data", str(case.data_file), "--seed=1"]
        yield "`bmodel run`, the very first time", whole(run, BMODEL_CACHE=cache)
        rounds = [
            {
                "`bmodel run`, after that": whole(run, BMODEL_CACHE=cache),
                f"`python -c '{LIBRARIES}'`": whole([sys.executable, "-c", LIBRARIES]),
            }
            | sitting(folder)
            for _ in range(ROUNDS)
        ]
    for name in rounds[0]:
        yield name, median(each[name] for each in rounds)
