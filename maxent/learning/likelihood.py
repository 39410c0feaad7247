"""Maximum likelihood is maximum entropy, with the sample's means as targets."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import Problem, backend_of
from maxent.api.solution import Solution
from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.listed.features import read_log_prior
from maxent.core.program import Proposal
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import InfeasibleError, NotAttainedError, PriorError
from maxent.language.constraints import column_or_node
from maxent.language.evaluate import Evaluator
from maxent.learning.penalties import Penalty, by_label
from maxent.supports.finite import Table


class Likelihood(ABC):
    """Some observations and a family. Other counts of the same observations give other fits."""

    counts: Array
    width: int  # entries of η
    subject = ""  # what was observed, for a heading
    remedy = "Drop a feature, or give l1 or l2."

    @cached_property
    def penalised(self) -> Array:
        return np.ones(self.width, dtype=bool)

    @property
    def units(self) -> Array | None:
        """Labels for the counts that must be held out together; None if each is on its own."""
        return None

    def for_penalties(self) -> "Likelihood":
        """The same model, in the features that a penalty should see."""
        return self

    def require_unchanged(self) -> None:  # noqa: B027
        """Where the observations are the caller's own array, which was too large to copy."""

    def by_feature(self, name: str, penalty: Any) -> Any:
        """A penalty in the order of η."""
        if not isinstance(penalty, Mapping | pd.Series):
            return penalty
        nothing = Penalty.read(0, 0, self.penalised)
        return by_label(name, penalty, backend_of(self.problem(self.counts, nothing)).layout.labels)

    @abstractmethod
    def means(self, counts: Array) -> Array: ...

    @abstractmethod
    def problem(self, counts: Array, penalty: Penalty) -> Problem: ...

    @abstractmethod
    def log_probabilities(self, answer: Answer) -> Array:
        """Of each thing that `counts` counts."""

    @abstractmethod
    def predict(self, answer: Answer, rows: Any) -> Any: ...

    def start(self, counts: Array, penalty: Penalty) -> Proposal | None:
        return None

    def solved(self, counts: Array, penalty: Penalty, near: Answer | None = None) -> Solution:
        backend = backend_of(problem := self.problem(counts, penalty))
        start: Any = near if near and not near.faces else self.start(counts, penalty)
        try:
            return Solution(problem, self.answer(backend, counts, penalty, start))
        except (InfeasibleError, NotAttainedError) as error:
            raise NotAttainedError(
                f"The likelihood has no maximum in this family. {error} {self.remedy}".rstrip()
            ) from None

    def answer(self, backend: Backend, counts: Array, penalty: Penalty, start: Any) -> Answer:
        return backend.solve("newton", DEFAULT_TOL, start)

    def total(self, answer: Answer, counts: Array) -> float:
        """The log-likelihood of these counts."""
        return float(counts[counts > 0] @ self.log_probabilities(answer)[counts > 0])


def is_tally(counts: Array) -> bool:
    """Whether they are whole, and some row stands for several observations."""
    return bool(counts.max() > 1 and (counts == counts.round()).all())


def read_counts(table: Table, weights: Any) -> Array:
    """How many times each row was observed."""
    if weights is None:
        return np.ones(table.size)
    try:
        read_log_prior(table, weights, None)
    except PriorError as error:
        complaint = error.complaint.replace("so no outcome is possible", "so nothing was observed")
        raise PriorError(complaint, "count in weights") from None
    return table.flat(Evaluator(table)(column_or_node(weights, table.names))).astype(float)
