"""Entropy balancing: weights under which a comparison group has the target group's moments."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import Problem
from maxent.api.solution import Solution
from maxent.arrays import NOISE_MARGIN, ROUNDOFF, Array
from maxent.backends.listed.features import read_log_prior
from maxent.backends.statement import Column, RatioBounds
from maxent.core.tolerances import DEFAULT_TOL, SHOWN_AS_ZERO
from maxent.errors import ProblemError, listing, suggestion
from maxent.features.dense import Dense
from maxent.language.constraints import E, Feature, column_or_node
from maxent.language.evaluate import Evaluator
from maxent.language.linear import naming
from maxent.language.tree import show_name
from maxent.language.values import Labels
from maxent.supports.finite import Table
from maxent.supports.levels import match_levels
from maxent.weighting.result import Weighted
from maxent.weighting.variance import Design, Estimate, numbers, regress

ESTIMANDS = ("ATT", "ATC", "ATE")
MOST_LEVELS = 1000
HIGHEST_MOMENT = 8


@dataclass(frozen=True, eq=False)
class Study:
    table: Table
    treated: Array
    start: Array
    features: Array  # a row a feature
    labels: list[str]
    estimand: str
    rounding: Array  # of each feature's values

    @property
    def arms(self) -> dict[str, Array]:
        return {"treated": self.treated, "control": ~self.treated}

    @property
    def reweighted(self) -> list[str]:
        return {"ATT": ["control"], "ATC": ["treated"]}.get(self.estimand, ["treated", "control"])

    @property
    def population(self) -> Array:
        """The rows that the effect is about."""
        return _population(self.treated, self.estimand)

    def means(self, weights: Array) -> Array:
        """Measured from one of the rows, so that a constant's mean is exactly that constant."""
        origin = self.features[:, weights.argmax()]
        return np.asarray(origin + (self.features - origin[:, None]) @ weights / weights.sum())

    @cached_property
    def spreads(self) -> Array:
        """The standard deviations that differences are measured in."""

        def variances(rows: Array) -> Array:
            shares = self.start * rows / (self.start @ rows)
            squares = (self.features - self.means(shares)[:, None]) ** 2 @ shares
            return np.asarray(squares / max(1 - shares @ shares, ROUNDOFF))

        pooled = (variances(self.treated) + variances(~self.treated)) / 2
        own = pooled if self.estimand == "ATE" else variances(self.population)
        return np.asarray(
            np.sqrt(np.where(own > SHOWN_AS_ZERO**2 * pooled, own, np.where(pooled > 0, pooled, 1)))
        )


def _population(treated: Array, estimand: str) -> Array:
    return np.asarray({"ATT": treated, "ATC": ~treated}.get(estimand, treated | True))


class Balancing(Weighted):
    """Each group's `weights` add up to its starting weights. The target group keeps its own."""

    def __init__(self, study: Study, solution: Solution, weights: Array) -> None:
        self.study, self.solution, self.notes = study, solution, []
        self.weights = pd.Series(weights, study.table.index, name="weight")
        treated = int(study.treated.sum())
        counts = f"{treated:,} treated and {len(weights) - treated:,} control rows"
        self.heading = f"Balanced {counts} for the {study.estimand}"

    @property
    def units(self) -> tuple[Array, None]:
        rows = np.any([self.study.arms[arm] for arm in self.study.reweighted], axis=0)
        return self.weights.to_numpy()[rows], None

    @cached_property
    def targets(self) -> pd.DataFrame:
        study, columns = self.study, {}
        columns["target"] = study.means(study.start * study.population)
        for arm in study.reweighted:
            prefix = f"{arm} " if study.estimand == "ATE" else ""
            columns[f"{prefix}before"] = study.means(study.start * study.arms[arm])
            columns[f"{prefix}after"] = study.means(self.weights.to_numpy() * study.arms[arm])
        return pd.DataFrame(columns, pd.Index(study.labels, name="quantity"))

    @cached_property
    def imbalance(self) -> pd.DataFrame:
        """Treated minus control means, over the standard deviation."""
        study = self.study
        differences = {
            when: (study.means(w * study.treated) - study.means(w * ~study.treated)) / study.spreads
            for when, w in (("before", study.start), ("after", self.weights.to_numpy()))
        }
        return pd.DataFrame(differences, self.targets.index)

    def effect(self, outcome: Feature, *, cluster: Column = None) -> Estimate:
        """The difference in weighted means. Its standard error allows for fitting the weights."""
        study, weights = self.study, self.weights.to_numpy()
        values = numbers(study.table, outcome)
        target = study.start * study.population / (study.start @ study.population)
        centred = Dense((study.features - study.means(target)[:, None]).T)
        binds = self.solution.constraints["binds"].to_numpy()
        effect, influence = 0.0, np.zeros(len(values))
        for sign, (arm, rows) in zip((1, -1), study.arms.items(), strict=True):
            shares, used = weights * rows / (weights @ rows), np.zeros(centred.width, dtype=bool)
            if arm in study.reweighted:
                used = binds[study.reweighted.index(arm) * centred.width :][: centred.width]
            slopes, residuals = regress(centred, shares, values, used)
            effect += sign * float(shares @ values)
            influence += sign * (shares * residuals + target * centred.times(slopes))
        design = Design(study.table, cluster, None, None)
        if min(len(np.unique(design.unit[rows])) for rows in study.arms.values()) < 2:
            raise ProblemError("A standard error needs at least two clusters in each group.")
        return Estimate(effect, design.standard_error(influence))


