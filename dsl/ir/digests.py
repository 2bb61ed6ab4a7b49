"""Hashes that add up, by which equal collections are found without sorting their members."""

import numpy as np
from numpy.typing import NDArray

from bmodel.dsl.ir.rows import Ints, first_rows, label_rows

DIGEST_SEEDS = (0, 1 << 62)  # two hashes of 64 bits, so that unequal sums never meet by chance

Digests = NDArray[np.uint64]
"""A column of hashes for each item. Those of a collection are the sums of its members'."""


def splitmix_hash(cells: Ints, seed: int) -> NDArray[np.uint64]:
    """The SplitMix64 hash of each cell."""
    z = (cells.astype(np.uint64) + np.uint64(seed)) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ (z >> np.uint64(31)))


def digests_of(numbers: Ints) -> Digests:
    return np.stack([splitmix_hash(numbers, seed) for seed in DIGEST_SEEDS])


def summed_digests(digests: Digests, owners: Ints, count: int) -> Digests:
    """The digests of `count` collections, from those of their members."""
    sums = np.zeros((len(DIGEST_SEEDS), count), dtype=np.uint64)
    for total, members in zip(sums, digests, strict=True):
        np.add.at(total, owners, members)
    return sums


def label_digests(digests: Digests) -> Ints:
    """Number the items so that equal ones get equal numbers, in the order of first appearance.

    That keeps the order of a plate's rows, which vector loops like.
    """
    labels = label_rows(digests, digests.shape[1])
    return np.argsort(np.argsort(first_rows(labels)))[labels]
