"""The value of an expression at each outcome. A missing value stays NaN, in conditions too."""

import difflib
import operator
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import reduce
from typing import Any, Protocol

import numpy as np
import pandas as pd
import scipy

from maxent.arrays import EPS
from maxent.errors import ProblemError, listing, shorten, suggestion
from maxent.language.rounding import EXACT, STORED, Rounding, is_large, of_number, propagated
from maxent.language.tree import (
    LOGICAL,
    STEPS,
    Call,
    Given,
    Name,
    Node,
    Number,
    Text,
    is_moment,
    show,
    show_name,
    walk,
)
from maxent.language.values import Anchored, Labels, collapsed, exact_sum, whole_numbers

CONSTANTS = {"pi": np.pi, "π": np.pi, "True": 1.0, "False": 0.0, "true": 1.0, "false": 0.0}
UNROUNDED = (*LOGICAL, "prior", "denoised")  # their operands' rounding does not pass through
LARGEST_WHOLE_POWER = 1e38  # that is worked out exactly; a larger one is a float
COMPARE: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
LARGEST_MULTIPLIED_POWER = 16


class Scope(Protocol):
    """The outcomes, as an expression sees them."""

    partial: bool  # whether these are only some of the outcomes

    @property
    def names(self) -> Sequence[str]: ...

    def precision(self, name: str) -> float | None:
        """A variable's relative rounding; None on a continuum, where nothing ties."""

    def lookup(self, name: str) -> Any:
        """A variable's values, or None if there is no such variable."""

    def spelled(self, name: str, literal: Number | Text) -> Node:
        """A code or its value label, as whichever of the two the variable holds."""

    def tree_of(self, function: Callable[[Any], Any]) -> Node | None:
        """A callable's tree, if it has one."""

    def rounding_of(self, value: Any, values: Any) -> Rounding:
        """Of the values that `given` returned."""

    def given(self, value: Any) -> Any:
        """The values of a user's callable or array."""


