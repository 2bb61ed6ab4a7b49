"""The smooth map from all numbers onto an interval, which takes a number's bounds away."""

from dataclasses import dataclass

from bmodel.dsl.ir.expr import ONE, ZERO, Expr, apply


@dataclass(frozen=True)
class Interval:
    """The bounds of a number x, which is then a function of a free coordinate u.

    The map is logistic between two bounds, exponential away from one, and otherwise the identity.
    """

    lower: Expr | None  # None if there is no bound
    upper: Expr | None

    def value(self, u: Expr) -> Expr:
        """The x that belongs to a coordinate. It falls as u rises if the only bound is above."""
        lower = self.lower
        upper = self.upper
        if lower is None:
            return u if upper is None else upper - apply("exp", u)
        if upper is None:
            return lower + apply("exp", u)
        if lower != ZERO and upper == ONE:  # so that 1 - x keeps its digits
            return 1 - (1 - lower) * apply("ilogit", -u)
        return lower + (upper - lower) * apply("ilogit", u)

    def coordinate(self, x: Expr) -> Expr:
        """The inverse of `value`."""
        lower = self.lower
        upper = self.upper
        if lower is None:
            return x if upper is None else apply("log", -1 * (x - upper))
        if upper is None:
            return apply("log", x - lower)
        return apply("log", x - lower) - apply("log", upper - x)

    def log_jacobian(self, u: Expr) -> Expr:
        """The log of |dx / du|."""
        lower = self.lower
        upper = self.upper
        if lower is None and upper is None:
            return ZERO
        if lower is None or upper is None:
            return u
        return apply("log", upper - lower) + apply("log_ilogit", u) + apply("log_ilogit", -u)
