"""A balanced study: how well it is balanced, and the effects that it gives."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from maxent.arrays import ROUNDOFF, Array, zeroed
from maxent.backends.statement import Column
from maxent.core.tolerances import SHOWN_AS_ZERO
from maxent.errors import ProblemError
from maxent.language.constraints import Feature
from maxent.report.summary import cell
from maxent.weighting.calibration import Calibration, placed
from maxent.weighting.columns import choose, name_of
from maxent.weighting.covariates import Covariates, terms_of
from maxent.weighting.design import Design
from maxent.weighting.estimates import Logarithmic
from maxent.weighting.estimation import Estimates, Estimation
from maxent.weighting.functionals import Functional, combined, moment
from maxent.weighting.result import Weighted
from maxent.weighting.study import Study
from maxent.weighting.variance import Linearised

SCALES = ("difference", "risk_ratio", "odds_ratio")


class Balancing(Weighted):
    """Each arm's `weights` add up to its starting weights. The target group keeps its own.

    Where several arms were weighted, `ess` and `design_effect` are those of the smallest.
    """

    def __init__(self, study: Study, calibrations: Sequence[Calibration]) -> None:
        self._study, self._support, self._calibrations = study, study.table, calibrations
        self._weights, self.notes = placed(calibrations, study.start.copy()), []
        self.weights = pd.Series(self._weights, study.table.index, name="weight", copy=True)

    @property
    def heading(self) -> str:  # type: ignore[override]
        study, arms = self._study, self._study.arms
        rows = f"{study.table.size:,} rows" + f" in {len(arms)} arms" * (len(arms) > 2)
        if len(arms) == 2:
            counts = (f"{np.count_nonzero(arms.codes == a):,} {arms.name(a)}" for a in arms.order)
            rows = f"{' and '.join(counts)} rows"
        if study.dose is not None:
            return f"Balanced {rows} for the dose {study.dose.labels[0]}"
        aim = "to published figures" if study.is_published else f"for the {self.estimand}"
        return f"Balanced {rows} {aim}"

    @property
    def estimand(self) -> str:
        kept = self._study.kept
        if self._study.dose is not None or self._study.is_published:
            return "slope" if self._study.dose else "effect"
        return "ATE" if kept is None else "ATT" if kept == self._study.arms.focal else "ATC"

    @cached_property
    def arms(self) -> pd.DataFrame:
        """By arm: `rows`, `ess` and `design_effect`."""
        codes, weights = self._study.arms.codes, self._weights
        rows = np.bincount(codes)
        ess = np.bincount(codes, weights) ** 2 / np.bincount(codes, weights**2)
        return pd.DataFrame(
            {"rows": rows, "ess": ess, "design_effect": rows / ess}, self._study.arms.levels
        )

    @property
    def _smallest(self) -> pd.Series:
        return self.arms.iloc[self._study.reweighted].sort_values("ess").iloc[0]

    @property
    def count(self) -> float:
        return float(self._smallest["rows"])

    @property
    def design_effect(self) -> float:
        return float(self._smallest["design_effect"])

    def _sizes(self) -> list[str]:
        if len(self._calibrations) == 1:
            return super()._sizes()
        return [
            f"Effective sample size{self._study.arms.among(arm)} {cell(ess)} of {cell(rows)}, "
            f"design effect {effect:.4g}"
            for arm in self._study.reweighted
            for rows, ess, effect in [self.arms.iloc[arm]]
        ]

    @property
    def units(self) -> tuple[Array, None]:
        return self._weights[self._study.arms.codes != self._study.kept], None

    def _framed(self, covariates: Covariates, columns: dict[str, Array]) -> pd.DataFrame:
        index = pd.Index(covariates.labels, name="quantity")
        return pd.DataFrame(columns, index).iloc[covariates.shown]

    @property
    def _stages(self) -> dict[str, Array]:
        return {"before": self._study.start, "after": self._weights}

    @cached_property
    def targets(self) -> pd.DataFrame:
        study, columns = self._study, {"target": self._study.centres}
        noise: Array | float = 0.0
        if not study.centres.all():
            noise = SHOWN_AS_ZERO * study.spreads(study.features) * (study.centres == 0)
        for arm in study.reweighted:
            prefix = f"{study.arms.name(arm)} " * (len(study.reweighted) > 1)
            for when, weights in self._stages.items():
                means = study.features.means(study.in_arm(weights, arm))
                columns[prefix + when] = zeroed(means, noise)
        return self._framed(study.features, columns)

    @cached_property
    def imbalance(self) -> pd.DataFrame:
        """The first two columns of `table`."""
        covariates = self._study.covariates
        each = {when: self._differences(covariates, w) for when, w in self._stages.items()}
        table = self._framed(covariates, each)
        table.attrs |= {"unit": "correlation with the dose"} if self._study.dose else {}
        return table

    def _pairs(self, weights: Array) -> list[tuple[Array, Array]]:
        by_arm = [self._study.in_arm(weights, arm) for arm in self._study.arms.order]
        return list(combinations(by_arm, 2)) or [(weights, self._study.start)]

    def _differences(self, covariates: Covariates, weights: Array) -> Array:
        study = self._study
        if study.dose is not None:
            dose, shares = Covariates([study.dose]), weights / weights.sum()
            centred = study.dose.values - dose.means(weights)
            spreads = np.sqrt(covariates.variances(weights) * dose.variances(weights))
            crossed = covariates.sums(shares * centred) / (1 - shares @ shares)
            return np.asarray(crossed / np.where(spreads > 0, spreads, np.inf))
        if study.is_published and covariates is study.covariates:
            means = (covariates.means(study.in_arm(weights, arm)) for arm in study.arms.order)
            gaps = [own - own.clip(*study.targets) for own in means]
        elif len(study.arms) == 1:
            gaps = [np.full(len(covariates.labels), np.nan)]
        else:
            gaps = [covariates.means(a) - covariates.means(b) for a, b in self._pairs(weights)]
        return np.asarray(_furthest(gaps, abs) / study.spreads(covariates))

    def table(self, extra: str | Iterable[Any] = ()) -> pd.DataFrame:
        """By covariate, before and after: the standardised `difference_`, the `variance_ratio_`
        and `ks_`. `extra` adds covariates that were left out of the fit."""
        study, names = self._study, [extra] if isinstance(extra, str) else extra
        terms = [t for name in names for t in terms_of(study.table, name, 1, study.population)]
        both = [study.covariates, *([Covariates(terms)] if terms else [])]
        table = pd.concat(map(self._table, both))
        return table[~table.index.duplicated()]

    def _table(self, covariates: Covariates) -> pd.DataFrame:
        first = "difference" if self._study.dose is None else "correlation"
        columns = {
            f"{first}_{when}": self._differences(covariates, w) for when, w in self._stages.items()
        }
        stages = self._stages.items() if len(self._study.arms) > 1 else ()
        with np.errstate(all="ignore"):
            for when, weights in stages:
                ratios = [
                    np.divide(*map(covariates.variances, pair)) for pair in self._pairs(weights)
                ]
                columns[f"variance_ratio_{when}"] = _furthest(ratios, lambda r: abs(np.log(r)))
        for when, weights in stages:
            columns[f"ks_{when}"] = np.max(
                [covariates.distances(*p) for p in self._pairs(weights)], axis=0
            )
        return self._framed(covariates, columns)

    def _influence(self, slopes: Array) -> tuple[Array, list[tuple[float, float]]]:
        influence, by_target = self._weights * slopes, np.zeros(len(self._study.centres))
        for part in self._calibrations:
            influence[part.rows], own = part.influence(slopes[part.rows])
            by_target += own
        return influence + self._study.target_influence(by_target), []

    def _estimation(self, cluster: Column, **rows: Any) -> Estimation:
        variance = Linearised(Design(self._study.table, cluster), self._influence)
        return Estimation(self._study.table, self._weights, variance, **rows)

    def mean(
        self,
        outcome: Feature,
        *,
        cluster: Column = None,
        by: Column = None,
        where: Column = None,
        missing: str = "refuse",
    ) -> Estimates:
        """The weighted mean, as for a `Raking`. For each arm's, give the treatment as `by`."""
        if len(self._study.arms) > 1 and by is None and where is None:
            raise ProblemError(
                "A mean over all the arms would mix them. Give the treatment as by=."
            )
        return self._estimation(cluster, by=by, where=where, missing=missing).mean(outcome)

    def effect(
        self,
        outcome: Feature,
        *,
        cluster: Column = None,
        versus: Hashable = None,
        scale: str = "difference",
        where: Column = None,
        missing: str = "refuse",
    ) -> Estimates:
        """The contrast of weighted means, or for a dose the slope. Several arms give a table.

        Args:
            versus: The arm that the others are compared with: by default the control, the focal
                arm of several, or else the first.
            scale: "difference", "risk_ratio" or "odds_ratio".
            cluster, where, missing: As for a `Raking`.
        """
        choose("scale", scale, SCALES)
        study, arms = self._study, self._study.arms
        estimation = self._estimation(cluster, where=where, missing=missing)
        values, (rows,), _ = estimation.outcome(outcome)
        weights, values = self._weights[rows], values[rows]
        if study.dose is not None:
            if versus is not None or scale != "difference":
                raise ProblemError("The effect of a dose is a slope, so it has no versus or scale.")
            dose, every = study.dose.values[rows], np.ones(len(rows))
            parts = [moment("Cov", rows, weights, every, dose, other) for other in (values, dose)]
            return estimation.result([combined(parts, lambda both: both[0] / both[1])], None)
        if len(arms) == 1:
            raise ProblemError("An effect needs a treatment. For the weighted outcome, use mean.")
        base = arms.order[len(arms) == 2] if versus is None else arms.position(study.table, versus)
        means = []
        for arm in range(len(arms)):
            inside = arms.codes[rows] == arm
            if not estimation.variance.design.can_vary(rows[inside & (weights > 0)]):  # type: ignore[union-attr]
                raise ProblemError("A standard error needs at least two clusters in each group.")
            means.append(moment("E", rows, weights, inside, values))
        if scale != "difference":
            _require_risks(name_of(outcome), scale, values[weights > 0], means)
        others = [arm for arm in range(len(arms)) if arm != base]
        contrasts = (_contrast(scale, means[arm], means[base]) for arm in others)
        index = arms.levels[others].rename(f"versus {arms.levels[base]}")
        return estimation.result(contrasts, index if len(arms) > 2 else None)


def _furthest(candidates: list[Array], size: Any) -> Array:
    """For each feature, the candidate of the greatest size."""
    stacked = np.array(candidates)
    return np.asarray(np.take_along_axis(stacked, size(stacked).argmax(axis=0)[None], axis=0)[0])


def _require_risks(name: str, scale: str, values: Array, means: list[Functional]) -> None:
    top = 1.0 if scale == "odds_ratio" else np.inf
    if values.min() < 0 or values.max() > top:
        allowed = "from 0 to 1" if top == 1 else "that is never negative"
        raise ProblemError(f"The {scale} needs an outcome {allowed}, and {name} is not.")
    if any(not 0 < mean.value < top - ROUNDOFF for mean in means):
        raise ProblemError(f"{name} never varies in one arm, so the {scale} is 0 or infinite.")


def _contrast(scale: str, first: Functional, second: Functional) -> Functional:
    if scale == "difference":
        return combined([first, second], lambda means: means[0] - means[1])

    def ratio(means: list[Any]) -> Any:
        odds = (1 - means[1]) / (1 - means[0]) if scale == "odds_ratio" else 1.0
        return means[0] / means[1] * odds

    return replace(combined([first, second], ratio), scale=Logarithmic())
