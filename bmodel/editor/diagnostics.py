"""A mistake as an editor shows it."""

from lsprotocol import types

from bmodel.editor.checking import TextCheck
from bmodel.editor.positions import Lines
from bmodel.grammar.errors import ModelError, Remedy
from bmodel.grammar.source import Span


def diagnostic(error: ModelError, text: TextCheck, lines: Lines) -> types.Diagnostic:
    span = error.span
    message = f"{error.message}, {error.label}" if error.label else error.message
    if span is None or not _is_in_model(span, text):
        if span:
            message = f"{span.source.name}:{span.line}:{span.column}: {message}"
        span = _stand_in(span, text)
    advice = error.advice(_as_comment) if _has_comment_for(error.remedies) else error.hint
    return types.Diagnostic(
        lines.range(span.start, span.end),
        f"{message}\n{advice}".strip(),
        types.DiagnosticSeverity.Error,
        code=str(error.code),
        source="bmodel",
    )


def _has_comment_for(remedies: tuple[Remedy, ...]) -> bool:
    return all(remedy.option == "dialect" for remedy in remedies)


def _as_comment(remedy: Remedy) -> str:
    return f'the comment "# {remedy.option}: {remedy.value}"'


def _is_in_model(span: Span, text: TextCheck) -> bool:
    return span.source == text.parsed.program.source


def _stand_in(span: Span | None, text: TextCheck) -> Span:
    """The place in the model that leads to a mistake elsewhere."""
    program = text.parsed.program
    if span is None:
        leads = [each.span for each in text.sources]
    elif span.source.name == program.source.name:  # in its own values, which keep their lines
        lines = program.source.text.split("\n")[: span.line - 1]
        start = sum(len(line) + 1 for line in lines) + span.column - 1
        leads = [Span(program.source, start, start + span.end - span.start)]
    else:
        leads = [each.span for each in text.sources if each.text == span.source.name]
        leads += (each.span for each in program.imports if span.source.name.endswith(each.path))
        leads += (each.span for each in program.imports)  # one of them imports it in turn
    first_line = Span(program.source, 0, len(program.source.text.partition("\n")[0]))
    return leads[0] if leads else first_line
