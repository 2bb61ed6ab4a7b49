"""The prompt in a real pseudo-terminal, read through an emulator as a user would see it."""

import os
import subprocess
import sys
import time

import pexpect
import pyte
import pytest

from support.platforms import posix_only
from support.sessions import COIN, ROBUST

pytestmark = posix_only

COMMAND = ["-c", "import sys; from bmodel.cli import main; sys.exit(main())"]
UP, PATIENCE = "\x1b[A", 120


class Terminal:
    def __init__(self, folder, *arguments):
        self.screen = pyte.Screen(100, 80)
        self.stream = pyte.Stream(self.screen)
        environment = os.environ | {
            "TERM": "xterm",
            "XDG_DATA_HOME": str(folder),
            "PYTHONUTF8": "1",
        }
        self.child = pexpect.spawn(
            sys.executable,
            [*COMMAND, *arguments],
            env=environment,
            dimensions=(80, 100),
            encoding="utf-8",
        )
        self.child.delaybeforesend = None
        self.screen.write_process_input = self.child.send
        self.until_prompt()

    @property
    def text(self):
        return "\n".join(map(str.rstrip, self.screen.display)).rstrip()

    def until(self, holds):
        deadline = time.monotonic() + PATIENCE
        while not holds(self.text):
            assert time.monotonic() < deadline, self.text
            try:
                self.stream.feed(self.child.read_nonblocking(100_000, 0.05))
            except pexpect.TIMEOUT:
                continue

    def until_prompt(self, words=""):
        self.until(lambda text: words in text and text.endswith("\nbmodel>"))

    def type(self, keys, line):
        self.child.send(keys)
        self.until(lambda text: text.endswith(line))

    def enter(self, keys, words):
        self.child.send(f"{keys}\r")
        self.until_prompt(words)

    def paste(self, text, words):
        self.enter(f"\x1b[200~{text}\x1b[201~", words)

    def leave(self):
        self.child.sendeof()
        rest = self.child.read()
        self.child.close()
        assert self.child.exitstatus == 0
        return rest


@pytest.fixture
def start(tmp_path):
    started = []

    def terminal(*arguments):
        started.append(Terminal(tmp_path, *arguments))
        return started[-1]

    yield terminal
    for each in started:
        each.child.close(force=True)


def test_a_sitting_and_the_next(start, tmp_path):
    terminal = start()
    terminal.enter("y <- c(0, 1, 0)\rlength(y) * 7", "21")
    terminal.type("theta ~ dbeta.m\t", "theta ~ dbeta.mean")
    row = terminal.screen.buffer[terminal.screen.cursor.y]
    assert (row[len("bmodel> ")].fg, row[len("bmodel> theta ~ ")].fg) == ("default", "magenta")
    terminal.enter("(0.5, 2)", "2)")
    terminal.type("for (i in 1:3) {\ry[i] ~ dbern(the\t", "...   y[i] ~ dbern(theta")
    terminal.enter(")\r}", "    ... }")
    terminal.enter("E(theta)", "0.4")
    terminal.enter("theta ~ dbetta(1, 1)", "Did you mean dbeta")
    terminal.type(UP, "bmodel> theta ~ dbetta(1, 1)")
    terminal.type(" + half", "half")
    terminal.type("\x03", "bmodel>")
    terminal.type(UP, "bmodel> theta ~ dbetta(1, 1) + half")
    terminal.type("\x15plo\t", "plot")
    terminal.enter(" theta", "█")
    assert "unsaved.bmodel" in terminal.leave()

    terminal = start("repl", str(tmp_path / "bmodel" / "unsaved.bmodel"))
    terminal.type(UP, "plot theta")
    terminal.enter("\x15E(theta)", "0.4")
    assert "unsaved" not in terminal.leave()


def test_ctrl_c_while_sampling_keeps_the_draws(start):
    terminal = start()
    terminal.paste(ROBUST + "sample 10", "R-hat")
    terminal.child.send("sample 100000 thin=2000\r")
    terminal.until(lambda text: "sampling" in text.rpartition("thin=2000")[2])
    time.sleep(0.3)
    terminal.child.sendintr()
    terminal.until_prompt("interrupted")
    assert "kept 4 x" in terminal.text
    terminal.enter("trace m", "ranks along each chain")
    assert "400 draws" not in terminal.text
    terminal.leave()


def test_the_prompt_needs_no_engine():
    modules = "bmodel.cli.repl, bmodel.repl.prompt.terminal"
    code = f"import sys, {modules}; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_piped_input_has_no_prompts_and_stops_at_a_mistake():
    text = f"{COIN}n + 1\nx ~ dnrom(0, 1)\nn + 2\n"
    done = subprocess.run(
        [sys.executable, *COMMAND], input=text, capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stdout) == (1, "21\n")
    assert "Did you mean dnorm" in done.stderr
