"""One outer search, from its starts to its proof, and the answer or refusal that it ends in."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer, OuterSearch
from maxent.core.dual import Detail
from maxent.core.program import Proposal, Targets
from maxent.core.tolerances import COVER_GAP
from maxent.errors import (
    ConvergenceError,
    InfeasibleError,
    MaxEntError,
    NotAttainedError,
    ProblemError,
    UnboundedError,
)
from maxent.language.convexity import CONCAVE, CONVEX, bends
from maxent.language.linear import Part, Requirement
from maxent.language.moments import Moments, Subject
from maxent.search.cover import Cover
from maxent.search.poles import refuse_pole
from maxent.search.tilts import Tilts
from maxent.solvers.outer import Iterate, Outcome

if TYPE_CHECKING:
    from maxent.search.smooth import SmoothBackend

FEW_OUTCOMES = 500  # their local optima are many, and a start is cheap
STARTS, STARTS_ON_FEW = 4, 24
SAMPLED = 2000  # outcomes, on which further starts are tried first
MOST_TANGENTS = 12
ENDLESS_GAIN = 10.0  # nats, in a search that did not end
SHOWN_DIGITS = 7  # of a mean, in units of its size, when an answer on the edge is looked for
FAR_CENTRE = 300.0  # spreads from its mean, beyond which a variance loses five digits


class Attempt:
    """One search: from the prior, and then, unless that is proved best, from elsewhere too."""

    def __init__(self, backend: "SmoothBackend", method: str, tol: float, choices: tuple[str, ...]):
        self.backend, self.method, self.tol, self.choices = backend, method, tol, choices
        linear = [item for item in backend.stated if item not in backend.free]
        try:
            self.tilts = Tilts.for_moments(
                backend.inner, [*linear, *backend.pins], backend.free, backend.moments
            )
        except InfeasibleError:
            backend.without_free.solve("newton")  # the same verdict, with the positions as stated
            raise
        ends = np.array([(row.lower, row.upper, row.spread**2) for row in backend.bounds]).T
        self.targets = Targets.of(*ends)
        self.outer = self.tilts.outer(backend.moments, self.targets)
        self.outcomes: list[Outcome] = []
        self.starts = 0
        self._points: dict[Iterate, tuple[Moments, Array]] = {}
        self.search(self.tilts.start)

    def better_centres(self) -> dict[Subject, float] | None:
        """The means where the first search ended, if powers about the centres lose digits there."""
        for outcome in self.outcomes[:1]:
            before, (after, means) = self.backend.moments.centres, self._point(outcome)
            for (factors, condition), square in zip(after.monomials, means, strict=True):
                if [power for _, power in factors] == [2]:
                    subject = factors[0][0], condition
                    moved = (after.centres[subject] - before[subject]) ** 2
                    if np.inf > moved > FAR_CENTRE**2 * abs(square):
                        return after.centres
        return None

    @property
    def best(self) -> Outcome | None:
        """Of those that tie, the first: it is the nearest to the prior."""
        settled = [outcome for outcome in self.outcomes if outcome.settled]
        least = min((outcome.objective for outcome in settled), default=np.inf)
        return next((own for own in settled if own.objective <= least + COVER_GAP / 10), None)

    def search(self, theta: Array) -> Outcome | None:
        if start := self.outer.at(theta):
            self.starts += 1
            self.outcomes.append(
                self.outer.run(start, [own for own in self.outcomes if own.settled])
            )
        return self.best

    def _multipliers(self, outcome: Outcome) -> Array:
        return outcome.multipliers[len(self.tilts.linear) :]

    def _proof(self) -> Any:
        best = self.best
        if best and self.backend.is_convex(self._multipliers(best)):
            return "convex"
        if not best:
            self._refuse_endless()
            self._refute()
        free = self.backend.one_free_moment()
        if (
            free
            and (best or not self.outer.targets.any_soft)
            and Cover(self.tilts, free, self.search, best).run()
        ):
            if self.best:
                return "covered"
            raise self.backend.ruled_out("every value of the free moment was ruled out")
        for theta in self._further_starts():
            self.search(theta)
        best = self.best
        return "convex" if best and self.backend.is_convex(self._multipliers(best)) else None

    def _further_starts(self) -> Iterator[Array]:
        """On many outcomes, only those that lead to another optimum on a sample of them."""
        few = self.tilts.program is not None and self.tilts.dual.count <= FEW_OUTCOMES
        sample = self.tilts.sample(SAMPLED)
        count = STARTS_ON_FEW if few or not self.best else STARTS
        outer = sample.outer(self.backend.moments, self.targets)
        if not (first := outer.at(self.tilts.start) or outer.at(self.tilts.start + self._nudge())):
            return
        starts = outer.starts(
            first, count if sample.program else STARTS, self.best.objective if self.best else 0.0
        )
        if sample is self.tilts:
            yield from (start.theta for start in starts)
            return
        known = [outer.run(first)]
        for start in starts:
            found = outer.run(start, [own for own in known if own.settled])
            if found.settled and not any(found is own for own in known):
                known.append(found)
                yield found.at.theta
            else:
                self.starts += 1

    def _nudge(self) -> Array:
        """Off a start at which a formula has no value, as a ratio of two zero means has none."""
        covariance = self.tilts.dual.at(self.tilts.start, Detail()).hessian
        spreads = np.sqrt(covariance.diagonal()) if covariance is not None else np.inf
        return np.asarray(
            np.nan_to_num(np.sqrt(np.arange(len(self.tilts.start)) + 2) / 20 / spreads, posinf=0.0)
        )

    def _point(self, outcome: Outcome) -> tuple[Moments, Array]:
        if outcome.at not in self._points:
            means = outcome.means[self.tilts.places] + self.tilts.origin
            self._points[outcome.at] = self.backend.moments.about_the_means(means)
        return self._points[outcome.at]

    def _refuse_endless(self) -> None:
        first = self.outer.at(self.tilts.start)
        for outcome in self.outcomes if first and self.backend.prior is None else ():
            if first and outcome.objective < first.divergence - ENDLESS_GAIN:
                raise ConvergenceError(
                    "The entropy kept rising as the search went on, so it may have no upper bound. "
                    "Cap a variance, narrow the support, or give a prior."
                )

    def _refute(self) -> None:
        """A tangent to a convex constraint asks less than it does, so its verdict holds."""
        backend = self.backend
        for outcome in self.outcomes[-1:]:
            relaxed = []
            for item, form in zip(
                backend.tangents(*self._point(outcome)), backend.linear_forms, strict=True
            ):
                feature, lower, upper = item.parts[0]
                lower = lower if bends(item.subject, CONCAVE) else -np.inf
                upper = upper if bends(item.subject, CONVEX) else np.inf
                relaxed.append(
                    form or replace(item, parts=(Part(feature, lower, upper),), tangent=False)
                )
            with suppress(ConvergenceError, NotAttainedError, UnboundedError, ProblemError):
                backend.inner.restated(backend.with_free(relaxed)).solve("newton")

    def answer(self) -> Answer:
        try:
            found = self._found()
        except (ConvergenceError, InfeasibleError):
            refuse_pole(self.backend, None)
            raise
        if not (found.search and found.search.proof == "convex"):
            refuse_pole(self.backend, found)
        return found

    def _found(self) -> Answer:
        backend, proof = self.backend, self._proof()
        if best := self.best:
            with suppress(ConvergenceError):
                answer = backend.gated_at(
                    *self._point(best), self.method, self.tol, self._start(best)
                )
                return self._recorded(answer, proof, best)
        if not self.outcomes:
            raise backend.gave_up("Under the prior, one of them has no value.")
        last = best or min(self.outcomes, key=lambda own: self.outer.misses(own.at).sum())
        answer = self._on_an_edge(last)
        same = best and abs(answer.objective - best.objective) < COVER_GAP
        etas = answer.layout.by_entry(answer.eta)[[*map(backend.position, backend.free)]]
        signs = np.where(
            np.isinf(own := answer.eta_values[[*map(backend.position, backend.free)]]), own, etas
        )
        return self._recorded(
            answer, "convex" if backend.is_convex(signs) else proof if same else None, None
        )

    def _start(self, best: Outcome) -> Proposal | None:
        """The multipliers, in the order that the features of the tangents' problem have."""
        program = self.tilts.program
        if program is None or not program.normaliser.is_simplex or len(self.tilts.linear):
            return None
        return Proposal(self._multipliers(best), 0.0)

    def _on_an_edge(self, last: Outcome) -> Answer:
        """Where η is infinite, or A is about to be, no step in θ arrives. Tangents in turn may."""
        backend, (moments, means) = self.backend, self._point(last)
        for _ in range(MOST_TANGENTS):
            tidy = {
                subject: float(f"{centre:.{SHOWN_DIGITS}g}")
                for subject, centre in moments.centres.items()
            }
            for own in (Moments(moments.statements, tidy.__getitem__), moments):
                with suppress(ConvergenceError):
                    return backend.gated_at(own, means, self.method, self.tol)
            plain = [
                Requirement.plain(item.relation, item.parts[0], item.spread)
                for item in backend.tangents(moments, means)
            ]
            try:
                found = backend.inner.restated(backend.with_free(plain)).solve("newton", self.tol)
                moments, means = moments.measured(found.distribution.statistics)
            except InfeasibleError:
                break
            except MaxEntError as error:
                raise backend.gave_up(f"Where it stopped: {error}") from None
        raise backend.gave_up(f"It made {self.starts} start{'s' * (self.starts != 1)}.")

    def _recorded(self, answer: Answer, proof: Any, best: Outcome | None) -> Answer:
        ties = [
            own
            for own in self.outcomes
            if best
            and own.settled
            and own is not best
            and own.objective < best.objective + COVER_GAP
        ]
        choices = self.choices
        if ties or (best and best.flat):
            choices += ("Other answers are as good; the one that the prior leads to was chosen.",)
        return replace(answer, search=OuterSearch(proof, self.starts, choices))
