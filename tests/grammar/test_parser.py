import operator
from concurrent.futures import ThreadPoolExecutor

import pytest

from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.parser import parse, parse_expression, parse_query, parse_statements
from bmodel.grammar.ranges import ambiguous_ranges, widen_ranges


def show(node):
    """Write a tree in prefix form, so that its nesting can be compared."""
    match node:
        case None:
            return "_"
        case tuple():
            return " ".join(map(show, node))
        case tree.Number():
            return f"{node.value:g}"
        case tree.Name():
            return node.name
        case tree.Index():
            return f"{show(node.base)}[{show(node.slots)}]"
        case tree.Call():
            named = [f"{key}={show(value)}" for key, value in node.named]
            return f"({' '.join([node.name, *map(show, node.args), *named])})"
        case tree.Target():
            text = node.name if node.slots is None else f"{node.name}[{show(node.slots)}]"
            return f"{node.link.name}:{text}" if node.link else text
        case tree.Bounds():
            return f"{node.kind}({show((node.lower, node.upper))})"
        case tree.Stochastic():
            bounds = show(node.bounds) if node.bounds else ""
            return f"{show(node.target)}~{show(node.distribution)}{bounds}"
        case tree.Deterministic():
            return f"{show(node.target)}={show(node.value)}"
        case tree.Loop():
            return f"for {node.counter.name} {show(node.over)} {{{show(node.body)}}}"
    return f"if {show(node.condition)} {{{show(node.then)}}} {{{show(node.otherwise)}}}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("-2^2", "(neg (^ 2 2))"),
        ("2^-1", "(^ 2 (neg 1))"),
        ("2**3^2", "(^ 2 (^ 3 2))"),
        ("-1:2", "(: (neg 1) 2)"),
        ("1:n-1", "(- (: 1 n) 1)"),
        ("S*S%*%S", "(* S (%*% S S))"),
        ("a - b + c / d * e %% 2", "(+ (- a b) (* (/ c d) (%% e 2)))"),
        ("a | b & c <= 1 || d", "(|| (|| a (&& b (<= c 1))) d)"),
        ("!a == b && c", "(&& (! (== a b)) c)"),
        ("a != !b", "(!= a (! b))"),
        ("a < -1", "(< a (neg 1))"),
        ("+5. + .5 * 1.E-2", "(+ 5 (* 0.5 0.01))"),
        ("a\u00a0\u2212 1e\u22122", "(- a 0.01)"),
        ("f (x, sd = 2)[1, , g[i]]", "(f x sd=2)[1 _ g[i]]"),
        ("x[] /* a\nb */ * dflat() # c", "(* x[_] (dflat))"),
    ],
)
def test_expression(text, expected):
    assert show(parse_expression(text)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a <- 1 b = 2;; c < - 3\n+ 4", "a=1 b=2 c=(+ 3 4)"),
        ("a<-1 # comment\rb<-2", "a=1 b=2"),
        ("logit(p[i]) <- 0 log(m) ~ d()", "logit:p[i]=0 log:m~(d)"),
        (
            "x ~ d(1)T(0,) y ~ d(1) I(,2) z ~ d(1)\nC(1,2)",
            "x~(d 1)T(0 _) y~(d 1)I(_ 2) z~(d 1)C(1 2)",
        ),
        ("x ~ T(d(1), 0, ) y ~ T(d(1), upper = 2)", "x~(d 1)T(0 _) y~(d 1)T(_ 2)"),
        ("x ~ d(1) %_% T(0, 1)", "x~(d 1)T(0 1)"),
        ("for (i in 1:2) for (j in v) x[i,j] <- 1", "for i (: 1 2) {for j v {x[i j]=1}}"),
        ("for (i in (1)) {};", "for i 1 {}"),
        ("if (a) { x <- 1 } else if (b) x <- 2", "if a {x=1} {if b {x=2} {}}"),
    ],
)
def test_statements(text, expected):
    assert show(parse(f"model {{ {text} }}").model) == expected
    assert show(parse_statements(text).model) == expected


@pytest.mark.parametrize(
    "name",
    ["T", "I", "C", "var", "data", "model", "function", "distribution", "import", "return"],
)
@pytest.mark.parametrize("frame", ["{}", "model {{ {} }}"])
def test_keywords_are_legal_variables(name, frame):
    text = "a ~ d() @ ~ d(@ = @) @[1,1] <- @ b <- @; for (@ in 1:@) {}".replace("@", name)
    expected = "a~(d) @~(d @=@) @[1 1]=@ b=@ for @ (: 1 @) {}".replace("@", name)
    assert show(parse(frame.format(text)).model) == expected


