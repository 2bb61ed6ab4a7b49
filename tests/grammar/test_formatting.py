from dataclasses import fields, is_dataclass
from random import Random

import pytest

from bmodel.grammar.errors import ModelError
from bmodel.grammar.formatting import format_text
from bmodel.grammar.parser import parse, parse_with_tokens
from bmodel.grammar.source import Source, Span
from support.manual import ROOT
from support.random_models import random_model

LAYOUTS = {
    "spaces": ("y[ i,j ]~dnorm( m[,1] ,sd=2 )T( 0, )", "y[i, j] ~ dnorm(m[, 1], sd = 2) T(0, )"),
    "operators": ("a<- - b ^ - 2*c [ 1 : n-1 ]%*%d", "a <- -b^-2 * c[1:n - 1] %*% d"),
    "less than minus": ("a< - b< -1&&! c", "a <- b < -1 && !c"),
    "one relation a line": ("a<-1;b<-2 c<-3", "a <- 1;\nb <- 2\nc <- 3"),
    "braces": (
        "model\n{\n\n\tfor(i in 1:2)\n{a[i]<-1\n\n\n\nb[i]<-2\n\n}}",
        "model {\n  for (i in 1:2) {\n    a[i] <- 1\n\n    b[i] <- 2\n  }\n}",
    ),
    "a short block stays": ("for(i in 1:2){a[i]<-1}", "for (i in 1:2) { a[i] <- 1 }"),
    "else": ("if(a){\nb<-1}\nelse\n{\nb<-2}", "if (a) {\n  b <- 1\n} else {\n  b <- 2\n}"),
    "no braces": (
        "for(i in 1:2)\nif(a)\nb[i]<-1 else\nb[i]<-2\nc<-1",
        "for (i in 1:2)\n  if (a)\n    b[i] <- 1\n  else\n    b[i] <- 2\nc <- 1",
    ),
    "a block by itself": ("a<-1 {b<-2}", "a <- 1\n{ b <- 2 }"),
    "continued lines": ("a<-f(\n1,g(2,\n3)\n)+\n4", "a <- f(\n  1, g(2,\n    3)\n) +\n  4"),
    "comments": (
        "model{ #a\n#b  \nx<-1 #c\nlong<-/* d\n e */2#f\n      #g\n}\n#h",
        "model {  #a\n  #b\n  x <- 1  #c\n  long <- /* d\n e */ 2   #f\n  #g\n}\n#h",
    ),
    "a comment before a brace": (
        "for(i in 1:2) #a\n{\nb[i]<-1}",
        "for (i in 1:2)  #a\n{\n  b[i] <- 1\n}",
    ),
    "definitions": (
        'import"a.bmodel" function f(x){return(x)}distribution x~dd(a){u<-1 logdensity<-u}',
        'import "a.bmodel"\nfunction f(x) { return (x) }\n'
        "distribution x ~ dd(a) {\n  u <- 1\n  logdensity <- u\n}",
    ),
    "NIMBLE": (
        "library(nimble)\nm<-nimbleCode({\na~T(dnorm(0,1),0,)})",
        "library(nimble)\nm <- nimbleCode({\n  a ~ T(dnorm(0, 1), 0, )\n})",
    ),
    "R2jags": ("function(){a~dt(0,1,2)%_%T(0,)}", "function() { a ~ dt(0, 1, 2) %_% T(0, ) }"),
    "labels": ('a["x  # y"]<-b=="p"', 'a["x  # y"] <- b == "p"'),
    "a page of WinBUGS": (
        "Rats:  a study\n\nmodel\n{y~dnorm(m,1)\nm~dflat()}\n\n\nData \nlist(y=1 )",
        "Rats:  a study\n\nmodel {\n  y ~ dnorm(m, 1)\n  m ~ dflat()\n}\n\n\nData \nlist(y=1 )",
    ),
}


def meaning(node):
    """A tree without its positions."""
    if isinstance(node, Span | Source):
        return None
    if isinstance(node, tuple):
        return [*map(meaning, node)]
    if isinstance(node, dict):
        return meaning(tuple(node.items()))
    if is_dataclass(node):
        return type(node), [meaning(getattr(node, each.name)) for each in fields(node)]
    return node


def assert_kept_and_stable(text):
    formatted = format_text(text)
    assert meaning(parse(formatted)) == meaning(parse(text))
    assert "".join(formatted.split()) == "".join(text.split())
    assert format_text(formatted) == formatted
    return formatted


def scrambled(text, random):
    """The same tokens, with any white space and comments between them."""
    gaps = [" ", " ", " ", "\t", "\n", "\n\n\n  ", " # a { b\n", "\n# c\n", " /* d\n e */ "]
    tokens = parse_with_tokens(text, "")[1]
    return "".join(each + ("" if each.type == "CALLED" else random.choice(gaps)) for each in tokens)


@pytest.mark.parametrize(("text", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout(text, expected):
    assert assert_kept_and_stable(text) == f"{expected}\n"


def test_random_models_keep_their_meaning_however_they_were_laid_out():
    texts = [random_model(seed).text for seed in range(15)]
    texts += [text for text, _ in LAYOUTS.values() if "list" not in text and "%_%" not in text]
    for seed, text in enumerate(texts):
        assert_kept_and_stable(text)
        assert_kept_and_stable(scrambled(text, Random(seed)))


def test_the_examples_keep_their_meaning():
    for path in (ROOT / "examples" / "field").glob("*.bmodel"):
        assert_kept_and_stable(path.read_text(encoding="utf-8"))


def test_a_layout_that_would_turn_code_into_prose_is_refused():
    # Beside values, a line outside the braces is code only if it has <- or the like.
    with pytest.raises(ModelError, match="left as it is"):
        format_text("a <- 1 b = 2\ndata { c <- 1 }\nlist(d = 1)")
