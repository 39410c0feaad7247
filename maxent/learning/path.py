"""Fits along a range of penalties, and the choice among them by cross-validation."""

import numbers
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.solution import Solution, answer_of
from maxent.arrays import Array
from maxent.errors import NotAttainedError, ProblemError, UnboundedError
from maxent.learning.fitted import WIDEST_SHOWN, Fit
from maxent.learning.likelihood import Likelihood, is_tally
from maxent.learning.penalties import Penalty
from maxent.report.summary import Printable, Summary
from maxent.supports.columns import as_floats

STEPS, SHORTEST = 20, 1e-3  # of the default path, and its least l1 as a share of its greatest
MOST_FOLDS = 100
CLEAR = 1 + 1e-6  # so that the first fit is not on the point where a feature enters


class PenaltyPath(Printable):
    """What `Fit.path` returns, from the greatest penalty to the least. `path[i]` is a `Fit`."""

    def __init__(self, sizes: pd.Index, fits: Sequence[Fit], held_out: Array | None) -> None:
        self._sizes, self._fits, self._held_out = sizes, fits, held_out

    @cached_property
    def table(self) -> pd.DataFrame:
        """By penalty: `nonzero`, `log_likelihood` and `bic`; with folds, `held_out`, the mean
        log-likelihood of an observation that was held out, and its standard `error`."""
        fits, scores = self._fits, self._held_out
        columns = {
            "nonzero": [np.count_nonzero(fit.solution.eta_values) for fit in fits],
            "log_likelihood": [fit.log_likelihood for fit in fits],
            "bic": [
                fit.bic
                if len(fit.solution.eta_values) <= WIDEST_SHOWN or not fit._penalty.l2.any()
                else np.nan
                for fit in fits
            ],
        }
        if scores is not None:
            with np.errstate(invalid="ignore"):
                columns |= {
                    "held_out": scores[0].sum(axis=0) / scores[1].sum(axis=0),
                    "error": np.std(scores[0] / scores[1], axis=0, ddof=1)
                    / np.sqrt(scores.shape[1]),
                }
        return pd.DataFrame(columns, self._sizes)

    @cached_property
    def eta(self) -> pd.DataFrame:
        """A row a penalty, and a column a feature."""
        return pd.DataFrame(
            [fit.solution.eta_values for fit in self._fits], self._sizes, self._fits[0].eta.index
        )

    @property
    def penalty(self) -> float:
        """The one with the best `held_out`. It needs `folds`."""
        if self._held_out is None:
            raise ProblemError(
                "Choosing a penalty needs cross-validation: give folds, as in folds=5."
            )
        scores = self.table["held_out"]
        if not np.isfinite(scores).any():
            raise ProblemError(
                "Under every penalty, some held-out observation had no probability. Is a class too "
                "rare?"
            )
        return float(scores.where(np.isfinite(scores)).idxmax())

    @property
    def best(self) -> Fit:
        """The fit to all the observations with that penalty."""
        return self._fits[int(np.argmax(self._sizes == self.penalty))]

    def plot(self, ax: Any = None) -> Any:
        """A matplotlib figure of each η along the path, with the chosen penalty marked."""
        from maxent.report.plots.paths import plot_penalty_path

        return plot_penalty_path(
            self.eta, None if self._held_out is None else self.penalty, ax
        ).figure

    def __len__(self) -> int:
        return len(self._fits)

    def __getitem__(self, position: int) -> Fit:
        return self._fits[position]

    def _summary(self) -> Summary:
        lines = (
            []
            if self._held_out is None
            else [f"Cross-validation chose {self._sizes.name} = {self.penalty:.6g}."]
        )
        return Summary(
            f"{len(self):,} fits along {self._sizes.name}", lines, [self.table.reset_index()]
        )


def _along(
    likelihood: Likelihood, counts: Array, penalties: Sequence[Penalty]
) -> Iterator[Solution | None]:
    """For a fold, None where its likelihood has no maximum."""
    near = None
    for penalty in penalties:
        try:
            solution = likelihood.solved(
                counts, penalty.times(counts.sum() / likelihood.counts.sum()), near
            )
        except NotAttainedError:
            if counts is likelihood.counts:
                raise
            yield None
        else:
            near = answer_of(solution)
            yield solution


