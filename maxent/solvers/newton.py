"""The tuned route: Newton's method on the dual, with as few passes over the data as will do.

Small problems get an exact Hessian at every step. Large ones start from the answer on a sample,
estimate the Hessian from a share of the outcomes, and let BFGS correct it.
"""

import logging
import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from maxent.arrays import EPS, Array
from maxent.core.dual import Detail, Dual, Point, dual_of
from maxent.core.presolve import merge_equal_rows
from maxent.core.program import Multipliers, Program
from maxent.solvers.curvature import DenseCurvature, DiagonalCurvature, Precision, residual
from maxent.solvers.linesearch import Line

log = logging.getLogger("maxent")

FULL_PRECISION = 1e-15
CHEAP_PASS = 150_000  # entries; below this, going on to full precision costs next to nothing
CHEAP_ROOT = 3e8  # rows × features²
WIDEST_HESSIAN = 600  # for sparse features; dense ones and second attempts go further
WIDEST_HESSIAN_AT_ALL = 3000
STEPS, PATIENT_STEPS, STEPS_WITHOUT_HESSIAN = 40, 400, 3000
SAMPLE_SHARE = 16


@dataclass(eq=False)
class Run:
    """Where a search ended. Only the certificate says whether that is an answer."""

    point: Array
    value: float
    settled: bool
    hessian: Array | None
    path: list[Array] = field(default_factory=list)


