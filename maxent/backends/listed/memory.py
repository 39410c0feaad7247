"""Listed outcomes in memory."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Layout
from maxent.backends.listed.backend import ListedBackend
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.listed.features import compile_features, read_log_prior, unusable_feature
from maxent.backends.listed.within import (
    Grouping,
    grouping_of,
    log_masses,
    totals_of,
    without_empty,
)
from maxent.backends.refusals import emptied_condition
from maxent.certify.extremes import conditional_range, mean_range
from maxent.certify.gate import Checked
from maxent.core.normalisers import Normaliser
from maxent.errors import InfeasibleError, ProblemError
from maxent.features.groups import Coded
from maxent.features.rows import LocalRows, Rows, exponentiate
from maxent.language.constraints import E, Relation
from maxent.language.evaluate import Evaluator
from maxent.language.logarithm import refuse_underflow
from maxent.language.tree import Node, call
from maxent.language.values import Labels
from maxent.solvers.conic.functions import ConstraintFunction, as_features


@dataclass(frozen=True, eq=False)
class MemoryBackend(ListedBackend):
    @cached_property
    def log_prior(self) -> Array | None:
        return read_log_prior(self.support, self.statement.prior, self.statement.log_prior)

    @cached_property
    def prior(self) -> FiniteDistribution:
        logs = np.zeros(self.support.size) if self.log_prior is None else self.log_prior
        weights = exponentiate(logs, keep=True)[1]
        return FiniteDistribution(self.support, weights / weights.sum())

    def features(self) -> tuple[Rows, Layout]:
        log_prior, alike = self.log_prior, self.statement.features_of
        if isinstance(alike, MemoryBackend):
            pairs = zip(alike.layout.groups, self.stated, strict=True)
            layout = Layout(
                [replace(group, stated=item) for group, item in pairs],
                alike.layout.order,
                alike.layout.precision,
            )
            chunk = replace(alike.program.local, log_prior=log_prior)
        else:
            chunk, layout = compile_features(self.support, self.stated, log_prior)
        return LocalRows(
            chunk
            if self.statement.within is None
            else replace(chunk, groups=self._groups[0].groups if len(self._groups[1]) > 1 else None)
        ), layout

    @cached_property
    def _groups(self) -> tuple[Grouping, Array]:
        """And the log of the prior's mass in each."""
        grouping = grouping_of(self.support, self.statement.within)
        logs = log_masses(grouping.groups, self.log_prior, self.support.size)
        if (allowed := logs > -np.inf).all():
            return grouping, logs
        return Grouping(
            Coded(grouping.groups.spread(without_empty(logs))), grouping.keys[allowed]
        ), logs[allowed]

    @property
    def totals(self) -> Normaliser:
        return Normaliser() if self.statement.within is None else totals_of(self._groups[1])

    @property
    def group_keys(self) -> pd.Index:
        return self._groups[0].keys

    def levels(self, name: str) -> pd.Index | None:
        own = self.support.lookup(name)
        return own.levels[own.present] if isinstance(own, Labels) else None

    def relations_of(self, function: ConstraintFunction) -> list[Relation] | None:
        found = as_features(function, self.support.size)
        return None if found is None else [E(f).compared(sense, b) for f, sense, b in found]

    def unusable(self) -> ProblemError | None:
        return unusable_feature(self.support, self.layout, self.log_prior)

    def distribution(self, checked: Checked) -> Distribution:
        assert checked.p is not None
        if self.log_prior is not None and not isinstance(self.statement.prior, str | None):
            refuse_underflow(self.log_prior, checked.p)
        logs = partial(checked.log_p, checked.posed.normaliser, checked.posed.local)
        return FiniteDistribution(self.support, checked.p, logs if checked.exponential else None)

    def emptied_condition(self, position: int, condition: Node) -> InfeasibleError:
        program, layout = self._compiled
        return emptied_condition(program.centred, layout, self.support, position, condition)

    def _values(self, feature: Node) -> Array:
        values = self.support.flat(Evaluator(self.support)(feature)) * 1.0
        values = np.where(self.program.local.log_h > -np.inf, values, 0.0)
        if not np.isfinite(values).all():
            at = int(np.argmin(np.isfinite(values)))
            raise ProblemError(f"it is {values[at]} at {self.support.describe(at)}.")
        return values

    def mean_range(self, feature: Node) -> tuple[float, float]:
        program = self.program.centred
        return mean_range(program, program.targets.hard, self._values(feature))

    def conditional_range(self, feature: Node, condition: Node) -> tuple[float, float]:
        values, holds = self._values(call("when", condition, feature)), self._values(condition)
        return conditional_range(self.program.centred, self.program.targets.hard, values, holds)
