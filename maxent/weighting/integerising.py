"""Whole-number weights that keep the margins: controlled rounding of cells, then of their rows."""

from typing import Any

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.backends.listed.batch import equal_rows
from maxent.errors import ConvergenceError
from maxent.features.block import Block
from maxent.features.categorical import Categorical
from maxent.features.threads import threaded_map

NEARLY_WHOLE = 1e-6  # a count or a weight this near to a whole number is one
FURTHER = 40  # the cost of each unit past a cell's floor or ceiling; above any logistic draw
SEARCHED = 3  # cells for each count, at first
INFEASIBLE = 2  # SciPy's status
ANY_ANSWER = {"mip_rel_gap": 1.0}  # the costs only make it random, so the first one found will do


def integerised(
    features: Block, weights: Array, counts: Array, generator: np.random.Generator
) -> tuple[Array, Array]:
    """For a column of weights and a row of counts each: whole weights, and their total miss."""
    first, cell = equal_rows(features)
    members = Categorical([cell], [len(first)]).sparse().T
    matrix = scipy.sparse.vstack([features.rows(first).sparse().T, np.ones((1, len(first)))], "csc")
    masses, whole = members @ weights, weights * 0
    generators = generator.spawn(weights.shape[1])

    def round_zone(at: int) -> float:
        if not masses[:, at].sum() > 0:
            return 0.0
        wanted = np.append(counts[at], np.rint(masses[:, at].sum()))
        cells, miss = _rounded_cells(matrix, masses[:, at], wanted, generators[at])
        whole[:, at] = _shared_out(cells, cell, weights[:, at], generators[at])
        return miss

    return whole, np.array(threaded_map(round_zone, range(weights.shape[1])))


def _rounded_cells(
    matrix: Any, masses: Array, wanted: Array, generator: np.random.Generator
) -> tuple[Array, float]:
    """Each goes up with about the chance of its fraction, and further only if it must."""
    used = np.flatnonzero(masses > 0)
    matrix, floors = matrix[:, used], np.floor(masses[used] + NEARLY_WHOLE)
    fractions = (masses[used] - floors).clip(NEARLY_WHOLE**2)
    costs = generator.logistic(size=len(used)) - scipy.special.logit(fractions)
    ends = (
        np.array([np.floor(wanted + NEARLY_WHOLE), np.ceil(wanted - NEARLY_WHOLE)])
        - matrix @ floors
    )
    ones, cells = np.ones(len(used)), np.zeros(len(masses))
    steps = _up_or_down(costs, matrix, ends)
    if steps is not None:
        cells[used] = floors + steps
        return cells, 0.0
    # Any cell may now move, and the margins may miss, by as little as can be; the total never does.
    slack = scipy.sparse.eye_array(len(wanted), len(wanted) - 1)
    wider = scipy.sparse.hstack([matrix, matrix, -matrix, slack, -slack], "csr")
    most = np.concatenate([ones, ones * np.inf, floors, np.full(2 * slack.shape[1], np.inf)])
    is_slack = np.arange(len(most)) >= 3 * len(used)
    miss = float(_needed(_least(is_slack * 1.0, wider, ends, most, {})) @ is_slack)
    prices = np.concatenate(
        [costs - costs.min(), ones * FURTHER, ones * FURTHER, is_slack[is_slack] * 0]
    )
    prices[len(used) : 2 * len(used)] += prices[: len(used)].max()
    limited = scipy.sparse.vstack([wider, is_slack[None] * 1.0]), np.column_stack([ends, [0, miss]])
    up, further, down = _needed(_least(prices, *limited, most, ANY_ANSWER))[~is_slack].reshape(
        3, -1
    )
    cells[used] = floors + up + further - down
    return cells, miss


def _up_or_down(costs: Array, matrix: Any, ends: Array) -> Array | None:
    """The linear program settles all but a few cells. Those, and the nearest ties, are searched."""
    both, limits = scipy.sparse.vstack([matrix, -matrix]), np.append(ends[1], -ends[0])
    relaxed = scipy.optimize.linprog(
        costs, both, limits, bounds=(0, 1), options={"presolve": False}
    )
    if relaxed.status == INFEASIBLE:
        return None
    steps = np.rint(_needed(relaxed.x))
    if _meets(matrix @ steps, ends):
        return steps
    reduced = abs(relaxed.lower.marginals + relaxed.upper.marginals)
    order, count = np.argsort(reduced, kind="stable"), SEARCHED * len(ends[0])
    while True:
        open_, settled = np.split(order, [count])
        left = ends - matrix[:, settled] @ steps[settled]
        found = _least(
            np.zeros(len(open_)), matrix[:, open_], left, np.ones(len(open_)), ANY_ANSWER
        )
        if found is not None:
            steps[open_] = found
            return steps
        if not len(settled):
            return None
        count *= 2


def _meets(sums: Array, ends: Array) -> bool:
    return bool((sums == sums.clip(*ends)).all())


def _least(costs: Array, matrix: Any, ends: Array, most: Array, options: Any) -> Array | None:
    """Whole numbers from 0 to `most` with matrix·x between the ends, checked; None if none do."""
    constraints = scipy.optimize.LinearConstraint(matrix, *ends)
    bounds = scipy.optimize.Bounds(0, most)
    found = scipy.optimize.milp(
        costs, constraints=constraints, integrality=1, bounds=bounds, options=options
    )
    if found.status == INFEASIBLE:
        return None
    steps = np.rint(_needed(found.x))
    return _needed(steps if _meets(matrix @ steps, ends) else None)


def _needed(found: Array | None) -> Array:
    if found is None:
        raise ConvergenceError("The search for whole-number weights gave up.")
    return found


def _shared_out(cells: Array, cell: Array, weights: Array, generator: np.random.Generator) -> Array:
    """By systematic sampling in a random order, so that each row gets its floor or its ceiling."""
    order = np.argsort(cell + generator.random(len(cell)) / 2)
    own, masses = cell[order], np.bincount(cell, weights)
    running = np.cumsum(weights[order] / np.where(masses > 0, masses, 1.0)[own])
    before: Array = np.cumsum(masses > 0) - (masses > 0)
    offsets = generator.uniform(NEARLY_WHOLE, 1 - NEARLY_WHOLE, len(cells))
    reached = np.floor((running - before[own]).clip(0, 1) * cells[own] + offsets[own])
    last = np.append(own[1:] != own[:-1], True)
    reached = np.where(last, cells[own], reached) + (np.cumsum(cells) - cells)[own]
    whole = np.empty(len(cell))
    whole[order] = np.diff(reached, prepend=0.0)
    return whole
