"""Normal responses by their covariance, with latent normals in their means integrated out.

If y ~ N(c + A x, D) and x ~ N(m, K), then y ~ N(c + A m, C) with C = A K A' + D. That costs a
factorisation as large as y, however long x is, and never inverts K. Afterwards x is drawn by
Matheron's rule, as in Bhattacharya, Chakraborty and Mallick (2016).
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bmodel.dsl.conjugacy.linear_forms import Entries, Linear
from bmodel.dsl.ir.connectivity import component_labels
from bmodel.dsl.ir.expr import Expr, take
from bmodel.dsl.ir.graph import Term
from bmodel.dsl.ir.rows import Ints, concat_indices, dense_rank, equal_pairs, ints, starts_of
from bmodel.dsl.ir.steps import Piece, assign
from bmodel.dsl.lowering import linear_algebra
from bmodel.dsl.lowering.builder import Builder
from bmodel.dsl.reductions.dense.normals import Normal
from bmodel.dsl.reductions.dense.solvers import Summand, solver_for, split_scale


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
    """The responses' elements, end to end. The builder gets the steps of their covariance."""

    def __init__(
        self, builder: Builder, responses: Sequence[Normal], latents: Sequence[Latent], offset: Expr
    ) -> None:
        self.responses = responses
        self.latents = latents
        self.offset = offset
        self.cells = concat_indices(each.node.cells for each in responses)
        self.starts = starts_of(ints([each.node.table.size for each in responses]))
        self.solver = solver_for(list(self._covariances(builder)), self._blocks())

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
        piece = self.solver.log_density(builder, self._residuals(builder, means))
        owners = np.searchsorted(self.starts, piece.cells, side="right") - 1
        return [
            term
            for place, each in enumerate(self.responses)
            for term in Term(self.cells[piece.cells], piece.value, each.node).where(owners == place)
        ]

    def add_draws(self, builder: Builder) -> None:
        """Draw x and y from the prior, and move x by K A' inverse(C) times the error in y."""
        drawn = [each.normal.mean + each.normal.noise(builder) for each in self.latents]
        residuals = self._residuals(builder, drawn)
        for start, each in zip(self.starts, self.responses, strict=True):
            residuals.append(Piece(start + np.arange(each.node.table.size), -each.noise(builder)))
        solution = self.solver.solution(builder, residuals)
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

    def _covariances(self, builder: Builder) -> Iterator[Summand]:
        """What adds up to C, column by column."""
        for start, each in zip(self.starts, self.responses, strict=True):
            rows = np.arange(each.node.table.size) // each.width
            j, i = equal_pairs(rows, rows)
            yield Summand(start + i, start + j, each.covariance_of(i, j))
        for latent in self.latents:
            if latent.normal.width == 1:
                yield _through_coefficients(builder, latent)
            else:
                yield from _through_vectors(latent)


def _through_vectors(latent: Latent) -> Iterator[Summand]:
    """A K A' pair by pair, for an A that picks a few elements of a vector for each response."""
    normal = latent.normal
    for a in latent.entries:
        for b in latent.entries:
            right, left = equal_pairs(b.sites // normal.width, a.sites // normal.width)
            if len(left):
                between = normal.covariance_of(a.sites[left], b.sites[right])
                weight = take(a.weights, left) * take(b.weights, right)
                yield Summand(a.rows[left], b.rows[right], weight * between)


def _through_coefficients(builder: Builder, latent: Latent) -> Summand:
    """A K A' as B B', for a dense A and a diagonal K.

    A factor that all the variances share stays outside, so that B B' is often constant.
    """
    variance = latent.normal.covariance
    assert isinstance(variance, Expr)
    shared, own = split_scale(variance)
    columns = latent.normal.node.table.size
    reached = np.unique(latent.rows)
    n = len(reached)
    pieces = []
    for each in latent.entries:
        places = np.searchsorted(reached, each.rows) + each.sites * n
        scaled = Piece(places, each.weights * take(own**0.5, each.sites))
        pieces.append(scaled.take(np.argsort(places, kind="stable")))
    gram = linear_algebra.gram(builder, builder.gather_all(pieces, n * columns), n, columns)
    return Summand(np.tile(reached, n), np.repeat(reached, n), shared * gram)
