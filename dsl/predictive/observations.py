"""Which nodes are observations, and which only look like them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.ir.graph import Node
from bmodel.dsl.ir.rows import Ints, any_in_row, broadcast_rows, concat_indices
from bmodel.dsl.ir.values import as_number
from bmodel.dsl.predictive.covariates import covariates_with_gaps, values_read
from bmodel.dsl.quantities.censored_rows import censorable
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.stdlib.distribution import Coarsening

Names = str | Sequence[str] | None


@dataclass
class Roles:
    """The rows of a model's nodes that the data bear on directly, by the part that they play."""

    # Observed, with a density.
    seen: list[Node] = field(default_factory=list)
    # Vectors with gaps.
    partial: list[Node] = field(default_factory=list)
    # Unknowns that their own bounds confine, or a signal.
    censored: list[Node] = field(default_factory=list)
    # Observed rows that tell the range of a censored one, such as those of `dinterval`.
    signals: list[Node] = field(default_factory=list)
    # Observed, but part of the prior.
    constraints: list[Node] = field(default_factory=list)
    # Data with no density, such as a `dsum`.
    opaque: list[Node] = field(default_factory=list)
    # Parameters with a value in the data, and a prior that nothing can inform.
    fixed: list[Node] = field(default_factory=list)
    # These have a `~` only for their gaps, and count as data only if the user names them.
    covariates: list[Node] = field(default_factory=list)

    @property
    def counted(self) -> list[Node]:
        """The rows that make up the likelihood."""
        return [*self.seen, *self.partial, *self.censored]


def names_of_nodes(nodes: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(node.name for node in nodes))


def as_list(names: Names) -> list[str]:
    if isinstance(names, Iterable) and not isinstance(names, str):
        return list(names)
    return [] if names is None else [names]


def check_names(names: Iterable[str], known: Iterable[str], what: str) -> None:
    """Raise an error for the first name that is not known. `what` says what it should be."""
    known = list(known)
    for name in names:
        if name not in known:
            hint = f"Choose from {', '.join(known)}." if known else ""
            message = f"{name} is not {what}.{did_you_mean(str(name), known)}"
            raise ModelError(message, hint=hint, code=Code.UNDEFINED)


def coarsening_of(signal: Node) -> Coarsening:
    """How a signal's outcome confines its subject."""
    assert signal.distribution.coarsening is not None
    return signal.distribution.coarsening


def _subject_names(signal: Node) -> set[str]:
    _, written = signal.given[coarsening_of(signal).subject]
    return set(values_read(written))


def subject_of(signal: Node) -> Ints:
    """The cell that each row tells of, or 0 if it tells of an expression."""
    value = as_number(signal.arguments[coarsening_of(signal).subject])
    if value.op != "load":
        return np.zeros_like(signal.first)
    return broadcast_rows(value.array, signal.frame.count)


def predictor_names(bound: BoundModel) -> set[str]:
    """The names that another variable's distribution depends on, whether or not they are known."""
    drawn = [each for each in bound.relations if isinstance(each.relation, tree.Stochastic)]
    computed = [each for each in bound.relations if each not in drawn]
    found: set[str] = set()
    signals = {node.name for node in bound.graph.nodes if node.distribution.coarsening}
    for nested in (each for each in drawn if each.target.name not in signals):
        names: set[str] = set()
        more = {name.name for name in nested.right_names()}
        while more:
            names |= more
            sources = (each for each in computed if each.target.name in more)
            more = {name.name for each in sources for name in each.right_names()} - names
        found |= names - {nested.target.name}
    return found


def roles_of(bound: BoundModel, named: Collection[str] = ()) -> Roles:
    """The part that each row plays. What the user has `named` as observed is never a covariate."""
    graph = bound.graph
    memory = graph.memory
    roles = Roles()
    random = ~memory.known
    latent = [node for node in graph.nodes if not node.observed]
    hideable = censorable(graph, bound.scope.data)
    for node in (node for node in graph.nodes if node.observed):
        if node.distribution.coarsening:
            telling = hideable[subject_of(node)] | ~node.reads(random)
            roles.signals += node.where(telling)
            if node.distribution.constrains_prior:
                roles.constraints += node.where(~telling)
            else:
                roles.opaque += node.where(~telling)
        elif node.distribution.constrains_prior:
            roles.constraints.append(node)
        elif node.distribution.value or node.distribution.orders:
            roles.opaque.append(node)
        else:
            roles.seen.append(node)
    signalled = graph.mask(concat_indices(map(subject_of, roles.signals)))
    for node in latent:
        has_own_bounds = node.bounded and not node.normalised
        roles.censored += node.where(
            hideable[node.first] & (signalled[node.first] | has_own_bounds)
        )
        if node.name in bound.scope.data and node.distribution.geometry == "free":
            roles.partial += node.where(any_in_row(memory.known[node.table]))
    informative = {node.name for node in roles.counted if node.reads(random).any()}
    fixed = predictor_names(bound) - informative - {node.name for node in latent}
    if any(node.name not in fixed for node in roles.counted):
        roles.fixed = [node for node in roles.seen if node.name in fixed]
        roles.seen = [node for node in roles.seen if node.name not in fixed]
    return _without_covariates(bound, roles, named)


def _without_covariates(bound: BoundModel, roles: Roles, named: Collection[str]) -> Roles:
    """Move the covariates that have gaps, and the signals that censor them, out of the data."""
    names = covariates_with_gaps(bound, names_of_nodes(roles.counted)).difference(named)
    for signal in roles.signals:
        if signal.name in named:
            names -= _subject_names(signal)
    if not names:
        return roles
    signals = [node for node in roles.signals if names & _subject_names(node)]
    return replace(
        roles,
        seen=[node for node in roles.seen if node.name not in names],
        partial=[node for node in roles.partial if node.name not in names],
        censored=[node for node in roles.censored if node.name not in names],
        signals=[node for node in roles.signals if node not in signals],
        covariates=[node for node in roles.counted if node.name in names] + signals,
    )
