"""A fitted model: its figures, its tests and its predictions."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike

from maxent.api.solution import Solution, answer_of
from maxent.arrays import TINY, Array
from maxent.backends.mixture import divergence
from maxent.core.dual import Detail, dual_of
from maxent.core.tolerances import FULL_PRECISION, ROUGH_TOL
from maxent.errors import ProblemError, listing
from maxent.learning.likelihood import Likelihood
from maxent.learning.penalties import Penalty
from maxent.learning.samples import Sample
from maxent.report.summary import MOST_ROWS, Printable, Summary, cell
from maxent.solvers.redundancy import find_redundancy
from maxent.supports.frames import Frame

if TYPE_CHECKING:
    from maxent.learning.path import PenaltyPath

WIDEST_COVARIANCE = 5000  # features
WIDEST_SHOWN = 500  # past this, a summary leaves out what needs the covariance


class LikelihoodRatio(NamedTuple):
    """Twice the gain in log-likelihood, against χ² on the number of features added."""

    statistic: float
    degrees_of_freedom: int
    p_value: float


@dataclass(frozen=True, repr=False, eq=False)
class Fit(Printable):
    """A maximum-likelihood `solution`, with its inference and its predictions."""

    solution: Solution
    _likelihood: Likelihood
    _penalty: Penalty

    @property
    def eta(self) -> pd.Series:
        """The fitted natural parameters. On separable data, those that separate are infinite."""
        return self.solution.eta

    @property
    def observations(self) -> float:
        """Their number, or the sum of their weights."""
        return float(self._likelihood.counts.sum())

    @cached_property
    def log_likelihood(self) -> float:
        """Summed over the observations, without any penalty."""
        self._likelihood.require_unchanged()
        return self._likelihood.total(answer_of(self.solution), self._likelihood.counts)

    @cached_property
    def _active(self) -> Array:
        """The features that l1 has not set to zero."""
        return np.asarray((self.solution.eta_values != 0) | (self._penalty.l1 == 0))

    @cached_property
    def _features(self) -> Array:
        """Where each entry of η stands among the solver's."""
        return np.unique(answer_of(self.solution).layout.owners, return_index=True)[1]

    @cached_property
    def _free(self) -> Array:
        """Those of them that no others imply. An infinite η has a finite part, which counts."""
        return np.asarray(self._active & ~np.isin(self._features, answer_of(self.solution).implied))

    @cached_property
    def _inverse(self) -> Array:
        """Of the information in the free features, with l2 added to it."""
        if len(self._free) > WIDEST_COVARIANCE:
            raise ProblemError(f"Standard errors are limited to {WIDEST_COVARIANCE:,} features.")
        self._likelihood.require_unchanged()
        answer, free = answer_of(self.solution), self._features[self._free]
        with np.errstate(all="ignore"):
            information = self.observations * answer.backend.covariance(answer)[np.ix_(free, free)]
        information += np.diag(self._penalty.l2[self._free])
        scale = np.sqrt(np.outer(information.diagonal(), information.diagonal())) + TINY
        inverse = np.linalg.pinv(information / scale, FULL_PRECISION, hermitian=True)
        return np.asarray(inverse / scale)

    @cached_property
    def _rank(self) -> int:
        """On separable data, fewer outcomes are left to tell the features apart than there were."""
        answer = answer_of(self.solution)
        if not answer.faces or len(self._free) > WIDEST_COVARIANCE:
            return int((self._free | np.isinf(self.solution.eta_values)).sum())
        program, chosen = answer.backend.posed().centred, self._features[self._active]
        with np.errstate(all="ignore"):
            _, means, covariance = dual_of(program).at(0 * answer.eta, Detail())
            assert covariance is not None
            implied = find_redundancy(program, means, covariance, chosen).implied
        return len(chosen) - int((self._penalty.l2[np.isin(self._features, implied)] == 0).sum())

    @property
    def degrees_of_freedom(self) -> float:
        """The features that no others imply. With l1, those that are not zero; l2 shrinks each."""
        l2 = self._penalty.l2[self._free]
        return self._rank - float(l2 @ self._inverse.diagonal()) if l2.any() else self._rank

    @cached_property
    def covariance(self) -> pd.DataFrame:
        """Of η: the inverse of the Fisher information, plus any l2."""
        inverse, covariance = self._inverse, np.full((len(self._free),) * 2, np.nan)
        covariance[np.ix_(self._free, self._free)] = inverse
        infinite = np.isinf(self.solution.eta_values)
        covariance[infinite], covariance[:, infinite] = np.nan, np.nan
        return pd.DataFrame(covariance, self.eta.index, self.eta.index)

    @property
    def standard_errors(self) -> pd.Series:
        """Of η. NaN for a feature that is redundant, infinite, or set to zero by l1."""
        return pd.Series(np.sqrt(np.diag(self.covariance)), self.eta.index, name="standard error")

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return 2 * self.degrees_of_freedom - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """Schwarz's information criterion, with `observations` as the sample's size."""
        return float(np.log(self.observations)) * self.degrees_of_freedom - 2 * self.log_likelihood

    @property
    def family(self) -> Any:
        """The named distribution that was fitted, or None."""
        return self.solution.family

    def predict(self, rows: ArrayLike | Frame | dict[str, Any]) -> Any:
        """h·exp(η·φ − A) at new rows, normalised in each group if there are groups.

        With classes, it is a DataFrame with a column a class.
        """
        return self._likelihood.predict(answer_of(self.solution), rows)

    def path(
        self,
        l1: ArrayLike | None = None,
        l2: ArrayLike | None = None,
        *,
        folds: int | None = None,
        seed: int = 0,
    ) -> "PenaltyPath":
        """Fits along a range of one penalty, each starting from the one before.

        Args:
            l1, l2: A range for one; the other is one number, or stays as it is. By default, l1 runs
                in 20 steps from where every η is zero down to a thousandth of that.
            folds: How many parts to cross-validate on. Groups are held out whole.
            seed: For dealing out the folds.
        """
        from maxent.learning.path import penalty_path

        self._likelihood.require_unchanged()
        return penalty_path(self._likelihood, self._penalty, l1, l2, folds, seed)

    def likelihood_ratio(self, other: "Fit") -> LikelihoodRatio:
        """Test the smaller of two nested fits to the same observations against the larger."""
        if not isinstance(other, Fit):
            raise ProblemError("likelihood_ratio takes another Fit.")
        if self._penalty or other._penalty:
            raise ProblemError(
                "A penalty changes the test's distribution. Fit without one, or compare by "
                "cross-validation."
            )
        if not np.array_equal(self._likelihood.counts, other._likelihood.counts):
            raise ProblemError("The two fits are not to the same observations.")
        small, large = sorted((self, other), key=lambda fit: fit.degrees_of_freedom)
        gain = large.log_likelihood - small.log_likelihood
        added = int(large.degrees_of_freedom - small.degrees_of_freedom)
        # Between nested fits, and hardly ever otherwise, the gain is their divergence.
        apart = divergence(*(answer_of(fit.solution).distribution for fit in (large, small)))
        room = ROUGH_TOL * (1 + abs(gain) + abs(large.log_likelihood) * ROUGH_TOL**0.5)
        if not (added and abs(gain - self.observations * apart) <= room):
            raise ProblemError(
                "The fits are not nested: one must have the other's observations, prior and "
                "features, and more. Compare others by aic or bic."
            )
        statistic = max(2 * gain, 0.0)
        return LikelihoodRatio(statistic, added, float(scipy.special.chdtrc(added, statistic)))

    def to_frame(self) -> pd.DataFrame:
        """Each feature's sample mean, η and standard error."""
        return self._table(errors=len(self._free) <= WIDEST_COVARIANCE)

    def _table(self, *, errors: bool) -> pd.DataFrame:
        columns = {
            "sample mean": self._likelihood.means(self._likelihood.counts),
            "eta": self.solution.eta_values,
        }
        columns |= {"standard error": self.standard_errors.to_numpy()} if errors else {}
        return pd.DataFrame(columns, self.eta.index).rename_axis("feature")

    def plot(self, ax: Any = None) -> Any:
        """A matplotlib figure: the fitted density, or for a table each η with its interval."""
        from maxent.report.plots.paths import plot_coefficients

        if isinstance(self._likelihood, Sample):
            return self.solution.plot(ax)
        return plot_coefficients(self.to_frame(), ax).figure

    def _summary(self) -> Summary:
        answer, narrow = answer_of(self.solution), len(self._free) <= WIDEST_SHOWN
        lines = [str(self.family)] if isinstance(self._likelihood, Sample) and self.family else []
        figures = {"log-likelihood": self.log_likelihood} | (
            {"AIC": self.aic, "BIC": self.bic} if narrow else {}
        )
        lines.append(", ".join(f"{name} {cell(value)}" for name, value in figures.items()))
        sizes = [
            f"{name} {cell(own.max())}"
            for name, own in zip(("l1", "l2"), self._penalty, strict=True)
            if own.any()
        ]
        table = self._table(errors=narrow).reset_index()
        if sizes:
            kept = table["eta"] != 0
            lines.append(
                f"With {' and '.join(sizes)}: {kept.sum():,} of {len(table):,} η are not zero."
            )
            table = table if len(table) <= MOST_ROWS else table[kept]
        if answer.boundary:
            names = listing(self.eta.index[answer.boundary.constraints])
            lines.append(
                f"Separable: the likelihood rises without end along {names}, whose η is infinite."
            )
        if idle := answer.redundant:
            reason = "Left open, and set to 0" if answer.boundary else "Implied by the others"
            lines.append(f"{reason}: {listing(self.eta.index[idle])}.")
        heading = f"Maximum likelihood from {cell(self.observations)} {self._likelihood.subject}"
        return Summary(heading, [*lines, f"Certificate {answer.certificate}."], [table])
