"""The search for the threshold of each CVaR, which must come to be its quantile."""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.backends.answer import Answer, OuterSearch
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.certify.tangency import level_miss
from maxent.core.tolerances import SUM_ROUNDING
from maxent.errors import (
    ConvergenceError,
    InfeasibleError,
    MaxEntError,
    NotAttainedError,
    ProblemError,
    UnboundedError,
    listing,
)
from maxent.language.convexity import CONCAVE, CONVEX, bends, is_convex_set
from maxent.language.linear import Requirement
from maxent.language.tree import (
    Node,
    Number,
    call,
    conditioned,
    is_moment,
    outermost_moments,
    unconditioned,
)
from maxent.search.tail_cover import covered

if TYPE_CHECKING:
    from maxent.search.shortfall import ShortfallBackend

MOST_TRIALS, MOST_SWEEPS = 80, 60
FURTHEST_GUESS = 30  # times the last move
OTHER_LEVELS = (0.2, 0.5, 0.9)  # of the quantiles at which further searches start
Ends = list[tuple[float, float]]


def tails_of(item: Requirement) -> list[Node]:
    return (
        [own for own in outermost_moments(item.subject) if unconditioned(own)[0].op == "CVaR"]
        if item.is_free
        else []
    )


def _quantile(tail: Node, level: float | None = None) -> Node:
    moment, condition = unconditioned(tail)
    own = moment.args[1] if level is None else Number(level)
    return conditioned(call("Quantile", moment.args[0], own), condition)


@dataclass(frozen=True, eq=False)
class Trial:
    thresholds: dict[Node, float]
    answer: Answer

    def statistic(self, node: Node) -> float:
        return float(self.answer.distribution.statistic(node))

    def miss(self, tail: Node) -> float:
        return level_miss(tail, self.thresholds[tail], self.answer.distribution.statistics)


