"""Everything that maxent raises."""

import difflib
import importlib
import math
from collections.abc import Callable, Iterable, Sequence
from types import ModuleType
from typing import Any


class MaxEntError(Exception):
    """The base of every error that maxent raises on purpose."""

    problem: Any = None  # the Problem that was being solved, if any
    place = remark = ""  # what a front adds before and after the message

    def __str__(self) -> str:
        return f"{self.place}{super().__str__()}{self.remark}"

    def explain(self, unit: str = "nats") -> Any:
        """A derivation of the verdict, like `Solution.explain`."""
        if self.problem is None:
            raise ProblemError("This error did not come from a solve, so it has no derivation.")
        return self.problem.explain(unit)


class ProblemError(MaxEntError, ValueError):
    """The input is malformed, or past a documented limit."""


class LayoutError(ProblemError):
    """A table lacks the columns that are needed, so another sheet may be the one meant."""


class ReadingNote(UserWarning):
    """Something that was passed over or assumed in reading a file."""


class PriorError(ProblemError):
    """A prior cannot be used. A front that calls it something else passes that as `noun`."""

    def __init__(self, complaint: str, noun: str = "prior") -> None:
        super().__init__(complaint, noun)
        self.complaint, self.noun = complaint, noun

    def __str__(self) -> str:
        return f"{self.place}The {self.noun}{self.complaint}"


class InfeasibleError(MaxEntError):
    """No distribution meets the constraints.

    `conflict` holds the positions of a minimal conflicting set. The other attributes cost
    further linear programs, so each is worked out when it is first read.
    """

    find_tolerance: Callable[[], float | None] | None = None

    def reworded(self, message: str) -> "InfeasibleError":
        error = InfeasibleError(message, self.conflict, self.evidence)
        error.problem = self.problem
        return error

    def __init__(self, message: str, conflict: Sequence[int] = (), evidence: Any = None) -> None:
        super().__init__(message)
        self.conflict = list(conflict)
        self.evidence = evidence

    @property
    def proof(self) -> Any:
        """Weights d, one a feature, such that E[d·φ] cannot reach what the targets demand."""
        return getattr(self.evidence, "proof", None)

    @property
    def ranges(self) -> Any:
        """The least and greatest value of each conflicting target, given the others."""
        return getattr(self.evidence, "ranges", None)

    @property
    def nearest(self) -> Any:
        """The feasible targets that are nearest to the stated ones."""
        return getattr(self.evidence, "nearest", None)

    @property
    def smallest_cap(self) -> float | None:
        """The least upper ratio bound that would work, if there is one."""
        return getattr(self.evidence, "smallest_cap", None)

    @property
    def smallest_tolerance(self) -> float | None:
        """From `balance`: the least `tolerance` that would work, if there is one."""
        return None if self.find_tolerance is None else self.find_tolerance()


class UnboundedError(MaxEntError):
    """The entropy has no upper bound under the constraints."""


class NotAttainedError(MaxEntError):
    """The entropy has a least upper bound, and no distribution reaches it."""


class ConvergenceError(MaxEntError):
    """The solver gave up. `misses` holds what its last attempt missed each target by."""

    def __init__(self, message: str, misses: Any = None) -> None:
        super().__init__(message)
        self.misses = misses


def status_of(error: MaxEntError) -> str:
    """The word for a failure, where a Solution would have its status."""
    statuses = {
        InfeasibleError: "infeasible",
        UnboundedError: "unbounded",
        NotAttainedError: "not_attained",
        ConvergenceError: "not_converged",
    }
    return next((word for kind, word in statuses.items() if isinstance(error, kind)), "bad_input")


def shorten(text: object, width: int = 80) -> str:
    whole = str(text)
    return whole if len(whole) <= width else whole[: width - 1] + "…"


def listing(items: Iterable[object], most: int = 8) -> str:
    """Items joined for a message, cut short when there are many."""
    names = [shorten(item) for item in items]
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more


def suggestion(name: object, valid: Iterable[object]) -> str:
    """A sentence that offers the valid name nearest to a mistyped one."""
    names = [str(item) for item in valid]
    folded = {item.casefold(): item for item in reversed(names)}
    close = difflib.get_close_matches(shorten(name).casefold(), folded, n=1, cutoff=0.5)
    if close:
        return f"Did you mean '{folded[close[0]]}'?"
    return f"Choose from: {listing(names)}." if names else "There are none to choose from."


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ProblemError(
            f"This needs {module.partition('.')[0]}, from maxent's '{extra}' extra. "
            f'In the maxent checkout, run: pip install ".[{extra}]"'
        ) from error


def magnitude(count: int) -> str:
    """A whole number, which may be far too long to write out."""
    return f"{count:,}" if count < 10**12 else f"about 10^{math.log10(count):.0f}"
