"""The tuned route: Newton's method on the dual, with as few passes over the data as will do.

Small problems get an exact Hessian at every step. Large ones start from the answer on a sample,
estimate the Hessian from a share of the outcomes, and let BFGS correct it.
"""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from maxent.arrays import EPS, NOISE_MARGIN, ROUNDOFF, TINY, Array
from maxent.core.dual import Detail, Dual, LogPartition, Point, dual_of
from maxent.core.program import Multipliers, Program, Proposal
from maxent.core.tolerances import (
    FULL_PRECISION,
    NEAR_ANSWER,
    ROUGH_TOL,
    SINGLE_PRECISION,
    SUM_ROUNDING,
)
from maxent.features.block import TALLEST_CHUNK
from maxent.features.factored import Factored
from maxent.features.rows import Chunk
from maxent.solvers.curvature import DenseCurvature, DiagonalCurvature, Precision, residual
from maxent.solvers.effort import CHEAP_HESSIAN, WIDEST_HESSIAN, Effort
from maxent.solvers.linesearch import Line
from maxent.solvers.presolve import merge_equal_rows

log = logging.getLogger("maxent")

STEPS, PATIENT_STEPS, DIAGONAL_STEPS = 40, 400, 3000
SAMPLE_SHARE = 16
FLAT_PRIOR, UNEVEN_PRIOR = 5, 30  # ranges of log h
GOAL_SHARE = 8  # of tol, in spreads; the gate measures in smaller units
BORROWED_ERROR = 0.05  # a guess at how far a nearby problem's Hessian is from ours


@dataclass(eq=False)
class Run:
    """Where a search ended. Only the certificate says whether that is an answer."""

    point: Array
    value: float
    gradient: Array
    settled: bool
    hessian: Array | None
    path: list[Array] = field(default_factory=list)