def balance(
    frame: pd.DataFrame,
    treatment: Feature,
    covariates: str | Iterable[Any],
    *,
    estimand: str = "ATT",
    moments: int | Mapping[Any, int] = 1,
    tolerance: float | Mapping[Any, float] = 0.0,
    weights: Column = None,
    ratio_bounds: RatioBounds = None,
    treated: Hashable = None,
    tol: float = DEFAULT_TOL,
) -> Balancing:
    """Entropy balancing.

    Args:
        frame: A row a unit.
        treatment: A column, or a condition, with two values.
        covariates: Columns or expressions. Text and categorical columns are balanced by level.
        estimand: "ATT", "ATC" or "ATE".
        moments: The highest moment of numeric covariates to balance; one number, or by covariate.
        tolerance: The standardised difference allowed; one number, or by covariate.
        weights: Base weights, as a column's name or an array.
        ratio_bounds: (lo, hi) on each weight over its base weight.
        treated: The value that means treated, unless it is 1, True, "yes" or "treated".
        tol: As for `solve`.

    Returns:
        A `Balancing`, whose `weights` go with the rows.

    Raises:
        ProblemError: The input is malformed, or past a limit.
        InfeasibleError: The groups do not overlap enough; it names the covariates.

    Example:
        >>> study = pandas.DataFrame({"treated": [1, 0, 0], "age": [30, 20, 60]})
        >>> maxent.balance(study, "treated", ["age"]).weights.round(6).tolist()
        [1.0, 1.5, 0.5]
    """
    if not isinstance(frame, pd.DataFrame) or not len(frame):
        raise ProblemError("balance needs a pandas DataFrame with some rows.")
    if str(estimand).upper() not in ESTIMANDS:
        raise ProblemError(f"There is no estimand {estimand!r}. {suggestion(estimand, ESTIMANDS)}")
    table, estimand = Table(frame), estimand.upper()
    is_treated = _treated_rows(table, treatment, treated)
    with naming("the weights"):
        logs = read_log_prior(table, weights, None)
    start = np.ones(table.size) if logs is None else np.exp(logs)
    if not (start @ is_treated > 0 and start @ ~is_treated > 0):
        raise ProblemError("Both groups need some positive base weight.")
    covariates = list(covariates) if pd.api.types.is_list_like(covariates) else [covariates]
    population = start * _population(is_treated, estimand)
    columns: dict[str, tuple[Array, float, float]] = {}
    for name in covariates:
        highest = _setting(moments, name, covariates, 1)
        room = _setting(tolerance, name, covariates, 0.0)
        if highest not in range(1, HIGHEST_MOMENT + 1) or not 0 <= room < np.inf:
            raise ProblemError(f"moments runs from 1 to {HIGHEST_MOMENT}, and tolerance from 0 up.")
        for label, (values, error) in _features(table, name, int(highest), population).items():
            columns[label] = values, error, room
    if not columns:
        raise ProblemError("There are no covariates to balance.")
    features, rounding, rooms = (np.array(part) for part in zip(*columns.values(), strict=True))
    study = Study(table, is_treated, start, features, list(columns), estimand, rounding)
    rows, constraints = _constraints(study, rooms)
    problem = Problem(frame.iloc[rows], constraints, prior=start[rows], ratio_bounds=ratio_bounds)
    solution = problem.solve("newton", tol)
    balanced = start.copy()
    balanced[rows] = solution.p * start[rows].sum()
    return Balancing(study, solution, balanced)


def _constraints(study: Study, tolerances: Array) -> tuple[Array, list[Any]]:
    """The rows to weight, and what they must meet."""
    targets = study.means(study.start * study.population)
    rooms = tolerances * study.spreads if tolerances.any() else tolerances
    if study.estimand != "ATE":
        rows = np.flatnonzero(~study.population)
        values, index = study.features[:, rows].T, study.table.index[rows]
        features = pd.DataFrame(values, index, study.labels, copy=False)
        within = E(features).between(targets - rooms, targets + rooms)
        return rows, [replace(within, rounding=study.rounding)]
    constraints = []
    for arm, members in study.arms.items():
        share = study.start @ members / study.start.sum()
        gaps = ((study.features - targets[:, None]) * members / share).T
        labels = [f"({f}) - {b:.6g} | {arm}" for f, b in zip(study.labels, targets, strict=True)]
        features = pd.DataFrame(gaps, study.table.index, labels, copy=False)
        within = E(features).between(-rooms / 2, rooms / 2)
        constraints.append(replace(within, rounding=study.rounding / share))
    treated = pd.Series(study.treated, study.table.index, name="treated")
    constraints.append(E(treated) == study.start @ study.treated / study.start.sum())
    return np.arange(study.table.size), constraints


