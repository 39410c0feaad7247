"""What every weighting reports about itself."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.solution import Solution
from maxent.arrays import Array
from maxent.errors import listing
from maxent.language.linear import Requirement
from maxent.language.tree import call, minus
from maxent.report.summary import Printable, Summary, cell
from maxent.weighting.calibration import Calibration, joint_solution


class Weighted(Printable):
    """Every weighting has `notes` on what was reconciled, and the following."""

    heading: str
    notes: list[str]
    _support: Any
    _calibrations: Sequence[Calibration]

    @cached_property
    def solution(self) -> Solution:
        """The answer behind it. Groups are solved apart, and joined when this is first read."""
        parts = self._calibrations
        return parts[0].solution if len(parts) == 1 else joint_solution(self._support, parts)

    @property
    @abstractmethod
    def targets(self) -> pd.DataFrame:
        """Each target beside its value before and after."""

    @property
    @abstractmethod
    def imbalance(self) -> pd.DataFrame:
        """The distance from each target, before and after, in standard deviations."""

    @property
    @abstractmethod
    def units(self) -> tuple[Array, Array | None]: ...  # the weights set, and how many carry each

    @property
    def certificate(self) -> Any:
        """The checked residuals; of several groups, those of the one with the largest."""
        certificates = (part.solution.certificate for part in self._calibrations)
        return max(certificates, key=lambda certificate: certificate.residual)

    @property
    def design_effect(self) -> float:
        """Kish's: the factor by which unequal weights raise the variance of a mean."""
        weights, counts = self.units
        mean, square = (np.average(weights**power, weights=counts) for power in (1, 2))
        return float(square / mean**2)

    @property
    def count(self) -> float:
        weights, counts = self.units
        return float(len(weights) if counts is None else counts.sum())

    @property
    def ess(self) -> float:
        """Kish's effective sample size."""
        return self.count / self.design_effect

    @property
    def extremes(self) -> pd.Series:
        """The smallest, median and largest weight, and two percentiles between."""
        levels = {"min": 0, "1%": 0.01, "median": 0.5, "99%": 0.99, "max": 1}
        weights, counts = self.units
        found = np.quantile(weights, list(levels.values()), weights=counts, method="inverted_cdf")
        return pd.Series(found, list(levels))

    def plot_balance(self, ax: Any = None) -> Any:
        """Each target's standardised distance, before and after. Returns the axes."""
        from maxent.report.plots import plot_balance

        return plot_balance(self, ax)

    def plot_weights(self, ax: Any = None) -> Any:
        """A histogram of the weights. Returns the axes."""
        from maxent.report.plots import plot_weights

        return plot_weights(self, ax)

    def plot(self) -> Any:
        """A matplotlib figure with both pictures."""
        from maxent.report.plots import plot_weighting

        return plot_weighting(self)

    def _summary(self) -> Summary:
        extremes = ", ".join(f"{name} {value:.4g}" for name, value in self.extremes.items())
        lines = [*self._sizes(), f"Weights: {extremes}", *self.notes]
        if emptied := sum(part.answer.emptied for part in self._calibrations):
            forcing = (
                part.answer.layout.labels[at] + f" | {part.name}" * bool(part.name)
                for part in self._calibrations
                for at in getattr(part.solution.boundary, "constraints", ())
            )
            lines.append(
                f"Forced to zero: {emptied:,} weight{'s' * (emptied != 1)}, by the targets for "
                f"{listing(forcing)}."
            )
        lines.append(f"Certificate {self.certificate}.")
        return Summary(self.heading, lines, [self.targets.reset_index()])

    def _sizes(self) -> list[str]:
        size = f"{cell(self.ess)} of {cell(self.count)}"
        return [f"Effective sample size {size}, design effect {self.design_effect:.4g}"]


def targets_table(part: Calibration) -> pd.DataFrame:
    """As shares and means, among those who answered."""
    table = part.solution.constraints[["target", "prior", "achieved"]]
    table = table.set_axis(["target", "before", "after"], axis=1).rename_axis("quantity")
    if part.gaps:
        table["before"] = table["target"] + (table["before"] - table["target"]) / part.answering(
            part.start
        )
    return table


def share_imbalance(part: Calibration) -> pd.DataFrame:
    """For margins, and means beside them: each value minus its target, in standard deviations."""
    table, answer = targets_table(part), part.answer
    shares = (table["target"] + table["before"]).to_numpy() / 2
    spreads = np.sqrt((shares * (1 - shares)).clip(0))
    for at in np.flatnonzero(np.isin(part.kinds, ("mean", "total"))).tolist():
        stated = answer.layout.groups[at - len(part.kinds)].stated  # they come last, one each
        assert isinstance(stated, Requirement)
        deviation = minus(stated.parts[0].feature, float(table["target"].iloc[at]))
        spreads[at] = np.sqrt(np.sum(answer.distribution.average(call("*", deviation, deviation))))
    gaps = table[["before", "after"]].sub(table["target"].to_numpy(), axis=0)
    return gaps.div(np.where(spreads > 0, spreads, 1), axis=0)
