"""Bounds on an expression over boxes, by interval arithmetic with slopes.

Samples cannot show that nothing lies between them; these bounds can. An interval is an array
whose first axis holds its two ends.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxent.arrays import Array
from maxent.language.evaluate import Evaluator
from maxent.language.tree import COMPARISONS, STEPS, Call, Given, Name, Node, Number, call, walk

STEEPEST = 100.0  # natural scales of a function that one panel's nodes can follow
HIGHEST_SMOOTH_POWER = 16
SLACK = 1e-13  # of a bound that is the difference of large numbers
LGAMMA_LEAST = (1.4616321449683623, -0.12148629053584962)  # where, and what


class Enclosure(NamedTuple):
    range: Array
    centre: Any  # the value at the box's centre; NaN if there may be a jump in the box
    slopes: Array  # by end, variable and box; over the length of a panel
    unresolved: Any = 0.0  # how much of its variation is too fine for a panel's nodes


def product(a: Array, b: Array) -> Array:
    ends = a[0] * b[0], a[0] * b[1], a[1] * b[0], a[1] * b[1]
    return np.array([reduce(np.fmin, ends), reduce(np.fmax, ends)])


def magnitude(a: Array) -> Array:
    return np.array([np.maximum(np.maximum(a[0], -a[1]), 0), np.maximum(-a[0], a[1])])


def _weighted(weight: Any, a: Enclosure) -> Enclosure:
    ends, slopes = weight * a.range, weight * a.slopes
    if isinstance(weight, np.ndarray):
        ends, slopes = (np.where(weight > 0, own, own[::-1]) for own in (ends, slopes))
    elif weight < 0:
        ends, slopes = ends[::-1], slopes[::-1]
    return Enclosure(ends, weight * a.centre, slopes, abs(weight) * a.unresolved)


def _hull(a: Array, b: Array) -> Array:
    return np.array([np.minimum(a[0], b[0]), np.maximum(a[1], b[1])])


def _raised(a: Array, power: float) -> Array:
    odd = power % 2 == 1
    base = a if odd else magnitude(a) if power % 2 == 0 else a.clip(0)
    ends = base**power
    if power >= 0:
        return np.asarray(ends)
    pole = odd & (a[0] <= 0) & (a[1] >= 0)
    return np.where(pole, [[-np.inf], [np.inf]], ends[::-1])


def _cosine(a: Array) -> Array:
    ends, turns = np.sort(np.cos(a), axis=0), a / (2 * np.pi)
    for end, phase in ((0, 0.5), (1, 0.0)):
        passed = ~(np.floor(turns[1] - phase) < turns[0] - phase)
        ends[end] = np.where(passed | ~np.isfinite(a[1] - a[0]), 2 * end - 1, ends[end])
    return ends


def _lgamma(a: Array) -> Array:
    ends = np.sort(scipy.special.gammaln(a), axis=0)
    ends[0][(a[0] < LGAMMA_LEAST[0]) & (a[1] > LGAMMA_LEAST[0])] = LGAMMA_LEAST[1]
    return np.where((a[0] > 0) | (a[0] == a[1]), ends, [[-np.inf], [np.inf]])


# Each function's range, its derivative's range, and the distance in which it changes character.
# A distance of None is that to zero.
Bound = Callable[[Array], Array]
FUNCTIONS: dict[str, tuple[Bound, Bound, float | None]] = {
    "exp": (np.exp, np.exp, 1.0),
    "expm1": (np.expm1, np.exp, 1.0),
    "log": (lambda a: np.log(a.clip(0)), lambda a: 1 / a.clip(0)[::-1], None),
    "tanh": (np.tanh, lambda a: np.cosh(magnitude(a))[::-1] ** -2.0, 0.5),
    "arctan": (np.arctan, lambda a: 1 / (1 + magnitude(a)[::-1] ** 2), 0.5),
    "cos": (_cosine, lambda a: _cosine(a + np.pi / 2), 0.5),
    "sin": (lambda a: _cosine(a - np.pi / 2), _cosine, 0.5),
    "lgamma": (
        _lgamma,
        lambda a: np.where(a[0] > 0, scipy.special.digamma(a), [[-np.inf], [np.inf]]),
        None,
    ),
}


class Encloser:
    """Over boxes about the points that `evaluate` sees.

    `radii` are the half widths, and `closeness` the distances to each panel's anchor, up to 1;
    both in lengths of a panel. A callable is taken to be what it is at the centre.
    """

    def __init__(
        self,
        variables: Mapping[str, Enclosure],
        radii: Array,
        closeness: Array | float,
        evaluate: Evaluator,
    ) -> None:
        self.variables = variables
        self.radii = radii
        self.closeness = closeness
        self.evaluate = evaluate
        self.flat = np.zeros((2, *radii.shape))
        self.known: dict[Node, Enclosure] = {Name(name): value for name, value in variables.items()}

    def __call__(self, node: Node) -> Enclosure:
        if node not in self.known:
            names = (part.name for part in walk(node) if isinstance(part, Name))
            if isinstance(node, Call) and not self.variables.keys().isdisjoint(names):
                self.known[node] = self._call(node)
            else:
                self.known[node] = self.constant(self.evaluate(node))
        return self.known[node]

    def constant(self, value: Any) -> Enclosure:
        ends = np.empty((2, self.radii.shape[1]))
        ends[:] = value
        return Enclosure(ends, ends[0], self.flat)

    def steepness(self, a: Enclosure, *, anchored: bool = False) -> Array:
        """Its change over a panel. What is only singular at the anchor, the nodes do follow."""
        changes = np.maximum(-a.slopes[0], a.slopes[1])
        return np.asarray((changes * self.closeness if anchored else changes).max(axis=0))

    def combination(self, weights: Sequence[Any] | Array, parts: Sequence[Enclosure]) -> Enclosure:
        """A weight is a number, or has one for each box."""
        pairs = zip(weights, parts, strict=True)
        terms = [_weighted(w, a) for w, a in pairs if isinstance(w, np.ndarray) or w]
        if len(terms) < 2:
            return terms[0] if terms else self.constant(0.0)
        return self._tightened(Enclosure(*(reduce(np.add, f) for f in zip(*terms, strict=True))))

    def _tightened(self, a: Enclosure) -> Enclosure:
        """By the mean value theorem, which sees that the terms move together."""
        spread = (np.maximum(-a.slopes[0], a.slopes[1]) * self.radii).sum(axis=0)
        spread += SLACK * (spread + abs(a.centre)) * (spread > 0)
        ends = np.fmax(a.range[0], a.centre - spread), np.fmin(a.range[1], a.centre + spread)
        return a._replace(range=np.array(ends))

    def _call(self, node: Call) -> Enclosure:
        op, (first, *rest) = node.op, node.args
        if op == "in":
            return self(call("or", *(call("==", first, item) for item in rest)))
        if op in STEPS:
            return self._stepped(node)
        if op == "sqrt":
            return self._power(self(first), 0.5)
        if op == "^" and isinstance(rest[0], Number):
            return self._power(self(first), rest[0].value)
        if op == "log1p":
            logarithm = self(call("log", call("+", Number(1.0), first)))
            return logarithm._replace(
                range=np.log1p(self(first).range.clip(-1)), centre=np.log1p(self(first).centre)
            )
        a, *others = parts = [self(argument) for argument in node.args]
        if op in ("+", "neg", "denoised"):
            return self.combination([-1.0 if op == "neg" else 1.0] * len(parts), parts)
        if op in FUNCTIONS:
            values, slopes, scale = FUNCTIONS[op]
            return self._chained(a, values, slopes(a.range), scale)
        if op in ("*", "/"):
            return self._times(a, others[0] if op == "*" else self._power(others[0], -1.0))
        if op == "^":
            return self._general_power(node, a, others[0])
        if op in COMPARISONS:
            return self._compared(op, self.combination([1.0, -1.0], parts).range)
        if op in ("and", "or", "not"):
            truths: Any = np.array([magnitude(part.range) > 0 for part in parts])
            if op == "not":
                return self._condition(~truths[0, ::-1])
            return self._condition(truths.all(axis=0) if op == "and" else truths.any(axis=0))
        if op == "when":
            return self._either(magnitude(a.range) > 0, others[0], self.constant(0.0), jumps=True)
        if op == "logaddexp":
            return reduce(self._log_sum, parts)
        if op == "abs":
            parts = [a, self.combination([-1.0], [a])]
        found = reduce(lambda a, b: self.extreme(a, b, greatest=op != "min"), parts)
        return found._replace(range=magnitude(a.range)) if op == "abs" else found

    def _stepped(self, node: Call) -> Enclosure:
        """A step that a box holds is as good as unseen, unless it stands at the box's end."""
        if node.op == "mod":
            value, size = node.args
            found = self(
                call(
                    "+", value, call("neg", call("*", size, call("floor", call("/", value, size))))
                )
            )
            ends = _hull(self(size).range, 0 * self(size).range)
            ends = np.array([np.fmax(found.range[0], ends[0]), np.fmin(found.range[1], ends[1])])
            return found._replace(
                range=ends, unresolved=np.fmin(found.unresolved, ends[1] - ends[0])
            )
        inner = self(node.args[0])
        ends = getattr(np, node.op)(inner.range)
        # At a single point, the next step is as near as the slope over a panel says.
        fine = self.steepness(inner) > STEEPEST
        jumps = np.where(ends[0] == ends[1], fine * 1.0, 1.0)
        return Enclosure(ends, np.where(ends[0] == ends[1], ends[0], np.nan), self.flat, jumps)

    def _chained(
        self, a: Enclosure, values: Bound, derivative: Array, scale: float | None, power: float = 1
    ) -> Enclosure:
        ends, steepness = values(a.range), self.steepness(a, anchored=scale is None)
        distance, gain = magnitude(a.range)[0] if scale is None else scale, magnitude(derivative)[1]
        inherited = np.where(a.unresolved > 0, gain * a.unresolved, 0.0)
        own = np.nan_to_num(np.fmax(ends[1] - ends[0], gain * distance / power))
        unresolved = np.where(steepness * power <= STEEPEST * distance, inherited, own)
        centre = np.where(np.isnan(a.centre), np.nan, values(np.array([a.centre, a.centre]))[0])
        return Enclosure(ends, centre, product(derivative[:, None], a.slopes), unresolved)

    def _power(self, a: Enclosure, power: float) -> Enclosure:
        derivative = (power * _raised(a.range, power - 1))[:: 1 if power > 0 else -1]
        if power in range(2, HIGHEST_SMOOTH_POWER + 1):
            unresolved = a.unresolved * magnitude(derivative)[1] if np.any(a.unresolved) else 0.0
            slopes = product(derivative[:, None], a.slopes)
            return Enclosure(_raised(a.range, power), a.centre**power, slopes, unresolved)
        if power in (0, 1):
            return a if power else self.constant(1.0)
        return self._chained(a, partial(_raised, power=power), derivative, None, max(abs(power), 1))

    def _general_power(self, node: Call, base: Enclosure, exponent: Enclosure) -> Enclosure:
        if exponent.slopes is self.flat and np.ptp(exponent.range) == 0:
            return self._power(base, float(exponent.range[0, 0]))
        size = self(call("exp", call("*", node.args[1], call("log", call("abs", node.args[0])))))
        signed = Enclosure(
            np.array([-size.range[1], size.range[1]]), np.nan, size.slopes, size.range[1]
        )
        return self._either(np.array([base.range[0] >= 0] * 2), size, signed, jumps=True)

    def _times(self, a: Enclosure, b: Enclosure) -> Enclosure:
        terms = [(f, g) for f, g in ((a, b), (b, a)) if g.slopes is not self.flat]
        slopes = sum((product(f.range[:, None], g.slopes) for f, g in terms), self.flat)
        unresolved = sum(
            np.where(g.unresolved > 0, magnitude(f.range)[1] * g.unresolved, 0.0)
            for f, g in terms
            if np.any(g.unresolved)
        )
        found = Enclosure(product(a.range, b.range), a.centre * b.centre, slopes, unresolved)
        return self._tightened(found) if len(terms) > 1 else found

    def _compared(self, op: str, difference: Array) -> Enclosure:
        low, high = -difference[::-1] if op in ("<", "<=") else difference
        if op in ("==", "!="):
            equal = np.array([(low == 0) & (high == 0), ~((low > 0) | (high < 0))])
            return self._condition(equal if op == "==" else ~equal[::-1])
        strict = op in ("<", ">")
        return self._condition(
            np.array([low > 0, ~(high <= 0)] if strict else [low >= 0, ~(high < 0)])
        )

    def _condition(self, truth: Array) -> Enclosure:
        return Enclosure(truth * 1.0, np.where(truth[0] == truth[1], truth[0], np.nan), self.flat)

    def _either(self, truth: Array, a: Enclosure, b: Enclosure, *, jumps: bool) -> Enclosure:
        """`a` where the condition surely holds, `b` where it surely fails, and else both."""
        centre = np.nan if jumps else np.maximum(a.centre, b.centre)
        unresolved = a.unresolved + b.unresolved
        both = _hull(a.range, b.range), centre, _hull(a.slopes, b.slopes), unresolved
        fields = zip(a, b, both, strict=True)
        return Enclosure(*(np.where(truth[0], x, np.where(truth[1], z, y)) for x, y, z in fields))

    def extreme(self, a: Enclosure, b: Enclosure, *, greatest: bool) -> Enclosure:
        low, high = self.combination([1.0, -1.0], [a, b] if greatest else [b, a]).range
        found = self._either(np.array([low >= 0, ~(high <= 0)]), a, b, jumps=False)
        pick = np.maximum if greatest else np.minimum
        return found._replace(range=pick(a.range, b.range), centre=pick(a.centre, b.centre))

    def _log_sum(self, a: Enclosure, b: Enclosure) -> Enclosure:
        """The lesser term adds a bump to the greater, which may be narrower than either."""
        lead = self.combination([1.0, -1.0], [a, b])
        ahead = np.where(np.isnan(lead.range), [[-np.inf], [np.inf]], lead.range)
        shares = 1 / (1 + np.exp(-ahead)), 1 / (1 + np.exp(ahead[::-1]))
        slopes, unresolved = self.flat, np.logaddexp(0, -magnitude(ahead)[0])
        unresolved = np.where(self.steepness(lead) <= STEEPEST / 2, 0.0, unresolved)
        for share, term in zip(shares, (a, b), strict=True):
            slopes = slopes + np.where(share[1] > 0, product(share[:, None], term.slopes), 0.0)
            unresolved = unresolved + np.where(share[1] > 0, share[1] * term.unresolved, 0.0)
        return Enclosure(
            np.logaddexp(a.range, b.range), np.logaddexp(a.centre, b.centre), slopes, unresolved
        )


def is_opaque(nodes: Sequence[Node | None]) -> bool:
    """Whether a callable hides part of these trees."""
    return any(isinstance(part, Given) for node in nodes if node for part in walk(node))
