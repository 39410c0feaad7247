"""A problem in the user's terms, checked and ready to solve."""

import copy
import numbers
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from maxent.api.solution import Solution
from maxent.backends.backend import Solved, Space
from maxent.backends.listed.backend import FiniteSpace
from maxent.backends.listed.features import Stated
from maxent.backends.pipeline import METHODS
from maxent.errors import InfeasibleError, MaxEntError, ProblemError, shorten, suggestion
from maxent.language.constraints import E, Margin, Relation, Statistic, as_node
from maxent.language.evaluate import Evaluator
from maxent.language.linear import Requirement, linearise, naming
from maxent.language.tree import Given, Node, call, has_moment, is_moment, unconditioned, walk
from maxent.solvers.conic.functions import ConstraintFunction, as_features, constraints_of
from maxent.solvers.conic.posing import Posed, cvxpy_lock
from maxent.supports.conversion import is_partitioned, read_support
from maxent.supports.finite import Outcomes
from maxent.supports.partitions import Partitions, partitions_of

TOLERANCES = (1e-14, 1e-2)


class Bounds(NamedTuple):
    least: float
    maximum_entropy: float
    greatest: float


class Problem:
    """Find the distribution closest to the prior that meets the constraints.

    The arguments are those of `maxent.solve`. Arrays of features are not copied, so leave them
    unchanged while the problem is in use.
    """

    def __init__(
        self,
        support: Any,
        constraints: Any = (),
        *,
        prior: Any = None,
        log_prior: Any = None,
        ratio_bounds: Any = None,
        title: str = "",
        description: str = "",
    ) -> None:
        if prior is not None and log_prior is not None:
            raise ProblemError("Give prior or log_prior, not both.")
        self.title, self.description = title, description
        self.prior, self.log_prior = prior, log_prior
        self.path: str | None = None  # of the problem file, if it came from one
        self.ratio_bounds = _read_ratio_bounds(ratio_bounds)
        constraints = _read_constraints(constraints)
        if isinstance(support, range) and _mentions_dask(constraints, prior, log_prior):
            support = partitions_of(support)
        self.space = _space(support, prior, log_prior, self.ratio_bounds)
        self._state(constraints)

    def _state(self, constraints: Any) -> None:
        self.constraints = _read_constraints(constraints)
        self.uses_cvxpy = any(map(callable, self.constraints))
        items: list[Relation | Margin] = []
        functions: list[ConstraintFunction] = []
        for item in self.constraints:
            linear = self._as_relations(item) if callable(item) else [item]
            items += linear or []
            functions += [item] if linear is None else []
        relations = [item for item in items if isinstance(item, Relation)]
        requirements = iter(linearise(relations, self.space.under_prior))
        self.stated: list[Stated] = [
            next(requirements) if isinstance(item, Relation) else item for item in items
        ]
        self.space.state(self.stated)
        if isinstance(self.space, FiniteSpace):
            self.space.functions = functions

    def _as_relations(self, function: ConstraintFunction) -> list[Relation] | None:
        found = as_features(function, self._outcomes("A constraint written in CVXPY").size)
        if found is None:
            return None
        return [E(features).compared(sense, targets) for features, sense, targets in found]

    def _outcomes(self, needed_by: str) -> Outcomes:
        if type(self.space) is not FiniteSpace:
            raise ProblemError(f"{needed_by} needs a finite support, or a table in memory.")
        return self.space.support

    def with_constraints(self, constraints: Any) -> "Problem":
        """The same support and prior under other constraints."""
        other = copy.copy(self)
        other.space, other.path = copy.copy(self.space), None
        other._state(constraints)
        return other

    def solve(
        self, method: str = "auto", tol: float = 1e-9, *, start: Solution | None = None
    ) -> Solution:
        """A certified answer, or an error that says why there is none.

        `start` is the answer to a problem with the same features and nearby targets.
        """
        check_settings(method, tol)
        if self.uses_cvxpy:
            assert isinstance(self.space, FiniteSpace)
            if method == "newton" and self.space.functions:
                raise ProblemError('These constraints on p need method="cvxpy" or "auto".')
        self._refuse_crossed_bounds()
        if start is not None and not isinstance(start, Solution):
            raise ProblemError("start must be a Solution.")
        nearby: Solved | None = None if start is None else start.solved
        if nearby and len(nearby.targets.lower) != len(self.space.layout.owners):
            raise ProblemError("start must be the answer to a problem with the same features.")
        try:
            return Solution(self, self.space.solve(method, float(tol), nearby))
        except MaxEntError as error:
            error.problem = self
            raise

    def _refuse_crossed_bounds(self) -> None:
        two_sided = [
            item
            for item in self.stated
            if isinstance(item, Requirement) and item.relation.sides[2:]
        ]
        if any(np.any(np.asarray(item.lower) > np.asarray(item.upper)) for item in two_sided):
            for position, entry in enumerate(self.space.layout.entries):
                if entry.lower > entry.upper:
                    raise InfeasibleError(
                        f"{shorten(entry.text)} cannot hold: the lower bound is above the upper.",
                        [position],
                    )

    def to_cvxpy(self) -> Any:
        """The primal as a cvxpy.Problem, in the user's units.

        Its variable `p` has one entry for each outcome that the prior allows. Its constraints
        are Σ p = 1; the moments, grouped as `==`, `>=`, `<=`; then the ratio bounds.
        """
        functions = self.space.functions if isinstance(self.space, FiniteSpace) else []
        with cvxpy_lock:
            posed = Posed(
                self.space.posed(),
                standardise=False,
                further=lambda p: constraints_of(functions, p),
            )
        return posed.problem

    def bounds(self, expression: Any) -> Bounds:
        """The least and greatest value of an expectation under the hard constraints.

        `expression` is what `expect` takes, or a linear combination of moments, or one
        conditional moment.
        """
        from maxent.certify.extremes import conditional_range, mean_range

        outcomes = self._outcomes("bounds")
        assert isinstance(self.space, FiniteSpace)
        if self.space.functions:
            raise ProblemError("bounds cannot take nonlinear constraints on p into account.")
        node = as_node(expression)
        node = node if has_moment(node) else call("E", node)
        centre = self.solve().solved.distribution.expect(Statistic(node), self.space.under_prior)
        if np.ndim(centre):
            raise ProblemError("bounds takes one feature at a time, not a matrix.")
        program = self.space.program

        def values(feature: Node) -> Any:
            found = outcomes.flat(Evaluator(outcomes)(feature)) * 1.0
            found = np.where(program.local.log_h > -np.inf, found, 0.0)
            if not np.isfinite(found).all():
                at = int(np.argmin(np.isfinite(found)))
                raise ProblemError(f"it is {found[at]} at {outcomes.describe(at)}.")
            return found

        with naming(Statistic(node)):
            moment, condition = unconditioned(node) if is_moment(node) else (None, None)
            if moment is not None and condition is not None and moment.op in ("E", "P"):
                masked = values(call("when", condition, moment.args[0]))
                ends = conditional_range(program, program.targets.hard, masked, values(condition))
                return Bounds(min(ends[0], centre), centre, max(ends[1], centre))
        relations = [item.relation for item in self.stated if isinstance(item, Requirement)]
        wanted = linearise([*relations, Statistic(node) >= 0], self.space.under_prior)[-1]
        with naming(Statistic(node)):
            if wanted.form == "other":
                raise ProblemError("bounds takes means, probabilities and (co)variances.")
            ends = mean_range(program, program.targets.hard, values(wanted.parts[0].feature))
        if wanted.form == "root":
            if not is_moment(node):
                raise ProblemError("bounds takes a Std only on its own.")
            ends = (max(ends[0], 0.0) ** 0.5, ends[1] ** 0.5)
        least, greatest = (float(end - wanted.lower) for end in ends)
        return Bounds(min(least, centre), centre, max(greatest, centre))

    def explain(self, unit: str = "nats") -> Any:
        """The derivation of the answer, or of why there is none."""
        from maxent.report.derivation import explain

        return explain(self, unit)

    def __repr__(self) -> str:
        count = len(self.constraints)
        name = f"{self.title}: " if self.title else ""
        return f"<Problem {name}{self.space.support}, {count} constraint{'s' * (count != 1)}>"


