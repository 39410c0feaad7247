"""Many problems that differ only in their targets."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from maxent.api.problem import Problem, backend_of, check_settings
from maxent.api.solution import Solution
from maxent.arrays import Array
from maxent.backends.listed.batch import RESIDUALS, from_medians, solve_together
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.region.backend import QuadratureBackend
from maxent.backends.region.batch import solve_on_shared_nodes
from maxent.backends.statement import Prior, Support
from maxent.certify.gate import batch_probabilities
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import MaxEntError, ProblemError, listing, status_of
from maxent.language.constraints import E, Feature, Statistic
from maxent.report.summary import Printable, Summary
from maxent.supports.callables import as_numbers
from maxent.supports.frames import as_pandas


class Solutions(Printable):
    """What `solve_many` returns: a row for each problem. `solutions[i]` is a full `Solution`."""

    def __init__(
        self, problem: Problem, features: list[Statistic], targets: pd.DataFrame, tol: float
    ) -> None:
        self._problem, self._features, self._tol = problem, features, tol
        self._targets, self._index = targets.to_numpy(), targets.index
        backend, width = backend_of(problem), targets.shape[1]
        found = np.full((len(targets), width + 1 + len(RESIDUALS)), np.nan)
        if isinstance(backend, MemoryBackend):
            solve_together(backend, self._targets, tol, found)
        elif isinstance(backend, QuadratureBackend):
            solve_on_shared_nodes(backend, self._targets, tol, found)
        self._alone: dict[int, Solution] = {}
        self._errors: dict[int, MaxEntError] = {}
        for row in np.flatnonzero(np.isnan(found[:, width])).tolist():
            try:
                alone = self._alone[row] = self[row]
            except MaxEntError as error:
                self._errors[row] = error.with_traceback(None)
                continue
            residuals = (getattr(alone.certificate, name) for name in RESIDUALS)
            found[row] = *alone.eta_values, alone.log_partition, *residuals
        self._eta = found[:, :width]
        self._levels = found[:, width]
        self._residuals = found[:, width + 1 :]

    @property
    def errors(self) -> dict[int, MaxEntError]:
        """The error of each problem that failed, by position. Its figures are NaN."""
        return self._errors

    @cached_property
    def eta(self) -> pd.DataFrame:
        """The natural parameters, a column a feature."""
        return pd.DataFrame(self._eta, self._index, backend_of(self._problem).layout.labels)

    @property
    def log_partition(self) -> pd.Series:
        """A(η)."""
        return pd.Series(self._levels, self._index, name="log_partition")

    @cached_property
    def status(self) -> pd.Series:
        """`optimal`, `boundary`, or the kind of failure."""
        statuses = np.full(len(self), "optimal", dtype=object)
        statuses[list(self._alone)] = [solution.status for solution in self._alone.values()]
        statuses[list(self.errors)] = [status_of(error) for error in self.errors.values()]
        return pd.Series(statuses, self._index, name="status")

    @property
    def certificates(self) -> pd.DataFrame:
        """Each problem's checked residuals."""
        return pd.DataFrame(self._residuals, self._index, RESIDUALS)

    @cached_property
    def p(self) -> Array:
        """For a finite support: a row a problem and a column an outcome."""
        backend = backend_of(self._problem)
        if not isinstance(backend, MemoryBackend):
            raise ProblemError("These outcomes cannot be listed. Take one answer, and use its pdf.")
        with np.errstate(all="ignore"):
            outcomes = from_medians(backend.program)[0]
            p = batch_probabilities(outcomes.features.dense(), outcomes.log_h, self._eta)[0]
        for row, solution in self._alone.items():
            p[row] = solution.p
        return p

    def __len__(self) -> int:
        return len(self._targets)

    def __getitem__(self, position: int) -> Solution:
        if not isinstance(position, int | np.integer):
            raise ProblemError(f"Take one problem by its position, not by {position!r}.")
        targets = self._targets[position]
        several = backend_of(self._problem).layout.groups[0].width is None
        pairs = zip(self._features, targets.tolist() if several else [targets], strict=True)
        return self._problem.with_constraints([f == b for f, b in pairs]).solve("newton", self._tol)

    def _summary(self) -> Summary:
        counts = ", ".join(f"{n:,} {status}" for status, n in self.status.value_counts().items())
        table = pd.concat([self.status, self.eta], axis=1).head(10)
        table = table.reset_index(allow_duplicates=True)
        return Summary(f"{len(self):,} problems: {counts}", [], [table])


def solve_many(
    support: Support,
    features: Sequence[Feature] | ArrayLike,
    targets: ArrayLike,
    *,
    prior: Prior = None,
    log_prior: Prior = None,
    tol: float = DEFAULT_TOL,
) -> Solutions:
    """Solve E[φ] == b for each row b of `targets`.

    Args:
        support, prior, log_prior, tol: As for `solve`.
        features: A list of expressions or callables, or an array with a column a feature.
        targets: An array or a DataFrame with a row a problem.

    Returns:
        `Solutions`. Each is certified, and a failure marks only its own row.

    Raises:
        ProblemError: The input is malformed.

    Example:
        >>> maxent.solve_many(range(1, 7), ["x"], [3.5, 6, 7]).status.tolist()
        ['optimal', 'boundary', 'infeasible']
    """
    check_settings("auto", tol)
    several = list(features) if isinstance(features, list | tuple) else [None]
    listed = all(isinstance(f, str) or callable(f) for f in several)
    means = [*map(E, several if listed else [features])]
    problem = Problem(support, [mean == 0 for mean in means], prior=prior, log_prior=log_prior)
    if getattr(backend := backend_of(problem), "is_listable", False):  # for a batch, and its p
        problem._backend = backend.listed  # type: ignore[attr-defined]
    labels = backend.layout.labels
    if len(means) > 1 and len(labels) != len(means):
        raise ProblemError("Give features as one matrix, or as a list of single features.")
    targets = as_pandas(targets)
    if isinstance(targets, pd.DataFrame):
        names = list(map(str, targets.columns))
        if sorted(names) == sorted(labels) and len(set(names)) == len(names):
            targets = targets.iloc[:, [names.index(label) for label in labels]]
        elif any(name in labels and labels[at : at + 1] != [name] for at, name in enumerate(names)):
            raise ProblemError(f"The targets' columns don't match the features: {listing(labels)}.")
    values = np.array(as_numbers(targets, "The targets"), dtype=float)
    values = values[:, None] if values.ndim == 1 and len(labels) == 1 else values
    if not labels or values.shape[1:] != (len(labels),):
        raise ProblemError(
            f"The targets need a row a problem and {len(labels)} columns, not shape {values.shape}."
        )
    index = targets.index if isinstance(targets, pd.DataFrame | pd.Series) else None
    return Solutions(problem, means, pd.DataFrame(values, index, copy=False), tol)
