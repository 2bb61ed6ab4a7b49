"""Every built-in distribution, by name."""

from types import ModuleType

from bmodel.stdlib.distribution import Distribution
from bmodel.stdlib.distributions import (
    continuous,
    continuous_extra,
    discrete,
    multivariate,
    observable,
    spatial,
)


def declared_in(*modules: ModuleType) -> list[Distribution]:
    values = (value for module in modules for value in vars(module).values())
    return list(dict.fromkeys(value for value in values if isinstance(value, Distribution)))


GROUPS = {
    "Continuous": declared_in(continuous, continuous_extra),
    "Discrete": declared_in(discrete),
    "Multivariate": declared_in(multivariate, spatial),
    "Observable functions": declared_in(observable),
}

# Where two share a name the first is JAGS's, and the call or the dialect selects the other.
DISTRIBUTIONS: dict[str, Distribution] = {}
for group in GROUPS.values():
    for declared in group:
        for name in (declared.name, *declared.aliases):
            DISTRIBUTIONS.setdefault(name, declared)
