"""A log density, collected by SymPy in the statistics of an unknown.

Whatever is free of the unknown becomes an opaque symbol first. That bounds the size of what SymPy
expands, and keeps `(y - mu)^2` whole wherever it is only a coefficient.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache

import numpy as np
import sympy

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
MOST_OPERATIONS = 200
MOST_BRANCHES = 10_000_000
SYMBOLIC = {
    "add": sympy.Add,
    "mul": sympy.Mul,
    "pow": sympy.Pow,
    "log": sympy.log,
    "exp": sympy.exp,
}


@dataclass(frozen=True)
class Obstacle:
    """Why an unknown has no closed form: a reason, and the node whose term it concerns."""

    reason: str
    node: Node | None = None

    def __str__(self) -> str:
        return self.reason + (f" in {self.node.span.text}" if self.node else "")


class NotCollectable(Exception):
    """Carries the operation that the unknown passes through."""


def collect(expr: Expr, unknowns: Mapping[Expr, Symbolic]) -> dict[Symbolic, Expr]:
    """Write the expression as a sum of coefficients times functions of the unknowns' symbols."""
    opaque: dict[Expr, Symbolic] = {}
    operations = 0

    def symbol(free: Expr, literal: bool = False) -> Symbolic:
        if (
            (value := free.number) is not None
            and np.isfinite(value)
            and (literal or abs(value) in (0.5, 1, 2))
        ):
            return sympy.Rational(Fraction(value))
        return opaque.setdefault(free, sympy.Symbol(f"c{len(opaque)}"))

    def visit(node: Expr, args: list[Symbolic | None]) -> Symbolic | None:
        nonlocal operations
        if node in unknowns or all(arg is None for arg in args):
            return unknowns.get(node)
        operations += 1
        if node.op not in SYMBOLIC or operations > MOST_OPERATIONS:
            raise NotCollectable(node.op)
        if node.op in ("add", "mul"):
            free = [part for part, arg in zip(node.args, args, strict=True) if arg is None]
            known = [symbol(combine(node.op, free))] if free else []
            return SYMBOLIC[node.op](*known, *(arg for arg in args if arg is not None))
        if node.op == "pow" and (
            node.args[1].number is None or (node.args[0].op == "add" and node.args[1].number != 2)
        ):
            raise NotCollectable("a power")
        return SYMBOLIC[node.op](
            *(
                symbol(part, True) if arg is None else arg
                for part, arg in zip(node.args, args, strict=True)
            )
        )

    abstract = fold(expr, visit)
    if abstract is None:
        return {sympy.S.One: expr}
    named = {each.name: free for free, each in opaque.items()}
    return {
        statistic: translate(weight, named, apply)
        for statistic, weight in expanded(abstract, tuple(unknowns.values()))
    }


@lru_cache(maxsize=1024)
def expanded(expr: Symbolic, unknowns: tuple[Symbolic, ...]) -> list[tuple[Symbolic, Symbolic]]:
    weights: dict[Symbolic, list[Symbolic]] = defaultdict(list)
    for term in sympy.Add.make_args(sympy.expand(expr, log=False, power_base=False)):
        weight, statistic = term.as_independent(*unknowns, as_Add=False)
        weights[statistic].append(weight)
    return [(statistic, sympy.Add(*parts)) for statistic, parts in weights.items()]


def terms_on(graph: Graph, marked: Mask) -> tuple[list[Term], list[Term], list[Step]]:
    """The rows that depend on marked cells, the other rows, and the steps that the first need.

    Random indices into what is marked are written out, where that is affordable.
    """
    affected = Flow(graph.steps, graph.memory.size).below(marked)
    own, others, steps, inliner = list[Term](), list[Term](), list(graph.steps), None
    for term in graph.terms:
        rows = term.reads(affected)
        others += term.where(~rows)
        for part in term.where(rows):
            if part.hard or (split := expand_random_indices(part, affected, MOST_BRANCHES)) in (
                None,
                part,
            ):
                own.append(part)
                continue
            if inliner is None:
                steps, inliner = simplify_steps(graph.memory, steps, graph.unknowns)
            assert split is not None
            own += inliner(split)
    return own, others, steps_for(steps, read_by(graph.memory.size, own))


