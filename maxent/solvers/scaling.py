"""Scaling sweeps, for margins alone: each in turn is met exactly, by scaling its levels.

That is coordinate descent on the dual, and needs no exponential. Where it is slow, Anderson's
method extrapolates from the last sweeps, and a jump that raises the dual is taken back.
"""

from collections.abc import Iterator
from typing import Protocol

import numpy as np

from maxent.arrays import EPS, Array
from maxent.core.program import Program, Proposal
from maxent.core.tolerances import MOMENT_ROUNDING, SUM_ROUNDING
from maxent.features.categorical import Categorical
from maxent.features.crossed import Crossed, summed_to
from maxent.features.rows import LocalRows
from maxent.features.threads import threaded_map
from maxent.solvers.effort import WIDEST_HESSIAN
from maxent.solvers.newton import newton

WIDEST_FOR_NEWTON = 60  # levels, on a full table
PIECE = 100_000  # cells, which stay in cache from their scaling to their sum
PATIENCE = 150  # sweeps, within which the worst miss must halve
GOAL_SHARE = 4  # of tol
QUICK = 0.15  # of the miss; a sweep that leaves less is not worth extrapolating from
MEMORY, MOST_REMEMBERED = 40, 1_000_000  # sweeps, and sweeps × levels
LONGEST_JUMP = 20.0  # in log p


class Table(Protocol):
    """The prior, times the factors that it has been given for each margin's levels."""

    def scale(self, margin: int, factors: Array) -> None: ...

    def sums(self, margin: int) -> Array: ...


def _exponentiated(logs: Array, peak: float) -> Array:
    weights = np.subtract(logs, peak, order="C")
    return np.asarray(np.exp(weights, out=weights))