class Search:
    """One minimisation of a dual. A patient one spares no cost and forecasts nothing.

    With `within`, it stops at that distance from the answer, in spreads.
    """

    def __init__(self, dual: Dual, tol: float, *, patient: bool = False, within: float = 0) -> None:
        self.dual, self.targets, self.tol = dual, dual.targets, tol
        self.patient, self.within = patient, within
        self.effort = effort = Effort(dual, patient=patient)
        self.goal = within or (FULL_PRECISION if effort.cheap else tol / GOAL_SHARE)
        self.steps = DIAGONAL_STEPS if effort.diagonal else PATIENT_STEPS if patient else STEPS
        self.curvature: DenseCurvature | DiagonalCurvature = DiagonalCurvature(np.zeros(0))
        self.gathered = effort.quick  # what the curvature was made from
        self.age = 0  # steps since then
        self.thinness: Callable[[Array], Array | float] = lambda spreads: 1.0  # E|φ − b| over those

    def _refresh(self, point: Array, found: Point, detail: Detail) -> None:
        assert found.hessian is not None
        softness, old = self.targets.softness, self.curvature
        self.gathered, self.age = detail, 0
        if isinstance(old, DiagonalCurvature) and detail.diagonal:
            old.variances = np.maximum(found.hessian, 0.0) + softness
            return
        noise = 64 * EPS * found.gradient**2
        if detail.rough:
            noise = SINGLE_PRECISION * (found.gradient**2 + found.hessian.diagonal())
        hessian = found.hessian + self.targets.errors if self.targets.any_soft else found.hessian
        precise = self.effort.may_factor and detail.share == 1 and not detail.rough
        find_root = partial(self._root, point, found.gradient) if precise else None
        self.curvature = DenseCurvature(hessian, noise, find_root)
        self.curvature.weak = old.weak and not detail.rough

    def _root(self, point: Array, gradient: Array) -> Array | None:
        root = self.dual.root(point, gradient)
        if root is None or not self.targets.any_soft:
            return root
        return np.vstack([root, self.targets.error_root.T])

    def _step(self, point: Array, found: Point) -> tuple[Array, Array, Precision]:
        """The step, from a better Hessian if this one will not do; the slope; the precision."""
        slope = found.gradient + self.targets.give(point)
        summing = EPS * (4 + min(self.dual.count, TALLEST_CHUNK) / 8) * abs(found.gradient)
        rounding = self.targets.resolution(found.gradient) + summing
        while True:
            curvature, effort = self.curvature, self.effort
            spreads = np.sqrt(curvature.variances)
            noise = self.dual.noise(found.gradient, curvature.variances)
            units = spreads * self.thinness(spreads)
            rounding = np.maximum(rounding, np.sqrt(noise) / (2 * NOISE_MARGIN))
            allowed = np.maximum(self.tol * units, rounding)
            precision = Precision(allowed, rounding, rounding**2 / 16 + noise)
            usable = np.isfinite(curvature.variances.sum())
            step = curvature.step(self.targets, point, slope, precision) if usable else 0 * slope
            if self.gathered.rough and (curvature.weak or not usable):
                effort.raise_precision()
            elif curvature.blind and self.gathered.share < 1:
                effort.stop_drawing()  # a rare event was not drawn
            elif not (curvature.blind and self.age):
                return step, slope, precision
            self._refresh(point, self.dual.at(point, effort.quick), effort.quick)

    def run(self, point: Array, hessian: Array | None = None, ceiling: float = np.inf) -> Run:
        """Start at `point`, with the Hessian of a nearby problem if there is one.

        If the objective there is above `ceiling`, start at zero instead.
        """
        dual, targets, effort = self.dual, self.targets, self.effort
        borrowed = hessian is not None and not effort.always_fresh
        found = dual.at(point, None if borrowed else effort.quick)
        if found.value - targets.pressed(point) @ point > ceiling:
            return self.run(point * 0)  # an outlier that the sample missed has taken over
        path, settled = [point], False
        if not (len(point) and np.isfinite(found.value + found.gradient.sum())):
            return Run(point, found.value, found.gradient, settled, None, path)
        if borrowed:
            assert hessian is not None
            self.curvature, self.age = DenseCurvature(hessian, 64 * EPS * found.gradient**2), 1
            self.gathered = replace(effort.whole, rough=False)
        else:
            self._refresh(point, found, effort.quick)
        previous, least, stalls, reach = 0.0, np.inf, 0, 10.0
        for count in range(1, self.steps + 1):
            step, slope, precision = self._step(point, found)
            pressed = targets.pressed(np.where(point == 0, step, point))
            line = Line(dual, point, found, step, pressed)
            size = math.sqrt(max(-line.start.slope, 0.0))  # the distance left, in spreads
            log.debug("%d outcomes, step %d: %.1e to go", dual.count, count, size)
            ratio = size / previous if previous else 1.0
            stalls, least = stalls + 1 if size > 0.8 * least else 0, min(least, size)
            if self._arrived(point, slope, precision, size, ratio, stalls):
                settled = True
                if not effort.diagonal:
                    gained = found.value + found.gradient @ step + size**2 / 2
                    point, found = point + step, found._replace(value=gained)
                    path.append(point)
                break
            detail = effort.next_detail(size, self._shrinkage(size, ratio, previous), self.goal)
            spreads = abs(found.gradient) + np.sqrt(self.curvature.variances)
            noise = SUM_ROUNDING * (1 + abs(found.value) + abs(point) @ spreads)
            flat = 0.3 if effort.cheap and not effort.diagonal else 0.9
            trial = line.search(min(1.0, reach / size**2), detail, noise, flat) if size else None
            if trial is None:
                settled = size < ROUGH_TOL
                break
            if detail is None and trial.length != 1 and not effort.diagonal:
                detail = effort.quick
                trial = line.at(trial.length, detail)
            if detail is None or detail.diagonal:
                move = trial.point - point
                change = trial.found.gradient - found.gradient + targets.give(move)
                self.curvature.update(move, change)
            point, found, self.age = trial.point, trial.found, self.age + 1
            if detail is not None:
                self._refresh(point, found, detail)
            previous, reach = size * (trial.length == 1), max(10.0, -4 * trial.gain)
            path.append(point)
            if effort.diagonal and len(path) > STEPS // 2:
                del path[1:-1:2]  # each is as large as a gradient
            if line.runs_away(trial):
                break
        dense = self.curvature.measured if isinstance(self.curvature, DenseCurvature) else None
        return Run(point, found.value, found.gradient, settled, dense, path)

    def _shrinkage(self, size: float, ratio: float, previous: float) -> float:
        """A forecast of the next step's size over this one's."""
        if self.effort.always_fresh:
            return 1.0 if self.curvature.weak else ratio
        if self.age == 0:
            return size + self.effort.drawing_error * (self.gathered.share < 1)
        return ratio if previous else size + BORROWED_ERROR

    def _arrived(
        self,
        point: Array,
        slope: Array,
        precision: Precision,
        size: float,
        ratio: float,
        stalls: int,
    ) -> bool:
        """Whether one more step, taken unseen, ends the search."""
        if self.within:
            return size < self.within
        diagonal = self.effort.diagonal
        if not diagonal:
            if size > NEAR_ANSWER:
                return False
            exact = self.age == 0 and self.gathered.share == 1
            shrinkage = ratio**2 + SINGLE_PRECISION * self.gathered.rough if exact else ratio
            if not self.patient and ratio < 0.3 and size * shrinkage < self.goal:
                return True
            if size > self.goal and stalls < (2 if size < ROUNDOFF else 4):
                return False
        miss = residual(self.targets, point, slope)
        if diagonal:
            met = (abs(miss) <= precision.allowed * 0.7).all() and abs(point @ miss) < self.tol
            return bool(met or stalls > 200)
        return bool((abs(miss) <= precision.allowed).all() or stalls > 12)


