"""Finding out which dialect a model is in, where that matters.

The marks in the model, and then those in the data files, narrow the candidates. If several remain
and the text has something that they read differently, each reading is built. Readings that fail
drop out, and those left must give the same graph.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from bmodel.dsl.binding.build import BoundModel, build
from bmodel.dsl.binding.data import Dataset, Datum
from bmodel.dsl.binding.labelling.alignment import align_by_label
from bmodel.dsl.binding.vocabulary.dialects import BEHAVIOURS, Dialect
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.binding.vocabulary.r_idioms import r_order, without_options
from bmodel.dsl.ir.steps import Assign
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError, Remedy
from bmodel.grammar.ranges import ambiguous_ranges
from bmodel.grammar.source import Span

DIALECTS: tuple[Dialect, ...] = tuple(BEHAVIOURS)

JAGS = frozenset[Dialect]({"jags"})
OPENBUGS = frozenset[Dialect]({"openbugs"})
NIMBLE = frozenset[Dialect]({"nimble"})

NAMED_ARGUMENTS = "named arguments"
# The dialects that have each piece of syntax, and each function or distribution.
SYNTAX_MARKS = {
    **dict.fromkeys(("var", "data", "runjags's blocks"), JAGS),
    **dict.fromkeys(("T(dist)", "nimbleCode"), NIMBLE),
}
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
# The same for names that a model may define itself.
ADD_ON_MARKS = {
    re.compile(r"nim(C|Rep|Seq|Matrix)|dCRP|dD?HMMo?|d(Occ|DynOcc|CJS|Nmixture(AD)?)_\w+"): NIMBLE,
    re.compile(r"mv\.car|spatial\.(matern|pred|unipred)"): OPENBUGS,
}


@dataclass(frozen=True)
class DialectReading:
    """A model, bound in one dialect."""

    bound: BoundModel
    # The data, with each array's order settled.
    variables: dict[str, Datum]
    dialect: Dialect
    # A line on how the dialect was found.
    note: str


class _Mark(NamedTuple):
    """Something in a model's text that only some dialects have."""

    dialects: frozenset[Dialect]
    text: str


class _Disagreement(NamedTuple):
    """A place in a model's text that the dialects read differently."""

    span: Span
    explanation: str
    # Whether it is NIMBLE that differs from the others.
    about_nimble: bool = False


def read_in_dialect(
    program: tree.Program,
    data: Dataset,
    library: Library,
    chosen: Dialect | None,
    default: Dialect | None,
    seed: int = 0,
) -> DialectReading:
    """Bind a model. `chosen` is the user's word, and `default` serves where the marks allow it."""
    candidates, reason = _candidates(program, data, chosen, default)
    variables, order_note = _settle_order(program, data, chosen, candidates)
    variables = align_by_label(program, variables, library)
    disagreements = list(_disagreements(program, library)) if len(candidates) > 1 else []
    if not _bears_on_nimble(program, disagreements):
        candidates = [dialect for dialect in candidates if dialect not in NIMBLE] or candidates

    is_certain = len(candidates) == 1
    allows_rings = any(BEHAVIOURS[dialect].allows_rings for dialect in candidates)
    readings: dict[Dialect, BoundModel] = {}
    failures = []
    for dialect in candidates if disagreements else candidates[:1]:
        own_library = library.with_dialect(dialect, is_certain, allows_rings)
        try:
            readings[dialect] = build(program, variables, own_library, seed)
        except ModelError as error:
            failures.append(error)
    if not readings:
        raise failures[0]
    (dialect, bound), *others = readings.items()
    if any(_fingerprint(other) != _fingerprint(bound) for _, other in others):
        raise ModelError(
            "this depends on the dialect, and nothing in the files says which it is",
            disagreements[0].span,
            hint=disagreements[0].explanation,
            code=Code.DIALECT,
            remedies=[Remedy("dialect", name) for name in readings],
        )

    if failures and not others:
        note = _note([dialect], "no other reading fits the data")
    else:
        note = _note(list(readings) if disagreements else candidates, reason)
    return DialectReading(bound, variables, dialect, note + order_note)


def fitting_dialects(
    program: tree.Program, data_marks: Mapping[str, str]
) -> tuple[list[Dialect], str]:
    """The dialects that fit the marks, and the mark that says most."""
    marks = list(_marks(program))
    sure = [mark for mark in marks if len(mark.dialects) == 1]
    weak = {mark.dialects for mark in marks if len(mark.dialects) > 1}
    fitting = set(DIALECTS)
    reason = ""
    if sure:
        fitting = {dialect for mark in sure for dialect in mark.dialects}
        reason = f"the model uses {sure[0].text}"
    # One weak mark rules a dialect out. Two that leave only NIMBLE are more likely a mixture.
    if len(weak) == 1:
        fitting = fitting & weak.pop() or fitting
    if len(data_marks) == 1 and len(fitting) > 1:
        for dialect in fitting:
            if dialect in data_marks:
                return [dialect], data_marks[dialect]
    return [dialect for dialect in DIALECTS if dialect in fitting], reason


def settle_array_order(
    data: Dataset, dialect: Dialect | None, used: set[str]
) -> tuple[dict[str, Datum], str]:
    """The data, with the order settled of arrays whose file could mean either, and a note on it."""
    unsure = [
        name for name, datum in data.variables.items() if datum.order_unknown and name in used
    ]
    if not unsure:
        return dict(data.variables), ""
    if dialect is None:
        raise ModelError(
            f"{data.variables[unsure[0]].origin} does not say in which order {unsure[0]} is filled",
            hint="OpenBUGS fills arrays row by row, and R column by column.",
            code=Code.DIALECT,
            remedies=[Remedy("dialect", "openbugs"), Remedy("dialect", "jags")],
        )
    names = ", ".join(unsure)
    if not BEHAVIOURS[dialect].fills_by_rows:
        return dict(data.variables), f"; {names} filled column by column"
    by_rows = {name: data.variables[name].filled_by_rows() for name in unsure}
    return data.variables | by_rows, f"; {names} filled row by row"


