"""CVXPY's raw output, labelled."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import Array
from maxent.backends.layout import Layout
from maxent.core.program import Program
from maxent.solvers.conic.posing import ETA_SIGNS, Readout


@dataclass(frozen=True, eq=False)
class ConicDuals:
    """What CVXPY returned, before any polish, in the user's units."""

    p: Array  # CVXPY's own primal answer
    duals: pd.DataFrame  # a row for each CVXPY constraint: its sense, its dual, and the η it gives
    normalisation: Any  # ν, the dual of Σ p = 1; with groups, an array of one for each
    eta: pd.Series
    form_error: float  # the largest |p − h·exp(η·φ − A)|, all from CVXPY's own numbers

    @property
    def log_partition(self) -> Any:
        return self.normalisation + 1

    @property
    def multiplier(self) -> Any:
        """λ = −ν, for which p = h·exp(λ − 1 + η·φ)."""
        return -self.normalisation


def read_back(readout: Readout, program: Program, layout: Layout) -> ConicDuals:
    rows = [
        (layout.entries[layout.owners[feature]].feature, sense, dual, ETA_SIGNS[sense] * dual + 0.0)
        for feature in layout.stated_order
        for sense, duals in readout.duals.items()
        if not np.isnan(dual := duals[feature])
    ]
    with np.errstate(over="ignore"):
        form = np.exp(readout.log_p(program.normaliser, program.local))
    table = pd.DataFrame(rows, columns=["feature", "sense", "dual", "eta"])
    eta, form_error = layout.series(readout.eta, "eta"), float(abs(readout.p - form).max())
    return ConicDuals(readout.p, table, readout.normalisation, eta, form_error)
