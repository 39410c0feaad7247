"""Reading a CVXPY expression as a matrix and a constant."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np
import scipy

from maxent.arrays import EPS, NOISE_MARGIN, Array

MOST_ADDED = 20  # of a sum that is read term by term


def affine_parts(expression: Any, variable: Any) -> tuple[Any, Array]:
    """(G, c) with expression = Gᵀ vec(variable) + c. vec is by columns, as in CVXPY.

    G is dense or sparse. Common spellings are read off the tree, and the rest are differentiated.
    """
    import cvxpy as cp
    from cvxpy.atoms.affine.add_expr import AddExpression
    from cvxpy.atoms.affine.binary_operators import MulExpression
    from cvxpy.atoms.affine.sum import Sum
    from cvxpy.atoms.affine.unary_operators import NegExpression

    size = expression.size
    if expression.is_constant():
        return scipy.sparse.csr_array((variable.size, size)), constant_values(expression)
    if expression is variable:
        return scipy.sparse.eye_array(size, format="csr"), np.zeros(size)
    arguments = expression.args
    if isinstance(expression, MulExpression) and not isinstance(expression, cp.multiply):
        left, right = arguments
        if right is variable and variable.ndim == 1 and left.ndim and left.is_constant():
            return left.value.reshape(-1, variable.size).T, np.zeros(size)
        if left is variable and variable.ndim == 1 and right.ndim and right.is_constant():
            return right.value.reshape(variable.size, -1), np.zeros(size)
    if isinstance(expression, Sum) and arguments[0] is variable and size == 1:
        return np.ones((variable.size, 1)), np.zeros(1)
    if isinstance(expression, NegExpression):
        matrix, constant = affine_parts(arguments[0], variable)
        return -matrix, -constant
    is_sum = isinstance(expression, AddExpression) and len(arguments) <= MOST_ADDED
    if is_sum and all(a.shape == expression.shape for a in arguments):
        matrices, constants = zip(*(affine_parts(a, variable) for a in arguments), strict=True)
        terms = [scipy.sparse.csr_array(matrix) for matrix in matrices]
        total, sizes = reduce(add, terms), reduce(add, map(abs, terms))
        # Terms that cancel to their rounding, as in an identity, leave no coefficient.
        total = total * (abs(total) > sizes * NOISE_MARGIN * len(terms) * EPS)
        dense = not all(map(scipy.sparse.issparse, matrices))
        return total.toarray() if dense else total, np.sum(constants, axis=0)
    zero = cp.Variable(variable.shape, value=np.zeros(variable.shape))
    at_zero = _with_variable(expression, variable, zero)
    slope = at_zero.grad[zero]
    slope = slope if scipy.sparse.issparse(slope) else np.reshape(slope, (variable.size, size))
    return slope, constant_values(at_zero)


def _with_variable(expression: Any, old: Any, new: Any) -> Any:
    """A copy on another variable, so that the user's keeps its value."""
    if expression is old:
        return new
    if expression.is_constant():
        return expression
    return expression.copy([_with_variable(part, old, new) for part in expression.args])


def constant_values(expression: Any, shape: tuple[int, ...] | None = None) -> Array:
    """An expression's value, broadcast to `shape` and laid out by columns."""
    value = expression.value
    value = np.asarray(value.toarray() if hasattr(value, "toarray") else value, dtype=float)
    return np.broadcast_to(value, value.shape if shape is None else shape).ravel(order="F")


def linear_constraint(constraint: Any, variable: Any) -> tuple[Any, str, Array, float] | None:
    """(G, sense, b, sign) for Gᵀ vec(variable) `sense` b, or None if it is not of that form.

    Moving the variable to the left multiplied CVXPY's own expression by `sign`.
    """
    from cvxpy import constraints as kinds

    senses = {kinds.Equality: "==", kinds.Zero: "==", kinds.Inequality: "<=", kinds.NonNeg: ">="}
    sense = senses.get(type(constraint))
    variables = constraint.variables()
    if sense is None or len(variables) != 1 or variables[0] is not variable:
        return None
    if not all(side.is_affine() and side.is_real() for side in constraint.args):
        return None
    moving = [side for side in constraint.args if not side.is_constant()]
    if len(constraint.args) == 1 or len(moving) != 1 or moving[0].shape != constraint.shape:
        matrix, constant = affine_parts(constraint.expr, variable)
        return matrix, sense, -constant, 1.0
    flipped = moving[0] is constraint.args[1]
    bound = constant_values(constraint.args[0 if flipped else 1], constraint.shape)
    matrix, constant = affine_parts(moving[0], variable)
    sense = ">=" if flipped and sense == "<=" else sense
    return matrix, sense, bound - constant, -1.0 if flipped else 1.0
