"""Smooth functions of moments. The answer is that of their tangents, taken at the answer itself."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.answer import Answer, OuterSearch
from maxent.errors import (
    ConvergenceError,
    InfeasibleError,
    MaxEntError,
    NotAttainedError,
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
from maxent.search.attempt import Attempt
from maxent.search.base import SearchBackend
from maxent.search.cover import FreeMoment
from maxent.search.natural import natural_means
from maxent.supports.ranges import Interval

RANGES = {"Var": (0, np.inf), "Std": (0, np.inf), "Corr": (-1, 1), "Kurt": (1, np.inf)}
MOST_CANDIDATES = 12  # expectations, among which the one free moment is looked for
MOST_RECENTRINGS = 4


@dataclass(frozen=True, eq=False)
class SmoothBackend(SearchBackend):
    centres: Mapping[Subject, float] = field(default_factory=dict)  # where a search found the means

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
        if subject in self.centres:
            return self.centres[subject]
        (f, condition), prior = subject, self.prior
        stated = (
            item.lower for item in self.equalities if conditional_mean(item.subject) == subject
        )
        centre = next(stated, None) if condition else self._implied(f)
        if centre is None and prior is not None:
            with suppress(MaxEntError):
                centre = prior.statistic(conditioned(call("E", f), condition))
        if centre is None and condition is None:
            located = (
                float(np.clip(0.0, item.lower, item.upper))
                for item in self.requirements
                if getattr(item.subject, "op", "") in ("E", "Quantile")
                and getattr(item.subject, "args", ())[:1] == (f,)
                and not np.ndim(item.lower) + np.ndim(item.upper)
            )
            centre = next(located, None)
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
    def bounds(self) -> list[Row]:
        return [Row({}, *item.smooth()[1:], item.spread) for item in self.free]

    @cached_property
    def _known(self) -> dict[int, Any]:
        values = enumerate(map(self._implied, self.moments.features))
        return {at: value for at, value in values if value is not None}

    @cached_property
    def linear_forms(self) -> list[Requirement | None]:
        """Of each free constraint that the equalities make linear."""

        def form(item: Requirement, row: Row) -> Requirement | None:
            weights = np.zeros(len(self.moments.features))
            weights[list(row.terms)] = list(row.terms.values())
            lower, upper = float(row.lower), float(row.upper)
            if not (np.isfinite(weights).all() and -np.inf < upper >= lower < np.inf):
                return None
            part = Part(self.moments.combination(weights), lower, upper)
            return Requirement.plain(item.relation, part, float(row.spread))

        rows = Pinning(self._known).rows(self.moments.formulas, self.bounds)
        return [row and form(item, row) for item, row in zip(self.free, rows, strict=True)]

    def answer(self, method: str, tol: float, start: Answer | None) -> Answer:
        self._refuse_impossible()
        self._refuse_sliding(tol)
        choices = tuple(
            f"Any mean of {show_name(name)} is as good; 0 was chosen."
            for name in self.natural
            if self.support.axes[name] == Interval()
        )
        if all(self.linear_forms):
            stated = self.with_free([*filter(None, self.linear_forms)], *self.pins)
            exact = self._in_own_positions(lambda: self.inner.restated(stated).solve("newton", tol))
            point = self.moments.measured(exact.distribution.statistics)
            return replace(
                self.gated_at(*point, method, tol), search=OuterSearch("linear", 1, choices)
            )
        attempt = Attempt(self, method, tol, choices)
        for _ in range(MOST_RECENTRINGS):
            if not (centres := attempt.better_centres()):
                break
            attempt = Attempt(replace(self, centres=centres), method, tol, choices)
        return attempt.answer()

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
            if op in ("Var", "Std") and item.upper == 0 and not item.spread:
                name = getattr(unconditioned(item.subject)[0].args[0], "name", None)
                if isinstance(getattr(self.support, "ranges", {}).get(name), Interval):
                    raise self.conflict([self.position(item)], "a density always has some spread")

    def _refuse_sliding(self, tol: float) -> None:
        if not (names := [name for name, mean in self.natural.items() if np.isnan(mean)]):
            return
        region = replace(self.support, axes=self.support.axes | dict.fromkeys(names, Interval()))
        statement = replace(self.statement, support=region)
        try:
            SmoothBackend(statement, replace(self.inner, statement=statement)).solve("newton", tol)
        except ConvergenceError:
            raise self.gave_up(
                "Nothing fixes a mean, so the mass can move off for ever. Fix or cap it."
            ) from None
        shown = show_name(names[0])
        raise NotAttainedError(
            f"The entropy has a least upper bound, but no distribution reaches it: nothing fixes "
            f"the mean of {shown}, and the further the mass moves from the end of "
            f"{self.support.axes[names[0]]}, the more entropy it has. Add E[{shown}] == ..., or a "
            "cap on it."
        )

    def tangents(self, moments: Moments, means: Array) -> list[Requirement]:
        features = zip(self.free, moments.tangents(means), self.bounds, strict=True)
        return [
            replace(item, parts=(Part(feature, row.lower, row.upper),), tangent=True)
            for item, feature, row in features
        ]

    def gated_at(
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
        if any(getattr(item.subject, "op", "") in ("min", "max") for item in self.free):
            reason += " A min or max has a kink: bound each of its terms instead."
        return ConvergenceError(
            f"The search for the moments under {texts} found no answer. This does not show that "
            f"there is none. {reason} With the means and variances fixed, as by prior(...), the "
            "problem is linear and gets a verdict."
        )

    def is_convex(self, multipliers: Array) -> bool:
        """Whether each constraint that binds is convex on the side that it is pressed from."""
        for item, form, multiplier in zip(self.free, self.linear_forms, multipliers, strict=True):
            way, bound = (CONCAVE, item.lower) if multiplier > 0 else (CONVEX, item.upper)
            convex = (
                bends(item.subject, way) if item.spread else is_convex_set(item.subject, way, bound)
            )
            if multiplier and not (form or convex):
                return False
        return True

    def one_free_moment(self) -> FreeMoment | None:
        features = self.moments.features
        unknown = [at for at in range(len(self.moments.features)) if at not in self._known]
        shares = [at for at, monomial in enumerate(self.moments.monomials) if not monomial.factors]
        for free in unknown[:MOST_CANDIDATES]:
            lines = {free: (0.0, 1.0)}
            for other in (at for at in shares if at in unknown and at != free and free in shares):
                ends = [self._implied(features[other], (features[free], t)) for t in (0.0, 1.0)]
                lines |= {} if None in ends else {other: (ends[0], ends[1])}  # type: ignore[dict-item]

            found = FreeMoment(free, lines, self._known, self.moments.formulas, self.bounds)
            if all(found.rows(np.array([np.euler_gamma]))):
                return found
        return None
