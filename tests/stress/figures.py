"""Figures that are worked out after the solve, or after the refusal."""

import math
import statistics
from fractions import Fraction

import numpy as np

from tests.stress.cases import Case, Figure, mean, mp, softmax, spread
from tests.stress.exact import extremes, nearest


def _lopsided(rng, width):
    """A few near outcomes and far ones, features by growth, and targets well inside the near."""
    near = range(rng.randint(5, 8))
    growths = {"x": lambda x: x} | {f"x^{k}": lambda x, k=k: x**k for k in (2, 3, 4)}
    if rng.random() < 0.3:
        far, growths["2^x"] = rng.sample(range(20, 90), 2), lambda x: 2**x
    else:
        far = {round(spread(rng, 10, 1e6)) for _ in range(rng.randint(1, 2))}
    x, texts, columns = [*near, *sorted(far)], [], []
    for text in sorted(rng.sample(list(growths), width), key=list(growths).index):
        scale = rng.choice(["1", "1", f"1e{rng.randint(-15, 15)}"])
        texts.append(text if scale == "1" else f"{scale} * {text}")
        columns.append([Fraction(scale) * growths[text](value) for value in x])
    weights = [rng.randint(1, 20) for _ in near]
    targets = [float(np.dot(weights, column[: len(near)]) / sum(weights)) for column in columns]
    return x, texts, columns, targets


def _steady(figure, targets):
    """The figure, unless the last digits of a target would move it."""
    truth = np.array(figure(targets), dtype=float)
    for change in np.vstack([np.eye(len(targets)), -np.eye(len(targets))]):
        moved = np.array(figure(targets * (1 + 1e-13 * change)), dtype=float)
        if not np.allclose(moved, truth, rtol=1e-9, atol=0):
            return None
    return truth


def _equalities(texts, targets):
    return [f"E[{text}] == {target}" for text, target in zip(texts, targets, strict=True)]


def bounds(rng):
    x, texts, columns, targets = _lopsided(rng, rng.choice([2, 2, 3]))
    at = rng.choice([-1, rng.randrange(len(texts))])
    text, column, _ = texts.pop(at), columns.pop(at), targets.pop(at)
    truth = _steady(lambda targets: extremes(column, columns, targets), targets)
    if truth is None:
        return None
    call = f"Problem({x}, {_equalities(texts, targets)}).bounds({text!r})"
    return Case(call, [Figure("found.least", truth[0]), Figure("found.greatest", truth[1])])


def _conflict(rng):
    """Two targets that are possible apart, and clearly impossible together."""
    x, texts, columns, targets = _lopsided(rng, 2)
    floor, least = min(columns[1]), extremes(columns[1], columns[:1], targets[:1])[0]
    if least < 1.5 * floor:
        return _conflict(rng)
    targets[1] = float(floor + (least - floor) * rng.uniform(0.2, 0.9))
    return f"solve({x}, {_equalities(texts, targets)})", columns, targets


def ranges(rng):
    call, columns, targets = _conflict(rng)
    rows = [
        _steady(lambda b, k=k: extremes(columns[k], [columns[1 - k]], b), [targets[1 - k]])
        for k in (0, 1)
    ]
    if any(row is None for row in rows):
        return None
    return Case(call, [Figure("found.ranges[['least', 'greatest']]", rows)], "infeasible")


def nearest_targets(rng):
    call, columns, targets = _conflict(rng)
    units = np.array([statistics.pstdev(column) for column in columns])
    # Near a tie between the two ways to give in, either would do.
    one, other = (nearest(columns, targets, units * [factor, 1]) for factor in (0.8, 1.25))
    if one != other:
        return None
    return Case(call, [Figure("found.nearest['nearest']", one)], "infeasible")


def quantile(rng):
    x, level = range(-rng.randint(1, 9), rng.randint(3, 12)), rng.randint(2, 98) / 100
    eta = rng.uniform(-0.3, 0.3)
    functions = {"abs(x)": abs, "-3*x": lambda x: -3 * x, "1/(x + 0.5)": lambda x: 1 / (x + 0.5)}
    (text, function), p = rng.choice(list(functions.items())), softmax(eta * value for value in x)
    values, shares = np.array([function(value) for value in x]), np.array(p, dtype=float)
    cdf = {value: shares[values <= value].sum() for value in values}
    if any(abs(share - level) < 1e-6 for share in cdf.values()):
        return None
    truth = min(value for value, share in cdf.items() if share >= level)
    figure = Figure(f"found.expect('Quantile[{text}, {level}]')", truth, 1e-12)
    return Case(f"solve({x}, 'E[x] == {float(mean(p, x))}')", [figure])


