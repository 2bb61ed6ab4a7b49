"""What follows a command's name: its parser, and its completion."""

import pytest
from prompt_toolkit.completion import CompleteEvent
from prompt_toolkit.document import Document

from bmodel.repl.arguments import parse_arguments
from bmodel.repl.prompt.completion import SessionCompleter
from bmodel.repl.table import COMMANDS
from support.sessions import COIN, ROBUST, Conversation


@pytest.mark.parametrize(
    ("line", "given"),
    [
        ("sample 1e3 seed= thin = 2", {"draws": 1000, "seed": None, "thin": 2}),
        ('set inits="my file.R", b.R', {"inits": ["my file.R", "b.R"]}),
        ('set monitor="a b"', {"monitor": ["a", "b"]}),
        ('set monitor=a["x y"]', {"monitor": ['a["x y"]']}),
        ("simulate y == 1, y <= 2 mu=3", {"monitor": ["y == 1", "y <= 2"], "given": ["mu <- 3"]}),
        ("fake 2 sets=3 truth=1", {"sets": 2, "given": ["sets <- 3", "truth <- 1"]}),
        ("fake sees=1 given=p.R", {"given": ["p.R", "sees <- 1"]}),
        ("predict 'a b.csv' thin=c(1, 0)", {"new": ["a b.csv", "thin <- c(1, 0)"]}),
        ("ppc prior prior + 1", {"prior": True, "statistics": ["prior + 1"]}),
        ("compare dic a.nc", {"criterion": "dic", "models": ["a.nc"]}),
        ("sweep b:2=1,2 E(b)", {"vary": [("b:2", "1,2")], "queries": ["E(b)"]}),
        ("simulate replace", {"monitor": ["replace"]}),
        ("simulate output=a.csv replace", {"output": "a.csv", "replacing": True}),
        ("save replace", {"file": "replace"}),
        ("save 'a  b' replace", {"file": "a  b", "replacing": True}),
        ("load m.bug N=20", {"names": ["m.bug", "N=20"]}),
    ],
)
def test_parsing(line, given):
    name, _, argument = line.partition(" ")
    assert parse_arguments(COMMANDS[name], argument, {"sees"}) == given


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("set sed=1", "Did you mean seed"),
        ("simulate drws=5", "Did you mean draws"),
        ("set seed", "seed needs a value"),
        ("set thin=1.5", "thin must be a whole number"),
        ("set chains=5000", "at most 1024"),
        ("set dialect=stan", "one of jags"),
        ("set samplers=theta", "samplers must be NAME=VALUE"),
        ("set inits='a.R", "never closed"),
        ("save a b", "expected save FILE [replace]"),
        ("undo twice", "takes nothing"),
    ],
)
def test_a_bad_argument_is_named_and_sets_nothing(line, message):
    talk = Conversation(COIN)
    assert message in talk.mistake(line)
    assert talk("set").startswith("Nothing is set")


def test_what_set_lists_can_be_typed_again():
    line = "seed=1 monitor=a,b[1,2] samplers=a=slice max_time=1.5 max_memory=0.5 dialect=nimble"
    talk = Conversation(f"set {line} thin=3\nset thin=")
    assert talk("set") == line


def test_a_pinned_sampler_reaches_the_plan():
    assert "metropolis" not in Conversation(ROBUST + "set plan=gibbs")("explain").lower()
    pinned = Conversation(ROBUST + "set plan=gibbs samplers=m=metropolis")
    assert "metropolis" in pinned("explain").lower()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sample max_", {"max_time=", "max_memory="}),
        ("sample plan=", {"auto", "gibbs"}),
        ("set monitor=y,thet", {"theta"}),
        ("ppc fres", {"fresh="}),
        ("compare kf", {"kfold"}),
        ("fake thet", {"theta"}),
        ("fake given=roo", {"ts.R"}),
        ("load roo", {"ts.R"}),
        ("load ./roo", {"ts.R"}),
        ("help dbetab", {"dbetabin", "dbetabinom"}),
    ],
)
def test_completion(typed, offered, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "roots.R").touch()
    session = Conversation(COIN).session
    found = SessionCompleter(lambda: session).get_completions(Document(typed), CompleteEvent())
    assert {each.text for each in found} == offered
