"""A constraint with abs, max or an infinity norm, as the linear constraints that it stands for."""

import math
from functools import reduce
from typing import Any, NamedTuple

import cvxpy as cp
import numpy as np
import scipy.sparse

from maxent.arrays import Array
from maxent.bridge.atoms import typed
from maxent.errors import ProblemError
from maxent.solvers.conic.affine import Unknowns, factored, kind

MOST_COMBINED = 20_000  # pieces of a sum, which multiply


class NotPiecewiseError(Exception):
    """Its argument is the atom at fault."""


class Pieces(NamedTuple):
    """Each entry of an expression is the greatest of the pieces that it owns."""

    matrix: Any
    constants: Array
    owners: Array

    def take(self, chosen: Array) -> "Pieces":
        return Pieces(self.matrix[:, chosen], self.constants[chosen], self.owners[chosen])

    def plus(self, other: "Pieces") -> "Pieces":
        counts = np.bincount(other.owners)[self.owners]
        first, order = np.repeat(np.arange(len(counts)), counts), np.argsort(other.owners)
        within = np.arange(len(first)) - np.repeat(np.cumsum(counts) - counts, counts)
        a = self.take(first)
        b = other.take(order[other.owners[order].searchsorted(self.owners[first]) + within])
        return Pieces(a.matrix + b.matrix, a.constants + b.constants, a.owners)


def _either(parts: list[Pieces]) -> Pieces:
    matrices, constants, owners = zip(*parts, strict=True)
    return Pieces(
        scipy.sparse.hstack(matrices, format="csc"),
        np.concatenate(constants),
        np.concatenate(owners),
    )


def pieces(expression: Any, sign: float, unknowns: Unknowns) -> Pieces:
    """Of sign × the expression, which must be convex."""
    name, parts = kind(expression), expression.args
    if expression.is_affine():
        matrix, constants = unknowns.stacked([expression])
        return Pieces(sign * matrix, sign * constants, np.arange(expression.size))
    if (own := factored(expression)) and abs(np.sign(own[0]).sum()) == np.size(own[0]):
        found = pieces(own[1], sign * np.sign(np.sum(own[0])), unknowns)
        factors = abs(np.broadcast_to(own[0], expression.size))[found.owners]
        return Pieces(
            found.matrix @ scipy.sparse.diags_array(factors),
            found.constants * factors,
            found.owners,
        )
    if name in ("AddExpression", "maximum" if sign > 0 else "minimum"):
        spread = (
            _spread(pieces(part, sign, unknowns), part.shape, expression.shape) for part in parts
        )
        return (
            _added(list(spread), expression) if name == "AddExpression" else _either(list(spread))
        )
    if name == "Sum" and expression.size == 1:
        return _total(pieces(parts[0], sign, unknowns), expression)
    vectors = name == "MulExpression" and all(part.ndim == 1 for part in parts)
    if vectors and any(part.is_constant() for part in parts):
        return _total(pieces(cp.multiply(*parts), sign, unknowns), expression)
    if name in ("Promote", "nonneg_wrap"):
        return _spread(pieces(parts[0], sign, unknowns), parts[0].shape, expression.shape)
    if name not in (("max", "abs", "norm_inf", "norm1") if sign > 0 else ("min",)):
        raise NotPiecewiseError(expression)
    found = _either(
        [
            pieces(parts[0], way, unknowns)
            for way in ((sign,) if name in ("max", "min") else (1.0, -1.0))
        ]
    )
    if name == "abs":
        return found
    axes = (
        tuple(range(parts[0].ndim))
        if expression.axis is None
        else np.atleast_1d(expression.axis) % parts[0].ndim
    )
    shape = [1 if at in axes else length for at, length in enumerate(parts[0].shape)]
    owners = _places(tuple(shape), parts[0].shape)
    if name == "norm1" and expression.size == 1:
        return _total(found, expression)
    if name == "norm1":
        raise NotPiecewiseError(expression)
    return found._replace(owners=owners[found.owners])


def _places(shape: tuple[int, ...], whole: tuple[int, ...]) -> Array:
    """Where each entry of the whole comes from, when that shape is broadcast to it."""
    return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape, order="F"), whole).ravel("F")


def _spread(found: Pieces, shape: tuple[int, ...], whole: tuple[int, ...]) -> Pieces:
    if shape == whole:
        return found
    places = _places(shape, whole)
    blank = Pieces(
        scipy.sparse.csc_array((found.matrix.shape[0], len(places))), 0.0 * places, places
    )
    return blank.plus(found)._replace(
        owners=np.repeat(np.arange(len(places)), np.bincount(found.owners)[places])
    )


def _added(parts: list[Pieces], expression: Any) -> Pieces:
    counts = np.prod([np.bincount(part.owners) * 1.0 for part in parts], axis=0)
    if counts.sum() > max(MOST_COMBINED, *(len(part.owners) for part in parts)):
        raise NotPiecewiseError(expression)
    return reduce(Pieces.plus, parts)


def _total(found: Pieces, expression: Any) -> Pieces:
    """Of the sum over all the entries."""
    counts = np.bincount(found.owners)
    if np.log(counts).sum() > np.log(MOST_COMBINED):
        raise NotPiecewiseError(expression)
    entries = (found.take(found.owners == at) for at in range(len(counts)))
    return reduce(Pieces.plus, (own._replace(owners=own.owners * 0) for own in entries))


def constraint_pieces(constraint: Any, position: int, unknowns: Unknowns) -> Pieces:
    """None of them may be positive."""
    sign = {"Inequality": 1.0, "NonNeg": -1.0}.get(kind(constraint))
    fault = "is a cone or a nonlinear equality"
    try:
        if sign and constraint.expr.is_real():
            return pieces(constraint.expr, sign, unknowns)
    except NotPiecewiseError as error:
        fault = f"has {typed(error.args[0])}, and is not a bound that linear constraints can state"
    raise ProblemError(
        f"Constraint {position} {fault}. A model can have linear constraints, and caps on abs, max "
        "and infinity norms. maxent.solve takes any convex constraint, as a function of p."
    )
