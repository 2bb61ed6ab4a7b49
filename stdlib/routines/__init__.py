"""The routines that formulas and models can call, by name."""

from bmodel.stdlib.routine import Routine
from bmodel.stdlib.routines import matrices, partitions, spectra, variates, vectors

ROUTINES = {
    value.name: value
    for module in (matrices, partitions, spectra, variates, vectors)
    for value in vars(module).values()
    if isinstance(value, Routine)
}
