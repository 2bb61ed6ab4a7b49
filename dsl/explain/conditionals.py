"""The derivation of each full conditional, in steps: factors, their log, the family."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import count
from math import isfinite

import sympy

from bmodel.dsl.binding.build import Bound
from bmodel.dsl.binding.placement import Nested
from bmodel.dsl.conjugacy.families import Family, family_of
from bmodel.dsl.conjugacy.statistics import X
from bmodel.dsl.explain.collecting import (
    Terms,
    added,
    for_matrix,
    for_scale,
    for_simplex,
    quadratic_form,
    terms_of,
)
from bmodel.dsl.explain.densities import Densities
from bmodel.dsl.explain.factors import Instance, Loops, Text, with_plain_counters
from bmodel.dsl.explain.notation import EMPTY, EQUAL, RANGE, Unwritable, call
from bmodel.dsl.explain.printing import PLAIN, is_negative, order
from bmodel.dsl.explain.verdicts import DISCRETE, NORMAL_VECTOR, ConditionalForm, verdict_on
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.stdlib.symbolic import Symbolic

FEW_ELEMENTS = 12


@dataclass(frozen=True)
class Code:
    """The user's own text."""

    text: str


Line = list[str | Code | Symbolic]


@dataclass
class Derivation:
    """Each step is a sentence, and the lines that it leads to. Sums run over `sums`."""

    heading: Line
    steps: list[tuple[Line, list[Line]]] = field(default_factory=list)
    sums: Loops = field(default_factory=dict)

    def formulas(self) -> Iterator[Symbolic]:
        lines = [self.heading, *(line for _, shown in self.steps for line in shown)]
        return (part for line in lines for part in line if not isinstance(part, str | Code))


def rows_of(instance: Instance) -> Line:
    line: Line = []
    for counter, over in instance.loops.items():
        line += [" and " if line else ", for ", counter, " in ", over]
    for place, condition in enumerate(instance.conditions):
        line += [" and " if place else ", where ", condition]
    return line


def stated(instance: Instance) -> Line:
    return [call("~", instance.left, instance.right), *rows_of(instance)]


def tidy_numbers(expr: Symbolic) -> Symbolic:
    numbers = (sympy.S.One * expr).atoms(sympy.Float)
    return (sympy.S.One * expr).xreplace(
        {each: sympy.Rational(Fraction(float(each)).limit_denominator(1000)) for each in numbers}
    )