def solve(
    support: Any,
    constraints: Any = (),
    *,
    prior: Any = None,
    log_prior: Any = None,
    ratio_bounds: Any = None,
    method: str = "auto",
    tol: float = 1e-9,
) -> Solution:
    """The least committal distribution that meets the constraints, certified.

    Args:
        support: Values, `Integers`, an `Interval`, a DataFrame of rows, or a dict of name to
            support for their product. A lone variable is called x.
        constraints: One or a list: strings such as "E[x] == 4.5", comparisons of `E`, `P` and
            `Var` objects, margins, or functions from p to CVXPY constraints.
        prior: h, as an array, an expression or a callable. It need not sum to one.
        log_prior: log h, in place of `prior`.
        ratio_bounds: (lo, hi) on p over the normalised prior.
        method: "cvxpy", "newton" or "auto". All give the same answer.
        tol: The largest miss allowed, in spreads of each feature under the answer.
    """
    problem = Problem(
        support, constraints, prior=prior, log_prior=log_prior, ratio_bounds=ratio_bounds
    )
    return problem.solve(method, tol)


def check_settings(method: str, tol: float) -> None:
    if method not in METHODS:
        raise ProblemError(f"There is no method {method!r}. {suggestion(method, METHODS)}")
    if not (isinstance(tol, numbers.Real) and TOLERANCES[0] <= tol <= TOLERANCES[1]):
        raise ProblemError(f"tol must lie from {TOLERANCES[0]} to {TOLERANCES[1]}, not {tol!r}.")


