"""Reading CVXPY expressions as a matrix and a constant."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import accumulate
from operator import add, mul
from typing import Any, NamedTuple

import numpy as np
import scipy

from maxent.arrays import EPS, NOISE_MARGIN, Array

MOST_ADDED = 20  # of a sum that is read term by term
SENSES = {"Equality": "==", "Zero": "==", "Inequality": "<=", "NonNeg": ">="}
Affine = tuple[Any, Array]  # (G, c), for Gᵀz + c. G is dense or sparse.


class Linear(NamedTuple):
    """featuresᵀz `sense` targets. Moving z to the left multiplied CVXPY's expression by `sign`."""

    features: Any
    sense: str
    targets: Array
    sign: float = 1.0


def kind(expression: Any) -> str:
    return type(expression).__name__


def constant_values(expression: Any, shape: tuple[int, ...] | None = None) -> Array:
    """An expression's value, broadcast to `shape` and laid out by columns."""
    value = expression.value
    value = np.asarray(value.toarray() if hasattr(value, "toarray") else value, dtype=float)
    return np.broadcast_to(value, value.shape if shape is None else shape).ravel(order="F")


def factored(expression: Any) -> tuple[Any, Any] | None:
    """A constant factor, by entry, and what it multiplies."""
    name, parts = kind(expression), expression.args
    if name == "NegExpression":
        return -1.0, parts[0]
    for at in {"multiply": (0, 1), "DivExpression": (1,)}.get(name, ()):
        if parts[at].is_constant() and parts[1 - at].shape == expression.shape:
            plain = kind(parts[at]) == "Constant" and not expression.shape
            factor = (
                float(parts[at].value) if plain else constant_values(parts[at], expression.shape)
            )
            return factor if name == "multiply" else np.divide(1, factor), parts[1 - at]
    return None


def scalar_terms(expression: Any) -> Iterator[tuple[float, Any]]:
    """Of an expression with one entry, as Python's `sum` builds it from thousands."""
    waiting = [(1.0, expression)]
    while waiting:
        factor, part = waiting.pop()
        if kind(part) == "AddExpression":
            waiting += [(factor, term) for term in reversed(part.args)]
        elif own := factored(part):
            waiting.append((factor * np.asarray(own[0]).item(), own[1]))
        else:
            yield factor, part


