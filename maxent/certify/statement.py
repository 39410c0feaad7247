"""Conditionals, variances and quantiles, worked out as the user stated them.

The solver met their linear forms. This trusts none of that rewriting.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from maxent.arrays import ROUNDOFF
from maxent.core.tolerances import UNDERFLOWED
from maxent.language.linear import Requirement
from maxent.language.tree import Call, Node, Number, call, is_moment, unconditioned, walk

COMPOUNDED = 4  # misses of the means and shares under a moment can add to its own

Check = tuple[Node, float, float]  # a statistic, and its bounds


def _checks(
    requirement: Requirement, statistics: Callable[[list[Node]], list[float]]
) -> Iterator[Check]:
    subject, lower, upper = requirement.subject, requirement.lower, requirement.upper
    moment, condition = unconditioned(subject) if is_moment(subject) else (None, None)

    def given(node: Node) -> Node:
        return node if condition is None else call("given", node, condition)

    if moment is None or moment.op not in ("Std", "Quantile") or requirement.spread:
        yield subject, lower, upper
    elif moment.op == "Std":
        yield given(call("Var", *moment.args)), lower * abs(lower), upper * abs(upper)
    else:
        variable, level = moment.args[0], statistics([moment.args[1]])[0]
        yield given(call("P", call("<=", variable, Number(upper)))), level, np.inf
        yield given(call("P", call("<", variable, Number(lower)))), -np.inf, level


def _squares(subject: Node) -> Node:
    """What the rounding of a mean is a share of, once it is squared."""
    spreads = (part for part in walk(subject) if getattr(part, "op", "") in ("Var", "Cov"))
    condition = unconditioned(subject)[1] if is_moment(subject) else None

    def root_mean_square(f: Node) -> Node:
        square = call("*", f, f)
        return call("sqrt", call("E", call("when", condition, square) if condition else square))

    pairs = ((m.args[0], m.args[-1]) for m in spreads if isinstance(m, Call))
    return call("+", Number(0.0), *(call("*", *map(root_mean_square, pair)) for pair in pairs))


def statement_miss(
    stated: Sequence[tuple[Requirement, float, float]],
    statistics: Callable[[list[Node]], list[float]],
    tol: float,
) -> float:
    """Each requirement comes with its linear form's unit, and the miss that its softness allows."""
    if not stated:
        return 0.0
    checks, nodes = [], []
    for requirement, unit, give in stated:
        for node, lower, upper in _checks(requirement, statistics):
            checks.append((np.ravel(lower)[0] - give, np.ravel(upper)[0] - give, unit))
            share = call("P", requirement.condition) if requirement.condition else Number(1.0)
            nodes += [node, share, _squares(node)]
    values, shares, squares = np.reshape(statistics(nodes), (-1, 3)).T
    lower, upper, units = np.reshape(checks, (-1, 3)).T
    with np.errstate(all="ignore"):
        squares = ROUNDOFF * np.nan_to_num(squares, posinf=0)
        units = np.where(units > UNDERFLOWED, (units + squares) / shares, squares)
        units = COMPOUNDED * (units + abs(values))
        misses = abs(values - values.clip(lower, upper)) / units
    misses = np.where(values == values.clip(lower, upper), 0.0, np.nan_to_num(misses, nan=np.inf))
    return float(misses.max(initial=0.0)) * min(tol / ROUNDOFF, 1)
