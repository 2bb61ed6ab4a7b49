"""A graph's log density, collected in the statistics of each cell of an unknown.

Whatever is free of the unknown becomes an opaque symbol first. That bounds the size of what SymPy
works on, and keeps `(y - mu)^2` whole wherever it is only a coefficient.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import sympy

from bmodel.dsl.conjugacy.collector import CONSTANT, Coefficients, Collector
from bmodel.dsl.ir.expr import Expr, apply, combine, fold, load, loads, take
from bmodel.dsl.ir.flow import Flow, read_by, steps_for
from bmodel.dsl.ir.graph import Graph, Node, Term
from bmodel.dsl.ir.rows import (
    Ints,
    Mask,
    broadcast_rows,
    concat_indices,
    equal_pairs,
    label_rows,
    rows_by_label,
)
from bmodel.dsl.ir.steps import Assign, Piece, Step
from bmodel.dsl.lowering.formulas import translate
from bmodel.dsl.simplify.inlining import expand_random_indices
from bmodel.dsl.simplify.limits import limits_in
from bmodel.dsl.simplify.normal_form import simplify_steps
from bmodel.stdlib.symbolic import Symbolic

X = sympy.Symbol("x")
"""The unknown, in a statistic."""

MOST_BRANCHES = 10_000_000
"""The rows that writing out a term's random indices may give."""

SYMBOLIC = {
    "add": sympy.Add,
    "mul": sympy.Mul,
    "pow": sympy.Pow,
    "log": sympy.log,
    "exp": sympy.exp,
}
"""The operations through which an unknown can be collected."""

_MOST_OPERATIONS = 200  # on the unknowns, in one expression
_PLAIN_NUMBERS = (0.5, 1, 2)  # factors that SymPy may see, so that terms with them can cancel
_OPERATIONS_IN_WORDS = {"log_ilogit": "a logit link", "log_phi": "a normal CDF", "pick": "an index"}


@dataclass(frozen=True)
class Obstacle:
    """Why an unknown has no closed form."""

    reason: str
    node: Node | None = None  # whose term it concerns

    def __str__(self) -> str:
        return f"{self.reason} in {self.node.span.text}" if self.node else self.reason


class NotCollectable(Exception):
    """Carries the operation that the unknown passes through."""


