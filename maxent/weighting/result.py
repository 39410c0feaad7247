"""What every weighting reports about itself."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.solution import Solution, answer_of
from maxent.arrays import Array
from maxent.language.constraints import Statistic, Std
from maxent.report.summary import Printable, Summary, cell, verdict_lines


class Weighted(Printable):
    """Every weighting has its `solution`, `notes` on what was reconciled, and the following."""

    solution: Solution
    heading: str
    notes: list[str]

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
        """That of the `solution` behind it."""
        return self.solution.certificate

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
        lines = [
            f"Effective sample size {cell(self.ess)} of {cell(self.count)}, "
            f"design effect {self.design_effect:.4g}",
            f"Weights: {extremes}",
        ]
        lines += self.notes + verdict_lines(answer_of(self.solution), redundancy=False)
        return Summary(self.heading, lines, [self.targets.reset_index()])


def scaled_targets(solution: Solution, scales: Any) -> pd.DataFrame:
    table = solution.constraints[["target", "prior", "achieved"]] * scales
    return table.set_axis(["target", "before", "after"], axis=1).rename_axis("quantity")


def share_imbalance(solution: Solution) -> pd.DataFrame:
    """For margins, and means beside them: each value minus its target, in standard deviations."""
    table, layout = solution.constraints, answer_of(solution).layout
    shares = (table["target"] + table["prior"]).to_numpy() / 2
    spreads = np.sqrt((shares * (1 - shares)).clip(0))
    for at, entry in enumerate(layout.entries):
        if entry.requirement is not None:
            spreads[at] = solution.expect(Std(Statistic(entry.requirement.parts[0].feature)))
    gaps = table[["prior", "achieved"]].sub(table["target"].to_numpy(), axis=0)
    return gaps.div(np.where(spreads > 0, spreads, 1), axis=0).set_axis(["before", "after"], axis=1)
