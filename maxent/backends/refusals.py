"""Putting "no distribution can" in the user's words."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from maxent.arrays import ROUNDOFF, Array
from maxent.backends.layout import Entry, Layout
from maxent.backends.pipeline import OutOfReachError
from maxent.certify.diagnosis import Diagnosis
from maxent.certify.extremes import conditional_range, feature_range, mean_range, nearest_moments
from maxent.certify.gate import Gate
from maxent.certify.hull import Hull
from maxent.certify.proofs import Finding
from maxent.core.cliques import Consistent
from maxent.core.dual import Detail, dual_of
from maxent.core.normalisers import GroupTotals
from maxent.core.program import Program
from maxent.core.tolerances import ROOT_ROUNDING, SHOWN_AS_ZERO
from maxent.errors import ConvergenceError, InfeasibleError, shorten
from maxent.language.evaluate import Evaluator
from maxent.language.linear import RANKS
from maxent.language.tree import Node, conditional_mean, names_in, show, show_number, walk
from maxent.supports.finite import Outcomes

QUICK_TO_ADVISE = 2e7  # outcomes × features²; above this, the smallest cap is found only on request
HELD = 1e-4  # of its unit, so that such a target moves only if nothing else will do
MOST_NAMED = 12


def distinct(value: float, target: float) -> str:
    """With enough digits to tell it from the target."""
    for digits in (6, 9, 12):
        if abs(float(show_number(value, digits)) - value) < abs(value - target) / 4:
            return show_number(value, digits)
    return show_number(value)


def rounded_up(value: float, digits: int) -> float:
    unit = 10 ** np.floor(np.log10(value) - digits + 1)
    return float(np.ceil(value / unit - ROOT_ROUNDING) * unit)


class Limit(NamedTuple):
    """How far a quantity can go, beside the bounds that were asked of it."""

    quantity: str
    least: float
    greatest: float
    lower: float
    upper: float

    def words(self, scale: float = 1.0, hedge: str = "") -> str:
        least, greatest, lower, upper = (scale * figure for figure in self[1:])
        too_high = lower - greatest > least - upper
        value = distinct(greatest, lower) if too_high else distinct(least, upper)
        fixed = abs(greatest - least) < SHOWN_AS_ZERO * min(abs(least), abs(greatest))
        return f"{'fixed at' if fixed else 'at most' if too_high else 'at least'} {hedge}{value}"


def _rank(entry: Entry) -> int:
    """0 for a mean, and more for a moment that leans on those of lower rank."""
    moments = walk(entry.subject) if entry.subject else ()
    return max((RANKS.get(getattr(part, "op", ""), 0) for part in moments), default=0)


class Conflict:
    """The evidence behind an InfeasibleError."""

    hedge = ""

    def __init__(self, failure: OutOfReachError, layout: Layout, outcomes: Outcomes | None) -> None:
        self.stated, self.layout, self.outcomes = failure.program, layout, outcomes
        self.program = failure.program.centred
        self.diagnosis = Diagnosis(self.program)
        finding: Finding | None = failure.proof
        if failure.faces:  # that proof holds on a face only, so find one that stands alone
            used = np.any([d.weights != 0 for d in (*failure.faces, failure.proof.direction)], 0)
            finding = self.diagnosis.refute(np.flatnonzero(used))
        if finding is None:
            self.weights, self.minimal = None, False
        else:
            finding, self.minimal = self.diagnosis.minimise(finding, layout.owners)
            self.weights = finding.direction.weights / abs(finding.direction.weights).max()
            used = self.weights != 0
        self.positions: list[int] = np.unique(layout.owners[used]).tolist()

    @property
    def proof(self) -> pd.Series | None:
        return None if self.weights is None else self.layout.series(self.weights, "proof")

    def _features(self, positions: list[int]) -> Array:
        return np.flatnonzero(np.isin(self.layout.owners, positions))

    def feature_range(self, feature: int, given: Array) -> tuple[float, float]:
        """In the user's units, so that an end far below its target keeps its digits."""
        origin = self.program.targets.origin.copy()
        origin[feature] = self.stated.targets.origin[feature]
        least, greatest = feature_range(Hull(Gate(self.stated, origin).program), feature, given)
        return tidied(least, origin[feature]), tidied(greatest, origin[feature])

    def nearest_moments(self, units: Array) -> Array:
        return nearest_moments(self.diagnosis.hull, self.diagnosis.hard, units)[0]

    def _anchors(self, positions: Iterable[int]) -> list[int]:
        """Equalities that one of these is centred on, as a variance is on its mean.

        Its feature would change with them, so no linear program can move them.
        """
        entries = self.layout.entries
        centred = [(_rank(entries[at]), names_in(entries[at].subject)) for at in positions]
        centred = [(rank, names) for rank, names in centred if rank]
        return [
            at
            for at, entry in enumerate(entries if centred else ())
            if entry.lower == entry.upper
            and any(
                _rank(entry) < rank and names & names_in(entry.subject) for rank, names in centred
            )
        ]

    @cached_property
    def limited(self) -> int:
        """The last constraint of the conflict that has a range."""
        return max({*self.positions} - {*self._anchors(self.positions)})

    def range_of(self, position: int) -> tuple[str, float, float, float, float]:
        """A quantity, its least and greatest value given the rest of the conflict, its bounds."""
        entry, own = self.layout.entries[position], self._features([position])
        given = self._features([other for other in self.positions if other != position])
        feature = int(own[0] if self.weights is None else own[np.argmax(abs(self.weights[own]))])
        targets = self.program.targets
        with np.errstate(all="ignore"):
            if self.outcomes is not None and (pair := conditional_mean(entry.subject)):
                values, holds = (self.outcomes.flat(Evaluator(self.outcomes)(n)) for n in pair)
                ends = conditional_range(self.program, given, values * 1.0, holds * 1.0)
                if np.isfinite(ends).all() and (ends[0] > entry.upper or entry.lower > ends[1]):
                    return entry.quantity, *ends, entry.lower, entry.upper
            ends = self.feature_range(feature, given)
        origin = targets.origin[feature]
        least, greatest = (entry.stated(end) for end in ends)
        if entry.form != "other":
            return entry.quantity, least, greatest, entry.lower, entry.upper
        lower, upper = targets.lower[feature] + origin, targets.upper[feature] + origin
        return entry.linear_quantity, least, greatest, lower, upper

    @cached_property
    def ranges(self) -> pd.DataFrame:
        entries, anchors = self.layout.entries, self._anchors(self.positions)
        ranges = (
            (entries[at].quantity, np.nan, np.nan) if at in anchors else self.range_of(at)[:3]
            for at in self.positions
        )
        rows = [(entries[at].text, *own) for at, own in zip(self.positions, ranges, strict=True)]
        return pd.DataFrame(rows, self.positions, ["constraint", "quantity", "least", "greatest"])

    def _spreads(self) -> Array:
        """Of each feature, with the same weight on every outcome that the prior allows."""
        if isinstance(self.program.normaliser, Consistent):
            found = dual_of(self.program.evened()).at(
                0 * self.program.extent, Detail(diagonal=True)
            )
            return np.asarray(np.sqrt(abs(np.asarray(found.hessian))))
        sample = self.program.rows.sample(20_000).whole.allowed().features
        even = np.full(sample.height, 1 / max(sample.height, 1))
        sample = sample.moved(sample.transposed_times(even))[0]
        return np.asarray(np.sqrt(abs(sample.squares(even) - sample.transposed_times(even) ** 2)))

    @cached_property
    def nearest(self) -> pd.DataFrame:
        """The least total change, each in standard deviations of its feature over the outcomes."""
        hull, hard, targets = self.diagnosis.hull, self.diagnosis.hard, self.program.targets
        with np.errstate(all="ignore"):
            spreads = self._spreads()
            units = np.where(spreads > ROOT_ROUNDING * hull.scale, spreads, hull.scale)
            held = self._features(self._anchors(range(len(self.layout.entries))))
            units[held] *= HELD
            moments = self.nearest_moments(units)
        closest = targets.nearest(moments)
        if np.any(abs(moments - closest)[held] > ROOT_ROUNDING * hull.scale[held]):
            raise ConvergenceError(
                "The nearest targets would move a mean that a variance or a covariance is taken "
                "about, which changes that too. Correct the means first."
            )
        stated, changes = (closest + targets.origin)[hard], (moments - closest)[hard]
        rows = []
        for feature, target, change in zip(hard, stated, changes, strict=True):
            entry = self.layout.entries[self.layout.owners[feature]]
            old = entry.lower if entry.form == "root" and target < 0 else entry.stated(target)
            rows.append((entry.text, entry.linear_quantity, old, entry.stated(target + change)))
        columns = ["constraint", "quantity", "target", "nearest"]
        return pd.DataFrame(rows, self.layout.owners[hard], columns).sort_index(kind="stable")

    @cached_property
    def smallest_cap(self) -> float | None:
        with np.errstate(all="ignore"):
            cap = self.diagnosis.smallest_cap()
        return None if cap is None else float(np.exp(cap + self.program.rows.log_prior_total))

    @cached_property
    def limit(self) -> Limit | None:
        """Of one constraint, given the others. The verdict stands without it."""
        with suppress(ConvergenceError):
            return Limit(*self.range_of(self.limited)) if self.minimal else None
        return None

    def _limit(self, limit: Limit) -> str:
        entry, quantity = self.layout.entries[self.limited], limit.quantity
        normaliser = self.program.normaliser
        grouped = isinstance(normaliser, GroupTotals)
        alone = len(self.positions) == 1 and not normaliser.capped and not grouped
        if alone and entry.quantity == f"P[{entry.feature}]" and limit.least == limit.greatest:
            return (
                f"{'every' if limit.least else 'no'} possible outcome has {shorten(entry.feature)}"
            )
        if alone and entry.quantity == f"E[{entry.feature}]":
            quantity = entry.feature
        groups = ", while each group keeps its share" * grouped
        return f"{shorten(quantity)} is {limit.words(hedge=self.hedge)}{groups}"

    @property
    def cap_advice(self) -> str:
        rows = self.program.rows
        if max(rows.count, 3000) * rows.width**2 > QUICK_TO_ADVISE:
            return " The error's smallest_cap finds the upper ratio bound that would work."
        with suppress(ConvergenceError):
            if cap := self.smallest_cap:
                return f" An upper ratio bound of {rounded_up(cap, 4):.4g} would work."
            return (
                " No upper ratio bound is enough; "
                + "lower the lower one, or " * (self.program.normaliser.floor > -np.inf)
                + "change a target."
            )
        return ""

    def message(self) -> str:
        texts = [shorten(self.layout.entries[at].text) for at in self.positions]
        capped = self.program.normaliser.capped
        within = " within ratio_bounds" * capped
        limit = self._limit(self.limit) if self.limit else ""
        if len(texts) == 1:
            message = f"{texts[0]} cannot hold{within}{': ' * bool(limit)}{limit}."
        else:
            heading = f"These {len(texts):,} constraints cannot hold together{within}:"
            message = self.listed(heading, list(map("{}: {}".format, self.positions, texts)), limit)
        return message + (self.cap_advice if capped else "")

    def listed(self, heading: str, texts: list[str], limit: str) -> str:
        lines = [f"  {text}" for text in texts]
        if len(lines) > MOST_NAMED:
            lines[MOST_NAMED - 1 : -1] = [f"  ... and {len(lines) - MOST_NAMED:,} more"]
        others = "the other" if len(texts) == 2 else "the others"
        advice = f"Given {others}, {limit}. " if limit else ""
        advice += "Change or drop one of them." if self.minimal else "Fewer may conflict too."
        return "\n".join([heading, *lines, advice])

    def error(self) -> InfeasibleError:
        return InfeasibleError(self.message(), self.positions, self)


