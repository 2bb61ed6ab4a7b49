"""The REPL transcript is replayed, and the embedding script run."""

import io
import re
import runpy
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from bmodel.cli.main import main
from support.agreement import LIMIT

FOLDER = Path(__file__).parents[2] / "examples" / "interfaces"
PROMPTS = ("bmodel> ", "    ... ")
ESTIMATE = re.compile(r"(-?[\d.]+) \+/- ([\d.]+)")


def assert_estimates(text, *truths, largest_error):
    for (value, error), truth in zip(ESTIMATE.findall(text), truths, strict=True):
        assert float(error) < largest_error
        assert abs(float(value) - truth) < LIMIT * float(error)


def test_the_transcript_is_what_the_repl_says(monkeypatch):
    """Each reply must follow its own input, and only sampled figures may differ."""
    lines = (FOLDER / "repl.txt").read_text(encoding="utf-8").splitlines(keepends=True)
    lines = [line for line in lines if line.strip() and not line.startswith("#")]
    transcript, screen = "".join(lines), io.StringIO()

    class Keyboard(io.StringIO):
        def __iter__(self):
            for line in lines:
                if line.startswith(PROMPTS):
                    screen.write(line)
                    yield line[len(PROMPTS[0]) :]

    monkeypatch.setattr("sys.stdin", Keyboard())
    with redirect_stdout(screen), redirect_stderr(screen):
        assert main([]) == 0
    replay = re.sub(r"(?m)^Compiling .*\n", "", screen.getvalue())
    assert ESTIMATE.sub("", replay) == ESTIMATE.sub("", transcript)

    # The exact answers are those of beta posteriors, and the sampled one is found by quadrature.
    first, second = stats.beta(119, 12), stats.beta(123, 16)
    exact = [float(figure) for figure in re.findall(r"= ([\d.]+)  \(exact\)", transcript)]
    assert exact == pytest.approx([first.sf(0.9), second.sf(0.9), first.moment(3)], abs=5e-7)
    odds = np.arange(-2, 8, 1e-4)
    weight = stats.t(3).pdf(odds) * stats.binom.pmf(118, 129, expit(odds))
    for text in (replay, transcript):
        assert_estimates(text, weight @ (expit(odds) > 0.9) / weight.sum(), largest_error=0.02)


def test_the_script_embeds_the_interpreter(capsys):
    """The figures are found again by quadrature."""
    runpy.run_path(str(FOLDER / "embedding.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert re.match(r"Refused: .*deaths\[3\]", printed)

    a, b = np.mgrid[-8:12:700j, 0.04:55.96:700j].reshape(2, -1)
    order = np.argsort(-a / b)
    weight, medians = stats.norm(0, 5).pdf(a) * stats.norm(0, 10).pdf(b), []
    for dose, deaths in [(-0.86, 0), (-0.30, 1), (-0.05, 3), (0.73, 5)]:
        weight *= stats.binom.pmf(deaths, 5, expit(a + b * dose))
        medians.append(np.interp(0.5, weight[order].cumsum() / weight.sum(), (-a / b)[order]))
    assert_estimates(printed, *medians[2:], largest_error=0.006)

    covariance = np.cov(a, b, aweights=weight)
    expected = covariance[0, 1] / np.sqrt(covariance.diagonal().prod())
    error = (1 - expected**2) / np.sqrt(1000)  # at the effective sample size that a run reaches
    assert float(printed.split()[-1]) == pytest.approx(expected, abs=LIMIT * error + 0.005)
