"""One entry for each distribution and function."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape

import sympy

from bmodel.dsl.binding.library import Defined, Library
from bmodel.dsl.definitions.linking import comment_above
from bmodel.dsl.lowering.formulas import Expansion
from bmodel.dsl.lowering.laws import can_draw
from bmodel.grammar.errors import ModelError
from bmodel.grammar.wording import did_you_mean
from bmodel.reference.formulas import formula_text
from bmodel.stdlib.descriptions import FUNCTION_GROUPS, LAW_FUNCTIONS
from bmodel.stdlib.distribution import Distribution, Domain
from bmodel.stdlib.functions import ALIASES
from bmodel.stdlib.symbolic import Formula, names_of, written_out

WIDTH = 96
LONGEST_DENSITY = 260
FUNCTIONS = {
    call.partition("(")[0]: (call, text)
    for group in FUNCTION_GROUPS.values()
    for call, text in group.items()
}


@dataclass(frozen=True, repr=False)
class Entry:
    """`facts` are pairs of a label and a line. `source` is a definition in the language."""

    usage: str
    description: str
    facts: tuple[tuple[str, str], ...] = ()
    source: str = ""

    @property
    def name(self) -> str:
        return self.usage.partition("(")[0].removeprefix("x ~ ")

    def __repr__(self) -> str:
        lines = [self.usage, *wrapped("  ", self.description, 2)]
        width = max((len(label) for label, _ in self.facts), default=0)
        for label, text in self.facts:
            lines += wrapped(f"  {label:{width}}  ", text, width + 6)
        return "\n".join([*lines, *["", self.source] * bool(self.source)])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


def wrapped(start: str, text: str, indent: int) -> list[str]:
    return textwrap.wrap(text, WIDTH, initial_indent=start, subsequent_indent=" " * indent)


def domain_text(domain: Domain) -> str:
    each = "" if domain.text == "a number" else f", each element {domain.text}"
    match len(domain.shape):
        case 0:
            return domain.text
        case 1 if domain.shape == "*":
            return f"an array of any shape{each}"
        case 1:
            return f"a vector of length {domain.shape}{each}"
    return f"a {' x '.join(domain.shape)} matrix{each}"


def shown(formula: Formula | None) -> str:
    """The formula's text, or nothing where a definition's source has to speak for it."""
    if formula is None or sympy.sympify(written_out(formula)).has(Expansion):
        return ""
    return formula_text(written_out(formula))


def distribution_facts(law: Distribution) -> Iterator[tuple[str, str]]:
    for name, domain in law.parameters.items():
        yield name, domain_text(domain) + "; may be left out" * (name in law.defaults)
    ends = {"at least": shown(law.lower), "at most": shown(law.upper)}
    limits = [f"{side} {end}" for side, end in ends.items() if end not in ("", "Inf", "-Inf")]
    yield "x", "; ".join([domain_text(law.support), *limits])
    for rule in (*law.requires, *law.outcome_rules):
        yield "needs", re.sub(r", with \{.*|[{}]", "", rule.text)
    if law.value:
        yield "if unobserved", f"x is {shown(law.value)}"
    elif 0 < len(density := shown(law.log_density)) <= LONGEST_DENSITY:
        yield "log density", density
    for form in law.forms:
        named = (name if name in law.parameters else f"{name} = {name}" for name in names_of(form))
        meaning = (f"{name} is {formula_text(f)}" for name, f in written_out(form).items())
        yield "also", f"{law.name}({', '.join(named)}), where {' and '.join(meaning)}"
    if law.aliases:
        yield "other names", ", ".join(law.aliases)
    abilities = {"a CDF, for T(,)": law.has_cdf, "direct draws": can_draw(law, bounded=False)}
    if not law.value and any(abilities.values()):
        yield "has", "; ".join(ability for ability, has in abilities.items() if has)


def source_of(defined: Defined) -> str:
    span = defined.syntax.span
    return span.source.text[span.start : span.end]


def distribution_entry(law: Distribution, defined: Defined | None = None) -> Entry:
    arguments = f"{', '.join(law.parameters)}{', ...' * bool(law.variadic)}"
    usage, facts = f"x ~ {law.name}({arguments})", tuple(distribution_facts(law))
    if defined:
        return Entry(usage, comment_above(defined.syntax), facts, source_of(defined))
    return Entry(usage, f"{law.title}.", facts)


def function_entry(name: str, library: Library) -> Entry | None:
    if defined := library.defined(name):
        usage = f"{name}({', '.join(defined.syntax.parameters)})"
        return Entry(usage, comment_above(defined.syntax), source=source_of(defined))
    if (listed := name if name in FUNCTIONS else ALIASES.get(name, "")) in FUNCTIONS:
        usage, text = FUNCTIONS[listed]
        aliases = ", ".join(alias for alias, meant in ALIASES.items() if meant == listed)
        return Entry(usage, f"{text}.", (("other names", aliases),) * bool(aliases))
    prefix, base = library.law_function(name) or ("", "")
    if prefix and (law := library.distribution(base)):
        point, text = LAW_FUNCTIONS[prefix]
        usage = f"{name}({', '.join([*filter(None, [point]), *law.parameters])})"
        return Entry(usage, f"{text}, under {base}.")
    return None


def entries_for(name: str, library: Library) -> list[Entry]:
    """A name such as sum may be both a function and a distribution."""
    law = library.distribution(name)
    function = function_entry(name, library) if not law or name in FUNCTIONS else None
    entries = [function] if function else []
    if law:
        entries.append(distribution_entry(law, library.defined(name)))
    if not entries:
        known = [*library.distribution_names(), *library.function_names()]
        titled = [each for each in library.distribution_names() if is_titled(each, name, library)]
        guess = f" Did you mean {titled[0]}?" if titled else did_you_mean(name, known)
        raise ModelError(f"there is no distribution or function {name}.{guess}")
    return entries


def is_titled(name: str, title: str, library: Library) -> bool:
    law = library.distribution(name)
    return law is not None and law.title.lower() == title.lower()
