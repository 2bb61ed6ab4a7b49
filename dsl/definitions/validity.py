"""A definition's ends and its `valid` as domains, and as rules where they are not that simple."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from bmodel.dsl.binding.relations import conjuncts
from bmodel.dsl.definitions.body import DefinitionError
from bmodel.dsl.definitions.signature import Signature
from bmodel.grammar import tree
from bmodel.stdlib import distribution
from bmodel.stdlib.distribution import REAL, Domain, Requirement

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
_BUILT_IN_WORDS = {
    replace(domain, text=""): domain.text
    for domain in vars(distribution).values()
    if isinstance(domain, Domain)
}


def _with_words(domain: Domain) -> Domain:
    """The domain with a text, which is that of a built-in domain if it is the same as one."""
    limits = []
    if domain.lower > -inf:
        limits.append(f"{'above' if domain.above else 'at least'} {domain.lower:g}")
    if domain.upper < inf:
        limits.append(f"at most {domain.upper:g}")
    text = " and ".join(limits)
    if domain.whole:
        text = f"a whole number, {text}"
    return replace(domain, text=_BUILT_IN_WORDS.get(replace(domain, text="", shape=""), text))


def intersection(first: Domain, second: Domain) -> Domain:
    """The values that both domains have, in the shape of the first."""
    lower, above = max((first.lower, first.above), (second.lower, second.above))
    upper = min(first.upper, second.upper)
    whole = first.whole or second.whole
    return _with_words(Domain("", lower, upper, whole, above, first.shape))


def constant_support(
    signature: Signature, lower: tree.Expression | None, upper: tree.Expression | None, whole: bool
) -> Domain:
    """The outcome's domain, from those of its ends that need no parameter."""

    def end(node: tree.Expression | None, otherwise: float) -> float:
        value = None if node is None else signature.constant(node)
        return otherwise if value is None else value

    low = end(lower, -inf)
    high = end(upper, inf)
    if whole:
        low = float(np.ceil(low))
        high = float(np.floor(high))
    syntax = signature.syntax
    if low > high or (low == high and not whole):
        message = f"{syntax.name} has no values between {low:g} and {high:g}"
        raise DefinitionError(message, syntax.span)
    return _with_words(Domain("", low, high, whole, shape=signature.shape(syntax.outcome)))


def _as_domain(signature: Signature, condition: tree.Expression) -> tuple[str, Domain] | None:
    """The parameter and the domain that a condition amounts to, if it is that simple."""
    if not isinstance(condition, tree.Call) or condition.name not in _MIRRORED:
        return None
    first, second = condition.args
    readings = [(first, condition.name, second), (second, _MIRRORED[condition.name], first)]
    for left, relation, right in readings:
        if not isinstance(left, tree.Name) or left.name not in signature.keys:
            continue
        match relation, right:
            case "==", tree.Call("floor" | "round" | "trunc", (tree.Name(left.name),)):
                return left.name, Domain("", whole=True)
            case ">" | ">=", _ if (limit := signature.constant(right)) is not None:
                return left.name, Domain("", lower=limit, above=relation == ">")
            case "<=", _ if (limit := signature.constant(right)) is not None:
                return left.name, Domain("", upper=limit)
    return None


def requirements(signature: Signature) -> tuple[dict[str, Domain], list[Requirement]]:
    """What `valid` asks of the parameters: their domains, and the rules that are no domains."""
    domains = {key: REAL[signature.shape(name)] for name, key in signature.keys.items()}
    rules: list[Requirement] = []
    if (valid := signature.body.values.get("valid")) is None:
        return domains, rules
    signature.refuse_dependence(valid, "valid", on_outcome=False)
    for condition in conjuncts(valid):
        if signature.syntax.outcome in signature.body.reads(condition):
            continue
        if simple := _as_domain(signature, condition):
            name, domain = simple
            key = signature.keys[name]
            domains[key] = intersection(domains[key], domain)
        else:
            text = plain_text(condition) + signature.mentioned(condition)
            rules.append(Requirement(signature.expression(condition), text))
    return domains, rules


def outcome_rules(signature: Signature) -> Iterator[Requirement]:
    """What `valid` asks of the outcome."""
    valid = signature.body.values.get("valid")
    outcome = signature.syntax.outcome
    for condition in conjuncts(valid) if valid else ():
        if outcome in signature.body.reads(condition):
            shown = signature.mentioned(condition)
            text = (
                f"{plain_text(condition)}{shown}{' and' if shown else ', with'} {{x}} for {outcome}"
            )
            yield Requirement(signature.expression(condition, outcome=True), text)


def plain_text(node: tree.Expression) -> str:
    """The expression's text for a rule, which would fill in any braces in a comment there."""
    return node.span.text.replace("{", "(").replace("}", ")")
