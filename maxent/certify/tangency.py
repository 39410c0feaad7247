"""The optimality conditions of statements that are not linear in p.

The solver met their tangents at some point. Those conditions hold if the answer is that point: if
the tangents, taken again at the answer, give the same exponent, and each threshold is a quantile.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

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


def tangency_miss(stated: Sequence[tuple[Requirement, float]], statistics: Statistics) -> float:
    """In log p, for requirements with their multipliers."""
    binding = [(item, eta) for item, eta in stated if eta]
    thresholds = {pair for item, _ in binding for pair in item.thresholds.items()}
    misses = [abs(level_miss(*pair, statistics)) for pair in thresholds]
    if tangents := [(item, eta) for item, eta in binding if item.tangent]:
        moments = Moments([item.smooth()[0] for item, _ in tangents], lambda _: 0.0)
        moments, means = moments.measured(statistics)
        changes = (
            scaled(float(eta), call("+", feature, call("neg", item.parts[0].feature)))
            for (item, eta), feature in zip(tangents, moments.tangents(means), strict=True)
        )
        misses += [np.sqrt(statistics([call("E", call("^", call("+", *changes), Number(2.0)))])[0])]
    return float(np.nan_to_num(misses, nan=np.inf).max(initial=0.0))
