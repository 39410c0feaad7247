"""What the constraints leave open about an expectation."""

from contextlib import suppress
from typing import Any

import numpy as np

from maxent.backends.backend import Backend
from maxent.backends.recentring import about_the_means
from maxent.errors import NotAttainedError, ProblemError, UnboundedError
from maxent.language.constraints import Statistic, column_or_node
from maxent.language.linear import linearise, naming
from maxent.language.tree import call, conditional_mean, has_moment, is_moment


def bounds(backend: Backend, expression: Any) -> tuple[float, float, float]:
    """Its least value, its value at the answer (NaN if there is none), and its greatest."""
    if backend.functions:
        raise ProblemError("bounds cannot take nonlinear constraints on p into account.")
    for item in (item for item in backend.requirements if item.is_free):
        raise ProblemError(
            f"bounds needs constraints that are linear in p, and {item.relation} is not. Fix the "
            "means and variances under it."
        )
    node, centre = column_or_node(expression, backend.support.names), np.nan
    node = node if has_moment(node) else call("E", node)
    with suppress(UnboundedError, NotAttainedError):
        centre = backend.solve().distribution.expect(Statistic(node), backend.under_prior)
    if np.ndim(centre):
        raise ProblemError("bounds takes one feature at a time, not a matrix.")
    relations = [item.relation for item in backend.requirements]
    wanted = linearise([*relations, Statistic(node) >= 0], backend.under_prior)[-1]
    backend = about_the_means(backend)
    with naming(Statistic(node)):
        if pair := conditional_mean(node):
            ends = np.array(backend.conditional_range(*pair))
        elif wanted.is_free or wanted.form == "other":
            raise ProblemError(
                "bounds takes means, probabilities, and (co)variances about fixed means."
            )
        elif wanted.form == "root" and not is_moment(node):
            raise ProblemError("bounds takes a Std only on its own.")
        else:
            ends = np.array(backend.mean_range(wanted.parts[0].feature))
            ends = (np.sqrt(ends.clip(0)) if wanted.form == "root" else ends) - wanted.lower
    return float(np.fmin(ends[0], centre)), centre, float(np.fmax(ends[1], centre))
