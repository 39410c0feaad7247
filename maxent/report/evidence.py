"""The figures that a derivation shows. Each is computed afresh; none is assumed."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import ROUNDOFF, Array, scaled_columns, zeroed
from maxent.backends.answer import Answer
from maxent.backends.pipeline import GaveUpError, OutOfReachError, solve_program
from maxent.backends.region.distribution import QuadratureDistribution
from maxent.core.cliques import CliqueRows, Consistent
from maxent.core.dual import Detail
from maxent.core.junction import JunctionTree
from maxent.core.program import Targets
from maxent.core.tolerances import CONIC_RESOLVED, DEFAULT_TOL
from maxent.errors import ConvergenceError
from maxent.features.factored import incidence
from maxent.features.rows import Chunk
from maxent.solvers.newton import Search
from maxent.supports.ranges import Simplex

LARGEST_FOR_CVXPY = 150_000  # entries
DRAWN = 200  # outcomes
WIDEST_FOR_CVXPY = 1000  # features, on a junction tree
MOST_CHECKED = 6  # features
STEP = 1e-4  # in spreads


def by_cvxpy(answer: Answer) -> Answer | None:
    """The same answer by the CVXPY route, if that is quick."""
    if answer.cvxpy is not None:
        return answer
    if answer.program is None:
        quick = len(answer.backend.support.names) <= 2 + isinstance(answer.backend.support, Simplex)
    else:
        rows = answer.posed.rows
        quick = rows.count * (rows.entries_per_row + 5) <= LARGEST_FOR_CVXPY
        quick &= rows.width <= WIDEST_FOR_CVXPY or not isinstance(rows, CliqueRows)
    try:
        return answer.backend.solve("cvxpy", answer.certificate.tol) if quick else None
    except ConvergenceError:
        return None


class ConicForm(NamedTuple):
    scores: Array  # η·φ
    logs: Array  # log(p/h), from CVXPY's p; each group's is moved to the mean of the levels
    log_partition: float
    misfit: float  # of the best linear function of φ, as a root mean square under p


def _drawn(tree: JunctionTree, cells: Chunk, tables: Array) -> tuple[Array, Array]:
    """φ and log(p/h) at outcomes that are drawn from the tables: more than a line could fit."""
    conditionals, count = tree.given_rows(tables.clip(0)), 2 * cells.features.width + DRAWN
    codes = tree.draw(conditionals, count, np.random.default_rng(0))
    own = [tree.cells_at(codes, variable) for variable in range(len(codes))]
    outcomes = incidence([np.arange(count)] * len(own), own, (count, len(tables)))
    logs = np.log(conditionals.take(own)) - cells.log_h.take(own)
    return (outcomes @ cells.features.sparse()).toarray(), logs.sum(axis=0)


def conic_form(answer: Answer) -> ConicForm | None:
    conic = by_cvxpy(answer)
    if conic is None or conic.cvxpy is None:
        return None
    program, p = conic.posed, conic.cvxpy.p
    level, eta = program.normaliser.mean(conic.cvxpy.log_partition), conic.eta
    if isinstance(program.normaliser, Consistent):
        features, logs = _drawn(program.normaliser.tree, program.local, p)
        kept = np.arange(len(p := np.full(len(logs), 1 / len(logs))))
    else:
        kept = np.flatnonzero(p > CONIC_RESOLVED * p.max())
        outcomes = program.local.rows(kept)
        features, logs = outcomes.features.dense(), np.log(p[kept]) - outcomes.log_h
        logs += program.normaliser.spread(conic.cvxpy.log_partition - level, outcomes)
    basis = np.column_stack([scaled_columns(features), np.ones(len(kept))])
    roots = np.sqrt(p[kept])
    fitted = basis @ np.linalg.lstsq(basis * roots[:, None], logs * roots)[0]
    scores = features @ eta + program.targets.origin @ eta
    misfit = float(np.linalg.norm(roots * (logs - fitted)))
    return ConicForm(scores, logs, conic.log_partition, misfit)


def _dual_value(targets: Targets, eta: Array, log_partition: float) -> float:
    return float(log_partition - eta @ targets.pressed(eta) + targets.give(eta) @ eta / 2)


class Evidence:
    """Works feature by feature, in the Program's order."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.dual, self.targets = answer.backend.dual(answer), answer.targets
        self.eta, self.means = answer.eta, answer.means
        self.labels = [answer.layout.entries[owner].feature for owner in answer.layout.owners]
        self.finite = np.isfinite(answer.eta_values)[answer.layout.owners]

    @cached_property
    def spreads(self) -> Array:
        found = self.dual.at(self.eta, Detail(diagonal=True))
        assert found.hessian is not None
        variances = found.hessian if found.hessian.ndim == 1 else found.hessian.diagonal()
        return np.asarray(np.sqrt(np.where(variances > ROUNDOFF * self.means**2, variances, 0.0)))

    @cached_property
    def checked(self) -> Array:
        """A few features that vary, those that matter most first."""
        usable = np.flatnonzero(self.finite & (self.spreads > 0))
        order = np.argsort(-abs(self.eta * self.spreads)[usable], kind="stable")
        return np.sort(usable[order[:MOST_CHECKED]])

    def target(self, feature: int) -> float:
        return float(self.targets.nearest(self.means)[feature] + self.targets.origin[feature])

    def _log_partition(self, eta: Array) -> float:
        with np.errstate(all="ignore"):
            return self.dual.at(eta, None).value

    def objective(self, eta: Array) -> float:
        """The dual function, A(η) − η·b, with the term that soft targets add."""
        distribution = self.answer.distribution
        if isinstance(distribution, QuadratureDistribution) and not distribution.is_finite_at(eta):
            return np.inf
        return _dual_value(self.targets, eta, self._log_partition(eta))

    @property
    def primal(self) -> float:
        """The objective, summed from p itself where that is at hand."""
        p, divergence = self.answer.p, self.answer.divergence
        if p is not None:
            divergence = float(p[p > 0] @ (np.log(p[p > 0]) - self.answer.posed.local.log_h[p > 0]))
        return -divergence - self.targets.penalty(self.means)

    def best_entropy(self, feature: int, move: float) -> float:
        """The optimum with one target moved; NaN if there is none."""
        shift = move * (np.arange(len(self.eta)) == feature)
        targets = self.targets.shifted(shift, shift)
        answer, tol = self.answer, DEFAULT_TOL
        if answer.program is None:
            with np.errstate(all="ignore"):
                run = Search(replace(self.dual, targets=targets), DEFAULT_TOL).run(self.eta)  # type: ignore[type-var]
            return _dual_value(targets, run.point, run.value) if run.settled else np.nan
        try:
            checked = solve_program(answer.posed.with_targets(targets), "newton", tol, answer)
        except (OutOfReachError, GaveUpError):
            return np.nan
        return -checked.divergence - targets.penalty(checked.means)

    def _nudge(self, feature: int) -> Array:
        """A small step in one multiplier."""
        return np.where(np.arange(len(self.eta)) == feature, 3 * STEP / self.spreads[feature], 0.0)

    def derivatives(self) -> pd.DataFrame:
        """Central differences of A, beside the moments that they should equal."""
        rows, centre = [], self._log_partition(self.eta)
        for feature in self.checked if len(self.eta) < 3000 else ():
            step = self._nudge(feature)
            up = self._log_partition(self.eta + step)
            down = self._log_partition(self.eta - step)
            size = step[feature]
            origin = self.targets.origin[feature]
            first, second = (up - down) / (2 * size), (up + down - 2 * centre) / size**2
            mean, variance = self.means[feature] + origin, self.spreads[feature] ** 2
            rows.append((self.labels[feature], first + origin, mean, second, variance))
        return pd.DataFrame(rows, columns=["φ", "∂A/∂η", "E[φ]", "∂²A/∂η²", "Var[φ]"])

    def mixed_derivative(self) -> tuple[float, float] | None:
        """∂²A/∂η₁∂η₂ by differences and Cov[φ₁, φ₂], for the first two checked features."""
        if len(self.checked) < 2 or len(self.eta) > 600:
            return None
        pair = self.checked[:2]
        a, b = map(self._nudge, pair)
        at = self._log_partition
        corners = sum(s * t * at(self.eta + s * a + t * b) for s in (1, -1) for t in (1, -1))
        return corners / (4 * a.sum() * b.sum()), float(
            self.answer.backend.covariance(self.answer)[pair[0], pair[1]]
        )

    def likelihood_gap(self) -> float:
        """How far a general optimiser's maximum of η·mean − A(η) is from our η, in spreads."""
        chosen = self.checked

        def loss(steps: Array) -> tuple[float, Array]:
            eta = self.eta.copy()
            eta[chosen] += steps / self.spreads[chosen]
            found = self.dual.at(eta, None)
            slopes = (found.gradient - self.means)[chosen] / self.spreads[chosen]
            return found.value - eta @ self.means, slopes

        start = -0.2 * (self.eta * self.spreads)[chosen]
        with np.errstate(all="ignore"):
            result = scipy.optimize.minimize(
                loss, start, jac=True, method="BFGS", tol=DEFAULT_TOL / 10
            )
        return float(np.sqrt(abs(result.x @ loss(result.x)[1])))

    def prices(self) -> pd.DataFrame:
        rows = []
        for feature in self.checked:
            step = STEP * self.spreads[feature]
            up, down = (self.best_entropy(feature, move) for move in (step, -step))
            binds = bool(self.targets.equal[feature] or self.eta[feature])
            text = self.answer.layout.entries[self.answer.layout.owners[feature]].text
            noise = DEFAULT_TOL / self.spreads[feature]
            rows.append((text, binds, *zeroed([-self.eta[feature], (up - down) / 2 / step], noise)))
        return pd.DataFrame(rows, columns=["constraint", "binds", "−η", "slope, by solving again"])
