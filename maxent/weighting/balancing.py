"""Entropy balancing: weights under which each arm has the target's moments."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from maxent.api.problem import Problem, backend_of, check_settings
from maxent.arrays import Array
from maxent.backends.refusals import QUICK_TO_ADVISE, Conflict, rounded_up
from maxent.backends.statement import Column, RatioBounds, read_ratio_bounds
from maxent.certify.diagnosis import smallest_widening
from maxent.core.tolerances import DEFAULT_TOL
from maxent.errors import InfeasibleError, ProblemError, listing, shorten, suggestion
from maxent.supports.finite import Subset, Table
from maxent.supports.frames import Frame, as_pandas
from maxent.weighting.balanced import Balancing
from maxent.weighting.calibration import Calibration, Caps
from maxent.weighting.columns import is_categorical, name_of, starting_weights
from maxent.weighting.covariates import Term, terms_of
from maxent.weighting.published import Published, published_terms, read_published
from maxent.weighting.refusals import within
from maxent.weighting.study import Arms, Study

HIGHEST_MOMENT = 8
ABOVE_EDGE = 1 + 1e-6  # at the least tolerance itself, nearly every weight would be zero


def balance(
    frame: Frame,
    treatment: Column = None,
    covariates: str | Iterable[Any] | None = None,
    *,
    estimand: str | None = None,
    moments: int | Mapping[Any, int] = 1,
    tolerance: float | Mapping[Any, float] = 0.0,
    weights: Column = None,
    ratio_bounds: RatioBounds = None,
    treated: Hashable = None,
    continuous: bool = False,
    target: Published | None = None,
    tol: float = DEFAULT_TOL,
) -> Balancing:
    """Entropy balancing.

    Args:
        frame: A row a unit.
        treatment: A column, or a condition, with a value for each arm; or the dose.
        covariates: Columns or expressions. Text and categorical columns are balanced by level, and
            "age * race" or ("age", "race") is an interaction.
        estimand: "ATT", which is the default, "ATC" or "ATE".
        moments: The highest moment of numeric covariates to balance; one number, or by covariate.
        tolerance: The standardised difference allowed; one number, or by covariate.
        weights: Base weights, as a column's name or an array.
        ratio_bounds: (lo, hi) on each weight over its base weight.
        treated: The value that means treated, unless it is 1, True, "yes" or "treated". Of several
            arms, the one that the others are weighted to.
        continuous: Whether the treatment is a dose, to be made uncorrelated with the covariates.
        target: Published figures that every arm is weighted to, by covariate: a mean, a dict of
            "mean", "sd" and "median", or shares by level. It needs no treatment or covariates.
        tol: As for `solve`.

    Returns:
        A `Balancing`, whose `weights` go with the rows.

    Raises:
        ProblemError: The input is malformed, or past a limit.
        InfeasibleError: The groups do not overlap enough; it names the covariates, and has the
            `smallest_tolerance` that would work.

    Example:
        >>> study = pandas.DataFrame({"treated": [1, 0, 0], "age": [30, 20, 60]})
        >>> maxent.balance(study, "treated", ["age"]).weights.round(6).tolist()
        [1.0, 1.5, 0.5]
    """
    check_settings("newton", tol)
    frame = as_pandas(frame)
    if not isinstance(frame, pd.DataFrame) or not len(frame):
        raise ProblemError("balance needs a DataFrame with some rows.")
    table, dose, kept = Table(frame), None, None
    start, arms = starting_weights(table, weights), Arms.one(table.size)
    if treatment is None and (target is None or continuous):
        raise ProblemError("Give the treatment, or published figures as target=.")
    if continuous:
        if (
            target is not None
            or treated is not None
            or str(estimand).upper() not in ("NONE", "ATE")
        ):
            raise ProblemError(
                "A dose is balanced over the whole sample: leave out target, treated and estimand."
            )
        dose = _dose(table, treatment, start)
    elif treatment is not None:
        arms = Arms.read(table, treatment, treated)
        if target is not None and estimand is not None:
            raise ProblemError("Each arm is weighted to the target, so leave out estimand.")
        kept = arms.kept_for(estimand) if target is None else None
    if not np.bincount(arms.codes, start).all():
        raise ProblemError("Every group needs some positive base weight.")
    study = Study(table, start, arms, kept, [], dose)
    terms = _terms(study, covariates, moments, tolerance, target)
    study, caps = replace(study, terms=terms), Caps(read_ratio_bounds(ratio_bounds))
    calibrations, tolerances = [], study.features.each("tolerance")
    for arm in study.reweighted:
        rows = np.flatnonzero(arms.codes == arm)
        problem = _problem(study, rows, caps, tolerances * study.units if tolerances.any() else 0.0)
        try:
            solution = problem.solve("newton", tol)
        except InfeasibleError as error:
            raise _cannot_balance(error, study, arm, caps) from None
        kinds, total = np.full(len(tolerances), "mean"), float(start[rows].sum())
        name = arms.name(arm) * (len(study.reweighted) > 1)
        calibrations.append(Calibration(solution, total, "estimated", caps, kinds, rows, name))
    return Balancing(study, calibrations)


def _dose(table: Table, treatment: Any, start: Array) -> Term:
    if is_categorical(table, treatment):
        raise ProblemError(f"{treatment} holds labels, and a dose must be a number.")
    (dose,) = terms_of(table, treatment, 1, start)
    if not np.ptp(dose.values[start > 0]):
        raise ProblemError(f"The dose {name_of(treatment)} is the same in every row.")
    return dose


def _terms(study: Study, covariates: Any, moments: Any, tolerance: Any, target: Any) -> list[Term]:
    published = {} if target is None else read_published(target, study.table.names)
    names = list(published) if covariates is None else covariates
    names = list(names) if pd.api.types.is_list_like(names) else [names]
    if published and (odd := set(names) ^ set(published)):
        raise ProblemError(
            f"The covariates and the target must agree, but for {listing(map(repr, odd))}."
        )
    terms: dict[str, Term] = {}
    for at, name in enumerate(names):
        highest = _setting(moments, name, names, 1)
        room = _setting(tolerance, name, names, 0.0)
        if highest not in range(1, HIGHEST_MOMENT + 1) or not 0 <= room < np.inf:
            raise ProblemError(f"moments runs from 1 to {HIGHEST_MOMENT}, and tolerance from 0 up.")
        if published and highest > 1:
            raise ProblemError("With a target, give its sd in place of moments.")
        if published:
            own = published_terms(study.table, name, published[name])
        else:
            own = terms_of(study.table, name, int(highest), study.population)
        key = name if np.isscalar(name) or isinstance(name, tuple) else at
        terms |= {f"{key!r} {term.labels[0]}": replace(term, tolerance=room) for term in own}
    if not terms:
        raise ProblemError("There are no covariates to balance.")
    return list(terms.values())


def _setting(setting: Any, name: Any, covariates: list[Any], default: float) -> float:
    if isinstance(setting, Mapping):
        for stray in (key for key in setting if key not in covariates):
            raise ProblemError(f"{stray!r} is not a covariate. {suggestion(stray, covariates)}")
        setting = setting.get(name, default)
    try:
        return float(setting)
    except (TypeError, ValueError):
        raise ProblemError(f"moments and tolerance take numbers, not {setting!r}.") from None


def _problem(study: Study, rows: Array, caps: Caps, rooms: Array | float) -> Problem:
    constraints = study.features.constraints(
        rows, study.targets[0] - rooms, study.targets[1] + rooms
    )
    prior = study.start[rows] if study.start.min() < 1 or study.start.max() > 1 else None
    return Problem(Subset(study.table, rows), constraints, prior=prior, ratio_bounds=caps.ratio)


def _smallest_tolerance(study: Study, caps: Caps) -> float | None:
    least = 0.0
    for arm in study.reweighted:
        backend = backend_of(_problem(study, np.flatnonzero(study.arms.codes == arm), caps, 0.0))
        with np.errstate(all="ignore"):
            own = smallest_widening(backend.posed(), study.units[backend.layout.owners])
        if own is None:
            return None
        least = max(least, own)
    return least


def _cannot_balance(error: InfeasibleError, study: Study, arm: int, caps: Caps) -> InfeasibleError:
    conflict: Conflict = error.evidence
    features, among, last = study.features, study.arms.among(arm), conflict.limited
    spoken, labels = features.each("spoken").astype(object), list(map(shorten, features.labels))
    for at, label in zip(study.covariances, study.covariates.labels, strict=False):
        spoken[at] = f"no correlation between the dose and {shorten(label)}"
    targets = {at: f"{study.centres[at]:.6g}" for at in conflict.positions}
    for at in (at for at in targets if features.each("tolerance")[at]):
        targets[at] += " within the tolerance"
    aims = list(
        dict.fromkeys(spoken[at] or f"a mean of {targets[at]} for {labels[at]}" for at in targets)
    )
    reach = conflict.limit.words() if conflict.limit and not spoken[last] else ""
    if len(aims) > 1:
        heading = f"No weights{within(caps)}{among} give all of these:"
        message = conflict.listed(heading, aims, reach and f"the mean of {labels[last]} is {reach}")
    elif caps.ratio or not reach:
        message = (
            f"No weights{within(caps)}{among} give {aims[0]}{f': it is {reach}' * bool(reach)}."
        )
    elif " == " in labels[last] and reach == "at most 0":
        message = f"No row{among} has {labels[last]}, so its share cannot be {targets[last]}."
    else:
        message = f"{labels[last]} is {reach}{among}, so it cannot average {targets[last]}."
    find: Callable[[], float | None] = partial(_smallest_tolerance, study, caps)
    if study.table.size * len(labels) ** 2 > QUICK_TO_ADVISE:
        message += " The error's smallest_tolerance finds the tolerance that would work."
    elif least := find():
        find = partial(float, least)
        shown = f"tolerance of {rounded_up(least * ABOVE_EDGE, 2):.2g} would work."
        message = f"{message[:-1]}; a {shown}" if len(aims) == 1 else f"{message} A {shown}"
    refusal = error.reworded(message + (conflict.cap_advice if caps.ratio else ""))
    refusal.find_tolerance = find
    return refusal
