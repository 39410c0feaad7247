"""Formulas of expectations as linear constraints, once some of the expectations are known.

Every number here is an array with an entry for each of several values of what is known.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from maxent.arrays import Array
from maxent.language.divisors import divisor_of
from maxent.language.evaluate import apply
from maxent.language.tree import Call, Name, Node, call, names_in, walk

Terms = dict[int, Any]  # a coefficient for each expectation that is not known
CONSTANT = -1  # its place among those


class Row(NamedTuple):
    """lower ≤ Σ terms·E[ψ] ≤ upper, which may be missed by `spread`. A NaN bound cannot be met."""

    terms: Terms
    lower: Any
    upper: Any
    spread: Any = 0.0

    def over(self, factor: Any) -> "Row":
        ends = self.lower / factor, self.upper / factor
        lower, upper = np.where(factor > 0, *ends), np.where(factor > 0, *ends[::-1])
        terms = {at: value / factor for at, value in self.terms.items()}
        return Row(terms, lower, upper, self.spread / abs(factor))

    def between(self, lower: Any, upper: Any) -> "Row":
        return self._replace(lower=lower, upper=upper)

    @property
    def is_sign(self) -> bool:
        """Whether it says only which side of zero something is on."""
        return all(np.all((end == 0) | np.isinf(end)) for end in (self.lower, self.upper))


class Pinning:
    def __init__(self, known: dict[int, Any]) -> None:
        self.known = dict(known)

    def rows(self, formulas: Sequence[Node], bounds: Sequence[Row]) -> list[Row | None]:
        """Each with a first coefficient of 1; None where it stays nonlinear."""
        rows: list[Row | None] = [None] * len(formulas)
        count = -1
        while count < (count := len(self.known)):  # an equality can pin one more
            for at in (at for at, row in enumerate(rows) if row is None):
                with np.errstate(all="ignore"):
                    row = self._peeled(formulas[at], bounds[at])
                    rows[at] = row = (
                        row.over(row.terms[min(row.terms)]) if row and row.terms else row
                    )
                lower, upper, spread = bounds[at][1:]
                if row and len(row.terms) == 1 and lower == upper and not spread:
                    self.known[min(row.terms)] = np.where(row.lower == row.upper, row.lower, np.nan)
        return rows

    def divisors(self, formulas: Sequence[Node]) -> list[Array]:
        """The value of each that depends only on what is known."""
        found = filter(None, (divisor_of(node) for formula in formulas for node in walk(formula)))
        with np.errstate(all="ignore"):
            return [self._value(node) for node in found if not self._moves(node)]

    def _moves(self, node: Node) -> bool:
        return any(int(name) not in self.known for name in names_in(node))

    def _affine(self, node: Node) -> Terms | None:
        if isinstance(node, Name):
            at = int(node.name)
            return {CONSTANT: self.known[at]} if at in self.known else {at: 1.0, CONSTANT: 0.0}
        if not isinstance(node, Call):
            return {CONSTANT: np.float64(node.value)}
        parts = [part for part in map(self._affine, node.args) if part]
        if len(parts) < len(node.args):
            return None
        moving = [at for at, part in enumerate(parts) if len(part) > 1]
        if node.op == "+":
            return {at: sum(part.get(at, 0.0) for part in parts) for own in parts for at in own}
        if moving and not (
            moving[1:] == [] and (node.op in ("neg", "*") or (node.op, moving) == ("/", [0]))
        ):
            return None
        own = parts[moving[0] if moving else 0]
        return {
            at: apply(
                node.op,
                [np.asarray(value if part is own else part[CONSTANT], float) for part in parts],
            )
            for at, value in own.items()
        }

    def _value(self, node: Node) -> Array:
        return np.asarray((self._affine(node) or {})[CONSTANT])

    def _peeled(self, node: Node, row: Row) -> Row | None:
        """Undo, on the bounds, each monotone step that stands outside a linear form."""
        if terms := self._affine(node):
            constant = terms.pop(CONSTANT)
            return Row(terms, row.lower - constant, row.upper - constant, row.spread)
        assert isinstance(node, Call)
        op, moving = node.op, [part for part in node.args if self._moves(part)]
        fixed = [self._value(part) for part in node.args if not self._moves(part)]
        if np.any(row.spread):
            return None
        if op == "/" and row.is_sign and _is_positive(node.args[1]):
            return self._peeled(node.args[0], row)
        if op == "+" and not fixed and row.is_sign and (squares := self._squares(moving)):
            return self._peeled(squares, row)
        if len(moving) > 1:
            return None
        lower, upper, first = row.lower, row.upper, moving[0] is node.args[0]
        if op == "+":
            return self._peeled(moving[0], row.between(lower - sum(fixed), upper - sum(fixed)))
        if op in ("neg", "*") or (op == "/" and first):
            factor = -1.0 if op == "neg" else fixed[0] if op == "*" else 1 / fixed[0]
            return self._peeled(moving[0], row.over(np.asarray(factor)))
        if op == "/" and _is_positive(moving[0]):
            _, lower, upper, _ = row.over(fixed[0])
            ends = np.where(upper > 0, 1 / upper, np.nan), np.where(lower > 0, 1 / lower, np.inf)
            return self._peeled(moving[0], row.between(*ends))
        if op == "sqrt" or (
            op == "^" and first and _is_positive(moving[0]) and np.all(fixed[0] > 0)
        ):
            power = 2.0 if op == "sqrt" else 1 / fixed[0]
            return self._peeled(
                moving[0], row.between(*(np.sign(e) * abs(e) ** power for e in (lower, upper)))
            )
        return None

    def _squares(self, terms: list[Node]) -> Node | None:
        """a√u + b√v has the sign of a|a|·u + b|b|·v."""

        def square(node: Node) -> Node | None:
            op, parts = (node.op, node.args) if isinstance(node, Call) else ("", ())
            if op == "sqrt":
                return parts[0]
            if (op == "neg" or (op == "*" and not self._moves(parts[0]))) and (
                inner := square(parts[-1])
            ):
                return call(op, *(call("*", c, call("abs", c)) for c in parts[:-1]), inner)
            return None

        squares = [part for part in map(square, terms) if part]
        return call("+", *squares) if len(squares) == len(terms) == 2 else None


def _is_positive(node: Node) -> bool:
    """A standard deviation, or a product or power of such."""
    op, parts = (node.op, node.args) if isinstance(node, Call) else ("", ())
    return op == "sqrt" or (op in ("*", "^") and all(map(_is_positive, parts[: 2 - (op == "^")])))
