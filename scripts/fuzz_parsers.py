"""Fuzz a parser for a bounded time: any text must give a result or a ModelError.

    pip install atheris
    python scripts/fuzz_parsers.py {model,data,script} [--seconds 60]

An input that fails is saved in the current folder, as crash-... or timeout-....
"""

import argparse
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["bmodel"]):
    from bmodel.files.sources import dataset_of, reader_for
    from bmodel.grammar.errors import ModelError
    from bmodel.grammar.lexing import source_of
    from bmodel.grammar.parser import parse, parse_query
    from bmodel.grammar.ranges import widen_ranges
    from bmodel.grammar.script import parse_script


def try_model(text: str) -> None:
    if text.startswith("?"):
        parse_query(text[1:])
    else:
        widen_ranges(parse(text))


def try_data(text: str) -> None:
    source = source_of(text, "data")
    for datum in dataset_of([reader_for(source.text)(source)]).variables.values():
        assert datum.values.dtype == float
        str(datum.problem)


TARGETS = {"model": try_model, "data": try_data, "script": parse_script}
SEEDS = {
    "model": [
        "var y[N]; data { z <- -y^2 } model { for (i in 1:N-1) { y[i,] ~ dt(0, 1, k) T(0,) } }",
        'import "a"\nfunction f(x) { w <- !x return w %*% c(1)[1] }\ndistribution x ~ d(s) { }',
        "m <- nimbleCode({ if (a < 1 & b) logit(p) ~ T(dnorm(0, sd = 1), 0, ) else x < - 1e3 })",
        "? Pr(a > 1 | b || c) /* given */ # comment",
    ],
    "data": [
        '"m" <-\nstructure(c(1L, NA, -Inf, 0x1p2), .Dim = c(2, 2))\n`g` <- c("a", NA)\nr <- 3:1',
        "x = rep(c(1, 2), each = 2); m = matrix(1:4, 2, byrow = TRUE); a = array(0, numeric(2))",
        'd <- structure(list(g = structure(1:2, levels = c("u", "v"))), class = "data.frame")',
        "list(N = 2, y = structure(.Data = c(1, 2), .Dim = c(1, 2)), l = list(1, c(2, 3)))",
        "x[] y[,1] y[,2]\n1 2 NA # comment\n3 4 5\nEND\n",
        '{"y": [[1, null], ["inf"]], "g": ["a", "b"], "t": true}',
        '[{"a": 1}, {"a": 2, "b": "u"}]',
        'Title\n\ng;"y[,1]";z\na;1.234,5;TRUE\n"b c";n/a;12%\n\nNote: none\n',
    ],
    "script": [
        'model in "m.bug" # a\ncompile, nchains(2)\nmonitor set b[1, 2:3], thin(2)\nsystem ls\n',
        "inits in i.R, chain(1) /* b */\nupdate 10\ncoda *, stem('a')",
    ],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("target", choices=TARGETS)
    parser.add_argument("--seconds", type=int, default=60)
    options = parser.parse_args()

    def try_bytes(data: bytes) -> None:
        try:
            TARGETS[options.target](data.decode(errors="replace"))
        except ModelError as error:
            str(error)

    with tempfile.TemporaryDirectory() as corpus:
        for number, seed in enumerate(SEEDS[options.target]):
            Path(corpus, str(number)).write_text(seed, encoding="utf-8")
        bounds = [f"-max_total_time={options.seconds}", "-max_len=400", "-timeout=20"]
        atheris.Setup([sys.argv[0], corpus, *bounds], try_bytes)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