def _space(
    support: Any, prior: Any, log_prior: Any, ratio_bounds: tuple[float, float] | None
) -> Space:
    support = read_support(support)
    if isinstance(support, Outcomes):
        return FiniteSpace(support, prior, log_prior, ratio_bounds)
    if isinstance(support, Partitions):
        from maxent.backends.listed.partitioned import PartitionedSpace

        return PartitionedSpace(support, prior, log_prior, ratio_bounds)
    from maxent.backends.region.backend import RegionSpace

    return RegionSpace(support, prior, log_prior, ratio_bounds)


def _mentions_dask(constraints: list[Any], *priors: Any) -> bool:
    sides = (side for item in constraints if isinstance(item, Relation) for side in item.sides)
    given = (node.value for side in sides for node in walk(side) if isinstance(node, Given))
    return "dask" in sys.modules and any(map(is_partitioned, (*given, *priors)))


def _read_constraints(constraints: Any) -> list[Any]:
    """Relations, margins and functions of p, out of whatever lists hold them."""
    if constraints is None:
        return []
    if isinstance(constraints, str):
        return [Relation.parse(constraints)]
    if isinstance(constraints, Relation | Margin) or callable(constraints):
        return [constraints]
    if isinstance(constraints, Statistic):
        raise ProblemError(f"{constraints} has no target. Compare it: {constraints} == value.")
    if isinstance(constraints, dict | bytes) or not isinstance(constraints, Iterable):
        raise ProblemError(
            f"{shorten(repr(constraints))} is not a constraint. Write a string such as "
            '"E[x] == 4.5", E(f) == b, margin(column, targets), or lambda p: a CVXPY constraint.'
        )
    return [item for part in constraints for item in _read_constraints(part)]


def _read_ratio_bounds(bounds: Any) -> tuple[float, float] | None:
    if bounds is None:
        return None
    try:
        low, high = [] if isinstance(bounds, str) else bounds
        low, high = float(0 if low is None else low), float(np.inf if high is None else high)
    except (TypeError, ValueError):
        raise ProblemError(f"ratio_bounds must be (lo, hi), not {shorten(repr(bounds))}.") from None
    if not 0 <= low <= 1 <= high:
        raise ProblemError(
            f"ratio_bounds ({low:g}, {high:g}) must have 0 <= lo <= 1 <= hi. They bound p over the "
            "normalised prior, and that ratio averages 1."
        )
    return None if (low, high) == (0, np.inf) else (low, high)
