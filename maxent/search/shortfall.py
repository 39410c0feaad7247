"""CVaR, as a search for a threshold. Given one it is a plain mean, exact at the quantile."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.errors import (
    InfeasibleError,
)
from maxent.language.constraints import Relation
from maxent.language.linear import Requirement, linearise
from maxent.language.moments import at_thresholds
from maxent.language.tree import (
    Node,
    Number,
    call,
)
from maxent.search.base import SearchBackend
from maxent.search.smooth import SmoothBackend
from maxent.search.thresholds import Ends, ThresholdSearch, tails_of


@dataclass(frozen=True, eq=False)
class ShortfallBackend(SearchBackend):
    @cached_property
    def free(self) -> list[Requirement]:
        return [item for item in self.requirements if tails_of(item)]

    @cached_property
    def tails(self) -> list[Node]:
        return list(dict.fromkeys(tail for item in self.free for tail in tails_of(item)))

    @cached_property
    def without_free(self) -> Backend:
        return self._given(dict.fromkeys(self.tails, 0.0), [(-np.inf, np.inf)] * len(self.free))

    def _given(self, thresholds: dict[Node, float], ends: Ends) -> Backend:
        """The problem at these thresholds, with these bounds on the constraints that have them."""
        own = []
        for item, (lower, upper) in zip(self.free, ends, strict=True):
            subject = (
                at_thresholds(item.subject, thresholds)
                if (lower, upper) != (-np.inf, np.inf)
                else call("E", Number(0.0))
            )
            spread = Number(item.spread) if item.spread else None
            relation = Relation(
                (Number(lower), subject, Number(upper)), ("<=", "<="), spread, str(item.relation)
            )
            own.append(replace(linearise([relation], self.under_prior)[0], draft=True))
        backend = self.inner.restated(self.with_free(own))
        return backend if backend.is_ready else SmoothBackend(backend.statement, backend)

    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        try:
            return ThresholdSearch(self, tol).answer(method)
        except InfeasibleError as error:  # its figures are those of a threshold, and not the tail's
            if error.evidence and {*map(self.position, self.free)} & {*error.conflict}:
                raise self.conflict(error.conflict, "no distribution has so bad a tail") from None
            raise
