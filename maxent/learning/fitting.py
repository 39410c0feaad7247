"""`fit`: which likelihood the arguments state."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from maxent.backends.listed.prediction import new_table
from maxent.backends.scipy_priors import without_scipy
from maxent.backends.statement import Column, Prior, Support, Within
from maxent.errors import ProblemError
from maxent.language.constraints import Feature
from maxent.learning.classes import classes_of_table
from maxent.learning.fitted import Fit
from maxent.learning.likelihood import Likelihood, read_counts
from maxent.learning.penalties import Penalty
from maxent.learning.samples import Sample
from maxent.learning.tables import Choices, Presences
from maxent.supports.conversion import is_partitioned, read_support
from maxent.supports.finite import Product, Table
from maxent.supports.frames import Frame, as_pandas
from maxent.supports.ranges import Simplex
from maxent.supports.region import Region


def fit(
    data: ArrayLike | Frame | Mapping[str, ArrayLike],
    features: Feature | Sequence[Feature],
    *,
    support: Support | None = None,
    within: Within = None,
    classes: str | None = None,
    weights: Column = None,
    prior: Prior = None,
    log_prior: Prior = None,
    l1: ArrayLike = 0,
    l2: ArrayLike = 0,
) -> Fit:
    """Fit p(x) = h(x) exp(η·φ(x) − A(η)) to observations, by maximum likelihood.

    Args:
        data: Observed values or rows. Without a support, a table of all the alternatives.
        features: φ, as one expression or callable, or a list. `hinges(x, 10)`, `thresholds(x, 10)`,
            `levels(x)` and a column of labels each stand for several.
        support: As for `solve`. A table is the background that presences are set against.
        within: For alternatives, the columns that say which of them were offered together.
        classes: Instead, the column to classify the rows by. Each class gets its own η.
        weights: How many times each row was observed or chosen: an array or a column's name.
        prior, log_prior: As for `solve`.
        l1, l2: l1·|η| + l2·η²/2 is taken off the summed log-likelihood. Each is a number, or has
            one for each feature, in order or by label.

    Returns:
        A `Fit`.

    Raises:
        ProblemError: The input is malformed, or an observation is outside the support.
        NotAttainedError: The likelihood has no maximum in this family.

    Example:
        >>> maxent.fit([1, 2, 9], "x", support=maxent.Interval(0)).family
        Exponential(rate=0.25)
    """
    if is_partitioned(data) or is_partitioned(support):
        raise ProblemError(
            "fit needs its tables in memory. On Dask, state the means, and use solve."
        )
    if sum(option is not None for option in (support, within, classes)) > 1:
        raise ProblemError("Give only one of support, within and classes.")
    if support is not None:
        support, prior, log_prior = without_scipy(support, prior, log_prior)
    priors = {"prior": prior, "log_prior": log_prior}
    likelihood: Likelihood
    if support is None:
        likelihood = _of_a_table(data, features, within, classes, weights, priors)
    elif isinstance(space := read_support(support), Product | Region | Simplex):
        likelihood = Sample(data, features, space, weights, priors)
    elif isinstance(space, Table):
        seen = (
            pd.DataFrame({"x": pd.Series(data)})
            if space.lone and not isinstance(data, pd.DataFrame)
            else data
        )
        likelihood = Presences(seen, features, space, weights, priors)
    else:
        raise ProblemError("fit needs its tables in memory.")
    return fitted(likelihood, l1, l2)


def fitted(likelihood: Likelihood, l1: Any, l2: Any) -> Fit:
    likelihood = likelihood.for_penalties() if _is_some(l1) or _is_some(l2) else likelihood
    l1, l2 = likelihood.by_feature("l1", l1), likelihood.by_feature("l2", l2)
    penalty = Penalty.read(l1, l2, likelihood.penalised)
    return Fit(likelihood.solved(likelihood.counts, penalty), likelihood, penalty)


def _is_some(penalty: Any) -> bool:
    return not isinstance(penalty, numbers.Real) or bool(penalty)


def _of_a_table(
    data: Any, features: Any, within: Any, classes: Any, weights: Any, priors: dict[str, Any]
) -> Likelihood:
    frame = new_table(data, []).frame() if isinstance(data, dict) else as_pandas(data)
    if not isinstance(frame, pd.DataFrame) or (weights is None and classes is None):
        raise ProblemError(
            "Give a support for these observations; or a table of alternatives, with weights to "
            "count how often each was chosen; or a table with classes."
        )
    if not len(frame):
        raise ProblemError("There are no observations.")
    table = Table(frame)
    if classes is None:
        return Choices(table, features, within, weights, priors)
    if any(prior is not None for prior in priors.values()):
        raise ProblemError(
            "classes takes no prior. For offsets, give a row to each alternative, with within."
        )
    labels = table.column(table.position(classes))
    return classes_of_table(
        table, features, labels, None if weights is None else read_counts(table, weights)
    )
