"""A problem in the user's terms, checked and ready to solve."""

import numbers
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from maxent.api.path import SoftPath
from maxent.api.solution import Solution, answer_of
from maxent.backends.backend import Backend
from maxent.backends.bounds import bounds
from maxent.backends.pipeline import METHODS
from maxent.backends.statement import (
    Constraints,
    Method,
    Prior,
    RatioBounds,
    Statement,
    Support,
    Within,
)
from maxent.core.tolerances import DEFAULT_TOL, TOLERANCES
from maxent.errors import MaxEntError, ProblemError, suggestion
from maxent.language.constraints import Feature
from maxent.search.choice import compile_statement
from maxent.supports.columns import as_floats

if TYPE_CHECKING:
    from maxent.report.document import Derivation


class Bounds(NamedTuple):
    least: float
    maximum_entropy: float
    greatest: float


class Problem:
    """A support, a prior and constraints, checked and ready to solve.

    Arrays of features are not copied, so leave them unchanged while the problem is in use.

    Args:
        support, constraints, prior, log_prior, ratio_bounds, within: As for `solve`.
        title, description: Text for its summary and its derivation.

    Raises:
        ProblemError: The input is malformed, or past a limit.

    Example:
        >>> maxent.Problem(range(1, 7), "E[x] == 4.5").bounds("x == 6").least
        0.0
    """

    def __init__(
        self,
        support: Support,
        constraints: Constraints = (),
        *,
        prior: Prior = None,
        log_prior: Prior = None,
        ratio_bounds: RatioBounds = None,
        within: Within = None,
        title: str = "",
        description: str = "",
    ) -> None:
        about = {"within": within, "title": title, "description": description}
        statement = Statement.read(support, constraints, prior, log_prior, ratio_bounds, **about)
        self._backend = compile_statement(statement)

    def solve(
        self, method: Method = "auto", tol: float = DEFAULT_TOL, *, start: Solution | None = None
    ) -> Solution:
        """As `maxent.solve`. `start` is an answer with the same features and nearby targets."""
        check_settings(method, tol)
        if not isinstance(start, Solution | None):
            raise ProblemError("start must be a Solution.")
        with self._blamed():
            answer = self._backend.solve(method, float(tol), answer_of(start) if start else None)
            return Solution(self, answer)

    def path(self, scales: ArrayLike | None = None, tol: float = DEFAULT_TOL) -> SoftPath:
        """The answers with the variance of every soft target multiplied by each of `scales`.

        By default they run from 1e3 down to 1e-3. Each answer starts from the one before.
        """
        own = as_floats(np.logspace(3, -3, 13) if scales is None else scales).ravel()
        if not (len(own) and ((own > 0) & (own < np.inf)).all()):
            raise ProblemError("scales must be positive numbers.")
        own, solutions = np.unique(own)[::-1].tolist(), list[Solution]()
        for scale in own:
            problem = problem_of(self._backend.statement.loosened(scale))
            method: Method = "auto" if problem._backend.functions else "newton"
            solutions.append(problem.solve(method, tol, start=solutions[-1] if solutions else None))
        return SoftPath(own, solutions)

    def with_constraints(self, constraints: Constraints) -> "Problem":
        """The same support and prior under other constraints."""
        return problem_of(self._backend.statement.with_constraints(constraints))

    def bounds(self, expression: Feature) -> Bounds:
        """The `least`, `maximum_entropy` and `greatest` value of an expectation, each checked.

        It takes what `expect` takes, a linear combination of moments or one conditional moment.
        Soft constraints do not bound it. On an infinite support an end may be only approached, and
        `maximum_entropy` is NaN if there is no such distribution.
        """
        with self._blamed():
            return Bounds(*bounds(self._backend, expression))

    def to_cvxpy(self) -> Any:
        """The primal as a `cvxpy.Problem`, in the user's units.

        Its variable `p` has one entry for each outcome that the prior allows. Its constraints
        are Σ p = 1, or the groups' totals; the moments, grouped as `==`, `>=`, `<=`; then the
        ratio bounds.
        """
        with self._blamed():
            return self._backend.to_cvxpy()

    def explain(self, unit: Literal["nats", "bits"] = "nats") -> "Derivation":
        """The derivation of the answer, or of why there is none."""
        from maxent.report.derivation import explain

        return explain(self._backend, None, unit)

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            yield
        except MaxEntError as error:
            error.problem = self
            raise

    def __repr__(self) -> str:
        statement, count = self._backend.statement, len(self._backend.statement.constraints)
        name = f"{statement.title}: " if statement.title else ""
        return f"<Problem {name}{statement.support}, {count} constraint{'s' * (count != 1)}>"


def problem_of(statement: Statement) -> Problem:
    problem = Problem.__new__(Problem)
    problem._backend = compile_statement(statement)
    return problem


def backend_of(problem: Problem) -> Backend:
    return problem._backend


def solve(
    support: Support,
    constraints: Constraints = (),
    *,
    prior: Prior = None,
    log_prior: Prior = None,
    ratio_bounds: RatioBounds = None,
    within: Within = None,
    method: Method = "auto",
    tol: float = DEFAULT_TOL,
) -> Solution:
    """The least committal distribution that meets the constraints.

    Args:
        support: Values, `Integers`, an `Interval`, a `Simplex`, a DataFrame of rows, a frozen
            SciPy distribution, or a dict of name to support for their product. A lone variable
            is called x.
        constraints: One or a list: strings such as "E[x] == 4.5", comparisons of `E`, `P` and
            `Var` objects, margins, or functions from p to CVXPY constraints.
        prior: h, as an array, an expression, a column's name, a callable or a frozen SciPy
            distribution. It need not sum to one, and its zeros stay zero.
        log_prior: log h, in place of `prior`.
        ratio_bounds: (lo, hi) on p over the normalised prior.
        within: Columns whose groups each keep their share of the prior, so that only what happens
            within each can change. η has no entries for them.
        method: "cvxpy", "newton" or "auto". They agree, but nonlinear constraints need CVXPY.
        tol: The largest miss allowed, as a share of the feature's mean distance from its target.

    Returns:
        A certified `Solution`.

    Raises:
        ProblemError: The input is malformed, or past a limit.
        InfeasibleError, UnboundedError, NotAttainedError: There is no answer; it says why.
        ConvergenceError: The solver gave up.

    Example:
        >>> maxent.solve(range(1, 7), "E[x] == 4.5").eta_values.round(4)
        array([0.371])
    """
    problem = Problem(
        support,
        constraints,
        prior=prior,
        log_prior=log_prior,
        ratio_bounds=ratio_bounds,
        within=within,
    )
    return problem.solve(method, tol)


def check_settings(method: str, tol: float) -> None:
    if method not in METHODS:
        raise ProblemError(f"There is no method {method!r}. {suggestion(method, METHODS)}")
    if not (isinstance(tol, numbers.Real) and TOLERANCES[0] <= tol <= TOLERANCES[1]):
        raise ProblemError(f"tol must lie from {TOLERANCES[0]} to {TOLERANCES[1]}, not {tol!r}.")
