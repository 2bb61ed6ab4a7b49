import pytest

from bmodel.grammar.errors import ModelError
from bmodel.grammar.script import parse_script


@pytest.mark.parametrize(
    ("line", "verb", "arguments", "options"),
    [
        ('model in "my model.bug"', "model in", ("my model.bug",), {}),
        ("data in ../a-b/d.R # note", "data in", ("../a-b/d.R",), {}),
        ("compile, nchains(2)", "compile", (), {"nchains": "2"}),
        ("inits in 'i.R', chain(1)", "parameters in", ("i.R",), {"chain": "1"}),
        ("update /* burn */ 1000, by(100)", "update", ("1000",), {"by": "100"}),
        ("monitor set b[1, 1:2], thin(2)", "monitor", ("b[1,1:2]",), {"thin": "2"}),
        ("monitor system, type(mean)", "monitor", ("system",), {"type": "mean"}),
        ("monitor clear b", "monitor clear", ("b",), {}),
        ('coda *, stem("out_")', "coda", ("*",), {"stem": "out_"}),
        ('set factory "a::B" off, type(rng)', "set factory", ("a::B", "off"), {"type": "rng"}),
        ('  system echo "a (', "system", ('echo "a (',), {}),
    ],
)
def test_command(line, verb, arguments, options):
    first, command, last = parse_script(f"load dic\r\n\r\n{line}\r\nexit")
    assert (command.verb, command.arguments, command.options) == (verb, arguments, options)
    assert (first.verb, command.span.line, last.verb) == ("load", 3, "exit")


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("updat 10", "Did you mean update"),
        ("update", "update COUNT"),
        ("update ten", "whole number"),
        ("compile, chains(2)", "no option chains"),
        ("compile, nchains(2", "unexpected"),
        ('model in "m.bug', "never closed"),
    ],
)
def test_mistake(line, words):
    with pytest.raises(ModelError, match=words) as caught:
        parse_script(f"load dic\n{line}\nexit\n")
    assert caught.value.line == 2
