"""One set of rows weighted to its targets, and how its weights answer to a change in the sample."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from maxent.api.problem import backend_of, problem_of
from maxent.api.solution import Solution, answer_of
from maxent.arrays import ROUNDOFF, Array
from maxent.backends.answer import Answer
from maxent.backends.listed.backend import ListedBackend
from maxent.backends.pipeline import solve_program
from maxent.backends.statement import Statement
from maxent.core.normalisers import FreeTotal, Normaliser
from maxent.core.program import Program, Proposal, Targets
from maxent.core.tolerances import MOMENT_ROUNDING, SOLVE_ROUNDING
from maxent.errors import ProblemError
from maxent.features.block import Block
from maxent.features.rows import Chunk, LocalRows
from maxent.features.shifted import shifted
from maxent.language.constraints import E, Relation
from maxent.supports.finite import Table

WIDEST_REGRESSION = 5000
SUMS = ("count", "total")  # the kinds of target that grow with the total weight

Bounds = tuple[float, float] | None
Size = Literal["known", "estimated", "free"]  # estimated: the sum of the starting weights


@dataclass(frozen=True)
class Caps:
    ratio: Bounds = None
    weight: Bounds = None

    def on_p(self, total: float) -> Bounds:
        return self.weight and (self.weight[0] / total, self.weight[1] / total)


def columns_between(
    matrix: Any, names: Sequence[str], lower: Any, upper: Any, rounding: Any
) -> Relation:
    return replace(E(matrix).between(lower, upper), columns=names, rounding=rounding)


def _homogeneous(shares: Array, log_unit: float, chunk: Chunk) -> Chunk:
    return replace(
        chunk, features=shifted(chunk.features, shares), log_prior=chunk.log_h - log_unit
    )


def with_free_total(program: Program, is_sum: Array, unit: float, caps: Caps) -> Program:
    """For p = weights / unit. A share or a mean b becomes Σ p·(φ − b) = 0, at any total."""
    shares = np.where(is_sum, 0.0, program.targets.lower)
    rows = program.rows.changed(partial(_homogeneous, shares, np.log(unit)))
    normaliser = FreeTotal().within(caps.ratio, 0.0).limited(caps.on_p(unit))
    return Program(rows, program.targets.moved(shares), normaliser)


class Regression:
    """Weighted least squares on the `used` features, about `origin` or else with a constant."""

    def __init__(self, features: Block, weights: Array, used: Array, origin: Array | None) -> None:
        if features.width > WIDEST_REGRESSION:
            raise ProblemError(f"Standard errors are limited to {WIDEST_REGRESSION:,} targets.")
        self.weights = shares = weights / (weights.sum() or 1.0)
        self.constant = origin is None
        self.origin = features.transposed_times(shares) if origin is None else origin
        self.features = shifted(features, self.origin).loaded()
        rows = LocalRows(Chunk(self.features))
        gram = np.sum(rows.map(lambda chunk: chunk.features.gram(shares[chunk.span])), axis=0)
        noise = ROUNDOFF * self.origin**2 * (1.0 if not features.is_dense else ROUNDOFF)
        self.used = used & (gram.diagonal() > noise)
        scale = np.sqrt(gram.diagonal()[self.used])
        sizes, axes = np.linalg.eigh(gram[np.ix_(self.used, self.used)] / np.outer(scale, scale))
        kept = sizes > SOLVE_ROUNDING * sizes.max(initial=0.0)
        self.root = axes[:, kept] / np.sqrt(sizes[kept]) / scale[:, None]

    def __call__(self, outcome: Array) -> tuple[float, Array, Array]:
        """The fit at the origin, the slopes, and the residuals."""
        level = float(self.weights @ outcome) * self.constant
        crossed = self.features.transposed_times(self.weights * (outcome - level))
        slopes = np.zeros(self.features.width)
        slopes[self.used] = self.root @ (crossed[self.used] @ self.root)
        return level, slopes, outcome - level - self.features.times(slopes)


class Gaps(NamedTuple):
    """Targets that hold among those who answered. Other rows count as the targets themselves."""

    name: str
    entries: slice
    answered: Array


@dataclass(frozen=True, eq=False)
class Calibration:
    """`kinds` has "share", "count", "mean" or "total" for each entry of the solution."""

    solution: Solution
    total: float
    size: Size
    caps: Caps
    kinds: Array
    rows: Array | slice
    name: str = ""  # of its group, where there are several
    gaps: Sequence[Gaps] = ()

    def answering(self, weights: Array) -> Array:
        """For each entry, the share of the weights that its target is about."""
        shares = np.ones(len(self.kinds))
        for own in self.gaps:
            shares[own.entries] = weights @ own.answered / weights.sum()
        return shares

    def deserted(self, start: Array, weights: Array) -> list[Gaps]:
        return [own for own in self.gaps if start @ own.answered and not weights @ own.answered]

    @property
    def answer(self) -> Answer:
        return answer_of(self.solution)

    @property
    def program(self) -> Program:
        assert isinstance(self.answer.backend, ListedBackend)
        return self.answer.backend.program

    @property
    def is_sum(self) -> Array:
        return np.isin(self.kinds, SUMS)

    @cached_property
    def start(self) -> Array:
        return np.asarray(np.exp(self.program.local.log_h))

    @cached_property
    def weights(self) -> Any:
        return self.solution.p * self.total

    @cached_property
    def _held(self) -> tuple[Array, Array]:
        """The rows that a bound holds, and those of them that a ratio bound does."""
        answer, normaliser = self.answer, self.answer.posed.normaliser
        if not normaliser.capped:
            return np.zeros(len(self.start), dtype=bool), np.zeros(len(self.start), dtype=bool)
        ratios = normaliser.log_ratios(answer.eta, answer.level, answer.posed.local)
        held = normaliser.clip(ratios, answer.posed.local)
        return held != ratios, (held != ratios) & np.isin(
            held, (normaliser.floor, normaliser.ceiling)
        )

    def _regression(self, weights: Array) -> Regression:
        targets, origin = self.program.targets, None
        if self.size == "free":
            origin = np.where(self.is_sum[self.answer.layout.owners], 0.0, targets.lower)
        used = targets.equal | (self.answer.eta != 0)
        return Regression(self.program.local.features, weights, used, origin)

    @cached_property
    def _derivative(self) -> Regression:
        return self._regression(self.weights * ~self._held[0])

    @cached_property
    def _greg(self) -> Regression:
        return self._regression(self.start * (self.weights > 0))

    def influence(self, slopes: Array, *, greg: bool = False) -> tuple[Array, Array]:
        """For a statistic with these slopes in the weights: its derivative in how many times
        each row counts, and in each entry's target as a share or a mean.

        Whatever the features explain of it is fixed by the targets, so only the residuals count.
        """
        regression = self._greg if greg else self._derivative
        weights = self.weights
        start = self.start
        level, coefficients, residuals = regression(slopes)
        influence = weights * residuals
        if self.size == "estimated" and greg:
            influence += start * (weights @ slopes) / self.total
        elif self.size == "estimated":
            reached = self.answer.means + self.answer.targets.origin
            influence += start * (level + coefficients @ (reached - regression.origin))
        elif self.size == "known" and not greg:  # ratio bounds move with the starting total
            influence -= start * influence[self._held[1]].sum() / start.sum()
        by_target = self.answer.layout.by_entry(coefficients) * self.answering(weights)
        return influence, self.total * by_target

    def again(self, start: Array, targets: Any, caps: Caps) -> Array:
        """The weights when each row counts as these starting weights say, bounds and all.

        It raises what the pipeline raises.
        """
        with np.errstate(divide="ignore", invalid="ignore"):
            logs, own = np.log(start), self.program.local
            counts = np.where(self.start > 0, logs - own.log_h, 0.0) if caps.weight else None
        rows = LocalRows(replace(own, log_prior=logs, log_counts=counts))
        program, tol = Program(rows, targets), self.answer.certificate.tol
        total = start.sum() if self.size == "estimated" else self.total
        is_sum = self.is_sum[self.answer.layout.owners]
        if targets.any_soft and self.gaps:  # or the miss would shrink by moving weight off them
            answered = np.column_stack([own.answered for own in self.gaps]) * 1.0
            shares = start @ answered / start.sum()
            program = replace(program.extended(answered, Targets.of(shares, shares)), survey=None)
            is_sum = np.append(is_sum, shares < 0)
        if self.size == "free":
            program = with_free_total(program, is_sum, total, caps)
        else:
            normaliser = Normaliser().within(caps.ratio, rows.log_prior_total)
            program = replace(program, normaliser=normaliser.limited(caps.on_p(total)))
        near = Proposal(self.answer.eta, 0.0 if self.size == "free" else self.answer.level)
        same = caps == self.caps and not (targets.any_soft or self.answer.faces)
        found = solve_program(program, "newton", tol, near if same else None)
        return np.asarray(np.asarray(found.p) * total)


def joint_solution(table: Table, calibrations: Sequence[Calibration]) -> Solution:
    """The groups' problems as one, with each group's share fixed. It starts from their answers."""
    total = sum(part.total for part in calibrations)
    prior, names, blocks, ends, etas = np.zeros(table.size), [], [], [], []
    for part in calibrations:
        targets, share, answer = part.program.targets, part.total / total, part.answer
        scale = 1.0 if part.size == "free" else part.total / part.start.sum()
        prior[part.rows] = part.start * scale
        features, origin = part.program.local.features.moved(targets.centres)
        labels = np.array(answer.layout.labels, dtype=object)[answer.layout.owners]
        moved = (f"({f}) - {b:.6g}" if b else f for f, b in zip(labels, origin, strict=True))
        names += [*(f"{label} | {part.name}" for label in moved), part.name]
        blocks.append(scipy.sparse.hstack([features.sparse(), np.ones((features.height, 1))]))
        lower, upper = (np.append(end - origin, 1) for end in (targets.lower, targets.upper))
        rounding = np.append(targets.resolution(targets.centres), MOMENT_ROUNDING)
        ends.append(share * np.array([lower, upper, rounding]))
        level = answer.level + answer.eta @ (answer.targets.origin - origin)
        etas.append(np.append(answer.eta, np.log(share / scale) - level))
    rows = np.concatenate([np.arange(table.size)[part.rows] for part in calibrations])
    order, caps, eta = np.argsort(rows), calibrations[0].caps, np.concatenate(etas)
    rows = rows[order]
    constraint = columns_between(
        scipy.sparse.block_diag(blocks, "csr")[order], names, *np.hstack(ends)
    )
    statement = Statement(
        Table(table.frame(rows)), (constraint,), prior[rows],
        ratio_bounds=rescaled(caps.ratio, prior.sum() / total), p_bounds=caps.on_p(total),
    )  # fmt: skip
    problem = problem_of(statement)
    backend: Any = backend_of(problem)
    start = Proposal(eta, -float(eta @ backend.program.centred.targets.origin))
    return Solution(problem, backend.solve("newton", calibrations[0].answer.certificate.tol, start))


def rescaled(bounds: Bounds, factor: float) -> Bounds:
    return bounds and (bounds[0] * factor, bounds[1] * factor)


def placed(calibrations: Sequence[Calibration], weights: Array) -> Array:
    """With each calibration's weights put in its rows."""
    for part in calibrations:
        weights[part.rows] = part.weights
    return weights
