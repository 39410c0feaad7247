"""A CVXPY objective as weight·Σ x log x + slope·x + constant, to be minimised."""

from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse

from maxent.arrays import ROUNDOFF, Array
from maxent.errors import ProblemError, shorten
from maxent.solvers.conic.affine import affine_parts, constant_values

ENTROPIES = (cp.entr, cp.rel_entr, cp.kl_div)


class Entropic(NamedTuple):
    weight: float
    slope: Array  # +inf where a zero in the prior excludes the outcome
    constant: float


def _linearised(expression: Any, stand_ins: list[tuple[Any, Any]]) -> Any:
    """The expression with a fresh variable, at zero, for each entropy atom and affine part."""
    if expression.is_constant():
        return expression
    if isinstance(expression, ENTROPIES) or expression.is_affine():
        zeros = np.zeros(expression.shape)
        stand_ins.append((expression, cp.Variable(expression.shape, value=zeros)))
        return stand_ins[-1][1]
    copy = expression.copy([_linearised(part, stand_ins) for part in expression.args])
    if not copy.is_affine():
        raise ProblemError(
            f"The objective has {shorten(expression)}. Only entr, rel_entr, kl_div and linear "
            "terms, added up with constant weights, can be recognised."
        )
    return copy


def _selection(atom: Any, variable: Any) -> tuple[Array, Array]:
    """The atom's first argument as factor·x[position], entry by entry."""
    first = atom.args[0]
    if first is variable and first.shape == atom.shape:
        return np.arange(variable.size), np.ones(variable.size)
    if first.is_affine() and first.shape == atom.shape:
        matrix, constant = affine_parts(first, variable)
        matrix = scipy.sparse.csc_array(matrix)
        matrix.eliminate_zeros()
        if not constant.any() and (np.diff(matrix.indptr) == 1).all() and matrix.data.min() > 0:
            return matrix.indices, matrix.data
    raise ProblemError(
        f"In {shorten(atom)}, the first argument must be entries of the variable, perhaps scaled "
        "by positive numbers, and any second argument must be constant."
    )


def read_objective(objective: Any, variable: Any) -> Entropic:
    sign = -1.0 if isinstance(objective, cp.Maximize) else 1.0
    stand_ins: list[tuple[Any, Any]] = []
    outer = _linearised(objective.args[0], stand_ins)
    gradients = outer.grad if stand_ins else {}
    weights, slope = np.zeros((2, variable.size))
    constant = sign * float(np.sum(outer.value))
    for part, stand_in in stand_ins:
        shares = gradients[stand_in]
        shares = sign * np.ravel(shares.toarray() if scipy.sparse.issparse(shares) else shares)
        if not isinstance(part, ENTROPIES):
            matrix, offset = affine_parts(part, variable)
            slope, constant = slope + matrix @ shares, constant + float(offset @ shares)
            continue
        if not all(argument.is_constant() for argument in part.args[1:]):
            raise ProblemError(f"In {shorten(part)}, the second argument must be constant.")
        positions, factors = _selection(part, variable)
        prior = np.ones(part.size)
        if isinstance(part, cp.entr):
            shares = -shares
        else:
            prior = constant_values(part.args[1], part.shape)
        if not prior.min() >= 0:
            raise ProblemError(f"In {shorten(part)}, the second argument must not be negative.")
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.where(shares == 0, 0.0, np.log(factors / prior))
        if isinstance(part, cp.kl_div):
            logs, constant = logs - 1, constant + float(shares @ prior)
        weights += np.bincount(positions, shares * factors, variable.size)
        slope += np.bincount(positions, shares * factors * logs, variable.size)
    if not weights.min() > 0 or np.ptp(weights) > ROUNDOFF * weights.max():
        raise ProblemError(
            "The objective must maximise the entropy (or minimise the divergence) of every entry "
            "of the variable, all with the same weight."
        )
    return Entropic(float(weights[0]), slope, constant)
