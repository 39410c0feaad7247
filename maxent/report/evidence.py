"""The figures that a derivation shows. Each is computed afresh; none is assumed."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy

from maxent.arrays import EPS, ROUNDOFF, TINY, Array, scaled_columns, zeroed
from maxent.backends.answer import Answer
from maxent.backends.factored.backend import FactoredBackend
from maxent.backends.pipeline import GaveUpError, OutOfReachError, solve_program
from maxent.backends.region.distribution import QuadratureDistribution
from maxent.core.cliques import CliqueRows, Consistent
from maxent.core.dual import Detail
from maxent.core.junction import JunctionTree
from maxent.core.program import Targets
from maxent.core.tolerances import CONIC_RESOLVED, DEFAULT_TOL, ROOT_ROUNDING
from maxent.errors import ConvergenceError, MaxEntError
from maxent.features.factored import incidence
from maxent.features.rows import Chunk
from maxent.language.tree import Name, call, names_in, show
from maxent.report.notation import DIGITS
from maxent.solvers.newton import Search
from maxent.supports.partitions import Partitions
from maxent.supports.ranges import Simplex

LARGEST_FOR_CVXPY = 150_000  # entries
DRAWN = 200  # outcomes
FEW_OUTCOMES = 30  # that a reader would count, so that none may go missing
WIDEST_FOR_CVXPY = 1000  # features, on a junction tree
MOST_CHECKED, MOST_CONDITIONED = 5, 300  # features
LARGEST_SWEPT = 30_000  # entries
RAREST = 0.01  # mean deviation over spread, that finite differences can resolve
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
    first: Array  # the first feature
    resolved: Array  # whether p is large enough for CVXPY to have its digits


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
        p = np.full(len(logs), 1 / len(logs))
    else:
        allowed = program.local.log_h > -np.inf
        few = allowed.sum() <= FEW_OUTCOMES and conic.distribution.listed
        faintest = 0.0 if few else CONIC_RESOLVED * p.max()
        kept = np.flatnonzero(allowed & (p > faintest))
        outcomes, p = program.local.rows(kept), p[kept]
        features, logs = outcomes.features.dense(), np.log(p) - outcomes.log_h
        logs += program.normaliser.spread(conic.cvxpy.log_partition - level, outcomes)
    basis, roots = np.column_stack([scaled_columns(features), np.ones(len(p))]), np.sqrt(p)
    fitted = basis @ np.linalg.lstsq(basis * roots[:, None], logs * roots)[0]
    origin, misfit = program.targets.origin, float(np.linalg.norm(roots * (logs - fitted)))
    scores, first = features @ eta + origin @ eta, (features + origin)[:, :1].sum(axis=1)
    return ConicForm(scores, logs, conic.log_partition, misfit, first, p > CONIC_RESOLVED * p.max())


def _dual_value(targets: Targets, eta: Array, log_partition: float) -> float:
    return float(log_partition - eta @ targets.pressed(eta) + targets.give(eta) @ eta / 2)


class Evidence:
    """Works feature by feature, in the Program's order."""

    def __init__(self, answer: Answer) -> None:
        self.answer = answer
        self.dual, self.targets = answer.backend.dual(answer), answer.targets
        self.eta, self.means = answer.eta, answer.means
        self.finite = np.isfinite(answer.eta_values)[answer.layout.owners]

    def label(self, feature: int) -> str:
        """A quantile has two features, and its entry names only the first."""
        owners = self.answer.layout.owners
        entry, part = (
            self.answer.layout.entries[owners[feature]],
            np.sum(owners[:feature] == owners[feature]),
        )
        return (
            show(entry.requirement.parts[part].feature)
            if part and entry.requirement
            else str(entry.feature)
        )

    @cached_property
    def spreads(self) -> Array:
        found = self.dual.at(self.eta, Detail(diagonal=True))
        assert found.hessian is not None
        variances = found.hessian if found.hessian.ndim == 1 else found.hessian.diagonal()
        return np.asarray(np.sqrt(np.where(variances > ROUNDOFF * self.means**2, variances, 0.0)))

    @cached_property
    def checked(self) -> Array:
        """A few features that vary, those that matter most first."""
        # A rare event's spread is far above its mean deviation, and too little of A depends on it.
        rare = self.answer.certificate.units < RAREST * self.spreads
        # A closed form has no such unit, and a factored product only a low bound on it.
        rare &= self.answer.program is not None and not isinstance(
            self.answer.backend, FactoredBackend
        )
        usable = np.flatnonzero(self.finite & (self.spreads > 0) & ~rare)
        order = np.argsort(-abs(self.eta * self.spreads)[usable], kind="stable")
        return np.sort(usable[order[:MOST_CHECKED]])

    @cached_property
    def conic(self) -> Answer | None:
        return by_cvxpy(self.answer) if self.in_memory else None

    @property
    def in_memory(self) -> bool:
        return not isinstance(self.answer.backend.support, Partitions)

    @property
    def is_small(self) -> bool:
        """Whether it can be solved many times over, for a picture."""
        rows = self.answer.program.rows if self.answer.program else None
        entries = rows.count * rows.entries_per_row if rows else 0
        return self.in_memory and entries <= LARGEST_SWEPT and len(self.eta) <= MOST_CONDITIONED

    @cached_property
    def sizes(self) -> Array:
        """Of each feature's usual values."""
        return np.asarray(abs(self.means + self.targets.origin) + self.spreads + TINY)

    @cached_property
    def shown_eta(self) -> Array:
        """With what is only rounding as zero. A rare feature is small, but not where it holds."""
        return np.asarray(zeroed(self.eta, DEFAULT_TOL / np.maximum(self.sizes, 1.0)))

    @cached_property
    def digits(self) -> int:
        """Enough for the answer as written to be right to four, although its terms may cancel."""
        answer = self.answer
        size = max(abs(self.eta * self.sizes).max(initial=0.0), abs(answer.log_partition))
        # A variance is about its mean, whose digits count for as far as it is from zero.
        rewritten = (item for item in answer.backend.requirements if not item.is_plain)
        for name in names_in(*(part.feature for item in rewritten for part in item.parts)):
            with suppress(MaxEntError):
                own = answer.distribution.statistics([call(op, Name(name)) for op in ("E", "Std")])
                size = max(size, abs(own[0]) / own[1] if own[1] > 0 else 0.0)
        return int(min(DIGITS + np.log10(max(size, 10.0)) - 1, 16))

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

    def derivatives(self, feature: int) -> tuple[float, float, float, float]:
        """The slope of A by central differences, and the mean; its curvature, and the variance."""
        step, spread = self._nudge(feature), self.spreads[feature]
        up, centre, down = (self._log_partition(self.eta + way * step) for way in (1, 0, -1))
        size, origin = step[feature], self.targets.origin[feature]
        firsts = np.array([(up - down) / (2 * size), self.means[feature]]) + origin
        slope, mean = zeroed(
            firsts, ROOT_ROUNDING * spread * (abs(firsts[1]) < DEFAULT_TOL * spread)
        )
        return slope, mean, (up + down - 2 * centre) / size**2, spread**2

    def likelihood_gap(self) -> float:
        """The divergence from our answer to a general optimiser's maximum of η·mean − A(η)."""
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
        return max(float(abs(result.x @ loss(result.x)[1])) / 2, EPS)

    def room(self, feature: int) -> float:
        """How far it can move alone: the part of its spread that the binding others leave."""
        others = np.flatnonzero((self.targets.equal | (self.eta != 0)) & (self.spreads > 0))
        others = others[others != feature]
        if not len(others) or len(self.eta) > MOST_CONDITIONED:
            return float(self.spreads[feature])
        own = self._curvature[others, feature]
        explained = own @ np.linalg.lstsq(self._curvature[np.ix_(others, others)], own)[0]
        left = self._curvature[feature, feature] - explained
        return float(self.spreads[feature] * np.sqrt(min(left, 1.0) if left > ROUNDOFF else 1.0))

    @cached_property
    def _curvature(self) -> Array:
        """Of the dual function, in units of the spreads."""
        hessian = self.answer.backend.covariance(self.answer) + self.targets.errors
        return np.asarray(hessian / (np.outer(self.spreads, self.spreads) + TINY))

    def price(self, feature: int) -> Array:
        """−η, and the slope of the best entropy in that target by solving again."""
        step = STEP * self.room(feature)
        up, down = (self.best_entropy(feature, move) for move in (step, -step))
        own = self.shown_eta[feature]
        noise = (DEFAULT_TOL if own else ROOT_ROUNDING) / self.spreads[feature]
        return np.asarray(zeroed([-own, (up - down) / 2 / step], noise))
