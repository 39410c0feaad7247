"""Supports that are given by their two ends."""

import math
import numbers
from dataclasses import dataclass

from maxent.arrays import LARGEST_EXACT
from maxent.errors import ProblemError, listing

LARGEST_END = 1e100


def _check_ends(name: str, lo: object, hi: object, limit: float) -> None:
    for end in (lo, hi):
        if not isinstance(end, numbers.Real) or end != end:
            raise ProblemError(f"The ends of {name} must be numbers, not {end!r}.")
        if limit < abs(end) < math.inf:  # type: ignore[operator]
            raise ProblemError(f"A finite end of {name} can be at most {limit:.4g} in size.")


@dataclass(frozen=True)
class Integers:
    """The integers from `lo` to `hi`, both included. Either end may be infinite.

    >>> maxent.solve(maxent.Integers(0), "E[x] == 3").family
    Geometric(p=0.25)
    """

    lo: float = -math.inf
    hi: float = math.inf

    def __post_init__(self) -> None:
        _check_ends("Integers", self.lo, self.hi, LARGEST_EXACT)
        if any(math.isfinite(end) and end != int(end) for end in (self.lo, self.hi)):
            raise ProblemError(f"The ends of Integers({self.lo}, {self.hi}) must be whole numbers.")
        if not (self.lo <= self.hi and self.lo < math.inf and self.hi > -math.inf):
            raise ProblemError(f"The support {self} is empty: the lower end comes first.")

    def __repr__(self) -> str:
        return f"Integers({self.lo:.16g}, {self.hi:.16g})"


@dataclass(frozen=True)
class Interval:
    """The real numbers from `lo` to `hi`. Either end may be infinite.

    >>> maxent.solve(maxent.Interval(2, 6)).family
    Uniform(lo=2, hi=6)
    """

    lo: float = -math.inf
    hi: float = math.inf

    def __post_init__(self) -> None:
        _check_ends("Interval", self.lo, self.hi, LARGEST_END)
        if not self.lo < self.hi:
            raise ProblemError(f"The support {self} is empty: the lower end must be the smaller.")

    def __repr__(self) -> str:
        return f"Interval({self.lo:.16g}, {self.hi:.16g})"


class Simplex:
    """Shares that add up to 1. A density on it is over all but the last.

    >>> maxent.solve(maxent.Simplex("a", "b", "c"), "E[log(a)] == -1").family
    Dirichlet(alpha=[1.61803399, 1, 1])
    """

    continuous, lone = True, False

    def __init__(self, *names: str) -> None:
        if len(set(map(str, names))) < max(len(names), 2) or not all(
            isinstance(n, str) for n in names
        ):
            raise ProblemError(
                'A Simplex takes two or more different names: Simplex("a", "b", "c").'
            )
        self.names = list(names)

    def __repr__(self) -> str:
        return f"Simplex({listing(map(repr, self.names))})"
