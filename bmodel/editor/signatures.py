"""The parameters of the call that is being typed."""

from dataclasses import dataclass

from lsprotocol import types

from bmodel.dsl.binding.vocabulary.library import Library
from bmodel.editor.cursor import OpenCall
from bmodel.grammar.errors import ModelError
from bmodel.grammar.lexing import between_commas
from bmodel.reference.entries import entries_for, parameter_text
from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions import OVERLOADS
from bmodel.stdlib.symbolic import names_of

_BOUNDS = {
    "T": "Truncates the distribution. Either bound may be left empty.",
    "C": "Censors a missing value. Either bound may be left empty.",
    "I": "Censors in OpenBUGS, and truncates in JAGS.",
}


@dataclass(frozen=True)
class Form:
    """One way to make a call."""

    description: str
    parameters: dict[str, str]  # each with what it is
    named_only: frozenset[str] = frozenset()


def forms_of(call: OpenCall, library: Library) -> list[Form]:
    if call.name in _BOUNDS:
        law = {"distribution": ""} if call.follows_tilde else {}
        return [Form(_BOUNDS[call.name], law | {"lower": "", "upper": ""})]
    try:
        entries = entries_for(call.name, library)
    except ModelError:
        return []
    entry = entries[-1 if call.follows_tilde else 0]
    if entry.usage.startswith("x ~ ") and (distribution := library.distribution(call.name)):
        if call.follows_tilde:
            return _forms_of_distribution(distribution, entry.description)
        names = ["x", *distribution.parameters]
    else:
        names = between_commas(entry.usage.partition("(")[2].removesuffix(")"))
    # A function such as pnorm has its distribution's parameters.
    base = library.distribution((library.law_function(call.name) or ("", ""))[1])
    if base and library.behaviours.r_parameters:
        return []  # NIMBLE's are R's, which the reference does not list
    known = base.parameters if base else {}
    texts = {name: parameter_text(base, name) if base and name in known else "" for name in names}
    return [Form(entry.description, texts)]


def _forms_of_distribution(law: Distribution, description: str) -> list[Form]:
    own = {name: parameter_text(law, name) for name in law.parameters}
    forms = [Form(description, own)]
    for names in map(names_of, law.forms):
        texts = {name: own.get(name, "by name only") for name in names}
        forms.append(Form(description, texts, frozenset(names) - set(own)))
    for (name, _), other in OVERLOADS.items():
        if name == law.name and other is not law:
            texts = {each: parameter_text(other, each) for each in other.parameters}
            forms.append(Form(f"{other.title}.", texts))
    return forms


def signature_help(call: OpenCall, library: Library) -> types.SignatureHelp | None:
    if not (forms := forms_of(call, library)):
        return None
    named = set(call.argument_names) - {""}
    fitting = (
        number
        for number, form in enumerate(forms)
        if named <= set(form.parameters) and len(call.argument_names) <= len(form.parameters)
    )
    chosen = next(fitting, 0)
    signatures = [_signature(call, form) for form in forms]
    return types.SignatureHelp(signatures, chosen, signatures[chosen].active_parameter)


def _signature(call: OpenCall, form: Form) -> types.SignatureInformation:
    label = f"{call.name}("
    parameters: list[types.ParameterInformation] = []
    for name, text in form.parameters.items():
        label += ", " if parameters else ""
        written = f"{name} = {name}" if name in form.named_only else name
        place = (len(label), len(label) + len(written))
        parameters.append(types.ParameterInformation(place, f"{name}: {text}" if text else None))
        label += written
    return types.SignatureInformation(
        f"{label})", form.description, parameters, _active_parameter(call, list(form.parameters))
    )


def _active_parameter(call: OpenCall, parameters: list[str]) -> int:
    """Unnamed arguments fill, in order, the parameters that the named ones leave."""
    *earlier, current = call.argument_names
    if current in parameters:
        return parameters.index(current)
    free = [place for place, name in enumerate(parameters) if name not in earlier]
    unnamed = earlier.count("")
    if unnamed < len(free):
        return free[unnamed]
    return len(parameters) - (parameters[-1] == "...")
