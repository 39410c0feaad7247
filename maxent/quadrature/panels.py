"""One variable's range, cut into panels that each carry a Gauss rule.

A panel covers anchor + side·[near, far]. Offsets are kept apart from the anchor, so that a
singular end, or a narrow peak far from zero, keeps all its digits. A panel whose offsets span
more than a factor of two is integrated in their logarithm. On the integers, `far` is excluded.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from maxent.arrays import HUGE, TINY, Array
from maxent.core.tolerances import SLIVER

FEWEST_SAMPLED_INTEGERS = 256  # fewer are summed one by one; rounded nodes would crowd
SMOOTH_INTEGERS = 2.0**31  # beyond this offset a sum equals its integral to full precision
SLENDER = 2.0**-8  # of its offset; a narrower panel gets an anchor of its own


class Rule(NamedTuple):
    order: int
    closed: bool = False  # with nodes at the ends too, so that no jump can hide there


@cache
def _unit_rule(rule: Rule) -> tuple[Array, Array]:
    """Gauss–Legendre or Gauss–Lobatto nodes and weights on [0, 1]."""
    if not rule.closed:
        nodes, weights = legendre.leggauss(rule.order)
        return (nodes + 1) / 2, weights / 2
    top = legendre.Legendre.basis(rule.order - 1)
    inner = np.sort(top.deriv().roots().real)
    inner -= top.deriv()(inner) / top.deriv(2)(inner)
    nodes = np.concatenate([[-1.0], inner, [1.0]])
    weights = 1 / (rule.order * (rule.order - 1) * top(nodes) ** 2)
    return ((nodes + 1) / 2).clip(SLIVER, 1 - SLIVER), weights


def _summing_rule(counts: Array, rule: Rule) -> tuple[Array, Array]:
    """Whole steps, with weights that sum any polynomial of the rule's order over 0..count−1."""
    distinct, back = np.unique(counts, return_inverse=True)
    count = distinct[:, None]
    steps = np.minimum(np.floor(_unit_rule(rule)[0] * count), count - 1)
    x = (2 * steps + 1) / count - 1
    # Gram's polynomials are orthogonal on equally spaced points, so only the first has a sum.
    gram = [np.ones_like(x), x]
    for k in range(1, rule.order - 1):
        gram.append(
            ((2 * k + 1) * x * gram[k] - k * (1 - (k / count) ** 2) * gram[k - 1]) / (k + 1)
        )
    weights = np.linalg.inv(np.stack(gram, axis=1))[:, :, 0] * count
    return steps[back], weights[back]