def _candidates(
    program: tree.Program, data: Dataset, chosen: Dialect | None, default: Dialect | None
) -> tuple[list[Dialect], str]:
    """The dialects that the model may be in, and the reason to show if it is one."""
    if chosen:
        return [chosen], ""
    if default is None:
        return fitting_dialects(program, data.marks)
    fitting, reason = fitting_dialects(program, {})
    if default in fitting or program.source.name.endswith(".bmodel"):
        return [default], ""
    foreign = {mark.text for mark in _marks(program) if default not in mark.dialects}
    if foreign == {NAMED_ARGUMENTS}:  # bmodel's own models name their arguments too
        return [default, *NIMBLE], ""
    return fitting, reason


def _settle_order(
    program: tree.Program, data: Dataset, chosen: Dialect | None, candidates: list[Dialect]
) -> tuple[dict[str, Datum], str]:
    """`settle_array_order` for the arrays that the model uses."""
    nodes = tree.walk(*program.data, *program.model)
    used = {node.name for node in nodes if isinstance(node, tree.Name | tree.Target)}
    dialect = chosen
    if dialect is None and len(candidates) == 1 and BEHAVIOURS[candidates[0]].fills_by_rows:
        # R's dput writes list( too, so only the model's own marks can settle an array's order.
        if fitting_dialects(program, {})[0] == candidates:
            dialect = candidates[0]
    return settle_array_order(data, dialect, used)


def _marks(program: tree.Program) -> Iterator[_Mark]:
    own = {each.name for each in program.definitions}
    for text in sorted(program.marks & SYNTAX_MARKS.keys()):
        yield _Mark(SYNTAX_MARKS[text], text)
    for node in tree.walk(*program.data, *program.model):
        if isinstance(node, tree.Bounds) and node.kind == "C":
            yield _Mark(OPENBUGS, "C(,)")
        elif isinstance(node, tree.Call) and node.named:
            yield _Mark(NIMBLE, NAMED_ARGUMENTS)
        elif isinstance(node, tree.Call) and node.name.startswith("logdensity."):
            yield _Mark(JAGS, node.name)
        elif isinstance(node, tree.Call) and node.name in NAME_MARKS:
            yield _Mark(NAME_MARKS[node.name], node.name)
        elif isinstance(node, tree.Call) and node.name not in own and not program.imports:
            for names, dialects in ADD_ON_MARKS.items():
                if names.fullmatch(node.name):
                    yield _Mark(dialects, node.name)


def _disagreements(program: tree.Program, library: Library) -> Iterator[_Disagreement]:
    for span in ambiguous_ranges(program):
        text = "In OpenBUGS 1:n-1 is 1:(n-1); in JAGS it is (1:n)-1. Brackets settle it."
        yield _Disagreement(span, text)
    nodes = list(tree.walk(*program.data, *program.model))
    after_tilde = {node.distribution for node in nodes if isinstance(node, tree.Stochastic)}
    for node in nodes:
        if isinstance(node, tree.Bounds) and node.kind == "I":
            text = "I(,) censors in OpenBUGS and truncates in JAGS. C(,) or T(,) settles it."
            yield _Disagreement(node.span, text)
        if not isinstance(node, tree.Call):
            continue
        if node.name.endswith("hyper"):
            text = "JAGS's dhyper takes (n1, n2, drawn, psi), OpenBUGS's (n1, drawn, total, psi)."
            yield _Disagreement(node.span, text)
        elif node.name == "interp.lin":
            text = "Outside its grid, interp.lin is constant in JAGS and extrapolates in OpenBUGS."
            yield _Disagreement(node.span, text)
        elif node not in after_tilde and _has_other_parameters_in_r(node, library):
            text = f"{node.name} takes BUGS's parameters in JAGS and R's in NIMBLE."
            yield _Disagreement(node.span, text, about_nimble=True)


def _has_other_parameters_in_r(call: tree.Call, library: Library) -> bool:
    """Whether the call is of a d, p or q function whose arguments R would read otherwise."""
    prefix, name = library.law_function(call.name) or ("", "")
    distribution = library.distribution(name) if len(prefix) == 1 else None
    if distribution is None:
        return False
    return bool(r_order(distribution, without_options(call, prefix, distribution)))


def _bears_on_nimble(program: tree.Program, disagreements: list[_Disagreement]) -> bool:
    """Whether anything in the text makes NIMBLE's reading worth trying beside the others."""
    is_marked = any(mark.dialects == NIMBLE for mark in _marks(program))
    return is_marked or any(each.about_nimble for each in disagreements)


def _fingerprint(bound: BoundModel) -> object:
    """A value that two readings share if they give the same graph."""
    graph = bound.graph
    pieces = [piece for step in graph.steps if isinstance(step, Assign) for piece in step.pieces]
    return graph.memory.values.tobytes(), [piece.value for piece in (*pieces, *graph.terms)]


def _note(dialects: list[Dialect], reason: str) -> str:
    """The line that says in which dialect, or dialects alike, a model was read."""
    titles = " and ".join(BEHAVIOURS[dialect].title for dialect in dialects)
    if len(dialects) > 1:
        return f"{titles} read it alike"
    if reason:
        return f"{titles} dialect ({reason})"
    return f"{titles} dialect"