class Matrix:
    """With two margins, the cells are never written: the sums are matrix products."""

    def __init__(self, block: Crossed, log_h: Array, peak: float) -> None:
        lines = max(2 * PIECE // block.line, 1)
        self.runs = [slice(at, at + lines) for at in range(0, block.shape[0], lines)]
        logs = log_h.reshape(block.shape)
        self.pieces = threaded_map(lambda run: _exponentiated(logs[run], peak), self.runs)
        self.factors = [np.ones(length) for length in block.shape]

    def scale(self, margin: int, factors: Array) -> None:
        self.factors[margin] = self.factors[margin] * factors

    def sums(self, margin: int) -> Array:
        (rows, columns), every = self.factors, range(len(self.runs))
        if margin:
            parts = threaded_map(lambda at: np.dot(rows[self.runs[at]], self.pieces[at]), every)
            return np.asarray(sum(parts) * columns)
        return np.asarray(
            np.concatenate(threaded_map(lambda own: np.dot(own, columns), self.pieces)) * rows
        )


class Cells:
    """A full table in pieces. Its longest axis is put last, so that NumPy's loops are long."""

    def __init__(self, block: Crossed, log_h: Array, peak: float) -> None:
        *rest, second, longest = np.argsort(block.shape, kind="stable").tolist()
        order = [second, *rest, longest]
        logs, self.sizes = log_h.reshape(block.shape).transpose(order), block.sizes
        self.codes = [own.transpose(order).copy() for own in block.codes]
        lines = max(PIECE // logs[0].size, 1)
        self.runs = [slice(at, at + lines) for at in range(0, len(logs), lines)]
        self.pieces = threaded_map(lambda run: _exponentiated(logs[run], peak), self.runs)
        self.waiting: dict[int, Array] = {}

    def scale(self, margin: int, factors: Array) -> None:
        self.waiting[margin] = factors * self.waiting.get(margin, 1.0)

    def sums(self, margin: int) -> Array:
        tables = [factors.take(self.codes[at]) for at, factors in self.waiting.items()]
        codes, self.waiting = self.codes[margin], {}

        def scaled_sums(at: int) -> Array:
            piece, run = self.pieces[at], self.runs[at]
            for table in tables:
                piece *= table[run] if len(table) > 1 else table
            return summed_to(piece, (len(piece) if len(codes) > 1 else 1, *codes.shape[1:]))

        parts = threaded_map(scaled_sums, range(len(self.runs)))
        sums = np.concatenate(parts) if len(codes) > 1 else np.sum(parts, axis=0)
        return np.bincount(codes.ravel(), sums.ravel(), self.sizes[margin])


class Coded:
    """Rows that each have a level of each margin."""

    def __init__(self, block: Categorical, log_h: Array, peak: float) -> None:
        self.codes, self.sizes = [own.astype(np.intp) for own in block.codes], block.sizes
        self.weights = _exponentiated(log_h, peak)

    def scale(self, margin: int, factors: Array) -> None:
        self.weights *= factors.take(self.codes[margin], mode="wrap")

    def sums(self, margin: int) -> Array:
        return np.bincount(self.codes[margin], self.weights, self.sizes[margin])


class Anderson:
    """The blend of the last sweeps that would have moved least."""

    def __init__(self, width: int) -> None:
        self.memory = int(np.clip(MOST_REMEMBERED // width, 5, MEMORY))
        self.ends, self.moves = np.empty((2, self.memory, width))
        self.gram = np.empty((self.memory, self.memory))
        self.forget()

    def forget(self) -> None:
        self.count, self.last = 0, tuple[Array, ...]()

    def jump(self, end: Array, move: Array) -> Array | None:
        """From where a sweep ended, having moved by this much in spreads."""
        last, self.last = self.last, (end.copy(), move)
        if not last:
            return None
        slot, self.count = self.count % self.memory, self.count + 1
        size = np.linalg.norm(move - last[1]) + EPS**2
        self.ends[slot], self.moves[slot] = (end - last[0]) / size, (move - last[1]) / size
        used = slice(min(self.count, self.memory))
        self.gram[slot, used] = self.gram[used, slot] = self.moves[used] @ self.moves[slot]
        self.gram[slot, slot] = 1 + MOMENT_ROUNDING**0.75
        jump = np.linalg.solve(self.gram[used, used], self.moves[used] @ move) @ -self.ends[used]
        return np.asarray(jump * min(LONGEST_JUMP / (abs(jump).max() + EPS), 1.0))


def _sweeps(table: Table, parts: list[slice], wanted: Array, eta: Array) -> Iterator[float]:
    """The worst miss of each sweep, in mean deviations, as `eta` is brought towards the answer."""
    order = sorted(range(len(parts)), key=lambda at: parts[at].start - parts[at].stop)
    later = np.concatenate(
        [np.arange(parts[at].start, parts[at].stop) for at in order[1:] or order]
    )
    roots, units = np.sqrt(wanted[later]), 2 * (1 - wanted).clip(EPS**0.25)
    anderson, lowest, previous, ratios = Anderson(len(later)), np.inf, np.inf, np.ones(len(eta))

    def move(change: Array) -> None:
        step = np.zeros(len(eta))
        step[later] = change
        eta[:] += step
        for at in order[1:]:
            table.scale(at, np.exp(step[parts[at]]))

    jump = None
    while True:
        for at in order:
            own = parts[at]
            np.divide(wanted[own], table.sums(at), out=ratios[own], where=wanted[own] > 0)
            table.scale(at, ratios[own])
        logs = np.log(ratios)
        eta += logs
        yield (worst := float((abs(logs) / units)[later].max() + 0 * logs.sum()))
        value = -float(eta @ wanted)
        if jump is not None and value > lowest + SUM_ROUNDING * (1 + abs(eta) @ wanted):
            move(anderson.last[0] - eta[later])
            anderson.forget()
            jump = None
            continue
        jump = anderson.jump(eta[later], logs[later] * roots)
        if jump is not None and (worst > QUICK * previous or anderson.count > 3 or len(parts) == 2):
            move(jump)
        lowest, previous = value, worst


def scaling(program: Program, tol: float, start: Proposal | None) -> Proposal | None:
    """None unless the features are many levels of margins, each of which adds up to the whole."""
    rows, targets, block = program.rows, program.targets, program.rows.pattern
    widest = WIDEST_FOR_NEWTON if isinstance(block, Crossed) else WIDEST_HESSIAN
    if not (isinstance(block, Crossed | Categorical) and isinstance(rows, LocalRows)):
        return None
    if block.width <= widest or not program.is_exact:
        return None
    log_h, eta = rows.whole.log_h, np.zeros(block.width) if start is None else start.eta.copy()
    peak = float(log_h.max())
    table: Table = (
        Coded(block, log_h, peak)
        if isinstance(block, Categorical)
        else (Matrix if block.is_two_way else Cells)(block, log_h, peak)
    )
    for at, part in enumerate(block.parts) if eta.any() else ():
        eta[part] -= eta[part].max()
        table.scale(at, np.exp(eta[part]))
    least, waited = np.inf, 0
    for worst in _sweeps(table, block.parts, targets.lower, eta):
        least, waited = (worst, 0) if worst < least / 2 else (least, waited + 1)
        if not worst > max(tol / GOAL_SHARE, SUM_ROUNDING / GOAL_SHARE) or waited > PATIENCE:
            break
    if not np.isfinite(worst):
        return None
    return Proposal(eta, peak, settled=worst < tol, readout=start and start.readout)


def quickest(program: Program, tol: float, start: Proposal | None) -> Proposal:
    """Sweeps where they suit, and Newton's method for all that they leave."""
    found = scaling(program, tol, start)
    return found if found and found.settled else newton(program, tol, found or start)
