"""Survey weights that meet known margins, means and totals."""

import numbers as number_types
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import Problem, backend_of, problem_of
from maxent.api.solution import Solution, answer_of
from maxent.arrays import Array
from maxent.backends.statement import Column, RatioBounds
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import InfeasibleError, MaxEntError, ProblemError, suggestion
from maxent.language.constraints import (
    E,
    Feature,
    Margin,
    Shares,
    Statistic,
    column_or_node,
    margin,
)
from maxent.supports.conversion import is_partitioned, read_support
from maxent.supports.finite import Table
from maxent.supports.levels import SAME_TOTAL, are_shares
from maxent.supports.partitions import Partitions
from maxent.weighting.result import Weighted, scaled_targets, share_imbalance
from maxent.weighting.totals import common_total
from maxent.weighting.variance import Design, Estimate, numbers, regress, replicate_error

MOST_JACKKNIFE_CLUSTERS = 5000
ERROR_METHODS = ("linearisation", "jackknife")


class Raking(Weighted):
    """The `weights` add up to `population`, and include the design weights."""

    def __init__(self, solution: Solution, population: float, scales: Array, notes: list[str]):
        self.solution, self.population, self.notes = solution, population, notes
        self._backend = answer_of(solution).backend
        self._scales = scales  # from a share or mean to each target as it was stated

    @property
    def heading(self) -> str:  # type: ignore[override]
        return f"Raked {self._backend.support} to a total of {self.population:,.10g}"

    @cached_property
    def weights(self) -> Any:
        """A Series on the frame's index; a lazy one for a Dask frame."""
        weights = self.solution.p * self.population
        if is_partitioned(weights):
            return weights.rename("weight")
        return pd.Series(weights, self._table.index, name="weight", copy=False)

    @property
    def _table(self) -> Table:
        support = self._backend.support
        if not isinstance(support, Table):
            raise ProblemError("Estimates with standard errors need a table in memory.")
        return support

    @cached_property
    def units(self) -> tuple[Array, Array | None]:
        if not is_partitioned(self.weights):
            return self.weights.to_numpy(), None
        weights, counts = answer_of(self.solution).distribution.histogram()  # type: ignore[attr-defined]
        return weights * self.population, counts

    @property
    def design_effect(self) -> float:
        return self.count / self.solution.ess

    @cached_property
    def targets(self) -> pd.DataFrame:
        return scaled_targets(self.solution, self._scales[:, None])

    @cached_property
    def imbalance(self) -> pd.DataFrame:
        return share_imbalance(self.solution)

    def replicate(self, starting_weights: Any) -> pd.DataFrame:
        """Rake each column of replicate weights to the same targets.

        `starting_weights` is a list of column names, a DataFrame, or an array like one.
        """
        table = self._table
        if starting_weights is None or np.isscalar(starting_weights) or not len(starting_weights):
            raise ProblemError("Give the replicates as a list of columns, a DataFrame or an array.")
        if isinstance(starting_weights, list | tuple) and all(map(np.isscalar, starting_weights)):
            columns = {name: numbers(table, name) for name in starting_weights}
        else:
            columns = dict(pd.DataFrame(table.aligned(starting_weights)).items())
        raked = self._raked_again((name, np.asarray(start)) for name, start in columns.items())
        return pd.DataFrame(dict(zip(columns, raked, strict=True)), table.index)

    def _raked_again(self, starts: Iterable[tuple[Any, Array]]) -> Iterable[Array]:
        statement = self._backend.statement
        for name, start in starts:
            try:
                again = problem_of(replace(statement, prior=start))
                yield again.solve("newton", self.certificate.tol).p * self.population
            except MaxEntError as error:
                error.place = f"In replicate {name}: "
                raise

    def mean(self, outcome: Feature, **design: Any) -> Estimate:
        """The weighted mean. It takes the same arguments as `total`."""
        return Estimate(*(figure / self.population for figure in self.total(outcome, **design)))

    def total(
        self,
        outcome: Feature,
        *,
        cluster: Column = None,
        strata: Column = None,
        fpc: Column = None,
        method: str = "linearisation",
        replicates: Any = None,
        scale: Any = None,
    ) -> Estimate:
        """The weighted total, with a standard error that allows for the calibration.

        Args:
            outcome: A column, an expression or an array.
            cluster: The column of primary sampling units.
            strata: The column of strata.
            fpc: The number of clusters in the population (of each stratum), or its column.
            method: "linearisation", or "jackknife" to leave out each cluster and rake again.
            replicates: Your own replicate starting weights, as `replicate` takes them.
            scale: For `replicates`, the factor on each one's squared deviation from their mean.
        """
        if method not in ERROR_METHODS:
            raise ProblemError(
                f"There is no method {method!r}. {suggestion(method, ERROR_METHODS)}"
            )
        values, weights = numbers(self._table, outcome), self.weights.to_numpy()
        if replicates is not None or scale is not None:
            if any(option is not None for option in (cluster, strata, fpc)):
                raise ProblemError(
                    "Replicates carry the design, so leave out cluster, strata and fpc."
                )
            totals = values @ self.replicate(replicates).to_numpy()
            return Estimate(float(weights @ values), replicate_error(totals, scale))
        design = Design(self._table, cluster, strata, fpc)
        program = self._backend.posed()
        start = np.exp(program.local.log_h - program.local.log_h.max())
        if method == "linearisation":
            every = np.ones(program.rows.width, dtype=bool)
            _, residuals = regress(program.local.features, start * (weights > 0), values, every)
            return Estimate(float(weights @ values), design.standard_error(weights * residuals))
        if len(design.unit_stratum) > MOST_JACKKNIFE_CLUSTERS:
            raise ProblemError(f"The jackknife is limited to {MOST_JACKKNIFE_CLUSTERS:,} clusters.")
        pairs = [
            (share, values @ next(iter(self._raked_again([(at + 1, left)]))))
            for at, (share, left) in enumerate(design.jackknife(start))
        ]
        shares, totals = np.array(pairs).reshape(-1, 2).T
        return Estimate(float(weights @ values), replicate_error(totals, shares) if pairs else 0.0)