@pytest.mark.parametrize(
    ("text", "marks"),
    [
        ("model; { x ~ d() T(0,) };", set()),
        ("model <- function() { x ~ d() }", set()),
        ("nimbleCode({ x ~ d() })", {"nimbleCode"}),
        ("code <- nimbleCode({ x ~ T(d(), 0, 1) })", {"nimbleCode", "T(dist)"}),
        ("var x; data {} model { x ~ d() }", {"var", "data"}),
    ],
)
def test_marks(text, marks):
    program = parse(text)
    assert program.marks == marks
    assert [relation.target.name for relation in program.model] == ["x"]


def test_all_the_parts_of_a_file():
    program = parse(
        """import "more.bmodel"
        function rescale(x, lo, hi) { width <- hi - lo  return (x - lo) / width }
        distribution x ~ dhalfnorm(sd) { x ~ dnorm(0, sd = sd) T(0,) }
        var y[N, 2], mu
        data { N <- 3 }
        model { mu ~ dhalfnorm(1) }"""
    )
    function, distribution = program.definitions
    assert [each.path for each in program.imports] == ["more.bmodel"]
    assert (function.name, function.parameters) == ("rescale", ("x", "lo", "hi"))
    assert (show(function.body), show(function.result)) == ("width=(- hi lo)", "(/ (- x lo) width)")
    assert (distribution.outcome, distribution.parameters) == ("x", ("sd",))
    assert show(distribution.body) == "x~(dnorm 0 sd=sd)T(0 _)"
    assert [(d.name, show(d.sizes)) for d in program.declarations] == [("y", "N 2"), ("mu", "")]
    assert (show(program.data), show(program.model)) == ("N=3", "mu~(dhalfnorm 1)")


def test_spans_point_into_the_text():
    (relation,) = parse("model {\r\n  y[i] <- (a + b) * c # note\r\n}", "m.bug").model
    assert (relation.span.line, relation.span.column) == (2, 3)
    assert relation.span.text == "y[i] <- (a + b) * c"
    assert relation.value.args[0].span.text == "(a + b)"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Pr(a > 1 || b | c && d)", "(Pr (| (|| (> a 1) b) (&& c d)))"),
        ("quantile(x | (a | b), 0.5)", "(quantile (| x (|| a b)) 0.5)"),
        ("E(step(a | b)) | E[a | b]", "(|| (E (step (|| a b))) E[(|| a b)])"),
    ],
)
def test_a_bar_in_a_summary_means_given(text, expected):
    assert show(parse_query(text)) == expected


def test_a_bar_means_given_only_once_and_only_in_queries():
    assert show(parse_expression("mean(a | b)")) == "(mean (|| a b))"
    with pytest.raises(ModelError, match="given"):
        parse_query("Pr(a | b | c)")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1:n-1", "(: 1 (- n 1))"),
        ("a+1:n", "(: (+ a 1) n)"),
        ("a-2*b:c/2-d", "(: (- a (* 2 b)) (- (/ c 2) d))"),
        ("1:sum(v[1:n-1])", "(: 1 (sum v[(: 1 (- n 1))]))"),
    ],
)
def test_ranges_widen(text, expected):
    program = parse(f"for (i in {text}) {{ x[{text}] <- y[, {text}] }}")
    widened = widen_ranges(program)
    assert show(widened.model) == f"for i {expected} {{x[{expected}]=y[_ {expected}]}}"
    assert len(ambiguous_ranges(program)) == 3
    assert ambiguous_ranges(widened) == []


@pytest.mark.parametrize("text", ["x[(1:n)-1]", "x[1:(n-1)]", "x[c(1:n-1)]", "1:n-1"])
def test_ranges_with_one_reading_stay(text):
    program = parse(f"y <- {text}")
    assert ambiguous_ranges(program) == []
    assert show(widen_ranges(program).model) == show(program.model)


def value_of(node):
    if isinstance(node, tree.Number):
        return node.value
    operators = {"+": "add", "-": "sub", "*": "mul", "/": "truediv", "neg": "neg"}
    return getattr(operator, operators[node.name])(*map(value_of, node.args))


def test_long_chains_keep_their_value():
    terms = "".join(f" {'-' if k % 3 else '+'} {k}" for k in range(5000))
    expected = sum(-k if k % 3 else k for k in range(5000))
    assert value_of(parse_expression(f"0{terms}")) == expected
    assert value_of(parse_expression("3" + " / 2 * 4 / 2" * 500 + " / 4")) == 0.75
    assert value_of(parse_expression("1" + " / 2 * 0" * 50)) == 0


def test_threads_share_the_parser():
    texts = [f"x{k} <- {k}" + " + 1" * 200 for k in range(16)]
    with ThreadPoolExecutor(4) as pool:
        relations = [program.model[0] for program in pool.map(parse, texts)]
    assert [value_of(relation.value) for relation in relations] == list(range(200, 216))
    assert [relation.span.text for relation in relations] == texts
