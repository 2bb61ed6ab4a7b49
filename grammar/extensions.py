"""NIMBLE's extensions, which are R code, and how to write each kind here."""

from bmodel.grammar.errors import Code, ModelError
from bmodel.grammar.source import Span

_DEFINE = (
    "Write it before the model, as function f(x) { return 2 * x }, or as\n"
    "distribution x ~ dname(a) { logdensity <- ... }. See docs/definitions.md."
)
_WRITE_OUT = (
    "Write out its relations, as in for (i in 1:N) { mu[i] <- a + b * x[i] }.\n"
    "In R, model$getCode() prints them."
)
# What each name is, and what to do instead.
EXTENSIONS = {
    "nimbleFunction": ("defines a function in R", _DEFINE),
    "nimbleRcall": ("calls R", _DEFINE),
    "nimbleExternalCall": ("calls compiled code", _DEFINE),
    "registerDistributions": ("registers a nimbleFunction", _DEFINE),
    **dict.fromkeys(("buildMacro", "model_macro_builder"), ("defines a macro", _WRITE_OUT)),
    **dict.fromkeys(("LINPRED", "LINPRED_PRIORS", "FORLOOP", "LM"), ("is a macro", _WRITE_OUT)),
}


def extension_error(name: str, span: Span) -> ModelError:
    """The refusal of one of `EXTENSIONS`. Any other name was called with a formula."""
    what, hint = EXTENSIONS.get(name, ("takes a formula, as a macro does", _WRITE_OUT))
    message = f"{name} {what}, and bmodel does not run NIMBLE's R code"
    return ModelError(message, span, hint=hint, code=Code.UNSUPPORTED)
