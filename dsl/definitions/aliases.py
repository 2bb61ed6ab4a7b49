"""A distribution that is defined as another, with other parameters and perhaps truncated."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

import sympy

from bmodel.dsl.binding.vocabulary.arguments import build_canonical_arguments, match_arguments
from bmodel.dsl.definitions.body import DefinitionError, right_side
from bmodel.dsl.definitions.expansion import BodyLowering, Values, opaque
from bmodel.dsl.definitions.signature import Signature
from bmodel.dsl.definitions.validity import constant_support, intersection, plain_text, requirements
from bmodel.dsl.ir.expr import Expr, apply, data
from bmodel.dsl.ir.values import Value, as_number
from bmodel.dsl.lowering import formulas
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.laws import Law, can_draw, domain_tests
from bmodel.grammar import tree
from bmodel.stdlib.distribution import (
    POSITIVE,
    REAL,
    Distribution,
    Domain,
    Requirement,
    substituted,
)
from bmodel.stdlib.symbolic import F, Formula, NamedFormula, Symbolic, written_out

# The base's formulas that an alias has too, in its own parameters.
_INHERITED = (
    *("log_density", "lower", "upper", "zero_where"),
    *("log_cdf", "log_sf", "quantile", "draw", "centring", "mean"),
)
# For an outcome of each rank: what it is called, and how a definition's head declares it.
_RANKS = (("a number", ""), ("a vector", "[k]"), ("a matrix", "[k, k]"))


@dataclass(frozen=True, eq=False)
class _Alias:
    """Carries the base's formulas and rules over to the alias's parameters."""

    signature: Signature
    call: tree.Call  # of the base, after the ~
    base: Distribution
    given: dict[str, tree.Expression]  # the call's arguments, by the base's names
    form: Formula | None  # of the base, if those are not its own parameters

    @cached_property
    def arguments(self) -> dict[str, Symbolic]:
        """The base's parameters, in terms of the alias's."""
        return {name: written_out(self.argument(name)) for name in self.base.parameters}

    def argument(self, name: str) -> Formula:
        """The formula of one of the base's parameters."""

        def build(inside: BodyLowering) -> Value:
            values = {key: inside.value(node) for key, node in self.given.items()}
            with inside.blaming(self.call):
                return build_canonical_arguments(inside.builder, self.base, self.form, values)[name]

        return self.signature.formula(build, *self.given.values())

    def inherited(self, formula: Formula | None) -> Formula | None:
        """A formula of the base, in the alias's parameters."""
        if formula is None:
            return None
        keys = tuple(self.signature.keys.values())
        return NamedFormula(keys, lambda *_: substituted(formula, self.arguments))

    def own_key(self, name: str) -> str | None:
        """The alias's parameter that is passed as it stands for one of the base's."""
        node = self.given.get(name)
        return self.signature.keys.get(node.name) if isinstance(node, tree.Name) else None

    def reworded(self, text: str) -> str:
        """A rule's text, with the alias's arguments in place of the base's."""
        computed: list[tree.Expression] = []

        def shown(found: re.Match[str]) -> str:
            if key := "x" if found[1] == "x" else self.own_key(found[1]):
                return f"{{{key}}}"
            if node := self.given.get(found[1]):
                computed.append(node)
                return plain_text(node)
            return f"the {found[1]} of {self.call.name}"

        return re.sub(r"\{([\w.]+)\}", shown, text) + self.signature.mentioned(*computed)

    def rule(self, rule: Requirement) -> Requirement:
        holds = self.inherited(rule.holds)
        assert holds is not None
        return Requirement(holds, self.reworded(rule.text), self.inherited(rule.found))

    def domains(self) -> Iterator[tuple[str, Domain]]:
        """What the base asks of each argument as written, and of each that it derives."""
        for name in self.given:
            if self.base.must_be_positive(name) and self.base.scalar:  # such as sd = s
                yield name, POSITIVE
        yield from self.base.parameters.items()

    def domain_rule(self, name: str, domain: Domain) -> Requirement:
        """The rule that an argument which the alias computes lies in the base's domain."""
        node = self.given.get(name)
        value = self.signature.expression(node) if node else self.argument(name)

        def build(builder: Builder, given: Values) -> Value:
            argument = formulas.lower(builder, written_out(value), given)
            tests = [holds for holds, _ in domain_tests(builder, name, argument, domain)]
            return builder.apply("mul", *tests)

        holds = opaque(list(self.signature.keys.values()), build)
        return Requirement(holds, self.reworded(f"{{{name}}} to be {domain.text}"))


def by_alias(
    signature: Signature, relation: tree.Stochastic, title: str, uses_arrays: bool
) -> Distribution:
    """The distribution that a body with a `~` declares."""
    base = signature.body.library.distribution_for(relation.distribution)
    _check_alias(signature, relation, base)
    alias = _alias_of(signature, relation, base, title, uses_arrays)
    if base.limit and not relation.bounds and not relation.distribution.named:
        return replace(alias, limit=_alias_of(signature, relation, base.limit, title, uses_arrays))
    return alias


