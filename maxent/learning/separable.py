"""Likelihoods of choices among outcomes, where some features may tell the chosen from the rest."""

from abc import abstractmethod
from contextlib import suppress
from typing import Any

import numpy as np

from maxent.api.solution import answer_of
from maxent.arrays import Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.core.program import Proposal
from maxent.errors import ConvergenceError, InfeasibleError
from maxent.learning.likelihood import Likelihood
from maxent.learning.penalties import Penalty

UNEVEN = 1e3  # the greatest count over the least
SATURATED = -15.0  # a log probability


class Separable(Likelihood):
    @abstractmethod
    def separating(self, counts: Array) -> list[Array]:
        """Directions along which single variables separate the observations."""

    def answer(self, backend: Backend, counts: Array, penalty: Penalty, start: Any) -> Answer:
        seen = counts > 0
        if (seen & (counts < counts.max() / UNEVEN)).any():
            answer = self._under_uneven_counts(backend, counts, penalty, start)
        else:
            answer = super().answer(backend, counts, penalty, start)
            # A search runs off along every feature at once, which names no culprit.
            if answer.faces and (leads := self.separating(counts)):
                answer = self._along(backend, leads)
        if answer.faces and not np.isfinite(self.log_probabilities(answer)[seen]).all():
            least = counts[seen].min() / counts.sum()
            raise ConvergenceError(
                "The data are separable but for observations whose weight is lost in rounding, "
                f"the least being {least:.1g} of the total. Drop those, or give l2."
            )
        return answer

    def _along(self, backend: Backend, leads: list[Array]) -> Answer:
        start: Any = Proposal(np.zeros(len(backend.layout.owners)), 0.0, leads=leads)
        return backend.solve("newton", start=start)

    def _under_uneven_counts(
        self, backend: Backend, counts: Array, penalty: Penalty, start: Any
    ) -> Answer:
        """What separates does not depend on the counts, and the tolerance hides a light row."""
        found = None
        with suppress(ConvergenceError, InfeasibleError):
            found = super().answer(backend, counts, penalty, start)
            logs = self.log_probabilities(found)
            if not found.faces and not (logs[logs > -np.inf] < SATURATED).any():
                return found
        faces = answer_of(self.solved(np.sign(counts), penalty)).faces
        return found if found and not faces else self._along(backend, [f.weights for f in faces])
