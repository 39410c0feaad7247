"""Standard errors of functionals: by linearisation under a design, or from replicates."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from maxent.arrays import Array
from maxent.weighting.design import Design
from maxent.weighting.estimates import Estimate
from maxent.weighting.functionals import Functional
from maxent.weighting.replicates import Replicates

ONE_CLUSTER = (
    "A mean over rows that all lie in one cluster, or over one row, has no standard error."
)
NOBODY = "A mean over rows that have no weight has no value."
HELD_ENTRIES = 20_000_000  # of functionals, while the replicates pass over them


class Error(NamedTuple):
    standard_error: float
    degrees_of_freedom: float
    notes: Sequence[str] = ()


class Variance(ABC):
    design: Design | None

    @abstractmethod
    def errors(self, functionals: Sequence[Functional]) -> list[Error]: ...

    def error(self, functional: Functional) -> tuple[float, float]:
        return self.errors([functional])[0][:2]

    def estimates(self, functionals: Iterable[Functional]) -> list[Estimate]:
        found: list[Estimate] = []
        held, entries = list[Functional](), 0
        with np.errstate(all="ignore"):
            for functional in functionals:
                held.append(functional)
                if (entries := entries + functional.columns.size) > HELD_ENTRIES:
                    found += map(self._estimate, held, self.errors(held))
                    held, entries = [], 0
            return [*found, *map(self._estimate, held, self.errors(held) if held else ())]

    def _estimate(self, functional: Functional, error: Error) -> Estimate:
        means = functional.averaged
        if not all(map(len, means)):
            error = Error(np.nan, error.degrees_of_freedom, [NOBODY])
        elif self.design and not all(map(self.design.can_vary, means)):
            error = Error(np.nan, error.degrees_of_freedom, [ONE_CLUSTER])
        estimate = Estimate(functional.value, error.standard_error)
        estimate.degrees_of_freedom, estimate.notes = error[1:]
        used = means[0] if len(means) == 1 else np.unique(np.concatenate([[], *means]))
        estimate.n = len(used) if means else int(np.count_nonzero(functional.weights))
        if np.isfinite(error.standard_error):
            estimate.scale = functional.scale
        return estimate


@dataclass(frozen=True, eq=False)
class Linearised(Variance):
    """`influence` turns a derivative in each weight into each row's part in the error.

    It also gives the variance that comes from outside the sample, with its degrees of freedom.
    """

    design: Design
    influence: Callable[[Array], tuple[Array, Sequence[tuple[float, float]]]]

    def errors(self, functionals: Sequence[Functional]) -> list[Error]:
        return [self._error(functional) for functional in functionals]

    def _error(self, functional: Functional) -> Error:
        slopes = np.zeros(self.design.table.size)
        slopes[functional.rows] = functional.slopes
        influence, others = self.influence(slopes)
        deviations = self.design.deviations(influence)
        own = float(deviations @ deviations), self.design.degrees_of_freedom
        return _pooled([own, *others])


@dataclass(frozen=True, eq=False)
class Replicated(Variance):
    design: Design | None
    replicates: Replicates

    def errors(self, functionals: Sequence[Functional]) -> list[Error]:
        blocks = [
            [f.of_sums(f.columns @ _of_rows(weights, f.rows)) for f in functionals]
            for weights in self.replicates.blocks()
        ]
        return [self._error(np.concatenate(values)) for values in zip(*blocks, strict=True)] or [
            Error(0.0, 1)
        ] * len(functionals)

    def _error(self, values: Array) -> Error:
        replicates, kept = self.replicates, np.isfinite(values)
        notes, scale = replicates.notes, replicates.scale.to_numpy()
        if not kept.all():
            lost = f"{np.count_nonzero(~kept):,} of {len(kept):,} replicates gave no value"
            notes = [*notes, f"{lost}. They were left out, and the rest scaled up."]
            scale = scale * scale.sum() / scale[kept].sum()
        squares = scale * np.where(kept, values - values[kept].sum() / kept.sum(), 0.0) ** 2
        parts = [(float(squares[span].sum()), degrees) for span, degrees in replicates.sources]
        error = _pooled(parts)._replace(notes=notes)
        return error if kept.sum() > 1 else error._replace(standard_error=np.nan)


def _of_rows(weights: Array, rows: Array) -> Array:
    return weights if len(rows) == len(weights) else weights[rows]


def _pooled(parts: Sequence[tuple[float, float]]) -> Error:
    """Of independent variances, with Satterthwaite's degrees of freedom."""
    variances, degrees = np.transpose(parts)
    shares = variances / variances.sum()
    pooled = 1 / (shares**2 / degrees).sum() if len(parts) > 1 and variances.any() else degrees[0]
    return Error(float(np.sqrt(variances.sum())), float(pooled))
