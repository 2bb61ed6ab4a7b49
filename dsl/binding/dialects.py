"""Which dialect a model is in, where that matters.

The marks in the model, and then those in the data files, narrow the candidates. If several remain
and the text has something that they read differently, each reading is built. Readings that fail
drop out, and those left must give the same graph.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import get_args

from bmodel.dsl.binding.alignment import align_by_label
from bmodel.dsl.binding.build import Bound, build
from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.binding.library import Dialect, Library
from bmodel.dsl.binding.r_idioms import r_order, without_options
from bmodel.dsl.ir.steps import Assign
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.grammar.ranges import ambiguous_ranges
from bmodel.grammar.source import Span

DIALECTS: tuple[Dialect, ...] = get_args(Dialect)
TITLES = {"jags": "JAGS", "openbugs": "OpenBUGS", "nimble": "NIMBLE"}

JAGS, OPENBUGS, NIMBLE = {"jags"}, {"openbugs"}, {"nimble"}
NAMED = "named arguments"
SYNTAX_MARKS = {"var": JAGS, "data": JAGS, "T(dist)": NIMBLE, "nimbleCode": NIMBLE}
NAME_MARKS = {
    **dict.fromkeys(("dsum", "dround", "dmnorm.vcov", "dscaled.gamma", "dscaled.wishart"), JAGS),
    **dict.fromkeys(("dordered.logit", "dordered.probit", "dnormmix", "dbetabin"), JAGS),
    **dict.fromkeys(
        ("cut", "ranked", "dloglik", "car.l1", "spatial.exp", "spatial.disc"), OPENBUGS
    ),
    **dict.fromkeys(("dconstraint", "expit", "iprobit", "dcar_normal", "dcar_proper"), NIMBLE),
    **dict.fromkeys(("dinterval", "^", "ifelse", "==", "<", ">", "<=", ">="), JAGS | NIMBLE),
    **dict.fromkeys(("dflat", "car.normal", "car.proper"), OPENBUGS | NIMBLE),
}


@dataclass(frozen=True)
class DialectReading:
    """A bound model, its data in their settled order, and a line on how it was read."""

    bound: Bound
    variables: dict[str, Datum]
    dialect: Dialect
    note: str


def marks_of(program: tree.Program) -> Iterator[tuple[set[str], str]]:
    yield from (
        (SYNTAX_MARKS[mark], mark) for mark in sorted(program.marks) if mark in SYNTAX_MARKS
    )
    for node in tree.walk(*program.data, *program.model):
        if isinstance(node, tree.Bounds) and node.kind == "C":
            yield OPENBUGS, "C(,)"
        elif isinstance(node, tree.Call) and node.named:
            yield NIMBLE, NAMED
        elif isinstance(node, tree.Call) and node.name.startswith("logdensity."):
            yield JAGS, node.name
        elif isinstance(node, tree.Call) and node.name in NAME_MARKS:
            yield NAME_MARKS[node.name], node.name


def differences(program: tree.Program, library: Library) -> Iterator[tuple[Span, str, bool]]:
    """Where the dialects disagree, how, and whether NIMBLE is the odd one out."""
    for span in ambiguous_ranges(program):
        yield (
            span,
            "In OpenBUGS 1:n-1 is 1:(n-1); in JAGS it is (1:n)-1. Brackets settle it.",
            False,
        )
    stochastic = [
        n for n in tree.walk(*program.data, *program.model) if isinstance(n, tree.Stochastic)
    ]
    laws = {relation.distribution for relation in stochastic}
    for node in tree.walk(*program.data, *program.model):
        if isinstance(node, tree.Bounds) and node.kind == "I":
            yield (
                node.span,
                "I(,) censors in OpenBUGS and truncates in JAGS. C(,) or T(,) settles it.",
                False,
            )
        elif isinstance(node, tree.Call) and node.name.endswith("hyper"):
            yield (
                node.span,
                "JAGS's dhyper takes (n1, n2, drawn, psi), OpenBUGS's (n1, drawn, total, psi).",
                False,
            )
        elif isinstance(node, tree.Call) and node.name == "interp.lin":
            yield (
                node.span,
                "Outside its grid, interp.lin is constant in JAGS and extrapolates in OpenBUGS.",
                False,
            )
        elif isinstance(node, tree.Call) and node not in laws:
            prefix, base = library.law_function(node.name) or ("", "")
            if (
                len(prefix) == 1
                and (law := library.distribution(base))
                and r_order(law, without_options(node, prefix, law))
            ):
                yield (
                    node.span,
                    f"{node.name} takes BUGS's parameters in JAGS and R's in NIMBLE.",
                    True,
                )


def narrowed(program: tree.Program, data_marks: Mapping[str, str]) -> tuple[list[Dialect], str]:
    """The dialects that fit the marks, and the mark that says most."""
    marks = sorted(marks_of(program), key=lambda mark: len(mark[0]))
    fitting = set[str](DIALECTS)
    if sure := [(dialects, mark) for dialects, mark in marks if len(dialects) == 1]:
        fitting = set().union(*(dialects for dialects, _ in sure))
    reason = f"the model uses {sure[0][1]}" if sure else ""
    weak = [dialects for dialects, _ in marks if len(dialects) > 1]
    # One weak mark rules a dialect out. Two that leave only NIMBLE are more likely a mixture.
    if weak and all(dialects == weak[0] for dialects in weak):
        fitting = fitting & weak[0] or fitting
    if len(data_marks) == 1 and len(fitting) > 1 and (named := next(iter(data_marks))) in fitting:
        fitting, reason = {named}, data_marks[named]
    return [dialect for dialect in DIALECTS if dialect in fitting], reason


def fingerprint(bound: Bound) -> object:
    graph = bound.graph
    pieces = [piece for step in graph.steps if isinstance(step, Assign) for piece in step.pieces]
    return graph.memory.values.tobytes(), [piece.value for piece in (*pieces, *graph.terms)]


def ordered_data(
    data: Dataset, dialect: Dialect | None, used: set[str]
) -> tuple[dict[str, Datum], str]:
    """Settle the order of arrays whose file could mean either."""
    unsure = [
        name for name, datum in data.variables.items() if datum.order_unknown and name in used
    ]
    if unsure and dialect is None:
        raise ModelError(
            f"{data.variables[unsure[0]].origin} does not say in which order {unsure[0]} is filled",
            hint="OpenBUGS fills arrays row by row, and R column by column. "
            "Choose with --dialect openbugs or --dialect jags (dialect= in Python).",
        )
    by_rows = {
        name: data.variables[name].filled_by_rows() for name in unsure if dialect == "openbugs"
    }
    note = f"; {', '.join(unsure)} filled {'row by row' if by_rows else 'column by column'}"
    return data.variables | by_rows, note if unsure else ""


def read_in_dialect(
    program: tree.Program,
    data: Dataset,
    library: Library,
    chosen: Dialect | None,
    default: Dialect | None,
    seed: int = 0,
) -> DialectReading:
    """`chosen` is the user's word, and `default` serves wherever the marks allow it."""
    fitting, reason = narrowed(program, data.marks if default is None else {})
    nimble_marked = any(dialects == NIMBLE for dialects, _ in marks_of(program))
    if chosen or (default and (default in fitting or program.source.name.endswith(".bmodel"))):
        fitting, reason = [chosen or default or "jags"], ""
    elif default and {mark for own, mark in marks_of(program) if default not in own} == {NAMED}:
        fitting, reason = [default, "nimble"], ""  # bmodel's own models name their arguments too
    used = {
        n.name
        for n in tree.walk(*program.data, *program.model)
        if isinstance(n, tree.Name | tree.Target)
    }
    # R's dput writes list( too, so only the model's own marks can settle an array's order.
    of_openbugs = fitting == narrowed(program, {})[0] == ["openbugs"]
    variables, order = ordered_data(data, chosen or ("openbugs" if of_openbugs else None), used)
    variables = align_by_label(program, variables, library)
    doubts = list(differences(program, library)) if len(fitting) > 1 else []
    if not nimble_marked and not any(of_nimble for _, _, of_nimble in doubts):
        fitting = [dialect for dialect in fitting if dialect != "nimble"] or fitting
    readings: dict[Dialect, Bound] = {}
    failures = []
    for dialect in fitting if doubts else fitting[:1]:
        try:
            own = library.with_dialect(dialect, len(fitting) == 1, "openbugs" in fitting)
            readings[dialect] = build(program, variables, own, seed)
        except ModelError as error:
            failures.append(error)
    if not readings:
        raise failures[0]
    (dialect, bound), *others = readings.items()
    if any(fingerprint(other) != fingerprint(bound) for _, other in others):
        span, difference, _ = doubts[0]
        options = " or ".join(f"--dialect {name}" for name in readings)
        hint = f"{difference}\nChoose with {options} (dialect= in Python)."
        raise ModelError(
            "this depends on the dialect, and nothing in the files says which it is",
            span,
            hint=hint,
        )
    if failures and not others:
        reason = "no other reading fits the data"
    elif len(fitting) > 1:
        names = " and ".join(TITLES[name] for name in (readings if doubts else fitting))
        return DialectReading(bound, variables, dialect, f"{names} read it alike{order}")
    return DialectReading(
        bound,
        variables,
        dialect,
        f"{TITLES[dialect]} dialect{f' ({reason})' * bool(reason)}{order}",
    )
