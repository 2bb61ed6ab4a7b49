"""A factor's log density in the model's own names, from the library or from a definition.

The graph has the same densities, but only as arithmetic on cells, with no names left to print.
"""

from dataclasses import dataclass

import sympy

from bmodel.dsl.binding.vocabulary.arguments import match_arguments
from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.dsl.definitions.body import RESULT, locals_in_order, relations_of
from bmodel.dsl.explain.notation import (
    MASS_BETWEEN,
    NAMED,
    call,
    check_exponent,
    name_of,
    translated,
)
from bmodel.grammar import tree
from bmodel.grammar.source import Span
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.printer import Unwritable
from bmodel.stdlib.spellings import in_language
from bmodel.stdlib.symbolic import Formula, Symbolic, written_out

_DEEPEST = 12  # calls of definitions within definitions
_LARGEST_LOCAL = 400  # operations
Values = dict[str, Symbolic]


@dataclass(frozen=True)
class Densities:
    """Writes out log densities as far as they depend on one node."""

    library: Library
    x: Symbolic  # the node. Calls that are free of it stay as they were written.
    span: Span  # of its relation

    def of(self, outcome: Symbolic, law: Symbolic, *bounds: Symbolic, depth: int = 0) -> Symbolic:
        """The log density of `outcome ~ law bounds`."""
        declared = self.library.distribution(name_of(law), len(law.args))
        if declared is None or declared.needs_model or depth > _DEEPEST:
            raise Unwritable
        if declared.value:
            return sympy.S.Zero
        given, form = self._arguments(declared, law)
        if defined := self.library.defined(name_of(law)):
            assert isinstance(defined.syntax, tree.DistributionDefinition)
            density = self._of_definition(defined.syntax, outcome, given, depth)
        else:
            density = _of_declaration(declared, outcome, given, form)
        if bounds and name_of(bounds[0]) == "T" and sympy.Tuple(law, *bounds).has(self.x):
            density -= sympy.log(MASS_BETWEEN(outcome, *bounds[0].args, self.x))
        return self._opened(density, depth)

    def _arguments(self, declared: Distribution, law: Symbolic) -> tuple[Values, Formula | None]:
        """The call's arguments by name, and the form that they fit, as the binder matches them."""
        values: dict[tree.Expression, Symbolic] = {}  # by the syntax that stands in for each
        plain = []
        named = []
        for argument in law.args:
            stand_in = tree.Name("", self.span)
            if argument.func is NAMED:
                name, values[stand_in] = argument.args
                named.append((name.name, stand_in))
            else:
                values[stand_in] = argument
                plain.append(stand_in)
        written = tree.Call(declared.name, tuple(plain), self.span, tuple(named))
        matched, form = match_arguments(declared, written)
        if not all(each in values for each in matched.values()):
            raise Unwritable  # several arguments were joined into one
        return {name: values[each] for name, each in matched.items()}, form

    def _of_definition(
        self, syntax: tree.DistributionDefinition, outcome: Symbolic, given: Values, depth: int
    ) -> Symbolic:
        defaults = {name: translated(value, given, {}) for name, value in syntax.defaults.items()}
        known = _with_locals(syntax, defaults | given | {syntax.outcome: outcome})
        match [each for each in relations_of(syntax) if isinstance(each, tree.Stochastic)]:
            case []:
                return known["logdensity"]
            case [tree.Stochastic(_, law, None)]:
                return self.of(outcome, translated(law, known, {}), depth=depth + 1)
        raise Unwritable

    def _opened(self, expr: Symbolic, depth: int) -> Symbolic:
        """The expression with defined functions, and calls such as logdensity.norm, written out."""

        def written(found: Symbolic) -> Symbolic:
            name = name_of(found)
            if name.startswith("logdensity.") and (split := self.library.law_function(name)):
                _, distribution = split
                outcome, *arguments = found.args
                return self.of(outcome, call(distribution, *arguments), depth=depth + 1)
            defined = self.library.defined(name)
            if not defined or not isinstance(syntax := defined.syntax, tree.FunctionDefinition):
                return found
            if depth > _DEEPEST or any(each.func is NAMED for each in found.args):
                raise Unwritable
            given = dict(zip(syntax.parameters, found.args, strict=True))
            return self._opened(_with_locals(syntax, given)[RESULT], depth + 1)

        return expr.replace(lambda each: each.is_Function and each.has(self.x), written)


def _of_declaration(
    declared: Distribution, outcome: Symbolic, given: Values, form: Formula | None
) -> Symbolic:
    defaults = {name: f for name, f in declared.defaults.items() if name not in given}
    derived = {name: written_out(formula) for name, formula in defaults.items()}
    if form:
        derived |= written_out(form)
    arguments = given | {name: _applied(formula, given) for name, formula in derived.items()}
    return _applied(written_out(declared.log_density), arguments | {"x": outcome})


def _applied(formula: Symbolic, values: Values) -> Symbolic:
    """A formula of the library in the language's terms, at these values of its names."""
    symbols = {sympy.Symbol(name): value for name, value in values.items()}
    formula = in_language(formula).replace(sympy.Function("log1p"), lambda a: call("log1p", a))
    for power in formula.atoms(sympy.Pow):
        if power.base.is_Mul:
            check_exponent(power.exp.xreplace(symbols))
    return formula.xreplace(symbols)


def _with_locals(syntax: tree.Definition, given: Values) -> Values:
    """The given names, and those that a definition's body computes from them."""
    known = dict(given)
    for name, value in locals_in_order(syntax).items():
        known[name] = translated(value, known, {})
        if name != RESULT and sympy.count_ops(known[name]) > _LARGEST_LOCAL:
            raise Unwritable
    return known