def _folds(likelihood: Likelihood, count: Any, seed: int) -> Array:
    """The counts that each fold holds out."""
    counts, units, generator = likelihood.counts, likelihood.units, np.random.default_rng(seed)
    if units is None and is_tally(counts):
        size = int(counts.sum())
    else:
        units = np.arange(len(counts)) if units is None else units
        size = len(used := np.flatnonzero(np.bincount(units, counts)))
    if not (isinstance(count, numbers.Integral) and 2 <= int(count) <= min(size, MOST_FOLDS)):
        raise ProblemError(
            f"folds is a whole number from 2 to {min(size, MOST_FOLDS):,}, not {count!r}."
        )
    if units is None:  # a row that was seen several times is several observations
        parts = generator.multinomial(
            counts.astype(np.int64), np.full(int(count), 1 / int(count))
        ).T
        return np.asarray(parts[(parts.sum(axis=1) > 0) & (parts.sum(axis=1) < size)], float)
    # Dealt in the order of what was observed, so that each class is spread over the folds.
    firsts = np.flatnonzero(np.diff(units, prepend=-1))
    positions = np.arange(len(units)) - firsts[units] if len(firsts) == units.max() + 1 else 0
    order = generator.permutation(used)
    places = np.bincount(units, counts * positions)[order] / np.bincount(units, counts)[order]
    folds = np.zeros(units.max() + 1, dtype=int)
    folds[order[np.argsort(places.round(), kind="stable")]] = np.arange(size) % int(count)
    return np.asarray(counts * (folds[units] == np.arange(int(count))[:, None]))


def penalty_path(
    likelihood: Likelihood, base: Penalty, l1: Any, l2: Any, folds: Any, seed: int
) -> PenaltyPath:
    own = likelihood.for_penalties()
    base = base if own is likelihood else Penalty.read(0, 0, own.penalised)
    ranges = {
        name: as_floats(value) for name, value in (("l1", l1), ("l2", l2)) if value is not None
    }
    varied = [name for name, value in ranges.items() if value.ndim]
    if len(varied) > 1 or (not varied and l1 is not None):
        raise ProblemError(
            "A path takes a range for l1 or for l2, and one number or none for the other."
        )
    name = (varied or ["l1"])[0]
    shapes = [size / size.max() if size.any() else own.penalised for size in base]

    def penalty(size: float) -> Penalty:
        sizes = ranges | {name: size}
        each = zip(("l1", "l2"), shapes, base, strict=True)
        l1, l2 = (sizes[kind] * shape if kind in sizes else kept for kind, shape, kept in each)
        return Penalty.read(l1, l2, own.penalised)

    sizes = (
        np.unique(ranges[name])[::-1]
        if varied
        else _greatest_l1(own, shapes[0], penalty(0.0)) * np.geomspace(1, SHORTEST, STEPS)
    )
    if not len(sizes):
        raise ProblemError(f"The range of {name} is empty.")
    penalties, scores = [*map(penalty, sizes)], None
    if folds is not None:
        scores = np.array(
            [
                [
                    (-np.inf if found is None else own.total(answer_of(found), held), held.sum())
                    for found in _along(own, own.counts - held, penalties)
                ]
                for held in _folds(own, folds, seed)
            ]
        ).transpose(2, 0, 1)
    solutions = _along(own, own.counts, penalties)
    fits = [
        Fit(found, own, size) for found, size in zip(solutions, penalties, strict=True) if found
    ]
    return PenaltyPath(pd.Index(sizes, name=name), fits, scores)


def _greatest_l1(likelihood: Likelihood, shape: Array, rest: Penalty) -> float:
    """At and above it, every η that it applies to is zero."""
    counts, lifted = likelihood.counts, Penalty(np.where(shape > 0, np.inf, 0.0), rest.l2)
    try:
        found = answer_of(likelihood.solved(counts, lifted))
    except UnboundedError:
        raise ProblemError(
            "With every η zero there is no distribution here, so give a range for l1."
        ) from None
    pulls = abs(
        likelihood.means(counts) - found.layout.by_entry(found.means + found.targets.origin)
    )
    return (
        float(CLEAR * counts.sum() * (pulls[shape > 0] / shape[shape > 0]).max(initial=0.0)) or 1.0
    )
