"""Proof that no outcome, as the threshold, meets a floor on a CVaR at less cost."""

from typing import TYPE_CHECKING

import numpy as np

from maxent.arrays import Array
from maxent.backends.distribution import LARGEST_LOG
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.core.tolerances import COVER_GAP
from maxent.errors import (
    ConvergenceError,
    InfeasibleError,
)
from maxent.features.rows import exponentiate
from maxent.language.evaluate import Evaluator
from maxent.language.linear import Requirement
from maxent.language.tree import (
    Node,
    unconditioned,
)

if TYPE_CHECKING:
    from maxent.search.thresholds import ThresholdSearch, Trial

MOST_KNOTS = 60


def covered(
    search: "ThresholdSearch", item: Requirement, best: "Trial | None", base: FiniteDistribution
) -> "Trial | None":
    """A floor holds if it does at some outcome as threshold. Each solve bounds all of those."""
    tail, level = item.subject, unconditioned(item.subject)[0].args[1]
    values, order = base.in_order(unconditioned(tail)[0].args[0])
    allowed, trial = base.log_p[order] > -np.inf, best
    values, order = values[allowed], order[allowed]
    bounds = np.where((values >= item.lower) | bool(item.spread), -np.inf, np.inf)
    for _ in range(MOST_KNOTS):
        if trial is not None:
            if trial.answer.search and trial.answer.search.proof != "convex":
                return None
            eta = trial.answer.eta_values[search.backend.position(item)]
            if 0 <= eta < np.inf:
                bounds = np.maximum(
                    bounds,
                    _floor_bounds(trial, eta, values, order, tail, float(Evaluator(None)(level))),
                )
            bounds[values == trial.thresholds[tail]] = np.inf
        bar = best.answer.objective - COVER_GAP if best else np.inf
        if bounds.min() >= bar:
            break
        open_ = np.flatnonzero(bounds == bounds.min())
        threshold = float(values[open_[len(open_) // 2]])
        try:
            trial = search.at({tail: threshold})
        except InfeasibleError:
            trial, bounds[values == threshold] = None, np.inf
        except ConvergenceError:
            return None
        if trial and trial.answer.objective < bar:
            best = trial
    else:
        return None
    if best is None:
        raise search.backend.ruled_out("no distribution has so mild a tail")
    return search.along(tail, best)


def _floor_bounds(
    trial: "Trial", eta: float, values: Array, order: Array, tail: Node, level: float
) -> Array:
    """The dual function at each outcome as threshold, with the multipliers of one trial."""
    distribution, threshold = trial.answer.distribution, trial.thresholds[tail]
    assert isinstance(distribution, FiniteDistribution)
    x = eta * (values - threshold)
    logs = distribution.log_p[order] - np.minimum(x, 0) / level
    above = np.append(_running_log_sums(logs[:0:-1])[::-1], -np.inf)
    below = _running_log_sums(logs + x / level) - x / level
    return np.asarray(trial.answer.objective - x - np.logaddexp(below, above))


def _running_log_sums(logs: Array) -> Array:
    if (
        len(logs) < 2 or not np.ptp(logs) < LARGEST_LOG
    ):  # exact at any range, but several times slower
        return np.asarray(np.logaddexp.accumulate(logs))
    peak, terms = exponentiate(logs, keep=True)
    return np.asarray(np.log(np.cumsum(terms)) + peak)
