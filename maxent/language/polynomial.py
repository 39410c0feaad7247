"""Expressions multiplied out, to tell when one is a combination of others."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import reduce

import numpy as np
from numpy.polynomial.polynomial import polyadd, polymul

from maxent.arrays import EPS, ROUNDOFF, TINY, Array
from maxent.language.evaluate import Evaluator
from maxent.language.tree import (
    LOGICAL,
    Call,
    Given,
    Name,
    Node,
    Number,
    Text,
    call,
    minus,
    rewritten,
    walk,
)

MOST_TERMS = 10_000
HIGHEST_POWER = 12
OPPOSITES = {"<=": ">", "<": ">=", "!=": "=="}

# A product of factors that cannot be multiplied out, each with its power.
Monomial = frozenset[tuple[Node, int]]
Polynomial = dict[Monomial, float]
ONE: Monomial = frozenset()


def expand(node: Node) -> Polynomial:
    if not any(isinstance(part, Name | Given | Text) for part in walk(node)):
        return {ONE: float(Evaluator(None)(node))}
    if isinstance(node, Call) and node.op == "denoised":
        return expand(node.args[0])
    if isinstance(node, Call) and node.op == "when" and node.args[1] == Number(1.0):
        return expand(node.args[0])
    if isinstance(node, Call) and node.op in ("not", *OPPOSITES):
        opposite = node.args[0] if node.op == "not" else call(OPPOSITES[node.op], *node.args)
        if getattr(opposite, "op", "") in LOGICAL:
            return expand(call("+", Number(1.0), call("neg", opposite)))
    whole = {frozenset({(node, 1)}): 1.0}
    if not isinstance(node, Call) or node.op not in ("+", "neg", "*", "/", "^"):
        return whole
    parts = [expand(argument) for argument in node.args]
    constant = parts[-1].get(ONE) if len(parts[-1]) == 1 else None
    if node.op == "+":
        terms = defaultdict(list)
        for part in parts:
            for monomial, coefficient in part.items():
                terms[monomial].append(coefficient)
        return {
            monomial: sum(own)
            if monomial == ONE or abs(sum(own)) > 4 * EPS * sum(map(abs, own))
            else 0.0
            for monomial, own in terms.items()
        }
    if node.op == "neg":
        parts.append({ONE: -1.0})
    elif node.op == "/" and constant:
        parts[1] = {ONE: 1 / constant}
    elif node.op == "^" and constant in range(1, HIGHEST_POWER + 1):
        parts = [parts[0]] * int(constant or 0)
    elif node.op != "*":
        return whole
    if np.prod([float(len(part)) for part in parts]) > MOST_TERMS:
        return whole
    return reduce(_multiplied, parts)


def _multiplied(left: Polynomial, right: Polynomial) -> Polynomial:
    product: Polynomial = defaultdict(float)
    for a, first in left.items():
        for b, second in right.items():
            product[frozenset((Counter(dict(a)) + Counter(dict(b))).items())] += first * second
    return dict(product)


def implied_value(wanted: Node, known: Sequence[tuple[Node, float]]) -> float | None:
    """E[wanted], if the known expectations fix it by linearity alone."""
    for node, value in known:
        if node == wanted:
            return value
    goal = expand(wanted)
    rows = [(expand(node), value) for node, value in [*known, (Number(1.0), 1.0)]]
    monomials = list({monomial for row, _ in [*rows, (goal, 0.0)] for monomial in row} - {ONE})
    matrix = np.array([[row.get(monomial, 0.0) for row, _ in rows] for monomial in monomials])
    target = np.array([goal.get(monomial, 0.0) for monomial in monomials])
    if not monomials:
        return goal.get(ONE, 0.0)
    if not (np.isfinite(matrix).all() and np.isfinite(target).all()):
        return None
    sizes = np.maximum(abs(matrix).max(axis=0), TINY)
    weights = np.linalg.lstsq(matrix / sizes, target)[0] / sizes
    if (abs(matrix @ weights - target) > 10 * ROUNDOFF * abs(target).max()).any():
        return None
    values = np.array([value - row.get(ONE, 0.0) for row, value in rows])
    return float(goal.get(ONE, 0.0) + weights @ values)


def quadratic_form(node: Node, centres: dict[str, float]) -> Array | None:
    """M with node = zᵀMz for z = (x − centres, 1); None if it is not quadratic."""
    names = list(centres)
    moved = rewritten(node, lambda leaf: minus(leaf, -centres.get(getattr(leaf, "name", ""), 0.0)))
    form = np.zeros((len(names) + 1, len(names) + 1))
    for monomial, coefficient in expand(moved).items():
        factors = [getattr(base, "name", None) for base, power in monomial for _ in range(power)]
        if len(factors) > 2 or not set(factors) <= set(names):
            return None
        row, column = [*(names.index(str(name)) for name in factors), -1, -1][:2]
        form[row, column] += coefficient / 2
        form[column, row] += coefficient / 2
    return form if np.isfinite(form).all() else None


def coefficients(node: Node, name: str) -> list[Fraction] | None:
    """Exactly, from the constant up, if the node is a polynomial in this variable alone."""

    def read(part: Node) -> Array:
        if isinstance(part, Number) or part == Name(name):
            return np.array(
                [Fraction(part.value)] if isinstance(part, Number) else [Fraction(0), Fraction(1)]
            )
        op, own = (part.op, [*map(read, part.args)]) if isinstance(part, Call) else ("", [])
        if op in ("+", "*"):
            return np.asarray(reduce(polyadd if op == "+" else polymul, own))
        if op == "neg" or (op == "/" and len(own[1]) == 1):
            return np.asarray(own[0] / (-1 if op == "neg" else own[1][0]))
        if (
            op == "^"
            and len(own[1]) == 1
            and own[1][0] * max(len(own[0]) - 1, 1) in range(1, HIGHEST_POWER + 1)
            and own[1][0].denominator == 1
        ):
            return np.asarray(reduce(polymul, [own[0]] * int(own[1][0])))
        raise ArithmeticError

    with suppress(ArithmeticError, ValueError):
        return list(found) if len(found := read(node)) > 1 else None
    return None