class Evaluator:
    """`moments` gives the value of a moment or of prior(...), where those are allowed."""

    def __init__(
        self,
        scope: Scope | None,
        moments: Callable[[Call], Any] | None = None,
        *,
        anchored: bool = True,
        ties: bool = True,
    ) -> None:
        self.scope, self.moments, self.anchored, self.ties = scope, moments, anchored, ties

    def __call__(self, node: Node) -> Any:
        with np.errstate(all="ignore"):
            return collapsed(self._number(node))

    def rounded(self, node: Node) -> tuple[Any, Rounding]:
        """The values, and how far they can be from what the inputs show."""
        with np.errstate(all="ignore"):
            value, rounding = self._rounded(node)
        return collapsed(value), rounding

    def _rounded(self, node: Node) -> tuple[Any, Rounding]:
        if isinstance(node, Given):
            if traced := self._traced(node, self._rounded):
                return traced
            value = self._value(Given(node.value, opaque=True))
            assert self.scope is not None
            return value, self.scope.rounding_of(node.value, value)
        if isinstance(node, Call) and node.op in STEPS:
            return self._stepped(node)
        if not isinstance(node, Call) or node.op in UNROUNDED or is_moment(node):
            return self._number(node), self._leaf_rounding(node)
        values, roundings = zip(*map(self._rounded, node.args), strict=True)
        result = apply(node.op, list(values))
        if is_sparse(result):
            return result, Rounding(STORED)
        plain = [_real(collapsed(value)) for value in values]
        if all(r.exact for r in roundings) and any(map(is_large, [*plain, collapsed(result)])):
            if node.op == "+":
                return reduce(exact_sum, map(_real, values)), EXACT
            size = abs(collapsed(result))
            if node.op == "^" and np.ndim(size) == 0 and 1 <= size < LARGEST_WHOLE_POWER:
                return whole_numbers(int(plain[0]) ** int(plain[1])), EXACT
        return result, propagated(node.op, plain, roundings, collapsed(result), apply)

    def _stepped(self, node: Call) -> tuple[Any, Rounding]:
        """A value within its rounding of a step is on it, so floor(0.3 / 0.1) is 3."""
        (value, own), (size, other) = map(self._rounded, (*node.args, Number(1.0))[:2])
        size, ties = _real(collapsed(size)), self.ties and not self._on_a_continuum(node.args)
        if node.op == "mod" and own.exact and other.exact:
            parts = (value.anchor, value.offset) if isinstance(value, Anchored) else (_real(value),)
            return np.mod(sum(np.mod(part, size) for part in parts), size), EXACT
        value = _real(collapsed(value))
        error = own.of(value) + other.relative * abs(value)
        nearest = np.rint(steps := value / size)
        tied = ties & (abs(value - nearest * size) <= error + EPS * abs(value) * (size != 1))
        if node.op == "mod":
            return np.where(tied, 0.0, np.mod(value, size))[()], Rounding(EPS, error * ~tied)
        return np.where(tied, nearest, getattr(np, node.op)(steps))[()], EXACT

    def _leaf_rounding(self, node: Node) -> Rounding:
        if isinstance(node, Number):
            return of_number(node.value)
        if isinstance(node, Name) and self.scope and node.name in self.scope.names:
            precision = self.scope.precision(node.name)
            return Rounding(STORED if precision is None else precision)
        return EXACT if isinstance(node, Call) and node.op in LOGICAL else Rounding(STORED)

    def _traced(
        self, node: Given, evaluate: Callable[[Node], tuple[Any, Rounding]]
    ) -> tuple[Any, Rounding] | None:
        """Missing values and mistyped labels are left to the callable, which has its own rules."""
        scope = self.scope
        if scope is None or node.opaque or not callable(node.value):
            return None
        if tree := scope.tree_of(node.value):
            with suppress(ProblemError):
                found = evaluate(tree)
                return None if np.isnan(collapsed(found[0])).any() else found
        return None

    def _number(self, node: Node) -> Any:
        value = self._value(node)
        if isinstance(value, Labels):
            if value.levels.dtype.kind in "biuf":
                return value.spread(np.asarray(value.levels, dtype=float))
            words = (v for v in map(str, value.levels[:10_000]) if re.search(r"[^-+\d.e ]", v))
            example = f"{show(node)} == {next(words, '...')!r}"
            raise ProblemError(
                f"{show(node)} holds labels, not numbers. Compare it with one: {shorten(example)}."
            )
        if isinstance(value, str):
            raise ProblemError(f"The text {show(node)} can only be compared with a variable.")
        return value

    def _value(self, node: Node) -> Any:
        if isinstance(node, Number):
            long = isinstance(node.value, int)
            return whole_numbers(node.value) if long else np.float64(node.value)
        if isinstance(node, Text):
            return node.value
        if isinstance(node, Name):
            return self._variable(node.name)
        if isinstance(node, Given):
            if traced := self._traced(node, lambda tree: (self._number(tree), EXACT)):
                return traced[0]
            return node.value if self.scope is None else self.scope.given(node.value)
        if is_moment(node) or node.op == "prior":
            if self.moments is None:
                raise ProblemError(f"{shorten(show(node))} cannot stand here; write its value.")
            return self.moments(node)
        if node.op in COMPARE:
            return self._compare(node.op, *node.args)
        if node.op in STEPS:
            return self._stepped(node)[0]
        if node.op == "denoised":
            value, rounding = Evaluator(self.scope, anchored=False).rounded(node.args[0])
            return np.where(rounding.hides(value), 0.0, value)
        if node.op == "in":
            return _any([self._compare("==", node.args[0], item) for item in node.args[1:]])
        return apply(node.op, [self._number(argument) for argument in node.args])

    def _variable(self, name: str) -> Any:
        value = None if self.scope is None else self.scope.lookup(name)
        if value is not None:
            return value if self.anchored else collapsed(value)
        if name in CONSTANTS:
            return np.float64(CONSTANTS[name])
        if self.scope is None:
            raise ProblemError(
                f"'{shorten(name)}' stands outside any moment, where only numbers can. "
                f"If it is a variable, write E[{show(Name(shorten(name)))}]."
            )
        raise ProblemError(no_variable(name, self.scope.names))

    def _compare(self, op: str, *sides: Node) -> Any:
        """Numbers that differ only by their rounding are equal."""
        for at, (own, other) in enumerate((sides, sides[::-1])):
            if self.scope and isinstance(own, Name) and isinstance(other, Number | Text):
                sides = (own, self.scope.spelled(own.name, other))[:: -1 if at else 1]
        worded = [self._value(side) if isinstance(side, Name | Text) else None for side in sides]
        if any(isinstance(value, Labels | str) for value in worded):
            left, right = (
                collapsed(self._value(side)) if value is None else value
                for side, value in zip(sides, worded, strict=True)
            )
            if isinstance(right, Labels) and not isinstance(left, Labels):
                left, right, op = right, left, MIRRORED.get(op, op)
            if isinstance(left, Labels) and (isinstance(right, str | Labels) or not np.ndim(right)):
                whole = not (self.scope and self.scope.partial)
                return _compare_labels(op, left, right, whole=whole)
            if isinstance(left, str) or isinstance(right, str):
                raise ProblemError(
                    f"{shorten(show(sides[0]))} and {shorten(show(sides[1]))} cannot be compared: "
                    "text goes with a variable that holds labels. For a number, drop the quotes."
                )
        if self._on_a_continuum(sides):
            left, right, slack = *map(self._number, sides), 0.0
        else:
            (left, first), (right, second) = map(self._rounded, sides)
            slack = first.of(collapsed(left)) + second.of(collapsed(right))
            for side in sides:  # a number that is written to its last bit means all of them
                if isinstance(side, Number) and float(f"{side.value:.15g}") != side.value:
                    slack = np.minimum(slack, EPS * abs(float(side.value)))
        slack = slack if self.ties else 0.0
        if isinstance(left, Anchored) or isinstance(right, Anchored):
            left, right = collapsed(_real(left) + -_real(right)), 0.0
        holds = COMPARE[op](left, right)
        if np.any(slack):
            tied = (abs(_real(left) - right) <= slack) & (slack < np.inf)
            holds = holds | tied if op in ("==", "<=", ">=") else holds & ~tied
        return _missing_where(holds, left, right)

    def _on_a_continuum(self, sides: Sequence[Node]) -> bool:
        scope = self.scope
        names = {part.name for side in sides for part in walk(side) if isinstance(part, Name)}
        return scope is not None and any(scope.precision(n) is None for n in names & {*scope.names})