class Working:
    """For one relation. `x` stands for its left side until a line is written."""

    def __init__(
        self, text: Text, target: Instance, unknown: Unknown, verdict: ConditionalForm
    ) -> None:
        self.text, self.unknown, self.verdict = text, unknown, verdict
        self.target, self.x = target, sympy.Dummy("x")
        self.taken = {*text.variables, *(counter.name for counter in self.target.loops)}
        self.factors = with_plain_counters(text.factors(self.target, self.x), self.taken)
        densities = Densities(text.bound.scope.library, self.x, target.nested.relation.span)
        self.densities = [densities.of(each.left, *each.right) for each in self.factors]
        self.result = Derivation([self.target.left, *rows_of(self.target)])

    def step(self, sentence: Line, *lines: Line) -> None:
        def named(line: Line) -> Line:
            return [
                e if isinstance(e, str | Code) else e.xreplace({self.x: self.target.left})
                for e in line
            ]

        self.result.steps.append((named(sentence), list(map(named, lines))))

    def prior_first(self, expr: Symbolic) -> Symbolic:
        own, terms = self.densities[0].free_symbols, sympy.Add.make_args(tidy_numbers(expr))
        ranked = sorted(terms, key=lambda e: (is_negative(e), not e.free_symbols <= own, order(e)))
        return call("in order", *ranked) if len(terms) > 1 else terms[0]

    def collect(self, densities: list[Symbolic], how: str = "") -> tuple[Terms, list[Terms]]:
        parts = [terms_of(*pair, self.x) for pair in zip(self.factors, densities, strict=True)]
        terms = added(*parts)
        products = []
        for statistic, weight in sorted(
            terms.items(), key=lambda term: term[0].func is not sympy.log
        ):
            sign = -1 if all(map(is_negative, sympy.Add.make_args(weight))) else 1
            weight = self.prior_first(sign * weight)
            products.append(
                sign * (statistic if weight == 1 else call("as it stands", weight, statistic))
            )
        shown = call("in order", *products or [0])
        self.step([f"The log of their product{how}, less what is free of ", self.x, ":"], [shown])
        return terms, parts

    def conclude(self, family: str, law: Symbolic, *more: Line, left: Symbolic = None) -> None:
        article = "an" if family.lower().startswith("i") else "a"
        self.step(
            [f"That is the form of {article} {family} density:"],
            [call("| rest ~", left or self.x, law)],
            *more,
        )

    def family_for(self, terms: Terms) -> Family | None:
        statistics = {each.xreplace({self.x: X}) for each in terms}
        return family_of(statistics, self.verdict.lower, self.verdict.upper)

    def of_number(self) -> None:
        pairs = zip(self.factors, self.densities, strict=True)
        terms, parts = self.collect(
            [for_scale(density, self.x, each.left) for each, density in pairs]
        )
        if self.unknown.discrete:
            self.step(["It is discrete: the exp of that is the weight of each of its values."])
        elif not self.verdict.family:
            self.blame(parts)
        elif (family := self.family_for(terms)) and family.title == self.verdict.family:
            self.of_family(family, terms)
        else:
            self.step([unwritten(self.verdict)])

    def blame(self, parts: list[Terms]) -> None:
        """The prior if only it is unusual, and else the first factor that does not fit."""
        odd_prior = (
            parts[0] and not self.family_for(parts[0]) and self.family_for(added(*parts[1:]))
        )
        orders = (
            [(0, added(*parts[1:]))]
            if odd_prior
            else [(k, added(*parts[:k])) for k in range(1, len(parts))]
        )
        for place, others in orders:
            new = [each for each in parts[place] if each not in others]
            if new and not self.family_for(others | parts[place]):
                worst = max(
                    new, key=lambda each: (not self.family_for(others | {each: 1}), order(each))
                )
                source = call("~", self.factors[place].left, self.factors[place].right)
                self.step(
                    ["No standard family has all these terms. Conjugacy is broken by:"],
                    [worst, ", from ", source],
                )
                return
        self.step([unwritten(self.verdict)])

    def of_family(self, family: Family, terms: Terms) -> None:
        arguments = family.arguments(lambda s: terms.get(s.xreplace({X: self.x}), sympy.S.Zero))
        arguments = {name: self.prior_first(value) for name, value in arguments.items()}
        if "mean" in arguments:  # as a weighted average, with no signs to cancel
            arguments["mean"] = self.prior_first(terms.get(self.x, 0)) / arguments["tau"]
        inverse = family.curve == 1 / X
        curve = X if inverse else family.curve
        law = [
            call(
                "dinvgamma" if inverse else family.distribution.name,
                *arguments.values(),
            )
        ]
        ends = [
            curve.subs(X, sympy.Rational(Fraction(repr(end))))
            if isfinite(end) and end != limit
            else EMPTY
            for end, limit in zip(
                (self.verdict.lower, self.verdict.upper), family.support, strict=True
            )
        ]
        ends = ends if curve.diff(X).subs(X, 1) > 0 else ends[::-1]
        law += [
            call(
                "T", *(each if each == EMPTY or each.is_Rational else each.evalf() for each in ends)
            )
        ] * (ends != [EMPTY, EMPTY])
        note: list[Line] = [["restricted to the values that the bounds in those factors allow"]]
        title = "gamma" if curve != X else family.title
        self.conclude(
            title,
            sympy.Tuple(*law),
            *note * self.verdict.restricted,
            left=curve.xreplace({X: self.x}),
        )

    def of_simplex(self) -> None:
        (size,) = self.unknown.node.shape
        slot = next(
            (
                each
                for each in self.target.left.args[1:]
                if each.func is RANGE and each.args[0] == 1
            ),
            RANGE(1, size),
        )
        terms, _ = self.collect(
            [for_simplex(each, self.x, slot) for each in self.densities],
            ", added up over the elements",
        )
        if set(terms) - {sympy.log(self.x)}:
            raise Unwritable
        self.conclude(
            "Dirichlet", call("ddirch", self.prior_first(terms.get(sympy.log(self.x), 0) + 1))
        )

    def of_matrix(self) -> None:
        size, x = self.unknown.node.shape[0], self.x
        inverted = self.verdict.family != "Wishart"
        linear, logdet = call("inverse", x) if inverted else x, call("logdet", x)
        terms, _ = self.collect(
            [for_matrix(each, x, size) for each in self.densities],
            ", with products added up over the elements",
        )
        if set(terms) - {logdet} != {linear}:
            raise Unwritable
        df = (2 * terms.get(logdet, 0) + size + 1) * (-1 if inverted else 1)
        self.conclude(
            self.verdict.family.replace("Inverse", "inverse"),
            call(
                "dinvwish" if inverted else "dwish",
                *map(self.prior_first, (-2 * terms[linear], df)),
            ),
        )

    def of_normal_vector(self) -> None:
        parts = [
            quadratic_form(*pair, self.x, self.unknown.node.shape[0])
            for pair in zip(self.factors, self.densities, strict=True)
        ]
        precision, shift = (
            sympy.Symbol(
                next(name for k in count() if (name := f"{stem}{k or ''}") not in self.taken)
            )
            for stem in "Qh"
        )
        x = self.x
        form = call("inprod", shift, x) - call("inprod", x, call("%*%", precision, x)) / 2
        totals = (self.prior_first(sympy.Add(*each)) for each in zip(*parts, strict=True))
        self.step(
            ["The log of their product, less what is free of ", x, ":"],
            [form],
            *(
                ["with ", call("=", name, total)]
                for name, total in zip((precision, shift), totals, strict=True)
            ),
        )
        self.conclude(
            NORMAL_VECTOR, call("dmnorm", call("%*%", call("inverse", precision), shift), precision)
        )

    @property
    def by_element(self) -> bool:
        """Whether the factors name its elements one by one, as in beta[1] + beta[2] * x[i]."""
        tests = (
            each for factor in self.factors for each in factor.conditions if each.func is EQUAL
        )
        return any(a.is_number and b in self.target.loops for a, b in (each.args for each in tests))

    def derivation(self) -> Derivation:
        self.step(["The factors that mention it:"], *map(stated, self.factors))
        shape, family = self.unknown.node.shape, self.verdict.family
        if not shape:
            self.of_number()
        elif self.unknown.table.shape[1] != self.unknown.node.table.shape[1]:
            raise Unwritable  # some of its elements are known
        elif family == "Dirichlet":
            self.of_simplex()
        elif family.endswith("Wishart"):
            self.of_matrix()
        elif family == NORMAL_VECTOR:
            self.of_normal_vector()
        else:
            self.step([unwritten(self.verdict)])
        self.result.sums = {
            counter: over for each in self.factors for counter, over in each.loops.items()
        }
        for part in self.result.formulas():
            PLAIN(part)  # which refuses what has no text, such as a division by zero
        return self.result


