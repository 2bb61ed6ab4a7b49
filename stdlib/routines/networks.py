"""Drawing finite variables in turn, each from the row of its table that its parents choose.

The inputs are the states of some given variables, and then the tables. The outputs are the states
of all variables, counted from 0. The `structure` has the number of those that are given, and then
for each other variable a `Variable`, followed by the number and the stride of each of its parents.
"""

import math
from typing import NamedTuple

from bmodel.stdlib.native.abi import IntPointer, Reals, shift, unpack
from bmodel.stdlib.routine import Cells, Routine
from bmodel.stdlib.routines.variates import select_stream
from bmodel.stdlib.routines.vectors import choose


class Variable(NamedTuple):
    """The head of one variable's words."""

    states: int
    table: Reals  # a place in the inputs
    parent_count: int


VARIABLE_WORDS = len(Variable._fields)


def network_draws(memory: Reals, job: IntPointer, k: int) -> float:
    """A variable is NaN if a parent is, or if its row is no distribution."""
    call = unpack(Cells, memory, job)
    select_stream(memory, call.key)
    given = call.structure[0]
    for number in range(given):
        call.outputs[number] = call.inputs[number]
    at = 1
    for number in range(given, call.size):
        variable = unpack(Variable, call.inputs, shift(call.structure, at))
        at += VARIABLE_WORDS
        row = 0.0
        for _ in range(variable.parent_count):
            row += call.outputs[call.structure[at]] * call.structure[at + 1]
            at += 2
        if math.isnan(row):
            call.outputs[number] = math.nan
        else:
            call.outputs[number] = choose(memory, shift(variable.table, int(row)), variable.states)
    return 0.0


NETWORK_DRAWS = Routine("network_draws", network_draws, ("n",), "n", random=True)