@dataclass
class Statistics:
    """The log full conditional of each of some cells. Pieces number these sites from 0."""

    count: int  # of sites
    steps: list[Step]  # that the pieces need
    others: list[Term]  # the terms that depend on no site
    # What is free of the site, in the terms that do depend on one.
    constants: list[Term] = field(default_factory=list)
    # The terms of each statistic's coefficient.
    sums: dict[Symbolic, list[Piece]] = field(default_factory=lambda: defaultdict(list))
    # A node that gives each statistic, to name in a refusal.
    sources: dict[Symbolic, Node] = field(default_factory=dict)
    # The bounds that other unknowns set.
    lower: list[Piece] = field(default_factory=list)
    upper: list[Piece] = field(default_factory=list)
    # Each column is a pair of sites that appear in each other's conditional.
    conflicts: list[Ints] = field(default_factory=list)
    # For each site, a number that it shares with the others in its maximum or minimum, or -1.
    levels: Ints = field(init=False)
    # Each column is a pair of levels that bound each other.
    ranked: list[Ints] = field(default_factory=list)
    # Some sites, and why they could not be collected.
    obstacles: list[tuple[Ints, Obstacle]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.levels = np.full(self.count, -1)


def collect(expr: Expr, unknowns: Mapping[Expr, Symbolic]) -> dict[Symbolic, Expr]:
    """Write the expression as a sum of coefficients times functions of the unknowns' symbols."""
    opaque: dict[Expr, Symbolic] = {}
    operations = 0

    def symbol(free: Expr, any_number: bool = False) -> Symbolic:
        value = free.number
        if value is not None and np.isfinite(value):
            if any_number or abs(value) in _PLAIN_NUMBERS:
                return sympy.Rational(Fraction(value))
        return opaque.setdefault(free, sympy.Symbol(f"c{len(opaque)}"))

    def visit(node: Expr, args: list[Symbolic | None]) -> Symbolic | None:
        """The node in SymPy, or None if it is free of the unknowns."""
        nonlocal operations
        if node in unknowns or all(arg is None for arg in args):
            return unknowns.get(node)
        operations += 1
        if node.op not in SYMBOLIC or operations > _MOST_OPERATIONS:
            raise NotCollectable(node.op)
        if node.op == "pow" and not _is_collectable_power(*node.args):
            raise NotCollectable("a power")
        pairs = list(zip(node.args, args, strict=True))
        if node.op in ("add", "mul"):
            free = [part for part, arg in pairs if arg is None]
            operands = [arg for arg in args if arg is not None]
            if free:
                operands.append(symbol(combine(node.op, free)))
        else:
            operands = [
                symbol(part, any_number=True) if arg is None else arg for part, arg in pairs
            ]
        return SYMBOLIC[node.op](*operands)

    abstract = fold(expr, visit)
    if abstract is None:
        return {CONSTANT: expr}
    named = {each.name: free for free, each in opaque.items()}
    weights = _expanded_coefficients(abstract, tuple(unknowns.values()))
    return {statistic: translate(weight, named, apply) for statistic, weight in weights.items()}


def _is_collectable_power(base: Expr, exponent: Expr) -> bool:
    """The exponent must be one number, and a sum may only be squared."""
    return exponent.number is not None and (base.op != "add" or exponent.number == 2)


@lru_cache(maxsize=1024)
def _expanded_coefficients(expr: Symbolic, unknowns: tuple[Symbolic, ...]) -> Coefficients:
    """The coefficients multiplied out, which shows those that cancel to zero."""
    expanded = {
        statistic: sympy.expand(weight, log=False, power_base=False)
        for statistic, weight in Collector(*unknowns)(expr).items()
    }
    return {statistic: weight for statistic, weight in expanded.items() if weight != 0}


def terms_on(graph: Graph, marked: Mask) -> tuple[list[Term], list[Term], list[Step]]:
    """The rows that depend on marked cells, the other rows, and the steps that the first need.

    Random indices into what is marked are written out, where that is affordable.
    """
    affected = Flow(graph.steps, graph.memory.size).below(marked)
    own: list[Term] = []
    others: list[Term] = []
    steps = list(graph.steps)
    inliner = None
    for term in graph.terms:
        rows = term.reads(affected)
        others += term.where(~rows)
        for part in term.where(rows):
            branches = None if part.hard else expand_random_indices(part, affected, MOST_BRANCHES)
            if branches is None or branches == part:
                own.append(part)
                continue
            if inliner is None:
                steps, inliner = simplify_steps(graph.memory, steps, graph.unknowns)
            own += inliner(branches)
    return own, others, steps_for(steps, read_by(graph.memory.size, own))


def statistics_of(graph: Graph, cells: Ints, transparent: Sequence[Step] = ()) -> Statistics:
    """Analyse each cell on its own. `transparent` steps compute some of them from others."""
    own, others, steps = terms_on(graph, graph.mask(cells))
    site_of = np.full(graph.memory.size, -1)
    site_of[cells] = np.arange(len(cells))
    found = Statistics(len(cells), steps, others)
    seen_through = list(transparent)
    for term in own:
        if term.hard:
            seen_through += _add_order_bounds(found, term, site_of)
    understood = graph.mask(*(step.cells for step in seen_through))
    opaque_steps = (part for step in steps for part in step.only(~understood))
    if (hidden := read_by(len(site_of), opaque_steps)[cells]).any():
        obstacle = Obstacle("it enters through a sum, a sort, a matrix function or a solver")
        found.obstacles.append((np.flatnonzero(hidden), obstacle))
    for term in own:
        _add_term(found, term, cells, site_of)
    return found


def _add_term(found: Statistics, term: Term, cells: Ints, site_of: Ints) -> None:
    """Collect the term in each site that it reads."""
    for sources, _ in term.edges:
        is_random_index = sources.shape[1] > 1
        if is_random_index and (picked := site_of[sources][site_of[sources] >= 0]).size:
            found.obstacles.append((picked, Obstacle("a random index selects it", term.node)))
    sites_by_load = [
        broadcast_rows(site_of[leaf.array], len(term))
        for leaf in loads(term.value)
        if site_of[leaf.array].max() >= 0
    ]
    for place, sites in enumerate(sites_by_load):
        earlier = sites_by_load[:place]
        later = sites_by_load[place + 1 :]
        for other in later:
            both = (sites >= 0) & (other >= 0) & (sites != other)
            found.conflicts.append(np.stack([sites, other])[:, both])
        is_new = np.logical_and.reduce([sites >= 0, *(other != sites for other in earlier)])
        rows = np.flatnonzero(is_new)
        # Loads that read the same cell in a row must be one symbol there.
        patterns = label_rows([(other == sites)[rows] for other in later], len(rows))
        for alike in rows_by_label(patterns):
            part = term if len(alike) == len(term) else term.take(rows[alike])
            own = sites[rows[alike]]
            add = _add_bound if term.hard else _add_coefficients
            add(found, part, own, load(cells[own]))


def _add_bound(found: Statistics, term: Term, sites: Ints, leaf: Expr) -> None:
    """Read a hard term as a bound on the sites, which `leaf` loads."""
    limit = next((each for each in limits_in(term.value) if each.leaf == leaf), None)
    if limit is None or leaf in loads(limit.bound):
        found.obstacles.append((sites, Obstacle("it must keep a condition", term.node)))
    elif limit.is_lower:
        found.lower.append(Piece(sites, limit.bound))
    else:
        found.upper.append(Piece(sites, limit.bound))


def _add_coefficients(found: Statistics, term: Term, sites: Ints, leaf: Expr) -> None:
    """Collect a smooth term in the sites, which `leaf` loads."""
    try:
        weights = collect(term.value, {leaf: X})
    except NotCollectable as error:
        operation = _OPERATIONS_IN_WORDS.get(str(error), str(error))
        found.obstacles.append((sites, Obstacle(f"it enters through {operation}", term.node)))
        return
    for statistic, weight in weights.items():
        if statistic == CONSTANT:
            found.constants.append(term.to(weight))
        else:
            found.sums[statistic].append(Piece(sites, weight))
            found.sources[statistic] = term.node


class _Extremum(NamedTuple):
    """A maximum or a minimum of some cells, which each row of a term reads."""

    step: Assign
    rows: Ints  # of the term, one for each member
    members: Ints  # the cells over which it is taken


def _extremum_at(cells: Ints, kind: str, steps: Sequence[Step]) -> _Extremum | None:
    """The step that computes all these cells as the `kind` ("max" or "min") of plain loads."""
    for step in steps:
        if not isinstance(step, Assign) or step.combine != kind:
            continue
        of_loads = all(piece.value.op == "load" for piece in step.pieces)
        if of_loads and np.isin(cells, step.cells).all():
            owners = concat_indices(piece.cells for piece in step.pieces)
            rows, places = equal_pairs(cells, owners)
            members = concat_indices(
                broadcast_rows(piece.value.array, len(piece)) for piece in step.pieces
            )
            return _Extremum(step, rows, members[places])
    return None


def _add_order_bounds(found: Statistics, term: Term, site_of: Ints) -> list[Step]:
    """Read max(a[]) < min(b[]) as a bound on each element of a and of b. Return those steps."""
    if term.value.op != "lt" or any(arg.op != "load" for arg in term.value.args):
        return []
    left, right = term.value.args
    maximum = _extremum_at(broadcast_rows(left.array, len(term)), "max", found.steps)
    minimum = _extremum_at(broadcast_rows(right.array, len(term)), "min", found.steps)
    if maximum is None or minimum is None:
        return []
    levels = []
    for extremum, limit, bounds in ((maximum, right, found.upper), (minimum, left, found.lower)):
        level = np.full(len(term), len(site_of))
        np.minimum.at(level, extremum.rows, extremum.members)  # a level goes by its first cell
        is_site = site_of[extremum.members] >= 0
        rows = extremum.rows[is_site]
        sites = site_of[extremum.members][is_site]
        previous = found.levels[sites]
        found.levels[sites] = level[rows]
        clash = ((previous >= 0) & (previous != level[rows])) | (found.levels[sites] != level[rows])
        found.obstacles.append((sites[clash], Obstacle("it is ranked twice", term.node)))
        if len(sites):
            bounds.append(Piece(sites, take(limit, rows)))
        levels.append(level)
    found.ranked.append(np.stack(levels))
    return [maximum.step, minimum.step]
