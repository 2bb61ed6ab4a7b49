"""Tables of log weights over discrete variables, whose entries are cells."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.ir.rows import Ints, Mask, concat_indices, ints

NO_VARIABLE = -1  # pads a scope, which is a row of the variables that one table is over


@dataclass(frozen=True)
class Tables:
    """A table in each row."""

    scopes: Ints  # the variables that each is over
    strides: Ints  # how far one more of each variable moves through the entries
    starts: Ints  # where each begins in the list of all entries

    def where(self, keep: Mask) -> "Tables":
        return Tables(self.scopes[keep], self.strides[keep], self.starts[keep])

    def stride_of(self, variables: Ints) -> Ints:
        """Each table's stride in one variable. It is 0 if the table is not over that."""
        is_over = (self.scopes == variables[:, None]) & (self.scopes != NO_VARIABLE)
        return np.asarray((self.strides * is_over).sum(axis=1))


NO_TABLES = Tables(np.zeros((0, 1), np.int64), np.zeros((0, 1), np.int64), ints([]))


def stack_padded(matrices: Sequence[Ints], filler: int) -> Ints:
    """The rows of all the matrices, with the narrower ones padded on the right."""
    width = max(matrix.shape[1] for matrix in matrices)
    return np.vstack(
        [
            np.hstack([matrix, np.full((len(matrix), width - matrix.shape[1]), filler)])
            for matrix in matrices
        ]
    )


def stack_tables(parts: Sequence[Tables]) -> Tables:
    return Tables(
        scopes=stack_padded([part.scopes for part in parts], NO_VARIABLE),
        strides=stack_padded([part.strides for part in parts], 0),
        starts=concat_indices(part.starts for part in parts),
    )


def strides_of(sizes: Ints) -> Ints:
    """For tables whose first variable changes fastest."""
    return np.cumprod(sizes, axis=1) // sizes
