"""The records agree with the handlers, the Python interface and the manual."""

import os
import subprocess
import sys
from dataclasses import fields
from inspect import signature
from pathlib import Path

import pytest

import bmodel
from bmodel.cli.parser import parse_arguments
from bmodel.cli.spelling import flag_of
from bmodel.cli.table import COMMANDS
from bmodel.commands.kinds import OUTPUT_FILE
from bmodel.commands.options import DIALECT, SAMPLING, sampling_keywords
from bmodel.commands.pictures import LOOK
from bmodel.commands.table import ANALYSES
from bmodel.dsl.binding.dialect_detection import DIALECTS
from bmodel.repl import arguments, table
from bmodel.runtime.settings import Settings

DOCS = Path(__file__).parents[2] / "docs"
METHODS = {
    "simulate": bmodel.Model.simulate,
    "fake": bmodel.Model.fake_data,
    "impute": bmodel.Fit.impute,
    "compare": bmodel.compare,
    "calibrate": bmodel.Model.calibrate,
}


def test_every_setting_is_an_option_and_is_in_the_manual():
    names = {option.name for option in SAMPLING}
    assert names == {each.name for each in fields(Settings)} | {"monitor", "inits"}
    assert names <= set(signature(bmodel.Model.sample).parameters)
    for option in SAMPLING:
        assert f"`{flag_of(option)} " in (DOCS / "cli.md").read_text(encoding="utf-8")
        assert f"`{option.name}`" in (DOCS / "repl.md").read_text(encoding="utf-8")
    assert list(DIALECT.kind.choices) == list(DIALECTS)


def test_the_shell_and_the_repl_read_sampling_options_alike():
    flags = "--ess 1e3 --seed 0 --sampler a=slice --sampler b[1,2]=hmc --max-memory 0.5"
    flags += " --monitor a --monitor b[1,2] --inits a.R --inits b.R"
    pairs = "ess=1e3 seed = 0 samplers=a=slice, b[1,2]=hmc max_memory=0.5"
    pairs += " monitor=a, b[1,2] inits=a.R,'b.R'"
    from_shell = vars(parse_arguments(["run", "m.bug", *flags.split()]))
    from_repl = arguments.parse_arguments(table.COMMANDS["sample"], pairs, ())
    for values in (from_shell, from_repl):
        assert sampling_keywords(values, SAMPLING) == {
            "ess": 1000,
            "seed": 0,
            "samplers": {"a": "slice", "b[1,2]": "hmc"},
            "max_memory": 5e8,
            "monitor": ["a", "b[1,2]"],
            "inits": ["a.R", "b.R"],
        }


@pytest.mark.parametrize("command", ANALYSES, ids=lambda command: command.name)
def test_a_handler_takes_its_declared_options(command):
    declared = {
        option.name
        for option in command.inputs
        if option not in (*SAMPLING, *LOOK) and option.kind is not OUTPUT_FILE
    }
    assert set(signature(command.load_handler()).parameters) == {"context", *declared}


@pytest.mark.parametrize("name", METHODS)
def test_a_commands_defaults_are_its_methods(name):
    parameters = signature(METHODS[name]).parameters
    options = [each for each in table.COMMANDS[name].inputs if each not in SAMPLING]
    defaults = {option.name: option.default for option in options if option.default}
    assert defaults
    assert defaults == {name: parameters[name].default for name in defaults}


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: command.name)
def test_each_command_has_help_and_is_in_the_manual(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse_arguments([command.name, "--help"])
    assert command.description in " ".join(capsys.readouterr().out.split())
    assert callable(command.load_handler())
    assert f"[`{command.name}`]" in (DOCS / "cli.md").read_text(encoding="utf-8")


def test_help_needs_no_engine():
    code = "import sys, bmodel.cli; sys.exit(bool({'numpy', 'lark'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has an affinity mask")
def test_the_default_cores_are_those_that_the_process_may_use():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        assert Settings().cores == 1
    finally:
        os.sched_setaffinity(0, allowed)
