"""A distribution that is defined as another, with other parameters and perhaps truncated."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any

import sympy

from bmodel.dsl.binding.expressions import canonical
from bmodel.dsl.binding.library import match_arguments
from bmodel.dsl.definitions.expansion import BodyLowering, Values, opaque
from bmodel.dsl.definitions.signature import Signature
from bmodel.dsl.definitions.validity import constant_support, intersection, plain_text, requirements
from bmodel.dsl.ir.expr import Expr, apply, data
from bmodel.dsl.ir.values import Value, as_number
from bmodel.dsl.lowering import formulas
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.lowering.laws import Law, can_draw, within
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.stdlib.distribution import POSITIVE, REAL, Distribution, Domain, Rule, substituted
from bmodel.stdlib.symbolic import F, Formula, Named, Symbolic, written_out

INHERITED = (
    *("log_density", "lower", "upper", "zero_where", "log_cdf", "log_sf", "quantile", "draw"),
    "centring",
)


@dataclass(frozen=True, eq=False)
class Alias:
    signature: Signature
    call: tree.Call
    base: Distribution
    given: dict[str, tree.Expression]
    form: Formula | None

    @cached_property
    def arguments(self) -> dict[str, Symbolic]:
        """The base's parameters, in terms of the alias's."""
        return {name: written_out(self.argument(name)) for name in self.base.parameters}

    def argument(self, name: str) -> Formula:
        def build(inside: BodyLowering) -> Value:
            values = {key: inside.value(node) for key, node in self.given.items()}
            with inside.blaming(self.call):
                return canonical(inside.builder, self.base, self.form, values)[name]

        return self.signature.formula(build, *self.given.values())

    def inherited(self, formula: Formula | None) -> Formula | None:
        if formula is None:
            return None
        keys = tuple(self.signature.keys.values())
        return Named(keys, lambda *_: substituted(formula, self.arguments))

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

    def rule(self, rule: Rule) -> Rule:
        holds = self.inherited(rule.holds)
        assert holds is not None
        return Rule(holds, self.reworded(rule.text), self.inherited(rule.found))

    def domains(self) -> Iterator[tuple[str, Domain]]:
        """What the base asks of each argument as written, and of each that it derives."""
        for name in self.given:
            if self.base.must_be_positive(name) and self.base.scalar:  # such as sd = s
                yield name, POSITIVE
        yield from self.base.parameters.items()

    def domain_rule(self, name: str, domain: Domain) -> Rule:
        node = self.given.get(name)
        value = self.signature.expression(node) if node else self.argument(name)

        def build(builder: Builder, given: Values) -> Value:
            argument = formulas.lower(builder, written_out(value), given)
            tests = [holds for holds, _ in within(builder, name, argument, domain)]
            return builder.apply("mul", *tests)

        holds = opaque(list(self.signature.keys.values()), build)
        return Rule(holds, self.reworded(f"{{{name}}} to be {domain.text}"))


def by_alias(
    signature: Signature, relation: tree.Stochastic, title: str, uses_arrays: bool
) -> Distribution:
    call, syntax = relation.distribution, signature.syntax
    base = signature.body.library.distribution_for(call)
    check_alias(signature, relation, base)
    alias = Alias(signature, call, base, *match_arguments(base, call))
    domains, rules = requirements(signature)
    for name, domain in alias.domains():
        if key := alias.own_key(name):
            domains[key] = intersection(domains[key], domain)
        elif domain[""] != REAL:
            rules.append(alias.domain_rule(name, domain))
    parts: dict[str, Any] = {part: alias.inherited(getattr(base, part)) for part in INHERITED}
    whole = Distribution(
        syntax.name,
        title,
        domains,
        base.support[signature.shape(syntax.outcome)],
        requires=(*rules, *map(alias.rule, base.requires)),
        outcome_rules=tuple(map(alias.rule, base.outcome_rules)),
        geometry=base.geometry,
        improper=base.improper,
        location=alias.own_key(base.location) or "",
        covariance_matrix=alias.own_key(base.covariance_matrix) or "",
        precision_matrix=alias.own_key(base.precision_matrix) or "",
        uses_arrays=uses_arrays,
        **parts,
    )
    return truncated(signature, whole, relation.bounds) if relation.bounds else whole


def check_alias(signature: Signature, relation: tree.Stochastic, base: Distribution) -> None:
    syntax, target = signature.syntax, relation.target
    if target.name != syntax.outcome:
        message = f"the ~ in {syntax.name} must be for its outcome, {syntax.outcome}"
        raise ModelError(message, target.span)
    if any(slot is not None for slot in target.slots or ()):
        raise ModelError(f"write {target.name} whole here, with no index", target.span)
    if not base.can_be_aliased or base.defaults or base.geometry in ("correlation", "sum_zero"):
        raise ModelError(f"{base.name} cannot be given another name", relation.distribution.span)
    if (rank := len(base.support.shape)) != len(signature.shape(syntax.outcome)):
        head = target.name + ("", "[k]", "[k, k]")[rank]
        message = f"{base.name} gives {('a number', 'a vector', 'a matrix')[rank]}"
        raise ModelError(f"{message}, so begin with distribution {head} ~", relation.span)
    for part in tree.children(relation)[1:]:
        for node in tree.children(part):
            signature.refuse_dependence(node, f"an argument of {base.name}")


def truncated(signature: Signature, whole: Distribution, bounds: tree.Bounds) -> Distribution:
    if bounds.kind != "T":
        raise ModelError("a definition can only truncate, with T(,)", bounds.span)
    if not whole.has_cdf and not (whole.improper and whole.scalar):
        raise ModelError("this cannot be truncated: it has no CDF", bounds.span)
    nodes, keys = (bounds.lower, bounds.upper), list(signature.keys.values())
    ends = [signature.expression(node, "a bound") if node else None for node in nodes]

    def formula(build: Callable[..., Value], *more: str) -> Formula:
        def between(builder: Builder, given: Values) -> Value:
            law = Law(builder, whole, {key: given[key] for key in keys})
            low, high = (
                law.number(end) if end else data(far)
                for end, far in zip(ends, (-inf, inf), strict=True)
            )
            return build(law, low, high, *(as_number(given[name]) for name in more))

        return opaque([*more, *keys], between)

    support = constant_support(signature, *nodes, whole.support.whole)
    cut = replace(
        whole,
        support=intersection(whole.support, support),
        lower=formula(least) if whole.lower or signature.varies(bounds.lower) else None,
        upper=formula(greatest) if whole.upper or signature.varies(bounds.upper) else None,
        centring=None,
    )
    if whole.improper:
        return cut
    mass = formula(Law.log_mass)
    possible = Named(tuple(keys), lambda *_: F.lt(-sympy.oo, written_out(mass)))
    return replace(
        cut,
        log_density=lambda: written_out(whole.log_density) - written_out(mass),
        requires=(*whole.requires, Rule(possible, f"some probability in {bounds.span.text}")),
        log_cdf=formula(log_below, "x"),
        log_sf=formula(log_above, "x"),
        quantile=None,
        draw=formula(Law.draw) if can_draw(whole, bounded=True) else None,
    )


def least(law: Law, low: Expr, high: Expr) -> Expr:
    return apply(
        "max", law.ends()[0], -apply("floor", -low) if law.distribution.support.whole else low
    )


def greatest(law: Law, low: Expr, high: Expr) -> Expr:
    return apply(
        "min", law.ends()[1], apply("floor", high) if law.distribution.support.whole else high
    )


def log_below(law: Law, low: Expr, high: Expr, x: Expr) -> Expr:
    return law.log_mass(low, x) - law.log_mass(low, high)


def log_above(law: Law, low: Expr, high: Expr, x: Expr) -> Expr:
    return law.log_mass(x + law.distribution.support.whole, high) - law.log_mass(low, high)
