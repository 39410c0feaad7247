"""Smooth functions of moments. The answer is that of their tangents, taken at the answer itself."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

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
    listing,
    shorten,
)
from maxent.language.constraints import Relation
from maxent.language.convexity import CONCAVE, CONVEX, bends, is_convex_set
from maxent.language.linear import Part, Requirement
from maxent.language.moments import Moments, Subject
from maxent.language.pinning import Pinning, Row
from maxent.language.polynomial import implied_value
from maxent.language.tree import (
    Name,
    Node,
    call,
    conditional_mean,
    conditioned,
    is_moment,
    show,
    show_name,
    show_number,
    unconditioned,
)
from maxent.search.base import SearchBackend
from maxent.search.cover import Cover
from maxent.search.natural import natural_means
from maxent.search.tilts import Tilts
from maxent.solvers.outer import Outcome
from maxent.supports.ranges import Interval

RANGES = {"Var": (0, np.inf), "Std": (0, np.inf), "Corr": (-1, 1), "Kurt": (1, np.inf)}
FEW_OUTCOMES = 500  # their local optima are many, and a start is cheap
STARTS, STARTS_ON_FEW = 4, 24
SAMPLED = 2000  # outcomes, on which further starts are tried first
MOST_CANDIDATES = 12  # expectations, among which the one free moment is looked for
MOST_TANGENTS = 12
ENDLESS_GAIN = 10.0  # nats, in a search that did not end
SHOWN_DIGITS = 7  # of a mean, in units of its size, when an answer on the edge is looked for


@dataclass(frozen=True, eq=False)
class SmoothBackend(SearchBackend):
    def compile(self) -> object:
        return super().compile(), self.moments

    @cached_property
    def natural(self) -> dict[str, float]:
        return natural_means(self)

    @cached_property
    def pins(self) -> list[Requirement]:
        return [
            Requirement.plain(
                Relation((), (), source=f"E[{show_name(name)}] == {show_number(mean)}"),
                Part(Name(name), mean, mean),
            )
            for name, mean in self.natural.items()
            if np.isfinite(mean)
        ]

    @cached_property
    def equalities(self) -> list[Requirement]:
        linear = (item for item in (*self.requirements, *self.pins) if len(item.parts) == 1)
        single = (item for item in linear if not np.ndim(item.lower) + np.ndim(item.upper))
        return [
            item
            for item in single
            if item.lower == item.upper
            and not np.any(item.spread)
            and item.parts[0].lower == item.parts[0].upper
        ]

    def _implied(self, feature: Node, *more: tuple[Node, float]) -> float | None:
        known = [*(item.parts[0][:2] for item in self.equalities), *more]
        return implied_value(feature, known) if known else None

    def _centre(self, subject: Subject) -> float:
        """Near where its mean will be, so that its powers keep their digits."""
        (f, condition), prior = subject, self.prior
        stated = (
            item.lower for item in self.equalities if conditional_mean(item.subject) == subject
        )
        centre = next(stated, None) if condition else self._implied(f)
        if centre is None and prior is not None:
            with suppress(MaxEntError):
                centre = prior.statistic(conditioned(call("E", f), condition))
        return (
            float(centre)
            if centre is not None and np.ndim(centre) == 0 and np.isfinite(centre)
            else 0.0
        )

    @cached_property
    def moments(self) -> Moments:
        statements = [item.smooth()[0] for item in self.free]
        return Moments(statements, self._centre)

    @cached_property
    def _bounds(self) -> list[Row]:
        return [Row({}, *item.smooth()[1:], item.spread) for item in self.free]

    @cached_property
    def _known(self) -> dict[int, Any]:
        values = enumerate(map(self._implied, self.moments.features))
        return {at: value for at, value in values if value is not None}

    @cached_property
    def _linear_forms(self) -> list[Requirement | None]:
        """Of each free constraint that the equalities make linear."""

        def form(item: Requirement, row: Row) -> Requirement | None:
            weights = np.zeros(len(self.moments.features))
            weights[list(row.terms)] = list(row.terms.values())
            lower, upper = float(row.lower), float(row.upper)
            if not (np.isfinite(weights).all() and -np.inf < upper >= lower < np.inf):
                return None
            part = Part(self.moments.combination(weights), lower, upper)
            return Requirement.plain(item.relation, part, float(row.spread))

        rows = Pinning(self._known).rows(self.moments.formulas, self._bounds)
        return [row and form(item, row) for item, row in zip(self.free, rows, strict=True)]

    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        self._refuse_impossible()
        self._refuse_sliding(tol)
        choices = tuple(
            f"Any mean of {show_name(name)} is as good; 0 was chosen."
            for name in self.natural
            if self.support.axes[name] == Interval()
        )
        if all(self._linear_forms):
            stated = self.with_free([*filter(None, self._linear_forms)], *self.pins)
            exact = self._in_own_positions(lambda: self.inner.restated(stated).solve("newton", tol))
            point = self.moments.measured(exact.distribution.statistics)
            return replace(self._at(*point, method, tol), search=OuterSearch("linear", 1, choices))
        return Attempt(self, method, tol, choices).answer()

    def _in_own_positions(self, solve: Callable[[], Answer]) -> Answer:
        try:
            return solve()
        except InfeasibleError as error:
            error.conflict = [at for at in error.conflict if at < len(self.stated) or not self.pins]
            raise

    def _refuse_impossible(self) -> None:
        for item in self.free:
            op = unconditioned(item.subject)[0].op if is_moment(item.subject) else ""
            least, most = RANGES.get(op, (-np.inf, np.inf))
            if not item.spread and (item.upper < least or item.lower > most):
                limit = f"at least {least}" if item.upper < least else f"at most {most}"
                raise self.conflict(
                    [self.position(item)], f"{shorten(show(item.subject))} is {limit}"
                )

    def _refuse_sliding(self, tol: float) -> None:
        if not (names := [name for name, mean in self.natural.items() if np.isnan(mean)]):
            return
        region = replace(self.support, axes=self.support.axes | dict.fromkeys(names, Interval()))
        statement = replace(self.statement, support=region)
        SmoothBackend(statement, replace(self.inner, statement=statement)).solve("newton", tol)
        shown = show_name(names[0])
        raise NotAttainedError(
            f"The entropy has a least upper bound, but no distribution reaches it: nothing fixes "
            f"the mean of {shown}, and the further the mass moves from the end of "
            f"{self.support.axes[names[0]]}, the more entropy it has. Add E[{shown}] == ..., or a "
            "cap on it."
        )

    def tangents(self, moments: Moments, means: Array) -> list[Requirement]:
        features = zip(self.free, moments.tangents(means), self._bounds, strict=True)
        return [
            replace(item, parts=(Part(feature, row.lower, row.upper),), tangent=True)
            for item, feature, row in features
        ]

    def _at(
        self, moments: Moments, means: Array, method: str, tol: float, start: Any = None
    ) -> Answer:
        """The gate judges the statement itself, and that the answer is the point of tangency."""
        try:
            return self.inner.restated(self.with_free(self.tangents(moments, means))).solve(
                method, tol, start
            )
        except ConvergenceError:
            raise
        except MaxEntError as error:
            raise self.gave_up(
                f"Where it stopped, its linear problem has no answer: {error}"
            ) from None

    def gave_up(self, reason: str) -> ConvergenceError:
        texts = listing(item.relation for item in self.free)
        return ConvergenceError(
            f"The search for the moments under {texts} found no answer. This does not show that "
            f"there is none. {reason} With the means and variances fixed, as by prior(...), the "
            "problem is linear and gets a verdict."
        )

    def is_convex(self, multipliers: Array) -> bool:
        """Whether each constraint that binds is convex on the side that it is pressed from."""
        for item, form, multiplier in zip(self.free, self._linear_forms, multipliers, strict=True):
            way, bound = (CONCAVE, item.lower) if multiplier > 0 else (CONVEX, item.upper)
            convex = (
                bends(item.subject, way) if item.spread else is_convex_set(item.subject, way, bound)
            )
            if multiplier and not (form or convex):
                return False
        return True

    def one_free_moment(self) -> tuple[int, Callable[[Array], list[Row]]] | None:
        """An expectation that makes every constraint linear, and those as functions of it."""
        features, unknown = (
            self.moments.features,
            [at for at in range(len(self.moments.features)) if at not in self._known],
        )
        shares = [at for at, monomial in enumerate(self.moments.monomials) if not monomial.factors]
        for free in unknown[:MOST_CANDIDATES]:
            lines = {free: (0.0, 1.0)}
            for other in (at for at in shares if at in unknown and at != free and free in shares):
                ends = [self._implied(features[other], (features[free], t)) for t in (0.0, 1.0)]
                lines |= {} if None in ends else {other: (ends[0], ends[1])}  # type: ignore[dict-item]

            def rows(t: Array, lines: dict[int, tuple[float, float]] = lines) -> list[Any]:
                known = self._known | {at: a + (b - a) * t for at, (a, b) in lines.items()}
                return Pinning(known).rows(self.moments.formulas, self._bounds)

            if all(rows(np.array([np.euler_gamma]))):
                return free, rows
        return None


class Attempt:
    """One search: from the prior, and then, unless that is proved best, from elsewhere too."""

    def __init__(self, backend: SmoothBackend, method: str, tol: float, choices: tuple[str, ...]):
        self.backend, self.method, self.tol, self.choices = backend, method, tol, choices
        linear = [item for item in backend.stated if item not in backend.free]
        try:
            self.tilts = Tilts.for_moments(
                backend.inner, [*linear, *backend.pins], backend.free, backend.moments
            )
        except InfeasibleError:
            backend.without_free.solve("newton")  # the same verdict, with the positions as stated
            raise
        ends = np.array([(row.lower, row.upper, row.spread**2) for row in backend._bounds]).T
        self.targets = Targets.of(*ends)
        self.outer = self.tilts.outer(backend.moments, self.targets)
        self.outcomes: list[Outcome] = []
        self.starts = 0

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
        best = self.search(self.tilts.start)
        if best and self.backend.is_convex(self._multipliers(best)):
            return "convex"
        if not best:
            self._refuse_endless()
            self._refute()
        free = self.backend.one_free_moment()
        if (
            free
            and (best or not self.outer.targets.any_soft)
            and Cover(self.tilts, *free, self.search, best).run()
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
        sample, count = (
            self.tilts.sample(SAMPLED),
            STARTS_ON_FEW if few or not self.best else STARTS,
        )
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
        return self.backend.moments.about_the_means(
            outcome.means[self.tilts.places] + self.tilts.origin
        )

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
                backend.tangents(*self._point(outcome)), backend._linear_forms, strict=True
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
        backend, proof = self.backend, self._proof()
        if best := self.best:
            with suppress(ConvergenceError):
                answer = backend._at(*self._point(best), self.method, self.tol, self._start(best))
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
                    return backend._at(own, means, self.method, self.tol)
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
