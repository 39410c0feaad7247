"""An estimate, and its confidence interval."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import ROUNDOFF, Array
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import ProblemError

USUAL_LEVEL = 0.95
ESTIMATE_COLUMNS = ["value", "standard_error", "lower", "upper", "n"]


def multiple(degrees_of_freedom: float, level: float = USUAL_LEVEL) -> float:
    """Of the standard error, by which an interval reaches to either side."""
    return float(scipy.special.stdtrit(degrees_of_freedom, 0.5 + level / 2))


class Scale(Protocol):
    def ends(self, value: float, error: float, t: float, level: float) -> Any: ...


class Plain:
    def ends(self, value: float, error: float, t: float, level: float) -> Any:
        return value - t * error, value + t * error


class Logarithmic:
    def ends(self, value: float, error: float, t: float, level: float) -> Any:
        return value * np.exp(np.array([-t, t]) * error / value)


@dataclass(frozen=True)
class Logit:
    """A share of 0 or 1 has no standard error to go by, so it gets the binomial's exact bound."""

    ess: float

    def ends(self, value: float, error: float, t: float, level: float) -> Any:
        if min(value, 1 - value) < ROUNDOFF:
            bound = ((1 - level) / 2) ** (1 / self.ess)
            return (0.0, 1 - bound) if value < 0.5 else (bound, 1.0)
        reach = np.array([-t, t]) * error / (value * (1 - value))
        return scipy.special.expit(scipy.special.logit(value) + reach)


@dataclass(frozen=True, eq=False)
class Woodruff:
    """For a quantile: the interval of the share below it, read back through the cdf."""

    values: Array  # in order
    cdf: Array
    share: float
    error: float = np.nan  # of the share

    def quantiles(self, shares: Any) -> Any:
        steps = self.cdf.searchsorted(shares - 2 * DEFAULT_TOL)  # the weights hold only to tol
        return np.where(np.isnan(shares), np.nan, self.values[steps.clip(0, len(self.cdf) - 1)])

    def ends(self, value: float, error: float, t: float, level: float) -> Any:
        return self.quantiles(self.share + np.array([-t, t]) * self.error)


class Figures(NamedTuple):
    value: float
    standard_error: float


class Estimate(Figures):
    """The pair of a `value` and its `standard_error`.

    It also has `n`, the rows behind it; `degrees_of_freedom`; and `notes`, on anything that was
    done about a replicate or a subgroup.
    """

    n: int = 0
    degrees_of_freedom: float = np.inf
    notes: Sequence[str] = ()
    scale: Scale = Plain()

    def interval(self, level: float = USUAL_LEVEL) -> tuple[float, float]:
        """By Student's t. For a share it is on the logit scale, and for a quantile, Woodruff's."""
        if not 0 < level < 1:
            raise ProblemError(f"The level lies between 0 and 1, as in 0.95, not {level}.")
        with np.errstate(all="ignore"):
            lower, upper = self.scale.ends(*self, multiple(self.degrees_of_freedom, level), level)
        return float(lower), float(upper)

    def __repr__(self) -> str:
        figures = f"{self.value:,.7g} (standard error {self.standard_error:,.6g})"
        return "\n".join([figures, *self.notes])


def tabulated(estimates: Sequence[Estimate], index: pd.Index) -> pd.DataFrame:
    table = pd.DataFrame([(*e, *e.interval(), e.n) for e in estimates], index, ESTIMATE_COLUMNS)
    table.attrs["notes"] = list(dict.fromkeys(note for e in estimates for note in e.notes))
    return table
