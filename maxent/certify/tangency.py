"""The optimality conditions of statements that are not linear in p.

The solver met their tangents at some point. Those conditions hold if the answer is that point: if
the tangents, taken again at the answer, give the same exponent, and each threshold is a quantile.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from maxent.certify.statement import statement_miss
from maxent.language.divisors import divisors, size
from maxent.language.linear import Requirement
from maxent.language.moments import Moments
from maxent.language.tree import Node, Number, call, conditioned, scaled, unconditioned

Statistics = Callable[[list[Node]], Any]


def level_miss(tail: Node, threshold: float, statistics: Statistics) -> float:
    """By what share of a CVaR's level the threshold is too high; negative if it is too low."""
    moment, condition = unconditioned(tail)
    tests = (call(op, moment.args[0], Number(threshold)) for op in ("<", "<="))
    shares = [conditioned(call("P", test), condition) for test in tests]
    below, up_to, level = statistics([*shares, moment.args[1]])
    return float(np.clip(level, below, up_to) / level - 1)


def is_at_a_pole(stated: Sequence[Requirement], statistics: Statistics, tol: float) -> bool:
    """Whether a divisor is so near zero that the tolerance could change its sign."""
    nodes = [divisor for item in stated for divisor in divisors(item.subject)]
    if not nodes:
        return False
    values, sizes = np.reshape(statistics([*nodes, *map(size, nodes)]), (2, -1))
    return not (abs(values) > tol * np.nan_to_num(sizes, posinf=0)).all()


def _retaken(stated: Sequence[Requirement], statistics: Statistics) -> list[Node]:
    """Their tangents at the answer."""
    moments = Moments([item.smooth()[0] for item in stated], lambda _: 0.0)
    moments, means = moments.measured(statistics)
    return moments.tangents(means)


def tangent_statement_miss(
    stated: Sequence[tuple[Requirement, float, float]], statistics: Statistics, tol: float
) -> float:
    """Each comes with its tangent's mean, which it must equal, and the miss that it is allowed.

    The solver's tangent gives no unit: one from far away is so steep that it would excuse anything.
    """

    def miss(units: Sequence[float]) -> float:
        checks = []
        for (item, mean, give), unit in zip(stated, units, strict=True):
            checks.append((item, unit, give))
            if item.lower < item.upper:  # an equality holds both of them to its target
                checks.append((item.touching(mean), unit, 0.0))
        return statement_miss(checks, statistics, tol)

    if (strict := miss([0.0] * len(stated))) <= tol:
        return strict
    tangents = _retaken([item for item, _, _ in stated], statistics)
    return miss(np.nan_to_num(statistics([call("Std", own) for own in tangents]), posinf=0.0))


def tangency_miss(stated: Sequence[tuple[Requirement, float]], statistics: Statistics) -> float:
    """In log p, for requirements with their multipliers."""
    binding = [(item, eta) for item, eta in stated if eta]
    thresholds = {pair for item, _ in binding for pair in item.thresholds.items()}
    misses = [abs(level_miss(*pair, statistics)) for pair in thresholds]
    if tangents := [(item, eta) for item, eta in binding if item.tangent]:
        retaken = _retaken([item for item, _ in tangents], statistics)
        changes = (
            scaled(float(eta), call("+", feature, call("neg", item.parts[0].feature)))
            for (item, eta), feature in zip(tangents, retaken, strict=True)
        )
        misses += [np.sqrt(statistics([call("E", call("^", call("+", *changes), Number(2.0)))])[0])]
    return float(np.nan_to_num(misses, nan=np.inf).max(initial=0.0))
