"""Statements that are not linear in p, as smooth functions of expectations that are.

Var[x] is m₂ − m₁², where mₖ = E[(x − c)ᵏ]. In a formula, the name "j" stands for the j-th of them.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np

from maxent.arrays import EPS, ROUNDOFF, Array, zeroed
from maxent.errors import ProblemError, shorten
from maxent.language.jets import SMOOTH, Jet, compiled
from maxent.language.tree import (
    Call,
    Name,
    Node,
    Number,
    call,
    conditioned,
    has_moment,
    is_moment,
    minus,
    scaled,
    show,
    tail_mean,
    unconditioned,
)

SUM_ULPS = 8
HIGHEST_ORDER = 12  # of a central moment that is spelled out
Subject = tuple[Node, Node | None]  # what a mean is of, and its condition
Thresholds = Mapping[Node, float]  # a value for the quantile in each CVaR


class Monomial(NamedTuple):
    """A product of deviations from centres, where the condition holds."""

    factors: tuple[tuple[Node, int], ...]
    condition: Node | None

    @property
    def is_even(self) -> bool:
        return bool(self.factors) and all(power % 2 == 0 for _, power in self.factors)


def at_thresholds(node: Node, thresholds: Thresholds) -> Node:
    """With each of these CVaRs as a plain mean, which is exact if its threshold is the quantile."""
    if node in thresholds:
        moment, condition = unconditioned(node)
        feature = tail_mean(
            moment.args[0], moment.args[1], Number(thresholds[node]), lambda part: part
        )
        return conditioned(call("E", feature), condition)
    if not has_moment(node) or is_moment(node):
        return node
    assert isinstance(node, Call)
    return call(node.op, *(at_thresholds(argument, thresholds) for argument in node.args))


class Moments:
    """The expectations under some statements, which have numbers in place of any prior(...)."""

    def __init__(self, statements: Sequence[Node], centre: Callable[[Subject], float]) -> None:
        self.statements, self._centre = statements, centre
        self.centres: dict[Subject, float] = {}
        self.monomials: dict[Monomial, int] = {}
        self.owners: list[int] = []  # the first statement that needs each
        self.formulas: list[Node] = []
        for statement in statements:
            self.formulas.append(self._formula(statement))
        self.features = [*map(self._feature, self.monomials)]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "compiled"}

    @cached_property
    def compiled(self) -> list[tuple[Array, Callable[[Array], Jet]]]:
        return [*map(compiled, self.formulas)]

    def _feature(self, monomial: Monomial) -> Node:
        condition = monomial.condition
        parts = [minus(f, self.centres[f, condition]) for f, _ in monomial.factors]
        powers = map(_power, parts, (power for _, power in monomial.factors))
        if not parts:
            return call("when", condition, Number(1.0))  # type: ignore[arg-type]
        whole = reduce(lambda a, b: call("*", a, b), powers)
        return whole if condition is None else call("when", condition, whole)

    def _expectation(self, powers: Mapping[Node, int], condition: Node | None) -> Node:
        """E[Π (f − centre)^power · 1{condition}]."""
        for f in powers:
            if (f, condition) not in self.centres:
                self.centres[f, condition] = self._centre((f, condition))
        order = [f for f, c in self.centres if c == condition and powers.get(f)]
        monomial = Monomial(tuple((f, powers[f]) for f in order), condition)
        if monomial == ((), None):
            return Number(1.0)
        if monomial not in self.monomials:
            self.monomials[monomial] = len(self.monomials)
            self.owners.append(len(self.formulas))
        return Name(str(self.monomials[monomial]))

    def _about_centres(self, powers: Mapping[Node, int], condition: Node | None) -> Node:
        total = self._expectation(powers, condition)
        plain = condition is None
        return total if plain else call("/", total, self._expectation({}, condition))

    def _mean(self, f: Node, condition: Node | None) -> Node:
        return minus(self._about_centres({f: 1}, condition), -self.centres[f, condition])

    def _central(self, powers: Mapping[Node, int], condition: Node | None) -> Node:
        """By the binomial theorem."""
        means = {f: self._about_centres({f: 1}, condition) for f in powers}
        terms = []
        for kept in product(*(range(power, -1, -1) for power in powers.values())):
            own, dropped = dict(zip(powers, kept, strict=True)), sum(powers.values()) - sum(kept)
            if sum(kept) == 1:  # these are all the product of the means, as the last term is
                continue
            count = math.prod(math.comb(powers[f], own[f]) for f in powers)
            count = count if sum(kept) else 1 - sum(powers.values())
            parts = [_power(means[f], powers[f] - own[f]) for f in powers if powers[f] > own[f]]
            parts += [self._about_centres(own, condition)] if sum(kept) else []
            terms.append(
                scaled((-1) ** dropped * count, reduce(lambda a, b: call("*", a, b), parts))
            )
        return call("+", *terms)

    def _formula(self, node: Node) -> Node:
        if not isinstance(node, Call):
            return node
        if not is_moment(node):
            if node.op not in (*SMOOTH, "+", "*", "/", "^", "min", "max"):
                raise ProblemError(f"{shorten(show(node))} is not a smooth function of moments.")
            return call(node.op, *map(self._formula, node.args))
        moment, condition = unconditioned(node)
        op, f = moment.op, moment.args[0]
        if op == "E" and (deviations := _deviations(f, condition)):
            return self._central(deviations, condition)
        if any(map(has_moment, (*moment.args, condition or f))):
            raise ProblemError(
                f"{shorten(show(node))} has a moment inside it. Only products such as "
                "E[(x - E[x])^3] can; otherwise write its value, or prior(...)."
            )
        if op == "Quantile":
            raise ProblemError(
                f"{shorten(show(node))} must stand alone, and hard. Use P[x <= value] here."
            )
        if op in ("E", "P"):
            return self._mean(f, condition)
        spreads = [
            call("sqrt", self._central({g: 2}, condition)) for g in moment.args * (op != "Cov")
        ]
        order = {"Skew": 3, "Kurt": 4}.get(op, 2)
        if op == "Std":
            return spreads[0]
        central = self._central(Counter(moment.args * (order // len(moment.args))), condition)
        if op in ("Var", "Cov"):
            return central
        return call(
            "/", central, call("*", *spreads) if op == "Corr" else _power(spreads[0], order)
        )

    def jets(self, means: Array) -> list[tuple[Array, Jet]]:
        """Each statement's value and derivatives, with the expectations that those are in."""
        return [(used, jet(means[used])) for used, jet in self.compiled]

    def about_the_means(self, means: Array) -> "tuple[Moments, Array]":
        """The same statements with each centre moved to its mean, and the expectations there."""

        def value(formula: Node) -> float:
            used, jet = compiled(formula)
            return float(jet(means[used]).value)

        centres = {subject: value(self._mean(*subject)) for subject in self.centres}
        moved = []
        for factors, condition in self.monomials:
            order = sum(power for _, power in factors)
            own = value(self._central(dict(factors), condition)) if order > 1 else 1.0 - order
            moved.append(own * value(self._expectation({}, condition)))
        return self._about(centres, np.array(moved))

    def measured(self, statistics: Callable[[list[Node]], Any]) -> "tuple[Moments, Array]":
        """Likewise, from a distribution."""
        means = statistics([conditioned(call("E", f), c) for f, c in self.centres])
        centres = dict(zip(self.centres, map(float, means), strict=True))
        moved = Moments(self.statements, centres.__getitem__)
        higher = [sum(power for _, power in own.factors) != 1 for own in moved.monomials]
        found = np.zeros(len(higher))
        found[higher] = statistics([call("E", f) for f in compress(moved.features, higher)])
        return self._about(centres, found)

    def _about(self, centres: dict[Subject, float], means: Array) -> "tuple[Moments, Array]":
        """A centre that is only rounding, beside its spread, is zero."""
        for (factors, condition), mean in zip(self.monomials, means, strict=True):
            if len(factors) == 1 and factors[0][1] == 2:
                subject = factors[0][0], condition
                centres[subject] = float(
                    zeroed(centres[subject], ROUNDOFF / 100 * abs(mean) ** 0.5)
                )
        return Moments(self.statements, centres.__getitem__), means

    def combination(self, weights: Array, constant: float = 0.0) -> Node:
        terms = [scaled(float(w), f) for w, f in zip(weights, self.features, strict=True) if w]
        terms += [Number(float(constant))] * bool(constant or not terms)
        return terms[0] if len(terms) == 1 else call("+", *terms)

    def tangents(self, means: Array) -> list[Node]:
        """For each statement, the feature whose expectation is its tangent at these means."""
        features = []
        for used, jet in self.jets(means):
            weights = np.bincount(used, jet.gradient, len(means))
            constant = jet.value - weights @ means
            rounding = SUM_ULPS * EPS * abs(weights) @ abs(means)
            features.append(self.combination(weights, zeroed(constant, rounding)))
        return features


def _power(base: Node, power: int) -> Node:
    return base if power == 1 else call("^", base, Number(float(power)))


def _deviations(node: Node, condition: Node | None) -> Counter[Node] | None:
    """The powers in a product of terms such as x − E[x], if that is what the node is."""

    def powers(part: Node) -> Counter[Node] | None:
        op, parts = (part.op, part.args) if isinstance(part, Call) else ("", ())
        if op == "+" and not has_moment(
            f := parts[0] if len(parts) == 2 else call("+", *parts[:-1])
        ):
            own = parts[-1] == call("neg", conditioned(call("E", f), condition))
            return Counter([f]) if own else None
        if op == "^" and getattr(parts[1], "value", None) in range(1, HIGHEST_ORDER + 1):
            parts = parts[:1] * int(getattr(parts[1], "value", 0))
        elif op != "*":
            return None
        found = [*map(powers, parts)]
        return sum(filter(None, found), Counter()) if all(found) else None

    found = powers(node) if has_moment(node) else None
    return found if found and 1 < found.total() <= HIGHEST_ORDER else None
