"""Normal responses by their covariance, with latent normals in their means integrated out.

If y ~ N(c + A x, D) and x ~ N(m, K), then y ~ N(c + A m, C) with C = A K A' + D. That costs a
factorisation as large as y, however long x is, and never inverts K. Afterwards x is drawn by
Matheron's rule, as in Bhattacharya, Chakraborty and Mallick (2016).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import log, pi

import numpy as np

from bmodel.dsl.conjugacy.linear_forms import Entries, Linear
from bmodel.dsl.ir.connectivity import component_labels
from bmodel.dsl.ir.expr import Expr, data, factors, load, product, take
from bmodel.dsl.ir.graph import Term
from bmodel.dsl.ir.rows import Ints, concat_indices, dense_rank, equal_pairs, ints, starts_of
from bmodel.dsl.ir.steps import Assign, Call, Piece, assign
from bmodel.dsl.lowering import linear_algebra
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.reductions.dense.normals import Normal
from bmodel.stdlib.routines.matrices import NORMAL_SOLVE


@dataclass(frozen=True)
class Latent:
    """A node to integrate out, and its columns of A. Their sites number its own elements."""

    normal: Normal
    entries: tuple[Entries, ...]

    @property
    def rows(self) -> Ints:
        """For each entry, the element of the responses that it adds to."""
        return concat_indices(each.rows for each in self.entries)

    @property
    def groups(self) -> Ints:
        """For each entry, a number that it shares with those that it may be correlated with."""
        sites = concat_indices(each.sites for each in self.entries)
        return sites // self.normal.width if self.normal.width > 1 else np.zeros_like(sites)


def latents_in(form: Linear, normals: Sequence[Normal]) -> list[Latent]:
    """Split a form, whose sites run through the elements of these nodes in turn."""
    latents = []
    start = 0
    for normal in normals:
        end = start + normal.node.table.size
        entries = []
        for each in form.entries:
            if len(own := np.flatnonzero((start <= each.sites) & (each.sites < end))):
                weights = take(each.weights, own)
                entries.append(Entries(each.rows[own], each.sites[own] - start, weights))
        latents.append(Latent(normal, tuple(entries)))
        start = end
    return latents


class Marginal:
    """The responses' elements, end to end, in blocks that are independent of each other."""

    def __init__(
        self, responses: Sequence[Normal], latents: Sequence[Latent], offset: Expr
    ) -> None:
        self.responses = responses
        self.latents = latents
        self.offset = offset
        self.cells = concat_indices(each.node.cells for each in responses)
        self.starts = starts_of(ints([each.node.table.size for each in responses]))
        self.block = self._blocks()
        self.sizes = np.bincount(self.block)
        order = np.argsort(self.block, kind="stable")
        self.leaders = order[starts_of(self.sizes)]  # the first element of each block
        self.place = np.empty_like(order)  # of each element in its block
        self.place[order] = np.arange(len(order)) - np.repeat(starts_of(self.sizes), self.sizes)

    def _blocks(self) -> Ints:
        """Elements are joined by a row of a response, or by one of a latent node."""
        count = len(self.cells)
        sources = [np.arange(count)]
        targets = [
            dense_rank(concat_indices(each.node.heads for each in self.responses))[0] + count
        ]
        for latent in self.latents:
            sources.append(latent.rows)
            targets.append(latent.groups + targets[-1].max() + 1)
        joins = concat_indices(targets)
        labels = component_labels(int(joins.max()) + 1, concat_indices(sources), joins)
        return dense_rank(labels[:count])[0]

    def terms(self, builder: Builder) -> list[Term]:
        """The responses' log density, for which it adds the steps."""
        means = [each.normal.mean for each in self.latents]
        results = self._solve(builder, self._residuals(builder, means)).outputs + self.sizes
        value = -0.5 * (load(results) + load(results + 1) + data(self.sizes * log(2 * pi)))
        owners = np.searchsorted(self.starts, self.leaders, side="right") - 1
        return [
            term
            for place, each in enumerate(self.responses)
            for term in Term(self.cells[self.leaders], value, each.node).where(owners == place)
        ]

    def add_draws(self, builder: Builder) -> None:
        """Draw x and y from the prior, and move x by K A' inverse(C) times the error in y."""
        drawn = [each.normal.mean + each.normal.noise(builder) for each in self.latents]
        residuals = self._residuals(builder, drawn)
        for start, each in zip(self.starts, self.responses, strict=True):
            residuals.append(Piece(start + np.arange(each.node.table.size), -each.noise(builder)))
        solution = load(self._solve(builder, residuals).outputs[self.block] + self.place)
        for latent, prior in zip(self.latents, drawn, strict=True):
            normal = latent.normal
            pulls = [Piece(e.sites, e.weights * take(solution, e.rows)) for e in latent.entries]
            pull = builder.gather_all(pulls, normal.node.table.size)
            moved = prior + normal.times(builder, normal.covariance, pull)
            builder.steps.append(assign(normal.node.cells, moved))

    def _residuals(self, builder: Builder, values: Sequence[Expr]) -> list[Piece]:
        """Pieces that add up to y - c - A x, at these values of the latent nodes."""
        pieces = [Piece(np.arange(len(self.cells)), builder.memory.read(self.cells) - self.offset)]
        for latent, x in zip(self.latents, values, strict=True):
            if x.number != 0:
                pieces += [Piece(e.rows, -e.weights * take(x, e.sites)) for e in latent.entries]
        return pieces

    def _solve(self, builder: Builder, residuals: list[Piece]) -> Call:
        """Add the steps that fill each block's residuals and covariance, and solve for them."""
        memory = builder.memory
        sizes = self.sizes
        input_sizes = sizes + sizes**2
        output_sizes = sizes + NORMAL_SOLVE.work(sizes)
        cells = memory.allocate(input_sizes.sum())
        inputs = cells[0] + starts_of(input_sizes)
        outputs = memory.reserve(output_sizes.sum()) + starts_of(output_sizes)
        vector = inputs[self.block] + self.place
        column = (inputs + sizes)[self.block] + self.place * sizes[self.block]
        fills = [
            Assign(tuple(Piece(vector[each.cells], each.value) for each in residuals), "add"),
            Assign(
                tuple(
                    Piece(column[j] + self.place[i], value)
                    for i, j, value in self._covariances(builder)
                ),
                "add",
            ),
        ]
        memory.fix(np.setdiff1d(cells, concat_indices(f.cells for f in fills), True), 0)
        call = Call(NORMAL_SOLVE, inputs, input_sizes, outputs, output_sizes, sizes)
        builder.steps += [*fills, call]
        return call

    def _covariances(self, builder: Builder) -> Iterator[tuple[Ints, Ints, Expr]]:
        """Rows, columns and values that add up to C, column by column."""
        for start, each in zip(self.starts, self.responses, strict=True):
            rows = np.arange(each.node.table.size) // each.width
            j, i = equal_pairs(rows, rows)
            yield start + i, start + j, each.covariance_of(i, j)
        for latent in self.latents:
            if latent.normal.width == 1:
                yield _through_coefficients(builder, latent)
            else:
                yield from _through_vectors(latent)