def newton(
    program: Program, tol: float, start: Proposal | None, *, patient: bool = False
) -> Proposal:
    program = merge_equal_rows(program)
    hessian = None if start is None or patient else start.hessian
    dual = dual_of(program)
    first: Multipliers | None = start
    if start is None and not patient:
        first, hessian = _from_sample(program)
    ceiling = np.inf if hessian is None else dual.highest()
    if start is None and dual.gram_cost <= CHEAP_HESSIAN:
        hessian = None  # the sample's misses the outliers, which costs more passes than it saves
    search = Search(dual, tol, patient=patient)
    if search.effort.diagonal:
        search.thinness = _thinness(dual)
    if len(dual.targets.lower) > program.rows.width:
        search.goal = min(search.goal, SUM_ROUNDING)  # Σ p = 1 is solved for, and users check it
    run = search.run(dual.pack(first), hessian, ceiling)
    found = dual.unpack(run.point, run.value)
    if last := search.effort.last_detail(search.gathered):
        run.hessian = dual.at(run.point, last).hessian if run.settled else None
    return Proposal(
        found.eta, found.level, settled=run.settled, gradient=run.gradient, hessian=run.hessian,
        path=run.path, readout=start and start.readout,
    )  # fmt: skip


def patient_newton(program: Program, tol: float, start: Proposal | None) -> Proposal:
    return newton(program, tol, start, patient=True)


def tempered_newton(program: Program, tol: float, start: Proposal | None) -> Proposal | None:
    """By way of ever less flattened priors, h^power, whose η is about `power` times ours."""
    unevenness = program.rows.log_prior_total - program.rows.least_log_prior
    if unevenness <= UNEVEN_PRIOR or not program.normaliser.is_simplex:
        return None
    found = replace(program.at_prior, readout=start and start.readout)
    for halvings in range(int(np.log2(unevenness / FLAT_PRIOR)), 0, -1):
        rows = program.rows.changed(partial(_flattened, 0.5**halvings))
        found = patient_newton(replace(program, rows=rows), ROUGH_TOL, found)
        found = replace(found, eta=2 * found.eta)
    return patient_newton(program, tol, found)


def _flattened(power: float, chunk: Chunk) -> Chunk:
    return chunk.with_prior(chunk.log_h * power)


def _thinness(dual: LogPartition) -> Callable[[Array], Array | float]:
    """A rare feature's mean deviation is far below its spread. Its structure says by how much."""
    rows = dual.program.rows
    if rows.pattern.indicators or isinstance(rows.pattern, Factored):
        extent = 1.0 if rows.pattern.indicators else dual.program.extent + TINY
        return lambda spreads: np.minimum(2 * spreads / extent, 1.0)

    def sums(chunk: Chunk) -> Array:
        features, ones = chunk.features, np.ones(chunk.features.height)
        return np.array([features.deviations(ones, np.zeros(rows.width)), features.squares(ones)])

    distances, squares = np.sum(rows.map(sums), axis=0) / rows.count
    shares = np.ones(len(dual.targets.lower))
    np.divide(distances, np.sqrt(squares), out=shares[: rows.width], where=squares > 0)
    return lambda spreads: shares


def _from_sample(program: Program) -> tuple[Multipliers | None, Array | None]:
    """The rough answer on a sample of the outcomes, if they are many and it has one."""
    rows = program.rows
    count = min(rows.count // SAMPLE_SHARE, 4_000_000 // max(int(rows.entries_per_row), 1))
    if count < max(25 * rows.width, 1000) or rows.width > WIDEST_HESSIAN:
        return None, None
    if isinstance(rows.pattern, Factored):  # its passes are cheaper than a sample's features
        return None, None
    if not program.normaliser.proportional or len(program.normaliser.totals) > 1:
        return None, None
    sample = replace(program, rows=rows.sample(count))
    return rough_answer(sample, count, *_from_sample(sample))


def rough_answer(
    sample: Program, count: int, start: Multipliers | None, hessian: Array | None
) -> tuple[Multipliers | None, Array | None]:
    """As near as a sample of this size is to the whole, with the Hessian there."""
    dual = dual_of(sample)
    search = Search(dual, ROUGH_TOL, within=2 * math.sqrt(sample.rows.width / count))
    search.steps = 15
    run = search.run(dual.pack(start), hessian, np.inf if hessian is None else dual.highest())
    return (dual.unpack(run.point, run.value), run.hessian) if run.settled else (None, None)
