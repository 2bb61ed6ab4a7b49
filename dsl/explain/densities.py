"""A factor's log density, from the library's declaration or from a definition in the language."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy

from bmodel.dsl.binding.library import Library, match_arguments
from bmodel.dsl.binding.placement import names_in
from bmodel.dsl.explain.notation import Unwritable, call, in_algebra, name_of, translated
from bmodel.grammar import tree
from bmodel.grammar.source import Span
from bmodel.stdlib.symbolic import Symbolic, written_out

ONE = sympy.S.One
DEEPEST, LARGEST = 12, 400


def with_locals(body: Sequence[tree.Relation], given: dict[str, Symbolic]) -> dict[str, Symbolic]:
    """The given names, and those that a definition's body computes from them."""
    known, waiting = dict(given), [each for each in body if isinstance(each, tree.Deterministic)]
    while waiting:
        ready = [each for each in waiting if not list(names_in([each.value], set(known)))]
        if not ready or any(each.target.slots or each.target.link for each in ready):
            raise Unwritable
        for each in ready:
            known[each.target.name] = translated(each.value, known, {})
            if sympy.count_ops(known[each.target.name]) > LARGEST:
                raise Unwritable
        waiting = [each for each in waiting if each not in ready]
    return known


@dataclass(frozen=True)
class Densities:
    """`x` is the node in hand: calls that are free of it stay as they were written."""

    library: Library
    x: Symbolic
    span: Span

    def of(self, outcome: Symbolic, law: Symbolic, *bounds: Symbolic, depth: int = 0) -> Symbolic:
        declared = self.library.distribution(name_of(law), len(law.args))
        if declared is None or depth > DEEPEST:
            raise Unwritable
        if declared.value:
            return sympy.S.Zero
        marks = {tree.Name("", self.span): each for each in law.args}
        plain = tuple(mark for mark, each in marks.items() if name_of(each) != "=")
        named = tuple(
            (each.args[0].name, mark) for mark, each in marks.items() if mark not in plain
        )
        texts, form = match_arguments(declared, tree.Call(declared.name, plain, self.span, named))
        values: dict[object, Symbolic] = {
            m: e if m in plain else e.args[1] for m, e in marks.items()
        }
        given = {name: values[mark] for name, mark in texts.items()}
        if defined := self.library.defined(name_of(law)):
            assert isinstance(defined.syntax, tree.DistributionDefinition)
            density = self.defined(defined.syntax, given | {defined.syntax.outcome: outcome}, depth)
        else:
            symbols = {sympy.Symbol(name): value for name, value in given.items()}
            derived = {n: written_out(f) for n, f in declared.defaults.items() if n not in given}
            derived |= written_out(form) if form else {}
            symbols |= {
                sympy.Symbol(n): (ONE * each).xreplace(symbols) for n, each in derived.items()
            }
            formula = ONE * written_out(declared.log_density)
            density = in_algebra(formula.xreplace(symbols | {sympy.Symbol("x"): outcome}))
        if bounds and name_of(bounds[0]) == "T" and sympy.Tuple(law, *bounds).has(self.x):
            density -= sympy.log(call("mass between", outcome, *bounds[0].args, self.x))
        return self.opened(density, depth)

    def defined(
        self, syntax: tree.DistributionDefinition, given: dict[str, Symbolic], depth: int
    ) -> Symbolic:
        known = with_locals(syntax.body, given)
        match [each for each in syntax.body if isinstance(each, tree.Stochastic)]:
            case []:
                if "logdensity" in known:
                    return known["logdensity"]
            case [tree.Stochastic(target, law, None)] if (
                target.name == syntax.outcome and not target.link
            ):
                return self.of(given[syntax.outcome], translated(law, known, {}), depth=depth + 1)
        raise Unwritable

    def opened(self, expr: Symbolic, depth: int) -> Symbolic:
        """With defined functions, and calls such as logdensity.norm, written out."""

        def written(found: Symbolic) -> Symbolic:
            name, args = name_of(found), found.args
            if name.startswith("logdensity.") and (law := self.library.law_function(name)):
                return self.of(args[0], call(law[1], *args[1:]), depth=depth + 1)
            defined = self.library.defined(name)
            if not defined or not isinstance(syntax := defined.syntax, tree.FunctionDefinition):
                return found
            if depth > DEEPEST or "=" in map(name_of, args):
                raise Unwritable
            known = with_locals(syntax.body, dict(zip(syntax.parameters, args, strict=True)))
            return self.opened(translated(syntax.result, known, {}), depth + 1)

        return expr.replace(lambda each: each.is_Function and each.has(self.x), written)
