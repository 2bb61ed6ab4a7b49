import pytest
import sympy
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

import bmodel


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    shell = InteractiveShell.instance(ipython_dir=str(tmp_path_factory.mktemp("ipython")))
    shell.display_formatter.active_types = shell.display_formatter.format_types
    assert shell.run_cell("%load_ext bmodel").success
    yield shell
    InteractiveShell.clear_instance()


def run(shell, cell):
    with capture_output() as output:
        succeeded = shell.run_cell(cell).success
    return succeeded, output


def test_a_cell_takes_data_from_python_and_gives_back_a_fit(shell):
    x = sympy.Symbol("x")
    shell.push({"y": 3, "sizes": {"n": 10}, "own": bmodel.register_function("half", [x], x / 2)})
    cell = "%%bmodel -d y sizes -l own --fit fit\np ~ dbeta(1, half(2))\ny ~ dbin(p, n)\nsample 50"
    succeeded, output = run(shell, cell)
    assert succeeded
    assert "<table>" in output.outputs[0].data["text/html"]
    assert shell.user_ns["fit"]["p"].shape == (4, 50)
    assert "0.333" in run(shell, "%bmodel E(p)")[1].outputs[0].data["text/plain"]


def test_a_cell_starts_afresh_unless_it_continues(shell):
    run(shell, "%%bmodel\na ~ dexp(1)")
    shell.push({"i": "Python's"})
    run(shell, "%bmodel function f(i) { return i }")
    shown = run(shell, "%%bmodel --continue\nshow")[1].stdout
    assert "a ~ dexp(1)" in shown
    assert "{ return i }" in shown
    assert "dexp" not in run(shell, "%%bmodel\nshow")[1].stdout


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%%bmodel\na ~ dnrom(0, 1)", "Did you mean dnorm"),
        ("%%bmodel -d nothing\nshow", "Python has no variable nothing"),
        ("%%bmodel --bad\nshow", "unrecognized arguments"),
    ],
)
def test_a_mistake_fails_the_cell_with_no_traceback(shell, cell, words):
    succeeded, output = run(shell, cell)
    assert not succeeded
    assert words in output.stdout
    assert "Traceback" not in output.stdout + output.stderr
