"""The derivation of each full conditional, in steps: the factors, their log, and the family."""

from collections.abc import Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import count
from math import isfinite

import sympy

from bmodel.dsl.binding.build import BoundModel
from bmodel.dsl.binding.relations import Nested
from bmodel.dsl.conjugacy.collector import Coefficients, sum_of
from bmodel.dsl.conjugacy.families import (
    NORMAL_FAMILY,
    NORMAL_VECTOR_FAMILY,
    OUTER_X,
    Coefficient,
    Family,
    array_family_of,
    family_of,
)
from bmodel.dsl.conjugacy.statistics import X
from bmodel.dsl.explain.array_identities import for_matrix, for_scale, for_simplex, quadratic_form
from bmodel.dsl.explain.collecting import coefficients_in, sum_over_rows
from bmodel.dsl.explain.densities import Densities
from bmodel.dsl.explain.documents import Derivation, DerivationStep, Line, Verbatim
from bmodel.dsl.explain.factors import factors_of
from bmodel.dsl.explain.forms import ConditionalForm, form_of
from bmodel.dsl.explain.instances import Instance
from bmodel.dsl.explain.notation import (
    EMPTY,
    EQUAL,
    FOLLOWS,
    FOLLOWS_GIVEN_REST,
    NAMED,
    ORDERED_SUM,
    RANGE,
    WEIGHTED,
    call,
)
from bmodel.dsl.explain.printing import PLAIN, simplest_first
from bmodel.dsl.explain.relations import Relations
from bmodel.dsl.ir.graph import Graph, Unknown
from bmodel.stdlib.printer import Unwritable, is_negative
from bmodel.stdlib.spellings import in_language
from bmodel.stdlib.symbolic import F, Symbolic

_FEW_ELEMENTS = 12  # that may each get a derivation of their own
_LARGEST_DENOMINATOR = 1000  # of the fractions that a family's floats stand for
# The parameters that books differ on, and what to call them.
_AMBIGUOUS = {("dnorm", "tau"): "precision", ("dgamma", "rate"): "rate"}
_FACTORS = "The factors that mention it:"


def derivations(bound: BoundModel, graph: Graph) -> Iterator[Derivation]:
    """The working for each unknown. `graph` is in normal form, less the nodes drawn forward."""
    model = Relations(bound, {node.relation for node in graph.nodes})
    for nested in model.stochastic:
        if unknowns := [each for each in graph.unknowns if each.node.relation is nested.relation]:
            yield from _of_relation(model, graph, nested, unknowns)


def _of_relation(
    model: Relations, graph: Graph, nested: Nested, unknowns: list[Unknown]
) -> list[Derivation]:
    """One derivation for all the relation's rows, or one for each, or else just words."""
    form = form_of(graph, unknowns)
    try:
        if not all(graph.memory.variable_at(each.first[0]) for each in unknowns):
            raise Unwritable  # a hidden coin stands in for it
        whole = _Working(model, model.instance(nested, unique_counters=False), unknowns[0], form)
        if not whole.names_elements() or sum(map(len, unknowns)) > _FEW_ELEMENTS:
            return [whole.derive()]
        return [
            _Working(model, target, unknown, form_of(graph, [unknown])).derive()
            for target, unknown in _single_rows(whole.target, unknowns)
        ]
    except Unwritable:
        return [_in_words(model, nested, form)]


def _single_rows(target: Instance, unknowns: list[Unknown]) -> Iterator[tuple[Instance, Unknown]]:
    for unknown in unknowns:
        counters = unknown.node.frame.counters
        for first in unknown.first:
            row = int((unknown.node.first == first).argmax())
            one = replace(target, loops={}, conditions=())
            for counter in target.loops:
                one = one.substituted(counter, sympy.Integer(counters[counter.name][row]))
            yield one, unknown.where(unknown.first == first)[0]


