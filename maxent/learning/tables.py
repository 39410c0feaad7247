"""Fits on the rows of a table: choices among them, and presences against them as a background."""

import re
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import Problem, problem_of
from maxent.arrays import EPS, Array
from maxent.backends.answer import Answer
from maxent.backends.listed.memory import MemoryBackend
from maxent.backends.listed.prediction import Rule, features_at, log_formula, new_table
from maxent.backends.listed.within import grouping_of, log_masses, within_names
from maxent.backends.statement import Statement
from maxent.errors import ProblemError
from maxent.features.groups import Even
from maxent.features.rows import Chunk, LocalRows
from maxent.features.shifted import shifted
from maxent.language.constraints import E, Statistic
from maxent.language.tree import show
from maxent.learning.features import Features
from maxent.learning.likelihood import Likelihood, read_counts
from maxent.learning.penalties import Penalty, matching
from maxent.learning.separable import Separable
from maxent.supports.finite import Table

MEAN_ULPS = 16  # of the features' sizes: what a long sum leaves in a mean


class OnTable(Likelihood):
    """The features are worked out once, and every fit shares them."""

    observed: Chunk  # the features and the prior of what `counts` counts

    def __init__(self, table: Table, features: Any, priors: dict[str, Any]) -> None:
        self.table, self.features = table, Features.read(features, table)
        anything = [
            replace(E(Statistic(tree)).between(-np.inf, np.inf), source=show(tree))
            for tree in self.features.trees
        ]
        self.family = MemoryBackend(Statement.read(table, anything, **priors))
        with np.errstate(all="ignore"):
            self.origin = self.family.posed().targets.origin
        self.width = len(self.origin)

    def _sums(self, counts: Array) -> tuple[Array, Array]:
        """Each feature's mean and its rounding, by entry."""
        rows, shares = LocalRows(replace(self.observed, groups=None)), counts / counts.sum()

        def sums(chunk: Chunk) -> Array:
            features, own = shifted(chunk.features, self.origin), shares[chunk.span]
            return np.array(
                [features.transposed_times(own), features.deviations(own, 0 * self.origin)]
            )

        (means, sizes), by_entry = np.sum(rows.map(sums), axis=0), self.family.layout.by_entry
        return by_entry(means + self.origin), by_entry(MEAN_ULPS * EPS * sizes)

    def means(self, counts: Array) -> Array:
        return self._sums(counts)[0]

    def statement(self, counts: Array, penalty: Penalty) -> Statement:
        (means, rounding), constraints, first = self._sums(counts), [], 0
        targets = replace(penalty.targets(means, counts.sum()), rounding=rounding)
        for tree, group in zip(self.features.trees, self.family.layout.groups, strict=True):
            entries = first if group.width is None else slice(first, first + group.width)
            constraints.append(matching(Statistic(tree), targets, entries))
            first += group.count
        return replace(
            self.family.statement, constraints=tuple(constraints), features_of=self.family
        )

    def problem(self, counts: Array, penalty: Penalty) -> Problem:
        return problem_of(self.statement(counts, penalty))

    def at(self, rows: Any) -> tuple[Table, Chunk]:
        with np.errstate(all="ignore"):
            return features_at(self.family, self.features.table(rows).frame())

    def refuse_impossible(self, table: Table) -> None:
        for at in np.flatnonzero((self.observed.log_h == -np.inf) & (self.counts > 0))[:1]:
            raise ProblemError(f"The prior is zero at the observation in {table.describe(at)}.")

    def predict(self, answer: Answer, rows: Any) -> pd.Series:
        table, chunk = self.at(rows)
        with np.errstate(all="ignore"):
            return pd.Series(np.exp(log_formula(answer, chunk)), table.index, name="p")


class Presences(OnTable):
    remedy = "Add the presences to the background, drop a feature, or raise l1 or l2."

    def __init__(
        self, seen: Any, features: Any, background: Table, weights: Any, priors: dict[str, Any]
    ):
        super().__init__(background, features, priors)
        try:
            table, self.observed = self.at(seen)
        except ProblemError as error:
            words = str(error).replace("the model has not seen", "the background lacks")
            raise ProblemError(
                re.sub("(?i)(the )?new rows", "the observations", words).replace(
                    "the", "The", words[:3] in ("The", "New")
                )
            ) from None
        if not table.size:
            raise ProblemError("There are no observations.")
        self.counts, self.subject = read_counts(table, weights), f"presences, against {background}"
        self.refuse_impossible(table)

    def log_probabilities(self, answer: Answer) -> Array:
        with np.errstate(all="ignore"):
            return log_formula(answer, self.observed)


class Choices(OnTable, Separable):
    def __init__(
        self, table: Table, features: Any, within: Any, weights: Any, priors: dict[str, Any]
    ):
        super().__init__(table, features, priors)
        self.within, self.counts = within, read_counts(table, weights)
        self.groups = Even(table.size, 1) if within is None else grouping_of(table, within).groups
        self.observed = replace(self.family.program.local, groups=self.groups)
        self.subject = f"choices among {table}" + f" in {self.groups.count:,} groups" * (
            within is not None
        )
        self.refuse_impossible(table)

    @property
    def units(self) -> Array | None:
        return self.groups.codes if self.groups.count > 1 else None

    def statement(self, counts: Array, penalty: Penalty) -> Statement:
        """Each group's share of the prior is its share of the choices."""
        statement, log_h = super().statement(counts, penalty), self.observed.log_prior
        if self.within is None:
            return statement
        chosen, masses = self.groups.sums(counts), log_masses(self.groups, log_h, len(counts))
        with np.errstate(all="ignore"):
            scales = np.where(chosen > 0, np.log(chosen) - masses, -np.inf)
        if np.ptp(scales) == 0:
            return replace(statement, within=self.within)
        log_prior = self.observed.log_h + self.groups.spread(scales)
        return replace(statement, within=self.within, prior=None, log_prior=log_prior)

    def separating(self, counts: Array) -> list[Array]:
        """Features that are at their group's greatest in every choice, or at its least."""
        lead, chunk = np.zeros(self.width), self.observed
        for at, side in product(range(self.width), (1.0, -1.0)):
            values = chunk.features.times(side * (np.arange(self.width) == at))
            best = self.groups.peaks(np.where(chunk.log_h > -np.inf, values, -np.inf))
            if (values == self.groups.spread(best))[counts > 0].all():
                lead[at] += side / (np.ptp(values) or 1.0)
        return [lead] if lead.any() else []

    def log_probabilities(self, answer: Answer) -> Array:
        return Rule.of(answer).log_probabilities(self.observed)

    def predict(self, answer: Answer, rows: Any) -> pd.Series:
        if self.within is None:
            return super().predict(answer, rows)
        if not (names := within_names(self.within)) or not {*names} <= {*self.table.names}:
            raise ProblemError("The groups were given as an array. For new rows, make it a column.")
        table, chunk = self.at(rows)
        if not table.size:
            return pd.Series([], table.index, float, "p")
        groups = grouping_of(new_table(table.frame(), names), names).groups
        logs = Rule.of(answer).log_probabilities(replace(chunk, groups=groups))
        return pd.Series(np.exp(logs), table.index, name="p")