def rake(
    frame: pd.DataFrame | str | os.PathLike[str],
    margins: Mapping[Any, Shares] | Sequence[Margin] | Margin,
    *,
    weights: Column = None,
    ratio_bounds: RatioBounds = None,
    means: Mapping[Any, float] | None = None,
    totals: Mapping[Any, float] | None = None,
    tol: float = DEFAULT_TOL,
) -> Raking:
    """The weights closest to the starting weights that meet the targets.

    They add up to the population total when a margin is given as counts, and otherwise to the
    sum of the starting weights.

    Args:
        frame: The sample: a DataFrame, a Dask DataFrame, or a folder of Parquet files.
        margins: For each column, or tuple of crossed columns, its shares or counts by level.
        weights: Design weights, as a column's name or an array. Without them, each row has 1.
        ratio_bounds: (lo, hi) on each weight over its starting weight, once the starting
            weights are scaled to the same total.
        means: Population means of numeric columns.
        totals: Population totals of numeric columns.
        tol: As for `solve`.

    Returns:
        A `Raking`, whose `weights` go with the rows.

    Raises:
        ProblemError: The input is malformed, or the margins and the data disagree on levels.
        InfeasibleError: No weights meet the targets; it names the conflict.

    Example:
        >>> sample = pandas.DataFrame({"sex": ["F", "F", "M"]})
        >>> maxent.rake(sample, {"sex": {"F": 50, "M": 50}}).weights.round(6).tolist()
        [25.0, 25.0, 50.0]
    """
    if isinstance(frame, str | os.PathLike) and not os.path.isdir(frame):
        raise ProblemError(
            f"{frame} is not a folder. Read a file with pandas, or use `maxent rake`."
        )
    support = read_support(frame)
    if not isinstance(support, Table | Partitions) or support.lone:
        raise ProblemError(f"rake needs a DataFrame, not {type(frame).__name__}.")
    stated = _margins(margins)
    shares = [are_shares(item) for item in stated]
    counts = [item for item, is_share in zip(stated, shares, strict=True) if not is_share]
    notes = [
        f"The shares for {item.name} add up to {item.total:.6g}, and were scaled to 1."
        for item, is_share in zip(stated, shares, strict=True)
        if is_share and abs(item.total - 1) > SAME_TOTAL
    ]
    size_assumed = totals is not None and len(totals) and not counts
    build = partial(Problem, support, prior=weights, ratio_bounds=ratio_bounds)
    problem = build() if size_assumed else None
    population, more = common_total(counts) if counts else (_starting_total(problem), [])
    scales = [
        np.full(len(m.amounts), 1.0 if s else population)
        for m, s in zip(stated, shares, strict=True)
    ]
    constraints: list[Any] = list(stated)
    for targets, scale in ((means, 1.0), (totals, population)):
        for name, target in () if targets is None else targets.items():
            if not isinstance(target, number_types.Real):
                raise ProblemError(f"The mean or total of {name} must be a number, not {target!r}.")
            node = column_or_node(str(name), support.names)
            constraints.append(E(Statistic(node)) == float(target) / scale)
            scales.append(np.array([scale]))
    problem = build(constraints)
    try:
        solution = problem.solve("newton", tol)
    except InfeasibleError as error:
        if size_assumed:
            error.remark = (
                f" With no margin in counts, totals are taken over a population of "
                f"{population:,.10g}, the sum of the starting weights."
            )
        raise
    if not counts:
        population = _starting_total(problem)
    return Raking(solution, population, np.concatenate([[], *scales]), notes + more)


def _starting_total(problem: Problem | None) -> float:
    if problem is None:
        return np.nan
    total = np.exp(backend_of(problem).log_prior_total)
    return float(f"{total:.14g}")  # undo the logarithm's rounding


def _margins(margins: Any) -> list[Margin]:
    if isinstance(margins, Margin):
        return [margins]
    if isinstance(margins, Mapping):
        for name, targets in margins.items():
            if isinstance(targets, number_types.Real):
                raise ProblemError(
                    f"The target for {name} is one number. Pass it as means={{{name!r}: "
                    f"{targets}}} or in totals; a margin maps each level to a share or a count."
                )
        return [margin(columns, targets) for columns, targets in margins.items()]
    if isinstance(margins, list | tuple) and all(isinstance(item, Margin) for item in margins):
        return list(margins)
    raise ProblemError('margins maps each column to its targets: {"sex": {"F": 0.51, "M": 0.49}}.')
