from dataclasses import dataclass

import pytest

from bmodel.cli.main import main

MODEL = """model {
    for (i in 1:N) { y[i] ~ dt(mu, tau, 4) }
    mu ~ dnorm(0, 0.001)
    tau ~ dgamma(1, 1)
    for (k in 1:2) { for (l in 1:2) { m[k, l] <- 10 * k + l + 0 * mu } }
}"""


@dataclass
class Result:
    status: int
    out: str
    err: str


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `bmodel` in a folder that has m.bug and d.R."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.bug").write_text(MODEL)
    (tmp_path / "d.R").write_text("N <- 5\ny <- c(1.2, 0.3, 2.2, 1.9, 0.8)")

    def run(*arguments):
        try:
            status = main([str(each) for each in arguments])
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return run