def _in_words(model: Relations, nested: Nested, form: ConditionalForm) -> Derivation:
    """The factors as the user wrote them, and the conclusion with no formula."""
    relations = dict.fromkeys([nested, *model.children(nested.target.name)])
    factors: list[Line] = [[Verbatim(each.relation.span.text)] for each in relations]
    steps = [DerivationStep([_FACTORS], factors), DerivationStep([form.in_words()], [])]
    return Derivation([Verbatim(nested.target.span.text)], steps)


class _Working:
    """Builds the derivation for some rows of a relation.

    `x` stands for their left side until a line is written. It is unlike any name of the model.
    """

    def __init__(
        self, model: Relations, target: Instance, unknown: Unknown, form: ConditionalForm
    ) -> None:
        self.target = target
        self.unknown = unknown
        self.form = form
        self.library = model.bound.scope.library
        self.x = sympy.Dummy("x")
        self.taken = {*model.variables, *(counter.name for counter in target.loops)}
        self.factors = factors_of(model, target, self.x, self.taken)
        densities = Densities(self.library, self.x, target.nested.relation.span)
        self.densities = [densities.of(each.left, *each.right) for each in self.factors]
        sums = {counter: over for each in self.factors for counter, over in each.loops.items()}
        self.result = Derivation([target.left, *_rows_in_words(target)], sums=sums)

    def names_elements(self) -> bool:
        """Whether the factors name its elements one by one, as in beta[1] + beta[2] * x[i]."""
        conditions = (each for factor in self.factors for each in factor.conditions)
        equations = (each.args for each in conditions if each.func is EQUAL)
        return any(index.is_number and value in self.target.loops for index, value in equations)

    def derive(self) -> Derivation:
        stated = ([FOLLOWS(each.left, each.right), *_rows_in_words(each)] for each in self.factors)
        self.write([_FACTORS], *stated)
        unknown = self.unknown
        if not unknown.node.shape:
            self.derive_number()
        elif unknown.table.shape[1] != unknown.node.table.shape[1]:
            raise Unwritable  # some of its elements are known
        elif not self.form.family:
            self.write([self.form.in_words()])
        elif self.form.family == NORMAL_VECTOR_FAMILY.title:
            self.derive_normal_vector()
        else:
            self.derive_array()
        for formula in self.result.formulas():
            PLAIN(formula)  # which refuses what has no text, such as a division by zero
        return self.result

    def derive_number(self) -> None:
        pairs = zip(self.factors, self.densities, strict=True)
        parts = self.collect([for_scale(density, self.x, each.left) for each, density in pairs])
        terms = sum_of(parts)
        family = self.family_for(terms)
        if self.unknown.discrete:
            self.write(["It is discrete: the exp of that is the weight of each of its values."])
        elif family and family.title == self.form.family:
            self.conclude_number(family, terms)
        elif not self.form.family and (culprit := self.culprit(parts)):
            statistic, factor = culprit
            self.write(
                ["No standard family has all these terms. Conjugacy is broken by:"],
                [statistic, ", from ", FOLLOWS(factor.left, factor.right)],
            )
        else:
            self.write([self.form.in_words()])

    def derive_array(self) -> None:
        """For a simplex or a matrix, whose statistics are read element by element."""
        size = self.unknown.node.shape[0]
        if self.unknown.geometry == "simplex":
            slots = self.target.left.args[1:]
            from_one = (slot for slot in slots if slot.func is RANGE and slot.args[0] == 1)
            places = next(from_one, RANGE(1, size))
            densities = [for_simplex(each, self.x, places) for each in self.densities]
            how = ", added up over the elements"
        else:
            densities = [for_matrix(each, self.x, size) for each in self.densities]
            how = ", with products added up over the elements"
        terms = sum_of(self.collect(densities, how))
        family = array_family_of(self.statistics(terms), self.unknown.geometry)
        if family is None or family.title != self.form.family:
            raise Unwritable
        found = family.arguments(self.coefficient(terms), size)
        arguments = {name: self.prior_first(value) for name, value in found.items()}
        self.name_posterior(family.distribution.name, arguments)
        self.conclude(family.title, self.x, call(family.distribution.name, *arguments.values()))

    def derive_normal_vector(self) -> None:
        """Its coefficients are long, so they get names: Q for the precision, h for the rest."""
        x = self.x
        size = self.unknown.node.shape[0]
        precision = self.new_symbol("Q")
        shift = self.new_symbol("h")
        totals = {precision: sympy.S.Zero, shift: sympy.S.Zero}
        for factor, density in zip(self.factors, self.densities, strict=True):
            quadratic, linear = quadratic_form(density, x, size)
            totals[precision] += sum_over_rows(factor, quadratic)
            totals[shift] += sum_over_rows(factor, linear)
        self.write(
            ["The log of their product, less what is free of ", x, ":"],
            [F.inprod(shift, x) - F.inprod(x, call("%*%", precision, x)) / 2],
            *(["with ", NAMED(name, self.prior_first(total))] for name, total in totals.items()),
        )
        family = NORMAL_VECTOR_FAMILY
        coefficients = {OUTER_X: -precision / 2, X: shift}
        arguments = family.arguments(coefficients.__getitem__, size).values()
        self.conclude(family.title, x, call(family.distribution.name, *map(in_language, arguments)))

    def collect(self, densities: list[Symbolic], how: str = "") -> list[Coefficients]:
        """Write the step that collects the log densities. Return each factor's coefficients."""
        pairs = zip(self.factors, densities, strict=True)
        parts = [coefficients_in(factor, density, self.x) for factor, density in pairs]
        terms = sum_of(parts)
        products = []
        for statistic in sorted(terms, key=lambda each: each.func is not sympy.log):
            sign = -1 if all(map(is_negative, sympy.Add.make_args(terms[statistic]))) else 1
            weight = self.prior_first(sign * terms[statistic])
            products.append(sign * (statistic if weight == 1 else WEIGHTED(weight, statistic)))
        sentence = [f"The log of their product{how}, less what is free of ", self.x, ":"]
        self.write(sentence, [ORDERED_SUM(*products or [0])])
        return parts

    def culprit(self, parts: list[Coefficients]) -> tuple[Symbolic, Instance] | None:
        """The statistic that breaks conjugacy, and its factor.

        That is the prior if only it is unusual, and else the first factor that does not fit.
        """
        prior = parts[0]
        likelihood = sum_of(parts[1:])
        if prior and not self.family_for(prior) and self.family_for(likelihood):
            suspects = {0: likelihood}
        else:
            suspects = {place: sum_of(parts[:place]) for place in range(1, len(parts))}
        for place, others in suspects.items():
            new = [statistic for statistic in parts[place] if statistic not in others]
            if new and not self.family_for(others | parts[place]):
                unfit = [each for each in new if not self.family_for(others | {each: 1})]
                return max(unfit or new, key=simplest_first), self.factors[place]
        return None

    def conclude_number(self, family: Family, terms: Coefficients) -> None:
        coefficient = self.coefficient(terms)
        found = family.arguments(coefficient)
        arguments = {name: self.prior_first(value) for name, value in found.items()}
        if family is NORMAL_FAMILY:  # the mean as a weighted average, with no signs to cancel
            arguments["mean"] = self.prior_first(coefficient(X)) / arguments["tau"]
        # Of the gammas in a curve of x, only this one has a name of its own.
        is_inverse_gamma = family.curve == 1 / X
        curve = X if is_inverse_gamma else family.curve
        name = "dinvgamma" if is_inverse_gamma else family.distribution.name
        law = [call(name, *arguments.values())]
        if (bounds := self.bounds_of(curve, family)) != [EMPTY, EMPTY]:
            law.append(F.T(*bounds))
        notes: list[Line] = []
        if self.form.restricted:
            notes.append(["restricted to the values that the bounds in those factors allow"])
        title = family.title if curve == X else "gamma"
        if len(law) == 1 and not notes and (curve == X or is_inverse_gamma):
            self.name_posterior(name, arguments)
        self.conclude(title, curve.xreplace({X: self.x}), sympy.Tuple(*law), *notes)

    def name_posterior(self, distribution: str, arguments: dict[str, Symbolic]) -> None:
        """Keep the law as a textbook writes it, with a name on each argument that books vary in."""
        law = self.library.distribution(distribution)
        assert law is not None
        if not self.target.loops:
            words = [_AMBIGUOUS.get((distribution, name)) for name in arguments]
            written = (
                NAMED(sympy.Symbol(word), value) if word else value
                for word, value in zip(words, arguments.values(), strict=True)
            )
            self.result.posterior = [call(law.title.title().replace(" ", ""), *written)]

    def bounds_of(self, curve: Symbolic, family: Family) -> list[Symbolic]:
        """The curve's lower and upper bound. Each is empty if it is only the end of the support."""
        bounds = []
        for bound, end in zip((self.form.lower, self.form.upper), family.support, strict=True):
            if isfinite(bound) and bound != end:
                value = curve.subs(X, sympy.Rational(Fraction(repr(bound))))
                bounds.append(value if value.is_Rational else value.evalf())
            else:
                bounds.append(EMPTY)
        is_increasing = curve.diff(X).subs(X, 1) > 0
        return bounds if is_increasing else bounds[::-1]

    def conclude(self, family: str, left: Symbolic, law: Symbolic, *notes: Line) -> None:
        article = "an" if family.startswith("i") else "a"
        sentence = f"That is the form of {article} {family} density:"
        self.write([sentence], [FOLLOWS_GIVEN_REST(left, law)], *notes)

    def write(self, sentence: Line, *displayed: Line) -> None:
        """Add a step, with the node's own name in place of x."""

        def named(line: Line) -> Line:
            names = {self.x: self.target.left}
            return [
                each if isinstance(each, str | Verbatim) else each.xreplace(names) for each in line
            ]

        self.result.steps.append(DerivationStep(named(sentence), list(map(named, displayed))))

    def statistics(self, terms: Coefficients) -> set[Symbolic]:
        """The terms' statistics, as the table of families writes them."""
        return {statistic.xreplace({self.x: X}) for statistic in terms}

    def coefficient(self, terms: Coefficients) -> Coefficient:
        return lambda statistic: terms.get(statistic.xreplace({X: self.x}), sympy.S.Zero)

    def family_for(self, terms: Coefficients) -> Family | None:
        return family_of(self.statistics(terms), self.form.lower, self.form.upper)

    def prior_first(self, expr: Symbolic) -> Symbolic:
        """The sum as a textbook orders it: the prior's part, the data's, and then what is less."""
        terms = sympy.Add.make_args(_with_fractions(expr))
        if len(terms) == 1:
            return terms[0]
        of_prior = self.densities[0].free_symbols

        def rank(term: Symbolic) -> tuple[object, ...]:
            return is_negative(term), not term.free_symbols <= of_prior, simplest_first(term)

        return ORDERED_SUM(*sorted(terms, key=rank))

    def new_symbol(self, stem: str) -> Symbolic:
        """A symbol with a name that the model does not use."""
        names = (f"{stem}{number or ''}" for number in count())
        return sympy.Symbol(next(name for name in names if name not in self.taken))


def _rows_in_words(instance: Instance) -> Line:
    line: Line = []
    for counter, over in instance.loops.items():
        line += [" and " if line else ", for ", counter, " in ", over]
    for place, condition in enumerate(instance.conditions):
        line += [" and " if place else ", where ", condition]
    return line


def _with_fractions(expr: Symbolic) -> Symbolic:
    """The expression with 1/2 for 0.5. Only a family's arithmetic brings floats in."""
    expr = sympy.sympify(expr)
    fractions = {
        number: sympy.Rational(Fraction(float(number)).limit_denominator(_LARGEST_DENOMINATOR))
        for number in expr.atoms(sympy.Float)
    }
    return expr.xreplace(fractions)
