"""Listed outcomes in memory."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from maxent.arrays import Array
from maxent.backends.distribution import Distribution
from maxent.backends.layout import Layout
from maxent.backends.listed.backend import ListedBackend
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.listed.features import compile_features, read_log_prior, unusable_feature
from maxent.backends.refusals import emptied_condition
from maxent.certify.extremes import conditional_range, mean_range
from maxent.certify.gate import Checked
from maxent.errors import InfeasibleError, ProblemError
from maxent.features.rows import LocalRows, Rows, exponentiate
from maxent.language.constraints import E, Relation, Statistic, as_node
from maxent.language.evaluate import Evaluator
from maxent.language.linear import linearise, naming
from maxent.language.logarithm import refuse_underflow
from maxent.language.tree import Node, call, conditional_mean, has_moment, is_moment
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
        log_prior = self.log_prior
        chunk, layout = compile_features(self.support, self.stated, log_prior)
        return LocalRows(chunk), layout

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

    def bounds(self, expression: Any) -> tuple[float, float, float]:
        if self.functions:
            raise ProblemError("bounds cannot take nonlinear constraints on p into account.")
        node, program = as_node(expression), self.program.centred
        node = node if has_moment(node) else call("E", node)
        centre = self.solve().distribution.expect(Statistic(node), self.under_prior)
        if np.ndim(centre):
            raise ProblemError("bounds takes one feature at a time, not a matrix.")
        if pair := conditional_mean(node):
            with naming(Statistic(node)):
                values, holds = self._values(call("when", *pair[::-1])), self._values(pair[1])
                ends = conditional_range(program, program.targets.hard, values, holds)
            return min(ends[0], centre), centre, max(ends[1], centre)
        relations = [item.relation for item in self.requirements]
        wanted = linearise([*relations, Statistic(node) >= 0], self.under_prior)[-1]
        with naming(Statistic(node)):
            if wanted.form == "other":
                raise ProblemError("bounds takes means, probabilities and (co)variances.")
            ends = mean_range(program, program.targets.hard, self._values(wanted.parts[0].feature))
        if wanted.form == "root":
            if not is_moment(node):
                raise ProblemError("bounds takes a Std only on its own.")
            ends = (max(ends[0], 0.0) ** 0.5, ends[1] ** 0.5)
        least, greatest = (float(end - wanted.lower) for end in ends)
        return min(least, centre), centre, max(greatest, centre)