def _setting(setting: Any, name: Any, covariates: list[Any], default: float) -> float:
    if isinstance(setting, Mapping):
        for stray in (key for key in setting if key not in covariates):
            raise ProblemError(f"{stray!r} is not a covariate. {suggestion(stray, covariates)}")
        setting = setting.get(name, default)
    try:
        return float(setting)
    except (TypeError, ValueError):
        raise ProblemError(f"moments and tolerance take numbers, not {setting!r}.") from None


def _levels(table: Table, name: Any) -> tuple[Array, list[Any]]:
    """A column's codes, over the levels that some row has."""
    labels = table.labels(name)
    if labels.codes.min() < 0:
        raise ProblemError(
            f"{name} is missing in {np.count_nonzero(labels.codes < 0):,} of {table.size:,} rows. "
            "Fill them in, give them a level of their own, or drop those rows first."
        )
    present = np.bincount(labels.codes, minlength=len(labels.levels)) > 0
    return (np.cumsum(present) - 1)[labels.codes], labels.levels[present].tolist()


def _treated_rows(table: Table, treatment: Any, treated: Any) -> Array:
    if np.isscalar(treatment) and str(treatment) in table.names:
        codes, levels = _levels(table, treatment)
    else:
        values, codes = np.unique(numbers(table, treatment), return_inverse=True)
        levels = values.tolist()
    codes, levels = _merged(codes, levels)
    if len(levels) != 2:
        raise ProblemError(
            f"The treatment must take two values, but takes {listing(map(repr, levels))}."
        )
    pairs: list[tuple[Any, Any]] = [(0, 1), ("false", "true"), ("no", "yes")]
    pairs += [("control", "treated"), ("control", "treatment")]
    for pair in pairs if treated is None else [(object(), treated)]:
        matches = match_levels("the treatment", levels, pair)
        if (matches == 1).sum() == 1 and (treated is not None or matches.min() == 0):
            return np.asarray(matches[codes] == 1)
    raise ProblemError(
        f"Say which of {levels[0]!r} and {levels[1]!r} means treated, with treated=..."
    )


def _merged(codes: Array, levels: list[Any]) -> tuple[Array, list[Any]]:
    """With labels that differ only in case or stray spaces taken as one."""
    keys = [" ".join(v.split()).casefold() if isinstance(v, str) else v for v in levels]
    groups = pd.factorize(pd.Series(keys, dtype=object))[0]
    first = [levels[at] for at in np.unique(groups, return_index=True)[1]]
    return groups[codes], [level.strip() if isinstance(level, str) else level for level in first]


def _features(
    table: Table, name: Any, highest: int, population: Array
) -> dict[str, tuple[Array, float]]:
    """The values of a covariate's features, each with their usual rounding."""
    is_column = str(name) in table.names
    shown = show_name(name) if is_column else str(name)
    if is_column and isinstance(table.lookup(str(name)), Labels):
        if table.labels(name).levels.dtype.kind in "Mm":
            raise ProblemError(
                f"{name} holds dates. Turn them into numbers, or into text for levels."
            )
        codes, levels = _merged(*_levels(table, name))
        if len(levels) > MOST_LEVELS:
            raise ProblemError(f"{name} has {len(levels):,} levels; the limit is {MOST_LEVELS:,}.")
        return {f"{shown} == {v!r}": ((codes == at) * 1.0, 0.0) for at, v in enumerate(levels)}
    values = numbers(table, name)
    carried = Evaluator(table).rounded(column_or_node(name, table.names))[1]
    rounding = float(carried.relative * abs(values).mean() + np.mean(carried.of(0.0)))
    if np.ptp(values) <= 2 * NOISE_MARGIN * rounding:
        values = np.full(len(values), np.median(values))
    features = {shown: (values, rounding)}
    if highest > 1 and ((values != values.min()) & (values != values.max())).any():
        centre = float(f"{np.average(values, weights=population):.3g}")
        if abs(centre) > 30 * values.std():
            centre = float(np.average(values, weights=population))
        for power in range(2, highest + 1):
            slope = power * float(np.mean(abs(values - centre))) ** (power - 1)
            label = f"({shown} - {centre:.12g})^{power}"
            features[label] = (values - centre) ** power, slope * rounding
    return features
