"""Time the prompt in a pseudo-terminal, beside the import of SymPy. Needs the test extra."""

import os
import subprocess
import sys
import tempfile
import time
from statistics import median

import pexpect

ROUNDS = 7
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
    found = {"the prompt appears": time.perf_counter() - began}
    model = "theta ~ dbeta(2, 20); y ~ dbin(theta, 20); y <- 0\r"
    found["the engine has loaded, after that"] = seconds(child, model, "observed")
    found["the first answer"] = seconds(child, "Pr(theta < 0.1)\r", "(exact)")
    found["a new prior and its answer"] = seconds(
        child, "theta ~ dbeta(3, 20)\rPr(theta < 0.1)\r", "(exact)"
    )
    child.close()
    found["import sympy"] = float(subprocess.check_output([sys.executable, "-c", IMPORT]))
    return found


with tempfile.TemporaryDirectory() as scratch:
    sittings = [sitting(scratch) for _ in range(ROUNDS)]
for name in sittings[0]:
    print(f"{1000 * median(each[name] for each in sittings):5.0f} ms  {name}")
