"""Maximum likelihood, which is maximum entropy with the sample means as targets."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from maxent.api.problem import solve
from maxent.api.solution import Solution, answer_of
from maxent.arrays import Array
from maxent.backends.listed.features import read_log_prior
from maxent.backends.recentring import recentring
from maxent.backends.scipy_priors import without_scipy
from maxent.backends.statement import Column, Prior, Support
from maxent.core.tolerances import FULL_PRECISION, ROOT_ROUNDING
from maxent.errors import ConvergenceError, InfeasibleError, NotAttainedError, ProblemError, shorten
from maxent.language.constraints import E, Feature, Relation, Statistic, as_node, column_or_node
from maxent.language.evaluate import Evaluator
from maxent.language.linear import naming
from maxent.language.polynomial import coefficients
from maxent.language.tree import names_in, show
from maxent.report.summary import Printable, Summary, cell, verdict_lines
from maxent.supports.columns import nearest_shown
from maxent.supports.conversion import read_support
from maxent.supports.finite import Product, Table
from maxent.supports.frames import Frame, as_pandas
from maxent.supports.ranges import Integers, Interval, Simplex
from maxent.supports.region import Region


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """A maximum-likelihood `solution`, with its `log_likelihood` and number of `observations`."""

    solution: Solution
    log_likelihood: float
    observations: float

    @property
    def degrees_of_freedom(self) -> int:
        """The number of features that no others imply."""
        return len(self.eta) - len(self.solution.redundant)

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """Of η: the inverse Fisher information."""
        free = np.isfinite(self.solution.eta_values)
        free[self.solution.redundant] = False
        covariance = np.full((len(free), len(free)), np.nan)
        information = self.observations * self.solution.covariance.to_numpy()[np.ix_(free, free)]
        scale = np.sqrt(np.outer(information.diagonal(), information.diagonal()))
        covariance[np.ix_(free, free)] = np.linalg.pinv(information / scale, FULL_PRECISION) / scale
        return pd.DataFrame(covariance, self.eta.index, self.eta.index)

    @property
    def eta(self) -> pd.Series:
        """The fitted natural parameters."""
        return self.solution.eta

    @property
    def standard_errors(self) -> pd.Series:
        """Of η. NaN for a feature that is redundant, or whose η is infinite."""
        return pd.Series(np.sqrt(np.diag(self.covariance)), self.eta.index, name="standard error")

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.degrees_of_freedom - 2 * self.log_likelihood

    @property
    def family(self) -> Any:
        """The named distribution that was fitted, or None."""
        return self.solution.family

    def to_frame(self) -> pd.DataFrame:
        """Each feature's sample mean, η and standard error."""
        means = self.solution.constraints["target"].rename("sample mean")
        return pd.concat([means, self.eta, self.standard_errors], axis=1).rename_axis("feature")

    def _summary(self) -> Summary:
        support = answer_of(self.solution).backend.support
        lines = [] if self.family is None else [str(self.family)]
        lines.append(f"log-likelihood {cell(self.log_likelihood)}, AIC {cell(self.aic)}")
        heading = f"Maximum likelihood from {cell(self.observations)} observations on {support}"
        lines += verdict_lines(answer_of(self.solution))
        return Summary(heading, lines, [self.to_frame().reset_index()])


def fit(
    data: ArrayLike | Frame | Mapping[str, ArrayLike],
    features: Feature | Sequence[Feature],
    *,
    support: Support,
    weights: Column = None,
    prior: Prior = None,
    log_prior: Prior = None,
) -> Fit:
    """Fit p(x) = h(x) exp(η·φ(x) − A(η)) to observations.

    Args:
        data: Values of x; for a product, a DataFrame or an array with a column a variable.
        features: φ, as one expression or callable, or a list of them.
        support: As for `solve`, but not a table.
        weights: How many times each row was observed: an array or a column's name.
        prior, log_prior: As for `solve`.

    Returns:
        A `Fit`.

    Raises:
        ProblemError: The input is malformed, or an observation is outside the support.
        NotAttainedError: The likelihood has no maximum in this family.

    Example:
        >>> maxent.fit([1, 2, 9], "x", support=maxent.Interval(0)).family
        Exponential(rate=0.25)
    """
    support, prior, log_prior = without_scipy(support, prior, log_prior)
    space = read_support(support)
    if not isinstance(space, Product | Region | Simplex):
        raise ProblemError("fit needs values, Integers, an Interval or a product as its support.")
    axes: Any = [Interval(0, 1)] * len(space.names) if isinstance(space, Simplex) else space.axes
    axes = axes if isinstance(space, Region) else dict(zip(space.names, axes, strict=True))
    table = _observations(data, list(axes), space.lone, weights)
    with naming("the weights"):
        logs = read_log_prior(table, weights, None)
    counts = np.ones(table.size) if logs is None else np.exp(logs)
    sample = Table(table.frame()[list(axes)].iloc[counts > 0], lone=space.lone)
    counts = counts[counts > 0]
    for name, axis in axes.items():
        _require_inside(sample, name, axis)
    features = list(features) if isinstance(features, list | tuple) else [features]
    features = [Statistic(column_or_node(feature, space.names)) for feature in features]
    constraints = [_matched(sample, feature, counts) for feature in features]
    try:
        solution = solve(space, constraints, prior=prior, log_prior=log_prior, method="newton")
    except (InfeasibleError, NotAttainedError, ConvergenceError) as error:
        _refuse_offset(sample, features)
        if isinstance(error, ConvergenceError):
            raise
        raise NotAttainedError(f"The likelihood has no maximum in this family. {error}") from None
    stored = answer_of(solution)
    exact = recentring(stored.backend)
    if not exact and abs(stored.eta) @ stored.targets.resolution(stored.means) > ROOT_ROUNDING:
        _refuse_offset(sample, features)
    logs = stored.distribution.log_density(sample.frame()["x"] if space.lone else sample.frame())
    if np.min(logs) == -np.inf:
        raise ProblemError(
            f"The prior is zero at the observation in {sample.describe(int(np.argmin(logs)))}."
        )
    return Fit(solution, float(counts @ logs), float(counts.sum()))


