"""The simplex method in rational arithmetic: the truth that verdicts are checked against."""

from fractions import Fraction

import numpy as np


def _pivot(table, basis, row, column):
    table[row] = [value / table[row][column] for value in table[row]]
    for at, line in enumerate(table):
        if at != row and line[column]:
            table[at] = [
                a - line[column] * b if b else a for a, b in zip(line, table[row], strict=True)
            ]
    basis[row] = column


def _maximise(table, basis, gains, columns):
    """Bland's rule, over the first `columns` variables."""
    while True:
        paid = [(gains[b], line) for b, line in zip(basis, table, strict=True) if gains[b]]
        better = (j for j in range(columns) if gains[j] > sum(g * line[j] for g, line in paid))
        column = next(better, None)
        if column is None:
            return sum(g * line[-1] for g, line in paid)
        rising = [at for at, line in enumerate(table) if line[column] > 0]
        row = min(rising, key=lambda at: (table[at][-1] / table[at][column], basis[at]))
        _pivot(table, basis, row, column)


def _first_vertex(rows):
    """Each row is (coefficients, sign of its slack, bound). None if they cannot all hold."""
    count = len(rows[0][0])
    height, table = len(rows), []
    for at, (values, slack, bound) in enumerate(rows):
        sign = -1 if bound < 0 else 1
        slacks = [Fraction(sign * slack * (at == other)) for other in range(height)]
        artificials = [Fraction(at == other) for other in range(height)]
        table.append([sign * value for value in values] + slacks + artificials + [sign * bound])
    real = count + height
    basis = list(range(real, real + height))
    if _maximise(table, basis, [0] * real + [-1] * height, real) < 0:
        return None
    for row in range(height):
        column = next((j for j in range(real) if table[row][j]), None)
        if basis[row] >= real and column is not None:
            _pivot(table, basis, row, column)
    return table, basis, real


def _equalities(columns, targets):
    lines = zip([[1] * len(columns[0]), *columns], [1, *targets], strict=True)
    return [([Fraction(value) for value in line], 0, Fraction(b)) for line, b in lines]


def extremes(values, columns, targets):
    """The least and greatest mean of `values`, given the means of the columns."""
    table, basis, real = _first_vertex(_equalities(columns, targets))
    idle = [0] * 2 * len(table)
    return [
        sign * _maximise(table, basis, [sign * value for value in values] + idle, real)
        for sign in (-1, 1)
    ]


def nearest(columns, targets, units):
    """The feasible means with the least total change from the targets, each in its unit."""
    count, rows = len(columns[0]), _equalities(columns, targets)
    for at, (line, _, _) in enumerate(rows):
        line += [Fraction(sign * (at == k)) for k in range(1, len(rows)) for sign in (-1, 1)]
    table, basis, real = _first_vertex(rows)
    prices = [-1 / Fraction(unit) for unit in units for _ in range(2)]
    _maximise(table, basis, [0] * count + prices + [0] * 2 * len(rows), real)
    p = {b: line[-1] for b, line in zip(basis, table, strict=True) if b < count}
    return [sum(share * column[at] for at, share in p.items()) for column in columns]


def possible_outcomes(features, lower, upper, prior, ratio_bounds=None):
    """Which outcomes some feasible distribution gives mass to; None if there is no such one."""
    allowed = np.flatnonzero(prior > 0)
    count = len(allowed)
    rows = [([Fraction(1)] * count, 0, Fraction(1))]
    for column, low, high in zip(features[allowed].T, lower, upper, strict=True):
        sides = [(0, low)] if low == high else [(-1, low), (1, high)]
        exact = [Fraction(float(value)) for value in column]
        rows += [(exact, slack, Fraction(float(b))) for slack, b in sides if np.isfinite(b)]
    if ratio_bounds is not None:
        weights = [Fraction(float(value)) for value in prior[allowed]]
        for at, weight in enumerate(weights):
            unit = [Fraction(at == other) for other in range(count)]
            for slack, ratio in zip((-1, 1), ratio_bounds, strict=True):
                if 0 < ratio < np.inf:
                    rows.append((unit, slack, Fraction(ratio) * weight / sum(weights)))
    start = _first_vertex(rows)
    if start is None:
        return None
    table, basis, real = start
    seen = set()
    while _maximise(
        table, basis, [j < count and j not in seen for j in range(real + len(rows))], real
    ):
        seen |= {b for b, line in zip(basis, table, strict=True) if b < count and line[-1] > 0}
    return np.isin(np.arange(len(prior)), allowed[sorted(seen)])
