"""The answers as soft targets tighten."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from maxent.api.solution import Solution, answer_of
from maxent.report.summary import Printable, Summary


class SoftPath(Printable):
    """What `Problem.path` returns, from the loosest answer to the tightest. `path[i]` is one."""

    def __init__(self, scales: Sequence[float], solutions: Sequence[Solution]) -> None:
        self._scales, self._solutions = scales, solutions

    @cached_property
    def table(self) -> pd.DataFrame:
        """By scale: `kl`, `effective_share`, and `chi2`, the squared misses in stated spreads."""
        answers = [*map(answer_of, self._solutions)]
        columns = {
            "kl": [solution.kl for solution in self._solutions],
            "effective_share": [solution.effective_share for solution in self._solutions],
            "chi2": [
                2 * scale * own.targets.penalty(own.means)
                for scale, own in zip(self._scales, answers, strict=True)
            ],
            "status": [solution.status for solution in self._solutions],
        }
        return pd.DataFrame(columns, pd.Index(self._scales, name="scale"))

    def plot(self, ax: Any = None) -> Any:
        """The L-curve, as a matplotlib figure: the misfit against what it costs in divergence."""
        from maxent.report.plots.paths import plot_l_curve

        return plot_l_curve(self.table, ax).figure

    def __len__(self) -> int:
        return len(self._solutions)

    def __getitem__(self, position: int) -> Solution:
        return self._solutions[position]

    def _summary(self) -> Summary:
        return Summary(
            f"{len(self):,} answers, as the soft targets tighten", [], [self.table.reset_index()]
        )
