"""A definition's ends and its `valid` as domains, and as rules where they are not that simple."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from bmodel.dsl.definitions.signature import Signature
from bmodel.grammar import tree
from bmodel.grammar.errors import ModelError
from bmodel.stdlib import distribution
from bmodel.stdlib.distribution import REAL, Domain, Rule

MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "=="}
WORDS = {
    replace(domain, text=""): domain.text
    for domain in vars(distribution).values()
    if isinstance(domain, Domain)
}


def worded(domain: Domain) -> Domain:
    """Give a domain the words that a built-in one would have."""
    limits = [f"{'above' if domain.above else 'at least'} {domain.lower:g}"] * (domain.lower > -inf)
    limits += [f"at most {domain.upper:g}"] * (domain.upper < inf)
    text = "a whole number, " * domain.whole + " and ".join(limits)
    return replace(domain, text=WORDS.get(replace(domain, text="", shape=""), text))


def intersection(first: Domain, second: Domain) -> Domain:
    lower, above = max((first.lower, first.above), (second.lower, second.above))
    upper, whole = min(first.upper, second.upper), first.whole or second.whole
    return worded(Domain("", lower, upper, whole, above, first.shape))


def constant_support(
    signature: Signature, lower: tree.Expression | None, upper: tree.Expression | None, whole: bool
) -> Domain:
    """The outcome's domain, from those of its ends that need no parameter."""
    low, high = (
        far if node is None or (end := signature.constant(node)) is None else end
        for node, far in ((lower, -inf), (upper, inf))
    )
    if whole:
        low, high = float(np.ceil(low)), float(np.floor(high))
    syntax = signature.syntax
    if low > high or (low == high and not whole):
        raise ModelError(f"{syntax.name} has no values between {low:g} and {high:g}", syntax.span)
    return worded(Domain("", low, high, whole, shape=signature.shape(syntax.outcome)))


def conjuncts(condition: tree.Expression) -> Iterator[tree.Expression]:
    if isinstance(condition, tree.Call) and condition.name == "&&":
        for part in condition.args:
            yield from conjuncts(part)
    else:
        yield condition


def as_domain(signature: Signature, condition: tree.Expression) -> tuple[str, Domain] | None:
    """The parameter and the domain that a condition amounts to, if it is that simple."""
    if not isinstance(condition, tree.Call) or condition.name not in MIRRORED:
        return None
    sides = zip(condition.args, condition.args[::-1], strict=True)
    for relation, (left, right) in zip(
        (condition.name, MIRRORED[condition.name]), sides, strict=True
    ):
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


def requirements(signature: Signature) -> tuple[dict[str, Domain], list[Rule]]:
    domains = {key: REAL[signature.shape(name)] for name, key in signature.keys.items()}
    rules: list[Rule] = []
    if (valid := signature.body.values.get("valid")) is None:
        return domains, rules
    signature.refuse_dependence(valid, "valid")
    for condition in conjuncts(valid):
        if simple := as_domain(signature, condition):
            key = signature.keys[simple[0]]
            domains[key] = intersection(domains[key], simple[1])
        else:
            text = plain_text(condition) + signature.mentioned(condition)
            rules.append(Rule(signature.expression(condition), text))
    return domains, rules


def plain_text(node: tree.Expression) -> str:
    """A comment inside the expression may hold braces, which a rule's text would fill in."""
    return node.span.text.replace("{", "(").replace("}", ")")
