"""One entry for each distribution and function."""

import re
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html import escape

import sympy

from bmodel.dsl.binding.vocabulary.library import Defined, Library
from bmodel.dsl.binding.vocabulary.suggestions import suggestion_for
from bmodel.dsl.definitions.linking import comment_above
from bmodel.dsl.lowering.formulas import Expansion
from bmodel.dsl.lowering.laws import can_draw
from bmodel.grammar.errors import Code, ModelError
from bmodel.reference.parameters import meaning_of
from bmodel.stdlib.descriptions import FUNCTION_GROUPS, LAW_FUNCTIONS
from bmodel.stdlib.distribution import Distribution, Domain
from bmodel.stdlib.functions import ALIASES
from bmodel.stdlib.printer import Precedence, Printed, Printer
from bmodel.stdlib.spellings import in_language
from bmodel.stdlib.symbolic import Formula, Symbolic, names_of, written_out

WIDTH = 96
_LONGEST_DENSITY = 260  # characters. A longer formula helps no reader.

FUNCTIONS = {
    call.partition("(")[0]: (call, text)
    for group in FUNCTION_GROUPS.values()
    for call, text in group.items()
}
"""The usage and the description of each built-in function, by its name."""


@dataclass(frozen=True, repr=False)
class Entry:
    """The help on one name, which shows itself as text."""

    usage: str
    description: str
    facts: tuple[tuple[str, str], ...] = ()  # each is a label and a line
    source: str = ""  # of a definition in the language

    @property
    def name(self) -> str:
        return self.usage.partition("(")[0].removeprefix("x ~ ")

    def __repr__(self) -> str:
        lines = [self.usage, *_wrapped("  ", self.description, 2)]
        width = max((len(label) for label, _ in self.facts), default=0)
        for label, text in self.facts:
            lines += _wrapped(f"  {label:{width}}  ", text, width + 6)
        if self.source:
            lines += ["", self.source]
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def entries_for(name: str, library: Library) -> list[Entry]:
    """The help on a name. One such as sum is both a function and a distribution."""
    law = library.distribution(name)
    entries = []
    if (not law or name in FUNCTIONS) and (function := _function_entry(name, library)):
        entries.append(function)
    if law:
        entries.append(distribution_entry(law, library.defined(name)))
    if not entries:
        message = f"there is no distribution or function {name}.{_suggestion(name, library)}"
        raise ModelError(message, code=Code.UNDEFINED)
    return entries


def distribution_entry(law: Distribution, defined: Defined | None = None) -> Entry:
    arguments = list(law.parameters)
    if law.variadic:
        arguments.append("...")
    usage = f"x ~ {law.name}({', '.join(arguments)})"
    facts = tuple(_distribution_facts(law))
    if defined:
        facts = () if defined.is_submodel else facts  # its head and its relations say it all
        return Entry(usage, comment_above(defined.syntax), facts, _source_of(defined))
    return Entry(usage, f"{law.title}.", facts)


def law_function_usage(name: str, point: str, parameters: Iterable[str]) -> str:
    """The call of a distribution as a function. One that draws has no `point`."""
    arguments = [point, *parameters] if point else parameters
    return f"{name}({', '.join(arguments)})"


def _function_entry(name: str, library: Library) -> Entry | None:
    if defined := library.defined(name):
        usage = f"{name}({', '.join(defined.syntax.parameters)})"
        return Entry(usage, comment_above(defined.syntax), source=_source_of(defined))
    meant = ALIASES.get(name, name)
    if listed := next((each for each in FUNCTIONS if ALIASES.get(each, each) == meant), ""):
        usage, text = FUNCTIONS[listed]
        aliases = ", ".join(each for each in ALIASES if each != listed and ALIASES[each] == meant)
        facts = (("other names", aliases),) if aliases else ()
        return Entry(usage, f"{text}.", facts)
    prefix, base = library.law_function(name) or ("", "")
    if prefix and (law := library.distribution(base)):
        point, text = LAW_FUNCTIONS[prefix]
        return Entry(law_function_usage(name, point, law.parameters), f"{text}, under {base}.")
    return None


def _suggestion(name: str, library: Library) -> str:
    """The distribution with this title, such as dnorm for "normal", or else a similar name."""
    for candidate in library.distribution_names():
        law = library.distribution(candidate)
        if law and law.title.lower() == name.lower():
            return f" Did you mean {candidate}?"
    return suggestion_for(name, [*library.distribution_names(), *library.function_names()])[0]


def parameter_text(law: Distribution, name: str) -> str:
    """The values that a parameter may take and, where its name could mislead, what it is."""
    meaning = meaning_of(law.name, name)
    parts = [
        meaning,
        _domain_text(law.parameters[name]),
        "may be left out" * (name in law.defaults),
    ]
    return "; ".join(filter(None, parts))


def _distribution_facts(law: Distribution) -> Iterator[tuple[str, str]]:
    for name in law.parameters:
        yield name, parameter_text(law, name)
    ends = {"at least": _shown(law.lower), "at most": _shown(law.upper)}
    limits = [f"{side} {end}" for side, end in ends.items() if end not in ("", "Inf", "-Inf")]
    yield "x", "; ".join([_domain_text(law.support), *limits])
    for rule in (*law.requires, *law.outcome_rules):
        yield "needs", re.sub(r", with \{.*|[{}]", "", rule.text)
    if law.value:
        yield "if unobserved", f"x is {_shown(law.value)}"
    elif not law.needs_model and 0 < len(density := _shown(law.log_density)) <= _LONGEST_DENSITY:
        yield "log density", density
    for form in law.forms:
        named = (name if name in law.parameters else f"{name} = {name}" for name in names_of(form))
        meaning = (f"{name} is {_formula_text(f)}" for name, f in written_out(form).items())
        yield "also", f"{law.name}({', '.join(named)}), where {' and '.join(meaning)}"
    if law.aliases:
        yield "other names", ", ".join(law.aliases)
    abilities = {"a CDF, for T(,)": law.has_cdf, "direct draws": can_draw(law, bounded=False)}
    if not law.value and any(abilities.values()):
        yield "has", "; ".join(ability for ability, has in abilities.items() if has)


def _domain_text(domain: Domain) -> str:
    each = "" if domain.text == "a number" else f", each element {domain.text}"
    match len(domain.shape):
        case 0:
            return domain.text
        case 1 if domain.shape == "*":
            return f"an array of any shape{each}"
        case 1:
            return f"a vector of length {domain.shape}{each}"
    return f"a {' x '.join(domain.shape)} {'matrix' if len(domain.shape) == 2 else 'array'}{each}"


class _ManualPrinter(Printer):
    """Writes pi by name, which in a model could be the name of a variable."""

    def number(self, value: Symbolic) -> Printed:
        return Printed("pi", Precedence.ATOM) if value == sympy.pi else super().number(value)


def _formula_text(formula: Symbolic) -> str:
    return _ManualPrinter()(in_language(formula))


def _shown(formula: Formula | None) -> str:
    """The formula's text, or nothing where a definition's source has to speak for it."""
    if formula is None or sympy.sympify(written_out(formula)).has(Expansion):
        return ""
    return _formula_text(written_out(formula))


def _source_of(defined: Defined) -> str:
    span = defined.syntax.span
    return span.source.text[span.start : span.end]


def _wrapped(start: str, text: str, indent: int) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=start, subsequent_indent=" " * indent)
