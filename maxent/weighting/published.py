"""Published means, standard deviations, medians and shares, as the target of a balance."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from maxent.backends.layout import cell_name
from maxent.errors import ProblemError, listing, shorten
from maxent.features.categorical import Categorical
from maxent.supports.finite import Table
from maxent.supports.frames import Frame, as_pandas
from maxent.supports.levels import are_shares, cell_codes
from maxent.weighting.columns import is_categorical
from maxent.weighting.covariates import Term, power_of, terms_of
from maxent.weighting.margins import columns_of, indexed, read_amount, sample_margin
from maxent.weighting.wanted import Wanted, long_frame

Published: TypeAlias = Mapping[Any, float | Mapping[Any, float]] | pd.Series | Frame

FIGURES = {"mean": "mean", "sd": "sd", "std": "sd", "median": "median"}


def _figure(word: Any) -> str | None:
    return FIGURES.get(str(word).strip().casefold())


def are_levels(stated: Any) -> bool:
    """Whether a covariate's target is shares by level, and not a mean, an sd or a median."""
    return isinstance(stated, Mapping | pd.Series) and not any(
        _figure(word) for word, _ in stated.items()
    )


def read_published(target: Any, names: list[str]) -> dict[Any, Any]:
    """By covariate: its mean, its figures by name, or its shares by level."""
    target = as_pandas(target)
    if isinstance(target, pd.DataFrame):
        if all(map(_figure, target.columns[1:])):
            target = indexed(target, ())
        if all(map(_figure, target.columns)):
            target = target.T
        if all(map(_figure, target.index)):
            return {name: column.dropna() for name, column in target.items()}
        target = long_frame(target, names)
    if isinstance(target, Wanted):
        for name in target.totals:
            raise ProblemError(f"A target for balance takes the mean of {name}, not its total.")
        return target.margins | target.means
    if not isinstance(target, Mapping | pd.Series) or not len(target):
        raise ProblemError(
            'target maps each covariate to its figures: {"age": {"mean": 61, "sd": 9}}.'
        )
    return dict(target.items())


def published_terms(table: Table, name: Any, stated: Any) -> list[Term]:
    if isinstance(stated := read_amount(stated), Real):
        if is_categorical(table, name):
            raise ProblemError(f"{name} holds labels, so its target is a share for each level.")
        stated = {"mean": stated}
    if not isinstance(stated, Mapping | pd.Series):
        raise ProblemError(
            f"The target for {name} is a number or a dict, not {shorten(repr(stated))}."
        )
    if are_levels(stated) or is_categorical(table, name):
        return [_shares(table, name, stated)]
    figures = {_figure(word): value for word, value in stated.items()}
    usable = all(
        isinstance(value, Real) and np.isfinite(float(value)) for value in figures.values()
    )
    if None in figures or len(figures) < len(stated) or not usable:
        raise ProblemError(
            f"The target for {name} has {listing(f'{k}: {v}' for k, v in stated.items())}. It "
            "takes a number for any of mean, sd and median."
        )
    own, terms = terms_of(table, name, 1, np.ones(table.size))[0], []
    if "mean" in figures:
        terms.append(replace(own, published=(figures["mean"],) * 2))
    if "sd" in figures:
        if "mean" not in figures or figures["sd"] < 0:
            raise ProblemError(
                f"The sd of {name} needs its mean beside it, and cannot be negative."
            )
        spoken = f"a standard deviation of {figures['sd']:.6g} for {own.labels[0]}"
        square = power_of(own, figures["mean"], 2)
        terms.append(replace(square, published=(figures["sd"] ** 2,) * 2, spoken=spoken))
    return terms + (_median(own, figures["median"]) if "median" in figures else [])


def _median(term: Term, median: float) -> list[Term]:
    """At most half lie below it, and at least half at or below it."""
    name, spoken = term.labels[0], f"a median of {median:.6g} for {term.labels[0]}"
    tied = abs(term.values - median) <= term.rounding
    below = (term.values < median) & ~tied
    sides = {"<=": (below | tied, (0.5, np.inf)), "<": (below, (-np.inf, 0.5))}
    if not tied.any():
        sides = {"<=": (below, (0.5, 0.5))}
    return [
        Term([f"{name} {sign} {median:.12g}"], holds * 1.0, published=ends, spoken=spoken)
        for sign, (holds, ends) in sides.items()
    ]


def _shares(table: Table, name: Any, stated: Any) -> Term:
    margin = sample_margin(table, name, stated)
    if margin.free:
        raise ProblemError(f"{margin.name} needs a target for {listing(map(repr, margin.free))}.")
    are_shares(margin)  # which refuses shares that do not add up
    codes = cell_codes(margin, [table.labels(column) for column in columns_of(name)])
    labels = [cell_name(margin.columns, level) for level in margin.levels]
    shares = margin.amounts / margin.total
    return Term(labels, Categorical([codes], [len(labels)]).sparse(), published=(shares, shares))
