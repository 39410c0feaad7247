"""Standard errors under a sampling design: clusters within strata, with or without replacement."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import ROUNDOFF, Array
from maxent.core.tolerances import SOLVE_ROUNDING
from maxent.errors import ProblemError, listing
from maxent.features.block import Block
from maxent.language.constraints import column_or_node
from maxent.language.evaluate import Evaluator
from maxent.language.linear import naming
from maxent.supports.finite import Table

WIDEST_REGRESSION = 5000


class Estimate(NamedTuple):
    """A `value` and its `standard_error`."""

    value: float
    standard_error: float

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """A normal confidence interval."""
        if not 0 < level < 1:
            raise ProblemError(f"The level lies between 0 and 1, as in 0.95, not {level}.")
        reach = float(scipy.special.ndtri(0.5 + level / 2)) * self.standard_error
        return self.value - reach, self.value + reach

    def __repr__(self) -> str:
        return f"{self.value:,.7g} (standard error {self.standard_error:,.6g})"


def numbers(table: Table, what: Any) -> Array:
    """A column, an expression or an array, with a number in every row."""
    node = column_or_node(what, table.names)
    name = str(what) if np.isscalar(what) else getattr(what, "name", None) or "the array"
    with naming(name):
        values = table.flat(Evaluator(table)(node)).astype(float)
    if not np.isfinite(values).all():
        missing = ~np.isfinite(values)
        raise ProblemError(
            f"{name} is missing or infinite in {missing.sum():,} of {len(values):,} rows, first in "
            f"{table.describe(int(missing.argmax()))}. Fill them in, or drop those rows first."
        )
    return values


def _groups(table: Table, what: Any) -> tuple[Array, pd.Index]:
    column = table.column(table.position(what)) if np.isscalar(what) else table.aligned(what)
    codes, levels = pd.factorize(pd.Series(column))
    if len(codes) != table.size or codes.min() < 0:
        raise ProblemError("Clusters and strata need one column, with a label in every row.")
    return codes, levels


class Design:
    """`fpc` is the number of clusters in each row's stratum of the population."""

    def __init__(self, table: Table, cluster: Any, strata: Any, fpc: Any) -> None:
        rows = np.arange(table.size)
        self.stratum: Array
        single = rows * 0, pd.Index(["all"])
        self.stratum, names = single if strata is None else _groups(table, strata)
        if cluster is None:
            self.unit, first = rows, rows
        else:
            nested = self.stratum * table.size + _groups(table, cluster)[0]
            _, first, self.unit = np.unique(nested, return_index=True, return_inverse=True)
        self.unit_stratum = self.stratum[first]
        self.sampled = np.bincount(self.unit_stratum)
        self.unsampled = np.ones(len(self.sampled))
        if fpc is not None:
            sizes, population = numbers(table, fpc), np.zeros(len(self.sampled))
            population[self.stratum] = sizes
            if (population[self.stratum] != sizes).any() or (population < self.sampled).any():
                raise ProblemError(
                    "fpc is the number of clusters (or rows) in the population: the same "
                    "throughout a stratum, and no smaller than the number sampled."
                )
            self.unsampled = 1 - self.sampled / population
        if (lonely := (self.sampled == 1) & (self.unsampled > 0)).any():
            raise ProblemError(
                f"These strata have one cluster, so no variance: {listing(names[lonely])}. Merge "
                "each with a neighbour."
            )

    def standard_error(self, influence: Array) -> float:
        """Of the sum of each row's influence."""
        totals: Array = np.bincount(self.unit, influence)
        totals = totals - (np.bincount(self.unit_stratum, totals) / self.sampled)[self.unit_stratum]
        factors = self.unsampled * self.sampled / np.maximum(self.sampled - 1, 1)
        return float(np.sqrt(factors[self.unit_stratum] @ totals**2))

    def jackknife(self, weights: Array) -> Iterator[tuple[float, Array]]:
        """For each cluster left out: its factor in the variance, and the weights."""
        for unit, stratum in enumerate(self.unit_stratum):
            count = self.sampled[stratum]
            if self.unsampled[stratum] > 0:
                raised = np.where(self.stratum == stratum, count / (count - 1), 1.0)
                factor = self.unsampled[stratum] * (count - 1) / count
                yield factor, weights * raised * (self.unit != unit)


def regress(features: Block, weights: Array, outcome: Array, used: Array) -> tuple[Array, Array]:
    """Weighted least squares on a constant and the `used` features: slopes, and residuals."""
    if features.width > WIDEST_REGRESSION:
        raise ProblemError(f"Standard errors are limited to {WIDEST_REGRESSION:,} targets.")
    weights = weights / weights.sum()
    means = features.transposed_times(weights)
    second = features.gram(weights)
    covariance = second - np.outer(means, means)
    used = used & (covariance.diagonal() > ROUNDOFF * second.diagonal())
    scale = np.sqrt(covariance.diagonal()[used])
    centred = outcome - weights @ outcome
    slopes = np.zeros(features.width)
    correlations = covariance[np.ix_(used, used)] / np.outer(scale, scale)
    crossed = features.transposed_times(weights * centred)[used] / scale
    slopes[used] = np.linalg.lstsq(correlations, crossed, rcond=SOLVE_ROUNDING)[0] / scale
    return slopes, centred - features.times(slopes) + means @ slopes


def replicate_error(estimates: Array, scale: Any) -> float:
    factors = np.asarray(scale)
    usable = factors.dtype.kind in "iuf" and factors.shape in ((), estimates.shape)
    if len(estimates) < 2 or not (usable and (factors > 0).all() and np.isfinite(factors).all()):
        raise ProblemError(
            "With R replicates, two or more, give scale as one positive number or one for each: "
            "(R - 1)/R for a jackknife, 1/(R - 1) for a bootstrap, 1/R for balanced half-samples."
        )
    return float(np.sqrt(np.sum(factors * (estimates - estimates.mean()) ** 2)))