@dataclass
class Statistics:
    """The log full conditional of each of some cells, which the pieces number from 0.

    `sums` has each statistic's coefficient, and `lower` and `upper` the bounds that other unknowns
    set. Two sites in `conflicts` appear in each other's. `levels` numbers the sites that share a
    maximum or a minimum, and `ranked` pairs those levels that bound each other. `constants` and
    `others` are what remains of the joint density.
    """

    count: int
    steps: list[Step]
    others: list[Term]
    constants: list[Term] = field(default_factory=list)
    sums: dict[Symbolic, list[Piece]] = field(default_factory=lambda: defaultdict(list))
    sources: dict[Symbolic, Node] = field(default_factory=dict)
    lower: list[Piece] = field(default_factory=list)
    upper: list[Piece] = field(default_factory=list)
    conflicts: list[Ints] = field(default_factory=list)
    ranked: list[Ints] = field(default_factory=list)
    obstacles: list[tuple[Ints, Obstacle]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.levels = np.full(self.count, -1)


def statistics_of(graph: Graph, cells: Ints, transparent: Sequence[Step] = ()) -> Statistics:
    """Analyse each cell on its own. `transparent` steps compute some of them from others."""
    marked, site = graph.mask(cells), np.full(graph.memory.size, -1)
    site[cells] = np.arange(len(cells))
    own, others, steps = terms_on(graph, marked)
    site = np.append(site, np.full(graph.memory.size - len(site), -1))
    found = Statistics(len(cells), steps, others)
    extrema = [each for term in own if term.hard for each in open_extrema(term, steps, site, found)]
    hidden = graph.mask(*(step.cells for step in (*transparent, *extrema)))
    if (
        through := read_by(len(site), (part for step in steps for part in step.only(~hidden)))[
            cells
        ]
    ).any():
        found.obstacles.append(
            (
                np.flatnonzero(through),
                Obstacle("it enters through a sum, a sort or a matrix function"),
            )
        )
    for term in own:
        leaves = [leaf for leaf in loads(term.value) if site[leaf.array].max() >= 0]
        for sources, _ in term.edges:
            if sources.shape[1] > 1 and (picked := site[sources][site[sources] >= 0]).size:
                found.obstacles.append((picked, Obstacle("a random index selects it", term.node)))
        for place in range(len(leaves)):
            add_rows(
                term,
                [broadcast_rows(site[leaf.array], len(term)) for leaf in leaves],
                place,
                cells,
                found,
            )
    return found


def add_rows(term: Term, sites: list[Ints], place: int, cells: Ints, found: Statistics) -> None:
    """Collect the term in the site that its load number `place` reads."""
    own = sites[place]
    rows = np.flatnonzero(
        np.logical_and.reduce([own >= 0, *(earlier != own for earlier in sites[:place])])
    )
    for other in sites[place + 1 :]:
        found.conflicts.append(
            np.stack([own, other])[:, (own >= 0) & (other >= 0) & (own != other)]
        )
    # Loads that read the same cell in a row must be one symbol there.
    for alike in rows_by_label(
        label_rows([(other == own)[rows] for other in sites[place + 1 :]], len(rows))
    ):
        part, where = term if len(alike) == len(term) else term.take(rows[alike]), own[rows[alike]]
        leaf = load(cells[where])
        if term.hard:
            limit = next((each for each in limits_in(part.value) if each.leaf == leaf), None)
            if limit is None or leaf in loads(limit.bound):
                found.obstacles.append((where, Obstacle("it must keep a condition", term.node)))
            else:
                (found.lower if limit.is_lower else found.upper).append(Piece(where, limit.bound))
            continue
        try:
            weights = collect(part.value, {leaf: X})
        except NotCollectable as error:
            name = {
                "log_ilogit": "a logit link",
                "log_phi": "a normal CDF",
                "pick": "an index",
            }.get(str(error), str(error))
            found.obstacles.append((where, Obstacle(f"it enters through {name}", term.node)))
            continue
        for statistic, weight in weights.items():
            if statistic == 1:
                found.constants.append(part.to(weight))
            else:
                found.sums[statistic].append(Piece(where, weight))
                found.sources[statistic] = term.node


def open_extrema(term: Term, steps: list[Step], site: Ints, found: Statistics) -> list[Step]:
    """Read max(a[]) < min(b[]) as a bound on each element of a and of b. Return those steps."""
    if term.value.op != "lt" or any(arg.op != "load" for arg in term.value.args):
        return []
    ends = [broadcast_rows(arg.array, len(term)) for arg in term.value.args]
    used, members = list[Step](), []
    for end, kind in zip(ends, ("max", "min"), strict=True):
        for step in steps:
            if isinstance(step, Assign) and step.combine == kind and np.isin(end, step.cells).all():
                if all(piece.value.op == "load" for piece in step.pieces):
                    owners = concat_indices(piece.cells for piece in step.pieces)
                    rows, places = equal_pairs(end, owners)
                    read = concat_indices(
                        broadcast_rows(piece.value.array, len(piece)) for piece in step.pieces
                    )
                    used.append(step)
                    members.append((rows, read[places]))
    if len(used) != 2:
        return []
    levels = []
    for (rows, read), other, bounds in zip(
        members, term.value.args[::-1], (found.upper, found.lower), strict=True
    ):
        level = np.full(len(term), len(site))
        np.minimum.at(level, rows, read)  # a level goes by its first cell
        rows, sites = rows[site[read] >= 0], site[read][site[read] >= 0]
        previous = found.levels[sites].copy()
        found.levels[sites] = level[rows]
        clash = ((previous >= 0) & (previous != level[rows])) | (found.levels[sites] != level[rows])
        found.obstacles.append((sites[clash], Obstacle("it is ranked twice", term.node)))
        bounds += [Piece(sites, take(other, rows))] * bool(len(sites))
        levels.append(level)
    found.ranked.append(np.stack(levels))
    return used
