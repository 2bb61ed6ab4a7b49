"""Build statements and the parts of a file. Each method is a rule of model.lark."""

from dataclasses import replace
from typing import Any, NamedTuple

from lark import v_args

from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.expression_builder import Arguments, ExpressionBuilder, indices
from bmodel.grammar.extensions import EXTENSIONS, extension_error
from bmodel.grammar.lexing import Lexeme, joined, unquoted
from bmodel.grammar.source import Span
from bmodel.grammar.tree import (
    Bounds,
    Branch,
    Call,
    Declaration,
    Deterministic,
    DistributionDefinition,
    Expression,
    FunctionDefinition,
    Import,
    Index,
    Loop,
    Name,
    Statement,
    Stochastic,
    Target,
)


class _Braces(NamedTuple):
    """The statements between { and }."""

    statements: tuple[Statement, ...]
    span: Span


class HeadedBlock(NamedTuple):
    """A block with its heading: "model", "data" or "nimbleCode"."""

    heading: str
    statements: tuple[Statement, ...]
    span: Span


def statements_of(*parts: object) -> tuple[Statement, ...]:
    """Keep the statements, those of inner blocks too, and drop the punctuation."""
    groups = (part.statements if isinstance(part, _Braces) else (part,) for part in parts)
    return tuple(item for group in groups for item in group if isinstance(item, Statement))


def _linked_target(link: Lexeme, arguments: Arguments) -> Target:
    """The left side `link(name)`, `link(name[slots])` or `D(name[slots], time)`."""
    span = joined(link.span, arguments.span)
    link_name = Name(link.value, link.span)
    match arguments:
        case Arguments([Name(name)], []):
            return Target(name, None, span, link_name)
        case Arguments([Index(Name(name), slots)], []):
            return Target(name, slots, span, link_name)
        case Arguments([state, Name() | Index(Name()) as time], []) if link == "D":
            derivative = _linked_target(link, Arguments((state,), (), arguments.span))
            return replace(derivative, time=time)
    if link in EXTENSIONS:
        raise extension_error(link.value, link.span)
    if link == "list":
        hint = "Put it after model { ... }, or in a file of its own."
        raise ModelError(
            "a list(...) of values cannot be part of a model",
            link.span,
            hint=hint,
            code=Code.SYNTAX,
        )
    hint = f"A link function takes one variable, as in logit(p[i]). An index is written {link}[i]."
    raise ModelError(
        f"{link}(...) cannot be the left side of a relation", span, hint=hint, code=Code.SYNTAX
    )


def _as_distribution(value: Expression | None, target: Target, span: Span) -> Call:
    """The expression after a `~`, which must be a call by a name."""
    if isinstance(value, Call) and value.name[0].isalpha() and value.name != "neg":
        return value
    raise ModelError(
        f"{target.name} needs a distribution after ~, or <- in place of ~ if it is computed",
        value.span if value else span,
        hint="A distribution is one name with its parameters, as in dnorm(0, 1).",
        code=Code.SYNTAX,
    )


def _parameters_of(signature: Call) -> tuple[str, ...]:
    """The names of a definition's parameters."""
    names = tuple(argument.name for argument in signature.args if isinstance(argument, Name))
    if signature.named or len(set(names)) < len(signature.args):
        message = f"the parameters of {signature.name} must be plain names, all different"
        raise ModelError(message, signature.span, code=Code.SYNTAX)
    return names


def _axes_of(array: Index | Target) -> tuple[str, ...]:
    """The names of the sizes in a parameter such as `w[k]`."""
    sizes = tuple(slot.name for slot in array.slots or () if isinstance(slot, Name))
    if len(sizes) < len(array.slots or ()) or len(sizes) > 3:
        hint = "A vector is written w[k], and a matrix Q[k, m]. Equal names are equal sizes."
        raise ModelError(
            "expected one to three names for the sizes", array.span, hint=hint, code=Code.SYNTAX
        )
    return sizes


def _body_of(statements: tuple[Statement, ...], allowed: Any, rule: str) -> tuple[Any, ...]:
    """The statements of a definition, which must be of the `allowed` type."""
    for statement in statements:
        if not isinstance(statement, allowed):
            raise ModelError(rule, statement.span, code=Code.SYNTAX)
    return statements