class Unknowns:
    """z: the entries of some variables, one variable after another and each by columns."""

    def __init__(self, variables: Sequence[Any]) -> None:
        self.variables = variables
        *starts, self.size = accumulate((variable.size for variable in variables), initial=0)
        self.starts = {
            variable.id: start for variable, start in zip(variables, starts, strict=True)
        }

    def values(self, z: Array) -> dict[int, Array]:
        return {
            v.id: z[self.starts[v.id] :][: v.size].reshape(v.shape, order="F")
            for v in self.variables
        }

    def _position(self, expression: Any) -> int | None:
        """Of an expression that is one entry of a variable."""
        if kind(expression) == "Variable":
            return int(self.starts[expression.id])
        if kind(expression) != "index" or kind(variable := expression.args[0]) != "Variable":
            return None
        strides = accumulate(variable.shape[:-1], mul, initial=1)
        return int(
            self.starts[variable.id] + sum(map(mul, (key.start for key in expression.key), strides))
        )

    def stacked(self, expressions: Sequence[Any]) -> Affine:
        """Side by side, and sparse. Single entries are read without a matrix each."""
        entries: list[tuple[int, int, float]] = []
        blocks, constants, column = [], [], 0
        for expression in expressions:
            constant = np.zeros(expression.size)
            for factor, term in (
                scalar_terms(expression) if len(constant) == 1 else [(1.0, expression)]
            ):
                if len(constant) == 1 and (position := self._position(term)) is not None:
                    entries.append((position, column, factor))
                elif term.is_constant():
                    constant += factor * constant_values(term)
                else:
                    matrix, own = self._term(term)
                    matrix, constant = scipy.sparse.coo_array(matrix), constant + factor * own
                    blocks.append((matrix.row, matrix.col + column, factor * matrix.data))
            constants.append(constant)
            column += len(constant)
        rows, columns, values = map(
            np.concatenate, zip(np.reshape(entries, (-1, 3)).T, *blocks, strict=True)
        )
        places, shape = (rows.astype(np.intp), columns.astype(np.intp)), (self.size, column)
        total, sizes = (
            scipy.sparse.csc_array((own, places), shape) for own in (values, abs(values))
        )
        return _denoised(total, sizes), np.concatenate([np.zeros(0), *constants])

    def parts(self, expression: Any) -> Affine:
        """Common spellings are read off the tree, and the rest are differentiated."""
        if expression.size == 1 and (kind(expression) == "AddExpression" or factored(expression)):
            matrix, constant = self.stacked([expression])
            return matrix.toarray() if 2 * matrix.nnz > self.size else matrix, constant
        return self._term(expression)

    def _term(self, expression: Any) -> Affine:
        name, parts, size = kind(expression), expression.args, expression.size
        if expression.is_constant():
            return scipy.sparse.csc_array((self.size, size)), constant_values(expression)
        if name == "Variable":
            return scipy.sparse.eye_array(
                self.size, size, k=-self.starts[expression.id], format="csc"
            ), np.zeros(size)
        if name == "MulExpression" and min(part.ndim for part in parts) == 1:
            for own, other in (parts, parts[::-1]):
                if own.ndim == 1 and other.is_constant() and other.ndim <= 2:
                    value = (
                        other.value
                        if hasattr(other.value, "tocsr")
                        else np.asarray(other.value, float)
                    )
                    value = (
                        value.reshape(-1, own.size).T
                        if own is parts[1]
                        else value.reshape(own.size, -1)
                    )
                    if kind(own) == "Variable" and own.size == self.size:
                        return value, np.zeros(size)
                    matrix, constant = self.parts(own)
                    return matrix @ value, np.asarray(constant @ value)
        if name == "Sum" and size == 1:
            matrix, constant = self.parts(parts[0])
            sums = np.asarray(matrix.sum(axis=1)).reshape(-1, 1)
            return sums if 2 * np.count_nonzero(sums) > self.size else scipy.sparse.csc_array(
                sums
            ), constant.sum(keepdims=True)
        if name in ("index", "special_index", "Promote", "transpose", "reshape"):
            (matrix, constant), order = self.parts(parts[0]), np.arange(parts[0].size)
            taken = np.ravel(
                expression.numeric([order.reshape(parts[0].shape, order="F")]), "F"
            ).astype(np.intp)
            return (matrix.tocsc() if hasattr(matrix, "tocsc") else matrix)[:, taken], constant[
                taken
            ]
        if own := factored(expression):
            matrix, constant = self.parts(own[1])
            factors = np.broadcast_to(own[0], size)
            return matrix @ scipy.sparse.diags_array(factors) if hasattr(
                matrix, "tocsc"
            ) else matrix * factors, constant * factors
        if (
            name == "AddExpression"
            and len(parts) <= MOST_ADDED
            and all(part.shape == expression.shape for part in parts)
        ):
            return self._sum(parts)
        zeros = {v.id: type(v)(v.shape, value=np.zeros(v.shape)) for v in expression.variables()}
        at_zero = _with_variables(expression, zeros)
        slopes = at_zero.grad
        blocks = (
            scipy.sparse.csc_array((v.size, size)) if v.id not in zeros else slopes[zeros[v.id]]
            for v in self.variables
        )
        sparse = [
            b if scipy.sparse.issparse(b) else scipy.sparse.csc_array(np.reshape(b, (-1, size)))
            for b in blocks
        ]
        return scipy.sparse.csc_array(scipy.sparse.vstack(sparse)), constant_values(at_zero)

    def _sum(self, parts: Sequence[Any]) -> Affine:
        matrices, constants = zip(*map(self.parts, parts), strict=True)
        moving = [
            matrix for matrix, part in zip(matrices, parts, strict=True) if not part.is_constant()
        ]
        if len(moving) == 1:
            return moving[0], np.sum(constants, axis=0)
        terms = [*map(scipy.sparse.csc_array, moving)]
        total = _denoised(reduce(add, terms), reduce(add, map(abs, terms)) * len(terms) / 4)
        return total if all(map(scipy.sparse.issparse, moving)) else total.toarray(), np.sum(
            constants, axis=0
        )

    def linear(self, constraint: Any) -> Linear | None:
        """None if it is not a linear ==, <= or >= on these variables alone."""
        sense = SENSES.get(kind(constraint))
        if sense is None or not all(
            side.is_affine() and side.is_real() for side in constraint.args
        ):
            return None
        if any(variable.id not in self.starts for variable in constraint.variables()):
            return None
        moving = [side for side in constraint.args if not side.is_constant()]
        if len(constraint.args) == 1 or len(moving) != 1 or moving[0].shape != constraint.shape:
            matrix, constant = self.parts(constraint.expr)
            return Linear(matrix, sense, -constant)
        flipped = moving[0] is constraint.args[1]
        bound = constant_values(constraint.args[0 if flipped else 1], constraint.shape)
        matrix, constant = self.parts(moving[0])
        sense = ">=" if flipped and sense == "<=" else sense
        return Linear(matrix, sense, bound - constant, -1.0 if flipped else 1.0)


def _denoised(total: Any, sizes: Any) -> Any:
    """Terms that cancel to their rounding, as in an identity, leave no coefficient."""
    return scipy.sparse.csc_array(total * (abs(total) > sizes * 4 * NOISE_MARGIN * EPS))


def _with_variables(expression: Any, new: dict[int, Any]) -> Any:
    """A copy on other variables, so that the user's keep their values."""
    if kind(expression) == "Variable":
        return new[expression.id]
    if expression.is_constant():
        return expression
    return expression.copy([_with_variables(part, new) for part in expression.args])
