"""TRANSITIONAL: delete once nothing imports it."""

from bmodel.dsl.quantities.calculator import value_of
from bmodel.dsl.quantities.joint_density import log_density_at

__all__ = ["log_density_at", "value_of"]