def tidied(stored: float, origin: float) -> float:
    """In the user's units, without the rounding that the move leaves beside zero."""
    return 0.0 if abs(stored + origin) < ROUNDOFF * abs(origin) else stored + origin


def emptied_condition(
    program: Program, layout: Layout, outcomes: Outcomes, position: int, condition: Node
) -> InfeasibleError:
    """The fewest constraints that leave the condition of this one no probability."""
    holds = outcomes.flat(Evaluator(outcomes)(condition)) * 1.0
    hard = program.targets.hard
    needed = np.unique(layout.owners[hard]).tolist()

    def features(positions: list[int]) -> Array:
        return np.asarray(hard[np.isin(layout.owners[hard], positions)])

    for other in [at for at in needed if at != position]:
        rest = [at for at in needed if at != other]
        with suppress(ConvergenceError):
            if mean_range(program, features(rest), np.nan_to_num(holds))[1] < ROUNDOFF:
                needed = rest
    entry, others = layout.entries[position], [at for at in needed if at != position]
    message = f"{shorten(entry.text)} cannot hold"
    if others:
        message += f" together with {layout.texts(others)}"
    message += f": it would leave {shorten(show(condition))} no probability."
    if pair := conditional_mean(entry.subject):
        values = outcomes.flat(Evaluator(outcomes)(pair[0])) * 1.0
        with suppress(ConvergenceError):
            least, greatest = conditional_range(program, features(others), values, holds)
            if np.isfinite(least):
                quantity = shorten(entry.quantity)
                message += f" {quantity} can range from {least:.6g} to {greatest:.6g}."
    return InfeasibleError(message, sorted([*others, position]))