@v_args(inline=True)
class StatementBuilder(ExpressionBuilder):
    """The callbacks for the rules of statements and files. Each gets all its rule's tokens."""

    def target(self, name: Lexeme, brackets: Arguments | None = None) -> Target:
        if brackets is None:
            return Target(name.value, None, name.span)
        if name.type == "CALLED":
            return _linked_target(name, brackets)
        return Target(name.value, indices(brackets), joined(name.span, brackets.span))

    def bounds(self, kind: Lexeme, arguments: Arguments) -> Bounds:
        span = joined(kind.span, arguments.span)
        if len(arguments.slots) != 2 or arguments.named:
            hint = f"Leave an open end empty: {kind}(0,) is above 0, and {kind}(,0) is below 0."
            message = f"{kind}(lower, upper) takes two bounds with a , between them"
            raise ModelError(message, span, hint=hint, code=Code.SYNTAX)
        lower, upper = arguments.slots
        return Bounds(kind.value, lower, upper, span)

    def stochastic(
        self, target: Target, _: Lexeme, value: Expression, bounds: Bounds | None = None
    ) -> Stochastic:
        span = joined(target.span, (bounds or value).span)
        return Stochastic(target, _as_distribution(value, target, span), bounds, span)

    def truncated(self, target: Target, _: Lexeme, kind: Lexeme, inner: Arguments) -> Stochastic:
        """NIMBLE's T(distribution, lower, upper), whose bounds may be named or left off."""
        span = joined(kind.span, inner.span)
        distribution, *unnamed = inner.slots or (None,)
        ends = dict(inner.named)
        free = [end for end in ("lower", "upper") if end not in ends]
        if len(unnamed) > len(free) or len(ends) + len(free) > 2:
            raise ModelError(f"expected {kind}(distribution, lower, upper)", span, code=Code.SYNTAX)
        given = dict(zip(free, unnamed, strict=False)) | ends
        bounds = Bounds(kind.value, given.get("lower"), given.get("upper"), span)
        distribution = _as_distribution(distribution, target, span)
        return Stochastic(target, distribution, bounds, joined(target.span, span))

    def deterministic(self, target: Target, *rest: Any) -> Deterministic:
        return Deterministic(target, rest[-1], joined(target.span, rest[-1].span))

    def block(self, *parts: Any) -> _Braces:
        return _Braces(statements_of(*parts), joined(parts[0].span, parts[-1].span))

    def loop(self, *parts: Any) -> Loop:
        keyword, _, counter, _, over, _, body = parts
        return Loop(self.name(counter), over, statements_of(body), joined(keyword.span, body.span))

    def branch(self, *parts: Any) -> Branch:
        keyword, _, condition, _, then, *otherwise = parts
        span = joined(keyword.span, parts[-1].span)
        return Branch(condition, statements_of(then), statements_of(*otherwise), span)

    def import_file(self, keyword: Lexeme, path: Lexeme) -> Import:
        return Import(unquoted(path), joined(keyword.span, path.span))

    def function(self, keyword: Lexeme, signature: Call, *parts: Any) -> FunctionDefinition:
        rule = "a function holds only <- relations, and then return"
        body = _body_of(statements_of(*parts), Deterministic, rule)
        result = next(part for part in parts if isinstance(part, Expression))
        span = joined(keyword.span, parts[-1].span)
        return FunctionDefinition(signature.name, _parameters_of(signature), body, result, span)

    def distribution(
        self, keyword: Lexeme, outcome: Target, _: Lexeme, signature: Call, block: _Braces
    ) -> DistributionDefinition:
        body = block.statements
        heads = (Name(outcome.name, outcome.span), *signature.args)
        bases = tuple(head.base if isinstance(head, Index) else head for head in heads)
        optional = tuple(Name(name, value.span) for name, value in signature.named)
        names = _parameters_of(replace(signature, args=(*bases, *optional), named=()))
        written = zip(names, (outcome, *signature.args), strict=False)
        axes = {name: _axes_of(each) for name, each in written if isinstance(each, Index | Target)}
        span = joined(keyword.span, block.span)
        defaults = dict(signature.named)
        return DistributionDefinition(
            signature.name, outcome.name, names[1:], body, span, axes, defaults
        )

    def declarations(self, *parts: Any) -> list[Declaration]:
        for target in parts[1::2]:
            if target.link or None in (target.slots or ()):
                raise ModelError(
                    "var takes names with all their sizes, as in y[N, 2]",
                    target.span,
                    code=Code.SYNTAX,
                )
        return [Declaration(each.name, each.slots or (), each.span) for each in parts[1::2]]

    def section(self, heading: Lexeme, *parts: Any) -> HeadedBlock:
        return HeadedBlock(heading.value.lower(), statements_of(*parts), heading.span)

    def r_code(self, keyword: Lexeme, *parts: Any) -> HeadedBlock:
        heading = "model" if keyword == "function" else "nimbleCode"
        return HeadedBlock(heading, statements_of(*parts), keyword.span)

    def wrapper(self, *parts: Any) -> Any:
        return parts[-1]

    def program(self, *parts: Any) -> list[Any]:
        items = []
        for part in parts:
            items += part if isinstance(part, list) else [part]
        return items
