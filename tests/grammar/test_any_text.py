"""Whatever the text, a parser gives a result or a ModelError that can be shown."""

from hypothesis import given, settings
from hypothesis import strategies as st

from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse, parse_query
from bmodel.grammar.script import FORMS, parse_script
from bmodel.grammar.tree import walk

MODEL_PIECES = [
    *'~()[]{},;:+-*/^!|&<=#"\n',
    *["<-", "x", "x <- 1", "y[i] ~ d(0)", "T(", "Pr(", "f(", "1e3", "for (i in 1:2)", "if (a)"],
    *["else", "model {", "data", "var", "function", "return", "distribution", "/*", "%*%"],
]
SCRIPT_PIECES = [*FORMS, *',()[]"#\n*1', "thin(2)", "/*"]
SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=300)


def texts(pieces):
    return st.lists(st.sampled_from(pieces) | st.text(max_size=2), max_size=12).map(" ".join)


def assert_spans_inside(spans_of, text):
    try:
        spans = list(spans_of(text))
    except ModelError as error:
        shown, spans = str(error), [error.span] if error.span else []
    else:
        shown = "no error"
    assert shown
    assert all(0 <= span.start <= span.end <= len(span.source.text) for span in spans)


@SEEDED
@given(texts(MODEL_PIECES))
def test_models_and_queries(text):
    assert_spans_inside(lambda text: (node.span for node in walk(*parse(text).model)), text)
    assert_spans_inside(lambda text: (node.span for node in walk(parse_query(text))), text)


@SEEDED
@given(texts(SCRIPT_PIECES))
def test_scripts(text):
    assert_spans_inside(lambda text: (command.span for command in parse_script(text)), text)