def no_variable(name: str, names: Sequence[str]) -> str:
    hint = suggestion(name, names)
    if longer := [
        own for own in names if not own.isidentifier() and name in re.findall(r"\w+", own)
    ]:
        hint = f"A name with signs or spaces needs backticks: {listing(map(show_name, longer), 3)}."
    return f"There is no variable '{shorten(name)}'. {hint}"


def _compare_labels(op: str, left: Labels, right: Any, *, whole: bool) -> Any:
    try:
        if isinstance(right, Labels):
            a, b = (np.asarray(side.levels, dtype=object)[side.codes] for side in (left, right))
            known = (left.codes >= 0) & (right.codes >= 0)
            return np.where(known, COMPARE[op](a, b), np.nan)
        by_level = np.asarray(COMPARE[op](left.levels, right), dtype=bool)
    except (TypeError, ValueError):
        raise ProblemError(
            f"The labels of {left.name} cannot be compared with {op} to {shorten(right)}."
        ) from None
    if op in ("==", "!=") and not (by_level == (op == "==")).any():
        if isinstance(right, str):  # a level such as an interval, as it is printed
            by_level = np.asarray(COMPARE[op](left.levels.map(str), right), dtype=bool)
        if whole and not (by_level == (op == "==")).any():
            _refuse_typo(left, right)
    return left.spread(by_level)