@dataclass(frozen=True, eq=False)
class Panels:
    anchor: Array
    side: Array
    near: Array
    far: Array
    unit: float  # the scale that the first panels were laid out on
    integer: bool
    order: int
    linear: Array | None = None  # panels that keep an even scale, however wide

    def __len__(self) -> int:
        return len(self.near)

    def take(self, chosen: Array) -> "Panels":
        return self._with(*(part[chosen] for part in (self.anchor, self.side, self.near, self.far)))

    def _with(self, anchor: Array, side: Array, near: Array, far: Array) -> "Panels":
        return Panels(anchor, side, near, far, self.unit, self.integer, self.order)

    def nodes(self, rule: Rule) -> tuple[Array, Array]:
        """Signed offsets and weights, a row for each panel."""
        steps, shares = _unit_rule(rule)
        near, far = self.near[:, None], self.far[:, None]
        if self.integer:
            near, far = near - 0.5, far - 0.5
        offsets, weights = near + (far - near) * steps, (far - near) * shares
        wide = (self.far > 2 * self.near) & (self.near > SMOOTH_INTEGERS / 2 * self.integer)
        if self.linear is not None:
            wide &= ~self.linear
        if wide.any():
            span = np.log(far[wide]) - np.log(near[wide])
            offsets[wide] = near[wide] * np.exp(span * steps)
            weights[wide] = offsets[wide] * span * shares
        if self.integer:
            counts, slots = self.far - self.near, np.arange(rule.order)
            few = counts <= self.order
            offsets[few] = self.near[few, None] + np.minimum(slots, counts[few, None] - 1).clip(0)
            weights[few] = slots < counts[few, None]
            sampled = ~few & (self.near < SMOOTH_INTEGERS) & (counts < 2.0**52)
            if sampled.any():
                steps, weights[sampled] = _summing_rule(counts[sampled], rule)
                offsets[sampled] = self.near[sampled, None] + steps
        return offsets * self.side[:, None], weights

    def middles(self) -> Array:
        """Where to split each panel. At an anchor, ever closer to it, to reach a singular end."""
        near, far = self.near, self.far
        middle = np.where(far > 4 * near, np.sqrt(near) * np.sqrt(far), (near + far) / 2)
        closing = np.maximum(far * np.minimum(far / self.unit, 0.5), TINY)
        middle = np.where(near > 0, middle, far / 2 if self.integer else np.minimum(closing, far))
        return np.asarray(np.floor(middle) if self.integer else middle)

    def cut(self, chosen: Array, at: Array) -> "tuple[Panels, Array]":
        """The chosen panels in two, still in increasing order, and the parent of each panel."""
        chosen = chosen & (at > self.near) & (at < self.far)
        parents = np.repeat(np.arange(len(self)), 1 + chosen)
        parts = self.take(parents)
        first = (np.cumsum(1 + chosen) - 2)[chosen]
        rising = self.side[chosen] > 0
        parts.far[first + ~rising] = parts.near[first + rising] = at[chosen]
        return parts, parents

    def summable(self) -> "tuple[Panels, Array]":
        """Without runs of integers too long to list and too short to sample."""
        panels, parents = self, np.arange(len(self))
        while self.integer:
            counts = panels.far - panels.near
            awkward = (counts > self.order) & (counts < FEWEST_SAMPLED_INTEGERS)
            if not (awkward & (panels.far < 2.0**52)).any():
                break
            halves = np.ceil(counts / (2 * self.order)) * self.order
            panels, inner = panels.cut(awkward, panels.near + halves)
            parents = parents[inner]
        return panels, parents

    def halved(self) -> "tuple[Panels, Array]":
        evenly = self.integer | (self.near > 0)
        middle = np.where(evenly, self.middles(), self.far / 2)
        long = self.far - self.near > (self.order if self.integer else 0)
        halves, parents = self.cut(long, middle)
        halves, inner = halves.summable()
        return halves, parents[inner]

    def split(self, chosen: Array) -> "Panels":
        if self.integer:
            chosen = chosen & (self.far - self.near > self.order)
        return self.cut(chosen, self.middles())[0].tidied()

    def tidied(self) -> "Panels":
        panels = self.summable()[0]
        width = panels.far - panels.near
        narrow = width < SLENDER * panels.near
        if self.integer or not narrow.any():
            return panels
        shift = np.where(narrow, panels.near - 4 * width, 0.0) * panels.side
        anchor = panels.anchor + shift
        moved = anchor - panels.anchor
        lost = (panels.anchor - (anchor - moved)) + (shift - moved)  # exactly, by Knuth's two-sum
        near, far = (end - abs(shift) + lost * panels.side for end in (panels.near, panels.far))
        keep = near > 0
        near, far = np.where(keep, near, panels.near), np.where(keep, far, panels.far)
        return self._with(np.where(keep, anchor, panels.anchor), panels.side, near, far)

    def with_cuts(self, positions: Array) -> "Panels":
        """With a panel ending at each position; on the integers, on both sides of it."""
        panels = self
        for position in positions:
            for beyond in (0, 1) if self.integer else (0,):
                at = (position - panels.anchor) * panels.side
                at = np.floor(at) + beyond if self.integer else at
                panels = panels.cut(np.ones(len(panels), dtype=bool), at)[0]
        return panels.tidied()

    def edge(self, side: int) -> float:
        """The lowest (−1) or highest (+1) position covered."""
        at = 0 if side < 0 else -1
        offset = self.far[at] if self.side[at] == side else self.near[at]
        return float(self.anchor[at] + self.side[at] * offset)

    def extended(self, side: int, position: float) -> "Panels":
        """With one more panel, out to `position`, on a side that has no end."""
        at = 0 if side < 0 else len(self) - 1
        far = min((position - self.anchor[at]) * side, HUGE)
        far = np.ceil(far) if self.integer else far
        if not far > self.far[at]:
            return self
        panels = self.take(np.insert(np.arange(len(self)), at, at))
        panels.near[at + (side > 0)], panels.far[at + (side > 0)] = self.far[at], far
        return panels.summable()[0]

    def between(self, near: Array, far: Array) -> "Panels":
        """A part of each panel, on the scale that suited the whole."""
        return replace(self, near=near, far=far, linear=self.near == 0)