def endless_quantile(rng):
    size, level = spread(rng, 0.1, 30), rng.randint(2, 98) / 100
    low, high = -size * math.log1p(-level), -size * math.log(level)
    folded = statistics.NormalDist(0, math.sqrt(size)).inv_cdf((1 + level) / 2)
    steps = math.log1p(-level) / -math.log1p(1 / size)
    if abs(steps - round(steps)) < 1e-5:  # the level is on a step of the geometric's cdf
        return None
    exponential = f"solve(Interval(0), 'E[x] == {size}')"
    normal = f"solve(Interval(), 'E[x^2] == {size}')"
    geometric = f"solve(Integers(0), 'E[x] == {size}')"
    call, text, truth = rng.choice(
        [
            (exponential, "1/x", 1 / high),
            (exponential, "x^3", low**3),
            (exponential, f"exp(-x/{size})", level),
            (normal, "abs(x)", folded),
            (normal, "x^2", folded**2),
            (geometric, "2*x + 1", 2 * math.floor(steps) + 1),
            (geometric, "sqrt(x + 1)", math.sqrt(math.floor(steps) + 1)),
        ]
    )
    return Case(call, [Figure(f"found.expect('Quantile[{text}, {level}]')", truth, 1e-6)])


def heavy_tail(rng):
    """The tail falls as x^-alpha, so the variance is finite only above 2."""
    alpha = round(rng.choice([rng.uniform(1.3, 1.9), rng.uniform(2.5, 6)]), 2)
    if rng.random() < 0.4:
        target = float(mp.digamma((alpha + 1) / 2) - mp.digamma(alpha / 2))
        variance = Figure("found.var()", 1 / (alpha - 2) if alpha > 2 else math.inf, 1e-6)
        return Case(f"solve(Interval(), 'E[log(1 + x^2)] == {target}')", [variance])
    variance = alpha / (alpha - 1) ** 2 / (alpha - 2) if alpha > 2 else math.inf
    figures = [
        Figure("found.var()", variance, 1e-6),
        Figure("found.covariance.iloc[0, 0]", 1 / alpha**2, 1e-6),
        Figure("found.covariance.iloc[1, 1]", variance, 1e-6),
    ]
    return Case(f"solve(Interval(1), ['E[log(x)] == {1 / alpha}', 'E[x] <= 10'])", figures)


def _covariance(truth):
    deviations = np.sqrt(np.array(truth, dtype=float).diagonal())
    return Figure("found.covariance", truth, unit=np.outer(deviations, deviations))


def covariance(rng):
    rows, columns, logs = rng.randint(8, 25), {}, 0
    for name in "abc"[: rng.randint(2, 3)]:
        whole, offset = np.array(rng.sample(range(100), rows)), rng.choice([0, 10**3, 10**6])
        columns[name] = ((whole + offset) * 2.0 ** rng.randint(-60, 60)).tolist()
        logs += whole * mp.mpf(rng.uniform(-0.02, 0.02))
    p = softmax(logs)
    centres = [mean(p, column) for column in columns.values()]
    gaps = [np.array(c) - centre for c, centre in zip(columns.values(), centres, strict=True)]
    call = f"solve(pd.DataFrame({columns}), {_equalities(columns, map(float, centres))})"
    return Case(call, [_covariance([[mean(p, a * b) for a in gaps] for b in gaps])])


def gamma_covariance(rng):
    shape, scale = spread(rng, 0.5, 8), spread(rng, 1e-9, 1e9)
    targets = [shape * scale, float(mp.digamma(shape) + mp.log(scale))]
    truth = [[shape * scale**2, scale], [scale, mp.psi(1, shape)]]
    call = f"solve(Interval(0), {_equalities(['x', 'log(x)'], targets)})"
    return Case(call, [_covariance(truth)])


KINDS = {
    bounds: 4,
    ranges: 2,
    nearest_targets: 2,
    quantile: 1,
    endless_quantile: 2,
    heavy_tail: 1.5,
    covariance: 1.5,
    gamma_covariance: 0.5,
}