def _refuse_typo(variable: Labels, wanted: Any) -> None:
    """A level that is absent is simply false, unless it looks like a slip for one that is there."""
    if not isinstance(wanted, str):
        numbers = pd.to_numeric(pd.Series(variable.levels.astype(str)), errors="coerce")
        for level in variable.levels[numbers.to_numpy(float) == wanted][:1]:
            raise ProblemError(
                f"{variable.name} holds labels, not numbers. Did you mean {str(level)!r}?"
            )
    text = wanted.strip().casefold() if isinstance(wanted, str) else f"{wanted:g}"
    levels = {str(level).strip().casefold(): level for level in variable.levels[:10_000]}
    for near in difflib.get_close_matches(text, levels, n=1, cutoff=0.8):
        if re.findall(r"\d+", near) == re.findall(r"\d+", text):
            shown = repr(wanted) if isinstance(wanted, str) else text
            level = levels[near]
            raise ProblemError(
                f"{variable.name} has no level {shorten(shown)}. "
                f"Did you mean {repr(str(level)) if isinstance(level, str) else level}?"
            )


def _is_boolean(value: Any) -> bool:
    return getattr(value, "dtype", None) == np.bool_


def _real(value: Any) -> Any:
    dtype = getattr(value, "dtype", np.float64)
    return value if dtype == np.float64 else value.astype(np.float64)


def _missing_where(result: Any, *inputs: Any) -> Any:
    for value in inputs:
        if not _is_boolean(value) and np.isnan(np.min(value, initial=0)):
            result = np.where(np.isnan(value), np.nan, result)
    return result


def _truth(value: Any) -> Any:
    value = collapsed(value)
    return value if _is_boolean(value) else _missing_where(np.not_equal(value, 0), value)


def _negation(value: Any) -> Any:
    truth = _truth(value)
    return ~truth if _is_boolean(truth) else 1 - truth


def _all(values: list[Any]) -> Any:
    """False beats missing, so a condition can guard a variable that has gaps."""

    def both(a: Any, b: Any) -> Any:
        if _is_boolean(a) and _is_boolean(b):
            return a & b
        return np.where((a == 0) | (b == 0), 0.0, a * b)

    return reduce(both, map(_truth, values))


def _any(values: list[Any]) -> Any:
    return _negation(_all([_negation(value) for value in values]))


def _power(base: Any, exponent: Any) -> Any:
    whole = np.ndim(exponent) == 0 and float(exponent).is_integer()
    if whole and 1 <= exponent <= LARGEST_MULTIPLIED_POWER and isinstance(base, Anchored):
        if exponent == 1:
            return base
        half = _power(base, exponent // 2)
        return half * half * base if exponent % 2 else half * half
    if whole and exponent in (3, 4):  # `pow` is many times slower on negative numbers
        return base * base * (base if exponent == 3 else base * base)
    return collapsed(base) ** exponent


def apply(op: str, values: list[Any]) -> Any:
    if op in ("and", "or"):
        return _all(values) if op == "and" else _any(values)
    if op == "not":
        return _negation(values[0])
    if op == "when":
        holds, value = _truth(values[0]), collapsed(values[1])
        holds = holds[:, None] if np.ndim(value) == np.ndim(holds) + 1 == 2 else holds
        return np.where(holds == 0, 0.0, holds * (value.toarray() if is_sparse(value) else value))
    values = [_real(value) for value in values]
    if op == "+":
        return reduce(operator.add, values)
    if op == "neg":
        return -values[0]
    if op == "*":
        return values[0] * values[1]
    if op == "/":
        top, bottom = values[0], collapsed(values[1])
        if isinstance(top, Anchored) and np.ndim(bottom) == 0:
            return Anchored(top.anchor / bottom, top.offset / bottom)
        return collapsed(top) / bottom
    if op == "^":
        return _power(values[0], collapsed(values[1]))
    values = [collapsed(value) for value in values]
    if op in ("min", "max", "logaddexp"):
        return reduce({"min": np.minimum, "max": np.maximum}.get(op, np.logaddexp), values)
    return (scipy.special.gammaln if op == "lgamma" else getattr(np, op))(values[0])


def is_sparse(value: Any) -> bool:
    return hasattr(value, "tocsr")
