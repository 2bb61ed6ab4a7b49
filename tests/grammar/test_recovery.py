from random import Random

import pytest

from bmodel.api.static_check import text_mistakes
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse, parse_with_tokens
from bmodel.grammar.recovery import MOST_ERRORS, parse_recovering
from bmodel.grammar.tree import Target, walk
from support.manual import ROOT

BROKEN = [
    "a ~ dnorm(0, 1",
    "a ~ dnorm(0 1)",
    "a ~ dnorm(0,, 1)",
    "a[ ~ dnorm(0, 1)",
    "a ~ dnorm(0, 1))",
    "a dnorm(0, 1)",
    "a ~ 3",
    "a <- 2 x",
    "a <- 3 @ 4",
    "a <- (1 +\n    2 3 +\n    b)",
    "a <- 1 < 2 < 3",
    "a ~ dnorm(0, 1) T(0)",
    "a",
    "for (i in 1:3 { a[i] <- i }",
    "for i in 1:3 { a[i] <- i }",
    "if (n = 1) { a <- 1 } else { a <- 2 }",
]


def mistakes(text):
    return text_mistakes(parse_recovering(text, "m.bmodel"), "m.bmodel", None)[0]


def defined(text):
    nodes = walk(*parse_recovering(text, "m").program.model)
    return {node.name for node in nodes if isinstance(node, Target)}


@pytest.mark.parametrize("broken", BROKEN)
def test_a_broken_statement_costs_one_error_and_no_other_statement(broken):
    text = f"model {{\nfirst <- 1\n{broken}\nmiddle <- 2\n{broken}\nlast ~ dnrom(0, 1)\n}}"
    with pytest.raises(ModelError) as alone:
        parse(text)
    *syntax, last = mistakes(text)
    assert [each.span.text for each in syntax] == [alone.value.span.text] * 2
    assert syntax[0].message == alone.value.message
    assert "no distribution dnrom" in last.message
    assert defined(text) >= {"first", "middle", "last"}


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("a <- 1 +\nb ~ dnorm(0,, 1)\nc <- 1", [2, 2]),
        ("a ~ dnorm(0, 1\nb[ ~ dnorm(0, 1)", [1, 2]),
        ("a <- * 2; b <- / 2", [1, 1]),
        ("model {\nfor (i in 1:2) {\na[i] <- *\n}", [1, 3]),
        ("function f(x) { return x + }\nmodel { a <- f(1)\nb <- g(1) }", [1, 3]),
        ("function f(x { return x }\nmodel { a <- f(1)\nb <- g(1) }", [1, 3]),
        ("function f(x) {\ny <- *\nreturn y }\nmodel { a <- f(1) }", [2]),
        ('import "absent.bmodel"\nmodel { a <- f(1)\nb ~ dnorm(0) }', [1, 3]),
        ("model { a <- 1 }\nb <- 2 }", [2]),
        ("a <- *\nb <- 1 /* c <- *\nd <- *", [1, 2]),
        ("model {\nfor (i in\na[i] <- 1\n}\n}", [3]),
        ("model {\nfor ( in 1:2) { a[i] <- 1 }\nfor (i in 1:2) { b[i] <- 1 } }", [2]),
        ("model {\nfor (i in 1:2) { a[i] <- exp(\nb <- 1\n}", [2]),
        ("model {\nfor (i in 1:2) {\na[i] <- 1\nb <- 1\n}", [1]),
        ("model {\na <- f(b}[1], 2)\nc <- 1\n}", [2]),
        ("for (t in T:T) { w[2 * T] <- t }\nfor (t in 1:T) { v[T] <- t }", [2]),
        ("model { a <- * }\nData\nlist(b = 1)", [1]),
    ],
)
def test_each_mistake_is_reported_once(text, lines):
    assert [each.line for each in mistakes(text)] == lines


def test_a_file_that_is_no_model_stops_at_the_limit():
    assert len(mistakes("a <- * 2\n" * 1000)) == MOST_ERRORS


def test_any_slip_gives_the_error_of_the_strict_parser_first():
    random = Random(0)
    text = "function f(x) { y <- x return y }\nvar z[2];\ndata { if (1) u <- 1 else u <- 2 }\n"
    text += (ROOT / "examples" / "first" / "schools.bmodel").read_text(encoding="utf-8")
    spans = [each.span for each in parse_with_tokens(text, "m")[1]]
    slips = ["", *"(){}[],;~@\n", "<-", "else", "for (", "return 1", "T(", "model {", "/*"]
    for _ in range(200):
        typed = text
        for span in sorted(random.sample(spans, 3), key=lambda span: -span.start):
            typed = f"{typed[: span.start]} {random.choice(slips)} {typed[span.end :]}"
        with pytest.raises(ModelError) as strict:
            parse(typed + " )", "m")
        assert str(parse_recovering(typed + " )", "m").errors[0]) == str(strict.value)
