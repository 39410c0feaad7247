"""A study: its arms or its dose, its covariates, and what each arm is to be weighted to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.core.tolerances import SHOWN_AS_ZERO
from maxent.errors import ProblemError, listing, suggestion
from maxent.language.evaluate import is_sparse
from maxent.supports.finite import Table
from maxent.supports.levels import match_levels
from maxent.supports.value_labels import respelled
from maxent.weighting.columns import choose, name_of, numbers
from maxent.weighting.covariates import Covariates, Term, levels_of, scaled_rows

ESTIMANDS = ("ATT", "ATC", "ATE")
MOST_ARMS = 50
PAIRS = (0, 1), ("false", "true"), ("no", "yes"), ("control", "treated"), ("control", "treatment")


@dataclass(frozen=True, eq=False)
class Arms:
    """`focal` is the treated arm of two, and the one that the others are weighted to of several."""

    codes: Array
    levels: pd.Index
    focal: int | None = None

    @classmethod
    def one(cls, size: int) -> "Arms":
        return cls(np.zeros(size, dtype=np.intp), pd.Index(["all"], name="arm"))

    @classmethod
    def read(cls, table: Table, treatment: Any, treated: Any) -> "Arms":
        if np.isscalar(treatment) and str(treatment) in table.names:
            codes, found = levels_of(table, treatment)
            order, levels = pd.factorize(pd.Index(found, tupleize_cols=False), sort=True)
            codes = order[codes]
        else:
            codes, levels = pd.factorize(numbers(table, treatment), sort=True)
        fractional = levels.dtype.kind == "f" and len(levels) > 2 and (levels % 1 != 0).any()
        if not 2 <= len(levels) <= MOST_ARMS or fractional:
            raise ProblemError(
                f"The treatment takes {listing(map(repr, levels.tolist()))}. It needs two values, "
                f"or up to {MOST_ARMS} labels for several arms. For a dose, give continuous=True."
            )
        arms = cls(codes, pd.Index(levels, name=name_of(treatment)))
        if treated is not None:
            return replace(arms, focal=arms.position(table, treated))
        for pair in PAIRS if len(levels) == 2 else ():
            spelled = respelled(table, [arms.levels.name], pair)
            if sorted(matches := match_levels("the treatment", levels.tolist(), spelled)) == [0, 1]:
                return replace(arms, focal=int(matches.argmax()))
        if len(levels) == 2:
            raise ProblemError(
                "Say which of {!r} and {!r} means treated, with treated=...".format(
                    *levels.tolist()
                )
            )
        return arms

    def position(self, table: Table, level: Any) -> int:
        (level,) = respelled(table, [self.levels.name], [level])
        matches = np.flatnonzero(match_levels("the treatment", self.levels.tolist(), [level]) == 0)
        if len(matches) != 1:
            raise ProblemError(f"No one arm is {level!r}. {suggestion(level, self.levels)}")
        return int(matches[0])

    def __len__(self) -> int:
        return len(self.levels)

    @property
    def order(self) -> list[int]:
        """The treated first."""
        return sorted(range(len(self)), key=lambda arm: arm != self.focal)

    def name(self, arm: int) -> str:
        return (
            ("control", "treated")[arm == self.focal] if len(self) == 2 else str(self.levels[arm])
        )

    def among(self, arm: int) -> str:
        if len(self) == 2:
            return " among the treated" if arm == self.focal else " among the controls"
        return f" in the arm {self.levels.tolist()[arm]!r}" if len(self) > 1 else ""

    def kept_for(self, estimand: Any) -> int | None:
        """The arm that keeps its own weights, and that the effect is about."""
        estimand = "ATT" if estimand is None else str(estimand).upper()
        choose("estimand", estimand, ESTIMANDS)
        if estimand == "ATE":
            return None
        if self.focal is None or (estimand == "ATC" and len(self) > 2):
            raise ProblemError(
                f"The treatment takes {listing(map(repr, self.levels.tolist()))}, not two values. "
                'For several arms, give estimand="ATE", or name the focal one with treated=. For a '
                "dose, give continuous=True."
            )
        return self.focal if estimand == "ATT" else 1 - self.focal


@dataclass(frozen=True, eq=False)
class Study:
    table: Table
    start: Array
    arms: Arms
    kept: int | None
    terms: Sequence[Term]  # the covariates
    dose: Term | None = None

    @property
    def is_published(self) -> bool:
        return self.terms[0].published is not None

    @property
    def reweighted(self) -> list[int]:
        return [arm for arm in self.arms.order if arm != self.kept]

    def in_arm(self, weights: Array, arm: int | None) -> Array:
        return weights if arm is None else np.asarray(weights * (self.arms.codes == arm))

    @cached_property
    def population(self) -> Array:
        """The starting weights of the rows that the effect is about."""
        return self.in_arm(self.start, self.kept)

    @cached_property
    def centred_dose(self) -> Array:
        assert self.dose is not None
        return np.asarray(self.dose.values - np.average(self.dose.values, weights=self.start))

    @cached_property
    def covariates(self) -> Covariates:
        return Covariates(self.terms)

    @cached_property
    def features(self) -> Covariates:
        """What is constrained. With a dose, that is also its mean and each covariance with it."""
        if self.dose is None:
            return self.covariates
        held = [replace(term, tolerance=0.0) for term in self.terms]
        return Covariates([*map(self._times_dose, self.terms), *held, self.dose])

    def _times_dose(self, term: Term) -> Term:
        assert self.dose is not None
        labels = [f"Cov[{self.dose.labels[0]}, {label}]" for label in term.labels]
        if is_sparse(term.values):
            values = scaled_rows(term.values, self.centred_dose)
        else:
            values = self.centred_dose * (term.values - Covariates([term]).means(self.start))
        return replace(term, labels=labels, values=values, rounding=0.0)

    @cached_property
    def covariances(self) -> Array:
        """The positions among the features of those with the dose, in the covariates' order."""
        count = 0 if self.dose is None else len(self.covariates.labels)
        return np.asarray(self.features.shown[:count][np.argsort(self.covariates.shown[:count])])

    @cached_property
    def targets(self) -> tuple[Array, Array]:
        """The least and greatest mean of each feature, before any tolerance."""
        if self.is_published:
            lower, upper = np.hstack(
                [np.reshape(t.published or (), (2, -1)) for t in self.features.terms]
            )
            return lower.astype(float), upper.astype(float)
        means = self.features.means(self.population)
        means[self.covariances] = 0.0
        return means, means

    @property
    def centres(self) -> Array:
        return np.where(np.isfinite(self.targets[0]), *self.targets)

    def spreads(self, covariates: Covariates) -> Array:
        """The standard deviations that differences are measured in."""
        each = [covariates.variances(self.in_arm(self.start, arm)) for arm in range(len(self.arms))]
        pooled = np.mean(each, axis=0)
        own = pooled if self.kept is None else each[self.kept]
        usable = np.where(pooled > 0, pooled, 1)
        return np.asarray(np.sqrt(np.where(own > SHOWN_AS_ZERO**2 * pooled, own, usable)))

    @cached_property
    def units(self) -> Array:
        """How far a tolerance of 1 lets each feature's mean lie from its target."""
        spreads = self.spreads(self.covariates)
        if self.dose is None:  # arms that may each miss the whole sample can differ by twice that
            return spreads / (2 if self.kept is None and not self.is_published else 1)
        units = np.zeros(len(self.features.labels))
        units[self.covariances] = spreads * self.spreads(Covariates([self.dose]))
        return units

    def target_influence(self, slopes: Array) -> Array:
        """Each row's part in Σ slope × target, where the targets come from the sample itself."""
        if self.is_published:
            return np.zeros(len(self.start))
        slopes, shares = slopes.copy(), self.population / self.population.sum()
        if self.dose is not None:  # the mean of dose × level moves with the dose's own
            means = self.covariates.means(self.start)
            means[: len(self.covariates.dense)] = 0.0
            slopes[self.features.shown[-1]] += slopes[self.covariances] @ means
            slopes[self.covariances] = 0.0
        values = self.features.times(slopes)
        return np.asarray(shares * (values - shares @ values))
