"""What the analysis of the graph finds for each relation. A formula is shown only if it agrees."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from bmodel.dsl.conjugacy.families import (
    Conjugate,
    dirichlet_conditional,
    scalar_conditionals,
    wishart_conditional,
)
from bmodel.dsl.conjugacy.gaussian import may_be_gaussian, quadratic_in
from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.dsl.lowering.builder import Builder

NORMAL_VECTOR, DISCRETE = "multivariate normal", "it is discrete"


@dataclass(frozen=True)
class ConditionalForm:
    """The title of the full conditional's family, or else the `obstacle` to having one.

    It lies between `lower` and `upper`. If `restricted`, there are further bounds that vary.
    """

    family: str = ""
    obstacle: str = ""
    lower: float = -inf
    upper: float = inf
    restricted: bool = False


def of_numbers(graph: Graph, unknown: Unknown) -> list[ConditionalForm]:
    verdicts = []
    for found in scalar_conditionals(graph, unknown):
        own = found.unknown if isinstance(found, Conjugate) else found[0]
        ends = {"lower": float(own.lower.min()), "upper": float(own.upper.max())}
        if isinstance(found, Conjugate):
            varies = (
                found.has_random_bounds
                or len(np.unique(np.column_stack([own.lower, own.upper]), axis=0)) > 1
            )
            verdicts.append(ConditionalForm(found.family.title, "", **ends, restricted=varies))
        else:
            verdicts.append(ConditionalForm("", str(found[1]), **ends, restricted=False))
    return verdicts


def of_plate(graph: Graph, unknown: Unknown) -> list[ConditionalForm]:
    if unknown.discrete:
        return [ConditionalForm(obstacle=DISCRETE)]
    if analysis := {"simplex": dirichlet_conditional, "definite": wishart_conditional}.get(
        unknown.geometry
    ):
        found = analysis(graph, unknown, Builder(graph.memory))
        return [
            ConditionalForm(obstacle=str(found))
            if isinstance(found, Obstacle)
            else ConditionalForm(found[0].distribution.title)
        ]
    verdicts = of_numbers(graph, unknown) if unknown.scalar and not unknown.node.shape else []
    if (verdicts and all(each.family for each in verdicts)) or not may_be_gaussian(unknown):
        return verdicts or [ConditionalForm(obstacle="no family covers its support")]
    if isinstance(quadratic := quadratic_in(graph, [unknown]), Obstacle):
        return verdicts or [ConditionalForm(obstacle=str(quadratic))]
    return [ConditionalForm(NORMAL_VECTOR if unknown.node.shape else "normal")]


def verdict_on(graph: Graph, unknowns: Sequence[Unknown]) -> ConditionalForm:
    verdicts = [verdict for each in unknowns for verdict in of_plate(graph, each)]
    first, *others = sorted(verdicts, key=lambda each: bool(each.family))
    if not first.family or all(each == first for each in others):
        return first
    if any(each.family != first.family for each in others):
        return ConditionalForm(" or ".join(dict.fromkeys(each.family for each in verdicts)))
    return ConditionalForm(
        first.family, "", min(e.lower for e in verdicts), max(e.upper for e in verdicts), True
    )
