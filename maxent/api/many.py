"""Many problems that differ only in their targets."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import Problem, check_settings
from maxent.api.solution import Solution
from maxent.arrays import Array
from maxent.backends.listed.backend import FiniteSpace
from maxent.certify.certificate import Certificate
from maxent.certify.gate import batch_probabilities, certify_many
from maxent.errors import MaxEntError, ProblemError, listing, status_of
from maxent.features.dense import Dense
from maxent.features.rows import Chunk
from maxent.features.threads import threaded_map
from maxent.language.constraints import E, Statistic
from maxent.report.summary import Printable, Summary
from maxent.solvers.batch import Batch
from maxent.supports.finite import as_numbers

BATCH_ENTRIES = 250_000  # outcomes × problems at a time
LARGEST_BATCHED = 2_000_000  # outcomes × features²
RESIDUALS = [
    field.name
    for field in fields(Certificate)
    if field.name not in ("tol", "misses", "units", "sampled")
]


@dataclass(frozen=True, eq=False)
class Template:
    problem: Problem
    features: list[Statistic]

    def solve(self, targets: Array, tol: float) -> Solution:
        several = (
            len(self.features) == len(targets) and self.problem.space.layout.groups[0].width is None
        )
        values = targets.tolist() if several else [targets]
        constraints = [f == value for f, value in zip(self.features, values, strict=True)]
        return self.problem.with_constraints(constraints).solve("newton", tol)


class Solutions(Printable):
    """A row for each problem. One that failed has NaN figures, and its error in `errors`."""

    def __init__(self, template: Template, targets: Array, index: pd.Index, tol: float) -> None:
        self._template, self._targets, self._index, self._tol = template, targets, index, tol
        self._eta = np.full(targets.shape, np.nan)
        self._log_partition = np.full(len(targets), np.nan)
        self._residuals = np.full((len(targets), len(RESIDUALS)), np.nan)
        self._alone: dict[int, Solution] = {}
        self.errors: dict[int, MaxEntError] = {}  # by position
        with np.errstate(all="ignore"):
            left = self._solve_together()
        for row in left.tolist():
            self._solve_alone(row)

    @cached_property
    def _centred(self) -> tuple[Chunk, Array]:
        """The stated features, measured from their medians so that an offset costs no digits."""
        space = self._template.problem.space
        assert isinstance(space, FiniteSpace)
        outcomes = space.stated.local
        middle = np.median(outcomes.allowed().features.dense(), axis=0)
        return replace(outcomes, features=Dense(outcomes.features.dense() - middle)), middle

    def _solve_together(self) -> Array:
        """Returns the rows that it could not certify."""
        space, targets = self._template.problem.space, self._targets
        if (
            not isinstance(space, FiniteSpace)
            or space.support.size * targets.shape[1] ** 2 > LARGEST_BATCHED
        ):
            return np.arange(len(targets))
        space.posed()
        outcomes, origin, known = self._centred[0].allowed(), self._centred[1], space.stated.targets
        batch = Batch(
            outcomes,
            known.precision * (abs(origin) + space.program.extent) + space.program.survey.rounding,
        )
        size = max(BATCH_ENTRIES // (outcomes.features.height + 8 * len(origin) ** 2), 1)

        def solve_rows(first: int) -> Array:
            rows = slice(first, first + size)
            stated = replace(known, lower=targets[rows], upper=targets[rows]).moved(origin)
            eta, inside = batch.solve(stated.lower)
            log_partitions, certificate = certify_many(outcomes, stated, eta, self._tol)
            good = inside & certificate.passed
            taken = np.flatnonzero(good) + first
            self._eta[taken], self._log_partition[taken] = (
                eta[good],
                (log_partitions + eta @ origin)[good],
            )
            figures = np.broadcast_arrays(*(getattr(certificate, name) for name in RESIDUALS))
            self._residuals[taken] = np.column_stack(figures)[good]
            return np.flatnonzero(~good) + first

        return np.concatenate(
            [np.zeros(0, int), *threaded_map(solve_rows, range(0, len(targets), size))]
        )

    def _solve_alone(self, row: int) -> None:
        try:
            solution = self._alone[row] = self._template.solve(self._targets[row], self._tol)
        except MaxEntError as error:
            self.errors[row] = error.with_traceback(None)
            return
        self._eta[row], self._log_partition[row] = solution.eta_values, solution.log_partition
        self._residuals[row] = [getattr(solution.certificate, name) for name in RESIDUALS]

    @cached_property
    def eta(self) -> pd.DataFrame:
        labels = self._template.problem.space.layout.labels
        return pd.DataFrame(self._eta, self._index, labels)

    @property
    def log_partition(self) -> pd.Series:
        return pd.Series(self._log_partition, self._index, name="log_partition")

    @cached_property
    def status(self) -> pd.Series:
        """optimal, boundary, or the kind of failure."""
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
        space = self._template.problem.space
        if not isinstance(space, FiniteSpace):
            raise ProblemError("These outcomes cannot be listed. Take one answer, and use its pdf.")
        with np.errstate(all="ignore"):
            p = batch_probabilities(self._centred[0], self._eta)[0]
        for row, solution in self._alone.items():
            p[row] = solution.p
        return np.asarray(p)

    def __len__(self) -> int:
        return len(self._targets)

    def __getitem__(self, position: int) -> Solution:
        """One problem's full Solution. If it failed, its error is raised."""
        if not isinstance(position, int | np.integer):
            raise ProblemError(f"Take one problem by its position, not by {position!r}.")
        return self._template.solve(self._targets[position], self._tol)

    def summary(self) -> Summary:
        counts = ", ".join(
            f"{count:,} {status}" for status, count in self.status.value_counts().items()
        )
        table = pd.concat([self.status, self.eta], axis=1).head(10)
        return Summary(
            f"{len(self):,} problems: {counts}", [], [table.reset_index(allow_duplicates=True)]
        )


def solve_many(
    support: Any,
    features: Any,
    targets: Any,
    *,
    prior: Any = None,
    log_prior: Any = None,
    tol: float = 1e-9,
) -> Solutions:
    """Solve E[φ] == b for each row b of `targets`. Each answer is certified; none raises.

    `features` is a list of expressions or callables, or an array with a column a feature.
    """
    check_settings("auto", tol)
    listed = isinstance(features, list | tuple) and all(
        isinstance(f, str) or callable(f) for f in features
    )
    means = [E(feature) for feature in (features if listed else [features])]
    problem = Problem(support, [mean == 0 for mean in means], prior=prior, log_prior=log_prior)
    labels = problem.space.layout.labels
    if len(means) > 1 and len(labels) != len(means):
        raise ProblemError("Give features as one matrix, or as a list of single features.")
    if isinstance(targets, pd.DataFrame):
        names = list(map(str, targets.columns))
        if sorted(names) == sorted(labels) and len(set(names)) == len(names):
            targets = targets.iloc[:, [names.index(label) for label in labels]]
        elif any(name in labels and labels[at : at + 1] != [name] for at, name in enumerate(names)):
            raise ProblemError(
                f"The targets' columns do not match the features: {listing(labels)}."
            )
    values = np.array(as_numbers(targets, "The targets"), dtype=float)
    values = values[:, None] if values.ndim == 1 and len(labels) == 1 else values
    if not labels or values.shape[1:] != (len(labels),):
        raise ProblemError(
            f"The targets need a row a problem and {len(labels)} columns, not shape {values.shape}."
        )
    index = (
        targets.index
        if isinstance(targets, pd.DataFrame | pd.Series)
        else pd.RangeIndex(len(values))
    )
    return Solutions(Template(problem, means), values, index, tol)
