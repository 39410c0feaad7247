"""A Program whose rows are the cells of a junction tree's tables, and not outcomes.

An outcome has one cell in each table, and its features and its log prior are their sums. p is then
the tables' marginals, which must agree wherever two tables share variables.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.core.junction import JunctionTree
from maxent.core.normalisers import Normaliser
from maxent.features.factored import Factored, Factors
from maxent.features.rows import Chunk, LocalRows


@dataclass(frozen=True, eq=False, kw_only=True)
class Consistent(Normaliser):
    """A total for each row of each table, as the tree's `consistency` has it."""

    tree: JunctionTree

    @classmethod
    def of(cls, tree: JunctionTree) -> "Consistent":
        return cls(totals=tree.roots, tree=tree)

    @property
    def is_simplex(self) -> bool:
        return False

    @property
    def is_conditional(self) -> bool:
        return False

    def log_ratios(self, eta: Array, level: Any, chunk: Chunk) -> Array:
        logs = self.tree.conditionals(chunk.log_weights(eta))[1]
        with np.errstate(all="ignore"):
            ratios = np.log(self.tree.marginals(np.exp(logs))) - chunk.log_h
        return np.where(chunk.log_h > -np.inf, ratios, 0.0)

    def best(self, scores: Array, chunk: Chunk) -> tuple[float, Array]:
        """The greatest total score of an outcome, and how far each cell falls short of it."""
        return self.tree.conditionals(np.where(chunk.log_h > -np.inf, scores, -np.inf), best=True)


class CliqueRows(LocalRows):
    """One chunk, in which a cell that no possible outcome has is excluded."""

    def __init__(self, tree: JunctionTree, whole: Chunk) -> None:
        if whole.log_h.min() == -np.inf:
            with np.errstate(invalid="ignore"):
                whole = whole.with_prior(np.where(tree.possible(whole.log_h), whole.log_h, -np.inf))
        super().__init__(whole)
        self.tree, self.is_small = tree, False

    @classmethod
    def of(cls, tree: JunctionTree, factors: Factors, log_prior: Array | None) -> "CliqueRows":
        cells = tree.cells_of(factors)
        logs = None if log_prior is None else cells.times(log_prior)
        return cls(tree, Chunk(Factored(cells, factors), logs))

    @cached_property
    def chunks(self) -> list[Chunk]:
        return [self.whole]

    def changed(self, change: Callable[[Chunk], Chunk]) -> "CliqueRows":
        return CliqueRows(self.tree, change(self.whole))

    def sample(self, count: int) -> LocalRows:
        return self

    @cached_property
    def extremes(self) -> tuple[Array, Array]:
        assert isinstance(self.pattern, Factored)
        return self.pattern.factors.extremes

    def _total(self, scores: Array, *, best: bool = False) -> float:
        with np.errstate(all="ignore"):
            scores = np.where(self.whole.log_h > -np.inf, scores, -np.inf)
            return self.tree.conditionals(scores, best=best)[0]

    @cached_property
    def least_log_prior(self) -> float:
        return -self._total(-self.whole.log_h, best=True)

    @cached_property
    def log_prior_total(self) -> float:
        return self._total(self.whole.log_h)

    @cached_property
    def allowed_count(self) -> int:
        """To about 13 digits."""
        return round(Decimal(self._total(np.zeros(self.count))).exp())
