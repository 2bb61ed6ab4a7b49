"""The record of a refusal, which `explain` shows."""

from dataclasses import dataclass

from bmodel.dsl.conjugacy.statistics import Obstacle
from bmodel.dsl.ir.graph import Unknown


@dataclass(frozen=True)
class Declined:
    """Why a reduction, or a rule for updates, cannot take an unknown."""

    unknown: Unknown
    rule: str
    obstacle: Obstacle