def _observations(data: Any, names: list[str], lone: bool, weights: Any) -> Table:
    data = pd.DataFrame(data) if isinstance(data, dict) else as_pandas(data)
    if not isinstance(data, pd.DataFrame):
        try:
            data = list(data) if isinstance(data, range | tuple) else data
            data = data.rename(names[0]) if isinstance(data, pd.Series) else data
            np.shape(data)[0]  # pandas would pad rows of unequal lengths
            data = pd.DataFrame(data, columns=names)
        except (ValueError, IndexError):
            raise ProblemError(f"The data need rows, with a value for each of {names}.") from None
    others = [name for name in data.columns if not (isinstance(weights, str) and name == weights)]
    if lone and "x" not in data.columns and len(others) == 1:
        data = data.rename(columns={others[0]: "x"})
    if not len(data):
        raise ProblemError("There are no observations.")
    table = Table(data.rename(columns=str))
    for name in names:
        table.position(name)
    return table


def _require_inside(sample: Table, name: str, axis: Any) -> None:
    column = sample.frame()[name]
    if isinstance(axis, Integers | Interval):
        x = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        inside = np.isfinite(x) & (x >= axis.lo) & (x <= axis.hi)
        inside &= isinstance(axis, Interval) | (x == np.round(x))
    else:
        inside = pd.Index(nearest_shown(pd.Index(axis), column.to_numpy())).isin(axis)
    if not inside.all():
        at = int(np.argmin(inside))
        raise ProblemError(
            f"{np.count_nonzero(~inside):,} of {len(inside):,} observations are missing or outside "
            f"the support {shorten(axis)}; the first is {name} = {column.iloc[at]}, in "
            f"{sample.describe(at)}. Widen the support, or drop them."
        )


def _refuse_offset(sample: Table, features: list[Any]) -> None:
    """Raw powers of data far from zero lose, in their means, the digits that fix the shape."""
    for name in sample.names if len(features) > 1 else ():
        x = sample.lookup(name)
        if isinstance(x, np.ndarray) and 0 < 100 * x.std() < abs(x.mean()):
            centre = round(float(x.mean()), int(-np.floor(np.log10(x.std()))))
            raise ProblemError(
                f"The values of {name} are too far from zero, beside their spread, for the means "
                f"of these features to keep enough digits. Write ({name} - {centre:.15g}) for it."
            )


def _matched(sample: Table, feature: Statistic, counts: Array) -> Relation:
    """A polynomial's mean is also worked out from central moments, which keep all their digits."""
    relation, names = E(feature) == _sample_mean(sample, feature, counts), names_in(feature.node)
    own = (
        coefficients(feature.node, min(names))
        if len(names) == 1 and names <= {*sample.names}
        else None
    )
    if not own or not isinstance(x := sample.lookup(min(names)), np.ndarray):
        return relation
    centre = float(np.median(x))
    central = [Fraction(np.average((x - centre) ** k, weights=counts)) for k in range(len(own))]
    terms = (
        own[k] * math.comb(k, j) * central[j] * Fraction(centre) ** (k - j)
        for k in range(len(own))
        for j in range(k + 1)
    )
    return replace(relation, exact=sum(terms, Fraction()))


def _sample_mean(sample: Table, feature: Any, counts: Array) -> float:
    node = as_node(feature)
    with naming(show(node)):
        values = sample.flat(Evaluator(sample)(node)).astype(float)
        if not np.isfinite(values).all():
            at = int(np.argmin(np.isfinite(values)))
            raise ProblemError(f"it is {values[at]} at the observation in {sample.describe(at)}.")
    return float(values[0] + np.average(values - values[0], weights=counts))
