"""How an expectation under the answer moves with each target."""

from dataclasses import replace

import numpy as np

from maxent.arrays import NOISE_MARGIN, Array
from maxent.backends.answer import Answer
from maxent.backends.backend import Backend
from maxent.backends.factored.backend import FactoredBackend
from maxent.backends.listed.distribution import FiniteDistribution
from maxent.backends.statement import Statement
from maxent.core.tolerances import ROOT_ROUNDING, SOLVE_ROUNDING
from maxent.errors import InfeasibleError, NotAttainedError, ProblemError, UnboundedError
from maxent.language.constraints import Statistic
from maxent.language.evaluate import Evaluator
from maxent.language.margin import Margin
from maxent.language.tree import Node, call, conditioned, has_moment, is_moment, unconditioned
from maxent.search.choice import compile_statement

STEP = 1e-3  # of a target's scale; with four points, the error is about its fourth power
STENCIL, WEIGHTS = np.arange(-2, 3), np.array([1, -8, 0, 8, -1]) / 12
UNEVEN = 1e-3  # of the slope
SHORTENING, MOST_SHORTENINGS = 20, 3
MOST_MOVED = 200  # targets, each of which is solved for four times


def with_target_moved(backend: Backend, position: int, move: float) -> Statement:
    """Both bounds of one entry move. So does whatever was linearised about it."""
    constraints, first = [], 0
    for group in backend.layout.groups:
        item = group.stated
        stated = item if isinstance(item, Margin) else item.relation
        if first <= position < first + group.count:
            if isinstance(item, Margin):
                raise InfeasibleError("A margin's shares add up to 1, so none can move alone.")
            shift = move * (np.arange(group.count) == position - first)
            ends = (
                (item.lower + move, item.upper + move)
                if group.width is None
                else (e + shift for e in group.bounds()[:2])
            )
            moved = Statistic(item.subject).between(*ends)
            stated = replace(
                item.relation, sides=moved.sides, relations=moved.relations, exact=None
            )
        constraints.append(stated)
        first += group.count
    return replace(backend.statement, constraints=(*constraints, *backend.functions))


def sensitivity(backend: Backend, answer: Answer, node: Node) -> Array:
    """By entry; NaN where a target cannot move alone. `backend` has the problem as stated."""
    distribution, program = answer.distribution, answer.program
    if np.ndim(distribution.expect(Statistic(node), backend.under_prior)):
        raise ProblemError("sensitivity takes one feature at a time, not a matrix.")
    plain = answer.exponential and not (has_moment(node) or answer.search or answer.faces)
    plain = plain and all(item.is_plain for item in backend.requirements)
    if plain and type(answer.backend) is FactoredBackend:
        try:
            return _by_regression(answer, answer.backend.crossed(answer, node))
        except ProblemError:
            if not answer.backend.is_listable:
                raise
            return sensitivity(backend, answer.backend.listed.solve("newton"), node)
    listed = isinstance(distribution, FiniteDistribution)
    if plain and listed and program and program.normaliser.is_simplex:
        p, outcomes = distribution.probabilities, answer.backend.support
        values = np.where(p > 0, outcomes.flat(Evaluator(outcomes)(node)), 0.0)
        crossed = program.local.features.transposed_times(p * (values - p @ values))
        return _by_regression(answer, crossed)
    if len(answer.eta_values) > MOST_MOVED:
        raise ProblemError(f"Here each target is moved in turn, and the limit is {MOST_MOVED}.")
    return np.array([_by_moving(backend, answer, node, at) for at in range(len(answer.eta_values))])


def _by_regression(answer: Answer, crossed: Array) -> Array:
    """Cov[f, φ] Cov[φ]⁻¹, over the targets that bind."""
    targets = answer.targets
    binding = np.flatnonzero(targets.equal | (answer.eta != 0))
    matrix = (answer.backend.covariance(answer) + targets.errors)[np.ix_(binding, binding)]
    varies = matrix.diagonal() > answer.posed.noise(answer.means, 0 * answer.means)[binding]
    scale = np.sqrt(np.where(varies, matrix.diagonal(), np.inf))
    sizes, axes = np.linalg.eigh(matrix / scale / scale[:, None])
    kept = sizes > SOLVE_ROUNDING
    slopes = np.zeros(len(answer.eta))
    slopes[binding] = (
        axes[:, kept] @ (crossed[binding] / scale @ axes[:, kept] / sizes[kept]) / scale
    )
    slopes[binding[(axes[:, ~kept] ** 2).sum(axis=1) > ROOT_ROUNDING]] = np.nan
    return answer.layout.by_entry(slopes)


def _by_moving(backend: Backend, answer: Answer, node: Node, position: int) -> float:
    entry, statistic = answer.layout.entries[position], answer.distribution.statistic
    if entry.lower != entry.upper and not answer.eta_values[position] and entry.is_plain:
        return 0.0
    scale = answer.layout.by_entry(answer.certificate.units)[position]
    if entry.subject is not None and is_moment(entry.subject):
        moment, condition = unconditioned(entry.subject)
        if moment.op in ("Std", "Quantile") or (condition and moment.op in ("E", "P", "CVaR")):
            scale = statistic(conditioned(call("Std", moment.args[0]), condition))
        elif condition and entry.form == "other":
            scale /= statistic(call("P", condition))
    step, stated = STEP * scale, backend.layout.entries[position].requirement
    for _ in range(MOST_SHORTENINGS):
        values = np.array([_moved(backend, answer, node, position, n * step) for n in STENCIL])
        slopes = np.diff(values) / np.diff(STENCIL) / step
        noise = NOISE_MARGIN * answer.certificate.tol * abs(values).max() / step
        # A smooth curve bends evenly. A kink or a jump between two points shows in one slope.
        if abs(np.diff(slopes, 2)).max() <= UNEVEN * abs(slopes).max() + noise:
            return float(WEIGHTS @ values / step / (stated.factor if stated else 1.0))
        step /= SHORTENING
    return np.nan


def _moved(backend: Backend, answer: Answer, node: Node, position: int, move: float) -> float:
    try:
        if move:
            moved = compile_statement(with_target_moved(backend, position, move))
            answer = moved.solve("auto" if backend.functions else "newton", answer.certificate.tol)
    except (InfeasibleError, NotAttainedError, UnboundedError):
        return np.nan
    return float(answer.distribution.expect(Statistic(node), backend.under_prior))