class ThresholdSearch:
    def __init__(self, backend: "ShortfallBackend", tol: float) -> None:
        self.backend, self.tol, self.starts = backend, tol, 1
        self.stated: Ends = [(item.lower, item.upper) for item in backend.free]
        self.ends = self.stated

    def at(self, thresholds: dict[Node, float], near: Trial | None = None) -> Trial:
        backend = self.backend._given(thresholds, self.ends)
        warm = near and len(near.answer.eta) == len(backend.layout.owners) and not near.answer.faces
        return Trial(
            thresholds,
            backend.solve(
                "newton", self.tol, near.answer if near and warm and backend.is_ready else None
            ),
        )

    def along(self, tail: Node, trial: Trial) -> Trial:
        """Move one threshold until it is the quantile: by secants, and onto outcomes."""
        low, high, miss, before = -np.inf, np.inf, trial.miss(tail), None
        for _ in range(MOST_TRIALS):
            t = trial.thresholds[tail]
            if abs(miss) <= 10 * self.tol:
                return trial
            low, high = (low, t) if miss > 0 else (t, high)
            guesses: list[float] = []
            if before and miss != before[1]:
                secant = t - miss * (t - before[0]) / (miss - before[1])
                guesses += [secant] * (abs(secant - t) < FURTHEST_GUESS * abs(t - before[0]))
            # A miss that hardly shrinks lies across the jump at an outcome.
            if not (
                before and guesses and low < guesses[0] < high and abs(miss) < abs(before[1]) / 2
            ):
                guesses.insert(0, trial.statistic(_quantile(tail)))
                if (
                    before
                    and np.isinf(high - low)
                    and guesses[1:]
                    and abs(guesses[1] - t) > 2 * abs(guesses[0] - t)
                ):
                    guesses.reverse()
            failure: MaxEntError | None = None
            for guess in (own for own in (*guesses, low / 2 + high / 2) if low < own < high):
                try:
                    trial = self.at(trial.thresholds | {tail: float(guess)}, trial)
                    before = (t, miss)
                    break
                except InfeasibleError as error:
                    if self.is_relaxation:
                        raise
                    failure = error
                except MaxEntError as error:
                    failure = error
            else:
                with suppress(MaxEntError):
                    if failure:
                        trial = self.at(trial.thresholds | {tail: trial.statistic(_quantile(tail))})
                        before = (t, miss)
                        miss = trial.miss(tail)
                        continue
                break
            miss = trial.miss(tail)
        raise self._gave_up()

    def settled(self, thresholds: dict[Node, float]) -> Trial:
        trial = self.at(thresholds)
        for _ in range(MOST_SWEEPS):
            start = trial
            for tail in self._binding():
                trial = self.along(tail, trial)
            if trial is start or len(self._binding()) == 1:
                return trial
        raise self._gave_up()

    def _binding(self) -> list[Node]:
        pairs = zip(self.backend.free, self.ends, strict=True)
        return list(
            dict.fromkeys(
                t for item, ends in pairs if ends != (-np.inf, np.inf) for t in tails_of(item)
            )
        )

    @property
    def is_relaxation(self) -> bool:
        """Whether any thresholds ask less than the statement does."""
        return self.ends == self._convex_sides()

    def _convex_sides(self) -> Ends:
        return [
            (
                item.lower if bends(item.subject, CONCAVE) else -np.inf,
                item.upper
                if is_convex_set(item.subject, CONVEX, item.upper)
                and (not item.spread or bends(item.subject, CONVEX))
                else np.inf,
            )
            for item in self.backend.free
        ]

    def _gave_up(self) -> ConvergenceError:
        return ConvergenceError(
            "The search for the thresholds under "
            f"{listing(item.relation for item in self.backend.free)} "
            "found no answer. This does not show that there is none."
        )

    def _above_the_bounds(self, share: float) -> dict[Node, float]:
        """For want of a distribution to take quantiles from."""
        top = max(end for pair in self.stated for end in pair if np.isfinite(end))
        return dict.fromkeys(self.backend.tails, top + share * (abs(top) + 1))

    def _first_thresholds(self) -> tuple[dict[Node, float], Any]:
        """The quantiles under the other constraints, and that distribution, if there is one."""
        backend = self.backend
        try:
            alone = len(backend.stated) == len(backend.free) and not backend.statement.is_capped
            base = (backend.prior if alone else None) or backend.without_free.solve(
                "newton"
            ).distribution
        except (UnboundedError, NotAttainedError):
            return self._above_the_bounds(1.0), None
        quantiles = base.statistics([*map(_quantile, backend.tails)])
        if not np.isfinite(quantiles).all():
            raise ProblemError(
                f"In {listing(item.relation for item in backend.free)}: the condition has no "
                "probability."
            )
        return dict(zip(backend.tails, map(float, quantiles), strict=True)), base

    def answer(self, method: str) -> Answer:
        """First without the sides that are not convex: if those hold anyway, nothing is better."""
        backend, (thresholds, base) = self.backend, self._first_thresholds()
        self.ends, trial, proof = self._convex_sides(), None, "convex"
        if self._binding():
            with suppress(*() if base else (UnboundedError, NotAttainedError)):
                trial = self.settled(thresholds)
                base = trial.answer.distribution
        if not self.is_stated and not (base and self._holds(base, trial)):
            self.ends = self.stated
            trial, proof = self._not_convex(thresholds, base)
        elif base is None:
            self.settled(thresholds)  # which raises the verdict
        self.ends = self.stated
        if (
            trial is None
            or not self.is_stated
            or (proof == "convex" and self._convex_sides() != self.stated)
        ):
            known = trial.thresholds if trial else thresholds
            loose = [
                tail
                for tail in backend.tails
                if trial is None or abs(trial.miss(tail)) > 10 * self.tol
            ]
            trial = self.at(
                known | {tail: float(base.statistic(_quantile(tail))) for tail in loose if trial},
                trial,
            )
        return self._gated(trial, proof, method)

    @property
    def is_stated(self) -> bool:
        return self.ends == self.stated

    def _holds(self, distribution: Any, trial: Trial | None) -> bool:
        """Whether the sides that were lifted hold."""
        free = self.backend.free
        values = distribution.statistics([item.subject for item in free])
        units = np.zeros(len(free))
        if trial:
            units = trial.answer.layout.by_entry(trial.answer.certificate.units)
            units = units[[*map(self.backend.position, free)]]
        rooms = 10 * self.tol * units + SUM_ROUNDING * np.abs(values)
        for value, room, (lower, upper), kept in zip(
            values, rooms, self.stated, self.ends, strict=True
        ):
            if (kept[0] != lower and value < lower - room) or (
                kept[1] != upper and value > upper + room
            ):
                return False
        return True

    def _not_convex(self, thresholds: dict[Node, float], base: Any) -> tuple[Trial, Any]:
        lone = (
            self.backend.free[0] if len(self.backend.free) == len(self.backend.tails) == 1 else None
        )
        lone = lone if lone and is_moment(lone.subject) and np.isfinite(lone.lower) else None
        starts, found, failure = [thresholds], [], None
        if lone and base:  # the threshold is above the mean below it
            gap = thresholds[lone.subject] - float(base.statistic(lone.subject))
            starts = [{lone.subject: max(thresholds[lone.subject], lone.lower + gap)}]
        cover = (
            lone
            and isinstance(base, FiniteDistribution)
            and unconditioned(lone.subject)[1] is None
            and not self.backend.statement.is_capped
            and self.backend.statement.within is None
        )
        others = (
            {t: float(base.statistic(_quantile(t, level))) for t in thresholds}
            if base
            else self._above_the_bounds(level**4)
            for level in OTHER_LEVELS
        )
        for start in chain(starts, others):
            try:
                found.append(self.settled(start))
            except ProblemError:
                raise
            except MaxEntError as error:
                failure = error
            if lone and cover:
                cover, best = False, covered(self, lone, found[0] if found else None, base)
                if best:
                    return best, "covered"
            self.starts += 1
        self.starts -= 1
        if found:
            return min(found, key=lambda trial: trial.answer.objective), None
        if (
            isinstance(failure, UnboundedError)
            and self.stated == [(low, np.inf) for low, _ in self.stated]
            and lone
        ):
            raise failure
        raise self._gave_up()

    def _gated(self, trial: Trial, proof: Any, method: str) -> Answer:
        """The gate works out each CVaR as stated, and checks each threshold."""
        answer, stated = trial.answer, []
        for item, own in zip(self.backend.stated, answer.backend.stated, strict=True):
            if (
                item in self.backend.free
                and isinstance(item, Requirement)
                and isinstance(own, Requirement)
            ):
                thresholds = {tail: trial.thresholds[tail] for tail in tails_of(item)}
                own = replace(
                    own,
                    subject=item.subject,
                    lower=item.lower,
                    upper=item.upper,
                    thresholds=thresholds,
                    draft=False,
                )
            stated.append(own)
        final = self.backend.inner.restated(stated).solve(
            method, self.tol, None if answer.faces else answer
        )
        inner = answer.search or OuterSearch("linear")
        one_sided = all(np.isinf(upper - lower) for lower, upper in self.stated)
        if not inner.proof or (inner.proof == "covered" and not one_sided):
            proof = None
        return replace(
            final, search=OuterSearch(proof, max(self.starts, inner.starts), inner.choices)
        )
