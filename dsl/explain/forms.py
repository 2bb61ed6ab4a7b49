"""What the analysis of the graph finds for each relation. A formula is shown only if it agrees."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from bmodel.dsl.conjugacy.conditionals import (
    DISCRETE,
    Conditional,
    ConjugateArrays,
    JointlyNormal,
    NotConjugate,
    full_conditional,
    joint_conditional,
)
from bmodel.dsl.conjugacy.families import NORMAL_FAMILY, NORMAL_VECTOR_FAMILY
from bmodel.dsl.ir.graph import Graph, Unknown


@dataclass(frozen=True)
class ConditionalForm:
    """The form that the full conditionals of a relation's rows have in common."""

    family: str = ""  # its title, or nothing if there is none
    obstacle: str = ""  # why there is none
    lower: float = -inf
    upper: float = inf
    restricted: bool = False  # whether there are further bounds, which vary

    def in_words(self) -> str:
        """The conclusion, for when no formula can be written."""
        if self.obstacle == DISCRETE.reason:
            return "It is discrete: their product is the weight of each of its values."
        if not self.family:
            return f"Its full conditional is in no standard family: {self.obstacle}."
        family = f"{self.family}, within bounds" if self.restricted else self.family
        return f"Its full conditional is {family}, with parameters found row by row."


def form_of(graph: Graph, unknowns: Sequence[Unknown]) -> ConditionalForm:
    """The form that covers all these plates of one relation."""
    forms = [_summary(found) for each in unknowns for found in _conditionals(graph, each)]
    if without_family := [form for form in forms if not form.family]:
        return without_family[0]
    if len(set(forms)) == 1:
        return forms[0]
    titles = list(dict.fromkeys(form.family for form in forms))
    if len(titles) > 1:
        return ConditionalForm(" or ".join(titles))
    lower = min(form.lower for form in forms)
    upper = max(form.upper for form in forms)
    return ConditionalForm(titles[0], lower=lower, upper=upper, restricted=True)


def _conditionals(graph: Graph, unknown: Unknown) -> list[Conditional]:
    """The plate's conditionals. Numbers that have none one by one may be normal together."""
    is_numbers = unknown.scalar and not unknown.discrete
    if is_numbers and unknown.node.shape:  # a vector that its bounds have split into elements
        return [joint_conditional(graph, unknown)]
    parts = list(full_conditional(graph, unknown))
    if is_numbers and any(isinstance(part, NotConjugate) for part in parts):
        if isinstance(joint := joint_conditional(graph, unknown), JointlyNormal):
            return [joint]
    return parts


def _summary(found: Conditional) -> ConditionalForm:
    unknown = found.unknown
    if isinstance(found, ConjugateArrays):
        return ConditionalForm(found.family.title)
    if isinstance(found, JointlyNormal):
        family = NORMAL_VECTOR_FAMILY if unknown.node.shape else NORMAL_FAMILY
        return ConditionalForm(family.title)
    lower = float(unknown.lower.min())
    upper = float(unknown.upper.max())
    if isinstance(found, NotConjugate):
        return ConditionalForm(obstacle=str(found.obstacle), lower=lower, upper=upper)
    bounds_differ = bool(np.any(unknown.lower != lower) or np.any(unknown.upper != upper))
    restricted = found.has_random_bounds or bounds_differ
    return ConditionalForm(found.family.title, lower=lower, upper=upper, restricted=restricted)
