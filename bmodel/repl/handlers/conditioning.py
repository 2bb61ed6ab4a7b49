"""A bar after an expression, as in `summary theta | y < 3`, which means "given" as in a query."""

from dataclasses import replace

from bmodel.api.asking.elements import Element, elements_of
from bmodel.api.model_and_fit import Fit
from bmodel.api.results.levels import Level
from bmodel.api.results.summary import Summary, summary_quantiles, summary_rows
from bmodel.dsl.quantities.queries import check_event
from bmodel.grammar import tree
from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.parser import parse_expression, parse_query
from bmodel.repl.reading import INPUT
from bmodel.runtime.statistics.mixing import diagnose


def split_at_bar(text: str) -> tuple[str, str | None]:
    """The expression and its condition, if it has one."""
    parse_expression(text, INPUT)  # so that a mistake is shown in the text as it was typed
    match parse_query(f"E({text}\n)", INPUT):
        case tree.Call(args=(tree.Call(name="|", args=(subject, condition)),)):
            return subject.span.text, condition.span.text
    return text, None


def elements_given(fit: Fit, text: str) -> list[Element]:
    """An expression's elements. Under a condition, the draws that meet it make one chain."""
    subject, condition = split_at_bar(text)
    elements = elements_of(fit.record, subject)
    if condition is None:
        return elements
    event = parse_expression(condition, INPUT)
    if check_event(fit.model.bound, event).size > 1:
        raise ModelError("the condition must be one event", event.span, code=Code.SHAPE)
    holds = fit.derive(condition) > 0
    if not holds.any():
        hint = "To condition on the value of a continuous node, give that value as data."
        message = f"the condition holds in none of the {holds.size:,} draws"
        raise ModelError(message, event.span, hint=hint, code=Code.VALUE)
    found = []
    for name, label, draws in elements:
        where = holds
        # What is not monitored may be known at the kept states only.
        if draws.shape[1] > holds.shape[1]:
            draws = draws[:, fit.posterior.draws.kept]
        elif draws.shape[1] < holds.shape[1]:
            where = holds[:, fit.posterior.draws.kept]
        found.append(Element(f"{name} | {condition}", f"{label} | {condition}", draws[where][None]))
    return found


def summary_given(fit: Fit, texts: list[str], level: Level = None) -> Summary:
    """The table of expressions, any of which may have a condition."""
    plain = [text for text in texts if split_at_bar(text)[1] is None]
    if plain == texts:
        return fit.summary(*texts, level=level)
    table = fit.summary(*plain, level=level) if plain else Summary({})
    rows = dict(table.rows)
    labels = dict(table.labels)
    conditional = [text for text in texts if text not in plain]
    for text in conditional:
        for name, label, draws in elements_given(fit, text):
            rows |= summary_rows(
                [name], draws[None], diagnose(draws[None]), summary_quantiles(level)
            )
            labels[name] = label
    return replace(table, rows=rows, labels=labels)