def _through_vectors(latent: Latent) -> Iterator[tuple[Ints, Ints, Expr]]:
    """A K A' pair by pair, for an A that picks a few elements of a vector for each response."""
    normal = latent.normal
    for a in latent.entries:
        for b in latent.entries:
            right, left = equal_pairs(b.sites // normal.width, a.sites // normal.width)
            if len(left):
                between = normal.covariance_of(a.sites[left], b.sites[right])
                weight = take(a.weights, left) * take(b.weights, right)
                yield a.rows[left], b.rows[right], weight * between


def _through_coefficients(builder: Builder, latent: Latent) -> tuple[Ints, Ints, Expr]:
    """A K A' as B B', for a dense A and a diagonal K.

    A factor that all the variances share stays outside, so that B B' is often constant.
    """
    variance = latent.normal.covariance
    assert isinstance(variance, Expr)
    shared = product(each for each in factors(variance) if each.uniform)
    own = product(each for each in factors(variance) if not each.uniform)
    columns = latent.normal.node.table.size
    scales = own**0.5
    if not scales.known:  # by a sum, which is not inlined into each of the column's rows
        scales = builder.gather(scales, np.arange(columns), columns)
    reached = np.unique(latent.rows)
    n = len(reached)
    pieces = []
    for each in latent.entries:
        places = np.searchsorted(reached, each.rows) + each.sites * n
        scaled = Piece(places, each.weights * take(scales, each.sites))
        pieces.append(scaled.take(np.argsort(places, kind="stable")))
    gram = linear_algebra.gram(builder, builder.gather_all(pieces, n * columns), n, columns)
    return np.tile(reached, n), np.repeat(reached, n), shared * gram
