"""Every built-in distribution, by name."""

from types import ModuleType

from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions import (
    add_ons,
    continuous,
    continuous_extra,
    discrete,
    multivariate,
    observable,
    spatial,
)


def _declared_in(*modules: ModuleType) -> list[Distribution]:
    """The modules' public distributions, in their order."""
    found = []
    for module in modules:
        for name, value in vars(module).items():
            if isinstance(value, Distribution) and not name.startswith("_"):
                found.append(value)
                if value.other_order:
                    found.append(value.other_order)
    return list(dict.fromkeys(found))


ADD_ONS = {
    each.name: each
    for each in _declared_in(add_ons)
    if each not in _declared_in(continuous, multivariate)
}
GROUPS = {
    "Continuous": _declared_in(continuous, continuous_extra),
    "Discrete": _declared_in(discrete),
    "Multivariate": [*_declared_in(multivariate, spatial), *ADD_ONS.values()],
    "Observable functions": _declared_in(observable),
}

# Where two share a name the first is JAGS's, and the call or the dialect selects the other.
DISTRIBUTIONS: dict[str, Distribution] = {}
for group in GROUPS.values():
    for declared in group:
        for name in (declared.name, *declared.aliases):
            DISTRIBUTIONS.setdefault(name, declared)

# Names that mean another distribution with this number of parameters.
OVERLOADS: dict[tuple[str, int], Distribution] = {
    (declared.name, len(declared.parameters)): declared
    for group in GROUPS.values()
    for declared in group
    if len(declared.parameters) != len(DISTRIBUTIONS[declared.name].parameters)
}