def _alias_of(
    signature: Signature,
    relation: tree.Stochastic,
    base: Distribution,
    title: str,
    uses_arrays: bool,
) -> Distribution:
    call = relation.distribution
    syntax = signature.syntax
    alias = _Alias(signature, call, base, *match_arguments(base, call))
    domains, rules = requirements(signature)
    for name, domain in alias.domains():
        if key := alias.own_key(name):
            domains[key] = intersection(domains[key], domain)
        elif domain[""] != REAL:
            rules.append(alias.domain_rule(name, domain))
    parts: dict[str, Any] = {part: alias.inherited(getattr(base, part)) for part in _INHERITED}
    untruncated = Distribution(
        syntax.name,
        title,
        domains,
        base.support[signature.shape(syntax.outcome)],
        requires=(*rules, *map(alias.rule, base.requires)),
        outcome_rules=tuple(map(alias.rule, base.outcome_rules)),
        geometry=base.geometry,
        defaults=signature.defaults,
        improper=base.improper,
        location=alias.own_key(base.location) or "",
        covariance_matrix=alias.own_key(base.covariance_matrix) or "",
        precision_matrix=alias.own_key(base.precision_matrix) or "",
        uses_arrays=uses_arrays,
        **parts,
    )
    return _truncated(signature, untruncated, relation.bounds) if relation.bounds else untruncated


def _check_alias(signature: Signature, relation: tree.Stochastic, base: Distribution) -> None:
    syntax = signature.syntax
    target = relation.target
    if target.name != syntax.outcome:
        message = f"the ~ in {syntax.name} must be for its outcome, {syntax.outcome}"
        raise DefinitionError(message, target.span)
    if any(slot is not None for slot in target.slots or ()):
        raise DefinitionError(f"write {target.name} whole here, with no index", target.span)
    if not base.can_be_aliased or base.defaults or base.geometry in ("correlation", "sum_zero"):
        message = f"{base.name} cannot be given another name"
        raise DefinitionError(message, relation.distribution.span)
    if (rank := len(base.support.shape)) != len(signature.shape(syntax.outcome)):
        kind, axes = _RANKS[rank]
        message = f"{base.name} gives {kind}, so begin with distribution {target.name}{axes} ~"
        raise DefinitionError(message, relation.span)
    if valid := signature.body.values.get("valid"):
        signature.refuse_dependence(valid, "beside a ~, valid")
    for part in right_side(relation):
        for node in tree.children(part):
            signature.refuse_dependence(node, f"an argument of {base.name}")


def _truncated(signature: Signature, parent: Distribution, bounds: tree.Bounds) -> Distribution:
    """The parent between bounds that may depend on its parameters."""
    if bounds.kind != "T":
        raise DefinitionError("a definition can only truncate, with T(,)", bounds.span)
    if not parent.has_cdf and not (parent.improper and parent.scalar):
        raise DefinitionError("this cannot be truncated: it has no CDF", bounds.span)
    keys = list(signature.keys.values())
    lower = signature.expression(bounds.lower, "a bound") if bounds.lower else None
    upper = signature.expression(bounds.upper, "a bound") if bounds.upper else None

    def formula(build: Callable[..., Value], *more: str) -> Formula:
        """The formula of build(law, low, high, ...), which also gets the names in `more`."""

        def between(builder: Builder, given: Values) -> Value:
            law = Law(builder, parent, {key: given[key] for key in keys})
            low = law.number(lower) if lower else data(-inf)
            high = law.number(upper) if upper else data(inf)
            return build(law, low, high, *(as_number(given[name]) for name in more))

        return opaque([*more, *keys], between)

    support = constant_support(signature, bounds.lower, bounds.upper, parent.support.whole)
    confined = replace(
        parent,
        mean=None,
        support=intersection(parent.support, support),
        lower=formula(_least) if parent.lower or signature.varies(bounds.lower) else None,
        upper=formula(_greatest) if parent.upper or signature.varies(bounds.upper) else None,
        centring=None,
    )
    if parent.improper:
        return confined
    log_mass = formula(Law.log_mass)
    possible = NamedFormula(tuple(keys), lambda *_: F.lt(-sympy.oo, written_out(log_mass)))
    return replace(
        confined,
        log_density=lambda: written_out(parent.log_density) - written_out(log_mass),
        requires=(
            *parent.requires,
            Requirement(possible, f"some probability in {bounds.span.text}"),
        ),
        log_cdf=formula(_log_cdf, "x"),
        log_sf=formula(_log_sf, "x"),
        quantile=None,
        draw=formula(Law.draw) if can_draw(parent, bounded=True) else None,
    )


def _least(law: Law, low: Expr, high: Expr) -> Expr:
    own, _ = law.ends()
    return apply("max", own, -apply("floor", -low) if law.distribution.support.whole else low)


def _greatest(law: Law, low: Expr, high: Expr) -> Expr:
    _, own = law.ends()
    return apply("min", own, apply("floor", high) if law.distribution.support.whole else high)


def _log_cdf(law: Law, low: Expr, high: Expr, x: Expr) -> Expr:
    return law.log_mass(low, x) - law.log_mass(low, high)


def _log_sf(law: Law, low: Expr, high: Expr, x: Expr) -> Expr:
    just_above = x + 1 if law.distribution.support.whole else x
    return law.log_mass(just_above, high) - law.log_mass(low, high)