def unwritten(verdict: ConditionalForm) -> str:
    if verdict.obstacle == DISCRETE:
        return "It is discrete: their product is the weight of each of its values."
    if not verdict.family:
        return f"Its full conditional is in no standard family: {verdict.obstacle}."
    bounded = ", within bounds" * verdict.restricted
    return f"Its full conditional is {verdict.family}{bounded}, with parameters found row by row."


def in_words(text: Text, nested: Nested, verdict: ConditionalForm) -> Derivation:
    relations = dict.fromkeys([nested, *text.children(nested.target.name)])
    lines: list[Line] = [[Code(each.relation.span.text)] for each in relations]
    steps: list[tuple[Line, list[Line]]] = [
        (["The factors that mention it:"], lines),
        ([unwritten(verdict)], []),
    ]
    return Derivation([Code(nested.target.span.text)], steps)


def elements_of(target: Instance, unknowns: list[Unknown]) -> Iterator[tuple[Instance, Unknown]]:
    for unknown in unknowns:
        for first in unknown.first:
            row, counters = int((unknown.node.first == first).argmax()), unknown.node.frame.counters
            one = replace(target, loops={}, conditions=())
            for counter in target.loops:
                one = one.putting(counter, sympy.Integer(counters[counter.name][row]))
            yield one, unknown.where(unknown.first == first)[0]


def worked_out(
    text: Text, graph: Graph, nested: Nested, unknowns: list[Unknown]
) -> list[Derivation]:
    verdict = verdict_on(graph, unknowns)
    try:
        if not all(graph.memory.variable_at(each.first[0]) for each in unknowns):
            raise Unwritable  # a hidden coin stands in for it
        whole = Working(text, text.instance(nested, renamed=False), unknowns[0], verdict)
        if not whole.by_element or sum(map(len, unknowns)) > FEW_ELEMENTS:
            return [whole.derivation()]
        return [
            Working(text, target, unknown, verdict_on(graph, [unknown])).derivation()
            for target, unknown in elements_of(whole.target, unknowns)
        ]
    except Unwritable:
        return [in_words(text, nested, verdict)]


def derivations(bound: Bound, graph: Graph) -> Iterator[Derivation]:
    """`graph` is the model made tidy, less the nodes that are drawn forward."""
    text = Text(bound, {node.relation for node in graph.nodes})
    for nested in text.stochastic:
        if unknowns := [each for each in graph.unknowns if each.node.relation is nested.relation]:
            yield from worked_out(text, graph, nested, unknowns)
