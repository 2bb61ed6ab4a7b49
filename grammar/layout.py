"""Put the parts of a file together as a program."""

from collections.abc import Sequence

from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Source
from bmodel.grammar.statement_builder import HeadedBlock, statements_of
from bmodel.grammar.tree import Declaration, Definition, Import, Program, Stochastic, Syntax, walk


def assemble(source: Source, parts: Sequence[object]) -> Program:
    """The program that has these sections, statements, declarations, imports and definitions."""
    sections = [part for part in parts if isinstance(part, HeadedBlock)]
    data = _only_one([section for section in sections if section.heading == "data"], "data")
    model = _only_one([section for section in sections if section.heading != "data"], "model")
    bare = statements_of(*parts)
    if model and bare:
        hint = "Move it inside, or look for a } that ends the model too early."
        raise ModelError(
            "this is outside the model's { }", bare[0].span, hint=hint, code=Code.SYNTAX
        )
    declarations = tuple(part for part in parts if isinstance(part, Declaration))
    data_statements = data.statements if data else ()
    model_statements = model.statements if model else bare
    marks = {section.heading for section in sections} - {"model"}
    if declarations:
        marks.add("var")
    if any(map(_has_bounds_around, walk(*data_statements, *model_statements))):
        marks.add("T(dist)")
    return Program(
        source,
        imports=tuple(part for part in parts if isinstance(part, Import)),
        definitions=tuple(part for part in parts if isinstance(part, Definition)),
        declarations=declarations,
        data=data_statements,
        model=model_statements,
        marks=frozenset(marks),
    )


def _only_one(sections: Sequence[HeadedBlock], kind: str) -> HeadedBlock | None:
    if len(sections) > 1:
        message = f"a file has one {kind} block, and that starts on line {sections[0].span.line}"
        raise ModelError(message, sections[1].span, code=Code.SYNTAX)
    return sections[0] if sections else None


def _has_bounds_around(node: Syntax) -> bool:
    """Whether it is a relation written as NIMBLE's `T(distribution, lower, upper)`."""
    if isinstance(node, Stochastic) and node.bounds:
        return node.bounds.span.start < node.distribution.span.start
    return False