class Search:
    """One minimisation of a dual. A patient one spares no cost and predicts nothing."""

    def __init__(self, dual: Dual, tol: float, *, patient: bool = False, goal: float = 0) -> None:
        self.dual, self.targets, self.tol, self.patient = dual, dual.targets, tol, patient
        width = len(dual.targets.lower)
        cheap = dual.count * dual.entries_per_row <= CHEAP_PASS
        self.rough = goal > 0
        self.goal = goal or (FULL_PRECISION if cheap or patient else tol / 30)
        wide = patient or dual.entries_per_row > width / 4
        diagonal = width > (WIDEST_HESSIAN_AT_ALL if wide else WIDEST_HESSIAN)
        drawn = max(dual.count / 10, 100 * width, 4000)
        exact = cheap or patient or diagonal or drawn > dual.count / 2
        self.detail = Detail(1.0 if exact else drawn / dual.count, diagonal)
        self.always_fresh = cheap or patient or diagonal
        self.steps = STEPS_WITHOUT_HESSIAN if diagonal else PATIENT_STEPS if patient else STEPS
        self.may_factor = patient or dual.count * width**2 <= CHEAP_ROOT
        self.curvature: DenseCurvature | DiagonalCurvature | None = None

    def _refresh(self, point: Array, found: Point) -> DenseCurvature | DiagonalCurvature:
        assert found.hessian is not None
        softness, old = self.targets.softness, self.curvature
        if self.detail.diagonal:
            self.curvature = DiagonalCurvature(found.hessian + softness)
            if isinstance(old, DiagonalCurvature):
                self.curvature.pairs = old.pairs
            return self.curvature
        hessian = found.hessian + np.diag(softness) if self.targets.any_soft else found.hessian
        precise = self.may_factor and self.detail.share == 1
        find_root = partial(self._root, point, found.gradient) if precise else None
        self.curvature = DenseCurvature(hessian, 64 * EPS * found.gradient**2, find_root)
        self.curvature.weak = old is not None and old.weak
        return self.curvature

    def _root(self, point: Array, gradient: Array) -> Array | None:
        root = self.dual.root(point, gradient)
        if root is None or not self.targets.any_soft:
            return root
        return np.vstack([root, np.diag(np.sqrt(self.targets.softness))])

    def _precision(self, gradient: Array, variances: Array) -> Precision:
        summing = EPS * math.sqrt(min(self.dual.count, 65_536) + 16) * abs(gradient)
        rounding = self.targets.resolution(gradient) + summing
        return Precision(np.maximum(self.tol * np.sqrt(variances), rounding), rounding)

    def run(self, point: Array, hessian: Array | None = None) -> Run:
        """Start at `point`, with the Hessian of a nearby problem if there is one."""
        dual, targets = self.dual, self.targets
        borrowed = hessian is not None and not self.always_fresh
        found = dual.at(point, None if borrowed else self.detail)
        if borrowed:
            found = found._replace(hessian=hessian)
        path, settled = [point], False
        previous, least, stalls, age, reach = 0.0, np.inf, 0, 0, 10.0
        curvature = self.curvature
        sound = len(point) and np.isfinite(found.value + found.gradient.sum())
        for _ in range(self.steps if sound else 0):
            if found.hessian is not None:
                curvature, age = self._refresh(point, found), 0
            assert curvature is not None
            slope = found.gradient + targets.softness * point
            precision = self._precision(found.gradient, curvature.variances)
            step = curvature.step(targets, point, slope, precision)
            if curvature.blind and (self.detail.share < 1 or age):
                # A rare event was not drawn, or the Hessian is out of date.
                self.detail = replace(self.detail, share=1.0)
                found = dual.at(point, self.detail)
                continue
            bounds = targets.pressed(np.where(point == 0, step, point))
            line = Line(dual, point, found, step, bounds)
            size = math.sqrt(max(-line.start.slope, 0.0))  # the distance left, in spreads
            ratio = size / previous if previous else 1.0
            log.debug("%s outcomes, step %d: %.1e to go", f"{dual.count:,}", len(path), size)
            stalls = stalls + 1 if size > 0.8 * least else 0
            least = min(least, size)
            if self._arrived(point, slope, precision, size, ratio, stalls, fresh=age == 0):
                settled = True
                if self.rough or (size < 1e-4 and not self.detail.diagonal):
                    gained = found.value + found.gradient @ step + size**2 / 2
                    point, found = point + step, found._replace(value=gained)
                    path.append(point)
                break
            detail = self._next_detail(size, ratio, age, curvature.weak)
            spreads = abs(found.gradient) + np.sqrt(curvature.variances)
            noise = 1e-14 * (1 + abs(found.value) + abs(point) @ spreads)
            flat = 0.3 if self.always_fresh and not self.detail.diagonal else 0.9
            trial = line.search(min(1.0, reach / size**2), detail, noise, flat) if size else None
            if trial is None:
                settled = size < 1e-6
                break
            if detail is None and self.always_fresh and trial.length != 1:
                trial = line.at(trial.length, self.detail)
            if trial.found.hessian is None or self.detail.diagonal:
                change = trial.found.gradient - found.gradient
                move = trial.point - point
                curvature.update(move, change + targets.softness * move)
            point, found, age = trial.point, trial.found, age + 1
            previous, reach = size * (trial.length == 1), max(10.0, -4 * trial.gain)
            path.append(point)
            if line.runs_away(trial):
                break
        dense = curvature.hessian if isinstance(curvature, DenseCurvature) else None
        return Run(point, found.value, settled, dense, path)

    def _arrived(
        self,
        point: Array,
        slope: Array,
        precision: Precision,
        size: float,
        ratio: float,
        stalls: int,
        *,
        fresh: bool,
    ) -> bool:
        """Whether one more step, taken unseen, ends the search."""
        if self.rough:
            return size < self.goal
        if not self.detail.diagonal:
            if size > 1e-4:
                return False
            shrinkage = ratio**2 if fresh and self.always_fresh else ratio
            if not self.patient and ratio < 0.3 and size * shrinkage < self.goal:
                return True
            if size > self.goal and stalls < (2 if size < 1e-12 else 4):
                return False
        miss = residual(self.targets, point, slope)
        if self.detail.diagonal:
            within = (abs(miss) <= precision.allowed * 0.7).all() and abs(point @ miss) < self.tol
            return bool(within or stalls > 200)
        return bool((abs(miss) <= precision.allowed).all() or stalls > 12)

    def _next_detail(self, size: float, ratio: float, age: int, weak: bool) -> Detail | None:
        """What the next pass should gather besides the gradient."""
        if self.always_fresh:
            converging = size < 1e-5 and ratio < 0.01 and not (weak or self.detail.diagonal)
            return None if converging else self.detail
        slow = age >= 2 and ratio > 0.2
        if slow and size < 0.1:
            self.detail = replace(self.detail, share=min(4 * self.detail.share, 1.0))
        return self.detail if slow or size > 0.25 else None


def newton(
    program: Program,
    tol: float,
    start: Multipliers | None = None,
    hessian: Array | None = None,
    *,
    patient: bool = False,
) -> tuple[Multipliers, Run]:
    program = merge_equal_rows(program)
    dual = dual_of(program)
    if start is None and not patient:
        start = _from_sample(program)
    search = Search(dual, tol, patient=patient)
    if program.caps is not None:
        search.goal = FULL_PRECISION  # Σ p = 1 is solved for, and users check it
    run = search.run(dual.pack(start), hessian)
    return dual.unpack(run.point, run.value), run


def _from_sample(program: Program) -> Multipliers | None:
    """The rough answer on a sample of the outcomes, if they are many and it has one."""
    rows = program.rows
    count = min(rows.count // SAMPLE_SHARE, 4_000_000 // max(int(rows.entries_per_row), 1))
    if count < max(25 * rows.width, 1000) or rows.width > WIDEST_HESSIAN:
        return None
    sample = replace(program, rows=rows.sample(count))
    dual = dual_of(sample)
    search = Search(dual, 1e-6, goal=math.sqrt(rows.width / count))
    search.steps = 15
    run = search.run(dual.pack(_from_sample(sample)))
    return dual.unpack(run.point, run.value) if run.settled else None
